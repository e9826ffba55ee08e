package intent

import (
	"math"
	"regexp"
	"strings"

	"github.com/reverser/reverser/internal/object"
)

// The API server does not publish its built-in defaults, so they are listed here.

const fileMode = 0o644

// constantDefaults hold wherever their type is used.
var constantDefaults = map[goType]object.Object{
	"core.PodSpec": {
		"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
		"securityContext": object.Object{}, "terminationGracePeriodSeconds": 30,
	},
	"core.Container":             {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"},
	"core.ContainerPort":         {"protocol": "TCP"},
	"core.Probe":                 {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3},
	"core.HTTPGetAction":         {"path": "/", "scheme": "HTTP"},
	"core.GRPCAction":            {"service": ""},
	"core.ObjectFieldSelector":   {"apiVersion": "v1"},
	"core.ResourceFieldSelector": {"divisor": "0"},
	"core.FileKeySelector":       {"optional": false},

	"core.ConfigMapVolumeSource":         {"defaultMode": fileMode},
	"core.SecretVolumeSource":            {"defaultMode": fileMode},
	"core.DownwardAPIVolumeSource":       {"defaultMode": fileMode},
	"core.ProjectedVolumeSource":         {"defaultMode": fileMode},
	"core.ServiceAccountTokenProjection": {"expirationSeconds": 3600},
	"core.HostPathVolumeSource":          {"type": ""},
	"core.ISCSIVolumeSource":             {"iscsiInterface": "default"},
	"core.RBDVolumeSource":               {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
	"core.ScaleIOVolumeSource":           {"storageMode": "ThinProvisioned", "fsType": "xfs"},
	"core.AzureDiskVolumeSource":         {"cachingMode": "ReadWrite", "fsType": "ext4", "readOnly": false, "kind": "Shared"},
	"core.PersistentVolumeClaimSpec":     {"volumeMode": "Filesystem"},

	"core.Secret":                    {"type": "Opaque"},
	"core.ReplicationControllerSpec": {"replicas": 1},
	"core.ServicePort":               {"protocol": "TCP"},
	"core.ClientIPConfig":            {"timeoutSeconds": 10800},
	"core.SessionAffinityConfig":     {"clientIP": object.Object{}},
	"core.ServiceSpec": {
		"type": "ClusterIP", "sessionAffinity": "None", "sessionAffinityConfig": object.Object{},
		"externalTrafficPolicy": "Cluster", "internalTrafficPolicy": "Cluster", "allocateLoadBalancerNodePorts": true,
	},

	"apps.ReplicaSetSpec":                                  {"replicas": 1},
	"apps.DeploymentSpec":                                  {"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600},
	"apps.DeploymentStrategy":                              {"type": "RollingUpdate", "rollingUpdate": object.Object{}},
	"apps.RollingUpdateDeployment":                         {"maxSurge": "25%", "maxUnavailable": "25%"},
	"apps.DaemonSetSpec":                                   {"revisionHistoryLimit": 10},
	"apps.DaemonSetUpdateStrategy":                         {"type": "RollingUpdate", "rollingUpdate": object.Object{}},
	"apps.RollingUpdateDaemonSet":                          {"maxSurge": 0, "maxUnavailable": 1},
	"apps.RollingUpdateStatefulSetStrategy":                {"partition": 0, "maxUnavailable": 1},
	"apps.StatefulSetPersistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
	"apps.StatefulSetSpec": {
		"replicas": 1, "revisionHistoryLimit": 10, "podManagementPolicy": "OrderedReady", "serviceName": "",
		"persistentVolumeClaimRetentionPolicy": object.Object{},
	},

	"batch.CronJobSpec":                            {"concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1},
	"batch.PodFailurePolicyOnPodConditionsPattern": {"status": "True"},

	"networking.NetworkPolicyPort": {"protocol": "TCP"},
	"discovery.EndpointPort":       {"name": "", "protocol": "TCP"},
	"rbac.RoleRef":                 {"apiGroup": "rbac.authorization.k8s.io"},
	// Users and groups get this one, and a ServiceAccount may have none.
	"rbac.Subject": {"apiGroup": "rbac.authorization.k8s.io"},
}

// conditionalDefaults depend on other fields, or on where their type is used. Each
// sees a value whose constant defaults are gone.
var conditionalDefaults = map[goType]func(object.Object){
	"core.Pod":                                podDefaults,
	"core.PodSpec":                            serviceAccountAlias,
	"core.Container":                          pullPolicyDefault("imagePullPolicy", "image"),
	"core.ImageVolumeSource":                  pullPolicyDefault("pullPolicy", "reference"),
	"core.ServicePort":                        func(port object.Object) { dropValue(port, "targetPort", port["port"]) },
	"core.ServiceSpec":                        func(spec object.Object) { dropValue(spec, "clusterIPs", []any{spec["clusterIP"]}) },
	"core.PersistentVolumeClaim":              dataSourceDefault,
	"core.LimitRangeItem":                     limitDefaults,
	"core.ReplicationController":              replicationControllerDefaults,
	"apps.StatefulSetSpec":                    claimTemplateDefaults,
	"apps.StatefulSetUpdateStrategy":          statefulSetStrategyDefaults,
	"batch.Job":                               jobDefaults,
	"autoscaling.HorizontalPodAutoscalerSpec": autoscalerDefaults,
	"networking.NetworkPolicySpec":            policyTypesDefault,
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
