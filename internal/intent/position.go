package intent

import (
	"slices"
	"strings"

	"github.com/reverser/reverser/internal/object"
)

// position is one place in an object, and in each manager's FieldsV1 tree.
type position struct {
	path   object.Path
	value  any
	shape  *object.Shape
	claims []claim
	// inAtom says that the place lies inside a value that is owned only as a whole.
	inAtom bool
}

// claim is a manager's part of the tree at a position. It is empty at a leaf.
type claim struct {
	by   *manager
	tree object.Object
}

func rootOf(managers owners, obj object.Object, shape *object.Shape) position {
	root := position{value: obj, shape: shape}
	for _, m := range managers {
		if len(m.fields) > 0 {
			root.claims = append(root.claims, claim{m, m.fields})
		}
	}
	return root
}

// owners returns the managers that own the place or anything under it.
func (p position) owners() owners {
	all := make(owners, len(p.claims))
	for i, c := range p.claims {
		all[i] = c.by
	}
	return all
}

// unsplit says that no manager owns a part of the value apart from the rest.
func (p position) unsplit() bool {
	return !slices.ContainsFunc(p.claims, func(c claim) bool { return len(c.tree) > 0 })
}

// isLeaf says whether the place has no parts that a path could name.
func (p position) isLeaf() bool {
	switch value := p.value.(type) {
	case object.Object:
		return len(value) == 0
	case []any:
		return len(value) == 0 || p.shape.Key(value[0]) == nil
	}
	return true
}

func (p position) isItem() bool { return len(p.path) > 0 && p.path[len(p.path)-1].Key != nil }

// writers returns who, by managedFields, made an edit that leads to this place.
func (p position) writers(edit object.Edit) owners {
	switch {
	case edit.After == nil && !p.inAtom:
		return nil
	case edit.Before != nil && !p.unsplit():
		// A set or a reordered list: its items' owners need not have touched it.
		return nil
	}
	return p.owners()
}

func (p position) at(path object.Path) position {
	for _, step := range path {
		p = p.enter(step)
	}
	return p
}

func (p position) enter(step object.Step) position {
	fields, _ := p.value.(object.Object)
	if step.Key == nil {
		return p.child(step, fields[step.Field])
	}
	items, _ := p.value.([]any)
	for _, item := range items {
		if object.Equal(p.shape.Key(item), step.Key, nil) {
			return p.child(step, item)
		}
	}
	return p.child(step, nil)
}

func (p position) child(step object.Step, value any) position {
	next := p.part(step, value)
	if p.inAtom || (p.unsplit() && !p.isLeaf()) {
		next.claims, next.inAtom = p.claims, true
	}
	return next
}

// part is child for a value that is known to be owned in parts.
func (p position) part(step object.Step, value any) position {
	next := position{path: append(slices.Clip(p.path), step), value: value, shape: p.shape.Field(step.Field)}
	if step.Key != nil {
		next.shape = p.shape.Item()
	}
	for _, c := range p.claims {
		if tree := subtree(c.tree, step); tree != nil {
			next.claims = append(next.claims, claim{c.by, tree})
		}
	}
	return next
}

// subtree follows one step in a FieldsV1 tree. It returns nil if the manager has nothing there.
func subtree(tree object.Object, step object.Step) object.Object {
	if step.Key == nil {
		return object.Map(tree, "f:"+step.Field)
	}
	if found := object.Map(tree, "k:"+string(object.Encode(step.Key))); found != nil {
		return found
	}
	// The server may escape a key's text differently, and leaves out keys that are unset.
	for name := range tree {
		text, isKey := strings.CutPrefix(name, "k:")
		if !isKey || (!strings.Contains(text, `\`) && !hasUnset(step.Key)) {
			continue
		}
		if key, err := object.Decode([]byte(text)); err == nil && sameKey(key, step.Key) {
			return object.Map(tree, name)
		}
	}
	return nil
}

func hasUnset(key object.Object) bool {
	for _, value := range key {
		if value == nil {
			return true
		}
	}
	return false
}

func sameKey(stored, wanted object.Object) bool {
	for name, value := range wanted {
		if !object.Equal(stored[name], value, nil) {
			return false
		}
	}
	return true
}

// children yields the parts of a place that is no leaf.
func (p position) children(yield func(position) bool) {
	fields, _ := p.value.(object.Object)
	for name, value := range fields {
		if !yield(p.child(object.Step{Field: name}, value)) {
			return
		}
	}
	items, _ := p.value.([]any)
	for _, item := range items {
		if key := p.shape.Key(item); key != nil && !yield(p.child(object.Step{Key: key}, item)) {
			return
		}
	}
}

// walk visits the place, and its parts for as long as visit returns true.
func (p position) walk(visit func(position) bool) {
	if len(p.claims) == 0 || !visit(p) || p.isLeaf() {
		return
	}
	for child := range p.children {
		child.walk(visit)
	}
}

// leafOwners adds the owners of the leaves at or under the place to those known.
// It looks no further once it has everyone who has a claim there.
func (p position) leafOwners(known owners) owners {
	complete := func() bool {
		return !slices.ContainsFunc(p.claims, func(c claim) bool { return !slices.Contains(known, c.by) })
	}
	switch {
	case complete():
		return known
	case p.isLeaf():
		return known.with(p.owners()...)
	}
	for child := range p.children {
		if known = child.leafOwners(known); complete() {
			break
		}
	}
	return known
}

// nearestOwners returns the owners of the last place on a path that has any.
func (p position) nearestOwners(path object.Path) owners {
	for _, step := range path {
		next := p.enter(step)
		if len(next.claims) == 0 {
			break
		}
		p = next
	}
	return p.owners()
}

// firstAbsent cuts a path after the first step that leads to nothing.
func (p position) firstAbsent(path object.Path) object.Path {
	for i, step := range path {
		if p = p.enter(step); p.value == nil {
			return path[:i+1]
		}
	}
	return path
}
