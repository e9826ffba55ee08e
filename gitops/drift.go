package gitops

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

// driftFinder compares Git with the cluster, for just those objects where either
// has changed. After a start, every object is suspect.
type driftFinder struct {
	m *mirror

	// suspects may differ. One with a fingerprint has a document that is known to
	// agree with that live state, and so need not be read while the state is the same.
	suspects map[object.Identity]fingerprint
	// changes counts the documents written or read since the last checkpoint, which a start would read again.
	changes int
	// watches are the completely listed types, as last compared.
	watches map[object.Identity]store.Watch
	due     time.Time

	found map[object.Identity]*difference
	// ripens is when the next difference will have lasted long enough.
	ripens time.Time
	// lasting is the number that have, and listed the first few.
	lasting int
	listed  []Drift
}

type difference struct {
	Drift
	lasting bool
}

func newDriftFinder(m *mirror) driftFinder {
	return driftFinder{m: m, suspects: map[object.Identity]fingerprint{}, found: map[object.Identity]*difference{}}
}

// fingerprint stands for all that a comparison takes from a live state. Zero is none.
type fingerprint uint64

func fingerprintOf(live store.Live) fingerprint {
	h := sha256.New()
	_, _ = fmt.Fprintf(h, "%t %q %q %q ", live.Terminating, live.NotMirrored, live.Applier, live.Ignored)
	h.Write(live.Content)
	return fingerprint(binary.BigEndian.Uint64(h.Sum(nil)) | 1)
}

// suspect is for objects whose documents may have changed.
func (f *driftFinder) suspect(ids ...object.Identity) {
	for _, id := range ids {
		f.suspects[id] = 0
	}
}

// suspectLive is for objects whose documents have not.
func (f *driftFinder) suspectLive(ids ...object.Identity) {
	for _, id := range ids {
		if _, known := f.suspects[id]; !known {
			f.suspects[id] = 0
		}
	}
}

// agrees notes a live state that an object's document, as it is now, does not differ from.
func (f *driftFinder) agrees(id object.Identity, state fingerprint) { f.suspects[id] = state }

func (f *driftFinder) suspectAll() {
	f.watches = nil
	f.suspect(slices.Collect(maps.Keys(f.suspects))...)
}

func (f *driftFinder) suspectType(t store.Type) { delete(f.watches, identityOf(store.Ref{Type: t})) }

// advance does what is due, and says when it has more to do.
func (f *driftFinder) advance(now time.Time) (next time.Time, err error) {
	if f.due.IsZero() {
		pending, err := f.pending()
		if err != nil {
			return next, err
		}
		// Most differences are changes on their way, so looking is put off. The end
		// of a reported one should show soon, though.
		if wait := f.m.lane.opts.DriftAfter / 6; pending && f.lasting > 0 {
			f.due = now.Add(min(wait, time.Second))
		} else if pending {
			f.due = now.Add(wait)
		}
	}
	if next = earliest(f.due, f.ripens); next.IsZero() || now.Before(next) {
		return next, nil
	}
	if err := errors.Join(f.gather(), f.compare(now), f.ripen(now)); err != nil {
		return next, err
	}
	f.due = time.Time{}
	return f.ripens, nil
}

func watchesOf(tx *store.Tx, scope string) (watches []store.Watch, err error) {
	err = store.Watches.Scan(tx, scope, store.Range{}, func(_ string, w store.Watch) bool {
		watches = append(watches, w)
		return true
	})
	return watches, err
}

// listedWatches returns the types whose list is complete, under an identity without a name.
func (f *driftFinder) listedWatches(tx *store.Tx) (map[object.Identity]store.Watch, error) {
	watches, err := watchesOf(tx, f.m.Key)
	listed := map[object.Identity]store.Watch{}
	for _, w := range watches {
		if w.Cursor != "" {
			listed[identityOf(store.Ref{Type: w.Type})] = w
		}
	}
	return listed, err
}

func sameCoverage(a, b store.Watch) bool { return a.Type == b.Type && a.Rules == b.Rules }

func (f *driftFinder) pending() (pending bool, err error) {
	err = f.m.lane.opts.Store.View(func(tx *store.Tx) error {
		watches, err := f.listedWatches(tx)
		pending = len(f.suspects) > 0 || !maps.EqualFunc(watches, f.watches, sameCoverage)
		store.Touched.Keys(tx, f.m.Key, store.Range{}, func(string) bool { pending = true; return false })
		return err
	})
	return pending, err
}

// gather adds what the watcher has touched, and all objects of newly listed types, to the suspects.
func (f *driftFinder) gather() error {
	s, scope := f.m.lane.opts.Store, f.m.Key
	var touched []string
	err := s.View(func(tx *store.Tx) error {
		watches, err := f.listedWatches(tx)
		if err != nil {
			return err
		}
		for kind, w := range watches {
			if old, known := f.watches[kind]; known && sameCoverage(old, w) {
				continue
			}
			f.suspectLive(f.m.folder.Identities(kind.Group, kind.Kind)...)
			prefix := store.Ref{Type: w.Type}.Key()
			store.LastSeen.Keys(tx, scope, store.Range{Prefix: prefix}, func(key string) bool {
				f.suspectLive(identityOf(store.Ref{Type: w.Type, Name: key[len(prefix):]}))
				return true
			})
		}
		if !maps.EqualFunc(watches, f.watches, sameCoverage) {
			f.suspect(slices.Collect(maps.Keys(f.found))...)
		}
		f.watches = watches
		return store.Touched.Scan(tx, scope, store.Range{}, func(key string, ref store.Ref) bool {
			touched = append(touched, key)
			f.suspect(identityOf(ref))
			f.m.reconsider(f.m.ledger.notes[key])
			return true
		})
	})
	if err != nil || len(touched) == 0 {
		return err
	}
	return s.Update(func(tx *store.Tx) (err error) {
		for _, key := range touched {
			err = errors.Join(err, store.Touched.Delete(tx, scope, key))
		}
		return err
	})
}

func (f *driftFinder) compare(now time.Time) error {
	for id := range f.suspects {
		var message string
		if watch, watched := f.watches[object.Identity{Group: id.Group, Kind: id.Kind}]; watched {
			var err error
			if message, err = f.describe(watch, store.Ref{Type: watch.Type, Name: id.Name}); err != nil {
				return err
			}
		}
		switch known := f.found[id]; {
		case message == "":
			delete(f.found, id)
		case known == nil:
			f.found[id] = &difference{Drift: Drift{Object: id.String(), Message: message, Since: now}}
		default:
			known.Message = message
		}
		delete(f.suspects, id)
	}
	f.suspects = map[object.Identity]fingerprint{} // an emptied map keeps its memory
	return nil
}

// describe says how an object differs from its document, or "". It names fields, never values.
func (f *driftFinder) describe(watch store.Watch, ref store.Ref) (string, error) {
	m := f.m
	live, exists, err := read(m.lane.opts.Store, store.LastSeen, m.Key, ref.Key())
	if err != nil {
		return "", err
	}
	if exists && f.suspects[identityOf(ref)] == fingerprintOf(live) {
		return "", nil
	}
	f.changes++
	doc, inGit, err := m.folder.Lookup(identityOf(ref))
	if refusal, err := causeOf(err); refusal != nil || err != nil {
		return "", err // a refused document is reported as that
	}
	switch gone := !exists || live.Terminating; {
	case live.NotMirrored != "" || (gone && !inGit) || (gone && !selected(watch, doc.Object)):
		return "", nil
	case gone && m.ledger.notes[ref.Key()].Held != "":
		return fmt.Sprintf("is gone from the cluster and stays in %s: %s", doc.File, m.ledger.notes[ref.Key()].Held), nil
	case gone:
		return "is in " + doc.File + " but not in the cluster", nil
	case !inGit && live.Applier == "":
		return "is in the cluster but not in Git", nil
	case !inGit || doc.Encrypted || live.Content == nil:
		return "", nil
	}
	schema, err := m.schemas.of(ref.Type)
	if err != nil {
		return "", err
	}
	source, err := sourceOf(live.Content, schema.shape)
	if err != nil {
		return "", err
	}
	var fields []string
	otherVersion := doc.Object["apiVersion"] != source.Live["apiVersion"]
	for _, edit := range outside(differences(doc.Object, source), parsePaths(live.Ignored)) {
		if !followsImage(edit) && (!otherVersion || (edit.Before != nil && edit.After != nil)) {
			fields = append(fields, edit.Path.String())
		}
	}
	if len(fields) == 0 {
		return "", nil
	}
	return fmt.Sprintf("differs from %s in %s", doc.File, enumerate(fields, 3)), nil
}

// ripen reports the differences that have lasted. One whose change is still on its
// way, as it is through a long grace, starts again.
func (f *driftFinder) ripen(now time.Time) error {
	after := f.m.lane.opts.DriftAfter
	var inFlight map[object.Identity]bool
	f.ripens, f.listed = time.Time{}, nil
	for id, d := range f.found {
		if !d.lasting && now.Sub(d.Since) >= after {
			if inFlight == nil {
				err := f.m.lane.opts.Store.View(func(tx *store.Tx) (err error) {
					inFlight, err = f.journalled(tx)
					return err
				})
				if err != nil {
					return err
				}
			}
			if d.lasting = !inFlight[id]; !d.lasting {
				d.Since = now
			}
		}
		if d.lasting {
			f.listed = append(f.listed, d.Drift)
		} else {
			f.ripens = earliest(f.ripens, d.Since.Add(after))
		}
	}
	slices.SortFunc(f.listed, func(a, b Drift) int { return cmp.Or(a.Since.Compare(b.Since), strings.Compare(a.Object, b.Object)) })
	f.lasting, f.listed = len(f.listed), slices.Clone(f.listed[:min(len(f.listed), listLimit)])
	return nil
}

func (f *driftFinder) journalled(tx *store.Tx) (map[object.Identity]bool, error) {
	objects := map[object.Identity]bool{}
	return objects, store.Journal.Scan(tx, f.m.Key, 0, func(_ uint64, c store.Change) bool {
		objects[identityOf(c.Object)] = true
		return true
	})
}
