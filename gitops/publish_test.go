package gitops

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/store"
)

func TestWindowsBecomeCommitsInOnePushAndLeaveTheStore(t *testing.T) {
	r := newRig(t, nil)
	r.queue(by("alice"), r.data("cart", "limit: a"))
	r.queue(by("bob"), r.data("cart", "limit: b"))
	last := r.queue(store.Window{Unresolved: true}, r.delete(configMaps, "cart"), r.data("menu", "a: b"))
	r.start()
	r.must(r.writer.Drain(t.Context()))

	r.wantLog("alice: Add ConfigMap cart", "bob: Update ConfigMap cart", "unknown (attribution unresolved): Change ConfigMap cart and ConfigMap menu")
	r.wantLines("main~1", "-limit: a", "+limit: b")
	r.wantFiles("shop/configmaps/menu.yaml")
	if c := r.repo.Log(t, "main")[1]; c.AuthorDate.Unix() != 1700000002 || c.Committer != "GitOps Reverser" || c.Trailers["Window-Id"][0] != "w2" {
		t.Errorf("bob's commit is %+v", c)
	}
	if o := r.outcome(last); o.Commit != r.repo.Head(t, "main") || r.server.Requests().Pushes != 1 {
		t.Errorf("outcome %+v after %+v", o, r.server.Requests())
	}
	r.must(r.store.View(func(tx *store.Tx) error {
		size, err := store.Journal.Size(tx, "t")
		if size != (store.Size{}) {
			t.Errorf("the journal still holds %+v", size)
		}
		return err
	}))
}

func TestAMissingBranchStartsFromTheDefaultOne(t *testing.T) {
	r := newRig(t, map[string]string{"README.md": "hello\n"})
	r.target.Branch = "live/shop"
	r.publish(by("alice"), r.data("cart", "a: b"))
	r.wantFiles("README.md", "shop/configmaps/cart.yaml")
}

func TestAMovedBranchIsReplayedOn(t *testing.T) {
	r := newRig(t, cartFile("a: old", "b: old"))
	r.opts.PollInterval = time.Hour
	r.publish(bySync, from(store.FirstSight, r.data("cart", "a: old, b: old")))
	r.repo.Commit(t, "main", "Not applied yet", cartFile("a: git", "b: old"))
	r.publish(by("alice"), r.data("cart", "a: old, b: live"))
	r.wantLines("main", "-b: old", "+b: live")
	r.wantLines("main~1", "-a: old", "+a: git")

	r.repo.ForcePush(t, "main", "main~2")
	r.publish(by("bob"), r.data("cart", "a: again, b: live"))
	r.wantLog("bob: Update ConfigMap cart")
	r.wantLines("main", "-a: old", "+a: again")
}

func TestAStaleHeadDoesNotHideAnEdit(t *testing.T) {
	r := newRig(t, cartFile("a: new"))
	r.opts.PollInterval = time.Hour
	r.data("cart", "a: old")
	r.start()
	r.awaitStatus(func(s Status) bool { return s.Synced })
	r.repo.Commit(t, "main", "Revert", cartFile("a: old"))
	r.publish(by("alice"), r.data("cart", "a: new"))
	r.wantLines("main", "-a: old", "+a: new")
}

func TestAnOutageLosesNothingAndSlowsNoOtherRepository(t *testing.T) {
	r := newRig(t, nil)
	hung := make(chan struct{})
	release := sync.OnceFunc(func() { close(hung) })
	defer release()
	r.server.Intercept(func(http.ResponseWriter, *http.Request) bool { <-hung; return false })
	stuck, healthy := r.target, lab.NewRepo(t)
	id := r.queue(by("alice"), r.data("cart", "a: b"))
	r.target.Key, r.target.Remote.URL = "other", healthy.URL
	r.start(stuck)
	if o := r.publish(by("bob"), r.data("menu", "a: b")); o.Commit != healthy.Head(t, "main") {
		t.Fatalf("outcome %+v", o)
	}

	r.target = stuck
	r.server.SetDown(true)
	release()
	r.awaitStatus(func(s Status) bool { return s.Problem != nil && !s.Problem.Stalled })
	if err := r.writer.Drain(t.Context()); err == nil {
		t.Error("Drain hides the outage")
	}
	r.server.SetDown(false)
	r.outcome(id)
	r.wantLog("alice: Add ConfigMap cart")
	r.awaitStatus(func(s Status) bool { return s.Problem == nil && s.LastCommit == r.repo.Head(t, "main") })
}

// loseAnAnswer stops the writer after a push of two commits has landed without its knowing. It returns the last window.
func (r *rig) loseAnAnswer() (last string) {
	r.data("cart", "a: start")
	r.queue(by("alice"), r.data("cart", "a: one"))
	last = r.queue(by("bob"), r.data("cart", "a: two"))
	r.server.LoseNextPushAnswer()
	r.server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		landed := len(r.repo.Log(r, "main")) > 1
		if landed {
			w.WriteHeader(http.StatusBadGateway)
		}
		return landed
	})
	r.start()
	r.awaitStatus(func(s Status) bool { return s.Problem != nil })
	r.stop()
	r.must(os.RemoveAll(r.opts.CacheDir))
	r.server.Intercept(nil)
	return last
}

func TestAPushWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	r := newRig(t, cartFile("a: start"))
	last := r.loseAnAnswer()
	tip := r.repo.Head(t, "main")
	r.repo.Commit(t, "main", "On top", map[string]string{"README.md": "x"})

	r.start()
	if o := r.outcome(last); o.Commit != tip {
		t.Errorf("outcome %+v, want commit %s", o, tip)
	}
	r.wantLog("alice: Update ConfigMap cart", "bob: Update ConfigMap cart")
}

func TestAPushWhoseAnswerIsLostIsNotRepeatedAfterItsEndWasForcedAway(t *testing.T) {
	r := newRig(t, cartFile("a: start"))
	r.opts.DriftAfter = 100 * time.Millisecond
	last := r.loseAnAnswer()
	r.repo.ForcePush(t, "main", "main~1")

	r.start()
	r.outcome(last)
	r.wantLog("alice: Update ConfigMap cart")
	r.awaitDrift("ConfigMap/cart")
}

func TestAProtectedBranchKeepsTheWorkAsItIs(t *testing.T) {
	r := newRig(t, cartFile("a: start"))
	r.data("cart", "a: start")
	r.repo.SetHook(t, "pre-receive", "echo 'main is a protected branch'; exit 1")
	r.queue(by("alice"), r.data("cart", "a: one"))
	last := r.queue(by("bob"), r.data("cart", "a: two"))
	r.start()
	r.awaitStatus(func(s Status) bool {
		return s.Problem != nil && s.Problem.Stalled && strings.Contains(s.Problem.Message, "main is a protected branch")
	})
	r.repo.SetHook(t, "pre-receive", "")
	r.outcome(last)
	r.wantLog("alice: Update ConfigMap cart", "bob: Update ConfigMap cart")
}

const scanningHook = `while read old new ref; do
	if git log -p "$old..$new" | grep -q '^+.*hunter2'; then echo 'found a password'; exit 1; fi
done`

func TestARejectedWindowIsParkedAndLandsLaterWithItsAuthor(t *testing.T) {
	r := newRig(t, cartFile("a: start"))
	r.data("cart", "a: start")
	r.repo.SetHook(t, "pre-receive", scanningHook)
	r.queue(by("alice"), r.data("cart", "a: one"))
	saved := by("bob")
	saved.Message = "Try the new login"
	bad := r.queue(saved, r.data("cart", "a: one, b: hunter2"))
	r.publish(by("carol"), r.data("cart", "a: two, b: hunter2"))

	if o := r.outcome(bad); o.Commit != "" || !strings.Contains(o.Failed, "found a password") {
		t.Errorf("outcome %+v", o)
	}
	if got := r.awaitRefusals(1)[0]; got.Object != "ConfigMap/cart" || got.Field != "data.b" || !strings.Contains(got.Message, "found a password") {
		t.Errorf("refusal %+v", got)
	}
	r.repo.SetHook(t, "pre-receive", "")
	r.start()
	r.awaitRefusals(0)
	r.wantLog("alice: Update ConfigMap cart", "carol: Update ConfigMap cart", "bob: Try the new login")
}

func TestARejectedObjectThatAnotherMendsIsCreditedToNeither(t *testing.T) {
	r := newRig(t, cartFile("a: start"))
	r.repo.SetHook(t, "pre-receive", scanningHook)
	r.queue(by("alice"), r.data("menu", "soup: leek, key: hunter2"))
	r.start()
	r.awaitStatus(func(s Status) bool { return s.RefusalCount == 1 })
	r.publish(by("bob"), r.data("menu", "soup: leek"))
	r.awaitRefusals(0)
	r.wantLog("GitOps Reverser: Add ConfigMap menu")
}

func TestOneRejectedObjectDoesNotHoldUpASync(t *testing.T) {
	r := newRig(t, cartFile("a: start"))
	r.repo.SetHook(t, "pre-receive", scanningHook)
	var changes []store.Change
	for i, value := range []string{"a", "hunter2", "c", "d"} {
		changes = append(changes, from(store.FirstSight, r.data(fmt.Sprint("m", i), "k: "+value)))
	}
	r.publish(bySync, changes...)
	r.awaitRefusals(1)
	r.wantFiles("shop/cart.yaml", "shop/configmaps/m0.yaml", "shop/configmaps/m2.yaml", "shop/configmaps/m3.yaml")
}

func TestOnlyASaveCutsTheIntervalShort(t *testing.T) {
	r := newRig(t, nil)
	r.target.MinInterval = time.Hour
	r.publish(by("alice"), r.data("cart", "a: one"))
	r.queue(by("bob"), r.data("cart", "a: two"))
	polls := r.server.Requests().Advertisements
	r.awaitStatus(func(Status) bool { return r.server.Requests().Advertisements > polls+1 })
	r.wantLog("alice: Add ConfigMap cart")

	saved := by("carol")
	saved.Saved = true
	r.publish(saved, r.data("cart", "a: three"))
	if pushes := r.server.Requests().Pushes; pushes != 2 {
		t.Errorf("%d pushes", pushes)
	}
}

func TestTargetsOnOneBranchTakeTurnsAndASuspendedOneWaits(t *testing.T) {
	r := newRig(t, nil)
	shop := r.target
	shop.Suspend = true
	id := r.queue(by("alice"), r.data("cart", "a: b"))
	r.target.Key, r.target.Path = "other", "web"
	r.start(shop)
	r.publish(by("bob"), r.data("menu", "a: b"))
	r.must(r.writer.Drain(t.Context()))
	r.wantFiles("web/configmaps/menu.yaml")

	shop.Suspend = false
	r.writer.SetTargets([]Target{shop, r.target})
	r.publish(by("bob"), r.data("menu", "a: c"))
	r.target = shop
	r.outcome(id)
	r.wantFiles("shop/configmaps/cart.yaml", "web/configmaps/menu.yaml")
}

func TestADryRunPrintsAndPushesNothing(t *testing.T) {
	r := newRig(t, cartFile("a: start"))
	var out bytes.Buffer
	r.opts.DryRun = &out
	r.data("cart", "a: start")
	r.publish(by("alice"), r.data("cart", "a: one"))
	r.publish(by("bob"), r.data("cart", "a: two"), r.data("menu", "b: c"))
	r.stop()
	for _, want := range []string{"Author: alice", "--- a/shop/cart.yaml", "-  a: start\n+  a: one\n", "-  a: one\n+  a: two\n", "--- /dev/null\n+++ b/shop/configmaps/menu.yaml"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is missing from\n%s", want, &out)
		}
	}
	r.wantLog()
}

func TestWrongSettingsNameTheirFix(t *testing.T) {
	for want, change := range map[string]func(*Target){
		"a..b":                   func(t *Target) { t.Branch = "a..b" },
		"no folder inside":       func(t *Target) { t.Path = "../up" },
		`".GIT/hooks" is no`:     func(t *Target) { t.Path = ".GIT/hooks" },
		`"apps/git~1" is no`:     func(t *Target) { t.Path = "apps/git~1" },
		`".gitmodules" is no`:    func(t *Target) { t.Path = ".gitmodules" },
		"Never, OnEvent or":      func(t *Target) { t.Prune = "always" },
		"a message template can": func(t *Target) { t.LiveTemplate = "{{.Nothing}}" },
	} {
		target := Target{Remote: Remote{URL: "https://git.example.com/a.git"}, Branch: "main", Path: "apps/shop/"}
		if err := target.Validate(); err != nil {
			t.Fatal(err)
		}
		change(&target)
		if err := target.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNamesAndMessagesForgeNothing(t *testing.T) {
	r := newRig(t, nil)
	w := by("eve <boss@example.com>\ncommitter x <x@x> 0 +0000")
	w.Actor.ImpersonatedBy = "admin\nEvidence: forged"
	w.Message = "Fix it\x1b[2J\x00\n\n---\n# ------------------------ >8 ------------------------\n\nwindow-id : forged\nImpersonated-By: forged"
	c := r.data("cart", "a: b")
	c.Manager = "kubectl\nWindow-Id: forged"
	r.publish(w, c)

	commit := r.repo.Log(t, "main")[0]
	want := "map[Evidence:[exact] Field-Manager:[kubectl Window-Id: forged] Impersonated-By:[admin Evidence: forged] Window-Id:[w1]]"
	if got := fmt.Sprint(commit.Trailers); got != want {
		t.Errorf("the trailers are %s", got)
	}
	if !strings.HasSuffix(commit.AuthorEmail, ".invalid") || commit.Committer != "GitOps Reverser" ||
		strings.Contains(commit.Message, "\x1b") || strings.Contains(commit.Message, "\nImpersonated-By: forged") {
		t.Errorf("the commit is %+v", commit)
	}
}
