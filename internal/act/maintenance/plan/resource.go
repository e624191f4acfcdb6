package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/state"
)

// LooksAfter reports a NodeMaintenance that this process reviews.
func (r Role) LooksAfter(resource *api.NodeMaintenance, nodes []*state.Node) bool {
	isHeld := func(n *state.Node) bool { return n.Stored.Hold(resource.Name) != nil && r.Concerns(n) }
	return r.Mode == Controlling || slices.Contains(r.Resources, resource.Name) || slices.ContainsFunc(nodes, isHeld)
}

// Choose returns a resource's nodes for a new attempt. found are those that its selector matches, or else all.
func Choose(resource *api.NodeMaintenance, found []*corev1.Node, now time.Time) (chosen []api.NodeStatus) {
	uids, names := map[string]types.UID{}, slices.Clone(resource.Spec.NodeNames)
	for _, n := range found {
		uids[n.Name] = n.UID
		if resource.Spec.NodeSelector != nil {
			names = append(names, n.Name)
		}
	}
	for _, name := range Unique(names) {
		status := api.NodeStatus{Name: name, UID: uids[name], Phase: api.PhasePending}
		if status.Since = metav1.NewTime(state.Seconds(now)); status.UID == "" {
			status.Phase, status.Message = api.PhaseGone, "the node did not exist when the maintenance started"
		}
		chosen = append(chosen, status)
	}
	return chosen
}

// ReleaseDropped releases the nodes that a resource no longer wants, and reports whether any still has its hold.
func ReleaseDropped(resource *api.NodeMaintenance, nodes []*state.Node, now time.Time) (isHolding bool) {
	for _, n := range nodes {
		hold := n.Record.Hold(resource.Name)
		if hold == nil || hold.ResourceUID != string(resource.UID) {
			continue
		}
		isHolding = true
		if resource.DeletionTimestamp != nil || state.HasChosen(resource) && n.PlaceIn(resource) < 0 {
			state.SetPhase(hold, api.PhaseReleased, now)
		} else if hold.Plan.Attempt == resource.Spec.Attempt {
			n.Review.Unacknowledged = append(n.Review.Unacknowledged, hold.Name)
		}
	}
	return isHolding
}

// ByUID indexes nodes.
func ByUID(nodes []*state.Node) map[types.UID]*state.Node {
	byUID := make(map[types.UID]*state.Node, len(nodes))
	for _, n := range nodes {
		byUID[types.UID(n.UID)] = n
	}
	return byUID
}

// Unique returns items without repeats, in their order.
func Unique[T comparable](items []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool {
		isRepeated := seen[item]
		seen[item] = true
		return isRepeated
	})
}
