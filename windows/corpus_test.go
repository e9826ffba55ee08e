package windows_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/sink"
	"github.com/reverser/reverser/store"
)

const corpus = "../testdata/audit"

// recording is one case of the corpus at one audit level.
type recording struct {
	facts   []store.Fact
	changes []store.Change
	// authors has who truly made each change, by version.
	authors map[string]string
}

// unsettled lists the versions whose author the evidence cannot give, by case and level.
var unsettled = map[string][]string{
	// Two identical patches overlap.
	"concurrent-noop/metadata":        {"210"},
	"concurrent-noop/requestresponse": {"522"},
	// Only a body would show that the deletion just before the real one was a dry run.
	"dry-run/metadata": {"247"},
}

func TestTheCorpusGetsItsTrueAuthors(t *testing.T) {
	folders, err := filepath.Glob(filepath.Join(corpus, "*", "expected.json"))
	if err != nil || len(folders) != 25 {
		t.Fatalf("found %d cases: %v", len(folders), err)
	}
	for _, folder := range folders {
		for _, level := range []string{"metadata", "requestresponse"} {
			name := filepath.Base(filepath.Dir(folder)) + "/" + level
			t.Run(name, func(t *testing.T) {
				rec := readRecording(t, filepath.Dir(folder), "audit."+level+".json")
				for seed := range uint64(12) {
					for version, author := range rec.play(t, seed, 0, store.Watched) {
						want := rec.authors[version]
						if slices.Contains(unsettled[name], version) {
							want = unresolved
						}
						if author != want {
							t.Errorf("order %d: version %s is by %s, want %s", seed, version, author, want)
						}
					}
				}
				// Clocks at the edge of the stated skew, and changes of unknown time, may cost authors.
				for seed, variant := range []struct {
					skew   time.Duration
					origin store.Origin
				}{{-95 * ms, store.Watched}, {95 * ms, store.Watched}, {0, store.Replayed}, {95 * ms, store.Replayed}} {
					for version, author := range rec.play(t, uint64(seed), variant.skew, variant.origin) {
						if author != rec.authors[version] && author != unresolved {
							t.Errorf("%v: version %s is by %s, want %s", variant, version, author, rec.authors[version])
						}
					}
				}
			})
		}
	}
}

// play delivers the facts within a second each, some twice, and returns each version's author.
func (rec recording) play(t *testing.T, seed uint64, skew time.Duration, origin store.Origin) map[string]string {
	random := rand.New(rand.NewPCG(seed, 1))
	r := newRig(t, func(r *rig) { r.now = rec.changes[0].Seen.Add(-5 * sec) })
	for i, f := range rec.facts {
		lag := time.Duration(random.Int64N(int64(sec)))
		switch seed {
		case 0:
			lag = 0
		case 1: // the last comes first
			lag = sec - time.Duration(i)*sec/time.Duration(len(rec.facts))
		}
		arrival := f.Ended.Sub(r.now) + lag
		f.Began, f.Ended = f.Began.Add(skew), f.Ended.Add(skew)
		r.after(arrival, func() { r.deliver(f) })
		if random.IntN(4) == 0 {
			r.after(arrival+300*ms, func() { r.deliver(f) })
		}
	}
	for _, c := range rec.changes {
		if c.Origin = origin; origin == store.Replayed {
			c.Seen = rec.changes[len(rec.changes)-1].Seen.Add(5 * sec)
		}
		r.after(c.Seen.Sub(r.now), func() { r.journal(c) })
	}
	r.run(time.Minute)
	authors := map[string]string{}
	for _, commit := range r.commits {
		for _, c := range commit.changes {
			authors[c.Version] = commit.author
		}
	}
	if len(authors) != len(rec.changes) {
		t.Fatalf("%d of %d changes were published", len(authors), len(rec.changes))
	}
	return authors
}

type watchEvent struct {
	Type   string
	Object struct {
		APIVersion, Kind string
		Metadata         struct {
			Name, GenerateName, UID, ResourceVersion, DeletionTimestamp string
			Labels                                                      map[string]string
		}
		Spec, Data json.RawMessage
	}
}

// readRecording derives changes as the watcher does: a status write is none, and an
// object's first deletionTimestamp is its last.
func readRecording(t *testing.T, dir, auditFile string) recording {
	var expected struct {
		Events []struct {
			User, ImpersonatedBy, DeletionRequestedBy, AuditFile string
			ReceivedAt                                           time.Time
		}
	}
	must(t, json.Unmarshal(read(t, dir, "expected.json"), &expected))
	rec := recording{facts: throughSink(t, read(t, dir, auditFile)), authors: map[string]string{}}
	previous := map[string]watchEvent{}
	for i, line := range bytes.Split(bytes.TrimSpace(read(t, dir, "watch.jsonl")), []byte("\n")) {
		var e watchEvent
		must(t, json.Unmarshal(line, &e))
		truth, meta := expected.Events[i], e.Object.Metadata
		before, known := previous[meta.UID]
		if previous[meta.UID] = e; truth.AuditFile != auditFile || before.Object.Metadata.DeletionTimestamp != "" {
			continue
		}
		kind := store.Type{Kind: e.Object.Kind, Resource: strings.ToLower(e.Object.Kind) + "s"}
		if group, _, found := strings.Cut(e.Object.APIVersion, "/"); found {
			kind.Group = group
		}
		c := store.Change{
			Object: store.Ref{Type: kind, Name: meta.Name}, Op: store.Update, Seen: truth.ReceivedAt,
			UID: meta.UID, Version: meta.ResourceVersion, PreviousVersion: before.Object.Metadata.ResourceVersion,
		}
		rec.authors[c.Version] = strings.TrimSuffix(truth.User+" via "+truth.ImpersonatedBy, " via ")
		switch {
		case e.Type == "DELETED" || meta.DeletionTimestamp != "":
			c.Op, c.Labels, rec.authors[c.Version] = store.Delete, meta.Labels, truth.DeletionRequestedBy
		case !known:
			c.Op, c.GenerateName = store.Create, meta.GenerateName
		case bytes.Equal(e.Object.Spec, before.Object.Spec) && bytes.Equal(e.Object.Data, before.Object.Data) && maps.Equal(meta.Labels, before.Object.Metadata.Labels):
			continue
		}
		rec.changes = append(rec.changes, c)
	}
	return rec
}

func read(t *testing.T, dir, name string) []byte {
	data, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return data
}

// throughSink returns the facts that the real sink makes of an EventList.
func throughSink(t *testing.T, events []byte) (facts []store.Fact) {
	s, tokenFile := openStore(t), filepath.Join(t.TempDir(), "token")
	const token = "a-token-for-the-corpus-test"
	must(t, os.WriteFile(tokenFile, []byte(token), 0o600))
	handler, err := sink.New(sink.Options{Store: s, Namespace: "team-a", Audit: true, TokenFile: tokenFile, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/audit-webhook/"+token, bytes.NewReader(events)))
	if answer.Code != http.StatusOK {
		t.Fatalf("the sink answers %d: %s", answer.Code, answer.Body)
	}
	must(t, s.View(func(tx *store.Tx) error {
		return store.Facts.Scan(tx, store.Shared, 0, func(_ uint64, f store.Fact) bool {
			facts = append(facts, f)
			return true
		})
	}))
	return facts
}
