package gitops

import (
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/reverser/reverser/gitops/internal/remote"
)

// listLimit bounds the lists in a Status.
const listLimit = 20

// Status is the state of one target. Its slices must not be changed.
type Status struct {
	// Synced says that the branch has been fetched and the folder read.
	Synced bool
	// Problem is why nothing can be published just now. It is retried.
	Problem *Problem
	// PathProblem is why the folder is refused as a whole. Its work waits in the store.
	PathProblem *Problem

	LastCommit string
	LastPush   time.Time
	// Commits are the last few, newest first.
	Commits []Commit

	// Refusals and Drift are the first few of RefusalCount and DriftCount.
	Refusals     []Refusal
	RefusalCount int
	Drift        []Drift
	DriftCount   int
}

// Problem is a failure that stops a target.
type Problem struct {
	// Reason is one word in CamelCase.
	Reason  string
	Message string
	// Stalled says that a person must act.
	Stalled bool
}

func (p *Problem) Error() string { return p.Message }

// Refusal is an edit that was not written, or, without an Object, a file that cannot be used.
type Refusal struct {
	// Object is Kind/name. Field is empty when the object is refused as a whole.
	Object, Field string
	Code          string
	File          string
	Line          int
	Message       string
	// Type is the object's [store.Type.Key], and Username the edit's author, if known.
	Type, Username string
	// Difference shows a field's old and new value, as lines that start with - and +.
	// It is an object's content, so it belongs in no log and no resource's status.
	Difference string
}

// Drift is a lasting difference between Git and the cluster.
type Drift struct {
	Object, Message string
	Since           time.Time
}

func invalidSettings(err error) *Problem {
	return &Problem{Reason: "InvalidSettings", Message: err.Error(), Stalled: true}
}

// problemOf is the one place that tells what will pass from what needs a person.
func problemOf(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	if _, ok := errors.AsType[*remote.AccessError](err); ok {
		return &Problem{Reason: "AccessDenied", Message: err.Error(), Stalled: true}
	}
	if rejected, ok := errors.AsType[*remote.RejectedError](err); ok {
		return &Problem{Reason: "PushRejected", Stalled: true,
			Message: rejection(rejected) + "; the work is kept, so allow the appliance to push there or choose another branch"}
	}
	return &Problem{Reason: "GitUnavailable", Message: err.Error()}
}

func rejection(err *remote.RejectedError) string {
	return "the remote rejected the push: " + oneLine(err.Words)
}

// board is where lanes post their targets' status for others to read.
type board struct {
	onChange func()
	// hurried is closed once pushes no longer wait for their interval.
	hurried chan struct{}
	hurry   func()
	// inquiries has the chan inquiry of each running target's lane, by key.
	inquiries sync.Map

	mu        sync.Mutex
	statuses  map[string]Status
	suspended map[string]bool
	posted    chan struct{} // closed and replaced at every post
}

func newBoard(onChange func()) *board {
	b := &board{onChange: onChange, hurried: make(chan struct{}), posted: make(chan struct{})}
	b.hurry = sync.OnceFunc(func() { close(b.hurried) })
	return b
}

func (b *board) setTargets(targets []Target) {
	b.mu.Lock()
	defer b.mu.Unlock()
	statuses, suspended := map[string]Status{}, map[string]bool{}
	for _, target := range targets {
		status := b.statuses[target.Key]
		if target.Suspend {
			status.Problem = nil
		}
		statuses[target.Key], suspended[target.Key] = status, target.Suspend
	}
	b.statuses, b.suspended = statuses, suspended
	b.announce()
}

func (b *board) announce() {
	close(b.posted)
	b.posted = make(chan struct{})
}

func (b *board) status(key string) Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.statuses[key]
}

// active returns the status of the targets that are not suspended, and a channel
// that is closed at the next post.
func (b *board) active() (map[string]Status, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	active := map[string]Status{}
	for key, status := range b.statuses {
		if !b.suspended[key] {
			active[key] = status
		}
	}
	return active, b.posted
}

func (b *board) update(key string, change func(*Status)) {
	b.mu.Lock()
	old, wanted := b.statuses[key]
	status := old
	if wanted {
		change(&status)
		b.statuses[key] = status
	}
	b.announce()
	b.mu.Unlock()
	if b.onChange != nil && !reflect.DeepEqual(old, status) {
		b.onChange()
	}
}
