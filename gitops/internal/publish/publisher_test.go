package publish

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/reverser/reverser/gitops/internal/plan"
	"github.com/reverser/reverser/gitops/internal/remote"
	"github.com/reverser/reverser/gitops/internal/unwritten"
	"github.com/reverser/reverser/internal/outcomes"
	"github.com/reverser/reverser/store"
)

// silent is a destination that answers no push. The test says what it has.
type silent struct{ history []string }

func (s *silent) Fetch(context.Context) (remote.Head, error) {
	return remote.Head{Commit: s.history[len(s.history)-1], Exists: true}, nil
}
func (s *silent) Push(context.Context, remote.Head, string) error { return errors.New("no answer") }
func (s *silent) Landed(_ context.Context, _, tip string) (bool, error) {
	return slices.Contains(s.history, tip), nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func planOf(commits ...string) plan.Plan {
	p := plan.Plan{Base: "base", Tip: "base", Made: time.Now()}
	for _, id := range commits {
		p.Tip, p.Outcomes = id, append(p.Outcomes, outcomes.Outcome{Commit: &outcomes.Commit{ID: id}})
	}
	return p
}

// afterSilence publishes the plans, restarts, and returns the one that the history then shows to have landed.
func afterSilence(t *testing.T, plans []plan.Plan, history ...string) plan.Plan {
	s, err := store.Open(store.Options{Dir: t.TempDir()})
	must(t, err)
	defer func() { must(t, s.Close()) }()
	destination := &silent{history: []string{"base"}}
	head, opts := NewHead(destination), Options{Store: s, Target: "t", Pushed: func(string) {}}
	p, err := Open(opts, head)
	must(t, errors.Join(err, head.Fetch(t.Context())))
	for _, planned := range plans {
		if err := p.Publish(t.Context(), planned); (err == nil) != (planned.Tip == planned.Base) {
			t.Fatalf("publishing %s gives %v", planned.Tip, err)
		}
	}
	destination.history = append(destination.history, history...)
	p, err = Open(opts, head)
	must(t, errors.Join(err, head.Fetch(t.Context())))
	landed, err := p.Resolve(t.Context())
	if err != nil || landed == nil || len(p.attempts) > 0 {
		t.Fatalf("%v has landed, and %v are open: %v", landed, p.attempts, err)
	}
	return *landed
}

func TestTheLongestAttemptThatHasLandedIsSettled(t *testing.T) {
	plans := []plan.Plan{planOf("a"), planOf("a", "b"), planOf("a", "b", "c"), planOf("a", "b", "c", "d"), planOf("a", "b", "c", "d", "e")}
	if landed := afterSilence(t, plans, "a", "b", "c", "d", "foreign"); landed.Tip != "d" {
		t.Errorf("the attempt up to %s was settled", landed.Tip)
	}
}

func TestAPushHasLandedThoughItsLastCommitsWereForcedAway(t *testing.T) {
	plans := []plan.Plan{planOf("a"), planOf("a", "b", "c"), planOf("a", "b", "c", "d", "e"), planOf("x", "y")}
	for want, history := range map[string][]string{"a": {"a", "foreign"}, "c": {"a", "b"}, "e": {"a", "b", "c", "d", "foreign"}, "y": {"x"}} {
		if landed := afterSilence(t, plans, history...); landed.Tip != want {
			t.Errorf("with %v on the branch, the attempt up to %s was settled, and not that up to %s", history, landed.Tip, want)
		}
	}
}

func TestAPushThatLandsLateBringsNoOldRecordBack(t *testing.T) {
	refused := unwritten.Whole(store.Change{}, unwritten.Claim{})
	hung, later := planOf("a"), planOf()
	hung.Records, later.Records = map[string]unwritten.Record{"cart": refused, "menu": refused}, map[string]unwritten.Record{"cart": {}}
	if records := afterSilence(t, []plan.Plan{hung, later}, "a").Records; len(records) != 1 || !records["menu"].Whole() {
		t.Errorf("the records are %v", records)
	}
}
