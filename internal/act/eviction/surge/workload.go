package surge

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubectl/pkg/util/podutils"

	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// workload is a pod's Deployment and ReplicaSet as they are now. Either owner may be gone.
type workload struct {
	surge      *record.Surge
	deployment *appsv1.Deployment
	set        *appsv1.ReplicaSet
	// pods are the workload's other active pods, whichever ReplicaSet has them.
	pods []*corev1.Pod
}

func (s Surger) readWorkload(ctx context.Context, pod *podstate.Pod) (workload, error) {
	f := workload{surge: pod.Record.Surge}
	var err error
	if f.deployment, err = getOwner(ctx, s.Kube.AppsV1().Deployments(pod.Namespace).Get, f.surge.Deployment); err != nil {
		return f, err
	}
	if f.set, err = getOwner(ctx, s.Kube.AppsV1().ReplicaSets(pod.Namespace).Get, f.surge.ReplicaSet); err != nil {
		return f, err
	}
	return f, s.readPods(ctx, pod.Pod, &f)
}

func (s Surger) readPods(ctx context.Context, pod *corev1.Pod, f *workload) error {
	var selector *metav1.LabelSelector
	switch {
	case f.deployment != nil:
		selector = f.deployment.Spec.Selector
	case f.set != nil:
		selector = f.set.Spec.Selector
	default:
		return nil
	}
	pods, err := listPods(ctx, s.Kube, pod.Namespace, selector)
	f.pods = nil
	for i := range pods {
		if other := &pods[i]; other.UID != pod.UID && podutil.IsActive(other) {
			f.pods = append(f.pods, other)
		}
	}
	return err
}

// matchesRecord checks a record against the objects that it names.
// Whoever may annotate the pod can write one, its kubelet
// included, and must not thereby have it adopted by a ReplicaSet that would not adopt it anyway, or have it evicted.
func (f workload) matchesRecord(pod *corev1.Pod) bool {
	if metav1.GetControllerOf(pod) != nil && controllerOf(pod, "Deployment") != f.surge.Deployment {
		return false
	}
	if f.set != nil {
		return podutil.Selects(f.set.Spec.Selector, labels.Merge(pod.Labels, labels.Set{hashLabel: f.surge.Hash})) &&
			(f.deployment == nil || metav1.IsControlledBy(f.set, f.deployment)) && f.isOwner(pod)
	}
	return f.isOwner(pod) && (f.deployment == nil || podutil.Selects(f.deployment.Spec.Selector, pod.Labels))
}

// isOwner reports the owner reference that a surge gives a pod, and that no kubelet can write.
// Deleting a Deployment with --cascade=orphan removes it, and leaves the ReplicaSet and the record's label.
func (f workload) isOwner(pod *corev1.Pod) bool {
	isOrphan := f.deployment == nil && f.set != nil && metav1.GetControllerOf(f.set) == nil && pod.Labels[record.Key] != ""
	return isOrphan || slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "Deployment" && string(owner.UID) == f.surge.Deployment.UID
	})
}

// isFull reports a ReplicaSet that has as many pods as it wants without this one.
func (f workload) isFull() bool { return len(f.members()) >= wanted(f.set.Spec.Replicas) }

// isSuperseded reports that the pod's ReplicaSet has gone or wants no pods.
func (f workload) isSuperseded() bool { return f.set == nil || wanted(f.set.Spec.Replicas) == 0 }

// isScaledToZero reports a Deployment that wants no pods, and a ReplicaSet that can remove this one.
func (f workload) isScaledToZero() bool {
	return f.set != nil && f.deployment != nil && wanted(f.deployment.Spec.Replicas) == 0
}

// members returns the other pods of the pod's ReplicaSet.
func (f workload) members() []*corev1.Pod {
	return filter(f.pods, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, f.set) })
}

// replacements returns the members that were created after the pod was detached.
func (f workload) replacements() []*corev1.Pod {
	return filter(f.members(), func(pod *corev1.Pod) bool {
		created := pod.CreationTimestamp.Time
		return created.After(f.surge.Newest) || created.Equal(f.surge.Newest) && !slices.Contains(f.surge.NewestUIDs, string(pod.UID))
	})
}

// creationFailure returns why the ReplicaSet cannot create a pod, such as a quota, or "".
func (f workload) creationFailure() string {
	for _, condition := range f.set.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
			return condition.Message
		}
	}
	return ""
}

func available(pods []*corev1.Pod, minReadySeconds int32, now time.Time) []*corev1.Pod {
	return filter(pods, func(pod *corev1.Pod) bool { return podutils.IsPodAvailable(pod, minReadySeconds, metav1.NewTime(now)) })
}

func filter(pods []*corev1.Pod, keep func(*corev1.Pod) bool) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !keep(pod) })
}
