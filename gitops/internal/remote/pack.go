package remote

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"hash"
	"io"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/klauspost/compress/zlib"
)

type (
	oid  = plumbing.Hash
	kind = plumbing.ObjectType
)

// object is a Git object. Its data is shared and never changed.
type object struct {
	kind  kind
	data  []byte
	depth int // how many deltas it took to build
}

// large says that the object is a file over MaxFile, whose data may be only its start.
func (o object) large() bool { return o.kind == plumbing.BlobObject && len(o.data) > MaxFile }

// newHasher uses the plain SHA-1 of the standard library: a big tree is hashed for
// every commit, and go-git's collision-detecting one is several times slower.
func newHasher(k kind, size int64) hash.Hash {
	h := sha1.New()
	_, _ = fmt.Fprintf(h, "%s %d\x00", k, size)
	return h
}

func hashOf(k kind, data []byte) oid {
	h := newHasher(k, int64(len(data)))
	h.Write(data)
	return oid(h.Sum(nil))
}

// parseID reads a commit id; the empty string is the zero id.
func parseID(text string) (oid, error) {
	if text != "" && !plumbing.IsHash(text) {
		return oid{}, fmt.Errorf("%q is not a commit id", text)
	}
	return plumbing.NewHash(text), nil
}

// entry is an object as a pack holds it: compressed, and perhaps a delta. The same
// bytes wait in memory, go over the wire and end up in the cache.
type entry struct {
	id     oid
	base   oid // what the delta applies to; zero for a whole object
	packed []byte
}

func wholeEntry(id oid, k kind, data []byte) entry {
	return entry{id: id, packed: deflate(entryHeader(k, len(data)), data)}
}

func deltaEntry(id, base oid, d []byte) entry {
	header := append(entryHeader(plumbing.REFDeltaObject, len(d)), base[:]...)
	return entry{id: id, base: base, packed: deflate(header, d)}
}

func entryHeader(k kind, size int) []byte {
	first := byte(k)<<4 | byte(size&0x0f)
	if size < 0x10 {
		return []byte{first}
	}
	return binary.AppendUvarint([]byte{first | 0x80}, uint64(size>>4))
}

// deflater does not use the standard library's zlib, which takes nearly twice as long for a small file.
type deflater struct {
	out bytes.Buffer
	w   *zlib.Writer
}

var deflaters = sync.Pool{New: func() any {
	w, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // fails only for an unknown level
	return &deflater{w: w}
}}

// deflate returns prefix followed by the compressed data.
func deflate(prefix, data []byte) []byte {
	d := deflaters.Get().(*deflater)
	defer deflaters.Put(d)
	d.out.Reset()
	d.out.Write(prefix)
	d.w.Reset(&d.out)
	_, _ = d.w.Write(data) // a Buffer does not fail
	_ = d.w.Close()
	return bytes.Clone(d.out.Bytes())
}

const packHeaderSize = 12

// packSize is how many bytes [writePack] writes.
func packSize(entries []entry) int {
	size := packHeaderSize + sha1.Size
	for _, e := range entries {
		size += len(e.packed)
	}
	return size
}

// writePack writes a pack and returns its checksum. go-git's encoder would compress every object
// again and search for the deltas that are known here, at a cost that follows the size of the folder.
func writePack(w io.Writer, entries []entry) (oid, error) {
	sum := sha1.New()
	both := io.MultiWriter(w, sum)
	header := binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(entries)))
	if _, err := both.Write(header); err != nil {
		return oid{}, err
	}
	for _, e := range entries {
		if _, err := both.Write(e.packed); err != nil {
			return oid{}, err
		}
	}
	id := oid(sum.Sum(nil))
	_, err := w.Write(id[:])
	return id, err
}

const (
	// minDeltaBase is the size below which an object is simply sent whole.
	minDeltaBase = 2 << 10
	// maxDeltaDepth bounds what reading an object costs, here and on the server.
	maxDeltaDepth = 250
)

// delta collects Git's copy and insert instructions. The writer of an edit knows
// what it kept, so nothing is searched for.
type delta struct {
	ops []byte
}

func (d *delta) keep(from, to int) {
	for from < to {
		n := min(to-from, 0xffff)
		d.ops = append(d.ops, 0xbf, byte(from), byte(from>>8), byte(from>>16), byte(from>>24), byte(n), byte(n>>8))
		from += n
	}
}

func (d *delta) insert(data []byte) {
	for len(data) > 0 {
		n := min(len(data), 0x7f)
		d.ops = append(append(d.ops, byte(n)), data[:n]...)
		data = data[n:]
	}
}

// entry returns the cheaper form of next, which d makes out of old, and that form's depth.
func (d *delta) entry(id oid, next []byte, oldID oid, old object) (entry, int) {
	if oldID.IsZero() || len(old.data) < minDeltaBase || old.depth >= maxDeltaDepth || len(d.ops) >= len(next)/2 {
		return wholeEntry(id, old.kind, next), 0
	}
	sizes := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(len(old.data))), uint64(len(next)))
	return deltaEntry(id, oldID, append(sizes, d.ops...)), old.depth + 1
}

// spliceDelta describes next as old with one stretch replaced, as most edits of a file are.
func spliceDelta(old, next []byte) *delta {
	limit := min(len(old), len(next))
	head := 0
	for head < limit && old[head] == next[head] {
		head++
	}
	tail := 0
	for head+tail < limit && old[len(old)-1-tail] == next[len(next)-1-tail] {
		tail++
	}
	d := &delta{}
	d.keep(0, head)
	d.insert(next[head : len(next)-tail])
	d.keep(len(old)-tail, len(old))
	return d
}
