package lab

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// GitOptions configures a Git server. The zero value is plain HTTP, open to all.
type GitOptions struct {
	// TLS serves HTTPS with the server's own authority.
	TLS bool
	// ClientCert serves HTTPS and demands Certs.Client.
	ClientCert bool
	// Auth demands a password, with the username or as a bearer token.
	Auth bool
}

// HTTPGit is git http-backend behind a front that can misbehave.
type HTTPGit struct {
	// Certs is nil without TLS.
	Certs *Certs
	// Username goes with [HTTPGit.Password], and with ReadOnlyPassword, which may not push.
	Username, ReadOnlyPassword string

	url, root string
	auth      bool
	backend   http.Handler

	mu          sync.Mutex
	password    string
	down        bool
	loseAnswers int
	intercept   func(http.ResponseWriter, *http.Request) bool
	requests    GitRequests
}

// GitRequests counts what clients asked for, whether or not they got it.
type GitRequests struct {
	// Advertisements are requests for the list of refs, before a fetch or a push.
	Advertisements  int
	Fetches, Pushes int
}

// GitServer starts a smart-HTTP Git server. It takes at most one GitOptions.
func GitServer(t T, options ...GitOptions) *HTTPGit {
	t.Helper()
	var opts GitOptions
	if len(options) > 0 {
		opts = options[0]
	}
	s := &HTTPGit{Username: "lab", ReadOnlyPassword: rand.Text(), password: rand.Text(), root: TempDir(t), auth: opts.Auth}
	s.backend = &cgi.Handler{
		Path: Program(t, "git"), Args: []string{"http-backend"}, Dir: s.root, Stderr: io.Discard,
		// A REMOTE_USER is what allows pushes.
		Env: slices.Concat(gitEnv, []string{"GIT_PROJECT_ROOT=" + s.root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=lab"}),
	}
	var config *tls.Config
	if opts.TLS || opts.ClientCert {
		s.Certs = NewCerts(t)
		config = &tls.Config{Certificates: s.Certs.Server.load(t)}
		if opts.ClientCert {
			config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, certPool(s.Certs.CA)
		}
	}
	s.url = serve(t, http.HandlerFunc(s.handle), config)
	return s
}

// Repo makes an empty repository on the server. Its default branch is main.
func (s *HTTPGit) Repo(t T, name string) *Repo {
	t.Helper()
	return initRepo(t, filepath.Join(s.root, name+".git"), s.url+"/"+name+".git")
}

func (s *HTTPGit) locked(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}

// Password returns the password, or bearer token, that may push.
func (s *HTTPGit) Password() (password string) {
	s.locked(func() { password = s.password })
	return password
}

// SetPassword revokes the password for another.
func (s *HTTPGit) SetPassword(password string) { s.locked(func() { s.password = password }) }

// SetDown starts or ends an outage, during which every answer is 503.
func (s *HTTPGit) SetDown(down bool) { s.locked(func() { s.down = down }) }

// LoseNextPushAnswer lets the next push land, then drops its connection.
func (s *HTTPGit) LoseNextPushAnswer() { s.locked(func() { s.loseAnswers++ }) }

// Intercept shows each request to fn first, which may block, change a repository,
// or answer by itself and return true. Nil ends that.
func (s *HTTPGit) Intercept(fn func(w http.ResponseWriter, r *http.Request) (answered bool)) {
	s.locked(func() { s.intercept = fn })
}

// Requests returns the counts so far.
func (s *HTTPGit) Requests() (counts GitRequests) {
	s.locked(func() { counts = s.requests })
	return counts
}

func (s *HTTPGit) handle(w http.ResponseWriter, r *http.Request) {
	push := strings.HasSuffix(r.URL.Path, "/git-receive-pack")
	s.mu.Lock()
	down, intercept := s.down, s.intercept
	switch {
	case push:
		s.requests.Pushes++
	case strings.HasSuffix(r.URL.Path, "/git-upload-pack"):
		s.requests.Fetches++
	default:
		s.requests.Advertisements++
	}
	s.mu.Unlock()

	// CGI needs the body's length, which a chunked request does not give.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	switch {
	case intercept != nil && intercept(w, r):
	case down:
		http.Error(w, "the Git server is down", http.StatusServiceUnavailable)
	case !s.admit(w, r, push || r.URL.Query().Get("service") == "git-receive-pack"):
	case push && s.takeLostAnswer():
		s.backend.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	default:
		s.backend.ServeHTTP(w, r)
	}
}

func (s *HTTPGit) takeLostAnswer() (lose bool) {
	s.locked(func() {
		lose = s.loseAnswers > 0
		s.loseAnswers = max(0, s.loseAnswers-1)
	})
	return lose
}

// admit answers the request if its credential falls short.
func (s *HTTPGit) admit(w http.ResponseWriter, r *http.Request, write bool) bool {
	given, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !bearer {
		given = ""
		if user, password, _ := r.BasicAuth(); user == s.Username {
			given = password
		}
	}
	switch {
	case !s.auth, given == s.Password(), given == s.ReadOnlyPassword && !write:
		return true
	case given == s.ReadOnlyPassword:
		http.Error(w, "this credential is read-only", http.StatusForbidden)
	default:
		w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
		http.Error(w, "authentication failed", http.StatusUnauthorized)
	}
	return false
}
