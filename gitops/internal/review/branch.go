package review

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reverser/reverser/gitops/internal/plan"
	"github.com/reverser/reverser/gitops/internal/remote"
	"github.com/reverser/reverser/internal/failpoint"
	"github.com/reverser/reverser/internal/outcomes"
	"github.com/reverser/reverser/store"
)

// refs is where the two branches stood when they were last fetched, or pushed.
type refs struct {
	base, branch remote.Head
	fetched      time.Time
	// fetchAt is when they are to be fetched, whatever the interval.
	fetchAt time.Time
}

func (r *Review) side() remote.Side { return r.opts.Git.Beside(r.Branch) }

// Outdated says that the base is to be fetched before anything else is done.
func (r *Review) Outdated() bool { return r.fetchAt.After(r.fetched) && !time.Now().Before(r.fetchAt) }

// Fetch returns the commit to build on. If that has to be made anew, it returns the base's head until [Review.Advance] has.
func (r *Review) Fetch(ctx context.Context) (remote.Head, error) {
	// In this order, a branch that a merge has deleted is never seen before the merge.
	now := time.Now()
	branch, err := r.side().Peek(ctx)
	if err != nil {
		return remote.Head{}, err
	}
	base, err := r.opts.Git.Fetch(ctx)
	if err != nil {
		return remote.Head{}, err
	}
	r.stale = r.stale || base != r.base || r.ended != nil || !r.opts.Git.Knows(r.head)
	r.base, r.branch, r.fetched = base, branch, now
	if err := r.follow(ctx); err != nil || r.stale {
		return base, err
	}
	return remote.Head{Commit: r.head, Exists: true}, nil
}

// follow takes in what has happened to the review branch.
func (r *Review) follow(ctx context.Context) error {
	at := ""
	if r.branch.Exists {
		at = r.branch.Commit
	}
	if at == r.Tip || r.Tip == "" && len(r.Sent) == 0 {
		return nil
	}
	v := r.revise()
	switch sent := find(v.Sent, at); {
	case sent != nil:
		v.reach(*sent)
	case at == "":
		// Whether a push landed before that can no longer be told. Taking it so loses nothing, since its edits are then kept.
		if len(v.Sent) > 0 {
			v.reach(v.Sent[len(v.Sent)-1])
		}
		v.Tip, v.Request.BranchGone, r.hurry = "", v.requested(), true
	case len(v.edits)+len(v.Sent) == 0 && !v.requested():
		v.Tip = ""
	default:
		if err := r.adopt(ctx, v, at); err != nil {
			return err
		}
	}
	r.stale = true
	return r.commit(v)
}

// adopt takes a tip that somebody else has pushed.
func (r *Review) adopt(ctx context.Context, v *revision, tip string) error {
	ours := append(slices.Clone(v.Sent), v.tip())
	bases := []string{r.base.Commit, v.Searched, v.tip().Base}
	stops := slices.Clone(bases)
	for _, m := range ours {
		stops = append(stops, m.Commit)
	}
	if err := r.side().Fetch(ctx, tip); err != nil {
		return err
	}
	line, err := r.side().Line(ctx, tip, stops...)
	if err != nil {
		return err
	}
	theirs := mark{Commit: tip, Others: tip, Rewritten: true}
	switch i := slices.IndexFunc(ours, func(m mark) bool { return line.Has(m.Commit) }); {
	case i >= 0:
		below := ours[i]
		if below.Commit != v.Tip {
			v.reach(below)
		}
		theirs.Through, theirs.Vetted, theirs.Base, theirs.Rewritten = below.Through, below.Through, below.Base, below.Rewritten
	case v.Tip == "":
		v.Sent = nil // they have made the branch before we could
		return nil
	}
	if i := slices.IndexFunc(bases, line.Has); i >= 0 {
		theirs.Base = bases[i]
	}
	v.reach(theirs)
	return nil
}

// blocked returns why the branch must not be pushed, or nil.
func (r *Review) blocked() error {
	switch {
	case !r.base.Exists:
		return &BlockedError{fmt.Sprintf("the branch %s does not exist, and a target in review never pushes to it; create it", r.opts.Base)}
	case r.Tip == "" && r.branch.Exists:
		return &BlockedError{fmt.Sprintf("the branch %s is not this target's, or has commits by someone else that no request has taken, so it is left alone; "+
			"merge or delete it, or name another in spec.review.branch. The work is kept", r.Branch)}
	}
	return nil
}

// Push replaces the review branch. Like a push to the base itself, it fails if the base has moved.
func (r *Review) Push(ctx context.Context, _ remote.Head, tip string) error {
	if base, err := r.opts.Git.Peek(ctx); err != nil {
		return err
	} else if base != r.base || r.stale {
		return remote.ErrMoved
	}
	return r.push(ctx, tip)
}

func (r *Review) push(ctx context.Context, tip string) (err error) {
	if err := r.blocked(); err != nil {
		return err
	}
	below := r.tip()
	m := mark{Commit: tip, Through: r.Last, Base: r.on, Others: below.Others, Vetted: below.Vetted}
	if m.Others == "" {
		if m.Digest, err = r.opts.Git.Digest(r.on, tip); err != nil {
			return err
		}
	}
	v := r.revise()
	repeated := find(v.Sent, tip) != nil // commits of one second can be the same
	v.Sent = append(v.Sent[max(0, len(v.Sent)+1-keptMarks):], m)
	if err := r.commit(v); err != nil {
		return err
	}
	err = r.side().Replace(ctx, r.branch, tip)
	failpoint.CrashIf(err == nil, failpoint.ReviewPushed)
	_, rejected := errors.AsType[*remote.RejectedError](err)
	_, denied := errors.AsType[*remote.AccessError](err)
	switch v = r.revise(); {
	case err == nil:
		v.reach(m)
	case !repeated && (rejected || denied || errors.Is(err, remote.ErrMoved)):
		v.Sent = v.Sent[:len(v.Sent)-1]
	default:
		return err
	}
	if err := r.commit(v); err != nil {
		return err
	}
	if err == nil {
		r.branch = remote.Head{Commit: tip, Exists: true}
		r.stand(tip, m.Digest)
	}
	return err
}

// Landed is about a push to the base, from before review was turned on.
func (r *Review) Landed(ctx context.Context, base, tip string) (bool, error) {
	return r.opts.Git.Landed(ctx, base, tip)
}

// Fate says what has become of a push to the review branch, as of the last fetch.
func (r *Review) Fate(tip string) (landed, mayLand bool) {
	return find(r.Marks, tip) != nil, find(r.Sent, tip) != nil
}

// Keep takes a plan's commits into review.
func (r *Review) Keep(tx *store.Tx, settled plan.Plan) (kept func(), err error) {
	if len(settled.Kept) == 0 {
		return func() {}, nil
	}
	v := r.revise()
	if len(v.edits) == 0 {
		v.Searched = v.mark(settled.Tip).Base
	}
	for _, k := range settled.Kept {
		v.Last++
		e := edit{v.Last, k}
		v.put, v.edits = append(v.put, e), append(v.edits, e.withoutStates())
		v.Rejected = slices.DeleteFunc(v.Rejected, e.replaces)
		if r.host == nil {
			v.tell(e, outcomes.StepProposed, outcomes.InReview)
		}
	}
	// Any later mark is somebody else's, on top of a push whose answer was lost.
	for i, after := 0, false; i < len(v.Marks) && settled.Tip != settled.Base; i++ {
		m := &v.Marks[i]
		if after = after || m.Commit == settled.Tip; after && !m.Rewritten {
			if m.Through = v.Last; m.Commit != settled.Tip {
				m.Vetted = v.Last
			}
		}
	}
	return func() { r.ledger = v.ledger }, r.write(tx, v)
}
