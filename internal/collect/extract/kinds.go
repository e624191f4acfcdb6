// Package extract cuts Kubernetes objects down to the snapshot's facts.
// It keeps only what the analyses read and the CNI plugins declare, so that an archive holds nothing else.
package extract

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/snapshot"
)

// Resource is one API resource that analyses read.
type Resource = cni.APIResource

const admissionAPI = "admissionregistration.k8s.io/v1"

var resources = append([]Resource{
	cni.NewResource("v1", "nodes", snapshot.KindNode, Node),
	cni.NewResource("v1", "pods", snapshot.KindPod, Pod).InNamespaces(),
	cni.NewResource("v1", "events", snapshot.KindEvent, Event).InNamespaces(),
	cni.NewResource("v1", "events", snapshot.KindEvent, eventV1).InNamespaces().AsAlias("events.k8s.io/v1"),
	cni.NewResource("coordination.k8s.io/v1", "leases", snapshot.KindLease, Lease).InNamespaces(),
	cni.NewResource("apps/v1", "daemonsets", snapshot.KindDaemonSet, DaemonSet).InNamespaces(),
	cni.NewResource("apps/v1", "deployments", snapshot.KindDeployment, Deployment).InNamespaces(),
	cni.NewResource("apps/v1", "replicasets", snapshot.KindReplicaSet, ReplicaSet).InNamespaces(),
	cni.NewResource("apps/v1", "statefulsets", snapshot.KindStatefulSet, StatefulSet).InNamespaces(),
	cni.NewResource("v1", "services", snapshot.KindService, Service).InNamespaces(),
	cni.NewResource("v1", "endpoints", snapshot.KindEndpoints, Endpoints).InNamespaces(),
	cni.NewResource("discovery.k8s.io/v1", "endpointslices", snapshot.KindEndpointSlice, EndpointSlice).InNamespaces(),
	cni.NewResource("policy/v1", "poddisruptionbudgets", snapshot.KindBudget, Budget).InNamespaces(),
	cni.NewResource(admissionAPI, "mutatingwebhookconfigurations", snapshot.KindMutatingWebhook, MutatingWebhooks),
	cni.NewResource(admissionAPI, "validatingwebhookconfigurations", snapshot.KindValidatingWebhook,
		ValidatingWebhooks),
	cni.NewResource("v1", "configmaps", snapshot.KindConfigMap, ConfigMap).InNamespaces(),
	cni.NewResource("networking.k8s.io/v1", "servicecidrs", snapshot.KindServiceCIDR, serviceRange),
}, customResources()...)

// customResources returns the resources of the plugins and the autoscaler, each made to fill in the Meta of its facts.
func customResources() []Resource {
	var custom []Resource
	for _, plugin := range all.Plugins {
		custom = append(custom, plugin.Resources...)
	}
	custom = append(custom, all.AutoscalerResources...)
	for i, r := range custom {
		custom[i].Custom = true
		custom[i].Fact = func(object metav1.Object) snapshot.Fact {
			fact := r.Fact(object)
			if fact != nil {
				*fact.Metadata() = meta(r.Kind, object)
			}
			return fact
		}
	}
	return custom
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
		// A kind that two groups use may carry its group in its name.
		unqualified, _, _ := strings.Cut(string(r.Kind), ".")
		if apiVersion == "" && string(r.Kind) == kind || r.Group == group && cmp.Or(r.Written, unqualified) == kind {
			return r, true
		}
	}
	return Resource{}, false
}
