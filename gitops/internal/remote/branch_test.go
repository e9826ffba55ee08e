package remote

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/lab"
)

// TestEveryTransport holds HTTP, SSH and local repositories to the same behaviour.
func TestEveryTransport(t *testing.T) {
	web, sshd := lab.GitServer(t), lab.SSHServer(t)
	transports := map[string]func(*testing.T, string) *site{
		"http": func(t *testing.T, name string) *site { return newSite(t, web.Repo(t, name), nil) },
		"ssh": func(t *testing.T, name string) *site {
			return newSite(t, sshd.Repo(t, name), sshSecret(sshd, sshd.Key))
		},
		"local": func(t *testing.T, _ string) *site { return newSite(t, lab.NewRepo(t), nil) },
	}
	scenarios := map[string]func(*testing.T, *site){
		"empty": emptyRemote, "missing": missingBranch, "moved": movedBranch, "forced": forcedAndDeleted,
		"hook": rejectingHook, "locked": lockedRef, "collision": collidingName, "landed": landedOrNot, "undo": undoneEdits,
	}
	for transport, newSite := range transports {
		for name, scenario := range scenarios {
			t.Run(transport+"/"+name, func(t *testing.T) {
				t.Parallel()
				scenario(t, newSite(t, name))
			})
		}
	}
}

func emptyRemote(t *testing.T, s *site) {
	b := s.open(t, "main")
	check(t, b.CheckWrite(t.Context()))
	head, tree := checkout(t, b)
	equal(t, "head", head, Head{})
	equal(t, "commit without edits", commit(t, tree, nil), "")

	first := commit(t, tree, files{"shop/a.yaml": "one"})
	second := commit(t, tree, files{"shop/a.yaml": "two", "empty": ""})
	equal(t, "commit of the same content", commit(t, tree, files{"shop/a.yaml": "two"}), "")
	base := head
	head = push(t, b, head, first)
	equal(t, "remote", s.Head(t, "main"), first)
	push(t, b, base, first) // repeating it is harmless
	head = push(t, b, head, second)
	head = push(t, b, head, commit(t, tree, files{"shop/b.yaml": "three"}))
	equal(t, "remote", s.Head(t, "main"), head.Commit)
	s.holds(t, "main", files{"shop/a.yaml": "two", "shop/b.yaml": "three"})
	equal(t, "commits still in memory", len(b.objects.unpushed.order), 0)
}

func missingBranch(t *testing.T, s *site) {
	s.Git(t, "symbolic-ref", "HEAD", "refs/heads/trunk")
	s.Commit(t, "main", "Not the default", files{"other": "x"})
	s.Commit(t, "trunk", "Old", files{"README": "old"})
	start := s.Commit(t, "trunk", "Start", files{"README": "hello"})
	b := s.open(t, "live/shop")
	head, tree := checkout(t, b)
	equal(t, "head", head, Head{Commit: start})
	tip := commit(t, tree, files{"a": "1"})
	later := s.Commit(t, "trunk", "The default branch moving is no race", files{"README": "later"})
	push(t, b, head, tip)
	equal(t, "parent", strings.TrimSpace(s.Git(t, "rev-parse", "live/shop^")), start)
	equal(t, "default branch", s.Head(t, "trunk"), later)

	b = s.open(t, "bare")
	head, _ = checkout(t, b)
	push(t, b, head, head.Commit)
	equal(t, "branch without commits of its own", s.Head(t, "bare"), later)

	b = s.open(t, "raced")
	head, tree = checkout(t, b)
	s.ForcePush(t, "raced", "main")
	fails(t, b.Push(t.Context(), head, commit(t, tree, files{"a": "1"})), "moved")

	s.Git(t, "symbolic-ref", "HEAD", "refs/heads/unborn")
	head, _ = checkout(t, s.open(t, "another"))
	equal(t, "start without a default branch", head, Head{Commit: s.Head(t, "main")})
}

func movedBranch(t *testing.T, s *site) {
	s.Commit(t, "main", "Start", manyFiles("shop", 100))
	b := s.open(t, "main")
	head, tree := checkout(t, b)
	lost := commit(t, tree, files{"mine": "1"})
	foreign := s.Apply(t, lab.Change{Files: files{numbered("shop", 7): "theirs"}, Remove: []string{numbered("shop", 8)}})
	s.Git(t, "gc", "--quiet") // packed refs and objects from here on
	fails(t, b.Push(t.Context(), head, lost), "moved")
	equal(t, "remote", s.Head(t, "main"), foreign)

	head, tree = checkout(t, b)
	changed, err := b.Changed(lost, head.Commit)
	check(t, err)
	equal(t, "changed", fmt.Sprint(changed), "[mine shop/item-00007.yaml shop/item-00008.yaml]")
	equal(t, "their file", read(t, tree, numbered("shop", 7)), "theirs")
	push(t, b, head, commit(t, tree, files{"mine": "1"}))
	s.holds(t, "main", files{"mine": "1", numbered("shop", 7): "theirs"})
}

func forcedAndDeleted(t *testing.T, s *site) {
	s.Commit(t, "main", "Default", files{"default": "x"})
	old := s.Commit(t, "live", "Old", manyFiles("shop", 100))
	s.Commit(t, "live", "New", files{numbered("shop", 1): "new"})
	b := s.open(t, "live")
	publish(t, b, files{numbered("shop", 2): "pushed"})
	head, tree := checkout(t, b)

	s.ForcePush(t, "live", old)
	s.Git(t, "gc", "--quiet", "--prune=now")
	fails(t, b.Push(t.Context(), head, commit(t, tree, files{"a": "1"})), "moved")
	head, tree = checkout(t, b)
	equal(t, "head", head, Head{Commit: old, Exists: true})
	equal(t, "file", read(t, tree, numbered("shop", 1)), "name: item-1\n")
	// The cache still has this content, but the remote has not.
	head = push(t, b, head, commit(t, tree, files{numbered("shop", 1): "new"}))

	s.Git(t, "update-ref", "-d", "refs/heads/live")
	fails(t, b.Push(t.Context(), head, commit(t, tree, files{"a": "2"})), "moved")
	publish(t, b, files{"a": "2"})
	equal(t, "files", fmt.Sprint(s.Files(t, "live")), "[a default]")
}

func rejectingHook(t *testing.T, s *site) {
	b := s.open(t, "main")
	head := publish(t, b, files{"a": "1"})
	_, tree := checkout(t, b)
	tip := commit(t, tree, files{"a": "2"})
	for _, hook := range []string{"pre-receive", "update"} {
		s.SetHook(t, hook, `printf '\033[31mpolicy:\033[0m cannot lock ref\nask the platform team\n' >&2; exit 1`)
		fails(t, b.Push(t.Context(), head, tip), "rejected", "policy: cannot lock ref ask the platform team", "hook declined")
		equal(t, "remote", s.Head(t, "main"), head.Commit)
		s.SetHook(t, hook, "")
	}
	push(t, b, head, tip)
}

func lockedRef(t *testing.T, s *site) {
	b := s.open(t, "main")
	head := publish(t, b, files{"a": "1"})
	_, tree := checkout(t, b)
	tip := commit(t, tree, files{"a": "2"})
	lock := filepath.Join(s.Dir, "refs/heads/main.lock")
	check(t, os.WriteFile(lock, nil, 0o600))
	fails(t, b.Push(t.Context(), head, tip), "moved", "main.lock")
	check(t, os.Remove(lock))

	// A race that is lost only after the refs were listed.
	foreign := s.Commit(t, "side", "Foreign", files{"b": "1"})
	s.SetHook(t, "pre-receive", "echo "+foreign+" > refs/heads/main")
	fails(t, b.Push(t.Context(), head, tip), "moved")
	equal(t, "remote", s.Head(t, "main"), foreign)
}

func collidingName(t *testing.T, s *site) {
	s.Commit(t, "live", "Start", files{"a": "1"})
	b := s.open(t, "live/shop")
	head, tree := checkout(t, b)
	fails(t, b.Push(t.Context(), head, commit(t, tree, files{"a": "2"})), "access", "collides")
}

func landedOrNot(t *testing.T, s *site) {
	landed := func(b *Branch, base, tip string, want bool) {
		t.Helper()
		for _, b := range []*Branch{b, s.open(t, "main")} { // warm, and with an empty cache
			got, err := b.Landed(t.Context(), base, tip)
			check(t, err)
			equal(t, "landed", got, want)
		}
	}
	b := s.open(t, "main")
	head, tree := checkout(t, b)
	first := commit(t, tree, files{"a": "0"})
	landed(b, "", first, false)
	head = push(t, b, head, first)
	tip := commit(t, tree, files{"a": "1"})
	never := commit(t, tree, files{"a": "2"})
	landed(b, first, tip, false)
	push(t, b, head, tip)

	other := s.open(t, "main")
	head, tree = checkout(t, other)
	for i := range 20 {
		commit(t, tree, files{"other": fmt.Sprint(i)})
	}
	push(t, other, head, tree.Head())
	// One side of the merge reaches the base at once; the other holds the tip, far down.
	s.ForcePush(t, "main", strings.TrimSpace(s.Git(t, "commit-tree", "-m", "Merge", "-p", first, "-p", "main", "main^{tree}")))
	landed(b, first, tip, true)
	landed(b, tip, never, false)

	s.ForcePush(t, "main", s.Commit(t, "rewritten", "Unrelated", files{"z": "1"}))
	landed(b, first, tip, false)
	publish(t, b, files{"a": "after"})
}

// undoneEdits makes objects come back that earlier deltas lean on.
func undoneEdits(t *testing.T, s *site) {
	s.Git(t, "config", "receive.unpackLimit", "1")
	big := strings.Repeat("a line of a big file\n", 500)
	start := manyFiles("shop", 200)
	start["big"] = big
	s.Commit(t, "main", "Start", start)
	b := s.open(t, "main")
	head, tree := checkout(t, b)
	for range 2 {
		for range 40 {
			commit(t, tree, files{numbered("shop", 5): "flipped", "big": big + "more"})
			commit(t, tree, files{numbered("shop", 5): start[numbered("shop", 5)], "big": big})
		}
		head = push(t, b, head, tree.Head())
	}
	equal(t, "commits", s.Git(t, "rev-list", "--count", "main"), "161\n")
	s.holds(t, "main^", files{"big": big + "more"})
}

func TestBranchNames(t *testing.T) {
	for _, name := range []string{"", "HEAD", "refs/heads/main", "a b", "a..b", "a\nb", "-x", "a/", "a.lock", "../x", "a:b"} {
		if _, err := Open(Options{URL: "https://git.example.com/a.git", Branch: name}); err == nil {
			t.Errorf("%q is accepted", name)
		}
	}
	for _, name := range []string{"main", "live/shop", "v1.2", "grün"} {
		check(t, ValidateBranch(name))
	}
}
