package sink

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/store"
)

func writeIn(namespace, name string) string {
	return auditEvent(fmt.Sprintf(`"objectRef":{"namespace":%q,"name":%q}`, namespace, name))
}

func (f *relayFixture) await(want int, name string, values ...string) {
	f.t.Helper()
	lab.Eventually(f.t, func() error {
		if got := f.metric(name, values...); got < want {
			return fmt.Errorf("%s%q is %d, not yet %d", name, values, got, want)
		}
		return nil
	})
}

// review sends the creation of a CommitRequest, and wants it allowed.
func (f *relayFixture) review(token, namespace, uid string) {
	f.t.Helper()
	w := f.post(admissionPath+"/"+token, strings.NewReader(fmt.Sprintf(`{"request":{"uid":"review-1","operation":"CREATE","namespace":%q,
		"resource":{"group":"configbutler.ai","resource":"commitrequests"},"options":{"fieldManager":"PRIVATE"},
		"userInfo":{"username":"zoe","groups":["PRIVATE"],"extra":{"x":["PRIVATE"],"configbutler.ai/claims/email":["zoe@example.com"]}},
		"object":{"metadata":{"uid":%q,"labels":{"a":"PRIVATE"}},"spec":{"message":"PRIVATE"}}}}`, namespace, uid)))
	if w.Code != http.StatusOK || !strings.Contains(w.Body.String(), `{"uid":"review-1","allowed":true}`) {
		f.t.Errorf("%d %s", w.Code, w.Body)
	}
}

func TestRelayedCorpusGivesTheSameFacts(t *testing.T) {
	certs := lab.NewCerts(t)
	direct, behind, relay := newFixture(t), newFixture(t, withTLS(certs)), newRelayFixture(t)
	relay.file(testNamespace, "ca.crt", string(certs.CA))
	relay.route(testNamespace, "https://"+behind.serve("127.0.0.1:0")+"/", testToken)
	files, _ := filepath.Glob(filepath.Join(corpus, "*", "audit.*.json"))
	for _, file := range files {
		body, err := os.ReadFile(file)
		check(t, err)
		direct.audit(string(body))
		relay.audit(string(body))
	}
	relay.review(relayToken, testNamespace, "u")
	if got := behind.submitters(); !maps.Equal(got, map[string]store.Actor{"u": {Username: "zoe", Email: "zoe@example.com"}}) {
		t.Errorf("submitters: %v", got)
	}
	relay.stop()
	got, want := behind.facts(), direct.facts()
	if len(files) != 50 || len(got) != len(want) || len(want) < 100 {
		t.Fatalf("%d files gave %d facts, and %d through the relay", len(files), len(want), len(got))
	}
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Errorf("got  %+v\nwant %+v", got[i], want[i])
		}
	}
}

func TestTeamsGetOnlyTheirOwnFacts(t *testing.T) {
	a, b, relay := newReceiver(t, 200), newReceiver(t, 200), newRelayFixture(t)
	relay.route("team-a", a.url, "token-a")
	relay.route("team-b", b.url, "token-b")
	relay.file("team-b", "admission-token", "admit-b")
	const object = `{"kind":"PRIVATE","metadata":{"uid":"u","resourceVersion":"7","annotations":{"a":"PRIVATE"}},"data":{"k":"PRIVATE"}}`
	relay.audit(eventList(
		auditEvent(`"level":"RequestResponse","requestURI":"/PRIVATE?fieldManager=kubectl&x=PRIVATE&labelSelector=PRIVATE"`,
			`"auditID":"PRIVATE","sourceIPs":["PRIVATE"],"userAgent":"PRIVATE","annotations":{"authorization.k8s.io/reason":"PRIVATE"}`,
			`"user":{"username":"alice","uid":"PRIVATE","groups":["PRIVATE"],"extra":{"k":["PRIVATE"]}}`,
			`"requestObject":`+object, `"responseObject":`+object),
		auditEvent(`"responseStatus":{"code":500,"message":"PRIVATE","details":{"uid":"PRIVATE","causes":[{"message":"PRIVATE"}]}}`),
		auditEvent(`"verb":"get","objectRef":{"name":"PRIVATE"}`),
		auditEvent(`"responseStatus":{"code":403},"objectRef":{"name":"PRIVATE"}`),
		writeIn("team-b", "b"), writeIn("team-c", "PRIVATE"), writeIn("", "PRIVATE"), writeIn("team-c/../team-a", "PRIVATE"),
	))
	relay.review(relayToken, "team-b", "save-b")
	relay.review(relayToken, "team-c", "PRIVATE")
	relay.review("wrong", "team-a", "PRIVATE")
	if w := relay.post(auditPath+"/token-a", unreadable{t}); w.Code != http.StatusUnauthorized {
		t.Errorf("a team's token at the relay: %d", w.Code)
	}
	relay.stop()
	for _, c := range []struct {
		got         string
		has, hasNot []string
	}{
		{a.got(), []string{"/audit-webhook Bearer token-a", "fieldManager=kubectl", `"code":500`}, []string{"-b"}},
		{b.got(), []string{"/audit-webhook Bearer token-b", "/validate-operator-types Bearer admit-b", "save-b"}, []string{"team-a", "token-a"}},
	} {
		for _, text := range c.has {
			if !strings.Contains(c.got, text) {
				t.Errorf("no %q in %s", text, c.got)
			}
		}
		for _, text := range append(c.hasNot, "PRIVATE", "team-c", relayToken) {
			if strings.Contains(c.got, text) {
				t.Errorf("%q in %s", text, c.got)
			}
		}
	}
}

func TestTroubledTeamDelaysNobodyAndLosesNothing(t *testing.T) {
	for _, code := range []int{0, 401, 503} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			a, b := newReceiver(t, code), newReceiver(t, 200)
			relay := newRelayFixture(t, func(l *relayLimits) { l.attempt, l.review = 500*time.Millisecond, 10*time.Millisecond })
			relay.route("team-a", a.url, "a")
			relay.route("team-b", b.url, "b")
			for i := range 2 * reviewSlots {
				relay.audit(eventList(writeIn("team-a", fmt.Sprint("a", i)), writeIn("team-b", "b")))
				relay.review(relayToken, "team-a", fmt.Sprint("save", i))
			}
			relay.await(2*reviewSlots, "delivered_total", "team-b")
			if n := relay.metric("queued", "team-a"); n != 4*reviewSlots {
				t.Errorf("%d are queued", n)
			}
			a.answer(200)
			relay.stop()
			for i := range 2 * reviewSlots {
				if got := a.got(); !strings.Contains(got, fmt.Sprintf(`"a%d"`, i)) || !strings.Contains(got, fmt.Sprintf(`"save%d"`, i)) {
					t.Fatalf("number %d is not in %s", i, got)
				}
			}
		})
	}
}

func TestATeamThatIsDownForMinutesLosesNothing(t *testing.T) {
	for outage, expired := range map[time.Duration]int{time.Minute: 0, 10 * time.Minute: 0, 10*time.Minute + time.Second: 1} {
		team, relay := newReceiver(t, 503), newRelayFixture(t)
		relay.route("team-a", team.url, "a")
		relay.audit(eventList(writeIn("team-a", "early")))
		relay.seconds.Add(int64(outage.Seconds()))
		relay.audit(eventList(writeIn("team-a", "late")))
		// Of two more attempts, the second began at the new time.
		relay.await(relay.metric("delivery_failures_total", "team-a")+2, "delivery_failures_total", "team-a")
		team.answer(200)
		relay.stop()
		dropped := relay.metric("dropped_total", "team-a", dropExpired)
		if got := team.got(); dropped != expired || strings.Contains(got, `"early"`) != (expired == 0) || !strings.Contains(got, `"late"`) {
			t.Errorf("after %s, %d expired and the team has %s", outage, dropped, got)
		}
		if strings.Contains(relay.logged(), dropExpired) != (expired > 0) {
			t.Errorf("after %s the log is %s", outage, relay.logged())
		}
	}
}

func TestDropsAreCounted(t *testing.T) {
	for reason, c := range map[string]struct {
		code   int
		adjust func(*relayLimits)
	}{
		dropRefused:  {400, func(*relayLimits) {}},
		dropShutdown: {0, func(l *relayLimits) { l.drain = 20 * time.Millisecond }},
		dropFull:     {503, func(l *relayLimits) { l.queueBytes = 1 }},
	} {
		relay := newRelayFixture(t, c.adjust)
		relay.route("team-a", newReceiver(t, c.code).url, "a")
		relay.audit(eventList(auditEvent(), auditEvent()))
		if relay.stop(); relay.metric("dropped_total", "team-a", reason) != 2 || !strings.Contains(relay.logged(), reason) {
			t.Errorf("%s: %d dropped, log: %s", reason, relay.metric("dropped_total"), relay.logged())
		}
	}
}

func TestFullTeamKeepsItsNewestAndLeavesOthersTheirShare(t *testing.T) {
	a, b := newReceiver(t, 503), newReceiver(t, 503)
	relay := newRelayFixture(t, func(l *relayLimits) { l.totalBytes = 20_000 })
	relay.route("team-a", a.url, "a")
	relay.route("team-b", b.url, "b")
	for i := range 200 {
		relay.audit(writeIn("team-a", fmt.Sprint("a", i)))
	}
	relay.audit(strings.Repeat(writeIn("team-b", "b"), 10))
	if size := relay.queued.Load(); size > 30_000 || relay.metric("dropped_total", "team-a") < 100 || relay.metric("dropped_total", "team-b") > 0 {
		t.Errorf("%d bytes queued, %d dropped", size, relay.metric("dropped_total"))
	}
	a.answer(200)
	b.answer(200)
	if relay.stop(); !strings.Contains(a.got(), `"a199"`) || relay.metric("delivered_total", "team-b") != 10 {
		t.Errorf("got %s", a.got())
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	elsewhere, relay := newReceiver(t, 200), newRelayFixture(t)
	server := httptest.NewServer(http.RedirectHandler(elsewhere.url, http.StatusTemporaryRedirect))
	defer server.Close()
	relay.route("team-a", server.URL, "a")
	relay.audit(auditEvent())
	relay.review(relayToken, "team-a", "u")
	if relay.await(4, "delivery_failures_total"); elsewhere.got() != "" || !strings.Contains(relay.logged(), "redirects are not followed") {
		t.Errorf("got %q, log: %s", elsewhere.got(), relay.logged())
	}
}

// TestRoutesAreReloaded swaps the folder as a kubelet does.
func TestRoutesAreReloaded(t *testing.T) {
	first, second, relay := newReceiver(t, 200), newReceiver(t, 200), newRelayFixture(t)
	in := func(name string) string { return filepath.Join(relay.dir, name) }
	mount := func(version, url, token string) {
		relay.route(version+"/team-a", url, token)
		check(t, os.Symlink(version, in("..new")))
		check(t, os.Rename(in("..new"), in("..data")))
	}
	relay.audit(writeIn("team-a", "early"))
	mount("..1", first.url, "")
	check(t, os.Symlink("..data/team-a", in("team-a")))
	relay.audit(writeIn("team-a", "waits"))
	if relay.await(2, "delivery_failures_total"); relay.metric("route_usable") != 0 || !strings.Contains(relay.logged(), "the file token") {
		t.Errorf("log: %s", relay.logged())
	}
	mount("..2", first.url, "one")
	relay.await(1, "delivered_total")
	mount("..3", second.url, "two")
	relay.audit(writeIn("team-a", "moved"))
	relay.await(2, "delivered_total")
	if got := first.got(); !strings.Contains(got, "waits") || strings.Contains(got, "early") || !strings.Contains(second.got(), "Bearer two") {
		t.Errorf("first: %s\nsecond: %s", got, second.got())
	}
	if n := relay.metric("route_usable"); n != 1 {
		t.Errorf("%d routes", n)
	}
	check(t, os.Remove(in("team-a")))
	relay.audit(writeIn("team-a", "late"))
	if relay.stop(); strings.Contains(second.got(), "late") || relay.metric("delivered_total") != 0 {
		t.Errorf("after its removal: %s", second.got())
	}
}

func TestWrongRoutesNameTheFile(t *testing.T) {
	for want, files := range map[string]routeFiles{
		"base URL":             {url: "reverser:8443", token: "t"},
		"no user":              {url: "https://me:s3cret@reverser.invalid", token: "t"},
		"query":                {url: "https://reverser.invalid/?s3cret", token: "t"},
		"use https":            {url: "http://reverser.invalid", token: "t"},
		"file token":           {url: "https://reverser.invalid", token: "s3cret\nmore"},
		"file admission-token": {url: "https://reverser.invalid", token: "t", admissionToken: "s3cret\nmore"},
		"file ca.crt":          {url: "https://reverser.invalid", token: "t", ca: "s3cret"},
	} {
		if _, err := newRoute(files); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	_, err := NewRelay(RelayOptions{RoutesDir: filepath.Join(t.TempDir(), "none"), TokenFile: lab.WriteFile(t, "token", []byte("t"))})
	if err == nil || !strings.Contains(err.Error(), "--routes-dir") {
		t.Errorf("got %v", err)
	}
}
