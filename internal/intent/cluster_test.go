package intent_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
)

const application = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: "db:1"}]}}
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 9Gi}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: "web:1"}]}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 2, maxReplicas: 3}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: uploads}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`

// The real controllers expand, bind and scale an application. None of it may show.
func TestControllersWorkIsNotIntent(t *testing.T) {
	s := newSpace(t)
	s.cluster.Apply(t, lab.Admin, "", `
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk-`+s.name+`}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, storageClassName: standard, hostPath: {path: /data}}`)
	docs, err := parseAll(application)
	check(t, err)
	var before []object.Object
	for _, doc := range docs {
		before = append(before, intent.Clean(s.create(doc, "kubectl-create")))
	}
	// Applied on the server's side, replicas have no owner, and the autoscaler gets none either.
	traceless := newSpace(t)
	tracelessBefore := intent.Clean(traceless.apply(docs[1], "kubectl"))
	autoscaler := traceless.apply(docs[2], "kubectl")
	controllers := lab.Start(t, lab.Command{Path: lab.Program(t, "kube-controller-manager"), Args: []string{
		"--kubeconfig=" + s.cluster.Kubeconfig(t, lab.Admin, ""), "--secure-port=0", "--leader-elect=false",
		"--flex-volume-plugin-dir=" + lab.TempDir(t), "--horizontal-pod-autoscaler-sync-period=200ms", "--pvclaimbinder-sync-period=200ms",
		"--controllers=deployment,replicaset,statefulset,horizontalpodautoscaling,endpoint,endpointslice," +
			"persistentvolume-binder,serviceaccount,root-ca-cert-publisher,clusterrole-aggregation",
	}})

	controllers.Await(t, func() error {
		scaled := func(s *space) bool { return object.Map(s.get(docs[1]), "spec")["replicas"] == int64(2) }
		if !scaled(s) || !scaled(traceless) || object.String(s.get(docs[4]), "status", "phase") != "Bound" {
			return fmt.Errorf("not yet scaled and bound")
		}
		return nil
	})
	for i, doc := range docs {
		live := s.get(doc)
		got := intent.Filter{Shape: s.shape(doc)}.Update(intent.Previous{Content: before[i], Gap: true}, live, intent.Clean(live))
		if got.Intent || intent.NotMirrored(live) != "" {
			t.Errorf("%s: not mirrored: %q; intent: %s", object.Identify(doc), intent.NotMirrored(live), describe(got.Before, intent.Clean(live), nil))
		}
	}
	filter := intent.Filter{Autoscalers: func() []object.Object { return []object.Object{autoscaler} }}
	if live := traceless.get(docs[1]); filter.Update(intent.Previous{Content: tracelessBefore}, live, intent.Clean(live)).Intent {
		t.Error("scaling replicas that nobody owns is intent")
	}

	for _, made := range []string{
		"v1/pods", "v1/endpoints", "v1/events", "v1/configmaps", "v1/serviceaccounts", "v1/persistentvolumeclaims",
		"apps/v1/replicasets", "apps/v1/controllerrevisions", "discovery.k8s.io/v1/endpointslices",
	} {
		cut := strings.LastIndex(made, "/")
		version, err := schema.ParseGroupVersion(made[:cut])
		check(t, err)
		controllers.Await(t, func() error {
			list, err := s.client.Resource(version.WithResource(made[cut+1:])).Namespace(s.name).List(t.Context(), metav1.ListOptions{})
			check(t, err)
			err = fmt.Errorf("there are no %s", made)
			for _, item := range list.Items {
				if item.GetKind() == "PersistentVolumeClaim" && item.GetName() == "uploads" {
					continue
				}
				if err = nil; intent.NotMirrored(item.Object) == "" {
					t.Errorf("%s is mirrored", object.Identify(item.Object))
				}
			}
			return err
		})
	}

	api := parse(t, s.cluster.Kubectl(t, lab.Admin, "default", "get", "service/kubernetes", "-o", "json"))
	if got := intent.NotMirrored(api); got != intent.ByCluster {
		t.Errorf("the API server's own Service: %q", got)
	}
	account := parse(t, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
	if got := intent.NotMirrored(s.patch(account, "kubectl-patch", "imagePullSecrets: [{name: registry}]")); got != "" {
		t.Errorf("the default account with a pull secret: %q", got)
	}

	controllers.Await(t, func() error { return viewRoleReads(s, intent.CommonTypes) })
}

func viewRoleReads(s *space, types []string) error {
	roles := schema.GroupVersionResource{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterroles"}
	view := s.result(s.cluster.Dynamic(s.t, lab.Admin).Resource(roles).Get(s.t.Context(), "view", metav1.GetOptions{}))
	rules, _ := view["rules"].([]any)
	for _, name := range types {
		resource, group, _ := strings.Cut(name, ".")
		if !slices.ContainsFunc(rules, func(item any) bool {
			rule := item.(object.Object)
			return slices.Contains(rule["apiGroups"].([]any), any(group)) && slices.Contains(rule["resources"].([]any), any(resource))
		}) {
			return fmt.Errorf("the view role may not read %s", name)
		}
	}
	return nil
}

func TestOnlyAuthoredFinalizersStay(t *testing.T) {
	s := newSpace(t)
	doc := parse(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, finalizers: [example.com/typed]}}")
	s.create(doc, "kubectl-create")
	s.patch(doc, "some-operator", "metadata: {finalizers: [example.com/cleanup]}")
	s.patch(doc, flux, "metadata: {finalizers: [kubernetes.io/pvc-protection]}")
	live := s.patch(doc, "argocd-server", "metadata: {finalizers: [resources-finalizer.argocd.argoproj.io/background]}")
	got := object.Map(intent.Clean(live), "metadata")["finalizers"]
	if want := []any{"resources-finalizer.argocd.argoproj.io/background", "example.com/typed"}; !object.Equal(got, want, nil) {
		t.Errorf("finalizers: %v, want %v", got, want)
	}
}
