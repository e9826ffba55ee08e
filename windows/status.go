package windows

import (
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/reverser/reverser/windows/internal/evidence"
)

const (
	// silentAfter is how many unresolved changes without a single fact make a pattern.
	silentAfter = 3
	// maxAuditedTypes bounds what a sender can make the engine remember.
	maxAuditedTypes = 4096
)

// report is what one transaction did.
type report struct {
	verdicts []verdict
	// audited has the types of new facts.
	audited            []string
	closed             int
	changed, forgotten []string
	finished, missed   []save
}

// verdict has no evidence when the change is unresolved.
type verdict struct {
	target, kind string
	evidence     evidence.Kind
}

func (r report) log(logger *slog.Logger) {
	for _, sv := range r.finished {
		logger.Info("save finished", "save", sv.Name, "target", sv.Target, "outcome", sv.Status.Outcome, "detail", sv.Status.Message)
	}
	for _, sv := range r.missed {
		logger.Warn("a save gave up just before its work came", "save", sv.Name, "target", sv.Target, "detail", sv.Status.Missed)
	}
}

// board is what others may read without waiting for a transaction.
type board struct {
	mu       sync.Mutex
	statuses map[string]Status
	// tallies is keyed by target and then by type.
	tallies map[string]map[string]TypeStatus
	audited map[string]bool
	changed map[string]bool
	// waiters is closed at the next change of any save.
	waiters chan struct{}
}

func (b *board) status(key string) Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := b.statuses[key]
	status.Windows, status.Types, status.Advice = slices.Clone(status.Windows), slices.Clone(status.Types), slices.Clone(status.Advice)
	status.Saves = slices.Clone(status.Saves)
	return status
}

func (b *board) takeChanged() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer clear(b.changed)
	return slices.Sorted(maps.Keys(b.changed))
}

func (b *board) news() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiters == nil {
		b.waiters = make(chan struct{})
	}
	return b.waiters
}

// publish takes in a finished step, and says whether any status changed.
func (b *board) publish(s *step) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.count(s)
	for _, id := range s.report.changed {
		b.changed[id] = true
	}
	for _, id := range s.report.forgotten {
		delete(b.changed, id)
	}
	if b.waiters != nil && len(s.report.changed)+len(s.report.forgotten) > 0 {
		close(b.waiters)
		b.waiters = nil
	}
	before := b.statuses
	b.statuses = make(map[string]Status, len(s.targets))
	for key, t := range s.targets {
		b.statuses[key] = b.describe(s, t)
	}
	return len(s.report.changed) > 0 || !reflect.DeepEqual(before, b.statuses)
}

func (b *board) count(s *step) {
	if b.tallies == nil {
		b.tallies, b.audited, b.changed = map[string]map[string]TypeStatus{}, map[string]bool{}, map[string]bool{}
	}
	maps.DeleteFunc(b.tallies, func(key string, _ map[string]TypeStatus) bool { return s.targets[key] == nil })
	for _, kind := range s.report.audited {
		if len(b.audited) < maxAuditedTypes {
			b.audited[kind] = true
		}
	}
	for _, v := range s.report.verdicts {
		if b.tallies[v.target] == nil {
			b.tallies[v.target] = map[string]TypeStatus{}
		}
		tally := b.tallies[v.target][v.kind]
		tally.Type = v.kind
		if v.evidence == "" {
			tally.Unresolved++
		} else {
			tally.Resolved++
		}
		b.tallies[v.target][v.kind] = tally
	}
}

func (b *board) describe(s *step, t *target) Status {
	status := Status{Saves: s.waitingSaves(t), Waiting: t.Waiting, AuditLag: s.lag().Round(time.Millisecond)}
	for _, w := range t.windows() {
		status.Windows = append(status.Windows, w.describe())
	}
	if !s.opts.Attribution {
		return status
	}
	if status.AuditLag > s.opts.Grace {
		status.Advice = append(status.Advice, fmt.Sprintf("The grace is too short: audit events arrive up to %s late, and changes wait %s. "+
			"Raise --author-attribution-grace, or start the API server with --audit-webhook-batch-max-wait=1s.", status.AuditLag, s.opts.Grace))
	}
	if ahead := s.audit.Ahead.recent(s.now); ahead > 0 {
		status.Advice = append(status.Advice, fmt.Sprintf("The API server's clock is at least %s ahead of the appliance's, "+
			"so no author is named by time. Synchronise the clocks.", ahead.Round(time.Millisecond)))
	}
	for _, kind := range slices.Sorted(maps.Keys(b.tallies[t.Key])) {
		tally := b.tallies[t.Key][kind]
		status.Types = append(status.Types, tally)
		if tally.Resolved == 0 && tally.Unresolved >= silentAfter && !b.audited[kind] {
			fix := "Add a rule for them to the audit policy."
			if len(b.audited) == 0 {
				fix = "No audit event of any type has arrived; check the audit webhook's address, certificate and token."
			}
			status.Advice = append(status.Advice, fmt.Sprintf("Changes to %s never get audit events. %s", kind, fix))
		}
	}
	return status
}
