package windows

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/windows/internal/evidence"
)

// What became of a target's changes, kept for a while after their push.
const (
	// ledger has every change that reached a window, by object and then newest first.
	ledger store.Table[entry] = "windows/ledger"
	// closedWindows is keyed by number.
	closedWindows store.Table[closedWindow] = "windows/closed"
	// endedWindows lists those that have an outcome, in its order, to expire them.
	endedWindows store.Queue[endedWindow] = "windows/ended"
)

type entry struct {
	Position        uint64         `json:"position"`
	Window          uint64         `json:"window"`
	Owner           owner          `json:"owner,omitzero"`
	Op              store.Op       `json:"op"`
	Seen            time.Time      `json:"seen"`
	UID             string         `json:"uid,omitempty"`
	Version         string         `json:"version,omitempty"`
	PreviousVersion string         `json:"previousVersion,omitempty"`
	Trail           evidence.Trail `json:"trail,omitzero"`
	// Retried replaces the fate of a change that was refused at first.
	Retried *fate `json:"retried,omitempty"`
}

func ledgerKey(object string, position uint64) string { return object + end + numberKey(^position) }

func (m member) ledgerKey() string { return ledgerKey(m.Object, m.Position) }

type closedWindow struct {
	ID string `json:"id"`
	// Order is its position in the outbox.
	Order uint64 `json:"order"`
	// Save is the ID of the save whose message it carries.
	Save    string         `json:"save,omitempty"`
	Outcome *store.Outcome `json:"outcome,omitempty"`
}

type endedWindow struct {
	Number uint64    `json:"number"`
	At     time.Time `json:"at"`
}

// takeOutcomes records what the writer has done.
func (s *step) takeOutcomes(t *target) {
	for _, outcome := range drain(s, store.Outcomes, t.Key, nil) {
		number, _ := strconv.ParseUint(outcome.Window[strings.LastIndexByte(outcome.Window, '-')+1:], 10, 64)
		closed, found := get(s, closedWindows, t.Key, numberKey(number))
		if !found || closed.ID != outcome.Window {
			continue
		}
		if len(outcome.Retried) > 0 {
			s.takeRetry(t, number, closed, outcome)
			continue
		}
		if closed.Outcome == nil {
			_, err := endedWindows.Append(s.tx, t.Key, endedWindow{Number: number, At: s.now})
			s.check(err)
		}
		outcome.Changes, closed.Outcome = nil, &outcome
		put(s, closedWindows, t.Key, numberKey(number), closed)
	}
}

// takeRetry records that refused changes have reached Git after all. That holds
// only for an object's latest, since the writer drops what has been overtaken.
func (s *step) takeRetry(t *target, number uint64, closed closedWindow, outcome store.Outcome) {
	for _, object := range outcome.Retried {
		if e, found := first(s, ledger, t.Key, store.Range{Prefix: object + end}); found && e.Window == number && !s.waits(t, object) {
			e.Retried = &fate{Order: closed.Order, Commit: outcome.Commit, Branch: outcome.Branch}
			put(s, ledger, t.Key, ledgerKey(object, e.Position), e)
		}
	}
}

// fate is what became of one change, or of its whole window.
type fate struct {
	// Own says that the window carried the message of the save that asks.
	Own     bool   `json:"own,omitempty"`
	Order   uint64 `json:"order,omitempty"`
	Commit  string `json:"commit,omitempty"`
	Branch  string `json:"branch,omitempty"`
	Refused string `json:"refused,omitempty"`
	Failed  string `json:"failed,omitempty"`
}

// fateOf returns nil until the writer is done with a change's window.
func (s *step) fateOf(t *target, e entry, saveID string, whole bool) *fate {
	if t.open[e.Window] != nil {
		return nil
	}
	closed, _ := get(s, closedWindows, t.Key, numberKey(e.Window))
	o := closed.Outcome
	if o == nil {
		return nil
	}
	if e.Retried != nil && !whole {
		f := *e.Retried
		f.Own = closed.Save == saveID
		return &f
	}
	f := &fate{Own: closed.Save == saveID, Order: closed.Order, Refused: o.Refused[e.Position], Failed: o.Failed}
	if whole && len(o.Refused) > 0 {
		f.Refused = o.Refused[slices.Min(slices.Collect(maps.Keys(o.Refused)))]
	}
	if f.Own || whole || !slices.Contains(o.Unchanged, e.Position) {
		f.Commit, f.Branch = o.Commit, o.Branch
	}
	return f
}
