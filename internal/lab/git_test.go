package lab_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/lab"
)

// client is a checkout that pushes with the real git.
type client struct {
	t   *testing.T
	dir string
	env []string
}

func newClient(t *testing.T, env ...string) *client {
	c := &client{t: t, dir: lab.TempDir(t), env: env}
	c.expect("", "init", "--initial-branch=main")
	c.commit()
	return c
}

func (c *client) commit() {
	c.expect("", "commit", "--allow-empty", "-m", "Subject", "-m", "Key: value")
}

// expect wants git to fail with the words, or to succeed if there are none.
func (c *client) expect(words string, args ...string) {
	c.t.Helper()
	cmd := lab.GitCommand(c.t, c.dir, args...)
	cmd.Env = append(cmd.Env, c.env...)
	if _, err := cmd.Output(); (err == nil) != (words == "") || err != nil && !strings.Contains(err.Error(), words) {
		c.t.Fatalf("git %q: want %q, got %v", args, words, err)
	}
}

func withPassword(url, user, password string) string {
	return strings.Replace(url, "://", "://"+user+":"+password+"@", 1)
}

func TestRepo(t *testing.T) {
	repo := lab.NewRepo(t)
	if _, found := repo.Show(t, "main", "a"); found || repo.Head(t, "main") != "" || repo.Log(t, "main") != nil || repo.Files(t, "main") != nil {
		t.Fatal("a new repository is not empty")
	}
	first := repo.Commit(t, "main", "One\n\nKey: a\nKey: b", map[string]string{"a": "1", "d/é f": "2\n"})
	repo.Apply(t, lab.Change{Remove: []string{"a"}, Symlinks: map[string]string{"link": "d"}})
	log := repo.Log(t, "main")
	if len(log) != 2 || log[0].ID != first || log[0].Subject != "One" || log[0].Author != "Frank Foreigner" ||
		!slices.Equal(log[0].Trailers["Key"], []string{"a", "b"}) || !slices.Equal(log[1].Files, []string{"a", "link"}) {
		t.Errorf("log: %+v", log)
	}
	if got := repo.Files(t, "main"); !slices.Equal(got, []string{"d/é f", "link"}) {
		t.Errorf("files: %q", got)
	}
	repo.ForcePush(t, "main", "main~1")
	for path, want := range map[string]string{"a": "1", "d/é f": "2\n"} {
		if got, _ := repo.Show(t, "main", path); got != want {
			t.Errorf("%s holds %q", path, got)
		}
	}
	repo.Fsck(t)
}

func TestARewriteUndoesNoPushThatGetsInFirst(t *testing.T) {
	repo := lab.NewRepo(t)
	repo.Commit(t, "main", "Start", map[string]string{"a": "start\n"})
	found := repo.Rewrite(t, "Add a line", "a", func(content string) string {
		if content == "start\n" {
			repo.Commit(t, "main", "Get in first", map[string]string{"a": "pushed\n"})
		}
		return content + "added\n"
	})
	if got, _ := repo.Show(t, "main", "a"); !found || got != "pushed\nadded\n" {
		t.Errorf("a holds %q, found: %v", got, found)
	}
	if repo.Rewrite(t, "Change nothing", "missing", strings.ToUpper) || len(repo.Log(t, "main")) != 3 {
		t.Error("a missing file was rewritten")
	}
}

func TestGitServer(t *testing.T) {
	s := lab.GitServer(t, lab.GitOptions{ClientCert: true, Auth: true})
	repo := s.Repo(t, "app")
	url, readOnly := withPassword(repo.URL, s.Username, s.Password()), withPassword(repo.URL, s.Username, s.ReadOnlyPassword)
	c := newClient(t, "GIT_SSL_CAINFO="+s.Certs.CAFile)
	c.expect("unable to access", "ls-remote", url)
	c.env = append(c.env, "GIT_SSL_CERT="+s.Certs.Client.CertFile, "GIT_SSL_KEY="+s.Certs.Client.KeyFile)
	c.expect("Authentication failed", "ls-remote", withPassword(repo.URL, s.Username, "wrong"))
	c.expect("read-only", "push", readOnly, "main")
	c.expect("", "-c", "http.extraHeader=Authorization: Bearer "+s.Password(), "push", repo.URL, "main")
	c.expect("", "fetch", readOnly)

	c.commit()
	s.SetDown(true)
	c.expect("503", "push", url, "main")
	s.SetDown(false)
	repo.SetHook(t, "pre-receive", "echo not today; exit 1")
	c.expect("not today", "push", url, "main")
	repo.SetHook(t, "pre-receive", "")
	s.LoseNextPushAnswer()
	c.expect("exit status", "push", url, "main")
	if log, pushes := repo.Log(t, "main"), s.Requests().Pushes; len(log) != 2 || pushes < 3 {
		t.Errorf("%d commits after %d pushes", len(log), pushes)
	}
	s.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	c.expect("429", "fetch", url)
}

func TestSSHServer(t *testing.T) {
	s := lab.SSHServer(t)
	repo := s.Repo(t, "app")
	using := func(key lab.SSHKey, hostKey string) []string {
		return []string{"GIT_SSH_COMMAND=" + lab.Program(t, "ssh") + " -F none -o BatchMode=yes -o IdentitiesOnly=yes -i " + key.File +
			" -o UserKnownHostsFile=" + lab.WriteFile(t, "known_hosts", s.KnownHosts(hostKey))}
	}
	c := newClient(t, using(s.ReadOnlyKey, "rsa")...)
	c.expect("read-only", "push", repo.URL, "main")
	c.expect("", "ls-remote", repo.URL)
	c.env = using(s.Key, "ecdsa")
	c.expect("", "push", repo.URL, "main")
	s.Stop()
	c.expect("refused", "fetch", repo.URL)
	s.Start(t)
	s.Revoke(t, s.Key.Public)
	c.expect("Permission denied", "fetch", repo.URL)
	if len(repo.Log(t, "main")) != 1 {
		t.Error("the push did not land")
	}
}

func TestGitea(t *testing.T) {
	g := lab.Gitea(t)
	repo := g.Repo(t, "app")
	c := newClient(t, "GIT_SSL_CAINFO="+g.Certs.CAFile)
	c.expect("403", "push", withPassword(repo.URL, g.Username, g.ReadOnlyToken), "main")
	c.expect("", "push", withPassword(repo.URL, g.Username, g.Token), "main")
	if len(repo.Log(t, "main")) != 1 {
		t.Error("the push did not land")
	}
}
