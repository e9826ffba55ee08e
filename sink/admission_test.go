package sink

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/store"
)

// review sends alice's creation of a CommitRequest, with members added, and wants it allowed.
func (f *fixture) review(token, uid string, members ...string) {
	f.t.Helper()
	request := strings.Join(append([]string{
		`"uid":"review-1","operation":"CREATE","namespace":"team-a","resource":{"group":"configbutler.ai","resource":"commitrequests"}`,
		fmt.Sprintf(`"userInfo":{"username":"alice"},"object":{"metadata":{"name":"save","uid":%q}}`, uid),
	}, members...), ",")
	w := f.post(admissionPath+"/"+token, "", strings.NewReader(`{"request":{`+request+`}}`))
	const want = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"review-1","allowed":true}}` + "\n"
	if w.Code != http.StatusOK || w.Body.String() != want {
		f.t.Errorf("%d %s", w.Code, w.Body)
	}
}

func TestFirstSubmitterOfAUIDWins(t *testing.T) {
	f := newFixture(t)
	f.review(testToken, "a")
	f.review(testToken, "a", `"userInfo":{"username":"bob"}`)
	f.review(testToken, "b", `"userInfo":{"username":"bob","extra":{"configbutler.ai/claims/email":["bob@example.com"]}}`)
	want := map[string]store.Actor{"a": {Username: "alice"}, "b": {Username: "bob", Email: "bob@example.com"}}
	if got := f.submitters(); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAllowedAndNotRecorded(t *testing.T) {
	f := newFixture(t)
	f.review("", "a")
	f.review("s3cret", "a")
	f.review(testToken, "")
	f.review(testToken, strings.Repeat("u", 40_000))
	for _, member := range []string{
		`"dryRun":true`, `"namespace":"team-b"`, `"operation":"UPDATE"`, `"subResource":"status"`,
		`"resource":{"resource":"gittargets"}`, `"resource":{"group":"example.com"}`, `"userInfo":7`, `"object":null`,
	} {
		f.review(testToken, "a", member)
	}
	if got := f.submitters(); len(got) != 0 || f.counter("admission_reviews_total", unauthenticated) != 2 {
		t.Errorf("got %v", got)
	}
	check(t, f.opts.Store.Close())
	f.review(testToken, "a")
	if n := f.counter("admission_reviews_total", storeFailed); n != 1 {
		t.Errorf("%d store failures", n)
	}
	if w := f.post(admissionPath, testToken, strings.NewReader("{}")); w.Code != http.StatusBadRequest {
		t.Errorf("no review: %d", w.Code)
	}
}

func TestSeparateTokens(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.AdmissionTokenFile = lab.WriteFile(t, "token", []byte("public")) })
	f.review(testToken, "a")
	f.review("public", "b")
	if got := slices.Collect(maps.Keys(f.submitters())); !slices.Equal(got, []string{"b"}) {
		t.Errorf("recorded %q", got)
	}
	if w := f.post(auditPath, "public", unreadable{t}); w.Code != http.StatusUnauthorized {
		t.Errorf("audit with the admission token: %d", w.Code)
	}
}

func TestSubmittersExpireAndAreCapped(t *testing.T) {
	f := newFixture(t)
	f.sink.admission.to.(*keeper).maxSubmitters = 3
	for _, step := range []struct {
		wait      time.Duration
		uid, want string
	}{
		{0, "d", "d"}, {0, "c", "cd"}, {0, "b", "bcd"}, {submitterTTL / 2, "a", "abc"}, {submitterTTL/2 + time.Second, "e", "ae"},
	} {
		f.now = f.now.Add(step.wait)
		f.review(testToken, step.uid)
		if got := strings.Join(slices.Sorted(maps.Keys(f.submitters())), ""); got != step.want {
			t.Errorf("after %s: %q, want %q", step.uid, got, step.want)
		}
	}
}
