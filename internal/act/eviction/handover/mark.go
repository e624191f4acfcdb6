package handover

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
)

const deniedStatus = "podberth may not patch pods/status"

// mark sets the pod's Ready condition to False. Its labels, and so its NetworkPolicies and budgets, stay as they are.
func (r Runner) mark(ctx context.Context, pod *podstate.Pod) error {
	own := pod.Record.Handover
	if isRecorded := own.Marks > 0 && own.Left.IsZero(); !isRecorded {
		own.Marks, own.Left = own.Marks+1, time.Time{}
		own.ReadySince = podutil.Condition(pod.Pod, corev1.PodReady).LastTransitionTime.UTC()
		if err := r.Save(ctx, pod, podstate.Change{}); err != nil {
			return err
		}
	}
	err := r.setReady(ctx, pod, kube.Readiness{
		Status: corev1.ConditionFalse, Since: metav1.NewTime(r.Clock.Now()), Reason: snapshot.HandoverReason,
		Message: "podberth is moving this pod's traffic to other pods before it evicts it.",
	})
	if apierrors.IsForbidden(err) {
		own.Unmarked, own.Left = deniedStatus, r.Clock.Now().UTC()
		return r.Save(ctx, pod, podstate.Change{})
	}
	return err
}

// Undo ends a pod's handover, and is safe to repeat. It makes the pod Ready only if the mark is all that keeps it unready.
func (r Runner) Undo(ctx context.Context, pod *podstate.Pod) error {
	own := pod.Record.Handover
	if own == nil {
		return nil
	}
	if record.IsMarked(pod.Pod) && pod.DeletionTimestamp == nil {
		// The node controller leaves a condition that is False already as it is, so the mark may hide a failed node.
		isDown, err := r.IsNodeDown(ctx, pod.Pod)
		if err == nil && !isDown {
			since := metav1.NewTime(own.ReadySince)
			err = r.setReady(ctx, pod, kube.Readiness{Status: corev1.ConditionTrue, Since: since})
		}
		if err != nil {
			return err
		}
	}
	pod.Record.Handover = nil
	err := r.Save(ctx, pod, podstate.Change{})
	if err != nil {
		pod.Record.Handover = own
	}
	return err
}

// UndoAmong undoes the handovers that a pod's surge began for its replacements, or with "" the pods' own.
// It rereads each pod that has one, so the pods may be out of date.
func (r Runner) UndoAmong(ctx context.Context, pods []*corev1.Pod, surging types.UID) error {
	isBegun := func(pod *corev1.Pod) bool {
		begun := record.HandoverOf(pod)
		return begun != nil && begun.For == string(surging)
	}
	var errs []error
	for _, pod := range pods {
		if !isBegun(pod) {
			continue
		}
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			latest, found, err := r.Read(ctx, store.TargetOf(pod))
			if !found || !isBegun(latest.Pod) {
				return err
			}
			return r.Undo(ctx, latest)
		})
		if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// UndoFor is UndoAmong for a whole namespace. The surging pod may be gone.
func (r Runner) UndoFor(ctx context.Context, surging store.Target) error {
	list, err := r.Kube.CoreV1().Pods(surging.Namespace).List(ctx, metav1.ListOptions{LabelSelector: record.Key})
	if apierrors.IsForbidden(err) {
		return nil // A user who may not list pods has begun no surge.
	} else if err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range pods {
		pods[i] = &list.Items[i]
	}
	return r.UndoAmong(ctx, pods, surging.UID)
}

func (r Runner) setReady(ctx context.Context, pod *podstate.Pod, to kube.Readiness) error {
	to.FieldManager = podstate.FieldManager
	patched, err := kube.SetPodReady(ctx, r.Kube, pod.Pod, to)
	if err == nil {
		pod.Pod = patched
	}
	return err
}
