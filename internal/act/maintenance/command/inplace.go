package command

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

// This file lets a drain under --max-unavailable carry on without the nodes that it has finished with. A released node
// keeps no record, so a node that is still held remembers it.

// Finished returns the nodes that an unfinished maintenance of the order's name has drained, and that were then
// released. With --then, its command must have succeeded too. Unless it is a dry run, it completes their releases.
func Finished(ctx context.Context, c *cluster.Cluster, order plan.Order, hasThen, dryRun bool) ([]*corev1.Node, error) {
	resources, _, err := c.ListMaintenances(ctx)
	if err != nil {
		return nil, err
	}
	var done []string
	for _, object := range order.Nodes {
		if hold := state.ReadObject(object).Stored.Hold(order.Name); hold != nil {
			done = append(done, hold.Done...)
		}
	}
	// A controller goes on while no command follows it.
	for _, resource := range resources {
		for _, n := range resource.Status.Nodes {
			if resource.Name == order.Name && resource.Spec.MaxUnavailable > 0 && n.Phase == api.PhaseReleased &&
				resource.Status.Phase != api.PhaseReleased && !hasThen {
				done = append(done, disruption.ShortUID(string(n.UID)))
			}
		}
	}
	var finished, releasing []*corev1.Node
	for _, object := range order.Nodes {
		hold := state.ReadObject(object).Stored.Hold(order.Name)
		isLeft := hold == nil || hold.IsReleased() || hold.Phase == api.PhaseDrained && !object.Spec.Unschedulable
		if isLeft && slices.Contains(done, disruption.ShortUID(string(object.UID))) {
			if finished = append(finished, object); hold != nil && !dryRun {
				releasing = append(releasing, object)
			}
		}
	}
	if len(releasing) > 0 {
		err = release(ctx, c, order.Name, releasing)
	}
	return finished, err
}

func release(ctx context.Context, c *cluster.Cluster, name string, nodes []*corev1.Node) error {
	_, err := Release(ctx, c, nodes, ReleaseOptions{Release: plan.Release{Maintenance: name}})
	return err
}

// rememberDrained writes the list of drained nodes into the holds that outlast a release: those whose turn has come,
// and the last in the queue.
func (d *drain) rememberDrained(ctx context.Context) error {
	done, byUID := slices.Clone(d.order.Done), plan.ByUID(d.Nodes())
	var held []*state.Node
	for i, object := range d.order.Nodes {
		if d.result.Nodes[i].Phase == api.PhaseDrained && d.then.hasSucceeded(object.Name) {
			done = append(done, disruption.ShortUID(string(object.UID)))
		}
		if n := byUID[object.UID]; n != nil && n.Stored.Any(func(h *state.Hold) bool {
			return h.Name == d.order.Name && !h.IsReleased()
		}) {
			held = append(held, n)
		}
	}
	for i, n := range held {
		hold := n.Stored.Hold(d.order.Name)
		if !hold.WantsCordon() && i < len(held)-1 || slices.Equal(hold.Done, done) {
			continue
		}
		err := d.Change(ctx, n.Name, n.UID, func(n *state.Node) error {
			if hold := n.Record.Hold(d.order.Name); hold != nil {
				hold.Done = done
			}
			return nil
		})
		if cluster.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// isStuck reports a drain whose every place is taken by a node that could not be drained.
func (d *drain) isStuck() bool {
	stopped := slices.DeleteFunc(slices.Clone(d.result.Nodes), func(n result.DrainNode) bool {
		return n.Phase != api.PhaseStopped
	})
	return len(stopped) >= int(d.order.Plan.MaxUnavailable)
}

// advanceInPlace is the part of a turn that only a drain under --max-unavailable has. isOver says that every node's
// drain has ended.
func (d *drain) advanceInPlace(ctx context.Context, isOver bool) (done bool, err error) {
	if slices.ContainsFunc(d.Nodes(), d.isAwaitingRelease) {
		d.movedAt = d.Clock.Now() // The controller is not to blame for this wait.
	}
	if d.then == nil {
		return isOver || d.isStuck(), d.rememberDrained(ctx)
	}
	if done = d.advanceThen(ctx, isOver); done {
		_, err = d.stopAfterFailure(ctx)
	}
	return done, cmp.Or(err, d.rememberDrained(ctx))
}

func (d *drain) isAwaitingRelease(n *state.Node) bool {
	hold := n.Stored.Hold(d.order.Name)
	return hold != nil && hold.Phase == api.PhaseDrained
}
