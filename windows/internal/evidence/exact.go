package evidence

import (
	"slices"

	"github.com/reverser/reverser/store"
)

// claims returns the writes whose response was the change's version.
func (c Case) claims() []store.Fact {
	if c.Version == "" {
		return nil
	}
	var claims []store.Fact
	for _, f := range c.Facts {
		if f.Version == c.Version && f.UID == c.UID && !f.Terminating && !Failed(f) && !IsDeletion(f) {
			claims = append(claims, f)
		}
	}
	return claims
}

// exact tells the writer of a version from the no-ops that repeat it.
func (c Case) exact(claims []store.Fact) Verdict {
	v := Verdict{Kind: Exact, Trail: c.Trail}
	v.Trail.Floor, v.Trail.Sole = slices.MaxFunc(claims, byBeginning).Began, false

	if proofs := slices.DeleteFunc(slices.Clone(claims), func(f store.Fact) bool { return !proves(f) }); len(proofs) > 0 {
		v.Heard = true
		if proofs[0].Subresource != "status" {
			v.Author = agree(proofs, nil)
			v.Proven = v.Author != nil
		}
		return v
	}

	// Whoever began after the version had been returned to someone did not write it.
	existed := slices.MinFunc(claims, byEnd).Ended
	bodiless := c.suspects()
	rivals := begunBy(slices.Concat(bodiless.authors, bodiless.rivals), existed)
	var authors []store.Fact
	for _, f := range begunBy(claims, existed) {
		switch {
		case c.tooLate(f) || conditional(f):
			// An update that is no proof started from the version that it returned.
		case c.otherTool(f):
			rivals = append(rivals, f)
		case f.Subresource != "status":
			authors = append(authors, f)
		case c.MetadataOnly:
			rivals = append(rivals, f)
		}
	}
	if len(authors) == 0 {
		// These are all no-ops. The writer may have been audited without a body.
		return c.withoutBody()
	}
	v.Heard, v.Author = true, agree(authors, rivals)
	return v
}

// proves says whether a request certainly made the version that it returned.
func proves(f store.Fact) bool {
	return creates(f) || conditional(f) && f.RequestVersion != f.Version
}

// conditional says whether a request could only succeed on the version that it sent.
func conditional(f store.Fact) bool {
	return f.Verb == "update" && f.RequestVersion != "" && f.RequestVersion != "0"
}

// otherTool gives the field manager, weak as it is, a veto where a change was seen
// too late to rule out a later no-op by its time.
func (c Case) otherTool(f store.Fact) bool {
	return !c.watched() && c.Manager != "" && f.Manager != "" && c.Manager != f.Manager
}
