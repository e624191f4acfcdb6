// Package v1alpha1 is lifecycle.podberth.dev/v1alpha1: Kubernetes' eviction API under another
// group, for clusters that do not serve it. Spec and status are the types of k8s.io/api.
//
// +groupName=lifecycle.podberth.dev
// +kubebuilder:object:generate=true
package v1alpha1

import (
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The schemas come without descriptions, and schema.yaml then supplies ours with the validation rules.
//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.22.0 object crd:maxDescLen=0 paths=. output:crd:dir=../../crds
//go:generate go run ../../../internal/gen/crdschema schema.yaml ../../crds

// GroupVersion is the group and version of these kinds.
var GroupVersion = schema.GroupVersion{Group: "lifecycle.podberth.dev", Version: "v1alpha1"}

// AddToScheme registers these kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &EvictionRequest{}, &EvictionRequestList{}, &Eviction{}, &EvictionList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// EvictionRequest is one requester's wish that one pod be evicted.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=pbreq,categories=podberth
// +kubebuilder:selectablefield:JSONPath=`.spec.target.pod.name`
// +kubebuilder:printcolumn:name="Pod",type=string,JSONPath=`.spec.target.pod.name`
// +kubebuilder:printcolumn:name="Requester",type=string,JSONPath=`.spec.requester`
// +kubebuilder:printcolumn:name="Intent",type=string,JSONPath=`.spec.intent`
// +kubebuilder:printcolumn:name="Evicted",type=string,JSONPath=`.status.conditions[?(@.type=="TargetEvicted")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Failed")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Failed")].message`
type EvictionRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   lifecycle.EvictionRequestSpec   `json:"spec"`
	Status lifecycle.EvictionRequestStatus `json:"status,omitempty"`
}

// EvictionRequestList is a list of EvictionRequests.
//
// +kubebuilder:object:root=true
type EvictionRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []EvictionRequest `json:"items"`
}

// Eviction is one attempt to evict one pod, on behalf of all its requesters.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=pbevict,categories=podberth
// +kubebuilder:selectablefield:JSONPath=`.spec.target.pod.name`
// +kubebuilder:printcolumn:name="Pod",type=string,JSONPath=`.spec.target.pod.name`
// +kubebuilder:printcolumn:name="Responder",type=string,JSONPath=`.status.targetResponders[?(@.state=="Active")].name`
// +kubebuilder:printcolumn:name="Evicted",type=string,JSONPath=`.status.conditions[?(@.type=="TargetEvicted")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Failed")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Failed")].message`
type Eviction struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   lifecycle.EvictionSpec   `json:"spec"`
	Status lifecycle.EvictionStatus `json:"status,omitempty"`
}

// EvictionList is a list of Evictions.
//
// +kubebuilder:object:root=true
type EvictionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Eviction `json:"items"`
}
