package report

import "time"

// Intake is what has reached the port for audit events and admission reviews since the start.
type Intake struct {
	// Attribution and SubmitterCapture say which of the two routes are open.
	Attribution      bool `json:"attribution"`
	SubmitterCapture bool `json:"submitterCapture"`

	// The rest is as in sink.Status.
	LastAudit         time.Time         `json:"lastAudit,omitzero"`
	LastWrite         time.Time         `json:"lastWrite,omitzero"`
	LastAuditRefused  time.Time         `json:"lastAuditRefused,omitzero"`
	RefusalCode       int               `json:"refusalCode,omitempty"`
	LastReview        time.Time         `json:"lastReview,omitzero"`
	LastReviewRefused time.Time         `json:"lastReviewRefused,omitzero"`
	Detail            map[string]string `json:"detail,omitempty"`
}
