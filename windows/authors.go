package windows

import (
	"strings"
	"time"

	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/windows/internal/evidence"
)

// The changes that wait for an author, per target.
const (
	// waiting is keyed by object and position, so that each object's changes form a line.
	// Only the first of a line is judged.
	waiting store.Table[change] = "windows/waiting"
	// waitingSince has the time at which each was seen, by position.
	waitingSince store.Table[time.Time] = "windows/waiting-since"
	// waitingDue has the object of each line, by the time at which to judge it again.
	waitingDue store.Table[string] = "windows/waiting-due"
	// waitingNameless marks, by object, the lines that a fact without a name could settle.
	waitingNameless store.Table[bool] = "windows/waiting-nameless"
)

// What an API server does with a batch that it could not deliver.
const (
	// retryPeriod covers all its attempts. After lossyOutage, it has dropped some batches.
	retryPeriod = 100 * time.Second
	lossyOutage = 90 * time.Second
)

// retryPause is the longest that a batch of some age can be from its next attempt.
// The attempts come at about 0, 11, 29, 55 and 93 s.
func retryPause(age time.Duration) time.Duration {
	switch {
	case age < 10*time.Second:
		return 12 * time.Second
	case age < 25*time.Second:
		return 19 * time.Second
	case age < 48*time.Second:
		return 28 * time.Second
	default:
		return 41 * time.Second
	}
}

const (
	// maxFollowers bounds the look at an object's next changes.
	maxFollowers = 8
	// journalDelay is the longest that the watcher holds a change back. One that is
	// taken in later than that has spent the time in the journal.
	journalDelay = 2 * time.Second
	// tick lets the changes of a burst come due together, and share a transaction.
	tick = 10 * time.Millisecond
)

// change is a journalled change on its way to a window.
type change struct {
	evidence.Change
	Position uint64 `json:"position"`
	Bytes    int    `json:"bytes,omitempty"`
	// Journalled is when the grace starts.
	Journalled time.Time `json:"journalled"`
	// Outage is set on a change that may have happened while the appliance was down, to how long that was.
	Outage time.Duration `json:"outage,omitempty"`
	// Due is the change's entry in waitingDue, once it is the first of its line.
	Due time.Time `json:"due,omitzero"`
}

func (c change) key() string    { return c.Object.Key() + end + numberKey(c.Position) }
func (c change) dueKey() string { return timeKey(c.Due) + numberKey(c.Position) }

// attribute takes in a target's new changes, and judges those that have news or are due.
func (s *step) attribute(t *target, news []string) {
	t.budget = 2 * batch
	objects := s.takeJournal(t)
	if t.Waiting > 0 {
		objects = append(objects, s.concerned(t, news)...)
		now := timeKey(s.now)
		due := 0
		scan(s, waitingDue, t.Key, store.Range{}, func(key, object string) bool {
			if due++; key[:numberSize] > now || due > batch {
				return false
			}
			objects = append(objects, object)
			return true
		})
	}
	judged := map[string]bool{}
	for _, object := range objects {
		if !judged[object] {
			judged[object] = true
			s.judgeLine(t, object)
		}
	}
	if object, found := first(s, waitingDue, t.Key, store.Range{}); found {
		c, _ := s.head(t, object)
		s.wakeAt(c.Due)
	}
}

// postpone has the lines that got news judged in a later step.
func (s *step) postpone(t *target, news []string) {
	for _, object := range s.concerned(t, news) {
		if c, found := s.head(t, object); found && c.Due.After(s.now) {
			s.schedule(t, c, s.now)
		}
	}
}

// concerned returns the objects whose waiting changes the news may settle.
func (s *step) concerned(t *target, news []string) (objects []string) {
	for _, object := range news {
		if !strings.HasSuffix(object, "/") {
			objects = append(objects, object)
			continue
		}
		waitingNameless.Keys(s.tx, t.Key, store.Range{Prefix: object}, func(object string) bool {
			objects = append(objects, object)
			return true
		})
	}
	return objects
}

// takeJournal places the new changes that need not wait, and returns the objects of new lines.
func (s *step) takeJournal(t *target) (objects []string) {
	var changes []change
	s.check(store.Journal.Scan(s.tx, t.Key, t.Cursor, func(position uint64, j store.Change) bool {
		if len(changes) == batch {
			s.next.more, t.behind = true, true
			return false
		}
		changes = append(changes, change{
			Change: evidence.ChangeOf(j), Position: position, Bytes: len(j.Before) + len(j.After) + len(j.Encrypted),
			Journalled: earliest(s.now, j.Seen.Add(journalDelay)),
		})
		return true
	}))
	for _, c := range changes {
		t.Cursor = c.Position
		s.noteOrigin(t, &c)
		object := c.Object.Key()
		if !s.waits(t, object) {
			if v := s.judge(t, c, nil); v.Proven || !s.needsAuthor(c) {
				s.settle(t, c, v)
				continue
			}
			objects = append(objects, object)
		}
		t.Waiting++
		put(s, waiting, t.Key, c.key(), c)
		put(s, waitingSince, t.Key, numberKey(c.Position), c.Seen)
	}
	return objects
}

// noteOrigin tells the replay that follows a start from later ones, during which audit was heard.
func (s *step) noteOrigin(t *target, c *change) {
	switch kind := c.Object.Type.Key(); {
	case c.Origin == store.Watched && !c.Seen.Before(s.started):
		t.current[kind] = true
	case c.Origin == store.Replayed:
		s.audit.Replay = latest(s.audit.Replay, c.Seen)
		if !t.current[kind] && c.Seen.Before(s.started.Add(retryPeriod)) {
			c.Outage = s.outage
		}
	}
}

func (s *step) needsAuthor(c change) bool { return s.opts.Attribution && !c.Origin.Sync() }

func (s *step) waits(t *target, object string) (found bool) {
	if t.Waiting > 0 {
		waiting.Keys(s.tx, t.Key, store.Range{Prefix: object + end}, func(string) bool {
			found = true
			return false
		})
	}
	return found
}

func (s *step) head(t *target, object string) (change, bool) {
	if t.Waiting == 0 {
		return change{}, false
	}
	return first(s, waiting, t.Key, store.Range{Prefix: object + end})
}

// waitingBy says whether a change that was seen by a time still waits for its author.
func (s *step) waitingBy(t *target, deadline time.Time) (found bool) {
	// Positions follow the times only roughly, since each type has its own watch.
	const disorder = 64
	looked := 0
	scan(s, waitingSince, t.Key, store.Range{}, func(_ string, seen time.Time) bool {
		looked++
		found = !seen.After(deadline)
		return !found && looked < disorder
	})
	return found
}

// judgeLine settles an object's waiting changes in order, until one must wait on.
func (s *step) judgeLine(t *target, object string) {
	for {
		c, found := s.head(t, object)
		if !found {
			return
		}
		if t.budget == 0 {
			s.next.more, t.behind = true, true
			s.schedule(t, c, s.now)
			return
		}
		t.budget--
		v := s.judge(t, c, s.followers(t, c))
		if due := s.due(c, v); due.After(s.now) {
			s.schedule(t, c, due)
			return
		}
		if s.cutShort(c, v) {
			v = v.Withdrawn()
		}
		t.Waiting--
		remove(s, waiting, t.Key, c.key())
		remove(s, waitingSince, t.Key, numberKey(c.Position))
		remove(s, waitingDue, t.Key, c.dueKey())
		remove(s, waitingNameless, t.Key, object)
		s.settle(t, c, v)
	}
}

func (s *step) schedule(t *target, c change, due time.Time) {
	if due.After(s.now) {
		due = due.Add(tick - 1)
	}
	if due = due.Truncate(tick); due.Equal(c.Due) {
		return
	}
	if c.Due.IsZero() && (c.Op == store.Delete || c.GenerateName != "") {
		put(s, waitingNameless, t.Key, c.Object.Key(), true)
	}
	remove(s, waitingDue, t.Key, c.dueKey())
	c.Due = due
	put(s, waitingDue, t.Key, c.dueKey(), c.Object.Key())
	put(s, waiting, t.Key, c.key(), c)
}

func (s *step) followers(t *target, c change) (seen []time.Time) {
	r := store.Range{Prefix: c.Object.Key() + end, From: c.key() + end}
	scan(s, waiting, t.Key, r, func(_ string, next change) bool {
		if next.Op != store.Update || next.Origin != store.Watched {
			return false
		}
		seen = append(seen, next.Seen)
		return len(seen) < maxFollowers
	})
	return seen
}

func (s *step) judge(t *target, c change, followers []time.Time) evidence.Verdict {
	if !s.opts.Attribution {
		return evidence.Verdict{}
	}
	if c.Origin.Sync() {
		return evidence.Verdict{Trail: evidence.Trail{Blind: c.Seen}}
	}
	previous, _ := first(s, ledger, t.Key, store.Range{Prefix: c.Object.Key() + end})
	k := evidence.Case{
		Change: c.Change, Trail: previous.Trail, Followers: followers, Clock: s.clock(),
		// The writer's fact may be among the dropped, and a later no-op's among the retried.
		Incomplete: c.Outage > lossyOutage,
	}
	s.gather(&k)
	return evidence.Judge(k)
}

// carried says whether a change's fact may have been sent while the appliance was down.
func (s *step) carried(c change) bool {
	return c.Outage > 0 || s.outage > 0 && c.Seen.Before(s.started)
}

// due is when a verdict becomes final, unless more facts come first.
func (s *step) due(c change, v evidence.Verdict) time.Time {
	if v.Proven || !s.needsAuthor(c) {
		return s.now
	}
	grace := c.Journalled.Add(s.opts.Grace)
	limit := grace
	if s.carried(c) {
		limit = latest(grace, s.started.Add(retryPeriod))
	}
	switch {
	case v.Author != nil:
		return earliest(s.rivalsIn(c), limit)
	case v.Heard:
		return earliest(latest(grace, s.rivalsIn(c)), limit)
	default:
		return limit
	}
}

// rivalsIn is when the facts of all who could have made a change should be there.
func (s *step) rivalsIn(c change) time.Time {
	usual := c.Seen.Add(s.rivalWait())
	if !s.carried(c) {
		return usual
	}
	// A no-op's batch can get through while the writer's is between two attempts.
	age := c.Outage + max(0, s.started.Sub(c.Seen))
	return latest(usual, s.started.Add(retryPause(age)))
}

// cutShort says whether the grace ended too soon to trust a verdict that is not proven.
func (s *step) cutShort(c change, v evidence.Verdict) bool {
	return !v.Proven && c.Seen.Add(s.lag()).After(s.now) && (v.ByTime || s.lateByHabit())
}

// settle makes a verdict final, and puts the change into a window.
func (s *step) settle(t *target, c change, v evidence.Verdict) {
	who := owner{Sync: c.Origin.Sync()}
	m := member{Position: c.Position, Object: c.Object.Key(), Seen: c.Seen, When: c.Seen, Bytes: c.Bytes}
	if s.needsAuthor(c) {
		if who.Unresolved = v.Author == nil; who.Unresolved {
			m.Doubt = s.doubt(c, v)
		} else {
			who.Actor, m.Evidence = v.Author.Actor, v.Kind
			if v.Proven {
				s.calibrate(c.Change, *v.Author)
			}
			if c.Origin == store.Replayed {
				m.When = earliest(v.Author.Ended, c.Seen)
			}
		}
		s.report.verdicts = append(s.report.verdicts, verdict{target: t.Key, kind: c.Object.Type.Key(), evidence: m.Evidence})
	}
	w, opened := t.place(s, who, m)
	if c.Op != store.Sweep {
		put(s, ledger, t.Key, m.ledgerKey(), entry{
			Position: c.Position, Window: w.Number, Owner: who.identity(), Op: c.Op, Seen: c.Seen,
			UID: c.UID, Version: c.Version, PreviousVersion: c.PreviousVersion, Trail: v.Trail,
		})
		s.noteMissed(t, c, who, opened)
	}
}
