package windows

import (
	"fmt"
	"slices"
	"time"

	"github.com/reverser/reverser/store"
)

// missedWithin is how soon after a save gave up its work must come to count as just missed.
const missedWithin = 30 * time.Second

// noteBlindness records whether a write could have happened without the appliance having seen it.
func (s *step) noteBlindness(t *target, sv *save) {
	blind := !t.steady()
	if len(sv.WaitFor) > 0 && !t.Starting {
		blind = slices.ContainsFunc(sv.WaitFor, func(w Write) bool {
			watched, found := t.typeOf(w)
			return found && !watched.CaughtUp
		})
	}
	if sv.Blind && !blind {
		sv.Resumed = s.now
	}
	sv.Blind = blind
}

// deadline is when a save that has not found its work gives up, unless a change
// that was seen by then still waits for its author.
func (sv *save) deadline() time.Time {
	wait := defaultWaitTimeout
	switch {
	case sv.Blind:
		wait = maxTimer
	case sv.AttachTimeout != nil:
		wait = *sv.AttachTimeout
	case len(sv.WaitFor) == 0 && sv.CloseDelay != nil:
		wait = *sv.CloseDelay
	}
	deadline := latest(sv.Status.Received.Add(max(wait, shortestWait)), sv.Resumed.Add(shortestWait))
	return earliest(deadline, sv.Status.Received.Add(maxTimer))
}

// giveUp ends a save that has run out of time.
func (s *step) giveUp(t *target, sv *save, outcome Outcome, message string) {
	if t.Starting {
		outcome, message = TargetNotAccepting, fmt.Sprintf("The target %q is still starting after 5 minutes. See its status.", t.Name)
	}
	s.finish(sv, outcome, message)
}

// collect lets a save that has found its work take more until its timers end, and says whether they have.
func (s *step) collect(t *target, sv *save) bool {
	windows := t.claimed(s, sv)
	until := sv.collectsUntil(windows)
	if len(windows) > 0 {
		if t.Starting && !s.reached(sv.Status.Received.Add(maxTimer)) {
			sv.Status.WaitingFor = "the target to start"
			return false
		}
		if !s.reached(until) {
			sv.Status.WaitingFor = "the close delay"
			return false
		}
	}
	// A change that waits could still join an unsealed window. For a save that names
	// no write, one from before its receipt could also open the window that it is about.
	var cutoff time.Time
	if slices.ContainsFunc(windows, func(w *window) bool { return !w.Sealed }) {
		cutoff = until
	} else if len(sv.WaitFor) == 0 {
		cutoff = sv.Status.Received
	}
	if !cutoff.IsZero() && (t.behind || s.waitingBy(t, cutoff)) {
		sv.Status.WaitingFor = "the author of a change"
		return false
	}
	for _, w := range windows {
		w.Claim.Due, t.dirty[w] = s.now, true
		if w.Claim.supersedes(w) {
			w.Claim.Due = latest(s.now, sv.Arrived.Add(savedPatience))
		}
	}
	sv.Collected = true
	return true
}

func (sv *save) collectsUntil(windows []*window) time.Time {
	if sv.CloseDelay != nil {
		if len(sv.WaitFor) == 0 {
			return sv.Status.Received.Add(*sv.CloseDelay)
		}
		return sv.Arrived.Add(*sv.CloseDelay)
	}
	idle, longest := sv.Window.IdleTimeout, sv.Window.MaxDuration
	if idle == nil && longest == nil {
		return sv.Arrived
	}
	until := sv.Arrived.Add(maxTimer)
	if longest != nil {
		until = sv.Arrived.Add(*longest)
	}
	if idle != nil {
		active := sv.Arrived
		for _, w := range windows {
			active = latest(active, w.Touched)
		}
		until = earliest(until, active.Add(*idle))
	}
	return until
}

// gaveUp says whether a finished save ended for want of work.
func (sv *save) gaveUp() bool {
	o := sv.Status.Outcome
	return o == NoWindowInGrace || o == WriteNotObserved || o == WindowMismatch
}

// noteMissed tells the saves that have just given up that their work has come after all.
func (s *step) noteMissed(t *target, c change, who owner, opened bool) {
	for _, sv := range s.lapsed {
		late := s.now.Sub(sv.Status.Finished)
		if sv.Key != t.Key || sv.Status.Missed != "" || late > missedWithin || !sv.owns(who) || who.Sync {
			continue
		}
		matches := opened && len(sv.WaitFor) == 0
		for i, w := range sv.WaitFor {
			matches = matches || !sv.Parts[i].found() && w.names(c.Object) && (w.UID == "" || w.UID == c.UID) &&
				(w.ResourceVersion == "" || w.ResourceVersion == c.Version)
		}
		if matches {
			sv.Status.Missed = fmt.Sprintf("A change to %s reached its window %s after this save gave up, and is committed without its message. "+
				"Name the write in waitFor, or allow more time.", c.Object.Key(), late.Round(time.Millisecond))
			put(s, saves, store.Shared, sv.ID, *sv)
			s.report.changed, s.report.missed = append(s.report.changed, sv.ID), append(s.report.missed, *sv)
		}
	}
}
