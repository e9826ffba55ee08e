package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reverser/reverser/api/v1alpha3"
	"github.com/reverser/reverser/internal/lab"
)

const noDelay = "closeDelay: 0s"

func TestSaveAtOnceAfterAPatch(t *testing.T) {
	e := newEditor(t, editorOptions{})
	// Each person works on an object of their own, and saves in one of the ways that the API offers.
	const rounds = 4
	ways := []struct{ user, spec string }{
		{"user01", "VERSION"}, {"user02", "VERSION, " + noDelay}, {"user03", "VERSION, window: {attachTimeout: 0s}"},
		{"user04", "NAME"}, {"user05", "NAME, " + noDelay},
		{"user06", ""}, {"user07", noDelay}, {"user08", "window: {idleTimeout: 100ms, maxDuration: 1s}"},
	}
	for round := range rounds {
		value := fmt.Sprint("round-", round)
		var requests []string
		for _, way := range ways {
			written := e.edit(way.user, way.user, value)
			spec := strings.NewReplacer("VERSION", waitFor(written), "NAME", "waitFor: {resources: [{apiVersion: v1, kind: ConfigMap, name: "+way.user+"}]}")
			requests = append(requests, e.save(way.user, way.user+" "+value, spec.Replace(way.spec)))
		}
		for i, way := range ways {
			status := e.committed(requests[i], way.user, way.user+" "+value, way.user, value)
			if status.Approximate == strings.Contains(way.spec, "VERSION") {
				t.Errorf("with %q, approximate is %v", way.spec, status.Approximate)
			}
		}
	}
	if len(e.repo.Log(t, "main")) != rounds*len(ways) {
		t.Errorf("want a commit for each save:\n%s", e.history())
	}
	counted := fmt.Sprintf(`gitopsreverser_commit_requests_total{outcome="Committed"} %d`, rounds*len(ways))
	if _, metrics := e.call(http.MethodGet, e.url(e.appliance, "metrics-listen", "/metrics"), ""); !strings.Contains(metrics, counted) {
		t.Errorf("the metrics lack %s", counted)
	}
}

func TestSaveBeforeAndAfterItsWrite(t *testing.T) {
	shared := newEditor(t, editorOptions{})

	t.Run("the write is in an open window", func(t *testing.T) {
		e := shared.in(t)
		e.edit("alice", "banner", "rides-along")
		written := e.edit("alice", "cart", "open")
		e.awaitWindow("alice")
		e.committed(e.save("alice", "Open", waitFor(written), noDelay), "alice", "Open", "cart", "open", "banner", "rides-along")
	})
	t.Run("the write arrives during the delay", func(t *testing.T) {
		e := shared.in(t)
		request := e.save("alice", "During", "waitFor: {timeoutSeconds: 300, resources: [{apiVersion: v1, kind: ConfigMap, name: cart}]}", noDelay)
		e.waiting(request, "the write of ConfigMap/cart")
		e.edit("alice", "cart", "during")
		e.committed(request, "alice", "During", "cart", "during")
	})
	t.Run("the author arrives after the delay", func(t *testing.T) {
		e := shared.in(t)
		e.audit.SetDelay(3 * time.Second)
		defer e.audit.SetDelay(0)
		named := e.save("alice", "Late", waitFor(e.edit("alice", "cart", "late")), "window: {attachTimeout: 1s}")
		e.edit("bob", "banner", "late")
		bare := e.save("bob", "Late too", noDelay)
		e.committed(named, "alice", "Late", "cart", "late")
		e.committed(bare, "bob", "Late too", "banner", "late")
	})
	t.Run("the write was published before", func(t *testing.T) {
		e := shared.in(t)
		written := e.edit("alice", "cart", "published")
		first := e.committed(e.save("alice", "First", waitFor(written), noDelay), "alice", "First", "cart", "published")
		if second := e.outcome(e.save("alice", "Second", waitFor(written)), "AlreadyCommitted"); second.SHA != first.SHA {
			t.Errorf("the write is in %s, and the request names %s", first.SHA, second.SHA)
		}
	})
	t.Run("nothing is pending", func(t *testing.T) {
		e := shared.in(t)
		never := e.save("alice", "Never", "waitFor: {timeoutSeconds: 1, resources: [{apiVersion: v1, kind: ConfigMap, name: absent}]}")
		unwatched := e.save("alice", "Unwatched", "waitFor: {timeoutSeconds: 1, resources: [{apiVersion: v1, kind: Service, name: web}]}")
		e.outcome(e.save("alice", "Nothing"), "NoWindowInGrace")
		e.outcome(never, "WriteNotObserved", "udit")
		e.outcome(unwatched, "WriteNotObserved", "WatchRule")
	})
	t.Run("the write cleans to no change", func(t *testing.T) {
		e := shared.in(t)
		e.outcome(e.save("alice", "No content", waitFor(e.touch("alice", "cart")), noDelay), "AlreadyPresent")
		e.edit("alice", "cart", "there")
		e.outcome(e.save("alice", "And back", waitFor(e.edit("alice", "cart", "published")), noDelay), "AlreadyPresent")
	})
	shared.expectSubjects(slices.Concat([]string{"Open", "During"}, lateOrder(shared), []string{"First"})...)
}

// lateOrder allows for either order of two saves that have no object in common.
func lateOrder(e *editor) []string {
	if history := e.history(); strings.Index(history, "Late too") < strings.Index(history, "Late [") {
		return []string{"Late too", "Late"}
	}
	return []string{"Late", "Late too"}
}

func TestSaveLeavesOthersWorkAlone(t *testing.T) {
	e := newEditor(t, editorOptions{})
	written := e.edit("bob", "cart", "bobs")
	e.awaitWindow("bob")
	named, bare := e.save("alice", "Named", waitFor(written)), e.save("alice", "Bare")
	local := e.saveLocally(e.appliance, "{gitTargetRef: {name: shop}, message: Local, "+waitFor(written)+"}")
	if err := tenantCondition(local.Conditions, "Ready", "WindowMismatch"); err != nil {
		t.Error(err)
	}
	e.outcome(named, "WindowMismatch", "bob", "alice")
	e.outcome(bare, "WindowMismatch", "bob", "alice")
	e.expectSubjects()

	e.edit("bob", "banner", "same-window")
	e.committed(e.save("bob", "Bob's own", noDelay), "bob", "Bob's own", "cart", "bobs", "banner", "same-window")
	e.expectSubjects("Bob's own")
}

func TestSaveOfAnUnattributedWrite(t *testing.T) {
	e := newEditor(t, editorOptions{grace: "1s"})
	e.audit.SetDropping(true)
	written := e.edit("alice", "cart", "unattributed")
	e.outcome(e.save("alice", "Named", waitFor(written), noDelay), "WindowMismatch", "seen", "unresolved", "--author-attribution-grace")
	e.expectSubjects()

	// The work is not lost, and a save that names nobody may close it.
	status := e.saveLocally(e.appliance, "{gitTargetRef: {name: shop}, message: Unnamed, closeDelay: 0s}")
	e.expectCommit(status.SHA, byUnresolved, "Unnamed", "cart", "unattributed")
}

func TestSavesOfTwentyPeople(t *testing.T) {
	shared := newEditor(t, editorOptions{})
	people := lab.Team()[3:]
	for name, objectOf := range map[string]func(string) string{
		"an object each": func(user string) string { return user },
		"one object":     func(string) string { return "cart" },
	} {
		t.Run(name, func(t *testing.T) {
			e := shared.in(t)
			before := len(e.repo.Log(t, "main"))
			requests := make([]string, len(people))
			var working sync.WaitGroup
			for i, user := range people {
				working.Go(func() {
					written, err := e.tryEdit(user, objectOf(user), user)
					if err == nil {
						requests[i], err = e.trySave(user, user+" saves "+name, waitFor(written))
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
			working.Wait()
			for i, user := range people {
				e.committed(requests[i], user, user+" saves "+name, objectOf(user), user)
			}
			if made := len(e.repo.Log(t, "main")) - before; made != 20 {
				t.Errorf("%d commits:\n%s", made, e.history())
			}
		})
	}
	live, err := shared.resource("ConfigMap").Get(t.Context(), "cart", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	shared.awaitFile(shared.repo, "shop/configmaps/cart.yaml", fmt.Sprint("value: ", live.Object["data"].(map[string]any)["value"]))
}

func TestSavesOfOnePersonInQuickSuccession(t *testing.T) {
	e := newEditor(t, editorOptions{})
	var subjects, requests []string
	add := func(subject, spec string) {
		subjects, requests = append(subjects, subject), append(requests, e.save("alice", subject, spec))
	}
	// Both writes come before either save, and then each save follows its write.
	first, second := e.edit("alice", "cart", "v0"), e.edit("alice", "cart", "v1")
	add("v0", waitFor(first))
	add("v1", waitFor(second))
	for i := 2; i < 12; i++ {
		value := fmt.Sprint("v", i)
		add(value, waitFor(e.edit("alice", "cart", value))+[]string{"", ", " + noDelay}[i%2])
	}
	for i, request := range requests {
		e.committed(request, "alice", subjects[i], "cart", subjects[i])
	}
	e.expectSubjects(subjects...)
}

func TestSaveWithEachSourceOfIdentity(t *testing.T) {
	for name, c := range map[string]struct {
		options editorOptions
		// submitter is the reason on AuthorAttributed, and fix is what a mismatch must advise.
		submitter, author, fix string
	}{
		"both":           {editorOptions{}, "AttributedFromAdmission", "alice", ""},
		"neither":        {editorOptions{noAttribution: true, noCapture: true}, "AuthorCaptureDisabled", byCommitter, ""},
		"audit only":     {editorOptions{noCapture: true}, "AuthorCaptureDisabled", "alice", "--command-author-capture"},
		"admission only": {editorOptions{noAttribution: true}, "AttributedFromAdmission", byCommitter, "--author-attribution"},
		"webhook down":   {editorOptions{webhookDown: true}, "CommitterFallback", "alice", "admission webhook"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEditor(t, c.options)
			request := e.save("alice", "Saved", waitFor(e.edit("alice", "cart", "ten")), noDelay)
			var status v1alpha3.CommitRequestStatus
			if c.fix == "" {
				status = e.committed(request, c.author, "Saved", "cart", "ten")
			} else {
				status = e.outcome(request, "WindowMismatch", c.fix)
				e.expectSubjects()
				e.appliance.Stop(t)
				e.expectCommit(e.repo.Head(t, "main"), c.author, "Add ConfigMap cart", "cart", "ten")
			}
			named := c.submitter == "AttributedFromAdmission"
			got := meta.FindStatusCondition(status.Conditions, "AuthorAttributed")
			if got == nil || got.Reason != c.submitter || (got.Status == metav1.ConditionTrue) != named || (status.Submitter == "alice") != named {
				t.Errorf("want %s: %+v", c.submitter, status)
			}
		})
	}
}
