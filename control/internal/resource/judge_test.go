package resource_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reverser/reverser/api/v1alpha3"
	"github.com/reverser/reverser/control/internal/resource"
	"github.com/reverser/reverser/gitops"
	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/watcher"
	"github.com/reverser/reverser/windows"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// summary is Ready's reason and the conditions that are True.
func summary(conditions []metav1.Condition) string {
	words := []string{conditions[0].Reason + ":"}
	for _, c := range conditions {
		if c.Status == metav1.ConditionTrue {
			words = append(words, c.Type)
		}
	}
	return strings.Join(words, " ")
}

func TestTargetConditions(t *testing.T) {
	shop := newWorld(t).define(provider(httpsURL), target("shop", "shop", ""), doc("WatchRule", "all", "gitTargetRef: {name: shop}, rules: [{resources: [a]}]")).Targets[0]
	outage, refused := &gitops.Problem{Reason: "GitUnavailable"}, &gitops.Problem{Reason: "FolderRefused", Message: "generators", Stalled: true}
	unstored := []watcher.TypeStatus{{State: watcher.Paused, Reason: "JournalFull"}, {State: watcher.Paused, Reason: "StoreFailing", Message: "cannot use the store"}}
	const fine = " GitPathAccepted RenderMatchesLive"
	for _, c := range []struct {
		change  func(*resource.Observed)
		want    string
		refuses bool
	}{
		{func(*resource.Observed) {}, "Succeeded: Ready" + fine, false},
		{func(o *resource.Observed) { *o = resource.Observed{} }, "Progressing: Reconciling", false},
		{func(o *resource.Observed) { o.Syncing = true }, "Progressing: Reconciling" + fine, false},
		{func(o *resource.Observed) { o.Write.Problem = outage }, "GitUnavailable: Reconciling" + fine, false},
		{func(o *resource.Observed) { o.Write.Problem, o.Write.PathProblem = outage, refused }, "FolderRefused: Stalled", true},
		{func(o *resource.Observed) { o.Overdue = true }, "PushOverdue: Reconciling" + fine, false},
		{func(o *resource.Observed) { o.Overdue, o.Write.Problem = true, outage }, "GitUnavailable: Reconciling" + fine, false},
		{func(o *resource.Observed) { o.Write.Refusals = []gitops.Refusal{{Code: "PushRejected"}} }, "PushRejected: Stalled" + fine, false},
		{func(o *resource.Observed) { o.StoreTrouble = io.ErrShortWrite }, "StoreFailing: Reconciling" + fine, false},
		{func(o *resource.Observed) { o.StoreTrouble, o.Watch.Full = store.ErrFull, true }, "DiskFull: Reconciling" + fine, true},
		{func(o *resource.Observed) {
			o.Write.Problem, o.Watch.Full, o.Watch.DiskFull, o.Watch.Types = outage, true, true, unstored
		}, "DiskFull: Reconciling" + fine, true},
		{func(o *resource.Observed) { o.Write.Problem, o.Watch.Full, o.Watch.Types = outage, true, unstored }, "StoreFailing: Reconciling" + fine, true},
		{func(o *resource.Observed) { o.Losses = []string{"some"} }, "Succeeded: Ready" + fine, false},
		{func(o *resource.Observed) { o.Write.DriftCount = 1 }, "Succeeded: Ready GitPathAccepted", false},
		{func(o *resource.Observed) { o.Write.Refusals = []gitops.Refusal{{Code: "Substitution"}} }, "Succeeded: Ready GitPathAccepted", false},
		{func(o *resource.Observed) {
			o.Watch.Problem = &watcher.TypeStatus{State: watcher.Stalled, Reason: "Forbidden"}
		}, "Forbidden: Stalled" + fine, false},
		{func(o *resource.Observed) {
			o.Watch.Full, o.Watch.Problem = true, &watcher.TypeStatus{State: watcher.Paused, Reason: "JournalFull"}
		}, "JournalFull: Reconciling" + fine, true},
	} {
		o := resource.Observed{Check: resource.Check{Done: true}, Watch: watcher.Status{Synced: true}, Write: gitops.Status{Synced: true}}
		c.change(&o)
		got, saves := summary(shop.Judge(o).Status(nil, 1, noon).Conditions), shop.WindowsTarget(o)
		if got != c.want || (saves.NotAccepting != "") != c.refuses {
			t.Errorf("got %q and NotAccepting %q, want %q and %v", got, saves.NotAccepting, c.want, c.refuses)
		}
		if strings.Contains(saves.NotAccepting, "journal is full") != strings.HasPrefix(c.want, "JournalFull") {
			t.Errorf("under %q, a save is told %q", got, saves.NotAccepting)
		}
	}
}

func TestARuleAnswersOnlyForItsOwnTypes(t *testing.T) {
	rule := newWorld(t).define(target("shop", "shop", ""), doc("WatchRule", "mine", `gitTargetRef: {name: shop}, rules: [{resources: ["*"]}]`)).Rules[0]
	watching := watcher.TypeStatus{Rule: "mine", Resource: "services", State: watcher.Watching, Synced: true}
	skipped := watcher.TypeStatus{Rule: "mine", Resource: "roles", State: watcher.Skipped, Reason: "Forbidden"}
	foreign := watcher.TypeStatus{Rule: "other", Resource: "jobs", State: watcher.Stalled, Reason: "UnknownType"}
	for want, types := range map[string][]watcher.TypeStatus{
		"Succeeded: Ready [services]": {watching, skipped, foreign},
		"Forbidden: Stalled []":       {skipped},
	} {
		readiness, names := rule.Judge(watcher.Status{Synced: true, Types: types, Problem: &foreign})
		if got := fmt.Sprint(summary(readiness.Status(nil, 1, noon).Conditions), " ", names); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyAChangeIsATransition(t *testing.T) {
	failing := func(message string) resource.Readiness {
		return resource.Readiness{Problem: &resource.Problem{Reason: "GitUnavailable", Message: message}}
	}
	first := failing("refused").Status(nil, 1, noon).Conditions
	second := failing(strings.Repeat("é", 40000)).Status(first, 1, noon.Add(time.Hour)).Conditions
	third := resource.Readiness{Reason: "Succeeded"}.Status(second, 1, noon.Add(2*time.Hour)).Conditions
	if !second[0].LastTransitionTime.Equal(&first[0].LastTransitionTime) || third[0].LastTransitionTime.Equal(&first[0].LastTransitionTime) || len(second[0].Message) > 4096 {
		t.Errorf("times %v, %v, %v; message of %d bytes", first[0].LastTransitionTime, second[0].LastTransitionTime, third[0].LastTransitionTime, len(second[0].Message))
	}
	got := fmt.Sprint(resource.Transitions(nil, first), resource.Transitions(first, second), resource.Transitions(second, third))
	if want := "[{GitUnavailable refused true}] [] [{Succeeded  false}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSaveConditions(t *testing.T) {
	for outcome, want := range map[windows.Outcome]string{
		"":                       "WaitingForCloseDelay: Reconciling AuthorAttributed",
		windows.Committed:        "Committed: Ready Pushed AuthorAttributed",
		windows.WindowMismatch:   "WindowMismatch: Ready AuthorAttributed",
		windows.WriteNotObserved: "WriteNotObserved: Stalled AuthorAttributed",
	} {
		status := resource.SaveStatus(windows.RequestStatus{Outcome: outcome, Attribution: windows.AttributedFromAdmission}, nil, 1, noon)
		if _, finished := resource.Finished(status); summary(status.Conditions) != want || finished != (outcome != "") {
			t.Errorf("got %q, finished=%v; want %q", summary(status.Conditions), finished, want)
		}
	}
	fallback := resource.SaveStatus(windows.RequestStatus{Attribution: windows.CommitterFallback}, nil, 1, noon)
	if !meta.IsStatusConditionFalse(fallback.Conditions, v1alpha3.ConditionAuthorAttributed) {
		t.Errorf("%+v", fallback.Conditions)
	}
}

func TestAnOmittedDelayIsNotZero(t *testing.T) {
	object := &v1alpha3.CommitRequest{Spec: v1alpha3.CommitRequestSpec{GitTargetRef: v1alpha3.LocalReference{Name: "shop"}}}
	omitted, _ := resource.Save(object, "shop")
	object.Spec.CloseDelay = "0s"
	zero, err := resource.Save(object, "shop")
	if err != nil || omitted.CloseDelay != nil || zero.CloseDelay == nil || *zero.CloseDelay != 0 {
		t.Errorf("omitted %v, zero %v, error %v", omitted.CloseDelay, zero.CloseDelay, err)
	}
}
