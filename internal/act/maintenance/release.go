package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// ReleaseOptions choose which of a node's maintenances end.
type ReleaseOptions struct {
	// Maintenance ends only the one of this name, and All ends every one.
	Maintenance string
	All         bool
	// Leftovers takes only the nodes that carry marks although none of their maintenances goes on.
	Leftovers bool
	// SkipIdle leaves out the nodes that have nothing to release, for a user who did not name them.
	SkipIdle bool
	DryRun   bool
	Timeout  time.Duration
}

// releasing is a release with what it has read besides the nodes.
type releasing struct {
	ReleaseOptions
	events    nodeEvents
	resources []*api.NodeMaintenance
}

// takes reports whether a release has any business with a node.
func (o releasing) takes(n *node, now time.Time) bool {
	switch {
	case o.Leftovers:
		return isLeftover(n, now)
	case !o.SkipIdle:
		return true
	case o.Maintenance != "":
		return slices.ContainsFunc(o.holdsOf(n), func(hold disruption.Hold) bool { return hold.Name == o.Maintenance })
	default:
		return n.isMarked() || len(o.holdsOf(n)) > 0 || o.events.dismissShutdown(n)
	}
}

// isLeftover reports a node that carries marks of ours although none of its maintenances goes on.
func isLeftover(n *node, now time.Time) bool {
	snap := &snapshot.Snapshot{ObservedAt: now, Nodes: []*snapshot.Node{n.Node}}
	snap.Seal()
	isOurs := func(activity disruption.Activity) bool { return activity.Hold != nil }
	return n.isMarked() && n.shutdown == nil && n.unreadable == nil && !slices.ContainsFunc(disruption.In(snap).Activities(n.Node), isOurs)
}

// holdsOf returns a node's holds as they will be once every NodeMaintenance has reached it.
func (o releasing) holdsOf(n *node) []disruption.Hold {
	future := disruption.Record{Holds: slices.Clone(n.record.Holds)}
	for _, pending := range pendingHolds(o.resources, n) {
		if hold := future.Hold(pending.Name); hold == nil {
			future.Holds = append(future.Holds, pending)
		} else {
			hold.Source, hold.ResourceUID, hold.Plan = pending.Source, pending.ResourceUID, pending.Plan
			if isReleased(hold) {
				hold.Phase = pending.Phase
			}
		}
	}
	return future.Holds
}

// choose sorts a node's holds into those that a release ends and those that go on. Unless told otherwise it spares
// a maintenance that someone declared and that shares the node with another, since that is somebody else's.
func (o releasing) choose(n *node) (ended, spared []disruption.Hold) {
	holds := o.holdsOf(n)
	for _, hold := range holds {
		isChosen := o.All || len(holds) == 1 || hold.Source != disruption.FromDeclared
		if o.Maintenance != "" {
			isChosen = hold.Name == o.Maintenance
		}
		if isChosen || isReleased(&hold) {
			ended = append(ended, hold)
		} else {
			spared = append(spared, hold)
		}
	}
	return ended, spared
}

// mark ends the chosen holds in a node's record, and says what will come of it. A NodeMaintenance that has not
// reached the node gets a released hold too, which stays until the resource's status says that the node has left it.
func (o releasing) mark(n *node, now time.Time) ReleasedNode {
	n.reviewCordon((*disruption.Hold).IsUnfinished, now)
	n.events = nil
	result := ReleasedNode{Name: n.Name}
	ended, spared := o.choose(n)
	for _, hold := range ended {
		setPhase(&hold, api.PhaseReleased, now)
		if current := n.record.Hold(hold.Name); current != nil {
			*current = hold
		} else {
			n.record.Holds = append(n.record.Holds, hold)
		}
		result.Ended = append(result.Ended, hold.Name)
	}
	for _, hold := range spared {
		result.HeldBy = append(result.HeldBy, hold.Name)
	}
	result.ShutdownDismissed = o.Maintenance == "" && !o.Leftovers && o.events.dismissShutdown(n)
	result.Cordoned = n.anyHold((*disruption.Hold).WantsCordon) || n.Unschedulable && !n.record.Cordoned
	return result
}

// releaseOrder returns the indexes of the nodes, the queued ones first and from the end of their queue.
// Any other order frees a place while a node still waits for one, and that node's pods would be evicted.
func releaseOrder(nodes []*corev1.Node, options releasing) []int {
	order, places := make([]int, len(nodes)), make([]int, len(nodes))
	for i, object := range nodes {
		order[i] = i
		ended, _ := options.choose(readNode(extract.Node(object)))
		for _, hold := range ended {
			if hold.Phase == api.PhaseQueued {
				places[i] = max(places[i], hold.Order+1)
			}
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(places[b], places[a]) })
	return order
}

// Release ends maintenances, and waits until the nodes are as they were. It does the work itself unless another actor does.
func (c *Cluster) Release(ctx context.Context, nodes []*corev1.Node, chosen ReleaseOptions) (*Release, error) {
	result := &Release{APIVersion: finding.APIVersion, Kind: "Release", DryRun: chosen.DryRun}
	options := releasing{ReleaseOptions: chosen}
	var err error
	if options.Maintenance == "" {
		options.events, err = c.readNodeEvents(ctx)
	}
	if err == nil && !options.Leftovers && !IsReserved(options.Maintenance) {
		options.resources, result.MayMissMaintenance, err = c.listResources(ctx)
	}
	if err != nil {
		return nil, err
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(object *corev1.Node) bool { return !options.takes(readNode(extract.Node(object)), c.now()) })
	result.Nodes = make([]ReleasedNode, len(nodes))
	cmd := c.newCommand(nil, false)
	index := map[string]int{}
	for _, i := range releaseOrder(nodes, options) {
		object := nodes[i]
		index[string(object.UID)], result.Nodes[i].Name = i, object.Name
		mark := func(n *node) error {
			// A try that follows a conflict may find the work of the one before it done.
			before, marked := result.Nodes[i], options.mark(n, c.now())
			marked.Ended, marked.ShutdownDismissed = Unique(append(before.Ended, marked.Ended...)), before.ShutdownDismissed || marked.ShutdownDismissed
			result.Nodes[i] = marked
			return n.unreadable
		}
		if options.DryRun {
			err = mark(readNode(extract.Node(object)))
		} else {
			err = cmd.change(ctx, object.Name, string(object.UID), mark)
		}
		if ignoreNotFound(err) != nil {
			return nil, fmt.Errorf("release node %s: %w", object.Name, err)
		}
		cmd.tends = append(cmd.tends, result.Nodes[i].Ended...)
		// A release that was killed after its last node leaves only the resource.
		cmd.tends = append(cmd.tends, NameFor([]string{object.Name}, ""))
	}
	if options.DryRun {
		return result, c.releaseStrays(ctx, nodes, chosen, result)
	}
	cmd.concerns = func(n *node) bool {
		_, named := index[n.UID]
		return named && (!cmd.hasController || cmd.actor.holds(n.claim) || n.anyHold(func(hold *disruption.Hold) bool { return !hold.IsControllers() }))
	}
	if options.Timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, options.Timeout)
		defer cancel()
	}
	err = cmd.run(ctx, 0, func(ctx context.Context) (bool, error) {
		err := cmd.act(ctx)
		return cmd.lookAtRelease(result, index) && err == nil, err
	}, func() {})
	if errors.Is(err, context.DeadlineExceeded) && slices.ContainsFunc(result.Nodes, func(n ReleasedNode) bool { return n.Waiting != "" }) {
		return result, nil
	}
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w\nThe release is recorded on the nodes, but is not finished. Someone with that right can run it again", err)
	}
	if err != nil {
		return result, err
	}
	return result, c.releaseStrays(ctx, nodes, chosen, result)
}

// lookAtRelease reports whether nothing is left of the ended maintenances.
func (c *command) lookAtRelease(result *Release, index map[string]int) bool {
	nodes, resources := c.readNodes(), c.readResources()
	if c.isBehind(nodes, resources) {
		return false
	}
	for i := range result.Nodes {
		result.Nodes[i].Waiting = ""
	}
	done := true
	for _, n := range nodes {
		i, named := index[n.UID]
		if !named {
			continue
		}
		state := &result.Nodes[i]
		state.Cordoned = n.Unschedulable
		if c.conditionsDenied.Load() == nil && len(conditionChanges(n, c.now())) > 0 {
			state.Waiting = "its conditions are not up to date"
		}
		for _, hold := range pointers(n.stored.Holds) {
			if isReleased(hold) {
				state.Waiting = cmp.Or(hold.Message, "maintenance "+hold.Name+" is not undone yet")
			}
		}
		done = done && state.Waiting == ""
		for _, hold := range pointers(n.stored.Holds) {
			if !isReleased(hold) && slices.Contains(state.Ended, hold.Name) {
				state.Waiting = "someone has started maintenance " + hold.Name + " again"
			}
		}
	}
	return done && !slices.ContainsFunc(resources, func(resource *api.NodeMaintenance) bool {
		isHolding := slices.ContainsFunc(nodes, func(n *node) bool { return n.stored.Hold(resource.Name) != nil })
		isEnding := resource.DeletionTimestamp != nil && slices.Contains(resource.Finalizers, releaseFinalizer) ||
			resource.DeletionTimestamp == nil && resource.Labels[sourceLabel] != "" && resource.Status.Phase == api.PhaseReleased
		return slices.Contains(c.tends, resource.Name) && !isHolding && isEnding
	})
}

const firstAidHold = "first-aid"

// FirstAid cordons a node in a way that podberth release undoes. It evicts nothing, and is safe to repeat.
// A node that is gone, or has another UID, gives a NotFound.
func (c *Cluster) FirstAid(ctx context.Context, name, uid, reason string) error {
	return newReconciler(c, false, nil).change(ctx, name, uid, func(n *node) error {
		n.reviewCordon(func(hold *disruption.Hold) bool { return hold.ResourceUID != "" }, c.now())
		plan := api.Plan{Reason: text.Shorten(reason, 256), Stage: api.StageCordon}
		// What an uncordon left of an earlier first aid would otherwise wait for an actor.
		n.record.Holds = slices.DeleteFunc(n.record.Holds, func(hold disruption.Hold) bool {
			return isReleased(&hold) && hold.ResourceUID == "" && len(hold.Taken) == 0
		})
		n.enrol(disruption.Hold{Name: firstAidHold, Source: disruption.FromFirstAid, Size: 1, Plan: plan}, c.now())
		return nil
	})
}
