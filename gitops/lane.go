package gitops

import (
	"context"
	"time"

	"github.com/reverser/reverser/gitops/internal/remote"
	"github.com/reverser/reverser/store"
)

type laneKey struct{ repository, branch string }

// lane writes one branch of one repository. Its targets take turns, each with its
// own credentials and back-off. One goroutine owns the lane and all under it.
type lane struct {
	*Writer
	name    string // the branch's
	mirrors []*mirror

	branch *remote.Branch
	head   remote.Head
	// confirmed is when head was last known to be the remote's, or zero if it is in doubt.
	confirmed time.Time
}

func newLane(w *Writer, branch string, targets []Target) *lane {
	l := &lane{Writer: w, name: branch}
	for _, target := range targets {
		settings, err := target.compile()
		if err != nil {
			w.board.update(target.Key, func(s *Status) { s.Problem = invalidSettings(err) })
			continue
		}
		l.mirrors = append(l.mirrors, newMirror(l, settings))
	}
	return l
}

func (l *lane) run(ctx context.Context) {
	wake, inquiries := make(chan struct{}, 1), make(chan inquiry)
	for _, m := range l.mirrors {
		l.metrics.start(m.Name)
		defer l.board.openDesk(m.Key, inquiries)()
		defer store.Outbox.Notify(l.opts.Store, m.Key, wake)()
		defer store.Touched.Notify(l.opts.Store, m.Key, wake)()
		defer store.Schemas.Notify(l.opts.Store, store.Shared, m.schemas.outdated)()
	}
	hurried := l.board.hurried
	for ctx.Err() == nil {
		next := time.Now().Add(l.opts.PollInterval)
		for _, m := range l.mirrors {
			next = earliest(next, m.turn(ctx))
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case q := <-inquiries:
			q.answer <- l.answer(q)
		case <-time.After(time.Until(next)):
		case <-hurried:
			hurried = nil
		}
	}
}

// earliest returns the first of the times that are set.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

func (l *lane) close(keepCache bool) {
	switch {
	case l.branch == nil:
	case keepCache:
		l.branch.Close()
	default:
		l.branch.Discard()
	}
}

// use opens the cache if need be, and has the next calls made with a target's credentials.
func (l *lane) use(m *mirror) (err error) {
	if m.creds == nil {
		if m.creds, err = m.Remote.credentials(); err != nil {
			return err
		}
	}
	if l.branch == nil {
		if l.branch, err = remote.Open(remote.Options{URL: m.Remote.URL, Branch: l.name, CacheDir: l.opts.CacheDir}); err != nil {
			return err
		}
	}
	l.branch.SetAccess(m.Remote.URL, m.creds)
	return nil
}

// fetch learns where the branch is. A dry run asks once, and goes on from its own commits.
func (l *lane) fetch(ctx context.Context) error {
	if l.opts.DryRun == nil || l.confirmed.IsZero() {
		head, err := l.branch.Fetch(ctx)
		if err != nil {
			l.confirmed = time.Time{}
			return err
		}
		l.head = head
	}
	l.confirmed = time.Now()
	return nil
}

// push moves the branch from head to tip.
func (l *lane) push(ctx context.Context, tip string) error {
	if l.opts.DryRun == nil {
		if err := l.branch.Push(ctx, l.head, tip); err != nil {
			l.confirmed = time.Time{}
			return err
		}
	}
	l.head, l.confirmed = remote.Head{Commit: tip, Exists: true}, time.Now()
	return nil
}
