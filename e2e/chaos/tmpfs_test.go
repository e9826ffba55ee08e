//go:build linux && tmpfs

package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// These tests fill a real file system. Mounting it needs root:
//
//	go test -tags tmpfs -run Tmpfs ./e2e/chaos
func newTmpfsRig(t *testing.T) *rig {
	t.Parallel()
	r := newRig(t)
	must(t, syscall.Mount("tmpfs", r.dataDir, "tmpfs", 0, "size=32m"))
	t.Cleanup(func() { must(t, syscall.Unmount(r.dataDir, syscall.MNT_DETACH)) })
	r.start()
	r.team.create("alice", "cart")
	r.expectWhole()
	return r
}

func TestTmpfsFilledByTheBacklog(t *testing.T) {
	r := newTmpfsRig(t)
	r.team.createWith("alice", "large", map[string]string{"example.com/ballast": strings.Repeat("x", 100<<10)})
	r.settle()
	r.git.SetDown(true)
	for range 180 {
		r.team.update("bob", "large")
	}
	t.Logf("%+v", r.await("it says so", notReady("DiskFull")).Backlog)
	r.git.SetDown(false)
	r.expectContent()
	t.Logf("%+v of %d writes", check(t, r.repo, journal{Writes: r.team.log()}), len(r.team.log()))
	r.process.Await(t, func() error {
		info, err := os.Stat(filepath.Join(r.dataDir, "store.db"))
		if err == nil && info.Size() > 16<<20 {
			err = fmt.Errorf("the store still has %d bytes", info.Size())
		}
		return err
	})
	t.Log(strings.Count(r.process.Logs(), "shrank the store"), "compactions")
}

func TestTmpfsFilledBySomeoneElse(t *testing.T) {
	r := newTmpfsRig(t)
	r.git.SetDown(true)
	r.team.update("bob", "cart")
	r.awaitClosed()
	r.process.Kill()
	filler := filepath.Join(r.dataDir, "filler")
	if os.WriteFile(filler, make([]byte, 32<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	r.repo.Commit(t, "main", "Add a note", map[string]string{"note": "The Git cache has to grow."})
	r.team.update("carol", "cart")
	r.git.SetDown(false)
	r.launch()
	r.await("the backlog is pushed", func(s status) bool { return notReady("DiskFull")(s) && s.Backlog.Changes == 0 })
	must(t, os.Remove(filler))
	r.expectWhole()
}
