package store

import (
	"slices"
	"sync"

	bolt "go.etcd.io/bbolt"
)

// group lets concurrent updates share one fsync. Unlike bbolt's own Batch it
// adds no delay: a group is whoever arrived while the previous one was written.
type group struct {
	writing sync.Mutex // held by the caller that commits for the others

	mu      sync.Mutex
	waiting []*update
}

type update struct {
	fn  func(*Tx) error
	err error
}

// Update runs fn in a write transaction and returns once that is on disk.
//
// Concurrent updates share a transaction. When one of them fails, the others
// are rolled back and run again without it, so fn must be safe to repeat.
func (s *Store) Update(fn func(*Tx) error) error {
	mine := &update{fn: fn}
	s.group.mu.Lock()
	s.group.waiting = append(s.group.waiting, mine)
	s.group.mu.Unlock()

	s.group.writing.Lock()
	defer s.group.writing.Unlock()
	s.group.mu.Lock()
	var batch []*update
	if slices.Contains(s.group.waiting, mine) {
		batch, s.group.waiting = s.group.waiting, nil
	}
	s.group.mu.Unlock()
	s.commit(batch)
	return mine.err
}

// commit writes the batch and leaves each member's result in it.
func (s *Store) commit(batch []*update) {
	for len(batch) > 0 {
		failed := -1
		touched := map[topic]bool{}
		err := s.db.Update(func(btx *bolt.Tx) error {
			for i, u := range batch {
				if err := u.fn(&Tx{bolt: btx, touched: touched}); err != nil {
					failed = i
					return err
				}
			}
			return nil
		})
		if failed >= 0 {
			batch[failed].err = err
			batch = slices.Delete(batch, failed, failed+1)
			continue
		}
		for _, u := range batch {
			u.err = err
		}
		if err == nil {
			s.signals.send(touched)
		}
		return
	}
}
