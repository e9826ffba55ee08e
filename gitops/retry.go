package gitops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

const (
	// A hook can be fixed without the branch moving, so what it rejected is also retried by the clock.
	firstRejectedWait = 5 * time.Second
	maxRejectedWait   = 5 * time.Minute
	// maxSplits bounds the pushes that one round spends on narrowing down a rejected sync.
	maxSplits = 32
)

// retries schedules rounds in which each refused window is tried once more.
type retries struct {
	// triedAt is the head that the last round saw. A round is due when the branch
	// has moved from there, or when current is false.
	triedAt string
	current bool
	// changed holds the objects that are retried even so, because they have changed.
	changed map[string]bool

	rejectedDue  time.Time
	rejectedWait time.Duration

	queue  []retry
	splits int
}

// retry is the part of a window that was refused.
type retry struct {
	window  store.Window
	objects []string
}

// rejected schedules a round after the remote has rejected a window.
func (r *retries) rejected(now time.Time) {
	if r.rejectedDue.IsZero() {
		r.rejectedWait = min(max(2*r.rejectedWait, firstRejectedWait), maxRejectedWait)
		r.rejectedDue = now.Add(r.rejectedWait)
	}
}

// recheck has an object's refusals tried again soon.
func (r *retries) recheck(key string) {
	if r.changed == nil {
		r.changed = map[string]bool{}
	}
	r.changed[key] = true
}

// reconsider is for an object that has changed, which may have ended a refusal or
// its cause. What the remote rejected is left to the clock, as each try is a push.
func (m *mirror) reconsider(n note) {
	if slices.ContainsFunc(n.Refused, func(r refused) bool { return r.Cause.Code != codeRejected }) {
		m.retries.recheck(n.Object.Key())
	}
}

// plan starts a round if one is due.
func (r *retries) plan(now time.Time, head string, notes map[string]note) {
	timed := !r.rejectedDue.IsZero() && !now.Before(r.rejectedDue)
	all := !r.current || r.triedAt != head || timed
	if len(r.queue) > 0 || (!all && len(r.changed) == 0) {
		return
	}
	keys := maps.Keys(r.changed)
	if all {
		keys, r.triedAt, r.current, r.rejectedDue = maps.Keys(notes), head, true, time.Time{}
	}
	r.changed, r.splits = nil, 0
	byWindow := map[string]retry{}
	for _, key := range slices.Sorted(keys) {
		for _, refusal := range notes[key].Refused {
			objects := byWindow[refusal.Window.ID].objects
			if len(objects) == 0 || objects[len(objects)-1] != key {
				byWindow[refusal.Window.ID] = retry{refusal.Window, append(objects, key)}
			}
		}
	}
	r.queue = slices.SortedFunc(maps.Values(byWindow), func(a, b retry) int {
		return cmp.Or(a.window.When.Compare(b.window.When), cmp.Compare(a.window.ID, b.window.ID))
	})
	if all && len(r.queue) == 0 {
		r.rejectedWait = 0
	}
}

// publishRetry tries the next refused window of the current round.
func (m *mirror) publishRetry(ctx context.Context) (tried bool, err error) {
	r := &m.retries
	if r.plan(time.Now(), m.lane.head.Commit, m.ledger.notes); len(r.queue) == 0 {
		return false, nil
	}
	next := r.queue[0]
	fill := func(b *batch) error { return b.addRetry(next) }
	rejected, err := m.publish(ctx, nil, fill)
	if half := len(next.objects) / 2; rejected != nil && next.window.Sync && half > 0 && r.splits < maxSplits {
		// A sync is nobody's unit of work, so one bad object need not hold up the others.
		r.splits++
		r.queue = slices.Replace(r.queue, 0, 1, retry{next.window, next.objects[:half]}, retry{next.window, next.objects[half:]})
		return true, nil
	}
	if rejected != nil {
		_, err = m.publish(ctx, rejected, fill)
		r.rejected(time.Now())
	}
	if err == nil {
		r.queue = r.queue[1:]
	}
	return true, err
}

// addRetry makes one commit of what can now be written of a refused window.
func (b *batch) addRetry(r retry) (err error) {
	d, outcome := b.draft(r.window), store.Outcome{Window: r.window.ID, Branch: b.Branch}
	lives, err := b.settledStates(r.objects)
	if err != nil {
		return err
	}
	for _, key := range r.objects {
		n := b.note(key)
		var mine, others []refused
		for _, refusal := range n.Refused {
			if refusal.Window.ID == r.window.ID {
				mine = append(mine, refusal)
			} else {
				others = append(others, refusal)
			}
		}
		if len(mine) == 0 {
			continue
		}
		live, settled := lives[key]
		if !settled {
			// Its next window, or else the clock, brings it up again.
			if slices.ContainsFunc(mine, func(r refused) bool { return r.Cause.Code == codeRejected }) {
				b.retries.rejected(time.Now())
			}
			continue
		}
		n.Refused = others
		b.Notes[key] = n
		if err := d.retryObject(n.Object, live, mine); err != nil {
			return err
		}
		outcome.Retried = append(outcome.Retried, key)
	}
	if outcome.Commit, err = d.commit(); err != nil {
		return err
	}
	outcome.Retried = slices.DeleteFunc(outcome.Retried, func(key string) bool { return len(b.note(key).Refused) > 0 })
	if len(outcome.Retried) > 0 {
		b.Retried = append(b.Retried, outcome)
	}
	return nil
}

// settledStates returns the live state, nil for none, of those objects that have no
// change in the journal. The others' is ahead of their notes, and a retry that went
// by it would drop edits, or take over those of a window that is still open.
func (b *batch) settledStates(keys []string) (lives map[string]*store.Live, err error) {
	lives = map[string]*store.Live{}
	return lives, b.lane.opts.Store.View(func(tx *store.Tx) error {
		for _, key := range keys {
			live, found, err := store.LastSeen.Get(tx, b.Key, key)
			if err != nil {
				return err
			}
			if lives[key] = nil; found {
				lives[key] = &live
			}
		}
		return store.Journal.Scan(tx, b.Key, 0, func(_ uint64, c store.Change) bool {
			delete(lives, c.Object.Key())
			return len(lives) > 0
		})
	})
}

// retryObject writes those of an object's refused edits that still equal its live state.
func (d *draft) retryObject(ref store.Ref, live *store.Live, refusals []refused) error {
	gone := live == nil || live.Terminating
	if whole := refusals[0].Whole; whole != nil && whole.Op == store.Delete {
		if gone {
			return d.apply(&change{Change: *whole})
		}
		return nil
	}
	if gone || live.NotMirrored != "" {
		return nil
	}
	if refusals[0].Whole != nil {
		return d.retryWhole(refusals[0], *live)
	}
	s, err := d.open(&change{Change: store.Change{Object: ref, Op: store.Update, After: live.Content, Applier: live.Applier}})
	if err != nil {
		return err
	}
	var edits, contested []object.Edit
	for _, refusal := range refusals {
		edit, err := refusal.edit()
		if err != nil {
			return err
		}
		now, _ := object.Get(s.to.Live, edit.Path, s.to.Shape)
		_, has := object.Get(s.doc.Object, edit.Path, s.to.Shape)
		overtaken := has && !object.Holds(s.doc.Object, edit.Path, edit.Before, s.to.Shape)
		if !object.Equal(now, edit.After, nil) || (overtaken && d.window.Sync) {
			continue
		}
		if live.Applier != "" && intent.Reapplied(live.Owners, edit.Path) && object.Holds(s.doc.Object, edit.Path, now, s.to.Shape) &&
			object.Substituted(s.doc.Object, edit, s.to) != "" {
			continue // the variable has been given this value
		}
		if edits = append(edits, edit); overtaken {
			contested = append(contested, edit)
		}
	}
	return s.writeContested(edits, contested)
}

func (d *draft) retryWhole(r refused, live store.Live) error {
	c := *r.Whole
	if c.UID != live.UID {
		return nil
	}
	if c.Encrypted == nil {
		schema, err := d.schemas.of(c.Object.Type)
		if err != nil {
			return err
		}
		was, errWas := object.Decode(c.After)
		is, errIs := object.Decode(live.Content)
		if err := cmp.Or(errWas, errIs); err != nil {
			return err
		}
		c.After, c.Excluded = live.Content, append(slices.Clip(c.Excluded), live.Ignored...)
		if authorless(d.window).ID != d.window.ID && len(outside(object.Diff(was, is, schema.shape), parsePaths(c.Excluded))) > 0 {
			r.Whole = &c // it now holds more than its author wrote
			(&subject{draft: d, change: &change{Change: c}, id: identityOf(c.Object)}).share(r)
			return nil
		}
	}
	return d.apply(&change{Change: c})
}
