// Package v1alpha1 holds NodeMaintenance, the durable record of what should happen to a set of nodes.
//
// +kubebuilder:object:generate=true
// +groupName=podberth.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.22.0 object crd paths=. output:crd:dir=../../crds

// GroupVersion is the API group and version of these types.
var GroupVersion = schema.GroupVersion{Group: "podberth.dev", Version: "v1alpha1"}

// AddToScheme registers these types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &NodeMaintenance{}, &NodeMaintenanceList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
