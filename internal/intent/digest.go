package intent

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/reverser/reverser/internal/object"
)

// digest is what is remembered of a state's managedFields. Its text is a sorted
// list of words, and is part of the store's format:
//
//	m<manager>:<time>:<size>  a manager's last write, and the size of its last-applied annotation
//	p<field>                  a field in which a person owned something
//	s<field>                  such a field, if it is a leaf that an applier owned too
//	i<field>                  a field that only ignored managers owned
//	autoscaled                an autoscaler set the replicas, though nobody owns them
//
// Managers and fields are hashed. An applier's own fields, nearly all there are,
// are left out.
type digest struct {
	stamps          map[string]stamp
	people, ignored map[string]bool
	shared          map[string]bool
	autoscaled      bool
}

// stamp changes when a manager writes. Times count whole seconds, so the size
// helps to tell two client-side applies within one of them.
type stamp struct {
	time        int64
	lastApplied int
}

func hash(text string) string {
	return strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(text))), 36)
}

func hashPath(path object.Path) string { return hash(path.String()) }

func makeDigest(managers owners, root position, autoscaled bool) string {
	var words []string
	if autoscaled {
		words = append(words, "autoscaled")
	}
	if !managers.any(applier) && !managers.any(ignoredManager) {
		return strings.Join(words, " ")
	}
	for _, m := range managers {
		if m.role != cluster {
			words = append(words, fmt.Sprintf("m%s:%d:%d", m.id(), m.time, m.lastApplied))
		}
	}
	root.walk(func(at position) bool {
		owners := at.owners()
		switch {
		case len(at.path) == 0:
		case owners.any(person):
			words = append(words, "p"+hashPath(at.path))
			if at.isLeaf() && owners.any(applier) {
				words = append(words, "s"+hashPath(at.path))
			}
		case !owners.any(ignoredManager):
			return false
		case !owners.any(applier):
			words = append(words, "i"+hashPath(at.path))
		}
		return true
	})
	slices.Sort(words)
	return strings.Join(words, " ")
}

func parseDigest(text string) digest {
	if text == "" {
		return digest{}
	}
	d := digest{stamps: map[string]stamp{}, people: map[string]bool{}, ignored: map[string]bool{}, shared: map[string]bool{}}
	for word := range strings.FieldsSeq(text) {
		switch rest := word[1:]; word[0] {
		case 'a':
			d.autoscaled = true
		case 'p':
			d.people[rest] = true
		case 's':
			d.shared[rest] = true
		case 'i':
			d.ignored[rest] = true
		case 'm':
			var s stamp
			id, numbers, _ := strings.Cut(rest, ":")
			if _, err := fmt.Sscanf(numbers, "%d:%d", &s.time, &s.lastApplied); err == nil {
				d.stamps[id] = s
			}
		}
	}
	return d
}

// Reapplied says whether an applier has since applied the very value that a person
// gave a field, and so owns it too or instead. owners is the object's State.Owners.
func Reapplied(owners string, field object.Path) bool {
	d, id := parseDigest(owners), hashPath(field)
	return d.known() && (d.shared[id] || (!d.people[id] && !d.ignored[id]))
}

// known says whether the state had an applier or ignored manager, and so was recorded.
func (d digest) known() bool { return len(d.stamps) > 0 }

// wroteSince says whether a manager has written after the digest was made. Where
// nothing was recorded there were only people, who may have written again during a gap.
func (d digest) wroteSince(m *manager, gap bool) bool {
	if !d.known() && m.role == person {
		return gap
	}
	was, seen := d.stamps[m.id()]
	return !seen || m.time > was.time || (m.lastApplied > 0 && m.lastApplied != was.lastApplied)
}
