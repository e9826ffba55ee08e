// Package publish gets plans to a destination exactly once, and finds out what a remote
// that rejects a push objects to. It neither reads nor edits a file.
package publish

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/reverser/reverser/gitops/internal/history"
	"github.com/reverser/reverser/gitops/internal/lost"
	"github.com/reverser/reverser/gitops/internal/plan"
	"github.com/reverser/reverser/gitops/internal/remote"
	"github.com/reverser/reverser/gitops/internal/unwritten"
	"github.com/reverser/reverser/internal/failpoint"
	"github.com/reverser/reverser/internal/outcomes"
	"github.com/reverser/reverser/store"
)

// Attempts has, under their tips, the plans that were stored before a push and have had
// no answer. If the remote turns out to have a tip, its plan finishes the work.
const Attempts store.Table[plan.Plan] = "gitops/pushes"

// attemptLife is how long a push without an answer is believed able to land.
const attemptLife = 10 * time.Minute

// Publisher pushes one target's plans, and takes their work out of the store.
type Publisher struct {
	store  *store.Store
	target string
	head   *Head
	// pushed hears of each push: accepted, moved, rejected or failed.
	pushed func(result string)

	attempts map[string]plan.Plan
	summary  history.Summary
}

// Options configure a Publisher.
type Options struct {
	Store *store.Store
	// Target is its scope in the store, and Recipients are the age keys that it encrypts to.
	Target     string
	Recipients []string
	// Pushed hears of each push: accepted, moved, rejected or failed.
	Pushed func(result string)
}

// Open reads what a target has pushed, and what it may have.
func Open(opts Options, head *Head) (p *Publisher, err error) {
	p = &Publisher{store: opts.Store, target: opts.Target, head: head, pushed: opts.Pushed, attempts: map[string]plan.Plan{}}
	if p.summary, err = history.Open(p.store, p.target, opts.Recipients); err != nil {
		return nil, err
	}
	return p, p.store.View(func(tx *store.Tx) error {
		return Attempts.Scan(tx, p.target, store.Range{}, func(tip string, a plan.Plan) bool { p.attempts[tip] = a; return true })
	})
}

// Summary returns what the target has done so far.
func (p *Publisher) Summary() history.Summary { return p.summary }

// Publish gets a plan that was made on the head to the destination, and settles it.
// After an error nothing is settled, and the work has to be planned again.
func (p *Publisher) Publish(ctx context.Context, planned plan.Plan) (err error) {
	if planned.Tip == planned.Base {
		err = p.confirm(ctx, planned)
	} else {
		err = p.push(ctx, planned)
	}
	if err != nil {
		return err
	}
	return p.settle(planned)
}

// confirm stands in for the compare-and-swap that a plan without commits does not get.
func (p *Publisher) confirm(ctx context.Context, planned plan.Plan) error {
	if len(planned.Windows)+len(planned.Records) == 0 {
		return nil
	}
	if err := p.head.Fetch(ctx); err != nil {
		return err
	}
	if p.head.Commit() != planned.Base {
		return remote.ErrMoved
	}
	return nil
}

func (p *Publisher) push(ctx context.Context, a plan.Plan) error {
	// Commits of the same second can repeat a tip whose first push may still land.
	_, repeated := p.attempts[a.Tip]
	failpoint.Crash(failpoint.CommitsBuilt)
	if err := p.store.Update(func(tx *store.Tx) error { return Attempts.Put(tx, p.target, a.Tip, a) }); err != nil {
		return err
	}
	p.attempts[a.Tip] = a
	failpoint.Crash(failpoint.AttemptStored)
	err := p.head.push(ctx, a.Tip)
	failpoint.CrashIf(err == nil, failpoint.PushAccepted)
	_, isRejection := errors.AsType[*remote.RejectedError](err)
	_, isDenial := errors.AsType[*remote.AccessError](err)
	moved, rejected := errors.Is(err, remote.ErrMoved), isRejection || isDenial
	switch {
	case err == nil:
		p.pushed("accepted")
	case moved:
		p.pushed("moved")
	case rejected:
		p.pushed("rejected")
	default:
		p.pushed("failed")
	}
	if (moved || rejected) && !repeated {
		return cmp.Or(p.abandon(a), err)
	}
	return err
}

// Resolve finds out, by the head as last fetched, what became of pushes that got no
// answer. It settles and returns the one that has landed, if one has.
func (p *Publisher) Resolve(ctx context.Context) (*plan.Plan, error) {
	// Attempts of one second can share their first commits. The one with the most commits on the
	// branch tells all and, of several, the shortest: nothing shows that the others' further ones arrived.
	shortestFirst := func(a, b plan.Plan) int { return cmp.Compare(len(commitsOf(a)), len(commitsOf(b))) }
	var landed *plan.Plan
	var hopeless []plan.Plan
	most := 0
	for _, a := range slices.SortedFunc(maps.Values(p.attempts), shortestFirst) {
		switch arrived, mayLand, err := p.fate(ctx, a); {
		case err != nil:
			return nil, &RemoteError{err}
		case arrived > most:
			landed, most = &a, arrived
		case !mayLand || time.Since(a.Made) >= attemptLife:
			hopeless = append(hopeless, a)
		}
	}
	if landed != nil {
		return landed, p.settle(*landed) // which ends the others
	}
	for _, a := range hopeless {
		if err := p.abandon(a); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// fate counts an attempt's commits that the destination has. A push is all or nothing, so one of
// them shows that it has landed, and that somebody has since forced the others off the branch.
func (p *Publisher) fate(ctx context.Context, a plan.Plan) (arrived int, mayLand bool, err error) {
	commits := commitsOf(a)
	if keeper, is := p.head.destination.(Keeper); is && len(a.Kept) > 0 {
		landed, mayLand := keeper.Fate(a.Tip)
		if landed {
			return len(commits), false, nil
		}
		return 0, mayLand, nil
	}
	switch p.head.Commit() {
	case a.Tip:
		return len(commits), false, nil
	case a.Base:
		return 0, true, nil
	}
	lacks := func(i int) bool {
		var landed bool
		if err == nil {
			landed, err = p.head.destination.Landed(ctx, a.Base, commits[i])
		}
		return !landed
	}
	// Each question is a fetch, and nearly always all of the commits have landed, or none.
	switch last := len(commits) - 1; {
	case !lacks(last):
		arrived = len(commits)
	case last > 0 && !lacks(0):
		arrived = sort.Search(last, lacks)
	}
	return arrived, false, err
}

// commitsOf lists a stored plan's commits, the oldest first.
func commitsOf(a plan.Plan) (commits []string) {
	for _, o := range a.Outcomes {
		if o.Commit != nil && o.Commit.ID != a.Tip {
			commits = append(commits, o.Commit.ID)
		}
	}
	return append(commits, a.Tip)
}

// abandon forgets an attempt that did not land and never will.
func (p *Publisher) abandon(a plan.Plan) error {
	err := p.store.Update(func(tx *store.Tx) error { return Attempts.Delete(tx, p.target, a.Tip) })
	if err == nil {
		delete(p.attempts, a.Tip)
	}
	return err
}

// settle takes the work that the destination now has out of the store, in one transaction.
func (p *Publisher) settle(a plan.Plan) error {
	if len(a.Windows)+len(a.Records)+len(a.Outcomes) == 0 {
		return nil
	}
	// Once the head has left their base, no other attempt can land. One that still
	// can must not bring back the records that this plan replaces.
	open := map[string]plan.Plan{}
	for tip, other := range p.attempts {
		if a.Tip == a.Base {
			other.Records = maps.Clone(other.Records)
			maps.DeleteFunc(other.Records, func(key string, _ unwritten.Record) bool { _, replaced := a.Records[key]; return replaced })
			open[tip] = other
		}
	}
	for i, now := 0, time.Now(); i < len(a.Outcomes); i++ {
		a.Outcomes[i].At = now
	}
	var summary history.Summary
	kept := func() {}
	err := p.store.Update(func(tx *store.Tx) (err error) {
		summary, err = p.summary.Add(tx, p.target, a.Made, a.Outcomes)
		errs := []error{err, outcomes.Append(tx, p.target, a.Outcomes), lost.Store(tx, p.target, a.Lost)}
		if keeper, is := p.head.destination.(Keeper); is {
			kept, err = keeper.Keep(tx, a)
			errs = append(errs, err)
		}
		for _, w := range a.Windows {
			errs = append(errs, p.finish(tx, w))
		}
		for _, outcome := range a.Retried {
			_, err := store.Outcomes.Append(tx, p.target, outcome)
			errs = append(errs, err)
		}
		for key, r := range a.Records {
			errs = append(errs, unwritten.Put(tx, p.target, key, r))
		}
		for tip := range p.attempts {
			if other, stays := open[tip]; stays {
				errs = append(errs, Attempts.Put(tx, p.target, tip, other))
			} else {
				errs = append(errs, Attempts.Delete(tx, p.target, tip))
			}
		}
		return errors.Join(errs...)
	})
	if err != nil {
		return err
	}
	p.summary, p.attempts = summary, open
	kept()
	failpoint.CrashIf(a.Tip != a.Base, failpoint.JournalTrimmed)
	return nil
}

// finish deletes a window and its changes, and tells saves what became of them.
func (p *Publisher) finish(tx *store.Tx, w plan.Finished) error {
	window, found, err := store.Outbox.Get(tx, p.target, w.Position)
	if err != nil || !found || window.ID != w.Outcome.Window {
		return err
	}
	for _, position := range window.Changes {
		if err := store.Journal.Delete(tx, p.target, position); err != nil {
			return err
		}
	}
	_, err = store.Outcomes.Append(tx, p.target, w.Outcome)
	return errors.Join(err, store.Outbox.Delete(tx, p.target, w.Position))
}
