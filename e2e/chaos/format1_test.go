package chaos

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reverser/reverser/gitops"
	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/watcher"
	"github.com/reverser/reverser/windows"
)

// The fixture is a store that was stopped with work at every stage, and the remote
// as it was then. Neither it nor what this file expects of it may ever change.
const format1 = "testdata/format1"

// fixtureFacts is what the fixture's maker knew.
type fixtureFacts struct {
	Stopped   time.Time
	Recipient string
	// Late is the write of a save that admission had seen, and the appliance not yet.
	Late windows.Write
}

func TestAFormat1StoreFinishesItsWork(t *testing.T) {
	t.Parallel()
	s, repo, facts := openFixture(t)
	began := time.Now()
	engine := newFixtureEngine(t, s, func() time.Time { return facts.Stopped.Add(time.Second + time.Since(began)) })
	writer := newFixtureWriter(t, s, repo, facts.Recipient)
	defer background(t, engine.Run)()
	defer background(t, writer.Run)()
	submit(t, engine, "late", facts.Late)

	saves := map[string]string{"pushed": "alice", "unanswered": "bob", "waiting": "user02", "late": "user03"}
	for id, user := range saves {
		ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
		status, err := engine.Wait(ctx, id)
		cancel()
		if err != nil || status.Outcome != windows.Committed || status.Submitter != user {
			t.Fatalf("save %s: %+v, %v", id, status, err)
		}
		if got := repo.Git(t, "show", "--no-patch", "--format=%an: %s", status.Commit); got != user+": Save "+id+"\n" {
			t.Errorf("save %s names %q", id, got)
		}
	}
	must(t, engine.Flush(t.Context()))
	must(t, writer.Drain(t.Context()))
	lab.Eventually(t, func() error {
		if n := writer.Status("shop").RefusalCount; n > 0 {
			return fmt.Errorf("%d refusals", n)
		}
		return nil
	})

	var got []string
	for _, c := range repo.Log(t, "main") {
		got = append(got, c.Author+" "+strings.Join(c.Files, " "))
	}
	want := []string{
		"alice shop/configmaps/pushed.yaml", "bob shop/configmaps/unanswered.yaml", "carol shop/secrets/key.sops.yaml",
		"alice shop/configmaps/shared.yaml", "bob shop/configmaps/shared.yaml",
		"user01 shop/configmaps/refused.yaml", "user02 shop/configmaps/waiting.yaml", "user03 shop/configmaps/late.yaml",
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) || slices.Index(got, want[3]) > slices.Index(got, want[4]) {
		t.Errorf("the history is\n%s", strings.Join(got, "\n"))
	}
	for file, text := range map[string]string{
		"configmaps/shared.yaml": "data:\n  alice: w4\n  bob: w5\n", "configmaps/refused.yaml": "user01: w0", "secrets/key.sops.yaml": "password: ENC[",
	} {
		if content, _ := repo.Show(t, "main", "shop/"+file); !strings.Contains(content, text) {
			t.Errorf("%s lacks %q:\n%s", file, text, content)
		}
	}
	if left := queued(t, s, store.Journal, "shop"); left > 0 || len(s.Losses()) > 0 {
		t.Errorf("%d changes are left, and the losses are %q", left, s.Losses())
	}
}

// The fixture's objects lived in another cluster, so a list finds each of them gone, and must not remove its file.
func TestAFormat1StoreKnowsWhatItHasSeen(t *testing.T) {
	t.Parallel()
	s, _, facts := openFixture(t)
	cluster := lab.Cluster(t)
	watch := newFixtureWatcher(t, s, cluster, cluster.Namespace(t), facts.Recipient)
	defer background(t, watch.Run)()

	want := []string{"key", "late", "pushed", "refused", "shared", "unanswered", "waiting"}
	lab.Eventually(t, func() error {
		var gone []string
		must(t, s.View(func(tx *store.Tx) error {
			return store.Journal.Scan(tx, "shop", 0, func(_ uint64, c store.Change) bool {
				content := c.Object.Type.Kind == "Secret" || strings.Contains(string(c.Before), `"name":"`+c.Object.Name+`"`)
				if c.Op == store.Delete && c.Origin == store.Gap && c.Hold != "" && content {
					gone = append(gone, c.Object.Name)
				}
				return true
			})
		}))
		if slices.Sort(gone); !slices.Equal(gone, want) {
			return fmt.Errorf("the held removals are %q", gone)
		}
		return nil
	})
}

func openFixture(t *testing.T) (s *store.Store, repo *lab.Repo, facts fixtureFacts) {
	raw, err := os.ReadFile(filepath.Join(format1, "facts.json"))
	must(t, err)
	must(t, json.Unmarshal(raw, &facts))

	bundle, err := filepath.Abs(filepath.Join(format1, "remote.bundle"))
	must(t, err)
	repo = lab.NewRepo(t)
	repo.Git(t, "fetch", "--quiet", bundle, "main:main")

	packed, err := os.Open(filepath.Join(format1, "store.db.gz"))
	must(t, err)
	defer func() { _ = packed.Close() }()
	unpacked, err := gzip.NewReader(packed)
	must(t, err)
	raw, err = io.ReadAll(unpacked)
	must(t, err)
	s, err = store.Open(store.Options{Dir: filepath.Dir(lab.WriteFile(t, "store.db", raw))})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s, repo, facts
}

func newFixtureWatcher(t *testing.T, s *store.Store, cluster *lab.ControlPlane, namespace, recipient string) *watcher.Watcher {
	watch, err := watcher.New(watcher.Options{Store: s, Config: cluster.Config(lab.Reverser), Namespace: namespace})
	must(t, err)
	watch.SetTargets([]watcher.Target{{Key: "shop", Recipients: []string{recipient}, Rules: []watcher.Rule{{Resources: []string{"configmaps", "secrets"}}}}})
	return watch
}

func newFixtureEngine(t *testing.T, s *store.Store, now func() time.Time) *windows.Engine {
	engine, err := windows.New(windows.Options{
		Store: s, Attribution: true, SubmitterCapture: true, Grace: time.Hour, Now: now, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	engine.SetTargets([]windows.Target{{Key: "shop", Name: "shop", IdleTimeout: time.Hour, MaxDuration: time.Hour, Types: []windows.WatchedType{
		{Type: store.Type{Version: "v1", Resource: "configmaps", Kind: "ConfigMap"}, CaughtUp: true},
	}}})
	return engine
}

func newFixtureWriter(t *testing.T, s *store.Store, repo *lab.Repo, recipient string) *gitops.Writer {
	writer := gitops.New(gitops.Options{Store: s, Namespace: "fixture", CacheDir: lab.TempDir(t)})
	writer.SetTargets([]gitops.Target{{
		Key: "shop", Name: "shop", Remote: gitops.Remote{URL: repo.URL}, Branch: "main", Path: "shop", Recipients: []string{recipient},
	}})
	return writer
}

func submit(t *testing.T, engine *windows.Engine, id string, w windows.Write) {
	_, err := engine.Submit(windows.Request{
		ID: id, Target: "shop", Message: "Save " + id, Admitted: true, WaitFor: []windows.Write{w},
		AttachTimeout: new(5 * time.Minute), CloseDelay: new(time.Duration(0)),
	})
	must(t, err)
}

func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = run(ctx) })
	return func() { cancel(); running.Wait() }
}

func queued[T any](t *testing.T, s *store.Store, queue store.Queue[T], scope string) int64 {
	var size store.Size
	must(t, s.View(func(tx *store.Tx) (err error) { size, err = queue.Size(tx, scope); return err }))
	return size.Records
}
