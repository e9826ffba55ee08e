package watcher

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	lab.Main(m)
}

var (
	configMaps  = store.Type{Version: "v1", Resource: "configmaps", Kind: "ConfigMap"}
	deployments = store.Type{Group: "apps", Version: "v1", Resource: "deployments", Kind: "Deployment"}
	secrets     = store.Type{Version: "v1", Resource: "secrets", Kind: "Secret"}
)

// interceptor sees each of the watcher's requests first, and may answer it.
type interceptor func(*http.Request) *http.Response

// rig is a watcher with a store and a namespace of its own, on the real API server.
type rig struct {
	*testing.T
	cluster   *lab.ControlPlane
	namespace string
	user      string
	dir       string
	store     *store.Store
	team      *dynamic.DynamicClient
	options   Options
	// Small limits make small tests reach them.
	pageSize   int
	queueBytes int64

	*Watcher
	stop      func()
	logs      lockedBuffer
	intercept atomic.Pointer[interceptor]
	// pages and watches count the watcher's requests.
	pages, watches atomic.Int64
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

func newRig(t *testing.T) *rig {
	t.Helper()
	cluster := lab.Cluster(t)
	r := &rig{T: t, cluster: cluster, namespace: cluster.Namespace(t), user: lab.Reverser, dir: t.TempDir(), stop: func() {}}
	r.pageSize, r.queueBytes = pageSize, queueBytes
	r.team = cluster.Dynamic(t, lab.Admin)
	var err error
	r.store, err = store.Open(store.Options{Dir: r.dir})
	r.must(err)
	t.Cleanup(func() {
		r.stop()
		r.must(r.store.Close())
		if t.Failed() {
			t.Log(r.logs.String())
		}
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func isWatch(req *http.Request) bool { return req.URL.Query().Has("watch") }

func isPage(req *http.Request) bool {
	return req.URL.Query().Has("limit") && !req.URL.Query().Has("fieldSelector")
}

func answer(code int, body string) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
}

func (r *rig) setInterceptor(i interceptor) { r.intercept.Store(&i) }

// start runs a new watcher on the rig's store, as after a restart.
func (r *rig) start(targets ...Target) {
	r.Helper()
	r.stop()
	opts := r.options
	opts.Store, opts.Namespace, opts.Config = r.store, r.namespace, r.cluster.Config(r.user)
	opts.Logger = slog.New(slog.NewTextHandler(&r.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	opts.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if isWatch(req) {
				r.watches.Add(1)
			} else if isPage(req) {
				r.pages.Add(1)
			}
			if i := r.intercept.Load(); i != nil && *i != nil {
				if resp := (*i)(req); resp != nil {
					return resp, nil
				}
			}
			return next.RoundTrip(req)
		})
	})
	w, err := New(opts)
	r.must(err)
	w.shared.pageSize, w.shared.queueBytes = r.pageSize, r.queueBytes
	w.SetTargets(targets)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx) }()
	r.Watcher, r.stop = w, sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			r.Error(err)
		}
	})
}

// watch starts a watcher and waits until it has caught up.
func (r *rig) watch(targets ...Target) {
	r.Helper()
	r.start(targets...)
	for _, target := range targets {
		r.awaitCurrent(target.Key)
	}
}

func targetOf(key string, resources ...string) Target {
	return Target{Key: key, Rules: []Rule{{Name: "rule", Resources: resources}}}
}

func (r *rig) awaitStatus(key string, ok func(Status) bool) (status Status) {
	r.Helper()
	lab.Eventually(r, func() error {
		if status = r.Status(key); !ok(status) {
			return fmt.Errorf("status is %+v", status)
		}
		return nil
	})
	return status
}

func (r *rig) awaitCurrent(key string) Status {
	r.Helper()
	return r.awaitStatus(key, func(s Status) bool { return s.Current && s.Synced && s.Problem == nil })
}

func (r *rig) awaitProblem(key, reason string) TypeStatus {
	r.Helper()
	return *r.awaitStatus(key, func(s Status) bool { return s.Problem != nil && s.Problem.Reason == reason }).Problem
}

// journal returns a target's changes.
func (r *rig) journal(key string) (changes []store.Change) {
	r.Helper()
	r.must(r.store.View(func(tx *store.Tx) error {
		return store.Journal.Scan(tx, key, 0, func(_ uint64, c store.Change) bool {
			changes = append(changes, c)
			return true
		})
	}))
	return changes
}

// drain waits for at least n changes, and takes all there are out of the journal.
func (r *rig) drain(key string, n int) (changes []store.Change) {
	r.Helper()
	lab.Eventually(r, func() error {
		if found := r.journal(key); len(found) < n {
			return fmt.Errorf("want %d changes, have %q; status is %+v", n, describe(found), r.Status(key))
		}
		return nil
	})
	r.must(r.store.Update(func(tx *store.Tx) error {
		var positions []uint64
		changes = nil
		err := store.Journal.Scan(tx, key, 0, func(position uint64, c store.Change) bool {
			positions, changes = append(positions, position), append(changes, c)
			return true
		})
		for i := 0; err == nil && i < len(positions); i++ {
			err = store.Journal.Delete(tx, key, positions[i])
		}
		return err
	}))
	return changes
}

// describe gives "create web first-sight" or "delete web held". Changes from a watch
// have no word for their origin, since a busy machine may turn Watched into Replayed.
func describe(changes []store.Change) (lines []string) {
	for _, c := range changes {
		words := []string{string(c.Op), c.Object.Name}
		if c.Origin.Sync() {
			words = append(words, string(c.Origin))
		}
		if c.Hold != "" {
			words = append(words, "held")
		}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	return lines
}

// expect drains exactly these changes.
func (r *rig) expect(key string, want ...string) []store.Change {
	r.Helper()
	changes := r.drain(key, len(want))
	if got := describe(changes); !slices.Equal(got, want) {
		r.Fatalf("journal of %s:\n got %q\nwant %q", key, got, want)
	}
	return changes
}

func read[T any](r *rig, table store.Table[T], scope, key string) (record T, found bool) {
	r.Helper()
	r.must(r.store.View(func(tx *store.Tx) (err error) {
		record, found, err = table.Get(tx, scope, key)
		return err
	}))
	return record, found
}

func (r *rig) awaitVersion(key string, t store.Type, name, version string) {
	r.Helper()
	lab.Eventually(r, func() error {
		if live, _ := read(r, store.LastSeen, key, t.Key()+"/"+name); live.Version != version {
			return fmt.Errorf("%s is at version %q, not %q", name, live.Version, version)
		}
		return nil
	})
}

func (r *rig) resource(t store.Type) dynamic.ResourceInterface {
	return r.team.Resource(schema.GroupVersionResource{Group: t.Group, Version: t.Version, Resource: t.Resource}).Namespace(r.namespace)
}

// create makes an object from its name and the JSON of the rest, and returns its version.
func (r *rig) create(t store.Type, name, body string, manager ...string) string {
	r.Helper()
	obj, err := object.Decode([]byte(body))
	r.must(err)
	u := &unstructured.Unstructured{Object: obj}
	u.SetGroupVersionKind(schema.GroupVersionKind{Group: t.Group, Version: t.Version, Kind: t.Kind})
	u.SetName(name)
	u, err = r.resource(t).Create(r.Context(), u, metav1.CreateOptions{FieldManager: append(manager, "editor")[0]})
	r.must(err)
	return u.GetResourceVersion()
}

func (r *rig) patch(t store.Type, name, body string, manager ...string) string {
	r.Helper()
	u, err := r.resource(t).Patch(r.Context(), name, types.MergePatchType, []byte(body), metav1.PatchOptions{FieldManager: append(manager, "editor")[0]})
	r.must(err)
	return u.GetResourceVersion()
}

func (r *rig) remove(t store.Type, name string) {
	r.Helper()
	r.must(r.resource(t).Delete(r.Context(), name, metav1.DeleteOptions{}))
}

func (r *rig) kubectl(args ...string) string {
	r.Helper()
	return r.cluster.Kubectl(r, lab.Admin, r.namespace, args...)
}

// grant gives lab.Nobody read rights.
func (r *rig) grant(name, resources string) {
	r.Helper()
	r.cluster.Apply(r, lab.Admin, r.namespace, fmt.Sprintf(`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %[1]s}, rules: [{apiGroups: [""], resources: [%[2]s], verbs: [get, list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s}, roleRef: {kind: Role, name: %[1]s}, subjects: [{kind: User, name: nobody}]}
`, name, resources), "--validate=false")
}

func data(value any) string { return fmt.Sprintf(`{"data": {"key": "%v"}}`, value) }

func valueOf(t *testing.T, content []byte) string {
	t.Helper()
	obj, err := object.Decode(content)
	if err != nil {
		t.Fatal(err)
	}
	return object.String(obj, "data", "key")
}
