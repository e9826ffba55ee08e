package lab

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

const (
	rbacPath = "/apis/rbac.authorization.k8s.io/v1"
	crdPath  = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"
)

// Namespace makes a new namespace, in which the [Team] may do anything and
// [Reverser] may read. Writes are audited at RequestResponse, Secrets at Metadata.
func (c *ControlPlane) Namespace(t T) string {
	t.Helper()
	return c.NamedNamespace(t, fmt.Sprintf("team-%d", c.namespaces.Add(1)))
}

// MetadataNamespace is [ControlPlane.Namespace] with everything audited at Metadata.
func (c *ControlPlane) MetadataNamespace(t T) string {
	t.Helper()
	n := int(c.metadataNamespaces.Add(1))
	if n > maxMetadataNamespaces {
		t.Fatalf("the audit policy names only %d Metadata namespaces", maxMetadataNamespaces)
	}
	return c.NamedNamespace(t, metadataNamespace(n))
}

// NamedNamespace is [ControlPlane.Namespace] for manifests that name their namespace.
func (c *ControlPlane) NamedNamespace(t T, name string) string {
	t.Helper()
	rbac := rbacPath + "/namespaces/" + name
	create := func(path, body string) { must(t, c.call(Admin, http.MethodPost, path, body, nil)) }
	create("/api/v1/namespaces", fmt.Sprintf("metadata: {name: %q}", name))
	// The rights are bound to cluster roles, so they need no controller and add no Role to the namespace.
	const binding = "{metadata: {name: %s}, roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: %s, name: %s}]}"
	create(rbac+"/rolebindings", fmt.Sprintf(binding, "lab-team", "cluster-admin", "Group", teamGroup))
	create(rbac+"/rolebindings", fmt.Sprintf(binding, "lab-reverser", readerRole, "User", Reverser))
	for _, user := range []string{"alice", Reverser} {
		Eventually(t, func() error { return c.call(user, http.MethodGet, "/api/v1/namespaces/"+name+"/configmaps", "", nil) })
	}
	return name
}

const readerRole = "lab-reader"

func (c *ControlPlane) createReaderRole(t T) {
	t.Helper()
	const role = `{metadata: {name: ` + readerRole + `}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]}`
	must(t, c.call(Admin, http.MethodPost, rbacPath+"/clusterroles", role, nil))
}

// InstallCRD applies the text of one or more CustomResourceDefinitions, and
// waits until they are served and can be discovered.
func (c *ControlPlane) InstallCRD(t T, manifests string) {
	t.Helper()
	c.awaitCRDs(t, c.Apply(t, Admin, "", manifests, "--server-side", "--output=name"))
}

// InstallCRDFiles is [ControlPlane.InstallCRD] for a file or a folder.
func (c *ControlPlane) InstallCRDFiles(t T, path string) {
	t.Helper()
	c.awaitCRDs(t, c.Kubectl(t, Admin, "", "apply", "--server-side", "--output=name", "-f", path))
}

func (c *ControlPlane) awaitCRDs(t T, applied string) {
	t.Helper()
	for _, line := range strings.Fields(applied) {
		name, ok := strings.CutPrefix(line, "customresourcedefinition.apiextensions.k8s.io/")
		if !ok {
			continue
		}
		var crd struct {
			Spec struct {
				Versions []struct {
					Name   string
					Served bool
				}
			}
		}
		must(t, c.call(Admin, http.MethodGet, crdPath+name, "", &crd))
		plural, group, _ := strings.Cut(name, ".")
		for _, version := range crd.Spec.Versions {
			if version.Served {
				Eventually(t, func() error { return c.serves("/apis/"+group+"/"+version.Name, plural) })
			}
		}
	}
}

func (c *ControlPlane) serves(groupVersion, plural string) error {
	type resource struct{ Name string }
	var discovery struct{ Resources []resource }
	if err := c.call(Admin, http.MethodGet, groupVersion, "", &discovery); err != nil {
		return err
	}
	if !slices.Contains(discovery.Resources, resource{plural}) {
		return fmt.Errorf("%s does not list %s", groupVersion, plural)
	}
	return c.call(Admin, http.MethodGet, groupVersion+"/"+plural+"?limit=1", "", nil)
}
