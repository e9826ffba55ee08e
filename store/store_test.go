package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	bolt "go.etcd.io/bbolt"
)

const (
	words   Table[string] = "test/words"
	numbers Queue[int]    = "test/numbers"
)

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(Options{Dir: dir})
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func keysOf(t *testing.T, s *Store, scope string, r Range) (keys []string) {
	t.Helper()
	must(t, s.View(func(tx *Tx) error {
		return words.Scan(tx, scope, r, func(key, _ string) bool { keys = append(keys, key); return true })
	}))
	return keys
}

func TestRecordsAndHashKeySurviveReopening(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir)
	content := []byte(`{"page":"<b>&</b>"}`)
	must(t, first.Update(func(tx *Tx) error { return LastSeen.Put(tx, "shop", "configmaps/a", Live{Content: content}) }))
	must(t, first.Close())

	second := open(t, dir)
	must(t, second.View(func(tx *Tx) error {
		live, _, err := LastSeen.Get(tx, "shop", "configmaps/a")
		if string(live.Content) != string(content) {
			t.Errorf("content is %s, want its own bytes", live.Content)
		}
		return err
	}))
	if key := second.HashKey(); len(key) < 16 || !slices.Equal(key, first.HashKey()) || slices.Equal(key, open(t, t.TempDir()).HashKey()) {
		t.Errorf("the hash key %q is not this file's own", key)
	}
}

func TestASecondOpenerIsRefused(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "another process is using") {
		t.Fatalf("got %v", err)
	}
}

func TestFilesOfOtherFormatsAreRefused(t *testing.T) {
	for _, tc := range []struct{ bucket, format, want string }{
		{"meta", "3", "has format 3 and this release reads up to format 2"},
		{"sessions", "1", "belongs to another program"},
	} {
		dir := t.TempDir()
		db, err := bolt.Open(filepath.Join(dir, fileName), 0o600, nil)
		must(t, err)
		must(t, db.Update(func(tx *bolt.Tx) error {
			b, err := tx.CreateBucket([]byte(tc.bucket))
			return errors.Join(err, b.Put(formatKey, []byte(tc.format)))
		}))
		must(t, db.Close())
		if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
}

func TestAnOlderFileGetsTheNewFormatWithItsFirstWrite(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	must(t, s.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("1")) }))
	must(t, s.Close())
	s = open(t, dir)
	wantFormat := func(want string) {
		t.Helper()
		must(t, s.db.View(func(tx *bolt.Tx) error {
			if got := string(tx.Bucket(metaBucket).Get(formatKey)); got != want {
				t.Errorf("the format is %s, want %s", got, want)
			}
			return nil
		}))
	}
	if s.Update(func(*Tx) error { return errors.New("no") }) == nil {
		t.Error("a failed update succeeded")
	}
	wantFormat("1")
	must(t, s.Update(func(tx *Tx) error { return words.Put(tx, "one", "a", "x") }))
	wantFormat("2")
}

func TestRangesAndScopes(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.Update(func(tx *Tx) (err error) {
		for _, key := range []string{"b/2", "a/1", "b/1", "c/1"} {
			err = errors.Join(err, words.Put(tx, "one", key, "x"))
		}
		return errors.Join(err, words.Put(tx, "two", "b/9", "x"))
	}))
	for r, want := range map[Range]string{
		{}: "a/1 b/1 b/2 c/1", {Prefix: "b/"}: "b/1 b/2", {From: "b/2"}: "b/2 c/1", {Prefix: "b/", From: "b/2"}: "b/2",
	} {
		if got := strings.Join(keysOf(t, s, "one", r), " "); got != want {
			t.Errorf("%+v gives %q, want %q", r, got, want)
		}
	}
	must(t, s.Update(func(tx *Tx) error { return errors.Join(tx.DropScope("one"), tx.DropScope("never used")) }))
	if one, two := keysOf(t, s, "one", Range{}), keysOf(t, s, "two", Range{}); len(one) != 0 || len(two) != 1 {
		t.Errorf("after dropping one scope: %v and %v", one, two)
	}
}

func TestAScannedRecordSharesNothingWithTheOneBefore(t *testing.T) {
	const sets Table[map[string]bool] = "test/sets"
	s := open(t, t.TempDir())
	var read []map[string]bool
	must(t, s.Update(func(tx *Tx) error {
		return errors.Join(sets.Put(tx, "shop", "1", map[string]bool{"a": true}), sets.Put(tx, "shop", "2", map[string]bool{"b": true}),
			sets.Scan(tx, "shop", Range{}, func(_ string, set map[string]bool) bool { read = append(read, set); return true }))
	}))
	if got := fmt.Sprint(read); got != "[map[a:true] map[b:true]]" {
		t.Errorf("read %s", got)
	}
}

func TestQueueKeepsOrderAndSizeAndNeverReusesAPosition(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.Update(func(tx *Tx) error {
		for n := range 300 {
			_, err := numbers.Append(tx, "q", 1000+n)
			must(t, err)
		}
		must(t, errors.Join(numbers.Delete(tx, "q", 300), numbers.Delete(tx, "q", 300), numbers.Delete(tx, "q", 257)))
		position, err := numbers.Append(tx, "q", 2000)
		must(t, err)
		size, err := numbers.Size(tx, "q")
		must(t, err)
		var got []int
		must(t, numbers.Scan(tx, "q", 254, func(_ uint64, n int) bool { got = append(got, n); return len(got) < 3 }))
		if position != 301 || size != (Size{Records: 299, Bytes: int64(len("1000\n")+crc32.Size) * 299}) || !slices.Equal(got, []int{1254, 1255, 1257}) {
			t.Errorf("position %d, size %+v, records %v", position, size, got)
		}
		return nil
	}))
}

func TestAQueuesSizeIsStoredAndGoesWithItsScope(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.Update(func(tx *Tx) error {
		_, kept := numbers.Append(tx, "kept", 1)
		_, dropped := numbers.Append(tx, "dropped", 1)
		return errors.Join(kept, dropped, tx.DropScope("dropped"))
	}))
	must(t, s.View(func(tx *Tx) error {
		for scope, want := range map[string]int64{"kept": 1, "dropped": 0} {
			if size, err := numbers.Size(tx, scope); err != nil || size.Records != want {
				t.Errorf("%s has size %+v (%v)", scope, size, err)
			}
		}
		return nil
	}))
}

func TestAGroupSharesOneTransactionAndOutlivesAFailingMember(t *testing.T) {
	s := open(t, t.TempDir())
	broken := errors.New("broken")
	transactions := map[string]int{}
	var batch []*update
	for _, key := range []string{"a", "fails", "b"} {
		batch = append(batch, &update{fn: func(tx *Tx) error {
			transactions[key] = tx.bolt.ID()
			if err := words.Put(tx, "g", key, "x"); err != nil || key != "fails" {
				return err
			}
			return broken
		}})
	}
	s.commit(slices.Clone(batch))
	if batch[0].err != nil || !errors.Is(batch[1].err, broken) || batch[2].err != nil || transactions["a"] != transactions["b"] {
		t.Errorf("errors %v, %v, %v in transactions %v", batch[0].err, batch[1].err, batch[2].err, transactions)
	}
	if got := keysOf(t, s, "g", Range{}); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("stored %v", got)
	}
}

func TestConcurrentUpdatesAreStoredWhenTheyReturn(t *testing.T) {
	s := open(t, t.TempDir())
	var wg sync.WaitGroup
	for n := range 200 {
		wg.Go(func() {
			key := fmt.Sprint(n)
			err := s.Update(func(tx *Tx) error { return words.Put(tx, "c", key, "x") })
			if err != nil || !slices.Contains(keysOf(t, s, "c", Range{From: key}), key) {
				t.Errorf("update %s returned %v without its record", key, err)
			}
		})
	}
	wg.Wait()
}

func TestOnlyCommittedPutsToItsTableWakeAReader(t *testing.T) {
	s := open(t, t.TempDir())
	wake := make(chan struct{}, 1)
	stop := words.Notify(s, "mine", wake)
	put := func(scope string, result error) {
		_ = s.Update(func(tx *Tx) error { return errors.Join(words.Put(tx, scope, "k", "x"), result) })
	}
	put("other", nil)
	put("mine", errors.New("rolled back"))
	if len(wake) != 0 {
		t.Fatal("woken for nothing")
	}
	put("mine", nil)
	put("mine", nil)
	<-wake
	stop()
	if put("mine", nil); len(wake) != 0 {
		t.Fatal("woken after stop")
	}
}
