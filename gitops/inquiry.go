package gitops

import (
	"context"
	"errors"
	"time"

	"github.com/reverser/reverser/store"
)

// inquiryPatience is how long a look-up waits for a lane, which may be in a call to a remote that hangs.
const inquiryPatience = 2 * time.Second

// ObjectStatus is what the writer knows of one object.
type ObjectStatus struct {
	// Looked says that the folder could be consulted, as of the commit that the remote
	// was last known to have. If not, File is at most where the document once was.
	Looked bool
	// File is empty if the folder has no document for the object.
	File string
	Line int
	// Obstacle is why the document cannot be found or used.
	Obstacle string
	// Drift says how the document differs from the live object, however briefly it has.
	Drift string

	// LastCommit is the target's last for the object, and Removed says that it took the document away.
	LastCommit *Commit
	Removed    bool
	// Refusals are the first few of the object's refused edits.
	Refusals []Refusal
	// Held is why the document stays although the object is gone.
	Held string
}

// inquiry asks a lane about a document. The answer has room, so a lane never waits for an asker.
type inquiry struct {
	key    string
	object store.Ref
	answer chan ObjectStatus
}

// Object looks up one object of the target with that key. It makes no call to the
// remote, and waits for none longer than two seconds.
func (w *Writer) Object(ctx context.Context, key string, ref store.Ref) (ObjectStatus, error) {
	status := w.inquire(ctx, inquiry{key: key, object: ref, answer: make(chan ObjectStatus, 1)})
	err := w.opts.Store.View(func(tx *store.Tx) error {
		last, found, errLast := lastCommits.Get(tx, key, ref.Key())
		if found {
			status.LastCommit, status.Removed = &last.Commit, last.Removed
		}
		if !status.Looked && !last.Removed {
			status.File = last.File
		}
		n, _, errNote := notesTable.Get(tx, key, ref.Key())
		status.Refusals, status.Held = n.refusals(listLimit), n.Held
		return errors.Join(errLast, errNote)
	})
	return status, err
}

func (w *Writer) inquire(ctx context.Context, q inquiry) ObjectStatus {
	desk := w.board.desk(q.key)
	if desk == nil {
		return ObjectStatus{}
	}
	ctx, cancel := context.WithTimeout(ctx, inquiryPatience)
	defer cancel()
	select {
	case desk <- q:
		return <-q.answer
	case <-ctx.Done():
		return ObjectStatus{}
	}
}

// answer runs between two turns, when the lane's folders are whole.
func (l *lane) answer(q inquiry) (status ObjectStatus) {
	for _, m := range l.mirrors {
		// After a failed push, the folder holds commits that Git does not.
		if m.Key != q.key || m.folder == nil || m.at != l.head.Commit {
			continue
		}
		id := identityOf(q.object)
		doc, _, err := m.folder.Lookup(id)
		obstacle, err := causeOf(err)
		if err != nil {
			return status
		}
		status = ObjectStatus{Looked: true, File: doc.File, Line: doc.Line}
		if obstacle != nil {
			status.Obstacle = obstacle.String()
		}
		if watch, _, err := read(l.opts.Store, store.Watches, m.Key, q.object.Type.Key()); err == nil && watch.Cursor != "" {
			status.Drift, _ = m.drift.describe(watch, store.Ref{Type: watch.Type, Name: id.Name}) // its failures show in the next turn
		}
	}
	return status
}
