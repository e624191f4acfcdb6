package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/kube/podutil"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	"k8s.io/utils/ptr"
)

const (
	// lastWord is how long the active responder has to report completion once the pod is gone.
	lastWord      = 5 * time.Second
	maxRequesters = 100
)

var (
	canceled  = verdict{failed: true, reason: lifecycle.EvictionConditionReasonCanceledDueToNoRequesters, message: "Every request has been withdrawn."}
	duplicate = invalid("An older Eviction is already at work on this pod.")
)

func invalid(message string) verdict {
	return verdict{failed: true, reason: lifecycle.EvictionConditionReasonEvictionInvalid, message: message}
}

// advance returns the next status of a live eviction, and when time alone will change it.
func (w World) advance(eviction *lifecycle.Eviction) (lifecycle.EvictionStatus, time.Time) {
	status := eviction.Status.DeepCopy()
	status.ObservedGeneration = new(max(eviction.Generation, 1))
	status.Requesters = w.requesters(status.Requesters)
	var result verdict
	var due time.Time
	switch {
	case eviction != Live(w.Evictions):
		end(status, lifecycle.ResponderStateCanceled)
		result = duplicate
	case len(status.TargetResponders) == 0:
		result = w.begin(status)
	default:
		result, due = w.proceed(status)
	}
	result.write(&status.Conditions, *status.ObservedGeneration, w.Now)
	return *status, due
}

// begin freezes the responders of a new eviction and activates the first.
func (w World) begin(status *lifecycle.EvictionStatus) verdict {
	if refusal := Refusal(w.Pod, w.BuiltInOnly); refusal != "" {
		return invalid(refusal)
	}
	if gone, isGone := w.gone(); isGone {
		return gone
	}
	if !w.IsWanted() {
		return canceled
	}
	for _, responder := range w.LineUp() {
		status.TargetResponders = append(status.TargetResponders,
			lifecycle.TargetResponder{Name: responder.Name, Priority: &responder.Priority, State: lifecycle.ResponderStateInactive})
		status.Responders = append(status.Responders, lifecycle.ResponderStatus{Name: responder.Name})
	}
	return w.activateNext(status)
}

func (w World) proceed(status *lifecycle.EvictionStatus) (verdict, time.Time) {
	active := Active(status)
	if gone, isGone := w.gone(); isGone {
		if due := w.GoneSince.Add(lastWord); active != nil && active.CompletionTime == nil && w.Now.Before(due) {
			return waitingFor(active), due
		}
		end(status, lifecycle.ResponderStateInterrupted)
		return gone, time.Time{}
	}
	switch {
	case !w.IsWanted():
		end(status, lifecycle.ResponderStateCanceled)
		return canceled, time.Time{}
	case active == nil || active.CompletionTime != nil:
	case IsBuiltIn(active.Name):
		// Its silence only means that podberth was away, which is no reason to evict early.
		return waitingFor(active), time.Time{}
	case w.Now.Before(w.deadlineOf(active)):
		return waitingFor(active), w.deadlineOf(active)
	}
	end(status, lifecycle.ResponderStateInterrupted)
	return w.activateNext(status), time.Time{}
}

func (w World) gone() (verdict, bool) {
	switch {
	case w.Pod == nil:
		return verdict{evicted: true, reason: lifecycle.EvictionConditionReasonPodDeleted, message: "The pod is gone."}, true
	case podutil.IsTerminal(w.Pod):
		return verdict{evicted: true, reason: lifecycle.EvictionConditionReasonPodTerminal,
			message: "The pod has terminated."}, true
	}
	return verdict{}, false
}

func (w World) deadlineOf(active *lifecycle.ResponderStatus) time.Time {
	heard := w.HeardAt
	if last := cmp.Or(active.HeartbeatTime, active.StartTime); last != nil && last.Time.Before(heard) {
		// Stored times lose their fraction of a second, which must not count against the responder.
		heard = last.Add(time.Second)
	}
	return heard.Add(w.HeartbeatDeadline)
}

func waitingFor(active *lifecycle.ResponderStatus) verdict {
	message := fmt.Sprintf("Waiting for %s.", active.Name)
	if active.Message != nil {
		message = fmt.Sprintf("%s: %s", active.Name, *active.Message)
	}
	return verdict{reason: lifecycle.EvictionConditionReasonAwaitingEviction, message: message}
}

// end closes the active responder's turn: as Completed if it said so, otherwise in the given state.
func end(status *lifecycle.EvictionStatus, unfinished lifecycle.ResponderStateType) {
	for i := range status.TargetResponders {
		responder := &status.TargetResponders[i]
		if responder.State != lifecycle.ResponderStateActive {
			continue
		}
		responder.State = unfinished
		if report := ReportOf(status, responder.Name); report != nil && report.CompletionTime != nil {
			responder.State = lifecycle.ResponderStateCompleted
		}
	}
}

func (w World) activateNext(status *lifecycle.EvictionStatus) verdict {
	var next *lifecycle.TargetResponder
	order := func(r *lifecycle.TargetResponder) Responder { return Responder{r.Name, ptr.Deref(r.Priority, 0)} }
	for i := range status.TargetResponders {
		responder := &status.TargetResponders[i]
		if responder.State == lifecycle.ResponderStateInactive && (next == nil || compareResponders(order(responder), order(next)) < 0) {
			next = responder
		}
	}
	if next == nil || ReportOf(status, next.Name) == nil {
		return verdict{failed: true, reason: lifecycle.EvictionConditionReasonNoFurtherResponder, message: "Every responder has had its turn, and the pod still runs."}
	}
	report := ReportOf(status, next.Name)
	next.State, report.StartTime = lifecycle.ResponderStateActive, cmp.Or(report.StartTime, stamp(w.Now))
	return waitingFor(report)
}

// requesters lists everyone who ever asked. Over the limit, those who withdrew are dropped first.
func (w World) requesters(earlier []lifecycle.Requester) []lifecycle.Requester {
	intents := map[string]lifecycle.RequesterIntent{}
	for _, requester := range earlier {
		intents[requester.Name] = lifecycle.RequesterIntentWithdrawn
	}
	for _, request := range w.Requests {
		if Wants(request) {
			intents[request.Spec.Requester] = lifecycle.RequesterIntentEviction
		} else if _, listed := intents[request.Spec.Requester]; !listed {
			intents[request.Spec.Requester] = lifecycle.RequesterIntentWithdrawn
		}
	}
	var requesters []lifecycle.Requester
	for name, intent := range intents {
		requesters = append(requesters, lifecycle.Requester{Name: name, Intent: intent})
	}
	slices.SortFunc(requesters, func(a, b lifecycle.Requester) int {
		return cmp.Or(cmp.Compare(a.Intent, b.Intent), cmp.Compare(a.Name, b.Name))
	})
	return requesters[:min(len(requesters), maxRequesters)]
}
