package sink

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/sink/internal/audit"
	"github.com/reverser/reverser/store"
)

const (
	testToken     = "s3cret/t0ken"
	testNamespace = "team-a"
)

type fixture struct {
	t        testing.TB
	sink     *Sink
	opts     Options
	registry *prometheus.Registry
	now      time.Time

	mu  sync.Mutex
	log bytes.Buffer
}

func newFixture(t testing.TB, adjust ...func(*Options)) *fixture {
	t.Helper()
	f := &fixture{t: t, registry: prometheus.NewRegistry(), now: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)}
	db, err := store.Open(store.Options{Dir: t.TempDir()})
	check(t, err)
	t.Cleanup(func() { db.Close() })
	f.opts = Options{
		Store: db, Namespace: testNamespace, Audit: true, Admission: true,
		TokenFile: lab.WriteFile(t, "token", []byte(testToken+"\n")),
		Logger:    slog.New(slog.NewTextHandler(f, nil)), Registerer: f.registry, Now: func() time.Time { return f.now },
	}
	for _, fn := range adjust {
		fn(&f.opts)
	}
	f.sink, err = New(f.opts)
	check(t, err)
	t.Cleanup(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if strings.Contains(f.log.String(), "s3cret") {
			t.Errorf("the token was logged:\n%s", &f.log)
		}
	})
	return f
}

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func rewrite(t testing.TB, path string, content []byte) {
	t.Helper()
	check(t, os.WriteFile(path, content, 0o600))
}

func (f *fixture) post(path, bearer string, body io.Reader) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, path+"?timeout=30s", body)
	if bearer != "" {
		r.Header.Set("Authorization", "Bearer "+bearer)
	}
	w := httptest.NewRecorder()
	f.sink.ServeHTTP(w, r)
	return w
}

func (f *fixture) audit(body string) *httptest.ResponseRecorder {
	return f.post(auditPath, testToken, strings.NewReader(body))
}

// serve returns the address.
func (f *fixture) serve(address string) string {
	listener, err := f.sink.Listen(address)
	check(f.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- f.sink.Serve(ctx, listener) }()
	f.t.Cleanup(func() {
		cancel()
		check(f.t, <-done)
	})
	return listener.Addr().String()
}

func (f *fixture) facts() (facts []store.Fact) {
	check(f.t, f.opts.Store.View(func(tx *store.Tx) error {
		return store.Facts.Scan(tx, store.Shared, 0, func(_ uint64, fact store.Fact) bool {
			facts = append(facts, fact)
			return true
		})
	}))
	return facts
}

func (f *fixture) submitters() map[string]store.Actor {
	found := map[string]store.Actor{}
	check(f.t, f.opts.Store.View(func(tx *store.Tx) error {
		return store.Submitters.Scan(tx, store.Shared, store.Range{}, func(uid string, s store.Submitter) bool {
			found[uid] = s.Actor
			return true
		})
	}))
	return found
}

func (f *fixture) counter(name string, label outcome) int {
	families, err := f.registry.Gather()
	check(f.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == "gitopsreverser_sink_"+name && m.GetLabel()[0].GetValue() == string(label) {
				return int(m.GetCounter().GetValue())
			}
		}
	}
	return 0
}

// auditEvent is alice's patch of a ConfigMap at Metadata level, with members added. Later members override.
func auditEvent(members ...string) string {
	return `{` + strings.Join(append([]string{
		`"level":"Metadata","stage":"ResponseComplete","verb":"patch","user":{"username":"alice"}`,
		`"requestURI":"/api/v1/namespaces/team-a/configmaps/cart","responseStatus":{"code":200}`,
		`"objectRef":{"resource":"configmaps","namespace":"team-a","name":"cart"}`,
		`"requestReceivedTimestamp":"2026-01-02T03:04:01.000001Z","stageTimestamp":"2026-01-02T03:04:02.000002Z"`,
	}, members...), ",") + `}`
}

func eventList(events ...string) string {
	return `{"kind":"EventList","items":[` + strings.Join(events, ",") + `]}`
}

// reduce reads a body for the test's namespace, with no server and no store.
func reduce(body string) (writes []audit.Write, outcomes map[outcome]int, err error) {
	batch := audit.Batch{
		Wanted: func(namespace string) bool { return namespace == testNamespace }, MaxUnpacked: 1 << 20,
		Keep: func(w audit.Write) error {
			writes = append(writes, w)
			return nil
		},
	}
	err = batch.Read(strings.NewReader(body))
	return writes, batch.Outcomes, err
}

// checkRelayed wants each write to come through a hop as it is.
func checkRelayed(t *testing.T, writes []audit.Write) {
	t.Helper()
	for _, w := range writes {
		if got, _, err := reduce(string(w.Encode())); err != nil || !reflect.DeepEqual(got, []audit.Write{w}) {
			t.Errorf("%s\n is read as %+v (%v)\n instead of %+v", w.Encode(), got, err, w)
		}
	}
}
