package remote

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func TestOnlyWhatIsNewIsFetched(t *testing.T) {
	server, s := httpSite(t)
	s.Commit(t, "main", "History", files{"big": noise(1, 500<<10)})
	s.Commit(t, "main", "Start", files{"big": noise(2, 100<<10)})
	options := Options{CacheDir: t.TempDir()}
	b := open(t, options, s.access)
	publish(t, b, files{"a": "1"})
	publish(t, b, files{"a": "2"})
	b.Close()

	b = open(t, options, s.access)
	_, tree := checkout(t, b)
	equal(t, "file after a restart", read(t, tree, "a"), "2")
	equal(t, "fetches", server.Requests().Fetches, 1)

	s.Commit(t, "main", "Foreign", files{"a": "3"})
	_, tree = checkout(t, b)
	equal(t, "foreign file", read(t, tree, "a"), "3")
	if size := b.objects.cache.size; size > 110<<10 {
		t.Errorf("the cache holds %d bytes for a snapshot of 100 KiB", size)
	}

	// A second user of the folder must not write into the same files.
	second := open(t, options, s.access)
	publish(t, second, files{"a": "4"})
	second.Discard()
	_, tree = checkout(t, b)
	equal(t, "file", read(t, tree, "a"), "4")

	caches := func() int {
		entries, err := os.ReadDir(options.CacheDir)
		check(t, err)
		return len(entries)
	}
	equal(t, "caches", caches(), 1)
	b.Discard()
	equal(t, "caches after Discard", caches(), 0)
}

// TestDamagedCacheIsRebuilt covers what a crash, a full disk or a bad disk leaves behind.
func TestDamagedCacheIsRebuilt(t *testing.T) {
	_, s := httpSite(t)
	s.Commit(t, "main", "Start", manyFiles("shop", 100))
	rewrite := func(change func([]byte) []byte) func(string) {
		return func(name string) {
			data, err := os.ReadFile(name)
			check(t, err)
			check(t, os.WriteFile(name, change(data), 0o600))
		}
	}
	damages := map[string]func(string){
		"removed":   func(name string) { check(t, os.Remove(name)) },
		"a folder":  func(name string) { check(t, os.Remove(name)); check(t, os.MkdirAll(name+"/x", 0o700)) },
		"torn":      rewrite(func(d []byte) []byte { return d[:len(d)-3] }),
		"halved":    rewrite(func(d []byte) []byte { return d[:len(d)/2] }),
		"extended":  rewrite(func(d []byte) []byte { return append(d, noise(3, 100)...) }),
		"scrambled": rewrite(func(d []byte) []byte { return []byte(noise(4, len(d))) }),
		"a hole":    rewrite(func(d []byte) []byte { clear(d[len(d)*3/4:][:100]); return d }),
	}
	for name, damage := range damages {
		for _, file := range []string{"objects", "index"} {
			options := Options{CacheDir: t.TempDir()}
			b := open(t, options, s.access)
			publish(t, b, files{"mark": name + file})
			b.Close()
			damage(filepath.Join(b.cacheDir, file))

			b = open(t, options, s.access)
			if _, tree := checkout(t, b); readAll(tree) != nil {
				fails(t, readAll(tree), "transient", "rebuilt")
			}
			_, tree := checkout(t, b)
			if err := readAll(tree); err != nil {
				t.Fatalf("%s %s: %v", file, name, err)
			}
			equal(t, "mark", read(t, tree, "mark"), name+file)
		}
	}
}

func readAll(tree *Tree) error {
	return fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			_, err = tree.ReadFile(name)
		}
		return err
	})
}

func TestCacheStaysBounded(t *testing.T) {
	server, s := httpSite(t)
	s.Commit(t, "main", "Start", files{"untouched/file": "kept"})
	options := Options{CacheDir: t.TempDir()}
	b := open(t, options, s.access)
	b.growth = growth{bytes: 20 << 10, objects: 1000}
	head, tree := checkout(t, b)
	for i := range 40 {
		head = push(t, b, head, commit(t, tree, files{"big": noise(byte(i), 10<<10)}))
		info, err := os.Stat(filepath.Join(b.cacheDir, "objects"))
		check(t, err)
		if info.Size() > 130<<10 {
			t.Fatalf("after %d pushes the cache holds %d bytes", i+1, info.Size())
		}
	}
	equal(t, "file read through the old Tree", read(t, tree, "untouched/file"), "kept")
	b.Close()
	_, tree = checkout(t, open(t, options, s.access))
	check(t, readAll(tree))
	equal(t, "fetches", fmt.Sprint(server.Requests().Fetches), "1")
}
