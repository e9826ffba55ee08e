package sink

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reverser/reverser/store"
)

const corpus = "../testdata/audit"

func replay(t *testing.T, name, file string) []store.Fact {
	t.Helper()
	body, err := os.ReadFile(filepath.Join(corpus, name, file))
	check(t, err)
	f := newFixture(t)
	if w := f.audit(string(body)); w.Code != http.StatusOK || f.counter("audit_events_total", invalid) != 0 {
		t.Fatalf("%d %s, log: %s", w.Code, w.Body, &f.log)
	}
	return f.facts()
}

// TestCorpusKeepsEveryTrueAuthor checks that reducing loses nothing that a join needs.
func TestCorpusKeepsEveryTrueAuthor(t *testing.T) {
	cases, _ := filepath.Glob(filepath.Join(corpus, "*", "expected.json"))
	if len(cases) != 25 {
		t.Fatalf("found %d cases", len(cases))
	}
	for _, path := range cases {
		name := filepath.Base(filepath.Dir(path))
		t.Run(name, func(t *testing.T) {
			var expected struct {
				Events []struct{ Type, UID, ResourceVersion, Name, User, ImpersonatedBy, AuditFile string }
			}
			data, err := os.ReadFile(path)
			check(t, err)
			check(t, json.Unmarshal(data, &expected))
			facts := map[string][]store.Fact{}
			for _, file := range []string{"audit.metadata.json", "audit.requestresponse.json"} {
				facts[file] = replay(t, name, file)
			}
			for _, e := range expected.Events {
				if !slices.ContainsFunc(facts[e.AuditFile], func(f store.Fact) bool {
					switch {
					case f.Actor != store.Actor{Username: e.User, ImpersonatedBy: e.ImpersonatedBy}:
						return false
					case e.AuditFile == "audit.metadata.json":
						return f.Version == "" && (f.Name == e.Name || f.Name == "")
					case f.Collection != nil:
						return slices.Contains(f.Collection.UIDs, e.UID)
					}
					// An unscheduled Pod is marked and removed by one request, which reports only the removal.
					return f.UID == e.UID && f.Name == e.Name && (e.Type == "DELETED" || f.Verb == "delete" || f.Version == e.ResourceVersion)
				}) {
					t.Errorf("no fact for %+v among %+v", e, facts[e.AuditFile])
				}
			}
		})
	}
}

func summary(f store.Fact) string {
	words := []string{f.Actor.Username, f.Verb, f.Type, f.Subresource, f.UID[:min(4, len(f.UID))], f.Version}
	if f.RequestVersion != "" {
		words = append(words, "from", f.RequestVersion)
	}
	if f.Terminating {
		words = append(words, "terminating")
	}
	if s := f.Stamp; s != nil {
		words = append(words, "stamp", s.UID, s.PreviousVersion, fmt.Sprint(s.Unchanged))
	}
	if f.MaybeDryRun {
		words = append(words, "maybe-dry")
	}
	if c := f.Collection; c != nil {
		words = append(words, fmt.Sprint(c.LabelSelector, " ", c.Complete, " ", len(c.UIDs)))
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func TestCorpusTraps(t *testing.T) {
	for _, c := range []struct {
		name, level string
		// want leaves out the facts of controllers.
		want []string
	}{
		{"dry-run", "requestresponse", []string{"alice create configmaps b621 405", "alice delete configmaps b621"}},
		{"dry-run", "metadata", []string{"alice create configmaps", "bob delete configmaps 4a28 maybe-dry", "alice delete configmaps 4a28 maybe-dry"}},
		{"failed-write", "requestresponse", []string{"alice create configmaps ce74 407", "alice patch configmaps ce74 408"}},
		{"create-copied-uid", "metadata", []string{"alice create configmaps", "bob create configmaps"}},
		{"create-copied-uid", "requestresponse", []string{"alice create configmaps 0c56 386", "bob create configmaps 1026 387"}},
		{"noop-update", "requestresponse", []string{
			"alice create configmaps 3013 399", "alice update configmaps 3013 400 from 399", "bob update configmaps 3013 400 from 400",
		}},
		{"scale", "requestresponse", []string{
			"alice create deployments.apps 4c7e 409", "bob patch deployments.apps scale 4c7e 412",
			"alice update deployments.apps scale 4c7e 414 from 413", "bob delete deployments.apps 4c7e",
		}},
		{"delete-finalizer", "requestresponse", []string{
			"alice create configmaps 02ee 430", "alice delete configmaps 02ee 431 terminating",
			"bob delete configmaps 02ee 431 terminating", "bob patch configmaps 02ee 431 terminating",
		}},
		{"deletecollection", "requestresponse", []string{
			"alice create configmaps 0de4 442", "alice create configmaps 710f 444", "alice create configmaps 25a8 445",
			"bob deletecollection configmaps set=deletecollection-r true 3",
		}},
		{"deletecollection", "metadata", []string{
			"alice create configmaps", "alice create configmaps", "alice create configmaps",
			"bob deletecollection configmaps maybe-dry set=deletecollection-m false 0",
		}},
	} {
		var got []string
		for _, f := range replay(t, c.name, "audit."+c.level+".json") {
			if !strings.HasPrefix(f.Actor.Username, "system:") {
				got = append(got, summary(f))
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s at %s:\n got %q\nwant %q", c.name, c.level, got, c.want)
		}
	}
}
