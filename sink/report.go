package sink

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// outcome is what became of an audit event or an admission review: a metric's label.
type outcome string

const (
	recorded       outcome = "recorded"
	invalid        outcome = "invalid"
	otherNamespace outcome = "other_namespace"
	dryRun         outcome = "dry_run"
	// irrelevant is whatever is no completed write, or creates no CommitRequest.
	irrelevant outcome = "irrelevant"
	// rejected is a write that the API server turned down.
	rejected        outcome = "rejected"
	repeated        outcome = "repeated"
	unauthenticated outcome = "unauthenticated"
	busy            outcome = "busy"
	storeFailed     outcome = "store_failed"
)

const warningInterval = time.Minute

// reporter owns the sink's metrics and log.
type reporter struct {
	auditRequests, auditEvents, reviews *prometheus.CounterVec
	auditDuration                       prometheus.Histogram

	logger *slog.Logger
	mu     sync.Mutex
	warned map[string]time.Time
}

func newReporter(logger *slog.Logger) *reporter {
	counter := func(name, label, help string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "gitopsreverser_sink_" + name, Help: help}, []string{label})
	}
	return &reporter{
		auditRequests: counter("audit_requests_total", "code", "Requests to the audit route, by HTTP status."),
		auditEvents:   counter("audit_events_total", "outcome", "Events in accepted audit requests, by what became of them."),
		reviews:       counter("admission_reviews_total", "outcome", "Admission reviews, by what became of them."),
		auditDuration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "gitopsreverser_sink_audit_request_duration_seconds", Help: "Time to read and store an accepted audit request.",
		}),
		logger: logger, warned: map[string]time.Time{},
	}
}

func (r *reporter) register(with prometheus.Registerer) error {
	if with == nil {
		return nil
	}
	for _, c := range []prometheus.Collector{r.auditRequests, r.auditEvents, r.reviews, r.auditDuration} {
		if err := with.Register(c); err != nil {
			return fmt.Errorf("cannot register the sink's metrics: %w", err)
		}
	}
	return nil
}

// warn logs each constant message at most once a minute, since anyone who can reach the port can provoke it.
func (r *reporter) warn(message string, args ...any) {
	r.mu.Lock()
	due := time.Since(r.warned[message]) >= warningInterval
	if due {
		r.warned[message] = time.Now()
	}
	r.mu.Unlock()
	if due {
		r.logger.Warn(message, args...)
	}
}
