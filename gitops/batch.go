package gitops

import (
	"fmt"
	"slices"
	"time"

	"github.com/reverser/reverser/gitops/internal/remote"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

// batch is the commits of one push in the making. Nothing of it is stored until
// the remote has them, so a failed batch is simply built again.
type batch struct {
	*mirror
	attempt
	// park, if set, is the cause for which every edit is refused.
	park *cause

	made []madeCommit
	// refused and held are for the log.
	refused, held []string
	// fluxApplies caches whether Flux applies the folder.
	fluxApplies *bool
}

type madeCommit struct {
	id, parent string
	remote.Commit
}

func newBatch(m *mirror, park *cause) *batch {
	return &batch{mirror: m, park: park, attempt: attempt{Base: m.at, Tip: m.at, Made: time.Now(), Notes: map[string]note{}}}
}

// note returns an object's note as the batch has left it so far.
func (b *batch) note(key string) note {
	n, changed := b.Notes[key]
	if !changed {
		n = b.ledger.notes[key]
	}
	n.Refused = slices.Clone(n.Refused)
	return n
}

func (b *batch) setNote(ref store.Ref, n note) {
	if n.Object = ref; !n.empty() || !b.note(ref.Key()).empty() {
		b.Notes[ref.Key()] = n
	}
}

func (b *batch) addWindows(windows []queuedWindow) error {
	for _, w := range windows {
		if err := b.addWindow(w); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) addWindow(w queuedWindow) error {
	changes, err := loadChanges(b.lane.opts.Store, b.Key, w.Changes)
	if err != nil {
		return err
	}
	for _, c := range changes {
		b.reconsider(b.note(c.Object.Key()))
	}
	if err := b.restoreMissing(w.Window, changes); err != nil {
		return err
	}
	outcome := store.Outcome{Window: w.ID, Changes: w.Changes, Branch: b.Branch, Refused: map[uint64]string{}}
	d := b.draft(w.Window)
	for _, c := range changes {
		if err := d.apply(c); err != nil {
			return fmt.Errorf("cannot write %s: %w", c.Object.Key(), err)
		}
	}
	if outcome.Commit, err = d.commit(); err != nil {
		return err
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
	if b.park != nil {
		outcome.Failed = b.park.Message
	}
	b.Results = append(b.Results, result{Position: w.position, Outcome: outcome})
	return nil
}

// restoreMissing commits, as a sync, the previous state of edited objects that Git
// has no document for. The window's own commit then holds only its author's edits.
func (b *batch) restoreMissing(w store.Window, changes []*change) error {
	if w.Sync {
		return nil
	}
	sync := authorless(w)
	sync.Sync = true
	d, met := b.draft(sync), map[string]bool{}
	for _, c := range changes {
		key := c.Object.Key()
		first := !met[key]
		met[key] = true
		if !first || c.Op != store.Update || c.Before == nil || c.Applier != "" || b.note(key).refusedWhole() != nil {
			continue
		}
		if !b.folder.Lacks(identityOf(c.Object)) {
			continue
		}
		live, _, err := read(b.lane.opts.Store, store.LastSeen, b.Key, key)
		if err != nil {
			return err
		}
		previous := store.Change{Object: c.Object, Op: store.Create, Origin: store.FirstSight, UID: c.UID, After: c.Before, Excluded: live.Ignored}
		if err := d.apply(&change{Change: previous}); err != nil {
			return err
		}
	}
	_, err := d.commit()
	return err
}

// authorless turns a window into the committer's, for content that is no one person's.
func authorless(w store.Window) store.Window {
	if w.Actor == nil && !w.Unresolved {
		return w
	}
	return store.Window{ID: w.ID + "-sync", When: w.When}
}

// announce tells the log, the metrics and a dry run's reader of a settled batch.
func (b *batch) announce() error {
	for _, refusal := range b.refused {
		b.log.Warn("refused an edit", "edit", refusal)
	}
	for _, removal := range b.held {
		b.log.Info("kept a document", "why", removal)
	}
	for _, c := range b.made {
		if b.lane.opts.DryRun != nil {
			if err := printCommit(b.lane.opts.DryRun, b.lane.branch, c); err != nil {
				return err
			}
			continue
		}
		b.lane.metrics.delay.Observe(time.Since(c.Author.When).Seconds())
		b.log.Info("pushed", "commit", c.id, "author", c.Author.Name, "subject", subjectOf(c.Message))
	}
	return nil
}

func identityOf(ref store.Ref) object.Identity {
	return object.Identity{Group: ref.Type.Group, Kind: ref.Type.Kind, Name: ref.Name}
}
