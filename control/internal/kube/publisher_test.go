package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
)

// statusServer answers patches in memory, and notes the statuses that it accepted.
type statusServer struct {
	mu      sync.Mutex
	down    bool
	written []string
}

func (s *statusServer) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var patch []struct{ Value json.RawMessage }
	if err := json.NewDecoder(r.Body).Decode(&patch); err != nil || s.down {
		return nil, fmt.Errorf("down, or a bad patch: %v", err)
	}
	s.written = append(s.written, string(patch[1].Value))
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(`{"apiVersion": "configbutler.ai/v1alpha3", "kind": "GitTarget"}`)),
	}, nil
}

func TestStatusesAreWrittenSparingly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &statusServer{}
		client, err := New(&rest.Config{Host: "http://127.0.0.1", Transport: server}, "shop")
		if err != nil {
			t.Fatal(err)
		}
		publisher, object := NewPublisher(client, slog.New(slog.DiscardHandler)), Object{Kind: GitTarget, Name: "shop", UID: "1"}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go publisher.Run(ctx)
		set := func(status int, urgent bool) { publisher.SetStatus(object, fmt.Append(nil, status), urgent) }
		expect := func(after time.Duration, want string, thenDown bool) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			server.mu.Lock()
			defer server.mu.Unlock()
			if got := strings.Join(server.written, " "); got != want {
				t.Errorf("wrote %q, want %q", got, want)
			}
			server.written, server.down = nil, thenDown
		}

		publisher.Assume(object, json.RawMessage("0"))
		set(0, true)
		expect(time.Minute, "", false)
		set(1, false)
		expect(0, "1", false)
		for figure := 2; figure <= 100; figure++ {
			set(figure, false)
		}
		expect(routineGap/2, "", false)
		expect(routineGap/2, "100", false)
		set(101, true)
		expect(urgentGap, "101", true)
		set(102, true)
		expect(time.Minute, "", false)
		expect(routineGap, "102", false)
		set(103, false)
		publisher.Forget(object)
		expect(time.Minute, "", false)
	})
}
