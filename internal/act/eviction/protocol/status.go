package protocol

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/text"
)

const (
	failedCondition  = string(lifecycle.EvictionConditionFailed)
	evictedCondition = string(lifecycle.EvictionConditionTargetEvicted)

	longestMessage = 4000
)

// Failure returns the Failed condition when it is true.
func Failure(conditions []metav1.Condition) *metav1.Condition {
	if meta.IsStatusConditionTrue(conditions, failedCondition) {
		return meta.FindStatusCondition(conditions, failedCondition)
	}
	return nil
}

// IsEvicted reports that the pod is gone or has stopped for good.
func IsEvicted(conditions []metav1.Condition) bool {
	return meta.IsStatusConditionTrue(conditions, evictedCondition)
}

// IsLive reports that an eviction has neither succeeded nor failed.
func IsLive(eviction *lifecycle.Eviction) bool {
	return !IsEvicted(eviction.Status.Conditions) && Failure(eviction.Status.Conditions) == nil
}

// Live returns the oldest live eviction, which is the one that counts, or nil.
func Live(evictions []*lifecycle.Eviction) *lifecycle.Eviction {
	if i := slices.IndexFunc(evictions, IsLive); i >= 0 {
		return evictions[i]
	}
	return nil
}

// Wants reports that a request asks for its pod's eviction. Deleting it is a withdrawal.
func Wants(request *lifecycle.EvictionRequest) bool {
	return request.Spec.Intent == lifecycle.EvictionRequestIntentEviction && request.DeletionTimestamp == nil
}

// WantsSurge reports that a request asks for its pod to be replaced first.
func WantsSurge(request *lifecycle.EvictionRequest) bool {
	return Wants(request) && AsksForSurge(request)
}

// AsksForSurge reads a request's annotation. No server validates that, and "True" or a typo must not cost an outage.
func AsksForSurge(request *lifecycle.EvictionRequest) bool {
	value, found := request.Annotations[api.SurgeAnnotation]
	return found && !strings.EqualFold(value, "false")
}

// SkipsSurge reports that everyone who wants the pod evicted has stopped waiting for its replacement.
func SkipsSurge(requests []*lifecycle.EvictionRequest) bool {
	return !slices.ContainsFunc(requests, func(request *lifecycle.EvictionRequest) bool {
		return Wants(request) && request.Annotations[api.SkipSurgeAnnotation] != "true"
	})
}

// Keep says where the pod's workload must have another Ready replica. It is a request's annotation.
type Keep string

// The demands.
const (
	KeepNone          Keep = ""
	KeepOnAnyNode     Keep = "any-node"
	KeepOnStayingNode Keep = "true"
)

// GracePeriod returns the longest grace period that any requester allows, or nil when none sets one.
// A requester that sets none allows the pod's own.
func GracePeriod(requests []*lifecycle.EvictionRequest, pod *corev1.Pod) *int64 {
	var longest int64
	overridden := false
	for _, request := range requests {
		if !Wants(request) {
			continue
		}
		seconds, err := strconv.ParseInt(request.Annotations[api.GracePeriodAnnotation], 10, 64)
		if err != nil || seconds < 0 {
			seconds = ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		} else {
			overridden = true
		}
		longest = max(longest, seconds)
	}
	if !overridden {
		return nil
	}
	return &longest
}

// Active returns the report of the responder whose turn it is, or nil.
func Active(status *lifecycle.EvictionStatus) *lifecycle.ResponderStatus {
	for _, responder := range status.TargetResponders {
		if responder.State == lifecycle.ResponderStateActive {
			return ReportOf(status, responder.Name)
		}
	}
	return nil
}

// ReportOf returns a responder's entry, or nil.
func ReportOf(status *lifecycle.EvictionStatus, name string) *lifecycle.ResponderStatus {
	for i := range status.Responders {
		if status.Responders[i].Name == name {
			return &status.Responders[i]
		}
	}
	return nil
}

// Standing returns a responder's state and entry in an eviction. Both are zero if either is missing.
func Standing(eviction *lifecycle.Eviction, name string) (lifecycle.ResponderStateType, lifecycle.ResponderStatus) {
	for _, responder := range ptr.Deref(eviction, lifecycle.Eviction{}).Status.TargetResponders {
		if report := ReportOf(&eviction.Status, name); responder.Name == name && report != nil {
			return responder.State, *report
		}
	}
	return "", lifecycle.ResponderStatus{}
}

// Report is what a responder has to say.
type Report struct {
	Message string
	// Expected is when it expects to be done, or zero.
	Expected time.Time
	Done     bool
}

// Held returns the report of a responder that keeps the pod until a person acts.
func Held(format string, args ...any) Report {
	return Report{Message: NeedsPerson.Format(format, args...)}
}

// Waiting returns the report of a responder that is at work.
func Waiting(format string, args ...any) Report { return Report{Message: fmt.Sprintf(format, args...)} }

// Done returns the report of a responder that hands over to the next.
func Done(format string, args ...any) Report {
	return Report{Message: fmt.Sprintf(format, args...), Done: true}
}

// Beat returns a responder's entry after a report, with its times kept within what the API server accepts.
func Beat(entry lifecycle.ResponderStatus, report Report, now time.Time) lifecycle.ResponderStatus {
	const furthestEstimate = 9 * 365 * 24 * time.Hour
	for _, floor := range []*metav1.Time{entry.StartTime, entry.HeartbeatTime} {
		if floor != nil && floor.After(now) {
			now = floor.Time
		}
	}
	entry.HeartbeatTime, entry.Message, entry.ExpectedCompletionTime = stamp(now), nil, nil
	if report.Message != "" {
		entry.Message = new(text.Shorten(text.Clean(report.Message), longestMessage))
	}
	switch {
	case report.Done && entry.CompletionTime == nil:
		entry.CompletionTime = stamp(now)
	case !report.Done && report.Expected.After(now) && report.Expected.Before(now.Add(furthestEstimate)):
		entry.ExpectedCompletionTime = stamp(report.Expected)
	}
	return entry
}

// stamp returns a time as the API stores it.
func stamp(t time.Time) *metav1.Time { return new(metav1.NewTime(t.Truncate(time.Second))) }

// verdict is the pair of conditions that tell how an eviction stands.
type verdict struct {
	failed, evicted bool
	reason          lifecycle.EvictionConditionReason
	message         string
}

func (v verdict) write(conditions *[]metav1.Condition, generation int64, now time.Time) {
	failedReason, evictedReason := v.reason, v.reason
	if v.failed {
		evictedReason = lifecycle.EvictionConditionReasonEvictionFailed
	}
	if v.evicted {
		failedReason = lifecycle.EvictionConditionReasonSucceeded
	}
	set := func(kind string, holds bool, reason lifecycle.EvictionConditionReason) {
		status := metav1.ConditionFalse
		if holds {
			status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(conditions, metav1.Condition{
			Type: kind, Status: status, Reason: string(reason), Message: text.Shorten(v.message, longestMessage),
			ObservedGeneration: generation, LastTransitionTime: *stamp(now),
		})
	}
	set(failedCondition, v.failed, failedReason)
	set(evictedCondition, v.evicted, evictedReason)
}

func verdictOf(conditions []metav1.Condition) verdict {
	condition := Failure(conditions)
	if condition == nil {
		condition = meta.FindStatusCondition(conditions, evictedCondition)
	}
	if condition == nil {
		return verdict{reason: lifecycle.EvictionConditionReasonAwaitingEviction}
	}
	failed := Failure(conditions) != nil
	return verdict{failed, !failed && IsEvicted(conditions), lifecycle.EvictionConditionReason(condition.Reason), condition.Message}
}
