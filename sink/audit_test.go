package sink

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
)

func packed(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	fmt.Fprint(w, text)
	w.Close()
	return out.String()
}

func indented(t *testing.T, text string) string {
	var out bytes.Buffer
	check(t, json.Indent(&out, []byte(text), "", "  "))
	return out.String()
}

func TestBodies(t *testing.T) {
	e := auditEvent()
	list := eventList(e, e)
	for name, c := range map[string]struct {
		body                 string
		code, facts, invalid int
	}{
		"list":                   {list, 200, 2, 0},
		"list, indented":         {"\n" + indented(t, list) + "\n", 200, 2, 0},
		"list, kind last":        {`{"items":[` + e + `],"kind":"EventList"}`, 200, 1, 0},
		"list, empty":            {`{"kind":"EventList","items":null}`, 200, 0, 0},
		"list with bad events":   {eventList(`7`, e, `null`, auditEvent(`"user":"x"`), `{}`, e), 200, 2, 4},
		"event":                  {e, 200, 1, 0},
		"event, bad":             {auditEvent(`"user":[]`), 200, 0, 1},
		"events, indented":       {indented(t, e) + indented(t, e), 200, 2, 0},
		"array":                  {"[" + e + "," + e + "]", 200, 2, 0},
		"lines":                  {"\n" + e + "\r\n\n" + e + "\n" + list, 200, 4, 0},
		"lines, one cut short":   {e + "\n" + e[:60] + "\n" + e + "\n", 200, 2, 1},
		"lines, first cut short": {`{"level":"Metadata","user":{"username":` + "\n" + e + "\n" + e, 200, 2, 1},
		"lines, first is noise":  {"rotated\n" + e, 200, 1, 1},
		"gzip":                   {packed(list), 200, 2, 0},
		"gzip, cut short":        {packed(list)[:len(packed(list))-4], 400, 0, 0},
		"nothing":                {"", 400, 0, 0},
		"text":                   {"hello\nworld\n", 400, 0, 0},
		"other JSON":             {`{"message":{}}`, 400, 0, 0},
		"items no array":         {`{"items":{}}`, 400, 0, 0},
		"list, cut in an event":  {list[:len(list)-20], 400, 0, 0},
		"list, cut at its end":   {list[:len(list)-1], 400, 0, 0},
		"event, cut short":       {e[:len(e)-1], 400, 0, 0},
		"nested without end":     {eventList(strings.Repeat("[", 100_000)), 400, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			// The result must not depend on how the body is cut into reads.
			for i, body := range []io.Reader{strings.NewReader(c.body), iotest.OneByteReader(strings.NewReader(c.body))} {
				w := f.post(auditPath, testToken, body)
				facts, bad := len(f.facts()), f.counter("audit_events_total", invalid)
				if w.Code != c.code || facts != (i+1)*c.facts || bad != (i+1)*c.invalid {
					t.Errorf("pass %d: %d %q, %d facts, %d invalid", i, w.Code, w.Body, facts, bad)
				}
			}
		})
	}
}

func TestLimits(t *testing.T) {
	f := newFixture(t)
	f.sink.audit.maxBody, f.sink.audit.maxUnpacked = 2000, 8000
	lines := func(n int) string { return strings.Repeat(auditEvent()+"\n", n) }
	for name, body := range map[string]io.Reader{
		"announced":   strings.NewReader(lines(10)),
		"unannounced": iotest.HalfReader(strings.NewReader(lines(10))),
		"unpacked":    strings.NewReader(packed(lines(40))),
	} {
		if w := f.post(auditPath, testToken, body); w.Code != http.StatusRequestEntityTooLarge || len(f.facts()) != 0 {
			t.Errorf("%s: %d, %d facts", name, w.Code, len(f.facts()))
		}
	}
	if w := f.audit(packed(lines(10))); w.Code != http.StatusOK {
		t.Errorf("within both limits: %d", w.Code)
	}
}

type unreadable struct{ t *testing.T }

func (u unreadable) Read([]byte) (int, error) {
	u.t.Error("the body was read")
	return 0, io.EOF
}

func TestAuditCredentials(t *testing.T) {
	f := newFixture(t)
	for _, c := range [][2]string{{"", ""}, {"/", ""}, {"", "s3cret"}, {"/s3cret", ""}, {"/" + testToken + "/more", ""}, {"//" + testToken, ""}} {
		if w := f.post(auditPath+c[0], c[1], unreadable{t}); w.Code != http.StatusUnauthorized || strings.Contains(w.Body.String(), "s3cret") {
			t.Errorf("%q: %d %s", c, w.Code, w.Body)
		}
	}
	if w := f.post(auditPath+"/"+testToken, "", strings.NewReader(auditEvent())); w.Code != http.StatusOK || len(f.facts()) != 1 {
		t.Errorf("token in the path: %d", w.Code)
	}
	if n := strings.Count(f.log.String(), "refused audit events"); n != 1 || f.counter("audit_requests_total", "401") != 6 {
		t.Errorf("%d warnings, %d counted", n, f.counter("audit_requests_total", "401"))
	}
}

func TestStoreFailureAsksForARetry(t *testing.T) {
	f := newFixture(t)
	check(t, f.opts.Store.Close())
	if w := f.audit(auditEvent()); w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") == "" {
		t.Errorf("%d %v", w.Code, w.Header())
	}
}

func TestABodyThatTimesOutAsksForARetry(t *testing.T) {
	e := auditEvent()
	for _, body := range []string{eventList(e, e), e + "\n" + e, "noise\n" + e, packed(eventList(e)), firehose(cloudWatch(e))} {
		f := newFixture(t)
		for cut := range len(body) {
			w := f.post(auditPath, testToken, io.MultiReader(strings.NewReader(body[:cut]), iotest.ErrReader(os.ErrDeadlineExceeded)))
			if w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") == "" {
				t.Fatalf("after %q: %d %s", body[:cut], w.Code, w.Body)
			}
		}
	}
}

func TestBusySinkReadsNoFurtherBody(t *testing.T) {
	f := newFixture(t)
	for range auditSlots {
		f.sink.audit.slots.take(t.Context())
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	w := httptest.NewRecorder()
	f.sink.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, auditPath+"/"+testToken, unreadable{t}))
	if w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") == "" {
		t.Errorf("%d %v", w.Code, w.Header())
	}
}

func TestConcurrentBatchesAreAllKept(t *testing.T) {
	f := newFixture(t)
	var senders sync.WaitGroup
	for range 3 * auditSlots {
		senders.Go(func() {
			for f.audit(eventList(auditEvent(), auditEvent())).Code == http.StatusServiceUnavailable {
				t.Log("the disk is slow; trying again")
			}
		})
	}
	senders.Wait()
	if n := len(f.facts()); n != 6*auditSlots || f.counter("audit_events_total", recorded) != n {
		t.Errorf("%d facts", n)
	}
}

func FuzzBatch(f *testing.F) {
	e := auditEvent()
	for _, seed := range []string{
		e, eventList(auditEvent(`"verb":"deletecollection"`)), "x\n" + e + "\n[]", auditEvent(stamped("changed/u/7/cart")),
		firehose(cloudWatch(e)), eventHub("kube-audit", quoted(e)), logEntry(), pubSub(logEntry()), `{"log":` + quoted(e) + `}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		writes, _, _ := reduce(body)
		for _, w := range writes {
			// A fact that cannot be stored would fail its whole batch, at every retry.
			if _, err := json.Marshal(w.Fact); err != nil || w.Actor.Username == "" || w.Type == "" {
				t.Errorf("%+v: %v", w, err)
			}
		}
		checkRelayed(t, writes)
	})
}
