package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const pages Queue[string] = "test/pages"

func fileSize(t *testing.T, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		return 0
	}
	must(t, err)
	return info.Size()
}

func TestAFullDiskRefusesNewWorkAndGivesUpItsReserveForTheRest(t *testing.T) {
	dir, changes := t.TempDir(), 0
	s, err := Open(Options{Dir: dir, OnChange: func() { changes++ }})
	must(t, err)
	defer func() { must(t, s.Close()) }()
	s.space.release()
	const size, reserve = 16 << 20, 1 << 20
	others := int64(0)
	s.space.measure = func(string) (volume, error) { return volume{size, size - others - fileSize(t, s.space.path())}, nil }
	put := func(tx *Tx) error { return words.Put(tx, "shop", "a", "b") }

	must(t, s.Admit(put))
	if got := fileSize(t, s.space.path()); got != reserve {
		t.Fatalf("the reserve has %d bytes", got)
	}
	others = size - reserve
	if err := s.Admit(put); !errors.Is(err, ErrFull) || !errors.Is(s.Trouble(), ErrFull) || fileSize(t, s.space.path()) != 0 {
		t.Fatalf("a full disk gave %v and %v, with %d bytes still reserved", err, s.Trouble(), fileSize(t, s.space.path()))
	}
	must(t, s.Update(put))
	if err := s.Probe(); !errors.Is(err, ErrFull) {
		t.Fatalf("the reserve was taken for free space: %v", err)
	}
	others = 0
	must(t, s.Probe())
	must(t, s.Admit(put))
	if got := fileSize(t, s.space.path()); got != reserve || changes != 2 {
		t.Fatalf("the reserve has %d bytes, after %d changes of state", got, changes)
	}
}

func appendPage(size int) func(*Tx) error {
	return func(tx *Tx) error { _, err := pages.Append(tx, "shop", strings.Repeat("x", size)); return err }
}

// openOnAFullDisk returns a store with 3 MiB of free pages, on a volume of 16 MiB that others have filled but for free bytes.
func openOnAFullDisk(t *testing.T, free int64) *Store {
	s := open(t, t.TempDir())
	must(t, s.Update(appendPage(3<<20)))
	must(t, s.Update(func(tx *Tx) error { return pages.Delete(tx, "shop", 1) }))
	must(t, s.Update(appendPage(1))) // pages are free from the write after the one that gave them up
	s.space.release()
	room := free + s.size
	s.space.measure = func(string) (volume, error) {
		return volume{size: 16 << 20, free: max(room-s.size-fileSize(t, s.space.path()), 0)}, nil
	}
	return s
}

func TestOnAFullDiskNewWorkGetsOnlyTheFilesFreePages(t *testing.T) {
	s := openOnAFullDisk(t, 0)
	before, large := s.size, &update{fn: appendPage(4 << 20), intake: true}
	s.group.join(large)
	must(t, s.Admit(appendPage(1<<10)))
	if !errors.Is(large.err, ErrFull) || s.size != before {
		t.Errorf("work that needs the reserve's room gave %v, and the file went from %d to %d bytes", large.err, before, s.size)
	}
	must(t, s.Update(appendPage(4<<20)))
}

func TestOnAFullDiskFreePagesThatDoNotSufficeAreGivenBack(t *testing.T) {
	s := openOnAFullDisk(t, 1<<20)
	large := appendPage(3<<20 + 256<<10)
	if err := s.Admit(large); !errors.Is(err, ErrFull) {
		t.Fatalf("work that needs the reserve's room gave %v", err)
	}
	for deadline := time.Now().Add(time.Minute); fileSize(t, s.path) > 1<<20; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the file still has %d bytes", fileSize(t, s.path))
		}
	}
	must(t, s.Admit(large))
}

func TestADrainedFileShrinksBesideReadersAndWriters(t *testing.T) {
	dir := t.TempDir()
	s, path := open(t, dir), filepath.Join(dir, fileName)
	const backlog = 200
	must(t, s.Update(func(tx *Tx) (err error) {
		for i := 0; i < backlog && err == nil; i++ {
			_, err = pages.Append(tx, "shop", strings.Repeat("x", 64<<10))
		}
		return err
	}))
	must(t, s.Update(func(tx *Tx) (err error) {
		for position := uint64(1); position <= backlog && err == nil; position++ {
			err = pages.Delete(tx, "shop", position)
		}
		return err
	}))
	written := int64(0)
	for deadline := time.Now().Add(time.Minute); fileSize(t, path) > 1<<20; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the file still has %d bytes", fileSize(t, path))
		}
		must(t, s.Update(func(tx *Tx) error { _, err := numbers.Append(tx, "shop", 1); return err }))
		keysOf(t, s, "shop", Range{})
		written++
	}
	if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "another process") {
		t.Errorf("the new file is not locked: %v", err)
	}
	key := s.HashKey()
	must(t, s.Close())

	must(t, os.WriteFile(path+copySuffix, []byte("half a copy"), 0o600))
	s = open(t, dir)
	must(t, s.Update(func(tx *Tx) error {
		size, _ := numbers.Size(tx, "shop")
		position, err := pages.Append(tx, "shop", "next")
		if position != backlog+1 || size.Records != written || string(s.HashKey()) != string(key) || fileSize(t, path+copySuffix) != 0 {
			t.Errorf("after shrinking: position %d, and %d of %d records", position, size.Records, written)
		}
		return err
	}))
}
