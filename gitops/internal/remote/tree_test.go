package remote

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/reverser/reverser/internal/lab"
)

func feed(t testing.TB, repo *lab.Repo, stdin string, args ...string) string {
	t.Helper()
	cmd := lab.GitCommand(t, repo.Dir, args...)
	cmd.Stdin = stdin
	out, err := cmd.Output()
	check(t, err)
	return strings.TrimSpace(out)
}

func contents(t *testing.T, tree *Tree) files {
	all := files{}
	check(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[name] = read(t, tree, name)
		} else if children, _ := tree.ReadDir(name); len(children) == 0 && name != "." {
			t.Errorf("%s is an empty directory", name)
		}
		return err
	}))
	return all
}

// randomEdit makes one edit to both the tree and the model, if the model allows it.
func randomEdit(t *testing.T, r *rand.Rand, tree *Tree, model files) {
	// Names around the slash in byte order, and long ones so that small folders get deltas.
	names := []string{"a", "a.b", "a-", "a0", "é"}
	for i := range 10 {
		names = append(names, fmt.Sprint(i, strings.Repeat("x", 250)))
	}
	name := names[r.IntN(len(names))]
	for range r.IntN(3) {
		name = names[r.IntN(3)] + "/" + name
	}
	existing := slices.Sorted(maps.Keys(model))
	if len(existing) > 0 && r.IntN(4) == 0 {
		victim := existing[r.IntN(len(existing))]
		for _, name := range existing {
			if name == victim || (len(victim)%7 == 0 && strings.HasPrefix(name, path.Dir(victim)+"/")) {
				check(t, tree.Remove(name))
				delete(model, name)
			}
		}
		return
	}
	text := strings.Repeat("filler\n", r.IntN(2)*(400+r.IntN(3))) + fmt.Sprint(r.IntN(3))
	err := tree.WriteFile(name, []byte(text))
	blocked := slices.ContainsFunc(existing, func(other string) bool {
		return strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/")
	})
	equal(t, "refusal of "+name, errors.Is(err, ErrUnsafePath), blocked)
	if !blocked {
		check(t, err)
		model[name] = text
	}
}

// TestTreeAgainstGit gives the same random states to a Tree and to git
// fast-import, and expects the very same commit ids.
func TestTreeAgainstGit(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(seed, 1))
			_, s := httpSite(t)
			b := s.open(t, "main")
			b.growth = growth{bytes: 20 << 10, objects: 1000}
			head, tree := checkout(t, b)
			model := files{}
			var script strings.Builder
			for range 200 {
				before, parent := maps.Clone(model), tree.Head()
				for range 1 + r.IntN(6) {
					randomEdit(t, r, tree, model)
				}
				equal(t, "files agree", maps.Equal(contents(t, tree), model), true)
				id := commit(t, tree, nil)
				equal(t, "no commit", id == "", maps.Equal(before, model))
				if id == "" {
					continue
				}
				changed, err := b.Changed(parent, id)
				check(t, err)
				equal(t, "changed", fmt.Sprint(changed), fmt.Sprint(difference(before, model)))
				fmt.Fprintf(&script, "commit refs/heads/model\ncommitter %s\ndata 7\nChange\ndeleteall\n", alice.ident())
				for name, text := range model {
					fmt.Fprintf(&script, "M 100644 inline %s\ndata %d\n%s\n", name, len(text), text)
				}
				switch r.IntN(40) {
				case 0, 1:
					head = push(t, b, head, id)
				case 2:
					tree, err = b.Tree(id)
					check(t, err)
				}
			}
			push(t, b, head, tree.Head())
			s.Fsck(t)
			reference := lab.NewRepo(t)
			feed(t, reference, script.String(), "fast-import", "--quiet")
			equal(t, "tip", s.Head(t, "main"), reference.Head(t, "model"))

			s.Git(t, "repack", "-adq")
			_, fresh := checkout(t, s.open(t, "main"))
			equal(t, "fetched files agree", maps.Equal(contents(t, fresh), model), true)
		})
	}
}

func difference(a, b files) []string {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(name string) bool { return a[name] == b[name] })
}

func TestTreeIsAFileSystem(t *testing.T) {
	s := newSite(t, lab.NewRepo(t), nil)
	s.Commit(t, "main", "Start", files{"a/b/c": "1", "a.b": "2", "gone/x": "3"})
	_, tree := checkout(t, s.open(t, "main"))
	check(t, tree.WriteFile("new/d", []byte("4")))
	check(t, tree.Remove("gone/x"))
	check(t, fstest.TestFS(tree, "a/b/c", "a.b", "new/d"))
	equal(t, "removing twice", errors.Is(tree.Remove("gone/x"), fs.ErrNotExist), true)
}

func TestModesLinksAndUnsafePaths(t *testing.T) {
	_, s := httpSite(t)
	feed(t, s.Repo, "commit refs/heads/main\ncommitter "+alice.ident()+"\ndata 0\n"+
		"M 100755 inline run.sh\ndata 1\n1\nM 120000 inline link\ndata 3\ndir\nM 100644 inline dir/f\ndata 1\n1\n"+
		"M 160000 "+strings.Repeat("1", 40)+" module\nM 100644 inline \"latin\\351\"\ndata 1\n1\n", "fast-import", "--quiet")
	b := s.open(t, "main")
	head, tree := checkout(t, b)
	for name, want := range map[string]fs.FileMode{"link": fs.ModeSymlink, "module": fs.ModeIrregular, "dir": fs.ModeDir, "run.sh": 0} {
		info, err := tree.Stat(name)
		check(t, err)
		equal(t, name, info.Mode().Type(), want)
	}
	equal(t, "a name that is not UTF-8", read(t, tree, "latin\xe9"), "1")
	for _, name := range []string{"link", "link/f", "module", "dir/../run.sh"} {
		if _, err := tree.ReadFile(name); err == nil {
			t.Errorf("%s can be read", name)
		}
	}
	for _, name := range []string{
		"link", "link/f", "module", "module/f", "dir", "run.sh/f", "", ".", "/abs", "a//b", "a/", "..", "../x", "new/../x", `..\x`,
		".git", ".git/config", "new/.GIT/x", ".git./x", ".git /x", "GIT~1/x", ".g\u200cit/x", "\ufeff.git/x", ".git::$INDEX_ALLOCATION/x",
		`a\.git\x`, ".gitmodules", "gitmod~1", ".gitattributes/x", "a\x00b", strings.Repeat("n", 256),
	} {
		if err := tree.WriteFile(name, []byte("x")); !errors.Is(err, ErrUnsafePath) {
			t.Errorf("write %q: %v", name, err)
		}
		if err := tree.Remove(name); !errors.Is(err, ErrUnsafePath) {
			t.Errorf("remove %q: %v", name, err)
		}
	}
	equal(t, "commit after refusals", commit(t, tree, nil), "")

	push(t, b, head, commit(t, tree, files{"run.sh": "2", ".github/x": "1", "system:a b..c": "1"}))
	equal(t, "modes", s.Git(t, "ls-tree", "--format=%(objectmode)", "main", "link", "module", "run.sh"), "120000\n160000\n100755\n")
}

func TestOddTreeIsRepairedWhenEdited(t *testing.T) {
	repo := lab.NewRepo(t) // whose first commit no fsck accepts
	blob, err := parseID(feed(t, repo, "1", "hash-object", "-w", "--stdin"))
	check(t, err)
	raw := "100664 z\x00" + string(blob[:]) + "100644 a\x00" + string(blob[:])
	odd := feed(t, repo, raw, "hash-object", "-w", "-t", "tree", "--literally", "--stdin")
	repo.ForcePush(t, "main", feed(t, repo, "Odd", "commit-tree", odd))
	publish(t, open(t, Options{}, input(repo.URL, nil)), files{"a": "2", "m": "3"})
	equal(t, "tree", repo.Git(t, "ls-tree", "--format=%(objectmode) %(path)", "main"), "100644 a\n100644 m\n100644 z\n")
}

func TestAbandonedCommitsAreLetGo(t *testing.T) {
	s := newSite(t, lab.NewRepo(t), nil)
	b := s.open(t, "main")
	var tips []string
	var tree *Tree
	for i := range 3 * keptAuthors {
		_, tree = checkout(t, b)
		tips = append(tips, commit(t, tree, files{"a": fmt.Sprint(i)}))
	}
	equal(t, "commits in memory", len(b.objects.unpushed.order), keptAuthors)
	equal(t, "old commit is unknown", errors.Is(b.Push(t.Context(), Head{}, tips[0]), ErrUnknownCommit), true)
	push(t, b, Head{}, tree.Head())
}
