package evidence

import (
	"slices"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reverser/reverser/store"
)

// aim is how surely a deletion was meant for the change's object.
type aim int

const (
	misses aim = iota
	// mayHit is a selector that cannot be evaluated here.
	mayHit
	// hitsName could as well be about an earlier or later object of that name.
	hitsName
	hitsUID
)

// deletion names whoever first asked for the object to go. It is never proven,
// since a repeated deletion looks just like the first and may be audited before it.
func (c Case) deletion() Verdict {
	var authors, rivals, certain []store.Fact
	for _, f := range c.Facts {
		switch aim := c.aim(f); {
		case aim == misses || c.tooLate(f):
		case aim == hitsUID && !f.MaybeDryRun && !Failed(f):
			authors, certain = append(authors, f), append(certain, f)
		case f.Ended.Before(c.Trail.Floor) || !c.within(f, c.Clock.Reach):
			// The object outlived it.
		case Failed(f) || aim == mayHit || !c.within(f, tardy) || aim == hitsName && !c.watched():
			rivals = append(rivals, f)
		default:
			authors = append(authors, f)
		}
	}
	if len(certain) > 0 {
		gone := slices.MinFunc(certain, byEnd).Ended
		authors, rivals = begunBy(authors, gone), begunBy(rivals, gone)
	}
	v := Verdict{Kind: Deletion, Author: agree(authors, rivals), Heard: len(authors)+len(rivals) > 0, Trail: c.Trail}
	if v.Author == nil {
		return v
	}
	v.ByTime = len(certain) == 0 && c.watched()
	if v.Author.Name != "" && v.Author.UID == "" {
		v.Kind = Timed
	}
	v.Trail.Floor, v.Trail.Sole = latest(c.Trail.Floor, slices.MinFunc(slices.Concat(authors, rivals), byBeginning).Began), false
	return v
}

func (c Case) aim(f store.Fact) aim {
	switch {
	case !IsDeletion(f):
		return misses
	case f.Verb == "delete" && f.UID == "":
		return hitsName
	case f.Verb == "delete" && f.UID == c.UID:
		return hitsUID
	case f.Verb == "delete":
		return misses
	case f.Collection == nil:
		return mayHit
	case slices.Contains(f.Collection.UIDs, c.UID):
		return hitsUID
	case f.Collection.Complete && !Failed(f):
		return misses
	default:
		return c.selected(*f.Collection)
	}
}

func (c Case) selected(collection store.Collection) aim {
	byLabel, err := labels.Parse(collection.LabelSelector)
	if err != nil {
		return mayHit
	}
	if !byLabel.Matches(labels.Set(c.Labels)) {
		return misses
	}
	byField, err := fields.ParseSelector(collection.FieldSelector)
	if err != nil {
		return mayHit
	}
	result := hitsName
	for _, r := range byField.Requirements() {
		if r.Field != "metadata.name" {
			result = mayHit
		} else if (r.Value == c.Object.Name) == (r.Operator == "!=") {
			return misses
		}
	}
	return result
}
