package remote

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/reverser/reverser/internal/lab"
)

func TestLocalNeedsNoGitProgram(t *testing.T) {
	s := newSite(t, lab.NewRepo(t), nil)
	s.Commit(t, "main", "Start", files{"a": "1"})
	t.Run("without PATH", func(t *testing.T) {
		t.Setenv("PATH", "")
		t.Chdir(filepath.Dir(s.Dir))
		publish(t, open(t, Options{}, input("./repo.git", nil)), manyFiles("shop", 2*looseLimit))
	})
	equal(t, "files", len(s.Files(t, "main")), 2*looseLimit+1)
}

func TestLocalWorkTrees(t *testing.T) {
	s := newSite(t, lab.NewRepo(t), nil)
	s.Commit(t, "main", "Start", files{"a": "1"})
	clone := &lab.Repo{Dir: filepath.Join(t.TempDir(), "clone")}
	linked := filepath.Join(t.TempDir(), "linked")
	s.Git(t, "clone", "--quiet", "--shared", ".", clone.Dir)
	clone.Git(t, "worktree", "add", "--quiet", "-b", "topic", linked)

	for _, url := range []string{clone.Dir, clone.Dir + "/.git", "file://" + linked} {
		for _, branch := range []string{"main", "topic"} {
			b := open(t, Options{Branch: branch}, input(url, nil))
			fails(t, b.CheckWrite(t.Context()), "access", "checked out", "bare")
			head, tree := checkout(t, b)
			fails(t, b.Push(t.Context(), head, commit(t, tree, files{"a": "2"})), "access", "checked out")
		}
	}
	head := publish(t, open(t, Options{Branch: "live"}, input(clone.Dir, nil)), files{"a": "2"})
	equal(t, "another branch", clone.Head(t, "live"), head.Commit)
	clone.Fsck(t)
}

func TestLocalUnusable(t *testing.T) {
	fails(t, fetchError(t, open(t, Options{}, input(t.TempDir(), nil))), "access", "git init --bare")
	modern := &lab.Repo{Dir: t.TempDir()}
	modern.Git(t, "init", "--quiet", "--bare", "--object-format=sha256")
	fails(t, fetchError(t, open(t, Options{}, input(modern.Dir, nil))), "access", "SHA-256")
}

func TestLocalLockOfAKilledPushIsCleared(t *testing.T) {
	s := newSite(t, lab.NewRepo(t), nil)
	b := s.open(t, "main")
	head := publish(t, b, files{"a": "1"})
	check(t, os.WriteFile(filepath.Join(s.Dir, "reverser-push"), []byte("refs/heads/main "+head.Commit+"\n"), 0o600))
	check(t, os.WriteFile(filepath.Join(s.Dir, "refs/heads/main.lock"), []byte(head.Commit+"\n"), 0o600))
	publish(t, b, files{"a": "2"})
	s.holds(t, "main", files{"a": "2"})
}
