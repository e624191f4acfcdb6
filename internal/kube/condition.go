package kube

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// Readiness is a new state of a pod's Ready condition. An empty Reason or Message removes the old one.
type Readiness struct {
	Status          corev1.ConditionStatus
	Since           metav1.Time
	Reason, Message string
	FieldManager    string
}

// SetPodReady writes a pod's Ready condition, and fails with a conflict if the pod has changed since it was read.
func SetPodReady(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, to Readiness) (*corev1.Pod, error) {
	// In a strategic merge patch, null removes a field. corev1.PodCondition would leave it out instead.
	condition := struct {
		Type    corev1.PodConditionType `json:"type"`
		Status  corev1.ConditionStatus  `json:"status"`
		Since   metav1.Time             `json:"lastTransitionTime"`
		Reason  *string                 `json:"reason"`
		Message *string                 `json:"message"`
	}{corev1.PodReady, to.Status, to.Since, nilIfEmpty(to.Reason), nilIfEmpty(to.Message)}
	patched, err := PatchCondition(ctx, client.CoreV1().Pods(pod.Namespace), pod, condition, to.FieldManager)
	if err != nil {
		return nil, fmt.Errorf("set the Ready condition of pod %s to %s: %w", pod.Name, to.Status, err)
	}
	return patched, nil
}

func nilIfEmpty(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// Patcher is a typed client, such as CoreV1().Nodes().
type Patcher[T metav1.Object] interface {
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
}

// PatchCondition merges one condition into an object's status, unless the object has changed since it was read.
func PatchCondition[T metav1.Object, C any](
	ctx context.Context, client Patcher[T], object T, condition C, fieldManager string,
) (T, error) {
	var patch struct {
		Metadata metav1.Preconditions `json:"metadata"`
		Status   struct {
			Conditions []C `json:"conditions"`
		} `json:"status"`
	}
	patch.Metadata, patch.Status.Conditions = *PinnedTo(object).Preconditions, []C{condition}
	encoded, err := json.Marshal(patch)
	if err != nil {
		return object, fmt.Errorf("encode a patch of %s: %w", object.GetName(), err)
	}
	options := metav1.PatchOptions{FieldManager: fieldManager}
	return client.Patch(ctx, object.GetName(), types.StrategicMergePatchType, encoded, options, "status")
}
