package folder

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reverser/reverser/gitops/internal/kustomize"
	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
)

const katib = "kubeflow-katib/applications/katib/upstream/"

// publicRoots gives each public build root's verdict, and the codes that refuse it.
var publicRoots = map[string]string{
	"flux-example/apps/base/podinfo": ReadOnly,
	"flux-example/apps/production":   Editable,
	"flux-example/apps/staging":      Editable,
	"podinfo/deploy/bases/backend":   Editable,
	"podinfo/kustomize":              Editable,
	"kafka-kminion/kminion":          Editable,

	"online-boutique/kustomize":                                              Editable,
	"online-boutique/kustomize/base":                                         ReadOnly,
	"online-boutique/kustomize/tests/memorystore-with-all-components":        "refused components patches",
	"online-boutique/kustomize/tests/service-mesh-istio-with-all-components": "refused components patches",
	"online-boutique/kustomize/tests/spanner-with-all-components":            "refused components patches",

	"kustomize-examples/examples/helloWorld":                Editable,
	"kustomize-examples/examples/multibases":                "refused namePrefix",
	"kustomize-examples/examples/multibases/base":           ReadOnly,
	"kustomize-examples/examples/multibases/dev":            "refused namePrefix",
	"kustomize-examples/examples/multibases/production":     "refused namePrefix",
	"kustomize-examples/examples/multibases/staging":        "refused namePrefix",
	"kustomize-examples/examples/transformerconfigs/images": "refused MissingFile configurations",
	"kustomize-examples/examples/wordpress":                 "refused namePrefix vars",
	"kustomize-examples/examples/wordpress/mysql":           ReadOnly,
	"kustomize-examples/examples/wordpress/wordpress":       ReadOnly,

	katib + "components/controller":              ReadOnly,
	katib + "components/crd":                     ReadOnly,
	katib + "components/db-manager":              ReadOnly,
	katib + "components/mysql":                   ReadOnly,
	katib + "components/namespace":               ReadOnly,
	katib + "components/postgres":                ReadOnly,
	katib + "components/ui":                      ReadOnly,
	katib + "components/webhook":                 ReadOnly,
	katib + "installs/katib-cert-manager":        "refused configMapGenerator configurations replacements",
	katib + "installs/katib-leader-election":     "refused configMapGenerator secretGenerator",
	katib + "installs/katib-openshift":           "refused configMapGenerator patches",
	katib + "installs/katib-standalone":          "refused configMapGenerator secretGenerator",
	katib + "installs/katib-standalone-postgres": "refused configMapGenerator patches secretGenerator",
	katib + "installs/katib-with-kubeflow":       "refused configMapGenerator configurations patches replacements",
}

func TestVerdictsOnPublicManifests(t *testing.T) {
	t.Parallel()
	reports, err := Survey(t.Context(), repoFrom(t, lab.Manifests(t)), ".")
	must(t, err)
	got := map[string]string{}
	for _, report := range reports {
		if report.Layout == "plain" && report.Verdict != Editable {
			t.Errorf("%s is %s: %v", report.Path, report.Verdict, report.Refusals)
		}
		if report.Layout != "plain" && report.Layout != "kustomize-component" {
			refusing := slices.DeleteFunc(report.Refusals, func(r *Refusal) bool { return r.Code == CodeShared })
			got[report.Path] = strings.TrimSpace(report.Verdict + " " + codes(refusing))
		}
	}
	for dir, want := range publicRoots {
		if got[dir] != want {
			t.Errorf("%s is %q, want %q", dir, got[dir], want)
		}
	}
	if len(got) != len(publicRoots) {
		t.Errorf("found %d build roots, want %d", len(got), len(publicRoots))
	}
}

func TestBuildsOfPublicManifests(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{katib + "installs/katib-with-kubeflow", katib + "installs/katib-openshift", "online-boutique/kustomize/tests/spanner-with-all-components"} {
		top, dir, _ := strings.Cut(dir, "/")
		m := repoFrom(t, filepath.Join(lab.Manifests(t), top))
		builds, err := Builds(m, dir)
		must(t, err)
		want := realBuild(t, m, dir)
		if len(builds[0].Objects) != len(want) {
			t.Errorf("%s: %d objects, want %d: %v", dir, len(builds[0].Objects), len(want), builds[0].Failures)
		}
		for _, doc := range builds[0].Objects {
			if id := object.Identify(doc.Object); !object.Equal(doc.Object, want[namespaceOf(doc.Object)+" "+id.String()], nil) {
				t.Errorf("%s: %s differs", dir, id)
			}
		}
	}
}

// TestRandomEditsAgreeWithKustomize keeps its own model of the build, in which
// only the edited object moves, and compares it with the real program's.
func TestRandomEditsAgreeWithKustomize(t *testing.T) {
	t.Parallel()
	for i, root := range slices.Sorted(maps.Keys(publicRoots)) {
		for _, authorPatches := range []bool{false, true} {
			if publicRoots[root] != Editable {
				continue
			}
			t.Run(fmt.Sprint(root, " ", authorPatches), func(t *testing.T) {
				t.Parallel()
				top, dir, _ := strings.Cut(root, "/")
				m := repoFrom(t, filepath.Join(lab.Manifests(t), top))
				e := &editor{t: t, files: m, model: realBuild(t, m, dir), random: rand.New(rand.NewPCG(uint64(i), 1))}
				options := Options{Path: dir, AuthorPatches: authorPatches}
				for _, obj := range e.model {
					options.Namespace = max(options.Namespace, namespaceOf(obj))
				}
				e.folder = opened(t, m, options)
				start := m.clone()
				for step := range 24 {
					if e.step(step); step%8 == 7 {
						e.compare(realBuild(t, m, dir), start)
					}
				}
				t.Logf("%d of 24 edits were written", e.written)
				if e.written < 6 || slices.ContainsFunc(m.changedSince(start), func(name string) bool { return !kustomize.Within(dir, name) }) {
					t.Errorf("%d edits changed %v", e.written, m.changedSince(start))
				}
			})
		}
	}
}

type editor struct {
	t       *testing.T
	files   *memory
	folder  *Folder
	random  *rand.Rand
	model   map[string]object.Object
	removed []object.Object
	written int
}

func (e *editor) step(n int) {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(e.model)), func(key string) bool { return strings.Contains(key, " Namespace/") })
	key := keys[e.random.IntN(len(keys))]
	have, before := e.model[key], e.files.clone()
	var want object.Object
	var err error
	switch choice := e.random.IntN(10); {
	case choice == 0 && len(keys) > 1:
		if err = e.folder.Remove(object.Identify(have)); err == nil {
			e.removed = append(e.removed, have)
		}
	case choice == 1:
		want = with(e.t, have, "metadata.name", fmt.Sprint("copy-", n))
		if len(e.removed) > 0 {
			want, e.removed = e.removed[0], e.removed[1:]
		}
		key, err = e.bringBack(want)
		if doc, found, _ := e.folder.Lookup(object.Identify(want)); found {
			want = doc.Object
		}
	default:
		want = e.mutate(have, fmt.Sprint("v", n))
		err = e.folder.Update(object.Identify(have), want, anyShape)
	}
	switch {
	case err == nil && want == nil:
		delete(e.model, key)
		e.written++
	case err == nil:
		e.model[key] = want
		e.written++
	case !isRefusal(err) || len(e.files.changedSince(before)) > 0:
		e.t.Fatalf("%v\n%s", err, e.files.diffSince(before))
	default:
		e.t.Log(err)
	}
}

func (e *editor) bringBack(obj object.Object) (key string, err error) {
	id := object.Identify(obj)
	restored, err := e.folder.Restore(id)
	if !restored && err == nil {
		err = create(e.folder, obj)
	}
	doc, _, _ := e.folder.Lookup(id)
	if field, lacks := lacking(doc.Object, inNamespace(obj, ""), nil); lacks && err == nil && !restored {
		e.t.Errorf("the new %s lacks %s", id, field)
	}
	return namespaceOf(doc.Object) + " " + id.String(), err
}

func (e *editor) mutate(obj object.Object, word string) object.Object {
	images := kustomize.Images(obj)
	slots := slices.Sorted(maps.Keys(images))
	switch choice := e.random.IntN(6); {
	case choice == 0 && kustomize.Scalable(object.Identify(obj)):
		return with(e.t, obj, "spec.replicas", e.random.Int64N(9))
	case choice <= 2 && len(slots) > 0:
		slot := slots[e.random.IntN(len(slots))]
		name := kustomize.ParseImage(images[slot]).Name
		choices := []string{name + ":" + word, "mirror.example/" + word + ":1.0", name + "@sha256:" + strings.Repeat("a", 64)}
		return kustomize.WithImages(obj, map[string]string{slot: choices[e.random.IntN(len(choices))]})
	case choice == 3:
		return with(e.t, obj, "metadata.annotations."+word, []string{"on", "1e3", "two\nlines\n"}[e.random.IntN(3)])
	}
	leaves := slices.DeleteFunc(leavesOf(obj, nil, anyShape), func(leaf object.Path) bool {
		last := leaf[len(leaf)-1].Field
		return len(leaf) == 1 || last == "name" || last == "namespace"
	})
	if len(leaves) == 0 {
		return with(e.t, obj, "metadata.labels.added", word)
	}
	leaf := leaves[e.random.IntN(len(leaves))]
	switch value, _ := object.Get(obj, leaf, anyShape); value := value.(type) {
	case string:
		return with(e.t, obj, leaf.String(), word)
	case int64:
		return with(e.t, obj, leaf.String(), value+1)
	}
	return with(e.t, obj, leaf.String(), nil)
}

func leavesOf(value any, at object.Path, shape *object.Shape) []object.Path {
	var leaves []object.Path
	if fields, isMap := value.(object.Object); isMap {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			leaves = append(leaves, leavesOf(fields[name], append(slices.Clip(at), object.Step{Field: name}), shape.Field(name))...)
		}
		return leaves
	}
	items, isList := value.([]any)
	if !isList || len(shape.Keys) == 0 {
		return []object.Path{at}
	}
	for _, item := range items {
		itemAt := append(slices.Clip(at), object.Step{Key: shape.Key(item)})
		leaves = append(append(leaves, itemAt), leavesOf(item, itemAt, shape.Item())...)
	}
	return leaves
}

func (e *editor) compare(built map[string]object.Object, start *memory) {
	e.t.Helper()
	for key, want := range e.model {
		got, _ := aligned(built[key], want, nil, anyShape, func(object.Path) bool { return !e.folder.options.AuthorPatches }).(object.Object)
		if edits := object.Diff(got, want, anyShape); len(edits) > 0 {
			e.t.Fatalf("%s: kustomize has %s = %v, want %v\n%s", key, edits[0].Path, edits[0].Before, edits[0].After, e.files.diffSince(start))
		}
	}
	if len(built) != len(e.model) {
		e.t.Fatalf("kustomize builds %d objects, want %d\n%s", len(built), len(e.model), e.files.diffSince(start))
	}
	e.model = built
}
