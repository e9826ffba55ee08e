package chaos

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reverser/reverser/internal/lab"
)

const (
	committer  = "GitOps Reverser"
	unresolved = "unknown (attribution unresolved)"
	foreigner  = "Frank Foreigner"
	// takenRefs keeps the commits that forced pushes took off the branch.
	takenRefs = "refs/taken"
)

// write is one request that the API server accepted.
type write struct {
	User, Object string
	// Value is what the user's key was set to. It is empty for a deletion.
	Value               string
	UID, Version, Event string
	At                  time.Time
	// Excuse is why the write may reach Git without its author, if it may.
	Excuse string
	// Rejected says that a hook has rejected an edit of this user's key in this object.
	Rejected bool
}

type save struct {
	Name, User, Message string
	Outcome, Commit     string
}

// foreignCommit added one file, with its path as its content.
type foreignCommit struct{ ID, File string }

// journal is all that the driver did.
type journal struct {
	Writes  []write
	Saves   []save
	Foreign []foreignCommit
}

type verdict struct {
	Violations []string
	// Commits are the appliance's on the branch. Credited counts the writes that show in them under their user.
	Commits, Credited int
	// AuthorsLost counts the writes that show without their user, by excuse.
	AuthorsLost map[string]int
	// ForcedAway counts the final values that are wrong in Git because a forced push undid their commit.
	ForcedAway int
	Outcomes   map[string]int
}

func fileOf(object string) string { return "shop/configmaps/" + object + ".yaml" }

// field is one user's key in one object.
type field struct{ object, user string }

// commit is what git says that a commit did.
type commit struct {
	id, author, subject, window string
	added, removed              map[field]string
	created, deleted            []string
}

var (
	patchLine = regexp.MustCompile(`^([+-])  (\w+): (w\d+)$`)
	fileLine  = regexp.MustCompile(`^(?:(.+):)?  (\w+): (w\d+)$`)
)

func readCommits(t lab.T, repo *lab.Repo, revisions ...string) (commits []commit) {
	out := repo.Git(t, slices.Concat([]string{
		"log", "--reverse", "--patch", "--unified=0", "--no-renames", "--format=%x00%H%x01%an%x01%s%x01%(trailers:key=Window-Id,valueonly)%x01",
	}, revisions, []string{"--"})...)
	for _, text := range strings.Split(out, "\x00")[1:] {
		parts := strings.SplitN(text, "\x01", 5)
		c := commit{id: parts[0], author: parts[1], subject: parts[2], window: strings.TrimSpace(parts[3]), added: map[field]string{}, removed: map[field]string{}}
		var object string
		for line := range strings.SplitSeq(parts[4], "\n") {
			switch match := patchLine.FindStringSubmatch(line); {
			case strings.HasPrefix(line, "diff --git "):
				object = objectOf(line)
			case strings.HasPrefix(line, "new file "):
				c.created = append(c.created, object)
			case strings.HasPrefix(line, "deleted file "):
				c.deleted = append(c.deleted, object)
			case match != nil && match[1] == "+":
				c.added[field{object, match[2]}] = match[3]
			case match != nil:
				c.removed[field{object, match[2]}] = match[3]
			}
		}
		commits = append(commits, c)
	}
	return commits
}

func objectOf(file string) string { return strings.TrimSuffix(path.Base(file), ".yaml") }

// checker compares the branch with the journal.
type checker struct {
	journal
	verdict
	// byValue gives the place in Writes of the write that set a value.
	byValue       map[string]int
	branch, taken []commit
	// branchAdded holds the values that the branch's commits have written.
	branchAdded map[string]bool
	// takenAdded and takenRemoved hold the values that commits, since forced away, had written and removed.
	takenAdded, takenRemoved map[string]bool
}

func check(t lab.T, repo *lab.Repo, j journal) verdict {
	c := &checker{
		journal: j, verdict: verdict{AuthorsLost: map[string]int{}, Outcomes: map[string]int{}},
		byValue: map[string]int{}, branchAdded: map[string]bool{}, takenAdded: map[string]bool{}, takenRemoved: map[string]bool{},
		branch: readCommits(t, repo, "main"), taken: readCommits(t, repo, "--glob="+takenRefs, "^main"),
	}
	for i, w := range j.Writes {
		c.byValue[w.Value] = i
	}
	for _, kept := range c.branch {
		for _, value := range kept.added {
			c.branchAdded[value] = true
		}
	}
	for _, taken := range c.taken {
		for _, value := range taken.added {
			c.takenAdded[value] = true
		}
		for _, value := range taken.removed {
			c.takenRemoved[value] = true
		}
	}
	// Matching every line keeps git from failing on a branch without values.
	c.checkFinalState(repo.Git(t, "grep", "-e", "", "main", "--"))
	c.checkHistory()
	c.checkForeign(repo.Files(t, "main"))
	c.checkSaves()
	return c.verdict
}

func (c *checker) violate(format string, args ...any) {
	c.Violations = append(c.Violations, fmt.Sprintf(format, args...))
}

func (c *checker) checkFinalState(lines string) {
	live, inGit := map[field]string{}, map[field]string{}
	for _, w := range c.Writes {
		if w.Value == "" {
			maps.DeleteFunc(live, func(f field, _ string) bool { return f.object == w.Object })
		} else {
			live[field{w.Object, w.User}] = w.Value
		}
	}
	for line := range strings.SplitSeq(lines, "\n") {
		if match := fileLine.FindStringSubmatch(line); match != nil {
			inGit[field{objectOf(match[1]), match[2]}] = match[3]
		}
	}
	for f, value := range live {
		switch {
		case inGit[f] == value:
		case c.takenAdded[value] || c.yielded(f, inGit[f]) || c.stranded(c.Writes[c.byValue[value]]):
			c.ForcedAway++
		default:
			c.violate("final state missing: %v is %s, and %q in Git%s", f, value, inGit[f], c.storyOf(f))
		}
	}
	for f, value := range inGit {
		switch {
		case live[f] != "":
		case c.takenRemoved[value] || c.removedInTaken(f):
			c.ForcedAway++
		default:
			c.violate("final state missing: %v is gone, and %s in Git", f, value)
		}
	}
}

// inGap is the excuse of a write that the appliance may only have found in a list.
const inGap = "watch could not replay"

// yielded says that a forced push took a value that was newer than Git's, or the whole object, and that
// every write since fell in a gap. What is found after a gap is written only over the state before it.
func (c *checker) yielded(f field, inGit string) bool {
	for i, w := range slices.Backward(c.Writes) {
		switch {
		case (field{w.Object, w.User}) != f:
		case w.Value == inGit:
			return false
		case c.takenAdded[w.Value]:
			return true
		case w.Excuse != inGap:
			return false
		case c.objectTaken(w.UID, c.Writes[:i]):
			return true
		}
	}
	return false
}

// objectTaken says that some of these writes to an object were committed, and that forced pushes left none.
func (c *checker) objectTaken(uid string, writes []write) (taken bool) {
	for _, w := range writes {
		if w.UID == uid && c.branchAdded[w.Value] {
			return false
		}
		taken = taken || w.UID == uid && c.takenAdded[w.Value]
	}
	return taken
}

// stranded says that a write may have been waiting as a refusal when a forced push took the commit that
// added its object's document. A retry brings no document back.
func (c *checker) stranded(w write) bool {
	return w.Rejected && slices.ContainsFunc(c.taken, func(taken commit) bool { return slices.Contains(taken.created, w.Object) })
}

// storyOf tells a field's writes, and which of them forced pushes took away.
func (c *checker) storyOf(f field) (story string) {
	for _, w := range c.Writes {
		if (field{w.Object, w.User}) == f {
			story += fmt.Sprintf("\n\t%+v, forced away: %t", w, c.takenAdded[w.Value])
		}
	}
	return story
}

// removedInTaken covers a value that one forced-away commit replaced and another then deleted.
func (c *checker) removedInTaken(f field) bool {
	return slices.ContainsFunc(c.taken, func(taken commit) bool { return slices.Contains(taken.deleted, f.object) })
}

func (c *checker) checkHistory() {
	windows, newest := map[string]bool{}, map[field]int{}
	for _, commit := range c.branch {
		if commit.author == foreigner {
			continue
		}
		c.Commits++
		// A sync that the remote rejected is pushed in parts, which share its id.
		if commit.author != committer && windows[commit.window] {
			c.violate("commit twice: %s repeats window %q", commit.id, commit.window)
		}
		windows[commit.window] = true
		for f, value := range commit.added {
			i, known := c.byValue[value]
			if !known || c.Writes[i].Object != f.object || c.Writes[i].User != f.user {
				c.violate("invented: %s sets %v to %s", commit.id, f, value)
				continue
			}
			if last, written := newest[f]; written && last >= i {
				c.violate("commit twice, or out of order: %s sets %v to %s after %s", commit.id, f, value, c.Writes[last].Value)
			}
			newest[f] = i
			c.checkAuthor(commit, c.Writes[i])
		}
		for _, object := range commit.deleted {
			c.checkDeletion(commit, object)
		}
		c.checkDroppedKeys(commit)
	}
}

// checkDroppedKeys is about files that stay. A key leaves one only if its object was deleted and created again.
func (c *checker) checkDroppedKeys(commit commit) {
	if commit.author == committer || commit.author == unresolved {
		return
	}
	for f, value := range commit.removed {
		deletes := func(w write) bool { return w.Object == f.object && w.Value == "" && w.User == commit.author }
		if commit.added[f] == "" && !slices.Contains(commit.deleted, f.object) && !slices.ContainsFunc(c.Writes[c.byValue[value]:], deletes) {
			c.violate("wrong author: %s by %s drops %v", commit.id, commit.author, f)
		}
	}
}

// checkDeletion looks among the deletions that came after the values which the file held.
func (c *checker) checkDeletion(commit commit, object string) {
	from := 0
	for f, value := range commit.removed {
		if f.object == object {
			from = max(from, c.byValue[value])
		}
	}
	deletions := slices.DeleteFunc(slices.Clone(c.Writes[from:]), func(w write) bool { return w.Object != object || w.Value != "" })
	if len(deletions) == 0 {
		c.violate("invented: %s deletes %s", commit.id, object)
		return
	}
	fits := slices.IndexFunc(deletions, func(w write) bool { return w.User == commit.author })
	if fits < 0 {
		fits = slices.IndexFunc(deletions, func(w write) bool { return w.Excuse != "" })
	}
	c.checkAuthor(commit, deletions[max(fits, 0)])
}

func (c *checker) checkAuthor(commit commit, w write) {
	switch {
	case commit.author == w.User:
		c.Credited++
	case commit.author != committer && commit.author != unresolved:
		c.violate("wrong author: %s by %s holds %+v", commit.id, commit.author, w)
	case commit.author == committer && (c.takenAdded[w.Value] || c.stranded(w)):
		c.AuthorsLost["restored after a forced push"]++
	case w.Excuse != "":
		c.AuthorsLost[w.Excuse]++
	default:
		c.violate("author lost: %s by %s holds %+v", commit.id, commit.author, w)
	}
}

func commitByID(commits []commit, id string) (commit, bool) {
	if i := slices.IndexFunc(commits, func(c commit) bool { return c.id == id }); i >= 0 {
		return commits[i], true
	}
	return commit{}, false
}

func (c *checker) checkForeign(files []string) {
	for _, foreign := range c.Foreign {
		_, taken := commitByID(c.taken, foreign.ID)
		_, kept := commitByID(c.branch, foreign.ID)
		if !taken && (!kept || !slices.Contains(files, foreign.File)) {
			c.violate("foreign commit lost: %+v", foreign)
		}
	}
}

func (c *checker) checkSaves() {
	all := slices.Concat(c.branch, c.taken)
	for _, s := range c.Saves {
		c.Outcomes[s.Outcome]++
		made, found := commitByID(all, s.Commit)
		switch {
		case s.Outcome == "":
			c.violate("save without an outcome: %+v", s)
		case s.Outcome == "Committed" && made.subject != s.Message, s.Outcome == "AlreadyCommitted" && !found:
			c.violate("save with a false outcome: %+v names %+v", s, made)
		}
		for _, commit := range c.branch {
			if commit.subject == s.Message && !slices.Contains([]string{s.User, committer, unresolved}, commit.author) {
				c.violate("save on another's work: %+v is on %s by %s", s, commit.id, commit.author)
			}
		}
	}
}
