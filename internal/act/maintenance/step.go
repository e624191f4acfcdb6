package maintenance

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// stopLimit is how long a drain that ends waits for its rollbacks. A release finishes what is left.
const stopLimit = 10 * time.Second

// step saves what the pass decided for a node, and then works on it unless another actor does.
func (r *reconciler) step(ctx context.Context, n *node, around *surroundings) error {
	if n.unreadable != nil {
		return n.unreadable
	}
	if err := r.requeue(ctx, n); err != nil {
		return err
	}
	if r.start(n); r.isClaimedByAnother(n) {
		return r.commit(ctx, n)
	}
	if err := r.dropCommandsHolds(ctx, n); err != nil {
		return err
	}
	if first, own := r.goesFirst(n), n.record.Hold(r.order.Name); first != nil && isActive(own) && r.mayDrive(n, own) {
		r.waitBehind(own, first.Name)
	}
	if r.hasWork(n) {
		r.actor.take(n)
		if err := r.commit(ctx, n); err != nil {
			return err
		}
		r.noteClaim(n)
		if err := r.workNode(ctx, n, around); err != nil {
			return err
		}
	}
	// A command that may not read the Lease cannot know that a controller's claim has ended.
	mayBeControllers := n.claim != nil && n.claim.Controller && !r.actor.holds(n.claim) &&
		n.anyHold(func(hold *disruption.Hold) bool { return hold.IsControllers() && isActive(hold) })
	if !r.hasWork(n) && !mayBeControllers {
		n.claim = nil
	}
	return r.commit(ctx, n)
}

// dropCommandsHolds lets the controller clear away a command's hold that was released, as by kubectl uncordon, once no pod has anything to roll back.
func (r *reconciler) dropCommandsHolds(ctx context.Context, n *node) error {
	isEnded := func(hold *disruption.Hold) bool { return isReleased(hold) && !hold.IsControllers() }
	if !r.actor.self.Controller || !n.anyHold(isEnded) {
		return nil
	}
	pods, err := r.podsOnNode(ctx, n.Name)
	n.record.Holds = slices.DeleteFunc(n.record.Holds, func(hold disruption.Hold) bool {
		return err == nil && isEnded(&hold) && !slices.ContainsFunc(pods, func(p *pod) bool {
			return p.Annotations[record.Key] != "" && !p.IsDeleting() && slices.Contains(hold.Taken, shortUID(p.UID))
		})
	})
	return err
}

// mayEvictFrom confines an actor to its own turn on a node.
func (r *reconciler) mayEvictFrom(n *node) bool {
	return r.goesFirst(n) == nil && n.anyHold(func(hold *disruption.Hold) bool { return isActive(hold) && r.answersFor(n, hold) })
}

func (r *reconciler) hasWork(n *node) bool {
	return r.mayEvictFrom(n) || n.anyHold(r.mayUndo)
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
		if hold == nil || hold.Phase != api.PhaseQueued || hold.Plan.Paused || !r.mayDrive(n, hold) {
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

// leadingHold is the drain whose options apply where a node is under several of this actor's: one that promises no outage, else the latest.
func (r *reconciler) leadingHold(n *node) *disruption.Hold {
	running := slices.DeleteFunc(pointers(n.record.Holds), func(hold *disruption.Hold) bool { return !isRunning(hold) || !r.mayDrive(n, hold) })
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
	} else {
		// What another actor's drain has begun stays, and so does ours while its plan cannot be checked.
		result.requested = func(uid string) bool {
			return n.anyHold(func(hold *disruption.Hold) bool {
				return isRunning(hold) && (hold.IsControllers() || !r.actor.self.Controller) && slices.Contains(hold.Taken, shortUID(uid))
			})
		}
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
		case r.mayUndo(hold):
			hold.Message = waiting
		case !isActive(hold) || !mayEvict:
		case hold.Name == lead:
			r.conclude(hold, result, mayStop, work)
		case !r.mayDrive(n, hold):
			if lead != "" && isRunning(hold) {
				r.waitBehind(hold, lead)
			}
		case hold.Stopping:
			if mayStop {
				hold.Phase, hold.Since, hold.Stopping = api.PhaseStopped, r.now(), false
			}
		case hold.Plan.Stage != api.StageDrain && mayStop:
			setPhase(hold, restingPhase(hold.Plan), r.now())
		case hold.Plan.Paused:
			hold.Message, hold.Pods = cmp.Or(waiting, "paused"), nil
		default:
			r.waitBehind(hold, lead)
		}
	}
	n.record.Holds = slices.DeleteFunc(n.record.Holds, func(hold disruption.Hold) bool {
		return r.mayUndo(&hold) && waiting == "" && !slices.Contains(n.unacknowledged, hold.Name)
	})
	return nil
}

// waitBehind says in a hold which maintenance it waits for, until its timeout.
func (r *reconciler) waitBehind(hold *disruption.Hold, first string) {
	if r.isOverdue(hold) {
		setPhase(hold, api.PhaseStopped, r.now())
		hold.Message = "timed out behind maintenance " + first
	} else {
		hold.Message, hold.Pods = "maintenance "+first+" drains this node first", nil
	}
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
