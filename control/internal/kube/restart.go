package kube

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// startTime is how long after an outage an API server may still be loading its roles.
const startTime = 3 * time.Second

var errStarting = errors.New("it has just come back, and does not know its roles yet")

// OutlastRestarts returns a configuration whose clients take a 403 just after an
// outage for part of that outage. A starting API server forbids everything for a
// moment, which must not stall targets, end saves or look like a deleted namespace.
func OutlastRestarts(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	server := &outages{now: time.Now}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return doubter{next, server} })
	return config
}

// outages is what all clients know of the server's last absence.
type outages struct {
	now func() time.Time

	mu   sync.Mutex
	down bool
	back time.Time
}

// starting takes note of one exchange, and says whether the server has only just returned.
func (o *outages) starting(answered bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if answered && o.down {
		o.back = o.now()
	}
	o.down = !answered
	return o.now().Sub(o.back) < startTime
}

type doubter struct {
	next   http.RoundTripper
	server *outages
}

func (d doubter) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := d.next.RoundTrip(r)
	if r.Context().Err() != nil {
		return response, err
	}
	// A 502 is a load balancer's word for no answer.
	answered := err == nil && response.StatusCode != http.StatusBadGateway
	if d.server.starting(answered) && answered && response.StatusCode == http.StatusForbidden {
		_ = response.Body.Close()
		return nil, errStarting
	}
	if answered {
		response.Body = &stream{ReadCloser: response.Body, request: r, server: d.server}
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (d doubter) WrappedRoundTripper() http.RoundTripper { return d.next }

// stream takes an answer that breaks off for an outage. That may be the only sign of
// one: a restarting server opens its port at once, and keeps callers waiting until it serves.
type stream struct {
	io.ReadCloser
	request *http.Request
	server  *outages
	closed  atomic.Bool
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && !s.closed.Load() && s.request.Context().Err() == nil {
		s.server.starting(false)
	}
	return n, err
}

func (s *stream) Close() error {
	s.closed.Store(true)
	return s.ReadCloser.Close()
}
