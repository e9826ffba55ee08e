package lab

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

// Pull is a pull request on Gitea.
type Pull struct {
	Number      int
	URL         string `json:"html_url"`
	Title, Body string
	// State is open or closed, whether Merged or not.
	State             string
	Merged, Mergeable bool
	MergeCommit       string `json:"merge_commit_sha"`
	MergeBase         string `json:"merge_base"`
	// The Label of each is the name of its branch.
	Head, Base struct{ Label, SHA string }
	Labels     []struct{ Name string }
	Reviewers  []struct{ Login string } `json:"requested_reviewers"`
}

// RepoPath is a repository's path for [GiteaServer.API].
func (g *GiteaServer) RepoPath(r *Repo) string {
	return "/repos/" + g.Username + "/" + strings.TrimSuffix(path.Base(r.URL), ".git")
}

// Push commits files to a branch as someone else, and returns the commit's id. Unlike [Repo.Commit] it goes
// through Gitea, which knows only the branches that came that way. A new branch starts at main, if there is one.
func (g *GiteaServer) Push(t T, r *Repo, branch, message string, files map[string]string) string {
	t.Helper()
	id, err := g.TryPush(t, r, branch, message, files)
	must(t, err)
	return id
}

// TryPush is [GiteaServer.Push] for a branch that somebody else may move first.
func (g *GiteaServer) TryPush(t T, r *Repo, branch, message string, files map[string]string) (string, error) {
	t.Helper()
	clone := NewRepo(t)
	for _, start := range []string{branch, "main"} {
		if r.Head(t, start) != "" {
			clone.Git(t, "fetch", "--quiet", r.Dir, "refs/heads/"+start+":refs/heads/"+branch)
			break
		}
	}
	id := clone.Commit(t, branch, message, files)
	push := GitCommand(t, clone.Dir, "push", "--quiet", g.withLogin(r.URL), "refs/heads/"+branch)
	push.Env = append(push.Env, "GIT_SSL_CAINFO="+WriteFile(t, "ca.crt", g.Certs.CA))
	if _, err := push.Output(); err != nil {
		return "", err
	}
	Eventually(t, func() error { // Gitea takes note of a push a moment later
		return g.try(http.MethodGet, g.RepoPath(r)+"/branches/"+branch, "", nil)
	})
	return id, nil
}

// Protect lets nobody push to a branch. Requests can still be merged into it.
func (g *GiteaServer) Protect(t T, r *Repo, branch string) {
	t.Helper()
	g.API(t, http.MethodPost, g.RepoPath(r)+"/branch_protections", fmt.Sprintf(`{"rule_name": %q, "enable_push": false}`, branch))
}

// Collaborator makes a user who may write to a repository, and so can be asked for a review.
func (g *GiteaServer) Collaborator(t T, r *Repo, name string) {
	t.Helper()
	if g.try(http.MethodGet, "/users/"+name, "", nil) != nil {
		password := rand.Text()
		resp, err := g.client.PostForm(g.URL+"/user/sign_up", map[string][]string{
			"user_name": {name}, "email": {name + "@example.com"}, "password": {password}, "retype": {password},
		})
		must(t, err)
		must(t, resp.Body.Close())
	}
	g.API(t, http.MethodPut, g.RepoPath(r)+"/collaborators/"+name, `{"permission": "write"}`)
}

// Pulls lists a repository's requests in any state, oldest first.
func (g *GiteaServer) Pulls(t T, r *Repo) (all []Pull) {
	t.Helper()
	for page := 1; ; page++ {
		var pulls []Pull
		must(t, g.try(http.MethodGet, fmt.Sprintf("%s/pulls?state=all&limit=50&page=%d", g.RepoPath(r), page), "", &pulls))
		if all = append(all, pulls...); len(pulls) < 50 {
			slices.SortFunc(all, func(a, b Pull) int { return a.Number - b.Number })
			return all
		}
	}
}

// Merge merges a request by the method merge, squash or rebase. It waits while Gitea is still checking the request.
// Gitea closes a deleted branch's requests from a queue, so Merge also waits for that: it could hit the next request.
func (g *GiteaServer) Merge(t T, r *Repo, number int, method string, deleteBranch bool) {
	t.Helper()
	err := g.TryMerge(r, number, method, deleteBranch)
	for deadline := time.Now().Add(Patience); err != nil && strings.Contains(err.Error(), "try again later") && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
		err = g.TryMerge(r, number, method, deleteBranch)
	}
	if err == nil && deleteBranch {
		_, err = g.command(t, "manager", "flush-queues", "--timeout", Patience.String()).Output()
	}
	must(t, err)
}

// TryMerge is one attempt at [GiteaServer.Merge], and waits for nothing.
func (g *GiteaServer) TryMerge(r *Repo, number int, method string, deleteBranch bool) error {
	body := fmt.Sprintf(`{"Do": %q, "delete_branch_after_merge": %t}`, method, deleteBranch)
	return g.try(http.MethodPost, fmt.Sprintf("%s/pulls/%d/merge", g.RepoPath(r), number), body, nil)
}

// ClosePull closes a request without a merge.
func (g *GiteaServer) ClosePull(t T, r *Repo, number int) {
	t.Helper()
	g.API(t, http.MethodPatch, fmt.Sprintf("%s/pulls/%d", g.RepoPath(r), number), `{"state": "closed"}`)
}

// Events returns the types of the first 50 events of a request or an issue, oldest first.
func (g *GiteaServer) Events(t T, r *Repo, number int) (types []string) {
	t.Helper()
	var events []struct{ Type string }
	must(t, json.Unmarshal(g.API(t, http.MethodGet, fmt.Sprintf("%s/issues/%d/timeline?limit=50", g.RepoPath(r), number), ""), &events))
	for _, e := range events {
		types = append(types, e.Type)
	}
	return types
}

// ClosedWithItsBranch says whether Gitea has closed a request by itself, because a branch of its name was deleted.
func (g *GiteaServer) ClosedWithItsBranch(t T, r *Repo, number int) bool {
	t.Helper()
	return slices.Contains(g.Events(t, r, number), "delete_branch")
}

// Comments returns the text of a request's comments, oldest first.
func (g *GiteaServer) Comments(t T, r *Repo, number int) (texts []string) {
	t.Helper()
	var comments []struct{ Body string }
	must(t, json.Unmarshal(g.API(t, http.MethodGet, fmt.Sprintf("%s/issues/%d/comments", g.RepoPath(r), number), ""), &comments))
	for _, c := range comments {
		texts = append(texts, c.Body)
	}
	return texts
}
