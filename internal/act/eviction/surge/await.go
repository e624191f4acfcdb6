package surge

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/internal/text"
)

// await reports whether a detached pod has been replaced, and if not, why.
func (s Surger) await(ctx context.Context, pod *podstate.Pod) (protocol.Report, error) {
	f, err := s.readWorkload(ctx, pod)
	switch {
	case err != nil:
		return protocol.Report{}, err
	case !f.matchesRecord(pod.Pod):
		return protocol.Waiting("Starting again, because the surge recorded on the pod does not match its owners."),
			s.forget(ctx, pod)
	case f.isScaledToZero():
		// A budget over no replicas never opens, so the ReplicaSet must remove the pod as it did the others.
		return protocol.Waiting("Deployment %s has been scaled to zero, and removes the pod itself.", f.deployment.Name), s.restore(ctx, pod)
	case f.isSuperseded():
		if err := s.undoHandovers(ctx, pod, f, nil); err != nil {
			return protocol.Report{}, err
		}
		return s.awaitDeployment(ctx, pod, f)
	}
	return s.awaitReplicaSet(ctx, pod, f)
}

// awaitReplicaSet lets go of a pod once its ReplicaSet serves as well without it as it did before.
func (s Surger) awaitReplicaSet(ctx context.Context, pod *podstate.Pod, f workload) (protocol.Report, error) {
	minReady := f.set.Spec.MinReadySeconds
	serving := available(f.members(), minReady, s.Clock.Now())
	replacements, nodes := f.replacements(), &handover.Nodes{Client: s.Client}
	placed := filter(replacements, func(other *corev1.Pod) bool {
		return !isMisplaced(other, pod.Pod, nodes.State(ctx, other.Spec.NodeName))
	})
	var misplaced *corev1.Pod
	if len(placed) == 0 && len(replacements) > 0 {
		misplaced = slices.MinFunc(replacements, byHealth)
	}
	// A ReplicaSet that has been scaled down makes no replacement, so its other pods take over.
	candidates, isScaledDown := placed, len(replacements) == 0 && f.isFull()
	if isScaledDown {
		candidates = serving
	}
	successors := s.successors(ctx, pod, candidates, minReady, nodes)
	if nodes.Err != nil {
		return protocol.Report{}, nodes.Err
	}
	switch err := s.undoHandovers(ctx, pod, f, misplaced); {
	case err != nil:
		return protocol.Report{}, err
	case isScaledDown:
		if len(successors) == 0 && len(serving) > 0 && !slices.ContainsFunc(serving, isHandingOver) {
			// The pods that remain must move too, and could not surge while this one has the turn.
			const message = "Starting again, because Deployment %s has been scaled down."
			return protocol.Waiting(message, f.surge.Deployment.Name), s.restore(ctx, pod)
		}
	case len(replacements) == 0:
		return f.whyNoReplacement(), nil
	case misplaced != nil:
		return s.placeAgain(ctx, pod, misplaced, nodes.State(ctx, misplaced.Spec.NodeName))
	case len(successors) == 0:
		return whyNotAvailable(placed[0], minReady), nil
	}
	// The ReplicaSet's own count guards minReadySeconds against an error in our clock.
	needed := min(wanted(f.set.Spec.Replicas), f.surge.Available)
	if len(successors) == 0 || len(serving) < needed || minReady > 0 && int(f.set.Status.AvailableReplicas) < needed {
		pods := text.Count(max(needed, 1), "available pod")
		return protocol.Waiting("Waiting for ReplicaSet %s to have %s again.", f.set.Name, pods), nil
	}
	return s.awaitEndpoints(ctx, pod.Pod, successors)
}

func (f workload) whyNoReplacement() protocol.Report {
	if failure := f.creationFailure(); failure != "" {
		return protocol.Waiting("The replacement cannot be created: %s", failure)
	}
	return protocol.Waiting("Waiting for ReplicaSet %s to create the replacement.", f.set.Name)
}

// successors returns the pods that can take over: they are available, and neither they nor their nodes are about to go.
func (s Surger) successors(
	ctx context.Context, old *podstate.Pod, pods []*corev1.Pod, minReadySeconds int32, nodes *handover.Nodes,
) []*corev1.Pod {
	return filter(available(pods, minReadySeconds, s.Clock.Now()), func(pod *corev1.Pod) bool {
		state := nodes.State(ctx, pod.Spec.NodeName)
		return !isHandingOver(pod) && (state == handover.Staying || state == handover.Leaving && !record.IsReady(old.Pod))
	})
}

func isHandingOver(pod *corev1.Pod) bool { return record.HandoverOf(pod) != nil }

// awaitDeployment lets go of a pod whose ReplicaSet a rollout has retired, once the Deployment serves without it.
func (s Surger) awaitDeployment(ctx context.Context, pod *podstate.Pod, f workload) (protocol.Report, error) {
	if f.deployment == nil || wanted(f.deployment.Spec.Replicas) == 0 {
		return protocol.Done("Deployment %s no longer wants any pod.", f.surge.Deployment.Name), nil
	}
	status := f.deployment.Status
	isAvailable := status.ObservedGeneration >= f.deployment.Generation && slices.ContainsFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentAvailable && c.Status == corev1.ConditionTrue
	})
	// With a generous maxUnavailable, a Deployment calls itself available with no pod at all.
	newer := filter(f.pods, func(other *corev1.Pod) bool {
		owner := controllerOf(other, "ReplicaSet")
		return owner.Name != "" && owner != f.surge.ReplicaSet
	})
	nodes := &handover.Nodes{Client: s.Client}
	successors := s.successors(ctx, pod, newer, f.deployment.Spec.MinReadySeconds, nodes)
	if nodes.Err != nil {
		return protocol.Report{}, nodes.Err
	}
	if !isAvailable || len(successors) == 0 {
		return protocol.Waiting("A rollout has replaced ReplicaSet %s. "+
			"Waiting for Deployment %s to be available, with a pod on a node that stays in service.",
			f.surge.ReplicaSet.Name, f.deployment.Name), nil
	}
	return s.awaitEndpoints(ctx, pod.Pod, successors)
}

// awaitEndpoints waits until every Service that lists the pod lists one of its successors as ready.
func (s Surger) awaitEndpoints(ctx context.Context, pod *corev1.Pod, successors []*corev1.Pod) (protocol.Report, error) {
	services, err := handover.ServicesOf(ctx, s.Kube, pod)
	if err != nil {
		return protocol.Report{}, err
	}
	for _, service := range services {
		if !isSucceededIn(service.Slices, pod, successors) {
			return protocol.Waiting("Waiting for the replacement %s to be a ready endpoint of Service %s.", successors[0].Name, service.Name), nil
		}
	}
	if s.Replaced != nil {
		s.Replaced(services)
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
	if isHandingOver(pod) {
		return protocol.Waiting("The replacement %s is about to be evicted itself.", pod.Name)
	}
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
