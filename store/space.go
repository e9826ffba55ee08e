package store

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/reverser/reverser/internal/failpoint"
)

// ErrFull is why [Store.Admit] refuses new work while the disk has no room for it.
var ErrFull = errors.New("the disk is full")

const (
	reserveName = "reserve"
	// The reserve is a sixteenth of the volume, up to maxReserve.
	maxReserve = 16 << 20
	// With plenty of free space, no reserve is written yet.
	plenty    = 4 << 30
	holdRetry = 10 * time.Second
)

// volume is the size of a file system, and what is left of it.
type volume struct{ size, free int64 }

func (v volume) reserve() int64 { return min(v.size/16, maxReserve) }

// space keeps room for finishing work. Taking a push out of the store is itself a
// write, so a disk that is full to the last byte would never drain. A file holds
// that room against other users of the volume, and is deleted when the disk fills.
//
// Its fields belong to whoever holds the group's write lock.
type space struct {
	dir     string
	measure func(dir string) (volume, error)
	// held says that the reserve file is there, and full that new work is refused.
	held, full bool
	// tight says that what is free is the reserve's room, so new work may not grow the store's file.
	tight bool
	// seen is the volume at the latest check.
	seen volume
	// failed is when the reserve last could not be written, as under a quota that the volume does not show.
	failed time.Time
}

func (s *space) path() string { return filepath.Join(s.dir, reserveName) }

// check finds out whether there is room for new work. spare is the unused space inside the store's file.
func (s *space) check(spare int64) {
	s.tight = false
	v, err := s.measure(s.dir)
	if err != nil || v.size == 0 {
		s.full = false // only a failing write can tell
		return
	}
	if failpoint.Active(failpoint.DiskFull) {
		v.free, spare = 0, 0
	}
	s.seen = v
	reserve := v.reserve()
	switch {
	case s.held && v.free >= reserve/2, v.free >= plenty:
		s.full = false
	case !s.held && v.free >= 2*reserve:
		if time.Since(s.failed) > holdRetry {
			s.full = isFull(s.hold(reserve))
		}
	default:
		s.release()
		// Work that fits into the file's free pages takes nothing from the disk.
		s.full, s.tight = spare < 2*reserve, true
	}
}

// relievedByCopy says that a copy of the used bytes fits on a tight disk, and that the spare ones would then end that.
// The few spare pages that a fresh copy has too do not count.
func (s *space) relievedByCopy(used, spare int64) bool {
	reserve := s.seen.reserve()
	return s.tight && used < s.seen.free && spare >= reserve/4 && s.seen.free+spare >= 2*reserve
}

// hold writes random bytes, since a file system may store zeros in no space.
func (s *space) hold(size int64) error {
	f, err := os.OpenFile(s.path(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(f, rand.Reader, size)
	s.held = true
	if err = errors.Join(err, f.Close()); err != nil {
		s.release()
		s.failed = time.Now()
	}
	return err
}

// release says whether it made room.
func (s *space) release() bool {
	released := s.held && os.Remove(s.path()) == nil
	s.held = false
	return released
}

// isFull goes by the text, because bbolt does not wrap all its causes.
func isFull(err error) bool {
	return err != nil && slices.ContainsFunc([]error{syscall.ENOSPC, syscall.EDQUOT, bolterrors.ErrMaxSizeReached},
		func(cause error) bool { return strings.Contains(err.Error(), cause.Error()) })
}
