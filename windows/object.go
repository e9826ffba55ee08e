package windows

import (
	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/windows/internal/evidence"
)

// maxListedSaves bounds the saves in a Status.
const maxListedSaves = 20

// ObjectStatus says where an object's latest change is. It is zero once the writer is done with that.
type ObjectStatus struct {
	// Unread says that the change is only journalled, and AwaitsAuthor that it is in no window for want of one.
	Unread, AwaitsAuthor bool
	// Window is the one that holds it, without its count of changes. Closed says that the writer has it.
	Window *OpenWindow
	Closed bool
}

// Object looks up one object of a target.
func (e *Engine) Object(key string, ref store.Ref) (status ObjectStatus, err error) {
	err = e.opts.Store.View(func(tx *store.Tx) error {
		s, changes := &step{tx: tx}, store.Range{Prefix: ref.Key() + end}
		_, status.AwaitsAuthor = first(s, waiting, key, changes)
		status.Unread = s.unread(key, ref)
		last, found := first(s, ledger, key, changes)
		if status.Unread || status.AwaitsAuthor || !found {
			return s.err
		}
		w, open := get(s, openWindows, key, numberKey(last.Window))
		closed, known := get(s, closedWindows, key, numberKey(last.Window))
		if !open && known {
			var err error
			_, status.Closed, err = store.Outbox.Get(tx, key, closed.Order)
			s.check(err)
			w = window{Owner: last.Owner, Opened: last.Seen}
		}
		if open || status.Closed {
			status.Window = new(w.describe())
		}
		return s.err
	})
	return status, err
}

// unread looks for an object among the changes that the next step will take in.
func (s *step) unread(key string, ref store.Ref) (found bool) {
	taken, _ := get(s, progresses, key, recordKey)
	s.check(store.Journal.Scan(s.tx, key, taken.Cursor, func(position uint64, j store.Change) bool {
		found = j.Object.Key() == ref.Key()
		return !found && position < taken.Cursor+batch
	}))
	return found
}

func (w *window) describe() OpenWindow {
	return OpenWindow{
		Author: w.Owner.Actor.Username, Unresolved: w.Owner.Unresolved, Sync: w.Owner.Sync,
		Sealed: w.Sealed, Saved: w.Claim != nil, Changes: len(w.members), Opened: w.Opened,
	}
}

func (s *step) waitingSaves(t *target) (list []WaitingSave) {
	for _, sv := range s.saves {
		if sv.Status.Outcome == "" && (sv.Key == t.Key || sv.Key == "" && sv.Target == t.Name) && len(list) < maxListedSaves {
			list = append(list, WaitingSave{
				Name: sv.Name, Message: sv.Message, Submitter: sv.Status.Submitter, WaitingFor: sv.Status.WaitingFor, Received: sv.Status.Received,
			})
		}
	}
	return list
}

// doubt names the likeliest reason why a final verdict has no author.
func (s *step) doubt(c change, v evidence.Verdict) string {
	switch {
	case c.Outage > lossyOutage:
		return store.DoubtOutage
	case !v.Heard:
		return store.DoubtUnheard
	case v.ByTime && s.clock().Broken:
		return store.DoubtClock
	case s.cutShort(c, v):
		return store.DoubtLate
	default:
		return store.DoubtContested
	}
}
