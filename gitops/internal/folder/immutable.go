package folder

import (
	"github.com/reverser/reverser/gitops/internal/kustomize"
	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/object"
)

// immutable lists the fields of spec that a kustomization's labels and annotations
// reach, and that the API server keeps as they were created.
var immutable = map[groupKind][]string{
	{"apps", "Deployment"}:  {"selector"},
	{"apps", "DaemonSet"}:   {"selector"},
	{"apps", "ReplicaSet"}:  {"selector"},
	{"apps", "StatefulSet"}: {"selector", "volumeClaimTemplates"},
	{"batch", "Job"}:        {"selector", "template"},
}

// unappliable refuses a new object whose render the server would not take over
// the live one. That would fail every later apply of the whole folder.
func unappliable(source *kustomize.Source, got, live object.Object) *Refusal {
	const consequence = "which the API server does not let change, so the folder could no longer be applied"
	for _, name := range immutable[groupKind{source.ID.Group, source.ID.Kind}] {
		part := func(obj object.Object) object.Object {
			return object.Object{name: object.Map(intent.Minimal(obj, nil), "spec")[name]}
		}
		rendered, created := part(got), part(live)
		if layer, field, key := gained(rendered, created, source.Layer); layer != nil {
			return refuse(field, layer.File, layer.Line(field), "%s would add %s to spec.%s of the new %s, %s; create the object again with %[2]s there",
				field, key, name, source.ID, consequence)
		}
		if patches := source.Patches(); len(patches) > 0 && !object.Equal(rendered, created, nil) {
			last := patches[len(patches)-1]
			return refuse("patches", last.File, last.Line, "this patch would add to spec.%s of the new %s, %s; narrow its target, or create the object again with those values",
				name, source.ID, consequence)
		}
	}
	return nil
}
