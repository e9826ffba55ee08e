package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reverser/reverser/gitops/internal/merge"
	"github.com/reverser/reverser/gitops/internal/unwritten"
	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

// step takes one object's record and document past one change. It may touch nothing else.
type step struct {
	settings *Settings
	document *document
	change   store.Change
	// shortLived says that a removal's object was created in the same window.
	shortLived bool
	// replaying says that the change has been written before, for review.
	replaying bool
	// claim is what the window claims of whatever it cannot write.
	claim unwritten.Claim
	// record is the object's: before the step, and then after it.
	record unwritten.Record

	// addition is an object that needs a new document. The planner adds many at once.
	addition object.Object
	// elsewhere says why the object is none of this folder's business.
	elsewhere string
	// dropped are the claims that the cluster has lost without anybody's edit.
	dropped []unwritten.Claim
	// agreed is set by a step that was about fields.
	agreed *agreement
}

// edit writes the change, and keeps in the record what it cannot write.
func (s *step) edit() error {
	c, earlier := s.change, s.record
	s.record = unwritten.Record{}
	if c.Values != nil {
		return s.editValues(earlier)
	}
	if c.Op == store.Create && earlier.Held() != "" && s.document.missing() {
		s.change.Origin = store.FirstSight // it may be the one that an encrypted file holds
	}
	if passed, err := s.passGenerated(); passed || err != nil {
		return err
	}
	switch {
	case c.Op == store.Delete:
		return s.remove(earlier)
	case s.document.missing() && c.Applier != "":
		s.elsewhere = fmt.Sprintf("%s is applied by %s from somewhere else: this folder has no document for it; change it at its source", s.document.id, c.Applier)
		return nil
	case s.document.missing() && c.Owner != "":
		s.elsewhere = fmt.Sprintf("an operator made %s for %s, and this folder has no document for it; edit %[2]s instead", s.document.id, c.Owner)
		return nil
	case c.Op == store.Update && earlier.Whole() && !earlier.Removal():
		return s.amend(earlier)
	case c.Encrypted != nil:
		return s.replaceEncrypted()
	case c.Op == store.Create && earlier.Removal() && earlier.Held() == "" && !s.document.missing():
		return s.succeed(earlier)
	case c.Op == store.Create:
		return s.create(earlier)
	}
	before, errBefore := object.Decode(c.Before)
	after, errAfter := object.Decode(c.After)
	if err := errors.Join(errBefore, errAfter); err != nil {
		return err
	}
	owed := unwritten.Agreement(before, s.document.schema.Shape)
	if len(earlier.Claims) > 0 && !earlier.Whole() {
		var err error
		if owed, err = unwritten.Open(earlier, s.document.schema.Shape); err != nil {
			return err
		}
		if c.Origin.Sync() {
			before = owed.Restored(before, after)
		}
		s.dropped, s.change.Excluded = owed.Follow(before), earlier.Change.Excluded
	}
	owed.Edit(after, s.claim)
	return s.writeFields(owed, c.Origin.Sync())
}

// restore gives an object the document that Git has dropped. Fields that someone is waiting for stay out of it, and stay theirs.
func (s *step) restore() error {
	earlier := s.record
	if len(earlier.Claims) == 0 || earlier.Whole() {
		return s.edit()
	}
	owed, errOpen := unwritten.Open(earlier, s.document.schema.Shape)
	previous, errPrevious := object.Decode(s.change.After)
	if err := errors.Join(errOpen, errPrevious); err != nil {
		return err
	}
	owed.Follow(previous)
	s.change.After, s.record = object.Encode(owed.Agreed), unwritten.Record{}
	err := s.edit()
	if len(s.record.Claims) == 0 {
		s.record = earlier
	}
	return err
}

// writeFields writes the fields that the step's window has a claim on.
func (s *step) writeFields(owed *unwritten.Difference, yield bool) error {
	w := fieldWriter{document: s.document, owed: owed, excluded: s.change.Excluded, yield: yield}
	before := owed.Agreed
	err := w.write(owed.Of(s.claim.Window.ID))
	s.record, s.agreed = owed.Record(s.change), &agreement{before, owed.Agreed, yield}
	return err
}

// refuse keeps the whole change, if there is a cause.
func (s *step) refuse(c *cause, err error) error {
	if c != nil {
		s.claim.Cause, s.claim.Untried = *c, false
		s.record = unwritten.Whole(s.change, s.claim)
	}
	return err
}

// amend takes in an edit of an object that Git is owed whole, so that the edit cannot go alone.
func (s *step) amend(earlier unwritten.Record) error {
	whole, claim := earlier.Change, earlier.Claims[0].Join(s.claim)
	live, _, err := s.document.source.LastSeen(whole.Object.Key())
	whole.Excluded = distinct(slices.Concat(whole.Excluded, live.Ignored))
	same, errState := s.sameIntent(whole.After, s.change.Before, whole.Excluded)
	if err := errors.Join(err, errState); err != nil {
		return err
	}
	if !same {
		claim = claim.Shared() // something else has changed it in between
	}
	if whole.Before == nil && !s.document.missing() && s.change.Encrypted == nil {
		whole.Before = whole.After // its document may have what the edit takes away
	}
	whole.UID, whole.After, whole.Encrypted, whole.Applier = s.change.UID, s.change.After, s.change.Encrypted, s.change.Applier
	whole.Omitted = nil // those were of the earlier state
	if whole.Op == store.Update {
		whole.Origin = s.change.Origin
	}
	return s.writeWhole(whole, claim)
}

// succeed takes in the creation of an object whose predecessor's document could not be removed.
// What only that one had is to go, which is its deleter's doing and not the creator's alone.
func (s *step) succeed(removal unwritten.Record) error {
	whole, claim := s.change, s.claim
	whole.Before = removal.Change.Before
	previous, errPrevious := object.Decode(whole.Before)
	live, errLive := object.Decode(whole.After)
	if err := errors.Join(errPrevious, errLive); err != nil {
		return err
	}
	if len(s.fieldsGone(previous, live)) > 0 {
		claim = removal.Claims[0].Join(claim)
	}
	return s.writeWhole(whole, claim)
}

// fieldsGone returns the fields that an earlier state has and a later one lacks.
func (s *step) fieldsGone(earlier, later object.Object) []merge.Field {
	return slices.DeleteFunc(merge.Fields(earlier, later, s.document.schema.Shape), func(f merge.Field) bool { return f.Order || f.After != nil })
}

// writeWhole writes an object that Git is owed whole or, if that is not the step's window's to do, leaves it to a retry.
func (s *step) writeWhole(whole store.Change, claim unwritten.Claim) error {
	if claim.Window.ID != s.claim.Window.ID {
		s.record = unwritten.Whole(whole, claim)
		return nil
	}
	s.change, s.claim = whole, claim
	if whole.Encrypted != nil {
		return s.replaceEncrypted()
	}
	return s.create(unwritten.Record{})
}

// create gives a new object a document, or writes what the one that it has lacks.
func (s *step) create(earlier unwritten.Record) error {
	d, shape := s.document, s.document.schema.Shape
	live, err := object.Decode(s.change.After)
	if err = cmp.Or(err, d.restore()); err != nil {
		return err
	}
	live = intent.AsWritten(live, d.inGit.Object, s.change.Omitted, shape)
	owed, err := s.stillOwed(earlier, live)
	if err != nil {
		return err
	}
	if d.found && d.blocked == nil || len(s.record.Claims) > 0 && !d.missing() {
		return s.adopt(owed)
	}
	s.record = unwritten.Record{}
	if obstacle := d.obstacle(); obstacle != nil {
		return s.refuse(obstacle, nil)
	}
	source := merge.SourceOf(live, shape, s.change.Excluded)
	if refusal := merge.VetNew(source, d.substitutes); refusal != nil {
		return s.refuse(d.because(refusal.Code, refusal.Message), nil)
	}
	if back, err := s.comeBack(func() (bool, error) { return d.conform(source, s.change.Excluded) }); back || err != nil {
		return err
	}
	s.addition = source.Minimal
	return nil
}

// stillOwed carries refused fields over a first sight of the same object, as after a damaged last seen state.
func (s *step) stillOwed(earlier unwritten.Record, live object.Object) (*unwritten.Difference, error) {
	shape := s.document.schema.Shape
	if earlier.Whole() || len(earlier.Claims) == 0 {
		return unwritten.Agreement(live, shape), nil
	}
	if earlier.Change.UID != s.change.UID || earlier.Change.Object != s.change.Object {
		s.dropped = earlier.Claims // the fields of another version cannot be compared
		return unwritten.Agreement(live, shape), nil
	}
	owed, err := unwritten.Open(earlier, shape)
	if err == nil {
		s.dropped, s.record = owed.Follow(live), owed.Record(s.change)
	}
	return owed, err
}

// adopt writes what an object's document lacks at first sight. It removes only what the object, or its predecessor, is known to have lost.
func (s *step) adopt(owed *unwritten.Difference) error {
	d, shape := s.document, s.document.schema.Shape
	// What the build leaves out may be why they differ. That shows as drift.
	if d.blocked != nil || d.inGit.Incomplete != nil {
		return nil
	}
	owed.Agreed = merge.Adopt(d.inGit.Object, merge.SourceOf(owed.Agreed, shape, s.change.Excluded), s.change.Excluded)
	if s.change.Before != nil {
		previous, err := object.Decode(s.change.Before)
		if err != nil {
			return err
		}
		owed.Agreed = merge.Take(owed.Agreed, previous, s.fieldsGone(previous, owed.Wanted), shape)
	}
	owed.Edit(owed.Wanted, s.claim)
	return s.writeFields(owed, s.change.Origin.Sync())
}

func (s *step) replaceEncrypted() error {
	if c := s.change; s.document.found && c.Origin == store.FirstSight && c.Applier != "" {
		return nil // the applier decrypted it from this very file
	}
	back, err := s.comeBack(func() (bool, error) {
		refusal, err := s.document.putEncrypted(s.change, s.settings)
		return refusal == nil, err
	})
	if back || err != nil {
		return err
	}
	return s.refuse(s.document.putEncrypted(s.change, s.settings))
}

func (s *step) remove(earlier unwritten.Record) error {
	if s.document.missing() {
		file := s.document.folder.HidingPlace()
		if file == "" || s.shortLived || (earlier.Whole() && seenCreated(earlier.Change)) {
			return nil
		}
		s.change.Before = nil
		return s.refuse(&cause{Code: unwritten.CodeHeld, File: file, Message: "it may be in " + file + ", which cannot be seen into; remove it there"}, nil)
	}
	if back, err := s.recreated(); back || err != nil {
		return err
	}
	if earlier.Change.Before != nil {
		s.change.Before = earlier.Change.Before // that is what the document says
	}
	if held := s.hold(); held != "" {
		if s.change.Before != nil {
			s.change.Before = []byte("{}") // all that matters of it now is that it was not sensitive
		}
		return s.refuse(&cause{Code: unwritten.CodeHeld, File: s.document.inGit.File, Message: held}, nil)
	}
	return s.refuse(s.document.remove())
}

// namespaceDeleters are the users under which a cluster empties a deleted namespace.
var namespaceDeleters = []string{"system:serviceaccount:kube-system:namespace-controller", "system:kube-controller-manager"}

// The reasons to keep a document that a change of the prune mode ends.
const (
	HeldByPruneMode = "the target's prune mode is Never"
	// HeldUnlessUnseen is the Hold of a removal that was stored without its deleter and its circumstances.
	HeldUnlessUnseen = "it was deleted under the prune mode Never, and it is not known by whom or why; remove the document by hand, or set the mode to Always"
)

// hold returns the reason to keep the document of an object that is gone, or "".
func (s *step) hold() string {
	var deleter string
	if actor := s.claim.Window.Actor; actor != nil {
		deleter = actor.Username
	}
	switch c := s.change; {
	case s.settings.KeepAll:
		return HeldByPruneMode
	case c.Hold == HeldUnlessUnseen && s.settings.RemoveUnseen:
	case c.Hold != "":
		return c.Hold
	case slices.Contains(namespaceDeleters, deleter):
		return "the namespace is being deleted"
	case c.Applier != "" && (deleter == "" || strings.HasPrefix(deleter, "system:")):
		return fmt.Sprintf("%s applies it, and no person is known to have deleted it", c.Applier)
	}
	return ""
}
