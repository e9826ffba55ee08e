package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// filled returns the bytes of a store with 300 unpushed changes.
func filled(t *testing.T) []byte {
	dir := t.TempDir()
	s := open(t, dir)
	must(t, s.Update(func(tx *Tx) (err error) {
		for i := 0; i < 300 && err == nil; i++ {
			_, err = Journal.Append(tx, "shop", Change{Object: Ref{Name: fmt.Sprint("object-", i)}})
		}
		return err
	}))
	must(t, s.Close())
	data, err := os.ReadFile(filepath.Join(dir, fileName))
	must(t, err)
	return data
}

// use reads and writes a file as an appliance would, and returns the store that it ends up with.
func use(t *testing.T, data []byte) (s *Store, changes int) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
	work := func(tx *Tx) error {
		changes = 0
		err := Journal.Scan(tx, "shop", 0, func(position uint64, c Change) bool {
			if changes++; c.Object.Name != fmt.Sprint("object-", position-1) {
				t.Errorf("position %d holds %q", position, c.Object.Name)
			}
			return true
		})
		return errors.Join(err, words.Put(tx, "shop", "a", "b"))
	}
	s = open(t, dir)
	if err := s.Update(work); err != nil {
		<-s.Damaged()
		if later := s.View(func(*Tx) error { return nil }); !errors.Is(err, ErrDamaged) || !errors.Is(later, ErrDamaged) {
			t.Fatalf("got %v, and then %v", err, later)
		}
		must(t, s.Close())
		s = open(t, dir)
		must(t, s.Update(work))
	}
	return s, changes
}

func TestADamagedFileIsSetAsideAndNamed(t *testing.T) {
	whole, page := filled(t), os.Getpagesize()
	for name, c := range map[string]struct {
		data []byte
		says string
	}{
		"text":         {[]byte("not a store"), "header"},
		"both headers": {append(make([]byte, 2*page), whole[2*page:]...), "header"},
		"cut short":    {whole[:3*page], "an unknown number"},
		"blank pages":  {append(whole[:2*page:2*page], make([]byte, len(whole)-2*page)...), "a page cannot be read"},
		"one letter":   {bytes.ReplaceAll(whole, []byte("object-77"), []byte("object-78")), "Unpushed changes in it: 300"},
	} {
		t.Run(name, func(t *testing.T) {
			s, changes := use(t, c.data)
			losses := s.Losses()
			if changes != 0 || len(losses) != 1 || !strings.Contains(losses[0], c.says) || !strings.Contains(losses[0], s.asides[0]) {
				t.Fatalf("%d changes, and the losses %q", changes, losses)
			}
			if kept, err := os.ReadFile(s.asides[0]); err != nil || !bytes.Equal(kept, c.data) {
				t.Errorf("the file was not kept as it was: %v", err)
			}
			must(t, os.Remove(s.asides[0]))
			if losses := s.Losses(); len(losses) > 0 {
				t.Errorf("the notice outlives the file: %q", losses)
			}
		})
	}
}

func TestNoiseOnAnyPageIsNoticedOrHarmless(t *testing.T) {
	whole, page, noticed := filled(t), os.Getpagesize(), 0
	for at := 2 * page; at < len(whole); at += page {
		data := bytes.Clone(whole)
		_, _ = rand.NewChaCha8([32]byte{byte(at / page)}).Read(data[at : at+page])
		s, changes := use(t, data)
		if noticed += len(s.Losses()); len(s.Losses()) == 0 && changes != 300 {
			t.Errorf("with noise on page %d, %d changes are left and nothing was noticed", at/page, changes)
		}
	}
	if noticed == 0 {
		t.Error("no noise was noticed")
	}
}

func TestAFileThatShrinksUnderItsMappingIsDamage(t *testing.T) {
	s, _ := use(t, filled(t))
	must(t, os.Truncate(s.path, 0))
	if err := s.View(func(tx *Tx) error { _, err := Journal.Size(tx, "shop"); return err }); !errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v", err)
	}
}

func TestACallersPanicIsNoDamage(t *testing.T) {
	s := open(t, t.TempDir())
	defer func() {
		if recover() == nil || s.Damage() != nil {
			t.Errorf("the panic was swallowed, or taken for damage: %v", s.Damage())
		}
	}()
	_ = s.View(func(*Tx) error {
		var missing *Change
		return errors.New(missing.UID)
	})
}
