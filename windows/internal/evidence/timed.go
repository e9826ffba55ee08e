package evidence

import (
	"slices"
	"time"

	"github.com/reverser/reverser/store"
)

// suspects are the requests without a response body that could have made a change.
type suspects struct {
	authors, rivals []store.Fact
	// unexplained are those among both that no earlier change of the object accounts for.
	unexplained []store.Fact
}

// timed names the one actor who was writing to the object when it changed.
func (c Case) timed() Verdict {
	s := c.suspects()
	v := Verdict{Kind: Timed, ByTime: true, Heard: len(s.unexplained) > 0, Trail: c.Trail}
	if !c.watched() || !v.Heard {
		v.Trail.Blind, v.Heard = c.Seen, !c.watched() && len(s.authors)+len(s.rivals) > 0
		return v
	}
	if c.enoughForFollowers(s.authors) {
		v.Author = agree(s.authors, s.rivals)
	}
	// Each change uses up one request. With the oldest taken, a watch that runs
	// late leaves a surplus, which makes rivals instead of wrong authors.
	v.Trail.Spent, v.Trail.Sole = slices.MinFunc(s.unexplained, byEnd).Ended, false
	if v.Author != nil {
		v.Trail.Floor = slices.MinFunc(slices.Concat(s.authors, s.rivals), byBeginning).Began
		v.Trail.Sole = len(s.authors) == 1 && len(s.rivals) == 0
	}
	return v
}

func (c Case) suspects() suspects {
	var s suspects
	var explained, edits []store.Fact
	for _, f := range c.Facts {
		switch {
		case !c.open(f) || c.tooLate(f) || !c.within(f, c.Clock.Reach) || c.otherVersion(f) || c.stampedOtherwise(f):
		case !c.fits(f):
			if c.Op == store.Create && f.Name != "" && f.Subresource == "" && !creates(f) {
				edits = append(edits, f)
			}
		case Failed(f) || f.Stamp != nil && f.Stamp.Unchanged:
			s.rivals = append(s.rivals, f)
		case f.Subresource == "status":
			if c.within(f, prompt) {
				s.rivals = append(s.rivals, f)
			}
		case f.Name != "" && c.explained(f):
			explained = append(explained, f)
		case c.within(f, tardy):
			s.authors, s.unexplained = append(s.authors, f), append(s.unexplained, f)
		case f.Name != "" || c.Clock.Reach > MinReach:
			// Nameless creations are not counted against their objects, so an older one is normal.
			s.rivals, s.unexplained = append(s.rivals, f), append(s.unexplained, f)
		}
	}
	for _, f := range explained {
		overlaps := func(a store.Fact) bool { return !a.Began.After(f.Ended) }
		if c.within(f, prompt) || slices.ContainsFunc(s.authors, overlaps) {
			s.rivals = append(s.rivals, f)
		}
	}
	// An object also appears when an edit brings it into a selector, some time after its creation.
	if !slices.ContainsFunc(s.authors, func(f store.Fact) bool { return c.within(f, prompt) }) {
		s.rivals = append(s.rivals, edits...)
	}
	return s
}

// open says whether a fact is a write without a body that the trail does not rule out.
func (c Case) open(f store.Fact) bool {
	used := c.Trail.Sole && f.Began.Equal(c.Trail.Floor) && f.Ended.Equal(c.Trail.Spent)
	return f.Version == "" && !IsDeletion(f) && !used && !f.Ended.Before(c.Trail.Floor)
}

// explained says whether an earlier change probably came from the request.
func (c Case) explained(f store.Fact) bool {
	return !f.Ended.After(c.Trail.Spent) || !f.Began.After(c.Trail.Blind.Add(c.Clock.Skew))
}

// fits says whether a request of this verb and subresource can make such a change.
func (c Case) fits(f store.Fact) bool {
	edit := f.Name != "" && (f.Verb == "update" || f.Verb == "patch")
	if c.Op == store.Create && c.PreviousVersion == "" {
		if f.Name == "" {
			return c.GenerateName != "" && creates(f)
		}
		return creates(f) || edit && f.Subresource == "" && Failed(f)
	}
	switch f.Subresource {
	case "status":
		return edit && c.MetadataOnly
	case "scale":
		return edit && !c.MetadataOnly
	default:
		return edit && !creates(f)
	}
}

// otherVersion says whether an update started from a state that this change did not.
func (c Case) otherVersion(f store.Fact) bool {
	if !conditional(f) || creates(f) {
		return false
	}
	if order, ok := CompareVersions(f.RequestVersion, c.Version); ok && order >= 0 {
		return true
	}
	order, ok := CompareVersions(f.RequestVersion, c.PreviousVersion)
	return ok && order < 0
}

// enoughForFollowers notices a lost fact: when the next updates came so soon that
// the candidates could be theirs, there must be a request for each of them too.
func (c Case) enoughForFollowers(authors []store.Fact) bool {
	if c.Op != store.Update || len(authors) == 0 {
		return true
	}
	horizon := earliest(slices.MaxFunc(authors, byEnd).Ended, c.Seen.Add(c.Clock.Skew)).Add(c.Clock.Skew + prompt)
	for i, seen := range c.Followers {
		if seen.After(horizon) {
			break
		}
		requests := 0
		for _, f := range c.Facts {
			if c.open(f) && f.Name != "" && !creates(f) && f.Subresource != "status" && !c.explained(f) &&
				!f.Began.After(seen.Add(c.Clock.Skew)) {
				requests++
			}
		}
		if requests < i+2 {
			return false
		}
	}
	return true
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
