package evidence

import (
	"slices"

	"github.com/reverser/reverser/store"
)

// A stamp shows a request's first attempt. If that met a newer version, the API server
// made another, so the request really started from the stamp's version or a later one.

// stampedClaims returns the writes that set out to change the state before the change.
func (c Case) stampedClaims() []store.Fact {
	var claims []store.Fact
	for _, f := range c.Facts {
		if s := f.Stamp; s != nil && s.UID == c.UID && s.PreviousVersion == c.PreviousVersion && !s.Unchanged &&
			c.fits(f) && !Failed(f) && f.Subresource != "status" && !c.tooLate(f) {
			claims = append(claims, f)
		}
	}
	return claims
}

// stamped names the one actor who started from the previous version, unless the
// second attempt of someone who started earlier may have come first.
func (c Case) stamped(claims []store.Fact) Verdict {
	first := slices.MinFunc(claims, byBeginning)
	rivals := c.stampRivals(first)
	all := slices.Concat(claims, rivals)
	v := Verdict{Kind: Stamped, Author: agree(claims, rivals), Heard: true, Trail: c.Trail}
	// Whatever is not the claim alone is left over as a rival for the next change.
	v.Trail.Floor, v.Trail.Spent, v.Trail.Sole = slices.MinFunc(all, byBeginning).Began, slices.MinFunc(all, byEnd).Ended, len(all) == 1
	return v
}

func (c Case) stampRivals(first store.Fact) (rivals []store.Fact) {
	for _, f := range c.Facts {
		switch s := f.Stamp; {
		case !c.open(f) || c.tooLate(f) || c.otherVersion(f) || c.stampedOtherwise(f):
		case !c.fits(f):
			// An object also appears when an edit brings it into a selector.
			if c.Op == store.Create && f.Name != "" && f.Subresource == "" && !creates(f) {
				rivals = append(rivals, f)
			}
		case s != nil && s.PreviousVersion == c.PreviousVersion:
			if Failed(f) || f.Subresource == "status" {
				rivals = append(rivals, f)
			}
		case c.Op == store.Create && creates(f):
			// A uid is created once.
		case Failed(f) || !f.Ended.Before(first.Began):
			rivals = append(rivals, f)
		case f.Ended.After(first.Began.Add(-tardy)) && !c.won(f):
			// The claim may have read a cache that did not yet have this write.
			rivals = append(rivals, f)
		}
	}
	return rivals
}

// won says whether a request was the only one, up to its version, that can have replaced that version.
func (c Case) won(f store.Fact) bool {
	if f.Stamp == nil || f.Stamp.Unchanged {
		return false
	}
	started := map[string]bool{}
	for _, other := range c.Facts {
		s := other.Stamp
		if s == nil || s.Unchanged || s.PreviousVersion == "" {
			continue
		}
		if order, ok := CompareVersions(s.PreviousVersion, f.Stamp.PreviousVersion); !ok || order <= 0 {
			if started[s.PreviousVersion] {
				return false
			}
			started[s.PreviousVersion] = true
		}
	}
	return true
}

// stampedOtherwise says whether a request's stamp rules out that it made the change.
func (c Case) stampedOtherwise(f store.Fact) bool {
	s := f.Stamp
	switch {
	case s == nil:
		return false
	case s.PreviousVersion == "":
		return creates(f) && s.UID != c.UID
	case s.PreviousVersion == c.PreviousVersion:
		return s.Unchanged
	}
	order, ok := CompareVersions(s.PreviousVersion, c.Version)
	return ok && order >= 0
}
