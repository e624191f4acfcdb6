package protocol

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
)

// PodMissing is the refusal of a request whose pod was gone before its eviction began.
const PodMissing = "The pod does not exist, or another pod has taken its name."

// Refusal says why a pod will not be evicted, or "" when it may be. A nil pod is gone.
// With builtInOnly, no other responder can take part.
func Refusal(pod *corev1.Pod, builtInOnly bool) string {
	if pod == nil {
		return PodMissing
	}
	if IsTerminal(pod) {
		return "" // there is nothing left to refuse
	}
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		return "This is a mirror pod, which its kubelet runs from a file: remove that file from the node instead."
	}
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" {
		return fmt.Sprintf("The pod belongs to DaemonSet %s, which would recreate it on the same node.", owner.Name)
	}
	if pod.Spec.SchedulingGroup != nil {
		return "The pod is a member of a PodGroup, which the eviction protocol does not support."
	}
	responders, err := Responders(pod)
	if err != nil {
		return fmt.Sprintf("The pod is held because %v.", err)
	}
	for _, responder := range responders {
		if builtInOnly && !IsBuiltIn(responder.Name) {
			return fmt.Sprintf("The pod is held for its responder %s, which can only take part through a controller: "+
				"run podberth install and podberth controller.", responder.Name)
		}
	}
	return ""
}

// RefusalUnderKubernetes says why a request must not be filed with Kubernetes' own controller,
// or "" when it may be. That controller reads only spec.evictionResponders.
func RefusalUnderKubernetes(pod *corev1.Pod, surge bool) string {
	if refusal := Refusal(pod, false); refusal != "" {
		return refusal
	}
	responders, _ := Responders(pod) // Refusal has reported any error
	if surge {
		responders = with(responders, Responder{Name: api.SurgeResponder})
	}
	for _, responder := range responders {
		if !slices.ContainsFunc(pod.Spec.EvictionResponders, func(r corev1.EvictionResponder) bool { return r.Name == responder.Name }) {
			return fmt.Sprintf("Kubernetes' own eviction controller would evict the pod without its responder %s: "+
				"name it in the pod's spec.evictionResponders, or run podberth controller with --eviction-api=crd.", responder.Name)
		}
	}
	return ""
}

// IsTerminal reports that a pod has stopped for good.
func IsTerminal(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
