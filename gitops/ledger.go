package gitops

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

// The writer's own tables, per target.
const (
	notesTable    store.Table[note]    = "gitops/notes"    // under Ref.Key
	attemptsTable store.Table[attempt] = "gitops/attempts" // under the tip
	historyTable  store.Table[history] = "gitops/history"  // under historyKey

	historyKey = "target"
)

// note is what Git still owes an object.
type note struct {
	Object  store.Ref `json:"object"`
	Refused []refused `json:"refused,omitempty"`
	// Held is why the document stays although the object is gone.
	Held string `json:"held,omitempty"`
}

func (n note) empty() bool { return len(n.Refused) == 0 && n.Held == "" }

// refused is an edit that waits for Git to change.
type refused struct {
	// Whole is set when a whole object, or its removal, was refused.
	Whole *store.Change `json:"whole,omitempty"`
	// Field, Before and After are set otherwise.
	Field  string          `json:"field,omitempty"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	// Window gives the edit its author and message when it lands.
	Window store.Window `json:"window"`
	Cause  cause        `json:"cause"`
}

type cause struct {
	Code    string `json:"code"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

// edit returns a refused field as it was to be written.
func (r refused) edit() (edit object.Edit, err error) {
	var errPath, errBefore, errAfter error
	edit.Path, errPath = object.ParsePath(r.Field)
	edit.Before, errBefore = object.DecodeValue(r.Before)
	edit.After, errAfter = object.DecodeValue(r.After)
	return edit, errors.Join(errPath, errBefore, errAfter)
}

// attempt is a push, stored before it is sent. If the remote turns out to have its
// tip, the rest is all that is needed to finish the work without doing it twice.
type attempt struct {
	Base    string    `json:"base"`
	Tip     string    `json:"tip"`
	Made    time.Time `json:"made"`
	Commits int       `json:"commits"`
	Results []result  `json:"results,omitempty"`
	// Log describes the commits, in their order.
	Log []loggedCommit `json:"log,omitempty"`
	// Retried are the further outcomes of windows that had been refused.
	Retried []store.Outcome `json:"retried,omitempty"`
	// Notes replace the stored ones. An empty note deletes.
	Notes map[string]note `json:"notes,omitempty"`
}

type result struct {
	// Position is the window's place in the outbox.
	Position uint64        `json:"position"`
	Outcome  store.Outcome `json:"outcome"`
}

type history struct {
	LastCommit string    `json:"lastCommit,omitempty"`
	LastPush   time.Time `json:"lastPush,omitzero"`
	// Recent has the last few commits, newest first.
	Recent []Commit `json:"recent,omitempty"`
	// Recipients are all that the target has ever encrypted to.
	Recipients []string `json:"recipients,omitempty"`
}

// ledger is a target's stored state, and the only code that changes it.
type ledger struct {
	store *store.Store
	scope string

	notes    map[string]note
	attempts map[string]attempt
	history  history
	// count is the number of refused edits, and list the first few; nil when outdated.
	count int
	list  []Refusal
}

func loadLedger(s *store.Store, scope string, recipients []string) (*ledger, error) {
	l := &ledger{store: s, scope: scope, notes: map[string]note{}, attempts: map[string]attempt{}}
	err := s.View(func(tx *store.Tx) (err error) {
		l.history, _, err = historyTable.Get(tx, scope, historyKey)
		return errors.Join(err,
			notesTable.Scan(tx, scope, store.Range{}, func(key string, n note) bool { l.setNote(key, n); return true }),
			attemptsTable.Scan(tx, scope, store.Range{}, func(tip string, a attempt) bool { l.attempts[tip] = a; return true }))
	})
	known := len(l.history.Recipients)
	l.history.Recipients = slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.history.Recipients, recipients))))
	if err == nil && len(l.history.Recipients) > known {
		err = s.Update(func(tx *store.Tx) error { return historyTable.Put(tx, scope, historyKey, l.history) })
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *ledger) setNote(key string, n note) {
	l.count += len(n.Refused) - len(l.notes[key].Refused)
	l.list = nil
	if l.notes[key] = n; n.empty() {
		delete(l.notes, key)
	}
}

func (l *ledger) listed() []Refusal {
	if l.list != nil || l.count == 0 {
		return l.list
	}
	// What the remote rejected comes first, because the target's readiness is judged from this list.
	var rejected, others []string
	for _, key := range slices.Sorted(maps.Keys(l.notes)) {
		if slices.ContainsFunc(l.notes[key].Refused, func(r refused) bool { return r.Cause.Code == codeRejected }) {
			rejected = append(rejected, key)
		} else {
			others = append(others, key)
		}
	}
	for _, key := range append(rejected, others...) {
		l.list = append(l.list, l.notes[key].refusals(listLimit-len(l.list))...)
	}
	return l.list
}

func (l *ledger) begin(a attempt) error {
	err := l.store.Update(func(tx *store.Tx) error { return attemptsTable.Put(tx, l.scope, a.Tip, a) })
	if err == nil {
		l.attempts[a.Tip] = a
	}
	return err
}

// abandon forgets an attempt that did not land and never will.
func (l *ledger) abandon(a attempt) error {
	err := l.store.Update(func(tx *store.Tx) error { return attemptsTable.Delete(tx, l.scope, a.Tip) })
	if err == nil {
		delete(l.attempts, a.Tip)
	}
	return err
}

// settle takes the work that the remote now has out of the store, in one transaction.
func (l *ledger) settle(a attempt) error {
	if a.Commits == 0 && len(a.Results) == 0 && len(a.Notes) == 0 {
		return nil
	}
	history, closed, now := l.history, []string(nil), time.Now()
	if a.Commits > 0 {
		history.LastCommit, history.LastPush = a.Tip, a.Made
		history.Recent = withRecent(history.Recent, a.Log, now)
		// The branch has left its base, so no other attempt can land any more.
		closed = slices.Collect(maps.Keys(l.attempts))
	}
	err := l.store.Update(func(tx *store.Tx) error {
		errs := []error{historyTable.Put(tx, l.scope, historyKey, history), l.storeLastCommits(tx, a.Log, now)}
		for _, r := range a.Results {
			errs = append(errs, l.finishWindow(tx, r))
		}
		for _, outcome := range a.Retried {
			_, err := store.Outcomes.Append(tx, l.scope, outcome)
			errs = append(errs, err)
		}
		for key, n := range a.Notes {
			errs = append(errs, l.storeNote(tx, key, n))
		}
		for _, tip := range closed {
			errs = append(errs, attemptsTable.Delete(tx, l.scope, tip))
		}
		return errors.Join(errs...)
	})
	if err != nil {
		return err
	}
	l.history = history
	for key, n := range a.Notes {
		l.setNote(key, n)
	}
	for _, tip := range closed {
		delete(l.attempts, tip)
	}
	return nil
}

func (l *ledger) storeNote(tx *store.Tx, key string, n note) (err error) {
	if len(n.Refused) > 0 {
		err = store.Refusals.Put(tx, l.scope, key, n.Refused[0].Cause.String())
	} else {
		err = store.Refusals.Delete(tx, l.scope, key)
	}
	if n.empty() {
		return errors.Join(err, notesTable.Delete(tx, l.scope, key))
	}
	return errors.Join(err, notesTable.Put(tx, l.scope, key, n))
}

func (l *ledger) finishWindow(tx *store.Tx, r result) error {
	window, found, err := store.Outbox.Get(tx, l.scope, r.Position)
	if err != nil || !found || window.ID != r.Outcome.Window {
		return err
	}
	for _, position := range window.Changes {
		if err := store.Journal.Delete(tx, l.scope, position); err != nil {
			return err
		}
	}
	_, err = store.Outcomes.Append(tx, l.scope, r.Outcome)
	return errors.Join(err, store.Outbox.Delete(tx, l.scope, r.Position))
}
