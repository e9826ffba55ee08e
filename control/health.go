package control

import (
	"context"
	"errors"
	"time"

	"github.com/reverser/reverser/control/internal/plan"
	"github.com/reverser/reverser/store"
)

// damageGap is the least time between two new stores. A disk that damages them
// faster ends the process, so that it does not fill up with files set aside.
const damageGap = 10 * time.Minute

// Run runs an appliance until ctx ends, and then pushes what it can within half a
// minute. It fails on a mistake at the start, and under Once on anything that keeps
// work from Git. An outage does not stop it. When its store turns out to be damaged,
// it starts over with a new one.
func Run(ctx context.Context, opts Options) error {
	var damaged time.Time
	for {
		err := runOnOneStore(ctx, opts)
		if !errors.Is(err, store.ErrDamaged) || ctx.Err() != nil || time.Since(damaged) < damageGap {
			return err
		}
		damaged = time.Now()
	}
}

// awaitDamage is a part that fails with the store.
func (a *appliance) awaitDamage(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-a.store.Damaged():
		return a.store.Damage()
	}
}

// outboxHead is the window that a target's writer has to push next, and since when.
type outboxHead struct {
	position uint64
	since    time.Time
}

// observeHealth finds the stuck work that no part complains of.
func (l *loop) observeHealth(now time.Time) {
	trouble, losses := l.store.Trouble(), l.store.Losses()
	suspect := trouble != nil
	for _, o := range l.observed {
		// The Git cache may be the first to meet a full disk, and needs the store to give up its reserve.
		suspect = suspect || o.Write.Problem != nil
	}
	if suspect {
		trouble = l.store.Probe()
	}
	if trouble != nil || len(losses) > 0 {
		l.passAgainAt(now.Add(storeRetry))
	}
	heads := map[string]outboxHead{}
	for _, t := range l.plan.Targets {
		o, observed := l.observed[t.Key]
		if !observed {
			continue
		}
		o.StoreTrouble, o.Losses = trouble, losses
		if head := l.outboxHead(t, now); head.position > 0 {
			heads[t.Key] = head
			due := head.since.Add(t.Writer.MinInterval + plan.PushPatience)
			if o.Overdue = !now.Before(due); !o.Overdue {
				l.passAgainAt(due)
			}
		}
		l.observed[t.Key] = o
	}
	l.outboxHeads = heads
}

func (l *loop) outboxHead(t *plan.Target, now time.Time) outboxHead {
	head := outboxHead{since: now}
	if t.Writer == nil || t.Writer.Suspend {
		return head
	}
	// observeWriter reports a store that cannot be read.
	_ = l.store.View(func(tx *store.Tx) error {
		head.position = store.Outbox.First(tx, t.Key)
		return nil
	})
	if before := l.outboxHeads[t.Key]; before.position == head.position {
		return before
	}
	return head
}
