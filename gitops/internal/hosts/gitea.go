package hosts

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"
)

// conflictAfter is how long Gitea must call a request unmergeable, which it also does while it is looking.
const conflictAfter = 10 * time.Second

type gitea struct {
	pulls

	mu sync.Mutex
	// unmergeable names the two commits that Gitea has not been able to merge since that time.
	unmergeable string
	since       time.Time
}

var giteaScope = regexp.MustCompile(`required(?: scope\(s\): |=)\[([a-z:]+)`)

func newGitea(c *client) *gitea {
	c.lacks = func(r *refusal) string {
		if m := giteaScope.FindStringSubmatch(r.words); m != nil {
			return "the scope " + m[1]
		}
		return ""
	}
	return &gitea{pulls: newPulls(c)}
}

func (h *gitea) Find(ctx context.Context, branch, base string) (Request, error) {
	// The list has no filter for the branch. Once that is deleted, only the label names it.
	ours := func(p pull) bool { return p.Head.Label == branch && p.Base.Ref == base && !p.fromFork() }
	list := fmt.Sprintf("%s/pulls?limit=%d", h.repo, pageSize)
	p, err := find(ctx, h.client, list+"&state=open", list+"&state=closed&sort=recentupdate", ours)
	if err != nil {
		return Request{}, err
	}
	return h.Get(ctx, p.Number)
}

func (h *gitea) Get(ctx context.Context, number int) (Request, error) {
	p, err := h.read(ctx, number)
	if err != nil {
		return Request{}, err
	}
	r := p.request()
	if r.State == Open {
		r.Conflicts = h.lasts(r.Conflicts && !p.Draft, p.Base.SHA+p.Head.SHA)
		return h.vetted(r)
	}
	// For a request that has ended, Gitea goes on showing the head of the branch.
	var refs []struct{ Object struct{ SHA string } }
	if err := h.get(ctx, fmt.Sprintf("%s/git/refs/pull/%d/head", h.repo, number), &refs); err != nil && !refused(err, http.StatusNotFound) {
		return Request{}, err
	}
	if len(refs) > 0 {
		r.Head = refs[0].Object.SHA
	}
	if r.State == Closed {
		if r.BranchDeleted, err = h.branchDeleted(ctx, number); err != nil {
			return Request{}, err
		}
	}
	return h.vetted(r)
}

// branchDeleted reads the start of a request's timeline, since one that is closed late is only seconds old.
// It says no if the token may not read that.
func (h *gitea) branchDeleted(ctx context.Context, number int) (bool, error) {
	type event struct{ Type string }
	var events []event
	err := h.get(ctx, fmt.Sprintf("%s/timeline?limit=%d", h.issue(number), pageSize), &events)
	if _, isRefusal := errors.AsType[*refusal](err); isRefusal {
		return false, nil
	}
	return slices.Contains(events, event{"delete_branch"}), err
}

// lasts says whether the same commits have been unmergeable for long enough.
func (h *gitea) lasts(unmergeable bool, commits string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !unmergeable {
		h.unmergeable = ""
	} else if h.unmergeable != commits {
		h.unmergeable, h.since = commits, h.now()
	}
	return unmergeable && h.now().Sub(h.since) >= conflictAfter
}

func (h *gitea) Open(ctx context.Context, branch, base string, text Text) (Request, error) {
	r, err := h.create(ctx, branch, base, text)
	if err != nil {
		return orOpen(ctx, h, branch, base, err)
	}
	return r, nil
}

func (h *gitea) Arrange(ctx context.Context, number int, wishes Wishes) ([]string, error) {
	var s skips
	if len(wishes.Labels) > 0 {
		s.try(noLabels, func() error { return h.label(ctx, number, wishes.Labels, &s) })
	}
	h.askReviewers(ctx, number, wishes.Reviewers, &s)
	if wishes.AutoMerge {
		s.try(noAutoMerge, func() error { return h.autoMerge(ctx, number) })
	}
	return s.sentences, s.err
}

// label notices the names that Gitea does not know, which it leaves out in silence.
func (h *gitea) label(ctx context.Context, number int, names []string, s *skips) error {
	type label struct{ Name string }
	var set []label
	if err := h.send(ctx, http.MethodPost, h.issue(number)+"/labels", fields{"labels": names}, &set); err != nil {
		return err
	}
	for _, name := range names {
		if !slices.Contains(set, label{name}) {
			s.add(fmt.Sprintf("the label %q was not set", name), "create it in the repository")
		}
	}
	return nil
}

func (h *gitea) autoMerge(ctx context.Context, number int) error {
	var repo struct {
		Style string `json:"default_merge_style"`
	}
	if err := h.get(ctx, h.repo, &repo); err != nil {
		return err
	}
	err := h.send(ctx, http.MethodPost, h.pull(number)+"/merge", fields{"Do": repo.Style, "merge_when_checks_succeed": true}, nil)
	switch {
	case refused(err, http.StatusConflict) && says(err, "already scheduled"):
		return nil
	case refused(err, http.StatusMethodNotAllowed) && says(err, "try again later"):
		return errNotReady
	}
	return err
}

func (h *gitea) Check(ctx context.Context) error {
	if err := h.mayPost(ctx, h.repo+"/pulls"); err != nil {
		return err
	}
	// Labels and comments have a scope of their own.
	return h.mayPost(ctx, h.repo+"/labels")
}

func (h *gitea) Protection(ctx context.Context, branch string) (Protection, error) {
	var b struct {
		Protected bool
		CanPush   bool `json:"user_can_push"`
	}
	err := h.missing(ctx, h.get(ctx, h.repo+"/branches/"+escapePath(branch), &b), h.repo)
	return protection(b.Protected && !b.CanPush, Protected, err)
}
