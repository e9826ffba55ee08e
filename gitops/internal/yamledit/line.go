package yamledit

import (
	"strconv"

	"github.com/reverser/reverser/internal/object"
)

// Line returns the line of a field, or of the nearest field above it that the
// document has. It returns 0 if there is no such document.
func (f *File) Line(doc int, path object.Path, shape *object.Shape) int {
	return f.descend(doc, len(path), func(n *node, depth int) entry {
		step := path[depth]
		if step.Key == nil {
			shape = shape.Field(step.Field)
			return n.lookup(step.Field)
		}
		list := shape
		shape = shape.Item()
		for _, item := range n.entries {
			if hasKey(item.value.value, step.Key, list) {
				return item
			}
		}
		return entry{}
	})
}

func hasKey(item any, key object.Object, list *object.Shape) bool {
	fields, ok := item.(object.Object)
	defaulted := list.Key(item)
	for name, value := range key {
		if !object.Equal(fields[name], value, nil) && (defaulted == nil || !object.Equal(defaulted[name], value, nil)) {
			return false
		}
	}
	return ok
}

// LineAt is Line for a path of map keys and, in lists, decimal indexes.
func (f *File) LineAt(doc int, steps []string) int {
	return f.descend(doc, len(steps), func(n *node, depth int) entry {
		if n.kind != listNode {
			return n.lookup(steps[depth])
		}
		if i, err := strconv.Atoi(steps[depth]); err == nil && i >= 0 && i < len(n.entries) {
			return n.entries[i]
		}
		return entry{}
	})
}

func (f *File) descend(doc, steps int, step func(n *node, depth int) entry) int {
	h, err := f.home(doc)
	if err != nil {
		return 0
	}
	c := &f.chunks[h.chunk]
	n := c.root()
	for _, i := range h.items {
		n = n.lookup("items").value.resolved().entries[i].value
	}
	offset := n.body
	for depth := range steps {
		found := step(n.resolved(), depth)
		if found.value == nil {
			break
		}
		offset, n = found.start, found.value
	}
	return c.lineAt(offset)
}
