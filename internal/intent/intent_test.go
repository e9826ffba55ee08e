package intent_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

func liveObject(t *testing.T, kind, metadata, rest string) object.Object {
	version, kind, _ := strings.Cut(kind, " ")
	if !strings.HasPrefix(metadata, "name:") {
		metadata = "name: x, " + metadata
	}
	return parse(t, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {uid: u1, namespace: shop, %s}, %s}", version, kind, metadata, rest))
}

func TestNotMirrored(t *testing.T) {
	for _, c := range []struct{ kind, metadata, rest, want string }{
		{"v1 Secret", "ownerReferences: [{name: a}, {name: b, controller: true}]", "", intent.ByController},
		{"v1 Secret", "ownerReferences: [{name: a, controller: false}]", "", ""},
		{"v1 Secret", "annotations: {cert-manager.io/certificate-name: web}", "", intent.ByController},
		{"v1 ConfigMap", "annotations: {meta.helm.sh/release-name: r}", "", intent.ByChart},
		{"v1 ConfigMap", "labels: {helm.toolkit.fluxcd.io/name: r}", "", intent.ByChart},
		{"v1 Secret", "", "type: helm.sh/release.v1", intent.ByChart},
		{"v1 ConfigMap", "name: sh.helm.release.v1.r.v3, labels: {owner: helm}", "", intent.ByChart},
		{"v1 ConfigMap", "labels: {app.kubernetes.io/managed-by: Helm, helm.sh/chart: c-1}", "", ""},
		{"v1 ConfigMap", "labels: {resourceset.fluxcd.controlplane.io/name: r}", "", intent.ByTemplate},
		{"v1 ConfigMap", `labels: {kro.run/owned: "true"}`, "", intent.ByTemplate},
		{"v1 ConfigMap", "labels: {kro.run/instance-id: u2}", "", intent.ByTemplate},
		{"kro.run/v1alpha1 App", `labels: {kro.run/owned: "true"}, finalizers: [kro.run/finalizer]`, "", ""},
		{"v1 ConfigMap", "labels: {crossplane.io/composite: db}", "", intent.ByTemplate},
		{"example.com/v1 Database", "labels: {crossplane.io/composite: db}, finalizers: [finalizer.apiextensions.crossplane.io]", "", ""},
		{"v1 ConfigMap", "labels: {kustomize.toolkit.fluxcd.io/name: apps}", "", ""},
		{"helm.toolkit.fluxcd.io/v2 HelmRelease", "", "", ""},
		{"argoproj.io/v1alpha1 Application", "", "", ""},
		{"bitnami.com/v1alpha1 SealedSecret", "", "", ""},
		{"v1 ConfigMap", "name: kube-root-ca.crt", "", intent.ByCluster},
		{"v1 Secret", "", "type: kubernetes.io/service-account-token", intent.ByCluster},
		{"coordination.k8s.io/v1 Lease", "", "", intent.ByCluster},
		{"events.k8s.io/v1 Event", "", "", intent.ByCluster},
		{"example.com/v1 Event", "", "", ""},
		{"configbutler.ai/v1alpha3 CommitRequest", "", "", intent.ByCluster},
		{"discovery.k8s.io/v1 EndpointSlice", "labels: {endpointslice.kubernetes.io/managed-by: staff}", "", ""},
		{"v1 Service", "name: kubernetes", "", ""},
		{"v1 ServiceAccount", "name: default", "secrets: [{name: default-token-x7k2p}]", intent.ByCluster},
		{"v1 ServiceAccount", "name: default, annotations: {openshift.io/internal-registry-pull-secret-ref: default-dockercfg-x7k2p}",
			"imagePullSecrets: [{name: default-dockercfg-x7k2p}]", intent.ByCluster},
		{"v1 ServiceAccount", "name: default", "automountServiceAccountToken: false", ""},
		{"v1 ServiceAccount", "name: default, annotations: {example.com/role: r}", "", ""},
		{"v1 ServiceAccount", "name: robot", "", ""},
	} {
		if got := intent.NotMirrored(liveObject(t, c.kind, c.metadata, c.rest)); got != c.want {
			t.Errorf("%v: got %q", c, got)
		}
	}
}

func TestApplier(t *testing.T) {
	for metadata, want := range map[string]store.Applier{
		"labels: {kustomize.toolkit.fluxcd.io/name: apps}":                                                                    store.Flux,
		`annotations: {argocd.argoproj.io/tracking-id: "shop:/ConfigMap:shop/x"}`:                                             store.ArgoCD,
		"labels: {app.kubernetes.io/instance: shop}, managedFields: [{manager: argocd-controller, fieldsV1: {'f:data': {}}}]": store.ArgoCD,
		"managedFields: [{manager: kustomize-controller, operation: Apply}]":                                                  store.Flux,
		"managedFields: [{manager: kustomize-controller, fieldsV1: {'f:metadata': {'f:finalizers': {}}}}]":                    "",
		"labels: {app.kubernetes.io/instance: shop}, managedFields: [{manager: kubectl}]":                                     "",
	} {
		if got := intent.Applier(liveObject(t, "v1 ConfigMap", metadata, "")); got != want {
			t.Errorf("%s: got %q, want %q", metadata, got, want)
		}
	}
}

func TestIsIntentType(t *testing.T) {
	expect := func(want bool, names ...string) {
		for _, name := range names {
			if resource, group, _ := strings.Cut(name, "."); intent.IsIntentType(group, resource) != want {
				t.Errorf("%s: want %v", name, want)
			}
		}
	}
	expect(true, intent.CommonTypes...)
	expect(true, "secrets", "roles.rbac.authorization.k8s.io", "events.example.com", "certificates.cert-manager.io")
	expect(false, "pods", "events", "events.events.k8s.io", "endpoints", "endpointslices.discovery.k8s.io", "leases.coordination.k8s.io",
		"replicasets.apps", "controllerrevisions.apps", "pods.metrics.k8s.io", "commitrequests.configbutler.ai", "deployments/scale.apps")
}

func TestCleanDropsBookkeeping(t *testing.T) {
	live := liveObject(t, "argoproj.io/v1alpha1 Application", `resourceVersion: "7", generation: 2, generateName: x-, deletionTimestamp: "2026-01-01T00:00:00Z",
  ownerReferences: [{uid: u0}], finalizers: [foregroundDeletion, finalizers.fluxcd.io, resources-finalizer.argocd.argoproj.io],
  labels: {kustomize.toolkit.fluxcd.io/name: a, kustomize.toolkit.fluxcd.io/namespace: b},
  annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}", deployment.kubernetes.io/revision: "3",
    argocd.argoproj.io/tracking-id: t, argocd.argoproj.io/sync-wave: "1", kustomize.toolkit.fluxcd.io/prune: disabled}`,
		"spec: {status: kept, nothing: null}, operation: {sync: {}}, status: {health: good}")
	wantSame(t, "the cleaned object", parse(t, `{apiVersion: argoproj.io/v1alpha1, kind: Application, spec: {status: kept, nothing: null},
  metadata: {name: x, finalizers: [resources-finalizer.argocd.argoproj.io],
    annotations: {argocd.argoproj.io/sync-wave: "1", kustomize.toolkit.fluxcd.io/prune: disabled}}}`), intent.Clean(live))
}

func TestCleanDropsAPodsBinding(t *testing.T) {
	live := liveObject(t, "v1 Pod", `managedFields: [{manager: kubectl, fieldsV1: {"f:spec": {"f:containers": {}}}}]`, "spec: {nodeName: node-1, hostname: h}")
	wantSame(t, "the spec", object.Object{"hostname": "h"}, object.Map(intent.Clean(live), "spec"))
}

// Documents in Git are whatever people wrote.
func TestMalformedDocumentsPassThrough(t *testing.T) {
	for _, kind := range []string{"v1 Pod", "v1 Service", "v1 LimitRange", "v1 ServiceAccount", "v1 PersistentVolumeClaim", "batch/v1 Job", "apps/v1 StatefulSet", "example.com/v1 Widget"} {
		for _, spec := range []string{`"${SPEC}"`, "[1]", `{replicas: "${N}", unknown: {}, ports: [7], containers: {a: b}, template: x, limits: [[]], volumeClaimTemplates: [1]}`} {
			doc := intent.Clean(liveObject(t, kind, "", "spec: "+spec))
			wantSame(t, "the spec", parse(t, "spec: "+spec), object.Object{"spec": intent.Minimal(doc, nil)["spec"]})
		}
	}
}
