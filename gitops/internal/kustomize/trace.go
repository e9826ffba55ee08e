package kustomize

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/reverser/reverser/internal/object"
)

// A full tree is built with a tag on each source: an annotation that holds its number. Whatever
// renames or merges the object, the tag comes out with it. Kustomize keeps annotations with
// this prefix even through a JSON6902 patch that replaces them all.
const tagPrefix = "internal.config.kubernetes.io/reverser-source-"

// taggedText is a document's text, before and after the number in its tag.
type taggedText struct{ before, after string }

// tag cuts a file into its documents as kustomize reads them. It gives none if those are not the ones that we read.
func (f *parsedFile) tag() []taggedText {
	if f.tagged != nil {
		return f.tagged
	}
	f.tagged = []taggedText{}
	nodes, err := provider.NewDefaultDepProvider().GetResourceFactory().RNodesFromBytes(f.src)
	if err != nil {
		return nil
	}
	texts := make([]taggedText, len(f.docs))
	for i, doc := range f.docs {
		id := object.Identify(doc.Value)
		at := slices.IndexFunc(nodes, func(n *yaml.RNode) bool {
			return n.GetKind() == id.Kind && n.GetName() == id.Name && n.GetApiVersion() == doc.Value["apiVersion"] && n.GetNamespace() == keyOf(doc.Value).Namespace
		})
		if len(doc.Value) == 0 {
			continue
		} else if at < 0 || nodes[at].DeAnchor() != nil || nodes[at].PipeE(yaml.SetAnnotation(tagPrefix+"N", "x")) != nil {
			return nil
		}
		plain(nodes[at].YNode())
		text, err := nodes[at].String()
		if nodes = slices.Delete(nodes, at, at+1); err != nil || strings.Count(text, tagPrefix) != 1 {
			return nil
		}
		texts[i].before, texts[i].after, _ = strings.Cut(text, tagPrefix+"N")
	}
	if len(nodes) == 0 {
		f.tagged = texts
	}
	return f.tagged
}

// plain takes from a node what the encoder does not always write so that it reads back the same.
func plain(node *yaml.Node) {
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	if node.Kind != yaml.ScalarNode {
		node.Style &^= yaml.FlowStyle
	} else if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 || strings.Contains(node.Value, "\n") {
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		plain(child)
	}
}

// tracing presents a full tree, or a part of it, to kustomize.
type tracing struct {
	*view
	// part is nil for the whole.
	part    *part
	numbers map[*Source]int
	// sources has the built ones that each layer transforms.
	sources map[*Layer][]*Source
	aliases int
}

// buildTraced renders a part or, given nil, everything. It notes the result on the sources that it stands for.
func (t *Tree) buildTraced(files Files, p *part) (Render, *Problem) {
	tr := &tracing{part: p, numbers: map[*Source]int{}, sources: map[*Layer][]*Source{}}
	for i, s := range t.Sources {
		if p == nil || p.built[s] {
			tr.numbers[s] = i
			for _, layer := range s.Layer.Chain() {
				tr.sources[layer] = append(tr.sources[layer], s)
			}
		}
	}
	objects, problem := t.runView(files, func(v *view) {
		tr.view = v
		tr.serveLayer(t.Root, path.Join(mount, t.Root.Dir))
	})
	if problem != nil {
		return nil, problem
	}
	render, made := Render{}, tr.match(objects)
	for s := range tr.numbers {
		if p != nil && !p.wanted[s] {
			continue
		}
		if s.traced = (traced{rendered: made[s], renderedAs: keyOf(made[s]), dropped: made[s] == nil}); !s.dropped {
			render[s.Key()] = s.rendered
		}
	}
	for _, obj := range objects {
		if p == nil {
			render[keyOf(obj)] = obj
		}
	}
	return render, nil
}

// match takes the tags off the objects. One that a patch has left none goes by its name.
func (tr *tracing) match(objects []object.Object) map[*Source]object.Object {
	made := map[*Source]object.Object{}
	var untagged []object.Object
	for _, obj := range objects {
		annotations, tagged := object.Map(obj, "metadata", "annotations"), false
		for key := range annotations {
			number, isTag := strings.CutPrefix(key, tagPrefix)
			if i, err := strconv.Atoi(number); isTag && err == nil && i >= 0 && i < len(tr.tree.Sources) {
				delete(annotations, key)
				// A replacement may have copied the tag to another object.
				if s := tr.tree.Sources[i]; made[s] == nil || closest([]*Source{s}, object.Identify(made[s])) == nil {
					made[s], tagged = obj, true
				}
			}
		}
		if len(annotations) == 0 {
			delete(object.Map(obj, "metadata"), "annotations")
		}
		if !tagged {
			untagged = append(untagged, obj)
		}
	}
	for _, obj := range untagged {
		free := tr.tree.sourcesWhere(func(s *Source) bool {
			_, built := tr.numbers[s]
			return built && made[s] == nil
		})
		if s := closest(free, object.Identify(obj)); s != nil {
			made[s] = obj
		}
	}
	return made
}

// spell is the reference from a folder to a path, which kustomize cannot take for an address.
func spell(dir, name string) string {
	relative, _ := filepath.Rel(dir, name) // both are absolute
	return "./" + filepath.ToSlash(relative)
}

func (tr *tracing) alias(name string) string {
	tr.aliases++
	return alias(name, tr.aliases)
}

// serveLayer gives the view a layer's kustomization in the folder dir, and all that it lists.
//
//nolint:staticcheck // People still write the deprecated fields.
func (tr *tracing) serveLayer(layer *Layer, dir string) {
	spec, resources := layer.Spec, []string{}
	child := func(layer *Layer) string {
		at := tr.alias(layer.Dir)
		tr.serveLayer(layer, at)
		return spell(dir, at)
	}
	for _, item := range layer.listed {
		if item.base == nil {
			if text := tr.documents(item); len(text) > 0 {
				at := tr.alias(item.file)
				tr.served[at], resources = text, append(resources, spell(dir, at))
			}
		} else if tr.part == nil || tr.part.needs(item.base, tr.sources[item.base]) {
			resources = append(resources, child(item.base))
		}
	}
	spec.Components = nil
	for _, component := range layer.components {
		spec.Components = append(spec.Components, child(component))
	}
	spec.ConfigMapGenerator, spec.SecretGenerator = nil, nil
	for _, s := range tr.sources[layer] {
		if s.Layer != layer || s.Generator == nil || tr.amendsNothing(s) {
			continue
		}
		switch args := tr.tagGenerator(s); s.Generator.Field {
		case FieldConfigMaps:
			spec.ConfigMapGenerator = append(spec.ConfigMapGenerator, types.ConfigMapArgs{GeneratorArgs: args})
		case FieldSecrets:
			spec.SecretGenerator = append(spec.SecretGenerator, types.SecretArgs{GeneratorArgs: args, Type: layer.Spec.SecretGenerator[s.Position].Type})
		}
	}
	spec.Generators, spec.Transformers, spec.Validators = layer.builtins["generators"], layer.builtins["transformers"], layer.builtins["validators"]
	spec.HelmCharts, spec.HelmGlobals, spec.HelmChartInflationGenerator, spec.SortOptions = nil, nil, nil, nil
	tr.prune(layer, &spec)
	tr.deprecated = tr.deprecated || len(spec.PatchesStrategicMerge)+len(spec.PatchesJson6902)+len(spec.Vars)+len(spec.CommonLabels) > 0
	tr.served[path.Join(dir, path.Base(layer.File))] = object.Encode(struct {
		types.Kustomization
		// Even when empty, since kustomize rejects a kustomization that says nothing.
		Resources []string `json:"resources"`
	}{spec, resources})
}

// documents returns the text of a resource file's built sources.
func (tr *tracing) documents(item listing) (text []byte) {
	file := tr.tree.parsed[item.file]
	for _, s := range item.sources {
		number, built := tr.numbers[s]
		if !built || len(s.Value) == 0 {
			continue
		}
		if len(file.tag()) == 0 {
			return file.src
		}
		doc := file.tag()[s.Position]
		text = append(text, "---\n"+doc.before+tagPrefix+strconv.Itoa(number)+doc.after...)
	}
	return text
}

func (tr *tracing) tagGenerator(s *Source) types.GeneratorArgs {
	args, options := s.Generator.GeneratorArgs, types.GeneratorOptions{}
	if args.Options != nil {
		options = *args.Options
	}
	annotations := map[string]string{tagPrefix + strconv.Itoa(tr.numbers[s]): "x"}
	maps.Copy(annotations, options.Annotations)
	options.Annotations, args.Options = annotations, &options
	return args
}

// Dropped says that a build of a full tree has made nothing of the source.
func (s *Source) Dropped() bool { return s.dropped }

// sourceKey names a source in a way that holds across reloads.
type sourceKey struct {
	trail, file string
	key         Key
	nth         int
}

func (s *Source) stable() sourceKey {
	key := sourceKey{trail: s.Layer.trail, file: s.File, key: Key{s.ID, s.namespace}}
	if s.Generator != nil {
		key.nth = s.Generator.nth
	}
	return key
}

// Counterpart returns this tree's source for one of an earlier or later tree, or nil.
func (t *Tree) Counterpart(other *Source) *Source {
	key := other.stable()
	for _, s := range t.Sources {
		if s.ID == other.ID && s.stable() == key {
			return s
		}
	}
	return nil
}

// inherit takes over what builds have noted on an earlier tree, for the sources that the next build leaves out.
func (t *Tree) inherit(earlier *Tree) {
	known := make(map[sourceKey]*Source, len(earlier.Sources))
	for _, s := range earlier.Sources {
		known[s.stable()] = s
	}
	for _, s := range t.Sources {
		if old := known[s.stable()]; old != nil {
			s.traced = old.traced
		}
	}
}
