package chaos

import (
	"testing"

	"github.com/reverser/reverser/internal/failpoint"
)

func TestCrashAtEveryStep(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start()
	r.team.create("alice", "cart")
	r.expectWhole()
	for _, point := range failpoint.Steps() {
		t.Log(point)
		r.crashAt(point, func() { r.team.update("alice", "cart") })
		r.team.update("bob", "cart")
		r.start()
		r.expectWhole()
	}
}
