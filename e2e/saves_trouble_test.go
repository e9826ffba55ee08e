package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/reverser/reverser/api/v1alpha3"
	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/report"
)

var anonymous = editorOptions{noAttribution: true, noCapture: true}

// holdGit keeps the Git server from answering until release is called.
func (e *editor) holdGit() (release func()) {
	released := make(chan struct{})
	e.git.Intercept(func(http.ResponseWriter, *http.Request) bool {
		select {
		case <-released:
		case <-e.Context().Done():
		}
		return false
	})
	return sync.OnceFunc(func() { close(released) })
}

func TestSaveToATargetThatIsStartingSuspendedOrMissing(t *testing.T) {
	e := newEditor(t, editorOptions{})

	e.target("suspend: true")
	e.awaitTargetReason("Suspended")
	suspended := e.edit("alice", "cart", "suspended")
	e.outcome(e.save("alice", "Suspended", waitFor(suspended), noDelay), "TargetNotAccepting", "suspend")
	e.expectSubjects()
	e.target("")
	e.committed(e.save("alice", "Resumed", waitFor(suspended), noDelay), "alice", "Resumed", "cart", "suspended")

	e.remove("GitTarget", "shop")
	e.await("WatchRule", "shop", "Stalled", "TargetNotFound")
	e.outcome(e.save("alice", "Missing", noDelay), "TargetNotAccepting", "does not exist")

	release := e.holdGit()
	e.target("")
	e.await("WatchRule", "shop", "Ready")
	starting := e.save("alice", "Starting", waitFor(e.edit("alice", "banner", "starting")), noDelay)
	e.waiting(starting, "the push")
	release()
	e.committed(starting, "alice", "Starting", "banner", "starting")
	e.expectSubjects("Resumed", "Starting")
}

func (e *editor) awaitTargetReason(reason string) {
	e.Helper()
	tenantStatus(e.tenant, "GitTarget", "shop", func(s v1alpha3.GitTargetStatus) error {
		for _, c := range s.Conditions {
			if c.Reason == reason {
				return nil
			}
		}
		return fmt.Errorf("no condition is %s: %+v", reason, s.Conditions)
	})
}

func TestSaveBeforeTheApplianceHasEverRun(t *testing.T) {
	var request string
	opts := anonymous
	opts.before = func(e *editor) {
		request = e.save("alice", "Early", waitFor(e.edit("alice", "cart", "early")), noDelay)
	}
	e := newEditor(t, opts)
	// The first sync holds the write, and may be pushed before the request has been read.
	e.await("CommitRequest", request, "Ready")
	if log := e.repo.Log(t, "main"); len(log) != 1 {
		t.Fatalf("want one commit:\n%s", e.history())
	} else if log[0].Subject == "Early" {
		e.committed(request, byCommitter, "Early", "cart", "early")
	} else {
		e.expectCommit(e.outcome(request, "AlreadyCommitted").SHA, byCommitter, log[0].Subject, "cart", "early")
	}
}

func TestSaveWithAFullJournal(t *testing.T) {
	e := newEditor(t, editorOptions{})
	e.target("journal: {maxSize: 4Ki}")
	e.await("GitTarget", "shop", "Ready")
	release := e.holdGit()
	large := strings.Repeat("x", 8<<10)
	accepted := e.save("alice", "Fills the journal", waitFor(e.edit("alice", "large", large)), noDelay)
	e.waiting(accepted, "the push")

	overflow := e.edit("alice", "cart", "no-room")
	e.outcome(e.save("alice", "No room", waitFor(overflow), noDelay), "TargetNotAccepting", "journal")
	e.expectSubjects()

	// What was accepted is kept, and the rest follows by itself.
	release()
	e.committed(accepted, "alice", "Fills the journal", "large", large)
	e.awaitWindow("alice")
	e.committed(e.save("alice", "Room again", waitFor(overflow), noDelay), "alice", "Room again", "cart", "no-room")
}

func TestSaveAcrossAKill(t *testing.T) {
	e := newEditor(t, editorOptions{})

	e.audit.Hold()
	request := e.save("alice", "Waiting", waitFor(e.edit("alice", "cart", "waiting")), noDelay)
	e.waiting(request, "the author of ConfigMap/cart")
	e.appliance.Kill()
	e.restart()
	e.audit.Release()
	e.committed(request, "alice", "Waiting", "cart", "waiting")

	// The hook runs once the branch has moved, and before the server has finished its answer.
	gate := lab.TempDir(t) + "/open"
	e.repo.SetHook(t, "reference-transaction", fmt.Sprintf(
		`cat >/dev/null; [ "$1" = committed ] || exit 0; for i in $(seq 1200); do [ -e %s ] && break; sleep 0.1; done`, gate))
	request = e.save("alice", "Pushed", waitFor(e.edit("alice", "cart", "pushed")), noDelay)
	e.awaitFile(e.repo, "shop/configmaps/cart.yaml", "pushed")
	e.waiting(request, "the push")
	e.appliance.Kill()
	pushed := e.repo.Head(t, "main")
	if _, err := (lab.Command{Path: "touch", Args: []string{gate}}).Output(); err != nil {
		t.Fatal(err)
	}
	e.repo.Commit(t, "main", "Meanwhile", map[string]string{"README.md": "Someone else's.\n"})
	e.restart()
	if status := e.committed(request, "alice", "Pushed", "cart", "pushed"); status.SHA != pushed {
		t.Errorf("it pushed %s, and reports %s", pushed, status.SHA)
	}

	// Without the right to write a status, the outcome is only in the store when the appliance dies.
	e.grant("appliance", strings.Replace(tenantRules, ", commitrequests/status", "", 1))
	e.awaitStatusRight("no")
	written := e.edit("alice", "cart", "unreported")
	request = e.save("alice", "Unreported", waitFor(written), noDelay)
	e.appliance.Await(t, func() error {
		if _, metrics := e.call(http.MethodGet, e.url(e.appliance, "metrics-listen", "/metrics"), ""); !strings.Contains(metrics, `commit_requests_total{outcome="Committed"} 2`) {
			return fmt.Errorf("the save has not ended")
		}
		return nil
	})
	e.appliance.Kill()
	e.grant("appliance", tenantRules)
	e.awaitStatusRight("yes")
	e.restart()
	e.committed(request, "alice", "Unreported", "cart", "unreported")
	e.expectSubjects("Waiting", "Pushed", "Meanwhile", "Unreported")
}

func (e *editor) awaitStatusRight(want string) {
	e.Helper()
	lab.Eventually(e, func() error {
		answer, _ := e.cluster.KubectlCommand(e, lab.Nobody, e.namespace, "auth", "can-i", "patch", "commitrequests", "--subresource=status").Output()
		if (strings.TrimSpace(answer) == "yes") != (want == "yes") {
			return fmt.Errorf("can-i says %q", answer)
		}
		return nil
	})
}

func TestSaveOfWhatGitCannotTake(t *testing.T) {
	const templated = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: templated\ndata:\n  value: ${REGION}\n"
	opts := anonymous
	opts.before = func(e *editor) {
		e.repo.Commit(e, "main", "Seed", map[string]string{"shop/configmaps/templated.yaml": templated})
		e.edit("alice", "templated", "north")
	}
	shared := newEditor(t, opts)

	t.Run("a refused field", func(t *testing.T) {
		e := shared.in(t)
		written := e.edit("alice", "templated", "south")
		e.outcome(e.save("alice", "Variable", waitFor(written), noDelay), "WriteRefused", "templated.yaml")
		// A later version with the same content is no more in Git than that one.
		e.outcome(e.save("alice", "Touched", waitFor(e.touch("alice", "templated")), noDelay), "WriteRefused", "templated.yaml")

		e.repo.Commit(t, "main", "Spell it out", map[string]string{"shop/configmaps/templated.yaml": strings.ReplaceAll(templated, "${REGION}", "north")})
		// Another save makes the appliance look at the branch.
		e.committed(e.save("alice", "Other", waitFor(e.edit("alice", "other", "one")), noDelay), byCommitter, "Other", "other", "one")
		e.awaitFile(e.repo, "shop/configmaps/templated.yaml", "south")
		e.awaitReport(e.appliance, "nothing is refused", func(r report.Report) bool { return len(r.Targets[0].Refusals) == 0 })
		mended := e.outcome(e.save("alice", "Mended", waitFor(written), noDelay), "AlreadyCommitted")
		e.expectCommit(mended.SHA, byCommitter, "Variable", "templated", "south")
	})
	t.Run("an object that is not mirrored", func(t *testing.T) {
		e := shared.in(t)
		written := e.put("ConfigMap", "kube-root-ca.crt", "data: {ca.crt: none}")
		e.outcome(e.save("alice", "Not ours", waitFor(written), noDelay), "WriteRefused", "not mirrored")
	})
	t.Run("a recreated object", func(t *testing.T) {
		e := shared.in(t)
		old := e.edit("alice", "cart", "old")
		e.remove("ConfigMap", "cart")
		again := e.edit("alice", "cart", "new")
		e.committed(e.save("alice", "Recreated", waitFor(again), noDelay), byCommitter, "Recreated", "cart", "new")
		e.outcome(e.save("alice", "Stale", waitFor(old), noDelay), "ObjectRecreated", string(again.GetUID()))
	})
	t.Run("an edit that the rule leaves out", func(t *testing.T) {
		e := shared.in(t)
		rule := func(operations string) {
			e.putf("WatchRule", "shop", "spec: {gitTargetRef: {name: shop}, rules: [{resources: [configmaps], %s}]}", operations)
			e.await("WatchRule", "shop", "Ready")
		}
		rule("operations: [CREATE]")
		e.committed(e.save("alice", "Created", waitFor(e.edit("alice", "once", "one")), noDelay), byCommitter, "Created", "once", "one")
		e.outcome(e.save("alice", "Edited", waitFor(e.edit("alice", "once", "two")), noDelay), "WriteRefused", "operations")
		e.outcome(e.save("alice", "Touched", waitFor(e.touch("alice", "once")), noDelay), "WriteRefused", "operations")
		rule("")
		e.committed(e.save("alice", "Let in", waitFor(e.edit("alice", "once", "three")), noDelay), byCommitter, "Let in", "once", "three")
	})
	t.Run("a hook that rejects the content", func(t *testing.T) {
		e := shared.in(t)
		head := e.repo.Head(t, "main")
		e.repo.SetHook(t, "pre-receive", "echo 'no carts on Fridays' >&2; exit 1")
		e.outcome(e.save("alice", "Rejected", waitFor(e.edit("alice", "cart", "friday")), noDelay), "FinalizeFailed", "no carts on Fridays")
		if e.repo.Head(t, "main") != head {
			t.Errorf("the hook was passed:\n%s", e.history())
		}
		e.repo.SetHook(t, "pre-receive", "")
	})
	t.Run("a refused folder", func(t *testing.T) {
		e := shared.in(t)
		head := e.repo.Commit(t, "main", "Make it a chart", map[string]string{"shop/Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n"})
		// The first save finds the folder refused, and the second comes when that is known.
		for _, value := range []string{"unaware", "aware"} {
			e.outcome(e.save("alice", value, waitFor(e.edit("alice", "banner", value)), noDelay), "TargetNotAccepting", "Helm chart")
		}
		if e.repo.Head(t, "main") != head {
			t.Errorf("a refused folder was written:\n%s", e.history())
		}
	})
}

func TestSaveWhenTheRemoteSaysNoForGood(t *testing.T) {
	e := newEditor(t, anonymous)
	e.repo.SetHook(t, "pre-receive", "echo 'protected branch: you are not allowed to push' >&2; exit 1")
	e.outcome(e.save("alice", "Protected", waitFor(e.edit("alice", "cart", "ten")), noDelay), "FinalizeFailed", "protected branch")
	e.expectSubjects()

	// The work is kept, with its message.
	e.repo.SetHook(t, "pre-receive", "")
	e.awaitFile(e.repo, "shop/configmaps/cart.yaml", "ten")
	e.expectSubjects("Protected")
}
