package gitops

import (
	"slices"
	"testing"
	"time"

	"github.com/reverser/reverser/store"
)

func (r *rig) awaitDrift(objects ...string) {
	r.Helper()
	r.awaitStatus(func(s Status) bool {
		var found []string
		for _, d := range s.Drift {
			found = append(found, d.Object)
		}
		slices.Sort(found)
		return slices.Equal(found, objects)
	})
}

// stoppedRig has compared four objects, found that "old" differs, and stopped. Then "unseen"
// changed in a way that no watcher leaves, so that only comparing all objects finds it.
func stoppedRig(t *testing.T) *rig {
	r := newRig(t, map[string]string{
		"shop/pair.yaml":   configMapFile("cart", "a: b") + "---\n" + configMapFile("menu", "a: b"),
		"shop/old.yaml":    configMapFile("old", "a: git"),
		"shop/unseen.yaml": configMapFile("unseen", "a: b"),
		"shop/broken.yaml": "a: [",
	})
	r.opts.DriftAfter = 100 * time.Millisecond
	for _, name := range []string{"cart", "menu", "old", "unseen"} {
		r.data(name, "a: b")
	}
	r.start()
	r.awaitDrift("ConfigMap/old")
	r.stop()
	c := r.next(configMaps, "unseen", "data: {a: c}")
	r.update(func(tx *store.Tx) error {
		return store.LastSeen.Put(tx, "t", c.Object.Key(), store.Live{Content: c.After})
	})
	return r
}

func TestARestartComparesOnlyWhatDifferedOrChanged(t *testing.T) {
	r := stoppedRig(t)
	r.data("new", "a: b")
	r.repo.Commit(t, "main", "Meanwhile", map[string]string{"shop/pushed.yaml": configMapFile("pushed", "a: b")})
	r.start()
	r.awaitDrift("ConfigMap/new", "ConfigMap/old", "ConfigMap/pushed")
	if refusals := r.awaitRefusals(1); refusals[0].File != "shop/broken.yaml" {
		t.Errorf("refusals %+v", refusals)
	}
	if _, left, _ := read(r.store, checkpointsTable, "t", checkpointKey); left {
		t.Error("a crash now would leave an outdated checkpoint")
	}
	r.publish(by("alice"), r.data("menu", "a: c"))
	if got, _ := r.repo.Show(t, "main", "shop/pair.yaml"); got != configMapFile("cart", "a: b")+"---\n"+configMapFile("menu", "a: c") {
		t.Errorf("the edit left\n%s", got)
	}
}

func TestARestartComparesAllWhenTheCheckpointIsOfNoUse(t *testing.T) {
	for name, spoil := range map[string]func(*rig){
		"another release": func(r *rig) { r.opts.Version = "v2" },
		"no cache": func(r *rig) {
			r.opts.CacheDir = r.TempDir()
			r.repo.Commit(r, "main", "Meanwhile", map[string]string{"README.md": "Hello"})
		},
		"a first list": func(r *rig) {
			r.queue(bySync, store.Change{Object: store.Ref{Type: configMaps}, Op: store.Sweep, Origin: store.FirstSight})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := stoppedRig(t)
			spoil(r)
			r.start()
			r.awaitDrift("ConfigMap/old", "ConfigMap/unseen")
		})
	}
}
