package disruption

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/drainers"
	"github.com/podberth/podberth/internal/snapshot"
)

// State is how far a node is from ordinary service.
type State string

// The states, mildest first.
const (
	Planned             State = "Planned"
	Queued              State = "Queued"
	Cordoned            State = "Cordoned"
	Stopped             State = "Stopped" // a drain that timed out or was refused
	Drained             State = "Drained"
	Draining            State = "Draining"
	ShuttingDown        State = "ShuttingDown"
	ShutdownInterrupted State = "ShutdownInterrupted"
)

// States returns every state, mildest first.
func States() []State {
	return []State{Planned, Queued, Cordoned, Stopped, Drained, Draining, ShuttingDown, ShutdownInterrupted}
}

// Podberth is the actor of our own maintenances.
const Podberth = "podberth"

// Activity is one actor's mark on a node.
type Activity struct {
	// Actor is the tool, or the field manager of a bare cordon, or "unknown".
	Actor string
	State State
	// Since is zero where the mark carries no time.
	Since time.Time
	// Marker is what was read, such as a taint with its key.
	Marker string
	// Hold is set for a maintenance of ours.
	Hold *Hold
	// Paused marks an unfinished maintenance of ours that is paused.
	Paused bool
	// Unattended marks what nobody is driving: a bare cordon, or a drain of ours whose command has ended.
	Unattended bool
}

// Activities returns who is cordoning, draining or shutting down a node, the most severe first.
// It is empty for a node in ordinary service.
func (c *Cluster) Activities(node *snapshot.Node) []Activity {
	found := slices.Concat(c.ownActivities(node), markedActivities(node), conditionActivities(node))
	explained := slices.ContainsFunc(found, func(a Activity) bool { return a.State != Planned && (a.Hold == nil || a.Hold.WantsCordon()) })
	if node.Unschedulable && !explained {
		found = append(found, c.bareCordon(node))
	}
	if shutdown, ok := c.Shutdown(node); ok {
		activity := Activity{Actor: "kubelet", State: ShuttingDown, Since: shutdown.Since, Marker: "graceful node shutdown"}
		if shutdown.Interrupted {
			activity.State, activity.Marker = ShutdownInterrupted,
				"Ready again without a reboot, after a shutdown began"
		}
		found = append(found, activity)
	}
	rank := States()
	slices.SortStableFunc(found, func(a, b Activity) int { return slices.Index(rank, b.State) - slices.Index(rank, a.State) })
	return found
}

// IsBeingEmptied reports a node that is cordoned or that someone is draining.
func (c *Cluster) IsBeingEmptied(node *snapshot.Node) bool {
	return node.Unschedulable || slices.ContainsFunc(c.Activities(node), func(a Activity) bool { return a.State == Draining })
}

// FirstAidReason returns why some run of fix has cordoned a node, if one has.
func (c *Cluster) FirstAidReason(node *snapshot.Node) (reason string, found bool) {
	for _, a := range c.Activities(node) {
		if a.Hold != nil && a.Hold.Source == FromFirstAid {
			return a.Hold.Plan.Reason, true
		}
	}
	return "", false
}

// HasFirstAid reports a node that some run of fix has cordoned.
func (c *Cluster) HasFirstAid(node *snapshot.Node) bool {
	_, found := c.FirstAidReason(node)
	return found
}

// WasUncordoned reports that someone lifted the cordon that a record asks for, even if another has been set since.
func WasUncordoned(node *snapshot.Node, record *Record) bool {
	isForeign := record.Cordoned && node.CordonedBy != "" && node.CordonedBy != CordonManager
	tainted := CordonTaintedAt(node)
	isLater := !record.ForeignCordonTime.IsZero() && !tainted.IsZero() && !tainted.Equal(record.ForeignCordonTime)
	return !node.Unschedulable || isForeign || isLater
}

// CordonTaintedAt returns when Kubernetes noticed a node's cordon, or zero. Unlike a field manager's time, it moves only with a new cordon.
func CordonTaintedAt(node *snapshot.Node) time.Time {
	if taint, found := node.Taint(corev1.TaintNodeUnschedulable); found && taint.TimeAdded != nil {
		return taint.TimeAdded.UTC()
	}
	return time.Time{}
}

func (c *Cluster) ownActivities(node *snapshot.Node) []Activity {
	record, err := RecordOf(node)
	if err != nil {
		return []Activity{{Actor: Podberth, State: Planned, Marker: err.Error(), Unattended: true}}
	}
	claim, claimed := ClaimOf(node)
	var found []Activity
	for _, hold := range record.All() {
		attended := claimed && claim.IsLive(c.snap.ObservedAt) && (!claim.Controller || hold.IsControllers())
		isMidDrain := hold.IsUnfinished() && (attended || hold.ResourceUID != "")
		if hold.IsReleased() || hold.WantsCordon() && WasUncordoned(node, &record) && !isMidDrain {
			continue
		}
		activity := Activity{Actor: Podberth, State: State(hold.Phase), Since: hold.Since, Marker: "maintenance " + hold.Name, Hold: hold}
		if hold.Phase.IsActive() {
			activity.State = Draining
		}
		if activity.Paused = hold.Plan.Paused && hold.IsUnfinished(); activity.Paused {
			activity.Marker += ", paused"
		}
		activity.Unattended = hold.ResourceUID == "" && !attended && hold.Phase != api.PhasePlanned && !c.IsDrivenByCommand(hold)
		found = append(found, activity)
	}
	return found
}

// IsDrivenByCommand reports a maintenance on one of whose nodes a command has a live claim, to drain or for --then,
// or is waiting for its turn.
func (c *Cluster) IsDrivenByCommand(hold *Hold) bool {
	if c.attended == nil {
		c.attended = map[string]bool{}
		for _, node := range c.snap.Nodes {
			claim, claimed := ClaimOf(node)
			claimed = claimed && !claim.Controller && claim.IsLive(c.snap.ObservedAt)
			record, _ := RecordOf(node) // One that cannot be read has no holds.
			for _, other := range record.All() {
				if claimed || other.IsInThen(c.snap.ObservedAt) ||
					c.snap.ObservedAt.Sub(other.Awaited) < ClaimLifetime {
					c.attended[other.Name] = true
				}
			}
		}
	}
	return c.attended[hold.Name]
}

func markedActivities(node *snapshot.Node) (found []Activity) {
	for _, mark := range drainers.Marks(node) {
		since := cmp.Or(mark.Since, cordonTime(node))
		found = append(found, Activity{Actor: mark.Tool, State: State(mark.Stage), Since: since, Marker: mark.Marker})
	}
	return found
}

// The node conditions of KEP-5683.
const (
	ConditionPlanned      = "MaintenancePlanned"
	ConditionInProgress   = "MaintenanceInProgress"
	ConditionDraining     = "DrainInProgress"
	ConditionDrained      = "Drained"
	ConditionShuttingDown = "GracefulNodeShutdownInProgress"
	// ConditionPrefix begins the message of each condition that we publish.
	ConditionPrefix = "podberth: "
)

// conditionActivities reads the conditions of other writers. Ours are output, and never read back.
func conditionActivities(node *snapshot.Node) []Activity {
	for _, known := range []struct {
		condition string
		state     State
	}{
		{ConditionShuttingDown, ShuttingDown}, {ConditionDraining, Draining}, {ConditionDrained, Drained},
		{ConditionInProgress, Cordoned}, {ConditionPlanned, Planned},
	} {
		condition := node.Conditions.Get(known.condition)
		if !condition.IsTrue() || strings.HasPrefix(condition.Message, ConditionPrefix) {
			continue
		}
		actor := "unknown"
		if strings.HasPrefix(condition.Reason, "Kubectl") {
			actor = "kubectl"
		}
		return []Activity{{Actor: actor, State: known.state, Since: condition.Since, Marker: "condition " + known.condition + " (" + condition.Reason + ")"}}
	}
	return nil
}

// bareCordon names whoever set a cordon that no other mark explains, by its field manager.
func (c *Cluster) bareCordon(node *snapshot.Node) Activity {
	activity := Activity{State: Cordoned, Since: cordonTime(node), Marker: "cordon", Unattended: true}
	activity.Actor = drainers.CordonedBy(node)
	for _, event := range c.snap.EventsAbout(node.Ref) {
		if event.Reason == "NodeNotSchedulable" && cordonTime(node).IsZero() {
			activity.Since = event.Last
		}
	}
	// kubectl drain leaves no mark but the cordon, so the pods must tell.
	for _, pod := range c.snap.PodsOn(node.Name) {
		if MustLeave(pod) && pod.IsDeleting() && pod.Conditions.Get(string(corev1.DisruptionTarget)).Reason == "EvictionByEvictionAPI" {
			activity.State, activity.Marker = Draining, "cordon, with evicted pods"
		}
	}
	return activity
}

func cordonTime(node *snapshot.Node) time.Time {
	if !node.Unschedulable {
		return time.Time{}
	}
	return cmp.Or(CordonTaintedAt(node), node.CordonedAt)
}
