package gitops

import (
	"reflect"
	"sync"
)

// board is where lanes post their targets' status for others to read.
type board struct {
	onChange func()
	// hurried is closed once pushes no longer wait for their interval.
	hurried chan struct{}
	hurry   func()

	mu        sync.Mutex
	statuses  map[string]Status
	suspended map[string]bool
	posted    chan struct{} // closed and replaced at every post
	// desks has the channel on which each running target's lane takes inquiries.
	desks map[string]chan<- inquiry
}

func newBoard(onChange func()) *board {
	b := &board{onChange: onChange, hurried: make(chan struct{}), posted: make(chan struct{}), desks: map[string]chan<- inquiry{}}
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

// openDesk has a target's inquiries sent to a channel, until the result is called.
func (b *board) openDesk(key string, desk chan<- inquiry) (closeDesk func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.desks[key] = desk
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.desks, key)
	}
}

// desk returns nil for a target that no lane serves.
func (b *board) desk(key string) chan<- inquiry {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.desks[key]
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
