package intent_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"

	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
)

// reduce also checks that neither step changes its input, or has more to do a second time.
func reduce(t *testing.T, live object.Object, shape *object.Shape) (clean, minimal object.Object) {
	t.Helper()
	liveText := string(object.Encode(live))
	clean = intent.Clean(live)
	cleanText := string(object.Encode(clean))
	minimal = intent.Minimal(clean, shape)
	if string(object.Encode(live)) != liveText || string(object.Encode(clean)) != cleanText {
		t.Errorf("%s: an argument was changed", object.Identify(live))
	}
	wantSame(t, "cleaning twice", clean, intent.Clean(clean))
	wantSame(t, "reducing twice", minimal, intent.Minimal(minimal, shape))
	return clean, minimal
}

func TestMinimalIsWhatWasTypedAndGivesTheObjectBack(t *testing.T) {
	text, err := os.ReadFile("testdata/authored.yaml")
	check(t, err)
	docs, err := parseAll(string(text))
	check(t, err)
	for _, way := range []string{"create", "client-side apply", "server-side apply"} {
		t.Run(way, func(t *testing.T) {
			first, second := newSpace(t).withAccount(), newSpace(t).withAccount()
			if way == "client-side apply" {
				first.kubectl(string(text), "apply", "--validate=false", "--openapi-patch=false", "-f", "-")
			}
			for _, doc := range docs {
				switch way {
				case "create":
					first.create(doc, "kubectl-create")
				case "server-side apply":
					first.apply(doc, "kubectl")
				}
				live := first.get(doc)
				if reason := intent.NotMirrored(live); reason != "" {
					t.Errorf("%s is not mirrored: %s", object.Identify(doc), reason)
				}
				clean, minimal := reduce(t, live, first.shape(doc))
				wantSame(t, "the minimal form", doc, minimal)
				// Chosen addresses and ports exist once per cluster.
				if doc["kind"] == "Service" {
					first.delete(doc)
				}
				wantSame(t, "the copy", clean, intent.Clean(second.create(minimal, "kubectl-create")))
				if doc["kind"] == "Service" {
					second.delete(doc)
				}
			}
		})
	}
}

func TestChosenAndAllocatedStayApartThroughEdits(t *testing.T) {
	s := newSpace(t)
	const text = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, selector: {app: v0},
  ports: [{name: chosen, port: 80, nodePort: 30021}, {name: allocated, port: 81}]}}`
	version := func(v string) string { return "---\n" + strings.Replace(text, "v0", v, 1) }
	s.create(parse(t, text), "kubectl-create")
	defer s.delete(parse(t, text))
	expect := func(after, v string) {
		t.Helper()
		wantSame(t, "the minimal form after "+after, parse(t, version(v)), intent.Minimal(intent.Clean(s.get(parse(t, text))), nil))
	}

	edit := s.cluster.KubectlCommand(t, "alice", s.name, "edit", "service/web", "--validate=false")
	editor := lab.WriteFile(t, "editor", []byte(`sed 's/app: v0/app: v2/' "$1" >"$1.new" && mv "$1.new" "$1"`))
	edit.Env = append(edit.Env, "KUBE_EDITOR=sh "+editor)
	_, err := edit.Output()
	check(t, err)
	expect("edit", "v2")
	s.kubectl(strings.ReplaceAll(s.kubectl("", "get", "service/web", "-o", "yaml"), "app: v2", "app: v3"), "replace", "--validate=false", "-f", "-")
	expect("replace with all fields", "v3")
	s.kubectl(version("v4"), "replace", "--validate=false", "-f", "-")
	expect("replace with the typed fields", "v4")
	s.kubectl(version("v5"), "apply", "--validate=false", "-f", "-")
	expect("client-side apply", "v5")
	s.apply(parse(t, version("v6")), "kubectl")
	expect("server-side apply", "v6")
	s.patch(parse(t, text), "kubectl-patch", "spec: {selector: {app: v7}}")
	expect("patch", "v7")
	s.kubectl(s.kubectl("", "get", "service/web", "-o", "yaml"), "apply", "--validate=false", "-f", "-")
	expect("client-side apply of all fields", "v7")

	// Writing the allocated address into the file pins it, though nothing changes.
	address := object.String(s.get(parse(t, text)), "spec", "clusterIP")
	s.kubectl(strings.Replace(version("v7"), "type:", "clusterIP: "+address+", type:", 1), "apply", "--validate=false", "-f", "-")
	if got := object.String(intent.Clean(s.get(parse(t, text))), "spec", "clusterIP"); got != address {
		t.Errorf("the pinned address is %q, want %q", got, address)
	}
}

func TestPublicManifestsGiveTheirObjectsBack(t *testing.T) {
	root := lab.Manifests(t)
	s := newSpace(t).withAccount()
	served, err := discovery.NewDiscoveryClientForConfigOrDie(s.cluster.Config(lab.Admin)).ServerPreferredNamespacedResources()
	check(t, err)
	// A dry run goes through defaulting, allocation and admission, and lets names repeat.
	try := func(doc object.Object) (object.Object, error) {
		u, err := s.api(doc).Create(t.Context(), &unstructured.Unstructured{Object: doc}, metav1.CreateOptions{DryRun: []string{"All"}})
		if err != nil {
			return nil, err
		}
		return u.Object, nil
	}
	proven, rejected := 0, 0
	for file, docs := range manifestsUnder(t, root) {
		for _, doc := range docs {
			if !slices.ContainsFunc(served, func(list *metav1.APIResourceList) bool {
				return list.GroupVersion == doc["apiVersion"] &&
					slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == doc["kind"] })
			}) {
				continue
			}
			delete(object.Map(doc, "metadata"), "namespace")
			live, err := try(doc)
			if err != nil {
				rejected++ // patches, templates, and Pods whose account is missing
				continue
			}
			clean, minimal := reduce(t, live, s.shape(doc))
			again, err := try(minimal)
			if err != nil {
				t.Errorf("%s: the minimal form is rejected: %v", file, err)
				continue
			}
			wantSame(t, "the copy from "+file, clean, intent.Clean(again))
			if extra := untyped(minimal, intent.Minimal(doc, nil), ""); len(extra) > 0 {
				t.Errorf("%s: nobody typed %v", file, extra)
			}
			proven++
		}
	}
	t.Logf("%d objects proven; the server rejected %d originals", proven, rejected)
	if proven == 0 {
		t.Error("no object was tried")
	}
}

func manifestsUnder(t *testing.T, root string) map[string][]object.Object {
	files := map[string][]object.Object{}
	check(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)) {
			return err
		}
		text, err := os.ReadFile(path)
		files[strings.TrimPrefix(path, root)], _ = parseAll(string(text)) // charts' templates do not parse
		return err
	}))
	return files
}

// untyped lists the fields of got that typed lacks.
func untyped(got, typed any, at string) (extra []string) {
	switch got := got.(type) {
	case object.Object:
		fields, _ := typed.(object.Object)
		for name, value := range got {
			switch {
			case fields[name] != nil:
				extra = append(extra, untyped(value, fields[name], at+"."+name)...)
			case name == "data" && fields["stringData"] != nil:
			case name == "emptyDir": // the server's reading of a volume without a source
			default:
				extra = append(extra, at+"."+name)
			}
		}
	case []any:
		items, _ := typed.([]any)
		if len(items) != len(got) {
			return []string{at + "[]"}
		}
		for i := range got {
			extra = append(extra, untyped(got[i], items[i], at+"[]")...)
		}
	}
	return extra
}

func TestALimitRangesValuesStayOutOfAPod(t *testing.T) {
	s := newSpace(t).withAccount()
	s.create(parse(t, "{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, default: {cpu: 1, memory: 1Gi}}]}}"), "lab")
	pod := parse(t, "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: app, resources: {requests: {cpu: 100m}}}]}}")
	live := s.create(pod, "kubectl-create")
	if !strings.Contains(string(object.Encode(live["spec"])), "1Gi") {
		t.Fatal("the LimitRange was not applied")
	}
	wantSame(t, "the minimal form", pod, intent.Minimal(intent.Clean(live), nil))
}
