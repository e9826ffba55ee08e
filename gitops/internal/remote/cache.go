package remote

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// cache is the on-disk copy of the remote's recent snapshots, in two append-only
// files. "objects" is pack entries end to end. "index" is a series of checksummed
// records, each naming the objects of one fetch or push. Nothing is synced: a torn
// record is cut off on opening, and every object read is checked against its name.
type cache struct {
	dir            string // "" when the files are nameless and die with the process
	objects, index *os.File
	size           int64 // of objects
	indexSize      int64
	offsets        map[oid]int64
	// tips are the latest commits whose whole tree is here, newest first.
	tips []oid
	// firstSize and firstCount describe the first record: what a snapshot costs.
	firstSize  int64
	firstCount int
}

const (
	keptTips = 4

	// A record is a count, the size of the objects file, a tip, that many pairs of
	// name and offset, and a checksum.
	recordHead = 4 + 8 + len(oid{})
	recordPair = len(oid{}) + 8
)

// growth is how much a cache may gain, beyond doubling, before it is rebuilt. Each
// object also has an entry in memory.
type growth struct {
	bytes   int64
	objects int
}

var defaultGrowth = growth{bytes: 32 << 20, objects: 20_000}

func openCache(dir string) (*cache, error) {
	c := &cache{dir: dir, offsets: map[oid]int64{}}
	var err error
	if c.objects, err = openCacheFile(dir, "objects"); err == nil {
		if c.index, err = openCacheFile(dir, "index"); err == nil {
			err = c.load()
		}
	}
	if err != nil {
		c.close()
		return nil, fmt.Errorf("open the Git cache: %w", err)
	}
	return c, nil
}

func openCacheFile(dir, name string) (*os.File, error) {
	if dir == "" {
		f, err := os.CreateTemp("", "reverser-git-")
		if err == nil {
			_ = os.Remove(f.Name())
		}
		return f, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	name = filepath.Join(dir, name)
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil && os.RemoveAll(name) == nil {
		return os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
	}
	return f, err
}

func (c *cache) load() error {
	info, err := c.objects.Stat()
	if err != nil {
		return err
	}
	index, err := io.ReadAll(c.index)
	if err != nil {
		return err
	}
	for len(index) >= recordHead {
		end := int64(recordHead) + int64(binary.BigEndian.Uint32(index))*int64(recordPair)
		if end+crc32.Size > int64(len(index)) || crc32.ChecksumIEEE(index[:end]) != binary.BigEndian.Uint32(index[end:]) ||
			offsetAt(index[4:]) > info.Size() {
			break
		}
		c.apply(index[:end])
		index = index[end+crc32.Size:]
	}
	return c.trim()
}

func offsetAt(b []byte) int64 { return int64(binary.BigEndian.Uint64(b) & (1<<63 - 1)) }

func appendOffset(b []byte, offset int64) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(offset))
}

// apply takes a record, less its checksum, into memory.
func (c *cache) apply(record []byte) {
	c.size = offsetAt(record[4:])
	for pair := range slices.Chunk(record[recordHead:], recordPair) {
		c.offsets[oid(pair)] = offsetAt(pair[len(oid{}):])
	}
	if tip := oid(record[12:]); !tip.IsZero() {
		c.tips = slices.Insert(slices.DeleteFunc(c.tips, func(id oid) bool { return id == tip }), 0, tip)
		c.tips = c.tips[:min(len(c.tips), keptTips)]
	}
	if c.indexSize == 0 {
		c.firstSize, c.firstCount = c.size, len(c.offsets)
	}
	c.indexSize += int64(len(record)) + crc32.Size
}

// trim cuts off whatever no record accounts for.
func (c *cache) trim() error {
	return errors.Join(c.index.Truncate(c.indexSize), c.objects.Truncate(c.size))
}

func (c *cache) clear() error {
	*c = cache{dir: c.dir, objects: c.objects, index: c.index, offsets: map[oid]int64{}}
	return c.trim()
}

func (c *cache) close() {
	_ = c.objects.Close()
	_ = c.index.Close()
}

func (c *cache) has(id oid) bool {
	_, ok := c.offsets[id]
	return ok
}

func (c *cache) overgrown(g growth) bool {
	return c.size > 2*c.firstSize+g.bytes || len(c.offsets) > 2*c.firstCount+g.objects
}

// batch adds objects to the cache, all or none.
type batch struct {
	cache *cache
	w     *bufio.Writer
	end   int64
	added []oid
}

// update runs fill and keeps what it added. A tip other than zero is recorded as complete.
func (c *cache) update(tip oid, fill func(*batch) error) error {
	b := &batch{cache: c, w: bufio.NewWriterSize(io.NewOffsetWriter(c.objects, c.size), 32<<10), end: c.size}
	err := fill(b)
	if err == nil {
		err = b.commit(tip)
	}
	if err != nil {
		for _, id := range b.added {
			delete(c.offsets, id)
		}
		_ = c.trim() // the next batch overwrites the rest anyway
	}
	return err
}

func (b *batch) Write(p []byte) (int, error) {
	n, err := b.w.Write(p)
	b.end += int64(n)
	return n, err
}

// name records where an object is. The first place stands, so deltas cannot form a loop.
func (b *batch) name(id oid, offset int64) {
	if !b.cache.has(id) {
		b.cache.offsets[id] = offset
		b.added = append(b.added, id)
	}
}

func (b *batch) add(e entry) error {
	if b.cache.has(e.id) {
		return nil
	}
	b.name(e.id, b.end)
	_, err := b.Write(e.packed)
	return err
}

func (b *batch) commit(tip oid) error {
	if err := b.w.Flush(); err != nil {
		return err
	}
	record := make([]byte, 0, recordHead+len(b.added)*recordPair+crc32.Size)
	record = binary.BigEndian.AppendUint32(record, uint32(len(b.added)))
	record = append(appendOffset(record, b.end), tip[:]...)
	for _, id := range b.added {
		record = appendOffset(append(record, id[:]...), b.cache.offsets[id])
	}
	sealed := binary.BigEndian.AppendUint32(record, crc32.ChecksumIEEE(record))
	if _, err := b.cache.index.WriteAt(sealed, b.cache.indexSize); err != nil {
		return err
	}
	b.cache.apply(record)
	return nil
}

// replace swaps the contents for what fill writes into an empty cache.
func (c *cache) replace(fill func(*cache) error) error {
	dir := c.dir
	if dir != "" {
		dir = filepath.Join(c.dir, "next")
		defer func() { _ = os.RemoveAll(dir) }()
	}
	next, err := openCache(dir)
	if err != nil {
		return err
	}
	if err = next.clear(); err == nil {
		err = fill(next)
	}
	if err == nil && dir != "" {
		// The index goes first and comes last, so a crash between these leaves an empty cache.
		if err = os.RemoveAll(filepath.Join(c.dir, "index")); err == nil {
			if err = os.Rename(filepath.Join(dir, "objects"), filepath.Join(c.dir, "objects")); err == nil {
				err = os.Rename(filepath.Join(dir, "index"), filepath.Join(c.dir, "index"))
			}
		}
	}
	if err != nil {
		next.close()
		return err
	}
	c.close()
	next.dir = c.dir
	*c = *next
	return nil
}
