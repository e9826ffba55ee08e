package folder

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/reverser/reverser/gitops/internal/kustomize"
	"github.com/reverser/reverser/internal/object"
)

// locations name map entries by the keys and list indexes that lead to them.
type locations map[string]bool

// injected finds the labels and annotations in an object that equal what the
// layers set. Which of them the layers really set depends on the type and the
// place, and only a build tells: they are left out, and put back if missed.
func injected(obj object.Object, layer *kustomize.Layer) locations {
	found := locations{}
	filterEntries(obj, "", "", func(location, holder, key string, value any) bool {
		if by, _, text := layer.Injects(holder, key); by != nil && value == text {
			found[location] = true
		}
		return true
	})
	return found
}

// gained finds a label or annotation that the layers put into got and that want lacks there, and the field that sets it.
func gained(got, want object.Object, layer *kustomize.Layer) (by *kustomize.Layer, field, key string) {
	extra := injected(got, layer).minus(injected(want, layer))
	if len(extra) == 0 {
		return nil, "", ""
	}
	steps := strings.Split(slices.Min(slices.Collect(maps.Keys(extra))), "\n")
	key = steps[len(steps)-1]
	by, field, _ = layer.Injects(steps[len(steps)-2], key)
	return by, field, key
}

func (l locations) minus(other locations) locations {
	rest := maps.Clone(l)
	maps.DeleteFunc(rest, func(location string, _ bool) bool { return other[location] })
	return rest
}

// cut returns the object without those entries, and without the maps that this empties.
func (l locations) cut(obj object.Object) object.Object {
	if len(l) == 0 {
		return obj
	}
	rest, _ := filterEntries(obj, "", "", func(location, _, _ string, _ any) bool { return !l[location] }).(object.Object)
	return rest
}

func filterEntries(value any, location, holder string, keep func(location, holder, key string, value any) bool) any {
	switch value := value.(type) {
	case object.Object:
		kept := make(object.Object, len(value))
		for key, entry := range value {
			at := location + "\n" + key
			if !keep(at, holder, key, entry) {
				continue
			}
			if rest := filterEntries(entry, at, key, keep); isVoid(entry) || !isVoid(rest) {
				kept[key] = rest
			}
		}
		return kept
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = filterEntries(item, location+"\n"+strconv.Itoa(i), "", keep)
		}
		return items
	}
	return value
}

// emptied finds the label and annotation maps that an edit left empty in a
// source because the render has more in them.
func emptied(before, after object.Object) locations {
	find := func(obj object.Object) locations {
		found := locations{}
		filterEntries(obj, "", "", func(location, _, key string, value any) bool {
			if (key == "labels" || key == "annotations") && isVoid(value) {
				found[location] = true
			}
			return true
		})
		return found
	}
	return find(after).minus(find(before))
}
