package lab

import (
	"context"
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
	touch := []byte(`{"metadata":{"annotations":{"` + resyncedKey + `":"true"}}}`)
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
		for i := range list.Items {
			if pod := &list.Items[i]; isForgotten(pod) {
				_, _ = l.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, touch, metav1.PatchOptions{}) // Or in the next round.
			}
		}
	}
}

func isForgotten(pod *corev1.Pod) bool {
	delay, err := time.ParseDuration(pod.Annotations[ReadyAfterAnnotation])
	isOverdue := func(c corev1.PodCondition) bool {
		return c.Message == "warming up" && time.Since(c.LastTransitionTime.Time) > delay+resyncPeriod
	}
	return err == nil && !metav1.HasAnnotation(pod.ObjectMeta, resyncedKey) && slices.ContainsFunc(pod.Status.Conditions, isOverdue)
}
