package azure

import (
	"cmp"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// hasPodSubnet reports a node whose pods' addresses come from a subnet other than its own, unless it uses an overlay.
func (a *allocator) hasPodSubnet(node *snapshot.Node) bool {
	pool := a.snapshot.NodePool(node.Pool())
	return a.isDynamic(node) || pool != nil && pool.PodSubnet != ""
}

// podSubnet returns the cloud's subnet that a node's pods use, or nil.
func (a *allocator) podSubnet(node *snapshot.Node) *snapshot.Subnet {
	switch pool := a.snapshot.NodePool(node.Pool()); {
	case a.isOverlay(node):
		return nil
	case pool != nil && pool.PodSubnet != "":
		return a.snapshot.Subnet(pool.PodSubnet)
	case a.isDynamic(node):
		return a.subnetOf(a.records[node.Name])
	}
	return a.subnets.Home(node)
}

// subnetOf returns the cloud's subnet that a node's record names, or nil.
func (a *allocator) subnetOf(record *snapshot.NodeIPAM) *snapshot.Subnet {
	for _, subnet := range a.snapshot.Cloud.Subnets {
		if record != nil && subnet.CIDR.IsValid() && subnet.CIDR == record.SubnetCIDR {
			return subnet
		}
	}
	return nil
}

// countSubnets takes what the nodes hold from the subnets that the cloud listed.
func (a *allocator) countSubnets(served []*snapshot.Node) {
	for _, node := range served {
		subnet := a.podSubnet(node)
		if subnet == nil || !subnet.CIDR.IsValid() {
			continue
		}
		pool, count := a.subnets.Pool(subnet.ID), a.Count(node)
		a.used = append(a.used, subnet.ID)
		if pool.Hold(max(count.Held.Value, count.InUse.Value)); a.whyFull(a.records[node.Name]) != "" {
			pool.Free = cni.Known(0)
		}
	}
}

// batches is the warm pool of a node in a pod subnet, which keeps half a batch free.
type batches struct{}

// Target implements cni.WarmPool.
func (batches) Target(pods, _ int) int { return roundUp(pods + batchSize/2) }

func roundUp(addresses int) int { return (addresses + batchSize - 1) / batchSize * batchSize }

// countPodSubnet needs the node's record, or the subnet, or both.
func (a *allocator) countPodSubnet(count *cni.Count, node *snapshot.Node, subnet *snapshot.Subnet) {
	id, limit := "", cmp.Or(node.MaxPods(), overlayLimit)
	if record := a.records[node.Name]; record != nil {
		id, limit, count.Held = record.Subnet, cmp.Or(record.Max, overlayLimit), cni.Known(record.Held)
	}
	if subnet != nil {
		id, count.Warm = subnet.ID, batches{}
	}
	count.Mode, count.Limit, count.LimitedBy = "pod subnet", cni.Known(limit), cni.LimitENISlots
	count.Pools, count.Step = []string{id}, batchSize
	count.NewNode = cni.Footprint{Pool: id, Addresses: batchSize + 1}
	if pool := a.snapshot.NodePool(node.Pool()); pool != nil && pool.TakesBlocks {
		// One address of the node's blocks is its own.
		count.NewNode.Addresses = roundUp(node.MaxPods() + 1)
		count.Mode, count.Growth, count.Held = "pod subnet, static blocks", cni.Growth{},
			cni.Known(count.NewNode.Addresses-1)
	}
}
