package kube

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"time"
)

// answer is a server that gives one status, or at 0 refuses connections.
type answer int

func (a answer) RoundTrip(*http.Request) (*http.Response, error) {
	if a == 0 {
		return nil, syscall.ECONNREFUSED
	}
	return &http.Response{StatusCode: int(a), Body: http.NoBody}, nil
}

func TestForbiddenIsDoubtedOnlyJustAfterAnOutage(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	server := &outages{now: func() time.Time { return now }}
	for i, c := range []struct {
		after  time.Duration
		answer answer
		want   error
	}{
		{0, 403, nil}, {0, 0, syscall.ECONNREFUSED}, {time.Hour, 403, errStarting}, {time.Second, 200, nil},
		{time.Second, 403, errStarting}, {time.Second, 403, nil}, {0, 502, nil}, {time.Minute, 403, errStarting},
	} {
		now = now.Add(c.after)
		response, err := doubter{c.answer, server}.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/api", nil))
		if !errors.Is(err, c.want) || err == nil && response.StatusCode != int(c.answer) {
			t.Errorf("step %d: got %v and %v, want %v", i, response, err, c.want)
		}
		if err == nil {
			_ = response.Body.Close()
		}
	}
}
