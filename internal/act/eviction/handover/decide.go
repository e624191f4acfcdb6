package handover

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/internal/text"
)

const (
	// sliceLag is how long a Ready pod may take to appear in its Service's EndpointSlices.
	sliceLag = 10 * time.Second
	// betweenSyncs is a wait that fits between two status syncs of the kubelet, which are ten seconds apart.
	betweenSyncs = 5 * time.Second
)

// action is the next step of a handover.
type action string

const (
	proceed   action = "proceed"   // the pod may go
	reserve   action = "reserve"   // record that it is about to
	mark      action = "mark"      // set its Ready condition to False
	onlyWait  action = "only-wait" // begin a wait without a mark
	noteLeft  action = "note-left" // begin the wait, since it has left its Services
	wait      action = "wait"
	yield     action = "yield"      // undo, and try again later
	closed    action = "closed"     // undo, because the budget does not let the pod go
	giveUp    action = "give-up"    // undo, because it has taken too long
	undoOther action = "undo-other" // undo the handover of a competitor that nobody finishes
)

type decision struct {
	action  action
	message string
	// until is when a wait ends, if that is known.
	until time.Time
	// handsOver is set on a reservation that a mark or a wait will follow.
	handsOver  bool
	competitor *corev1.Pod
}

func because(next action, format string, args ...any) decision {
	return decision{action: next, message: fmt.Sprintf(format, args...)}
}

func handingOver(format string, args ...any) decision {
	return decision{action: wait, message: protocol.HandingOver.Format(format, args...)}
}

// decide is pure. It checks everything at each step, so the last step before the eviction rests on nothing older than itself.
func decide(f Facts, options Options) decision {
	own := f.Pod.Record.Handover
	switch {
	case !record.IsReady(f.Pod.Pod):
		return decision{action: proceed}
	case own != nil && f.Now.After(own.Deadline):
		return because(giveUp, "The handover did not finish in %s, and was undone. If this repeats, check kube-controller-manager, or pass --handover-delay=0.",
			text.Duration(own.Deadline.Sub(own.Began)))
	case own != nil && own.For != options.For:
		return because(wait, "Waiting for another eviction that is removing the pod.")
	}
	if stop, stops := f.checkReplicas(options.Keep); stops {
		return stop
	}
	if stop, stops := f.checkBudget(); stops {
		return stop
	}
	handsOver := options.Delay > 0 && (len(f.Services) > 0 || f.Denied == deniedServices)
	for _, service := range f.Services {
		switch others := f.endpoints(service); {
		case others.free != nil:
		case len(others.competitors) > 0:
			return f.giveWay(others.competitors, "it is the only other endpoint of Service "+service.Name)
		case own == nil && f.expectsEndpoint(service):
		case !own.HasTurn() && f.expectsEndpoint(service) && f.Now.Sub(own.Began) < sliceLag:
			return because(wait, "Waiting for Service %s to have another ready endpoint.", service.Name)
		default:
			handsOver = false // A mark would only begin this Service's outage sooner.
		}
	}
	switch {
	case own == nil:
		return decision{action: reserve, handsOver: handsOver}
	case !handsOver && own.HasTurn():
		return because(yield,
			"The handover was undone: no other endpoint is ready, or no request asks for a handover any more.")
	case !handsOver:
		return decision{action: proceed}
	}
	return f.handOver(options.Delay)
}

func (f Facts) checkReplicas(keep protocol.Keep) (stop decision, stops bool) {
	if keep == protocol.KeepNone {
		return decision{}, false
	}
	switch others := f.replicas(keep); {
	case others.free != nil:
		return decision{}, false
	case len(others.competitors) > 0:
		return f.giveWay(others.competitors, "it is the only other ready replica"), true
	}
	return because(yield, "Waiting for another replica to be Ready on a node that stays in service."), true
}

// checkBudget stands in for the server, which charges nothing for an unready pod and, under AlwaysAllow, asks nothing.
func (f Facts) checkBudget() (stop decision, stops bool) {
	if len(f.Budgets) == 0 {
		return decision{}, false
	}
	budget := &f.Budgets[0]
	if len(f.Budgets) > 1 {
		return because(closed, "More than one PodDisruptionBudget selects the pod."), true
	}
	if competitors := slices.DeleteFunc(f.under(budget), func(other *corev1.Pod) bool {
		return !f.isCompetitor(other)
	}); len(competitors) > 0 {
		return f.giveWay(competitors, "the pods of PodDisruptionBudget "+budget.Name+" leave one at a time"), true
	}
	status, healthy := budget.Status, f.healthyOthers(budget)
	hasPlace := status.DisruptionsAllowed > 0 || f.Pod.Record.Handover.HasTurn() || podutil.IsCharged(budget, f.Pod.Pod)
	if podutil.IsSynced(budget) && hasPlace && min(healthy, status.CurrentHealthy) >= status.DesiredHealthy {
		return decision{}, false
	}
	return because(closed, "Waiting for PodDisruptionBudget %s, which needs %s and has %d without this one.",
		budget.Name, text.Count(int(status.DesiredHealthy), "healthy pod"), healthy), true
}

// budgetWillOpen reports a budget that needs the pod now, and would not if all its other pods were Ready.
// Of budgets that overlap or cannot be computed, and so never open, only the count of healthy pods matters.
func (f Facts) budgetWillOpen() bool {
	return slices.ContainsFunc(f.Budgets, func(budget policyv1.PodDisruptionBudget) bool {
		status := budget.Status
		isNeeded := f.healthyOthers(&budget) < status.DesiredHealthy || len(f.Budgets) == 1 && podutil.IsSynced(&budget)
		others := max(len(slices.DeleteFunc(f.under(&budget), podutil.IsTerminal)), int(status.ExpectedPods)-1)
		return status.ObservedGeneration < budget.Generation || isNeeded && others >= int(status.DesiredHealthy)
	})
}

// giveWay lets competitors go first. Of pods that have only reserved their turn, the lowest UID keeps it.
func (f Facts) giveWay(competitors []*corev1.Pod, why string) decision {
	next := because(wait, "Waiting for pod %s to go first: %s.", competitors[0].Name, why)
	if own := f.Pod.Record.Handover; own == nil || own.HasTurn() {
		next.action = yield
	}
	for _, competitor := range competitors {
		switch theirs := record.HandoverOf(competitor); {
		case f.Now.After(theirs.Deadline):
			return decision{action: undoOther, competitor: competitor}
		case theirs.HasTurn() || competitor.UID < f.Pod.UID:
			next.action = yield
		}
	}
	return next
}

// handOver takes a pod that has reserved its turn, and may go, through the mark and the wait.
func (f Facts) handOver(delay time.Duration) decision {
	own, services := f.Pod.Record.Handover, f.serviceNames()
	isMarked, unmarkable := record.IsMarked(f.Pod.Pod), f.whyUnmarkable()
	switch {
	case own.Unmarked != "":
		waiting := because(wait, "%s", unmarkedWarning(f.Pod.Pod, own.Unmarked, delay))
		if waiting.until = own.Left.Add(delay); f.Now.Before(waiting.until) {
			return waiting
		}
		return decision{action: proceed}
	case unmarkable != "" && own.HasTurn():
		return because(yield, "The handover was undone, because %s.", unmarkable)
	case unmarkable != "":
		return because(onlyWait, "%s", unmarkable)
	case !isMarked:
		return decision{action: mark}
	}
	waiting := handingOver("taking the pod out of %s, %s before its eviction.", services, delay)
	switch {
	case slices.ContainsFunc(f.Services, func(service Service) bool { return service.routesTo(f.Pod.Pod) }):
		return waiting
	case own.Left.IsZero() || own.Left.After(f.Now):
		return decision{action: noteLeft}
	}
	// Each time that the kubelet undoes the mark, the wait starts again. One that is too long for that would never end.
	if waiting.until = own.Left.Add(delay); own.Marks > 2 && delay > betweenSyncs {
		waiting.until = slices.MaxFunc([]time.Time{own.Began.Add(delay), own.Left.Add(betweenSyncs)}, time.Time.Compare)
	}
	switch {
	case f.Now.Before(waiting.until):
		return waiting
	case len(f.Budgets) == 1 && f.Budgets[0].Status.CurrentHealthy > f.healthyOthers(&f.Budgets[0]):
		return handingOver("waiting for PodDisruptionBudget %s to count the pod as unready.", f.Budgets[0].Name)
	}
	return decision{action: proceed}
}

// whyUnmarkable returns why a mark would be unsafe or would block the eviction, or "".
func (f Facts) whyUnmarkable() string {
	if f.Denied != "" {
		return "podberth may not list " + f.Denied
	}
	for i := range f.Budgets {
		budget := &f.Budgets[i]
		alwaysAllows := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
		if f.healthyOthers(budget) == 0 && !alwaysAllows {
			return "PodDisruptionBudget " + budget.Name + " has no other healthy pod, and would refuse an unready one"
		}
	}
	return ""
}

func (f Facts) serviceNames() string {
	var names []string
	for _, service := range f.Services {
		names = append(names, service.Name)
	}
	return text.Agree(len(names), "Service ", "Services ") + text.List(names, 3)
}
