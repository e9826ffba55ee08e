package gitops

import (
	"maps"
	"slices"

	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/object"
)

// editsBetween returns what a change of state asks of a document: its difference,
// and the values that stayed but have stopped being the default, as a
// NetworkPolicy's policyTypes do when it gains an egress rule.
func editsBetween(from, to object.Source) []object.Edit {
	edits := object.Diff(from.Live, to.Live, to.Shape)
	for _, edit := range object.Diff(from.Minimal, to.Minimal, to.Shape) {
		covered := slices.ContainsFunc(edits, func(other object.Edit) bool { return other.Path.Overlaps(edit.Path) })
		if edit.Before == nil && !covered && !followsImage(edit) {
			edits = append(edits, edit)
		}
	}
	return edits
}

// followsImage spots a pull policy that Git leaves to the server. The server sets it
// once, from the first tag, so it looks chosen after a tag changes to or from latest.
func followsImage(edit object.Edit) bool {
	return edit.Before == nil && edit.After != "Never" && edit.Path[len(edit.Path)-1].Field == "imagePullPolicy"
}

// differences returns where a document truly differs from a live state. What
// cleaning takes from a live object is no difference in the document either.
func differences(doc object.Object, live object.Source) []object.Edit {
	cleaned := maps.Clone(doc)
	delete(cleaned, "status")
	maps.Copy(cleaned, intent.Clean(object.Object{"apiVersion": live.Live["apiVersion"], "kind": doc["kind"], "metadata": doc["metadata"]}))
	return slices.DeleteFunc(object.Compare(cleaned, live), func(edit object.Edit) bool {
		// The server copies the old spelling, serviceAccount, to the new one.
		last := len(edit.Path) - 1
		if edit.Before != nil || edit.Path[last].Field != "serviceAccountName" {
			return false
		}
		old, _ := object.Get(doc, append(slices.Clone(edit.Path[:last]), object.Step{Field: "serviceAccount"}), live.Shape)
		return object.Equal(old, edit.After, nil)
	})
}

// firstSightEdits returns what may be written for an object without a previous
// state: true differences that are someone's intent and take nothing away.
func firstSightEdits(doc object.Object, live object.Source, excluded []object.Path) []object.Edit {
	return slices.DeleteFunc(outside(differences(doc, live), excluded), func(edit object.Edit) bool {
		return edit.After == nil || switchesChoice(doc, live, edit.Path) ||
			!fitsVersion(doc, live, edit) || object.Substituted(doc, edit, live) != ""
	})
}

// inseparable groups the edits that only make sense together: those within one
// choice, and the items that enter and leave one list.
func inseparable(edits []object.Edit) [][]object.Edit {
	var groups [][]object.Edit
	index := map[string]int{}
	for _, edit := range edits {
		at := edit.Path
		if last := len(at) - 1; at[last].Key != nil {
			at = at[:last]
		} else if choice := choiceAbove(at); choice != nil {
			at = choice
		}
		i, known := index[at.String()]
		if !known {
			i, index[at.String()], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], edit)
	}
	return groups
}

// fitsVersion says whether an edit is safe for a document in another API version
// than the watched one: it is, in metadata and for fields that the document has.
func fitsVersion(doc object.Object, live object.Source, edit object.Edit) bool {
	if doc["apiVersion"] == live.Live["apiVersion"] || edit.Path[0].Field == "metadata" {
		return true
	}
	_, has := object.Get(doc, edit.Path, live.Shape)
	return has
}

// outside drops the edits that the patterns cover.
func outside(edits []object.Edit, patterns []object.Path) []object.Edit {
	return slices.DeleteFunc(edits, func(edit object.Edit) bool {
		return slices.ContainsFunc(patterns, func(p object.Path) bool { return p.Covers(edit.Path) })
	})
}

// parsePaths reads paths that the watcher wrote, and so are well formed.
func parsePaths(texts []string) []object.Path {
	var paths []object.Path
	for _, text := range texts {
		if path, err := object.ParsePath(text); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}
