package windows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reverser/reverser/store"
)

// Saves, in the Shared scope, since a save may name a target that does not exist.
const (
	saves store.Table[save] = "windows/saves"
	// pendingSaves is keyed by receipt and ID, and finishedSaves by end and ID.
	pendingSaves  store.Table[bool] = "windows/pending-saves"
	finishedSaves store.Table[bool] = "windows/finished-saves"
)

// shortestWait is the least time that a save gives its write to show up.
const shortestWait = 2 * time.Second

// save is a request with its progress. Each step works out the rest afresh.
type save struct {
	Request
	Status RequestStatus `json:"status"`
	// Key is the target's, once that has been found.
	Key string `json:"key,omitempty"`
	// Parts has one element for each named write. Without any, it has one for each window taken.
	Parts []part `json:"parts,omitempty"`
	// Arrived is when it had found all its work. Collected says that it has stopped taking more.
	Arrived   time.Time `json:"arrived,omitzero"`
	Collected bool      `json:"collected,omitempty"`
	// Blind says that a watch that it depends on is not up to date, and Resumed is when that last ended.
	Blind   bool      `json:"blind,omitempty"`
	Resumed time.Time `json:"resumed,omitzero"`
	// Others is the owner of a window that it had to leave alone.
	Others *owner `json:"others,omitempty"`
	// Taken is a change of its submitter's that another save has already claimed.
	Taken *part `json:"taken,omitempty"`
}

// part is a change that a save follows to its end. It has no Position until it is found.
type part struct {
	Object   string `json:"object,omitempty"`
	Position uint64 `json:"position,omitempty"`
	Fate     *fate  `json:"fate,omitempty"`
}

func (p part) found() bool { return p.Position != 0 || p.Fate != nil }

// owns says whether work is the submitter's. An unnamed save owns what names no actor.
func (sv *save) owns(o owner) bool { return o.Actor.Username == sv.Status.Submitter }

func (sv *save) pendingKey() string  { return timeKey(sv.Status.Received) + sv.ID }
func (sv *save) finishedKey() string { return timeKey(sv.Status.Finished) + sv.ID }

func (s *step) recallSaves() {
	read := func(table store.Table[bool], from time.Time) (list []*save) {
		table.Keys(s.tx, store.Shared, store.Range{From: timeKey(from)}, func(key string) bool {
			if sv, found := get(s, saves, store.Shared, key[numberSize:]); found {
				list = append(list, &sv)
			}
			return true
		})
		return list
	}
	s.saves = read(pendingSaves, time.Time{})
	s.lapsed = slices.DeleteFunc(read(finishedSaves, s.now.Add(-missedWithin)), func(sv *save) bool { return !sv.gaveUp() })
}

// admit stores a new save, and settles its submitter for good.
func (s *step) admit(r Request, received time.Time) RequestStatus {
	if known, found := get(s, saves, store.Shared, r.ID); found {
		return known.Status
	}
	r.WaitFor = slices.Clone(r.WaitFor)
	if r.CloseDelay == nil && r.Window == nil {
		r.CloseDelay = &s.opts.DefaultCloseDelay
	}
	sv := &save{Request: r, Parts: make([]part, len(r.WaitFor))}
	sv.Status = RequestStatus{Attribution: AuthorCaptureDisabled, Received: received, WaitingFor: "the appliance"}
	if s.opts.SubmitterCapture {
		sv.Status.Attribution = CommitterFallback
		if record, _ := get(s, store.Submitters, store.Shared, r.ID); r.Admitted && record.Actor.Username != "" {
			sv.Status.Attribution, sv.Status.Submitter = AttributedFromAdmission, record.Actor.Username
			remove(s, store.Submitters, store.Shared, r.ID)
		}
	}
	sv.Status.Approximate = len(r.WaitFor) == 0 || slices.ContainsFunc(r.WaitFor, func(w Write) bool { return w.ResourceVersion == "" })
	at, _ := slices.BinarySearchFunc(s.saves, sv, func(a, b *save) int { return cmp.Compare(a.pendingKey(), b.pendingKey()) })
	s.saves = slices.Insert(s.saves, at, sv)
	put(s, saves, store.Shared, sv.ID, *sv)
	put(s, pendingSaves, store.Shared, sv.pendingKey(), true)
	return sv.Status
}

func (s *step) forget(id string) {
	sv, found := get(s, saves, store.Shared, id)
	if !found {
		return
	}
	s.release(&sv)
	same := func(other *save) bool { return other.ID == id }
	s.saves, s.lapsed = slices.DeleteFunc(s.saves, same), slices.DeleteFunc(s.lapsed, same)
	remove(s, saves, store.Shared, id)
	remove(s, pendingSaves, store.Shared, sv.pendingKey())
	remove(s, finishedSaves, store.Shared, sv.finishedKey())
	s.report.forgotten = append(s.report.forgotten, id)
}

// release takes a save's message off the windows that are still open.
func (s *step) release(sv *save) {
	if t := s.targets[sv.Key]; t != nil {
		for _, w := range t.claimed(s, sv) {
			w.Claim, t.dirty[w] = nil, true
		}
	}
}

// serveSaves moves each unfinished save on as far as it can go.
func (s *step) serveSaves() {
	if s.wanted == nil {
		return
	}
	for _, sv := range s.saves {
		before := *sv
		before.Parts = slices.Clone(sv.Parts)
		s.serve(sv)
		if sv.Status != before.Status {
			s.report.changed = append(s.report.changed, sv.ID)
		}
		if !sv.sameProgress(&before) {
			put(s, saves, store.Shared, sv.ID, *sv)
		}
	}
	s.saves = slices.DeleteFunc(s.saves, func(sv *save) bool { return sv.Status.Outcome != "" })
	s.lapsed = slices.DeleteFunc(s.lapsed, func(sv *save) bool { return s.now.Sub(sv.Status.Finished) > missedWithin })
}

func (sv *save) sameProgress(o *save) bool {
	return sv.Status == o.Status && sv.Key == o.Key && slices.Equal(sv.Parts, o.Parts) && sv.Arrived.Equal(o.Arrived) &&
		sv.Collected == o.Collected && sv.Blind == o.Blind && sv.Others == o.Others && sv.Taken == o.Taken
}

func (s *step) serve(sv *save) {
	t := s.targetOf(sv)
	if t == nil {
		s.refuse(sv, fmt.Sprintf("The target %q does not exist, or was replaced. Check gitTargetRef.name and save again.", sv.Target))
		return
	}
	sv.Key = t.Key
	pushed := s.follow(t, sv)
	if t.NotAccepting != "" && (sv.Arrived.IsZero() || !pushed && !t.StillPushing) {
		s.refuse(sv, fmt.Sprintf("The target %q accepts no saves: %s", sv.Target, t.NotAccepting))
		return
	}
	if !sv.Collected {
		s.noteBlindness(t, sv)
		if len(sv.WaitFor) > 0 {
			s.seekWrites(t, sv)
		} else {
			s.seekWindow(t, sv)
		}
		if sv.Status.Outcome != "" || sv.Arrived.IsZero() || !s.collect(t, sv) {
			return
		}
		pushed = s.follow(t, sv)
	}
	switch {
	case pushed:
		s.conclude(sv)
	case slices.ContainsFunc(sv.Parts, func(p part) bool { return p.Fate == nil && s.isOpen(t, p) }):
		sv.Status.WaitingFor = "the window to close"
	case t.Rejected != "":
		s.finish(sv, FinalizeFailed, "The commit did not reach the remote: "+t.Rejected)
	default:
		sv.Status.WaitingFor = "the push"
	}
}

func (s *step) targetOf(sv *save) *target {
	for _, wanted := range s.wanted {
		if wanted.Name == sv.Target && (sv.Arrived.IsZero() && !slices.ContainsFunc(sv.Parts, part.found) || wanted.Key == sv.Key) {
			return s.targets[wanted.Key]
		}
	}
	return nil
}

func (s *step) isOpen(t *target, p part) bool {
	e, _ := get(s, ledger, t.Key, ledgerKey(p.Object, p.Position))
	return t.open[e.Window] != nil
}

// refuse fails a save for its target's sake, though not before a target that was
// created or repaired along with it has had time to show.
func (s *step) refuse(sv *save, why string) {
	sv.Status.WaitingFor = "the target"
	if s.reached(sv.Status.Received.Add(shortestWait)) {
		s.finish(sv, TargetNotAccepting, why)
	}
}

// follow copies the fates of a save's changes, which outlive the ledger that way, and says whether all are in.
func (s *step) follow(t *target, sv *save) (all bool) {
	all = len(sv.Parts) > 0
	for i, p := range sv.Parts {
		if p.Position != 0 && p.Fate == nil {
			if e, found := get(s, ledger, t.Key, ledgerKey(p.Object, p.Position)); found {
				sv.Parts[i].Fate = s.fateOf(t, e, sv.ID, len(sv.WaitFor) == 0)
			} else {
				sv.Parts[i].Fate = &fate{Failed: "the target's stored work was dropped; save again"}
			}
		}
		all = all && sv.Parts[i].Fate != nil
	}
	return all
}

// conclude gives the outcome of a save whose changes have all met their fate.
func (s *step) conclude(sv *save) {
	var own, foreign fate
	var failed, refused string
	for _, p := range sv.Parts {
		f := *p.Fate
		failed, refused = cmp.Or(failed, f.Failed), cmp.Or(refused, f.Refused)
		switch {
		case f.Commit == "":
		case f.Own && f.Order > own.Order:
			own = f
		case !f.Own && f.Order > foreign.Order:
			foreign = f
		}
	}
	last := cmp.Or(own, foreign)
	sv.Status.Commit, sv.Status.Branch = last.Commit, last.Branch
	switch {
	case failed != "":
		s.finish(sv, FinalizeFailed, "The commit did not reach the remote: "+failed)
	case refused != "":
		s.finish(sv, WriteRefused, "A change could not be written to Git: "+refused)
	case own.Commit != "":
		s.finish(sv, Committed, fmt.Sprintf("Pushed %s to %s.", own.Commit, own.Branch))
	case foreign.Commit != "":
		s.finish(sv, AlreadyCommitted, fmt.Sprintf("The work is in commit %s, under another message.", foreign.Commit))
	default:
		s.finish(sv, AlreadyPresent, "The work changed nothing in Git, so no commit was needed.")
	}
}

func (s *step) finish(sv *save, outcome Outcome, message string) {
	s.release(sv)
	sv.Status.Outcome, sv.Status.Message, sv.Status.Finished, sv.Status.WaitingFor = outcome, message, s.now, ""
	remove(s, pendingSaves, store.Shared, sv.pendingKey())
	put(s, finishedSaves, store.Shared, sv.finishedKey(), true)
	s.report.finished = append(s.report.finished, *sv)
	if sv.gaveUp() {
		s.lapsed = append(s.lapsed, sv)
	}
}
