package sink

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reverser/reverser/internal/lab"
)

const relayToken = "s3cret-of-the-relay"

type relayFixture struct {
	*Relay
	t        testing.TB
	registry *prometheus.Registry
	log      fixture
	// seconds is the clock by which queued records age.
	seconds atomic.Int64
	// stop returns when the relay has drained.
	stop func()
}

func newRelayFixture(t testing.TB, adjust ...func(*relayLimits)) *relayFixture {
	t.Helper()
	f := &relayFixture{t: t, registry: prometheus.NewRegistry()}
	var err error
	f.Relay, err = NewRelay(RelayOptions{
		RoutesDir: t.TempDir(), TokenFile: lab.WriteFile(t, "token", []byte(relayToken)),
		Logger: slog.New(slog.NewTextHandler(&f.log, nil)), Registerer: f.registry,
	})
	check(t, err)
	f.limits.pause, f.limits.maxBackoff, f.limits.reread = time.Millisecond, 10*time.Millisecond, 0
	f.now = func() time.Time { return time.Unix(f.seconds.Load(), 0) }
	for _, fn := range adjust {
		fn(&f.limits)
	}
	listener, err := f.Listen("127.0.0.1:0")
	check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- f.Serve(ctx, listener) }()
	f.stop = sync.OnceFunc(func() {
		cancel()
		check(t, <-done)
	})
	t.Cleanup(func() {
		f.cancel()
		if f.stop(); strings.Contains(f.logged(), "s3cret") || f.queued.Load() != 0 {
			t.Errorf("%d bytes are still queued, or a token was logged:\n%s", f.queued.Load(), f.logged())
		}
	})
	return f
}

func (f *relayFixture) logged() string {
	f.log.mu.Lock()
	defer f.log.mu.Unlock()
	return f.log.log.String()
}

func (f *relayFixture) file(namespace, name, content string) {
	dir := filepath.Join(f.dir, namespace)
	check(f.t, os.MkdirAll(dir, 0o700))
	rewrite(f.t, filepath.Join(dir, "new"), []byte(content+"\n"))
	check(f.t, os.Rename(filepath.Join(dir, "new"), filepath.Join(dir, name)))
}

func (f *relayFixture) route(namespace, url, token string) {
	f.file(namespace, "url", url)
	f.file(namespace, "token", token)
}

func (f *relayFixture) post(path string, body io.Reader) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	f.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, body))
	return w
}

func (f *relayFixture) audit(body string) {
	f.t.Helper()
	if w := f.post(auditPath+"/"+relayToken, strings.NewReader(body)); w.Code != http.StatusOK {
		f.t.Errorf("the relay answered %d %s", w.Code, w.Body)
	}
}

// metric sums the series that have all the label values.
func (f *relayFixture) metric(name string, values ...string) (sum int) {
	families, err := f.registry.Gather()
	check(f.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			lacks := func(value string) bool {
				return !slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == value })
			}
			if family.GetName() == "gitopsreverser_relay_"+name && !slices.ContainsFunc(values, lacks) {
				sum += int(m.GetCounter().GetValue() + m.GetGauge().GetValue())
			}
		}
	}
	return sum
}

// receiver stands where a team's appliance would.
type receiver struct {
	url string

	mu sync.Mutex
	// code is its answer, where 0 is none at all.
	code int
	// accepted is the path, the credential and the body of each request that got a 200.
	accepted strings.Builder
}

func newReceiver(t *testing.T, code int) *receiver {
	r := &receiver{code: code}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		r.mu.Lock()
		code := r.code
		if code == http.StatusOK {
			r.accepted.WriteString(req.RequestURI + " " + req.Header.Get("Authorization") + " " + string(body) + "\n")
		}
		r.mu.Unlock()
		if code == 0 {
			<-req.Context().Done()
			return
		}
		w.WriteHeader(code)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.url = server.URL
	return r
}

func (r *receiver) answer(code int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.code = code
}

func (r *receiver) got() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.accepted.String()
}
