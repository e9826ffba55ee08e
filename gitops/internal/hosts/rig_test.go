package hosts

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab"
)

// site is a repository, as its people see and change it.
type site interface {
	http.Handler
	// tokens returns one that can do all, and others by the scope that they lack.
	tokens() (good string, lacking map[string]string)
	// push commits a file to a branch, which starts at main.
	push(branch, file, content string) (commit string)
	// protect keeps pushes off main, and merges until a check has passed. It also adds the label hotfix and the colleague dana.
	protect()
	// crowd opens requests that are not from the branch.
	crowd(branch string)
	// merge deletes the branch unless the method is merge, and returns the head of main.
	merge(number int, method string) string
	view(number int) view
}

type view struct {
	Text
	Labels, Reviewers, Comments []string
	AutoMerge                   bool
}

// rig is a Host whose calls pass a front on their way to a site, and whose clock stands still.
type rig struct {
	*testing.T
	site
	kind    Type
	project string
	host    Host
	url     string

	mu        sync.Mutex
	now       time.Time
	statuses  []int
	intercept http.HandlerFunc
}

// rigOn starts the real Gitea, or a stand-in for one of the others.
func rigOn(t *testing.T, kind Type) *rig {
	switch kind {
	case GitHub:
		return newRig(t, kind, "team/config", newFakeGitHub())
	case GitLab:
		return newRig(t, kind, "team/infra/config", newFakeGitLab())
	default:
		return newRig(t, kind, "lab/config", newRealGitea(t, lab.Gitea(t), "config"))
	}
}

func newRig(t *testing.T, kind Type, project string, s site) *rig {
	r := &rig{T: t, site: s, kind: kind, project: project, now: time.Now()}
	front := httptest.NewServer(http.HandlerFunc(r.serve))
	t.Cleanup(front.Close)
	r.url = front.URL
	good, _ := s.tokens()
	r.host = r.as(good)
	return r
}

// as returns a Host with another token, given as the password for Git.
func (r *rig) as(token string) Host {
	h, err := New(Settings{
		URL: r.url + "/" + r.project + ".git", Type: r.kind, Secret: map[string][]byte{"password": []byte(token + "\n")},
		Now: func() time.Time { return r.pass(0) },
	})
	r.must(err)
	return h
}

func (r *rig) serve(w http.ResponseWriter, req *http.Request) {
	// As on a host whose administrator allows only short pages.
	req.URL.RawQuery = strings.NewReplacer("limit=50", "limit=2", "per_page=50", "per_page=2").Replace(req.URL.RawQuery)
	r.mu.Lock()
	handler := r.intercept
	r.mu.Unlock()
	if handler == nil {
		handler = r.ServeHTTP
	}
	answer := httptest.NewRecorder()
	handler(answer, req)
	r.mu.Lock()
	r.statuses = append(r.statuses, answer.Code)
	r.mu.Unlock()
	for key, values := range answer.Header() {
		w.Header()[key] = values
	}
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes())
}

// answer has the front answer in the site's place, or no longer if the handler is nil.
func (r *rig) answer(handler http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = handler
}

// calls returns the statuses of the answers since it was last called.
func (r *rig) calls() (statuses []int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	statuses, r.statuses = r.statuses, nil
	return statuses
}

func (r *rig) pass(d time.Duration) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now = r.now.Add(d)
	return r.now
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// open pushes a file to a branch and opens a request.
func (r *rig) open(branch, content string) Request {
	r.Helper()
	return r.openAt(branch, r.push(branch, "cart.yaml", content))
}

func (r *rig) openAt(branch, head string) Request {
	r.Helper()
	opened, err := r.host.Open(r.Context(), branch, "main", Text{Title: "Raise the limit", Body: "It is live."})
	r.must(err)
	if opened.State != Open || opened.Head != head || opened.Conflicts || opened.MergeCommit != "" || !strings.HasSuffix(opened.URL, fmt.Sprint("/", opened.Number)) {
		r.Fatalf("opened %+v at %s", opened, head)
	}
	return opened
}

// await checks what Get and Find say, once the host has caught up.
func (r *rig) await(branch string, want Request) {
	r.Helper()
	lab.Eventually(r, func() error {
		r.pass(time.Minute)
		got, err := r.host.Get(r.Context(), want.Number)
		if r.must(err); got != want {
			return fmt.Errorf("got %+v, want %+v", got, want)
		}
		return nil
	})
	if got, err := r.host.Find(r.Context(), branch, "main"); got != want || err != nil {
		r.Fatalf("found %+v, %v; want %+v", got, err, want)
	}
}

// wantAccessError returns the scope that is lacking.
func (r *rig) wantAccessError(err error, parts ...string) string {
	r.Helper()
	access, ok := errors.AsType[*AccessError](err)
	for _, part := range parts {
		ok = ok && strings.Contains(err.Error(), part)
	}
	if !ok {
		r.Fatalf("got %v, want an AccessError with %q", err, parts)
	}
	return access.Scope
}

// realGitea is a site on the real program.
type realGitea struct {
	http.Handler
	t      *testing.T
	server *lab.GiteaServer
	repo   *lab.Repo
}

func newRealGitea(t *testing.T, server *lab.GiteaServer, name string) *realGitea {
	address, _ := url.Parse(server.URL)
	proxy := httputil.NewSingleHostReverseProxy(address)
	proxy.Transport = lab.HTTPClient(t, server.Certs.CA, nil).Transport
	g := &realGitea{Handler: proxy, t: t, server: server, repo: server.Repo(t, name)}
	g.push("main", "cart.yaml", "start")
	return g
}

func (g *realGitea) api(method, path, body string) string {
	return string(g.server.API(g.t, method, g.server.RepoPath(g.repo)+path, body))
}

func (g *realGitea) tokens() (string, map[string]string) {
	return g.server.Token, map[string]string{"write:repository": g.server.ReadOnlyToken}
}

func (g *realGitea) push(branch, file, content string) string {
	return g.server.Push(g.t, g.repo, branch, "Change "+file, map[string]string{file: content})
}

func (g *realGitea) protect() {
	g.api(http.MethodPost, "/labels", `{"name": "hotfix", "color": "#ff0000"}`)
	g.server.Collaborator(g.t, g.repo, "dana")
	g.server.Protect(g.t, g.repo, "main")
	g.api(http.MethodPatch, "/branch_protections/main", `{"enable_status_check": true, "status_check_contexts": ["ci"]}`)
}

func (g *realGitea) crowd(branch string) {
	g.repo.ForcePush(g.t, "other", "main")
	g.repo.ForcePush(g.t, "another", branch)
	for _, pair := range [][2]string{{branch, "other"}, {"another", "main"}} {
		g.api(http.MethodPost, "/pulls", fmt.Sprintf(`{"head": %q, "base": %q, "title": "Other"}`, pair[0], pair[1]))
	}
}

func (g *realGitea) merge(number int, method string) string {
	g.server.Merge(g.t, g.repo, number, method, method != "merge")
	return g.repo.Head(g.t, "main")
}

func (g *realGitea) view(number int) view {
	p := g.server.Pulls(g.t, g.repo)[number-1]
	v := view{Text: Text{p.Title, p.Body}, Comments: g.server.Comments(g.t, g.repo, number)}
	v.AutoMerge = slices.Contains(g.server.Events(g.t, g.repo, number), "pull_scheduled_merge")
	for _, label := range p.Labels {
		v.Labels = append(v.Labels, label.Name)
	}
	for _, user := range p.Reviewers {
		v.Reviewers = append(v.Reviewers, user.Login)
	}
	return v
}
