package windows

import (
	"cmp"
	"fmt"
	"slices"
)

// seekWindow serves a save that names no write: it takes its submitter's newest window, else the next.
func (s *step) seekWindow(t *target, sv *save) {
	received := sv.Status.Received
	var before, after []*window
	for _, w := range t.windows() {
		switch {
		case !slices.ContainsFunc(w.members, func(m member) bool { return !m.isSweep() }):
		case !sv.owns(w.Owner):
			if sv.Others == nil {
				sv.Others = new(w.Owner.identity())
			}
		case w.members[0].Seen.After(received):
			after = append(after, w)
		default:
			before = append(before, w)
		}
	}
	if len(before) > 0 {
		// A change from before the save can get its author after the save has attached,
		// and open a newer window. That is the save's work too.
		newest := slices.MaxFunc(before, byRecency)
		if len(sv.Parts) == 0 || newest.members[0].Position > sv.Parts[len(sv.Parts)-1].Position {
			s.takeWindow(t, sv, newest)
		}
	}
	slices.SortFunc(after, func(a, b *window) int { return cmp.Compare(a.members[0].Position, b.members[0].Position) })
	for _, w := range after {
		if len(sv.Parts) == 0 {
			s.takeWindow(t, sv, w)
		}
	}
	if len(sv.Parts) == 0 {
		s.awaitWindow(t, sv)
	}
	if len(sv.Parts) > 0 && sv.Arrived.IsZero() {
		sv.Arrived = s.now
	}
}

// byRecency ranks a sync below any window of edits, which a save is more likely to mean.
func byRecency(a, b *window) int {
	switch {
	case a.Owner.Sync == b.Owner.Sync:
		return cmp.Compare(a.members[len(a.members)-1].Position, b.members[len(b.members)-1].Position)
	case a.Owner.Sync:
		return -1
	default:
		return 1
	}
}

// takeWindow attaches a save to what no other save needs of a window.
func (s *step) takeWindow(t *target, sv *save, w *window) {
	if w.Claim != nil && w.Claim.Save == sv.ID {
		return
	}
	taken := w.Claim.needs(w)
	var anchor *part
	for _, m := range w.members {
		switch {
		case m.isSweep():
		case !taken(m):
			anchor = cmp.Or(anchor, &part{Object: m.Object, Position: m.Position})
		case sv.Taken == nil:
			sv.Taken = &part{Object: m.Object, Position: m.Position}
		}
	}
	if anchor == nil || len(sv.Parts) > 0 && w.Claim != nil {
		return
	}
	t.attach(s, w, sv, claim{Pins: []pin{{Object: anchor.Object, Position: anchor.Position}}, Through: sv.Status.Received})
	sv.Parts = append(sv.Parts, *anchor)
}

func (s *step) awaitWindow(t *target, sv *save) {
	deadline := sv.deadline()
	expired := s.reached(deadline)
	switch {
	case t.behind || s.waitingBy(t, deadline):
		sv.Status.WaitingFor = "the author of a change"
	case !expired:
		sv.Status.WaitingFor = sv.outstanding(t, "a write")
	case sv.Taken != nil:
		sv.Parts = []part{*sv.Taken}
	case sv.Others != nil:
		s.giveUp(t, sv, WindowMismatch, "A write was seen, but not one that this save may close. "+s.explain(sv, *sv.Others))
	default:
		s.giveUp(t, sv, NoWindowInGrace, "Nothing was pending. Any earlier work is already committed or on its way.")
	}
}

// outstanding says what keeps a write from being found.
func (sv *save) outstanding(t *target, write string) string {
	switch {
	case t.Starting:
		return "the target to start"
	case sv.Blind:
		return "the watch to catch up"
	default:
		return write
	}
}

// explain says why someone's work is not a save's, and what to do about it.
func (s *step) explain(sv *save, o owner) string {
	submitter, author := sv.Status.Submitter, o.Actor.Username
	switch {
	case submitter != "" && author != "":
		return fmt.Sprintf("It is the work of %q, and the save is from %q. Submit the save as the user who made the write.", author, submitter)
	case submitter == "" && !sv.Admitted:
		return fmt.Sprintf("It is the work of %q, and a save on the status port names nobody. Create a CommitRequest as that user.", author)
	case submitter == "" && sv.Status.Attribution == AuthorCaptureDisabled:
		return fmt.Sprintf("It is the work of %q, and the save names nobody. Turn on --command-author-capture.", author)
	case submitter == "":
		return fmt.Sprintf("It is the work of %q, and admission did not report who submitted the save. Check the admission webhook.", author)
	case o.Sync:
		return fmt.Sprintf("It was found by a list, so it has no author, and the save is from %q. The sync commits it.", submitter)
	case o.Unresolved:
		return fmt.Sprintf("Its author is unresolved, and the save is from %q. Check that audit events arrive within --author-attribution-grace.", submitter)
	default:
		return fmt.Sprintf("It has no author, and the save is from %q. Turn on --author-attribution, or turn off --command-author-capture.", submitter)
	}
}
