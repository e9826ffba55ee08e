package plan

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/reverser/reverser/gitops/internal/merge"
	"github.com/reverser/reverser/gitops/internal/unwritten"
	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

// Retry is another try of a window's claims.
type Retry struct {
	unwritten.Retry
	// Live returns an object's state before the first of its changes that have not been
	// planned, or nil if it did not exist then. If Live is nil, the records are up to date.
	Live func(key string) (*store.Live, error)
	// Rejected is as in [Window].
	Rejected string
}

// Retry plans one commit of what can now be written of a window's claims.
func (p *Planner) Retry(r Retry) (err error) {
	d, outcome := newDraft(r.Window, r.Rejected), store.Outcome{Window: r.Window.ID, Branch: p.opts.Settings.Branch}
	d.retry = true
	for _, key := range r.Objects {
		record, err := p.record(key)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(record.Claims, func(c unwritten.Claim) bool { return c.Window.ID == r.Window.ID })
		if i < 0 {
			continue
		}
		live, err := p.liveFor(r, record)
		if err != nil {
			return err
		}
		c := &change{Change: record.Change, managers: record.Claims[i].Managers}
		if err := p.apply(d, c, func(s *step) error { return s.retry(live) }); err != nil {
			return err
		}
		if c.refusal == "" {
			outcome.Retried = append(outcome.Retried, key)
		}
	}
	if outcome.Commit, err = p.commit(d); err != nil {
		return err
	}
	outcome.Retried = slices.DeleteFunc(outcome.Retried, func(key string) bool {
		record, changed := p.plan.Records[key]
		return !changed || len(record.Claims) > 0
	})
	if len(outcome.Retried) > 0 {
		p.plan.Retried = append(p.plan.Retried, outcome)
	}
	return nil
}

// liveFor returns the state that a record is to be retried against.
func (p *Planner) liveFor(r Retry, record unwritten.Record) (*store.Live, error) {
	c := record.Change
	if r.Live == nil || c.Values != nil {
		return &store.Live{UID: c.UID, Content: c.After, Applier: c.Applier, Terminating: record.Removal()}, nil
	}
	// Mostly the object is as the record has it, which spares a search of the journal.
	last, found, err := p.opts.Source.LastSeen(c.Object.Key())
	switch {
	case err != nil || (!found && record.Removal()):
		return nil, err
	case found && !record.Removal() && !last.Terminating && last.UID == c.UID && bytes.Equal(last.Content, c.After):
		return &last, nil
	}
	return r.Live(c.Object.Key())
}

// RetryRejected plans what is left of the rejected edits on the objects whose records the plan has changed.
func (p *Planner) RetryRejected() error {
	rejected := func(_ string, c unwritten.Claim) bool { return c.Cause.Code == unwritten.CodeRejected }
	for _, r := range unwritten.Retries(p.plan.Records, rejected) {
		if err := p.Retry(Retry{Retry: r}); err != nil {
			return err
		}
	}
	return nil
}

// retry writes the window's claims in the record, as far as the live state still bears them out.
func (s *step) retry(live *store.Live) error {
	earlier, gone := s.record, live == nil || live.Terminating
	s.record = unwritten.Record{}
	switch {
	case s.change.Values != nil:
		return s.retryValues(earlier)
	case earlier.Removal() && gone:
		return s.remove(unwritten.Record{})
	case live.Unknown():
		// It waits until the watcher has seen the object again.
		s.record = unwritten.Record{Change: earlier.Change, Claims: slices.Clone(earlier.Claims)}
		for i := range s.record.Claims {
			s.record.Claims[i].Untried = false
		}
		return nil
	case earlier.Removal() || gone || live.NotMirrored != "" || (earlier.Whole() && live.UID != s.change.UID):
		s.dropped = earlier.Refused()
		return nil
	case earlier.Whole():
		return s.retryWhole(earlier.Claims[0], *live)
	}
	owed, errOpen := unwritten.Open(earlier, s.document.schema.Shape)
	state, errState := object.Decode(live.Content)
	if err := errors.Join(errOpen, errState); err != nil {
		return err
	}
	if state != nil {
		s.dropped = owed.Follow(state)
	}
	// A value that Git has as a variable is no longer owed once an applier has filled it in.
	doc, to := s.document.inGit.Object, object.Source{Live: owed.Wanted, Shape: s.document.schema.Shape}
	owed.Agree(slices.DeleteFunc(owed.Of(s.claim.Window.ID), func(f merge.Field) bool {
		return live.Applier == "" || f.Order || !intent.Reapplied(live.Owners, f.Path) || !object.Holds(doc, f.Path, f.After, to.Shape) ||
			object.Substituted(doc, object.Edit{Path: f.Path, Before: f.Before, After: f.After}, to) == ""
	}))
	if s.document.missing() && len(owed.Of(s.claim.Window.ID)) > 0 {
		s.elsewhere = fmt.Sprintf("the document of %s was removed while the edit waited; if the object is to stay, put its document back with the edit", s.document.id)
	}
	return s.writeFields(owed, s.claim.Window.Sync)
}

func (s *step) retryWhole(claim unwritten.Claim, live store.Live) error {
	c := &s.change
	if c.Encrypted != nil || live.Content == nil {
		return s.edit()
	}
	c.Excluded = distinct(slices.Concat(c.Excluded, live.Ignored))
	same, err := s.sameIntent(c.After, live.Content, c.Excluded)
	if err != nil {
		return err
	}
	c.After, c.Omitted = live.Content, live.Omitted
	if shared := claim.Shared(); !same && shared.Window.ID != claim.Window.ID {
		s.record = unwritten.Whole(*c, shared) // it now holds more than its author wrote
		return nil
	}
	return s.edit()
}

// sameIntent says whether two states would get the same new document.
func (s *step) sameIntent(a, b []byte, excluded []string) (bool, error) {
	was, errWas := object.Decode(a)
	is, errIs := object.Decode(b)
	shape := s.document.schema.Shape
	return object.Equal(merge.SourceOf(was, shape, excluded).Minimal, merge.SourceOf(is, shape, excluded).Minimal, shape), errors.Join(errWas, errIs)
}
