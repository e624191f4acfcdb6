package snapshot

import (
	"cmp"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Pod is a Kubernetes pod.
type Pod struct {
	Meta
	Node        string
	HostNetwork bool
	Placement   Placement
	Requests    Resources
	Priority    int32
	HasEmptyDir bool
	// DeletionGrace is the grace period, in seconds, of a deletion that has begun.
	DeletionGrace int64
	// Finalizers are kept only for a pod that is being deleted.
	Finalizers []string

	// Started is the status's startTime. It is kept only for a pod that asks Karpenter not to disrupt it.
	Started    time.Time
	Phase      corev1.PodPhase
	Reason     string
	IPs        []netip.Addr
	Conditions Conditions
	// Containers are kept only for a pod that is not running and ready, or is a Component.
	Containers []Container
	// Component is nil for an ordinary workload.
	Component *Component
}

// Container is the state of one container.
type Container struct {
	Name     string
	Init     bool
	Ready    bool
	Restarts int
	// Waiting is the reason for which it is not running.
	Waiting string
	// Started is set once it runs, or has run.
	Started  time.Time
	LastExit *Exit
}

// Exit is how a container last ended.
type Exit struct {
	Code   int
	Reason string
	// Message is kept only for a Component.
	Message string
	At      time.Time
}

// Ready returns the Ready condition.
func (p *Pod) Ready() Condition { return p.Conditions.Get(string(corev1.PodReady)) }

// IsReady reports a pod that can serve. Old kubelets leave Ready=True on a pod that has ended.
func (p *Pod) IsReady() bool { return p.Ready().IsTrue() && !p.IsTerminal() }

// HandoverReason is the reason of the Ready=False with which podberth takes a pod out of its Services before evicting it.
const HandoverReason = "PodberthHandover"

// IsHandingOver reports a pod that podberth has marked unready. While it works, its facts say that it is Ready all the same.
func (p *Pod) IsHandingOver() bool { return p.Ready().Reason == HandoverReason && !p.IsTerminal() }

// ListedAsTerminating is the Reason of a pod that a pasted table shows as Terminating, which does not say since when.
const ListedAsTerminating = "ListedAsTerminating"

// IsTerminal reports a pod that has ended for good.
func (p *Pod) IsTerminal() bool { return p.Phase == corev1.PodFailed || p.Phase == corev1.PodSucceeded }

// TestPodLabel marks the pods that podberth verify starts.
const TestPodLabel = "podberth.dev/verify"

// IsTestPod reports a pod of podberth verify, which is about to be removed.
func (p *Pod) IsTestPod() bool { return p.Labels[TestPodLabel] != "" }

// IsScheduled reports the condition PodScheduled.
func (p *Pod) IsScheduled() bool { return p.Conditions.Get(string(corev1.PodScheduled)).IsTrue() }

// IsDaemon reports a DaemonSet's pod.
func (p *Pod) IsDaemon() bool { return p.Controller.Kind == KindDaemonSet }

// IsMirror reports the API's copy of a static pod.
func (p *Pod) IsMirror() bool {
	_, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || p.Controller.Kind == KindNode
}

// HoldsAddress reports a pod that occupies one of its node's pod addresses.
// The kubelet publishes the address late, so a ready sandbox or a running pod counts too.
func (p *Pod) HoldsAddress() bool {
	if p.HostNetwork || p.IsTerminal() {
		return false
	}
	return len(p.IPs) > 0 || p.Phase == corev1.PodRunning || p.Conditions.Get(string(corev1.PodReadyToStartContainers)).IsTrue()
}

// DeletionBegan returns when the pod was asked to stop.
func (p *Pod) DeletionBegan() time.Time {
	return p.Deleted.Add(-time.Duration(p.DeletionGrace) * time.Second)
}

// NamespaceInCommand returns the pod's namespace, or a word to fill in where a pasted table has left it out.
func (p *Pod) NamespaceInCommand() string { return cmp.Or(p.Namespace, "NAMESPACE") }
