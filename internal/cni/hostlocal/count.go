package hostlocal

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

type allocator struct {
	snapshot *snapshot.Snapshot
	name     string
	// assumed means that only the nodes' podCIDRs point to host-local.
	assumed bool
	cluster *Cluster
}

// Reserved is what host-local keeps of a node's range: network, gateway and broadcast.
const Reserved = 3

func (a *allocator) rangeOf(node *snapshot.Node) Range {
	inUse := cni.AddressesInUse(a.snapshot, node)
	return Range{CIDRs: node.PodCIDRs, Reserved: Reserved, InUse: inUse, Assumed: a.assumed || node.PodCIDRUnknown}
}

func (a *allocator) Count(node *snapshot.Node) cni.Count {
	return a.rangeOf(node).Count(a.cluster.For(node))
}

func (a *allocator) Pools() []*cni.Pool { return a.cluster.Pools() }

func (a *allocator) Gaps() []snapshot.Gap { return a.cluster.Gaps() }

// KubernetesCluster returns the range from which the controller manager gives nodes theirs.
func KubernetesCluster(s *snapshot.Snapshot) *Cluster {
	var settings snapshot.Settings
	var managerSeen bool
	for _, pod := range s.PodsOfRole(snapshot.ControllerManager) {
		settings, managerSeen = pod.Component.Settings, true
	}
	// flannel's network is its own setting, but it must hold every node's range.
	listed := cmp.Or(settings["--cluster-cidr"], s.ConfigMap("kubeadm-config")["podRange"], s.ConfigMap("kube-flannel-cfg")["podRange"],
		s.ConfigMap("canal-config")["podRange"], s.ConfigMap("rke2-canal-config")["podRange"])
	for _, pod := range s.PodsOfRole(snapshot.KubeProxy) {
		listed = cmp.Or(listed, pod.Component.Settings["--cluster-cidr"])
	}
	cidrs := s.PodRanges
	if len(cidrs) == 0 {
		cidrs = cni.ParseRanges(listed)
	}
	if managed := s.Cloud.Cluster; len(cidrs) == 0 && managed != nil && managed.PodRange.IsValid() {
		cidrs = []netip.Prefix{managed.PodRange}
	}
	var taken []netip.Prefix
	for _, node := range s.Nodes {
		taken = append(taken, node.PodCIDRs...)
	}
	bits, _ := strconv.Atoi(cmp.Or(settings["--node-cidr-mask-size-ipv4"], settings["--node-cidr-mask-size"])) // 0 lets the nodes tell.
	cluster := NewCluster("cluster-range", cidrs, bits, taken, s.Coverage.Covers(snapshot.KindNode, ""))
	if managed := s.Cloud.Cluster; managed != nil && slices.ContainsFunc(cidrs, managed.ServiceRange.Overlaps) {
		// TKE's GlobalRouter cuts the Service range from the pod range.
		cluster = NewCluster("cluster-range", cidrs, cluster.NodeBits, append(taken, managed.ServiceRange),
			s.Coverage.Covers(snapshot.KindNode, ""))
	}
	// In a managed cloud the cloud controller may be the one that allocates.
	cluster.Disabled = managerSeen && !settings.IsOn("--allocate-node-cidrs") && !slices.ContainsFunc(s.PodsOfRole(snapshot.CloudController),
		func(pod *snapshot.Pod) bool { return pod.Component.Settings.IsOn("--allocate-node-cidrs") })
	cluster.LookUp = "kubectl cluster-info dump | grep -m1 -e --cluster-cidr"
	if slices.ContainsFunc(s.Nodes, isGKE) {
		cluster.LookUp = "gcloud container clusters describe CLUSTER --location LOCATION " +
			"--format='value(clusterIpv4Cidr)'"
		cluster.Widen = AddGKERange()
		cluster.addGKEPools(s, taken)
	} else {
		cluster.Widen = editControllerManager(s, "On each control plane node, expand --cluster-cidr "+
			"so that the new CIDR contains the old one. Make the same change in the CNI and kube-proxy")
		cluster.Pool.Widen = cluster.Widen
	}
	return cluster
}

// Range is a node's own range.
type Range struct {
	CIDRs []netip.Prefix
	// Reserved is how many addresses of the range serve no pod.
	Reserved int
	InUse    cni.Number
	// Assumed means that the CNI may not use the range at all.
	Assumed bool
	// InMemory means that the agent keeps the leases, so that its restart drops those with no pod.
	InMemory bool
}

// Limit returns how many pods the range serves. Where the node has IPv4, that is what runs out.
func (r Range) Limit() int {
	cidrs := cni.IPv4(r.CIDRs)
	if len(cidrs) == 0 {
		cidrs = r.CIDRs
	}
	size := 0
	for _, cidr := range cidrs {
		size += cni.Size(cidr)
	}
	return max(0, size-r.Reserved)
}

// Count returns the node's addresses, all of which it holds from the start.
func (r Range) Count(cluster *Cluster) cni.Count {
	count := cni.Count{
		Mode: "node range", LimitedBy: cni.LimitNodeRange, InUse: r.InUse, NewNode: cluster.footprint(),
	}
	if len(r.CIDRs) > 0 || !r.Assumed {
		count.Limit, count.Held = cni.Known(r.Limit()), cni.Known(r.Limit())
	}
	return count
}
