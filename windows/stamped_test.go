package windows_test

import (
	"slices"
	"testing"
	"time"

	"github.com/reverser/reverser/store"
)

// stamped makes a write that is audited at Metadata with a stamp. It is a no-op if the value is the present one.
func (r *rig) stamped(user, name, value string) {
	before, exists := r.cluster[name]
	f := r.request(user, "patch", name, 200)
	if !exists {
		f.Verb, f.Code = "create", 201
	}
	if before.value != value {
		r.journal(r.mutate(name, value))
	}
	f.Stamp = &store.Stamp{UID: r.cluster[name].uid, PreviousVersion: before.version, Unchanged: before.value == value}
	r.audit(f)
	r.run(5 * ms)
}

func TestStampsFiveMinutesLateNameTheirAuthors(t *testing.T) {
	r := newRig(t, func(r *rig) { r.opts.Grace, r.lag, r.bodies = 15*time.Minute, 5*time.Minute, false })
	// These come too close together to be told apart by their times.
	r.stamped("alice", "a", "1")
	r.stamped("carol", "a", "1")
	r.stamped("bob", "a", "2")
	r.stamped("carol", "a", "2")
	r.stamped("alice", "a", "3")
	r.run(4 * time.Minute)
	r.wantLog()
	r.run(3 * time.Minute)
	r.wantLog("alice a=1", "bob a=2", "alice a=3")
	for _, c := range r.commits {
		if !slices.Equal(c.Evidence, []string{"stamped"}) {
			t.Errorf("%s has the evidence %q", c, c.Evidence)
		}
	}
}
