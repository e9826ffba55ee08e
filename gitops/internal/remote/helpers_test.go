package remote

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/gitops/internal/credentials"
	"github.com/reverser/reverser/internal/lab"
)

type files = map[string]string

var alice = Person{Name: "Alice", Email: "alice@example.com", When: time.Unix(1_700_000_000, 0).UTC()}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

// site is a repository and the way to it. Its test ends with git fsck --strict.
type site struct {
	*lab.Repo
	access credentials.Input
}

func newSite(t testing.TB, repo *lab.Repo, secret files) *site {
	t.Cleanup(func() { repo.Fsck(t) })
	return &site{repo, input(repo.URL, secret)}
}

func input(url string, secret files) credentials.Input {
	in := credentials.Input{URL: url, Secret: map[string][]byte{}}
	for key, value := range secret {
		in.Secret[key] = []byte(value)
	}
	return in
}

func httpSite(t testing.TB) (*lab.HTTPGit, *site) {
	server := lab.GitServer(t)
	return server, newSite(t, server.Repo(t, "config"), nil)
}

func sshSecret(server *lab.SSHGit, key lab.SSHKey) files {
	return files{"ssh-privatekey": string(key.Private), "known_hosts": string(server.KnownHosts())}
}

func (s *site) open(t testing.TB, branch string) *Branch {
	t.Helper()
	return open(t, Options{Branch: branch, CacheDir: t.TempDir()}, s.access)
}

func open(t testing.TB, o Options, in credentials.Input) *Branch {
	t.Helper()
	o.URL = in.URL
	if o.Branch == "" {
		o.Branch = "main"
	}
	if o.StallTimeout == 0 {
		o.StallTimeout = lab.Patience
	}
	b, err := Open(o)
	check(t, err)
	t.Cleanup(b.Close)
	setAccess(t, b, in)
	return b
}

func setAccess(t testing.TB, b *Branch, in credentials.Input) {
	t.Helper()
	c, err := credentials.Read(in)
	check(t, err)
	b.SetAccess(in.URL, c)
}

func checkout(t testing.TB, b *Branch) (Head, *Tree) {
	t.Helper()
	head, err := b.Fetch(t.Context())
	check(t, err)
	tree, err := b.Tree(head.Commit)
	check(t, err)
	return head, tree
}

func commit(t testing.TB, tree *Tree, changes files) string {
	t.Helper()
	for name, text := range changes {
		check(t, tree.WriteFile(name, []byte(text)))
	}
	id, err := tree.Commit(Commit{Author: alice, Committer: alice, Message: "Change"})
	check(t, err)
	return id
}

func push(t testing.TB, b *Branch, base Head, tip string) Head {
	t.Helper()
	check(t, b.Push(t.Context(), base, tip))
	return Head{Commit: tip, Exists: true}
}

// publish fetches, commits and pushes.
func publish(t testing.TB, b *Branch, changes files) Head {
	t.Helper()
	head, tree := checkout(t, b)
	return push(t, b, head, commit(t, tree, changes))
}

func read(t testing.TB, tree *Tree, name string) string {
	t.Helper()
	data, err := tree.ReadFile(name)
	check(t, err)
	return string(data)
}

func (s *site) holds(t testing.TB, revision string, want files) {
	t.Helper()
	for name, text := range want {
		got, _ := s.Show(t, revision, name)
		equal(t, name, got, text)
	}
}

// manyFiles is a folder of n small files.
func manyFiles(dir string, n int) files {
	all := files{}
	for i := range n {
		all[numbered(dir, i)] = fmt.Sprintf("name: item-%d\n", i)
	}
	return all
}

func numbered(dir string, i int) string { return fmt.Sprintf("%s/item-%05d.yaml", dir, i) }

// sortOf names the sort of an error as a caller sees it.
func sortOf(err error) string {
	var access *AccessError
	var rejected *RejectedError
	switch {
	case err == nil:
		return "none"
	case errors.Is(err, ErrMoved):
		return "moved"
	case errors.As(err, &access):
		return "access"
	case errors.As(err, &rejected):
		return "rejected"
	default:
		return "transient"
	}
}

func fails(t testing.TB, err error, sort string, words ...string) {
	t.Helper()
	if sortOf(err) != sort {
		t.Fatalf("got an error of the sort %s, want %s: %v", sortOf(err), sort, err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("%q lacks %q", err, word)
		}
	}
}

func fetchError(t testing.TB, b *Branch) error {
	_, err := b.Fetch(t.Context())
	return err
}

func isPush(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/"+receivePack) }

// Head returns the commit that the Tree stands on: the last it made, or else the one it was opened at.
func (t *Tree) Head() string {
	if t.head.IsZero() {
		return ""
	}
	return t.head.String()
}
