package windows

import (
	"time"

	"github.com/reverser/reverser/store"
)

const (
	// Expired records go along with other work, at most this often.
	tidyInterval = 10 * time.Second
	// finishedSaveTTL outlasts the day for which finished CommitRequests stay in the cluster.
	finishedSaveTTL = 48 * time.Hour
	// longestGap is how long facts are kept for a watch that is not caught up.
	longestGap = time.Hour
)

func (s *step) tidy() {
	if s.next.more || s.now.Sub(s.tidied).Abs() < tidyInterval {
		return
	}
	s.expireFacts()
	for _, t := range s.targets {
		s.expireLedger(t)
	}
	s.expireSaves()
	if !s.next.more {
		s.tidied = s.now
	}
}

// expireFacts keeps facts for their TTL, counted back from the oldest change that may still need one.
func (s *step) expireFacts() {
	if s.outage > 0 && s.now.Before(s.started.Add(retryPeriod)) {
		return
	}
	needed := s.now
	for _, t := range s.targets {
		if seen, found := first(s, waitingSince, t.Key, store.Range{}); found {
			needed = earliest(needed, seen)
		}
		if !t.unsteady.IsZero() {
			needed = earliest(needed, latest(t.unsteady, s.now.Add(-longestGap)))
		}
	}
	if s.audit.Replay.After(needed.Add(-s.opts.Grace)) {
		// A replayed change can be far older than the time at which it was seen.
		needed = needed.Add(-longestGap)
	}
	room := batch
	expired := func(b factBatch) bool {
		if !b.Received.Before(needed.Add(-s.opts.FactTTL)) {
			return false
		}
		s.next.more = s.next.more || room <= 0
		wanted := room > 0
		room -= len(b.Keys)
		return wanted
	}
	for _, b := range drain(s, factBatches, store.Shared, expired) {
		for _, key := range b.Keys {
			remove(s, facts, store.Shared, key)
		}
	}
}

func (s *step) expireLedger(t *target) {
	horizon := s.now.Add(-max(s.opts.FactTTL, maxTimer))
	room := batch
	// A large window, such as a first sync, goes in parts and stays in the queue until the last.
	emptied := func(w endedWindow) bool {
		if !w.At.Before(horizon) {
			return false
		}
		var gone []member
		whole := true
		scan(s, members, t.Key, store.Range{Prefix: numberKey(w.Number)}, func(_ string, m member) bool {
			if whole = len(gone) < room; whole {
				gone = append(gone, m)
			}
			return whole
		})
		for _, m := range gone {
			remove(s, members, t.Key, memberKey(w.Number, m.Position))
			remove(s, ledger, t.Key, m.ledgerKey())
		}
		room, s.next.more = room-len(gone), s.next.more || !whole
		return whole
	}
	for _, w := range drain(s, endedWindows, t.Key, emptied) {
		remove(s, closedWindows, t.Key, numberKey(w.Number))
	}
}

func (s *step) expireSaves() {
	var old []string
	horizon := timeKey(s.now.Add(-finishedSaveTTL))
	finishedSaves.Keys(s.tx, store.Shared, store.Range{}, func(key string) bool {
		if key[:numberSize] < horizon {
			old = append(old, key[numberSize:])
		}
		return key[:numberSize] < horizon && len(old) < batch
	})
	for _, id := range old {
		s.forget(id)
	}
}
