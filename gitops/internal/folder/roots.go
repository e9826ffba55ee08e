package folder

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/reverser/reverser/gitops/internal/kustomize"
	"github.com/reverser/reverser/internal/object"
)

// root is a kustomization under the path that is applied as a whole, with its last render.
type root struct {
	dir    string
	tree   *kustomize.Tree
	render kustomize.Render
	// objects are the rendered ones of our namespace that have a source.
	objects map[object.Identity][]*kustomize.Source
	// hashed gives the present name of each generated object with a hash, by its name without one.
	hashed map[object.Identity]string
	// spellings gives the name in the sources for each one that the build changes.
	spellings map[string]string
	refusals  []*Refusal
	// foreign says that it renders into another namespace, so it is not built.
	foreign bool
}

// rootDirs gives the path's own kustomization, which is then all that an applier
// builds, or else the outermost ones below it.
func (f *Folder) rootDirs() []string {
	dirs := []string{f.options.Path}
	if f.repo.graph.File(f.options.Path) == "" {
		dirs = f.repo.graph.Outermost(f.options.Path)
	}
	return slices.DeleteFunc(dirs, func(dir string) bool {
		_, inChart := f.repo.chart(dir)
		return inChart
	})
}

// loadRoots builds the roots that are new or that a change touches, and returns the objects that differ.
func (f *Folder) loadRoots(changed []string) (map[object.Identity]bool, error) {
	affected := map[object.Identity]bool{}
	old := map[string]*root{}
	for _, r := range f.roots {
		old[r.dir] = r
	}
	var roots []*root
	for _, dir := range f.rootDirs() {
		r := old[dir]
		delete(old, dir)
		if r == nil || slices.ContainsFunc(changed, r.tree.DependsOn) {
			fresh, err := f.loadRoot(dir, r, changed)
			if err != nil {
				return nil, err
			}
			fresh.differences(r, affected)
			r.differences(fresh, affected)
			r = fresh
		}
		roots = append(roots, r)
	}
	for _, r := range old {
		r.differences(nil, affected)
	}
	f.roots = roots
	if slices.ContainsFunc(changed, func(name string) bool {
		return kustomize.IsKustomization(name) && kustomize.Within(f.options.Path, name)
	}) {
		// Documents can turn plain, or stop being so, without a change of their own.
		for name := range f.index.files {
			if !slices.ContainsFunc(roots, func(r *root) bool { return r.tree.Uses(name) > 0 }) {
				f.collectFile(affected, name)
			}
		}
	}
	return affected, nil
}

func (f *Folder) loadRoot(dir string, old *root, changed []string) (*root, error) {
	// A folder that is not part of a survey shares nothing.
	shared := cmp.Or(f.repo.survey, &survey{roots: map[string]*root{}, sound: map[string]bool{}})
	if r := shared.roots[dir]; r != nil {
		return r, nil
	}
	r := &root{dir: dir}
	shared.roots[dir] = r
	var err error
	if old == nil {
		r.tree, err = kustomize.Load(f.repo, dir, kustomize.Options{Full: f.options.Full, Cache: &shared.cache})
	} else {
		r.tree, err = old.tree.Reload(f.repo, changed)
	}
	if err != nil {
		return nil, err
	}
	top := r.tree.Root
	if r.foreign = !f.ours(top.Spec.Namespace); r.foreign {
		return r, nil
	}
	if r.refusals = f.opaqueInputs(r.tree); len(r.refusals) > 0 {
		return r, nil
	}
	if f.repo.graph.IsComponent(dir) {
		r.refusals = append(r.refusals, refuse("components", top.File, top.Line("kind"), "a Component is never built alone; choose the folder of the kustomization that is applied"))
	}
	problems := r.tree.Faults
	if !f.options.Full {
		problems = slices.Concat(problems, r.tree.Unmodelled)
	}
	for _, problem := range problems {
		r.refusals = append(r.refusals, (*Refusal)(problem))
	}
	if len(r.refusals) > 0 || (shared.atBases && shared.sound[dir]) {
		return r, nil
	}
	var render kustomize.Render
	var problem *kustomize.Problem
	if old != nil && old.render != nil && len(old.refusals) == 0 {
		render, problem = r.tree.Rebuild(f.repo, old.tree, old.render, changed)
	} else {
		render, problem = r.tree.Build(f.repo)
	}
	if problem != nil {
		r.refusals = append(r.refusals, (*Refusal)(problem))
		return r, nil
	}
	for _, layer := range r.tree.Layers() {
		shared.sound[layer.Dir] = true
	}
	if bug, is := errors.AsType[*Refusal](surviving(top.File, func() error { f.adopt(r, r.tree, render); return nil })); is {
		r.refusals = append(r.refusals, bug)
	}
	return r, nil
}

func (f *Folder) adopt(r *root, tree *kustomize.Tree, render kustomize.Render) {
	r.tree, r.render, r.objects = tree, render, make(map[object.Identity][]*kustomize.Source, len(render))
	r.hashed, r.spellings = map[object.Identity]string{}, map[string]string{}
	keys, chosen := make([]kustomize.Key, len(tree.Sources)), make(map[kustomize.Key]*kustomize.Source, len(render))
	for i, source := range tree.Sources {
		key := source.Key()
		keys[i] = key
		// Of two sources for one key, a patch has deleted the one that is not rendered.
		if render[key] != nil && !source.Dropped() && !source.Amends() && f.ours(key.Namespace) && (chosen[key] == nil || source.DeletedBy() == nil) {
			chosen[key] = source
		}
	}
	for i, source := range tree.Sources {
		key := keys[i]
		if chosen[key] != source {
			continue
		}
		r.objects[key.Identity] = append(r.objects[key.Identity], source)
		if stem, isHashed := source.Stem(); isHashed {
			r.hashed[object.Identity{Kind: key.Kind, Name: stem}] = key.Name
		}
		if key.Name != source.ID.Name {
			r.spellings[key.Name] = source.ID.Name
		}
	}
}

// differences adds the objects that other, which may be nil, renders otherwise or not at all.
func (r *root) differences(other *root, into map[object.Identity]bool) {
	if r == nil {
		return
	}
	for id, sources := range r.objects {
		for _, source := range sources {
			if key := source.Key(); other == nil || !sameObject(r.render[key], other.render[key]) && !object.Equal(r.render[key], other.render[key], nil) {
				into[id] = true
			}
		}
	}
}

func (r *root) places(id object.Identity) []place {
	var places []place
	for _, s := range r.objects[id] {
		doc := manifest{id: id, namespace: s.Key().Namespace, position: s.Position, line: s.Line, encrypted: r.tree.Encrypted(s.File)}
		places = append(places, place{manifest: doc, file: s.File, root: r, source: s})
	}
	return places
}

func (p place) key() kustomize.Key { return kustomize.Key{Identity: p.id, Namespace: p.namespace} }

func (r *root) object(p place) object.Object {
	if p.encrypted {
		return p.source.Value
	}
	return r.render[p.key()]
}

func (f *Folder) rootRefusals() []*Refusal {
	var refusals []*Refusal
	for _, r := range f.roots {
		refusals = append(refusals, r.refusals...)
		if r.dir != f.options.Path {
			continue
		}
		if top := r.tree.Root; r.foreign {
			refusals = append(refusals, refuse("namespace", top.File, top.Line("namespace"),
				"namespace puts every object into %s, not %s; choose this namespace's folder, or correct the field", top.Spec.Namespace, f.options.Namespace))
		}
		if shared := f.sharedRoot(r); shared != nil {
			refusals = append(refusals, shared)
		}
	}
	if len(f.roots) > 0 {
		return refusals
	}
	var shared *Refusal
	for name := range f.index.files {
		refusal := f.sharedFile(nil, name)
		if refusal == nil {
			return nil
		}
		if shared == nil || refusal.File < shared.File {
			shared = refusal
		}
	}
	if shared != nil {
		refusals = append(refusals, shared)
	}
	return refusals
}

// home returns the one kustomization that new objects belong in, or nil.
func (f *Folder) home() *root {
	var named, unnamed []*root
	for _, r := range f.roots {
		switch {
		case r.foreign:
		case r.tree.Root.Spec.Namespace != "":
			named = append(named, r)
		default:
			unnamed = append(unnamed, r)
		}
	}
	switch {
	case len(named) == 1:
		return named[0]
	case len(named) == 0 && len(unnamed) == 1:
		return unnamed[0]
	}
	return nil
}

// governed says whether a kustomization under the path decides if and how a file is applied.
func (f *Folder) governed(file string) bool {
	ours := f.options.Path
	for dir := path.Dir(file); kustomize.Within(ours, dir); dir = path.Dir(dir) {
		if f.repo.graph.File(dir) != "" {
			return true
		}
		if dir == "." {
			break
		}
	}
	return slices.ContainsFunc(f.repo.graph.Users(file), func(user string) bool { return kustomize.Within(ours, user) }) ||
		slices.ContainsFunc(f.roots, func(r *root) bool { return !r.foreign && r.tree.Uses(file) > 0 })
}

// unlisted says whether a file lies beside a kustomization that leaves it out.
func (f *Folder) unlisted(file string) bool {
	return !kustomize.IsKustomization(file) && f.governed(file) && !f.repo.graph.Named(file)
}

// isResource says whether a root takes a file's documents as objects.
func (r *root) isResource(file string) bool {
	isPatch := func(layer *kustomize.Layer) bool {
		return slices.ContainsFunc(layer.Patches, func(p *kustomize.Patch) bool { return p.File == file })
	}
	isInput, _ := r.tree.IsInput(file)
	return r.tree.Uses(file) > 0 && !isInput && !slices.ContainsFunc(r.tree.Layers(), isPatch)
}

func sharedWith(file string, users []string) *Refusal {
	const most = 3
	if len(users) > most {
		users = append(users[:most:most], "others")
	}
	return refuse(CodeShared, file, 0, "this is also built by %s, so it is never edited in place; give the target an overlay's folder", strings.Join(users, ", "))
}

func (f *Folder) sharedRoot(r *root) *Refusal {
	if overlays := f.repo.graph.Overlays(r.dir); len(overlays) > 0 {
		return sharedWith(r.tree.Root.File, overlays)
	}
	return nil
}

// sharedFile refuses a file or folder that a kustomization outside r, which may be nil, names.
func (f *Folder) sharedFile(r *root, name string) *Refusal {
	users := slices.DeleteFunc(f.repo.graph.Users(name), func(dir string) bool {
		return r != nil && slices.ContainsFunc(r.tree.Layers(), func(layer *kustomize.Layer) bool { return layer.Dir == dir })
	})
	if len(users) == 0 {
		return nil
	}
	return sharedWith(name, users)
}

// readOnly says why a file of a layer, or its kustomization, may not be edited in place, or nil.
func (f *Folder) readOnly(r *root, layer *kustomize.Layer, file string) *Refusal {
	if refusal := f.generatedFile(file); refusal != nil {
		return refusal
	}
	if r == nil {
		return f.sharedFile(nil, file)
	}
	if !kustomize.Within(f.options.Path, file) {
		return refuse(CodeInherited, file, 0, "this lies outside the target's path, so it is never edited; change it in Git")
	}
	if refusal := f.sharedFile(r, file); refusal != nil {
		return refusal
	}
	twice := r.tree.Uses(file) > 1
	for ; layer.Parent != nil; layer = layer.Parent {
		if refusal := f.sharedFile(r, layer.Dir); refusal != nil {
			refusal.File = file
			return refusal
		}
		twice = twice || slices.ContainsFunc(r.tree.Layers(), func(other *kustomize.Layer) bool { return other != layer && other.Dir == layer.Dir })
	}
	if twice {
		return refuse(CodeShared, file, 0, "%s includes this more than once, so it is never edited in place; change it in Git", r.dir)
	}
	return f.sharedRoot(r)
}

func (f *Folder) readOnlyPlace(p place) *Refusal {
	if p.root == nil {
		return f.readOnly(nil, nil, p.file)
	}
	return f.readOnly(p.root, p.source.Layer, p.file)
}

func (f *Folder) ownsLayer(r *root, layer *kustomize.Layer) bool {
	return f.readOnly(r, layer, layer.File) == nil
}

func (f *Folder) ownsPatch(r *root, patch *kustomize.Patch) bool {
	return f.ownsLayer(r, patch.Layer) && f.readOnly(r, patch.Layer, patch.File) == nil
}
