package intent

import (
	"math"
	"reflect"
	"regexp"
	"strings"

	apps "k8s.io/api/apps/v1"
	autoscaling "k8s.io/api/autoscaling/v2"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	discovery "k8s.io/api/discovery/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	rbac "k8s.io/api/rbac/v1"

	"github.com/reverser/reverser/internal/object"
)

// The API server does not publish its built-in defaults, so they are listed here.

var builtIns = map[string]reflect.Type{
	"ConfigMap":                             reflect.TypeFor[core.ConfigMap](),
	"LimitRange":                            reflect.TypeFor[core.LimitRange](),
	"PersistentVolumeClaim":                 reflect.TypeFor[core.PersistentVolumeClaim](),
	"Pod":                                   reflect.TypeFor[core.Pod](),
	"PodTemplate":                           reflect.TypeFor[core.PodTemplate](),
	"ReplicationController":                 reflect.TypeFor[core.ReplicationController](),
	"ResourceQuota":                         reflect.TypeFor[core.ResourceQuota](),
	"Secret":                                reflect.TypeFor[core.Secret](),
	"Service":                               reflect.TypeFor[core.Service](),
	"ServiceAccount":                        reflect.TypeFor[core.ServiceAccount](),
	"DaemonSet.apps":                        reflect.TypeFor[apps.DaemonSet](),
	"Deployment.apps":                       reflect.TypeFor[apps.Deployment](),
	"ReplicaSet.apps":                       reflect.TypeFor[apps.ReplicaSet](),
	"StatefulSet.apps":                      reflect.TypeFor[apps.StatefulSet](),
	"HorizontalPodAutoscaler.autoscaling":   reflect.TypeFor[autoscaling.HorizontalPodAutoscaler](),
	"CronJob.batch":                         reflect.TypeFor[batch.CronJob](),
	"Job.batch":                             reflect.TypeFor[batch.Job](),
	"EndpointSlice.discovery.k8s.io":        reflect.TypeFor[discovery.EndpointSlice](),
	"Ingress.networking.k8s.io":             reflect.TypeFor[networking.Ingress](),
	"NetworkPolicy.networking.k8s.io":       reflect.TypeFor[networking.NetworkPolicy](),
	"PodDisruptionBudget.policy":            reflect.TypeFor[policy.PodDisruptionBudget](),
	"Role.rbac.authorization.k8s.io":        reflect.TypeFor[rbac.Role](),
	"RoleBinding.rbac.authorization.k8s.io": reflect.TypeFor[rbac.RoleBinding](),
}

const fileMode = 0o644

// constantDefaults hold wherever their type is used.
var constantDefaults = map[reflect.Type]object.Object{
	reflect.TypeFor[core.PodSpec](): {
		"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
		"securityContext": object.Object{}, "terminationGracePeriodSeconds": 30,
	},
	reflect.TypeFor[core.Container]():             {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"},
	reflect.TypeFor[core.ContainerPort]():         {"protocol": "TCP"},
	reflect.TypeFor[core.Probe]():                 {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3},
	reflect.TypeFor[core.HTTPGetAction]():         {"path": "/", "scheme": "HTTP"},
	reflect.TypeFor[core.GRPCAction]():            {"service": ""},
	reflect.TypeFor[core.ObjectFieldSelector]():   {"apiVersion": "v1"},
	reflect.TypeFor[core.ResourceFieldSelector](): {"divisor": "0"},
	reflect.TypeFor[core.FileKeySelector]():       {"optional": false},

	reflect.TypeFor[core.ConfigMapVolumeSource]():         {"defaultMode": fileMode},
	reflect.TypeFor[core.SecretVolumeSource]():            {"defaultMode": fileMode},
	reflect.TypeFor[core.DownwardAPIVolumeSource]():       {"defaultMode": fileMode},
	reflect.TypeFor[core.ProjectedVolumeSource]():         {"defaultMode": fileMode},
	reflect.TypeFor[core.ServiceAccountTokenProjection](): {"expirationSeconds": 3600},
	reflect.TypeFor[core.HostPathVolumeSource]():          {"type": ""},
	reflect.TypeFor[core.ISCSIVolumeSource]():             {"iscsiInterface": "default"},
	reflect.TypeFor[core.RBDVolumeSource]():               {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
	reflect.TypeFor[core.ScaleIOVolumeSource]():           {"storageMode": "ThinProvisioned", "fsType": "xfs"},
	reflect.TypeFor[core.AzureDiskVolumeSource]():         {"cachingMode": "ReadWrite", "fsType": "ext4", "readOnly": false, "kind": "Shared"},
	reflect.TypeFor[core.PersistentVolumeClaimSpec]():     {"volumeMode": "Filesystem"},

	reflect.TypeFor[core.Secret]():                    {"type": "Opaque"},
	reflect.TypeFor[core.ReplicationControllerSpec](): {"replicas": 1},
	reflect.TypeFor[core.ServicePort]():               {"protocol": "TCP"},
	reflect.TypeFor[core.ClientIPConfig]():            {"timeoutSeconds": 10800},
	reflect.TypeFor[core.SessionAffinityConfig]():     {"clientIP": object.Object{}},
	reflect.TypeFor[core.ServiceSpec](): {
		"type": "ClusterIP", "sessionAffinity": "None", "sessionAffinityConfig": object.Object{},
		"externalTrafficPolicy": "Cluster", "internalTrafficPolicy": "Cluster", "allocateLoadBalancerNodePorts": true,
	},

	reflect.TypeFor[apps.ReplicaSetSpec]():                                  {"replicas": 1},
	reflect.TypeFor[apps.DeploymentSpec]():                                  {"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600},
	reflect.TypeFor[apps.DeploymentStrategy]():                              {"type": "RollingUpdate", "rollingUpdate": object.Object{}},
	reflect.TypeFor[apps.RollingUpdateDeployment]():                         {"maxSurge": "25%", "maxUnavailable": "25%"},
	reflect.TypeFor[apps.DaemonSetSpec]():                                   {"revisionHistoryLimit": 10},
	reflect.TypeFor[apps.DaemonSetUpdateStrategy]():                         {"type": "RollingUpdate", "rollingUpdate": object.Object{}},
	reflect.TypeFor[apps.RollingUpdateDaemonSet]():                          {"maxSurge": 0, "maxUnavailable": 1},
	reflect.TypeFor[apps.RollingUpdateStatefulSetStrategy]():                {"partition": 0, "maxUnavailable": 1},
	reflect.TypeFor[apps.StatefulSetPersistentVolumeClaimRetentionPolicy](): {"whenDeleted": "Retain", "whenScaled": "Retain"},
	reflect.TypeFor[apps.StatefulSetSpec](): {
		"replicas": 1, "revisionHistoryLimit": 10, "podManagementPolicy": "OrderedReady", "serviceName": "",
		"persistentVolumeClaimRetentionPolicy": object.Object{},
	},

	reflect.TypeFor[batch.CronJobSpec]():                            {"concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1},
	reflect.TypeFor[batch.PodFailurePolicyOnPodConditionsPattern](): {"status": "True"},

	reflect.TypeFor[networking.NetworkPolicyPort](): {"protocol": "TCP"},
	reflect.TypeFor[discovery.EndpointPort]():       {"name": "", "protocol": "TCP"},
	reflect.TypeFor[rbac.RoleRef]():                 {"apiGroup": rbac.GroupName},
	// Users and groups get this one, and a ServiceAccount may have none.
	reflect.TypeFor[rbac.Subject](): {"apiGroup": rbac.GroupName},
}

// conditionalDefaults depend on other fields, or on where their type is used. Each
// sees a value whose constant defaults are gone.
var conditionalDefaults = map[reflect.Type]func(object.Object){
	reflect.TypeFor[core.Pod]():                                podDefaults,
	reflect.TypeFor[core.PodSpec]():                            serviceAccountAlias,
	reflect.TypeFor[core.Container]():                          pullPolicyDefault("imagePullPolicy", "image"),
	reflect.TypeFor[core.ImageVolumeSource]():                  pullPolicyDefault("pullPolicy", "reference"),
	reflect.TypeFor[core.ServicePort]():                        func(port object.Object) { dropValue(port, "targetPort", port["port"]) },
	reflect.TypeFor[core.ServiceSpec]():                        func(spec object.Object) { dropValue(spec, "clusterIPs", []any{spec["clusterIP"]}) },
	reflect.TypeFor[core.PersistentVolumeClaim]():              dataSourceDefault,
	reflect.TypeFor[core.LimitRangeItem]():                     limitDefaults,
	reflect.TypeFor[core.ReplicationController]():              replicationControllerDefaults,
	reflect.TypeFor[apps.StatefulSetSpec]():                    claimTemplateDefaults,
	reflect.TypeFor[apps.StatefulSetUpdateStrategy]():          statefulSetStrategyDefaults,
	reflect.TypeFor[batch.Job]():                               jobDefaults,
	reflect.TypeFor[autoscaling.HorizontalPodAutoscalerSpec](): autoscalerDefaults,
	reflect.TypeFor[networking.NetworkPolicySpec]():            policyTypesDefault,
}

// podDefaults are those that a Pod gets and a template does not.
func podDefaults(pod object.Object) {
	spec := object.Map(pod, "spec")
	dropValue(spec, "enableServiceLinks", true)
	for _, container := range append(mapsIn(spec, "containers"), mapsIn(spec, "initContainers")...) {
		resources := object.Map(container, "resources")
		dropQuantities(resources, "requests", object.Map(resources, "limits"))
		for _, port := range mapsIn(container, "ports") {
			if spec["hostNetwork"] == true {
				dropValue(port, "hostPort", port["containerPort"])
			}
		}
	}
}

// serviceAccountAlias leaves only the newer spelling, so that a document with the
// older one compares equal to its live object, which has both.
func serviceAccountAlias(spec object.Object) {
	if alias := spec["serviceAccount"]; alias != nil && spec["serviceAccountName"] == nil {
		spec["serviceAccountName"] = alias
	}
	delete(spec, "serviceAccount")
}

// imageReference captures a tag and a digest. What does not parse has neither, nor an implied "latest".
var imageReference = regexp.MustCompile(`^(?:[A-Za-z0-9.\[\]:-]+/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@[\w+.-]+:[0-9a-fA-F]{32,})?$`)

func pullPolicyDefault(policyField, imageField string) func(object.Object) {
	return func(fields object.Object) {
		image := object.String(fields, imageField)
		if strings.Contains(image, "${") {
			return // the tag is not known yet
		}
		policy := "IfNotPresent"
		if m := imageReference.FindStringSubmatch(image); m != nil && (m[1] == ":latest" || m[1]+m[2] == "") {
			policy = "Always"
		}
		dropValue(fields, policyField, policy)
	}
}

// dataSourceDefault undoes the copying between a claim's two source fields.
func dataSourceDefault(claim object.Object) {
	spec := object.Map(claim, "spec")
	dropValue(spec, "dataSourceRef", spec["dataSource"])
}

// limitDefaults follows the chain from max to default to defaultRequest, where min is the last resort.
func limitDefaults(item object.Object) {
	if item["type"] != "Container" {
		return
	}
	implied := object.Object{}
	for _, source := range []string{"min", "max", "default"} {
		for resource, quantity := range object.Map(item, source) {
			implied[resource] = quantity
		}
	}
	dropQuantities(item, "defaultRequest", implied)
	dropQuantities(item, "default", object.Map(item, "max"))
}

var quantityShape = &object.Shape{Quantity: true}

func dropQuantities(fields object.Object, name string, implied object.Object) {
	quantities := object.Map(fields, name)
	for resource, quantity := range implied {
		if object.Equal(quantities[resource], quantity, quantityShape) {
			delete(quantities, resource)
		}
	}
	dropEmpty(fields, name)
}

func replicationControllerDefaults(controller object.Object) {
	labels := object.Map(controller, "spec", "template", "metadata", "labels")
	dropValue(object.Map(controller, "spec"), "selector", labels)
	dropValue(object.Map(controller, "metadata"), "labels", labels)
}

func claimTemplateDefaults(spec object.Object) {
	for _, template := range mapsIn(spec, "volumeClaimTemplates") {
		dropValues(template, object.Object{"apiVersion": "v1", "kind": "PersistentVolumeClaim"})
		delete(template, "status")
	}
}

// statefulSetStrategyDefaults minds that only an absent type brings a rollingUpdate.
func statefulSetStrategyDefaults(strategy object.Object) {
	if strategy["rollingUpdate"] != nil {
		dropValue(strategy, "type", "RollingUpdate")
		dropEmpty(strategy, "rollingUpdate")
	}
}

// jobDefaults are not applied to a CronJob's template.
func jobDefaults(job object.Object) {
	spec := object.Map(job, "spec")
	dropValue(object.Map(job, "metadata"), "labels", object.Map(spec, "template", "metadata", "labels"))
	dropValues(spec, object.Object{"completionMode": "NonIndexed", "suspend": false, "manualSelector": false})
	// Completions default only when parallelism is absent too.
	if spec["completions"] != nil {
		if dropValue(spec, "parallelism", 1); spec["parallelism"] == nil {
			dropValue(spec, "completions", 1)
		}
	}
	retries, replacement := 6, "TerminatingOrFailed"
	if spec["backoffLimitPerIndex"] != nil {
		retries = math.MaxInt32
	}
	if spec["podFailurePolicy"] != nil {
		replacement = "Failed"
	}
	dropValues(spec, object.Object{"backoffLimit": retries, "podReplacementPolicy": replacement})
}

func autoscalerDefaults(spec object.Object) {
	dropValues(spec, object.Object{"minReplicas": 1, "metrics": []any{object.Object{
		"type":     "Resource",
		"resource": object.Object{"name": "cpu", "target": object.Object{"type": "Utilization", "averageUtilization": int64(80)}},
	}}})
	per15s := func(kind string, value int64) any {
		return object.Object{"type": kind, "value": value, "periodSeconds": int64(15)}
	}
	behavior := object.Map(spec, "behavior")
	dropValues(object.Map(behavior, "scaleUp"), object.Object{
		"selectPolicy": "Max", "stabilizationWindowSeconds": 0, "policies": []any{per15s("Pods", 4), per15s("Percent", 100)},
	})
	dropValues(object.Map(behavior, "scaleDown"), object.Object{"selectPolicy": "Max", "policies": []any{per15s("Percent", 100)}})
	dropEmpty(behavior, "scaleUp", "scaleDown")
}

func policyTypesDefault(spec object.Object) {
	types := []any{"Ingress"}
	if spec["egress"] != nil {
		types = append(types, "Egress")
	}
	dropValue(spec, "policyTypes", types)
}
