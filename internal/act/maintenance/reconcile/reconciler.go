// Package reconcile brings nodes in line with their maintenances, for the controller and for the commands.
//
// A review looks at all nodes in the watch cache, decides whose turn it is, and updates the NodeMaintenances. It writes
// to no node: it hands each one to a work queue, whose step saves the node and removes its pods. Every write is pinned
// to the version that was reviewed. All that must not be forgotten is in the cluster.
package reconcile

import (
	"context"
	"errors"
	"slices"
	"time"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/shutdown"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/act/process"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

// partingLimit bounds the writes of a command that is ending.
const partingLimit = 5 * time.Second

// Reconciler is one process's work on nodes. Its methods are for one goroutine.
type Reconciler struct {
	*cluster.View
	Role     plan.Role
	evidence cluster.Evidence
	engine   *engine
	guard    *shutdown.Guard
	claims   state.ClaimWatch
	replicas func(context.Context, snapshot.Ref) (int, error)
	// queue is nil until the first review, and after Resign.
	queue *queue
	// statuses are those of the maintenance that has no resource: a command's own, or the guard's.
	statuses []api.NodeStatus
	// promised holds the last review's MayStart, by node UID.
	promised map[string][]string
}

// New returns a reconciler that does nothing yet. Only --wait-for-capacity needs evidence.
func New(c *cluster.Cluster, role plan.Role, evidence cluster.Evidence) *Reconciler {
	r := &Reconciler{View: c.NewView(), Role: role, evidence: evidence}
	r.engine = &engine{view: r.View, runJobs: role.Order.RunJobs}
	r.claims = state.ClaimWatch{Self: role.Self, IsGone: process.IsGone}
	r.replicas = cluster.Cached(c.Clock, 2*time.Second, r.wantedReplicas)
	return r
}

// Nodes returns a new copy of every node, by name.
func (r *Reconciler) Nodes() []*state.Node {
	var nodes []*state.Node
	for _, fact := range r.NodeFacts() {
		n := state.Read(fact)
		n.Review.TrustsOnlyOrders, n.Review.Promised = r.Role.Mode == plan.Controlling, r.promised[n.UID]
		n.Review.IsClaimedByCommand = r.claims.IsLive(n.Claim, r.Clock.Now())
		nodes = append(nodes, n)
	}
	return nodes
}

// Review decides what is next for every node, and queues it. It returns what is failing now, which will be retried.
func (r *Reconciler) Review(ctx context.Context) error {
	if r.queue == nil {
		r.queue = startQueue(ctx, r.Wake)
	}
	nodes := r.Nodes()
	err := r.engine.confine(ctx, r.Role, nodes)
	if !r.AreResourcesBehind() {
		err = errors.Join(err, r.review(ctx, nodes))
	}
	return errors.Join(r.BackOff(ctx, err), r.queue.failure())
}

// AreResourcesBehind reports a watch that does not show our last write to a NodeMaintenance yet.
func (r *Reconciler) AreResourcesBehind() bool {
	isBehind := func(m *api.NodeMaintenance) bool { return r.IsBehind(string(m.UID), m.ResourceVersion) }
	return slices.ContainsFunc(r.Resources.All(), isBehind)
}

// IsSettled reports a node that shows our last write, and on which a step has found nothing more to write.
func (r *Reconciler) IsSettled(n *state.Node) bool {
	return !r.IsBehind(n.UID, n.ResourceVersion) && (r.queue == nil || r.queue.isDone(n.UID, n.ResourceVersion))
}

// FailureOf returns why a node's last step failed, or nil. It is for use after a review.
func (r *Reconciler) FailureOf(n *state.Node) error { return r.queue.failureOf(n.UID) }

func (r *Reconciler) review(ctx context.Context, nodes []*state.Node) error {
	all := &allNodes{draining: map[string]bool{}}
	for _, n := range nodes {
		all.facts = append(all.facts, n.Node)
		if n.Stored.Any((*state.Hold).IsActive) {
			all.draining[n.Name] = true
		}
	}
	r.Role.ReviewCordons(nodes, r.Clock.Now())
	var errs []error
	if r.guard != nil {
		errs = append(errs, r.guard.Review(ctx, nodes))
	}
	if !r.Role.HasController {
		errs = append(errs, r.reviewResources(ctx, nodes))
	}
	errs = append(errs, r.reviewRecords(ctx, nodes))

	steps := map[string]step{}
	r.promised = map[string][]string{}
	for _, n := range nodes {
		if (n.IsMarked() || n.Annotations[disruption.DismissalAnnotation] != "") && r.Role.Concerns(n) {
			t := &task{View: r.View, role: r.Role, engine: r.engine, evidence: r.evidence, node: n, all: all}
			steps[n.UID], r.promised[n.UID] = t.run, n.Review.MayStart
		}
	}
	r.queue.set(steps)
	return errors.Join(errs...)
}

// Resign stops a command's work and gives up its claims, so that the next process need not wait for them to run out.
// Requests are forgotten and not withdrawn, so that it carries on with each surge.
func (r *Reconciler) Resign(ctx context.Context) {
	if r.queue == nil {
		return
	}
	r.engine.stop() // Nothing is evicted while a slow step ends.
	left := r.queue.stop()
	r.engine.stop()
	r.queue = nil
	for _, n := range left {
		for _, target := range n.memory.rollingBack {
			eviction.StopRollBack(ctx, r.Kube, target)
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingLimit)
	defer cancel()
	for _, n := range r.Nodes() {
		own := r.Role.Own(n)
		if n.IsClaimedBy(r.Role.Self) || r.IsBehind(n.UID, n.ResourceVersion) || own != nil && !own.Awaited.IsZero() {
			_ = r.Change(ctx, n.Name, n.UID, func(n *state.Node) error { // If this fails, the claim runs out.
				if n.IsClaimedBy(r.Role.Self) {
					n.Claim = nil
				}
				if own := r.Role.Own(n); own != nil {
					own.Awaited = time.Time{}
				}
				return nil
			})
		}
	}
}
