// Package extract cuts Kubernetes objects down to the snapshot's facts.
// It alone decides what is kept, so that an archive holds nothing that we do not use.
package extract

import (
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/podberth/podberth/internal/snapshot"
)

// Resource is one API resource that analyses read.
type Resource struct {
	schema.GroupVersionResource
	Kind       snapshot.Kind
	Namespaced bool
	// Custom resources exist only where their CNI runs, and are served only as JSON.
	Custom bool
	// Alias marks a second API for objects that another Resource lists. Only files are read in this form.
	Alias bool
	// New returns an empty object to decode into.
	New func() metav1.Object
	// Fact cuts down what New returned. It returns nil for an object of no interest.
	Fact func(metav1.Object) snapshot.Fact
}

type trait int

const (
	namespaced trait = 1 << iota
	custom
	alias
)

func resource[O any, P interface {
	*O
	metav1.Object
}, F interface {
	comparable
	snapshot.Fact
}](apiVersion, plural string, kind snapshot.Kind, traits trait, cut func(P) F) Resource {
	return Resource{
		GroupVersionResource: schema.FromAPIVersionAndKind(apiVersion, "").GroupVersion().WithResource(plural),
		Kind:                 kind,
		Namespaced:           traits&namespaced != 0,
		Custom:               traits&custom != 0,
		Alias:                traits&alias != 0,
		New:                  func() metav1.Object { return P(new(O)) },
		Fact: func(object metav1.Object) snapshot.Fact {
			var none F
			if fact := cut(object.(P)); fact != none { //nolint:forcetypeassert // New made it.
				return fact
			}
			return nil
		},
	}
}

const (
	calicoAPI = "crd.projectcalico.org/v1"
	tkeAPI    = "networking.tke.cloud.tencent.com/v1"
)

var resources = []Resource{
	resource[corev1.Node]("v1", "nodes", snapshot.KindNode, 0, Node),
	resource[corev1.Pod]("v1", "pods", snapshot.KindPod, namespaced, Pod),
	resource[corev1.Event]("v1", "events", snapshot.KindEvent, namespaced, Event),
	resource[eventsv1.Event]("events.k8s.io/v1", "events", snapshot.KindEvent, namespaced|alias, eventV1),
	resource[coordinationv1.Lease]("coordination.k8s.io/v1", "leases", snapshot.KindLease, namespaced, Lease),
	resource[appsv1.DaemonSet]("apps/v1", "daemonsets", snapshot.KindDaemonSet, namespaced, DaemonSet),
	resource[appsv1.Deployment]("apps/v1", "deployments", snapshot.KindDeployment, namespaced, Deployment),
	resource[appsv1.ReplicaSet]("apps/v1", "replicasets", snapshot.KindReplicaSet, namespaced, ReplicaSet),
	resource[appsv1.StatefulSet]("apps/v1", "statefulsets", snapshot.KindStatefulSet, namespaced, StatefulSet),
	resource[corev1.Service]("v1", "services", snapshot.KindService, namespaced, Service),
	resource[corev1.Endpoints]("v1", "endpoints", snapshot.KindEndpoints, namespaced, Endpoints), //nolint:staticcheck // Deprecated, but it still routes traffic.
	resource[discoveryv1.EndpointSlice]("discovery.k8s.io/v1", "endpointslices", snapshot.KindEndpointSlice, namespaced, EndpointSlice),
	resource[policyv1.PodDisruptionBudget]("policy/v1", "poddisruptionbudgets", snapshot.KindBudget, namespaced, Budget),
	resource[admissionv1.MutatingWebhookConfiguration]("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations", snapshot.KindMutatingWebhook, 0, MutatingWebhooks),
	resource[admissionv1.ValidatingWebhookConfiguration]("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations", snapshot.KindValidatingWebhook, 0, ValidatingWebhooks),
	resource[corev1.ConfigMap]("v1", "configmaps", snapshot.KindConfigMap, namespaced, ConfigMap),
	resource[networkingv1.ServiceCIDR]("networking.k8s.io/v1", "servicecidrs", snapshot.KindServiceCIDR, 0, serviceRange),

	resource[eniConfigObject]("crd.k8s.amazonaws.com/v1alpha1", "eniconfigs", snapshot.KindENIConfig, custom, eniConfig),
	resource[calicoPoolObject](calicoAPI, "ippools", snapshot.KindIPPool, custom, calicoPool),
	resource[calicoPoolObject]("projectcalico.org/v3", "ippools", snapshot.KindIPPool, custom|alias, calicoPool),
	resource[calicoReservationObject](calicoAPI, "ipreservations", snapshot.KindIPReservation, custom, calicoReservation),
	resource[calicoReservationObject]("projectcalico.org/v3", "ipreservations", snapshot.KindIPReservation, custom|alias, calicoReservation),
	resource[calicoBlockObject](calicoAPI, "ipamblocks", snapshot.KindIPAMBlock, custom, calicoBlock),
	resource[calicoConfigObject](calicoAPI, "ipamconfigs", snapshot.KindIPAMConfig, custom, calicoConfig),
	resource[ciliumNodeObject]("cilium.io/v2", "ciliumnodes", snapshot.KindCiliumNode, custom, ciliumNode),
	resource[ciliumPoolObject]("cilium.io/v2alpha1", "ciliumpodippools", snapshot.KindCiliumPodIPPool, custom, ciliumPool),
	resource[azureNodeObject]("acn.azure.com/v1alpha", "nodenetworkconfigs", snapshot.KindNodeNetworkConfig, custom|namespaced, azureNode),
	resource[azureSubnetObject]("acn.azure.com/v1alpha1", "clustersubnetstates", snapshot.KindSubnetState, custom|namespaced, azureSubnet),
	resource[tkeNodeObject](tkeAPI, "nodeeniconfigs", snapshot.KindNodeENIConfig, custom, tkeNode),
	resource[tkeAddressObject](tkeAPI, "vpcips", snapshot.KindVpcIP, custom, tkeAddress),
	resource[metav1.PartialObjectMetadata](tkeAPI, "vpcipclaims", snapshot.KindVpcIPClaim, custom|namespaced, tkeClaim),
}

// Resources returns every resource that analyses read. Secrets are not among them.
func Resources() []Resource { return resources }

// ResourceFor returns the resource of an object in a file, whatever its version. The apiVersion may be empty.
func ResourceFor(apiVersion, kind string) (Resource, bool) {
	group, _, grouped := strings.Cut(apiVersion, "/")
	switch {
	case !grouped:
		group = ""
	case group == "extensions":
		group = appsv1.GroupName
	}
	for _, r := range resources {
		if string(r.Kind) == kind && (r.Group == group || apiVersion == "") {
			return r, true
		}
	}
	return Resource{}, false
}
