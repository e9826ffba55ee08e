package store

import (
	"errors"
	"os"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/reverser/reverser/internal/failpoint"
)

const (
	copySuffix = ".next"
	// A file is compacted when it has minSpare unused bytes, and three times what it uses.
	// The copy then costs less than the writes that made the file grow.
	minSpare = 8 << 20
	// compactDelay lets a draining backlog finish. A failed compaction waits compactRetry.
	compactDelay = 2 * time.Second
	compactRetry = time.Minute
	// copyBatch bounds the memory of a copy.
	copyBatch = 4 << 20
)

// spare returns the unused bytes inside the file. The write lock must be held.
func (s *Store) spare() int64 {
	stats := s.db.Stats()
	return int64(stats.FreePageN+stats.PendingPageN) * int64(s.pageSize)
}

func (s *Store) wasteful() bool {
	spare := s.spare()
	used := s.size - spare
	return spare >= minSpare && spare >= 3*used || s.space.relievedByCopy(used, spare)
}

// planCompaction needs the write lock.
func (s *Store) planCompaction(wait time.Duration) {
	if s.compaction != nil || !s.wasteful() {
		return
	}
	s.compaction = time.AfterFunc(wait, func() {
		s.group.writing.Lock()
		defer s.group.writing.Unlock()
		if s.compaction = nil; s.closed || !s.wasteful() {
			return
		}
		if err := s.guard(s.compact); err != nil {
			s.log.Warn("cannot shrink the store; it reuses its free space instead", "error", err)
			s.planCompaction(compactRetry)
		}
		s.checkSpace()
	})
}

// compact replaces the file with a copy that has no unused pages. Writes wait, and
// reads go on. Both files hold the same records, so a crash may leave either.
func (s *Store) compact() error {
	copyPath := s.path + copySuffix
	defer func() { _ = os.Remove(copyPath) }() // it is gone after a success
	next, err := bolt.Open(copyPath, 0o600, &bolt.Options{Timeout: lockWait, FreelistType: bolt.FreelistMapType, NoSync: true})
	if err != nil {
		return err
	}
	defer func() { _ = next.Close() }() // after a success this is the old file
	if err := bolt.Compact(next, s.db, copyBatch); err != nil {
		return err
	}
	if err := next.Sync(); err != nil {
		return err
	}
	next.NoSync = false
	failpoint.Crash(failpoint.StoreCopied)
	if err := os.Rename(copyPath, s.path); err != nil {
		return err
	}
	failpoint.Crash(failpoint.StoreSwapped)
	s.swap.Lock()
	s.db, next = next, s.db
	s.swap.Unlock()

	before := s.size
	s.unsyncedName = true
	err = s.db.View(func(tx *bolt.Tx) error { s.size = tx.Size(); return nil })
	s.log.Info("shrank the store", "from", before, "to", s.size)
	return err
}

// syncName makes the file's name durable. Until then, a power cut could bring back
// an older file, so no write may be acknowledged.
func (s *Store) syncName() error {
	if !s.unsyncedName {
		return nil
	}
	dir, err := os.Open(s.space.dir)
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close())
	}
	// Some file systems cannot sync a folder.
	if err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	s.unsyncedName = false
	return nil
}
