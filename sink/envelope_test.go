package sink

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/reverser/reverser/store"
)

func quoted(text string) string {
	out, _ := json.Marshal(text)
	return string(out)
}

func encoded(text string) string { return `"` + base64.StdEncoding.EncodeToString([]byte(text)) + `"` }

func firehose(data ...string) string {
	records := make([]string, len(data))
	for i, text := range data {
		records[i] = `{"data":` + encoded(text) + `}`
	}
	return `{"requestId":"r-1","timestamp":1767323045000,"records":[` + strings.Join(records, ",") + `]}`
}

func logStream(head string, messages ...string) string {
	events := make([]string, len(messages))
	for i, message := range messages {
		events[i] = `{"id":"1","timestamp":1767323045000,"message":` + quoted(message) + `}`
	}
	return packed(`{` + head + `,"logEvents":[` + strings.Join(events, ",") + `]}`)
}

func cloudWatch(messages ...string) string {
	return logStream(`"messageType":"DATA_MESSAGE","logStream":"kube-apiserver-audit-0f"`, messages...)
}

func eventHub(category string, logs ...string) string {
	records := make([]string, len(logs))
	for i, log := range logs {
		records[i] = fmt.Sprintf(`{"category":%q,"level":"Informational","properties":{"stream":"stdout","log":%s}}`, category, log)
	}
	return `{"records":[` + strings.Join(records, ",") + `]}`
}

// logEntry is alice's update of a ConfigMap on GKE, with members added to its payload.
func logEntry(members ...string) string {
	return `{"protoPayload":{` + strings.Join(append([]string{
		`"authenticationInfo":{"principalEmail":"alice"},"methodName":"io.k8s.core.v1.configmaps.update"`,
		`"resourceName":"core/v1/namespaces/team-a/configmaps/cart"`,
	}, members...), ",") + `},"timestamp":"2026-01-02T03:04:02.5Z"}`
}

func pubSub(entry string) string {
	return `{"message":{"attributes":{"a":"b"},"data":` + encoded(entry) + `,"messageId":"1"},"subscription":"projects/p/subscriptions/s"}`
}

func TestEnvelopes(t *testing.T) {
	e := auditEvent(`"userAgent":"<\"é😀\\>"`)
	q, cut := quoted(e), e[:len(e)/2]
	for name, c := range map[string]struct {
		body           string
		facts, invalid int
	}{
		"Firehose":                    {firehose(cloudWatch(e, e), cloudWatch(e)), 3, 0},
		"Firehose, gzip":              {packed(firehose(cloudWatch(e))), 1, 0},
		"Firehose, already unpacked":  {firehose(e + "\n" + e), 2, 0},
		"Firehose, escaped slashes":   {strings.ReplaceAll(firehose(cloudWatch(e, e)), "/", `\/`), 2, 0},
		"Firehose, control message":   {firehose(logStream(`"messageType":"CONTROL_MESSAGE"`, "Checking health")), 0, 0},
		"Firehose, another log":       {firehose(logStream(`"logStream":"kube-apiserver-0f"`, e)), 0, 0},
		"Firehose, message cut short": {firehose(cloudWatch(e, cut, e)), 2, 1},
		"Firehose, bad gzip":          {firehose(cloudWatch(e)[:30], cloudWatch(e)), 1, 1},
		"Firehose, bad base64":        {`{"records":[{"data":"!!!!"},{"data":` + encoded(e) + `}]}`, 1, 1},
		"Event Hub":                   {eventHub("kube-audit", q, e), 2, 0},
		"Event Hub, admin":            {eventHub("kube-audit-admin", q, quoted(cut), q), 2, 1},
		"Event Hub, another log":      {eventHub("kube-apiserver", q, `"I0102 started"`), 0, 0},
		"Event Hub, category last": {
			`{"records":[{"properties":{"log":` + q + `},"category":"guard"},{"properties":{"log":` + q + `},"category":"kube-audit"}]}`, 1, 0,
		},
		"Event Hub, forwarded in bulk": {"[" + eventHub("kube-audit", q) + "," + eventHub("kube-audit", q) + "]", 2, 0},
		"Pub/Sub":                      {pubSub(logEntry()), 1, 0},
		"Pub/Sub, no audit entry":      {pubSub(`{"textPayload":"hello"}`), 0, 1},
		"LogEntry":                     {logEntry(), 1, 0},
		"LogEntries, one bad":          {"[" + logEntry(`"status":{"code":"x"}`) + "," + logEntry() + "]", 1, 1},
		"Vector, array":                {`[` + auditEvent(`"timestamp":"2026-01-02T03:04:05Z","source_type":"file"`) + `,{"message":` + q + `}]`, 2, 0},
		"Vector, lines":                {`{"message":` + q + "}\n" + `{"message":"rotated"}` + "\n" + `{"message":` + e + "}", 2, 1},
		"Vector, a whole list":         {`{"message":` + quoted(eventList(e, e)) + `}`, 2, 0},
		"Fluent Bit, json":             {`[{"date":1767323045.5,"log":` + quoted(e+"\n") + `},` + auditEvent(`"date":1.5e9`) + `]`, 2, 0},
		"Fluent Bit, json_lines, gzip": {packed(strings.Repeat(auditEvent(`"date":1`)+"\n", 2)), 2, 0},
		"Fluent Bit, json_stream":      {strings.Repeat(`{"date":1,"log":`+q+`}`, 3), 3, 0},
		"Fluent Bit, line and fields":  {auditEvent(`"log":` + q), 1, 0},
		"wrapped too often":            {`[` + strings.Repeat(`{"message":`, 20) + e + strings.Repeat("}", 20) + `,` + e + `]`, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			direct, behind, relay := newFixture(t), newFixture(t), newRelayFixture(t)
			relay.route(testNamespace, "http://"+behind.serve("127.0.0.1:0"), testToken)
			w := direct.post(auditPath, testToken, iotest.OneByteReader(strings.NewReader(c.body)))
			facts, bad := direct.facts(), direct.counter("audit_events_total", invalid)
			if w.Code != http.StatusOK || len(facts) != c.facts || bad != c.invalid {
				t.Errorf("%d %q, %d facts, %d invalid", w.Code, w.Body, len(facts), bad)
			}
			relay.audit(c.body)
			relay.stop()
			if got := behind.facts(); !reflect.DeepEqual(got, facts) || relay.metric("audit_events_total", "invalid") != c.invalid {
				t.Errorf("through the relay: %+v", got)
			}
		})
	}
}

func TestLogEntries(t *testing.T) {
	const updated = "alice update configmaps"
	method := func(verb string) string { return `"methodName":"io.k8s.core.v1.configmaps.` + verb + `"` }
	labelled := func(entry, labels string) string { return `{"labels":{` + labels + `},` + entry[1:] }
	for body, want := range map[string]string{
		logEntry(`"status":{}`): updated,
		logEntry(`"request":{"metadata":{"resourceVersion":"6"}},"response":{"metadata":{"uid":"u","resourceVersion":"7"}}`): updated + " u 7 from 6",
		logEntry(`"status":{"code":10,"message":"conflict"}`):                                                                "rejected",
		logEntry(`"status":{"code":4},"response":{"metadata":{"uid":"u"}}`):                                                  updated,
		logEntry(method("get")):              "irrelevant",
		logEntry(method("delete")):           "alice delete configmaps maybe-dry",
		logEntry(method("deletecollection")): "alice deletecollection configmaps maybe-dry",
		logEntry(`"resourceName":"apps/v1/namespaces/team-a/deployments/web/scale"`): "alice update deployments.apps scale",
		logEntry(`"resourceName":"core/v1/namespaces/team-b/configmaps/cart"`):       "other_namespace",
		logEntry(`"resourceName":"core/v1/namespaces/team-a"`):                       "other_namespace",
		logEntry(`"resourceName":"core/v1/nodes/team-a/status"`):                     "other_namespace",
		labelled(logEntry(), `"command.gke.io/dryRun":"true"`):                       "dry_run",
		labelled(logEntry(), `"stamp.configbutler.ai/write":"changed/u/6/cart"`):     updated + " stamp u 6 false",
	} {
		writes, outcomes, err := reduce(pubSub(body))
		check(t, err)
		if checkRelayed(t, writes); outcomes[outcome(want)] != 1 && (len(writes) != 1 || summary(writes[0].Fact) != want) {
			t.Errorf("%s:\n%+v %v, want %q", body, writes, outcomes, want)
		}
	}
	writes, _, _ := reduce(logEntry(method("create")))
	at := time.Date(2026, 1, 2, 3, 4, 2, 5e8, time.UTC)
	want := store.Fact{Type: "configmaps", Name: "cart", Verb: "create", Actor: store.Actor{Username: "alice"}, Code: 201, Began: at, Ended: at}
	if len(writes) != 1 || !reflect.DeepEqual(writes[0].Fact, want) {
		t.Errorf("got %+v", writes)
	}
}

func TestFirehoseGetsItsOwnFormOfAnswer(t *testing.T) {
	f := newFixture(t)
	body := firehose(cloudWatch(auditEvent()))
	for _, c := range []struct {
		key, id, body string
		code          int
		answer        string
	}{
		{testToken, "r-1", body, 200, `{"requestId":"r-1","timestamp":1767323045000}`},
		{testToken, "", body, 200, `{"requestId":"r-1","timestamp":1767323045000}`},
		{"wrong", "r-2", body, 401, `{"requestId":"r-2","timestamp":1767323045000,"errorMessage":"a valid token or client certificate is required"}`},
	} {
		r, w := httptest.NewRequest(http.MethodPost, auditPath, strings.NewReader(c.body)), httptest.NewRecorder()
		r.Header.Set("X-Amz-Firehose-Access-Key", c.key)
		r.Header.Set("X-Amz-Firehose-Request-Id", c.id)
		f.sink.ServeHTTP(w, r)
		if w.Code != c.code || w.Body.String() != c.answer || w.Header().Get("Content-Type") != "application/json" {
			t.Errorf("%d %v %s", w.Code, w.Header(), w.Body)
		}
	}
}

func TestMessagePackNamesTheSetting(t *testing.T) {
	const record = "\x92\xd7\x00\x00\x00\x00\x01\x00\x00\x00\x00\x81\xa3log\xa2{}"
	f := newFixture(t)
	for _, body := range []io.Reader{strings.NewReader(record), strings.NewReader(packed(record))} {
		if w := f.post(auditPath, testToken, body); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), "set Format to json") {
			t.Errorf("%d %s", w.Code, w.Body)
		}
	}
}
