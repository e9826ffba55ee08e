package kustomize

import (
	"cmp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/internal/sops"
)

// Chain lists the layers that transform this one's objects, in order: itself and
// those above it, each after its components.
func (l *Layer) Chain() []*Layer {
	var chain []*Layer
	for from := (*Layer)(nil); l != nil; from, l = l, l.Parent {
		// A component's own objects miss the components before it.
		chain = l.appendAfter(chain, l.components[slices.Index(l.components, from)+1:])
	}
	return chain
}

func (l *Layer) appendAfter(chain, components []*Layer) []*Layer {
	for _, component := range components {
		chain = component.appendAfter(chain, component.components)
	}
	return append(chain, l)
}

// Namespace returns the one that the layer's chain gives its objects, or "".
func (l *Layer) Namespace() (namespace string) {
	for _, layer := range l.Chain() {
		namespace = cmp.Or(layer.Spec.Namespace, namespace)
	}
	return namespace
}

// Key returns the name under which a source is rendered. It is a prediction, unless a build has traced the source.
func (s *Source) Key() Key {
	if s.rendered != nil {
		return s.renderedAs
	}
	namespace := s.Layer.Namespace()
	if namespace == "" || ClusterScoped(s.ID.Group, s.ID.Kind) {
		namespace = object.String(s.Value, "metadata", "namespace")
	}
	id, names := s.ID, s.affixed()
	id.Name = names[len(names)-1]
	return Key{id, namespace}
}

// Patches lists those that apply to a source, in order. It only guides an edit; a build has the last word.
func (s *Source) Patches() []*Patch {
	var patches []*Patch
	names := s.names()
	namespaces := []string{object.String(s.Value, "metadata", "namespace")}
	for _, layer := range s.Layer.Chain() {
		for _, patch := range layer.Patches {
			if patch.maySelect(s, names) && patch.selects(s, namespaces) {
				patches = append(patches, patch)
			}
		}
		if layer.Spec.Namespace != "" {
			namespaces = append(namespaces, layer.Spec.Namespace)
		}
	}
	return patches
}

// EncryptedPatch returns a patch of a source that lies in a SOPS file, or nil. Patches can miss one that
// selects by a label which a layer adds, but that one leaves its SOPS metadata in the rendered object.
func (t *Tree) EncryptedPatch(s *Source, rendered object.Object) *Patch {
	if len(t.encryptedPatches) == 0 {
		return nil
	}
	patches := s.Patches()
	if i := slices.IndexFunc(patches, func(p *Patch) bool { return t.Encrypted(p.File) }); i >= 0 {
		return patches[i]
	}
	for _, patch := range t.encryptedPatches {
		if sops.Marked(rendered) && object.String(rendered, "sops", "mac") == object.String(patch.Value, "sops", "mac") {
			return patch
		}
	}
	return nil
}

// DeletedBy returns the patch that keeps a source out of the render, or nil.
func (s *Source) DeletedBy() *Patch {
	patches := s.Patches()
	if i := slices.IndexFunc(patches, (*Patch).Deletes); i >= 0 {
		return patches[i]
	}
	return nil
}

// Scalable says whether replicas entries apply to a type.
func Scalable(id object.Identity) bool {
	return slices.Contains([]string{"Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"}, id.Kind)
}

// Origin is the last entry or patch that sets a value. With neither, the value is the source's own.
type Origin struct {
	// Entry is the layer whose images or replicas sets it.
	Entry *Layer
	Patch *Patch
}

// ReplicasOrigin says where a scalable object's replica count comes from.
func (s *Source) ReplicasOrigin() (origin Origin) {
	patches := s.Patches()
	for _, layer := range s.Layer.Chain() {
		for _, patch := range patches {
			if _, sets := object.Map(patch.Value, "spec")["replicas"]; sets && patch.Layer == layer {
				origin = Origin{Patch: patch}
			}
		}
		if slices.ContainsFunc(layer.Spec.Replicas, func(entry types.Replica) bool { return entry.Name == s.ID.Name }) {
			origin = Origin{Entry: layer}
		}
	}
	return origin
}

// Injects finds the field by which this layer or one above sets a label or
// annotation, given the name of the map that holds it.
func (l *Layer) Injects(holder, key string) (by *Layer, field, value string) {
	for _, l := range l.Chain() {
		note := func(name string, pairs map[string]string) {
			if text, sets := pairs[key]; sets {
				by, field, value = l, name, text
			}
		}
		switch {
		case holder == "annotations":
			note("commonAnnotations", l.Spec.CommonAnnotations)
		case holder == "selector" || strings.HasSuffix(strings.ToLower(holder), "labels"):
			for _, entry := range l.Spec.Labels {
				note("labels", entry.Pairs)
			}
			note("commonLabels", l.Spec.CommonLabels) //nolint:staticcheck // People still write the deprecated field.
		}
	}
	return by, field, value
}
