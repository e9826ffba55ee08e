package watcher

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/store"
)

// terminate starts the deletion of the rig's namespace, and deletes its
// ConfigMaps as the namespace controller would.
func (r *rig) terminate() {
	r.Helper()
	r.kubectl("delete", "namespace", r.namespace, "--wait=false")
	r.kubectl("delete", "--raw", "/api/v1/namespaces/"+r.namespace+"/configmaps")
}

// recreate finishes the deletion and makes a namespace of the same name.
func (r *rig) recreate() {
	r.Helper()
	r.kubectl("delete", "rolebindings", "--all")
	finalized := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": %q}}`, r.namespace)
	r.kubectl("replace", "--validate=false", "--raw", "/api/v1/namespaces/"+r.namespace+"/finalize", "-f", lab.WriteFile(r, "ns.json", []byte(finalized)))
	r.cluster.NamedNamespace(r, r.namespace)
}

// createInNew waits for admission to learn that the namespace is a new one.
func (r *rig) createInNew(name string) {
	r.Helper()
	lab.Eventually(r, func() error {
		_, err := r.cluster.KubectlCommand(r, lab.Admin, r.namespace, "create", "configmap", name).Output()
		return err
	})
}

func TestNamespaceDeletionIsHeld(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(configMaps, "web", data(0))
	r.watch(targetOf("a", "cm"))
	r.drain("a", 1)
	r.terminate()
	r.expect("a", "delete web held")

	r.recreate()
	r.createInNew("web")
	r.remove(configMaps, "web")
	r.expect("a", "create web", "delete web")
}

func TestNamespaceRecreatedInAGapIsHeld(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(configMaps, "web", data(0))
	target := targetOf("a", "cm")
	target.Sweep = true
	r.watch(target)
	r.drain("a", 2)
	r.stop()
	r.terminate()
	r.recreate()
	r.watch(target)
	r.expect("a", "delete web gap held", "sweep gap held")

	r.createInNew("web")
	r.remove(configMaps, "web")
	r.expect("a", "create web", "delete web")
}

func TestLosingSightOfTheNamespaceHolds(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.user = lab.Nobody
	r.grant("objects", "configmaps")
	r.grant("namespace", "namespaces")
	mayRead := func(want bool) {
		lab.Eventually(t, func() error {
			if _, err := r.cluster.KubectlCommand(t, r.user, r.namespace, "get", "--raw", "/api/v1/namespaces/"+r.namespace).Output(); (err == nil) != want {
				return fmt.Errorf("reading the namespace gives %v", err)
			}
			return nil
		})
	}
	mayRead(true)
	r.create(configMaps, "web", data(0))
	r.watch(targetOf("a", "cm"))
	r.kubectl("delete", "rolebinding", "namespace")
	mayRead(false)
	r.remove(configMaps, "web")
	r.expect("a", "create web first-sight", "delete web held")
}

// installCRD serves widgets in a group of the rig's own, with one field in spec.
func (r *rig) installCRD(field string, versions ...string) store.Type {
	r.Helper()
	group := r.namespace + ".example.com"
	var specs []string
	for i, version := range versions {
		specs = append(specs, fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema:
      {type: object, properties: {spec: {type: object, properties: {size: {type: integer}, %s: {type: string}}}}}}}`, version, i == 0, field))
	}
	r.cluster.InstallCRD(r, fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%[1]s}
spec: {group: %[1]s, scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [%[2]s]}`, group, strings.Join(specs, ", ")))
	return store.Type{Group: group, Version: versions[0], Resource: "widgets", Kind: "Widget"}
}

func TestLifeOfACRD(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(targetOf("a", "widgets."+r.namespace+".example.com"))
	r.awaitProblem("a", ReasonUnknownType)
	widgets := r.installCRD("colour", "v1")
	r.awaitCurrent("a")
	r.create(widgets, "one", `{"spec": {"size": 1}}`)
	r.create(widgets, "two", `{"spec": {"size": 2}}`)
	r.remove(widgets, "two")
	r.expect("a", "create one", "create two", "delete two")

	r.installCRD("flavour", "v1")
	lab.Eventually(t, func() error {
		if schema, _ := read(r, store.Schemas, store.Shared, widgets.SchemaKey()); !schema.Custom || !bytes.Contains(schema.OpenAPI, []byte("flavour")) {
			return errors.New("the new schema is not stored")
		}
		return nil
	})

	r.installCRD("flavour", "v1", "v2")
	if c := r.expect("a", "create one first-sight")[0]; c.Object.Type.Version != "v2" {
		t.Errorf("the change is %+v", c)
	}
	r.awaitCurrent("a")

	// A finalizer keeps the CRD terminating, so that the watch is sure to deliver the removal.
	r.patch(widgets, "one", `{"metadata": {"finalizers": ["example.com/keep"]}}`)
	r.create(widgets, "three", `{}`)
	r.expect("a", "create three")
	r.kubectl("delete", "crd", widgets.Key(), "--wait=false")
	r.expect("a", "delete one held", "delete three held")
	r.patch(widgets, "one", `{"metadata": {"finalizers": null}}`)
	r.awaitProblem("a", ReasonUnknownType)
	r.expect("a")
}

func TestCRDDeletionIsHeldAlsoInAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	widgets := r.installCRD("colour", "v1")
	r.create(widgets, "one", `{}`)
	r.create(widgets, "two", `{}`)
	r.options.Once = true
	r.watch(targetOf("a", widgets.Key()))
	r.remove(widgets, "two")
	r.watch(targetOf("a", widgets.Key()))
	r.expect("a", "create one first-sight", "create two first-sight", "delete two gap")

	r.kubectl("delete", "crd", widgets.Key())
	r.installCRD("colour", "v1")
	r.options.Once = false
	r.watch(targetOf("a", widgets.Key()))
	r.expect("a", "delete one gap held")

	// Without a finalizer the CRD is gone at once, and the watch may end before it has shown every removal.
	for i := range 10 {
		r.create(widgets, fmt.Sprint("w", i), `{}`)
	}
	r.drain("a", 10)
	r.kubectl("delete", "crd", widgets.Key())
	r.awaitProblem("a", ReasonUnknownType)
	for _, c := range r.journal("a") {
		if c.Hold == "" {
			t.Errorf("not held: %+v", c)
		}
	}
}
