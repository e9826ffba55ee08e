package gitops

import (
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reverser/reverser/gitops/internal/drift"
	"github.com/reverser/reverser/gitops/internal/folder"
	"github.com/reverser/reverser/gitops/internal/history"
	"github.com/reverser/reverser/gitops/internal/lost"
	"github.com/reverser/reverser/gitops/internal/plan"
	"github.com/reverser/reverser/gitops/internal/unwritten"
	"github.com/reverser/reverser/internal/outcomes"
)

// reporter tells the status, the log and the metrics of one target's work.
type reporter struct {
	key, name string
	statuses  *statuses
	metrics   *metrics
	log       *slog.Logger
	source    *source
	encrypts  bool
	appliers  *applierFinder
	// onlyValues is the target's, and values are the statuses of its ValuesFiles after the last turn.
	onlyValues bool
	values     []ValuesStatus
	// refused are the first few refused edits, and files the files that cannot be used. refused is nil when outdated.
	refused []Refusal
	files   []*folder.Refusal
	lost    []lost.Entry
	stall   stall
	review  *ReviewStatus
	// crowding is as in [Status].
	crowding time.Duration
}

const creditAdvice = "If the rule is about addresses or sign-offs, set the GitProvider's " +
	"commit.authors.emailTemplate, commit.authors.as, commit.committer.email or commit.signOff"

// aboutCredit finds the rejections whose refusals get that advice. It decides nothing else.
var aboutCredit = regexp.MustCompile(`(?i)\bauthor\b|e-?mail|sign(ed)?[- ]off|\.invalid\b`)

// stall is a rejection that holds the target's windows up. The zero value is none.
type stall struct {
	rejection error
	// through is as [Status.RejectedThrough].
	through uint64
	// suspects are the records that a rejected window would leave. They are listed as refusals.
	suspects map[string]unwritten.Record
}

func (r *reporter) stalled(s stall) {
	r.stall = s
	r.metrics.failures.WithLabelValues(r.name, unwritten.CodeRejected).Inc()
}

// working posts the status after a turn without failure.
func (r *reporter) working(drain uint64, summary history.Summary, f *folder.Folder, lasting []drift.Drift) {
	status := Status{Synced: true, DriftCount: len(lasting), Applier: r.appliers.status(), Values: r.values, Crowding: r.crowding}
	if r.stall.rejection != nil {
		mend := "allow the appliance to push there, or set spec.review.enabled (--review, or git.review in the chart) to have it open a pull request"
		if r.review != nil {
			mend = "allow the appliance to push to " + r.review.Branch + " and to replace it, or name another branch in spec.review.branch"
		}
		status.RejectedThrough, status.Problem = r.stall.through, &Problem{Reason: unwritten.CodeRejected, Stalled: true, Message: r.stall.rejection.Error() +
			"; the work is kept, so " + mend + ". " + creditAdvice + ". If it is only the content that is unwanted, take that back; other changes go on"}
	}
	if refusals := f.Refusals(); len(refusals) > 0 && !r.onlyValues {
		var causes []string
		for _, refusal := range refusals[:min(len(refusals), listLimit)] {
			causes = append(causes, refusal.Error())
		}
		status.PathProblem = &Problem{Reason: "FolderRefused", Message: strings.Join(causes, "; "), Stalled: true}
	}
	for _, d := range lasting[:min(len(lasting), listLimit)] {
		status.Drift = append(status.Drift, Drift(d))
	}
	for i := 0; r.encrypts && i < min(len(f.SOPSRules()), listLimit); i++ {
		status.SOPSRules = append(status.SOPSRules, SOPSRule(f.SOPSRules()[i]))
	}
	if !r.onlyValues {
		r.files = f.Problems()
	}
	r.describe(&status, summary)
	r.metrics.drift.WithLabelValues(r.name).Set(float64(status.DriftCount))
	r.statuses.post(r.key, drain, func(s *Status) { *s = status })
}

// failing posts the problem that a turn has ended in. summary is nil if the target's stored state could not be read.
func (r *reporter) failing(drain uint64, problem *Problem, summary *history.Summary) {
	r.metrics.failures.WithLabelValues(r.name, problem.Reason).Inc()
	r.log.Debug("cannot publish", "reason", problem.Reason, "error", problem.Message)
	status := r.statuses.get(r.key)
	status.Problem, status.RejectedThrough = problem, 0
	if summary != nil { // what was pushed or refused is known without the remote
		r.describe(&status, *summary)
	}
	r.statuses.post(r.key, drain, func(s *Status) { *s = status })
}

// describe fills in a status's commits and refusals.
func (r *reporter) describe(s *Status, summary history.Summary) {
	suspects := r.stall.suspects
	r.describeLost(s)
	s.Review = r.review
	s.LastCommit, s.LastPush, s.Commits = summary.LastCommit, summary.LastPush, nil
	for _, c := range summary.Recent {
		s.Commits = append(s.Commits, Commit(c))
	}
	s.Refusals, s.RefusalCount = nil, r.source.index.Refusals()+len(r.files)
	for _, key := range slices.Sorted(maps.Keys(suspects)) {
		s.RefusalCount += len(suspects[key].Refused()) - len(r.source.index.Get(key).Refused())
		s.Refusals = append(s.Refusals, refusalsOf(suspects[key], listLimit-len(s.Refusals))...)
	}
	for _, refusal := range r.refusedEdits() {
		listed := slices.ContainsFunc(s.Refusals, func(o Refusal) bool {
			return o.Type == refusal.Type && o.Object == refusal.Object && o.Field == refusal.Field
		})
		if !listed && len(s.Refusals) < listLimit {
			s.Refusals = append(s.Refusals, refusal)
		}
	}
	for _, file := range r.files[:min(len(r.files), listLimit-len(s.Refusals))] {
		s.Refusals = append(s.Refusals, Refusal{Code: file.Code, File: file.File, Line: file.Line, Message: file.Message})
	}
	r.metrics.refusals.WithLabelValues(r.name).Set(float64(s.RefusalCount))
}

// refusedEdits has what the remote rejected first, because the target's readiness is judged from this list.
func (r *reporter) refusedEdits() []Refusal {
	if r.refused != nil || r.source.index.Refusals() == 0 {
		return r.refused
	}
	for _, key := range r.source.index.Refused() {
		record, err := r.source.Unwritten(key)
		if err != nil {
			record = r.source.index.Get(key) // without its values
		}
		if r.refused = append(r.refused, refusalsOf(record, listLimit-len(r.refused))...); len(r.refused) == listLimit {
			break
		}
	}
	return r.refused
}

func (r *reporter) pushed(result string) { r.metrics.pushes.WithLabelValues(r.name, result).Inc() }

// settled tells of a plan that is done with. In a dry run, its commits were not pushed.
func (r *reporter) settled(planned plan.Plan, pushed bool) {
	if len(planned.Records) > 0 {
		r.refused = nil
	}
	for _, o := range planned.Outcomes {
		for _, object := range o.Objects {
			why := unwritten.Cause{File: object.File, Line: object.Line, Message: object.Message}
			switch name := strings.Join(append([]string{object.Key}, object.Fields...), " "); object.Result {
			case outcomes.Refused:
				r.log.Warn("refused an edit", "edit", name+": "+why.String())
			case outcomes.Dropped:
				r.log.Warn("gave up a refused edit", "edit", name+": "+why.String())
			case outcomes.LeftOut:
				r.log.Info("left an edit out", "edit", name+": "+why.String())
			case outcomes.Held:
				r.log.Info("kept a document", "why", "the document of "+name+" stays: "+object.Message)
			}
		}
		if o.Review != nil {
			r.reviewed(o)
		}
		if o.Commit == nil {
			continue
		}
		if r.metrics.commits.WithLabelValues(r.name).Inc(); pushed {
			r.metrics.delay.Observe(time.Since(o.Commit.Authored).Seconds())
			r.log.Info("pushed", "commit", o.Commit.ID, "author", o.Commit.Author, "subject", o.Commit.Subject)
		}
	}
}
