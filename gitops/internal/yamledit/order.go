package yamledit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/reverser/reverser/internal/object"
)

// order ranks the keys of one sort of map. Keys that it does not name go where
// its * is, alphabetically; so an empty order sorts.
type order map[string]int

func newOrder(keys string) order {
	o := order{}
	for i, key := range strings.Fields(keys) {
		o[key] = i
	}
	return o
}

// topLevel stands for the field above a document's own keys.
const topLevel = "\x00"

var (
	containerOrder = newOrder(`name image imagePullPolicy restartPolicy command args workingDir ports env envFrom
		resources volumeMounts volumeDevices startupProbe livenessProbe readinessProbe lifecycle securityContext *`)
	portOrder = newOrder(`name containerPort port endPort targetPort nodePort hostPort protocol *`)
	ruleOrder = newOrder(`name host apiGroups apiVersions operations resources resourceNames nonResourceURLs verbs *`)
	refOrder  = newOrder(`apiVersion apiGroup group kind name namespace *`)

	usualOrder = newOrder(`apiVersion apiGroup kind name metadata namespace type key operator value values valueFrom effect
		host hosts path pathType port mountPath subPath exec httpGet tcpSocket grpc initialDelaySeconds periodSeconds
		timeoutSeconds matchLabels matchExpressions requests limits * spec`)

	// orders holds the maps that differ from usualOrder, by the field that they are under.
	orders = map[string]order{
		topLevel: newOrder(`apiVersion kind metadata type immutable namespace resources spec data stringData binaryData
			rules subjects roleRef * status sops`),
		"metadata": newOrder(`name generateName namespace labels annotations *`),
		"spec": newOrder(`type schedule serviceName ingressClassName scaleTargetRef replicas minReplicas maxReplicas
			clusterIP accessModes storageClassName podSelector policyTypes selector strategy updateStrategy
			serviceAccountName securityContext * ports ingress egress tls rules initContainers containers volumes
			jobTemplate template volumeClaimTemplates`),
		"containers": containerOrder, "initContainers": containerOrder, "ephemeralContainers": containerOrder,
		"ports": portOrder, "rules": ruleOrder, "subjects": refOrder, "roleRef": refOrder,
		"images":   newOrder(`name newName newTag digest *`),
		"selector": newOrder(`matchLabels matchExpressions *`),

		"labels": {}, "annotations": {}, "matchLabels": {}, "nodeSelector": {}, "commonLabels": {}, "commonAnnotations": {},
		"data": {}, "stringData": {}, "binaryData": {}, "limits": {}, "requests": {}, "hard": {}, "parameters": {},
	}
)

func orderFor(field string) order {
	if o, ok := orders[field]; ok {
		return o
	}
	return usualOrder
}

func (o order) rank(key string) int {
	if rank, ok := o[key]; ok {
		return rank
	}
	return o["*"]
}

func (o order) compare(a, b string) int {
	return cmp.Or(cmp.Compare(o.rank(a), o.rank(b)), strings.Compare(a, b))
}

func (o order) keys(fields object.Object) []string {
	return slices.SortedFunc(maps.Keys(fields), o.compare)
}

// among returns the order that a map's keys suggest: alphabetical if they are
// sorted against the usual order.
func (o order) among(keys []string) order {
	if slices.IsSorted(keys) && !slices.IsSortedFunc(keys, o.compare) {
		return nil
	}
	return o
}

// position returns where a new key goes among keys that are in no strict order:
// after the last one that does not rank behind it.
func (o order) position(keys []string, key string) int {
	at := len(keys)
	for at > 0 && o.rank(keys[at-1]) > o.rank(key) {
		at--
	}
	return at
}
