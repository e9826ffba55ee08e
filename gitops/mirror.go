package gitops

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/reverser/reverser/gitops/internal/credentials"
	"github.com/reverser/reverser/gitops/internal/folder"
	"github.com/reverser/reverser/gitops/internal/remote"
)

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 15 * time.Second
	// quickReplays is how many races in a row are replayed at once, before backing off.
	quickReplays = 5
)

// mirror is one target within its lane.
type mirror struct {
	settings
	lane *lane
	log  *slog.Logger
	// creds are read once: they hold an App's token, and unlocking an SSH key is slow.
	creds *credentials.Credentials

	// tree and folder show the commit at, which is the branch's head or a commit
	// that was made on it and not pushed. A nil folder has to be read anew.
	tree   *remote.Tree
	folder *folder.Folder
	at     string

	schemas *schemas
	ledger  *ledger // nil until it is loaded
	retries retries
	drift   driftFinder
	// checkpointed is the number of objects in the last checkpoint.
	checkpointed int

	failures  int
	races     int
	notBefore time.Time
	// singly is how many of the next windows are pushed alone, to find one that the remote rejects.
	singly int
	// unsaved is the outbox position up to which no window has a save waiting.
	unsaved uint64
}

func newMirror(l *lane, s settings) *mirror {
	m := &mirror{settings: s, lane: l, log: l.opts.Logger.With("target", s.Name), schemas: newSchemas(l.opts.Store)}
	m.drift = newDriftFinder(m)
	return m
}

// turn does the target's next piece of work, and says when it wants another turn.
func (m *mirror) turn(ctx context.Context) time.Time {
	if time.Now().Before(m.notBefore) {
		return m.notBefore
	}
	next, err := m.work(ctx)
	switch {
	case ctx.Err() != nil:
		return time.Time{}
	case errors.Is(err, remote.ErrMoved) && m.races < quickReplays:
		m.races++
		return time.Now()
	case err != nil:
		m.fail(problemOf(err))
		return m.notBefore
	}
	if m.failures > 0 {
		m.log.Info("publishing again")
	}
	m.failures, m.races = 0, 0
	m.report()
	return next
}

func (m *mirror) work(ctx context.Context) (next time.Time, err error) {
	if err := m.catchUp(ctx); err != nil {
		return next, err
	}
	if len(m.folder.Refusals()) > 0 {
		return m.nextPoll(), nil
	}
	published, heldUntil, err := m.publishWindows(ctx)
	if err == nil && !published && heldUntil.IsZero() {
		published, err = m.publishRetry(ctx)
	}
	if err != nil {
		return next, err
	}
	nextDrift, err := m.drift.advance(time.Now())
	if err != nil {
		m.folder = nil // the cache may be damaged
		return next, err
	}
	if published {
		return time.Now(), nil
	}
	if heldUntil.IsZero() {
		m.renewCheckpoint()
		next = m.retries.rejectedDue
	}
	return earliest(next, heldUntil, nextDrift, m.nextPoll()), nil
}

func (m *mirror) nextPoll() time.Time {
	interval := m.lane.opts.PollInterval
	if m.folder != nil && (len(m.folder.Refusals()) > 0 || m.ledger.count > 0) {
		interval /= 6
	}
	return m.lane.confirmed.Add(interval)
}

// catchUp brings the folder to the branch's head, after settling any push whose answer was lost.
func (m *mirror) catchUp(ctx context.Context) (err error) {
	l := m.lane
	if err := l.use(m); err != nil {
		return err
	}
	if m.ledger == nil {
		if m.ledger, err = loadLedger(l.opts.Store, m.Key, m.Recipients); err != nil {
			return err
		}
	}
	if m.folder == nil || m.failures > 0 || !time.Now().Before(m.nextPoll()) {
		if err := l.fetch(ctx); err != nil {
			return err
		}
	}
	if err := m.resolveAttempts(ctx); err != nil {
		return err
	}
	if m.folder == nil && m.at == "" {
		m.resume()
	}
	if m.folder != nil && m.at == l.head.Commit {
		return nil
	}
	return m.readHead()
}

// readHead reads what differs between the folder and the head, or all if that is unknown.
func (m *mirror) readHead() (err error) {
	l, known := m.lane, m.folder
	m.folder = nil
	if m.tree, err = l.branch.Tree(l.head.Commit); err != nil {
		return err
	}
	from := m.at
	m.at = l.head.Commit
	if known != nil {
		// Without the old commit (the cache was rebuilt) the folder is read whole.
		if changed, err := l.branch.Changed(from, m.at); err == nil {
			affected, err := known.Refresh(m.tree, changed)
			if err != nil {
				return err
			}
			m.folder = known
			m.drift.suspect(affected...)
			return nil
		}
	}
	m.folder, err = folder.Open(m.tree, m.folderOptions())
	m.drift.suspectAll()
	return err
}

func (m *mirror) folderOptions() folder.Options {
	return folder.Options{Path: m.Path, Namespace: m.lane.opts.Namespace, Placement: m.placement(), AuthorPatches: m.AuthorPatches}
}

func (m *mirror) fail(problem *Problem) {
	wait := min(firstBackoff<<min(m.failures, 10), maxBackoff)
	m.notBefore = time.Now().Add(wait/2 + rand.N(wait/2))
	m.failures++
	m.lane.metrics.failures.WithLabelValues(m.Name, problem.Reason).Inc()
	m.log.Debug("cannot publish", "reason", problem.Reason, "error", problem.Message, "failures", m.failures)
	m.lane.board.update(m.Key, func(s *Status) {
		s.Problem = problem
		if m.ledger != nil && !s.Synced { // what was pushed or refused is known without the remote
			s.LastCommit, s.LastPush, s.Commits = m.ledger.history.LastCommit, m.ledger.history.LastPush, m.ledger.history.Recent
			s.Refusals, s.RefusalCount = m.ledger.listed(), m.ledger.count
		}
	})
}

// report posts the status after a turn without failure.
func (m *mirror) report() {
	status := Status{Synced: true, LastCommit: m.ledger.history.LastCommit, LastPush: m.ledger.history.LastPush, Commits: m.ledger.history.Recent}
	if refusals := m.folder.Refusals(); len(refusals) > 0 {
		var causes []string
		for _, refusal := range refusals[:min(len(refusals), listLimit)] {
			causes = append(causes, refusal.Error())
		}
		status.PathProblem = &Problem{Reason: "FolderRefused", Message: strings.Join(causes, "; "), Stalled: true}
	}
	files := m.folder.Problems()
	status.RefusalCount = m.ledger.count + len(files)
	status.Refusals = append(status.Refusals, m.ledger.listed()...)
	for _, file := range files[:min(len(files), listLimit-len(status.Refusals))] {
		status.Refusals = append(status.Refusals, Refusal{Code: file.Code, File: file.File, Line: file.Line, Message: file.Message})
	}
	status.Drift, status.DriftCount = m.drift.listed, m.drift.lasting

	m.lane.metrics.refusals.WithLabelValues(m.Name).Set(float64(status.RefusalCount))
	m.lane.metrics.drift.WithLabelValues(m.Name).Set(float64(status.DriftCount))
	m.lane.board.update(m.Key, func(s *Status) { *s = status })
}
