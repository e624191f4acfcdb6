package reconcile

import (
	"context"
	"slices"
	"time"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// StopLimit is how long a drain that ends waits for its rollbacks. A release finishes what is left.
const StopLimit = 10 * time.Second

// task is one step on one node, as a review left it.
type task struct {
	*cluster.View
	role     plan.Role
	engine   *engine
	evidence cluster.Evidence
	node     *state.Node
	all      *allNodes
	memory   *memory
}

// allNodes are the nodes as one review found them. Tasks share them, and never change them.
type allNodes struct {
	facts []*snapshot.Node
	// draining names the nodes whose turn has come.
	draining map[string]bool
}

// memory is what one node's steps pass on while we hold its claim. Losing it only costs a request or a wait.
type memory struct {
	// removals are by pod UID.
	removals map[string]*removal
	room     *roomWatch
	// withdrawing is when the present withdrawal began, and reported when progress was last written.
	withdrawing, reported time.Time
	// rollingBack are the pods whose rollback waited in the last step.
	rollingBack []store.Target
	// isSwept means that the requests of an earlier controller are deleted.
	isSwept bool
	// awaited says which volumes or nominated pods an empty node waited for when it was last checked.
	awaited string
	checked time.Time
	// cordoned is when we first saw the present cordon. It outlasts the claim.
	cordoned time.Time
}

func (t *task) run(ctx context.Context, remembered *memory) (version string, err error) {
	if t.IsBehind(t.node.UID, t.node.ResourceVersion) {
		return t.node.ResourceVersion, nil // The node was reviewed before the last step's write, which brings another.
	}
	if !t.node.IsClaimedBy(t.role.Self) || remembered.removals == nil {
		*remembered = memory{removals: map[string]*removal{}, room: &roomWatch{}, cordoned: remembered.cordoned}
	}
	if !t.node.Unschedulable {
		remembered.cordoned = time.Time{}
	} else if remembered.cordoned.IsZero() {
		remembered.cordoned = t.Clock.Now()
	}
	t.memory = remembered
	err = t.step(ctx)
	return t.node.ResourceVersion, err
}

// step saves what the review decided for the node, and then works on it unless another process does.
func (t *task) step(ctx context.Context) error {
	n, now := t.node, t.Clock.Now()
	if n.Unreadable != nil {
		return n.Unreadable
	} else if err := t.requeue(ctx); err != nil {
		return err
	}
	hasStarted := t.role.Start(n, now)
	t.role.Await(n, now)
	if t.role.IsClaimedByAnother(n) {
		return t.Commit(ctx, n)
	} else if err := t.dropCommandsHolds(ctx); err != nil {
		return err
	}
	t.role.GiveWay(n, now)
	if t.role.HasWork(n) {
		n.TakeClaim(t.role.Self, t.Clock.Now())
		// No pod goes until the watch shows this turn, and with it every turn and cordon that came before.
		// Otherwise two
		// nodes that start together would each count on the other's replica.
		if err := t.Commit(ctx, n); err != nil || hasStarted {
			return err
		} else if err := t.work(ctx); err != nil {
			return err
		}
	}
	// A command that may not read the Lease cannot know that a controller's claim has ended.
	mayBeControllers := n.Claim != nil && n.Claim.Controller && !n.IsClaimedBy(t.role.Self) &&
		n.Record.Any(func(h *state.Hold) bool { return h.IsControllers() && h.IsActive() })
	if !t.role.HasWork(n) && !mayBeControllers {
		n.Claim = nil
	}
	return t.Commit(ctx, n)
}

// requeue gives a drained node another turn when a pod has landed on it since.
func (t *task) requeue(ctx context.Context) error {
	for _, hold := range t.node.Record.All() {
		if hold.Phase != api.PhaseDrained || !t.role.MayDrive(t.node, hold) {
			continue
		}
		pods, err := t.PodsOn(ctx, t.node.Name)
		if err != nil {
			return err
		}
		// An orphaned DaemonSet pod is the garbage collector's, and not worth a read for each drained node.
		sorted, err := plan.Sort(pods, hold, nil, t.Clock.Now())
		if err != nil {
			return err
		} else if len(sorted.Leaving) > 0 {
			state.SetPhase(hold, api.PhaseQueued, t.Clock.Now())
		} else {
			hold.Pods, hold.Surveyed = sorted.Outcome().MostSevere(), true
		}
	}
	return nil
}

// dropCommandsHolds lets the controller clear away a command's hold that was released, as by kubectl uncordon, once
// no pod has anything to roll back.
func (t *task) dropCommandsHolds(ctx context.Context) error {
	isEnded := func(h *state.Hold) bool { return h.IsReleased() && !h.IsControllers() }
	if t.role.Mode != plan.Controlling || !t.node.Record.Any(isEnded) {
		return nil
	}
	pods, err := t.PodsOn(ctx, t.node.Name)
	t.node.Record.Remove(func(h *state.Hold) bool {
		return err == nil && isEnded(h) && !slices.ContainsFunc(pods, func(p *plan.Pod) bool {
			return p.Annotations[record.Key] != "" && !p.IsDeleting() && h.HasTaken(p.UID)
		})
	})
	return err
}

// work asks the leading drain's pods to go, withdraws every other request, and only then ends what is over.
func (t *task) work(ctx context.Context) (err error) {
	n, work := t.node, plan.Work{MayReport: t.Clock.Since(t.memory.reported) >= time.Second}
	// What another process's drain has begun stays, and so does ours while its plan cannot be checked.
	isWanted := func(uid string) bool {
		return n.Record.Any(func(h *state.Hold) bool {
			return h.IsRunning() && (h.IsControllers() || t.role.Mode != plan.Controlling) && h.HasTaken(uid)
		})
	}
	if hold := t.role.Leading(n); hold != nil {
		var requested map[string]bool
		work.Lead = hold.Name
		if work.Outcome, requested, err = t.drain(ctx, hold); err != nil {
			return err
		}
		isWanted = func(uid string) bool { return requested[uid] && work.Outcome.End == "" }
	}
	isEnding := work.Outcome.End == api.PhaseStopped || n.Record.Any(func(h *state.Hold) bool {
		return h.IsReleased() || h.Stopping || h.IsActive() && h.Plan.Stage != api.StageDrain
	})
	if work.Waiting, err = t.withdraw(ctx, isWanted, isEnding); err != nil {
		return err
	} else if work.Waiting == "" {
		t.memory.withdrawing = time.Time{}
	} else if t.memory.withdrawing.IsZero() {
		t.memory.withdrawing = t.Clock.Now()
	}
	work.MayStop = work.Waiting == "" || t.hasWaitedLongEnough()
	if t.role.Conclude(n, work, t.Clock.Now()) {
		t.memory.reported = t.Clock.Now()
	}
	return nil
}

func (t *task) hasWaitedLongEnough() bool {
	return !t.memory.withdrawing.IsZero() && t.Clock.Since(t.memory.withdrawing) > StopLimit
}
