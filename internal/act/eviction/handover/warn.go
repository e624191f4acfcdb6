package handover

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/internal/text"
)

// The preStop sleeps that are advised: one outlasts kube-proxy, and the other a cloud load balancer's deregistration.
const (
	proxySleep    = 5
	balancerSleep = 20
)

// Warning is a way in which requests to a pod may fail in spite of its handover.
type Warning struct{ Summary, Remedy string }

func (w Warning) String() string { return w.Summary + ". To prevent that, " + w.Remedy }

// whyNoneUnder returns why a controller marks no pod, or "".
func whyNoneUnder(controller store.Controller) string {
	switch {
	case controller.Kubernetes:
		return "Kubernetes' own eviction controller does no handover"
	case controller.LacksHandover:
		return "the running podberth controller does no handover until it is upgraded"
	}
	return ""
}

// Routes are the ways in which traffic reaches the pods of one namespace.
type Routes struct {
	Services  []corev1.Service
	Ingresses []networkingv1.Ingress
	// ReadyEndpoints are the UIDs of the pods that answer for each Service, by its name.
	ReadyEndpoints map[string]sets.Set[types.UID]
	// CannotMark says why no pod will be marked, or is empty.
	CannotMark string
	// Unread names what could not be listed.
	Unread []string
}

// ReadRoutes never fails, since a warning must not stop an eviction. With ownRights this process does the marking, and
// asks whether it may.
func ReadRoutes(
	ctx context.Context, client kubernetes.Interface, namespace string, controller store.Controller, ownRights bool,
) Routes {
	routes := Routes{CannotMark: whyNoneUnder(controller)}
	if services, err := client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{}); err == nil {
		routes.Services = services.Items
	} else {
		routes.Unread = append(routes.Unread, "Services")
	}
	if len(routes.Services) == 0 {
		return routes
	}
	if ingresses, err := client.NetworkingV1().Ingresses(namespace).List(ctx, metav1.ListOptions{}); err == nil {
		routes.Ingresses = ingresses.Items
	} else {
		routes.Unread = append(routes.Unread, "Ingresses")
	}
	if list, err := client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{}); err == nil {
		routes.ReadyEndpoints = readyEndpoints(list.Items)
	} else {
		routes.Unread = append(routes.Unread, "EndpointSlices")
	}
	if ownRights {
		right := kube.Right{Namespace: namespace, Verb: "patch", Resource: "pods", Subresource: "status"}
		if allowed, err := kube.IsAllowed(ctx, client, right); err == nil && !allowed {
			routes.CannotMark = deniedStatus
		}
	}
	return routes
}

func readyEndpoints(endpointSlices []discoveryv1.EndpointSlice) map[string]sets.Set[types.UID] {
	ready := map[string]sets.Set[types.UID]{}
	for _, slice := range endpointSlices {
		service := slice.Labels[discoveryv1.LabelServiceName]
		if ready[service] == nil {
			ready[service] = sets.Set[types.UID]{}
		}
		for _, endpoint := range slice.Endpoints {
			if endpoint.TargetRef != nil && ptr.Deref(endpoint.Conditions.Ready, true) {
				ready[service].Insert(endpoint.TargetRef.UID)
			}
		}
	}
	return ready
}

// Warnings returns where a handover cannot keep a pod's requests from failing. It is pure.
// connectionFlags end each command, so that it goes to the cluster that was read.
func (r Routes) Warnings(pod *corev1.Pod, connectionFlags string) []Warning {
	if !podutil.IsActive(pod) || !record.IsReady(pod) {
		return nil
	}
	var warnings []Warning
	warn := func(remedy, format string, args ...any) {
		warnings = append(warnings, Warning{Summary: fmt.Sprintf(format, args...), Remedy: remedy})
	}
	services, owner := selecting(r.Services, pod), ownerOf(pod).Subject()
	if len(r.Unread) > 0 && (len(services) > 0 || r.Services == nil) {
		warn("ask for the right to list them", "the %s of namespace %s could not be read, so requests through them may fail", text.List(r.Unread, 3), pod.Namespace)
	}
	if r.CannotMark != "" && len(services) > 0 {
		warn(preStopAdvice(pod, proxySleep, connectionFlags), "%s, so the pods of %s stay in their Services until they stop, and requests may fail", r.CannotMark, owner)
	}
	// A Deployment's last endpoint gets a second one from its surge.
	isShared := slices.ContainsFunc(services, func(service corev1.Service) bool { return len(r.ReadyEndpoints[service.Name]) > 1 })
	mayStayAlone := isShared && ownerOf(pod).Kind != snapshot.KindDeployment
	for _, service := range services {
		if mayStayAlone && !service.Spec.PublishNotReadyAddresses && r.ReadyEndpoints[service.Name].Equal(sets.New(pod.UID)) {
			warn(preStopAdvice(pod, proxySleep, connectionFlags), "pod %s is the only endpoint of Service %s/%s, so it gets no handover, and requests to all its Services may fail",
				pod.Name, service.Namespace, service.Name)
		}
		switch balancer := r.balancerOf(&service); {
		case service.Spec.PublishNotReadyAddresses:
			warn("have its clients retry, or turn that off", "Service %s/%s has publishNotReadyAddresses, so it sends requests to a pod until the pod has stopped",
				service.Namespace, service.Name)
		case balancer != "" && len(pod.Spec.ReadinessGates) == 0:
			warn("add the load balancer's readiness gate, and "+preStopAdvice(pod, balancerSleep, connectionFlags),
				"%s may take longer than the handover to change its targets, and the pods of %s have no readiness gate, so requests may fail", balancer, owner)
		}
	}
	return warnings
}

// balancerOf names the load balancer or Ingress in front of a Service, or returns "".
func (r Routes) balancerOf(service *corev1.Service) string {
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		return "the load balancer of Service " + service.Namespace + "/" + service.Name
	}
	isService := func(backend *networkingv1.IngressBackend) bool {
		return backend != nil && backend.Service != nil && backend.Service.Name == service.Name
	}
	for _, ingress := range r.Ingresses {
		if isService(ingress.Spec.DefaultBackend) || slices.ContainsFunc(ingress.Spec.Rules, func(rule networkingv1.IngressRule) bool {
			return rule.HTTP != nil && slices.ContainsFunc(rule.HTTP.Paths, func(path networkingv1.HTTPIngressPath) bool { return isService(&path.Backend) })
		}) {
			return "Ingress " + ingress.Namespace + "/" + ingress.Name
		}
	}
	return ""
}

func unmarkedWarning(pod *corev1.Pod, why string, delay time.Duration) string {
	return protocol.HandingOver.Format("only waiting %s, because %s. Requests may fail; %s",
		delay, why, preStopAdvice(pod, proxySleep, ""))
}

func ownerOf(pod *corev1.Pod) snapshot.Ref {
	return disruption.In(&snapshot.Snapshot{}).Owner(extract.Pod(pod))
}

// preStopAdvice leaves out the containers that have a hook, since the patch would replace it.
func preStopAdvice(pod *corev1.Pod, seconds int64, connectionFlags string) string {
	type container struct {
		Name      string           `json:"name"`
		Lifecycle corev1.Lifecycle `json:"lifecycle"`
	}
	var containers []container
	for _, c := range pod.Spec.Containers {
		if c.Lifecycle == nil || c.Lifecycle.PreStop == nil {
			containers = append(containers, container{c.Name, corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}}}})
		}
	}
	if len(containers) == 0 {
		return fmt.Sprintf("check that the preStop hook takes at least %d s", seconds)
	}
	encoded, _ := json.Marshal(containers) // Plain structs always encode.
	patch := `{"spec":{"template":{"spec":{"containers":` + string(encoded) + `}}}}`
	switch owner := ownerOf(pod); {
	case owner.Kind != snapshot.KindDeployment && owner.Kind != snapshot.KindStatefulSet:
		return fmt.Sprintf("give its containers a preStop sleep of %d s", seconds)
	case len(containers) > 1:
		// A patch that named an injected sidecar would add a container without an image to the template.
		return "add a preStop sleep to each container of the template, as in the patch " + patch
	default:
		return "add a preStop sleep, which starts a rollout: " +
			text.Command("kubectl -n %s patch %s %s -p %s", pod.Namespace, strings.ToLower(string(owner.Kind)), owner.Name, patch) + connectionFlags
	}
}
