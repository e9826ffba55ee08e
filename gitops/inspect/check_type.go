package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reverser/reverser/gitops/internal/crdcheck"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

// typeOf takes an apiVersion such as example.com for a group whose version was left out.
func typeOf(obj object.Object) store.Type {
	group, version, grouped := strings.Cut(object.String(obj, "apiVersion"), "/")
	if !grouped && !strings.Contains(group, ".") {
		group, version = "", group
	}
	return store.Type{Group: group, Version: version, Kind: object.String(obj, "kind")}
}

// knownGroup has served versions by kind: for the kind that was asked for, or for all that a cluster has in its API group.
type knownGroup map[string][]string

// unserved says why no API server would know a document's type. It is empty if one might.
func (g knownGroup) unserved(obj object.Object, allowVariables bool) []crdcheck.Finding {
	t, apiVersion := typeOf(obj), object.String(obj, "apiVersion")
	versions, known := g[t.Kind]
	switch {
	case len(g) == 0 || slices.Contains(versions, t.Version) || allowVariables && strings.Contains(apiVersion+t.Kind, "${"):
		return nil
	case known:
		return []crdcheck.Finding{{Field: "apiVersion", Steps: []string{"apiVersion"}, Message: fmt.Sprintf(
			"%s is not served in version %q; served versions: %s", t.Kind, apiVersion, cmp.Or(strings.Join(versions, ", "), "none"))}}
	default:
		return []crdcheck.Finding{{Field: "kind", Steps: []string{"kind"}, Message: fmt.Sprintf(
			"%s has no kind %q; correct it, or give its CRD with --crd; known kinds: %s", t.Group, t.Kind, strings.Join(slices.Sorted(maps.Keys(g)), ", "))}}
	}
}
