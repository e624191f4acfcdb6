package lab

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	resyncPeriod = 3 * time.Second
	resyncedKey  = "lab.podberth.dev/resynced"
)

// resyncPods makes kwok look again at slow pods that it has forgotten, until kwok ends. On taking over a new node it
// may replay a pod's start from an old copy, and so drop the stage that makes the pod Ready.
func (l *Lab) resyncPods(ctx context.Context, kwok *process) {
	for {
		select {
		case <-kwok.done:
			return
		case <-time.After(resyncPeriod):
		}
		list, err := l.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			continue // A test has stopped the API server.
		}
		touch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, resyncedKey, time.Now().Format(time.RFC3339))
		for i := range list.Items {
			if pod := &list.Items[i]; isForgotten(pod) {
				_, _ = l.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, touch, metav1.PatchOptions{}) // Or in the next round.
			}
		}
	}
}

// isForgotten leaves a pod its whole delay after each touch, since a touch restarts that delay.
func isForgotten(pod *corev1.Pod) bool {
	delay, err := time.ParseDuration(pod.Annotations[ReadyAfterAnnotation])
	touched, _ := time.Parse(time.RFC3339, pod.Annotations[resyncedKey]) // Zero if never.
	isPast := func(since time.Time) bool { return time.Since(since) > delay+resyncPeriod }
	isOverdue := func(c corev1.PodCondition) bool {
		return c.Message == "warming up" && isPast(c.LastTransitionTime.Time)
	}
	return err == nil && pod.DeletionTimestamp == nil && isPast(touched) && slices.ContainsFunc(pod.Status.Conditions, isOverdue)
}
