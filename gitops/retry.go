package gitops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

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

// plan starts a round if one is due.
func (r *retries) plan(now time.Time, head string, notes map[string]note) {
	timed := !r.rejectedDue.IsZero() && !now.Before(r.rejectedDue)
	if len(r.queue) > 0 || (r.current && r.triedAt == head && !timed) {
		return
	}
	r.triedAt, r.current, r.rejectedDue, r.splits = head, true, time.Time{}, 0
	byWindow := map[string]retry{}
	for _, key := range slices.Sorted(maps.Keys(notes)) {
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
	if len(r.queue) == 0 {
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
		n.Refused = others
		b.Notes[key] = n
		if err := d.retryObject(n.Object, mine); err != nil {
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

// retryObject writes those of an object's refused edits that still equal its live state.
func (d *draft) retryObject(ref store.Ref, refusals []refused) error {
	live, found, err := read(d.lane.opts.Store, store.LastSeen, d.Key, ref.Key())
	if err != nil {
		return err
	}
	gone := !found || live.Terminating
	if whole := refusals[0].Whole; whole != nil && whole.Op == store.Delete {
		if gone {
			return d.apply(&change{Change: *whole})
		}
		return nil
	}
	if gone || live.NotMirrored != "" {
		return nil
	}
	if whole := refusals[0].Whole; whole != nil {
		return d.retryWhole(*whole, live)
	}
	s, err := d.open(&change{Change: store.Change{Object: ref, Op: store.Update, After: live.Content, Applier: live.Applier}})
	if err != nil {
		return err
	}
	var edits []object.Edit
	for _, refusal := range refusals {
		edit, err := refusal.edit()
		if err != nil {
			return err
		}
		now, _ := object.Get(s.to.Live, edit.Path, s.to.Shape)
		inGit, has := object.Get(s.doc.Object, edit.Path, s.to.Shape)
		overtaken := d.window.Sync && has && !object.Equal(inGit, edit.Before, nil)
		if object.Equal(now, edit.After, nil) && !overtaken {
			edits = append(edits, edit)
		}
	}
	return s.writeEdits(edits)
}

func (d *draft) retryWhole(c store.Change, live store.Live) error {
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
		if len(outside(object.Diff(was, is, schema.shape), parsePaths(c.Excluded))) > 0 {
			d.window = authorless(d.window) // it now holds more than its author wrote
		}
	}
	return d.apply(&change{Change: c})
}
