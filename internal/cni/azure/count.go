package azure

import (
	"cmp"
	"net/netip"
	"slices"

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
	return record != nil && record.Overlay || node.Labels["kubernetes.azure.com/podnetwork-type"] == "overlay"
}

// countOverlay counts the /24s that are left of the pod range, which the user or a node's record names.
func (a *allocator) countOverlay(served []*snapshot.Node) {
	s, nodes := a.snapshot, 0
	cidrs := cni.IPv4(s.PodRanges)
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
	count := cni.Count{InUse: cni.AddressesInUse(a.snapshot, node), Gap: snapshot.Gap{
		Kind: snapshot.KindSubnet, Summary: "Azure's subnets are not read, so what is free in them is unknown.",
		Remedy: "This shows their use.", Command: "az network vnet list-usage --resource-group GROUP --name VNET -o table",
	}}
	record := a.records[node.Name]
	switch {
	case a.isOverlay(node):
		count.Mode, count.Limit, count.LimitedBy = "overlay", cni.Known(overlayLimit), cni.LimitNodeRange
		count.Held, count.NewNode, count.Gap = count.Limit, cni.Footprint{Pool: overlayRange, Blocks: 1}, snapshot.Gap{}
		if a.overlay == nil || len(a.overlay.CIDRs) == 0 {
			count.Gap = hostlocal.RangeGap(
				"az aks show --resource-group GROUP --name CLUSTER --query networkProfile.podCidr")
		}
	case record != nil:
		count.Mode, count.Limit, count.LimitedBy = "pod subnet", cni.Known(cmp.Or(record.Max, overlayLimit)), cni.LimitENISlots
		count.Held, count.Pools, count.Step = cni.Known(record.Held), []string{record.Subnet}, batchSize
		count.NewNode = cni.Footprint{Pool: record.Subnet, Addresses: batchSize + 1}
	case a.isDynamic(node):
		count.Mode, count.PoolsUnknown = "pod subnet", true
	case node.MaxPods() > 0:
		// The node is created with an address for each pod that it may run.
		count.Mode, count.Limit, count.LimitedBy = "node subnet", cni.Known(node.MaxPods()), cni.LimitMaxPods
		count.Held = count.Limit
	}
	return count
}

// Pools returns the overlay's range and the pod subnets. What else uses a subnet is not in the cluster, so Free is known only when Azure says that it is zero.
func (a *allocator) Pools() []*cni.Pool {
	var pools []*cni.Pool
	if a.overlay != nil {
		pools = append(pools, a.overlay)
	}
	for _, record := range a.snapshot.NodeIPAMs {
		if record.Kind != KindNodeNetworkConfig || record.Overlay || record.Subnet == "" {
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
		Summary: "Azure's node records were not read, so a full pod subnet would not show.",
		Remedy:  "Add this file with -f.", Command: "kubectl get nodenetworkconfigs -A -o yaml > nnc.yaml",
		MayHideCause: true,
	}}
}
