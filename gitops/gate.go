package gitops

import (
	"fmt"
	"strings"

	"github.com/reverser/reverser/gitops/internal/crdcheck"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

const codeInvalid = "Invalid"

// gateFor returns the judge of a type's documents, or nil for a built-in type.
func gateFor(stored store.Schema) *crdcheck.Schema {
	if !stored.Custom {
		return nil
	}
	// No edit touches a status, and the object that a document is applied to exists.
	return crdcheck.FromOpenAPI(stored.OpenAPI, crdcheck.Traits{StatusSubresource: true, Existing: true})
}

// vetResult refuses an edited document that the API server would reject for a new
// reason. It never sees a sensitive object, whose file is only replaced whole.
func (s *subject) vetResult(want object.Object) (*cause, error) {
	t := s.change.Object.Type
	if s.schema.gate == nil {
		return nil, nil
	}
	_, t.Version, _ = strings.Cut(object.String(want, "apiVersion"), "/")
	written, err := s.schemas.of(t)
	if err != nil || written.gate == nil {
		return nil, err
	}
	added, err := written.gate.Added(s.doc.Object, want, object.Source{Live: s.to.Live, Shape: written.shape})
	if err != nil {
		// A schema that we cannot use is no reason to stop mirroring its type.
		if !written.warned {
			s.log.Warn("edits of this type are written without validation", "type", t.SchemaKey(), "error", err)
		}
		written.warned = true
	}
	if len(added) == 0 {
		return nil, nil
	}
	reason := added[0].String()
	if len(added) > 1 {
		reason += fmt.Sprintf(" (and %d more)", len(added)-1)
	}
	return s.because(codeInvalid, "with this edit the API server would reject the document: "+reason+
		"; bring the document and the live object into agreement"), nil
}
