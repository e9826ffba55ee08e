package inspect

import (
	"slices"
	"strconv"
	"strings"

	"github.com/reverser/reverser/gitops/internal/crdcheck"
	"github.com/reverser/reverser/gitops/internal/folder"
	"github.com/reverser/reverser/gitops/internal/yamledit"
	"github.com/reverser/reverser/internal/object"
)

// manifest is an object as it would be applied, and the place of its source.
type manifest struct {
	checkout *checkout
	value    object.Object
	file     string
	line     int
	// render is nil for a document that is applied as it is written.
	render *render
}

// render is a build, with the checked files among which its patches may be.
type render struct {
	folder.Build
	nearby []string
}

// home is the path that says which environment a manifest belongs to.
func (m *manifest) home() string {
	if m.render != nil {
		return m.checkout.onDisk(m.render.Dir)
	}
	return m.checkout.onDisk(m.file)
}

// place points a finding at the source's nearest line, or at the patch that set the value.
func (m *manifest) place(f crdcheck.Finding) CheckFinding {
	k, id := m.checkout, object.Identify(m.value)
	placed := CheckFinding{File: k.shown(m.file), Line: m.line, Object: id.String(), Field: f.Field, Message: f.Message}
	best := 0
	consider := func(name string, fits func(yamledit.Document) bool) {
		file := k.parse(name)
		if file == nil {
			return
		}
		for position, doc := range file.Documents() {
			if !fits(doc) {
				continue
			}
			steps, same := trace(doc.Value, m.value, f.Steps)
			score := 2 * len(steps)
			if same {
				score++
			}
			if score > best || same && score == best {
				best, placed.File, placed.Line = score, k.shown(name), file.LineAt(position, steps)
			}
		}
	}
	consider(m.file, func(doc yamledit.Document) bool { return doc.Line == m.line })
	if m.render == nil {
		return placed
	}
	placed.Kustomization = k.shown(m.render.Dir)
	for _, name := range m.render.patches() {
		consider(name, func(doc yamledit.Document) bool {
			target := object.Identify(doc.Value)
			return target.Kind == id.Kind && strings.Contains(id.Name, target.Name) // the render may add a prefix
		})
	}
	return placed
}

// patches lists the inputs that are no object's source.
func (r *render) patches() []string {
	sources := map[string]bool{}
	for _, doc := range r.Objects {
		sources[doc.File] = true
	}
	return slices.DeleteFunc(slices.Clone(r.nearby), func(name string) bool { return sources[name] || !r.Reads(name) })
}

// parse returns nil for a file that cannot be read, which its build reports.
func (k *checkout) parse(name string) *yamledit.File {
	if k.parsed[name] == nil {
		k.parsed[name], _ = readManifestFile(k.onDisk(name))
	}
	return k.parsed[name]
}

// trace follows steps through a render as far as a source has them, where list
// items may be at other indexes. It also says whether both end at the same value.
func trace(source, rendered any, steps []string) (inSource []string, same bool) {
	for _, step := range steps {
		next := crdcheck.Enter(rendered, step)
		if items, isList := source.([]any); isList {
			step = strconv.Itoa(indexOfItem(items, crdcheck.Enter(source, step), next, step))
		}
		fields, _ := source.(object.Object)
		if _, has := fields[step]; !has && crdcheck.Enter(source, step) == nil {
			return inSource, false
		}
		inSource, source, rendered = append(inSource, step), crdcheck.Enter(source, step), next
	}
	return inSource, object.Equal(source, rendered, nil)
}

// indexOfItem finds a rendered item in its source list, or returns -1.
func indexOfItem(items []any, inPlace, rendered any, step string) int {
	equal := func(item any) bool { return object.Equal(item, rendered, nil) }
	namesake := func(item any) bool {
		return item != nil && object.Equal(crdcheck.Enter(item, "name"), crdcheck.Enter(rendered, "name"), nil)
	}
	index, _ := strconv.Atoi(step)
	switch {
	case equal(inPlace):
		return index
	case slices.ContainsFunc(items, equal):
		return slices.IndexFunc(items, equal)
	case namesake(inPlace):
		return index
	}
	return slices.IndexFunc(items, namesake)
}
