package watcher

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/reverser/reverser/internal/panics"
	"github.com/reverser/reverser/store"
)

// problem is why a type is not being followed. The zero value is none.
type problem struct {
	state           State
	reason, message string
	// diskFull tells a store that has no room from one that fails.
	diskFull bool
}

func (p problem) Error() string { return p.message }

func stalled(reason, format string, args ...any) problem {
	return problem{state: Stalled, reason: reason, message: fmt.Sprintf(format, args...)}
}

func storeProblem(err error) problem {
	if _, bug := errors.AsType[*panics.Error](err); bug {
		return stalled(ReasonInternalError, "cannot journal changes: %v", err)
	}
	return problem{state: Paused, reason: ReasonStoreFailing, diskFull: errors.Is(err, store.ErrFull), message: fmt.Sprintf(
		"cannot use the store: %v; check the free space of the data folder. Journalling goes on by itself once that works", err)}
}

func fullProblem(limit int64) problem {
	return problem{state: Paused, reason: ReasonJournalFull, message: fmt.Sprintf(
		"the journal has reached its cap of %d bytes; fix what keeps it from reaching Git. The target catches up by itself once it has drained", limit)}
}

// explainServer describes a failure that no single type is to blame for.
func (c *client) explainServer(err error) problem {
	if _, bug := errors.AsType[*panics.Error](err); bug {
		return stalled(ReasonInternalError, "cannot read an answer of the API server: %v", err)
	}
	switch statusCode(err) {
	case http.StatusUnauthorized:
		return stalled(ReasonUnauthorized, "the API server at %s rejected the credentials; log in again, or check the kubeconfig or service account token", c.server())
	case http.StatusForbidden:
		return stalled(ReasonUnauthorized, "the API server at %s refuses discovery (%v); check that the kubeconfig has credentials", c.server(), err)
	}
	return problem{state: Disconnected, reason: ReasonUnreachable, message: fmt.Sprintf(
		"cannot reach the API server at %s: %v; check that it is up, and the address and certificate authority in the kubeconfig", c.server(), err)}
}

// explain describes the latest of several failures in a row to read a type.
func (c *client) explain(t store.Type, err error, failures int) problem {
	if known := (problem{}); errors.As(err, &known) {
		return known
	}
	switch code := statusCode(err); {
	case code == 0 || code == http.StatusUnauthorized:
		return c.explainServer(err)
	case code == http.StatusForbidden:
		return stalled(ReasonForbidden, "may not list and watch %s in namespace %s; add this rule to the appliance's Role: "+
			"{apiGroups: [%q], resources: [%q], verbs: [get, list, watch]}", t.Key(), c.namespace, t.Group, t.Resource)
	case code == http.StatusTooManyRequests || failures < 5:
		return problem{state: Disconnected, reason: ReasonTypeFailing, message: fmt.Sprintf("cannot read %s for now: %v", t.Key(), err)}
	}
	return stalled(ReasonTypeFailing, "the API server keeps failing to serve %s: %v; "+
		"check the type's CRD, conversion webhook or API service", t.Key(), err)
}

const (
	firstRetry = 200 * time.Millisecond
	// promptRetry is the longest wait for something whose fix a person is watching for.
	promptRetry = 3 * time.Second
	// slowRetry is the pace for what nobody asked for by name.
	slowRetry = 30 * time.Second
)

// backoff spaces out the attempts after a failure. The zero value is due.
type backoff struct {
	failures int
	next     time.Time
}

func (b *backoff) fail(limit time.Duration) {
	wait := min(firstRetry<<min(b.failures, 10), limit)
	b.failures++
	b.next = time.Now().Add(wait - rand.N(wait/4)) //nolint:gosec // jitter
}

func (b *backoff) due() bool { return !time.Now().Before(b.next) }

// sleep returns false if ctx ended first.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
	return ctx.Err() == nil
}

// signal fills a channel that has a buffer of one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
