package windows_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/windows"
)

func withoutAttribution(r *rig) { r.opts.Attribution, r.lag = false, lost }

func TestInterleavedEditsDoNotSplitEachOther(t *testing.T) {
	r := newRig(t)
	r.write("alice", "a", "1")
	r.write("bob", "b", "1")
	r.write("alice via portal", "c", "1")
	r.write("alice", "a", "2")
	r.write("bob", "d", "1")
	r.run(2 * sec)
	r.restart()
	r.run(10 * sec)
	r.wantLog("alice via portal c=1", "bob b=1,d=1", "alice a=2")
	if c := r.commits[2]; !slices.Equal(c.Evidence, []string{"exact"}) || !c.When.Equal(c.changes[1].Seen) {
		t.Errorf("alice's window is %+v", c.Window)
	}
}

func TestASuccessorWaitsForTheWindowThatItSealed(t *testing.T) {
	r := newRig(t, func(r *rig) { r.lag = 0 })
	r.write("alice", "a", "1")
	r.write("bob", "b", "1")
	r.write("bob", "a", "2")
	r.write("alice", "b", "2")
	r.run(2 * sec)
	open := r.engine.Status(scope).Windows
	if len(open) != 3 || !open[0].Sealed || !open[1].Sealed || open[2].Sealed {
		t.Fatalf("the open windows are %+v", open)
	}
	r.run(10 * sec)
	r.wantLog("alice a=1", "bob a=2,b=1", "alice b=2")
}

func TestTimersAndCaps(t *testing.T) {
	t.Run("idle runs from the author's arrival", func(t *testing.T) {
		r := newRig(t, func(r *rig) { r.lag = 2 * sec })
		r.write("alice", "a", "1")
		r.run(6990 * ms)
		r.wantLog()
		r.run(10 * ms)
		r.wantLog("alice a=1")
	})
	t.Run("0s is a commit per change", func(t *testing.T) {
		r := newRig(t, withoutAttribution, func(r *rig) { r.target.IdleTimeout = 0 })
		r.journal(r.mutate("a", "1"), r.mutate("b", "1"), r.mutate("a", "2"))
		r.wantLog(committer+" a=1", committer+" b=1", committer+" a=2")
	})
	t.Run("maxDuration", func(t *testing.T) {
		r := newRig(t, withoutAttribution, func(r *rig) { r.target.MaxDuration = 10 * sec })
		for i := range 5 {
			r.write("alice", "a", fmt.Sprint(i))
			r.run(4 * sec)
		}
		r.run(2 * sec)
		r.wantLog(committer+" a=2", committer+" a=4")
	})
	t.Run("size", func(t *testing.T) {
		r := newRig(t, withoutAttribution)
		var changes []store.Change
		for i := range 1001 {
			changes = append(changes, r.mutate("a", fmt.Sprint(i)))
		}
		r.journal(changes...)
		r.wantLog(committer + " a=999")
		r.journal(r.mutate("big", strings.Repeat("x", 8<<20)))
		if len(r.commits) != 2 {
			t.Errorf("8 MiB did not close the window")
		}
	})
	t.Run("new timers apply to open windows", func(t *testing.T) {
		r := newRig(t, withoutAttribution)
		r.write("alice", "a", "1")
		r.retarget(func(t *windows.Target) { t.IdleTimeout = ms })
		r.wantLog(committer + " a=1")
	})
}

func TestLateFactsAreGroupedByWhenTheirChangesHappened(t *testing.T) {
	r := newRig(t, func(r *rig) { r.opts.Grace = 15 * time.Minute })
	for _, step := range []struct {
		name string
		gap  time.Duration
	}{{"a", sec}, {"b", time.Minute}, {"c", 0}} {
		r.lag = time.Date(2026, 3, 1, 12, 14, 0, 0, time.UTC).Sub(r.now)
		r.write("alice", step.name, "1")
		r.run(step.gap)
	}
	r.run(15 * time.Minute)
	r.wantLog("alice a=1,b=1", "alice c=1")
}

func TestAWaitingChangeHoldsBackOnlyItsObject(t *testing.T) {
	r := newRig(t, func(r *rig) { r.opts.Grace, r.target.IdleTimeout, r.lag = time.Minute, 0, lost })
	r.write("alice", "a", "1")
	r.lag = 0
	r.write("bob", "a", "2")
	r.write("bob", "b", "1")
	r.run(59 * sec)
	r.wantLog("bob b=1")
	if waiting := r.engine.Status(scope).Waiting; waiting != 2 {
		t.Errorf("%d changes wait", waiting)
	}
	r.run(sec)
	r.wantLog("bob b=1", unresolved+" a=1", "bob a=2")
}

func TestAFirstSyncIsOnePromptCommitInItsPlace(t *testing.T) {
	r := newRig(t, func(r *rig) { r.target.IdleTimeout, r.lag = time.Minute, 0 })
	var list []store.Change
	for i := range 5000 {
		c := r.mutate(fmt.Sprint("o", i), "1")
		c.Origin = store.FirstSight
		list = append(list, c)
	}
	r.journal(append(list, store.Change{Object: store.Ref{Type: configMaps}, Op: store.Sweep, Origin: store.FirstSight, Seen: r.now})...)
	r.run(200 * ms)
	if len(r.commits) != 1 || !r.commits[0].Sync || r.commits[0].author != committer || len(r.commits[0].Changes) != 5001 {
		t.Fatalf("the sync made %d commits", len(r.commits))
	}

	// A later change of its type waits for a sweep, whose list does not know of it.
	r.retarget(func(t *windows.Target) { t.IdleTimeout = 0 })
	r.journal(store.Change{Object: store.Ref{Type: configMaps}, Op: store.Sweep, Origin: store.Gap, Seen: r.now})
	r.write("alice", "new", "1")
	r.run(sec)
	if len(r.commits) != 3 || !r.commits[1].Sync || r.commits[2].author != "alice" {
		t.Errorf("got %v", r.commits[1:])
	}
}

// The clocks may differ, so a request just after a list could have made the state that was listed.
func TestAnEditIsCreditedByTimeOnlyOnceAListIsClearlyOlder(t *testing.T) {
	for _, origin := range []store.Origin{store.FirstSight, store.Gap} {
		for _, c := range []struct {
			after  time.Duration
			bodies bool
			want   string
		}{{90 * ms, false, unresolved}, {110 * ms, false, "alice"}, {90 * ms, true, "alice"}} {
			t.Run(fmt.Sprint(origin, c), func(t *testing.T) {
				r := newRig(t, func(r *rig) { r.bodies = c.bodies })
				listed := r.mutate("a", "1")
				listed.Origin = origin
				r.journal(listed)
				r.run(c.after)
				r.write("alice", "a", "2")
				r.run(time.Minute)
				r.wantLog(committer+" a=1", c.want+" a=2")
			})
		}
	}
}

func TestProofCountsAtOnceAndAPatchWaitsForRivals(t *testing.T) {
	r := newRig(t, func(r *rig) { r.target.IdleTimeout = 0 })
	r.seed("a")
	c := r.mutate("a", "1")
	update := r.request("alice", "update", "a", 200)
	update.RequestVersion = c.PreviousVersion
	r.journal(c)
	r.deliver(update)
	r.wantLog("alice a=1")

	r.lag = 900 * ms
	r.write("bob", "a", "2")
	r.deliver(r.request("mallory", "patch", "a", 200))
	r.run(2 * sec)
	r.wantLog("alice a=1", "bob a=2")
}

func TestTheWaitForRivalsFollowsTheMeasuredLag(t *testing.T) {
	r := newRig(t, func(r *rig) { r.target.IdleTimeout, r.lag = 0, 100*ms })
	for i := range 20 {
		r.write("alice", "a", fmt.Sprint(i))
		r.run(2 * sec)
	}
	r.commits = nil
	r.write("bob", "a", "quick")
	r.run(250 * ms)
	r.wantLog("bob a=quick")
	if lag := r.engine.Status(scope).AuditLag; lag != 100*ms {
		t.Errorf("the measured lag is %s", lag)
	}
}

func TestAfterARestartChangesWaitForRetries(t *testing.T) {
	r := newRig(t, func(r *rig) { r.target.IdleTimeout = 0 })
	r.seed("pending", "replayed", "lost")
	r.lag = 29 * sec
	r.write("alice", "pending", "1")
	r.kill()
	r.run(2 * sec)
	replayed := r.change("bob", "replayed", "1")
	happened := r.now
	r.run(sec)
	// This no-op's batch gets through first.
	r.lag = 11 * sec
	r.audit(r.request("mallory", "patch", "replayed", 200))
	r.lag = lost
	unaudited := r.change("carol", "lost", "1")
	r.run(10 * sec)
	r.restart()
	for _, c := range []store.Change{replayed, unaudited} {
		c.Origin, c.Seen = store.Replayed, r.now
		r.journal(c)
	}
	r.run(99 * sec)
	r.wantLog("alice pending=1", "bob replayed=1")
	if !r.commits[1].When.Equal(happened) {
		t.Errorf("the replayed change is dated %s, want %s", r.commits[1].When, happened)
	}
	r.run(1050 * ms)
	r.wantLog("alice pending=1", "bob replayed=1", unresolved+" lost=1")
}

func TestAfterALongOutageOnlyProofCounts(t *testing.T) {
	r := newRig(t)
	r.seed("a")
	r.kill()
	r.lag = lost
	edit := r.change("alice", "a", "1")
	r.run(10 * time.Minute)
	r.lag = 11 * sec
	r.audit(r.request("mallory", "patch", "a", 200))
	creation := r.change("bob", "b", "1")
	r.run(sec)
	r.restart()
	for _, c := range []store.Change{edit, creation} {
		c.Origin, c.Seen = store.Replayed, r.now
		r.journal(c)
	}
	r.restart()
	r.run(2 * time.Minute)
	r.wantLog("bob b=1", unresolved+" a=1")
}

func TestAReplayAfterTheWatchHadCaughtUpWaitsForNoRetry(t *testing.T) {
	r := newRig(t, func(r *rig) { r.target.IdleTimeout = 0 })
	r.seed("a")
	r.run(time.Hour)
	r.restart()
	r.write("alice", "b", "1")
	c := r.change("bob", "a", "1")
	c.Origin = store.Replayed
	r.journal(c)
	r.run(2 * sec)
	r.wantLog("alice b=1", "bob a=1")
}

func wantAdvice(t *testing.T, r *rig, words string) {
	t.Helper()
	if advice := r.engine.Status(scope).Advice; len(advice) != 1 || !strings.Contains(advice[0], words) {
		t.Errorf("the advice is %q, want %q", advice, words)
	}
}

func TestAuditThatOutlastsTheGraceNamesNobody(t *testing.T) {
	r := newRig(t, func(r *rig) { r.bodies, r.lag = false, 3500*ms })
	for i, user := range []string{"alice", "bob", "alice", "bob"} {
		r.write(user, "a", fmt.Sprint(i))
		r.run(700 * ms)
	}
	r.run(10 * sec)
	r.wantLog(unresolved + " a=3")
	wantAdvice(t, r, "The grace is too short")
}

func TestATypeWithoutFactsIsReported(t *testing.T) {
	r := newRig(t, func(r *rig) { r.lag = lost })
	r.seed("a", "b", "c")
	wantAdvice(t, r, "No audit event of any type")
	r.deliver(store.Fact{Type: "services", Name: "web", Verb: "patch", Actor: actor("alice"), Began: r.now, Ended: r.now})
	wantAdvice(t, r, "Changes to configmaps never get audit events. Add a rule")
	r.lag = 0
	r.seed("d")
	if status := r.engine.Status(scope); len(status.Advice) != 0 || status.Types[0].Resolved != 1 || status.Types[0].Unresolved != 3 {
		t.Errorf("the status is %+v", status)
	}
}

func TestAClockThatIsAheadCostsOnlyTimedAuthors(t *testing.T) {
	for _, bodies := range []bool{true, false} {
		r := newRig(t, func(r *rig) { r.bodies, r.target.IdleTimeout, r.lag = bodies, 0, lost })
		var want []string
		for i, user := range []string{"alice", "bob", "carol"} {
			r.journal(r.mutate("a", user))
			f := r.request(user, "patch", "a", map[bool]int{true: 201, false: 200}[i == 0])
			f.Began, f.Ended = f.Began.Add(sec), f.Ended.Add(sec)
			r.after(300*ms, func() { r.deliver(f) })
			r.run(sec)
			want = append(want, map[bool]string{true: user, false: unresolved}[bodies]+" a="+user)
		}
		r.run(5 * sec)
		r.wantLog(want...)
		wantAdvice(t, r, "clock is at least")
	}
}

func TestFactsOutliveTheirTTLOnlyWhileTheyMayBeNeeded(t *testing.T) {
	r := newRig(t, func(r *rig) { r.opts.FactTTL = time.Minute })
	r.retarget(func(t *windows.Target) { t.Types = []windows.WatchedType{{Type: configMaps}} })
	c := r.change("alice", "a", "1")
	r.run(20 * time.Minute)
	r.step()
	c.Origin, c.Seen = store.Replayed, r.now
	r.journal(c)
	r.retarget(func(t *windows.Target) { t.Types = []windows.WatchedType{{Type: configMaps, CaughtUp: true}} })
	r.run(2 * time.Minute)
	r.wantLog("alice a=1")
	r.step()
	if counts := r.records(); counts["windows/facts"] != 0 || counts["windows/ledger"] != 1 {
		t.Errorf("past the TTL but within five minutes, the store has %v", counts)
	}
}

// A transaction holds every page that it changes in memory.
func TestALargeSyncExpiresInSmallTransactions(t *testing.T) {
	r := newRig(t)
	var changes []store.Change
	for i := range 3 * windows.Batch {
		c := r.mutate(fmt.Sprint("object-", i), "1")
		c.Origin = store.FirstSight
		changes = append(changes, c)
	}
	r.journal(changes...)
	r.run(time.Minute)
	left := r.records()["windows/ledger"]
	if len(r.commits) != 1 || left != len(changes) {
		t.Fatalf("%d commits, and %d entries in the ledger", len(r.commits), left)
	}
	r.now = r.now.Add(time.Hour)
	for more := true; more; {
		var err error
		more, err = r.engine.Transaction()
		must(t, err)
		before := left
		if left = r.records()["windows/ledger"]; before-left > windows.Batch {
			t.Fatalf("one transaction deleted %d entries", before-left)
		}
	}
	if counts := r.records(); len(counts) > 0 {
		t.Errorf("the store still has %v", counts)
	}
}

func TestALargeBacklogKeepsEveryAuthorAndFewWindows(t *testing.T) {
	r := newRig(t, func(r *rig) { r.lag = lost })
	r.seed("a")
	r.kill()
	var changes []store.Change
	var facts []store.Fact
	for i := range 5000 {
		r.now = r.now.Add(5 * ms)
		changes = append(changes, r.mutate("a", fmt.Sprint("v", i)))
		facts = append(facts, r.request(fmt.Sprint("user", i%3), "patch", "a", 200))
	}
	r.journal(changes...)
	r.deliver(facts...)
	r.run(time.Minute)
	r.afterStep = func() {
		if open := len(r.engine.Status(scope).Windows); open > 2048 {
			t.Fatalf("%d windows are open", open)
		}
	}
	r.restart()
	r.run(time.Minute)
	if len(r.commits) != len(changes) {
		t.Fatalf("got %d commits", len(r.commits))
	}
	for i, c := range r.commits {
		if want := fmt.Sprintf("user%d a=v%d", i%3, i); c.String() != want {
			t.Fatalf("commit %d is %q, want %q", i, c, want)
		}
	}
}

func TestFlushClosesWhatHasAnAuthor(t *testing.T) {
	r := newRig(t, func(r *rig) { r.lag = 0 })
	r.write("alice", "a", "1")
	r.lag = 2 * sec
	r.write("bob", "b", "1")
	must(t, r.engine.Flush(t.Context()))
	r.push()
	r.wantLog("alice a=1")
	r.restart()
	r.run(10 * sec)
	r.wantLog("alice a=1", "bob b=1")
}

func TestADroppedScopeStartsAfresh(t *testing.T) {
	r := newRig(t, withoutAttribution)
	r.write("alice", "a", "1")
	r.write("alice", "b", "1")
	r.update(func(tx *store.Tx) error { return tx.DropScope(scope) })
	r.write("alice", "c", "1")
	r.run(10 * sec)
	r.wantLog(committer + " c=1")
}

// TestRun uses the real clock, and lets the store's own signals wake the engine.
func TestRun(t *testing.T) {
	told := make(chan struct{}, 1)
	r := newRig(t, func(r *rig) {
		r.opts.Now, r.opts.Grace, r.target.IdleTimeout = nil, time.Minute, time.Minute
		r.opts.OnChange = func() {
			select {
			case told <- struct{}{}:
			default:
			}
		}
	})
	engine := r.engine
	r.kill()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() {
		if err := engine.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	closed := make(chan struct{}, 1)
	defer store.Outbox.Notify(r.store, scope, closed)()

	r.now = time.Now()
	c := r.mutate("cart", "1")
	r.update(func(tx *store.Tx) error {
		return store.Submitters.Put(tx, store.Shared, "id", store.Submitter{Actor: actor("alice")})
	})
	request := windows.Request{
		ID: "id", Target: "shop", Message: "why", Admitted: true,
		WaitFor: []windows.Write{r.named("cart")}, AttachTimeout: new(time.Minute), CloseDelay: new(20 * ms),
	}
	_, err := engine.Submit(request)
	must(t, err)
	r.journal(c)
	r.deliver(r.request("alice", "create", "cart", 201))
	select {
	case <-closed:
	case <-ctx.Done():
		t.Fatal("the window never closed")
	}
	r.push()
	status, err := engine.Wait(ctx, "id")
	if err != nil || status.Outcome != windows.Committed || len(told) == 0 {
		t.Fatalf("got %+v, %v", status, err)
	}
	r.wantLog("alice cart=1 why")

	expired, stop := context.WithCancel(ctx)
	stop()
	_, err = engine.Submit(windows.Request{ID: "slow", Target: "shop", CloseDelay: new(time.Minute)})
	must(t, err)
	if _, err := engine.Wait(expired, "slow"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkThousandChanges has three users patch 1,000 objects over 5 s, with
// audit in batches of 100. It includes the rig's own work on the store.
func BenchmarkThousandChanges(b *testing.B) {
	r := newRig(b, func(r *rig) { r.lag = lost })
	for i := range 1000 {
		r.mutate(fmt.Sprint("o", i), "0")
	}
	for b.Loop() {
		r.commits = nil
		var changes []store.Change
		var facts []store.Fact
		for i := range 1000 {
			name := fmt.Sprint("o", i)
			r.now = r.now.Add(5 * ms)
			changes = append(changes, r.mutate(name, fmt.Sprint(r.version, strings.Repeat("x", 1024))))
			facts = append(facts, r.request(fmt.Sprint("user", i%3), "patch", name, 200))
			if len(changes) == 10 {
				r.journal(changes...)
				changes = nil
			}
			if len(facts) == 100 {
				r.deliver(facts...)
				facts = nil
			}
		}
		r.run(time.Minute)
		if len(r.commits) != 3 {
			b.Fatalf("got %d commits", len(r.commits))
		}
	}
}
