package v1alpha3

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// WatchRule says which objects of the namespace go to a GitTarget. Deleting or
// narrowing a rule removes nothing from Git.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=reverser
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.gitTargetRef.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type WatchRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which objects go where.
	Spec WatchRuleSpec `json:"spec"`
	// Status says which types are being watched.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status WatchRuleStatus `json:"status,omitzero"`
}

// WatchRuleSpec says which objects go where.
type WatchRuleSpec struct {
	// GitTargetRef names the GitTarget that receives the objects.
	GitTargetRef LocalReference `json:"gitTargetRef"`

	// Rules select objects. An object needs to match only one.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Rules []ResourceRule `json:"rules"`
}

// Operation is a kind of change.
//
// +kubebuilder:validation:Enum=CREATE;UPDATE;DELETE;"*"
type Operation string

// The operations that a rule can name.
const (
	OperationCreate Operation = "CREATE"
	OperationUpdate Operation = "UPDATE"
	OperationDelete Operation = "DELETE"
	OperationAll    Operation = "*"
)

// ResourceRule selects objects by type and labels.
type ResourceRule struct {
	// Resources are types as kubectl spells them, such as configmaps or deployments.apps.
	// "*" is every type that people author and that the appliance may watch.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=317
	// +kubebuilder:validation:items:Pattern=`^([*]|[A-Za-z0-9][-A-Za-z0-9.]*)$`
	Resources []string `json:"resources"`

	// APIGroups narrows the types to these groups. "" is the core group. The default is any.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^([*]|[a-z0-9][-a-z0-9.]*)?$`
	APIGroups []string `json:"apiGroups,omitempty"`

	// APIVersions narrows the versions, such as v1. The default is the server's preferred one.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^([*]|[a-z][-a-z0-9]*)$`
	APIVersions []string `json:"apiVersions,omitempty"`

	// Operations narrows the changes to CREATE, UPDATE or DELETE. The default is all.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4
	Operations []Operation `json:"operations,omitempty"`

	// ObjectSelector narrows the objects by their labels. One that stops matching stays in Git.
	// +optional
	ObjectSelector *metav1.LabelSelector `json:"objectSelector,omitempty"`
}

// WatchRuleStatus says which types are being watched.
type WatchRuleStatus struct {
	Status `json:",inline"`

	// Types are the types that the rules select, such as deployments.apps.
	// +optional
	// +listType=atomic
	Types []string `json:"types,omitempty"`
}

// WatchRuleList is a list of WatchRules.
//
// +kubebuilder:object:root=true
type WatchRuleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []WatchRule `json:"items"`
}
