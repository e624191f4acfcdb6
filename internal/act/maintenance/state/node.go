// Package state is what podberth stores on a Node and in a NodeMaintenance, and the writes that follow from it.
// It is pure.
package state

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// The maintenances that podberth begins by itself.
const (
	GuardHold    = string(disruption.FromGuard)
	FirstAidHold = "first-aid"
)

// IsReserved reports a name that podberth gives to a maintenance of its own.
func IsReserved(name string) bool { return name == GuardHold || name == FirstAidHold }

// Hold is one maintenance's entry in a node's record.
type Hold = disruption.Hold

// Node is a node as it was read, with the state that it should have next.
type Node struct {
	*snapshot.Node
	// Stored is the record as it was read, and Record is the one to write.
	Stored, Record disruption.Record
	// Unreadable is an UnreadableError, or nil.
	Unreadable error
	Claim      *disruption.Claim
	Shutdown   *disruption.ShutdownRecord
	Dismissal  *disruption.Dismissal
	// LiftedTaint, unless nil, replaces the taint of a node without IP addresses.
	LiftedTaint *disruption.AddressTaint
	// Events are sent once the change that they describe is saved.
	Events []Event
	Review Review
}

// Review is what an actor has found out about a node from outside its record. It outlasts a save.
type Review struct {
	// IsClaimedByCommand means that another command, which is still alive, has claimed the node.
	IsClaimedByCommand bool
	// IsShutdownProven means that the node's status confirms its shutdown record. Only someone who could
	// also announce a shutdown can write there.
	IsShutdownProven bool
	// Ordered names the holds whose plans were taken from their source. With TrustsOnlyOrders, no other hold
	// causes a cordon, a taint or a condition.
	Ordered          []string
	TrustsOnlyOrders bool
	// MayStart names the maintenances that have a free place for this node. Promised names those that had one
	// in an earlier review, whose write may still be under way.
	MayStart, Promised []string
	// Unacknowledged names the holds that must stay after their release until their NodeMaintenance has recorded it.
	// Otherwise it would take the node again.
	Unacknowledged []string
}

// UnreadableError is a record that we cannot read, and therefore never overwrite.
type UnreadableError struct{ error }

// Read decodes what is stored on a node.
func Read(fact *snapshot.Node) *Node {
	n := &Node{Node: fact}
	var err error
	if n.Stored, err = disruption.RecordOf(fact); err != nil {
		n.Unreadable = UnreadableError{err}
	}
	n.Record, _ = disruption.RecordOf(fact) // A second copy, to change.
	if claim, found := disruption.ClaimOf(fact); found {
		n.Claim = &claim
	}
	if shutdown, found := disruption.ShutdownRecordOf(fact); found {
		n.Shutdown, n.Review.IsShutdownProven = &shutdown,
			fact.Conditions.Get(disruption.ConditionShuttingDown).IsTrue()
	}
	if dismissal, found := disruption.DismissalOf(fact); found {
		n.Dismissal = &dismissal
	}
	return n
}

// ReadObject is Read for a node as the API server returns it.
func ReadObject(object *corev1.Node) *Node { return Read(extract.Node(object)) }

// IsMarked reports a node that carries anything of ours other than a dismissal, or is about to.
func (n *Node) IsMarked() bool {
	_, isTainted := n.Taint(disruption.QueuedTaint)
	annotation := n.Annotations.First(disruption.RecordAnnotation, disruption.ClaimAnnotation,
		disruption.ShutdownAnnotation)
	return isTainted || annotation != "" || len(n.Record.Holds) > 0 || n.Shutdown != nil ||
		slices.ContainsFunc(n.Conditions, isOurs)
}

// IsOrdered reports a hold whose plan was taken from its source.
func (n *Node) IsOrdered(hold *Hold) bool { return slices.Contains(n.Review.Ordered, hold.Name) }

func (n *Node) trusts(hold *Hold) bool { return !n.Review.TrustsOnlyOrders || n.IsOrdered(hold) }

// SetPhase moves a hold to a phase, and clears the progress of the one before.
func SetPhase(hold *Hold, phase api.Phase, now time.Time) {
	if hold.Phase == phase {
		return
	}
	hold.KeepsCordon, hold.Stopping = phase == api.PhaseQueued && hold.WantsCordon(), false
	hold.Phase, hold.Since, hold.Message, hold.PodsLeft, hold.Pods = phase, Seconds(now), "", nil, nil
	hold.Awaited = time.Time{}
	if phase == api.PhasePlanned {
		hold.Surveyed = false
	}
}

// Seconds cuts a time to whole seconds in UTC, as the API stores it, so that a time read back equals the one written.
func Seconds(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

// RestingPhase is where a node waits under a plan, until its turn if it has one.
func RestingPhase(plan api.Plan) api.Phase {
	switch plan.Stage {
	case api.StagePlanned:
		return api.PhasePlanned
	case api.StageCordon:
		return api.PhaseCordoned
	default:
		return api.PhaseQueued
	}
}

// Enrol puts the node under a maintenance, or brings its hold up to date with a changed plan.
func (n *Node) Enrol(wanted Hold, now time.Time) {
	now = Seconds(now)
	if n.Record.Hold(wanted.Name) == nil {
		wanted.Began, wanted.Changed = now, now
		SetPhase(&wanted, api.PhasePlanned, now)
		n.Record.Holds = append(n.Record.Holds, wanted)
	}
	hold := n.Record.Hold(wanted.Name)
	hold.Source, hold.ResourceUID, hold.RunJobs = wanted.Source, wanted.ResourceUID, wanted.RunJobs
	hold.Order, hold.Size = wanted.Order, wanted.Size
	if Encode(hold.Plan) != Encode(wanted.Plan) {
		replan(hold, wanted.Plan, now)
	}
	// An active hold has requests to withdraw first, and a paused plan takes no new step.
	isDrainOver := hold.Plan.Stage == api.StageDrain &&
		(hold.Phase == api.PhaseDrained || hold.Phase == api.PhaseStopped)
	isPausedAtStart := hold.Plan.Paused && hold.Phase == api.PhasePlanned
	if !hold.IsActive() && !hold.IsReleased() && !isDrainOver && !isPausedAtStart {
		SetPhase(hold, RestingPhase(hold.Plan), now)
	}
}

func replan(hold *Hold, plan api.Plan, now time.Time) {
	isNewAttempt := hold.Plan.Attempt != plan.Attempt
	startsOver := hold.Phase == api.PhaseStopped ||
		isNewAttempt && (hold.Phase == api.PhaseDrained || hold.IsReleased())
	options := hold.Plan.Drain
	options.Timeout = plan.Drain.Timeout // Another timeout does not change what happens to the pods.
	if startsOver || Encode(options) != Encode(plan.Drain) {
		hold.Surveyed, hold.Returned = false, nil
	}
	if startsOver {
		SetPhase(hold, RestingPhase(plan), now)
	}
	hold.Plan, hold.Changed, hold.Stopping = plan, now, false
}

// SamePlan compares what two plans do, whatever their attempt, reason and timeout.
func SamePlan(a, b api.Plan) bool {
	a.Attempt, a.Reason, a.Drain.Timeout = b.Attempt, b.Reason, b.Drain.Timeout
	return Encode(a) == Encode(b)
}

// Encode returns the JSON of one of our own plain structs, which cannot fail.
func Encode[T any](value T) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

// ReviewCordon acts on a cordon that someone has lifted. In the middle of a drain that is being driven, the cordon
// comes back. Otherwise the node counts as released.
func (n *Node) ReviewCordon(isDriven func(*Hold) bool, now time.Time) {
	held := slices.DeleteFunc(n.Stored.All(), func(h *Hold) bool { return !h.WantsCordon() })
	if len(held) == 0 && !n.Stored.Cordoned || !disruption.WasUncordoned(n.Node, &n.Stored) {
		return
	}
	n.Record.Cordoned = false
	if i := slices.IndexFunc(held, func(h *Hold) bool { return h.IsUnfinished() && isDriven(h) }); i >= 0 {
		if !n.Unschedulable {
			n.Warn(cordonRestored,
				"The node was uncordoned during maintenance %s, so podberth cordoned it again. "+
					"To end the maintenance: %s", held[i].Name, n.releaseCommand(held[i]))
		}
		return
	}
	for _, hold := range held {
		if current := n.Record.Hold(hold.Name); current != nil {
			SetPhase(current, api.PhaseReleased, now)
		}
	}
}
