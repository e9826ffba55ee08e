package watcher

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/store"
)

func TestLifeOfAnObject(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(configMaps, "old", data(1))
	r.create(configMaps, "released", `{"metadata": {"annotations": {"meta.helm.sh/release-name": "x"}}}`)
	target := targetOf("a", "cm")
	target.Sweep = true
	r.watch(target)
	if sweep := r.expect("a", "create old first-sight", "sweep first-sight")[1]; !slices.Equal(sweep.Listed, []string{"old", "released"}) {
		t.Errorf("the sweep lists %q", sweep.Listed)
	}
	if counts := r.Status("a").NotMirrored; len(counts) != 1 {
		t.Errorf("not mirrored: %v", counts)
	}
	if _, found := read(r, store.Schemas, store.Shared, configMaps.SchemaKey()); !found {
		t.Error("the schema was not stored")
	}

	r.create(configMaps, "web", `{"metadata": {"finalizers": ["example.com/keep"], "labels": {"app": "web"}}, "data": {"key": "1"}}`)
	noise := r.patch(configMaps, "web", `{"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}}}`)
	r.awaitVersion("a", configMaps, "web", noise)
	edit := r.patch(configMaps, "web", data(2))
	r.remove(configMaps, "web")
	r.patch(configMaps, "web", data(3))
	r.patch(configMaps, "web", `{"metadata": {"finalizers": null}}`)
	r.remove(configMaps, "released")
	r.remove(configMaps, "old")
	changes := r.expect("a", "create web", "update web", "delete web", "delete old")
	if c := changes[1]; valueOf(t, c.Before) != "1" || valueOf(t, c.After) != "2" || c.PreviousVersion != noise || c.Version != edit || c.Manager != "editor" {
		t.Errorf("the update is %+v", c)
	}
	if c := changes[2]; valueOf(t, c.Before) != "2" || c.Labels["app"] != "web" || c.UID != changes[0].UID {
		t.Errorf("the removal is %+v", c)
	}
	if _, found := read(r, store.LastSeen, "a", "configmaps/web"); found {
		t.Error("a deleted object is still last seen")
	}
	r.awaitStatus("a", func(s Status) bool { return len(s.NotMirrored) == 0 })

	// However busy the machine, an edit is Watched sooner or later.
	n := 0
	r.create(configMaps, "timed", data(n))
	r.expect("a", "create timed")
	lab.Eventually(t, func() error {
		n++
		r.patch(configMaps, "timed", data(n))
		if origin := r.expect("a", "update timed")[0].Origin; origin != store.Watched {
			return fmt.Errorf("the origin is %s", origin)
		}
		return nil
	})
}

func TestAutoscaledReplicasAreNotJournalled(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// Applied on the server and without replicas, so that scaling records no manager.
	r.cluster.Apply(t, lab.Admin, r.namespace, `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}`, "--server-side")
	r.create(autoscalerType, "web", `{"spec": {"maxReplicas": 5, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}}`)
	r.watch(targetOf("a", "deploy"))
	r.expect("a", "create web first-sight")
	_, err := r.resource(deployments).Patch(t.Context(), "web", types.MergePatchType, []byte(`{"spec": {"replicas": 3}}`),
		metav1.PatchOptions{FieldManager: "kube-controller-manager"}, "scale")
	r.must(err)
	r.patch(deployments, "web", `{"spec": {"paused": true}}`)
	if c := r.expect("a", "update web")[0]; !bytes.Contains(c.Before, []byte(`"replicas":3`)) || !bytes.Contains(c.After, []byte(`"paused":true`)) {
		t.Errorf("the change is from %s to %s", c.Before, c.After)
	}
	if _, touched := read(r, store.Touched, "a", "deployments.apps/web"); !touched {
		t.Error("the scaled object was not touched")
	}
}

func TestRestartResumesWithoutAList(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(configMaps, "web", data(0))
	r.watch(targetOf("a", "configmaps"))
	r.expect("a", "create web first-sight")
	r.watch(targetOf("a", "ConfigMap"))
	r.expect("a")

	r.stop()
	r.patch(configMaps, "web", data(1))
	r.patch(configMaps, "web", data(2))
	r.remove(configMaps, "web")
	r.watch(targetOf("a", "configmaps"))
	for _, c := range r.expect("a", "update web", "update web", "delete web") {
		if c.Origin != store.Replayed {
			t.Errorf("a change made while stopped is %s", c.Origin)
		}
	}
	if pages := r.pages.Load(); pages != 1 {
		t.Errorf("%d lists, want only the first", pages)
	}
}

// It restarts the shared API server, so it is not parallel.
func TestServerRestart(t *testing.T) {
	r, running := newRig(t), newRig(t)
	for _, name := range []string{"changed", "deleted", "recreated", "same"} {
		r.create(configMaps, name, data(1))
	}
	r.watch(targetOf("a", "cm"))
	r.drain("a", 4)
	running.watch(targetOf("a", "cm"))
	r.stop()
	r.patch(configMaps, "changed", data(2))
	r.remove(configMaps, "deleted")
	r.remove(configMaps, "recreated")
	r.create(configMaps, "recreated", data(1))
	r.create(configMaps, "new", data(1))

	r.cluster.StopAPIServer()
	if p := running.awaitProblem("a", ReasonUnreachable); p.State != Disconnected || running.Status("a").Current {
		t.Errorf("without a server the status is %+v", running.Status("a"))
	}
	r.cluster.StartAPIServer(t)

	r.watch(targetOf("a", "cm"))
	r.expect("a", "update changed gap", "create new gap", "delete recreated gap", "create recreated gap", "delete deleted gap")
	running.awaitCurrent("a")
	running.create(configMaps, "after", data(1))
	running.drain("a", 1)
}

func TestCursorAheadOfARestoredServer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.watch(targetOf("a", "cm"))
	r.stop()
	watch, _ := read(r, store.Watches, "a", "configmaps")
	watch.Cursor += "000"
	r.must(r.store.Update(func(tx *store.Tx) error { return store.Watches.Put(tx, "a", "configmaps", watch) }))
	r.create(configMaps, "web", data(1))
	r.watch(targetOf("a", "cm"))
	r.expect("a", "create web gap")
	r.patch(configMaps, "web", data(2))
	r.expect("a", "update web")
}

func TestPagedListSurvivesBadPages(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var want []string
	for i := range 7 {
		r.create(configMaps, fmt.Sprint("cm", i), data(i))
		want = append(want, fmt.Sprintf("create cm%d first-sight", i))
	}
	r.pageSize = 2
	r.setInterceptor(func(req *http.Request) *http.Response {
		switch n := r.pages.Load(); {
		case isPage(req) && n == 2:
			return answer(http.StatusGone, `{"kind": "Status", "code": 410, "reason": "Expired"}`)
		case isPage(req) && n == 5:
			return answer(http.StatusOK, `{"metadata": {"resourceVersion": "1"}, "items": []`)
		}
		return nil
	})
	r.watch(targetOf("a", "cm"))
	r.expect("a", want...)
	if pages := r.pages.Load(); pages != 2+3+4 {
		t.Errorf("%d pages", pages)
	}
}

func TestBurst(t *testing.T) {
	t.Parallel()
	const writers, updates = 4, 250
	r := newRig(t)
	for w := range writers {
		r.create(configMaps, fmt.Sprint("cm", w), data(0))
	}
	r.watch(targetOf("a", "cm"), targetOf("b", "cm"))
	r.drain("a", writers)
	r.drain("b", writers)
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range updates {
				r.patch(configMaps, fmt.Sprint("cm", w), data(i+1))
			}
		})
	}
	wg.Wait()
	for _, key := range []string{"a", "b"} {
		last, origins := map[string]int{}, map[store.Origin]int{}
		for _, c := range r.drain(key, writers*updates) {
			n := last[c.Object.Name]
			if valueOf(t, c.Before) != strconv.Itoa(n) || valueOf(t, c.After) != strconv.Itoa(n+1) || c.Origin.Sync() {
				t.Fatalf("after value %d came %+v", n, c)
			}
			last[c.Object.Name]++
			origins[c.Origin]++
		}
		t.Log(origins)
	}
}

func TestSlowDiskDoesNotSkewTimes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.queueBytes = 1 // one event waits, and the reader with the next
	r.create(configMaps, "web", data(0))
	r.watch(targetOf("a", "cm"))
	r.drain("a", 1)
	const updates = 20
	var freed time.Time
	r.must(r.store.Update(func(*store.Tx) error {
		for i := 0; freed.IsZero() && i < updates; i++ {
			r.patch(configMaps, "web", data(i+1))
		}
		time.Sleep(4 * tolerance)
		freed = time.Now()
		return nil
	}))
	changes := r.drain("a", updates)
	if !changes[0].Seen.Before(freed) {
		t.Error("the first change was stamped only when the disk was free")
	}
	for i, c := range changes {
		if c.Seen.After(freed) && c.Origin != store.Replayed {
			t.Errorf("change %d was read late, and is %s", i, c.Origin)
		}
	}
}

func TestWatchThatEndsIsResumed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.setInterceptor(func(req *http.Request) *http.Response {
		if isWatch(req) {
			query := req.URL.Query()
			query.Set("timeoutSeconds", "1")
			req.URL.RawQuery = query.Encode()
		}
		return nil
	})
	r.create(configMaps, "web", data(0))
	r.watch(targetOf("a", "cm"))
	r.drain("a", 1)
	for n := 1; r.watches.Load() < 3; n++ {
		r.patch(configMaps, "web", data(n))
		r.expect("a", "update web")
	}
	if pages := r.pages.Load(); pages != 1 {
		t.Errorf("%d lists, want only the first", pages)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for want, change := range map[string]func(*Options){
		"":                         func(*Options) {},
		"does not exist":           func(o *Options) { o.Namespace, o.Config = "nowhere", r.cluster.Config(lab.Admin) },
		"rejected the credentials": func(o *Options) { o.Config.BearerToken = "wrong" },
		"cannot reach":             func(o *Options) { o.Config.Host = "https://user:hunter2@" + lab.FreeAddress(t) },
	} {
		opts := Options{Store: r.store, Namespace: r.namespace, Config: r.cluster.Config(lab.Reverser)}
		change(&opts)
		w, err := New(opts)
		r.must(err)
		err = w.Check(t.Context())
		if got := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "\n") || strings.Contains(got, "hunter2") {
			t.Errorf("got %s, want %q", got, want)
		}
	}
}
