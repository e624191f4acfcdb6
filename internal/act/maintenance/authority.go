package maintenance

import (
	"slices"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

// A node's kubelet, and anyone who may patch nodes, can write its record. So an actor never takes a plan from there:
// the controller takes it from a NodeMaintenance or its guard, and a command from its own flags.

// isOrdered reports a hold whose plan this pass has taken from its source.
func (n *node) isOrdered(hold *disruption.Hold) bool { return slices.Contains(n.ordered, hold.Name) }

// believes reports a hold for which this actor may set a cordon, a taint or a condition.
func (n *node) believes(hold *disruption.Hold) bool {
	return !n.believesOnlyOrders || n.isOrdered(hold)
}

// answersFor reports a hold that is this actor's to drain, provided that it is ordered.
func (r *reconciler) answersFor(n *node, hold *disruption.Hold) bool {
	switch {
	case r.actor.self.Controller:
		return hold.IsControllers()
	case hold.Name != r.order.Name || r.order.indexOf(n) < 0:
		return false
	case hold.ResourceUID != "":
		return !r.hasController
	default:
		return samePlan(hold.Plan, r.order.Plan)
	}
}

// mayDrive reports a hold under which this actor may remove pods.
func (r *reconciler) mayDrive(n *node, hold *disruption.Hold) bool {
	return r.answersFor(n, hold) && n.isOrdered(hold)
}

// mayUndo reports a released hold that is this actor's to roll back.
func (r *reconciler) mayUndo(hold *disruption.Hold) bool {
	if r.actor.self.Controller {
		return isReleased(hold) && hold.IsControllers()
	}
	return isReleased(hold) && (!r.hasController || !hold.IsControllers())
}

// samePlan compares what two plans do, whatever their attempt, reason and timeout.
func samePlan(a, b api.Plan) bool {
	a.Attempt, a.Reason, a.Drain.Timeout = b.Attempt, b.Reason, b.Drain.Timeout
	return sameJSON(a, b)
}

// isClaimedByAnother reports a node on which another live actor works.
func (r *reconciler) isClaimedByAnother(n *node) bool {
	isBusy := func(hold *disruption.Hold) bool {
		return hold.IsControllers() && (isReleased(hold) || isActive(hold) && !hold.Plan.Paused)
	}
	return r.actor.isRivals(n.claim) || r.hasController && n.claim != nil && n.claim.Controller && n.anyHold(isBusy)
}

// goesFirst returns the hold for whose actor a command leaves a node: a drain that promises
// no outage where its own does not, or a release that the controller must finish.
func (r *reconciler) goesFirst(n *node) *disruption.Hold {
	own := n.record.Hold(r.order.Name)
	if r.actor.self.Controller || own == nil {
		return nil
	}
	for _, hold := range pointers(n.record.Holds) {
		if isRunning(hold) && hold.Plan.Drain.Surge && !own.Plan.Drain.Surge || isReleased(hold) && !r.mayUndo(hold) {
			return hold
		}
	}
	return nil
}
