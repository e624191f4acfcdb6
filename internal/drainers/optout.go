package drainers

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

// DoNotRemove returns the annotation by which a node asks autoscalers not to remove it, or "".
func DoNotRemove(node *snapshot.Node) string {
	for _, key := range []string{"karpenter.sh/do-not-disrupt",
		"cluster-autoscaler.kubernetes.io/scale-down-disabled"} {
		if node.Annotations[key] == "true" {
			return key + "=true"
		}
	}
	return ""
}

// ranFor is the time that Karpenter compares with a do-not-disrupt duration. It counts from status.startTime, and
// protects a pod that has none yet. A running pod always has one, so there its creation stands in for a lost field.
func ranFor(s *snapshot.Snapshot, pod *snapshot.Pod) time.Duration {
	if pod.Started.IsZero() && pod.Phase != corev1.PodRunning {
		return 0
	}
	return s.Age(cmp.Or(pod.Started, pod.Created))
}

// DoNotDisrupt returns the annotation or label, as key=value, by which a pod asks not to be evicted, or "".
// Neither the API server nor kubectl honours any of them.
func DoNotDisrupt(s *snapshot.Snapshot, pod *snapshot.Pod) string {
	if pod.IsTerminal() || pod.IsDeleting() {
		return ""
	}
	const karpenter = "karpenter.sh/do-not-disrupt"
	if span, err := time.ParseDuration(pod.Annotations[karpenter]); err == nil && span > 0 && ranFor(s, pod) < span {
		return karpenter + "=" + pod.Annotations[karpenter]
	}
	for _, marker := range []struct {
		in         snapshot.Labels
		key, value string
	}{
		{pod.Annotations, karpenter, "true"},
		{pod.Annotations, "karpenter.sh/do-not-evict", "true"},
		{pod.Annotations, "cluster-autoscaler.kubernetes.io/safe-to-evict", "false"},
		{pod.Labels, "cluster.x-k8s.io/drain", "skip"},
		{pod.Labels, "cluster.x-k8s.io/drain", "wait-completed"},
	} {
		if marker.in[marker.key] == marker.value {
			return marker.key + "=" + marker.value
		}
	}
	const descheduler = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
	if value, found := pod.Annotations[descheduler]; found && value != "false" {
		return descheduler + "=" + value
	}
	return ""
}
