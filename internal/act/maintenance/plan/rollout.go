package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/text"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/state"
)

// Rollout is one maintenance's nodes, in their order.
type Rollout struct {
	Name    string
	Plan    api.Plan
	Members []*Member
	now     time.Time
}

// Member is one node's place in a rollout.
type Member struct {
	Status api.NodeStatus
	// Node is nil once it is gone. Hold is the one to write, and is nil where the node has none.
	Node *state.Node
	Hold *state.Hold
	// isNewTurn marks a hold that is active although the rollout has not counted it so yet.
	// Its node may have forged that.
	isNewTurn bool
}

// OfResource copies a NodeMaintenance's plan into its nodes' holds. From there on, a maintenance is the same with
// and without a resource.
func OfResource(resource *api.NodeMaintenance, byUID map[types.UID]*state.Node, now time.Time) *Rollout {
	r := &Rollout{Name: resource.Name, Plan: resource.Spec.Plan, now: now}
	r.Plan.Paused = r.Plan.Paused || state.Validate(&resource.Spec) != nil
	for place, previous := range resource.Status.Nodes {
		m := &Member{Status: previous, Node: byUID[previous.UID]}
		if m.Node != nil && previous.Phase != api.PhaseReleased {
			wanted := state.HoldOf(resource, place)
			wanted.Plan = r.Plan
			m.Status = project(m.Node, previous, wanted, now)
		}
		switch {
		case m.Status.Phase == api.PhaseReleased:
		case m.Status.Phase == api.PhasePending && m.Node != nil:
			m.Hold = m.Node.Record.Hold(r.Name)
		default:
			m = r.memberOf(m.Status, m.Node)
		}
		r.add(m, previous.Phase)
	}
	return r
}

// project writes a plan into a node's hold. The status that it returns is Pending until the node has stored it.
func project(n *state.Node, previous api.NodeStatus, wanted state.Hold, now time.Time) api.NodeStatus {
	pending := api.NodeStatus{
		Name: previous.Name, UID: previous.UID, Phase: api.PhasePending, Since: previous.Since,
		Displaced: previous.Displaced,
	}
	stored := n.Stored.Hold(wanted.Name)
	switch {
	case n.Unreadable != nil:
		pending.Message = n.Unreadable.Error()
		return pending
	case stored != nil && stored.ResourceUID != "" && stored.ResourceUID != wanted.ResourceUID:
		return pending // The hold of a deleted resource of the same name must go first.
	case stored == nil && previous.Phase == api.PhaseDrained && !n.Unschedulable:
		return previous // Record and cordon are both gone after the work was done, which is a release.
	}
	n.Enrol(wanted, now)
	n.Review.Ordered = append(n.Review.Ordered, wanted.Name)
	switch {
	case stored == nil || stored.Plan.Attempt != wanted.Plan.Attempt:
		return pending
	case stored.IsReleased():
		previous.Phase, previous.Message, previous.PodsLeft, previous.Pods = api.PhaseReleased, "", nil, nil
		return previous
	}
	return statusOf(n, stored)
}

// OfRecords returns a maintenance that lives only in its nodes' records: a command's drain, or the guard's.
// previous are the statuses that the last review left.
func (role Role) OfRecords(
	name string, plan api.Plan, nodes []*state.Node, previous []api.NodeStatus, now time.Time,
) *Rollout {
	r := &Rollout{Name: name, Plan: plan, now: now}
	var held []*state.Node
	byUID := ByUID(nodes)
	for _, n := range nodes {
		hold := n.Stored.Hold(name)
		if hold == nil || hold.ResourceUID != "" || role.Mode == Draining && role.Order.IndexOf(n) < 0 {
			continue
		}
		if role.Mode == Draining && role.AnswersFor(n, hold) {
			n.Review.Ordered = append(n.Review.Ordered, name)
		}
		if n.IsOrdered(hold) || n.Review.IsClaimedByCommand || !hold.IsUnfinished() {
			held = append(held, n)
		}
	}
	slices.SortStableFunc(held, func(a, b *state.Node) int {
		return cmp.Compare(role.Order.IndexOf(a), role.Order.IndexOf(b))
	})
	for _, n := range held {
		last := StatusIn(previous, n)
		r.add(r.memberOf(last, n), last.Phase)
	}
	for _, last := range previous {
		if n := byUID[last.UID]; len(last.Displaced) > 0 && (n == nil || n.Stored.Hold(name) == nil) {
			r.add(r.memberOf(last, n), last.Phase)
		}
	}
	return r
}

// add takes the phase that the rollout last had for the node.
func (r *Rollout) add(m *Member, last api.Phase) {
	m.isNewTurn = m.Hold != nil && m.Node.IsOrdered(m.Hold) && m.Hold.IsActive() && !last.IsActive()
	r.Members = append(r.Members, m)
}

// memberOf reads a node's status from its stored hold. A node that has left keeps its displaced workloads.
func (r *Rollout) memberOf(previous api.NodeStatus, n *state.Node) *Member {
	m := &Member{Status: *previous.DeepCopy(), Node: n}
	leave := func(phase api.Phase) {
		if previous.Phase != phase {
			m.Status = api.NodeStatus{
				Name: previous.Name, UID: previous.UID, Phase: phase, Displaced: m.Status.Displaced,
			}
			m.Status.Since = metav1.NewTime(state.Seconds(r.now))
		}
	}
	var stored *state.Hold
	if n != nil {
		m.Hold, stored = n.Record.Hold(r.Name), n.Stored.Hold(r.Name)
	}
	switch {
	case n == nil && previous.Phase != api.PhaseReleased:
		leave(api.PhaseGone)
	case previous.Phase == api.PhasePending && stored == nil:
	case stored == nil, stored.IsReleased():
		leave(api.PhaseReleased)
	default:
		m.Status = statusOf(n, stored)
	}
	return m
}

func statusOf(n *state.Node, hold *state.Hold) api.NodeStatus {
	return api.NodeStatus{
		Name: n.Name, UID: types.UID(n.UID), Phase: hold.Phase, Since: metav1.NewTime(hold.Since),
		Message:  hold.Message,
		PodsLeft: hold.PodsLeft, Pods: hold.Pods, Displaced: hold.Displaced,
	}
}

// StatusIn returns a node's entry among some statuses. Where it has none, the phase is empty.
func StatusIn(statuses []api.NodeStatus, n *state.Node) api.NodeStatus {
	if i := slices.IndexFunc(statuses, func(s api.NodeStatus) bool { return string(s.UID) == n.UID }); i >= 0 {
		return statuses[i]
	}
	return api.NodeStatus{Name: n.Name, UID: types.UID(n.UID)}
}

// Statuses returns the status of each member.
func (r *Rollout) Statuses() []api.NodeStatus {
	statuses := make([]api.NodeStatus, len(r.Members))
	for i, m := range r.Members {
		statuses[i] = m.Status
	}
	return statuses
}

// places is how many more nodes may start, and why no more.
type places struct {
	free int
	// cordoned names the nodes that count against maxUnavailable.
	cordoned   []string
	waitingFor string
	// overdue is why the queued nodes stop at their timeout, or empty.
	overdue string
}

// Advance gives the free places to the first of the queued nodes, and says what the rest wait for. unsettled names a
// workload that a member displaced and that is not Ready again, or returns "".
//
// It needs no lock: every process picks the same nodes, and one with an old view picks nodes that have started already.
func (r *Rollout) Advance(unsettled func(*Member) (string, error)) (waitingFor string, err error) {
	var queued, newTurns []*Member
	isEnrolling := false
	for _, m := range r.Members {
		isEnrolling = isEnrolling || m.Status.Phase == api.PhasePending
		if m.isNewTurn {
			newTurns = append(newTurns, m)
		} else if m.Status.Phase == api.PhaseQueued && m.Hold != nil && m.Hold.Phase == api.PhaseQueued {
			queued = append(queued, m)
		}
	}
	if len(queued)+len(newTurns) == 0 && !isEnrolling {
		unsettled = func(*Member) (string, error) { return "", nil } // Nothing waits for the answer.
	}
	open, err := r.countPlaces(unsettled)
	for _, m := range newTurns {
		open.free--
		if err != nil {
			// A turn that could not be checked removes no pod.
			m.Node.Review.Ordered = slices.DeleteFunc(m.Node.Review.Ordered, func(name string) bool {
				return name == r.Name
			})
		} else if open.free < 0 {
			state.SetPhase(m.Hold, api.PhaseQueued, r.now)
			if m.Status.Phase.IsActive() {
				m.Status = statusOf(m.Node, m.Hold)
			}
		}
	}
	// No node starts until all are enrolled, which for cordonFirst means cordoned.
	if err != nil || r.Plan.Paused || isEnrolling {
		return "", err
	}
	return r.givePlaces(queued, open), nil
}

func (r *Rollout) countPlaces(unsettled func(*Member) (string, error)) (places, error) {
	open, continues := places{free: max(1, int(r.Plan.MaxParallel))}, r.Plan.FailurePolicy == api.FailureContinue
	for _, m := range r.Members {
		if r.isUnavailable(m) {
			open.cordoned = append(open.cordoned, m.Status.Name)
		}
		switch {
		case m.isNewTurn:
		case m.Status.Phase.IsActive():
			open.free--
		case m.Status.Phase == api.PhaseStopped && !continues:
			open.free--
			open.waitingFor = "the drain of node " + m.Status.Name +
				" has stopped: change the spec to try again, or release the node"
		case len(m.Status.Displaced) > 0 && m.Status.Phase != api.PhaseQueued:
			workload, err := unsettled(m)
			if err != nil {
				return open, err
			}
			if workload == "" {
				m.settle()
				continue
			}
			open.free--
			workload += ", evicted from " + m.Status.Name
			open.waitingFor = "waiting for " + workload + ", to be Ready again"
			if continues && r.Plan.SettleTimeoutSeconds == nil && IsPast(r.Plan, m.Status.Since.Time, r.now) {
				open.overdue = fmt.Sprintf("%s, was not Ready again within %s", workload, r.Plan.Drain.Timeout.Duration)
			}
		}
	}
	return open, nil
}

// isUnavailable reports a node that is cordoned and not yet released. A release counts until it has been carried out.
func (r *Rollout) isUnavailable(m *Member) bool {
	if m.Node == nil {
		return false
	}
	stored := m.Node.Stored.Hold(r.Name)
	return stored != nil && (stored.WantsCordon() || stored.IsReleased() && m.Node.Unschedulable)
}

// givePlaces returns what the first node that gets none waits for.
func (r *Rollout) givePlaces(queued []*Member, open places) (waitingFor string) {
	// A node whose start may still be under way keeps its place, even if an earlier node has been queued again since.
	isPromised := func(m *Member) bool { return slices.Contains(m.Node.Review.Promised, r.Name) }
	slices.SortStableFunc(queued, func(a, b *Member) int { return state.TrueFirst(isPromised(a), isPromised(b)) })
	cordons, isSaid := len(open.cordoned), false
	for _, m := range queued {
		isCapped := r.Plan.MaxUnavailable > 0 && cordons >= int(r.Plan.MaxUnavailable) && !r.isUnavailable(m)
		switch {
		case open.free > 0 && !isCapped:
			m.Node.Review.MayStart = append(m.Node.Review.MayStart, r.Name)
			if open.free--; !r.isUnavailable(m) {
				cordons++
			}
		case open.overdue != "" && isOverdue(m.Hold, r.now):
			state.SetPhase(m.Hold, api.PhaseStopped, r.now)
			m.Hold.Message = open.overdue
		case !isSaid:
			if isCapped && open.free > 0 && len(open.cordoned) > 0 {
				open.waitingFor = fmt.Sprintf("waiting for the release of %s, since at most %s may be unavailable",
					text.List(open.cordoned, 3), text.Count(int(r.Plan.MaxUnavailable), "node"))
			}
			m.Hold.Message, isSaid = open.waitingFor, true
		}
	}
	return open.waitingFor
}

func (m *Member) settle() {
	if m.Hold != nil && !m.Hold.IsReleased() {
		m.Hold.Displaced = nil
	} else {
		m.Status.Displaced = nil
	}
}
