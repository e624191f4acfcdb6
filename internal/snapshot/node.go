package snapshot

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Node is a Kubernetes node.
type Node struct {
	Meta
	ProviderID    string
	Unschedulable bool
	// CordonedBy is the field manager that set Unschedulable, and CordonedAt its last write.
	CordonedBy string
	CordonedAt time.Time
	Finalizers []string
	Taints     []corev1.Taint
	PodCIDRs   []netip.Prefix
	// PodCIDRUnknown means that the evidence hides whether the node has a podCIDR, or which:
	// it was redacted or cut off.
	PodCIDRUnknown bool
	InternalIPs    []netip.Addr
	Capacity       Resources
	Allocatable    Resources
	// Allocated is what its pods request, as kubectl describe sums it. It is nil for a node from any other source.
	Allocated      Resources
	Conditions     Conditions
	KubeletVersion string
	BootID         string
	// PlannedSubnet is set only on the description of a node that does not exist yet.
	PlannedSubnet string `json:",omitempty"`
}

// Lease is a node's heartbeat, or a control-plane component's leader lease.
type Lease struct {
	Meta
	Renewed time.Time
}

// Ready returns the Ready condition.
func (n *Node) Ready() Condition { return n.Conditions.Get(string(corev1.NodeReady)) }

// NetworkUnavailable returns that condition. It is normal for it to be absent.
func (n *Node) NetworkUnavailable() Condition {
	return n.Conditions.Get(string(corev1.NodeNetworkUnavailable))
}

// Zone returns the zone by the cloud's name for it. TKE's standard label holds a number, so its disk label comes first.
func (n *Node) Zone() string {
	return n.Labels.First("topology.com.tencent.cloud.csi.cbs/zone", corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone)
}

// InstanceType returns the machine type, or "".
func (n *Node) InstanceType() string {
	return n.Labels.First(corev1.LabelInstanceTypeStable, corev1.LabelInstanceType)
}

// Pool returns the node group or pool, or "".
func (n *Node) Pool() string {
	return n.Labels.First("karpenter.sh/nodepool", "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name",
		"tke.cloud.tencent.com/nodepool-id", "node.tke.cloud.tencent.com/machineset", "cloud.google.com/gke-nodepool",
		"kubernetes.azure.com/agentpool", "agentpool", "kops.k8s.io/instancegroup")
}

// InstanceID returns the cloud's name for the machine, or "".
func (n *Node) InstanceID() string {
	if id := n.Labels["cloud.tencent.com/node-instance-id"]; id != "" {
		return id
	}
	return n.ProviderID[strings.LastIndex(n.ProviderID, "/")+1:]
}

// HasPodCIDR reports a node that Kubernetes has given a range, whether or not its CNI uses it.
func (n *Node) HasPodCIDR() bool { return len(n.PodCIDRs) > 0 }

// ShowsPodCIDR reports that the evidence says which podCIDR the node has, if any.
func (n *Node) ShowsPodCIDR() bool { return n.WasRead() && !n.PodCIDRUnknown }

// IsWindows reports a Windows node.
func (n *Node) IsWindows() bool { return n.Labels[corev1.LabelOSStable] == "windows" }

// IsVirtual reports a node that stands for a serverless service, and so has no CNI of its own.
func (n *Node) IsVirtual() bool {
	return n.Labels["eks.amazonaws.com/compute-type"] == "fargate" || n.Labels["type"] == "virtual-kubelet" || n.InstanceType() == "eklet"
}

// MaxPods returns how many pods the scheduler will place, or 0 when the node does not say.
func (n *Node) MaxPods() int {
	if pods, found := n.Allocatable[corev1.ResourcePods]; found {
		return int(pods)
	}
	return int(n.Capacity[corev1.ResourcePods])
}

// Taint returns the first taint with a key.
func (n *Node) Taint(key string) (corev1.Taint, bool) {
	if i := slices.IndexFunc(n.Taints, func(t corev1.Taint) bool { return t.Key == key }); i >= 0 {
		return n.Taints[i], true
	}
	return corev1.Taint{}, false
}
