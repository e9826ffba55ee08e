package windows_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/windows"
)

const (
	ms    = time.Millisecond
	sec   = time.Second
	scope = "shop-key"
	// The authors of commits that name nobody.
	committer  = "(committer)"
	unresolved = "(unresolved)"
	// lost is the lag of a fact that never comes.
	lost = time.Duration(-1)
)

var configMaps = store.Type{Version: "v1", Resource: "configmaps", Kind: "ConfigMap"}

// rig surrounds an engine with a clock, a cluster and a writer. Like Run, it steps
// the engine only on new input or at the time that the engine asked for.
type rig struct {
	t       testing.TB
	store   *store.Store
	opts    windows.Options
	engine  *windows.Engine
	metrics *prometheus.Registry
	target  windows.Target

	now    time.Time
	events []event
	alarm  time.Time
	onLive bool
	// afterStep checks invariants.
	afterStep func()

	// lag and bodies say how the next writes are audited.
	lag     time.Duration
	bodies  bool
	version int
	cluster map[string]live

	offline bool
	// refuse and reject make the writer turn down an object's changes, or every commit.
	refuse, reject string
	git            map[string]string
	commits        []commit
}

type event struct {
	at time.Time
	do func()
}

type live struct{ uid, version, value string }

// commit is a window that the writer has handled. It has no sha if it changed nothing.
type commit struct {
	store.Window
	sha, author string
	changes     []store.Change
	files       map[string]string
}

func (c commit) String() string {
	var files []string
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		files = append(files, name+"="+c.files[name])
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", c.author, strings.Join(files, ","), c.Message))
}

// openStore prefers a folder in memory, since these tests make thousands of transactions.
func openStore(t testing.TB) *store.Store {
	t.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "windows-test-")
	if err != nil {
		dir = t.TempDir()
	}
	s, err := store.Open(store.Options{Dir: dir})
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(s.Close(), os.RemoveAll(dir))) })
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t testing.TB, changes ...func(*rig)) *rig {
	r := &rig{
		t: t, store: openStore(t), now: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC),
		lag: 500 * ms, bodies: true, version: 95, cluster: map[string]live{}, git: map[string]string{},
		target: windows.Target{
			Key: scope, Name: "shop", IdleTimeout: 5 * sec, MaxDuration: time.Minute,
			Types: []windows.WatchedType{{Type: configMaps, CaughtUp: true}},
		},
	}
	r.opts = windows.Options{
		Store: r.store, Attribution: true, SubmitterCapture: true, DefaultCloseDelay: 2 * sec,
		Now: func() time.Time { return r.now }, Logger: slog.New(slog.DiscardHandler),
	}
	for _, change := range changes {
		change(r)
	}
	r.restart()
	return r
}

// restart is a kill -9 and a new start: the engine gets no chance to do anything.
func (r *rig) restart() {
	r.metrics = prometheus.NewRegistry()
	r.opts.Registerer = r.metrics
	var err error
	r.engine, err = windows.New(r.opts)
	must(r.t, err)
	r.retarget(func(*windows.Target) {})
}

// kill stops the engine until restart. The cluster and the clock go on.
func (r *rig) kill() { r.engine, r.alarm = nil, time.Time{} }

func (r *rig) retarget(change func(*windows.Target)) {
	change(&r.target)
	r.engine.SetTargets([]windows.Target{r.target})
	r.step()
}

func (r *rig) step() {
	for r.engine != nil {
		var err error
		r.alarm, r.onLive, err = r.engine.Step()
		must(r.t, err)
		pushed := r.push()
		if r.afterStep != nil {
			r.afterStep()
		}
		if !pushed {
			return
		}
	}
}

func (r *rig) after(d time.Duration, do func()) {
	e := event{at: r.now.Add(d), do: do}
	i := len(r.events)
	for i > 0 && r.events[i-1].at.After(e.at) {
		i--
	}
	r.events = slices.Insert(r.events, i, e)
}

// run lets time pass.
func (r *rig) run(d time.Duration) {
	until := r.now.Add(d)
	for spins := 0; ; spins++ {
		if spins > 100000 {
			r.t.Fatal("the engine keeps asking to be woken")
		}
		eventDue := len(r.events) > 0 && !r.events[0].at.After(until)
		alarmDue := !r.alarm.IsZero() && !r.alarm.After(until)
		switch {
		case eventDue && (!alarmDue || !r.events[0].at.After(r.alarm)):
			e := r.events[0]
			r.events, r.now = r.events[1:], later(r.now, e.at)
			e.do()
		case alarmDue:
			r.now = later(r.now, r.alarm)
			r.step()
		default:
			r.now = until
			return
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (r *rig) update(fn func(*store.Tx) error) { must(r.t, r.store.Update(fn)) }

func (r *rig) records() (counts map[string]int) {
	must(r.t, r.store.View(func(tx *store.Tx) error {
		counts = windows.Records(tx, scope)
		return nil
	}))
	return counts
}

func actor(user string) store.Actor {
	name, caller, _ := strings.Cut(user, " via ")
	return store.Actor{Username: name, ImpersonatedBy: caller}
}

func (r *rig) named(name string) windows.Write {
	o := r.cluster[name]
	return windows.Write{APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: o.uid, ResourceVersion: o.version}
}

// request is the fact of a request that ends now, on the object's current state.
func (r *rig) request(user, verb, name string, code int) store.Fact {
	f := store.Fact{Type: "configmaps", Name: name, Verb: verb, Actor: actor(user), Code: code, Began: r.now.Add(-3 * ms), Ended: r.now}
	switch o := r.cluster[name]; {
	case code >= 500:
	case verb == "delete":
		f.UID, f.MaybeDryRun = o.uid, !r.bodies
	case r.bodies:
		f.UID, f.Version = o.uid, o.version
	}
	return f
}

func (r *rig) audit(f store.Fact) {
	if r.lag != lost {
		r.after(r.lag, func() { r.deliver(f) })
	}
}

func (r *rig) deliver(facts ...store.Fact) {
	r.update(func(tx *store.Tx) (err error) {
		for _, f := range facts {
			f.Received = r.now
			_, e := store.Facts.Append(tx, store.Shared, f)
			err = errors.Join(err, e)
		}
		return err
	})
	r.step()
}

// mutate changes the cluster. An empty value deletes.
func (r *rig) mutate(name, value string) store.Change {
	r.version++
	before, exists := r.cluster[name]
	c := store.Change{
		Object: store.Ref{Type: configMaps, Name: name}, Op: store.Update, Origin: store.Watched, Seen: r.now,
		UID: before.uid, Version: strconv.Itoa(r.version), PreviousVersion: before.version,
	}
	if !exists {
		c.Op, c.UID = store.Create, "uid-"+c.Version
	}
	if value == "" {
		c.Op = store.Delete
		delete(r.cluster, name)
		return c
	}
	c.After, _ = json.Marshal(value)
	r.cluster[name] = live{uid: c.UID, version: c.Version, value: value}
	return c
}

func (r *rig) journal(changes ...store.Change) {
	r.update(func(tx *store.Tx) (err error) {
		for _, c := range changes {
			_, e := store.Journal.Append(tx, scope, c)
			if c.Op == store.Delete {
				err = errors.Join(err, e, store.LastSeen.Delete(tx, scope, c.Object.Key()))
			} else {
				err = errors.Join(err, e, store.LastSeen.Put(tx, scope, c.Object.Key(), store.Live{UID: c.UID, Version: c.Version}))
			}
		}
		return err
	})
	r.step()
}

// change makes an audited write, and leaves it to the caller to let the watch see it.
func (r *rig) change(user, name, value string) store.Change {
	deletion := r.request(user, "delete", name, 200)
	c := r.mutate(name, value)
	switch c.Op {
	case store.Create:
		r.audit(r.request(user, "create", name, 201))
	case store.Delete:
		r.audit(deletion)
	default:
		r.audit(r.request(user, "patch", name, 200))
	}
	return c
}

// write creates, patches or, with an empty value, deletes an object. It takes 5 ms.
func (r *rig) write(user, name, value string) windows.Write {
	c := r.change(user, name, value)
	r.journal(c)
	r.run(5 * ms)
	return windows.Write{APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: c.UID, ResourceVersion: c.Version}
}

// touch gives an object a new version that the watcher does not journal.
func (r *rig) touch(name string, notMirrored string) windows.Write {
	c := r.mutate(name, r.cluster[name].value+" ")
	r.update(func(tx *store.Tx) error {
		return store.LastSeen.Put(tx, scope, c.Object.Key(), store.Live{UID: c.UID, Version: c.Version, NotMirrored: notMirrored})
	})
	if r.onLive {
		r.step()
	}
	return r.named(name)
}

// seed creates objects that are in Git and long settled.
func (r *rig) seed(names ...string) {
	for _, name := range names {
		r.write("admin", name, "0")
	}
	r.run(time.Minute)
	r.commits = nil
}

// push is the writer. It says whether it had anything to do.
func (r *rig) push() (worked bool) {
	var size store.Size
	must(r.t, r.store.View(func(tx *store.Tx) (err error) {
		size, err = store.Outbox.Size(tx, scope)
		return err
	}))
	if r.offline || size.Records == 0 {
		return false
	}
	r.update(func(tx *store.Tx) error {
		closed := map[uint64]store.Window{}
		err := store.Outbox.Scan(tx, scope, 0, func(position uint64, w store.Window) bool {
			closed[position] = w
			return true
		})
		for _, position := range slices.Sorted(maps.Keys(closed)) {
			_, e := store.Outcomes.Append(tx, scope, r.commit(tx, closed[position]))
			err = errors.Join(err, e, store.Outbox.Delete(tx, scope, position))
		}
		return err
	})
	return true
}

func (r *rig) commit(tx *store.Tx, w store.Window) store.Outcome {
	c := commit{Window: w, author: committer, files: map[string]string{}}
	if w.Unresolved {
		c.author = unresolved
	}
	if w.Actor != nil {
		c.author = strings.TrimSuffix(w.Actor.Username+" via "+w.Actor.ImpersonatedBy, " via ")
	}
	if len(w.Changes) == 0 || !slices.IsSorted(w.Changes) {
		r.t.Errorf("window %s has the changes %v", w.ID, w.Changes)
	}
	outcome := store.Outcome{Window: w.ID, Changes: w.Changes, Branch: "main", Failed: r.reject, Refused: map[uint64]string{}}
	for _, position := range w.Changes {
		change, found, err := store.Journal.Get(tx, scope, position)
		if err := errors.Join(err, store.Journal.Delete(tx, scope, position)); err != nil || !found {
			r.t.Errorf("change %d is published twice, or cannot be read: %v", position, err)
		}
		c.changes = append(c.changes, change)
		switch name := change.Object.Name; {
		case change.Op == store.Sweep || r.reject != "":
		case name == r.refuse:
			outcome.Refused[position] = "a generator makes it"
		default:
			c.files[name] = strings.Trim(string(change.After), `"`)
		}
	}
	maps.DeleteFunc(c.files, func(name, value string) bool { return r.git[name] == value })
	if maps.Copy(r.git, c.files); len(c.files) > 0 {
		c.sha = "sha-" + w.ID
	}
	outcome.Commit, r.commits = c.sha, append(r.commits, c)
	return outcome
}

// wantLog compares the commits so far, each as "author name=value,... message".
func (r *rig) wantLog(want ...string) {
	r.t.Helper()
	var got []string
	for _, c := range r.commits {
		if c.sha != "" {
			got = append(got, c.String())
		}
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("the log is\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

// save submits a request whose ID is its message. An empty user is one that admission missed.
func (r *rig) save(user, message string, request windows.Request) windows.RequestStatus {
	r.t.Helper()
	request.ID, request.Message, request.Admitted = message, message, true
	if request.Target == "" {
		request.Target = "shop"
	}
	if user != "" {
		r.update(func(tx *store.Tx) error {
			return store.Submitters.Put(tx, store.Shared, message, store.Submitter{Actor: actor(user), Received: r.now})
		})
	}
	status, err := r.engine.Submit(request)
	must(r.t, err)
	r.step()
	return status
}

func waitFor(writes ...windows.Write) windows.Request { return windows.Request{WaitFor: writes} }

func atOnce(writes ...windows.Write) windows.Request {
	return windows.Request{WaitFor: writes, CloseDelay: new(time.Duration)}
}

func (r *rig) status(id string) windows.RequestStatus {
	r.t.Helper()
	status, known, err := r.engine.Request(id)
	if err != nil || !known {
		r.t.Fatalf("save %q is unknown: %v", id, err)
	}
	return status
}

func (r *rig) wantWaiting(id, what string) {
	r.t.Helper()
	if status := r.status(id); status.Outcome != "" || !strings.Contains(status.WaitingFor, what) {
		r.t.Fatalf("save %q is %+v, want it to wait for %q", id, status, what)
	}
}

// wantOutcome also checks that a Committed save names a commit with its message.
func (r *rig) wantOutcome(id string, outcome windows.Outcome, words ...string) windows.RequestStatus {
	r.t.Helper()
	status := r.status(id)
	if status.Outcome != outcome || status.WaitingFor != "" {
		r.t.Fatalf("save %q is %+v, want %s", id, status, outcome)
	}
	for _, word := range words {
		if !strings.Contains(status.Message, word) {
			r.t.Errorf("the message %q lacks %q", status.Message, word)
		}
	}
	named := func(c commit) bool { return c.sha == status.Commit && c.Saved && c.Message == id }
	if outcome == windows.Committed && (status.Branch != "main" || !slices.ContainsFunc(r.commits, named)) {
		r.t.Errorf("save %q names %q on %q, which is not its commit", id, status.Commit, status.Branch)
	}
	return status
}

func (r *rig) counter(name, label string) (sum float64) {
	families, err := r.metrics.Gather()
	must(r.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name && (label == "" || m.GetLabel()[0].GetValue() == label) {
				sum += m.GetCounter().GetValue()
			}
		}
	}
	return sum
}
