package windows

import (
	"encoding/binary"
	"encoding/hex"
	"time"

	"github.com/reverser/reverser/internal/failpoint"
	"github.com/reverser/reverser/store"
)

// batch bounds each kind of work in one transaction, and with it memory and the time that others wait.
// Each record may lie on a page of its own, which then takes about 10 KiB until the commit.
const batch = 1024

// shared is the engine's own record in the Shared scope.
const shared store.Table[sharedRecord] = "windows/shared"

// recordKey is the key of a table that has only one record.
const recordKey = "record"

type sharedRecord struct {
	// Alive is the time of the last transaction.
	Alive time.Time `json:"alive"`
	Audit gauge     `json:"audit"`
}

// memory is the part of the store that every step needs. It holds nothing that
// cannot be read again, so a transaction that fails or is repeated just drops it.
type memory struct {
	audit   gauge
	targets map[string]*target
	// saves are the unfinished ones, in order of receipt. lapsed gave up a moment ago.
	saves, lapsed []*save
	tidied        time.Time
}

// plan says when the next step is needed.
type plan struct {
	more bool
	// at is zero when only new input can make work.
	at        time.Time
	savesWait bool
}

// step is one attempt at a transaction. The first error of the store sticks:
// reads then find nothing, and the attempt is rolled back.
type step struct {
	*memory
	opts    *Options
	started time.Time
	outage  time.Duration
	wanted  []Target

	tx   *store.Tx
	now  time.Time
	err  error
	next plan
	// report is acted on only once the transaction is on disk.
	report report
}

// transact runs work in one store transaction, and then publishes what it did.
func (e *Engine) transact(work func(*step)) (plan, error) {
	e.work.Lock()
	var s *step
	err := e.opts.Store.Update(func(tx *store.Tx) error {
		s = &step{memory: e.memory, opts: &e.opts, started: e.started, wanted: e.targets, tx: tx, now: e.now()}
		e.memory = nil
		if s.memory == nil {
			record := s.recall()
			if e.outage == nil && s.err == nil {
				e.outage = new(time.Duration)
				if !record.Alive.IsZero() {
					*e.outage = max(e.started.Sub(record.Alive), time.Nanosecond)
				}
			}
		}
		if s.err != nil {
			return s.err
		}
		s.outage = *e.outage
		s.recallTargets()
		work(s)
		for _, t := range s.targets {
			t.persist(s)
		}
		put(s, shared, store.Shared, recordKey, sharedRecord{Alive: s.now, Audit: s.audit})
		s.crashAt(failpoint.AuthorFound, failpoint.WindowClosing)
		return s.err
	})
	var changed bool
	var next plan
	if err == nil {
		s.crashAt(failpoint.AuthorStored, failpoint.WindowClosed)
		e.memory, next = s.memory, s.next
		e.metrics.record(s)
		changed = e.board.publish(s)
	}
	e.work.Unlock()
	if err == nil {
		s.report.log(e.opts.Logger)
	}
	if changed && e.opts.OnChange != nil {
		e.opts.OnChange()
	}
	return next, err
}

func (s *step) crashAt(attributed, closed failpoint.Point) {
	failpoint.CrashIf(len(s.report.verdicts) > 0, attributed)
	failpoint.CrashIf(s.report.closed > 0, closed)
}

func (e *Engine) advance(flush bool) (plan, error) {
	return e.transact(func(s *step) { s.advance(flush) })
}

// advance does all that is due, up to a batch of each kind.
func (s *step) advance(flush bool) {
	if s.wanted == nil {
		return // facts stay queued until the changes that wait for them can be woken
	}
	news := s.takeFacts()
	// No verdict is safe while a rival may still be in the queue.
	factsBehind := s.next.more
	for _, wanted := range s.wanted {
		t := s.targets[wanted.Key]
		t.behind = factsBehind
		s.takeOutcomes(t)
		if factsBehind {
			s.postpone(t, news)
		} else {
			s.attribute(t, news)
		}
	}
	// Saves come before the timers, so that a window that closes at once still carries its message.
	s.serveSaves()
	for _, t := range s.targets {
		s.closeWindows(t, flush)
	}
	if s.report.closed > 0 {
		s.serveSaves()
	}
	for _, t := range s.targets {
		s.planWindows(t)
	}
	s.tidy()
}

func (s *step) recall() sharedRecord {
	record, _ := get(s, shared, store.Shared, recordKey)
	s.memory = &memory{audit: record.Audit, targets: map[string]*target{}}
	s.recallSaves()
	return record
}

// wakeAt asks for a step at a time.
func (s *step) wakeAt(t time.Time) {
	if s.next.at.IsZero() || t.Before(s.next.at) {
		s.next.at = t
	}
}

// reached says whether a time has come, and otherwise asks for a step then.
func (s *step) reached(t time.Time) bool {
	if t.After(s.now) {
		s.wakeAt(t)
		return false
	}
	return true
}

func (s *step) check(err error) {
	if s.err == nil {
		s.err = err
	}
}

func get[T any](s *step, table store.Table[T], scope, key string) (record T, found bool) {
	if s.err == nil {
		record, found, s.err = table.Get(s.tx, scope, key)
	}
	return record, found
}

func put[T any](s *step, table store.Table[T], scope, key string, record T) {
	s.check(table.Put(s.tx, scope, key, record))
}

func remove[T any](s *step, table store.Table[T], scope, key string) {
	s.check(table.Delete(s.tx, scope, key))
}

func scan[T any](s *step, table store.Table[T], scope string, r store.Range, visit func(string, T) bool) {
	if s.err == nil {
		s.check(table.Scan(s.tx, scope, r, visit))
	}
}

func first[T any](s *step, table store.Table[T], scope string, r store.Range) (record T, found bool) {
	scan(s, table, scope, r, func(_ string, r T) bool {
		record, found = r, true
		return false
	})
	return record, found
}

// drain takes records from the front of a queue, up to a batch, while they are wanted.
func drain[T any](s *step, queue store.Queue[T], scope string, wanted func(T) bool) []T {
	var positions []uint64
	var records []T
	s.check(queue.Scan(s.tx, scope, 0, func(position uint64, record T) bool {
		if len(records) == batch {
			s.next.more = true
			return false
		}
		if wanted != nil && !wanted(record) {
			return false
		}
		positions, records = append(positions, position), append(records, record)
		return true
	}))
	for _, position := range positions {
		s.check(queue.Delete(s.tx, scope, position))
	}
	return records
}

// Keys are text, because some are kept inside JSON records.
const (
	// end closes a part of a key. No name contains it.
	end = "\x00"
	// maxKeyPart is far above any real name, and keeps a key within what the store takes.
	maxKeyPart = 1024
	numberSize = 16
)

func numberKey(n uint64) string {
	return hex.EncodeToString(binary.BigEndian.AppendUint64(make([]byte, 0, 8), n))
}

func timeKey(t time.Time) string {
	return numberKey(uint64(max(t.UnixMicro(), 0)))
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
