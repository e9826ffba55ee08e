package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/internal/report"
)

const (
	pipeline   = "system:serviceaccount:ci:deployer"
	serverSide = "--server-side"
)

// workload is a Deployment as someone would type it, with further lines for its Pod.
func workload(name, pod string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
spec:
  replicas: 2
  selector:
    matchLabels:
      app: %[1]s
  template:
    metadata:
      labels:
        app: %[1]s
    spec:
      containers:
        - name: web
          image: web:1
%[2]s`, name, pod)
}

const ownToleration = "      tolerations:\n        - key: gpu\n          operator: Exists\n"

// injectMesh puts a sidecar first, gives every container a variable, and adds a toleration.
func injectMesh(obj map[string]any) {
	pod := object.Map(obj, "spec", "template", "spec")
	if pod == nil {
		return
	}
	lacks := func(list any, key, value string) ([]any, bool) {
		items, _ := list.([]any)
		return items, !slices.ContainsFunc(items, func(item any) bool { return item.(object.Object)[key] == value })
	}
	if items, lacking := lacks(pod["containers"], "name", "mesh"); lacking {
		pod["containers"] = append([]any{object.Object{"name": "mesh", "image": "mesh:1"}}, items...)
	}
	for _, container := range pod["containers"].([]any) {
		if items, lacking := lacks(container.(object.Object)["env"], "name", "MESH"); lacking {
			container.(object.Object)["env"] = append(items, object.Object{"name": "MESH", "value": "on"})
		}
	}
	if items, lacking := lacks(pod["tolerations"], "key", "mesh"); lacking {
		pod["tolerations"] = append(items, object.Object{"key": "mesh", "operator": "Exists"})
	}
}

// writeAs sends a strategic merge patch as any user and field manager. A subresource follows the name.
func (s *site) writeAs(user, manager, target, patch string) {
	s.Helper()
	client, err := dynamic.NewForConfig(s.cluster.ConfigWithClaims(user, "", ""))
	if err != nil {
		s.Fatal(err)
	}
	parts, resource := strings.Split(target, "/"), schema.GroupVersionResource{Version: "v1"}
	if resource.Resource = parts[0]; parts[0] == "deployments" {
		resource.Group = "apps"
	}
	body, err := yaml.YAMLToJSON([]byte(patch))
	if err == nil {
		_, err = client.Resource(resource).Namespace(s.namespace).Patch(s.Context(), parts[1], types.StrategicMergePatchType, body,
			metav1.PatchOptions{FieldManager: manager}, parts[2:]...)
	}
	if err != nil {
		s.Fatal(err)
	}
}

func podPatch(spec string) string { return "spec: {template: {spec: " + spec + "}}" }

// added waits for a commit that adds a document, and returns its lines.
func (s *site) added() string {
	s.Helper()
	return strings.Join(s.changedLines(s.commits(1)[0].ID), "\n")
}

// mirrored checks that an object does not drift, and that its status has the texts.
func (s *site) mirrored(name string, texts ...string) {
	s.Helper()
	s.ask(name, 0, append(texts, ": Mirrored")...)
}

// atEachAuditLevel runs a test with bodies in audit, with Metadata only, and without audit. In the last, the author is the committer.
func atEachAuditLevel(t *testing.T, test func(s *site, level string, by func(user string) string)) {
	t.Parallel()
	named := func(user string) string { return user }
	t.Run("bodies", func(t *testing.T) { test(newSite(t), "bodies", named) })
	t.Run("metadata", func(t *testing.T) { test(newMetadataSite(t), "metadata", named) })
	t.Run("none", func(t *testing.T) {
		s := newSite(t)
		s.flags = s.flags[:slices.Index(s.flags, "--author-attribution")]
		test(s, "none", func(string) string { return committer })
	})
}

func TestWhatAWebhookAddsIsLeftOut(t *testing.T) {
	atEachAuditLevel(t, func(s *site, level string, by func(string) string) {
		s.cluster.Mutate(s, s.namespace, injectMesh)
		web, api := workload("web", ""), workload("api", ownToleration)
		s.repo.Commit(s, "main", "Start", map[string]string{"shop/web.yaml": web, "shop/api.yaml": api})
		s.cluster.Apply(s, "alice", s.namespace, web, serverSide)
		s.cluster.Apply(s, "alice", s.namespace, api)
		s.start("shop", "--watch", "deployments", "--metrics-listen", "127.0.0.1:0")
		s.mirrored("deploy/web", "containers[name=mesh]: nobody sent this value", "env[name=MESH]", "tolerations")
		s.mirrored("deploy/api", "3 fields left out")
		if metrics := getText(s.T, (&tenant{T: s.T}).url(s.process, "metrics-listen", "/metrics")); !strings.Contains(metrics, `_fields_left_out{reason="admission"} 6`) {
			s.Errorf("the fields are not counted:\n%s", metrics)
		}

		// The first commit is an edit's, and holds only what was typed.
		s.writeAs("bob", "kubectl-edit", "deployments/web", podPatch(`{containers: [{name: log, image: "log:1"}]}`))
		s.expect(by("bob"), "+- name: log", "+image: log:1")

		// Only a logged patch tells of an item that is added to someone's own list, outside a client-side apply.
		s.cluster.Apply(s, "alice", s.namespace, workload("new", ownToleration), serverSide)
		mentions := map[string]int{"bodies": 0, "metadata": 1, "none": 1}[level]
		if added := strings.ToLower(s.added()); strings.Count(added, "mesh") != mentions || !strings.Contains(added, "key: gpu") {
			s.Errorf("the new document is:\n%s", added)
		}
		s.mirrored("deploy/new")
	})
}

func TestAnAutoscalerIsKnownUnderAnyName(t *testing.T) {
	atEachAuditLevel(t, func(s *site, level string, by func(string) string) {
		files := map[string]string{}
		for _, name := range []string{"gke", "hpa", "person", "system", "ci"} {
			files["shop/"+name+".yaml"] = workload(name, "")
		}
		s.repo.Commit(s, "main", "Start", files)
		s.kubectl("alice", "apply", "-f", s.checkout()+"/shop")
		const scaler = "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: %[1]s}, spec: {maxReplicas: 9, scaleTargetRef: {kind: Deployment, name: %[1]s, apiVersion: apps/v1}}}\n"
		s.cluster.Apply(s, "alice", s.namespace, fmt.Sprintf(scaler, "hpa")+fmt.Sprintf(scaler, "person")+fmt.Sprintf(scaler, "ci"))
		s.start("shop", "--watch", "deployments")
		scale := func(user, manager, name string, count int) {
			s.writeAs(user, manager, "deployments/"+name+"/scale", fmt.Sprintf("spec: {replicas: %d}", count))
		}

		scale("system:vpa-recommender", "vpa-recommender", "gke", 3)
		scale("system:serviceaccount:kube-system:horizontal-pod-autoscaler", "kubelite", "gke", 4)
		scale("system:serviceaccount:platform:scaler", "some-binary", "hpa", 5)
		scale(pipeline, "kubectl", "ci", 6)
		s.expect(by(pipeline), "-replicas: 2", "+replicas: 6")

		// Only audit tells a person's tool from an autoscaler, and an autoscaler that has no HPA from a person's tool.
		scale("bob", "k9s", "person", 7)
		scale("system:scaler", "some-binary", "system", 8)
		if level == "none" {
			s.expect(committer, "-replicas: 2", "+replicas: 8")
		} else {
			s.expect("bob", "-replicas: 2", "+replicas: 7")
			s.mirrored("deploy/system", "an autoscaler sets it")
		}
		s.mirrored("deploy/gke", "an autoscaler sets it")
		s.mirrored("deploy/hpa", "an autoscaler sets it")
		s.writeAs("carol", "kubectl-set", "deployments/hpa", podPatch(`{containers: [{name: web, image: "web:2"}]}`))
		s.expect(by("carol"), "-image: web:1", "+image: web:2")
	})
}

const typedService = "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\nspec:\n  selector:\n    app: web\n  ports:\n    - port: 80\n"

// operate writes to the Deployment and the Service named web as Reloader, Argo Rollouts and two platforms do.
func (s *site) operate(revision string) {
	s.Helper()
	const operator = "system:serviceaccount:operators:operator"
	s.writeAs(operator, "manager", "deployments/web", fmt.Sprintf(`spec: {template: {
  metadata: {annotations: {reloader.stakater.com/last-reloaded-from: hash-%[1]s}},
  spec: {containers: [{name: web, env: [{name: STAKATER_DB_SECRET, value: hash-%[1]s}, {name: STAKATER_CART_CONFIGMAP, value: hash-%[1]s}]}]}}}`, revision))
	s.writeAs(operator, "manager", "deployments/web", fmt.Sprintf(`metadata: {annotations: {autopilot.gke.io/warden-version: v%[1]s, openshift.io/generated-by: v%[1]s}}`, revision))
	s.writeAs(operator, "rollouts-controller", "services/web",
		fmt.Sprintf(`{metadata: {annotations: {argo-rollouts.argoproj.io/managed-by-rollouts: web}}, spec: {selector: {rollouts-pod-template-hash: hash-%s}}}`, revision))
}

func TestWhatKnownOperatorsWriteIsLeftOut(t *testing.T) {
	s := newSite(t)
	const account = "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: %s\nimagePullSecrets:\n  - name: %s\n"
	typed := strings.Join([]string{
		workload("web", ""), typedService, fmt.Sprintf(account, "shop", "registry"),
		"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: trust\n  labels:\n    config.openshift.io/inject-trusted-cabundle: \"true\"\n",
		"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: hook-ca\n  annotations:\n    cert-manager.io/inject-ca-from: shop/ca\n",
	}, "---\n")
	s.repo.Commit(t, "main", "Start", map[string]string{"shop/all.yaml": typed})
	s.cluster.Apply(s, "alice", s.namespace, typed)
	s.cluster.Apply(s, "user01", s.namespace, fmt.Sprintf(account+"---\n"+account, "builder", "builder-dockercfg-x7k2p", "deployer", "deployer-dockercfg-b4n9z"),
		serverSide, "--field-manager=openshift-controller-manager")
	s.operate("1")
	s.start("shop", "--watch", "deployments,services,configmaps,serviceaccounts")

	s.operate("2")
	s.writeAs("system:operator", "cluster-network-operator", "configmaps/trust", `{metadata: {annotations: {openshift.io/owning-component: net}}, data: {ca-bundle.crt: pem}}`)
	s.writeAs("system:operator", "cainjector", "configmaps/hook-ca", `data: {caBundle: pem}`)
	s.writeAs("system:operator", "openshift-controller-manager", "serviceaccounts/shop", `imagePullSecrets: [{name: registry}, {name: sho-dockercfg-q8w3e}]`)
	s.cluster.Apply(s, "alice", s.namespace, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}, data: {password: s3cret}}")
	s.mirrored("deploy/web", "env[name=STAKATER_DB_SECRET]: Reloader", "last-reloaded-from", "(gke-autopilot)", "(openshift-stamps)")
	s.mirrored("svc/web", "rollouts-pod-template-hash: Argo Rollouts", "managed-by-rollouts")
	s.mirrored("cm/trust", "(openshift-trusted-ca)")
	s.mirrored("cm/hook-ca", "data.caBundle: cert-manager")
	s.mirrored("sa/shop", "(openshift-pull-secrets)")
	s.ask("cm/hook", 1, "NotMirrored", "Helm chart")
	s.ask("sa/builder", 1, "NotMirrored", "The cluster makes")

	s.writeAs("bob", "kubectl-edit", "deployments/web", podPatch(`{containers: [{name: web, env: [{name: MODE, value: fast}]}]}`))
	s.expect("bob", "+env:", "+- name: MODE", "+value: fast")
	s.writeAs("bob", "kubectl-annotate", "services/web", `metadata: {annotations: {openshift.io/display-name: Shop}}`)
	s.expect("bob", "+annotations:", "+openshift.io/display-name: Shop")
}

func TestArgoCDsOtherManagerAndLabel(t *testing.T) {
	s := newSite(t)
	cart := controlledMap("cart", "")
	tracked := strings.Replace(cart, "data:\n  limit", "  labels:\n    app.kubernetes.io/instance: shop\ndata:\n  limit", 1)
	s.repo.Commit(t, "main", "Start", map[string]string{"shop/cart.yaml": cart})
	s.cluster.Apply(s, "user01", s.namespace, tracked, "--field-manager=argocd-controller")
	s.start("shop", "--watch", "configmaps")
	s.mirrored("cm/cart", "(argo-cd-instance)")

	s.patchCart("alice", "limit", "high")
	s.expect("alice", "-limit: low", "+limit: high")
	s.kubectl("user01", "replace", "--field-manager=argocd-application-controller", "-f", lab.WriteFile(t, "stale.yaml", []byte(tracked)))
	s.kubectl("bob", "label", "--overwrite", "cm/cart", "app.kubernetes.io/instance=mine")
	s.expect("bob", "+labels:", "+app.kubernetes.io/instance: mine")
}

func TestAnOperatorsObjectWithoutAController(t *testing.T) {
	s := newSite(t)
	s.repo.Commit(t, "main", "Start", map[string]string{"shop/known.yaml": controlledMap("known", "")})
	// The owner's type is not served, so that no garbage collector takes it for gone.
	const reference = "ownerReferences: [{apiVersion: gateway.example.com/v1, kind: Gateway, name: edge, uid: u1}]"
	create := func(user, manager, name string) {
		s.cluster.Apply(s, lab.Admin, s.namespace, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+", "+reference+"}, data: {limit: low}}",
			serverSide, "--field-manager="+manager, "--as="+user, "--as-group=team")
	}
	const istio, manager = "system:serviceaccount:istio-system:istiod", "istio.io/gateway-controller"
	create(istio, manager, "known")
	create(istio, manager, "early")
	s.start("shop", "--watch", "configmaps")
	create(istio, manager, "late")
	s.writeAs("bob", "kubectl-edit", "configmaps/early", "data: {limit: high}")
	s.ask("cm/late", 1, "NotMirrored", "An operator made it for Gateway/edge")

	s.writeAs("bob", "kubectl-edit", "configmaps/known", "data: {limit: high}")
	s.expect("bob", "-limit: low", "+limit: high")
	for user, tool := range map[string]string{pipeline: "kubectl", "alice": "terraform"} {
		if create(user, tool, tool); !strings.Contains(s.added(), "+name: "+tool) {
			t.Errorf("what %s made with %s is not in Git", user, tool)
		}
	}
	s.ask("cm/early", 1, "NotMirrored")
}

func TestATargetAddsToTheTableAndExemptsFromIt(t *testing.T) {
	s := newSite(t)
	s.cluster.Mutate(s, s.namespace, injectMesh)
	web := workload("web", ownToleration)
	s.repo.Commit(t, "main", "Start", map[string]string{"shop/web.yaml": web})
	s.cluster.Apply(s, "alice", s.namespace, web, serverSide)
	const head = "---\napiVersion: configbutler.ai/v1alpha3\nmetadata: {name: a}\n"
	s.startWith("--config", lab.WriteFile(t, "reverser.yaml", fmt.Appendf(nil, head+"kind: GitProvider\nspec: {url: %q}\n"+
		head+"kind: WatchRule\nspec: {gitTargetRef: {name: a}, rules: [{resources: [deployments, configmaps]}]}\n"+head+`kind: GitTarget
spec:
  providerRef: {name: a}
  branch: main
  path: shop
  commit: {window: {idleTimeout: 0s}}
  ignore:
    except: [helm-hooks]
    machines:
      - {name: mesh, fields: ['spec.template.spec.tolerations[key=mesh]']}
      - {name: previews, when: ['metadata.annotations["example.com/preview"]']}
`, s.repo.URL)))
	s.mirrored("deploy/web", "tolerations: a row of the target's ignore.machines names it (mesh)")
	s.cluster.Apply(s, "alice", s.namespace, controlledMap("preview", "example.com/preview: pr-1")+"---\n"+controlledMap("hook", "helm.sh/hook: test"))
	if added := s.added(); !strings.Contains(added, "+name: hook") {
		t.Errorf("the first commit is:\n%s", added)
	}
	s.ask("cm/preview", 1, "NotMirrored", "ignore.machines")
}

func TestAnExceptionBringsAdmissionsFieldsIn(t *testing.T) {
	s := newSite(t)
	s.cluster.Mutate(s, s.namespace, injectMesh)
	s.start("shop", "--watch", "deployments")
	s.cluster.Apply(s, "alice", s.namespace, workload("web", ""))
	s.commits(1)
	s.await("all is pushed", func(t report.Target) bool { return t.Pending() == 0 })
	s.process.Stop(t)
	s.start("shop", "--watch", "deployments", "--ignore-except", "admission")
	if added := s.added(); !strings.Contains(added, "+image: mesh:1") || !strings.Contains(added, "key: mesh") {
		t.Errorf("the sync is:\n%s", added)
	}
}

func TestAnExportedFilesAllocatedValuesAreNoDrift(t *testing.T) {
	s := newSite(t)
	service := typedService + "  type: NodePort\n"
	s.cluster.Apply(s, "alice", s.namespace, service)
	exported := s.kubectl("alice", "get", "svc/web", "--output=yaml")
	s.kubectl("alice", "delete", "svc/web")
	s.cluster.Apply(s, "alice", s.namespace, service)
	s.repo.Commit(t, "main", "Start", map[string]string{"shop/web.yaml": exported})
	s.start("shop", "--watch", "services")
	s.mirrored("svc/web")
	s.writeAs("bob", "kubectl-edit", "services/web", "spec: {selector: {app: api}}")
	s.expect("bob", "-app: web", "+app: api")

	// To be headless is no allocation.
	s.repo.Commit(t, "main", "Go headless", map[string]string{"shop/web.yaml": strings.Replace(service, "app: web", "app: api", 1) + "  clusterIP: None\n"})
	s.writeAs("bob", "kubectl-label", "services/web", "metadata: {labels: {tier: front}}")
	s.ask("svc/web", 1, "Drifting", "spec.clusterIP")
}
