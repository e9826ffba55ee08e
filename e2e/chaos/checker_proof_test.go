package chaos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/lab"
)

// step is a forged commit. Without data, it deletes the file.
type step struct{ author, window, data string }

// forge returns a repository with a foreigner's note, and then the steps.
func forge(t *testing.T, steps []step) (repo *lab.Repo, note string) {
	repo = lab.NewRepo(t)
	note = repo.Commit(t, "main", "Add a note", map[string]string{"note": "note\n"})
	stream := lab.GitCommand(t, repo.Dir, "fast-import", "--quiet")
	for i, s := range steps {
		stream.Stdin += fmt.Sprintf("commit refs/heads/main\ncommitter %s <a@example.com> 1 +0000\ndata <<END\nStep %s\n\nWindow-Id: %[2]s\nEND\n", s.author, s.window)
		if i == 0 {
			stream.Stdin += "from " + note + "\n"
		}
		if stream.Stdin += "D " + fileOf("cart") + "\n"; s.data != "" {
			stream.Stdin += "M 100644 inline " + fileOf("cart") + "\ndata <<END\ndata:\n" + s.data + "END\n"
		}
	}
	_, err := stream.Output()
	must(t, err)
	return repo, note
}

func TestTheCheckerExcusesOnlyAGapOrARefusalAfterAForcedPush(t *testing.T) {
	t.Parallel()
	steps := []step{{"alice", "1", "  alice: w0\n"}, {"alice", "2", "  alice: w1\n"}}
	for name, c := range map[string]struct {
		// taken is how many of the steps are forced away. The user's write, which follows them, is not in Git.
		taken        int
		user, excuse string
		rejected     bool
		violations   int
	}{
		"the value before a gap":     {1, "alice", inGap, false, 0},
		"the document before a gap":  {2, "bob", inGap, false, 0},
		"another value before a gap": {1, "bob", inGap, false, 1},
		"the value, and no gap":      {1, "alice", "", false, 1},
		"the document, and no gap":   {2, "bob", "", false, 1},
		"the document of a refusal":  {2, "bob", "", true, 0},
		"the value before a refusal": {1, "alice", "", true, 1},
	} {
		t.Run(name, func(t *testing.T) {
			repo, _ := forge(t, steps)
			repo.Git(t, "update-ref", takenRefs+"/1", "main")
			repo.ForcePush(t, "main", fmt.Sprint("main~", c.taken))
			got := check(t, repo, journal{Writes: []write{
				{User: "alice", Object: "cart", Value: "w0"}, {User: "alice", Object: "cart", Value: "w1"}, {User: c.user, Object: "cart", Value: "w2", Excuse: c.excuse, Rejected: c.rejected},
			}}).Violations
			if len(got) != c.violations {
				t.Errorf("want %d violations, got %q", c.violations, got)
			}
		})
	}
}

func TestOnlyARejectionExcusesAnObjectThatPeopleShare(t *testing.T) {
	t.Parallel()
	const creation, removal = `edit="configmaps/cart: the remote rejected the push`, `edit="configmaps/cart: shop/cart.yaml:1: the remote rejected the push`
	for name, c := range map[string]struct {
		logs string
		// Bob deletes the first object. These create the second, and edit it.
		creator, editor string
		excused         bool
	}{
		"no rejection":                  {"", "alice", "carol", false},
		"a field's rejection":           {strings.Replace(removal, "cart:", "cart data.a:", 1), "alice", "carol", false},
		"one person's creation":         {creation, "alice", "alice", false},
		"two people's creation":         {creation, "alice", "carol", true},
		"a creation by the deleter":     {removal, "bob", "carol", false},
		"a creation by a second person": {removal, "alice", "alice", true},
	} {
		writes := []write{{User: "bob", Object: "cart", UID: "1"}, {User: c.creator, Object: "cart", UID: "2"}, {User: c.editor, Object: "cart", UID: "2"}}
		if got := sharedObjects(c.logs, writes); got["1"] != "" || (got["2"] != "") != c.excused {
			t.Errorf("%s: the excuses are %q", name, got)
		}
	}
}

// TestTheCheckerCanFail forges a history for each thing that must never happen.
func TestTheCheckerCanFail(t *testing.T) {
	t.Parallel()
	create, edit := step{"alice", "1", "  alice: w0\n"}, step{"bob", "2", "  alice: w0\n  bob: w1\n"}
	deletion := write{User: "carol", Object: "cart"}
	remake := func(user string) func(*journal) {
		return func(j *journal) {
			j.Writes = append(j.Writes, deletion, write{User: user, Object: "cart", Value: "w2"})
		}
	}
	for name, c := range map[string]struct {
		steps  []step
		change func(*journal)
		want   string
	}{
		"all is well":       {[]step{create, edit}, nil, ""},
		"a lost write":      {[]step{create}, nil, "final state missing"},
		"lost in a gap":     {[]step{create}, func(j *journal) { j.Writes[1].Excuse = inGap }, "final state missing"},
		"a lost deletion":   {[]step{create, edit}, func(j *journal) { j.Writes = append(j.Writes, deletion) }, "final state missing"},
		"a replayed write":  {[]step{create, edit, {"alice", "3", create.data}, {"bob", "4", edit.data}}, nil, "commit twice"},
		"a replayed window": {[]step{create, {"bob", "1", edit.data}}, nil, "commit twice"},
		"another's edit":    {[]step{{"bob", "2", edit.data}}, nil, "wrong author"},
		"a wrong deleter":   {[]step{create, edit, {"bob", "3", ""}}, func(j *journal) { j.Writes = append(j.Writes, deletion) }, "wrong author"},
		"a replaced object": {[]step{create, edit, {"carol", "3", "  carol: w2\n"}}, remake("carol"), ""},
		"another's removal": {[]step{create, edit, {"bob", "3", "  bob: w2\n"}}, remake("bob"), "wrong author"},
		"a lost author":     {[]step{create, {unresolved, "2", edit.data}}, nil, "author lost"},
		"an excused author": {[]step{create, {unresolved, "2", edit.data}}, func(j *journal) { j.Writes[1].Excuse = "no audit" }, ""},
		"an excused, wrong": {[]step{create, {"carol", "2", edit.data}}, func(j *journal) { j.Writes[1].Excuse = "no audit" }, "wrong author"},
		"a foreign commit":  {[]step{create, edit}, func(j *journal) { j.Foreign[0].ID = "gone" }, "foreign commit lost"},
		"a foreign file":    {[]step{create, edit}, func(j *journal) { j.Foreign[0].File = "gone" }, "foreign commit lost"},
		"an open save":      {[]step{create, edit}, func(j *journal) { j.Saves = []save{{Message: "Mine"}} }, "without an outcome"},
		"a false save":      {[]step{create, edit}, func(j *journal) { j.Saves = []save{{Message: "Mine", Outcome: "Committed"}} }, "false outcome"},
		"a stolen window":   {[]step{create, edit}, func(j *journal) { j.Saves = []save{{User: "bob", Message: "Step 1", Outcome: "AlreadyPresent"}} }, "another's work"},
	} {
		t.Run(name, func(t *testing.T) {
			repo, note := forge(t, c.steps)
			j := journal{
				Writes:  []write{{User: "alice", Object: "cart", Value: "w0"}, {User: "bob", Object: "cart", Value: "w1"}},
				Foreign: []foreignCommit{{note, "note"}},
			}
			if c.change != nil {
				c.change(&j)
			}
			got := strings.Join(check(t, repo, j).Violations, "\n")
			if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
				t.Errorf("want %q, got %q", c.want, got)
			}
		})
	}
}
