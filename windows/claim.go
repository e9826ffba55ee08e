package windows

import (
	"math"
	"slices"
	"time"
)

// claim is a save's hold on a window.
type claim struct {
	Save    string `json:"save"`
	Message string `json:"message,omitempty"`
	// Pins are the changes that the save is about. The window's others only ride
	// along, and another save may take them away.
	Pins []pin `json:"pins"`
	// Through, for a save that names no write, pins every change seen by then too.
	Through time.Time `json:"through,omitzero"`
	// Due is when the save stops collecting. It is zero until that is known.
	Due time.Time `json:"due,omitzero"`
}

type pin struct {
	Object   string `json:"object"`
	Position uint64 `json:"position"`
	// Exact says that the commit must hold this version of the object, and no later one.
	Exact bool `json:"exact,omitempty"`
}

// fixes says whether the window must take no further change to an object.
func (c *claim) fixes(object string) bool {
	return c != nil && slices.ContainsFunc(c.Pins, func(p pin) bool { return p.Exact && p.Object == object })
}

func (c *claim) pins(m member) bool {
	return c != nil && (!m.Seen.After(c.Through) || slices.ContainsFunc(c.Pins, func(p pin) bool { return p.Position == m.Position }))
}

// needs returns a test for the changes that cannot come after the claim's commit:
// the pinned ones, and earlier ones to the same objects.
func (c *claim) needs(w *window) func(member) bool {
	last := map[string]uint64{}
	for _, m := range w.members {
		if c.pins(m) {
			last[m.Object] = m.Position
		}
	}
	return func(m member) bool { return m.Position <= last[m.Object] }
}

// overtaken returns the position of the first change that replaces a version that the claim fixes.
func (c *claim) overtaken(w *window) uint64 {
	needs := c.needs(w)
	for _, m := range w.members {
		if c.fixes(m.Object) && !needs(m) {
			return m.Position
		}
	}
	return math.MaxUint64
}

func (c *claim) firstPinned(w *window) uint64 {
	if i := slices.IndexFunc(w.members, c.pins); i >= 0 {
		return w.members[i].Position
	}
	return math.MaxUint64
}

// attach gives a save the window that holds its pins, split as need be: from later
// writes to its objects, and from another save's work. Pins that cannot be parted
// from the other save's stay under that one's message.
//
// It is the only place where a window gets a message, and so keeps the rule that a
// save closes nobody's work but its submitter's.
func (t *target) attach(s *step, w *window, sv *save, mine claim) {
	if !sv.owns(w.Owner) {
		return
	}
	mine.Save, mine.Message = sv.ID, sv.Message
	other := w.Claim
	if other != nil && other.Save == sv.ID {
		mine.Pins, other = slices.Concat(other.Pins, mine.Pins), nil
	}
	if other != nil {
		if w = t.part(s, w, &mine); w == nil {
			return
		}
	}
	if cut := mine.overtaken(w); cut != math.MaxUint64 {
		needs := mine.needs(w)
		t.split(s, w, func(m member) bool { return m.Position >= cut && !needs(m) })
	}
	w.Claim, t.dirty[w] = &mine, true
}

// part splits a window between its claim and a new one, and returns the new one's half, if there is any.
func (t *target) part(s *step, w *window, mine *claim) *window {
	other := w.Claim
	myNeeds, otherNeeds := mine.needs(w), other.needs(w)
	canLead := !slices.ContainsFunc(w.members, func(m member) bool { return other.pins(m) && myNeeds(m) })
	canFollow := !slices.ContainsFunc(w.members, func(m member) bool { return mine.pins(m) && otherNeeds(m) })
	if canLead && (!canFollow || mine.firstPinned(w) < other.firstPinned(w)) {
		cut := min(other.firstPinned(w), mine.overtaken(w))
		rest := t.split(s, w, func(m member) bool { return m.Position >= cut && !myNeeds(m) })
		rest.Claim, w.Claim = other, nil
		return w
	}
	free := slices.IndexFunc(w.members, func(m member) bool { return mine.pins(m) && !otherNeeds(m) })
	if free < 0 {
		return nil
	}
	mine.Pins = slices.DeleteFunc(mine.Pins, func(p pin) bool { return otherNeeds(member{Object: p.Object, Position: p.Position}) })
	cut := w.members[free].Position
	return t.split(s, w, func(m member) bool { return m.Position >= cut && !otherNeeds(m) })
}

// claimed returns the open windows that carry a save's message.
func (t *target) claimed(s *step, sv *save) (windows []*window) {
	for _, p := range sv.Parts {
		if p.Position == 0 || p.Fate != nil {
			continue
		}
		e, _ := get(s, ledger, t.Key, ledgerKey(p.Object, p.Position))
		if w := t.open[e.Window]; w != nil && w.Claim != nil && w.Claim.Save == sv.ID && !slices.Contains(windows, w) {
			windows = append(windows, w)
		}
	}
	return windows
}

// supersedes says whether a claim's version replaces an earlier write in its window,
// whose own save may be about to arrive.
func (c *claim) supersedes(w *window) bool {
	return slices.ContainsFunc(w.members, func(m member) bool { return c.fixes(m.Object) && !c.pins(m) })
}
