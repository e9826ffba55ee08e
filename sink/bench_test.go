//go:build unix

package sink

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const benchBatch = 400

// benchBody is a batch of recorded RequestResponse updates of a ConfigMap of 1 KiB, spread over namespaces.
func benchBody(b *testing.B, namespaces ...string) string {
	recorded, err := os.ReadFile(filepath.Join(corpus, "update", "audit.requestresponse.json"))
	check(b, err)
	var list struct{ Items []json.RawMessage }
	check(b, json.Unmarshal(recorded, &list))
	var compact bytes.Buffer
	check(b, json.Compact(&compact, list.Items[1]))
	event := strings.ReplaceAll(compact.String(), `"data":{`, `"data":{"text":"`+strings.Repeat("x", 1024)+`",`)
	events := make([]string, benchBatch)
	for i := range events {
		events[i] = strings.ReplaceAll(event, testNamespace, namespaces[i%len(namespaces)])
	}
	return eventList(events...)
}

// measure sends batches over TLS at 20,000 events a second, and then waits for finish.
// The CPU time is the whole process's, so it includes the sender and any receivers.
func measure(b *testing.B, handler http.Handler, path, body string, finish func(events int)) {
	server := httptest.NewTLSServer(handler)
	defer server.Close()
	cpu := func() time.Duration {
		var usage syscall.Rusage
		check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	pace := time.NewTicker(time.Second * benchBatch / 20_000)
	defer pace.Stop()
	start := cpu()
	for b.Loop() {
		<-pace.C
		resp, err := server.Client().Post(server.URL+path, "application/json", strings.NewReader(body))
		check(b, err)
		if resp.Body.Close(); resp.StatusCode != http.StatusOK {
			b.Fatal(resp.Status)
		}
	}
	finish(b.N * benchBatch)
	b.ReportMetric(float64(b.N*benchBatch)/(cpu()-start).Seconds(), "events/cpu-s")
	b.ReportMetric(float64(len(body)/benchBatch), "B/event")
	b.ReportMetric(0, "ns/op") // that is only the pace
}

func BenchmarkSink(b *testing.B) {
	f := newFixture(b)
	measure(b, f.sink, auditPath+"/"+testToken, benchBody(b, testNamespace), func(events int) {
		if n := f.counter("audit_events_total", recorded); n != events {
			b.Fatalf("stored %d of %d", n, events)
		}
	})
}

func BenchmarkRelay(b *testing.B) {
	for _, routes := range []int{1, 200} {
		b.Run(fmt.Sprint("routes=", routes), func(b *testing.B) {
			teams := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
			defer teams.Close()
			relay := newRelayFixture(b, func(l *relayLimits) { *l = defaultRelayLimits })
			ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: teams.Certificate().Raw})
			namespaces := make([]string, routes)
			for i := range namespaces {
				namespaces[i] = fmt.Sprint("team-", i)
				relay.route(namespaces[i], teams.URL, "token")
				relay.file(namespaces[i], "ca.crt", string(ca))
			}
			body := benchBody(b, namespaces...)
			relay.audit(body) // connections are made once, and kept
			relay.await(benchBatch, "delivered_total")
			measure(b, relay, auditPath+"/"+relayToken, body, func(events int) {
				if relay.stop(); relay.metric("delivered_total") != benchBatch+events {
					b.Fatalf("delivered %d of %d", relay.metric("delivered_total"), benchBatch+events)
				}
			})
		})
	}
}
