package azure

import (
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/text"

	"github.com/podberth/podberth/internal/cloud/azure"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/snapshot"
)

type allocator struct {
	snapshot *snapshot.Snapshot
	records  map[string]*snapshot.NodeIPAM
	// exhausted are the ClusterSubnetStates that say so. Each name begins with its subnet's.
	exhausted []string
	// overlay is nil where no node uses one.
	overlay *cni.Pool
	subnets *cni.Subnets
	// used are the IDs of the cloud's subnets that hold pod addresses.
	used []string
}

const (
	// overlayLimit is what a node's /24 serves, which is also the highest max-pods.
	overlayLimit = 250
	// batchSize is how many addresses a node takes at a time from a pod subnet.
	batchSize = 16
	// overlayRange is the pool from which each overlay node takes a /24.
	overlayRange     = "overlay-range"
	overlayRangeSize = 256
)

// isDynamic reports a node whose addresses come through a NodeNetworkConfig.
func (a *allocator) isDynamic(node *snapshot.Node) bool {
	return a.records[node.Name] != nil || node.Labels.First("kubernetes.azure.com/podnetwork-type", "kubernetes.azure.com/podnetwork-subnet") != ""
}

func (a *allocator) isOverlay(node *snapshot.Node) bool {
	record := a.records[node.Name]
	managed := a.snapshot.Cloud.Cluster
	return record != nil && record.Overlay || managed != nil && managed.Overlay ||
		node.Labels["kubernetes.azure.com/podnetwork-type"] == "overlay"
}

// countOverlay counts the /24s that are left of the pod range, which the user or a node's record names.
func (a *allocator) countOverlay(served []*snapshot.Node) {
	s, nodes := a.snapshot, 0
	cidrs := cni.IPv4(s.PodRanges)
	if managed := s.Cloud.Cluster; len(cidrs) == 0 && managed != nil {
		cidrs = cni.IPv4([]netip.Prefix{managed.PodRange})
	}
	for _, node := range served {
		if !a.isOverlay(node) {
			continue
		}
		nodes++
		if record := a.records[node.Name]; len(cidrs) == 0 && record != nil && record.SubnetCIDR.Addr().Is4() && cni.Size(record.SubnetCIDR) > overlayRangeSize {
			cidrs = []netip.Prefix{record.SubnetCIDR}
		}
	}
	if nodes == 0 {
		return
	}
	a.overlay = &cni.Pool{ID: overlayRange, Kind: cni.ClusterRange, CIDRs: cidrs, BlockSize: overlayRangeSize}
	a.overlay.Widen = finding.Plan("Find a larger pod CIDR, and get the command that sets it",
		cni.CapacityCommand(" --propose-subnet", ""))
	a.overlay.WidenTo = func(wider netip.Prefix) (finding.Step, string) {
		return widenOverlay(azure.ClusterFlags(s, "--name"), wider.String()), text.HCL(overlayCode, wider.String())
	}
	ranges := 0
	for _, cidr := range cidrs {
		ranges += cni.Size(cidr) / overlayRangeSize
	}
	if len(cidrs) > 0 {
		a.overlay.Size, a.overlay.Blocks = cni.Known(ranges*overlayRangeSize), cni.Known(ranges)
	}
	if free := max(0, ranges-nodes); len(cidrs) > 0 && s.Coverage.Covers(snapshot.KindNode, "") {
		a.overlay.Free, a.overlay.FreeBlocks = cni.Known(free*overlayRangeSize), cni.Known(free)
	}
}

func (a *allocator) Count(node *snapshot.Node) cni.Count {
	count := cni.Count{InUse: cni.AddressesInUse(a.snapshot, node)}
	subnet := a.podSubnet(node)
	if subnet == nil || subnet.Uncounted {
		count.Gap = snapshot.Gap{
			Kind:    snapshot.KindSubnet,
			Summary: "The usage of the Azure subnets was not read, so their free IP addresses are not known.",
			Remedy:  "Run with Azure credentials, or run these commands and pass the files with -f:",
			Command: azure.Provider.Commands.SaveSubnets,
		}
	}
	record := a.records[node.Name]
	switch {
	case a.isOverlay(node):
		count.Mode, count.Limit, count.LimitedBy = "overlay", cni.Known(overlayLimit), cni.LimitNodeRange
		count.Held, count.NewNode, count.Gap = count.Limit, cni.Footprint{Pool: overlayRange, Blocks: 1}, snapshot.Gap{}
		if a.overlay == nil || len(a.overlay.CIDRs) == 0 {
			count.Gap = hostlocal.RangeGap(
				"az aks show --resource-group GROUP --name CLUSTER --query networkProfile.podCidr")
		}
	case record != nil || subnet != nil && a.hasPodSubnet(node):
		a.countPodSubnet(&count, node, subnet)
	case a.hasPodSubnet(node):
		count.Mode, count.PoolsUnknown = "pod subnet", true
	case node.MaxPods() > 0:
		// The node is created with an address for each pod that it may run.
		count.Mode, count.Limit, count.LimitedBy = "node subnet", cni.Known(node.MaxPods()), cni.LimitMaxPods
		if count.Held = count.Limit; subnet != nil {
			count.NewNode = cni.Footprint{Pool: subnet.ID, Addresses: node.MaxPods()}
			count.PlanNode = func(plan *cni.NodePlan) { plan.Size = node.MaxPods() + 1 }
		}
	}
	return count
}

// Pools returns the overlay's range and the pod subnets. Of a subnet that the cloud did not list, Free is known only
// when a node's record says that it is zero.
func (a *allocator) Pools() []*cni.Pool {
	pools := a.subnets.Pools(a.used)
	if a.overlay != nil {
		pools = append(pools, a.overlay)
	}
	for _, record := range a.snapshot.NodeIPAMs {
		if record.Kind != KindNodeNetworkConfig || record.Overlay || record.Subnet == "" || a.subnetOf(record) != nil {
			continue
		}
		i := slices.IndexFunc(pools, func(p *cni.Pool) bool { return p.ID == record.Subnet })
		if i < 0 {
			i, pools = len(pools), append(pools, &cni.Pool{ID: record.Subnet, Kind: cni.CloudSubnet})
		}
		if record.SubnetCIDR.IsValid() {
			pools[i].CIDRs = []netip.Prefix{record.SubnetCIDR}
			pools[i].Size = cni.Known(cni.Size(record.SubnetCIDR) - azure.Provider.Subnets.Reserved())
		}
		if a.whyFull(record) != "" {
			pools[i].Free = cni.Known(0)
		}
	}
	return pools
}

func (a *allocator) Gaps() []snapshot.Gap {
	s := a.snapshot
	if len(a.records) > 0 || s.Coverage.Touches(KindNodeNetworkConfig) || !slices.ContainsFunc(s.Nodes, a.isDynamic) {
		return nil
	}
	return []snapshot.Gap{{
		Kind:    KindNodeNetworkConfig,
		Summary: "Azure's NodeNetworkConfigs were not read, so podberth cannot see whether a pod subnet is full.",
		Remedy:  "Run this and pass the file with -f:", Command: "kubectl get nodenetworkconfigs -A -o yaml > nnc.yaml",
		MayHideCause: true,
	}}
}
