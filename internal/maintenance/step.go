package maintenance

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/disruption"
)

// stopLimit is how long a drain that ends waits for its rollbacks. A release finishes what is left.
const stopLimit = 10 * time.Second

// step saves what the pass decided for a node, and then works on it unless another command does.
func (r *reconciler) step(ctx context.Context, n *node, around *surroundings) error {
	if n.unreadable != nil {
		return n.unreadable
	}
	if r.actor.isRivals(n.claim) {
		return r.commit(ctx, n)
	}
	if r.mayEvict() {
		if err := r.requeue(ctx, n); err != nil {
			return err
		}
		r.start(n)
	}
	if r.hasWork(n) {
		r.actor.take(n)
		if err := r.commit(ctx, n); err != nil {
			return err
		}
		if err := r.workNode(ctx, n, around); err != nil {
			return err
		}
	}
	if !r.hasWork(n) {
		n.claim = nil
	}
	return r.commit(ctx, n)
}

func (r *reconciler) mayEvict() bool { return r.actor.self.Controller || r.drives != "" }

// mayEvictFrom confines a command to its own turn on a node. Outside it, it would carry on with a drain that someone has interrupted.
func (r *reconciler) mayEvictFrom(n *node) bool {
	own := n.record.Hold(r.drives)
	return r.actor.self.Controller || own != nil && isActive(own)
}

func (r *reconciler) hasWork(n *node) bool {
	return n.anyHold(isReleased) || r.mayEvictFrom(n) && n.anyHold(isActive)
}

// commit saves a node and publishes its conditions.
func (r *reconciler) commit(ctx context.Context, n *node) error {
	for _, write := range []func(context.Context, *node) error{r.save, r.publishIfAllowed} {
		version := n.ResourceVersion
		if err := write(ctx, n); apierrors.IsNotFound(err) {
			return apierrors.NewConflict(nodesResource, n.Name, err) // The watch is about to say that it is gone.
		} else if err != nil {
			return err
		}
		if n.ResourceVersion != version {
			r.wrote(n.UID, version)
		}
	}
	return nil
}

// publishIfAllowed lets a user with only kubectl drain's rights do without conditions.
func (r *reconciler) publishIfAllowed(ctx context.Context, n *node) error {
	if denied := r.conditionsDenied.Load(); denied != nil && r.clock.Since(*denied) < 5*time.Second {
		return nil
	}
	err := r.publish(ctx, n)
	if apierrors.IsForbidden(err) {
		if r.conditionsDenied.Swap(new(r.clock.Now())) == nil {
			logr.FromContextOrDiscard(ctx).Error(err, "Node conditions are not published")
		}
		return nil
	}
	return err
}

// start begins the turn of a node that has been given a place.
func (r *reconciler) start(n *node) {
	for _, name := range n.mayStart {
		hold := n.record.Hold(name)
		if hold == nil || hold.Phase != api.PhaseQueued || hold.Plan.Paused {
			continue
		}
		phase := api.PhaseDraining
		if hold.Plan.Drain.WaitForCapacity && !hold.Surveyed {
			phase = api.PhaseWaitingForCapacity
		}
		setPhase(hold, phase, r.now())
		hold.Turn = r.now()
	}
	n.mayStart = nil
}

func isRunning(hold *disruption.Hold) bool {
	return isActive(hold) && !hold.Stopping && !hold.Plan.Paused && hold.Plan.Stage == api.StageDrain
}

// leadingHold is the drain whose options apply where a node is under several: one that promises no outage, else the latest.
func (r *reconciler) leadingHold(n *node) *disruption.Hold {
	running := slices.DeleteFunc(pointers(n.record.Holds), func(hold *disruption.Hold) bool { return !isRunning(hold) })
	if len(running) == 0 {
		return nil
	}
	return slices.MaxFunc(running, func(a, b *disruption.Hold) int {
		return cmp.Or(compareBools(a.Plan.Drain.Surge, b.Plan.Drain.Surge), a.Changed.Compare(b.Changed), cmp.Compare(a.Name, b.Name))
	})
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}

// workNode asks the leading drain's pods to go, withdraws every other request, and only then ends what is over.
func (r *reconciler) workNode(ctx context.Context, n *node, around *surroundings) error {
	work := r.workOn(n)
	var result outcome
	lead, mayEvict := "", r.mayEvictFrom(n)
	if hold := r.leadingHold(n); hold != nil && mayEvict {
		var err error
		lead = hold.Name
		if result, err = r.drain(ctx, n, lead, around); err != nil {
			return err
		}
	} else if hold != nil {
		result.requested = func(uid string) bool { return slices.Contains(hold.Taken, shortUID(uid)) }
	}
	isEnding := result.end == api.PhaseStopped || n.anyHold(func(hold *disruption.Hold) bool {
		return isReleased(hold) || hold.Stopping || isActive(hold) && hold.Plan.Stage != api.StageDrain
	})
	waiting, err := r.withdraw(ctx, n, result.requested, isEnding)
	if err != nil {
		return err
	}
	if waiting == "" {
		work.withdrawing = time.Time{}
	} else if work.withdrawing.IsZero() {
		work.withdrawing = r.clock.Now()
	}
	mayStop := waiting == "" || r.clock.Since(work.withdrawing) > stopLimit

	for _, hold := range pointers(n.record.Holds) {
		switch {
		case isReleased(hold):
			hold.Message = waiting
		case !isActive(hold) || !mayEvict:
		case hold.Name == lead:
			r.conclude(hold, result, mayStop, work)
		case hold.Stopping:
			if mayStop {
				hold.Phase, hold.Since, hold.Stopping = api.PhaseStopped, r.now(), false
			}
		case hold.Plan.Stage != api.StageDrain && mayStop:
			setPhase(hold, restingPhase(hold.Plan), r.now())
		case hold.Plan.Paused:
			hold.Message, hold.Pods = cmp.Or(waiting, "paused"), nil
		case r.isOverdue(hold):
			setPhase(hold, api.PhaseStopped, r.now())
			hold.Message = "timed out behind maintenance " + lead
		default:
			hold.Message, hold.Pods = "maintenance "+lead+" drains this node first", nil
		}
	}
	n.record.Holds = slices.DeleteFunc(n.record.Holds, func(hold disruption.Hold) bool {
		return isReleased(&hold) && waiting == "" && !slices.Contains(n.unacknowledged, hold.Name)
	})
	return nil
}

// conclude writes a drain's outcome into its hold. Mere progress is written once a second, since every watcher of nodes hears of it.
func (r *reconciler) conclude(hold *disruption.Hold, result outcome, mayStop bool, work *nodeWork) {
	switch {
	case result.end != "" && mayStop:
		setPhase(hold, result.end, r.now())
	case result.end == api.PhaseStopped:
		hold.Stopping = true
	case r.clock.Since(work.reported) < time.Second:
		return
	}
	pods := gravest(result.pods)
	if hold.PodsLeft == nil || *hold.PodsLeft != result.left || hold.Message != result.message || !slices.Equal(hold.Pods, pods) {
		hold.PodsLeft, hold.Pods, hold.Message, work.reported = &result.left, pods, result.message, r.clock.Now()
	}
}
