package folder

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/reverser/reverser/gitops/internal/kustomize"
	"github.com/reverser/reverser/store"
)

const sopsExtension = ".sops.yaml"

// Placement holds the templates that name a new object's file, relative to the
// path. They take {resource}, {group}, {kind}, {name} and {namespace}.
type Placement struct {
	Default string
	// ByType is keyed by resource or resource.group, where the kind in lower case may stand for the resource.
	ByType map[string]string
}

var (
	placeholder = regexp.MustCompile(`\{(resource|group|kind|name|namespace)\}`)
	literal     = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.+@ -]*$`)
	typeKey     = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`)
)

// ValidatePlacement says what is wrong with the templates, if anything.
func ValidatePlacement(p Placement) error {
	if p.Default != "" {
		if err := validateTemplate(p.Default); err != nil {
			return fmt.Errorf("placement.default %q: %w", p.Default, err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.ByType)) {
		if !typeKey.MatchString(key) {
			return fmt.Errorf("placement.byType: %q is no type; write it like configmaps or deployments.apps", key)
		}
		if err := validateTemplate(p.ByType[key]); err != nil {
			return fmt.Errorf("placement.byType[%s] %q: %w", key, p.ByType[key], err)
		}
	}
	return nil
}

func validateTemplate(template string) error {
	sample := placeholder.ReplaceAllString(strings.TrimPrefix(template, "./"), "x")
	if strings.ContainsAny(sample, "{}") {
		return errors.New("the placeholders are {resource}, {group}, {kind}, {name} and {namespace}")
	}
	for segment := range strings.SplitSeq(sample, "/") {
		switch {
		case segment == "" || segment == "..":
			return errors.New("it must name a file under the target's path, like {resource}/{name}.yaml")
		case !literal.MatchString(segment) || strings.TrimRight(segment, ". ") != segment || deviceStem.MatchString(segment) || len(segment) > maxStem:
			return fmt.Errorf("%q is hidden or not portable; use letters, digits, dots, dashes and underscores", segment)
		}
	}
	base := strings.ToLower(path.Base(sample))
	switch {
	case !HasManifestName(sample):
		return errors.New("it must end in .yaml, .yml or .json")
	case kustomize.IsKustomization(base) || strings.EqualFold(base, chartFile) || isRenderedPath(path.Dir(sample)):
		return errors.New("that name has a special meaning to kustomize, Helm or CI; choose another")
	}
	return nil
}

func (p Placement) template(t store.Type) string {
	for _, key := range placementKeys(t) {
		if template := p.ByType[key]; template != "" {
			return template
		}
	}
	return p.Default
}

// placementKeys are the keys of ByType that name a type, the strongest first.
func placementKeys(t store.Type) []string {
	kind := strings.ToLower(t.Kind)
	return []string{t.Key(), kind + "." + t.Group, t.Resource, kind}
}

// Unmatched returns the sorted keys of ByType that name none of the types.
func (p Placement) Unmatched(types []store.Type) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.ByType)), func(key string) bool {
		return slices.ContainsFunc(types, func(t store.Type) bool { return slices.Contains(placementKeys(t), key) })
	})
}

// spot is where a new document should go.
type spot struct {
	dir, stem, extension string
	// shared lets the document join a file that is there. Where fixed, no other name will do.
	shared, fixed bool
}

func (s spot) file(suffix string) string { return path.Join(s.dir, s.stem+suffix+s.extension) }

func (f *Folder) spotFor(t store.Type, name string, encrypted bool) spot {
	dir, template := f.options.Path, f.options.Placement.template(t)
	chosen := template != ""
	switch home := f.home(); {
	case chosen:
	case home != nil && encrypted:
		dir, template = home.dir, "{name}.yaml"
	case home != nil:
		dir, template = home.dir, "{kind}-{name}.yaml"
	case t.Group == "":
		template = "{resource}/{name}.yaml"
	default:
		template = "{resource}.{group}/{name}.yaml"
	}
	words := [][2]string{
		{"{resource}", t.Resource}, {"{group}", cmp.Or(t.Group, "core")}, {"{kind}", strings.ToLower(t.Kind)},
		{"{name}", name}, {"{namespace}", f.options.Namespace},
	}
	fill := func(text string, special *regexp.Regexp) string {
		filled := text
		for _, word := range words {
			if strings.Contains(text, word[0]) {
				filled = strings.ReplaceAll(filled, word[0], safeWord(word[1])) // which has no braces
			}
		}
		if filled != text {
			return ordinary(filled, special)
		}
		return text
	}
	folders, base := path.Split(template)
	for segment := range strings.SplitSeq(folders, "/") {
		dir = path.Join(dir, fill(segment, specialDir))
	}
	extension, perObject := path.Ext(base), strings.Contains(template, "{name}")
	stem := strings.TrimSuffix(strings.TrimSuffix(base, extension), ".sops")
	if !encrypted {
		return spot{dir: dir, stem: fill(stem, specialStem), extension: extension, shared: chosen, fixed: !perObject}
	}
	if !perObject {
		stem = "{name}"
	}
	return spot{dir: dir, stem: fill(stem, specialStem), extension: sopsExtension}
}

// choose returns the file for a new document, and whether it is there already.
func (d *draft) choose(s spot, name string) (file string, exists bool, err error) {
	if !kustomize.Within(d.folder.options.Path, s.dir) {
		return "", false, refuse(CodePlacement, s.file(""), 0, "the placement leads out of the target's path; correct the template")
	}
	if obstacle := d.folder.repo.obstacle(s.dir); obstacle != nil {
		return "", false, obstacle
	}
	file = s.file("")
	// Another name might escape the filter that the file was meant to get.
	if refusal := d.folder.filtered(file); refusal != nil {
		return "", false, refusal
	}
	if s.shared && d.takesMore(file) {
		return file, true, nil
	}
	if s.fixed && d.taken(file) {
		if refusal, is := errors.AsType[*Refusal](d.folder.mayWrite(file, false)); is && refusal.Code == CodeEncrypted {
			return "", false, refuse(CodeEncrypted, file, 0, "the placement names a file that is encrypted, and so takes no new document; change the template")
		}
		return "", false, refuse(CodePlacement, file, 0, "the placement names a file that cannot take another manifest; move the file or change the template")
	}
	for n := 0; d.taken(file); n++ {
		file = s.file("-" + fingerprint(name+strings.Repeat("\n", n)))
	}
	return file, false, nil
}

// takesMore says whether a file holds plain manifests only, or nothing yet.
func (d *draft) takesMore(name string) bool {
	if c, staged := d.changes[name]; staged {
		return c.data != nil
	}
	f := d.folder
	if mode, there := f.repo.entries[name]; !there || !mode.IsRegular() {
		return false
	}
	ownResource := func(r *root) bool { return !r.foreign && r.isResource(name) && f.sharedFile(r, name) == nil }
	if (f.governed(name) || f.sharedFile(nil, name) != nil) && !slices.ContainsFunc(f.roots, ownResource) {
		return false
	}
	s, holdsManifests := f.index.files[name]
	if !holdsManifests {
		file, err := f.parse(name)
		return err == nil && file.Empty()
	}
	return !s.mixed && f.generatedFile(name) == nil && !slices.ContainsFunc(s.documents, func(doc manifest) bool { return doc.encrypted })
}
