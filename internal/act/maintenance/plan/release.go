package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

// Release chooses which of a node's maintenances end.
type Release struct {
	// Maintenance ends only the one of this name, and All ends every one.
	Maintenance string
	All         bool
	// Leftovers takes only the nodes that carry marks although none of their maintenances goes on.
	Leftovers bool
	// SkipIdle leaves out the nodes that have nothing to release, for a user who did not name them.
	SkipIdle bool

	// Events are the kubelets', by node. They are nil for a user who may not list them.
	Events    map[string]disruption.ShutdownEvents
	Resources []*api.NodeMaintenance
}

// Nodes returns the nodes that the release has any business with.
func (r Release) Nodes(nodes []*corev1.Node, now time.Time) []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(object *corev1.Node) bool {
		switch n := state.ReadObject(object); {
		case r.Leftovers:
			return !isLeftover(n, now)
		case !r.SkipIdle:
			return false
		case r.Maintenance != "":
			return !slices.ContainsFunc(r.holdsOf(n), func(h state.Hold) bool { return h.Name == r.Maintenance })
		default:
			return !n.IsMarked() && len(r.holdsOf(n)) == 0 && !r.dismissShutdown(n) &&
				!disruption.HasAddressTaint(n.Node)
		}
	})
}

func isLeftover(n *state.Node, now time.Time) bool {
	snap := &snapshot.Snapshot{ObservedAt: now, Nodes: []*snapshot.Node{n.Node}}
	snap.Seal()
	isOurs := func(activity disruption.Activity) bool { return activity.Hold != nil }
	goesOn := slices.ContainsFunc(disruption.In(snap).Activities(n.Node), isOurs)
	return n.IsMarked() && n.Shutdown == nil && n.Unreadable == nil && !goesOn
}

// Order returns the queued nodes first, from the end of their queue. Any other order frees a place while a node still
// waits for one, and that node's pods would be evicted.
func (r Release) Order(nodes []*corev1.Node) []*corev1.Node {
	places := map[*corev1.Node]int{}
	for _, object := range nodes {
		ended, _ := r.choose(state.ReadObject(object))
		for _, hold := range ended {
			if hold.Phase == api.PhaseQueued {
				places[object] = max(places[object], hold.Order+1)
			}
		}
	}
	lastFirst := func(a, b *corev1.Node) int { return cmp.Compare(places[b], places[a]) }
	return slices.SortedStableFunc(slices.Values(nodes), lastFirst)
}

// holdsOf returns a node's holds as they will be once every NodeMaintenance has reached it.
func (r Release) holdsOf(n *state.Node) []state.Hold {
	future := disruption.Record{Holds: slices.Clone(n.Record.Holds)}
	for _, pending := range n.PendingHolds(r.Resources...) {
		if hold := future.Hold(pending.Name); hold == nil {
			future.Holds = append(future.Holds, pending)
		} else if hold.Source, hold.ResourceUID, hold.Plan = pending.Source, pending.ResourceUID,
			pending.Plan; hold.IsReleased() {
			hold.Phase = pending.Phase
		}
	}
	return future.Holds
}

// choose sorts a node's holds into those that end and the names of those that go on. Unless told otherwise it spares
// a maintenance that someone declared and that shares the node with another, since that is somebody else's.
func (r Release) choose(n *state.Node) (ended []state.Hold, spared []string) {
	holds := r.holdsOf(n)
	for _, hold := range holds {
		isChosen := r.All || len(holds) == 1 || hold.Source != disruption.FromDeclared
		if r.Maintenance != "" {
			isChosen = hold.Name == r.Maintenance
		}
		if isChosen || hold.IsReleased() {
			ended = append(ended, hold)
		} else {
			spared = append(spared, hold.Name)
		}
	}
	return ended, spared
}

// Mark ends the chosen holds in a node's record, and notes what will come of it. A NodeMaintenance that has not
// reached the node gets a released hold too, which stays until the resource's status says that the node has left it.
// It adds to the outcome, because a try that follows a conflict may find the work of the one before it done.
func (r Release) Mark(n *state.Node, outcome *result.ReleasedNode, now time.Time) {
	n.ReviewCordon((*state.Hold).IsUnfinished, now)
	n.Events = nil
	ended, spared := r.choose(n)
	for _, hold := range ended {
		state.SetPhase(&hold, api.PhaseReleased, now)
		if current := n.Record.Hold(hold.Name); current != nil {
			*current = hold
		} else {
			n.Record.Holds = append(n.Record.Holds, hold)
		}
		outcome.Ended = Unique(append(outcome.Ended, hold.Name))
	}
	if r.Maintenance == "" && !r.Leftovers && r.dismissShutdown(n) {
		outcome.ShutdownDismissed = true
	}
	if r.Maintenance == "" && !r.Leftovers && disruption.HasAddressTaint(n.Node) {
		kept, _ := disruption.AddressTaintOf(n.Node)
		kept.Lifted, kept.Released = state.Seconds(now), true
		n.LiftedTaint, outcome.TaintRemoved = &kept, true
		n.Note("NodeUntainted", "podberth release has removed the taint %s.", disruption.NoAddresses)
	}
	outcome.HeldBy = spared
	outcome.Cordoned = n.Record.Any((*state.Hold).WantsCordon) || n.Unschedulable && !n.Record.Cordoned
}

// dismissShutdown ends the report of a shutdown that a node's kubelet no longer announces, and reports whether there
// was one. The node is left with a dismissal wherever the Events could bring the report back.
func (r Release) dismissShutdown(n *state.Node) bool {
	seen := r.Events[n.Name]
	if r.Events != nil && n.Dismissal != nil && !n.Dismissal.Covers(seen) {
		n.Dismissal = nil
	}
	shutdown, _ := disruption.ShutdownOf(n.Node, seen)
	isForgotten := shutdown.Interrupted || n.Shutdown != nil && (n.Ready().IsTrue() || !n.Shutdown.Interrupted.IsZero())
	if !isForgotten || disruption.AnnouncesShutdown(n.Node) {
		return false
	}
	through := seen.Detected
	if r.Events == nil {
		through = snapshot.Latest(shutdown.Since, n.Ready().Since)
	}
	n.Shutdown = nil
	if !through.IsZero() {
		n.Dismissal = &disruption.Dismissal{Version: disruption.Version, NodeUID: n.UID, Through: through}
	}
	return true
}
