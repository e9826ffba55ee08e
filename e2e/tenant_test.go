package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/reverser/reverser/api/v1alpha3"
	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/report"
)

// tenant is a team with a namespace, whose appliance has exactly the documented Role.
type tenant struct {
	*testing.T
	cluster   *lab.ControlPlane
	client    dynamic.Interface
	namespace string
}

const tenantRules = `
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [git-creds, keys], verbs: [get, watch]}
  - {apiGroups: [configbutler.ai], resources: [gitproviders, gittargets, watchrules, commitrequests], verbs: [get, list, watch]}
  - {apiGroups: [configbutler.ai], resources: [gitproviders/status, gittargets/status, watchrules/status, commitrequests/status], verbs: [patch]}
  - {apiGroups: [configbutler.ai], resources: [commitrequests], verbs: [delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gitops-reverser], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create]}`

var tenantCRDs sync.Once

func newTenant(t *testing.T) *tenant {
	t.Parallel()
	cluster := lab.Cluster(t)
	tenantCRDs.Do(func() { cluster.InstallCRDFiles(t, filepath.Join(lab.Root(t), "helm", "platform", "crds")) })
	n := &tenant{T: t, cluster: cluster, client: cluster.Dynamic(t, lab.Admin), namespace: cluster.Namespace(t)}
	n.grant("appliance", tenantRules)
	lab.Eventually(t, func() error {
		_, err := cluster.Dynamic(t, lab.Nobody).Resource(v1alpha3.GroupVersion.WithResource("gittargets")).Namespace(n.namespace).List(t.Context(), metav1.ListOptions{})
		return err
	})
	return n
}

func (n *tenant) grant(name, rules string) {
	n.put("Role", name, "rules: "+rules)
	n.put("RoleBinding", name, fmt.Sprintf("roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %s}\n"+
		"subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %s}]", name, lab.Nobody))
}

func tenantType(kind string) schema.GroupVersionResource {
	version := v1alpha3.GroupVersion
	switch kind {
	case "ConfigMap", "Secret", "ServiceAccount", "Event":
		version = schema.GroupVersion{Version: "v1"}
	case "Role", "RoleBinding":
		version = schema.GroupVersion{Group: "rbac.authorization.k8s.io", Version: "v1"}
	case "Lease":
		version = schema.GroupVersion{Group: "coordination.k8s.io", Version: "v1"}
	}
	return version.WithResource(strings.ToLower(kind) + "s")
}

func (n *tenant) resource(kind string) dynamic.ResourceInterface {
	return n.client.Resource(tenantType(kind)).Namespace(n.namespace)
}

func tenantDocument(kind, name, body string, args ...any) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s\n", tenantType(kind).GroupVersion(), kind, name, fmt.Sprintf(body, args...))
}

// put applies an object, of which body is all but the header.
func (n *tenant) put(kind, name, body string) *unstructured.Unstructured {
	n.Helper()
	object := &unstructured.Unstructured{}
	err := yaml.Unmarshal([]byte(tenantDocument(kind, name, "%s", body)), object)
	if err == nil {
		object, err = n.resource(kind).Apply(n.Context(), name, object, metav1.ApplyOptions{FieldManager: "test", Force: true})
	}
	if err != nil {
		n.Fatalf("%s %s: %v", kind, name, err)
	}
	return object
}

func (n *tenant) putf(kind, name, body string, args ...any) *unstructured.Unstructured {
	n.Helper()
	return n.put(kind, name, fmt.Sprintf(body, args...))
}

func (n *tenant) remove(kind, name string) {
	n.Helper()
	if err := n.resource(kind).Delete(n.Context(), name, metav1.DeleteOptions{}); err != nil {
		n.Fatal(err)
	}
}

// mirror defines a target whose folder has its name, and a rule for ConfigMaps.
func (n *tenant) mirror(name, provider, idle string) {
	n.Helper()
	n.putf("GitTarget", name, "spec: {providerRef: {name: %s}, branch: main, path: %s, commit: {window: {idleTimeout: %s}}}", provider, name, idle)
	n.putf("WatchRule", name, "spec: {gitTargetRef: {name: %s}, rules: [{resources: [configmaps]}]}", name)
}

func (n *tenant) start(dataDir string, flags ...string) *lab.Process {
	return lab.Appliance(n, append([]string{
		"run", "--kubeconfig", n.cluster.Kubeconfig(n, lab.Nobody, n.namespace), "--data-dir", dataDir,
		"--metrics-listen", "127.0.0.1:0", "--status-listen", "127.0.0.1:0",
	}, flags...)...)
}

// tenantStatus waits until an object's status is of its generation and passes a check.
func tenantStatus[S any](n *tenant, kind, name string, check func(S) error) (status S) {
	n.Helper()
	lab.Eventually(n, func() error {
		object, err := n.resource(kind).Get(n.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		fields, _, _ := unstructured.NestedMap(object.Object, "status")
		if fields["observedGeneration"] != object.GetGeneration() {
			return fmt.Errorf("%s %s has not been seen: %v", kind, name, fields)
		}
		status = *new(S)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status); err != nil {
			return err
		}
		return check(status)
	})
	return status
}

func tenantCondition(conditions []metav1.Condition, kind string, texts ...string) error {
	c := meta.FindStatusCondition(conditions, kind)
	if c == nil || c.Status != metav1.ConditionTrue {
		return fmt.Errorf("%s is not True: %+v", kind, conditions)
	}
	for _, text := range texts {
		if !strings.Contains(c.Reason+": "+c.Message, text) {
			return fmt.Errorf("%s is %s: %s, which lacks %q", kind, c.Reason, c.Message, text)
		}
	}
	return nil
}

// await waits until a condition is True, with all the texts in its reason or message.
func (n *tenant) await(kind, name, condition string, texts ...string) {
	n.Helper()
	tenantStatus(n, kind, name, func(s v1alpha3.Status) error { return tenantCondition(s.Conditions, condition, texts...) })
}

func (n *tenant) awaitFile(repo *lab.Repo, path, text string) {
	n.Helper()
	lab.Eventually(n, func() error {
		if content, _ := repo.Show(n, "main", path); !strings.Contains(content, text) {
			return fmt.Errorf("%s lacks %q:\n%s", path, text, content)
		}
		return nil
	})
}

func (n *tenant) awaitLog(p *lab.Process, pattern string) (match []string) {
	n.Helper()
	p.Await(n, func() error {
		if match = regexp.MustCompile(pattern).FindStringSubmatch(p.Logs()); match == nil {
			return fmt.Errorf("the log lacks %s", pattern)
		}
		return nil
	})
	return match
}

func (n *tenant) url(p *lab.Process, flag, path string) string {
	return "http://" + n.awaitLog(p, flag+`=(\S+)`)[1] + path
}

func (n *tenant) awaitReport(p *lab.Process, what string, holds func(report.Report) bool) {
	n.Helper()
	awaitReportAt(n.T, p, n.url(p, "status-listen", "/api/v1/status"), what, holds)
}

func (n *tenant) awaitEvent(name, reason string) {
	n.Helper()
	lab.Eventually(n, func() error {
		events, err := n.resource("Event").List(n.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name + ",reason=" + reason})
		if err == nil && len(events.Items) == 0 {
			err = fmt.Errorf("%s has no Event %s", name, reason)
		}
		return err
	})
}
