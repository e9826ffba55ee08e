package remote

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"sort"
	"strconv"
)

type fileMode uint32

const (
	modeDir        fileMode = 0o040000
	modeFile       fileMode = 0o100644
	modeExecutable fileMode = 0o100755
	modeSymlink    fileMode = 0o120000
	modeSubmodule  fileMode = 0o160000
)

func (m fileMode) regular() bool { return m == modeFile || m == modeExecutable }

// canonical maps the modes of very old repositories as git does.
func (m fileMode) canonical() fileMode {
	switch kind := m & 0o170000; {
	case kind == modeDir || kind == modeSymlink:
		return kind
	case kind != 0o100000:
		return modeSubmodule
	case m&0o100 != 0:
		return modeExecutable
	default:
		return modeFile
	}
}

// item is one entry of a tree object. Its name may point into the listing.
type item struct {
	mode fileMode
	name []byte
	id   oid
}

func (it item) appendTo(out []byte) []byte {
	out = append(strconv.AppendUint(out, uint64(it.mode), 8), ' ')
	return append(append(append(out, it.name...), 0), it.id[:]...)
}

// compareItems is git's order, in which a directory sorts as if its name ended in a slash.
func compareItems(a, b item) int {
	n := min(len(a.name), len(b.name))
	if c := bytes.Compare(a.name[:n], b.name[:n]); c != 0 {
		return c
	}
	return cmp.Compare(a.sortByte(n), b.sortByte(n))
}

func (it item) sortByte(i int) byte {
	switch {
	case i < len(it.name):
		return it.name[i]
	case it.mode == modeDir:
		return '/'
	default:
		return 0
	}
}

// listing is a tree object in its encoded form, with the offset of each item, so
// that finding and replacing one item touches no other.
type listing struct {
	raw    []byte
	starts []int
	// repaired says that raw is not the object as stored, which was out of order or had odd modes.
	repaired bool
}

var errBadTree = errors.New("the repository holds a malformed tree: run git fsck on it")

func parseListing(raw []byte) (listing, error) {
	l := listing{raw: raw}
	var previous item
	for at := 0; at < len(raw); {
		it, size := decodeItem(raw[at:])
		if size == 0 {
			return listing{}, errBadTree
		}
		if raw[at] == '0' || it.mode != it.mode.canonical() || (at > 0 && compareItems(previous, it) >= 0) {
			l.repaired = true
		}
		l.starts = append(l.starts, at)
		previous, at = it, at+size
	}
	if l.repaired {
		return l.repair(), nil
	}
	return l, nil
}

// decodeItem returns the first item of raw and its size, which is 0 if it is malformed.
func decodeItem(raw []byte) (it item, size int) {
	i := 0
	for ; i < len(raw) && raw[i] >= '0' && raw[i] <= '7'; i++ {
		it.mode = it.mode<<3 | fileMode(raw[i]-'0')
	}
	end := bytes.IndexByte(raw, 0)
	if i == 0 || end <= i+1 || raw[i] != ' ' || end+1+len(it.id) > len(raw) {
		return item{}, 0
	}
	it.name, it.id = raw[i+1:end], oid(raw[end+1:])
	return it, end + 1 + len(it.id)
}

func (l listing) repair() listing {
	items := make([]item, l.len())
	for i := range items {
		items[i] = l.item(i)
		items[i].mode = items[i].mode.canonical()
	}
	slices.SortStableFunc(items, compareItems)
	fixed := listing{repaired: true}
	for _, it := range slices.CompactFunc(items, func(a, b item) bool { return compareItems(a, b) == 0 }) {
		fixed.add(it)
	}
	return fixed
}

func (l listing) len() int { return len(l.starts) }

func (l listing) start(i int) int {
	if i == len(l.starts) {
		return len(l.raw)
	}
	return l.starts[i]
}

func (l listing) encoded(i int) []byte { return l.raw[l.starts[i]:l.start(i+1)] }

func (l listing) item(i int) item {
	it, _ := decodeItem(l.encoded(i))
	return it
}

// search returns where an item of this name and sort is, or belongs.
func (l listing) search(it item) (int, bool) {
	return sort.Find(l.len(), func(i int) int { return compareItems(it, l.item(i)) })
}

func (l listing) find(name string) (item, bool) {
	for _, mode := range [...]fileMode{modeFile, modeDir} {
		if i, ok := l.search(item{mode: mode, name: []byte(name)}); ok {
			return l.item(i), true
		}
	}
	return item{}, false
}

func (l *listing) add(it item) {
	l.starts = append(l.starts, len(l.raw))
	l.raw = it.appendTo(l.raw)
}

// addRange appends the items from up to to of another listing.
func (l *listing) addRange(other listing, from, to int) {
	shift := len(l.raw) - other.start(from)
	for _, start := range other.starts[from:to] {
		l.starts = append(l.starts, start+shift)
	}
	l.raw = append(l.raw, other.raw[other.start(from):other.start(to)]...)
}

// splice is one change to a listing: the item is put in, or its namesake is taken out.
type splice struct {
	item
	remove bool
}

// apply writes the listing with the splices made into out's memory, and returns the
// delta between the two.
func (l listing) apply(splices []splice, out listing) (listing, *delta) {
	slices.SortFunc(splices, func(a, b splice) int { return compareItems(a.item, b.item) })
	out = listing{raw: out.raw[:0], starts: out.starts[:0]}
	d := &delta{}
	done := 0
	keepUntil := func(i int) {
		out.addRange(l, done, i)
		d.keep(l.start(done), l.start(i))
		done = i
	}
	for _, s := range splices {
		i, found := l.search(s.item)
		keepUntil(i)
		if found {
			done++
		}
		if !s.remove {
			out.add(s.item)
			d.insert(out.encoded(out.len() - 1))
		}
	}
	keepUntil(l.len())
	return out, d
}
