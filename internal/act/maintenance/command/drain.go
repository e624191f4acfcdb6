package command

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

// controllerLeeway is more than a controller needs to stop a drain that has timed out, or to start the next node.
const controllerLeeway = 45 * time.Second

// drain is one podberth drain.
type drain struct {
	*loop
	order  plan.Order
	result *result.Drain

	isSubmitted bool
	// attempt is the one that we submitted, and resource is where, if not on the nodes.
	attempt  int32
	resource *api.NodeMaintenance
	// movedAt is when a node last changed its phase, and overAt since when every node's drain is over.
	began, movedAt, overAt time.Time
	// drivenAt is when another command was last seen at work on our nodes, or every plan was still ours.
	drivenAt time.Time
	// then is nil without --then. Its work runs beside the turns, and reads self in place of the changing Role.
	then *thenSteps
	self disruption.Claim
}

// Drain stores an order, and drives or follows it until every node is drained or has stopped.
// It updates the result of the checks, and shows it to observe after each step.
func Drain(
	ctx context.Context, c *cluster.Cluster, order plan.Order, checked *result.Drain, evidence cluster.Evidence,
	then *Then, observe func(*result.Drain),
) error {
	d := &drain{loop: newLoop(c, plan.Draining, order, evidence), order: order, result: checked}
	d.Role.Resources, d.began, d.movedAt, d.drivenAt = []string{order.Name}, c.Clock.Now(), c.Clock.Now(), c.Clock.Now()
	if d.self = d.Role.Self; then != nil {
		d.then = &thenSteps{Then: *then, lifetime: ctx, steps: map[string]*thenStep{}}
	}
	for i := range checked.Nodes {
		checked.Nodes[i].Pods = nil // The forecast must not pass for progress while the controller has yet to begin.
	}
	err := d.run(ctx, d.timeout(), d.turn, func() {
		checked.Retrying, checked.Notices, checked.HasController = d.retrying(), d.notices(), d.Role.HasController
		observe(checked)
	})
	if d.then != nil {
		err = cmp.Or(err, d.thenFailures())
	}
	if err == nil {
		err = d.rollBackGoneNodes(ctx)
	}
	isLeft := func(n result.DrainNode) bool { return n.Phase != api.PhaseDrained && n.Phase != api.PhaseGone }
	checked.Succeeded = err == nil && !slices.ContainsFunc(checked.Nodes, isLeft)
	return err
}

// timeout is zero for a drain without one.
func (d *drain) timeout() time.Duration {
	return ptr.Deref(d.order.Plan.Drain.Timeout, metav1.Duration{}).Duration
}

func (d *drain) turn(ctx context.Context) (done bool, err error) {
	d.result.Recorded = true
	if !d.isSubmitted {
		if isFollowing, done, err := d.follow(ctx); isFollowing {
			return done, d.BackOff(ctx, err)
		}
		d.isSubmitted, err = d.submit(ctx)
		if _, isRefused := errors.AsType[refusedError](err); isRefused {
			d.result.Recorded = false
			return true, err
		} else if err != nil || !d.isSubmitted && d.resource == nil {
			return false, d.BackOff(ctx, err)
		}
	}
	hasFailed, err := d.stopAfterFailure(ctx)
	if d.isHandedOver() || hasFailed {
		d.Resign(ctx)
	} else {
		err = d.Review(ctx)
	}
	if !d.isSubmitted { // A deleted resource of our name must go first.
		return false, err
	}
	// The other nodes' progress is shown while one node fails.
	done, lookErr := d.look(ctx)
	if d.order.Plan.MaxUnavailable > 0 && lookErr == nil {
		done, lookErr = d.advanceInPlace(ctx, done)
	}
	err = cmp.Or(err, d.BackOff(ctx, lookErr))
	// Whoever works on a node enforces the timeout, but a controller may be alive and yet unable to.
	if !done && d.isHandedOver() && plan.IsPast(d.order.Plan, d.movedAt.Add(controllerLeeway), d.Clock.Now()) {
		d.giveUp("because the controller made no progress: see the controller's log")
		return true, nil
	}
	return done && err == nil, err
}

// follow only watches while another live command does just what the order asks.
func (d *drain) follow(ctx context.Context) (isFollowing, done bool, err error) {
	isSame := d.then == nil // Another command would not run ours.
	for _, n := range d.Nodes() {
		if hold := n.Stored.Hold(d.order.Name); d.order.IndexOf(n) >= 0 {
			isSame = isSame && hold != nil && !hold.IsReleased() && state.SamePlan(hold.Plan, d.order.Plan)
			isFollowing = isFollowing || n.Review.IsClaimedByCommand
		}
	}
	isFollowing = isFollowing && isSame
	if !isFollowing && d.result.Driver != result.OtherCommand {
		return false, false, nil
	}
	done, err = d.look(ctx)
	if !done && isFollowing && plan.IsPast(d.order.Plan, d.began.Add(-time.Second), d.Clock.Now()) {
		d.giveUp("while another podberth command was draining the node")
		return true, true, nil
	}
	return isFollowing || done || err != nil, done, err
}

// isHandedOver reports a drain that the controller does. It does none that lives only on the nodes.
func (d *drain) isHandedOver() bool { return d.Role.HasController && d.resource != nil }

func (d *drain) giveUp(while string) {
	for i := range d.result.Nodes {
		if n := &d.result.Nodes[i]; !isOver(n.Phase) {
			n.Phase, n.Message = api.PhaseStopped, "timed out after "+d.timeout().String()+" "+while
		}
	}
}

func (d *drain) retrying() error {
	if d.Clock.Since(d.failingSince) > time.Second && !isDenial(d.failure) {
		return d.failure
	}
	return nil
}

func (d *drain) notices() (notices []string) {
	isPending := slices.ContainsFunc(d.result.Nodes, func(n result.DrainNode) bool {
		return n.Phase == api.PhasePending
	})
	if d.isHandedOver() && d.Clock.Since(d.movedAt) > controllerLeeway/3 && isPending {
		notices = append(notices,
			"the controller is running, but has not started NodeMaintenance "+d.order.Name+": see its log")
	}
	if d.Role.HasController && d.isSubmitted && d.resource == nil {
		notices = append(notices, "this drain is not a NodeMaintenance, so it runs here with your own permissions. "+
			"If this command stops, the controller will not continue the drain")
	}
	if d.AreConditionsDenied() {
		notices = append(notices,
			"node conditions are not published, because you lack permission to patch nodes/status")
	}
	return notices
}
