package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apiequality "k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/kube"
)

// reviewResources copies each NodeMaintenance's plan into its nodes' holds, and their progress into its status.
func (r *Reconciler) reviewResources(ctx context.Context, nodes []*state.Node) error {
	var errs []error
	nameOf := map[string]string{}
	for _, resource := range r.Resources.All() {
		nameOf[string(resource.UID)] = resource.Name
		if !r.Role.LooksAfter(resource, nodes) {
			continue
		}
		if err := r.reviewResource(ctx, resource, nodes); err != nil && !apierrors.IsConflict(err) &&
			!apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("NodeMaintenance %s: %w", resource.Name, err))
		}
	}
	for _, n := range nodes {
		for _, hold := range n.Record.All() {
			name, isKnown := nameOf[hold.ResourceUID]
			if hold.ResourceUID != "" && (!isKnown || name != hold.Name) && r.Role.Concerns(n) {
				errs = append(errs, r.reviewOrphan(ctx, n, hold))
			}
		}
	}
	return errors.Join(errs...)
}

// reviewOrphan releases a hold whose resource is gone, as when its finalizer or its CRD was removed.
func (r *Reconciler) reviewOrphan(ctx context.Context, n *state.Node, hold *state.Hold) (err error) {
	isGone := len(validation.IsDNS1123Subdomain(hold.Name)) > 0
	if !isGone {
		var resource *api.NodeMaintenance
		resource, err = r.Maintenances.Get(ctx, hold.Name, metav1.GetOptions{})
		isGone = apierrors.IsNotFound(err) || err == nil && string(resource.UID) != hold.ResourceUID
	}
	if isGone {
		state.SetPhase(hold, api.PhaseReleased, r.Clock.Now())
		return nil
	}
	n.Review.Unacknowledged = append(n.Review.Unacknowledged, hold.Name)
	if err != nil && (hold.IsReleased() && r.Role.Mode != plan.Draining || !apierrors.IsForbidden(err)) {
		return fmt.Errorf("read NodeMaintenance %s, which holds node %s: %w", hold.Name, n.Name, err)
	}
	return nil
}

func (r *Reconciler) reviewResource(ctx context.Context, resource *api.NodeMaintenance, nodes []*state.Node) error {
	if isOld, err := r.isOvertaken(ctx, resource, nodes); isOld {
		return err
	}
	isHolding := plan.ReleaseDropped(resource, nodes, r.Clock.Now())
	isDeleted, finalizer := resource.DeletionTimestamp != nil, slices.Index(resource.Finalizers, state.Finalizer)
	switch invalid := state.Validate(&resource.Spec); {
	case isDeleted && finalizer >= 0 && !isHolding:
		return r.setFinalizers(ctx, resource, slices.Delete(slices.Clone(resource.Finalizers), finalizer, finalizer+1))
	case isDeleted:
		return nil
	case finalizer < 0:
		return r.setFinalizers(ctx, resource, append(slices.Clone(resource.Finalizers), state.Finalizer))
	case invalid != nil && !state.HasChosen(resource):
		return r.writeStatus(ctx, resource, resource.Status.Nodes, resource.Status.Attempt, invalid.Error())
	case !state.HasChosen(resource):
		return r.chooseNodes(ctx, resource)
	case state.IsSpent(resource) && !isHolding:
		err := r.Maintenances.Delete(ctx, resource.Name, kube.PinnedTo(resource))
		return r.noteWrite(resource, &api.NodeMaintenance{}, err)
	default:
		return r.roll(ctx, resource, nodes, invalid)
	}
}

// isOvertaken reports that our copy of a resource is older than a node's hold of it. If the server has no later
// attempt, the hold was forged.
func (r *Reconciler) isOvertaken(ctx context.Context, m *api.NodeMaintenance, nodes []*state.Node) (bool, error) {
	isLater := func(h *state.Hold) bool { return h.ResourceUID == string(m.UID) && h.Plan.Attempt > m.Spec.Attempt }
	if !slices.ContainsFunc(nodes, func(n *state.Node) bool { return n.Record.Any(isLater) }) {
		return false, nil
	}
	live, err := r.Maintenances.Get(ctx, m.Name, metav1.GetOptions{})
	if err == nil && live.UID == m.UID && live.Spec.Attempt == m.Spec.Attempt {
		return false, nil
	}
	for _, n := range nodes {
		n.Review.Unacknowledged = append(n.Review.Unacknowledged, m.Name)
	}
	return true, err
}

// setFinalizers patches, because an update would rewrite the spec in our spelling, which a GitOps tool sees as drift.
func (r *Reconciler) setFinalizers(ctx context.Context, resource *api.NodeMaintenance, finalizers []string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"finalizers":%s}}`,
		resource.ResourceVersion, state.Encode(finalizers))
	_, err := r.Maintenances.Patch(ctx, resource.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	// Removing the last finalizer deletes the resource, and the answer then has its old version.
	return r.noteWrite(resource, &api.NodeMaintenance{}, err)
}

func (r *Reconciler) noteWrite(before, after *api.NodeMaintenance, err error) error {
	if err == nil {
		r.Wrote(string(before.UID), before.ResourceVersion, after.ResourceVersion)
	}
	return err
}

// chooseNodes fixes the nodes by UID, before anything is done to any of them.
func (r *Reconciler) chooseNodes(ctx context.Context, resource *api.NodeMaintenance) error {
	selector := ""
	if resource.Spec.NodeSelector != nil {
		selector = metav1.FormatLabelSelector(resource.Spec.NodeSelector)
	}
	found, err := r.FindNodes(ctx, nil, selector, 0)
	if err != nil {
		return err
	}
	return r.writeStatus(ctx, resource, plan.Choose(resource, found, r.Clock.Now()), &resource.Spec.Attempt, "")
}

func (r *Reconciler) roll(
	ctx context.Context, resource *api.NodeMaintenance, nodes []*state.Node, invalid error,
) error {
	byUID := plan.ByUID(nodes)
	if current, err := r.isCurrent(ctx, resource, byUID); !current {
		return err
	}
	rollout := plan.OfResource(resource, byUID, r.Clock.Now())
	waitingFor, err := r.advance(ctx, rollout)
	if err != nil {
		return err
	} else if invalid != nil {
		waitingFor = invalid.Error()
	}
	statuses := rollout.Statuses()
	for i, m := range rollout.Members {
		// Whoever waits for Complete reads the node's conditions next, and a crash may have come between the two.
		if m.Status.Phase == api.PhaseDrained && !r.IsPublished(m.Node) {
			statuses[i] = *resource.Status.Nodes[i].DeepCopy()
		}
	}
	return r.writeStatus(ctx, resource, statuses, &resource.Spec.Attempt, waitingFor)
}

// isCurrent asks the server before a node is called gone or is taken on, since either may only be a watch that lags.
func (r *Reconciler) isCurrent(
	ctx context.Context, resource *api.NodeMaintenance, byUID map[types.UID]*state.Node,
) (bool, error) {
	takesNode := false
	for _, status := range resource.Status.Nodes {
		switch n := byUID[status.UID]; {
		case status.Phase == api.PhaseReleased || status.Phase == api.PhaseGone:
		case n == nil:
			live, err := r.Kube.CoreV1().Nodes().Get(ctx, status.Name, metav1.GetOptions{})
			if !apierrors.IsNotFound(err) && (err != nil || live.UID == status.UID) {
				return false, err
			}
		case n.Stored.Hold(resource.Name) == nil && n.Unreadable == nil:
			takesNode = true
		}
	}
	if !takesNode {
		return true, nil
	}
	live, err := r.Maintenances.Get(ctx, resource.Name, metav1.GetOptions{})
	return err == nil && live.ResourceVersion == resource.ResourceVersion, err
}

func (r *Reconciler) writeStatus(
	ctx context.Context, resource *api.NodeMaintenance, nodes []api.NodeStatus, attempt *int32, waitingFor string,
) error {
	next := resource.DeepCopy()
	next.Status.Nodes, next.Status.Attempt = slices.Clone(nodes), attempt
	state.Summarise(next, waitingFor, r.Clock.Now())
	if apiequality.Semantic.DeepEqual(next.Status, resource.Status) {
		return nil
	}
	saved, err := r.Maintenances.UpdateStatus(ctx, next, metav1.UpdateOptions{})
	return r.noteWrite(resource, saved, err)
}
