package awsvpc

import (
	"github.com/podberth/podberth/internal/cloud/karpenter"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// autoModePool returns the NodePool of an Auto Mode node if its class was read, and otherwise nil.
func (n *nodeState) autoModePool() *karpenter.Pool {
	if pool := n.nodePools[n.node.Pool()]; isAutoMode(n.node) && pool != nil && pool.Class != nil {
		return pool
	}
	return nil
}

func (n *nodeState) isAutoModeWithPrefixes() bool {
	pool := n.autoModePool()
	return isAutoMode(n.node) && (pool == nil || !pool.Class.Data.SingleAddresses)
}

// autoModePodSubnets returns the subnets that the node's class has for pods alone, and whether that is known.
func (n *nodeState) autoModePodSubnets() (ids []string, isKnown bool) {
	pool := n.autoModePool()
	if pool == nil || len(pool.Class.Data.PodTerms) == 0 {
		return nil, pool != nil
	}
	return pool.PodSubnets(n.node.Zone())
}

// underAutoMode corrects the growth of an Auto Mode node by its class.
func (n *nodeState) underAutoMode(g cni.Growth) cni.Growth {
	if !isAutoMode(n.node) {
		return g
	}
	ids, isKnown := n.autoModePodSubnets()
	g.MayTakeSingles, g.PoolsUnknown = g.Step > 1, g.PoolsUnknown || !isKnown
	if pool := n.autoModePool(); pool != nil && len(pool.Class.Data.PodTerms) > 0 {
		g.Pools, g.ENIs = ids, nil
	}
	return g
}

func (n *nodeState) autoModeGap() snapshot.Gap {
	if _, isKnown := n.autoModePodSubnets(); isKnown {
		return snapshot.Gap{
			Kind: "AutoMode", Summary: "EKS Auto Mode decides how many spare IP addresses a node keeps, so its " +
				"counts are shown as ranges.",
			Remedy: "You can rely on the lower number.",
		}
	}
	return snapshot.Gap{
		Kind: karpenter.KindAutoModeClass,
		Summary: "EKS Auto Mode may use other subnets, and keeps working when /28 blocks run out, so its counts are " +
			"shown as ranges.",
		Remedy:  "Run this and pass the file with -f, together with the subnets that it selects:",
		Command: karpenter.SaveFor(n.node),
	}
}
