package disruption

import (
	"strings"

	"github.com/podberth/podberth/internal/drainers"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// criticalPriority is that of system-cluster-critical, the lower of the two built-in classes.
const criticalPriority = 2_000_000_000

// Owner returns the workload whose replica a pod is, without its UID. A pod that has none is its own.
// The ReplicaSets of one Deployment count as one, and so does a pod that a surge has released from them.
func (c *Cluster) Owner(pod *snapshot.Pod) snapshot.Ref {
	owner := pod.Controller
	switch owner.Kind {
	case snapshot.KindReplicaSet:
		hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		if set := c.snap.Workload(owner.Kind, owner.Key); set != nil {
			if set.Controller.Kind != "" {
				owner = set.Controller
			}
		} else if name, found := strings.CutSuffix(owner.Name, "-"+hash); found && hash != "" {
			owner.Kind, owner.Name = snapshot.KindDeployment, name
		}
	case "":
		owner = pod.Ref
		if deployment := SurgedFrom(pod); deployment != "" {
			owner.Kind, owner.Name = snapshot.KindDeployment, deployment
		}
	}
	owner.UID = ""
	return owner
}

// SurgedFrom returns the Deployment from which a surge has released a pod, or "".
func SurgedFrom(pod *snapshot.Pod) string {
	if kept, err := record.Decode(pod.UID, pod.Annotations); err == nil && kept.IsDetached() {
		return kept.Surge.Deployment.Name
	}
	return ""
}

// Replicas returns all pods of a workload that Owner named.
func (c *Cluster) Replicas(owner snapshot.Ref) []*snapshot.Pod {
	if c.replicas[owner.Namespace] == nil {
		byOwner := map[snapshot.Ref][]*snapshot.Pod{}
		for _, pod := range c.snap.PodsIn(owner.Namespace) {
			own := c.Owner(pod)
			byOwner[own] = append(byOwner[own], pod)
		}
		c.replicas[owner.Namespace] = byOwner
	}
	return c.replicas[owner.Namespace][owner]
}

// ReadyReplicas returns the pods of a workload that serve and are not on their way out.
func (c *Cluster) ReadyReplicas(owner snapshot.Ref) []*snapshot.Pod {
	var ready []*snapshot.Pod
	for _, pod := range c.Replicas(owner) {
		if c.serves(pod) {
			ready = append(ready, pod)
		}
	}
	return ready
}

// serves distrusts the Ready condition of a pod whose node has failed.
func (c *Cluster) serves(pod *snapshot.Pod) bool {
	node := c.snap.Node(pod.Node)
	return pod.IsReady() && !pod.IsDeleting() && (node == nil || !IsDown(node))
}

func (c *Cluster) countLive(owner snapshot.Ref) int {
	live := 0
	for _, pod := range c.Replicas(owner) {
		if !pod.IsTerminal() {
			live++
		}
	}
	return live
}

// IsReplica reports a pod whose loss can be an outage: not a Job's, and not one that belongs to its node.
func IsReplica(pod *snapshot.Pod) bool {
	return pod.Controller.Kind != snapshot.KindJob && !pod.IsDaemon() && !pod.IsMirror()
}

// IsLastReady reports a serving pod whose workload has no serving replica outside the pods that leave with it.
// Pass nil when the pod leaves alone.
func (c *Cluster) IsLastReady(pod *snapshot.Pod, alsoLeaves func(*snapshot.Pod) bool) bool {
	if !IsReplica(pod) || !c.serves(pod) {
		return false
	}
	for _, other := range c.ReadyReplicas(c.Owner(pod)) {
		if other != pod && (alsoLeaves == nil || !alsoLeaves(other)) {
			return false
		}
	}
	return true
}

// MustLeave reports a pod that a drain has yet to remove: one that runs and does not belong to its node.
func MustLeave(pod *snapshot.Pod) bool {
	return !pod.IsTerminal() && !pod.IsDaemon() && !pod.IsMirror()
}

// IsCritical reports a pod that others may need while they stop, and that therefore leaves last.
func IsCritical(pod *snapshot.Pod) bool { return pod.Priority >= criticalPriority }

// DoNotDisrupt returns the annotation or label, as key=value, by which a pod asks not to be evicted, or "".
func (c *Cluster) DoNotDisrupt(pod *snapshot.Pod) string { return drainers.DoNotDisrupt(c.snap, pod) }
