package chaos

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/failpoint"
)

// cpu returns what the process has used, in the kernel's ticks of 10 ms.
func (r *rig) cpu() time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", r.process.PID()))
	must(r.T, err)
	_, rest, _ := strings.Cut(string(stat), ") ")
	var ticks int
	for _, field := range strings.Fields(rest)[11:13] {
		n, err := strconv.Atoi(field)
		must(r.T, err)
		ticks += n
	}
	return time.Duration(ticks) * 10 * time.Millisecond
}

// expectRest waits for three seconds in which the process uses at most 1% of a core.
func (r *rig) expectRest() {
	r.Helper()
	const span = 3 * time.Second
	r.process.Await(r, func() error {
		before := r.cpu()
		time.Sleep(span)
		used := r.cpu() - before
		if r.Logf("%s of CPU in %s", used, span); used > span/100 {
			return fmt.Errorf("it used %s of CPU in %s", used, span)
		}
		return nil
	})
}

func TestStuckWorkIsNotReadyAndCostsNoCPU(t *testing.T) {
	t.Parallel()
	// Each returns its cure.
	for name, c := range map[string]struct {
		jam  func(*rig) func()
		says string
	}{
		"Git is down": {func(r *rig) func() {
			r.git.SetDown(true)
			return func() { r.git.SetDown(false) }
		}, "503"},
		"a hook rejects every push": {func(r *rig) func() {
			r.repo.SetHook(r, "pre-receive", "echo 'not today' >&2; exit 1")
			return func() { r.repo.SetHook(r, "pre-receive", "") }
		}, "not today"},
		"a connection hangs": {func(r *rig) func() {
			r.git.Intercept(func(_ http.ResponseWriter, request *http.Request) bool { <-request.Context().Done(); return true })
			// The request that hangs is left to the appliance's own deadline.
			return func() { r.git.Intercept(nil) }
		}, "PushOverdue"},
		"the disk is full":            {jamDisk(failpoint.DiskFull), "DiskFull"},
		"the store cannot be written": {jamDisk(failpoint.DiskBroken), "input/output error"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.start()
			r.team.create("alice", "cart")
			r.expectWhole()
			cure := c.jam(r)
			r.team.update("bob", "cart")
			r.await("it says why", notReady(c.says))
			r.expectRest()
			if s, err := r.status(); err != nil || s.ready() {
				t.Fatalf("it is ready again: %v", err)
			}
			cure()
			r.expectWhole()
		})
	}
}

func jamDisk(fault failpoint.Fault) func(*rig) func() {
	return func(r *rig) func() {
		r.arm(string(fault))
		return func() { r.disarm(string(fault)) }
	}
}

func TestIdlenessCostsNoCPU(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start()
	r.expectWhole()
	r.expectRest()
}
