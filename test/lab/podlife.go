package lab

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	netutils "k8s.io/utils/net"
)

const (
	// warmingUp tells a pod that waits for ReadyAfter from one that a test or podberth has made unready.
	warmingUp = "warming up"
	// defaultStop lets a watcher see a deleted pod as terminating.
	defaultStop = 20 * time.Millisecond
	// defaultPodCIDR serves the nodes that have none.
	defaultPodCIDR = "10.0.0.0/24"
)

// syncPod takes the next step in a pod's life, if one is due.
func (k *kubelets) syncPod(ctx context.Context, name cache.ObjectName) error {
	pod := cached[corev1.Pod](k.pods, name.String())
	if pod == nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.timers, name)
		return nil
	}
	node := cached[corev1.Node](k.nodes, pod.Spec.NodeName)
	if node == nil {
		return nil
	}
	pod = pod.DeepCopy()
	pods := k.client.CoreV1().Pods(pod.Namespace)
	switch {
	case pod.DeletionTimestamp != nil:
		if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
			return nil // Only a finalizer keeps it.
		}
		if !k.isDue(pod, StopAfterAnnotation, defaultStop) {
			return nil
		}
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID},
		})
	case pod.Annotations[manualKey] != "":
		return nil
	case pod.Status.Phase == corev1.PodPending && pod.Status.StartTime == nil:
		if err := k.start(pod, node); err != nil {
			return err
		}
	case isWarmingUp(pod) && k.isDue(pod, ReadyAfterAnnotation, 0):
		setReadiness(pod, corev1.ConditionTrue, "", "")
	case IsReady(pod) && pod.Annotations[ExitAfterAnnotation] != "" && k.isDue(pod, ExitAfterAnnotation, 0):
		exit(pod)
	default:
		return nil
	}
	_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// timer is the wait before a pod's next step.
type timer struct {
	pod        types.UID
	annotation string
	delay      time.Duration
	began      time.Time
}

// isDue reports whether the delay in an annotation has passed since it was first asked about.
// If not, it queues the pod for when it will have.
func (k *kubelets) isDue(pod *corev1.Pod, annotation string, fallback time.Duration) bool {
	delay, err := time.ParseDuration(pod.Annotations[annotation])
	if err != nil {
		delay = fallback
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	name := cache.MetaObjectToName(pod)
	if running := k.timers[name]; running.pod != pod.UID || running.annotation != annotation || running.delay != delay {
		k.timers[name] = timer{pod: pod.UID, annotation: annotation, delay: delay, began: time.Now()}
	}
	left := delay - time.Since(k.timers[name].began)
	if left > 0 {
		k.queue.AddAfter(name, left)
	}
	return left <= 0
}

func (k *kubelets) start(pod *corev1.Pod, node *corev1.Node) (err error) {
	status, now := &pod.Status, metav1.Now()
	status.Phase, status.StartTime, status.HostIP = corev1.PodRunning, &now, "127.0.0.1"
	isInternal := func(address corev1.NodeAddress) bool { return address.Type == corev1.NodeInternalIP }
	if i := slices.IndexFunc(node.Status.Addresses, isInternal); i >= 0 {
		status.HostIP = node.Status.Addresses[i].Address
	}
	if status.PodIP = status.HostIP; !pod.Spec.HostNetwork {
		if status.PodIP, err = k.allocate(node); err != nil {
			return err
		}
	}
	status.PodIPs, status.ContainerStatuses = []corev1.PodIP{{IP: status.PodIP}}, nil
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
	for _, passed := range []corev1.PodConditionType{
		corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized,
	} {
		setCondition(pod, corev1.PodCondition{Type: passed, Status: corev1.ConditionTrue})
	}
	if pod.Annotations[ReadyAfterAnnotation] != "" {
		setReadiness(pod, corev1.ConditionFalse, "ContainersNotReady", warmingUp)
	} else {
		setReadiness(pod, corev1.ConditionTrue, "", "")
	}
	return nil
}

// allocate gives out the addresses of a node's range in rotation, so that one is seldom reused soon.
func (k *kubelets) allocate(node *corev1.Node) (string, error) {
	_, podCIDR, err := netutils.ParseCIDRSloppy(cmp.Or(node.Spec.PodCIDR, defaultPodCIDR))
	if err != nil {
		return "", err
	}
	neighbours, size := k.podsOn(node), int(netutils.RangeSize(podCIDR))
	k.mu.Lock()
	defer k.mu.Unlock()
	for range size {
		offset := (k.lastOffset[podCIDR.String()] + 1) % size
		k.lastOffset[podCIDR.String()] = offset
		address := netutils.AddIPOffset(netutils.BigForIP(podCIDR.IP), offset).String()
		if !slices.ContainsFunc(neighbours, func(pod any) bool { return as[corev1.Pod](pod).Status.PodIP == address }) {
			return address, nil
		}
	}
	return "", fmt.Errorf("%s is full", podCIDR)
}

func exit(pod *corev1.Pod) {
	code, _ := strconv.Atoi(pod.Annotations[ExitCodeAnnotation]) // Zero if absent.
	if pod.Status.Phase = corev1.PodSucceeded; code != 0 {
		pod.Status.Phase = corev1.PodFailed
	}
	setReadiness(pod, corev1.ConditionFalse, "PodCompleted", "")
	ended := &corev1.ContainerStateTerminated{ExitCode: int32(code), FinishedAt: metav1.Now()}
	for i := range pod.Status.ContainerStatuses {
		container := &pod.Status.ContainerStatuses[i]
		container.Started, container.State = new(false), corev1.ContainerState{Terminated: ended}
	}
}

func isWarmingUp(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Message == warmingUp
	})
}

func setReadiness(pod *corev1.Pod, status corev1.ConditionStatus, reason, message string) {
	setCondition(pod, corev1.PodCondition{Type: corev1.ContainersReady, Status: status, Reason: reason})
	setCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: status, Reason: reason, Message: message})
	for i := range pod.Status.ContainerStatuses {
		pod.Status.ContainerStatuses[i].Ready = status == corev1.ConditionTrue
	}
}

func setCondition(pod *corev1.Pod, condition corev1.PodCondition) {
	condition.LastTransitionTime = metav1.Now()
	isSame := func(c corev1.PodCondition) bool { return c.Type == condition.Type }
	pod.Status.Conditions = append(slices.DeleteFunc(pod.Status.Conditions, isSame), condition)
}
