package command

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

// Unfinished is what an order inherits from the drains that it carries on.
type Unfinished struct {
	// Source is that of the maintenance of the order's name, or empty.
	Source         disruption.Source
	Surge          bool
	HandoverDelay  *metav1.Duration
	Reason         string
	MaxUnavailable int32
}

// FindUnfinished reads the unfinished maintenance of an order's name, and the unnamed drains of its nodes:
// the same nodes, given in another way, make another name.
func FindUnfinished(ctx context.Context, c *cluster.Cluster, order plan.Order) (found Unfinished, err error) {
	resources, _, err := c.ListMaintenances(ctx)
	var own, others []api.Plan
	for _, object := range order.Nodes {
		n := state.ReadObject(object)
		n.ReviewCordon(isDrivenBy(order.Name), c.Clock.Now())
		for _, hold := range slices.Concat(n.PendingHolds(resources...), n.Record.Holds) {
			if hold.IsResumable() && hold.Name == order.Name {
				found.Source, own = hold.Source, append(own, hold.Plan)
			} else if hold.IsResumable() && hold.Source == disruption.FromCommand {
				others = append(others, hold.Plan)
			}
		}
	}
	for _, earlier := range own {
		found.MaxUnavailable = earlier.MaxUnavailable
	}
	for _, earlier := range slices.Concat(own, others) {
		if earlier.Drain.Surge && !found.Surge {
			found.Surge, found.HandoverDelay = true, earlier.Drain.HandoverDelay
		}
		found.Reason = cmp.Or(found.Reason, earlier.Reason)
	}
	return found, err
}

// isDrivenBy accepts the holds that something will carry on with: the named one, and those of NodeMaintenances.
func isDrivenBy(name string) func(*state.Hold) bool {
	return func(h *state.Hold) bool { return h.Name == name || h.ResourceUID != "" }
}

// Replacements returns the nodes that were created after an unfinished maintenance of this name began.
// A selector matches them, but whoever carries on with a drain does not mean them.
func Replacements(name string, nodes []*corev1.Node) (others []*corev1.Node) {
	var unfinished *state.Hold
	for _, object := range nodes {
		if hold := state.ReadObject(object).Stored.Hold(name); hold == nil {
			others = append(others, object)
		} else if (object.Spec.Unschedulable || !hold.WantsCordon()) && hold.IsResumable() {
			unfinished = hold
		}
	}
	return slices.DeleteFunc(others, func(n *corev1.Node) bool {
		return unfinished == nil || !n.CreationTimestamp.After(unfinished.Began)
	})
}
