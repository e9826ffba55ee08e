package plan

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/reverser/reverser/gitops/internal/folder"
	"github.com/reverser/reverser/gitops/internal/merge"
	"github.com/reverser/reverser/gitops/internal/remote"
	"github.com/reverser/reverser/gitops/internal/unwritten"
	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/internal/openapi"
	"github.com/reverser/reverser/store"
)

var merges = flag.Uint64("merges", 400, "how many pairs of a commit and a live edit are drawn")

func TestMain(m *testing.M) { lab.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var deployments = store.Type{Group: "apps", Version: "v1", Resource: "deployments", Kind: "Deployment"}

// oneObject is the source of a target that knows one type, and one object of it.
type oneObject struct {
	schema *Schema
	record unwritten.Record
}

func (s oneObject) Schema(store.Type) (*Schema, error)         { return s.schema, nil }
func (s oneObject) Unwritten(string) (unwritten.Record, error) { return s.record, nil }
func (oneObject) LastSeen(string) (store.Live, bool, error)    { return store.Live{}, false, nil }
func (oneObject) Watches() ([]store.Watch, error)              { return nil, nil }

// plannerOn returns a planner of a folder with one file.
func plannerOn(t *testing.T, source Source, name string, file []byte) (*Planner, *remote.Tree) {
	branch, err := remote.Open(remote.Options{URL: "file://" + t.TempDir(), Branch: "main"})
	must(t, err)
	t.Cleanup(func() { branch.Close() })
	tree, err := branch.Tree("")
	must(t, err)
	must(t, tree.WriteFile(name, file))
	base, err := tree.Commit(remote.Commit{})
	must(t, err)
	f, err := folder.Open(tree, folder.Options{Namespace: "shop"})
	must(t, err)
	return New(Options{Source: source, Folder: f, Tree: tree, Base: base, Now: time.Unix(1e9, 0)}), tree
}

// planEdit plans a step of a Deployment on a folder with one file, and returns that file afterwards.
func planEdit(t *testing.T, schema *Schema, file []byte, before, after object.Object) (Plan, []byte) {
	p, tree := plannerOn(t, oneObject{schema: schema}, "web.yaml", file)
	must(t, p.Window(Window{Window: store.Window{ID: "w", Changes: []uint64{1}}, Position: 1, Journalled: map[uint64]store.Change{1: {
		Object: store.Ref{Type: deployments, Name: "web"}, Op: store.Update, Origin: store.Watched, Before: object.Encode(before), After: object.Encode(after),
	}}}))
	file, err := tree.ReadFile("web.yaml")
	must(t, err)
	return p.Plan(), file
}

func baseDeployment() *appsv1.Deployment {
	labels := map[string]string{"app": "web"}
	d := &appsv1.Deployment{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	d.Spec.Selector, d.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
	d.Spec.Template.Spec = corev1.PodSpec{
		Volumes: []corev1.Volume{{Name: "a", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}, {Name: "b", VolumeSource: volumeSource(1)}},
		Containers: []corev1.Container{{
			Name: "a", Image: "web:1", Ports: []corev1.ContainerPort{{Name: "a", ContainerPort: 8001}, {Name: "b", ContainerPort: 8002}},
			Env: []corev1.EnvVar{{Name: "a", Value: "one"}, {Name: "b", ValueFrom: variableSource(1)}}, VolumeMounts: []corev1.VolumeMount{{Name: "a", MountPath: "/a"}},
		}, {Name: "b", Image: "side:1", Ports: []corev1.ContainerPort{{ContainerPort: 8003}}}},
	}
	return d
}

func volumeSource(n int) corev1.VolumeSource {
	if n%2 == 0 {
		return corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: fmt.Sprint("s", n)}}
	}
	return corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: fmt.Sprint("c", n)}}}
}

func variableSource(n int) *corev1.EnvVarSource {
	if name := (corev1.LocalObjectReference{Name: "x"}); n%2 == 0 {
		return &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: name, Key: fmt.Sprint("k", n)}}
	}
	return &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: []string{"metadata.name", "metadata.uid"}[n/2%2]}}
}

// editList adds an item, or removes, moves or edits one.
func editList[T any](r *rand.Rand, list *[]T, fresh T, edits ...func(*T)) {
	n := r.IntN(3 + len(edits))
	if n == 0 || len(*list) == 0 {
		*list = slices.Insert(*list, r.IntN(len(*list)+1), fresh)
		return
	}
	switch i := r.IntN(len(*list)); n {
	case 1:
		*list = slices.Delete(*list, i, i+1)
	case 2:
		slices.Reverse(*list)
	default:
		edits[n-3](&(*list)[i])
	}
}

// randomEdit draws from few names and numbers, so that two edits often meet. Its result may be invalid.
func randomEdit(r *rand.Rand, pod *corev1.PodSpec, area int) {
	name, n := string(rune('a'+r.IntN(4))), r.IntN(4)
	port, size := int32(8001+r.IntN(5)), resource.MustParse(fmt.Sprint(1+n))
	if len(pod.Containers) == 0 {
		return
	}
	c := &pod.Containers[r.IntN(len(pod.Containers))*r.IntN(2)]
	switch area {
	case 0:
		editList(r, &c.Ports, corev1.ContainerPort{Name: name, ContainerPort: port},
			func(p *corev1.ContainerPort) { p.Name = name }, func(p *corev1.ContainerPort) { p.ContainerPort = port },
			func(p *corev1.ContainerPort) { p.HostPort = 9000 + int32(n%2) }, func(p *corev1.ContainerPort) { p.Protocol = corev1.ProtocolUDP })
	case 1:
		editList(r, &c.Env, corev1.EnvVar{Name: name, Value: fmt.Sprint("v", n)}, func(v *corev1.EnvVar) { v.Name = name },
			func(v *corev1.EnvVar) { v.Value, v.ValueFrom = fmt.Sprint("v", n), nil }, func(v *corev1.EnvVar) { v.Value, v.ValueFrom = "", variableSource(n) })
	case 2:
		editList(r, &pod.Volumes, corev1.Volume{Name: name, VolumeSource: volumeSource(n)}, func(v *corev1.Volume) { v.VolumeSource = volumeSource(n) },
			func(v *corev1.Volume) {
				for _, c := range pod.Containers {
					for i := range c.VolumeMounts {
						if c.VolumeMounts[i].Name == v.Name {
							c.VolumeMounts[i].Name = name
						}
					}
				}
				v.Name = name
			})
	case 3:
		editList(r, &c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: fmt.Sprint("/", n)},
			func(m *corev1.VolumeMount) { m.MountPath = fmt.Sprint("/", n) }, func(m *corev1.VolumeMount) { m.Name = name },
			func(m *corev1.VolumeMount) { m.SubPath = name }, func(m *corev1.VolumeMount) { m.SubPathExpr = name })
	case 4:
		list := []*[]corev1.Container{&pod.Containers, &pod.Containers, &pod.InitContainers}[r.IntN(3)]
		editList(r, list, corev1.Container{Name: name, Image: fmt.Sprint("new:", n), Ports: []corev1.ContainerPort{{Name: "a", ContainerPort: port}}},
			func(c *corev1.Container) { c.Name = name }, func(c *corev1.Container) { c.Image = fmt.Sprint("web:", 2+n) })
	default:
		[]func(){
			func() { c.Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: size} },
			func() { c.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: size} },
			func() {
				c.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{name}}}}
			},
			func() {
				c.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}}}
			},
			func() { pod.HostNetwork = true },
		}[r.IntN(5)]()
	}
}

// TestACommitAndALiveEditNeverGiveADocumentThatTheServerRejects has the real API server judge both sides and the result.
func TestACommitAndALiveEditNeverGiveADocumentThatTheServerRejects(t *testing.T) {
	cluster := lab.Cluster(t)
	api := cluster.Dynamic(t, "alice").Resource(appsv1.SchemeGroupVersion.WithResource("deployments")).Namespace(cluster.Namespace(t))
	dryRun := func(doc object.Object) (object.Object, error) {
		// Server-side apply also rejects two items of one key, which a create lets pass.
		stored, err := api.Apply(t.Context(), "web", &unstructured.Unstructured{Object: doc}, metav1.ApplyOptions{FieldManager: "test", DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return nil, err
		}
		return intent.Clean(stored.Object), nil
	}
	schemas, err := openapi.New(cluster.Config(lab.Reverser))
	must(t, err)
	stored, err := schemas.Schema(t.Context(), deployments, store.Schema{})
	must(t, err)
	schema, err := ParseSchema(stored)
	must(t, err)
	// draw returns a valid variation of the base: as someone would type it, and as the server stores it.
	draw := func(r *rand.Rand, edits, area int) (typed, live object.Object) {
		for {
			d := baseDeployment()
			for i := range edits {
				randomEdit(r, &d.Spec.Template.Spec, []int{area, r.IntN(6)}[min(i, 1)])
			}
			typed, err := runtime.DefaultUnstructuredConverter.ToUnstructured(d)
			must(t, err)
			if live, err := dryRun(intent.Clean(typed)); err == nil {
				return intent.Clean(typed), live
			}
		}
	}
	_, before := draw(nil, 0, 0)

	counts := map[string]int{}
	for seed := range *merges {
		r := rand.New(rand.NewPCG(seed, 14))
		area := r.IntN(6)
		commit, _ := draw(r, 1+r.IntN(3), area)
		_, after := draw(r, 1+r.IntN(3), area)
		file, err := yaml.Marshal(commit)
		must(t, err)
		planned, written := planEdit(t, schema, file, before, after)

		var doc object.Object
		must(t, yaml.Unmarshal(written, &doc))
		applied, err := dryRun(doc)
		if err != nil {
			t.Fatalf("seed %d: %v\nGit had:\n%s\nthe edit was %+v\nit now has:\n%s", seed, err, file, object.Diff(before, after, schema.Shape), written)
		}
		claims := planned.Records["deployments.apps/web"].Claims
		for _, field := range merge.Fields(before, after, schema.Shape) {
			i := slices.IndexFunc(claims, func(c unwritten.Claim) bool { return c.Field == field.Path.String() })
			switch {
			case i >= 0:
				counts[claims[i].Cause.Code]++
			case holds(applied, after, field, schema.Shape):
				counts["written"]++
			default:
				t.Errorf("seed %d: %+v is neither written nor refused\nGit had:\n%s\nit now has:\n%s", seed, field, file, written)
			}
		}
	}
	t.Logf("fields: %v", counts)
	if counts[merge.CodeInvalid] == 0 || counts[merge.CodeItemGone] == 0 || counts["written"] < 4*(counts[merge.CodeInvalid]+counts[merge.CodeItemGone]) {
		t.Errorf("the draws should mostly be written, and meet both refusals: %v", counts)
	}
}

// holds says whether an applied document has an edited field. A port or mount counts under its name too,
// and an item or struct may have more in it, from the commit.
func holds(applied, live object.Object, field merge.Field, shape *object.Shape) bool {
	if field.Order {
		_, moved := object.Reorder(applied, live, field.Path, shape)
		return !moved
	}
	byName := slices.Clone(field.Path)
	for i, step := range byName {
		item, _ := object.Get(live, field.Path[:i+1], shape)
		if fields, _ := item.(object.Object); step.Key != nil && i < len(byName)-1 && fields["name"] != nil {
			byName[i].Key = object.Object{"name": fields["name"]}
		}
	}
	return slices.ContainsFunc([]object.Path{field.Path, byName}, func(path object.Path) bool {
		got, found := object.Get(applied, path, shape)
		if _, isMap := field.After.(object.Object); isMap {
			return found
		}
		return object.Equal(got, field.After, shape.At(path))
	})
}
