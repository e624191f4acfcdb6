package record

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
)

// Handover says that a Ready pod is about to go, so that no other eviction counts on it.
// It is written before the pod is marked unready.
type Handover struct {
	// For is the UID of the surging pod whose unwanted replacement this one is. It is empty in the pod's own eviction.
	For   string    `json:"for,omitempty"`
	Began time.Time `json:"began"`
	// Deadline is when the handover has taken too long, and anyone may undo it.
	Deadline time.Time `json:"deadline"`
	// Marks counts how often the pod was marked, since its kubelet undoes a mark every ten seconds.
	Marks int `json:"marks,omitempty"`
	// ReadySince is the Ready condition's time before the mark. minReadySeconds counts from it, so an undo restores it.
	ReadySince time.Time `json:"readySince,omitzero"`
	// Unmarked says why the pod cannot be marked, and so only waits.
	Unmarked string `json:"unmarked,omitempty"`
	// Left is when the pod was seen to have left its Services after the latest mark, or began to wait without one.
	Left time.Time `json:"left,omitzero"`
}

// HasTurn is false while the pod has only reserved its turn, and has yet to look for the reservations of others.
func (h *Handover) HasTurn() bool { return h != nil && (h.Marks > 0 || h.Unmarked != "") }

// HandoverOf returns a pod's handover, or nil. A damaged record has none.
func HandoverOf(pod *corev1.Pod) *Handover {
	decoded, _ := Decode(string(pod.UID), pod.Annotations)
	return decoded.Handover
}

// IsMarked reports a pod that is unready only because a handover has marked it.
func IsMarked(pod *corev1.Pod) bool {
	ready := podutil.Condition(pod, corev1.PodReady)
	if ready.Status != corev1.ConditionFalse || ready.Reason != snapshot.HandoverReason || pod.Status.Phase != corev1.PodRunning || HandoverOf(pod) == nil {
		return false
	}
	isUnready := func(container corev1.ContainerStatus) bool { return !container.Ready }
	isClosed := func(gate corev1.PodReadinessGate) bool {
		return podutil.Condition(pod, gate.ConditionType).Status != corev1.ConditionTrue
	}
	return podutil.Condition(pod, corev1.ContainersReady).Status != corev1.ConditionFalse &&
		!slices.ContainsFunc(pod.Status.ContainerStatuses, isUnready) && !slices.ContainsFunc(pod.Spec.ReadinessGates, isClosed)
}

// IsReady reports a pod that is Ready, or would be without a handover's mark.
func IsReady(pod *corev1.Pod) bool {
	return podutil.IsReady(pod) || IsMarked(pod)
}
