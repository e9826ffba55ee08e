package remote

import (
	"bytes"
	"slices"
)

// Changed returns, sorted, the paths of the files, links and submodules that differ
// between two commits. Either may be "" or a recent commit that was never pushed.
// It reads only the directories that differ.
func (b *Branch) Changed(from, to string) ([]string, error) {
	_, before, err := b.snapshot(from)
	if err != nil {
		return nil, err
	}
	_, after, err := b.snapshot(to)
	if err != nil {
		return nil, err
	}
	var paths []string
	if err := b.objects.diff("", before, after, &paths); err != nil {
		return nil, err
	}
	slices.Sort(paths)
	return paths, nil
}

func (o *objects) diff(prefix string, from, to oid, paths *[]string) error {
	if from == to {
		return nil
	}
	before, err := o.openDirectory(from)
	if err != nil {
		return err
	}
	after, err := o.openDirectory(to)
	if err != nil {
		return err
	}
	a, b := before.stored, after.stored
	for i, j := 0, 0; i < a.len() || j < b.len(); {
		var order int
		switch {
		case i == a.len():
			order = 1
		case j == b.len():
			order = -1
		case bytes.Equal(a.encoded(i), b.encoded(j)):
			i, j = i+1, j+1
			continue
		default:
			order = compareItems(a.item(i), b.item(j))
		}
		var it item
		var oldID, newID oid
		if order <= 0 {
			it = a.item(i)
			oldID, i = it.id, i+1
		}
		if order >= 0 {
			it = b.item(j)
			newID, j = it.id, j+1
		}
		if it.mode != modeDir {
			*paths = append(*paths, prefix+string(it.name))
		} else if err := o.diff(prefix+string(it.name)+"/", oldID, newID, paths); err != nil {
			return err
		}
	}
	return nil
}
