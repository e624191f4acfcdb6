package handover

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// peers are the pods that could serve in a pod's place.
type peers struct {
	// free is one that is not about to go, or nil.
	free *corev1.Pod
	// competitors are those that are about to go themselves.
	competitors []*corev1.Pod
}

// isCompetitor reports another pod that is about to go. Each pod reserves its turn and then looks at the others, so
// of two processes at least one sees the other. A pod that has its turn can ignore a later reservation.
func (f Facts) isCompetitor(other *corev1.Pod) bool {
	theirs := record.HandoverOf(other)
	return podutil.IsActive(other) && theirs != nil && (theirs.HasTurn() || !f.Pod.Record.Handover.HasTurn())
}

func (f Facts) peersAmong(belongs func(*corev1.Pod) bool, keep protocol.Keep) peers {
	var found peers
	for _, other := range f.Others {
		if !podutil.IsActive(other) || !record.IsReady(other) || !belongs(other) {
			continue
		}
		if f.isCompetitor(other) {
			found.competitors = append(found.competitors, other)
		} else if state := f.Node(other.Spec.NodeName); state == Staying ||
			state == Leaving && keep == protocol.KeepOnAnyNode {
			return peers{free: other}
		}
	}
	return found
}

func (f Facts) replicas(keep protocol.Keep) peers {
	owners := disruption.In(&snapshot.Snapshot{})
	own := owners.Owner(extract.Pod(f.Pod.Pod))
	return f.peersAmong(func(other *corev1.Pod) bool { return owners.Owner(extract.Pod(other)) == own }, keep)
}

// endpoints finds who else answers for a Service.
// A competitor's mark has taken it out of the slices, and it may come back.
func (f Facts) endpoints(service Service) peers {
	return f.peersAmong(func(other *corev1.Pod) bool {
		return service.routesTo(other) || f.isCompetitor(other) &&
			podutil.Selects(selectorOf(service.Service), other.Labels)
	}, protocol.KeepOnAnyNode)
}

// expectsEndpoint reports a Ready pod that the Service selects, and whose slices may only lag.
func (f Facts) expectsEndpoint(service Service) bool {
	isSelected := func(other *corev1.Pod) bool { return podutil.Selects(selectorOf(service.Service), other.Labels) }
	return f.peersAmong(isSelected, protocol.KeepOnAnyNode).free != nil
}

func (s Service) routesTo(pod *corev1.Pod) bool {
	return slices.ContainsFunc(s.Slices, func(slice discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
			return e.TargetRef != nil && e.TargetRef.UID == pod.UID && ptr.Deref(e.Conditions.Ready, true)
		})
	})
}

func (f Facts) under(budget *policyv1.PodDisruptionBudget) []*corev1.Pod {
	selector := podutil.Selector(budget.Spec.Selector)
	return slices.DeleteFunc(slices.Clone(f.Others), func(other *corev1.Pod) bool {
		return !selector.Matches(labels.Set(other.Labels))
	})
}

// healthyOthers counts as the disruption controller does, but without its lag.
func (f Facts) healthyOthers(budget *policyv1.PodDisruptionBudget) (healthy int32) {
	for _, other := range f.under(budget) {
		_, isDisrupted := budget.Status.DisruptedPods[other.Name]
		if other.DeletionTimestamp == nil && podutil.IsReady(other) && !isDisrupted {
			healthy++
		}
	}
	return healthy
}
