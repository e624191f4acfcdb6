package handover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/podberth/podberth/internal/act/eviction/keeper"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
)

const deniedStatus = "podberth may not patch pods/status"

// mark sets the pod's Ready condition to False. Its labels, and so its NetworkPolicies and budgets, stay as they are.
func (r Runner) mark(ctx context.Context, pod *keeper.Pod) error {
	own := pod.Record.Handover
	if isRecorded := own.Marks > 0 && own.Left.IsZero(); !isRecorded {
		own.Marks, own.Left, own.ReadySince = own.Marks+1, time.Time{}, record.ConditionOf(pod.Pod, corev1.PodReady).LastTransitionTime.UTC()
		if err := r.Save(ctx, pod, keeper.Change{}); err != nil {
			return err
		}
	}
	err := r.setReady(ctx, pod, readiness{
		Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(r.Clock.Now()),
		Reason: new(snapshot.HandoverReason), Message: new("podberth is moving this pod's traffic to other pods before it evicts it."),
	})
	if apierrors.IsForbidden(err) {
		own.Unmarked, own.Left = deniedStatus, r.Clock.Now().UTC()
		return r.Save(ctx, pod, keeper.Change{})
	}
	return err
}

// Undo ends a pod's handover, and is safe to repeat. It makes the pod Ready only if the mark is all that keeps it unready.
func (r Runner) Undo(ctx context.Context, pod *keeper.Pod) error {
	own := pod.Record.Handover
	if own == nil {
		return nil
	}
	if record.IsMarked(pod.Pod) && pod.DeletionTimestamp == nil {
		// The node controller leaves a condition that is False already as it is, so the mark may hide a failed node.
		isDown, err := r.IsNodeDown(ctx, pod.Pod)
		if err == nil && !isDown {
			err = r.setReady(ctx, pod, readiness{Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(own.ReadySince)})
		}
		if err != nil {
			return err
		}
	}
	pod.Record.Handover = nil
	err := r.Save(ctx, pod, keeper.Change{})
	if err != nil {
		pod.Record.Handover = own
	}
	return err
}

// UndoLatest rereads a pod and undoes its handover if that is for the given surge, or with "" if it is the pod's own.
func (r Runner) UndoLatest(ctx context.Context, target store.Target, surgeOf string) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod, found, err := r.Read(ctx, target)
		if !found || pod.Record.Handover == nil || pod.Record.Handover.For != surgeOf {
			return err
		}
		return r.Undo(ctx, pod)
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// UndoFor undoes the handovers that a pod's surge began for its replacements. It needs no more of that pod than its UID.
func (r Runner) UndoFor(ctx context.Context, surging store.Target) error {
	list, err := r.Kube.CoreV1().Pods(surging.Namespace).List(ctx, metav1.ListOptions{LabelSelector: record.Key})
	if apierrors.IsForbidden(err) {
		return nil // A user who may not list pods has begun no surge.
	} else if err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	for i := range list.Items {
		if pod := &list.Items[i]; record.HandoverOf(pod) != nil && record.HandoverOf(pod).For == string(surging.UID) {
			err = errors.Join(err, r.UndoLatest(ctx, store.TargetOf(pod), string(surging.UID)))
		}
	}
	return err
}

// readiness is the Ready condition in a strategic merge patch, where null removes a field.
type readiness struct {
	Type               corev1.PodConditionType `json:"type"`
	Status             corev1.ConditionStatus  `json:"status"`
	Reason             *string                 `json:"reason"`
	Message            *string                 `json:"message"`
	LastTransitionTime metav1.Time             `json:"lastTransitionTime"`
}

func (r Runner) setReady(ctx context.Context, pod *keeper.Pod, ready readiness) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Status struct {
			Conditions []readiness `json:"conditions"`
		} `json:"status"`
	}
	ready.Type = corev1.PodReady
	patch.Metadata.ResourceVersion, patch.Status.Conditions = pod.ResourceVersion, []readiness{ready}
	encoded, err := json.Marshal(patch)
	if err != nil {
		return fmt.Errorf("encode a patch of pod %s: %w", pod.Name, err)
	}
	options := metav1.PatchOptions{FieldManager: keeper.FieldManager}
	patched, err := r.Kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, encoded, options, "status")
	if err != nil {
		return fmt.Errorf("set the Ready condition of pod %s to %s: %w", pod.Name, ready.Status, err)
	}
	pod.Pod = patched
	return nil
}
