// Package unwritten keeps what Git is owed: one record for each object with edits that
// the writer has taken from the journal and could not write.
//
// A record holds no edits. It holds the state that Git last agreed with, the state that
// is wanted, and claims that say who made each difference. What is owed is the
// difference between the two states, so an edit that is overwritten or taken back ends
// by itself.
package unwritten

import (
	"slices"

	"github.com/reverser/reverser/gitops/internal/folder"
	"github.com/reverser/reverser/store"
)

// The causes that are tried again at other times than the rest.
const (
	// CodeRejected is a push that the remote rejected for its content.
	CodeRejected = "PushRejected"
	// CodeHeld is a document that stays on purpose although its object is gone. It is no refusal.
	CodeHeld = "Held"
)

// Record is what Git is owed of one object. One without claims stands for none.
type Record struct {
	// Change leads from the state that Git last agreed with, its Before, to the wanted
	// one, its After. Its other fields are those of the change that began the record.
	// A creation has a Before only if a document may still hold that earlier state.
	Change store.Change `json:"change"`
	// Claims has an entry for each field that differs. A creation, a removal and an
	// encrypted file have one, for the whole object.
	Claims []Claim `json:"claims,omitempty"`
}

// Claim says who made a difference, and why Git does not have it.
type Claim struct {
	// Field is a path, or empty for the whole object. With Order, it stands only for the order of that list.
	Field string `json:"field,omitempty"`
	Order bool   `json:"order,omitempty"`
	// Window and Managers give the commit its author, message and trailers.
	Window   store.Window `json:"window"`
	Managers []string     `json:"managers,omitempty"`
	Cause    Cause        `json:"cause"`
	// Untried says that the value has changed since it was refused, so the cause may be gone.
	Untried bool `json:"untried,omitempty"`
}

// Cause is why something is not written.
type Cause struct {
	Code    string `json:"code"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

func (c Cause) String() string { return (*folder.Refusal)(&c).Error() }

// Whole returns the record of a change that Git is owed in one piece.
func Whole(c store.Change, claim Claim) Record {
	if c.Op == store.Update {
		c.Before = nil // only a document that is kept for another object of its name needs it
	}
	return Record{Change: c, Claims: []Claim{claim}}
}

// Whole says that the record is of a creation, a removal or an encrypted file.
func (r Record) Whole() bool { return len(r.Claims) > 0 && r.Claims[0].Field == "" }

// Removal says that the object is gone, and its document is not.
func (r Record) Removal() bool { return r.Whole() && r.Change.Op == store.Delete }

// Held returns why the document stays on purpose, or "".
func (r Record) Held() string {
	if r.Whole() && r.Claims[0].Cause.Code == CodeHeld {
		return r.Claims[0].Cause.Message
	}
	return ""
}

// Refused returns the claims that count as refusals.
func (r Record) Refused() []Claim {
	if r.Held() != "" {
		return nil
	}
	return r.Claims
}

// Claimed says whether the window with that ID has a claim.
func (r Record) Claimed(window string) bool {
	return slices.ContainsFunc(r.Claims, func(c Claim) bool { return c.Window.ID == window })
}

// withoutStates returns all of a record that is small.
func (r Record) withoutStates() Record {
	r.Change.Before, r.Change.After, r.Change.Encrypted = nil, nil, nil
	return r
}

// Join returns the claim on a value that a later edit has built on. It is the later
// one's if both have one author, and otherwise the committer's, so that no person is named.
func (c Claim) Join(later Claim) Claim {
	later.Cause, later.Untried = c.Cause, true
	later.Managers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Managers, later.Managers))))
	switch {
	case sameAuthor(c.Window, later.Window):
	case c.Window.Sync && c.Field != "":
		later.Window = Authorless(later.Window) // a sync would yield to Git, and the edit must not
	default:
		later.Window = Authorless(c.Window)
	}
	return later
}

// Shared returns the claim on a value of which a part is no longer its author's.
func (c Claim) Shared() Claim {
	c.Window, c.Untried = Authorless(c.Window), true
	return c
}

// Authorless turns a window into the committer's, for content that is no one person's.
func Authorless(w store.Window) store.Window {
	if w.Actor == nil && !w.Unresolved {
		return w
	}
	return store.Window{ID: w.ID + "-sync", When: w.When}
}

func sameAuthor(a, b store.Window) bool {
	if a.Actor == nil || b.Actor == nil {
		return a.Actor == b.Actor && a.Unresolved == b.Unresolved
	}
	return a.Actor.Username == b.Actor.Username
}
