// Package podutil answers questions about pods and their PodDisruptionBudgets, as the API server returns them.
// It is pure, and imports no client.
package podutil

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition returns one of a pod's conditions, or the zero value.
func Condition(pod *corev1.Pod, wanted corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == wanted {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// IsReady reads the Ready condition alone, as Services and PodDisruptionBudgets do.
func IsReady(pod *corev1.Pod) bool {
	return Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// IsTerminal reports a pod that has stopped for good.
func IsTerminal(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsActive reports a pod that has not stopped and is not being deleted.
func IsActive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !IsTerminal(pod) }

// IsMirror reports the API server's copy of a static pod.
func IsMirror(pod *corev1.Pod) bool {
	_, found := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return found
}

// IsDaemon reports a pod of Kubernetes' own DaemonSet. Another API group's kind of that name does not count.
func IsDaemon(pod *corev1.Pod) bool { return AppsController(pod, "DaemonSet") != nil }

// AppsController returns an object's controller if that is of the given kind in apps/v1, and otherwise nil.
func AppsController(object metav1.Object, kind string) *metav1.OwnerReference {
	if owner := metav1.GetControllerOf(object); owner != nil && owner.Kind == kind && owner.APIVersion == "apps/v1" {
		return owner
	}
	return nil
}

// ToleratesCordon reports tolerations with which the scheduler may place a pod on a cordoned node.
func ToleratesCordon(tolerations []corev1.Toleration) bool {
	cordon := &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return slices.ContainsFunc(tolerations, func(toleration corev1.Toleration) bool {
		return toleration.ToleratesTaint(logr.Discard(), cordon, false)
	})
}

// IsInlineDisk reports a block device that a pod names without a PersistentVolumeClaim, and that attaches to its node.
func IsInlineDisk(v corev1.VolumeSource) bool {
	return v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil || v.AzureDisk != nil || v.Cinder != nil ||
		v.VsphereVolume != nil || v.RBD != nil || v.ISCSI != nil || v.FC != nil
}
