package surge

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/eviction/keeper"
	"github.com/podberth/podberth/internal/eviction/protocol"
	"github.com/podberth/podberth/internal/text"
)

// await reports whether a released pod has been replaced, and if not, why.
func (s Surger) await(ctx context.Context, pod *keeper.Pod) (protocol.Report, error) {
	f, err := s.readFamily(ctx, pod)
	switch {
	case err != nil:
		return protocol.Report{}, err
	case f.isScaledToZero():
		// A budget over no replicas never opens, so the ReplicaSet must remove the pod as it did the others.
		return protocol.Waiting("Deployment %s has been scaled to zero, and removes the pod itself.", f.deployment.Name), s.restore(ctx, pod)
	case f.isSuperseded():
		return s.awaitDeployment(ctx, pod, f)
	}
	replicas, minReady := wanted(f.set.Spec.Replicas), f.set.Spec.MinReadySeconds
	serving := available(f.members(), minReady, s.Clock.Now())
	replacements := f.replacements()
	placed := filter(replacements, func(other *corev1.Pod) bool { return !isMisplaced(other, pod.Pod) })
	successors, needed := available(placed, minReady, s.Clock.Now()), min(replicas, f.surge.Available)
	switch {
	case len(replacements) == 0 && len(f.members()) >= replicas:
		successors = serving // it has been scaled down, and will make no replacement
	case len(replacements) == 0 && f.creationFailure() != "":
		return protocol.Waiting("The replacement cannot be created: %s", f.creationFailure()), nil
	case len(replacements) == 0:
		return protocol.Waiting("Waiting for ReplicaSet %s to create the replacement.", f.set.Name), nil
	case len(placed) == 0:
		return s.placeAgain(ctx, pod, slices.MinFunc(replacements, byHealth))
	case len(successors) == 0:
		return whyNotAvailable(placed[0], minReady), nil
	}
	// The ReplicaSet's own count guards minReadySeconds against an error in our clock.
	if len(successors) == 0 || len(serving) < needed || minReady > 0 && int(f.set.Status.AvailableReplicas) < needed {
		return protocol.Waiting("Waiting for ReplicaSet %s to have %s again.", f.set.Name, text.Count(max(needed, 1), "available pod")), nil
	}
	return s.awaitEndpoints(ctx, pod.Pod, successors)
}

// awaitDeployment lets go of a pod whose ReplicaSet a rollout has retired, once the Deployment serves without it.
func (s Surger) awaitDeployment(ctx context.Context, pod *keeper.Pod, f family) (protocol.Report, error) {
	if f.deployment == nil || wanted(f.deployment.Spec.Replicas) == 0 {
		return protocol.Done("Deployment %s no longer wants any pod.", f.surge.Deployment.Name), nil
	}
	status := f.deployment.Status
	isAvailable := status.ObservedGeneration >= f.deployment.Generation && slices.ContainsFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentAvailable && c.Status == corev1.ConditionTrue
	})
	// With a generous maxUnavailable, a Deployment calls itself available with no pod at all.
	successors := filter(available(f.pods, f.deployment.Spec.MinReadySeconds, s.Clock.Now()), func(other *corev1.Pod) bool {
		owner := controllerOf(other, "ReplicaSet")
		return owner.Name != "" && owner != f.surge.ReplicaSet
	})
	if !isAvailable || len(successors) == 0 {
		return protocol.Waiting("A rollout has retired ReplicaSet %s. Waiting for Deployment %s to be available.", f.surge.ReplicaSet.Name, f.deployment.Name), nil
	}
	return s.awaitEndpoints(ctx, pod.Pod, successors)
}

// awaitEndpoints waits until every Service that lists the pod lists one of its successors as ready.
func (s Surger) awaitEndpoints(ctx context.Context, pod *corev1.Pod, successors []*corev1.Pod) (protocol.Report, error) {
	services, err := s.Kube.CoreV1().Services(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return protocol.Report{}, fmt.Errorf("list Services: %w", err)
	}
	for _, service := range services.Items {
		if len(service.Spec.Selector) == 0 || !selects(&metav1.LabelSelector{MatchLabels: service.Spec.Selector}, pod.Labels) {
			continue
		}
		list, err := s.Kube.DiscoveryV1().EndpointSlices(pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name})
		if err != nil {
			return protocol.Report{}, fmt.Errorf("list the EndpointSlices of Service %s: %w", service.Name, err)
		}
		if !isSucceededIn(list.Items, pod, successors) {
			return protocol.Waiting("Waiting for the replacement %s to be a ready endpoint of Service %s.", successors[0].Name, service.Name), nil
		}
	}
	return protocol.Done("Replaced by pod %s on node %s.", successors[0].Name, successors[0].Spec.NodeName), nil
}

// isSucceededIn looks at each address family in which the pod is listed.
func isSucceededIn(endpointSlices []discoveryv1.EndpointSlice, pod *corev1.Pod, successors []*corev1.Pod) bool {
	listed, succeeded := map[discoveryv1.AddressType]bool{}, map[discoveryv1.AddressType]bool{}
	for _, slice := range endpointSlices {
		for _, endpoint := range slice.Endpoints {
			is := func(other *corev1.Pod) bool { return endpoint.TargetRef != nil && endpoint.TargetRef.UID == other.UID }
			if is(pod) {
				listed[slice.AddressType] = true
			} else if ptr.Deref(endpoint.Conditions.Ready, true) && slices.ContainsFunc(successors, is) {
				succeeded[slice.AddressType] = true
			}
		}
	}
	for family := range listed {
		if !succeeded[family] {
			return false
		}
	}
	return true
}

func whyNotAvailable(pod *corev1.Pod, minReadySeconds int32) protocol.Report {
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			return protocol.Waiting("The replacement %s cannot be scheduled: %s", pod.Name, condition.Message)
		case condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue:
			report := protocol.Waiting("The replacement %s must stay Ready for %d s.", pod.Name, minReadySeconds)
			report.Expected = condition.LastTransitionTime.Add(time.Duration(minReadySeconds) * time.Second)
			return report
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && waiting.Message != "" {
			return protocol.Waiting("The replacement %s cannot start: container %s: %s: %s", pod.Name, container.Name, waiting.Reason, waiting.Message)
		} else if waiting != nil && waiting.Reason != "" {
			return protocol.Waiting("Waiting for the replacement %s: container %s is in %s.", pod.Name, container.Name, waiting.Reason)
		}
	}
	return protocol.Waiting("Waiting for the replacement %s to be Ready.", pod.Name)
}
