package gitops

import (
	"slices"

	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

// updateRefused handles an edit to an object whose creation has not reached Git.
func (s *subject) updateRefused(r refused) error {
	whole := *r.Whole
	if whole.Op == store.Delete {
		s.setNote(s.change.Object, note{}) // it is back
		return s.update()
	}
	whole.After, whole.UID = s.change.After, s.change.UID
	if sameAuthor(r.Window, s.window) {
		s.change.Change = whole
		return s.create()
	}
	r.Whole = &whole
	s.setNote(s.change.Object, note{})
	s.share(r)
	return nil
}

// share keeps a refusal that two people have now had a hand in. It will land under
// the committer, and is tried soon, as the second edit may have removed the cause.
func (s *subject) share(r refused) {
	r.Window = authorless(r.Window)
	s.keep(r)
	s.retries.recheck(s.change.Object.Key())
}

func sameAuthor(a, b store.Window) bool {
	if a.Actor == nil || b.Actor == nil {
		return a.Actor == b.Actor && a.Unresolved == b.Unresolved
	}
	return a.Actor.Username == b.Actor.Username
}

// supersede squares new edits with the object's refused ones. It returns the edits
// to write, and the fields whose refusals they replace.
func (s *subject) supersede(edits []object.Edit) (remaining []object.Edit, replaced []object.Path, err error) {
	n := s.note(s.change.Object.Key())
	earlier := n.Refused
	var shared []refused
	n.Refused, n.Held = nil, ""
	for _, r := range earlier {
		old, err := r.edit()
		if err != nil {
			return nil, nil, err
		}
		now, _ := object.Get(s.to.Live, old.Path, s.to.Shape)
		within := func(edit object.Edit) bool { return old.Path.Covers(edit.Path) }
		first := slices.IndexFunc(edits, within)
		// A list or an item keeps a part of the refused edit, unless that is taken back.
		buildsOn := first >= 0 && isCompound(old.After) && isCompound(now) && !object.Equal(now, old.Before, nil)
		switch {
		case object.Equal(now, old.After, nil):
			n.Refused = append(n.Refused, r)
		case buildsOn && !sameAuthor(r.Window, s.window):
			edits, r.After = slices.DeleteFunc(edits, within), object.Encode(now)
			shared = append(shared, r)
		case buildsOn || (first >= 0 && object.Equal(edits[first].Before, old.After, nil)):
			// Git never got the refused value, so the edit starts from the one before it.
			edits = slices.Insert(slices.DeleteFunc(edits, within), first, object.Edit{Path: old.Path, Before: old.Before, After: now})
			fallthrough
		default:
			replaced = append(replaced, old.Path)
		}
	}
	s.setNote(s.change.Object, n)
	for _, r := range shared {
		s.share(r)
	}
	// What is back where it started asks nothing of Git.
	return slices.DeleteFunc(edits, func(edit object.Edit) bool { return object.Equal(edit.Before, edit.After, nil) }), replaced, nil
}

// rekeyedLists returns the lists that both lose and gain an item, as one does when an item's key changes.
func rekeyedLists(edits []object.Edit) (lists []object.Path) {
	for _, group := range inseparable(edits) {
		last := len(group[0].Path) - 1
		loses := slices.ContainsFunc(group, func(edit object.Edit) bool { return edit.After == nil })
		gains := slices.ContainsFunc(group, func(edit object.Edit) bool { return edit.Before == nil })
		if loses && gains && group[0].Path[last].Key != nil {
			lists = append(lists, group[0].Path[:last])
		}
	}
	return lists
}

// lift makes the refusals inside a list one refusal of the whole list, if one of them is in
// an item that is gone. Its value may live on under the item's new key, where its path
// would not find it, and must not pass for the work of whoever changed the key.
func (s *subject) lift(list object.Path, from object.Source) {
	n := s.note(s.change.Object.Key())
	var lifted refused
	var undo []object.Edit
	orphaned := false
	n.Refused = slices.DeleteFunc(n.Refused, func(r refused) bool {
		old, err := r.edit()
		if err != nil || len(old.Path) <= len(list) || !list.Covers(old.Path) {
			return false
		}
		if len(undo) > 0 && !sameAuthor(lifted.Window, r.Window) {
			r.Window = authorless(r.Window)
		}
		_, stays := object.Get(s.to.Live, old.Path[:len(list)+1], s.to.Shape)
		lifted, orphaned = r, orphaned || (!stays && old.After != nil)
		undo = append(undo, old)
		return true
	})
	if !orphaned {
		return
	}
	before, _ := object.Get(object.Undo(from.Live, undo, from.Shape), list, from.Shape)
	after, _ := object.Get(from.Live, list, from.Shape)
	lifted.Field, lifted.Before, lifted.After = list.String(), object.Encode(before), object.Encode(after)
	n.Refused = append(n.Refused, lifted)
	s.setNote(s.change.Object, n)
}

func isCompound(value any) bool {
	switch value.(type) {
	case object.Object, []any:
		return true
	}
	return false
}

// absorb takes over the refusals inside a choice that is to be written whole. If one
// is another person's, the edit has to wait with it, and absorb returns false.
func (s *subject) absorb(whole object.Edit) bool {
	n := s.note(s.change.Object.Key())
	var foreign *refused
	n.Refused = slices.DeleteFunc(n.Refused, func(r refused) bool {
		old, err := r.edit()
		inside := err == nil && whole.Path.Covers(old.Path)
		if inside && !sameAuthor(r.Window, s.window) {
			foreign = &r
		}
		return inside
	})
	s.setNote(s.change.Object, n)
	if foreign != nil {
		foreign.Field, foreign.Before, foreign.After = whole.Path.String(), object.Encode(whole.Before), object.Encode(whole.After)
		s.share(*foreign)
	}
	return foreign == nil
}
