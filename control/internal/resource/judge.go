package resource

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reverser/reverser/api/v1alpha3"
	"github.com/reverser/reverser/gitops"
	"github.com/reverser/reverser/internal/report"
	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/watcher"
	"github.com/reverser/reverser/windows"
)

// CheckTimeout bounds a [Check].
const CheckTimeout = 30 * time.Second

// Check is the latest attempt to reach a provider's repository.
type Check struct {
	// Skipped says that none is made, as in a dry run.
	Done, Skipped bool
	Problem       *Problem
}

// Observed is what the running parts say about one target.
type Observed struct {
	Check Check
	Watch watcher.Status
	Write gitops.Status
	Holds []v1alpha3.Hold
	// Untold is why a channel gets no messages.
	Untold  string
	Backlog store.Size
	// Values is by the names of the target's ValuesFiles.
	Values map[string]ObservedValues
	// Syncing says that the oldest unpublished change came from a list.
	Syncing bool
	// Oldest is when that change was seen.
	Oldest time.Time
	// Overdue says that one window has been the next to push for PushPatience, beyond the target's interval.
	Overdue bool
	// StoreTrouble is why the store takes no new work, and Losses is what went with damaged stores.
	StoreTrouble error
	Losses       []string
}

// PushPatience is how long a push may take before its target stops being ready.
const PushPatience = 20 * time.Second

// FromError turns an error into a problem, with the writer's own reason if it has one.
func FromError(err error, reason string, stalls bool) *Problem {
	if problem, ok := errors.AsType[*gitops.Problem](err); ok {
		return fromWriter(problem)
	}
	if err == nil {
		return nil
	}
	return &Problem{Reason: reason, Message: err.Error(), Stalled: stalls}
}

func fromWriter(problem *gitops.Problem) *Problem {
	if problem == nil {
		return nil
	}
	return &Problem{Reason: problem.Reason, Message: problem.Message, Stalled: problem.Stalled}
}

func fromWatcher(t *watcher.TypeStatus) *Problem {
	if t == nil {
		return nil
	}
	return &Problem{Reason: t.Reason, Message: t.Message, Stalled: t.State == watcher.Stalled || t.State == watcher.Skipped}
}

// Judge says how a provider is doing.
func (p *GitProvider) Judge(check Check) Readiness {
	problem := p.Problem
	switch {
	case problem != nil:
	case check.Skipped:
		return Readiness{Reason: ReasonReady, Message: "a dry run does not check write access to " + p.Repository}
	case !check.Done:
		problem = progressing("checking access to %s", p.Repository)
	default:
		problem = check.Problem
	}
	return Readiness{Problem: problem, Reason: ReasonReady, Message: p.Repository + " can be read and written"}
}

// Judge says how a rule is doing, and which types it selects.
func (r *WatchRule) Judge(watch watcher.Status) (readiness Readiness, types []string) {
	if r.Problem != nil {
		return Readiness{Problem: r.Problem}, nil
	}
	if t := r.Target; t.Watcher == nil {
		problem := *t.Problem
		problem.Message = "GitTarget " + t.Object.Name + ": " + problem.Message
		return Readiness{Problem: &problem}, nil
	}
	var problems []*Problem
	var skipped *watcher.TypeStatus
	for _, t := range watch.Types {
		if t.Rule != r.Object.Name {
			continue
		}
		switch t.State {
		case watcher.Skipped:
			skipped = cmp.Or(skipped, &t)
			continue
		case watcher.Stalled:
			problems = append(problems, fromWatcher(&t))
			continue
		case watcher.Paused, watcher.Disconnected:
			problems = append(problems, fromWatcher(&t))
		default:
		}
		if !t.Synced {
			problems = append(problems, progressing("listing %s", t.Resource))
		}
		types = append(types, t.Resource)
	}
	if len(types) == 0 {
		problems = append(problems, fromWatcher(skipped))
		if len(watch.Types) == 0 {
			problems = append(problems, fromWatcher(watch.Problem))
		}
		if !watch.Synced {
			problems = append(problems, progressing("discovering types"))
		} else {
			problems = append(problems, stalled(watcher.ReasonUnknownType, `"*" selects no type that can be mirrored; `+
				"correct apiGroups and apiVersions by `kubectl api-resources --namespaced`, or install the CRDs"))
		}
	}
	slices.Sort(types)
	types = slices.Compact(types)
	return Readiness{Problem: gravest(problems...), Reason: ReasonReady, Message: "watching " + report.Count(len(types), "type")}, types
}

// Judge says how a target is doing.
func (t *GitTarget) Judge(o Observed) Readiness {
	spec := t.Object.Spec
	readiness := Readiness{
		Reason: ReasonReady, Message: fmt.Sprintf("mirroring into %s on branch %s", spec.Path, spec.Branch),
		Extra: append([]metav1.Condition{pathAccepted(o.Write), renderMatches(o.Write)}, pathApplied(o.Write.Applier)...),
	}
	if n := len(o.Losses); n > 0 {
		readiness.Extra = append(readiness.Extra, condition(v1alpha3.ConditionHistoryIntact, false, "StoreDamaged", o.Losses[n-1]))
	}
	switch {
	case spec.Suspend:
		readiness.Reason, readiness.Message = ReasonSuspended, "changes are journalled, and written once spec.suspend is false"
	case !t.Watches():
		readiness.Reason, readiness.Message = ReasonNoRules, "no WatchRule names this target yet, so nothing is mirrored"
	}
	readiness.Extra = append(readiness.Extra, t.warnings(o)...)
	if o.Untold != "" {
		readiness.Extra = append(readiness.Extra, condition(v1alpha3.ConditionNotifying, false, "NotSent", o.Untold))
	}
	if t.Problem != nil {
		if readiness.Problem = t.Problem; t.Problem == t.noRule {
			readiness.Problem = cmp.Or(fromWriter(o.Write.Problem), t.Problem)
		}
		return readiness
	}

	watching := fromWatcher(o.Watch.Problem)
	var writing *Problem
	if !spec.Suspend {
		writing = gravest(fromWriter(o.Write.Problem), fromWriter(o.Write.PathProblem), t.Provider.blame(o.Check.Problem), o.stuck())
	}
	readiness.Problem = cmp.Or(gravest(o.storeProblem(), writing, watching, t.progress(o)), fromFailed(o.Watch.Failed))
	return readiness
}

// fromFailed names the objects that the watcher had to leave out because of a bug.
func fromFailed(objects []string) *Problem {
	if len(objects) == 0 {
		return nil
	}
	return stalled(watcher.ReasonInternalError, "a bug in the appliance keeps %s out of Git: %s; please report it, with the log. "+
		"Each is tried again when it changes and at every start, and other changes go on",
		report.Count(len(objects), "object"), strings.Join(objects[:min(len(objects), listLimit)], ", "))
}

// storeProblem says why the store takes no new work. It asks the watch too, since the store
// knows only of its latest write, and a small one can succeed where the watch's do not.
func (o Observed) storeProblem() *Problem {
	paused := slices.IndexFunc(o.Watch.Types, func(t watcher.TypeStatus) bool { return t.Reason == watcher.ReasonStoreFailing })
	switch {
	case errors.Is(o.StoreTrouble, store.ErrFull), o.StoreTrouble == nil && o.Watch.DiskFull:
		return &Problem{Reason: "DiskFull", Message: "the data folder's disk is full, so nothing new is journalled; " +
			"free some space, or let the backlog reach Git. The target then catches up by itself"}
	case o.StoreTrouble != nil:
		return &Problem{Reason: watcher.ReasonStoreFailing, Message: fmt.Sprintf("cannot write to the store: %v; check the data folder's disk", o.StoreTrouble)}
	case paused >= 0:
		return fromWatcher(&o.Watch.Types[paused])
	default:
		return nil
	}
}

// stuck names work that is not reaching Git, although the writer goes on.
func (o Observed) stuck() *Problem {
	for _, refusal := range o.Write.Refusals {
		if refusal.Code == reasonPushRejected {
			return &Problem{Reason: reasonPushRejected, Stalled: true, Message: refusal.Object + ": " + refusal.Message +
				"; change the object or the remote's rule. It is tried again, and other changes go on"}
		}
	}
	if o.Overdue {
		return &Problem{Reason: "PushOverdue", Message: fmt.Sprintf("a push has been under way for over %s; check the Git host and its hooks", PushPatience)}
	}
	return nil
}

// progress says what is left of starting up.
func (t *GitTarget) progress(o Observed) *Problem {
	switch {
	case t.Watches() && !o.Watch.Synced:
		return progressing("listing the namespace's objects")
	case t.Object.Spec.Suspend:
		return nil
	case !o.Write.Synced || !o.Check.Done:
		return progressing("reading branch %s", t.Object.Spec.Branch)
	case o.Syncing:
		return progressing("syncing the folder with the live objects")
	default:
		return nil
	}
}

// WindowsTarget tells the windows whether saves can succeed, and what they can wait for.
func (t *GitTarget) WindowsTarget(o Observed) windows.Target {
	wanted := t.Windows
	wanted.Starting = t.Problem != nil && !t.Problem.Stalled || t.Watches() && !o.Watch.Synced
	obstacle := gravest(t.Problem, fromWriter(o.Write.PathProblem), fromWriter(o.Write.Problem))
	switch {
	case t.Object.Spec.Suspend:
		wanted.NotAccepting = "it is suspended; set spec.suspend to false"
	case obstacle != nil && obstacle.Stalled && obstacle.Reason != reasonPushRejected:
		wanted.NotAccepting = obstacle.Message
	case o.Watch.Full && o.storeProblem() != nil:
		wanted.NotAccepting, wanted.StillPushing = o.storeProblem().Message, true
	case o.Watch.Full:
		wanted.NotAccepting = "its journal is full; it goes on once the backlog is pushed, or spec.journal.maxSize is raised"
		wanted.StillPushing = true
	}
	if p := o.Write.Problem; p != nil && p.Reason == reasonPushRejected {
		wanted.Rejected, wanted.RejectedThrough = p.Message, o.Write.RejectedThrough
	}
	for _, watched := range o.Watch.Types {
		seen := slices.ContainsFunc(wanted.Types, func(w windows.WatchedType) bool { return w.Type == watched.Type })
		if !seen && watched.State != watcher.Stalled && watched.State != watcher.Skipped && watched.Type != (store.Type{}) {
			caughtUp := watched.State == watcher.Watching || watched.State == watcher.Listed
			wanted.Types = append(wanted.Types, windows.WatchedType{Type: watched.Type, CaughtUp: caughtUp})
		}
	}
	return wanted
}

// reasonPushRejected is the writer's. It fails a save only once the save's own work waits for the push.
const reasonPushRejected = "PushRejected"

func pathAccepted(w gitops.Status) metav1.Condition {
	switch {
	case w.PathProblem != nil:
		return condition(v1alpha3.ConditionGitPathAccepted, false, w.PathProblem.Reason, w.PathProblem.Message)
	case !w.Synced:
		return unread(v1alpha3.ConditionGitPathAccepted)
	default:
		return condition(v1alpha3.ConditionGitPathAccepted, true, "Accepted", "the folder can be written")
	}
}

func renderMatches(w gitops.Status) metav1.Condition {
	for _, refusal := range w.Refusals {
		if refusal.Code == ReasonSubstitution {
			return condition(v1alpha3.ConditionRenderMatchesLive, false, ReasonSubstitution, refusal.Object+": "+refusal.Message)
		}
	}
	switch {
	case w.DriftCount > 0:
		var lines []string
		for _, drift := range w.Drift[:min(len(w.Drift), 3)] {
			lines = append(lines, drift.Object+": "+drift.Message)
		}
		return condition(v1alpha3.ConditionRenderMatchesLive, false, ReasonDrift,
			fmt.Sprintf("Git differs from %s; %s", report.Count(w.DriftCount, "live object"), strings.Join(lines, "; ")))
	case !w.Synced || w.PathProblem != nil:
		return unread(v1alpha3.ConditionRenderMatchesLive)
	case w.RefusalCount > 0:
		return condition(v1alpha3.ConditionRenderMatchesLive, true, "NoDrift", "there is no lasting difference, other than those in status.refusals")
	default:
		return condition(v1alpha3.ConditionRenderMatchesLive, true, "NoDrift", "there is no lasting difference between Git and the live objects")
	}
}

func unread(kind string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionUnknown, Reason: "FolderNotRead", Message: "the folder has not been read"}
}

// Status is a target's status, apart from the conditions.
func (o Observed) Status() v1alpha3.GitTargetStatus {
	w := o.Write
	status := v1alpha3.GitTargetStatus{
		LastCommit: w.LastCommit, Backlog: &v1alpha3.Backlog{Changes: o.Backlog.Records, Bytes: o.Backlog.Bytes},
		RefusalCount: int64(w.RefusalCount), DriftCount: int64(w.DriftCount), Review: reviewStatus(w.Review),
	}
	status.HoldCount = int64(len(o.Holds))
	for _, h := range o.Holds[:min(len(o.Holds), listLimit)] {
		h.Message, h.Warning = clip(h.Message), clip(h.Warning)
		status.Holds = append(status.Holds, h)
	}
	if !w.LastPush.IsZero() {
		status.LastPushTime = new(metav1.NewTime(w.LastPush))
	}
	for _, r := range w.Refusals[:min(len(w.Refusals), listLimit)] {
		status.Refusals = append(status.Refusals, refusalOf(r))
	}
	status.LostEditCount = int64(w.LostEditCount)
	for _, e := range w.LostEdits {
		status.LostEdits = append(status.LostEdits, LostEdit(e))
	}
	for _, d := range w.Drift[:min(len(w.Drift), listLimit)] {
		status.Drift = append(status.Drift, v1alpha3.Drift{Object: d.Object, Message: clip(d.Message), Since: metav1.NewTime(d.Since)})
	}
	return status
}

func refusalOf(r gitops.Refusal) v1alpha3.Refusal {
	return v1alpha3.Refusal{Object: r.Object, Field: clip(r.Field), Code: r.Code, File: clip(r.File), Line: int64(r.Line), Message: clip(r.Message)}
}

// Listed says that every target has journalled the namespace as it is, or cannot. With once,
// its provider must have been checked too. observed is by key.
func (r *Resolved) Listed(observed map[string]Observed, once bool) bool {
	return !slices.ContainsFunc(r.Targets, func(t *GitTarget) bool {
		o := observed[t.Key]
		if t.Problem != nil && !t.Problem.Stalled && (t.Problem != t.noRule || o.Write.Problem == nil) {
			return !slices.ContainsFunc(r.Deleted, func(d *DeletedTarget) bool { return observed[d.Key].Write.Problem != nil })
		}
		if t.Watcher == nil {
			return false
		}
		if problem := o.Watch.Problem; problem != nil && problem.State != watcher.Stalled {
			// A full journal empties by itself, if the target is writing.
			return problem.State == watcher.Paused && t.Writer != nil && !t.Writer.Suspend && o.Write.Problem == nil && o.Write.PathProblem == nil
		}
		return t.Watches() && !o.Watch.Synced || once && t.Problem == nil && !o.Check.Done
	})
}
