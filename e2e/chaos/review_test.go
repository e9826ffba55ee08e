package chaos

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reverser/reverser/internal/failpoint"
	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/report"
)

const reviewBranch = "live/shop"

var reviewed = []string{"cart", "menu"}

// reviewRig is a target in review on the real Gitea. Edit N adds the key eN to a ConfigMap and
// sets its key last to wN, so that every commit tells whose it is, and a squash hides none.
type reviewRig struct {
	*testing.T
	random            *rand.Rand
	cluster           *lab.ControlPlane
	gitea             *lab.GiteaServer
	repo              *lab.Repo
	front             *lab.GiteaFront
	namespace, status string
	command           lab.Command
	failpoints        string
	process           *lab.Process

	losePush, loseCall, apiDown atomic.Bool
	// edits has the object of each edit.
	edits []string
	// closed are the requests that the test has closed, and rejectable the edits that may have been in them.
	closed     []int
	rejectable []string
	// theirs are colleagues' commits to the review branch, but for those whose branch they have deleted themselves.
	theirs  []string
	commits int
}

func newReviewRig(t *testing.T) *reviewRig {
	r := &reviewRig{
		T: t, random: rand.New(rand.NewPCG(*seed, 19)), cluster: lab.Cluster(t), gitea: lab.SharedGitea(t), status: lab.FreeAddress(t), failpoints: lab.TempDir(t),
	}
	r.namespace = r.cluster.Namespace(t)
	r.repo = r.gitea.Repo(t, r.namespace)
	files := map[string]string{}
	for _, name := range reviewed {
		files[fileOf(name)] = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  last: none\n"
		r.cluster.Apply(t, "carol", r.namespace, files[fileOf(name)])
	}
	r.gitea.Push(t, r.repo, "main", "Start", files)
	r.gitea.Protect(t, r.repo, "main")
	r.front = r.gitea.Front(t, r.repo)
	r.front.Intercept(r.misbehave)
	config := lab.WriteFile(t, "config.yaml", fmt.Appendf(nil, `
{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {username: %s, password: %q, ca.crt: %q}}
---
{apiVersion: configbutler.ai/v1alpha3, kind: GitProvider, metadata: {name: a}, spec: {url: %q, secretRef: {name: git}, host: {type: Gitea}, allowedBranches: [live/*]}}
---
{apiVersion: configbutler.ai/v1alpha3, kind: GitTarget, metadata: {name: a}, spec: {
  providerRef: {name: a}, branch: main, path: shop, commit: {window: {idleTimeout: 0s}}, review: {enabled: true, branch: %s}}}
---
{apiVersion: configbutler.ai/v1alpha3, kind: WatchRule, metadata: {name: a}, spec: {gitTargetRef: {name: a}, rules: [{resources: [configmaps]}]}}
`, r.gitea.Username, r.gitea.Token, r.gitea.Certs.CA, r.front.URL, reviewBranch))
	r.command = lab.Command{Path: lab.FailpointBinary(t), Env: []string{"REVERSER_FAILPOINTS=" + r.failpoints}, Args: []string{
		"run", "--kubeconfig", r.cluster.Kubeconfig(t, lab.Reverser, r.namespace), "--data-dir", lab.TempDir(t), "--config", config,
		"--metrics-listen=", "--status-listen", r.status,
	}}
	r.process = lab.Start(t, r.command)
	r.await("it is ready", func(t report.Target) bool { return t.Health().Level == report.Good })
	return r
}

func (r *reviewRig) misbehave(w http.ResponseWriter, request *http.Request) (answered bool) {
	api, push := strings.HasPrefix(request.URL.Path, "/api/"), strings.HasSuffix(request.URL.Path, "/git-receive-pack")
	if push {
		body, err := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		if command, _, _ := bytes.Cut(body, []byte{0}); err == nil && !bytes.HasSuffix(command, []byte(" refs/heads/"+reviewBranch)) {
			r.Errorf("the appliance has pushed %q", command)
		}
	}
	switch {
	case api && r.apiDown.Load():
		http.Error(w, "down", http.StatusBadGateway)
		return true
	case push && r.losePush.CompareAndSwap(true, false), api && request.Method != http.MethodGet && r.loseCall.CompareAndSwap(true, false):
		r.front.LoseAnswer(request)
	}
	return false
}

// await keeps the appliance running meanwhile, and does what its status asks of a person.
func (r *reviewRig) await(what string, holds func(report.Target) bool) {
	r.Helper()
	lab.Eventually(r, func() error {
		if r.process.Exited() {
			r.process = lab.Start(r, r.command)
		}
		var answer report.Report
		response, err := (&http.Client{Timeout: time.Minute}).Get("http://" + r.status + "/api/v1/status")
		if err == nil {
			err = errors.Join(json.NewDecoder(response.Body).Decode(&answer), response.Body.Close())
		}
		if err != nil || len(answer.Targets) == 0 || answer.Targets[0].Review == nil {
			return fmt.Errorf("waiting until %s: no status: %w", what, err)
		}
		t := answer.Targets[0]
		if t.Health().Reason == "ReviewBlocked" && r.repo.Head(r, reviewBranch) != "" && slices.Contains(r.theirs, r.repo.Git(r, "log", "-1", "--format=format:%H", "--author=Frank", reviewBranch)) {
			// Their commit has missed its request.
			r.theirs = slices.DeleteFunc(r.theirs, func(commit string) bool { return r.reaches(reviewBranch, commit) })
			r.gitea.API(r, http.MethodDelete, r.gitea.RepoPath(r.repo)+"/branches/"+reviewBranch, "")
		}
		if !holds(t) {
			return fmt.Errorf("waiting until %s: %+v, %+v, backlog %d", what, t.Health(), t.Review, t.Pending())
		}
		return nil
	})
}

func (r *reviewRig) reaches(revision, commit string) bool {
	_, err := lab.GitCommand(r, r.repo.Dir, "merge-base", "--is-ancestor", commit, revision).Output()
	return err == nil
}

func (r *reviewRig) edit() {
	name, n := reviewed[r.random.IntN(len(reviewed))], len(r.edits)
	patch := fmt.Appendf(nil, `{"data": {"last": "w%d", "e%[1]d": "x"}}`, n)
	_, err := r.cluster.Dynamic(r, "alice").Resource(configMaps).Namespace(r.namespace).Patch(r.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	must(r.T, err)
	r.edits = append(r.edits, name)
	time.Sleep(time.Duration(r.random.Int64N(int64(700 * time.Millisecond)))) // so that trouble meets it at every stage
}

// open returns the number of the open request, or 0.
func (r *reviewRig) open() (number int) {
	for _, p := range r.gitea.Pulls(r, r.repo) {
		if p.State == "open" && number != 0 {
			r.Fatalf("the requests %d and %d are open", number, p.Number)
		} else if p.State == "open" {
			number = p.Number
		}
	}
	return number
}

// racing waits for a request, and returns it just after one more edit.
func (r *reviewRig) racing() (number int) {
	r.apiDown.Store(false)
	r.await("a request is open", func(report.Target) bool { number = r.open(); return number != 0 })
	r.edit()
	return number
}

// merge may fail, as it does for a person: Gitea is still checking, or a conflict has yet to be built away.
func (r *reviewRig) merge(number int) {
	_ = r.gitea.TryMerge(r.repo, number, []string{"merge", "squash", "rebase"}[r.random.IntN(3)], r.random.IntN(2) == 0)
}

func (r *reviewRig) close() {
	number := r.racing()
	before := r.repo.Head(r, reviewBranch)
	r.gitea.ClosePull(r, r.repo, number)
	after := r.repo.Head(r, reviewBranch) // at once, before the appliance builds the branch anew
	if r.gitea.ClosedWithItsBranch(r, r.repo, number) {
		return // Gitea was first, for the deletion of an earlier branch
	}
	r.closed, r.rejectable = append(r.closed, number), slices.Concat(r.rejectable, r.editsIn("main", before), r.editsIn("main", after))
}

func (r *reviewRig) pushToBase() {
	r.commits++
	file := fileOf(reviewed[r.random.IntN(len(reviewed))])
	content, _ := r.repo.Show(r, "main", file)
	if r.random.IntN(3) == 0 {
		file = "README.md"
	}
	r.repo.Commit(r, "main", "Comment", map[string]string{file: fmt.Sprintf("# %d\n%s", r.commits, content)})
}

func (r *reviewRig) pushToReview() {
	r.racing()
	r.commits++
	if commit, err := r.gitea.TryPush(r, r.repo, reviewBranch, "Explain", map[string]string{fmt.Sprint("notes/", r.commits): "Why\n"}); err == nil {
		r.theirs = append(r.theirs, commit)
	}
}

func (r *reviewRig) crash() {
	points := []failpoint.Point{failpoint.AttemptStored, failpoint.ReviewPushed, failpoint.PushAccepted, failpoint.RequestOpened}
	must(r.T, os.WriteFile(filepath.Join(r.failpoints, string(points[r.random.IntN(len(points))])), nil, 0o600))
}

// editsIn returns the edits of the appliance's commits that lead from one revision to another.
// A colleague's README has a copy of a manifest, and so the lines of edits too.
func (r *reviewRig) editsIn(from, to string) (edits []string) {
	if to == "" {
		return nil
	}
	for line := range strings.Lines(r.repo.Git(r, "log", "--patch", "--no-merges", "--author="+committer, "--format=", from+".."+to)) {
		if n, is := strings.CutPrefix(line, "+  last: w"); is {
			edits = append(edits, strings.TrimSpace(n))
		}
	}
	return edits
}

func (r *reviewRig) has(revision, edit string) bool {
	_, err := lab.GitCommand(r, r.repo.Dir, "grep", "-q", "^  e"+edit+": x$", revision).Output()
	return err == nil
}

// TestChaosInReview takes -seed and -faults too.
func TestChaosInReview(t *testing.T) {
	t.Parallel()
	r := newReviewRig(t)
	troubles := []func(){
		func() { r.merge(r.racing()) }, r.close, r.pushToBase, r.pushToReview, func() { r.process.Kill() }, r.crash,
		func() { r.losePush.Store(true); r.loseCall.Store(true) },
	}
	if *faults > 0 {
		troubles = append(troubles, troubles[0], troubles[0], func() { r.apiDown.Store(true) })
	}
	done := 0
	for ; done < max(*faults, 1) && !t.Failed(); done += len(troubles) {
		for _, i := range r.random.Perm(len(troubles)) {
			r.edit()
			troubles[i]()
			r.await("it runs", func(report.Target) bool { return true })
			r.open()
		}
	}

	// Once all is well again, whatever waits is proposed, and can be merged.
	r.apiDown.Store(false)
	r.edit()
	last := fmt.Sprint(len(r.edits) - 1)
	r.await("all is merged", func(t report.Target) bool {
		if number := r.open(); number != 0 && t.Pending() == 0 {
			if r.merge(number); r.open() != number {
				r.process.Kill() // a start looks at once
			} else if strings.Contains(t.Review.Message, "by hand") {
				r.close() // nobody here resolves a conflict
				r.edit()
				last = fmt.Sprint(len(r.edits) - 1)
			}
		}
		return t.Review.Commits == 0 && t.Review.State == "Merged" && r.has("main", last)
	})
	r.judge(done)
}

func (r *reviewRig) judge(faults int) {
	// decided has the request that has merged or rejected each edit.
	decided, proposed, pulls := map[string]int{}, map[string][]int{}, r.gitea.Pulls(r, r.repo)
	strays := 0
	for _, p := range pulls {
		head := fmt.Sprintf("refs/pull/%d/head", p.Number)
		base := "main"
		if p.Merged {
			base = p.MergeBase
		}
		edits := r.editsIn(base, head)
		for i, edit := range edits {
			if earlier := decided[edit]; earlier != 0 || slices.Contains(edits[:i], edit) {
				r.Errorf("edit %s is in request %d after request %d, or twice", edit, p.Number, earlier)
			}
		}
		if !p.Merged && r.gitea.ClosedWithItsBranch(r, r.repo, p.Number) {
			strays++
		}
		for _, edit := range edits {
			proposed[edit] = append(proposed[edit], p.Number)
			if slices.Contains(r.closed, p.Number) || p.Merged && r.has(p.MergeCommit, edit) {
				decided[edit] = p.Number
			}
		}
		r.theirs = slices.DeleteFunc(r.theirs, func(commit string) bool { return r.reaches(head, commit) })
	}
	merged, want := 0, map[string]string{}
	for n, name := range r.edits {
		switch edit := fmt.Sprint(n); {
		case r.has("main", edit) && slices.Contains(r.closed, decided[edit]):
			r.Errorf("edit %s was rejected in request %d, and main has it", edit, decided[edit])
		case r.has("main", edit):
			merged, want[name] = merged+1, "  last: w"+edit+"\n"
		case slices.Contains(r.closed, decided[edit]):
			// Gitea adds a push to a request a moment late, and so even to one that was just closed.
		case !slices.Contains(r.rejectable, edit):
			r.Errorf("edit %s is lost; it was in the requests %v, and the test closed %v", edit, proposed[edit], r.closed)
		}
	}
	for name, line := range want {
		if content, _ := r.repo.Show(r, "main", fileOf(name)); !strings.Contains(content, line) {
			r.Errorf("%s lacks %q:\n%s", name, line, content)
		}
	}
	for _, commit := range r.theirs {
		if !r.reaches("main", commit) && !r.reaches(reviewBranch, commit) {
			r.Errorf("the colleague's commit %s was dropped", commit)
		}
	}
	r.repo.Fsck(r)
	r.Logf("seed %d: %d faults, %d edits of which %d were merged, %d requests of which the test closed %d, and Gitea %d for an earlier branch",
		*seed, faults, len(r.edits), merged, len(pulls), len(r.closed), strays)
}
