package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reverser/reverser/gitops/internal/hosts"
	"github.com/reverser/reverser/gitops/internal/lost"
	"github.com/reverser/reverser/gitops/internal/merge"
	"github.com/reverser/reverser/gitops/internal/plan"
	"github.com/reverser/reverser/gitops/internal/publish"
	"github.com/reverser/reverser/gitops/internal/unwritten"
	"github.com/reverser/reverser/internal/outcomes"
	"github.com/reverser/reverser/store"
)

// CodeRejected is the cause of a lost edit whose request was closed.
const CodeRejected = "Rejected"

// keptRejections bounds the list of rejected edits. The outcomes have all.
const keptRejections = 200

// settle takes the edits out of review that the base has, and those that the end of a request has decided.
func (r *Review) settle(ctx context.Context) error {
	unsearched := len(r.edits) > 0 && (r.Searched != r.base.Commit || r.ended != nil)
	orphaned := func(l *ledger) bool {
		return len(l.edits) == 0 && l.Request.State != hosts.Open && l.tip().Others != ""
	}
	if !unsearched && r.ended == nil && !orphaned(&r.ledger) {
		return nil
	}
	v := r.revise()
	if r.ended != nil && r.ended.State == hosts.Merged {
		vetted := v.Request.Shown // its last commit is somebody else's, which came and went unseen
		if head := find(v.Marks, r.ended.Head); head != nil {
			vetted = head.Vetted
		} else if r.ended.Head == "" || len(v.Marks) == keptMarks {
			vetted = 0
		}
		v.merged(vetted, r.base.Commit)
	}
	if unsearched {
		if err := r.search(ctx, v); err != nil {
			return err
		}
	}
	if r.ended != nil {
		if err := r.end(ctx, v); err != nil {
			return err
		}
	}
	if orphaned(&v.ledger) {
		v.Tip = ""
	}
	if r.ended == nil && len(v.deleted) > 0 {
		r.hurry = true
		if len(v.edits) == 0 && (r.host == nil || v.Request.State != hosts.Open) { // by a request that the host has not told of
			v.Request = request{Number: v.Request.Number, State: hosts.Merged}
		}
	}
	if err := r.commit(v); err != nil {
		return err
	}
	r.ended = nil
	return nil
}

// search looks for the edits in each of the base's new commits, since a later one may have changed them again.
func (r *Review) search(ctx context.Context, v *revision) error {
	head := r.base.Commit
	line, err := r.opts.Git.Line(ctx, head, v.Searched)
	if err != nil {
		return &publish.RemoteError{Err: err}
	}
	if !line.Has(v.Searched) {
		v.outdate() // the base was rewritten, and the branch would bring its old commits back
	}
	for _, m := range slices.Clone(v.Marks) {
		if line.Has(m.Commit) {
			v.mergedAt(m, head)
		}
	}
	var commits []string
	for i, parent := 0, line.From; parent != "" && i < len(line.Commits)-1; i++ {
		if r.touchesFolder(parent, line.Commits[i]) {
			commits = append(commits, line.Commits[i])
		}
		parent = line.Commits[i]
	}
	for _, commit := range append(commits, head) {
		for _, m := range []mark{v.mark(v.tip().Others), v.tip()} {
			if r.sameFiles(m, commit) {
				v.mergedAt(m, head)
			}
		}
		n, err := r.has(ctx, commit, v.edits)
		if err != nil && (commit == head || !errors.Is(err, ErrFolderRefused)) {
			return err
		} else if n > 0 {
			v.merged(v.edits[n-1].Number, head)
		}
	}
	v.Searched = head
	return nil
}

// has returns how many edits, from the first, a commit has.
func (r *Review) has(ctx context.Context, commit string, some []edit) (n int, err error) {
	all, err := r.kept(some)
	if len(all) == 0 || err != nil {
		return 0, err
	}
	_, err = r.opts.Plan(ctx, commit, func(p *plan.Planner) (err error) {
		n, err = p.Has(all)
		return err
	})
	return n, err
}

func (r *Review) inFolder(file string) bool {
	return r.opts.Path == "." || strings.HasPrefix(file, r.opts.Path+"/")
}

// touchesFolder says yes if the cache cannot tell.
func (r *Review) touchesFolder(from, to string) bool {
	changed, err := r.opts.Git.Changed(from, to)
	return err != nil || slices.ContainsFunc(changed, r.inFolder)
}

// sameFiles says whether a commit of the base has the files that a mark changes. It says no if the cache cannot tell.
func (r *Review) sameFiles(m mark, commit string) bool {
	if m.Base == "" {
		return false
	}
	own, errOwn := r.opts.Git.Changed(m.Base, m.Commit)
	differing, errDiffering := r.opts.Git.Changed(m.Commit, commit)
	return len(own) > 0 && errOwn == nil && errDiffering == nil && !slices.ContainsFunc(differing, func(file string) bool {
		_, changes := slices.BinarySearch(own, file)
		// A file that it leaves as it was may have an edit that was merged, and one after the merge that undoes it.
		return changes || m.Others != m.Commit && r.inFolder(file)
	})
}

func (v *revision) mergedAt(m mark, head string) {
	v.merged(m.Through, head)
	v.release(m)
}

func (v *revision) merged(through uint64, head string) {
	for _, e := range v.take(through) {
		v.tell(e, outcomes.StepMerged, outcomes.Merged).MergedAs = head
		if v.Closing != nil {
			v.Closing = &closing{Comment: v.Closing.Comment} // the others no longer cancel out
		}
	}
}

// release lets the branch be replaced, if a mark that was merged or closed has all of the others' commits.
func (v *revision) release(m mark) {
	if m.Others == "" {
		return
	}
	for i := range v.Marks {
		if other := &v.Marks[i]; other.Others == m.Others {
			other.Others, other.Rewritten, other.Outdated = "", false, true
		}
	}
}

// end closes the books on a request.
func (r *Review) end(ctx context.Context, v *revision) error {
	// A request that the host has closed for an earlier branch's deletion was nobody's decision. The next takes its place.
	if stray := r.ended.BranchDeleted && !v.Request.BranchGone && !r.ended.byUs; !stray {
		if err := r.decide(ctx, v); err != nil {
			return err
		}
	}
	v.Request, v.Closing = request{Number: v.Request.Number, URL: v.Request.URL, State: r.ended.State}, nil
	v.Marks = slices.DeleteFunc(v.Marks, func(m mark) bool { return m.Commit != v.Tip && m.Commit != v.tip().Others })
	return nil
}

// decide applies the end of a request to the edits and to others' commits. Edits that it never showed stay for the next.
func (r *Review) decide(ctx context.Context, v *revision) error {
	head := v.mark(r.ended.Head)
	switch {
	case r.ended.State != hosts.Closed || r.ended.vanished:
	case r.ended.byUs:
		v.withdraw(v.Closing.Through)
	default:
		if err := r.reject(ctx, v, max(v.Request.Shown, head.Through)); err != nil {
			return err
		}
	}
	if v.release(head); v.tip().Others != "" && !r.ended.byUs {
		v.Tip = "" // the request has ended without their commits
	}
	return nil
}

func (r *Review) reject(ctx context.Context, v *revision, through uint64) error {
	taken := v.take(through)
	all, err := r.kept(slices.Concat(taken, v.edits))
	if len(taken) == 0 || err != nil {
		return err
	}
	why := unwritten.Cause{Code: CodeRejected, Message: fmt.Sprintf("its pull request %s was closed without a merge", v.Request.URL)}
	planned, err := r.opts.Plan(ctx, r.base.Commit, func(p *plan.Planner) error { return p.Reject(all[:len(taken)], all[len(taken):], why) })
	v.news.Lost = planned.Lost
	for _, e := range taken {
		v.tell(e, outcomes.StepRejected, outcomes.Rejected)
		v.Rejected = append(e.rejections(v.Request.URL), slices.DeleteFunc(v.Rejected, e.replaces)...)
	}
	for _, e := range v.edits {
		v.Rejected = slices.DeleteFunc(v.Rejected, e.replaces)
	}
	v.Rejected = current(v.Rejected[:min(len(v.Rejected), keptRejections)])
	return err
}

// Rejection is an edit whose request was closed without a merge.
type Rejection struct {
	// Key is the object's [store.Ref.Key], and Object its Kind/name. Field is empty for the whole object.
	Key      string    `json:"key"`
	Object   string    `json:"object"`
	Field    string    `json:"field,omitempty"`
	Username string    `json:"username,omitempty"`
	URL      string    `json:"url"`
	At       time.Time `json:"at"`
}

// Rejections returns a target's, newest first.
func Rejections(tx *store.Tx, target string) ([]Rejection, error) {
	s, _, err := states.Get(tx, target, stateKey)
	return current(s.Rejected), err
}

// current returns a copy without those that have expired, which they do as lost edits do.
func current(all []Rejection) []Rejection {
	return slices.DeleteFunc(slices.Clone(all), func(r Rejection) bool { return time.Since(r.At) > lost.Life })
}

// names returns the Kind/name of each of the edit's objects, by key.
func (e edit) names() map[string]string {
	names := map[string]string{}
	for _, s := range e.Steps {
		names[s.Change.Object.Key()] = merge.IdentityOf(s.Change.Object).String()
	}
	return names
}

func (e edit) rejections(url string) (all []Rejection) {
	names := e.names()
	for _, o := range e.Objects {
		r := Rejection{Key: o.Key, Object: names[o.Key], Username: cmp.Or(e.Window.Actor, &store.Actor{}).Username, URL: url, At: time.Now()}
		if len(o.Fields) == 0 {
			all = append(all, r)
		}
		for _, r.Field = range o.Fields {
			all = append(all, r)
		}
	}
	return all
}

// replaces says whether the edit is a new proposal for what was rejected.
func (e edit) replaces(r Rejection) bool {
	return slices.ContainsFunc(e.Objects, func(o outcomes.Object) bool {
		return o.Key == r.Key && (len(o.Fields) == 0 || r.Field == "" || slices.Contains(o.Fields, r.Field))
	})
}
