package evidence

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/reverser/reverser/store"
)

func saw(version string) tweak {
	return func(f *store.Fact) { f.Stamp = &store.Stamp{UID: "u", PreviousVersion: version} }
}

func noOp(f *store.Fact)     { f.Stamp.Unchanged = true }
func otherUID(f *store.Fact) { f.Stamp.UID = "v" }

func TestStamps(t *testing.T) {
	type facts = []store.Fact
	alice, created := fact("alice", "patch", -5, 0, saw("9")), fact("alice", "create", -5, 0, saw(""))
	for _, tc := range []struct {
		name, want string
		change     func(*Case)
		facts      facts
	}{
		{"alone", "alice stamped", nil, facts{alice}},
		{"replayed", "alice stamped", replayed, facts{fact("alice", "patch", -60005, -60000, saw("9"))}},
		{"no-ops on both sides", "alice stamped", nil, facts{alice, fact("bob", "patch", -6, -1, saw("9"), noOp), fact("bob", "patch", -1, 2, saw("20"), noOp)}},
		{"a no-op alone", "", nil, facts{fact("bob", "patch", -5, 0, saw("9"), noOp)}},
		{"an older no-op alone", "", nil, facts{fact("bob", "patch", -5, 0, saw("8"), noOp)}},
		{"the next writer alone", "", nil, facts{fact("bob", "patch", 1, 5, saw("20"))}},
		{"a race", "", nil, facts{alice, fact("bob", "patch", -4, 3, saw("9"))}},
		{"the loser of the previous race", "", nil, facts{alice, fact("bob", "patch", -9, -1, saw("8"))}},
		{"a loser that ended just before", "", nil, facts{alice, fact("bob", "patch", -20, -9, saw("8")), fact("carol", "patch", -21, -15, saw("8"))}},
		{"an older write that was not journalled", "alice stamped", nil, facts{alice, fact("bob", "patch", -20, -9, saw("8"))}},
		{"a writer that read a stale version", "bob timed", nil, facts{fact("bob", "patch", -5, 0, saw("8"))}},
		{"a timeout alone", "", nil, facts{fact("bob", "patch", -5, 0, saw("9"), timeout)}},
		{"a timeout as a rival", "", nil, facts{alice, fact("bob", "patch", -900, -850, saw("9"), timeout)}},
		{"a rival without a stamp", "", nil, facts{alice, fact("bob", "patch", -4, 1)}},
		{"a generated name", "alice stamped", generated, facts{created, fact("bob", "create", -5, 0, nameless), fact("bob", "patch", 1, 3, saw("20"))}},
		{"an earlier object of that name", "", creation, facts{fact("bob", "create", -5, 0, saw(""), otherUID)}},
		{"an edit into a selector", "", creation, facts{created, fact("bob", "patch", 1, 3, saw("9"))}},
	} {
		c := newCase(tc.facts...)
		if tc.change != nil {
			tc.change(&c)
		}
		for range 2 {
			if got := describe(Judge(c)); got != tc.want {
				t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
			}
			slices.Reverse(c.Facts)
		}
	}
}

// Requests overlap at random and read a cache that lags, so many stamps name a version
// that their write did not start from.
func TestRacesAndStaleCachesMakeNoWrongAuthor(t *testing.T) {
	named, total := 0, 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var facts []store.Fact
		stored := []int{-10_000} // when each version came to be
		for i := range 20 {
			at := stored[i] + 1 + random.IntN([]int{4, 40, 4000}[random.IntN(3)])
			began := at - 1 - random.IntN(10)
			cached, read := began-random.IntN(10), 0
			for read < i && stored[read+1] <= cached {
				read++
			}
			facts = append(facts, fact(strconv.Itoa(i), "patch", began, at+random.IntN(4), saw(strconv.Itoa(100+read))))
			stored = append(stored, at)
		}
		var trail Trail
		for i := range facts {
			c := newCase(facts...)
			c.Seen, c.Trail = seen.Add(time.Duration(stored[i+1]+10)*ms), trail
			c.PreviousVersion, c.Version = strconv.Itoa(100+i), strconv.Itoa(101+i)
			v := Judge(c)
			if trail, total = v.Trail, total+1; v.Author == nil {
				continue
			}
			if named++; v.Author.Actor.Username != strconv.Itoa(i) {
				t.Fatalf("seed %d: change %d is by %s", seed, i, describe(v))
			}
		}
	}
	if named < total/5 {
		t.Errorf("only %d of %d changes have an author", named, total)
	}
}
