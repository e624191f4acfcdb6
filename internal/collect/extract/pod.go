package extract

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/internal/text"
)

// messageLimit bounds what is kept of any one message.
const messageLimit = 1500

// Pod cuts down a pod.
func Pod(object *corev1.Pod) *snapshot.Pod {
	spec, status := &object.Spec, &object.Status
	pod := &snapshot.Pod{
		Meta:          labelled(snapshot.KindPod, &object.ObjectMeta),
		Node:          spec.NodeName,
		HostNetwork:   spec.HostNetwork,
		Placement:     placement(spec),
		Requests:      requests(object),
		Priority:      ptr.Deref(spec.Priority, 0),
		HasEmptyDir:   slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }),
		DeletionGrace: ptr.Deref(object.DeletionGracePeriodSeconds, 0),
		Phase:         status.Phase,
		Reason:        status.Reason,
	}
	if pod.IsDeleting() {
		pod.Finalizers = object.Finalizers
	}
	if status.StartTime != nil && pod.Annotations["karpenter.sh/do-not-disrupt"] != "" {
		pod.Started = status.StartTime.UTC()
	}
	ips := append(make([]string, 0, 3), status.PodIP)
	for _, ip := range status.PodIPs {
		ips = append(ips, ip.IP)
	}
	pod.IPs = snapshot.ParseAddrs(ips...)
	pod.Component = component(podRole(object, pod), spec)

	settled := status.Phase == corev1.PodRunning && record.IsReady(object)
	pod.Conditions = podConditions(status.Conditions, settled)
	for i, c := range pod.Conditions {
		// A pod that a handover has marked still works, and every decision must protect it as before.
		if settled && c.Type == string(corev1.PodReady) && !c.IsTrue() {
			pod.Conditions[i].Status, pod.Conditions[i].Since = corev1.ConditionTrue, record.HandoverOf(object).ReadySince
		}
	}
	if !settled || pod.Component != nil {
		for i, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
			pod.Containers = append(pod.Containers, container(&c, i < len(status.InitContainerStatuses), pod.Component != nil))
		}
	}
	return pod
}

func podConditions(conditions []corev1.PodCondition, settled bool) snapshot.Conditions {
	var kept snapshot.Conditions
	for _, c := range conditions {
		ofStartUp := c.Type == corev1.PodScheduled || c.Type == corev1.PodReadyToStartContainers || c.Type == corev1.ContainersReady
		if c.Type != corev1.PodReady && c.Type != corev1.DisruptionTarget && (settled || !ofStartUp) {
			continue
		}
		condition := snapshot.Condition{Type: string(c.Type), Status: c.Status, Reason: c.Reason, Since: c.LastTransitionTime.UTC()}
		if c.Type == corev1.PodScheduled || c.Type == corev1.DisruptionTarget {
			condition.Message = c.Message
		}
		kept = append(kept, condition)
	}
	return kept
}

func container(status *corev1.ContainerStatus, init, keepMessage bool) snapshot.Container {
	c := snapshot.Container{Name: status.Name, Init: init, Ready: status.Ready, Restarts: int(status.RestartCount)}
	ended := status.LastTerminationState.Terminated
	switch state := status.State; {
	case state.Waiting != nil:
		c.Waiting = state.Waiting.Reason
	case state.Running != nil:
		c.Started = state.Running.StartedAt.UTC()
	case state.Terminated != nil:
		ended = state.Terminated
		c.Started = ended.StartedAt.UTC()
	}
	if ended != nil {
		c.LastExit = &snapshot.Exit{Code: int(ended.ExitCode), Reason: ended.Reason, At: ended.FinishedAt.UTC()}
		if keepMessage {
			// A message that falls back to the log ends with the error.
			c.LastExit.Message = text.Shorten(ended.Message[max(0, len(ended.Message)-messageLimit):], messageLimit)
		}
	}
	return c
}

func placement(spec *corev1.PodSpec) snapshot.Placement {
	p := snapshot.Placement{NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		p.Affinity = spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil {
		p.AntiAffinity = spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return p
}

func requests(pod *corev1.Pod) snapshot.Resources {
	if spec := &pod.Spec; len(spec.Containers) == 1 && len(spec.InitContainers) == 0 && spec.Overhead == nil && spec.Resources == nil {
		return resourceAmounts(spec.Containers[0].Resources.Requests)
	}
	return resourceAmounts(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
}
