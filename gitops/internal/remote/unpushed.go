package remote

import (
	"fmt"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
)

// draft is a commit that the remote does not have yet.
type draft struct {
	id, parent oid
	// entries are the objects it adds, itself last. Every delta among them has its
	// base in the parent's snapshot.
	entries []entry
}

// unpushed holds the drafts of the last few Trees that committed. Older ones were
// given up after a lost race or a rejection, and are let go.
type unpushed struct {
	order   []*draft // oldest first
	drafts  map[oid]*draft
	packed  map[oid][]byte
	authors []author // latest last
}

// author is a Tree, by serial number, and the last commit it made.
type author struct {
	serial int
	head   oid
}

const keptAuthors = 4

// addDraft records a commit that the Tree with this serial number made.
func (o *objects) addDraft(serial int, d *draft) {
	u := &o.unpushed
	if u.drafts[d.id] == nil {
		u.order = append(u.order, d)
		o.index(d)
	}
	u.authors = append(slices.DeleteFunc(u.authors, func(a author) bool { return a.serial == serial }), author{serial, d.id})
	if len(u.authors) <= keptAuthors {
		return
	}
	u.authors = slices.Delete(u.authors, 0, 1)
	wanted := map[oid]bool{}
	for _, a := range u.authors {
		for d := u.drafts[a.head]; d != nil && !wanted[d.id]; d = u.drafts[d.parent] {
			wanted[d.id] = true
		}
	}
	u.order = slices.DeleteFunc(u.order, func(d *draft) bool { return !wanted[d.id] })
	o.reindex()
}

// index makes a draft's objects readable. The first form of an object stands, so
// that an edit and its undoing are not deltas of each other.
func (o *objects) index(d *draft) {
	u := &o.unpushed
	if u.drafts == nil {
		u.drafts, u.packed = map[oid]*draft{}, map[oid][]byte{}
	}
	u.drafts[d.id] = d
	for _, e := range d.entries {
		if !o.has(e.id) {
			u.packed[e.id] = e.packed
		}
	}
}

func (o *objects) reindex() {
	o.unpushed.drafts, o.unpushed.packed = nil, nil
	for _, d := range o.unpushed.order {
		o.index(d)
	}
}

// bases returns the pushed commits that drafts stand on.
func (u *unpushed) bases() []oid {
	var ids []oid
	for _, d := range u.order {
		if u.drafts[d.parent] == nil {
			ids = append(ids, d.parent)
		}
	}
	return ids
}

// chain returns the drafts that lead to tip, oldest first, and the commit they stand on.
func (u *unpushed) chain(stop, tip oid) (drafts []*draft, base oid) {
	for tip != stop && u.drafts[tip] != nil {
		drafts = append(drafts, u.drafts[tip])
		tip = u.drafts[tip].parent
	}
	slices.Reverse(drafts)
	return drafts, tip
}

// packEntries returns each new object of the drafts once. Only a thin pack may lean
// on objects outside itself.
func (o *objects) packEntries(drafts []*draft, thin bool) ([]entry, error) {
	var entries []entry
	known := map[oid]bool{}
	for _, d := range drafts {
		for _, e := range d.entries {
			if known[e.id] {
				continue
			}
			switch {
			case e.base.IsZero() || known[e.base]:
			case thin:
				// Git refuses a pack that both leans on an object and contains it.
				known[e.base] = true
			default:
				obj, err := o.read(e.id)
				if err != nil {
					return nil, err
				}
				e = wholeEntry(e.id, obj.kind, obj.data)
			}
			known[e.id] = true
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// settle moves the drafts that lead to tip into the cache, now that the remote has them.
func (o *objects) settle(tip oid) error {
	drafts, base := o.unpushed.chain(plumbing.ZeroHash, tip)
	if len(drafts) == 0 {
		return nil
	}
	if !base.IsZero() && !o.cache.has(base) {
		return fmt.Errorf("%w: %s", ErrUnknownCommit, base) // the cache was emptied under them
	}
	err := o.cache.update(tip, func(b *batch) error {
		for _, d := range drafts {
			for _, e := range d.entries {
				if err := b.add(e); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, d := range drafts {
		delete(o.unpushed.drafts, d.id)
	}
	o.unpushed.order = slices.DeleteFunc(o.unpushed.order, func(d *draft) bool { return o.unpushed.drafts[d.id] == nil })
	o.reindex()
	return nil
}
