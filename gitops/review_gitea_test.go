package gitops

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// giteaRig is a reviewRig whose main is protected on the real Gitea.
type giteaRig struct {
	reviewRig
	gitea *lab.GiteaServer
	front *lab.GiteaFront
}

var giteaRepos atomic.Int32

func newGiteaRig(t *testing.T) giteaRig {
	r := giteaRig{reviewRig: newReviewRig(t), gitea: lab.SharedGitea(t)}
	r.repo = r.gitea.Repo(t, fmt.Sprint("config", giteaRepos.Add(1)))
	r.gitea.Push(t, r.repo, "main", "Start", shopFiles())
	r.gitea.Protect(t, r.repo, "main")
	r.front, r.opts.PollInterval = r.gitea.Front(t, r.repo), 6*time.Second
	r.target.Remote = Remote{URL: r.front.URL, Host: Host{Type: "Gitea"}, Secret: map[string][]byte{
		"username": []byte(r.gitea.Username), "password": []byte(r.gitea.Token), "ca.crt": r.gitea.Certs.CA,
	}}
	return r
}

// awaitRequest waits until the request of that number is the latest, and stands so with that many commits.
func (r giteaRig) awaitRequest(number int, state string, commits int) lab.Pull {
	r.Helper()
	r.look()
	s := r.awaitReview(func(s ReviewStatus) bool { return s.Number == number && s.State == state && s.Commits == commits })
	pulls := r.gitea.Pulls(r, r.repo)
	last := pulls[len(pulls)-1]
	for _, p := range pulls {
		if (p.State == "open") != (p.Number == number && state == "Open") || last.Number != number || last.URL != s.URL {
			r.Fatalf("the review is %+v, and the requests are %+v", s, pulls)
		}
	}
	return last
}

func isAPI(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/api/") }

func TestARequestFollowsItsEdits(t *testing.T) {
	r := newGiteaRig(t)
	r.gitea.API(t, http.MethodPost, r.gitea.RepoPath(r.repo)+"/issues", `{"title": "Keep me open"}`)
	r.gitea.API(t, http.MethodPost, r.gitea.RepoPath(r.repo)+"/labels", `{"name": "hotfix", "color": "ff0000"}`)

	// The first edit stalls on the protected branch, until review is turned on.
	const message = "WIP: @all closes #1 <b>now</b> `x` | [a](https://example.com) @lab"
	saved := by("alice")
	saved.Message, r.target.Review = message+"\n\nSecond line", Review{}
	r.queue(saved, r.data("cart", "a: v1, b: v0"))
	r.start()
	r.awaitStatus(func(s Status) bool {
		return s.Problem != nil && strings.Contains(s.Problem.Message, "spec.review.enabled")
	})
	r.target.Review = Review{Branch: proposals, Labels: []string{"hotfix"}, Reviewers: []string{"nobody"}}
	r.writer.SetTargets([]Target{r.target})
	pull := r.awaitRequest(2, "Open", 1)
	r.awaitBranch("alice")
	r.wantSteps("w1", "Pushed Opened#2 Proposed#2")
	if s := r.writer.Status("t").Review; len(pull.Labels) != 1 || !strings.Contains(s.Message, "nobody") || r.object("cart").ReviewURL != pull.URL {
		t.Errorf("the request is %+v, and the review %+v", pull, s)
	}
	r.wantText(pull, message)

	first := r.repo.Head(t, proposals)
	r.edit("bob", "cart", "a: v1, b: v1")
	if pull = r.awaitRequest(2, "Open", 2); !strings.Contains(pull.Body, "| `bob` | 2023-11-14 22:13:22 | `ConfigMap/cart` | `data.b` |") ||
		!strings.Contains(pull.Body, "already live") || strings.Contains(pull.Body, "v1") {
		t.Errorf("the description is\n%s", pull.Body)
	}
	r.repo.Git(t, "merge-base", "--is-ancestor", first, proposals)

	// The base moves beside the request's files, which a restart does not change either, and then in them.
	second := r.repo.Head(t, proposals)
	r.moveBase(map[string]string{})
	r.start()
	if r.awaitRequest(2, "Open", 2); r.repo.Head(t, proposals) != second {
		t.Error("the branch was pushed without need")
	}
	r.moveBase(cartFile("a: v0", "b: v0", "c: theirs"))
	r.awaitBranch("alice", "bob")
	r.wantCart(proposals, "a: v1", "b: v1", "c: theirs")

	r.edit("carol", "cart", "a: v0, b: v0")
	r.awaitRequest(2, "Closed", 0)
	r.wantSteps("w1", "Pushed Opened#2 Proposed#2 Withdrawn#2")
	if comments := r.gitea.Comments(t, r.repo, 2); len(comments) != 1 || !strings.Contains(comments[0], "undone") {
		t.Errorf("the comments are %q", comments)
	}
}

// wantText checks a request with Gitea's own renderer, and by what Gitea has made of the issue that it names.
func (r giteaRig) wantText(pull lab.Pull, message string) {
	r.Helper()
	html := r.gitea.Render(r, r.repo, pull.Body)
	shown := "<code>" + strings.NewReplacer("<", "&lt;", ">", "&gt;").Replace(message) + "</code>"
	if html = strings.ReplaceAll(html, "\u2060", ""); !strings.Contains(html, shown) || strings.Contains(html, "<a ") || strings.Contains(html, "<b>") {
		r.Errorf("the description is shown as\n%s", html)
	}
	var request struct{ Draft bool }
	r.must(json.Unmarshal(r.gitea.API(r, http.MethodGet, fmt.Sprint(r.gitea.RepoPath(r.repo), "/pulls/", pull.Number), ""), &request))
	events := r.gitea.Events(r, r.repo, 1)
	if strings.ReplaceAll(pull.Title, "\u2060", "") != message || request.Draft || strings.Contains(fmt.Sprint(events), "pull_ref") {
		r.Errorf("the title is %q, a draft: %v, and the issue has %v", pull.Title, request.Draft, events)
	}
}

func TestAnEditThatRacesAMergeGoesIntoTheNextRequest(t *testing.T) {
	r := newGiteaRig(t)
	r.start()
	r.edit("alice", "cart", "a: first, b: v0")
	for i, method := range []string{"merge", "squash", "rebase"} {
		r.edit("bob", "cart", "a: "+method+", b: v0")
		r.awaitRequest(i+1, "Open", 2)

		// The merge comes when the writer has looked at the base, and is about to push.
		var merged atomic.Bool
		r.front.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
			if request.URL.Query().Get("service") == "git-receive-pack" && merged.CompareAndSwap(false, true) {
				r.gitea.Merge(t, r.repo, i+1, method, method == "rebase")
			}
			return false
		})
		r.edit("carol", "cart", "a: after-"+method+", b: v0")
		r.awaitRequest(i+2, "Open", 1)
		r.awaitBranch("carol")
		r.wantLines(proposals, "-a: "+method, "+a: after-"+method)
	}
	r.wantSteps("w1", "Pushed Opened#1 Proposed#1 Merged#1")

	// A person amends the value, and a later edit goes on top of that.
	theirs := r.gitea.Push(t, r.repo, proposals, "Amend", cartFile("a: amended", "b: v0"))
	r.edit("dave", "menu", "a: v1")
	r.awaitBranch("carol", "Frank Foreigner", "dave")
	r.repo.Git(t, "merge-base", "--is-ancestor", theirs, proposals)
	r.gitea.Merge(t, r.repo, r.awaitRequest(4, "Open", 2).Number, "squash", false)
	r.awaitRequest(4, "Merged", 0)
	r.edit("erin", "menu", "a: v2")
	r.awaitBranch("erin")
	r.wantCart(proposals, "a: amended", "b: v0")
}

func TestAClosedRequestRejectsItsEdits(t *testing.T) {
	r := newGiteaRig(t)
	r.opts.DriftAfter = time.Second
	theirs := r.gitea.Push(t, r.repo, proposals, "Mine", map[string]string{"README.md": "Mine\n"})
	r.queue(by("alice"), r.track(r.data("cart", "a: v1, b: v0")))
	r.start()
	r.awaitStatus(func(s Status) bool { return s.Problem != nil && s.Problem.Reason == "ReviewBlocked" })
	if r.repo.Head(t, proposals) != theirs {
		t.Fatal("their branch was taken over")
	}
	r.repo.Git(t, "update-ref", "-d", "refs/heads/"+proposals)
	closed := r.awaitRequest(1, "Open", 1)

	// An edit that is pushed after that, before the writer knows, is not rejected with it.
	r.gitea.ClosePull(t, r.repo, 1)
	r.edit("bob", "cart", "a: v1, b: v1")
	r.awaitRequest(2, "Open", 1)
	r.awaitBranch("bob")
	r.wantCart(proposals, "a: v0", "b: v1")
	r.wantSteps("w1", "Pushed Opened#1 Proposed#1 Rejected#1")
	if all := r.object("cart").Rejected; len(all) != 1 || all[0].Field != "data.a" || all[0].Username != "alice" || all[0].URL != closed.URL {
		t.Fatalf("the rejected edits are %+v", all)
	}

	// The applier reverts it, and it is made again.
	r.track(r.data("cart", "a: v0, b: v1"))
	if lost := r.awaitStatus(func(s Status) bool { return s.LostEditCount == 1 }).LostEdits[0]; lost.Code != "Rejected" || lost.Username != "alice" {
		t.Errorf("the lost edit is %+v", lost)
	}
	r.edit("carol", "cart", "a: v1, b: v1")
	r.awaitRequest(2, "Open", 2)
	r.awaitStatus(func(s Status) bool { return s.LostEditCount+len(s.Review.Rejected) == 0 })

	// Without review, what waits goes to the branch itself, once that allows it.
	r.target.Review = Review{}
	r.writer.SetTargets([]Target{r.target})
	r.awaitStatus(func(s Status) bool { return s.Problem != nil && s.Problem.Reason == "PushRejected" })
	r.queue(by("dave"), r.data("menu", "a: v1"))
	r.gitea.API(t, http.MethodPatch, r.gitea.RepoPath(r.repo)+"/branch_protections/main", `{"enable_push": true}`)
	r.outcome("w4")
	r.wantLog("bob: Update ConfigMap cart", "carol: Update ConfigMap cart", "dave: Update ConfigMap menu")
	r.awaitStatus(func(s Status) bool { return s.Review == nil })
	if pulls := r.gitea.Pulls(t, r.repo); pulls[1].State != "closed" {
		t.Errorf("the requests are %+v", pulls)
	}
}

func TestOnlyTheDeletionOfItsOwnBranchRejectsARequest(t *testing.T) {
	r := newGiteaRig(t)
	r.start()
	r.edit("alice", "cart", "a: v1, b: v0")
	r.awaitRequest(1, "Open", 1)
	theirs := r.gitea.Push(t, r.repo, proposals, "Explain", map[string]string{"README.md": "Why\n"})
	deleteBranch := func(number int) {
		r.stop()
		r.gitea.API(t, http.MethodDelete, r.gitea.RepoPath(r.repo)+"/branches/"+proposals, "")
		lab.Eventually(t, func() error {
			if !r.gitea.ClosedWithItsBranch(t, r.repo, number) {
				return fmt.Errorf("request %d is open", number)
			}
			return nil
		})
	}

	// This is what a late close leaves: Gitea has closed the request for a deletion, and the branch is there.
	deleteBranch(1)
	r.gitea.API(t, http.MethodPost, r.gitea.RepoPath(r.repo)+"/branches", fmt.Sprintf(`{"new_branch_name": %q, "old_ref_name": %q}`, proposals, theirs))
	r.start()
	r.awaitRequest(2, "Open", 1)
	r.awaitBranch("alice", "Frank Foreigner")
	r.wantSteps("w1", "Pushed Opened#1 Proposed#1 Opened#2 Proposed#2")

	deleteBranch(2)
	r.start()
	r.awaitRequest(2, "Closed", 0)
	r.wantSteps("w1", "Pushed Opened#1 Proposed#1 Opened#2 Proposed#2 Rejected#2")
}

func TestTroubleWithTheAPIOpensNoSecondRequest(t *testing.T) {
	r := newGiteaRig(t)
	r.target.Remote.Host.Secret = map[string][]byte{"token": []byte(r.gitea.ReadOnlyToken), "ca.crt": r.gitea.Certs.CA}
	r.start()
	r.edit("alice", "cart", "a: v1, b: v0")
	r.awaitReview(func(s ReviewStatus) bool {
		return strings.Contains(s.Message, "by hand") && strings.Contains(s.Message, "write:repository")
	})

	// The request is opened, its answer is lost, and the API then hangs. Pushes go on.
	var opened atomic.Bool
	r.front.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		hang := isAPI(request) && opened.Load()
		if hang {
			<-request.Context().Done()
		} else if isAPI(request) && request.Method == http.MethodPost {
			opened.Store(true)
			r.front.LoseAnswer(request)
		}
		return hang
	})
	r.target.Remote.Host.Secret = nil
	r.start()
	r.awaitReview(func(s ReviewStatus) bool { return opened.Load() && s.Message != "" })
	r.edit("bob", "menu", "a: v1")
	r.awaitBranch("alice", "bob")

	// It is closed before the writer has ever seen it, with all that it shows.
	r.stop()
	lab.Eventually(t, func() error {
		if shown := r.repo.Git(t, "rev-parse", "refs/pull/1/head"); !strings.HasPrefix(shown, r.repo.Head(t, proposals)) {
			return fmt.Errorf("the request is at %s", shown)
		}
		return nil
	})
	r.gitea.ClosePull(t, r.repo, 1)
	r.front.Intercept(nil)
	r.start()
	r.awaitRequest(1, "Closed", 0)
	r.wantSteps("w2", "Pushed Rejected#1")
}
