package watcher

import (
	"maps"
	"slices"
	"time"

	"github.com/reverser/reverser/store"
)

// subscriptionStatus is how one subscription is doing. Its feed makes a new one for
// each change, and [Watcher.Status] reads it.
type subscriptionStatus struct {
	// problem holds the state. In a good one, its reason and message are empty.
	problem
	synced bool
	// digest names the settings that it was made under.
	digest               string
	notMirrored, omitted map[string]int
	failed               map[string]bool
}

func (f *feed) report(m *member) *subscriptionStatus {
	settled := m.loaded && m.judged()
	r := &subscriptionStatus{synced: settled && m.Synced, digest: m.settings.digest, notMirrored: m.NotMirrored, omitted: m.Omitted, failed: m.failed}
	if f.once {
		r.synced = settled && m.listed && !m.mustList
	}
	switch streamFails := m.attached && f.trouble != (problem{}); {
	// A pause stands until the next write, which cannot come while the stream fails.
	case streamFails && (m.trouble == problem{} || m.trouble.state == Paused):
		r.problem = f.trouble
	case m.trouble != problem{}:
		r.problem = m.trouble
	case !settled || m.mustList:
		r.state = Listing
	case f.once:
		r.state = Listed
	case m.attached && f.connected && !time.Now().Before(f.settles):
		r.state = Watching
	case m.attached && f.stream != nil && f.stream.routine && !f.connected:
		r.state = Watching
	default:
		r.state = Replaying
	}
	return r
}

// publish stores each member's status, and logs a problem that has come or gone.
func (f *feed) publish() {
	changed := false
	for _, m := range f.members {
		r, old := f.report(m), m.report.Load()
		if old == nil {
			old = &subscriptionStatus{}
		}
		if r.problem == old.problem && r.synced == old.synced && r.digest == old.digest &&
			maps.Equal(r.notMirrored, old.notMirrored) && maps.Equal(r.omitted, old.omitted) && maps.Equal(r.failed, old.failed) {
			continue
		}
		m.report.Store(r)
		changed = true
		switch quiet := !m.settings.named && !m.Synced && (r.reason == ReasonForbidden || old.reason == ReasonForbidden); {
		case r.reason == old.reason || quiet || m.revoked.Load():
		case r.reason == "":
			f.log.Info("following the type again", "target", m.scope, "type", f.typ.Key())
		default:
			f.log.Warn(r.message, "target", m.scope, "type", f.typ.Key(), "reason", r.reason)
		}
	}
	if changed {
		f.onChange()
	}
}

// entry is one line of a target's status: a subscription, or why there is none.
type entry struct {
	pick
	sub *subscription
}

// status says how the entry is doing. checked says that discovery has run since the target last changed.
func (e entry) status(checked bool) TypeStatus {
	s := TypeStatus{Rule: e.rule.Name, Resource: e.word, Type: e.typ, State: Listing}
	p := e.problem
	if e.typ.Resource != "" {
		s.Resource = e.typ.Key()
	}
	if e.sub != nil {
		r := e.sub.report.Load()
		if r == nil || r.digest != e.sub.wanted.Load().digest {
			return s
		}
		p, s.Synced = r.problem, r.synced
	}
	if p.reason == ReasonUnknownType && !checked {
		return s
	}
	s.State, s.Reason, s.Message = p.state, p.reason, p.message
	if p.reason == ReasonForbidden && !e.named {
		s.State = Skipped
	}
	return s
}

var gravity = map[State]int{Disconnected: 1, Paused: 2, Stalled: 3}

func (t *assignment) status() Status {
	status := Status{Synced: t.checked, Current: t.checked, NotMirrored: map[string]int{}, Omitted: map[string]int{}}
	for _, e := range t.entries {
		s := e.status(t.checked)
		status.Types = append(status.Types, s)
		out := s.State == Stalled || s.State == Skipped
		status.Synced = status.Synced && (s.Synced || out)
		status.Current = status.Current && (s.State == Watching || s.State == Listed || out)
		status.Full = status.Full || s.State == Paused
		if gravity[s.State] > 0 && (status.Problem == nil || gravity[s.State] > gravity[status.Problem.State]) {
			status.Problem = &s
		}
	}
	for _, sub := range t.subs {
		if r := sub.report.Load(); r != nil {
			status.DiskFull = status.DiskFull || r.diskFull
			for reason, count := range r.notMirrored {
				status.NotMirrored[reason] += count
			}
			for reason, count := range r.omitted {
				status.Omitted[reason] += count
			}
			for name := range r.failed {
				status.Failed = append(status.Failed, store.Ref{Type: sub.typ, Name: name}.Key())
			}
		}
	}
	slices.Sort(status.Failed)
	return status
}

// Status returns a target's state. An unknown target has the zero Status.
func (w *Watcher) Status(key string) Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.targets[key]
	if t == nil {
		return Status{}
	}
	status := t.status()
	if p := w.discoveryProblem; status.Problem == nil && !t.checked && p != (problem{}) {
		status.Problem = &TypeStatus{State: p.state, Reason: p.reason, Message: p.message}
	}
	return status
}
