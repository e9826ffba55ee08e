package intent

import (
	"slices"
	"time"

	"github.com/reverser/reverser/internal/object"
)

const (
	fluxManager = "kustomize-controller"
	argoManager = "argocd-controller"

	lastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration"
)

// role is what a field manager's writes mean.
type role int

const (
	// person is anyone whose writes are intent, tools and operators included.
	person role = iota
	applier
	autoscaler
	ignoredManager
	// cluster is the control plane, which binds claims and schedules Pods.
	cluster
)

// manager is one entry of managedFields.
type manager struct {
	name, subresource string
	role              role
	serverSide        bool
	// fields is a FieldsV1 tree.
	fields object.Object
	stamp
}

// managersOf reads managedFields, less the entries for status.
func managersOf(live object.Object, ignored []string) owners {
	entries, _ := object.Map(live, "metadata")["managedFields"].([]any)
	managers := make(owners, 0, len(entries))
	for _, item := range entries {
		entry, _ := item.(object.Object)
		m := &manager{
			name:        object.String(entry, "manager"),
			subresource: object.String(entry, "subresource"),
			serverSide:  object.String(entry, "operation") == "Apply",
			fields:      object.Map(entry, "fieldsV1"),
		}
		if m.subresource == "status" {
			continue
		}
		m.role = m.findRole(ignored)
		if at, err := time.Parse(time.RFC3339, object.String(entry, "time")); err == nil {
			m.time = at.Unix()
		}
		if object.Map(m.fields, "f:metadata", "f:annotations", "f:"+lastAppliedAnnotation) != nil {
			m.lastApplied = len(object.String(live, "metadata", "annotations", lastAppliedAnnotation))
		}
		managers = append(managers, m)
	}
	return managers
}

func (m *manager) findRole(ignored []string) role {
	// k3s runs the whole control plane in one program, whose name it uses.
	controlPlane := m.name == "kube-controller-manager" || m.name == "kube-scheduler" || m.name == "k3s"
	switch {
	case m.name == fluxManager || m.name == argoManager:
		return applier
	case m.subresource == "scale" && (controlPlane || m.name == "keda" || m.name == "keda-operator"):
		return autoscaler
	case slices.Contains(ignored, m.name):
		return ignoredManager
	case controlPlane:
		return cluster
	}
	return person
}

// hasApplied tells an applier's apply from its controller's adding a finalizer to its own resources.
func (m *manager) hasApplied() bool {
	for name := range m.fields {
		if name != "f:metadata" && name != "f:status" {
			return m.role == applier
		}
	}
	return m.role == applier && (m.serverSide || m.lastApplied > 0)
}

func (m *manager) id() string {
	if m.serverSide {
		return hash(m.name + "/apply/" + m.subresource)
	}
	return hash(m.name + "/update/" + m.subresource)
}

// canRemoveOthers says whether a person's write may have removed another manager's field.
func (m *manager) canRemoveOthers() bool {
	return m.role == person && !m.serverSide && m.subresource == ""
}

// lastAppliedOf returns the document of the last client-side apply, or nil.
func lastAppliedOf(live object.Object) object.Object {
	applied, err := object.Decode([]byte(object.String(live, "metadata", "annotations", lastAppliedAnnotation)))
	if err != nil {
		return nil
	}
	return applied
}

// owners is a set of managers.
type owners []*manager

func (o owners) any(r role) bool {
	return slices.ContainsFunc(o, func(m *manager) bool { return m.role == r })
}

func (o owners) with(more ...*manager) owners {
	for _, m := range more {
		if !slices.Contains(o, m) {
			o = append(o, m)
		}
	}
	return o
}

// name returns the name that all have, or "".
func (o owners) name() string {
	if len(o) == 0 || slices.ContainsFunc(o, func(m *manager) bool { return m.name != o[0].name }) {
		return ""
	}
	return o[0].name
}
