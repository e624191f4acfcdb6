// Package protocol is the eviction protocol as a pure function: Step takes all that is known
// about one pod and returns the next write.
package protocol

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/podberth/podberth/internal/kube/podutil"
)

const (
	firstRetry   = 5 * time.Second
	longestRetry = 10 * time.Minute
	// keepUnrequested leaves an ended Eviction to be read for a while after its last request has gone.
	keepUnrequested = time.Minute
	keptAttempts    = 10
)

// World is all that is known about one pod.
type World struct {
	Now time.Time
	// Pod is nil when no pod has the target's UID.
	Pod *corev1.Pod
	// Requests and Evictions are oldest first.
	Requests  []*lifecycle.EvictionRequest
	Evictions []*lifecycle.Eviction
	// GoneSince is when the pod was first seen gone or terminal.
	GoneSince time.Time
	// HeardAt is when the active responder's latest heartbeat was first seen. A heartbeat dated
	// later than that counts from then, since our CRDs cannot check a responder's clock.
	HeardAt           time.Time
	HeartbeatDeadline time.Duration
	// BuiltInOnly is set when no other responder can see the eviction.
	BuiltInOnly bool
}

// IsWanted reports that someone asks for the pod's eviction.
func (w World) IsWanted() bool { return slices.ContainsFunc(w.Requests, Wants) }

// Action is one of Create, SetStatus, SetRequestStatus, Delete and Wait.
type Action interface{ isAction() }

type (
	// Create starts a new attempt.
	Create struct{}
	// SetStatus moves an eviction on.
	SetStatus struct {
		Eviction *lifecycle.Eviction
		Status   lifecycle.EvictionStatus
	}
	// SetRequestStatus tells a requester how things stand.
	SetRequestStatus struct {
		Request *lifecycle.EvictionRequest
		Status  lifecycle.EvictionRequestStatus
	}
	// Delete collects an eviction that has ended.
	Delete struct{ Eviction *lifecycle.Eviction }
	// Wait means that nothing is to be written until the world changes, or Until if that is not zero.
	Wait struct{ Until time.Time }
)

func (Create) isAction()           {}
func (SetStatus) isAction()        {}
func (SetRequestStatus) isAction() {}
func (Delete) isAction()           {}
func (Wait) isAction()             {}

// Step returns the next thing to do. Each action is one write, so that a process may die between any two.
func Step(w World) Action {
	var until time.Time
	wakeAt := func(due time.Time) {
		if until.IsZero() || !due.IsZero() && due.Before(until) {
			until = due
		}
	}
	// Youngest first: a duplicate must be refused before the original's end would promote it.
	for _, eviction := range slices.Backward(w.Evictions) {
		if !IsLive(eviction) {
			continue
		}
		status, due := w.advance(eviction)
		if !sameStatus(status, eviction.Status) {
			return SetStatus{eviction, status}
		}
		wakeAt(due)
	}
	if due, needed := w.nextAttempt(); needed {
		if !w.Now.Before(due) {
			return Create{}
		}
		wakeAt(due)
	}
	for _, request := range w.Requests {
		if status := w.requestStatus(request); !equality.Semantic.DeepEqual(status, request.Status) {
			return SetRequestStatus{request, status}
		}
	}
	for i, eviction := range w.Evictions {
		due := endOf(eviction).Add(keepUnrequested)
		switch {
		case IsLive(eviction):
		case len(w.Evictions)-i > keptAttempts, len(w.Requests) == 0 && !w.Now.Before(due):
			return Delete{eviction}
		case len(w.Requests) == 0:
			wakeAt(due)
		}
	}
	return Wait{until}
}

// sameStatus ignores the order of requesters, which server-side apply does not promise to keep.
func sameStatus(a, b lifecycle.EvictionStatus) bool {
	byName := func(x, y lifecycle.Requester) int { return cmp.Compare(x.Name, y.Name) }
	a.Requesters = slices.SortedFunc(slices.Values(a.Requesters), byName)
	b.Requesters = slices.SortedFunc(slices.Values(b.Requesters), byName)
	return equality.Semantic.DeepEqual(a, b)
}

// Relevant returns the eviction that requests report: one that succeeded, else the live one, else the last.
func (w World) Relevant() *lifecycle.Eviction {
	if i := slices.IndexFunc(w.Evictions, func(e *lifecycle.Eviction) bool { return IsEvicted(e.Status.Conditions) }); i >= 0 {
		return w.Evictions[i]
	}
	if live := Live(w.Evictions); live != nil || len(w.Evictions) == 0 {
		return live
	}
	// A refused duplicate says nothing about the pod, so the attempt that it duplicated counts instead.
	for _, eviction := range slices.Backward(w.Evictions) {
		if verdictOf(eviction.Status.Conditions) != duplicate {
			return eviction
		}
	}
	return nil
}

// nextAttempt says whether a new eviction is needed, and from when.
func (w World) nextAttempt() (due time.Time, needed bool) {
	last := w.Relevant()
	if !w.IsWanted() || last == nil {
		return due, w.IsWanted()
	}
	result := verdictOf(last.Status.Conditions)
	switch {
	case !result.failed:
		return due, false
	case result.reason == lifecycle.EvictionConditionReasonEvictionInvalid:
		// A refusal stands for as long as its cause does.
		hasGoneSince := w.Pod == nil && ParseMessage(result.message).Kind != PodMissing
		return due, hasGoneSince || Refusal(w.Pod, w.BuiltInOnly) == ""
	case result.reason == canceled.reason, w.Pod == nil, podutil.IsTerminal(w.Pod):
		return due, true
	}
	failures := 0
	for _, eviction := range w.Evictions {
		if verdictOf(eviction.Status.Conditions).reason == result.reason {
			failures++
		}
	}
	return endOf(last).Add(Backoff(firstRetry, longestRetry, failures)), true
}

func (w World) requestStatus(request *lifecycle.EvictionRequest) lifecycle.EvictionRequestStatus {
	status := request.Status.DeepCopy()
	status.ObservedGeneration = new(max(request.Generation, 1))
	result := canceled
	if eviction := w.Relevant(); eviction != nil {
		result = verdictOf(eviction.Status.Conditions)
	}
	result.write(&status.Conditions, *status.ObservedGeneration, w.Now)
	return *status
}

func endOf(eviction *lifecycle.Eviction) time.Time {
	end := eviction.CreationTimestamp.Time
	for _, condition := range eviction.Status.Conditions {
		if (condition.Type == failedCondition || condition.Type == evictedCondition) && condition.LastTransitionTime.After(end) {
			end = condition.LastTransitionTime.Time
		}
	}
	return end
}

// Backoff returns the wait after a number of failures: first, doubling up to limit.
func Backoff(first, limit time.Duration, failures int) time.Duration {
	for ; failures > 1 && first < limit; failures-- {
		first *= 2
	}
	return min(first, limit)
}
