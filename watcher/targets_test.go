package watcher

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"filippo.io/age"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/store"
)

func TestNewTargetJoinsTheRunningWatch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(configMaps, "x", data(0))
	r.create(configMaps, "y", data(0))
	r.pageSize = 1
	r.watch(targetOf("a", "cm"))
	r.drain("a", 2)

	release, watches := make(chan struct{}), r.watches.Load()
	r.setInterceptor(func(req *http.Request) *http.Response {
		if req.URL.Query().Has("continue") {
			select {
			case <-release:
			case <-req.Context().Done():
			}
		}
		return nil
	})
	r.SetTargets([]Target{targetOf("a", "cm"), targetOf("b", "cm")})
	r.expect("b", "create x first-sight")
	r.patch(configMaps, "x", data(1))
	r.patch(configMaps, "y", data(1))
	r.expect("a", "update x", "update y")
	if s := r.Status("b"); s.Synced || s.Types[0].State != Listing {
		t.Errorf("in the middle of its list the status is %+v", s)
	}
	close(release)
	r.expect("b", "create y first-sight", "update x", "update y")
	if r.watches.Load() != watches {
		t.Error("the new target disturbed the watch")
	}

	r.SetTargets([]Target{targetOf("a", "cm")})
	r.must(r.store.Update(func(tx *store.Tx) error { return tx.DropScope("b") }))
	r.patch(configMaps, "x", data(2))
	r.expect("a", "update x")
	if _, found := read(r, store.Watches, "b", "configmaps"); found {
		t.Error("a dropped target was written to")
	}
}

func TestRulesChange(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	selecting := func(selector string) Target {
		return Target{Key: "a", Rules: []Rule{{Resources: []string{"cm"}, Selector: selector}}}
	}
	for _, name := range []string{"cart", "shop"} {
		r.create(configMaps, name, fmt.Sprintf(`{"metadata": {"labels": {"app": %q}}}`, name))
	}
	r.watch(selecting("app=shop"))
	r.expect("a", "create shop first-sight")

	// An edit just before the new rule's list is in that list, and must still come from the watch.
	var edit sync.Once
	r.setInterceptor(func(req *http.Request) *http.Response {
		if isPage(req) {
			edit.Do(func() { r.patch(configMaps, "shop", data(1)) })
		}
		return nil
	})
	r.SetTargets([]Target{selecting("app")})
	r.awaitCurrent("a")
	if got := sorted(describe(r.drain("a", 2))); !slices.Equal(got, []string{"create cart first-sight", "update shop"}) {
		t.Errorf("got %q", got)
	}

	r.patch(configMaps, "cart", `{"metadata": {"labels": null}}`)
	r.patch(configMaps, "cart", `{"metadata": {"labels": {"app": "back"}}}`)
	r.expect("a", "create cart")

	target := selecting("app")
	target.Epoch = "elsewhere"
	r.SetTargets([]Target{target})
	r.expect("a", "create cart first-sight", "create shop first-sight")

	r.SetTargets([]Target{{Key: "a", Epoch: target.Epoch}})
	lab.Eventually(t, func() error {
		if _, found := read(r, store.LastSeen, "a", "configmaps/shop"); found {
			return fmt.Errorf("an unwatched type is still last seen")
		}
		return nil
	})
	r.remove(configMaps, "shop")
	r.SetTargets([]Target{target})
	r.awaitCurrent("a")
	r.expect("a", "create cart first-sight")
}

func TestFullJournalStopsOnlyItsTarget(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	small := targetOf("small", "cm")
	small.JournalCap = 1
	r.create(configMaps, "x", data(0))
	r.create(configMaps, "y", data(0))
	r.start(small, targetOf("large", "cm"))
	r.awaitProblem("small", ReasonJournalFull)
	r.expect("small", "create x first-sight")
	r.awaitCurrent("small")
	r.awaitCurrent("large")
	r.drain("large", 2)

	r.patch(configMaps, "x", data(1))
	r.awaitStatus("small", func(s Status) bool { return s.Full && !s.Current })
	r.patch(configMaps, "x", data(2))
	r.expect("large", "update x", "update x")
	r.expect("small", "create y first-sight")
	for _, want := range []string{"1", "2"} {
		if got := valueOf(t, r.expect("small", "update x")[0].After); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	r.awaitCurrent("small")
	r.patch(configMaps, "y", data(1))
	r.expect("large", "update y")
	r.expect("small", "update y")
}

func TestFailingStoreStopsOnlyItsTarget(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(configMaps, "x", data(0))
	r.watch(targetOf("a", "cm"), targetOf("b", "cm"))
	r.drain("a", 1)
	r.drain("b", 1)
	// A size that cannot be read fails each transaction that would journal for the target.
	sizes, key := store.Table[string]("sizes"), string(store.Journal)
	r.must(r.store.Update(func(tx *store.Tx) error { return sizes.Put(tx, "a", key, "damaged") }))
	r.patch(configMaps, "x", data(1))
	r.awaitStatus("a", func(s Status) bool { return s.Full && !s.DiskFull && s.Problem.Reason == ReasonStoreFailing })
	r.expect("b", "update x")
	r.must(r.store.Update(func(tx *store.Tx) error { return sizes.Delete(tx, "a", key) }))
	r.expect("a", "update x")
	r.awaitCurrent("a")
	r.expect("b")
}

func TestAPauseTellsAFullDiskFromAFailingOne(t *testing.T) {
	for cause, want := range map[error]bool{fmt.Errorf("journal: %w", store.ErrFull): true, syscall.EIO: false} {
		sub := &subscription{}
		sub.report.Store(&subscriptionStatus{problem: storeProblem(cause)})
		if got := (&assignment{subs: map[string]*subscription{"configmaps": sub}}).status().DiskFull; got != want {
			t.Errorf("%v: DiskFull is %v", cause, got)
		}
	}
}

func TestAFailingStreamShowsThroughAPauseThatItKeepsFromEnding(t *testing.T) {
	f := &feed{services: &services{}, trouble: problem{state: Disconnected, reason: ReasonUnreachable}}
	for attached, want := range map[bool]string{false: ReasonStoreFailing, true: ReasonUnreachable} {
		if got := f.report(&member{settings: &settings{}, attached: attached, trouble: storeProblem(store.ErrFull)}).reason; got != want {
			t.Errorf("attached %v: got %s, want %s", attached, got, want)
		}
	}
}

func TestOnceCatchesUpWithoutWatching(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Once = true
	r.create(configMaps, "web", data(0))
	r.watch(targetOf("a", "cm"))
	r.expect("a", "create web first-sight")
	r.patch(configMaps, "web", data(1))
	r.watch(targetOf("a", "cm"))
	if got := describe(r.journal("a")); !slices.Equal(got, []string{"update web gap"}) || r.watches.Load() > 0 {
		t.Errorf("got %q with %d watches", got, r.watches.Load())
	}
}

func TestForbiddenThenGranted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.user = lab.Nobody
	r.grant("first", "configmaps")
	r.create(configMaps, "web", data(0))
	r.start(targetOf("named", "cm", "sa"), targetOf("all", "*"), targetOf("common"))
	r.expect("named", "create web first-sight")
	p := r.awaitStatus("named", func(s Status) bool { return s.Problem != nil && s.Problem.Resource == "serviceaccounts" }).Problem
	if p.State != Stalled || !strings.Contains(p.Message, `{apiGroups: [""], resources: ["serviceaccounts"], verbs: [get, list, watch]}`) {
		t.Errorf("the problem is %+v", p)
	}
	r.awaitCurrent("all")
	r.awaitCurrent("common")
	r.grant("second", "serviceaccounts")
	r.awaitCurrent("named")

	r.remove(configMaps, "web")
	r.expect("named", "delete web")
	if n := strings.Count(r.logs.String(), "may not read the Namespace"); n != 1 {
		t.Errorf("the unreadable Namespace was logged %d times", n)
	}
	if strings.Contains(r.logs.String(), "deployments") {
		t.Error("a type that nobody named was not skipped quietly")
	}
}

func TestFailingTypeStallsOnlyItself(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var mended atomic.Bool
	r.setInterceptor(func(req *http.Request) *http.Response {
		if !mended.Load() && strings.HasSuffix(req.URL.Path, "/services") {
			return answer(http.StatusInternalServerError, `{"kind": "Status", "message": "conversion webhook failed"}`)
		}
		return nil
	})
	r.create(configMaps, "web", data(0))
	r.start(targetOf("a", "svc", "cm"))
	if p := r.awaitProblem("a", ReasonTypeFailing); !strings.Contains(p.Message, "conversion webhook failed") {
		t.Errorf("the problem is %+v", p)
	}
	r.expect("a", "create web first-sight")
	mended.Store(true)
	r.awaitCurrent("a")
}

func TestSecrets(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	identity := func() *age.X25519Identity {
		id, err := age.GenerateX25519Identity()
		r.must(err)
		return id
	}
	values := []string{"first-plain-value", "second-plain-value", "echoed-plain-value", "the-own-plain-value"}
	holding := func(i int) string { return fmt.Sprintf(`{"stringData": {"key": %q}}`, values[i]) }
	r.create(secrets, "own", holding(3))
	target := targetOf("a", "secrets")
	r.start(target)
	r.awaitProblem("a", ReasonEncryptionRequired)

	key := identity()
	target.Recipients = []string{key.Recipient().String()}
	r.SetTargets([]Target{target}, "own")
	r.awaitCurrent("a")
	r.create(secrets, "db", holding(0))
	r.patch(secrets, "db", holding(1))
	update := r.expect("a", "create db", "update db")[1]
	plain, err := lab.Command{
		Path: lab.Program(t, "sops"), Args: []string{"-d", lab.WriteFile(t, "db.sops.yaml", update.Encrypted)}, Env: []string{"SOPS_AGE_KEY=" + key.String()},
	}.Output()
	if err != nil || !strings.Contains(plain, base64.StdEncoding.EncodeToString([]byte(values[1]))) {
		t.Errorf("sops gave %q, %v", plain, err)
	}

	r.create(secrets, "applied", holding(1), "kustomize-controller")
	r.patch(secrets, "applied", holding(2), "argocd-controller")
	r.remove(secrets, "applied")
	r.expect("a", "delete applied")
	target.Recipients = append(target.Recipients[:1:1], identity().Recipient().String())
	r.SetTargets([]Target{target}, "own")
	r.expect("a", "update db gap")
	r.remove(secrets, "db")
	r.expect("a", "delete db")

	r.stop()
	file, err := os.ReadFile(filepath.Join(r.dir, "store.db"))
	r.must(err)
	for _, value := range values {
		for _, form := range []string{value, base64.RawStdEncoding.EncodeToString([]byte(value))} {
			if bytes.Contains(file, []byte(form)) || strings.Contains(r.logs.String(), form) {
				t.Errorf("%s is in the store or the log", form)
			}
		}
	}
}
