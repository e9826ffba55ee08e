package plan

import (
	"bytes"
	"errors"
	"slices"

	"github.com/reverser/reverser/gitops/internal/merge"
	"github.com/reverser/reverser/gitops/internal/unwritten"
	"github.com/reverser/reverser/store"
)

// Window is a closed window with its changes.
type Window struct {
	store.Window
	// Journalled has the changes to plan, by their positions. It may leave out whole objects.
	Journalled map[uint64]store.Change
	// Position is the window's place in the outbox. With Part, it stays there for its other objects.
	Position uint64
	Part     bool
	// Rejected, if set, are the words with which the remote has rejected the window's commit.
	// Its edits are then refused for that cause.
	Rejected string
}

// change is one or more journalled changes of an object, and what became of them.
type change struct {
	store.Change
	positions []uint64
	managers  []string
	// shortLived is as in [step].
	shortLived bool

	written bool
	// refusal is why some or all of it was not written.
	refusal string
}

// changes joins each object's consecutive changes, so that an edit which its author took
// back leaves no trace in the file. It empties Journalled.
func (w Window) changes() (changes []*change) {
	latest := map[string]*change{}
	for _, position := range w.Changes {
		next, wanted := w.Journalled[position]
		if !wanted {
			continue
		}
		c := latest[next.Object.Key()]
		if c == nil || !c.join(next) {
			c = &change{Change: next}
			changes, latest[next.Object.Key()] = append(changes, c), c
		}
		c.positions = append(c.positions, position)
		if next.Manager != "" {
			c.managers = append(c.managers, next.Manager)
		}
	}
	clear(w.Journalled) // or a sync would hold every object twice
	return changes
}

// join extends the change by the next one, if nothing happened between them.
func (c *change) join(next store.Change) bool {
	if c.Origin.Sync() || next.Origin.Sync() || c.Object.Type != next.Object.Type {
		return false
	}
	if c.Values != nil && (c.Values.Secret != nil || next.Values.Secret != nil || c.UID != next.UID) {
		return false
	}
	switch {
	case c.Op != store.Delete && next.Op == store.Update && bytes.Equal(c.After, next.Before):
	case c.Op == store.Create && next.Op == store.Delete:
		c.Change, c.shortLived = next, true
	case c.shortLived && next.Op == store.Create:
		c.Change, c.shortLived = next, false
	case c.Op == store.Delete && next.Op == store.Create && c.Hold == "" && len(next.Excluded) == 0:
		// An object that was replaced keeps its file and its comments.
		c.Op = store.Update
	default:
		return false
	}
	c.Applied = append(c.Applied, next.Applied...)
	c.UID, c.After, c.Encrypted, c.Applier = next.UID, next.After, next.Encrypted, next.Applier
	c.Owner, c.Omitted = next.Owner, next.Omitted
	return true
}

// Window plans a window's commit. It takes over w.Journalled.
func (p *Planner) Window(w Window) error {
	changes := w.changes()
	if err := p.restoreMissing(w, changes); err != nil {
		return err
	}
	d := newDraft(w.Window, w.Rejected)
	d.objects, d.written = slices.Grow(d.objects, len(changes)), slices.Grow(d.written, len(changes))
	for _, c := range changes {
		var err error
		if c.Op == store.Sweep {
			err = p.sweep(d, c.Change)
		} else {
			err = p.apply(d, c, (*step).edit)
		}
		if err != nil {
			return err
		}
	}
	commit, err := p.commit(d)
	if err != nil || w.Part {
		return err
	}
	outcome := store.Outcome{
		Window: w.ID, Changes: w.Changes, Commit: commit, Branch: p.opts.Settings.Branch, Refused: map[uint64]string{}, Failed: w.Rejected,
	}
	for _, c := range changes {
		for _, position := range c.positions {
			if c.refusal != "" {
				outcome.Refused[position] = c.refusal
			} else if !c.written {
				outcome.Unchanged = append(outcome.Unchanged, position)
			}
		}
	}
	p.plan.Windows = append(p.plan.Windows, Finished{Position: w.Position, Outcome: outcome})
	return nil
}

// restoreMissing commits, as a sync, the previous state of edited objects that Git
// has no document for. The window's own commit then holds only its author's edits.
func (p *Planner) restoreMissing(w Window, changes []*change) error {
	if w.Sync {
		return nil
	}
	sync := unwritten.Authorless(w.Window)
	sync.Sync = true
	d, met := newDraft(sync, w.Rejected), map[string]bool{}
	for _, c := range changes {
		key := c.Object.Key()
		first := !met[key]
		met[key] = true
		if !first || c.Op != store.Update || c.Values != nil || c.Before == nil || c.Applier != "" || c.Owner != "" || !p.opts.Folder.Lacks(merge.IdentityOf(c.Object)) {
			continue
		}
		if r, err := p.record(key); err != nil {
			return err
		} else if r.Whole() && !r.Removal() {
			continue // its creation is waiting
		}
		live, _, err := p.opts.Source.LastSeen(key)
		if err != nil {
			return err
		}
		previous := store.Change{Object: c.Object, Op: store.Create, Origin: store.FirstSight, UID: c.UID, After: c.Before, Excluded: live.Ignored}
		if err := p.apply(d, &change{Change: previous}, (*step).restore); err != nil {
			return err
		}
	}
	_, err := p.commit(d)
	return err
}

// sweep removes the documents of a watched type whose objects a complete list did not hold.
func (p *Planner) sweep(d *draft, c store.Change) error {
	t := c.Object.Type
	if c.Origin == store.FirstSight {
		p.plan.Visited[merge.IdentityOf(c.Object)] = 0 // the watcher has forgotten the objects that this list lacks
	}
	if !p.opts.Settings.RemoveUnseen || c.Hold != "" {
		return nil
	}
	watches, err := p.opts.Source.Watches()
	i := slices.IndexFunc(watches, func(w store.Watch) bool { return w.Type.Key() == t.Key() })
	if i < 0 || err != nil {
		return err
	}
	listed := slices.Sorted(slices.Values(c.Listed))
	for _, id := range p.opts.Appliers.ObjectsOf(p.opts.Folder.Identities(t.Group, t.Kind)) {
		ref := store.Ref{Type: t, Name: id.Name}
		if _, found := slices.BinarySearch(listed, id.Name); found {
			continue
		}
		r, errRecord := p.record(ref.Key())
		_, appeared, errLive := p.opts.Source.LastSeen(ref.Key())
		if err := errors.Join(errRecord, errLive); err != nil {
			return err
		}
		if doc, found, _ := p.opts.Folder.Lookup(p.opts.Appliers.DocumentOf(id, false)); appeared || r.Removal() || !found || doc.Generated || !merge.Watched(watches[i], doc.Object) {
			continue
		}
		if err := p.apply(d, &change{Change: store.Change{Object: ref, Op: store.Delete, Origin: c.Origin}}, (*step).edit); err != nil {
			return err
		}
	}
	return nil
}
