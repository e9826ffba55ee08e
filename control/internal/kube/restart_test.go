package kube

import (
	"context"
	"errors"
	"io"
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

func TestAWatchThatBreaksOffIsAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*httptest.Server, io.Closer, context.CancelFunc)
		want error
	}{
		"broken":    {func(s *httptest.Server, _ io.Closer, _ context.CancelFunc) { s.CloseClientConnections() }, errStarting},
		"closed":    {func(_ *httptest.Server, body io.Closer, _ context.CancelFunc) { _ = body.Close() }, nil},
		"cancelled": {func(_ *httptest.Server, _ io.Closer, cancel context.CancelFunc) { cancel() }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			}))
			defer api.Close()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			server := &outages{now: time.Now}
			watch, err := doubter{api.Client().Transport, server}.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, api.URL, nil))
			if err != nil {
				t.Fatal(err)
			}
			defer watch.Body.Close()
			c.end(api, watch.Body, cancel)
			_, _ = io.Copy(io.Discard, watch.Body)

			response, err := doubter{answer(http.StatusForbidden), server}.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/api", nil))
			if !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
			if err == nil {
				_ = response.Body.Close()
			}
		})
	}
}
