package lab

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// gitEnv keeps git from reading the machine's configuration, prompting or working in the background.
var gitEnv = []string{
	"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_ATTR_NOSYSTEM=1", "XDG_CONFIG_HOME=" + os.DevNull,
	"GIT_TERMINAL_PROMPT=0", "LC_ALL=C",
	"GIT_CONFIG_COUNT=2", "GIT_CONFIG_KEY_0=gc.auto", "GIT_CONFIG_VALUE_0=0", "GIT_CONFIG_KEY_1=maintenance.auto", "GIT_CONFIG_VALUE_1=false",
}

// GitCommand prepares the real git in a folder. Its commits are by Frank Foreigner.
func GitCommand(t T, dir string, args ...string) Command {
	t.Helper()
	return Command{Path: Program(t, "git"), Args: args, Dir: dir, Env: slices.Concat(gitEnv, []string{
		"GIT_AUTHOR_NAME=Frank Foreigner", "GIT_AUTHOR_EMAIL=frank@example.com",
		"GIT_COMMITTER_NAME=Frank Foreigner", "GIT_COMMITTER_EMAIL=frank@example.com",
	})}
}

// Repo is a bare repository, read and changed with the real git. Changes go
// straight into it, past any hook, outage or credential.
type Repo struct {
	Dir string
	// URL is how a client reaches the repository.
	URL string
}

// NewRepo makes an empty repository whose default branch is main and whose URL is file://.
func NewRepo(t T) *Repo {
	t.Helper()
	dir := filepath.Join(TempDir(t), "repo.git")
	return initRepo(t, dir, "file://"+dir)
}

func initRepo(t T, dir, url string) *Repo {
	t.Helper()
	must(t, os.MkdirAll(dir, 0o700))
	r := &Repo{Dir: dir, URL: url}
	r.Git(t, "init", "--quiet", "--bare", "--template=", "--initial-branch=main")
	r.Git(t, "config", "receive.fsckObjects", "true") // as the big hosts do
	return r
}

// Git runs git in the repository and returns its stdout.
func (r *Repo) Git(t T, args ...string) string {
	t.Helper()
	return r.feed(t, "", args...)
}

func (r *Repo) feed(t T, stdin string, args ...string) string {
	t.Helper()
	cmd := GitCommand(t, r.Dir, args...)
	cmd.Stdin = stdin
	out, err := cmd.Output()
	must(t, err)
	return out
}

// Head returns the id of a branch's last commit, or "" if there is no such branch.
func (r *Repo) Head(t T, branch string) string {
	t.Helper()
	for line := range strings.Lines(r.Git(t, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads/"+branch)) {
		if id, ok := strings.CutSuffix(line, " refs/heads/"+branch+"\n"); ok {
			return id
		}
	}
	return ""
}

// Change is someone else's commit.
type Change struct {
	// Branch is main by default. It is created if need be.
	Branch  string
	Message string
	// Files maps paths to their new content, and Symlinks to their targets.
	Files, Symlinks map[string]string
	// Remove lists files and folders.
	Remove []string
}

// Commit adds files to a branch as someone else, and returns the commit's id.
func (r *Repo) Commit(t T, branch, message string, files map[string]string) string {
	t.Helper()
	return r.Apply(t, Change{Branch: branch, Message: message, Files: files})
}

// Apply makes a commit and returns its id. If a push gets in first, it goes on top of that.
func (r *Repo) Apply(t T, c Change) string {
	t.Helper()
	c.Branch = cmp.Or(c.Branch, "main")
	for {
		if id, made := r.applyOn(t, r.Head(t, c.Branch), c); made {
			return id
		}
	}
}

// Rewrite commits what edit makes of a file on main, and says whether there is such a file.
// If a push gets in first, edit is called again, so the commit undoes nothing of that push.
func (r *Repo) Rewrite(t T, message, path string, edit func(content string) string) (found bool) {
	t.Helper()
	for {
		parent := r.Head(t, "main")
		content, found := r.Show(t, parent, path)
		if !found {
			return false
		}
		if _, made := r.applyOn(t, parent, Change{Branch: "main", Message: message, Files: map[string]string{path: edit(content)}}); made {
			return true
		}
	}
}

// applyOn makes no commit if the branch has moved on from parent.
func (r *Repo) applyOn(t T, parent string, c Change) (id string, made bool) {
	t.Helper()
	message := cmp.Or(c.Message, "Change files") + "\n"
	var script strings.Builder
	fmt.Fprintf(&script, "commit refs/heads/%s\nmark :1\ncommitter Frank Foreigner <frank@example.com> %d +0000\ndata %d\n%s",
		c.Branch, time.Now().Unix(), len(message), message)
	if parent != "" {
		fmt.Fprintf(&script, "from %s\n", parent)
	}
	for _, path := range c.Remove {
		fmt.Fprintf(&script, "D %s\n", quotePath(path))
	}
	for mode, files := range map[string]map[string]string{"100644": c.Files, "120000": c.Symlinks} {
		for _, path := range slices.Sorted(maps.Keys(files)) {
			fmt.Fprintf(&script, "M %s inline %s\ndata %d\n%s\n", mode, quotePath(path), len(files[path]), files[path])
		}
	}
	cmd := GitCommand(t, r.Dir, "fast-import", "--quiet")
	cmd.Stdin = script.String() + "\nget-mark :1\n"
	id, err := cmd.Output()
	if err != nil && r.Head(t, c.Branch) != parent {
		return "", false
	}
	must(t, err)
	return strings.TrimSpace(id), true
}

func quotePath(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(path) + `"`
}

// ForcePush points a branch at any revision, such as "main~2".
func (r *Repo) ForcePush(t T, branch, revision string) {
	t.Helper()
	r.Git(t, "update-ref", "refs/heads/"+branch, revision)
}

// Show returns a file's content at a revision, and whether it is there.
func (r *Repo) Show(t T, revision, path string) (content string, found bool) {
	t.Helper()
	header, content, _ := strings.Cut(r.feed(t, revision+":"+path+"\n", "cat-file", "--batch=%(objecttype)"), "\n")
	if header != "blob" {
		return "", false
	}
	return strings.TrimSuffix(content, "\n"), true
}

func (r *Repo) has(t T, revision string) bool {
	t.Helper()
	return r.feed(t, revision+"\n", "cat-file", "--batch-check=%(objecttype)") == "commit\n"
}

// Files lists every path at a revision, and none if there is no such revision.
func (r *Repo) Files(t T, revision string) []string {
	t.Helper()
	if !r.has(t, revision) {
		return nil
	}
	return strings.FieldsFunc(r.Git(t, "ls-tree", "-r", "-z", "--name-only", revision), func(c rune) bool { return c == 0 })
}

// Commit is an entry of the log, as git reads it.
type Commit struct {
	ID                        string
	Author, AuthorEmail       string
	Committer, CommitterEmail string
	AuthorDate                time.Time
	// Message is whole, subject and trailers included.
	Subject, Message string
	Trailers         map[string][]string
	// Files lists the paths that changed.
	Files []string
}

// Log returns a revision's history, oldest first, and none if there is no such revision.
func (r *Repo) Log(t T, revision string) []Commit {
	t.Helper()
	if !r.has(t, revision) {
		return nil
	}
	const format = "--format=%x00%H%x00%an%x00%ae%x00%cn%x00%ce%x00%aI%x00%s%x00%B%x00%(trailers:only,unfold)%x00"
	out := r.Git(t, "-c", "core.quotePath=false", "log", "--reverse", "--name-only", "--no-renames", format, revision, "--")
	var log []Commit
	for f := range slices.Chunk(strings.Split(out, "\x00")[1:], 10) {
		date, err := time.Parse(time.RFC3339, f[5])
		must(t, err)
		commit := Commit{
			ID: f[0], Author: f[1], AuthorEmail: f[2], Committer: f[3], CommitterEmail: f[4], AuthorDate: date,
			Subject: f[6], Message: f[7], Trailers: map[string][]string{},
			Files: strings.FieldsFunc(f[9], func(c rune) bool { return c == '\n' }),
		}
		for line := range strings.Lines(f[8]) {
			key, value, _ := strings.Cut(line, ":")
			commit.Trailers[key] = append(commit.Trailers[key], strings.TrimSpace(value))
		}
		log = append(log, commit)
	}
	return log
}

// Diff returns a commit's patch, without lines of context.
func (r *Repo) Diff(t T, revision string) string {
	t.Helper()
	return r.Git(t, "show", "--format=", "--unified=0", "--no-renames", revision, "--")
}

// Fsck fails unless git fsck --strict passes.
func (r *Repo) Fsck(t T) {
	t.Helper()
	r.Git(t, "fsck", "--strict", "--no-dangling")
}

// SetHook makes a shell script one of the repository's hooks, such as
// "pre-receive". An empty script does nothing.
func (r *Repo) SetHook(t T, name, script string) {
	t.Helper()
	writeFile(t, filepath.Join(r.Dir, "hooks", name), []byte("#!/bin/sh\n"+script+"\n"), 0o700)
}
