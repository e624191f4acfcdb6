package maintenance

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

func newDrain(order Order) *Drain {
	drain := &Drain{APIVersion: finding.APIVersion, Kind: "Drain", Maintenance: order.Name, Driver: ThisCommand}
	for _, n := range order.Nodes {
		drain.Nodes = append(drain.Nodes, DrainNode{Name: n.Name, Phase: api.PhasePending,
			WasCordoned: n.Spec.Unschedulable, Expected: map[string]snapshot.Key{}})
	}
	return drain
}

// publishLimit is how long a drain that is over waits for its conditions and its resource's status to say so.
const publishLimit = 3 * time.Second

// controllerLeeway is more than a controller needs to stop a drain that has timed out, or to start the next node.
const controllerLeeway = 45 * time.Second

type drainCommand struct {
	*command
	state   *Drain
	began   time.Time
	observe func(*Drain)

	submitted bool
	// attempt is the one that we submitted, and resource is where, if not on the nodes.
	attempt  int32
	resource *api.NodeMaintenance
	overAt   time.Time
	// movedAt is when a node last changed its phase.
	movedAt time.Time
	// drivenAt is when another command was last seen at work on our nodes, or every plan was still ours.
	drivenAt time.Time
}

// Drain stores an order, and drives or follows it until every node is drained or has stopped.
// It updates the state that Preflight returned, and shows it to observe after each step.
func (c *Cluster) Drain(ctx context.Context, order Order, state *Drain, evidence Evidence, observe func(*Drain)) error {
	d := &drainCommand{command: c.newCommand(evidence, order.RunJobs), state: state, began: c.clock.Now(), movedAt: c.clock.Now(), observe: observe}
	d.order, d.tends = order, []string{order.Name}
	d.concerns = func(n *node) bool {
		return n.record.Hold(order.Name) != nil || n.stored.Hold(order.Name) != nil || d.order.indexOf(n) >= 0
	}
	for i := range state.Nodes {
		state.Nodes[i].Pods = nil // The forecast must not pass for progress while the controller has yet to begin.
	}
	var patience time.Duration
	if timeout := order.Plan.Drain.Timeout; timeout != nil {
		patience = timeout.Duration
	}
	err := d.run(ctx, patience, d.turn, d.show)
	if err == nil {
		err = d.rollBackGoneNodes(ctx)
	}
	state.Succeeded = err == nil && !slices.ContainsFunc(state.Nodes, func(n DrainNode) bool { return n.Phase != api.PhaseDrained && n.Phase != api.PhaseGone })
	return err
}

func (d *drainCommand) turn(ctx context.Context) (bool, error) {
	wasFollowing := !d.submitted && d.state.Driver == OtherCommand
	isFollowing := !d.submitted && d.isRivalsWork(d.readNodes())
	if wasFollowing || isFollowing {
		d.state.Recorded = true
		done, err := d.look(ctx)
		if !done && isFollowing && isPast(d.order.Plan, d.began.Add(-time.Second), d.clock.Now()) {
			d.giveUp("while another command drains it")
			return true, nil
		}
		if done || isFollowing || err != nil || !d.overAt.IsZero() {
			return done, err
		}
	}
	if !d.submitted {
		var err error
		d.state.Recorded = true
		d.submitted, err = d.submit(ctx)
		if _, isRefused := errors.AsType[refusedError](err); isRefused {
			d.state.Recorded = false
			return true, err
		}
		if err != nil || !d.submitted && d.resource == nil {
			return false, err
		}
		d.wake()
	}
	if d.isHandedOver() {
		d.resign(ctx)
	} else if err := d.act(ctx); err != nil {
		return false, err
	}
	if !d.submitted {
		return false, nil
	}
	done, err := d.look(ctx)
	// Whoever works on a node enforces the timeout, but a controller may be alive and yet unable to.
	if !done && d.isHandedOver() && isPast(d.order.Plan, d.movedAt.Add(controllerLeeway), d.clock.Now()) {
		d.giveUp("while the controller did nothing: its log says why")
		return true, nil
	}
	return done, err
}

// isHandedOver reports a drain that the controller does. It does none that lives only on the nodes.
func (d *drainCommand) isHandedOver() bool { return d.hasController && d.resource != nil }

// isReplanned reports a node whose drain someone else has given another plan. That is theirs to carry out, with their own rights.
func (d *drainCommand) isReplanned(n *node) bool {
	if n == nil || !d.submitted || d.resource != nil {
		return false
	}
	hold := n.stored.Hold(d.order.Name)
	return hold != nil && hold.IsUnfinished() && (hold.ResourceUID != "" || !samePlan(hold.Plan, d.order.Plan))
}

func (d *drainCommand) giveUp(while string) {
	for i := range d.state.Nodes {
		if n := &d.state.Nodes[i]; !isOver(n.Phase) {
			n.Phase, n.Message = api.PhaseStopped, "timed out after "+d.order.Plan.Drain.Timeout.Duration.String()+" "+while
		}
	}
	d.show()
}

func isOver(phase api.Phase) bool {
	return phase == api.PhaseDrained || phase == api.PhaseStopped || phase == api.PhaseReleased || phase == api.PhaseGone
}

// look reads the drain's state from the view, and reports whether it is over.
func (d *drainCommand) look(ctx context.Context) (bool, error) {
	nodes, resources := d.readNodes(), d.readResources()
	if d.isBehind(nodes, resources) {
		return false, nil
	}
	var resource *api.NodeMaintenance
	if i := slices.IndexFunc(resources, func(m *api.NodeMaintenance) bool { return m.Name == d.order.Name }); i >= 0 {
		resource = resources[i]
	}
	present := make([]*node, len(d.order.Nodes))
	for _, n := range nodes {
		if i := d.order.indexOf(n); i >= 0 {
			present[i] = n
		}
	}
	allOver, allPublished := true, resource == nil || resource.Status.Phase != api.PhaseDraining && resource.Status.Phase != api.PhasePending
	d.state.Driver = ThisCommand
	isDriven := func(n *node) bool { return n != nil && d.isClaimedByAnother(n) }
	if d.drivenAt.IsZero() || slices.ContainsFunc(present, isDriven) || !slices.ContainsFunc(present, d.isReplanned) {
		d.drivenAt = d.clock.Now()
	}
	for i, n := range present {
		before := d.state.Nodes[i].Phase
		if err := d.lookAt(ctx, &d.state.Nodes[i], n, resource); err != nil {
			return false, err
		}
		if d.isReplanned(n) && d.clock.Since(d.drivenAt) > disruption.ClaimLifetime {
			d.state.Nodes[i].Phase, d.state.Nodes[i].Message = api.PhaseStopped, "someone else changed the options of its drain, and is not driving it"
		}
		if d.state.Nodes[i].Phase != before {
			d.movedAt = d.clock.Now()
		}
		allOver = allOver && isOver(d.state.Nodes[i].Phase)
		if n != nil {
			allPublished = allPublished && !d.actor.holds(n.claim) && (d.conditionsDenied.Load() != nil || len(conditionChanges(n, d.now())) == 0)
			allPublished = allPublished && (d.isHandedOver() || !n.anyHold(d.mayUndo) || d.actor.isRivals(n.claim))
			if d.actor.isRivals(n.claim) {
				d.state.Driver = OtherCommand
			}
		}
	}
	if d.isHandedOver() && d.state.Driver == ThisCommand {
		d.state.Driver = Controller
	}
	d.show()
	switch {
	case !allOver:
		d.overAt = time.Time{}
	case d.overAt.IsZero():
		d.overAt = d.clock.Now()
	}
	return allOver && (allPublished || !d.submitted || d.clock.Since(d.overAt) > publishLimit), nil
}

func (d *drainCommand) lookAt(ctx context.Context, state *DrainNode, n *node, resource *api.NodeMaintenance) error {
	if n == nil {
		if state.Phase != api.PhaseDrained {
			state.Phase, state.Message, state.Pods = api.PhaseGone, "the node was deleted", nil
		}
		return nil
	}
	hold := n.stored.Hold(d.order.Name)
	if hold != nil && hold.Plan.Attempt >= d.attempt && !isReleased(hold) {
		state.Phase, state.Message, state.PodsLeft, state.Pods = hold.Phase, hold.Message, hold.PodsLeft, hold.Pods
		return d.noteRemoved(ctx, state, n, hold)
	}
	if state.Phase == api.PhaseDrained {
		return nil // Someone has finished with it while later nodes drain.
	}
	hasEnded := d.resource == nil && hold == nil || hold != nil && hold.Plan.Attempt >= d.attempt
	if !hasEnded && d.resource != nil {
		var err error
		if hasEnded, err = d.hasReleased(ctx, resource, n); err != nil {
			return err
		}
	}
	if hasEnded {
		state.Phase, state.Message, state.Pods = api.PhaseReleased, "someone released the node", nil
	}
	return nil
}

// hasReleased asks our resource about a node without a hold, which it may not have reached yet.
func (d *drainCommand) hasReleased(ctx context.Context, resource *api.NodeMaintenance, n *node) (bool, error) {
	if resource == nil || resource.UID != d.resource.UID {
		var err error
		if resource, err = d.resources.Get(ctx, d.order.Name, metav1.GetOptions{}); err != nil {
			return apierrors.IsNotFound(err), ignoreNotFound(err)
		}
	}
	status := resource.Status
	return resource.UID != d.resource.UID || resource.DeletionTimestamp != nil ||
		status.Attempt != nil && *status.Attempt >= d.attempt && previousOf(status.Nodes, n).Phase == api.PhaseReleased, nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (d *drainCommand) noteRemoved(ctx context.Context, state *DrainNode, n *node, hold *disruption.Hold) error {
	present := map[string]bool{}
	if isActive(hold) || hold.Phase == api.PhaseStopped && len(state.Expected) > 0 {
		pods, err := d.podsOnNode(ctx, n.Name)
		if err != nil {
			return err
		}
		for _, p := range pods {
			if present[p.UID] = true; slices.Contains(hold.Taken, shortUID(p.UID)) {
				state.Expected[p.UID] = p.Key
			}
		}
	} else if hold.Phase != api.PhaseDrained {
		return nil
	}
	byName := func(a, b string) int { return state.Expected[a].Compare(state.Expected[b]) }
	for _, uid := range slices.SortedFunc(maps.Keys(state.Expected), byName) {
		if !present[uid] && slices.Contains(hold.Taken, shortUID(uid)) {
			state.Removed = append(state.Removed, state.Expected[uid].String())
			delete(state.Expected, uid)
		}
	}
	return nil
}

func (d *drainCommand) show() {
	d.state.Notices, d.state.HasController = nil, d.hasController
	if d.trouble != nil && d.clock.Since(d.troubleSince) > time.Second && !isDenial(d.trouble) {
		d.state.Notices = append(d.state.Notices, "trying again: "+d.trouble.Error())
	}
	isPending := func(n DrainNode) bool { return n.Phase == api.PhasePending }
	if d.isHandedOver() && d.clock.Since(d.movedAt) > controllerLeeway/3 && slices.ContainsFunc(d.state.Nodes, isPending) {
		d.state.Notices = append(d.state.Notices, "a controller is running, but has not begun NodeMaintenance "+d.order.Name+": its log says why")
	}
	if d.hasController && d.submitted && d.resource == nil {
		d.state.Notices = append(d.state.Notices, "this drain is not a NodeMaintenance, so it runs here with your own rights, and the controller will not carry it on")
	}
	if d.conditionsDenied.Load() != nil {
		d.state.Notices = append(d.state.Notices, "node conditions are not published, because you may not patch nodes/status")
	}
	d.observe(d.state)
}
