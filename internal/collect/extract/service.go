package extract

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/snapshot"
)

// Service cuts down a Service.
func Service(object *corev1.Service) *snapshot.Service {
	return &snapshot.Service{
		Meta:         meta(snapshot.KindService, &object.ObjectMeta),
		ExternalName: object.Spec.Type == corev1.ServiceTypeExternalName,
		Selector:     object.Spec.Selector,
		PublishNotReady: object.Spec.PublishNotReadyAddresses ||
			object.Annotations["service.alpha.kubernetes.io/tolerate-unready-endpoints"] == "true",
		HasNamedPort: slices.ContainsFunc(object.Spec.Ports, func(p corev1.ServicePort) bool { return p.TargetPort.StrVal != "" }),
		ClusterIPs:   snapshot.ParseAddrs(append([]string{object.Spec.ClusterIP}, object.Spec.ClusterIPs...)...),
	}
}

func serviceRange(object *networkingv1.ServiceCIDR) *snapshot.ServiceRange {
	return &snapshot.ServiceRange{Meta: meta(snapshot.KindServiceCIDR, &object.ObjectMeta),
		CIDRs: snapshot.ParsePrefixes(object.Spec.CIDRs...)}
}

// EndpointSlice cuts down an EndpointSlice.
func EndpointSlice(object *discoveryv1.EndpointSlice) *snapshot.EndpointSet {
	set := endpointSet(snapshot.KindEndpointSlice, &object.ObjectMeta)
	set.Service, set.ManagedBy = object.Labels[discoveryv1.LabelServiceName], object.Labels[discoveryv1.LabelManagedBy]
	set.Endpoints = make([]snapshot.Endpoint, 0, len(object.Endpoints))
	for _, e := range object.Endpoints {
		if len(e.Addresses) == 0 {
			continue
		}
		ready := ptr.Deref(e.Conditions.Ready, true)
		set.Endpoints = append(set.Endpoints, snapshot.Endpoint{
			Address: snapshot.ParseAddr(e.Addresses[0]), Ready: ready, Serving: ptr.Deref(e.Conditions.Serving, ready),
			Terminating: ptr.Deref(e.Conditions.Terminating, false), Node: ptr.Deref(e.NodeName, ""), Pod: targetPod(e.TargetRef, object.Namespace),
		})
	}
	return set
}

// Endpoints cuts down an Endpoints object.
//
//nolint:staticcheck // Deprecated, but it still routes traffic.
func Endpoints(object *corev1.Endpoints) *snapshot.EndpointSet {
	set := endpointSet(snapshot.KindEndpoints, &object.ObjectMeta)
	set.Service, set.ManagedBy = object.Name, object.Labels["endpoints.kubernetes.io/managed-by"]
	set.Truncated = object.Annotations[corev1.EndpointsOverCapacity] == "truncated"
	add := func(list []corev1.EndpointAddress, ready bool) {
		for _, a := range list {
			set.Endpoints = append(set.Endpoints, snapshot.Endpoint{
				Address: snapshot.ParseAddr(a.IP), Ready: ready, Serving: ready, Node: ptr.Deref(a.NodeName,
					""), Pod: targetPod(a.TargetRef, object.Namespace),
			})
		}
	}
	for _, subset := range object.Subsets {
		add(subset.Addresses, true)
		add(subset.NotReadyAddresses, false)
	}
	return set
}

func endpointSet(kind snapshot.Kind, object *metav1.ObjectMeta) *snapshot.EndpointSet {
	set := &snapshot.EndpointSet{Meta: meta(kind, object)}
	if at, err := time.Parse(time.RFC3339, object.Annotations[corev1.EndpointsLastChangeTriggerTime]); err == nil {
		set.LastChange = at.UTC()
	}
	return set
}

func targetPod(ref *corev1.ObjectReference, namespace string) snapshot.Ref {
	if ref == nil || ref.Kind != string(snapshot.KindPod) {
		return snapshot.Ref{}
	}
	return snapshot.Ref{Kind: snapshot.KindPod, Key: snapshot.Key{Namespace: cmp.Or(ref.Namespace, namespace), Name: ref.Name}, UID: string(ref.UID)}
}
