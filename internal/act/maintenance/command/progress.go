package command

import (
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

// publishLimit is how long a drain that is over waits for its conditions and its resource's status to say so.
const publishLimit = 3 * time.Second

func isOver(phase api.Phase) bool {
	return slices.Contains([]api.Phase{api.PhaseDrained, api.PhaseStopped, api.PhaseReleased, api.PhaseGone}, phase)
}

// look brings the result up to date with the watches, and reports whether the drain is over.
func (d *drain) look(ctx context.Context) (bool, error) {
	nodes := slices.DeleteFunc(d.Nodes(), func(n *state.Node) bool { return d.order.IndexOf(n) < 0 })
	switch {
	case d.then == nil && slices.ContainsFunc(nodes, func(n *state.Node) bool { return n.Review.IsClaimedByCommand }):
		d.result.Driver = result.OtherCommand
	case d.isHandedOver():
		d.result.Driver = result.Controller
	default:
		d.result.Driver = result.ThisCommand
	}
	if slices.ContainsFunc(nodes, d.Role.IsClaimedByAnother) || !slices.ContainsFunc(nodes, d.isReplanned) {
		d.drivenAt = d.Clock.Now()
	}
	allOver, byUID := true, plan.ByUID(nodes)
	for i, object := range d.order.Nodes {
		n, shown, before := byUID[object.UID], &d.result.Nodes[i], d.result.Nodes[i].Phase
		isBehind := n != nil && d.IsBehind(n.UID, n.ResourceVersion)
		if !isBehind {
			if err := d.lookAt(ctx, shown, n); err != nil {
				return false, err
			}
		}
		if shown.Phase != before {
			d.movedAt = d.Clock.Now()
		}
		allOver = allOver && !isBehind && isOver(shown.Phase)
	}
	if !allOver {
		d.overAt = time.Time{}
	} else if d.overAt.IsZero() {
		d.overAt = d.Clock.Now()
	}
	return allOver && (!d.isSubmitted || d.isPublished(nodes) || d.Clock.Since(d.overAt) > publishLimit), nil
}

// isPublished reports that nothing is left to write for a drain that is over.
func (d *drain) isPublished(nodes []*state.Node) bool {
	resource := d.watchedResource()
	isUnderWay := resource != nil && (resource.Status.Phase == api.PhaseDraining ||
		resource.Status.Phase == api.PhasePending)
	return !isUnderWay && !d.AreResourcesBehind() && !slices.ContainsFunc(nodes, func(n *state.Node) bool {
		mustUndo := !d.isHandedOver() && n.Record.Any(d.Role.MayUndo) && !n.Review.IsClaimedByCommand
		return mustUndo || n.IsClaimedBy(d.Role.Self) || !d.IsPublished(n)
	})
}

func (d *drain) watchedResource() *api.NodeMaintenance {
	for _, resource := range d.Resources.All() {
		if resource.Name == d.order.Name {
			return resource
		}
	}
	return nil
}

// isReplanned reports a node whose drain someone else has given another plan, to carry out with their own rights.
func (d *drain) isReplanned(n *state.Node) bool {
	hold := n.Stored.Hold(d.order.Name)
	return d.isSubmitted && d.resource == nil && hold != nil && hold.IsUnfinished() &&
		(hold.ResourceUID != "" || !state.SamePlan(hold.Plan, d.order.Plan))
}

// lookAt takes nil for a node that is gone.
func (d *drain) lookAt(ctx context.Context, shown *result.DrainNode, n *state.Node) (err error) {
	var hold *state.Hold
	if n != nil {
		hold = n.Stored.Hold(d.order.Name)
	}
	isReleased := d.resource == nil && hold == nil || hold != nil && hold.Plan.Attempt >= d.attempt
	switch {
	case hold != nil && hold.Plan.Attempt >= d.attempt && !hold.IsReleased():
		shown.Phase, shown.Message, shown.PodsLeft = hold.Phase, hold.Message, hold.PodsLeft
		shown.Pods = result.AimPods(hold.Pods, d.result.Connection)
		isReleased, err = false, d.noteRemoved(ctx, shown, hold)
	case shown.Phase == api.PhaseDrained:
		return nil // Someone has finished with it while later nodes drain.
	case n == nil:
		shown.Phase, shown.Message, shown.Pods = api.PhaseGone, "the node was deleted", nil
		return nil
	case !isReleased && d.resource != nil:
		isReleased, err = d.hasReleased(ctx, n)
	}
	if isReleased {
		shown.Phase, shown.Message, shown.Pods = api.PhaseReleased, "someone released the node", nil
	}
	if d.isReplanned(n) && d.Clock.Since(d.drivenAt) > disruption.ClaimLifetime {
		shown.Phase, shown.Message = api.PhaseStopped,
			"someone else changed the options of this drain, and their command is no longer running it"
	}
	return err
}

// hasReleased asks our resource about a node without a hold, which it may not have reached yet.
func (d *drain) hasReleased(ctx context.Context, n *state.Node) (_ bool, err error) {
	resource := d.watchedResource()
	if resource == nil || resource.UID != d.resource.UID {
		if resource, err = d.Maintenances.Get(ctx, d.order.Name, metav1.GetOptions{}); err != nil {
			return apierrors.IsNotFound(err), cluster.IgnoreNotFound(err)
		}
	}
	isOurAttempt := resource.Status.Attempt != nil && *resource.Status.Attempt >= d.attempt
	return resource.UID != d.resource.UID || resource.DeletionTimestamp != nil ||
		isOurAttempt && plan.StatusIn(resource.Status.Nodes, n).Phase == api.PhaseReleased, nil
}

func (d *drain) noteRemoved(ctx context.Context, shown *result.DrainNode, hold *state.Hold) error {
	isPresent := map[string]bool{}
	if hold.IsActive() || hold.Phase == api.PhaseStopped && len(shown.Expected) > 0 {
		pods, err := d.PodsOn(ctx, shown.Name)
		if err != nil {
			return err
		}
		for _, p := range pods {
			isPresent[p.UID] = true
			if hold.HasTaken(p.UID) {
				shown.Expected[p.UID] = p.Key
			}
		}
	} else if hold.Phase != api.PhaseDrained {
		return nil
	}
	byName := func(a, b string) int { return shown.Expected[a].Compare(shown.Expected[b]) }
	for _, uid := range slices.SortedFunc(maps.Keys(shown.Expected), byName) {
		if !isPresent[uid] && hold.HasTaken(uid) {
			shown.Removed = append(shown.Removed, shown.Expected[uid].String())
			delete(shown.Expected, uid)
		}
	}
	return nil
}
