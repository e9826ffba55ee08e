// Package outcomes is the durable queue of what the writer has done with people's
// edits. A feature that must act on a commit or a refusal reads it, and needs no hook
// in the writer. An outcome is appended in the transaction that takes its work out of
// the store, so there is exactly one, and never before the remote has the commit.
//
// Saves follow single changes by their journal positions, and have [store.Outcomes] for that.
package outcomes

import (
	"errors"
	"math"
	"time"

	"github.com/reverser/reverser/store"
)

const (
	queue store.Queue[Outcome] = "outcomes/queue"
	// positions has, under each Reader's name, the last outcome that it is done with.
	positions store.Table[uint64] = "outcomes/readers"
)

// Outcomes that every reader is done with are kept within the first pair of bounds, as
// a recent history. The last bound holds even for unread ones, so that a reader which
// has stopped cannot fill the disk.
const (
	keptRecords = 1000
	keptBytes   = 2 << 20
	unreadBytes = 64 << 20
)

// Outcome is what became of a window, or of a later try of its refused edits.
// It names fields and holds none of their values.
type Outcome struct {
	// Window has the author and the save's message, and no Changes.
	Window store.Window `json:"window"`
	// Commit is nil when no file changed.
	Commit  *Commit  `json:"commit,omitempty"`
	Objects []Object `json:"objects"`
	// At is when the remote was known to have the commit, or to need none.
	At time.Time `json:"at,omitzero"`
	// Review is nil for a target that pushes to its branch.
	Review *Review `json:"review,omitempty"`
}

// Commit is a commit that the remote has.
type Commit struct {
	ID      string `json:"id"`
	Branch  string `json:"branch"`
	Subject string `json:"subject"`
	// Author and Authored are as in Git.
	Author   string    `json:"author"`
	Authored time.Time `json:"authored"`
}

// Object is one thing that happened to an object. A window can both update and refuse fields of one.
type Object struct {
	// Key is the object's [store.Ref.Key].
	Key    string `json:"key"`
	Result Result `json:"result"`
	// Fields is empty when the result is about the whole object.
	Fields []string `json:"fields,omitempty"`
	// File is where the document was, or what stands in the way. It is empty for a new one.
	File string `json:"file,omitempty"`
	// Line, Code and Message say why it was refused or held.
	Line    int    `json:"line,omitempty"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
}

// Result is what happened to an object.
type Result string

// The results. The first three are in the outcome's commit.
const (
	Added   Result = "Add"
	Updated Result = "Update"
	Removed Result = "Remove"
	// Refused edits are kept, and tried again.
	Refused Result = "Refuse"
	// Held is a removal that leaves the document in Git on purpose.
	Held Result = "Hold"
	// Dropped edits had been refused or left out, and the cluster has lost them without anybody's edit.
	Dropped Result = "Drop"
	// LeftOut is a person's edit of an object that something else produces or applies, or a refused
	// one whose document has been removed since. Its Message says which.
	// The watcher appends those that it does not journal, with no Window.
	LeftOut Result = "LeaveOut"
)

// Written says whether the result is a change of the files.
func (r Result) Written() bool { return r == Added || r == Updated || r == Removed }

// Append adds a target's outcomes, and forgets the oldest that are past the bounds.
func Append(tx *store.Tx, target string, all []Outcome) error {
	for _, o := range all {
		if _, err := queue.Append(tx, target, o); err != nil {
			return err
		}
	}
	read := uint64(math.MaxUint64)
	err := positions.Scan(tx, target, store.Range{}, func(_ string, done uint64) bool { read = min(read, done); return true })
	for err == nil {
		size, errSize := queue.Size(tx, target)
		oldest := queue.First(tx, target)
		wanted := size.Records <= keptRecords && size.Bytes <= keptBytes || oldest > read && size.Bytes <= unreadBytes
		if errSize != nil || wanted || size.Records <= 1 {
			return errSize
		}
		err = queue.Delete(tx, target, oldest)
	}
	return err
}

// Backward visits the outcomes that are kept, newest first, until visit returns false.
func Backward(tx *store.Tx, target string, visit func(Outcome) bool) error {
	size, err := queue.Size(tx, target)
	first := queue.First(tx, target)
	for n := uint64(max(size.Records, 0)); n > 0 && err == nil; n-- {
		var o Outcome
		var found bool
		if o, found, err = queue.Get(tx, target, first+n-1); found && !visit(o) {
			break
		}
	}
	return err
}

// Reader is the name under which a feature's place in the queue is stored.
// Outcomes wait for it from its first call of Done, which may be with position 0.
type Reader string

// Scan visits, oldest first, the target's outcomes that the reader is not done with.
// Positions count up by one, so a leap tells of outcomes that could not wait.
func (r Reader) Scan(tx *store.Tx, target string, visit func(position uint64, o Outcome) bool) error {
	return r.ScanAfter(tx, target, 0, visit)
}

// ScanAfter is Scan for a reader that has read up to a position, and not yet stored that.
func (r Reader) ScanAfter(tx *store.Tx, target string, read uint64, visit func(position uint64, o Outcome) bool) error {
	done, _, err := positions.Get(tx, target, string(r))
	return errors.Join(err, queue.Scan(tx, target, max(done, read), visit))
}

// Done moves the reader past a position, in the transaction that stores what it made of it.
func (r Reader) Done(tx *store.Tx, target string, position uint64) error {
	return positions.Put(tx, target, string(r), position)
}

// Leave stops outcomes from waiting for the reader.
func (r Reader) Leave(tx *store.Tx, target string) error {
	return positions.Delete(tx, target, string(r))
}

// Notify is [store.Queue.Notify] for a target's outcomes.
func Notify(s *store.Store, target string, wake chan<- struct{}) (stop func()) {
	return queue.Notify(s, target, wake)
}
