// Package charts installs the Helm charts on a real API server, and runs the
// binary as the installed pods describe it.
package charts

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/reverser/reverser/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// Each holds one of Kubernetes' roles in the teams' namespaces, and nothing else.
const (
	admin  = "alice"
	editor = "bob"
	viewer = "carol"
)

const system = "gitops-reverser-system"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func output(t *testing.T, command lab.Command) string {
	t.Helper()
	out, err := command.Output()
	must(t, err)
	return out
}

func chart(t *testing.T, name string) string { return filepath.Join(lab.Root(t), "helm", name) }

// helm prepares a helm that has no settings and no cluster of the machine's.
func helm(t *testing.T, kubeconfig string, args ...string) lab.Command {
	home := lab.TempDir(t)
	return lab.Command{Path: lab.Program(t, "helm"), Args: args, Env: []string{
		"KUBECONFIG=" + kubeconfig, "KUBECACHEDIR=" + home, "HELM_CACHE_HOME=" + home, "HELM_CONFIG_HOME=" + home, "HELM_DATA_HOME=" + home,
	}}
}

// site is a cluster whose API server is set up as the kind demo's is.
type site struct {
	*lab.ControlPlane
	client dynamic.Interface
	// auditDir holds the files of helm/kind/audit-files.sh, which point at relay.
	auditDir string
	relay    *node
}

func newSite(t *testing.T) *site {
	s := &site{auditDir: lab.TempDir(t), relay: newNode(t)}
	output(t, lab.Command{Path: filepath.Join(chart(t, "kind"), "audit-files.sh"), Args: []string{s.auditDir, s.relay.ports[8443]}})
	flags := []string{"--audit-log-path=" + s.auditLog()}
	for name, value := range kindFlags(t) {
		flags = append(flags, "--"+name+"="+strings.Replace(value, "/etc/kubernetes", s.auditDir, 1))
	}
	s.ControlPlane = lab.NewCluster(t, lab.ClusterOptions{APIServerFlags: flags})
	s.StartControllers(t)
	s.client = s.Dynamic(t, lab.Admin)
	s.createNamespace(t, system)
	return s
}

// auditLog is the file with all that the recommended policy lets through.
func (s *site) auditLog() string { return filepath.Join(s.auditDir, "audit.log") }

func (s *site) createNamespace(t *testing.T, name string) {
	s.create(t, lab.Admin, "", "v1/namespaces", "{kind: Namespace, metadata: {name: %q, labels: {pod-security.kubernetes.io/enforce: restricted}}}", name)
}

func (s *site) helm(t *testing.T, user, namespace string, args ...string) lab.Command {
	return helm(t, s.Kubeconfig(t, user, namespace), args...)
}

// typeOf reads "apps/v1/deployments".
func typeOf(path string) schema.GroupVersionResource {
	i := strings.LastIndex(path, "/")
	version, _ := schema.ParseGroupVersion(path[:i])
	return version.WithResource(path[i+1:])
}

func (s *site) tryCreate(t *testing.T, user, namespace, resource, format string, args ...any) (*unstructured.Unstructured, error) {
	t.Helper()
	object := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal(fmt.Appendf(nil, format, args...), &object.Object))
	object.SetAPIVersion(typeOf(resource).GroupVersion().String())
	return s.Dynamic(t, user).Resource(typeOf(resource)).Namespace(namespace).Create(t.Context(), object, metav1.CreateOptions{})
}

func (s *site) create(t *testing.T, user, namespace, resource, format string, args ...any) *unstructured.Unstructured {
	t.Helper()
	object, err := s.tryCreate(t, user, namespace, resource, format, args...)
	must(t, err)
	return object
}

func get[T any](t *testing.T, s *site, namespace, resource, name string) (object T, err error) {
	raw, err := s.client.Resource(typeOf(resource)).Namespace(namespace).Get(t.Context(), name, metav1.GetOptions{})
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &object)
	}
	return object, err
}

func (s *site) secret(t *testing.T, namespace, name string) map[string][]byte {
	t.Helper()
	secret, err := get[corev1.Secret](t, s, namespace, "v1/secrets", name)
	must(t, err)
	return secret.Data
}

// can asks the API server whether a user may do something to a resource such as "apps/deployments/scale".
func (s *site) can(t *testing.T, user, namespace, verb, resource, name string) bool {
	t.Helper()
	parts := append(strings.Split(resource, "/"), "")
	attributes, err := json.Marshal(map[string]string{
		"namespace": namespace, "verb": verb, "group": parts[0], "resource": parts[1], "subresource": parts[2], "name": name,
	})
	must(t, err)
	review := s.create(t, lab.Admin, "", "authorization.k8s.io/v1/subjectaccessreviews",
		"{kind: SubjectAccessReview, spec: {user: %q, resourceAttributes: %s}}", user, attributes)
	allowed, _, _ := unstructured.NestedBool(review.Object, "status", "allowed")
	return allowed
}

// team is a namespace with its people, its repository and the node that its pod runs on.
type team struct {
	*site
	namespace string
	git       *lab.HTTPGit
	repo      *lab.Repo
	node      *node
	// running is the pod that was last started.
	running *pod
}

func (s *site) newTeam(t *testing.T, namespace string) *team {
	s.createNamespace(t, namespace)
	for role, user := range map[string]string{"admin": admin, "edit": editor, "view": viewer} {
		s.create(t, lab.Admin, namespace, "rbac.authorization.k8s.io/v1/rolebindings",
			"{kind: RoleBinding, metadata: {name: %s}, roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %s}]}", role, user)
	}
	git := lab.GitServer(t, lab.GitOptions{Auth: true})
	lab.Eventually(t, func() error {
		_, err := s.tryCreate(t, admin, namespace, "v1/secrets",
			"{kind: Secret, metadata: {name: git-creds}, stringData: {username: %q, password: %q}}", git.Username, git.Password())
		return err
	})
	return &team{site: s, namespace: namespace, git: git, repo: git.Repo(t, namespace), node: newNode(t)}
}

// release runs helm install or upgrade as the team's admin, and returns the notes.
func (m *team) release(t *testing.T, verb, name string, values ...string) string {
	t.Helper()
	return output(t, m.releaseCommand(t, verb, name, values...))
}

func (m *team) releaseCommand(t *testing.T, verb, name string, values ...string) lab.Command {
	args := []string{verb, name, chart(t, "appliance"), "--set", "git.url=" + m.repo.URL, "--set", "git.secretName=git-creds"}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	return m.helm(t, admin, m.namespace, args...)
}

// start runs the installed appliance.
func (m *team) start(t *testing.T) *lab.Process {
	t.Helper()
	m.running = m.pod(t, m.node, m.namespace, "statefulsets", "gitops-reverser")
	return m.running.start(t, m.running.spec.Containers[0])
}

// passesDoctor runs the doctor as kubectl exec would: with the container's variables, and none of its arguments.
func (m *team) passesDoctor(t *testing.T, checks ...string) {
	t.Helper()
	out, err := lab.Command{Path: lab.ApplianceBinary(t), Args: []string{"doctor"}, Env: m.running.environment(m.running.spec.Containers[0])}.Output()
	missing := slices.ContainsFunc(checks, func(check string) bool { return !strings.Contains(out, "ok    "+check+" ") })
	if err != nil || missing || strings.Contains(out, "warn  ") {
		t.Errorf("the doctor should pass %q without a warning (%v):\n%s", checks, err, out)
	}
}

// stop ends a container as a kubelet does, and fails if it lacked a right or a file.
func stop(t *testing.T, process *lab.Process) {
	t.Helper()
	if code := process.Stop(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
	for line := range strings.Lines(strings.ToLower(process.Logs())) {
		complaints := []string{"forbidden", "may not", "role", "permission", "read-only", "level=error"}
		if slices.ContainsFunc(complaints, func(word string) bool { return strings.Contains(line, word) }) {
			t.Errorf("the log complains: %s", line)
		}
	}
}

func (m *team) addConfigMap(t *testing.T, name string) {
	t.Helper()
	m.create(t, editor, m.namespace, "v1/configmaps", "{kind: ConfigMap, metadata: {name: %s}, data: {limit: '10'}}", name)
}

// awaitCommit returns the first commit of a file in the team's folder.
func (m *team) awaitCommit(t *testing.T, process *lab.Process, file string) (commit lab.Commit) {
	t.Helper()
	process.Await(t, func() error {
		for _, commit = range m.repo.Log(t, "main") {
			if slices.Contains(commit.Files, m.namespace+"/"+file) {
				return nil
			}
		}
		return fmt.Errorf("no commit of %s; the branch has %q", file, m.repo.Files(t, "main"))
	})
	return commit
}

// leftovers lists the objects of the chart's that are in the namespace.
func (m *team) leftovers(t *testing.T, moreTypes string) []string {
	types := "statefulsets,services,configmaps,secrets,serviceaccounts,roles,rolebindings,networkpolicies" + moreTypes
	return strings.Fields(m.Kubectl(t, admin, m.namespace, "get", types, "-o", "name", "-l", "app.kubernetes.io/name=gitops-reverser"))
}
