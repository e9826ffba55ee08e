package windows_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/windows"
)

var (
	modelUsers   = []string{"alice", "bob", "carol", "alice via portal"}
	modelObjects = []string{"a", "b", "c"}
)

// model drives a rig at random, and knows the truth. It keeps to the one assumption
// that attribution makes of lost audit: nobody else writes to the object at that very moment.
type model struct {
	*rig
	random *rand.Rand

	// writers has who made each version.
	writers map[string]string
	recent  []windows.Write
	// quietUntil keeps writes away from a change whose fact is lost or late, and lastNoOp the other way round.
	quietUntil, lastNoOp map[string]time.Time
	// unseen are the changes that were made while the appliance was down.
	unseen []store.Change

	saves     map[string]*modelSave
	finished  float64
	checked   int
	published map[string]int
	resolved  int
}

type modelSave struct {
	submitter string
	request   windows.Request
	final     windows.RequestStatus
}

func TestModel(t *testing.T) {
	changes, resolved := 0, 0
	outcomes := map[windows.Outcome]int{}
	for seed := range uint64(modelSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := newModel(t, seed)
			for range 150 {
				m.act()
			}
			m.finish()
			changes, resolved = changes+len(m.writers), resolved+m.resolved
			for _, sv := range m.saves {
				outcomes[sv.final.Outcome]++
			}
		})
	}
	t.Logf("%d of %d changes got an author; saves: %v", resolved, changes, outcomes)
	// An engine that named nobody and saved nothing would keep every invariant.
	if len(outcomes) > 0 && (resolved < changes/2 || outcomes[windows.Committed] == 0) {
		t.Errorf("too little was attributed or saved")
	}
}

const modelSeeds = 50

func pick[T any](m *model, from ...T) T { return from[m.random.IntN(len(from))] }

func newModel(t *testing.T, seed uint64) *model {
	m := &model{
		random: rand.New(rand.NewPCG(seed, 2)), writers: map[string]string{}, saves: map[string]*modelSave{},
		quietUntil: map[string]time.Time{}, lastNoOp: map[string]time.Time{}, published: map[string]int{},
	}
	m.rig = newRig(t, func(r *rig) {
		r.bodies = seed%3 != 0
		r.target.IdleTimeout = pick(m, 0, sec, 5*sec, 5*sec)
		r.target.MaxDuration = pick(m, 3*sec, time.Minute)
	})
	m.afterStep = m.check
	return m
}

func (m *model) act() {
	switch n := m.random.IntN(100); {
	case n < 45:
		m.randomWrite()
	case n < 55:
		m.noOp()
	case n < 75 && m.engine != nil:
		m.randomSave()
	case n < 78 && m.engine != nil:
		if m.engine.FailStep() == nil {
			m.t.Fatal("a failed transaction went unreported")
		}
	case n < 80 && m.engine != nil:
		m.finished += m.counter("gitopsreverser_commit_requests_total", "")
		m.kill()
		m.after(pick(m, 0, sec, 4*sec), m.start)
	case n < 83:
		m.offline = !m.offline && m.random.IntN(2) == 0
		m.step()
	default:
		m.run(pick(m, 300*ms, sec, sec, 3*sec, 20*sec))
	}
	m.run(pick(m, 4*ms, 4*ms, 60*ms, 400*ms))
}

func (m *model) start() {
	for i := range m.unseen {
		m.unseen[i].Origin, m.unseen[i].Seen = store.Replayed, m.now
	}
	for name, until := range m.quietUntil {
		if until.After(m.now) {
			m.quietUntil[name] = m.now.Add(200 * ms)
		}
	}
	m.restart()
	m.journal(m.unseen...)
	m.unseen = nil
}

// send audits as an API server does: what it cannot deliver, it tries again 11 s later.
func (m *model) send(f store.Fact, lag time.Duration) {
	m.after(lag, func() {
		if m.engine == nil {
			m.send(f, 11*sec)
			return
		}
		m.deliver(f)
	})
}

func (m *model) randomWrite() {
	user, name := pick(m, modelUsers...), pick(m, modelObjects...)
	if m.now.Before(m.quietUntil[name]) {
		return
	}
	value := fmt.Sprint("v", m.version)
	f := m.request(user, "delete", name, 200)
	if _, exists := m.cluster[name]; exists && m.random.IntN(8) == 0 {
		value = ""
	}
	c := m.mutate(name, value)
	switch c.Op {
	case store.Create:
		f = m.request(user, "create", name, 201)
	case store.Update:
		f = m.request(user, pick(m, "patch", "update"), name, pick(m, 200, 200, 200, 200, 200, 200, 200, 504))
		if f.Verb == "update" {
			f.RequestVersion = c.PreviousVersion
		}
	}
	lag := pick(m, 0, 300*ms, sec)
	if m.random.IntN(10) == 0 && m.now.Sub(m.lastNoOp[name]) > sec {
		lag, m.quietUntil[name] = pick(m, lost, 8*sec), m.now.Add(200*ms)
		if m.engine == nil {
			m.quietUntil[name] = m.now.Add(time.Hour)
		}
	}
	if lag != lost {
		m.send(f, lag)
	}
	m.writers[c.Version] = user
	m.recent = append(m.recent, windows.Write{APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: c.UID, ResourceVersion: c.Version})
	if m.engine == nil {
		m.unseen = append(m.unseen, c)
		return
	}
	m.journal(c)
}

// noOp is a patch that changes nothing, or a deletion that only a body would show to be a dry run.
func (m *model) noOp() {
	name := pick(m, modelObjects...)
	if _, exists := m.cluster[name]; !exists || m.now.Before(m.quietUntil[name]) {
		return
	}
	verb := "patch"
	if !m.bodies {
		verb = pick(m, "patch", "delete")
	}
	m.lastNoOp[name] = m.now
	m.send(m.request(pick(m, modelUsers...), verb, name, 200), pick(m, 0, 300*ms, sec))
}

func (m *model) randomSave() {
	sv := &modelSave{submitter: pick(m, "alice", "bob", "carol", "")}
	for range min(len(m.recent), pick(m, 0, 1, 1, 1, 2)) {
		w := pick(m, m.recent[max(0, len(m.recent)-4):]...)
		if len(sv.request.WaitFor) == 0 && m.random.IntN(4) > 0 {
			sv.submitter = actor(m.writers[w.ResourceVersion]).Username
		}
		if m.random.IntN(4) == 0 {
			w.ResourceVersion, w.UID = "", pick(m, "", w.UID)
		}
		sv.request.WaitFor = append(sv.request.WaitFor, w)
	}
	switch m.random.IntN(3) {
	case 0:
		sv.request.CloseDelay = new(pick(m, 0, 0, 10*sec))
	case 1:
		sv.request.Window = &windows.Collect{IdleTimeout: new(500 * ms), MaxDuration: new(2 * sec)}
	}
	id := fmt.Sprint("save", len(m.saves))
	m.saves[id] = sv
	m.save(sv.submitter, id, sv.request)
}

func (m *model) check() {
	if m.engine.Cyclic() {
		m.t.Fatal("windows wait for each other in a circle")
	}
	for ; m.checked < len(m.commits); m.checked++ {
		m.checkCommit(m.commits[m.checked])
	}
	for _, id := range m.engine.Changed() {
		m.checkSave(id)
	}
}

func (m *model) checkCommit(c commit) {
	for _, change := range c.changes {
		if c.author != unresolved {
			m.resolved++
			if truth := m.writers[change.Version]; c.author != truth {
				m.t.Fatalf("%+v is credited to %s, and was made by %s", change, c.author, truth)
			}
		}
		version, _ := strconv.Atoi(change.Version)
		if version <= m.published[change.Object.Name] {
			m.t.Fatalf("version %d of %s is published after %d", version, change.Object.Name, m.published[change.Object.Name])
		}
		m.published[change.Object.Name] = version
	}
	if !c.Saved {
		return
	}
	sv := m.saves[c.Message]
	if author := actor(c.author).Username; author != sv.submitter && (author != unresolved || sv.submitter != "") {
		m.t.Fatalf("%s of %q closed the work of %s", c.Message, sv.submitter, c.author)
	}
	// With one named version, the commit must hold it and nothing later of that object.
	if len(sv.request.WaitFor) == 1 && sv.request.WaitFor[0].ResourceVersion != "" {
		w, last := sv.request.WaitFor[0], ""
		for _, change := range c.changes {
			if change.Object.Name == w.Name {
				last = change.Version
			}
		}
		if last != w.ResourceVersion {
			m.t.Fatalf("%s named version %s, and its commit holds %q", c.Message, w.ResourceVersion, last)
		}
	}
}

func (m *model) checkSave(id string) {
	sv, status := m.saves[id], m.status(id)
	status.Missed = ""
	if sv.final.Outcome != "" && status != sv.final {
		m.t.Fatalf("%s ended as %+v, and is now %+v", id, sv.final, status)
	}
	switch sv.final = status; status.Outcome {
	case windows.Committed:
		m.wantOutcome(id, windows.Committed)
	case windows.AlreadyCommitted:
		if !slices.ContainsFunc(m.commits, func(c commit) bool { return c.sha == status.Commit && c.Message != id }) {
			m.t.Fatalf("%s names %q as another's commit", id, status.Commit)
		}
	case windows.AlreadyPresent, windows.WriteNotObserved:
		// Every version here was journalled, so a save that names one must have followed it.
		for _, w := range sv.request.WaitFor {
			version, _ := strconv.Atoi(w.ResourceVersion)
			if status.Outcome == windows.AlreadyPresent && version > m.published[w.Name] ||
				status.Outcome == windows.WriteNotObserved && !status.Approximate {
				m.t.Fatalf("%s ended as %s before %+v was published", id, status.Outcome, w)
			}
		}
	}
}

func (m *model) finish() {
	m.offline = false
	m.run(10 * sec)
	m.step()
	m.run(10 * time.Minute)
	published := 0
	for _, c := range m.commits {
		published += len(c.changes)
	}
	if published != len(m.writers) {
		m.t.Fatalf("%d of %d changes were published", published, len(m.writers))
	}
	for id := range m.saves {
		if m.checkSave(id); m.saves[id].final.Outcome == "" {
			m.t.Fatalf("%s never ended: %+v", id, m.status(id))
		}
	}
	if ends := m.finished + m.counter("gitopsreverser_commit_requests_total", ""); int(ends) != len(m.saves) {
		m.t.Errorf("%d saves ended %v times", len(m.saves), ends)
	}
	if !m.alarm.IsZero() {
		m.t.Errorf("the idle engine wants to be woken at %s", m.alarm)
	}
	m.run(72 * time.Hour)
	m.step()
	if left := m.records(); len(left) > 0 {
		m.t.Errorf("three days later the store still has %v", left)
	}
}
