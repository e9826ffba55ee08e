package watcher

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/reverser/reverser/internal/lab"
)

func discoverAll(t *testing.T, config *rest.Config) *catalog {
	t.Helper()
	c, err := newClient(config, "default")
	if err != nil {
		t.Fatal(err)
	}
	found, err := (&discoverer{client: c}).refresh(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestSpellings(t *testing.T) {
	t.Parallel()
	aggregated, legacy := lab.Cluster(t).Config(lab.Nobody), lab.Cluster(t).Config(lab.Nobody)
	legacy.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			req.Header.Set("Accept", acceptJSON)
			return next.RoundTrip(req)
		})
	})
	named := func(words ...string) Rule { return Rule{Resources: words} }
	never := func(key string) string {
		return "NeverMirrored: " + key + " record what the cluster is doing, and are never mirrored; stop asking for them"
	}
	for _, config := range []*rest.Config{aggregated, legacy} {
		v := resolver{catalog: discoverAll(t, config)}
		for _, c := range []struct {
			rule Rule
			want string
		}{
			{named("deployments", "deploy", "Deployment", " deployment", "deploy.apps", "deployments.v1.apps"), strings.Repeat("deployments.apps/v1 ", 6)},
			{named("hpa"), "horizontalpodautoscalers.autoscaling/v2 "},
			{named("hpa.v1.autoscaling"), "horizontalpodautoscalers.autoscaling/v1 "},
			{Rule{Resources: []string{"hpa"}, APIVersions: []string{"v1"}}, "horizontalpodautoscalers.autoscaling/v1 "},
			{named("events"), never("events")},
			{Rule{Resources: []string{"events"}, APIGroups: []string{"*"}}, never("events") + never("events.events.k8s.io")},
			{Rule{Resources: []string{"*"}, APIGroups: []string{"batch"}}, "cronjobs.batch/v1 jobs.batch/v1 "},
			{Rule{APIGroups: []string{"policy"}}, "poddisruptionbudgets.policy/v1 "},
			{named("deploymnets"), `UnknownType: the API server has no type "deploymnets"; did you mean "deployments.apps"?`},
			{named("deployments.app"), `did you mean "deployments.apps"?`},
			{named("zzzzzz"), "install its CRD, or find its name"},
			{named(""), "UnknownType"},
			{Rule{Resources: []string{"deployments"}, APIGroups: []string{""}}, `it serves it in group "apps"`},
			{named("nodes"), "ClusterScoped: nodes are cluster-scoped"},
			{named("bindings"), "NotWatchable"},
			{named("leases"), never("leases.coordination.k8s.io")},
			{named("secrets"), "EncryptionRequired"},
		} {
			got, failed := "", false
			for _, p := range v.resolve(Target{Rules: []Rule{c.rule}}) {
				if failed = p.problem != (problem{}); failed {
					got += p.problem.reason + ": " + p.problem.message
				} else {
					got += p.typ.SchemaKey() + " "
				}
			}
			if got != c.want && (!failed || strings.HasPrefix(c.want, "Never") || !strings.Contains(got, c.want)) {
				t.Errorf("%+v:\n got %s\nwant %s", c.rule, got, c.want)
			}
		}

		v.sensitive = []string{"hpa.v1.autoscaling"}
		var all []string
		for _, p := range v.resolve(targetOf("a", "*")) {
			all = append(all, p.typ.Key())
		}
		for key, want := range map[string]bool{"configmaps": true, "secrets": false, "horizontalpodautoscalers.autoscaling": false, "events": false, "nodes": false} {
			if slices.Contains(all, key) != want {
				t.Errorf(`"*" has %s: %t`, key, !want)
			}
		}
	}
}

func TestDiscoveryOutlivesAFailingGroup(t *testing.T) {
	const group = `{"metadata": {"name": %q}, "versions": [{"version": "v1", "freshness": %q, "resources": [%s]}]}`
	const things = `{"resource": "things", "responseKind": {"kind": "Thing"}, "scope": "Namespaced", "verbs": ["list", "watch"]}`
	answers := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		items := ""
		if req.URL.Path == "/apis" {
			items = <-answers
		}
		etag := fmt.Sprintf(`"%d"`, len(items))
		if req.Header.Get("If-None-Match") == etag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		w.Header().Set("ETag", etag)
		_, _ = fmt.Fprintf(w, `{"kind": "APIGroupDiscoveryList", "items": [%s]}`, items)
	}))
	defer server.Close()
	c, err := newClient(&rest.Config{Host: server.URL}, "default")
	if err != nil {
		t.Fatal(err)
	}
	d := &discoverer{client: c}
	good := fmt.Sprintf(group, "good.io", "Current", things) + ","
	stale := good + fmt.Sprintf(group, "flaky.io", "Stale", "")
	for i, items := range []string{good + fmt.Sprintf(group, "flaky.io", "Current", things), stale, stale} {
		answers <- items
		found, err := d.refresh(t.Context())
		if err != nil || !found.serves("things.good.io") || !found.serves("things.flaky.io") || len(found.failing) != min(i, 1) {
			t.Fatalf("round %d: %+v, %v", i, found, err)
		}
	}
}

func TestValidate(t *testing.T) {
	for want, target := range map[string]Target{
		"needs a key":       {},
		"label selector":    {Key: "a", Rules: []Rule{{Selector: "a in ("}}},
		"unknown operation": {Key: "a", Rules: []Rule{{Operations: []string{"CONNECT"}}}},
		"ignored field":     {Key: "a", IgnoreFields: []string{"spec["}},
		"recipient 1":       {Key: "a", Recipients: []string{"AGE-SECRET-KEY-1"}},
	} {
		if got := fmt.Sprint(target.Validate()); !strings.Contains(got, want) || strings.Contains(got, "SECRET") {
			t.Errorf("got %s, want %q", got, want)
		}
	}
}
