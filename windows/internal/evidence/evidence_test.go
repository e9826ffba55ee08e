package evidence

import (
	"slices"
	"testing"
	"time"

	"github.com/reverser/reverser/store"
)

const ms = time.Millisecond

var seen = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

type tweak = func(*store.Fact)

// fact is a request between two times, in milliseconds from when the change was seen.
func fact(user, verb string, began, ended int, tweaks ...tweak) store.Fact {
	f := store.Fact{
		Type: "configmaps", Name: "cart", Verb: verb, Code: 200, Actor: store.Actor{Username: user},
		Began: seen.Add(time.Duration(began) * ms), Ended: seen.Add(time.Duration(ended) * ms),
	}
	for _, t := range tweaks {
		t(&f)
	}
	return f
}

func body(f *store.Fact)     { f.UID, f.Version = "u", "20" }
func byUID(f *store.Fact)    { f.UID = "u" }
func timeout(f *store.Fact)  { f.Code = 504 }
func status(f *store.Fact)   { f.Subresource = "status" }
func maybeDry(f *store.Fact) { f.MaybeDryRun = true }
func nameless(f *store.Fact) { f.Name = "" }

func from(version string) tweak { return func(f *store.Fact) { f.RequestVersion = version } }

func selecting(labels, fields string) tweak {
	return func(f *store.Fact) {
		f.Name, f.Collection = "", &store.Collection{LabelSelector: labels, FieldSelector: fields}
	}
}

func replayed(c *Case)  { c.Origin = store.Replayed }
func removal(c *Case)   { c.Op = store.Delete }
func labelEdit(c *Case) { c.MetadataOnly = true }
func creation(c *Case)  { c.Op, c.PreviousVersion = store.Create, "" }
func generated(c *Case) { creation(c); c.GenerateName = "ca" }

func newCase(facts ...store.Fact) Case {
	return Case{
		Change: Change{
			Object: store.Ref{Name: "cart"}, Op: store.Update, Origin: store.Watched, Seen: seen,
			UID: "u", Version: "20", PreviousVersion: "9", Labels: map[string]string{"app": "shop"},
		},
		Facts: facts, Clock: Clock{Skew: 100 * ms, Reach: MinReach},
	}
}

func describe(v Verdict) string {
	switch {
	case v.Author == nil:
		return ""
	case v.Proven:
		return v.Author.Actor.Username + " proven"
	default:
		return v.Author.Actor.Username + " " + string(v.Kind)
	}
}

func TestJudge(t *testing.T) {
	type facts = []store.Fact
	for _, tc := range []struct {
		name, want string
		change     func(*Case)
		facts      facts
	}{
		{"an update from an older version", "alice proven", nil, facts{fact("alice", "update", -5, 0, body, from("9")), fact("bob", "patch", -6, -1, body), fact("carol", "patch", -5, 0, timeout)}},
		{"an update from the same version", "", nil, facts{fact("bob", "update", -5, 0, body, from("20"))}},
		{"an unconditional update", "bob exact", nil, facts{fact("bob", "update", -5, 0, body, from("0"))}},
		{"a no-op that began after the writer ended", "alice exact", nil, facts{fact("alice", "patch", -5, 0, body), fact("bob", "patch", 1, 3, body)}},
		{"a no-op that overlaps the writer", "", nil, facts{fact("alice", "patch", -5, 2, body), fact("bob", "patch", 1, 3, body)}},
		{"a lone no-op after the change was seen", "", nil, facts{fact("bob", "patch", 101, 105, body)}},
		{"another object's uid", "", nil, facts{fact("bob", "patch", -5, 0, body, func(f *store.Fact) { f.UID = "v" })}},
		{"one user, directly and impersonated", "", nil, facts{fact("bob", "patch", -5, 0, body), fact("bob", "patch", -4, 0, body, func(f *store.Fact) { f.Actor.ImpersonatedBy = "root" })}},
		{"a timeout alone", "", nil, facts{fact("alice", "patch", -5, 0, timeout)}},
		{"a timeout before a possible no-op", "", nil, facts{fact("alice", "patch", -9, -6, timeout), fact("bob", "patch", -5, 0, body)}},
		{"a timeout after the writer", "bob exact", nil, facts{fact("bob", "patch", -5, 0, body), fact("alice", "patch", 1, 6, timeout)}},
		{"an old timeout before a replayed change", "", replayed, facts{fact("alice", "patch", -90000, -60000, timeout), fact("bob", "patch", -5, 0, body)}},
		{"a truncated rival", "", nil, facts{fact("alice", "patch", -9, -6), fact("bob", "patch", -5, 0, body)}},
		{"a status write with the version", "", labelEdit, facts{fact("robot", "update", -5, 0, body, status, from("9"))}},
		{"a no-op status write", "alice exact", nil, facts{fact("alice", "patch", -5, 2, body), fact("robot", "patch", 1, 3, body, status)}},
		{"a replayed patch", "alice exact", replayed, facts{fact("alice", "patch", -90000, -89990, body)}},
		{"a replayed patch by another tool", "", func(c *Case) { replayed(c); c.Manager = "helm" }, facts{fact("bob", "patch", -5, 0, body, func(f *store.Fact) { f.Manager = "kubectl" })}},
		{"facts known to be missing", "", func(c *Case) { c.Incomplete = true }, facts{fact("bob", "patch", -5, 0, body)}},

		{"one request", "alice timed", nil, facts{fact("alice", "patch", -5, 0)}},
		{"one long request", "alice timed", nil, facts{fact("alice", "patch", -9000, 500)}},
		{"one request, replayed", "", replayed, facts{fact("alice", "patch", -5, 0)}},
		{"one request, with broken clocks", "", func(c *Case) { c.Clock.Broken = true }, facts{fact("alice", "patch", -5, 0)}},
		{"one request, long before", "", nil, facts{fact("alice", "patch", -1005, -1000)}},
		{"a watch that stalled", "", nil, facts{fact("alice", "patch", -1505, -1500), fact("bob", "patch", -5, 0)}},
		{"a rival within the skew", "", nil, facts{fact("alice", "patch", -5, 0), fact("bob", "patch", 90, 95)}},
		{"an update from this version", "alice timed", nil, facts{fact("alice", "patch", -5, 0), fact("bob", "update", 5, 9, from("20"))}},
		{"a status write beside an edit", "alice timed", nil, facts{fact("alice", "patch", -5, 0), fact("robot", "patch", 1, 3, status)}},
		{"a status write beside a label edit", "", labelEdit, facts{fact("alice", "patch", -5, 0), fact("robot", "patch", 1, 3, status)}},
		{"one request for two changes", "", func(c *Case) { c.Followers = []time.Time{seen.Add(50 * ms)} }, facts{fact("bob", "patch", 45, 50)}},
		{"the late fact of the previous change", "", func(c *Case) { c.Trail.Blind = seen.Add(-500 * ms) }, facts{fact("bob", "patch", -505, -500)}},
		{"a creation and a quick edit", "alice timed", creation, facts{fact("alice", "create", -5, 0), fact("bob", "patch", 5, 9)}},
		{"a creation and an edit into the selector", "", creation, facts{fact("alice", "create", -605, -600), fact("bob", "patch", -5, 0)}},
		{"generated names a second apart", "bob timed", generated, facts{fact("alice", "create", -1005, -1000, nameless), fact("bob", "create", -5, 0, nameless)}},
		{"generated names at once", "", generated, facts{fact("alice", "create", -9, -6, nameless), fact("bob", "create", -5, 0, nameless)}},
		{"a generated name beside a chosen one", "", creation, facts{fact("alice", "create", -5, 0, nameless)}},

		{"the last editor", "", removal, facts{fact("alice", "patch", -5, 0, body)}},
		{"a repeated deletion", "alice deletion", removal, facts{fact("alice", "delete", -5, 0, byUID), fact("bob", "delete", 1, 5, byUID)}},
		{"a repeated deletion, or a dry run before", "", removal, facts{fact("alice", "delete", -5, 0, byUID, maybeDry), fact("bob", "delete", 1, 5, byUID, maybeDry)}},
		{"a dry run long before", "bob deletion", removal, facts{fact("alice", "delete", -9005, -9000, byUID, maybeDry), fact("bob", "delete", -5, 0, byUID, maybeDry)}},
		{"only a dry run long before", "", removal, facts{fact("alice", "delete", -9005, -9000, byUID, maybeDry)}},
		{"a deletion that timed out", "", removal, facts{fact("alice", "delete", -9, -6, timeout), fact("bob", "delete", -5, 0, byUID)}},
		{"a deletion by name", "bob timed", removal, facts{fact("bob", "delete", -5, 0, maybeDry)}},
		{"a replayed deletion by name", "", func(c *Case) { removal(c); replayed(c) }, facts{fact("bob", "delete", -5, 0, maybeDry)}},
		{"a selector that matches", "bob deletion", removal, facts{fact("bob", "deletecollection", -5, 5, selecting("app in (shop)", "metadata.name!=other"))}},
		{"a selector of other labels", "", removal, facts{fact("bob", "deletecollection", -5, 5, selecting("app=blog", ""))}},
		{"a selector of another name", "", removal, facts{fact("bob", "deletecollection", -5, 5, selecting("", "metadata.name=other"))}},
		{"a selector that cannot be judged", "", removal, facts{fact("bob", "deletecollection", -5, 5, selecting("", "type=Opaque")), fact("alice", "delete", -4, 0, byUID)}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newCase(tc.facts...)
			if tc.change != nil {
				tc.change(&c)
			}
			for range 2 {
				if got := describe(Judge(c)); got != tc.want {
					t.Errorf("got %q, want %q", got, tc.want)
				}
				slices.Reverse(c.Facts)
			}
		})
	}
}

// Three people take turns, a second apart, while every event is seen late by the same amount.
func TestALateWatchMakesNoWrongAuthor(t *testing.T) {
	users := []string{"alice", "bob", "carol"}
	var facts []store.Fact
	for i := range 12 {
		facts = append(facts, fact(users[i%3], "patch", i*1000-5, i*1000))
	}
	for late := time.Duration(0); late <= MinReach; late += 50 * ms {
		var trail Trail
		for i, f := range facts {
			c := newCase(facts...)
			c.Seen, c.Trail = f.Ended.Add(late), trail
			v := Judge(c)
			if got := describe(v); got != users[i%3]+" timed" && (got != "" || late <= tardy) {
				t.Fatalf("seen %s late, change %d is by %q", late, i, got)
			}
			trail = v.Trail
		}
	}
}

func TestCompareVersions(t *testing.T) {
	if order, ok := CompareVersions("99", "100000000000000000000000"); !ok || order >= 0 {
		t.Errorf("got %d, %v", order, ok)
	}
	for _, other := range []string{"", "1a1", "-1"} {
		if _, ok := CompareVersions("5", other); ok {
			t.Errorf("%q has an order", other)
		}
	}
}
