package intent_test

import (
	"errors"
	"io"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/internal/openapi"
	"github.com/reverser/reverser/store"
)

func TestMain(m *testing.M) { lab.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parseAll(text string) (docs []object.Object, err error) {
	for dec := yaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096); ; {
		var raw runtime.RawExtension
		if err := dec.Decode(&raw); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, err
		}
		if doc, _ := object.Decode(raw.Raw); doc != nil {
			docs = append(docs, doc)
		}
	}
}

func parse(t *testing.T, text string) object.Object {
	t.Helper()
	docs, err := parseAll("---\n" + text)
	check(t, err)
	return docs[0]
}

// describe lists the edits between two objects, such as "spec.replicas: 1 > 2".
func describe(before, after object.Object, shape *object.Shape) string {
	var lines []string
	for _, edit := range object.Diff(before, after, shape) {
		lines = append(lines, edit.Path.String()+": "+string(object.Encode(edit.Before))+" > "+string(object.Encode(edit.After)))
	}
	return strings.Join(lines, "; ")
}

func wantSame(t *testing.T, what string, want, got object.Object) {
	t.Helper()
	if !object.Equal(want, got, nil) {
		t.Errorf("%s: %s differs from what is wanted: %s", object.Identify(want), what, describe(want, got, nil))
	}
}

// space is a namespace of the shared cluster.
type space struct {
	t       *testing.T
	cluster *lab.ControlPlane
	client  dynamic.Interface
	name    string
}

var (
	setUp   sync.Once
	schemas *openapi.Client
	shapes  sync.Map
)

func newSpace(t *testing.T) *space {
	t.Helper()
	cluster := lab.Cluster(t)
	setUp.Do(func() {
		cluster.InstallCRDFiles(t, "testdata/crd.yaml")
		// Admission fills these in wherever a claim or an Ingress names no class.
		cluster.Apply(t, lab.Admin, "", `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: example.com/disk
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: standard, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
spec: {controller: example.com/ingress}`)
		var err error
		schemas, err = openapi.New(cluster.Config(lab.Reverser))
		check(t, err)
	})
	return &space{t, cluster, cluster.Dynamic(t, "alice"), cluster.Namespace(t)}
}

// withAccount adds the account that Pods need, which otherwise takes a controller.
func (s *space) withAccount() *space {
	s.create(parse(s.t, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}"), "lab")
	return s
}

func typeOf(obj object.Object) store.Type {
	kind := schema.FromAPIVersionAndKind(object.String(obj, "apiVersion"), object.String(obj, "kind"))
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return store.Type{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Resource: resource.Resource}
}

func (s *space) api(obj object.Object) dynamic.ResourceInterface {
	t := typeOf(obj)
	return s.client.Resource(schema.GroupVersionResource{Group: t.Group, Version: t.Version, Resource: t.Resource}).Namespace(s.name)
}

func (s *space) shape(obj object.Object) *object.Shape {
	if shape, ok := shapes.Load(typeOf(obj)); ok {
		return shape.(*object.Shape)
	}
	var found store.Schema
	lab.Eventually(s.t, func() (err error) {
		found, err = schemas.Schema(s.t.Context(), typeOf(obj), store.Schema{})
		return err
	})
	shape, err := object.ParseShape(found.OpenAPI)
	check(s.t, err)
	shapes.Store(typeOf(obj), shape)
	return shape
}

func (s *space) result(u *unstructured.Unstructured, err error) object.Object {
	s.t.Helper()
	check(s.t, err)
	return u.Object
}

func (s *space) create(obj object.Object, manager string) object.Object {
	s.t.Helper()
	return s.result(s.api(obj).Create(s.t.Context(), &unstructured.Unstructured{Object: obj}, metav1.CreateOptions{FieldManager: manager}))
}

func (s *space) apply(obj object.Object, manager string) object.Object {
	s.t.Helper()
	options := metav1.ApplyOptions{FieldManager: manager, Force: true}
	return s.result(s.api(obj).Apply(s.t.Context(), object.Identify(obj).Name, &unstructured.Unstructured{Object: obj}, options))
}

func (s *space) get(obj object.Object) object.Object {
	s.t.Helper()
	return s.result(s.api(obj).Get(s.t.Context(), object.Identify(obj).Name, metav1.GetOptions{}))
}

func (s *space) delete(obj object.Object) {
	s.t.Helper()
	check(s.t, s.api(obj).Delete(s.t.Context(), object.Identify(obj).Name, metav1.DeleteOptions{}))
}

func (s *space) kubectl(stdin string, args ...string) string {
	s.t.Helper()
	command := s.cluster.KubectlCommand(s.t, "alice", s.name, args...)
	command.Stdin = stdin
	out, err := command.Output()
	check(s.t, err)
	return out
}
