package yamledit

import (
	"slices"

	"github.com/reverser/reverser/internal/object"
)

type kind uint8

const (
	scalarNode kind = iota
	mapNode
	listNode
	aliasNode
)

// node is a value and its place in a chunk's text.
type node struct {
	kind kind
	// start is before the anchor and tag, content after them, and body at the
	// value's first byte. A block ends before its last line break.
	start, content, body, end int
	value                     any
	entries                   []entry

	flow bool
	// bare marks the map in [a: 1], which has no braces.
	bare bool
	// quote is a scalar's first byte if that is one of ' " | >, and else 0.
	quote byte
	block *blockScalar

	anchor, tag string
	target      *node
	// linked says that an anchor or alias is in or under the node.
	linked bool
	// weight and height are the size and depth with aliases expanded.
	weight, height int
}

// blockScalar is the layout of a | or > scalar.
type blockScalar struct {
	headerEnd int // after the indicators
	indent    int // the content's column
	keep      bool
}

// entry is a key with its value, or a list's item.
type entry struct {
	start int
	// mark is the offset after the colon or dash, or the start of an item in
	// brackets. It is -1 for a key that has no colon.
	mark       int
	name       string
	merge      bool
	key, value *node
}

func (n *node) resolved() *node {
	if n.kind == aliasNode {
		return n.target
	}
	return n
}

func (n *node) isCollection() bool { return n.kind == mapNode || n.kind == listNode }

func (n *node) isBlockCollection() bool { return n.isCollection() && !n.flow }

// holds says whether a value is of the same kind as this collection.
func (n *node) holds(value any) bool {
	switch value.(type) {
	case object.Object:
		return n.kind == mapNode
	case []any:
		return n.kind == listNode
	}
	return false
}

// sources returns the maps that the value of a << key names, strongest first.
func (n *node) sources() []*node {
	if n.kind != listNode {
		return []*node{n}
	}
	sources := make([]*node, len(n.entries))
	for i, item := range n.entries {
		sources[i] = item.value
	}
	return sources
}

// lookup finds the entry that gives a key its value, also through << keys.
// The value of the entry is nil if there is none.
func (n *node) lookup(name string) entry {
	for _, ent := range slices.Backward(n.resolved().entries) {
		if ent.merge {
			for _, source := range ent.value.sources() {
				if found := source.lookup(name); found.value != nil {
					return found
				}
			}
		} else if ent.key != nil && ent.name == name {
			return ent
		}
	}
	return entry{}
}

// walk visits a node and all that is written under it.
func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, ent := range n.entries {
		ent.value.walk(visit)
	}
}

func tooDeep(line int) *Error {
	return &Error{TooDeep, line, "values are nested more than 200 levels deep; flatten them"}
}

// size is the number of entries of a map or list, and 0 for anything else.
func size(value any) int {
	switch value := value.(type) {
	case object.Object:
		return len(value)
	case []any:
		return len(value)
	}
	return 0
}
