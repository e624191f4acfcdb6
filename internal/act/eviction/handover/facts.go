package handover

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/kube/podutil"
)

const deniedServices = "Services and their EndpointSlices"

// Facts are the current state from which a handover is decided.
type Facts struct {
	Now time.Time
	Pod *podstate.Pod
	// Budgets are those that select the pod.
	Budgets []policyv1.PodDisruptionBudget
	// Services are those that select the pod and drop it when it is not Ready.
	Services []Service
	// Others are the other pods of those budgets and Services, and enough of the pod's workload to find a replica.
	Others []*corev1.Pod
	// Node returns how a node stands.
	Node func(name string) NodeState
	// Denied names a kind that may not be listed. Without it a mark is not known to be safe.
	Denied string
}

// Service is a Service with its EndpointSlices.
type Service struct {
	*corev1.Service
	Slices []discoveryv1.EndpointSlice
}

// ServicesOf reads the Services that select a pod. Unless it fails, the result is not nil.
func ServicesOf(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) ([]Service, error) {
	list, err := client.CoreV1().Services(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list Services: %w", err)
	}
	services := []Service{}
	for _, service := range selecting(list.Items, pod) {
		options := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name}
		list, err := client.DiscoveryV1().EndpointSlices(pod.Namespace).List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list the EndpointSlices of Service %s: %w", service.Name, err)
		}
		services = append(services, Service{&service, list.Items})
	}
	return services, nil
}

func selecting(services []corev1.Service, pod *corev1.Pod) []corev1.Service {
	return slices.DeleteFunc(slices.Clone(services), func(service corev1.Service) bool {
		return service.Spec.Type == corev1.ServiceTypeExternalName || len(service.Spec.Selector) == 0 ||
			!podutil.Selects(selectorOf(&service), pod.Labels)
	})
}

func selectorOf(service *corev1.Service) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: service.Spec.Selector}
}

// gather reads past every cache, since a reservation that was written a moment ago must be seen.
func (r Runner) gather(ctx context.Context, pod *podstate.Pod, options Options, nodes *Nodes) (Facts, error) {
	f := Facts{Pod: pod, Node: func(name string) NodeState { return nodes.State(ctx, name) }}
	var err error
	if f.Budgets, err = kube.BudgetsOf(ctx, r.Kube, pod.Pod); apierrors.IsForbidden(err) {
		f.Denied = "PodDisruptionBudgets"
	} else if err != nil {
		return f, err
	}
	if options.Delay > 0 {
		if f.Services, err = r.Services, nil; f.Services == nil {
			f.Services, err = ServicesOf(ctx, r.Kube, pod.Pod)
		}
		if apierrors.IsForbidden(err) {
			f.Denied = deniedServices
		} else if err != nil {
			return f, err
		}
		f.Services = slices.DeleteFunc(f.Services, func(service Service) bool { return service.Spec.PublishNotReadyAddresses })
	}
	var selectors []*metav1.LabelSelector
	for _, budget := range f.Budgets {
		selectors = append(selectors, budget.Spec.Selector)
	}
	for _, service := range f.Services {
		selectors = append(selectors, selectorOf(service.Service))
	}
	if f.Others, err = r.listOthers(ctx, pod.Pod, selectors); err != nil {
		return f, err
	}
	// A workload of any kind may own the pod, so no selector is known for it. The whole namespace is the last resort.
	if options.Keep != protocol.KeepNone && f.replicas(options.Keep).free == nil {
		f.Others, err = r.listOthers(ctx, pod.Pod, []*metav1.LabelSelector{{}})
	}
	f.Now = r.Clock.Now()
	return f, err
}

func (r Runner) listOthers(ctx context.Context, pod *corev1.Pod, selectors []*metav1.LabelSelector) ([]*corev1.Pod, error) {
	var others []*corev1.Pod
	listed, seen := map[string]bool{}, map[string]bool{pod.Name: true}
	for _, selector := range selectors {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		if err != nil || listed[parsed.String()] {
			continue // An invalid selector selects no pod, this one included.
		}
		listed[parsed.String()] = true
		list, err := r.Kube.CoreV1().Pods(pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: parsed.String()})
		if err != nil {
			return nil, fmt.Errorf("list pods: %w", err)
		}
		for i := range list.Items {
			if other := &list.Items[i]; !seen[other.Name] {
				seen[other.Name], others = true, append(others, other)
			}
		}
	}
	return others, nil
}
