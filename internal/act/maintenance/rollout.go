package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

// member is one node's place in a maintenance.
type member struct {
	status api.NodeStatus
	// node is nil once it is gone. hold is the one to write, and is nil where the node has none.
	node *node
	hold *disruption.Hold
	// isNewTurn marks a hold that is active although the maintenance has not counted it so yet. Its node may have forged that.
	isNewTurn bool
}

// noteTurn takes the phase that the maintenance last had for the node.
func (m *member) noteTurn(last api.Phase) {
	m.isNewTurn = m.hold != nil && m.node.isOrdered(m.hold) && isActive(m.hold) && !last.IsActive()
}

// memberOf reads a node's status from its stored hold. A node that has left keeps the displaced workloads that it last had.
func memberOf(previous api.NodeStatus, n *node, name string, now time.Time) member {
	m := member{status: *previous.DeepCopy(), node: n}
	leave := func(phase api.Phase) {
		if m.status.Phase != phase {
			m.status = api.NodeStatus{Name: previous.Name, UID: previous.UID, Phase: phase, Since: metav1.NewTime(now), Displaced: m.status.Displaced}
		}
	}
	var stored *disruption.Hold
	if n != nil {
		m.hold, stored = n.record.Hold(name), n.stored.Hold(name)
	}
	switch {
	case n == nil && previous.Phase != api.PhaseReleased:
		leave(api.PhaseGone)
	case previous.Phase == api.PhasePending && stored == nil:
	case stored == nil, isReleased(stored):
		leave(api.PhaseReleased)
	default:
		m.status = statusOf(n, stored)
	}
	return m
}

func statusOf(n *node, hold *disruption.Hold) api.NodeStatus {
	return api.NodeStatus{
		Name: n.Name, UID: types.UID(n.UID), Phase: hold.Phase, Since: metav1.NewTime(hold.Since), Message: hold.Message,
		PodsLeft: hold.PodsLeft, Pods: hold.Pods, Displaced: hold.Displaced,
	}
}

// reviewRecords advances this actor's own maintenance that lives only in its nodes' records: a command's drain, or the guard's.
func (r *reconciler) reviewRecords(ctx context.Context, nodes []*node) error {
	name, plan := r.order.Name, r.order.Plan
	if r.guard != nil {
		name, plan = guardHold, r.guard.plan()
	}
	var held []*node
	byUID := map[types.UID]*node{}
	for _, n := range nodes {
		byUID[types.UID(n.UID)] = n
		hold := n.stored.Hold(name)
		if hold == nil || hold.ResourceUID != "" || r.guard == nil && r.order.indexOf(n) < 0 {
			continue
		}
		if r.guard == nil && r.answersFor(n, hold) {
			n.ordered = append(n.ordered, name)
		}
		if n.isOrdered(hold) || r.actor.isRivals(n.claim) || !hold.IsUnfinished() {
			held = append(held, n)
		}
	}
	slices.SortStableFunc(held, func(a, b *node) int { return cmp.Compare(r.order.indexOf(a), r.order.indexOf(b)) })
	var members []member
	for _, n := range held {
		previous := previousOf(r.statuses, n)
		m := memberOf(previous, n, name, r.now())
		m.noteTurn(previous.Phase)
		members = append(members, m)
	}
	for _, previous := range r.statuses {
		if n := byUID[previous.UID]; len(previous.Displaced) > 0 && (n == nil || n.stored.Hold(name) == nil) {
			members = append(members, memberOf(previous, n, name, r.now()))
		}
	}
	_, err := r.advance(ctx, name, plan, members)
	if err == nil {
		r.statuses = statusesOf(members)
	}
	return err
}

func previousOf(statuses []api.NodeStatus, n *node) api.NodeStatus {
	if i := slices.IndexFunc(statuses, func(s api.NodeStatus) bool { return string(s.UID) == n.UID }); i >= 0 {
		return statuses[i]
	}
	return api.NodeStatus{Name: n.Name, UID: types.UID(n.UID)}
}

func statusesOf(members []member) []api.NodeStatus {
	statuses := make([]api.NodeStatus, len(members))
	for i, m := range members {
		statuses[i] = m.status
	}
	return statuses
}

// advance gives the free places of a maintenance to the first of its queued nodes, and says what the rest wait for.
// It takes no lock: every actor picks the same nodes, and one with an old view picks only nodes that have started already.
func (r *reconciler) advance(ctx context.Context, name string, plan api.Plan, members []member) (waitingFor string, err error) {
	var queued []member
	var newTurns []*member
	isEnrolling := false
	for i, m := range members {
		isEnrolling = isEnrolling || m.status.Phase == api.PhasePending
		if m.isNewTurn {
			newTurns = append(newTurns, &members[i])
		}
		if m.status.Phase == api.PhaseQueued && m.hold != nil && m.hold.Phase == api.PhaseQueued {
			queued = append(queued, m)
		}
	}
	free, overdue := max(1, int(plan.MaxParallel)), ""
	for i := range members {
		m := &members[i]
		switch {
		case m.isNewTurn:
		case m.status.Phase.IsActive():
			free--
		case m.status.Phase == api.PhaseStopped && plan.FailurePolicy != api.FailureContinue:
			free--
			waitingFor = "node " + m.status.Name + " has stopped: change the spec to try it again, or release it"
		case len(m.status.Displaced) > 0 && m.status.Phase != api.PhaseQueued:
			why := ""
			if len(queued)+len(newTurns) > 0 || isEnrolling {
				if why, err = r.unsettled(ctx, plan, m); err != nil {
					for _, m := range newTurns {
						m.node.ordered = slices.DeleteFunc(m.node.ordered, func(ordered string) bool { return ordered == name })
					}
					return "", err
				}
			}
			if why == "" {
				m.settle()
				continue
			}
			free--
			waitingFor = fmt.Sprintf("waiting for %s, displaced from %s, to be Ready again", why, m.status.Name)
			if plan.FailurePolicy == api.FailureContinue && plan.SettleTimeoutSeconds == nil && isPast(plan, m.status.Since.Time, r.clock.Now()) {
				overdue = fmt.Sprintf("%s, displaced from %s, was not Ready again within %s", why, m.status.Name, plan.Drain.Timeout.Duration)
			}
		}
	}
	for _, m := range newTurns {
		if free--; free < 0 {
			setPhase(m.hold, api.PhaseQueued, r.now())
			if m.status.Phase.IsActive() {
				m.status = statusOf(m.node, m.hold)
			}
		}
	}
	if plan.Paused || isEnrolling {
		return "", nil
	}
	for i, m := range queued {
		switch {
		case i < free:
			m.node.mayStart = append(m.node.mayStart, name)
		case overdue != "" && r.isOverdue(m.hold):
			setPhase(m.hold, api.PhaseStopped, r.now())
			m.hold.Message = overdue
		case i == max(free, 0):
			m.hold.Message = waitingFor
		}
	}
	return waitingFor, nil
}

func (m *member) settle() {
	if m.hold != nil && !isReleased(m.hold) {
		m.hold.Displaced = nil
	} else {
		m.status.Displaced = nil
	}
}

// isPast reports that a plan's timeout has run out. Stored times are cut to the second, so one is added.
func isPast(plan api.Plan, start, now time.Time) bool {
	timeout := plan.Drain.Timeout
	return timeout != nil && timeout.Duration > 0 && !plan.Paused && now.Sub(start) >= timeout.Duration+time.Second
}

// isOverdue counts from the node's turn, or from a later change of plan.
func (r *reconciler) isOverdue(hold *disruption.Hold) bool {
	start := hold.Changed
	if hold.Turn.After(start) {
		start = hold.Turn
	}
	return isPast(hold.Plan, start, r.clock.Now())
}
