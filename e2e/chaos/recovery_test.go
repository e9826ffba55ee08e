package chaos

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/failpoint"
)

func backlogOf(n int) func(status) bool {
	return func(s status) bool { return s.Backlog.Changes >= n }
}

// expectContent settles, and allows nothing but lost authors.
func (r *rig) expectContent() {
	r.Helper()
	r.settle()
	writes := r.team.log()
	for i := range writes {
		writes[i].Excuse = "the store was lost"
	}
	if v := check(r, r.repo, journal{Writes: writes}); len(v.Violations) > 0 {
		r.Fatalf("%q", v.Violations)
	}
}

func TestOutagesLoseNeitherContentNorAuthors(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.git.SetDown(true)
	r.start()
	r.team.create("alice", "cart")
	r.team.update("bob", "cart")
	r.await("both are kept, before the first clone", backlogOf(2))
	r.await("it says why", notReady("503"))
	r.git.SetDown(false)
	r.expectWhole()

	r.git.SetDown(true) // while idle
	r.team.update("alice", "cart")
	r.team.update("carol", "cart")
	r.await("it says why", notReady("503"))
	r.git.SetDown(false)
	r.expectWhole()

	r.process.Kill()
	if r.damageCache(rand.New(rand.NewPCG(1, 1))) == 0 {
		t.Fatal("there is no Git cache to damage")
	}
	r.team.remove("bob", "cart")
	r.start()
	r.expectWhole()
}

func TestSIGTERMPushesWhatItCanAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.window = "1h"
	stop := func(user string) {
		r.start()
		r.team.create(user, user)
		r.await("the change is journalled", backlogOf(1))
		r.await("it has its author", func(s status) bool { return len(s.Windows) == 1 && s.Windows[0].Author == user })
		r.git.SetDown(user == "bob")
		if code := r.process.Stop(t); code != 0 {
			t.Fatalf("exit code %d", code)
		}
	}
	stop("alice")
	if _, found := r.repo.Show(t, "main", fileOf("alice")); !found {
		t.Fatal("the open window was not pushed")
	}
	stop("bob")
	if !strings.Contains(r.process.Logs(), "kept for the next start") {
		t.Fatal("the log does not tell of the work that is left")
	}
	r.git.SetDown(false)
	r.window = "0s"
	r.start()
	r.expectWhole()
}

func TestALostVolumeNeitherRepeatsNorDeletes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start()
	r.team.create("alice", "cart")
	r.team.create("alice", "banner")
	r.expectWhole()
	r.crashAt(failpoint.PushAccepted, func() { r.team.update("bob", "cart") })
	head := r.repo.Commit(t, "main", "Add what is not applied yet", map[string]string{
		fileOf("planned"): "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: planned\n",
	})
	must(t, os.RemoveAll(r.dataDir))
	r.start()
	r.await("the sync is over", status.settled)
	if now := r.repo.Head(t, "main"); now != head {
		t.Fatalf("the sync made a commit:\n%s", r.repo.Diff(t, now))
	}
	r.expectWhole()
}

func TestADamagedStoreIsSetAside(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	path := filepath.Join(r.dataDir, "store.db")
	backlog := func() {
		r.git.SetDown(true)
		r.team.update("bob", "cart")
		r.team.create("bob", "")
		r.await("both are journalled", backlogOf(2))
	}
	recovered := func(files int, text string) {
		r.git.SetDown(false)
		r.await("it says what is lost", func(s status) bool { return strings.Contains(find(s.Conditions, "HistoryIntact").Message, text) })
		r.expectContent()
		if aside, _ := filepath.Glob(path + ".damaged-*Z"); len(aside) != files || !strings.Contains(r.process.Logs(), text) {
			t.Fatalf("set aside: %q; the log must say %q", aside, text)
		}
	}
	r.start()
	r.team.create("alice", "cart")
	r.expectWhole()

	// One letter of a journalled change, which is found only when that is read.
	backlog()
	r.process.Kill()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, bytes.ReplaceAll(data, []byte(`"op":"update"`), []byte(`"op":"delete"`)), 0o600))
	r.launch()
	recovered(1, "Unpushed changes in it: 2")

	// The whole file, under a running appliance.
	r.process.Kill()
	r.start()
	backlog()
	must(t, os.Truncate(path, 0))
	r.team.update("alice", "cart")
	recovered(2, "Unpushed changes in it: an unknown number")
}

func TestAFullDiskStillDrainsAndThenShrinks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start()
	r.team.create("alice", "cart")
	r.expectWhole()

	const large = 24 // each is journalled with a state before and after
	ballast := map[string]string{"example.com/ballast": strings.Repeat("x", 250<<10)}
	r.team.createWith("alice", "large", ballast)
	r.settle()
	r.git.SetDown(true)
	for range large {
		r.team.update("bob", "large")
	}
	r.awaitClosed()
	r.arm(string(failpoint.DiskFull))
	r.team.update("carol", "cart")
	r.await("it says so", notReady("DiskFull"))
	r.crashAt(failpoint.StoreCopied, func() { r.git.SetDown(false) })
	if commits := len(r.repo.Log(t, "main")); commits != len(r.team.log())-1 {
		t.Fatalf("%d commits for %d writes: all but the last must be pushed from a full disk", commits, len(r.team.log()))
	}
	r.crashAt(failpoint.StoreSwapped, r.launch)
	r.launch()
	r.await("it starts on a full disk", notReady("DiskFull"))
	r.disarm(string(failpoint.DiskFull))
	r.expectWhole()
	r.process.Await(t, func() error {
		info, err := os.Stat(filepath.Join(r.dataDir, "store.db"))
		if err == nil && info.Size() > 4<<20 {
			err = fmt.Errorf("the store still has %d bytes", info.Size())
		}
		return err
	})
}
