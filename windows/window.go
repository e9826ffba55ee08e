package windows

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/windows/internal/evidence"
)

// A target's windows.
const (
	progresses store.Table[progress] = "windows/progress"
	// openWindows is keyed by number, and members by their window's number and their position.
	openWindows store.Table[window] = "windows/open"
	members     store.Table[member] = "windows/members"
)

// The size caps. A sync gets large ones, so that a first sync is one commit or a few.
const (
	maxChanges     = 1000
	maxBytes       = 8 << 20
	maxSyncChanges = 10000
	maxSyncBytes   = 32 << 20
)

type progress struct {
	// Cursor is the last journal position that was taken in.
	Cursor uint64 `json:"cursor"`
	// Numbered is the number of the newest window.
	Numbered uint64 `json:"numbered"`
	// Waiting counts the changes that were taken in and are in no window yet.
	Waiting int `json:"waiting"`
}

// target is a Target with its open windows.
type target struct {
	Target
	progress
	stored progress

	open map[uint64]*window
	// unsealed has the one window of each owner that still takes changes.
	unsealed map[owner]*window
	// holders has, for each object, the open window with its latest change.
	holders map[string]*window
	dirty   map[*window]bool

	// For one step: whether work is left that it had no room for, and how many more changes it may judge.
	behind bool
	budget int
	// unsteady is since when the watches have not all been caught up.
	unsteady time.Time
	// current has the types whose watch has been up to date since the start. Forgetting one only costs a wait.
	current map[string]bool
}

// owner is whose changes a window holds. The zero value is the committer.
type owner struct {
	Actor      store.Actor `json:"actor,omitzero"`
	Unresolved bool        `json:"unresolved,omitempty"`
	Sync       bool        `json:"sync,omitempty"`
}

// identity leaves out the claims, which may differ between two requests of one user.
func (o owner) identity() owner {
	o.Actor.DisplayName, o.Actor.Email = "", ""
	return o
}

type window struct {
	Number uint64 `json:"number"`
	ID     string `json:"id"`
	Owner  owner  `json:"owner"`
	Sealed bool   `json:"sealed,omitempty"`
	// After lists the windows to publish first. Each was sealed when it was put here,
	// and a sealed window gets no new predecessor, so there is no cycle.
	After []uint64 `json:"after,omitempty"`
	// Opened and Touched are when its first and last changes got their author.
	Opened  time.Time `json:"opened"`
	Touched time.Time `json:"touched"`
	Claim   *claim    `json:"claim,omitempty"`

	// members is in journal order. The rest is derived from it.
	members     []member
	first, last time.Time
	bytes       int
}

// member is a change in a window.
type member struct {
	Position uint64 `json:"position"`
	// Object is a Ref.Key. A sweep's has no name.
	Object string    `json:"object"`
	Seen   time.Time `json:"seen"`
	// When is the best knowledge of when it happened.
	When     time.Time     `json:"when"`
	Bytes    int           `json:"bytes,omitempty"`
	Evidence evidence.Kind `json:"evidence,omitempty"`
	Doubt    string        `json:"doubt,omitempty"`
}

func memberKey(window, position uint64) string { return numberKey(window) + numberKey(position) }

// recallTargets reads the targets that are not in memory, or whose scope was dropped under them.
func (s *step) recallTargets() {
	for _, wanted := range s.wanted {
		stored, _ := get(s, progresses, wanted.Key, recordKey)
		t := s.targets[wanted.Key]
		if t == nil || t.stored != stored {
			t = s.recallTarget(wanted.Key, stored)
			s.targets[wanted.Key] = t
		}
		t.Target = wanted
		if t.steady() {
			t.unsteady = time.Time{}
		} else if t.unsteady.IsZero() {
			t.unsteady = s.now
		}
	}
}

func (s *step) recallTarget(key string, stored progress) *target {
	t := &target{
		progress: stored, stored: stored, open: map[uint64]*window{}, current: map[string]bool{},
		unsealed: map[owner]*window{}, holders: map[string]*window{}, dirty: map[*window]bool{},
	}
	held := map[string]uint64{}
	scan(s, openWindows, key, store.Range{}, func(number string, w window) bool {
		t.open[w.Number] = &w
		if !w.Sealed {
			t.unsealed[w.Owner.identity()] = &w
		}
		scan(s, members, key, store.Range{Prefix: number}, func(_ string, m member) bool {
			w.add(m)
			if m.Position > held[m.Object] {
				held[m.Object], t.holders[m.Object] = m.Position, &w
			}
			return true
		})
		return true
	})
	return t
}

func (t *target) persist(s *step) {
	for w := range t.dirty {
		put(s, openWindows, t.Key, numberKey(w.Number), *w)
	}
	clear(t.dirty)
	if t.progress != t.stored {
		put(s, progresses, t.Key, recordKey, t.progress)
		t.stored = t.progress
	}
}

// steady says whether every watch is up to date.
func (t *Target) steady() bool {
	return !t.Starting && !slices.ContainsFunc(t.Types, func(w WatchedType) bool { return !w.CaughtUp })
}

// windows returns the open windows, oldest first.
func (t *target) windows() []*window {
	return slices.SortedFunc(maps.Values(t.open), func(a, b *window) int { return cmp.Compare(a.Number, b.Number) })
}

// place puts a change into its owner's window, and says whether it had to open one.
func (t *target) place(s *step, who owner, m member) (w *window, opened bool) {
	w = t.unsealed[who.identity()]
	if w != nil && !t.takes(s, w, m) {
		t.seal(w)
		w = nil
	}
	if opened = w == nil; opened {
		w = t.newWindow(who, s.now)
		t.unsealed[who.identity()] = w
	}
	for _, earlier := range t.predecessors(m) {
		if earlier != nil && earlier != w {
			t.seal(earlier)
			if !slices.Contains(w.After, earlier.Number) {
				w.After = append(w.After, earlier.Number)
			}
		}
	}
	w.add(m)
	w.Touched, t.holders[m.Object], t.dirty[w] = s.now, w, true
	put(s, members, t.Key, memberKey(w.Number, m.Position), m)
	if w.full() || t.IdleTimeout <= 0 && !who.Sync {
		t.seal(w)
	}
	return w, opened
}

// takes says whether a change belongs with those in an unsealed window.
func (t *target) takes(s *step, w *window, m member) bool {
	switch {
	case w.Claim.fixes(m.Object):
		return false
	case w.Owner.Sync:
		return true
	case w.Claim != nil && !w.Claim.Due.IsZero() && !w.Claim.Due.After(s.now):
		return false
	}
	return m.When.Sub(w.last) < t.IdleTimeout && w.first.Sub(m.When) < t.IdleTimeout &&
		latest(w.last, m.When).Sub(earliest(w.first, m.When)) < t.MaxDuration
}

// predecessors returns the windows that must be published before a change. A sweep
// removes what its list lacks, so it keeps its place among all changes of its type.
func (t *target) predecessors(m member) []*window {
	sweep := m.Object[:strings.IndexByte(m.Object, '/')+1]
	if m.Object != sweep {
		return []*window{t.holders[m.Object], t.holders[sweep]}
	}
	return slices.DeleteFunc(t.windows(), func(w *window) bool {
		return !slices.ContainsFunc(w.members, func(other member) bool { return strings.HasPrefix(other.Object, sweep) })
	})
}

func (t *target) newWindow(who owner, opened time.Time) *window {
	t.Numbered++
	id := strings.ToLower(rand.Text()[:16]) + "-" + strconv.FormatUint(t.Numbered, 10)
	w := &window{Number: t.Numbered, ID: id, Owner: who, Opened: opened}
	t.open[w.Number], t.dirty[w] = w, true
	return w
}

func (t *target) seal(w *window) {
	if !w.Sealed {
		w.Sealed, t.dirty[w] = true, true
		delete(t.unsealed, w.Owner.identity())
	}
}

// split seals a window and moves some of its changes into a new one, which follows
// it and takes its place for all that came after. Each object's changes must keep
// their order, and some must stay.
func (t *target) split(s *step, w *window, moves func(member) bool) *window {
	rest := t.newWindow(w.Owner, w.Opened)
	rest.Touched, rest.Sealed = w.Touched, w.Sealed
	for _, other := range t.open {
		if slices.Contains(other.After, w.Number) {
			other.After, t.dirty[other] = append(other.After, rest.Number), true
		}
	}
	rest.After = []uint64{w.Number}
	t.seal(w)
	if !rest.Sealed {
		t.unsealed[w.Owner.identity()] = rest
	}
	all := w.members
	w.members, w.bytes, t.dirty[w] = nil, 0, true
	for _, m := range all {
		if !moves(m) {
			w.add(m)
			continue
		}
		rest.add(m)
		if t.holders[m.Object] == w {
			t.holders[m.Object] = rest
		}
		remove(s, members, t.Key, memberKey(w.Number, m.Position))
		put(s, members, t.Key, memberKey(rest.Number, m.Position), m)
		if e, found := get(s, ledger, t.Key, m.ledgerKey()); found {
			e.Window = rest.Number
			put(s, ledger, t.Key, m.ledgerKey(), e)
		}
	}
	return rest
}

func (w *window) add(m member) {
	if len(w.members) == 0 {
		w.first, w.last = m.When, m.When
	}
	w.first, w.last, w.bytes = earliest(w.first, m.When), latest(w.last, m.When), w.bytes+m.Bytes
	at, _ := slices.BinarySearchFunc(w.members, m.Position, func(m member, p uint64) int { return cmp.Compare(m.Position, p) })
	w.members = slices.Insert(w.members, at, m)
}

func (w *window) full() bool {
	if w.Owner.Sync {
		return len(w.members) >= maxSyncChanges || w.bytes >= maxSyncBytes
	}
	return len(w.members) >= maxChanges || w.bytes >= maxBytes
}

func (m member) isSweep() bool { return strings.HasSuffix(m.Object, "/") }
