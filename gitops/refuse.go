package gitops

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reverser/reverser/gitops/internal/folder"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

// The codes of the refusals that are decided here. The folder has more.
const (
	codeSubstitution = "Substitution"
	codeAPIVersion   = "APIVersion"
	codeEncrypted    = "Encrypted"
	codeRecipients   = "Recipients"
	codeRejected     = "PushRejected"
)

const substituteMark = "kustomize.toolkit.fluxcd.io/substitute"

func (c *cause) String() string {
	return (&folder.Refusal{File: c.File, Line: c.Line, Message: c.Message}).Error()
}

func (s *subject) because(code, message string) *cause {
	return &cause{Code: code, File: s.doc.File, Line: s.doc.Line, Message: message}
}

// vet returns the cause for which edits must not reach the document, if there is one.
func (s *subject) vet(edits []object.Edit) (refusal *cause, err error) {
	refusal = s.blocked
	for i := 0; i < len(edits) && refusal == nil && err == nil; i++ {
		refusal, err = s.vetEdit(edits[i])
	}
	return refusal, err
}

func (s *subject) vetEdit(edit object.Edit) (*cause, error) {
	if !fitsVersion(s.doc.Object, s.to, edit) {
		return s.because(codeAPIVersion, fmt.Sprintf("the document is %s, which may not have this field; change it to %s",
			object.String(s.doc.Object, "apiVersion"), object.String(s.to.Live, "apiVersion"))), nil
	}
	if token := object.Substituted(s.doc.Object, edit, s.to); token != "" {
		return s.because(codeSubstitution, "Git has "+token+" there, which is filled in when it is applied; change that variable, or the file"), nil
	}
	return s.vetVariables(edit)
}

// vetNew is vet for an object that needs a new document.
func (s *subject) vetNew() (*cause, error) {
	if refusal := cmp.Or(s.blocked, s.park); refusal != nil {
		return refusal, nil
	}
	return s.vetVariables(object.Edit{After: s.to.Minimal})
}

// vetVariables refuses a new variable where Flux would fill it in, since its editor
// could then read a value that only Flux may.
func (s *subject) vetVariables(edit object.Edit) (*cause, error) {
	token := object.AddedVariable(s.doc.Object, edit, s.to.Shape)
	if last := len(edit.Path) - 1; last >= 0 && edit.Path[last].Field == substituteMark && substitutionDisabled(s.doc.Object) {
		// Without the mark, the variables that it let in would be filled in.
		token = cmp.Or(object.Variables(s.to.Live)...)
	}
	if token == "" || substitutionDisabled(s.to.Live) {
		return nil, nil
	}
	if applies, err := s.appliedByFlux(); err != nil || (!applies && s.change.Applier != store.Flux) {
		return nil, err
	}
	return s.because(codeSubstitution, "Flux applies this folder and would fill in "+token+
		"; commit it by hand, or annotate the object with "+substituteMark+"=disabled"), nil
}

func substitutionDisabled(obj object.Object) bool {
	return object.String(obj, "metadata", "annotations", substituteMark) == "disabled" ||
		object.String(obj, "metadata", "labels", substituteMark) == "disabled"
}

// appliedByFlux says whether any of the folder's documents has a live object with Flux's marks.
func (b *batch) appliedByFlux() (bool, error) {
	if b.fluxApplies != nil {
		return *b.fluxApplies, nil
	}
	applies := false
	err := b.lane.opts.Store.View(func(tx *store.Tx) error {
		watches, err := watchesOf(tx, b.Key)
		for _, watch := range watches {
			for _, id := range b.folder.Identities(watch.Type.Group, watch.Type.Kind) {
				live, _, err := store.LastSeen.Get(tx, b.Key, store.Ref{Type: watch.Type, Name: id.Name}.Key())
				if applies = live.Applier == store.Flux; applies || err != nil {
					return err
				}
			}
		}
		return err
	})
	b.fluxApplies = &applies
	return applies, err
}

func (s *subject) refuseWhole(c *cause) {
	whole := s.change.Change
	if whole.Op != store.Delete {
		whole.Before = nil // only a removal needs it, in case the name is used again
	}
	s.keep(refused{Whole: &whole, Window: s.window, Cause: *c})
}

// leftovers removes what only an earlier object of this name had, if its removal was refused.
func (s *subject) leftovers() ([]object.Edit, error) {
	r := s.note(s.change.Object.Key()).refusedWhole()
	if r == nil || r.Whole.Op != store.Delete || r.Whole.Before == nil {
		return nil, nil
	}
	earlier, err := sourceOf(r.Whole.Before, s.to.Shape)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(editsBetween(earlier, s.to), func(edit object.Edit) bool { return edit.After != nil }), nil
}

func (s *subject) refuseFields(edits []object.Edit, c *cause) {
	for _, edit := range edits {
		r := refused{
			Field: edit.Path.String(), Before: object.Encode(edit.Before), After: object.Encode(edit.After),
			Window: s.window, Cause: *c,
		}
		if s.inGit && c.File == s.doc.File && c.Line == s.doc.Line {
			if file, line := s.folder.Line(s.id, edit.Path, s.to.Shape); file == c.File {
				r.Cause.Line = line
			}
		}
		s.keep(r)
	}
}

// keep adds a refusal to the object's note, and logs it unless it was known.
func (s *subject) keep(r refused) {
	key := s.change.Object.Key()
	n := s.note(key)
	n.Refused = append(n.Refused, r)
	s.setNote(s.change.Object, n)

	name := s.id.String()
	if r.Field != "" {
		name += " " + r.Field
	}
	s.change.refusal = name + ": " + r.Cause.String()
	known := func(old refused) bool { return old.Window.ID == r.Window.ID && old.Field == r.Field }
	if !slices.ContainsFunc(s.ledger.notes[key].Refused, known) {
		s.refused = append(s.refused, s.change.refusal)
	}
}

func (n note) refusedWhole() *refused {
	if len(n.Refused) > 0 && n.Refused[0].Whole != nil {
		return &n.Refused[0]
	}
	return nil
}
