package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/text"
)

// ListedPods and MessageLimit bound the size of a node's record.
const (
	ListedPods   = 30
	MessageLimit = 500
)

// IsPast reports that a plan's timeout has run out. Stored times are cut to the second, so one is added.
func IsPast(plan api.Plan, start, now time.Time) bool {
	timeout := plan.Drain.Timeout
	return timeout != nil && timeout.Duration > 0 && !plan.Paused && now.Sub(start) >= timeout.Duration+time.Second
}

// isOverdue counts from the node's turn, or from a later change of plan.
func isOverdue(hold *state.Hold, now time.Time) bool {
	return IsPast(hold.Plan, hold.Changed, now) && IsPast(hold.Plan, hold.Turn, now)
}

// Start begins the turn of a node that has been given a place, and reports whether it did.
func (r Role) Start(n *state.Node, now time.Time) (started bool) {
	for _, name := range n.Review.MayStart {
		hold := n.Record.Hold(name)
		if hold == nil || hold.Phase != api.PhaseQueued || hold.Plan.Paused || !r.MayDrive(n, hold) {
			continue
		}
		phase := api.PhaseDraining
		if hold.Plan.Drain.WaitForCapacity && !hold.Surveyed {
			phase = api.PhaseWaitingForCapacity
		}
		state.SetPhase(hold, phase, now)
		hold.Turn, started = state.Seconds(now), true
	}
	return started
}

// Await keeps a command's drain from looking abandoned between two nodes, where it has no claim. Only the next node
// in the queue has a message, so only that one is written.
func (r Role) Await(n *state.Node, now time.Time) {
	if own := r.Own(n); own != nil && own.Phase == api.PhaseQueued && own.Message != "" && r.MayDrive(n, own) {
		state.Await(own, now)
	}
}

// GiveWay makes a command's drain wait for a maintenance that goes first.
func (r Role) GiveWay(n *state.Node, now time.Time) {
	if first, own := r.goesFirst(n), r.Own(n); first != nil && own.IsActive() && r.MayDrive(n, own) {
		waitBehind(own, first.Name, now)
	}
}

func waitBehind(hold *state.Hold, first string, now time.Time) {
	if isOverdue(hold, now) {
		state.SetPhase(hold, api.PhaseStopped, now)
		hold.Message = "timed out while waiting for maintenance " + first
	} else {
		hold.Message, hold.Pods = "maintenance "+first+" drains this node first", nil
	}
}

// Outcome is where one node's drain stands after a step.
type Outcome struct {
	// End is Drained or Stopped once the drain is over.
	End     api.Phase
	Message string
	// Left counts the pods that are not Staying, and refused those of them that are Refused.
	Left, refused int32
	Pods          []api.PodStatus
}

// Add notes where one pod stands.
func (o *Outcome) Add(p *Pod, podState api.PodState, message string) {
	o.Pods = append(o.Pods, p.Status(podState, text.Shorten(message, MessageLimit)))
	if podState != api.PodStaying {
		o.Left++
	}
	if podState == api.PodRefused {
		o.refused++
	}
}

// Judge words the outcome of a node's action, and stops a drain that has timed out or that kubectl would give up.
func (o *Outcome) Judge(action NodeAction, hold *state.Hold, now time.Time) {
	givesUp, left := hold.Plan.FailurePolicy == api.FailureContinue, text.Count(int(o.Left), "pod")
	switch stuck := state.FirstStuck(o.Pods); {
	case action == RefuseNode:
		o.Message = text.Count(int(o.refused), "pod") + " cannot be deleted with these options, so nothing was evicted"
		if givesUp {
			o.End = api.PhaseStopped
		}
	case action == FinishNode && o.Message == "":
		now = now.Add(-2 * cordonSettling) // A short timeout lets the cordon of an empty node settle.
	case action != EvictPods:
	case givesUp && o.Left == o.refused:
		o.End, o.Message = api.PhaseStopped, left+" could not be removed"
	case stuck != nil:
		o.Message = fmt.Sprintf("%s left, of which %s/%s is %s", left, stuck.Namespace, stuck.Name, stuck.State)
	}
	if o.End == "" && isOverdue(hold, now) {
		o.End = api.PhaseStopped
		o.Message = fmt.Sprintf("timed out after %s: %s", hold.Plan.Drain.Timeout.Duration,
			cmp.Or(o.Message, left+" left"))
	}
}

var mostSevereFirst = []api.PodState{
	api.PodRefused, api.PodHeld, api.PodBlocked, api.PodSurging, api.PodStaying, api.PodEvicting, api.PodTerminating,
	api.PodWaiting,
}

// MostSevere returns the pods that a node's record lists.
func (o Outcome) MostSevere() []api.PodStatus {
	slices.SortStableFunc(o.Pods, func(a, b api.PodStatus) int {
		return slices.Index(mostSevereFirst, a.State) - slices.Index(mostSevereFirst, b.State)
	})
	return o.Pods[:min(len(o.Pods), ListedPods)]
}

// Work is what one step did on a node.
type Work struct {
	// Lead names the drain that had the Outcome. It is empty if none ran.
	Lead    string
	Outcome Outcome
	// Waiting is what the withdrawal of all other requests still waits for.
	Waiting string
	// MayStop means that the withdrawal is done, or has been waited for long enough.
	MayStop bool
	// MayReport allows a write for mere progress. Every watcher of nodes hears of it, so it is rationed.
	MayReport bool
}

// Conclude makes the phase changes that follow from a step's work, and reports whether it noted new progress.
// A hold ends only after its requests are withdrawn.
func (r Role) Conclude(n *state.Node, work Work, now time.Time) (reported bool) {
	hasTurn := r.HasTurn(n)
	for _, hold := range n.Record.All() {
		switch {
		case r.MayUndo(hold):
			hold.Message = work.Waiting
		case !hold.IsActive() || !hasTurn:
		case work.Lead != "" && hold.Name == work.Lead:
			reported = concludeLead(hold, work, now)
		case work.Lead != "" && hold.IsRunning():
			waitBehind(hold, work.Lead, now)
		case r.MayDrive(n, hold):
			concludeIdle(hold, work, now)
		}
	}
	n.Record.Remove(func(h *state.Hold) bool {
		return r.MayUndo(h) && work.Waiting == "" && !slices.Contains(n.Review.Unacknowledged, h.Name)
	})
	return reported
}

func concludeLead(hold *state.Hold, work Work, now time.Time) (reported bool) {
	outcome := &work.Outcome
	switch {
	case outcome.End != "" && work.MayStop:
		state.SetPhase(hold, outcome.End, now)
	case outcome.End == api.PhaseStopped:
		hold.Stopping = true
	case !work.MayReport:
		return false
	}
	pods := outcome.MostSevere()
	isSame := hold.PodsLeft != nil && *hold.PodsLeft == outcome.Left && hold.Message == outcome.Message &&
		slices.Equal(hold.Pods, pods)
	hold.PodsLeft, hold.Pods, hold.Message = &outcome.Left, pods, outcome.Message
	return !isSame
}

// concludeIdle is for an active hold that removes no pods: it has given up, has another stage now, or is paused.
func concludeIdle(hold *state.Hold, work Work, now time.Time) {
	switch {
	case hold.Stopping && work.MayStop:
		// Unlike SetPhase, this keeps the reason and the pods that the drain gave up on.
		hold.Phase, hold.Since, hold.Stopping = api.PhaseStopped, state.Seconds(now), false
	case hold.Stopping:
	case hold.Plan.Stage != api.StageDrain && work.MayStop:
		state.SetPhase(hold, state.RestingPhase(hold.Plan), now)
	default:
		hold.Message, hold.Pods = cmp.Or(work.Waiting, "paused"), nil
	}
}
