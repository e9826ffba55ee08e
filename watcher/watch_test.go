package watcher

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"filippo.io/age"

	"github.com/reverser/reverser/e2e/lab"
	"github.com/reverser/reverser/store"
)

func TestLifeOfAnObject(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(configMaps, "old", data(1))
	r.create(configMaps, "released", `{"metadata": {"annotations": {"meta.helm.sh/release-name": "x"}}}`)
	target := targetOf("a", "cm")
	target.Sweep = true
	r.watch(target)
	if sweep := r.expect("a", "create old first-sight", "sweep first-sight")[1]; !slices.Equal(sweep.Listed, []string{"old", "released"}) {
		t.Errorf("the sweep lists %q", sweep.Listed)
	}
	if counts := r.Status("a").NotMirrored; len(counts) != 1 {
		t.Errorf("not mirrored: %v", counts)
	}
	if _, found := read(r, store.Schemas, store.Shared, configMaps.SchemaKey()); !found {
		t.Error("the schema was not stored")
	}

	r.create(configMaps, "web", `{"metadata": {"finalizers": ["example.com/keep"], "labels": {"app": "web"}}, "data": {"key": "1"}}`)
	noise := r.patch(configMaps, "web", `{"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}}}`)
	r.awaitVersion("a", configMaps, "web", noise)
	edit := r.patch(configMaps, "web", data(2))
	r.remove(configMaps, "web")
	r.patch(configMaps, "web", data(3))
	r.patch(configMaps, "web", `{"metadata": {"finalizers": null}}`)
	r.remove(configMaps, "released")
	r.remove(configMaps, "old")
	changes := r.expect("a", "create web", "update web", "delete web", "delete old")
	if c := changes[1]; valueOf(t, c.Before) != "1" || valueOf(t, c.After) != "2" || c.PreviousVersion != noise || c.Version != edit || c.Manager != "editor" {
		t.Errorf("the update is %+v", c)
	}
	if c := changes[2]; valueOf(t, c.Before) != "2" || c.Labels["app"] != "web" || c.UID != changes[0].UID {
		t.Errorf("the removal is %+v", c)
	}
	if _, found := read(r, store.LastSeen, "a", "configmaps/web"); found {
		t.Error("a deleted object is still last seen")
	}
	r.awaitStatus("a", func(s Status) bool { return len(s.NotMirrored) == 0 })

	// However busy the machine, an edit is Watched sooner or later.
	n := 0
	r.create(configMaps, "timed", data(n))
	r.expect("a", "create timed")
	lab.Eventually(t, func() error {
		n++
		r.patch(configMaps, "timed", data(n))
		if origin := r.expect("a", "update timed")[0].Origin; origin != store.Watched {
			return fmt.Errorf("the origin is %s", origin)
		}
		return nil
	})
}

func TestRestartResumesWithoutAList(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(configMaps, "web", data(0))
	r.watch(targetOf("a", "configmaps"))
	r.expect("a", "create web first-sight")
	r.watch(targetOf("a", "ConfigMap"))
	r.expect("a")

	r.stop()
	r.patch(configMaps, "web", data(1))
	r.patch(configMaps, "web", data(2))
	r.remove(configMaps, "web")
	r.watch(targetOf("a", "configmaps"))
	for _, c := range r.expect("a", "update web", "update web", "delete web") {
		if c.Origin != store.Replayed {
			t.Errorf("a change made while stopped is %s", c.Origin)
		}
	}
	if pages := r.pages.Load(); pages != 1 {
		t.Errorf("%d lists, want only the first", pages)
	}
}

// It restarts the shared API server, so it is not parallel.
func TestServerRestart(t *testing.T) {
	r, running := newRig(t), newRig(t)
	for _, name := range []string{"changed", "deleted", "recreated", "same"} {
		r.create(configMaps, name, data(1))
	}
	r.watch(targetOf("a", "cm"))
	r.drain("a", 4)
	running.watch(targetOf("a", "cm"))
	r.stop()
	r.patch(configMaps, "changed", data(2))
	r.remove(configMaps, "deleted")
	r.remove(configMaps, "recreated")
	r.create(configMaps, "recreated", data(1))
	r.create(configMaps, "new", data(1))

	r.cluster.StopAPIServer()
	if p := running.awaitProblem("a", ReasonUnreachable); p.State != Disconnected || running.Status("a").Current {
		t.Errorf("without a server the status is %+v", running.Status("a"))
	}
	r.cluster.StartAPIServer(t)

	r.watch(targetOf("a", "cm"))
	r.expect("a", "update changed gap", "create new gap", "delete recreated gap", "create recreated gap", "delete deleted gap")
	running.awaitCurrent("a")
	running.create(configMaps, "after", data(1))
	running.drain("a", 1)
}

func TestCursorAheadOfARestoredServer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.watch(targetOf("a", "cm"))
	r.stop()
	watch, _ := read(r, store.Watches, "a", "configmaps")
	watch.Cursor += "000"
	r.must(r.store.Update(func(tx *store.Tx) error { return store.Watches.Put(tx, "a", "configmaps", watch) }))
	r.create(configMaps, "web", data(1))
	r.watch(targetOf("a", "cm"))
	r.expect("a", "create web gap")
	r.patch(configMaps, "web", data(2))
	r.expect("a", "update web")
}

func TestPagedListSurvivesBadPages(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var want []string
	for i := range 7 {
		r.create(configMaps, fmt.Sprint("cm", i), data(i))
		want = append(want, fmt.Sprintf("create cm%d first-sight", i))
	}
	r.pageSize = 2
	r.setInterceptor(func(req *http.Request) *http.Response {
		switch n := r.pages.Load(); {
		case isPage(req) && n == 2:
			return answer(http.StatusGone, `{"kind": "Status", "code": 410, "reason": "Expired"}`)
		case isPage(req) && n == 5:
			return answer(http.StatusOK, `{"metadata": {"resourceVersion": "1"}, "items": []`)
		}
		return nil
	})
	r.watch(targetOf("a", "cm"))
	r.expect("a", want...)
	if pages := r.pages.Load(); pages != 2+3+4 {
		t.Errorf("%d pages", pages)
	}
}

func TestBurst(t *testing.T) {
	t.Parallel()
	const writers, updates = 4, 250
	r := newRig(t)
	for w := range writers {
		r.create(configMaps, fmt.Sprint("cm", w), data(0))
	}
	r.watch(targetOf("a", "cm"), targetOf("b", "cm"))
	r.drain("a", writers)
	r.drain("b", writers)
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range updates {
				r.patch(configMaps, fmt.Sprint("cm", w), data(i+1))
			}
		})
	}
	wg.Wait()
	for _, key := range []string{"a", "b"} {
		last, origins := map[string]int{}, map[store.Origin]int{}
		for _, c := range r.drain(key, writers*updates) {
			n := last[c.Object.Name]
			if valueOf(t, c.Before) != strconv.Itoa(n) || valueOf(t, c.After) != strconv.Itoa(n+1) || c.Origin.Sync() {
				t.Fatalf("after value %d came %+v", n, c)
			}
			last[c.Object.Name]++
			origins[c.Origin]++
		}
		t.Log(origins)
	}
}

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
	r.awaitProblem("a", ReasonStoreFailing)
	r.expect("b", "update x")
	r.must(r.store.Update(func(tx *store.Tx) error { return sizes.Delete(tx, "a", key) }))
	r.expect("a", "update x")
	r.awaitCurrent("a")
	r.expect("b")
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

	r.awaitVersion("a", secrets, "db", r.patch(secrets, "db", holding(2), "kustomize-controller"))
	r.expect("a")
	r.patch(secrets, "db", holding(0))
	r.expect("a", "update db")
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

func TestCheck(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for want, change := range map[string]func(*Options){
		"":                         func(*Options) {},
		"does not exist":           func(o *Options) { o.Namespace, o.Config = "nowhere", r.cluster.Config(lab.Admin) },
		"rejected the credentials": func(o *Options) { o.Config.BearerToken = "wrong" },
		"cannot reach":             func(o *Options) { o.Config.Host = "https://user:hunter2@" + lab.FreeAddress(t) },
	} {
		opts := Options{Store: r.store, Namespace: r.namespace, Config: r.cluster.Config(lab.Reverser)}
		change(&opts)
		w, err := New(opts)
		r.must(err)
		err = w.Check(t.Context())
		if got := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "\n") || strings.Contains(got, "hunter2") {
			t.Errorf("got %s, want %q", got, want)
		}
	}
}
