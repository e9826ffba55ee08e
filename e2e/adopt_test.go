package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/report"
)

// The public folders without a kustomization, by the namespace that they name. Those
// that share a namespace are tested one after the other.
var plainFolders = map[string][]string{
	"secure":          {"podinfo/deploy/secure/backend", "podinfo/deploy/secure/frontend", "podinfo/deploy/secure/common"},
	"webapp":          {"podinfo/deploy/webapp/backend", "podinfo/deploy/webapp/frontend", "podinfo/deploy/webapp/common"},
	"monitoring":      {"kube-prometheus/manifests"},
	"knative-serving": {"knative-serving/config/core/configmaps", "knative-serving/config/core/deployments"},
	"voting":          {"voting-app/k8s-specifications"},
	"storm":           {"k8s-examples/_archived/storm"},
	"cassandra":       {"k8s-examples/databases/cassandra"},
	"guestbook":       {"k8s-examples/web/guestbook", "k8s-examples/web/guestbook/all-in-one"},
}

func TestAdoptedFoldersGetOnlyTheChangedLines(t *testing.T) {
	root := lab.Manifests(t)
	t.Parallel()
	lab.Cluster(t).StartControllers(t)
	for namespace, folders := range plainFolders {
		t.Run(namespace, func(t *testing.T) {
			s := newSiteIn(t, func(t lab.T) string { return lab.Cluster(t).NamedNamespace(t, namespace) })
			s.awaitDefaultAccount()
			if namespace == "voting" {
				s.takeVotingPorts()
			}
			for _, folder := range folders {
				s.adoptAndEdit(filepath.Join(root, folder), folder)
			}
		})
	}
}

const adoptedTypes = "deploy,sts,svc,cm,sa,hpa,pdb,netpol,roles,pods"

// adoptAndEdit applies a folder, mirrors the namespace into a copy of it, and makes
// each of the usual edits that its objects allow. It leaves the namespace empty.
func (s *site) adoptAndEdit(dir, path string) {
	s.Helper()
	files := map[string]string{}
	entries, err := os.ReadDir(dir)
	if err != nil {
		s.Fatal(err)
	}
	for _, entry := range entries {
		if content, err := os.ReadFile(filepath.Join(dir, entry.Name())); err == nil {
			files[path+"/"+entry.Name()] = string(content)
		}
	}
	s.repo.Apply(s, lab.Change{Message: "Add " + path, Files: files})
	if _, err := s.cluster.KubectlCommand(s, lab.Admin, s.namespace, "apply", "-f", dir).Output(); err != nil {
		s.Logf("the server took only a part of %s: %v", path, err) // custom resources, whose CRDs are not in the folder
	}
	objects := s.authoredObjects()
	s.start(path, "--watch", adoptedTypes)
	s.quiet()
	s.editEach(objects)
	if target := s.await("all is pushed", func(t report.Target) bool { return t.Pending() == 0 }); target.RefusalCount > 0 {
		s.Errorf("%s has refusals: %+v", path, target.Refusals)
	}
	s.process.Kill()
	s.kubectl(lab.Admin, "delete", adoptedTypes, "--field-selector", "metadata.name!=default,metadata.name!=kube-root-ca.crt")
}

func (s *site) authoredObjects() []unstructured.Unstructured {
	var list unstructured.UnstructuredList
	if err := json.Unmarshal([]byte(s.kubectl(lab.Admin, "get", adoptedTypes, "-o", "json")), &list); err != nil {
		s.Fatal(err)
	}
	return slices.DeleteFunc(list.Items, func(o unstructured.Unstructured) bool {
		return o.GetAnnotations()["kubectl.kubernetes.io/last-applied-configuration"] == ""
	})
}

func nameOf(o unstructured.Unstructured) string { return o.GetKind() + "/" + o.GetName() }

func (s *site) editEach(objects []unstructured.Unstructured) {
	s.Helper()
	if i := slices.IndexFunc(objects, func(o unstructured.Unstructured) bool {
		return o.GetKind() == "Deployment" || o.GetKind() == "StatefulSet"
	}); i >= 0 {
		workload := nameOf(objects[i])
		s.kubectl("bob", "patch", workload, "--type=json", "-p", `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "example.com/app:2"}]`)
		s.expectLike("bob", `-(- )?"?image"?: .*\n\+(- )?"?image"?: "?example.com/app:2"?,?`)
		s.kubectl("carol", "scale", workload, "--replicas=77")
		s.expectLike("carol", `(-"?replicas"?: \d+.*\n)?\+"?replicas"?: 77.*`)
		containers, _, _ := unstructured.NestedSlice(objects[i].Object, "spec", "template", "spec", "containers")
		s.kubectl("bob", "set", "env", workload, "-c", fmt.Sprint(containers[0].(map[string]any)["name"]), "MODE=on")
		s.expectLike("bob", `(\+env:\n)?\+- name: MODE\n\+value: "on"`)
	}
	if i := slices.IndexFunc(objects, func(o unstructured.Unstructured) bool { return len(o.GetLabels()) > 0 }); i >= 0 {
		label := slices.Min(slices.Collect(maps.Keys(objects[i].GetLabels())))
		s.kubectl("carol", "label", nameOf(objects[i]), label+"-")
		// In JSON, the line before a last entry loses its comma.
		s.expectLike("carol", `(-.*,\n)?(-"?labels"?:.*\n)?-"?`+regexp.QuoteMeta(label)+`"?: .*(\n-\},?)?(\n\+.*[^,])?`)
	}
	last := objects[len(objects)-1]
	s.kubectl("bob", "delete", nameOf(last))
	removed := s.expectLike("bob", `-.*(\n-.*)*`)
	if kinds := regexp.MustCompile(`(?m)^-\s{0,2}"?kind"?: "?(\w+)`).FindAllStringSubmatch(s.repo.Diff(s, removed.ID), -1); len(kinds) != 1 || kinds[0][1] != last.GetKind() {
		s.Errorf("deleting %s removed %v", nameOf(last), kinds)
	}
}

// expectLike is expect with a pattern for all the changed lines.
func (s *site) expectLike(author, pattern string) lab.Commit {
	s.Helper()
	c := s.commits(1)[0]
	if c.Author != author || !regexp.MustCompile(`^(`+pattern+`)$`).MatchString(strings.Join(s.changedLines(c.ID), "\n")) {
		s.Fatalf("want %s by %s, got:\n%s", pattern, author, s.repo.Git(s, "show", c.ID))
	}
	return c
}

func appliedConfigMap(name, a, b string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  a: %s\n\n  b: %s # keep\n", name, a, b)
}

// applyAsFlux applies as Flux does: server-side, with its field manager and labels.
func (s *site) applyAsFlux(manifest string) {
	s.Helper()
	manifest = strings.Replace(manifest, "metadata:\n", "metadata:\n  labels: {kustomize.toolkit.fluxcd.io/name: shop, kustomize.toolkit.fluxcd.io/namespace: flux}\n", 1)
	s.cluster.Apply(s, "user01", s.namespace, manifest, "--server-side", "--force-conflicts", "--field-manager=kustomize-controller")
}

func TestLivingBesideAnApplier(t *testing.T) {
	s := newSite(t)
	s.repo.Commit(t, "main", "Start", map[string]string{
		"shop/cart.yaml": appliedConfigMap("cart", "old", "old"), "shop/menu.yaml": appliedConfigMap("menu", "old", "old"),
	})
	for _, name := range []string{"cart", "menu", "from-another-folder"} {
		s.applyAsFlux(appliedConfigMap(name, "old", "old"))
	}
	s.start("shop", "--watch", "configmaps")
	s.quiet()

	s.repo.Commit(t, "main", "Not applied yet", map[string]string{"shop/cart.yaml": appliedConfigMap("cart", "git", "old")})
	s.kubectl("alice", "patch", "cm/cart", "-p", `{"data": {"b": "live"}}`)
	s.expect("alice", "-b: old # keep", "+b: live # keep")
	if file, _ := s.repo.Show(t, "main", "shop/cart.yaml"); file != appliedConfigMap("cart", "git", "live") {
		t.Errorf("both changes should be in\n%s", file)
	}
	s.applyAsFlux(appliedConfigMap("cart", "old", "old")) // from a stale checkout
	s.quiet()

	s.kubectl(lab.Admin, "delete", "cm/cart", "--as=system:serviceaccount:flux-system:kustomize-controller", "--as-group=system:masters")
	s.quiet()
	s.kubectl("bob", "delete", "cm/menu")
	if c := s.commits(1)[0]; c.Author != "bob" || !slices.Equal(c.Files, []string{"shop/menu.yaml"}) {
		t.Errorf("a person's deletion gave %+v", c)
	}
}

const gadgetCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.doomed.example.com}
spec:
  group: doomed.example.com
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

func TestDeletingACRDOrTheNamespaceRemovesNothing(t *testing.T) {
	s := newSite(t)
	s.cluster.StartControllers(t)
	s.cluster.InstallCRD(t, gadgetCRD)
	s.cluster.Apply(t, "alice", s.namespace, "{apiVersion: doomed.example.com/v1, kind: Gadget, metadata: {name: g}}")
	s.kubectl("alice", "create", "configmap", "cart")
	// Unlike a Role, these rights outlast the namespace, so the appliance sees all of its end.
	s.flags = append(s.flags, "--kubeconfig", s.cluster.Kubeconfig(t, lab.Admin, s.namespace), "--author-attribution-grace=2s")
	s.start("shop", "--watch", "configmaps,gadgets")
	s.process.Await(t, func() error {
		if files := s.repo.Files(t, "main"); len(files) != 2 {
			return fmt.Errorf("the files are %v", files)
		}
		return nil
	})
	head := s.repo.Head(t, "main")

	s.kubectl(lab.Admin, "delete", "crd", "gadgets.doomed.example.com")
	s.kubectl(lab.Admin, "delete", "namespace", s.namespace, "--wait=false")
	s.process.Await(t, func() error {
		if n := strings.Count(s.process.Logs(), "kept a document"); n != 2 {
			return fmt.Errorf("%d of 2 removals were held", n)
		}
		return nil
	})
	if s.repo.Head(t, "main") != head {
		t.Error(s.repo.Git(t, "log", "-p", head+"..main"))
	}
}
