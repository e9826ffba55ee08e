package charts

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reverser/reverser/internal/lab"
)

// This file stands in for a kubelet, with a folder for each volume and a loopback address for each port.

const accountPath = "/var/run/secrets/kubernetes.io/serviceaccount"

// node is what outlives a pod: its claims and its addresses.
type node struct {
	claims string
	ports  map[int]string
}

func newNode(t *testing.T) *node {
	return &node{claims: lab.TempDir(t), ports: map[int]string{8080: lab.FreeAddress(t), 8081: lab.FreeAddress(t), 8443: lab.FreeAddress(t)}}
}

type pod struct {
	*site
	node      *node
	namespace string
	spec      corev1.PodSpec
	// volumes are folders, by name. kubeconfig is empty for a pod without a token.
	volumes    map[string]string
	kubeconfig string
	// urls replaces the addresses of other pods in mounted files.
	urls map[string]string
}

// pod has the API server admit a pod of a StatefulSet or Deployment, and takes it as admitted.
func (s *site) pod(t *testing.T, n *node, namespace, resource, name string) *pod {
	t.Helper()
	// A Deployment has its template in the same place.
	set, err := get[appsv1.StatefulSet](t, s, namespace, "apps/v1/"+resource, name)
	must(t, err)
	wanted := corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	wanted.Name = name + "-0"
	for _, claim := range set.Spec.VolumeClaimTemplates {
		wanted.Spec.Volumes = append(wanted.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + wanted.Name},
		}})
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&wanted)
	must(t, err)
	var admitted corev1.Pod
	lab.Eventually(t, func() error { // the namespace's default account comes a moment after it
		answer, err := s.client.Resource(typeOf("v1/pods")).Namespace(namespace).Create(t.Context(),
			&unstructured.Unstructured{Object: fields}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil && strings.Contains(err.Error(), "serviceaccount") {
			return err
		}
		must(t, err)
		return runtime.DefaultUnstructuredConverter.FromUnstructured(answer.Object, &admitted)
	})
	return &pod{site: s, node: n, namespace: namespace, spec: admitted.Spec, volumes: map[string]string{}}
}

// mount makes the volumes that are not there yet.
func (p *pod) mount(t *testing.T) {
	t.Helper()
	for _, volume := range p.spec.Volumes {
		if p.volumes[volume.Name] != "" {
			continue
		}
		dir := lab.TempDir(t)
		switch {
		case volume.PersistentVolumeClaim != nil:
			dir = filepath.Join(p.node.claims, volume.PersistentVolumeClaim.ClaimName)
			must(t, os.MkdirAll(dir, 0o700))
		case volume.ConfigMap != nil:
			source := &corev1.ConfigMapProjection{LocalObjectReference: volume.ConfigMap.LocalObjectReference, Items: volume.ConfigMap.Items}
			project(t, dir, p.files(t, corev1.VolumeProjection{ConfigMap: source}))
		case volume.Projected != nil:
			project(t, dir, p.files(t, volume.Projected.Sources...))
		case volume.EmptyDir == nil:
			t.Fatalf("volume %s is of a kind that this test cannot make", volume.Name)
		}
		p.volumes[volume.Name] = dir
	}
}

func (p *pod) files(t *testing.T, sources ...corev1.VolumeProjection) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for _, source := range sources {
		switch {
		case source.Secret != nil:
			secret, err := get[corev1.Secret](t, p.site, p.namespace, "v1/secrets", source.Secret.Name)
			maps.Copy(files, pick(t, secret.Data, err, source.Secret.Items, source.Secret.Optional))
		case source.ConfigMap != nil:
			configMap, err := get[corev1.ConfigMap](t, p.site, p.namespace, "v1/configmaps", source.ConfigMap.Name)
			data := map[string][]byte{}
			for key, text := range configMap.Data {
				data[key] = []byte(p.remapURL(t, text))
			}
			maps.Copy(files, pick(t, data, err, source.ConfigMap.Items, source.ConfigMap.Optional))
		case source.ServiceAccountToken != nil:
			files[source.ServiceAccountToken.Path] = []byte(p.signIn(t))
		case source.DownwardAPI != nil: // only the account's volume has one
			files["namespace"] = []byte(p.namespace)
		}
	}
	return files
}

func (p *pod) remapURL(t *testing.T, text string) string {
	t.Helper()
	if !strings.HasPrefix(text, "https://") {
		return text
	}
	if p.urls[text] == "" {
		t.Fatalf("no pod has the address %s", text)
	}
	return p.urls[text]
}

func pick(t *testing.T, data map[string][]byte, err error, items []corev1.KeyToPath, optional *bool) map[string][]byte {
	t.Helper()
	required := optional == nil || !*optional
	if required || !apierrors.IsNotFound(err) {
		must(t, err)
	}
	if len(items) == 0 {
		return data
	}
	files := map[string][]byte{}
	for _, item := range items {
		if value, ok := data[item.Key]; ok {
			files[item.Path] = value
		} else if required {
			t.Fatalf("the pod would not start without the key %s", item.Key)
		}
	}
	return files
}

// project lays files out as a kubelet does: in a hidden folder, behind symbolic links.
func project(t *testing.T, dir string, files map[string][]byte) {
	t.Helper()
	const revision = "..2026_01_01_00_00_00.1"
	tops := map[string]bool{}
	for name, content := range files {
		path := filepath.Join(dir, revision, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, content, 0o400))
		tops[strings.Split(name, "/")[0]] = true
	}
	must(t, os.Symlink(revision, filepath.Join(dir, "..data")))
	for top := range tops {
		must(t, os.Symlink(filepath.Join("..data", top), filepath.Join(dir, top)))
	}
}

// signIn returns a token of the pod's account. The path at which a client looks for
// that cannot be changed, so it is put in a kubeconfig too.
func (p *pod) signIn(t *testing.T) string {
	token := strings.TrimSpace(p.Kubectl(t, lab.Admin, p.namespace, "create", "token", p.spec.ServiceAccountName))
	p.kubeconfig = lab.WriteFile(t, "kubeconfig", fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: pod,
		contexts: [{name: pod, context: {cluster: pod, user: pod}}], users: [{name: pod, user: {token: %q}}],
		clusters: [{name: pod, cluster: {server: %q, certificate-authority: %q}}]}`, token, p.URL, p.Certs.CAFile))
	return token
}

var podAddress = regexp.MustCompile(`(^|[=/])(?:127\.0\.0\.1)?:(8080|8081|8443)$`)

// remap turns the paths and addresses that a container sees into this machine's.
func (p *pod) remap(container corev1.Container, text string) string {
	for _, mount := range container.VolumeMounts {
		path := regexp.MustCompile(`(^|=)` + regexp.QuoteMeta(mount.MountPath) + `(/|$|\n)`)
		if path.MatchString(text) {
			return path.ReplaceAllString(text, "${1}"+p.volumes[mount.Name]+"${2}")
		}
	}
	if match := podAddress.FindStringSubmatch(text); match != nil {
		port, _ := strconv.Atoi(match[2])
		return strings.TrimSuffix(text, match[0]) + match[1] + p.node.ports[port]
	}
	return strings.Replace(text, "https://kubernetes.default.svc", p.URL, 1)
}

func (p *pod) environment(container corev1.Container) []string {
	// There is no home to write to, and a temporary folder only if one is mounted.
	env := []string{"HOME=/nonexistent", "TMPDIR=/nonexistent", "KUBECONFIG=" + p.kubeconfig}
	if dir := p.remap(container, "/tmp"); dir != "/tmp" {
		env = append(env, "TMPDIR="+dir)
	}
	for _, variable := range container.Env {
		env = append(env, variable.Name+"="+p.remap(container, variable.Value))
	}
	return env
}

// start runs a container of the project's image, and waits for each of its probes to pass.
func (p *pod) start(t *testing.T, container corev1.Container) *lab.Process {
	t.Helper()
	if !*container.SecurityContext.ReadOnlyRootFilesystem {
		t.Errorf("%s can write to its root file system", container.Name)
	}
	p.mount(t)
	command := lab.Command{Path: lab.ApplianceBinary(t), Env: p.environment(container)}
	for _, arg := range container.Args {
		command.Args = append(command.Args, p.remap(container, arg))
	}
	process := lab.Start(t, command)
	client := lab.HTTPClient(t, nil, nil)
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if probe == nil {
			continue
		}
		i := slices.IndexFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.Name == probe.HTTPGet.Port.StrVal })
		process.Await(t, func() error {
			answer, err := client.Get("http://" + p.node.ports[int(container.Ports[i].ContainerPort)] + probe.HTTPGet.Path)
			if err == nil && answer.Body.Close() == nil && answer.StatusCode != http.StatusOK {
				err = fmt.Errorf("%s: %s", probe.HTTPGet.Path, answer.Status)
			}
			return err
		})
	}
	return process
}
