package sink

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/reverser/reverser/store"
)

const (
	maxBody     = 64 << 20
	maxUnpacked = 256 << 20
	// auditSlots is enough for concurrent batches to share the store's syncs.
	auditSlots = 8
)

type auditRoute struct {
	store     *store.Store
	namespace string
	now       func() time.Time
	guard     *guard
	reporter  *reporter
	slots     slots

	maxBody, maxUnpacked int64
}

func newAuditRoute(opts Options, reporter *reporter) (*auditRoute, error) {
	guard, err := newGuard("--token-file", opts.TokenFile, opts.ClientCAFile, reporter)
	return &auditRoute{
		store: opts.Store, namespace: opts.Namespace, now: opts.Now, guard: guard, reporter: reporter,
		slots: make(slots, auditSlots), maxBody: maxBody, maxUnpacked: maxUnpacked,
	}, err
}

func (a *auditRoute) serve(w http.ResponseWriter, r *http.Request, pathToken string) {
	code, problem := a.take(w, r, pathToken)
	a.reporter.auditRequests.WithLabelValues(strconv.Itoa(code)).Inc()
	if code != http.StatusOK {
		refuse(w, code, problem)
	}
}

// take stores all of a request's facts or none, since a sender repeats the whole request.
func (a *auditRoute) take(w http.ResponseWriter, r *http.Request, pathToken string) (code int, problem string) {
	if !a.guard.admits(r, pathToken) {
		a.reporter.warn("refused audit events without a valid token or client certificate; "+
			"check the sender's, and note that an API server sends neither over plain HTTP", "from", r.RemoteAddr)
		return http.StatusUnauthorized, "a valid token or client certificate is required"
	}
	if !a.slots.take(r.Context()) {
		a.reporter.warn("audit events come faster than they can be stored; their sender was asked to try again")
		return http.StatusServiceUnavailable, "too many requests at once; try again"
	}
	defer a.slots.release()

	start := time.Now()
	b := batch{namespace: a.namespace, outcomes: map[outcome]int{}}
	err := a.read(w, r, &b)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		a.reporter.warn("refused an oversized audit request; lower the sender's batch size", "limit", tooLarge.Limit)
		return http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d bytes; send smaller batches", tooLarge.Limit)
	}
	if err != nil {
		a.reporter.warn("refused an unreadable audit request", "from", r.RemoteAddr, "error", err)
		return http.StatusBadRequest, fmt.Sprintf("cannot read the body: %v; send an audit.k8s.io/v1 EventList as JSON", err)
	}
	if err := a.put(b.facts); err != nil {
		a.reporter.warn("cannot store audit facts; check the free space of the data folder", "error", err)
		return http.StatusServiceUnavailable, "cannot store the events; try again"
	}
	for outcome, n := range b.outcomes {
		a.reporter.auditEvents.WithLabelValues(string(outcome)).Add(float64(n))
	}
	if n := b.outcomes[invalid]; n > 0 {
		a.reporter.warn("skipped malformed audit events; check what their sender does to them", "from", r.RemoteAddr, "count", n)
	}
	a.reporter.auditDuration.Observe(time.Since(start).Seconds())
	return http.StatusOK, ""
}

var gzipMagic = []byte{0x1f, 0x8b}

func (a *auditRoute) read(w http.ResponseWriter, r *http.Request, b *batch) error {
	if r.ContentLength > a.maxBody {
		return &http.MaxBytesError{Limit: a.maxBody}
	}
	body := bufio.NewReader(http.MaxBytesReader(w, r.Body, a.maxBody))
	// The content decides, since log shippers do not all label it.
	if start, _ := body.Peek(len(gzipMagic)); !bytes.Equal(start, gzipMagic) {
		return b.read(body)
	}
	unpacked, err := gzip.NewReader(body)
	if err != nil {
		return err
	}
	return b.read(http.MaxBytesReader(w, io.NopCloser(unpacked), a.maxUnpacked))
}

func (a *auditRoute) put(facts []store.Fact) error {
	if len(facts) == 0 {
		return nil
	}
	received := a.now()
	return a.store.Update(func(tx *store.Tx) error {
		for _, fact := range facts {
			fact.Received = received
			if _, err := store.Facts.Append(tx, store.Shared, fact); err != nil {
				return err
			}
		}
		return nil
	})
}
