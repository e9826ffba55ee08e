package kustomize

import (
	"cmp"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reverser/reverser/gitops/internal/yamledit"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/internal/panics"
)

// maxLayers stops bases that include one another twice over from growing exponentially.
const maxLayers = 2000

// Tree is everything that one build root reaches. Once it is loaded, only a build
// of a full tree changes it, by noting on each source what became of it.
type Tree struct {
	Root    *Layer
	Sources []*Source
	// Faults prevent a build. Unmodelled fields allow one, but no edit unless the tree is full.
	Faults, Unmodelled []*Problem
	// Omissions are the entries that a full tree is built without.
	Omissions []*Omission

	// full says that the tree takes every construct, and traces its objects through a build.
	full bool
	// copies are the replacements and vars. entangled says that no part can be built without the rest.
	copies    []*Copy
	entangled bool
	// raw are the generators' files, which need not be YAML.
	raw map[string]*rawFile

	layers []*Layer
	// inputs are the paths that were looked at, also in vain. uses counts how often a file is a resource or patch.
	inputs map[string]bool
	uses   map[string]int
	parsed map[string]*parsedFile
	// encryptedPatches are the documents of the patch files that SOPS has encrypted.
	encryptedPatches []*Patch
}

// Layer is a kustomization at one place in a tree.
type Layer struct {
	*Kustomization
	Parent  *Layer
	Patches []*Patch

	// trail tells the layer from others of the same folder, and holds across reloads.
	trail string
	// listed has its resources in order: a base or a file each.
	components   []*Layer
	listed       []listing
	patchEntries []patchEntry
	// builtins are its generators, transformers and validators that kustomize itself provides.
	builtins map[string][]string
}

type listing struct {
	base    *Layer
	file    string
	sources []*Source
}

// Source is a document that a layer lists or, in a full tree, an entry that generates an object.
type Source struct {
	ID             object.Identity
	Value          object.Object
	File           string
	Position, Line int
	Layer          *Layer
	// Generator is nil for a document.
	Generator *Generator

	// namespace is the one in Value.
	namespace string
	traced
}

// traced is what the last build of a full tree has made of a source.
type traced struct {
	rendered   object.Object
	renderedAs Key
	// dropped says that it has made nothing.
	dropped bool
}

type parsedFile struct {
	src           []byte
	docs          []yamledit.Document
	keys          []Key // of docs
	encrypted     bool
	broken        *Problem
	kustomization *Kustomization
	// values is how many the documents hold.
	values int
	// operations are those of a JSON6902 patch.
	operations []any
	// tagged has the documents as a traced build reads them, once one has.
	tagged []taggedText
}

// Options say how to load a tree.
type Options struct {
	// Full takes every construct that can be built here, and leaves out the entries that only add objects and cannot.
	Full bool
	// Cache, if set, spares parsing a file again for each tree. The files must not change meanwhile.
	Cache *Cache
}

// Cache holds parsed files. Its zero value is empty.
type Cache struct{ files map[string]*parsedFile }

// Load reads what the kustomization in dir reaches. Its errors are those of the files.
func Load(files Files, dir string, options Options) (*Tree, error) {
	cache := cmp.Or(options.Cache, &Cache{})
	if cache.files == nil {
		cache.files = map[string]*parsedFile{}
	}
	t, err := load(files, dir, options.Full, cache.files, nil, 0)
	maps.Copy(cache.files, t.parsed)
	return t, err
}

// Reload is Load after a change, and parses only the changed files.
func (t *Tree) Reload(files Files, changed []string) (*Tree, error) {
	known, raw := maps.Clone(t.parsed), maps.Clone(t.raw)
	for _, name := range changed {
		delete(known, name)
		delete(raw, name)
	}
	fresh, err := load(files, t.Root.Dir, t.full, known, raw, len(t.inputs))
	if t.full {
		fresh.inherit(t)
	}
	return fresh, err
}

// DependsOn says whether a change to that file can alter the tree or its render.
func (t *Tree) DependsOn(name string) bool {
	for at := name; at != "."; at = path.Dir(at) {
		if t.inputs[at] {
			return true
		}
	}
	return false
}

// Uses says how often the tree takes a file as a resource, a patch or a generator's input.
func (t *Tree) Uses(file string) int { return t.uses[file] }

// Files yields the YAML files that the tree has read.
func (t *Tree) Files() iter.Seq[string] {
	return slices.Values(slices.DeleteFunc(slices.Collect(maps.Keys(t.parsed)), isInline))
}

// Encrypted says whether SOPS has encrypted any part of a resource or patch file.
func (t *Tree) Encrypted(file string) bool { return t.parsed[file] != nil && t.parsed[file].encrypted }

// Layers lists the kustomizations, each before those that it reaches.
func (t *Tree) Layers() []*Layer { return t.layers }

type loader struct {
	*Tree
	files Files
	known map[string]*parsedFile
	err   error
	// knownRaw is to raw as known is to parsed.
	knownRaw map[string]*rawFile
	size     size
	// reading is the file that was taken up last, and so the one to blame for a panic.
	reading string
}

// load takes the number of files to expect, or 0.
func load(files Files, dir string, full bool, known map[string]*parsedFile, raw map[string]*rawFile, size int) (*Tree, error) {
	l := &loader{files: files, known: known, knownRaw: raw, Tree: &Tree{
		full: full, raw: map[string]*rawFile{},
		inputs: make(map[string]bool, size), uses: make(map[string]int, size), parsed: make(map[string]*parsedFile, size),
	}}
	bug := panics.Catch(func() error { l.Root = l.layer(dir, nil); return nil })
	if l.Root == nil {
		l.Root = &Layer{Kustomization: &Kustomization{Dir: dir, File: path.Join(dir, fileNames[0])}}
		if bug != nil {
			l.fault(brokenFile(cmp.Or(l.reading, l.Root.File), bug))
		} else {
			l.fault(l.Root.problem(CodeMissingFile, "", "the folder has no kustomization"))
		}
	}
	if limit := l.passedLimit(); limit != "" {
		l.Faults = []*Problem{l.Root.problem(CodeBuildFailed, "resources", "the build is over the limit of %s, at %s; give the target a smaller folder", limit, l.reading)}
	}
	return l.Tree, l.err
}

func (l *loader) fault(p *Problem) { l.Faults = append(l.Faults, p) }

func (l *loader) stat(name string) (fs.FileMode, bool) {
	mode, there, err := l.files.Stat(name)
	l.err = cmp.Or(l.err, err)
	// A folder matters only through the files that are read in it.
	l.inputs[name] = !there || !mode.IsDir()
	return mode, there
}

func (l *loader) read(name string) *parsedFile {
	l.reading = name
	file := cmp.Or(l.parsed[name], l.known[name])
	if file == nil {
		src, err := l.files.ReadFile(name)
		l.err = cmp.Or(l.err, err)
		file = parseFile(name, src)
	}
	l.parsed[name] = file
	l.size.bytes += len(file.src)
	l.size.values += file.values
	return file
}

func parseFile(name string, src []byte) *parsedFile {
	if IsKustomization(name) {
		return &parsedFile{src: src, kustomization: Parse(name, src)}
	}
	text, err := yamledit.Parse(name, src)
	if err != nil {
		return &parsedFile{broken: brokenFile(name, err)}
	}
	file := &parsedFile{src: src, docs: text.Documents(), encrypted: text.Encrypted()}
	if len(file.docs) == 0 {
		file.operations = readOperations(src)
	}
	for _, doc := range file.docs {
		file.keys, file.values = append(file.keys, keyOf(doc.Value)), file.values+countValues(doc.Value)
	}
	return file
}

// layer loads a folder's kustomization, or returns nil if it has none.
func (l *loader) layer(dir string, parent *Layer) *Layer {
	var layer *Layer
	for _, base := range fileNames {
		name := path.Join(dir, base)
		switch mode, there := l.stat(name); {
		case !there || !mode.IsRegular():
		case layer != nil:
			l.fault(&Problem{Code: CodeBuildFailed, File: name, Message: "the folder has two kustomization files; remove one"})
		default:
			layer = &Layer{Kustomization: l.read(name).kustomization, Parent: parent}
		}
	}
	if layer == nil {
		return nil
	}
	if l.layers = append(l.layers, layer); parent != nil {
		layer.trail = parent.trail + "\n" + dir
	}
	if layer.broken != nil {
		l.fault(layer.broken)
		return layer
	}
	l.Unmodelled = append(l.Unmodelled, layer.unmodelled()...)
	if unknown := layer.unknownField(); unknown != nil {
		l.fault(unknown)
	}
	for _, text := range layer.Spec.Resources {
		l.resource(layer, reference{"resources", text})
	}
	if l.full {
		l.generators(layer)
	}
	for _, text := range layer.Spec.Components {
		l.resource(layer, reference{"components", text})
	}
	l.patches(layer)
	l.sideInputs(layer)
	return layer
}

// follow checks a reference, and reports why it cannot be followed.
func (l *loader) follow(layer *Layer, ref reference) (name string, isDir, ok bool) {
	name, inside := layer.Resolve(ref.text)
	var mode fs.FileMode
	var there bool
	if inside {
		mode, there = l.stat(name)
	}
	isFile := there && mode.IsRegular()
	fail := func(code, format string) {
		l.fault(layer.problem(code, ref.field, "%s names %s, "+format, ref.field, withoutCredentials(ref.text)))
	}
	switch {
	case (!isFile || strings.Contains(ref.text, ":") || ref.field != "resources") && address.MatchString(ref.text):
		const remote = "which is remote and never fetched; copy it into the repository"
		switch {
		case ref.field != "resources" && ref.field != "generators":
			fail(CodeRemoteBase, remote)
		case l.full:
			l.omit(layer, CodeRemoteBase, ref.field, withoutCredentials(ref.text))
		default:
			fail(CodeRemoteBase, remote+OrFull)
		}
	case !inside:
		fail(CodeOutside, "which lies outside the repository; copy it in")
	case !there || ref.text == "":
		l.fault(layer.missing(ref))
	case !isFile && !mode.IsDir():
		fail(CodeSymlink, "a link or submodule, which is never followed; name the real path")
	default:
		return name, mode.IsDir(), true
	}
	return name, false, false
}

func (k *Kustomization) missing(ref reference) *Problem {
	return k.problem(CodeMissingFile, ref.field, "%s names %s, which is no file or kustomization in this repository; add it or remove the entry", ref.field, ref.text)
}

// withoutCredentials drops the parts of an address that may hold a token.
func withoutCredentials(text string) string {
	text, _, _ = strings.Cut(text, "?")
	if scheme, rest, isURL := strings.Cut(text, "://"); isURL {
		return scheme + "://" + rest[strings.LastIndex(rest, "@")+1:]
	}
	return text
}

func (l *loader) resource(layer *Layer, ref reference) {
	name, isDir, ok := l.follow(layer, ref)
	switch {
	case !ok:
	case !isDir && l.full && ref.field == "components":
		l.fault(layer.missing(ref))
	case !isDir:
		l.sources(layer, name)
	case layer.leadsBackTo(name):
		l.fault(layer.problem(CodeCycle, ref.field, "%s names %s, which leads back to this kustomization; remove the entry", ref.field, ref.text))
	case len(l.layers) >= maxLayers:
		l.fault(&Problem{Code: CodeBuildFailed, File: l.layers[0].File, Message: "the build reaches too many kustomizations; include each base once"})
	default:
		switch child := l.layer(name, layer); {
		case child == nil:
			l.fault(layer.missing(ref))
		case ref.field == "components":
			layer.components = append(layer.components, child)
		default:
			layer.listed = append(layer.listed, listing{base: child})
		}
	}
}

func (l *Layer) leadsBackTo(dir string) bool {
	return l != nil && (Within(dir, l.Dir) || l.Parent.leadsBackTo(dir))
}

// documents returns those of a file that the build will read. Parsing it here
// first keeps an alias bomb or the like away from kustomize, which has no limits.
func (l *loader) documents(name string) (docs []yamledit.Document, ok bool) {
	if l.uses[name]++; l.passedLimit() != "" {
		return nil, false
	}
	file := l.read(name)
	if file.broken != nil {
		l.fault(file.broken)
	}
	return file.docs, file.broken == nil
}

func (l *loader) sources(layer *Layer, name string) {
	docs, _ := l.documents(name)
	first, file := len(l.Sources), l.parsed[name]
	for position, doc := range docs {
		id := file.keys[position]
		if len(doc.Value) > 0 && (id.Kind == "" || id.Name == "") {
			l.fault(&Problem{Code: CodeBrokenFile, File: name, Line: doc.Line, Message: "a kustomization lists this document, which has no kind or no name; complete it or remove the entry"})
		}
		l.Sources = append(l.Sources, &Source{ID: id.Identity, namespace: id.Namespace, Value: doc.Value, File: name, Position: position, Line: doc.Line, Layer: layer})
	}
	layer.listed = append(layer.listed, listing{file: name, sources: slices.Clip(l.Sources[first:])})
}

// sideInputs checks what only unmodelled fields reach.
func (l *loader) sideInputs(layer *Layer) {
	for _, ref := range layer.sideFiles() {
		generated := strings.HasSuffix(ref.field, "Generator")
		if l.full && (generated || strings.HasPrefix(ref.field, "patches")) {
			continue // these have loaders of their own
		}
		if name, isDir, ok := l.follow(layer, ref); ok && !isDir && !generated {
			l.documents(name)
		}
	}
	if len(layer.Spec.HelmCharts) > 0 {
		field := "helmCharts"
		if layer.value["helmChartInflationGenerator"] != nil {
			field = "helmChartInflationGenerator"
		}
		if l.full {
			l.omit(layer, field, field, "the chart "+layer.Spec.HelmCharts[0].Name)
		} else {
			l.fault(layer.fieldProblem(field))
		}
	}
	if l.full {
		l.findCopies(layer)
	}
	for _, ref := range layer.plugins() {
		l.plugin(layer, ref)
	}
}
