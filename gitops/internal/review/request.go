package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/reverser/reverser/gitops/internal/hosts"
	"github.com/reverser/reverser/internal/outcomes"
	"github.com/reverser/reverser/internal/panics"
)

// request is what is known of the latest pull request.
type request struct {
	Number int         `json:"number,omitempty"`
	URL    string      `json:"url,omitempty"`
	State  hosts.State `json:"state,omitempty"`
	// The rest is for an open one. Branch is the one that it is from.
	Branch string `json:"branch,omitempty"`
	// Shown is the last edit that had been pushed when it was seen to be open. Closing it rejects at least those.
	Shown uint64 `json:"shown,omitempty"`
	// BranchGone says that the branch has been seen to be missing since the request may have been opened.
	BranchGone bool `json:"branchGone,omitempty"`
	// Described is a digest of its text.
	Described string `json:"described,omitempty"`
	// Arranged says that the team's wishes have been passed on, and Skipped which the host did not follow.
	Arranged bool     `json:"arranged,omitempty"`
	Skipped  []string `json:"skipped,omitempty"`
}

// closing is why we close a request. Through is the last of the edits that undo each other, if that is why.
type closing struct {
	Comment string `json:"comment"`
	Through uint64 `json:"through,omitempty"`
}

// asker runs one errand at a time.
type asker struct {
	// host is nil if there is none. failure is why, or else that of the last errand, of which failures have failed in a row.
	host     hosts.Host
	failure  error
	failures int

	answers chan answer
	asking  bool
	// answered is when the last errand ended. hurry says that there is reason to look again, and heard that a newer one has come during this errand.
	answered     time.Time
	hurry, heard bool

	// ended is the end of the request, until the base has been fetched after it. conflicts is as the host last said.
	ended     *answer
	conflicts bool
}

// Heard is for the host's word that something has happened in the repository.
func (r *Review) Heard() { r.hurry, r.heard = r.requested(), r.asking }

// nextErrand says what the host should be asked now, if anything.
func (r *Review) nextErrand(now time.Time) (e errand, wanted bool) {
	q := r.Request
	e = errand{branch: r.Branch, base: r.opts.Base, last: q.Number, find: r.Opening, mayHaveClosed: r.Closing != nil, closing: r.Closing}
	if q.State == hosts.Open {
		e.number, e.closing = q.Number, cmp.Or(e.closing, r.reasonToClose(now))
	}
	pushed := r.opts.Branch != "" && !r.stale && !r.behind() && r.Tip != "" && len(r.edits) > 0
	if pushed && !r.empty && e.closing == nil {
		if text := describe(r.opts.Namespace, r.edits); q.State != hosts.Open || digestOf(text) != q.Described {
			e.text = &text
		}
		if e.through = r.Last; q.State == hosts.Open && !q.Arranged {
			e.wishes = &r.opts.Wishes
		}
		e.shows = e.through > q.Shown
	}
	return e, r.host != nil && (r.requested() || e.text != nil)
}

func (r *Review) reasonToClose(now time.Time) *closing {
	switch base := code(r.opts.Base); {
	case r.opts.Branch == "":
		return &closing{Comment: fmt.Sprintf("Review has been turned off, so these edits are pushed to %s directly.", base)}
	case r.Request.Branch != r.Branch:
		return &closing{Comment: fmt.Sprintf("The review branch is now %s, so these edits are proposed from there.", code(r.Branch))}
	case r.stale || !r.empty:
	case len(r.edits) > 0:
		return &closing{Comment: "These edits have been undone in the cluster, so nothing is left to merge.", Through: r.Last}
	case !now.Before(r.emptied.Add(r.grace())):
		return &closing{Comment: fmt.Sprintf("Nothing is left to merge: %s has these edits already, or has changed so that they are refused.", base)}
	}
	return nil
}

// Ask starts an errand if one is due. It says when the review wants another turn, or zero.
func (r *Review) Ask(ctx context.Context) (next time.Time, err error) {
	now := time.Now()
	if r.fetchAt.After(now) {
		next = r.fetchAt
	}
	if r.asking || r.ended != nil {
		return next, nil
	}
	e, wanted := r.nextErrand(now)
	if !wanted {
		r.hurry = false
		return next, nil
	}
	due := r.answered.Add(r.opts.LookEvery)
	if e.urgent() || r.hurry {
		due = r.answered.Add(min(r.opts.LookEvery/64<<min(r.failures, 6), r.opts.LookEvery))
	}
	if limit, is := errors.AsType[*hosts.LimitError](r.failure); is && limit.Until.After(due) {
		due = limit.Until
	}
	if now.Before(due) {
		if closeAt := r.emptied.Add(r.grace()); r.empty && closeAt.After(now) && closeAt.Before(due) {
			return closeAt, nil
		}
		return due, nil
	}
	if opening := r.Opening || e.number == 0; opening != r.Opening || e.closing != r.Closing {
		v := r.revise()
		v.Opening, v.Closing = opening, e.closing
		if err := r.commit(v); err != nil {
			return next, err
		}
	}
	r.asking = true
	go func(host hosts.Host, answers chan<- answer, wake func()) {
		a := answer{errand: e}
		a.err = panics.Catch(func() error { return a.run(ctx, host) })
		answers <- a
		wake()
	}(r.host, r.answers, r.opts.Wake)
	return next, nil
}

// Hear takes in the answer to an errand, if one has come. Should the store fail, the errand is run again.
func (r *Review) Hear() error {
	var a answer
	select {
	case a = <-r.answers:
	default:
		return nil
	}
	r.asking, r.answered, r.hurry, r.heard = false, time.Now(), r.heard, false
	changed := (a.err == nil) != (r.failure == nil)
	if r.failure, r.failures = a.err, r.failures+1; a.err == nil {
		r.failures = 0
	}
	v := r.revise()
	if !a.mayHaveClosed && !a.byUs {
		v.Closing = nil
	}
	if a.number == 0 {
		r.takeUp(v, a)
	}
	switch {
	case a.State == hosts.Open:
		v.show(a)
		// The host may merge at once, and it may see a conflict with a commit that has not been fetched.
		r.hurry = r.hurry || a.arranged && a.wishes.AutoMerge
		if a.Conflicts && !r.conflicts {
			r.fetchAt = r.answered
		}
		r.conflicts = a.Conflicts
	case a.State != "":
		r.conflicts = false
	}
	if changed || !reflect.DeepEqual(v.state, r.state) {
		if err := r.commit(v); err != nil {
			return err
		}
	}
	if a.State != "" && a.State != hosts.Open {
		r.ended, r.fetchAt = &a, r.answered
	}
	return nil
}

// takeUp makes a request that was opened or found the current one.
func (r *Review) takeUp(v *revision, a answer) {
	if v.Opening = a.err != nil; a.State == "" {
		return
	}
	w := r.opts.Wishes
	v.Request = request{
		Number: a.Number, URL: a.URL, State: hosts.Open, Branch: a.branch, Arranged: len(w.Labels)+len(w.Reviewers) == 0 && !w.AutoMerge,
		BranchGone: v.Request.BranchGone && !a.described, // a new one has a branch
	}
	if a.State == hosts.Open && len(v.edits) > 0 {
		first := titled(v.edits)
		first.Objects = nil
		v.tell(first, outcomes.StepOpened, "")
	}
}

// show notes what an open request now has.
func (v *revision) show(a answer) {
	q := &v.Request
	for _, e := range v.edits {
		if e.Number > q.Shown && e.Number <= a.through {
			v.tell(e, outcomes.StepProposed, outcomes.InReview)
		}
	}
	if q.Shown = max(q.Shown, a.through); a.described {
		q.Described = digestOf(*a.text)
	}
	if a.arranged {
		q.Arranged, q.Skipped = true, a.skipped
	}
}
