package gitops

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reverser/reverser/store"
)

func (r *rig) object(name string) ObjectStatus {
	r.Helper()
	status, err := r.writer.Object(r.Context(), r.target.Key, store.Ref{Type: configMaps, Name: name})
	r.must(err)
	return status
}

func TestCommitsAreRememberedThroughALostAnswerAndARestart(t *testing.T) {
	r := newRig(t, nil)
	first := r.publish(by("alice"), r.data("cart", "a: x"), r.data("prices", "a: x")).Commit
	r.server.LoseNextPushAnswer()
	second := r.publish(by("bob"), r.data("cart", "a: z")).Commit

	r.server.SetDown(true)
	r.start()
	commits := r.awaitStatus(func(s Status) bool { return s.Problem != nil }).Commits
	if len(commits) != 2 || commits[0].ID != second || commits[0].Username != "bob" || commits[1].ID != first {
		t.Errorf("the recent commits are %+v", commits)
	}
	if cart := r.object("cart"); cart.Looked || cart.LastCommit.ID != second || !strings.HasSuffix(cart.File, "cart.yaml") {
		t.Errorf("cart is %+v", cart)
	}
	if prices := r.object("prices"); prices.LastCommit.Username != "alice" || prices.LastCommit.Evidence[0] != "exact" {
		t.Errorf("prices has %+v", prices.LastCommit)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	s, err := store.Open(store.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = s.Close() }()
	var log []loggedCommit
	add := func(key string, removed bool) {
		log = append(log, loggedCommit{Commit: Commit{ID: fmt.Sprint(len(log))}, Objects: []writtenObject{{Key: key, Removed: removed}}})
	}
	add("back", true)
	add("back", false)
	for i := range keptRemovals + 50 {
		add(fmt.Sprint("gone-", i), true)
	}
	l, err := loadLedger(s, "t", nil)
	if err == nil {
		err = l.settle(attempt{Commits: len(log), Log: log})
	}
	if recent := l.history.Recent; err != nil || len(recent) != listLimit || recent[0].ID != log[len(log)-1].ID {
		t.Fatalf("%v, with %d recent commits", err, len(recent))
	}
	for key, want := range map[string]bool{"back": true, "gone-49": false, "gone-50": true} {
		if _, found, err := read(s, lastCommits, "t", key); err != nil || found != want {
			t.Errorf("%s is remembered: %t, %v", key, found, err)
		}
	}
}

func TestDifferenceOfARefusal(t *testing.T) {
	for _, c := range []struct{ code, before, after, want string }{
		{codeSubstitution, `1`, `2`, "- 1\n+ 2\n"},
		{codeSubstitution, `null`, `{"name": "A", "value": "b"}`, "+ name: A\n+ value: b\n"},
		{codeSubstitution, `"a\nb\nc\n"`, `"a\nB\nc\n"`, "- b\n+ B\n"},
		{codeSubstitution, `"` + strings.Repeat("é", 300) + `"`, `null`, "- " + strings.Repeat("é", differenceWidth) + "…\n"},
		{codeSubstitution, `null`, `"` + strings.Repeat(`x\n`, differenceLines+3) + `"`, strings.Repeat("+ x\n", differenceLines) + "+ … and 3 more\n"},
		{codeEncrypted, `"old"`, `"new"`, ""},
	} {
		n := note{Refused: []refused{{Field: "data.a", Before: []byte(c.before), After: []byte(c.after), Cause: cause{Code: c.code}}}}
		if got := n.refusals(1)[0].Difference; got != c.want {
			t.Errorf("%.30s to %.30s: got %q, want %q", c.before, c.after, got, c.want)
		}
	}
}
