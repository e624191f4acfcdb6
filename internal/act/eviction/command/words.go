package command

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/text"
)

// withFullStop ends a message, which may quote an error, so that another sentence can follow it.
func withFullStop(message string) string {
	if message == "" || strings.ContainsAny(message[len(message)-1:], ".?!") {
		return message
	}
	return message + "."
}

// stillTerminating describes a pod that has a deletion timestamp.
func stillTerminating(pod *corev1.Pod) string {
	message := "The pod is being deleted, and is still terminating."
	if slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.DisruptionTarget && condition.Reason == "EvictionByEvictionAPI"
	}) {
		message = "The eviction was accepted, and the pod is still terminating."
	}
	if n := len(pod.Finalizers); n > 0 {
		message += fmt.Sprintf(" It has the %s %s.",
			text.Agree(n, "finalizer", "finalizers"), text.List(pod.Finalizers, 3))
	}
	return message
}
