package store

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"github.com/reverser/reverser/internal/failpoint"
	"github.com/reverser/reverser/internal/panics"
)

// group lets concurrent updates share one fsync. Unlike bbolt's own Batch it
// adds no delay: a group is whoever arrived while the previous one was written.
type group struct {
	writing sync.Mutex // held by the caller that commits for the others

	mu      sync.Mutex
	waiting []*update
}

type update struct {
	fn func(*Tx) error
	// intake marks new work, which must leave the reserve alone.
	intake bool
	// taken, if set, is closed when a transaction takes the update along.
	taken chan struct{}
	err   error
}

// Update runs fn in a write transaction and returns once that is on disk. It is for
// moving work on, and may use the disk's last space.
//
// Concurrent updates share a transaction. When one of them fails, the others
// are rolled back and run again without it, so fn must be safe to repeat. A panic
// in fn is such a failure, and is returned as an error.
func (s *Store) Update(fn func(*Tx) error) error { return s.enqueue(&update{fn: fn}) }

// Admit is [Store.Update] for new work. It fails with [ErrFull] while the space that
// is left is needed to finish the work in hand.
func (s *Store) Admit(fn func(*Tx) error) error { return s.enqueue(&update{fn: fn, intake: true}) }

// UpdateAlong is [Store.Update] for what is in no hurry. It waits for another update to share
// a sync with, which costs more than most updates do, or else until ctx ends.
func (s *Store) UpdateAlong(ctx context.Context, fn func(*Tx) error) error {
	mine := &update{fn: fn, taken: make(chan struct{})}
	s.group.join(mine)
	select {
	case <-mine.taken:
	case <-ctx.Done():
	}
	return s.finish(mine)
}

// Trouble says why the store takes no new work: [ErrFull], or the failure of the latest write.
func (s *Store) Trouble() error {
	if err := s.trouble.Load(); err != nil {
		return *err
	}
	return nil
}

// Probe looks at the disk again, writes to it if the latest write failed, and returns [Store.Trouble].
func (s *Store) Probe() error {
	s.group.writing.Lock()
	defer s.group.writing.Unlock()
	if s.closed {
		return s.Trouble()
	}
	if s.writeErr != nil {
		s.commit([]*update{{fn: func(*Tx) error { return nil }}})
	}
	s.checkSpace()
	return s.Trouble()
}

func (g *group) join(u *update) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = append(g.waiting, u)
}

func (s *Store) enqueue(mine *update) error {
	s.group.join(mine)
	return s.finish(mine)
}

// finish commits all that wait, unless someone else has taken mine along.
func (s *Store) finish(mine *update) error {
	s.group.writing.Lock()
	defer s.group.writing.Unlock()
	s.group.mu.Lock()
	var batch []*update
	if slices.Contains(s.group.waiting, mine) {
		batch, s.group.waiting = s.group.waiting, nil
	}
	s.group.mu.Unlock()
	for _, u := range batch {
		if u.taken != nil {
			close(u.taken)
		}
	}
	if len(batch) > 0 {
		s.checkSpace()
		s.commit(batch)
	}
	return mine.err
}

// commit writes the batch and leaves each member's result in it.
func (s *Store) commit(batch []*update) {
	for full := s.space.full; ; {
		if full {
			batch = slices.DeleteFunc(batch, refuseIntake)
		}
		if len(batch) == 0 {
			return
		}
		touched := map[topic]bool{}
		failed, err := s.write(batch, touched)
		if failed >= 0 {
			batch[failed].err = err
			batch = slices.Delete(batch, failed, failed+1)
			continue
		}
		if isFull(err) && !full && s.space.tight && len(batch) > 1 {
			// The free pages may do for some.
			for _, u := range batch {
				s.commit([]*update{u})
			}
			return
		}
		if isFull(err) && !full {
			// It came too suddenly for the last look at the disk, or from a quota, or the free pages did not do.
			s.space.release()
			full, s.writeErr = true, ErrFull
			s.announceTrouble()
			continue
		}
		if isFull(err) {
			err = ErrFull
		}
		for _, u := range batch {
			u.err = err
		}
		s.writeErr = err
		s.announceTrouble()
		if err == nil {
			s.signals.send(touched)
			s.planCompaction(compactDelay)
		}
		return
	}
}

func refuseIntake(u *update) bool {
	if u.intake {
		u.err = ErrFull
	}
	return u.intake
}

// write tries one transaction. failed is the member that is to blame for err, or -1.
func (s *Store) write(batch []*update, touched map[topic]bool) (failed int, err error) {
	failed = -1
	if failpoint.Active(failpoint.DiskBroken) {
		return failed, fmt.Errorf("write %s: %w", s.path, syscall.EIO)
	}
	if err := s.syncName(); err != nil {
		return failed, err
	}
	s.db.MaxSize = 0
	if s.space.tight && slices.ContainsFunc(batch, func(u *update) bool { return u.intake }) {
		// Free pages may be many and still too scattered for a large record.
		s.db.MaxSize = int(s.size)
	}
	err = s.guard(func() error {
		err := s.db.Update(func(btx *bolt.Tx) error {
			for i, u := range batch {
				tx := &Tx{bolt: btx, touched: touched, damage: &s.damage}
				// survive goes first, since a panic of bbolt's own means damage.
				if err := panics.Catch(func() error { return survive(func() error { return tx.run(u.fn) }) }); err != nil {
					failed = i
					return err
				}
			}
			if s.olderFormat {
				return stampFormat(btx)
			}
			return nil
		})
		if err != nil {
			return err
		}
		s.olderFormat = false
		return s.db.View(func(btx *bolt.Tx) error { s.size = btx.Size(); return nil })
	})
	return failed, err
}

// checkSpace needs the write lock.
func (s *Store) checkSpace() {
	if !s.closed && s.damage.err() == nil {
		s.space.check(s.spare())
		if s.space.tight {
			s.planCompaction(compactDelay)
		}
		s.announceTrouble()
	}
}

func (s *Store) announceTrouble() {
	err := s.writeErr
	if err == nil && s.space.full {
		err = ErrFull
	}
	before := s.Trouble()
	s.trouble.Store(&err)
	if (before == nil) != (err == nil) && s.onChange != nil {
		s.onChange()
	}
}
