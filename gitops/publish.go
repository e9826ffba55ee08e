package gitops

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/reverser/reverser/gitops/internal/remote"
	"github.com/reverser/reverser/internal/failpoint"
	"github.com/reverser/reverser/store"
)

const (
	// A push takes at most batchWindows, and no further window once it has batchChanges.
	batchWindows = 500
	batchChanges = 2000
	// attemptLife is how long a push without an answer is believed able to land.
	attemptLife = 10 * time.Minute
)

// branchRule matches how hosts reject a push for where it goes, whatever it holds.
// Parking windows would not help then, so they wait in the outbox as they are.
var branchRule = regexp.MustCompile(`(?i)protected|pull request|merge request|not allowed to push|permission|not permitted|` +
	`read-only|archived|checked.out|signed commits|verified signature|quota|GH006|TF402455|TF401027`)

type queuedWindow struct {
	position uint64
	store.Window
}

// publishWindows pushes the next closed windows, or says until when they are held back.
func (m *mirror) publishWindows(ctx context.Context) (published bool, heldUntil time.Time, err error) {
	windows, err := m.nextWindows()
	if err != nil || len(windows) == 0 {
		return false, heldUntil, err
	}
	if heldUntil, err = m.throttle(); err != nil || !heldUntil.IsZero() {
		return false, heldUntil, err
	}
	if m.MinInterval > 0 {
		// The save that ended the wait may have come since the windows were read.
		if windows, err = m.nextWindows(); err != nil {
			return false, heldUntil, err
		}
	}
	fill := func(b *batch) error { return b.addWindows(windows) }
	rejected, err := m.publish(ctx, nil, fill)
	switch {
	case err != nil:
		return false, heldUntil, err
	case rejected != nil && len(windows) > 1:
		m.singly = len(windows)
		return true, heldUntil, nil
	case rejected != nil:
		if windows[0].Sync {
			if err := m.sift(ctx, windows[0]); err != nil {
				return false, heldUntil, err
			}
		}
		_, err = m.publish(ctx, rejected, fill)
		m.retries.rejected(time.Now())
	}
	m.singly = max(m.singly-1, 0)
	return true, heldUntil, err
}

func (m *mirror) nextWindows() (windows []queuedWindow, err error) {
	changes := 0
	err = m.lane.opts.Store.View(func(tx *store.Tx) error {
		return store.Outbox.Scan(tx, m.Key, 0, func(position uint64, w store.Window) bool {
			windows = append(windows, queuedWindow{position, w})
			changes += len(w.Changes)
			return m.singly == 0 && len(windows) < batchWindows && changes < batchChanges
		})
	})
	return windows, err
}

// throttle returns the end of the target's MinInterval, if a push has to wait for that.
func (m *mirror) throttle() (time.Time, error) {
	until := m.ledger.history.LastPush.Add(m.MinInterval)
	select {
	case <-m.lane.board.hurried:
		return time.Time{}, nil
	default:
	}
	if m.MinInterval == 0 || m.singly > 0 || !time.Now().Before(until) {
		return time.Time{}, nil
	}
	err := m.lane.opts.Store.View(func(tx *store.Tx) error {
		return store.Outbox.Scan(tx, m.Key, m.unsaved, func(position uint64, w store.Window) bool {
			if w.Saved {
				until = time.Time{}
			} else {
				m.unsaved = position
			}
			return !w.Saved
		})
	})
	return until, err
}

// publish builds a batch on the head and gets it to the remote. It returns the
// cause if the remote rejects the content. With park set, the batch writes nothing
// and keeps each of its edits as a refusal for that cause.
func (m *mirror) publish(ctx context.Context, park *cause, fill func(*batch) error) (rejected *cause, err error) {
	if m.at != m.lane.head.Commit {
		if err := m.readHead(); err != nil {
			return nil, err
		}
	}
	b := newBatch(m, park)
	if err := fill(b); err != nil {
		m.folder = nil // it may hold half a window
		return nil, err
	}
	if b.Commits == 0 {
		// No compare-and-swap will show that Git really agrees, so look.
		if err := m.lane.fetch(ctx); err != nil {
			return nil, err
		}
		if m.lane.head.Commit != b.Base {
			return nil, remote.ErrMoved
		}
	} else if rejected, err = m.push(ctx, b.attempt); rejected != nil || err != nil {
		return rejected, err
	}
	if err := m.settle(b.attempt); err != nil {
		return nil, err
	}
	return nil, b.announce()
}

func (m *mirror) push(ctx context.Context, a attempt) (rejected *cause, err error) {
	// Commits of the same second can repeat a tip whose first push may still land.
	_, repeated := m.ledger.attempts[a.Tip]
	failpoint.Crash(failpoint.CommitsBuilt)
	if err := m.ledger.begin(a); err != nil {
		return nil, err
	}
	failpoint.Crash(failpoint.AttemptStored)
	err = m.lane.push(ctx, a.Tip)
	failpoint.CrashIf(err == nil, failpoint.PushAccepted)
	refusal, isRefusal := errors.AsType[*remote.RejectedError](err)
	_, isDenial := errors.AsType[*remote.AccessError](err)
	result := "failed"
	switch {
	case err == nil:
		result = "accepted"
	case errors.Is(err, remote.ErrMoved):
		result = "moved"
	case isRefusal || isDenial:
		result = "rejected"
	}
	m.lane.metrics.pushes.WithLabelValues(m.Name, result).Inc()
	if (result == "moved" || result == "rejected") && !repeated {
		if err := m.ledger.abandon(a); err != nil {
			return nil, err
		}
	}
	if isRefusal && !branchRule.MatchString(refusal.Words) {
		return &cause{Code: codeRejected, Message: refusal.Error()}, nil
	}
	return nil, err
}

// resolveAttempts finds out what became of pushes that got no answer.
func (m *mirror) resolveAttempts(ctx context.Context) error {
	for _, a := range m.ledger.attempts {
		if m.lane.head.Commit == a.Base && time.Since(a.Made) < attemptLife {
			continue
		}
		landed := m.lane.head.Commit == a.Tip
		if !landed && m.lane.head.Commit != a.Base {
			var err error
			if landed, err = m.lane.branch.Landed(ctx, a.Base, a.Tip); err != nil {
				return err
			}
		}
		if landed {
			m.log.Info("a push whose answer was lost has landed", "commit", a.Tip)
			return m.settle(a)
		}
		if err := m.ledger.abandon(a); err != nil {
			return err
		}
	}
	return nil
}

func (m *mirror) settle(a attempt) error {
	if err := m.ledger.settle(a); err != nil {
		return err
	}
	failpoint.CrashIf(a.Commits > 0, failpoint.JournalTrimmed)
	m.lane.metrics.commits.WithLabelValues(m.Name).Add(float64(a.Commits))
	if m.retries.triedAt == a.Base {
		m.retries.triedAt = a.Tip // the target's own commits fix nothing that was refused
	}
	return nil
}
