package sink

import (
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/reverser/reverser/sink/internal/audit"
)

// maxStatusTypes bounds what a sender can make the status hold.
const maxStatusTypes = 256

// Status is what has reached a [Sink] since it was made. A zero time means never.
type Status struct {
	// LastAudit is when audit events were last taken, and LastWrite when one of them was a write in the namespace.
	LastAudit, LastWrite time.Time
	// LastAuditRefused is when audit events were last sent away, with the HTTP status RefusalCode.
	LastAuditRefused time.Time
	RefusalCode      int
	// LastReview is when a submitter was last recorded, and LastReviewRefused when a review last lacked a valid credential.
	LastReview, LastReviewRefused time.Time
	// Detail says by type what the latest create or update was known by: "version" if its response
	// was audited, "stamp" if the stamp policy saw it, and otherwise "name".
	Detail map[string]string
}

// Status returns what has arrived so far.
func (s *Sink) Status() Status {
	t := &s.reporter.traffic
	t.mu.Lock()
	defer t.mu.Unlock()
	status := t.status
	status.Detail = maps.Clone(status.Detail)
	return status
}

// traffic owns a sink's status.
type traffic struct {
	mu     sync.Mutex
	status Status
}

func (t *traffic) noteAudit(code int, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if code == http.StatusOK {
		t.status.LastAudit = now
	} else {
		t.status.LastAuditRefused, t.status.RefusalCode = now, code
	}
}

func (t *traffic) noteReview(result outcome, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch result {
	case recorded:
		t.status.LastReview = now
	case unauthenticated:
		t.status.LastReviewRefused = now
	default:
	}
}

func (t *traffic) noteWrites(writes []audit.Write, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.status.LastWrite = now; t.status.Detail == nil {
		t.status.Detail = map[string]string{}
	}
	for _, w := range writes {
		// Other requests may lack a version at any level.
		telling := w.Code/100 == 2 && w.Subresource == "" && w.Verb != "delete" && w.Verb != "deletecollection"
		switch _, known := t.status.Detail[w.Type]; {
		case !telling || !known && len(t.status.Detail) >= maxStatusTypes:
		case w.Version != "":
			t.status.Detail[w.Type] = "version"
		case w.Stamp != nil:
			t.status.Detail[w.Type] = "stamp"
		default:
			t.status.Detail[w.Type] = "name"
		}
	}
}
