package windows

import (
	"slices"
	"time"

	"github.com/reverser/reverser/store"
)

const (
	// savedPatience is how long a saved window waits for the sealed ones before it.
	savedPatience = time.Second
	// The silence that closes a sync: short once every list is in, and longer while more are expected.
	syncIdle        = 200 * time.Millisecond
	listingSyncIdle = time.Second
	// Beyond these, a target's oldest windows close early, so that a backlog does not fill memory.
	maxOpenWindows = 2048
	maxOpenChanges = 25000
)

// due is when a window's own timers, or its save, close it.
func (t *target) due(w *window) time.Time {
	idle := t.IdleTimeout
	if w.Owner.Sync {
		idle = syncIdle
		if !t.steady() || t.behind {
			idle = listingSyncIdle
		}
	}
	due := earliest(w.Touched.Add(idle), w.Opened.Add(t.MaxDuration))
	if w.full() {
		due = w.Touched
	}
	if w.Claim != nil && !w.Claim.Due.IsZero() {
		due = earliest(due, w.Claim.Due)
	}
	return due
}

// closeWindows hands the windows that are due to the writer, each after its predecessors.
func (s *step) closeWindows(t *target, flush bool) {
	// A sync that is still being taken in stays whole.
	flushSync := flush && !t.behind
	ready := map[*window]bool{}
	var isReady func(*window) bool
	isReady = func(w *window) bool {
		is, known := ready[w]
		if !known {
			is = !t.due(w).After(s.now) && !slices.ContainsFunc(w.After, func(n uint64) bool {
				return t.open[n] != nil && !isReady(t.open[n])
			})
			ready[w] = is
		}
		return is
	}
	held := 0
	for _, w := range t.open {
		held += len(w.members)
	}
	for _, w := range t.windows() {
		crowded := len(t.open) > maxOpenWindows || held > maxOpenChanges
		impatient := w.Claim != nil && !t.due(w).Add(savedPatience).After(s.now)
		if crowded || impatient || flushSync || flush && !w.Owner.Sync || isReady(w) {
			held -= s.publish(t, w)
		}
	}
}

// planWindows asks for a step when the next window is due.
func (s *step) planWindows(t *target) {
	for _, w := range t.open {
		due := t.due(w)
		switch blocked := slices.ContainsFunc(w.After, func(n uint64) bool { return t.open[n] != nil }); {
		case due.After(s.now) || !blocked:
			s.wakeAt(due)
		case w.Claim != nil:
			s.wakeAt(due.Add(savedPatience))
		}
	}
}

// publish closes a window, and before it all that it follows. It returns how many changes they held.
func (s *step) publish(t *target, w *window) (changes int) {
	if t.open[w.Number] == nil {
		return 0
	}
	for _, n := range w.After {
		if earlier := t.open[n]; earlier != nil {
			changes += s.publish(t, earlier)
		}
	}
	t.seal(w)
	delete(t.open, w.Number)
	delete(t.dirty, w)
	remove(s, openWindows, t.Key, numberKey(w.Number))

	out := store.Window{ID: w.ID, Unresolved: w.Owner.Unresolved, Sync: w.Owner.Sync, When: w.last}
	if w.Owner.Actor.Username != "" {
		out.Actor = &w.Owner.Actor
	}
	for _, m := range w.members {
		out.Changes = append(out.Changes, m.Position)
		if m.Evidence != "" && !slices.Contains(out.Evidence, string(m.Evidence)) {
			out.Evidence = append(out.Evidence, string(m.Evidence))
		}
		if m.Doubt != "" && !slices.Contains(out.Doubts, m.Doubt) {
			out.Doubts = append(out.Doubts, m.Doubt)
		}
		if t.holders[m.Object] == w {
			delete(t.holders, m.Object)
		}
	}
	slices.Sort(out.Evidence)
	closed := closedWindow{ID: w.ID}
	if w.Claim != nil {
		out.Saved, out.Message, closed.Save = true, w.Claim.Message, w.Claim.Save
	}
	var err error
	closed.Order, err = store.Outbox.Append(s.tx, t.Key, out)
	s.check(err)
	put(s, closedWindows, t.Key, numberKey(w.Number), closed)
	s.report.closed++
	return changes + len(w.members)
}
