package kustomize

import (
	"slices"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/kio"

	"github.com/reverser/reverser/internal/object"
)

// links are the only ways in which, under the modelled fields, one document
// affects how another renders: kustomize moves a reference to a new namespace
// if what it refers to is part of the build.
var links = []struct {
	from []string
	to   string
}{
	{[]string{"RoleBinding", "ClusterRoleBinding"}, "ServiceAccount"},
	{[]string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "APIService", "CustomResourceDefinition"}, "Service"},
	{[]string{"Node"}, "ConfigMap"},
}

// BuildPart renders the objects of some resource files, and all others that
// those files can affect. A build's cost grows with the square of its size, and
// this one's does not depend on the rest. It stands for the whole as long as
// the tree has no unmodelled field, no object has left it, and nothing has changed
// but these files and the resources, replicas and patches that name their objects.
func (t *Tree) BuildPart(files Files, names []string) (Render, *Problem) {
	kept := t.related(names)
	below := map[*Layer][]*Source{}
	paths := map[string]bool{}
	for _, source := range t.Sources {
		if !kept[source.File] {
			continue
		}
		paths[source.File] = true
		for _, layer := range source.Layer.Chain() {
			below[layer], paths[layer.Dir] = append(below[layer], source), true
		}
	}
	render, problem := t.render(files, func(layer *Layer) types.Kustomization { return t.reduce(layer, paths, below[layer]) })
	if problem != nil && len(t.Faults) == 0 {
		// Only the whole can tell whether the fault is real or comes from leaving something out.
		return t.Build(files)
	}
	return render, problem
}

func (t *Tree) related(names []string) map[string]bool {
	kept := map[string]bool{}
	for _, name := range names {
		kept[name] = true
	}
	for grown := true; grown; {
		grown = false
		kinds, ids := map[string]bool{}, map[object.Identity]bool{}
		for _, source := range t.Sources {
			if kept[source.File] {
				kinds[source.ID.Kind], ids[source.ID] = true, true
			}
		}
		wanted := map[string]bool{}
		for _, link := range links {
			for _, from := range link.from {
				wanted[from] = kinds[link.to]
				wanted[link.to] = wanted[link.to] || kinds[from]
			}
		}
		for _, source := range t.Sources {
			if !kept[source.File] && (wanted[source.ID.Kind] || ids[source.ID]) {
				kept[source.File], grown = true, true
			}
		}
	}
	return kept
}

// reduce leaves out of a layer the other resources, and the entries that would fail without them.
func (t *Tree) reduce(layer *Layer, paths map[string]bool, sources []*Source) types.Kustomization {
	spec := layer.Spec
	spec.Resources, spec.Replicas, spec.Patches = nil, nil, nil
	for _, text := range layer.Spec.Resources {
		if name, _ := layer.Resolve(text); paths[name] {
			spec.Resources = append(spec.Resources, text)
		}
	}
	for _, entry := range layer.Spec.Replicas {
		if slices.ContainsFunc(sources, func(s *Source) bool { return s.ID.Name == entry.Name && Scalable(s.ID) && s.DeletedBy() == nil }) {
			spec.Replicas = append(spec.Replicas, entry)
		}
	}
	holds := func(kind, name string) bool {
		return slices.ContainsFunc(sources, func(s *Source) bool { return s.ID.Kind == kind && s.ID.Name == name })
	}
	for _, entry := range layer.Spec.Patches {
		name, _ := layer.Resolve(entry.Path)
		file := t.parsed[name]
		if entry.Target != nil || file == nil {
			spec.Patches = append(spec.Patches, entry)
			continue
		}
		// A file that kustomize cannot read stays whole, so that the build says so.
		nodes, err := kio.FromBytes(file.src)
		if err != nil || len(nodes) != len(file.docs) {
			spec.Patches = append(spec.Patches, entry)
			continue
		}
		for _, node := range nodes {
			if text, err := node.String(); err == nil && holds(node.GetKind(), node.GetName()) {
				spec.Patches = append(spec.Patches, types.Patch{Patch: text})
			}
		}
	}
	return spec
}
