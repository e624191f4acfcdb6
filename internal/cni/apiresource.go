package cni

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/podberth/podberth/internal/snapshot"
)

// APIResource is one resource of the Kubernetes API that analyses read.
type APIResource struct {
	schema.GroupVersionResource
	// Kind is unique among the resources. Where a CNI reuses another's, add its group: Node.example.com.
	Kind       snapshot.Kind
	Namespaced bool
	// Custom resources exist only where their CNI runs, and are served only as JSON.
	Custom bool
	// Alias marks a second API for the objects of another resource. It is listed only where the first is not served.
	Alias bool
	// Written is the kind that its objects declare, where that is not Kind.
	Written string
	// New returns an empty object to decode into.
	New func() metav1.Object
	// Fact cuts down what New returned. It returns nil for an object of no interest.
	Fact func(metav1.Object) snapshot.Fact
}

// object is a pointer to a Kubernetes object of type O.
type object[O any] interface {
	*O
	metav1.Object
}

// fact is a pointer to a fact of type F.
type fact[F any] interface {
	*F
	snapshot.Fact
}

// NewResource describes a cluster-scoped resource whose objects are decoded into O and then cut down.
// For a plugin's resource the collector fills in the fact's Meta.
func NewResource[O, F any, PO object[O], PF fact[F]](
	apiVersion, plural string, kind snapshot.Kind, cut func(PO) PF,
) APIResource {
	return APIResource{
		GroupVersionResource: schema.FromAPIVersionAndKind(apiVersion, "").GroupVersion().WithResource(plural),
		Kind:                 kind,
		New:                  func() metav1.Object { return PO(new(O)) },
		Fact: func(decoded metav1.Object) snapshot.Fact {
			own, _ := decoded.(PO) // New made it.
			if kept := cut(own); kept != nil {
				return kept
			}
			return nil
		},
	}
}

// InNamespaces marks the resource as namespaced.
func (r APIResource) InNamespaces() APIResource {
	r.Namespaced = true
	return r
}

// AsAlias returns the resource as another API group serves it.
func (r APIResource) AsAlias(apiVersion string) APIResource {
	r.GroupVersionResource = schema.FromAPIVersionAndKind(apiVersion, "").GroupVersion().WithResource(r.Resource)
	r.Alias = true
	return r
}

// WrittenAs returns the resource with the kind that its objects declare.
func (r APIResource) WrittenAs(kind string) APIResource {
	r.Written = kind
	return r
}
