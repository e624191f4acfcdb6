package protocol

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/kube/podutil"
)

// Refusal says why a pod will not be evicted, or "" when it may be. A nil pod is gone.
// With builtInOnly, no other responder can take part.
func Refusal(pod *corev1.Pod, builtInOnly bool) string {
	if pod == nil {
		return string(PodMissing)
	}
	if podutil.IsTerminal(pod) {
		return "" // there is nothing left to refuse
	}
	if podutil.IsMirror(pod) {
		return "This is a mirror pod (a static pod), so it cannot be evicted. Remove its manifest from the node."
	}
	if owner := podutil.AppsController(pod, "DaemonSet"); owner != nil {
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
			return fmt.Sprintf("The pod is held because its responder %s works only with a controller: "+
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
