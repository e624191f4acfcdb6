package repair

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/snapshot"
)

// getter is the Get of a typed client.
type getter[T metav1.Object] func(context.Context, string, metav1.GetOptions) (T, error)

// onLatest reads the very object that ref names, and lets write check it and make a write that is pinned to it.
// If the object changes in between, it does both again.
func onLatest[T metav1.Object](ctx context.Context, get getter[T], ref snapshot.Ref, write func(T) error) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if string(object.GetUID()) != ref.UID {
			return errNotNeeded
		}
		return write(object)
	})
	if apierrors.IsNotFound(err) {
		return errNotNeeded
	}
	return err
}

func (c *cluster) onLatestPod(ctx context.Context, ref snapshot.Ref, write func(*corev1.Pod) error) error {
	return onLatest(ctx, c.kube.CoreV1().Pods(ref.Namespace).Get, ref, func(pod *corev1.Pod) error {
		if pod.DeletionTimestamp != nil {
			return errNotNeeded
		}
		return write(pod)
	})
}

// evict removes a pod as it was read. A PDB that forbids it is a refusal.
func (c *cluster) evict(ctx context.Context, pod *corev1.Pod) error {
	err := kube.RemovePod(ctx, c.kube, pod, kube.Removal{IfUnchanged: true})
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		return refuse("%s", cause.Message)
	}
	return err
}

// delete removes a pod that serves nothing, as it was read. It asks no PDB.
func (c *cluster) delete(ctx context.Context, pod *corev1.Pod) error {
	return kube.RemovePod(ctx, c.kube, pod, kube.Removal{IfUnchanged: true, IgnoreBudget: true})
}
