package capacity

import (
	"fmt"
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/text"
)

// usualHostNetworkPods are the CNI's agent and kube-proxy, which need no address.
const usualHostNetworkPods = 2

// subnetSizeRisks finds subnets that are too small for prefix delegation.
func (m *Model) subnetSizeRisks(users map[string][]*countedNode) []finding.Finding {
	var risks []finding.Finding
	for _, id := range slices.Sorted(maps.Keys(users)) {
		pool := m.pools[id]
		nodes := slices.DeleteFunc(slices.Clone(users[id]), func(n *countedNode) bool { return !n.UsesPrefixes() })
		if len(nodes) == 0 || len(pool.CIDRs) == 0 {
			continue
		}
		if pool.CIDRs[0].Bits() > cni.PrefixFloorBits {
			risks = append(risks, pool.TooSmallForPrefixes())
		} else if why := m.whyOutgrown(pool, nodes); why != "" {
			risk := pool.Risk(finding.SubnetTooSmall, "for-cluster",
				"is too small for this cluster under prefix delegation.")
			risk.Add(finding.FromState, "%s", why)
			risk.Advise(cni.FindRange(pool.Zone))
			risks = append(risks, risk)
		}
	}
	return risks
}

// whyOutgrown says why the subnets of some nodes have too few blocks, or "". Only the largest of them is blamed.
func (m *Model) whyOutgrown(pool *cni.Pool, nodes []*countedNode) string {
	delegable, largest := m.delegableFor(nodes)
	needed, pods := 0, totalDemand(m.nodes)
	for _, n := range nodes {
		if n.Warm != nil {
			needed += ceilDiv(n.Warm.Target(n.demand(), unlimited), blocks.Size)
		}
	}
	switch floor := floorBits(pods, true); {
	case pool != largest:
	case needed+needed/4 > delegable: // Replacing nodes needs room for a further quarter of them.
		return fmt.Sprintf("the current pods need %s of the %d possible, which leaves too few for new nodes",
			text.Count(needed, "prefix"), delegable)
	case (delegable+2)*blocks.Size < 1<<(32-floor):
		return fmt.Sprintf("a cluster of %d pods needs a /%d or larger", pods, floor)
	}
	return ""
}

// delegableFor returns the delegable blocks of all subnets that some nodes use, and the largest of those subnets.
func (m *Model) delegableFor(nodes []*countedNode) (delegable int, largest *cni.Pool) {
	var ids []string
	for _, n := range nodes {
		ids = append(ids, m.poolsOf(n)...)
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		pool := m.pools[id]
		if delegable += pool.Blocks.Value; largest == nil || pool.Blocks.Value > largest.Blocks.Value {
			largest = pool
		}
	}
	return delegable, largest
}

// maxPodsRisks finds nodes on which the scheduler may place more pods than they have addresses for.
func (m *Model) maxPodsRisks() []finding.Finding {
	var risks []finding.Finding
	for _, n := range m.nodes {
		hostNetwork := max(usualHostNetworkPods, n.hostNetwork)
		if n.LimitedBy == cni.LimitNodeRange && n.InUse.Known {
			// Such networks may run neither pod, and each slot too many leaves a pod without an address.
			hostNetwork = n.hostNetwork
		}
		safe := n.Limit.Value + hostNetwork
		isOwnLimit := n.LimitedBy == cni.LimitENISlots || n.LimitedBy == cni.LimitNodeRange && n.Limit.Value > 0
		if !n.Limit.Known || !isOwnLimit || n.node.MaxPods() <= safe || n.isGatedByResource() || n.ModeUnknown {
			continue
		}
		risk := cni.NewRisk(finding.MaxPodsAboveLimit, string(n.LimitedBy), n.node.Subject(), n.node.Zone(),
			fmt.Sprintf(
				"max-pods is %d, but the node has IP addresses for only %s.", n.node.MaxPods(),
				text.Count(n.Limit.Value, "pod")))
		risk.Add(finding.FromState, "the limit comes from its %s (IP allocation mode: %s)", Describe(n.LimitedBy),
			n.Mode)
		lower := fmt.Sprintf(
			"List each node's limit. Afterwards, set the kubelet's maxPods to %d in the node group yourself. "+
				"That number allows for %s. The change takes effect as nodes are replaced",
			safe, text.Count(hostNetwork, "host-network pod"))
		risk.Advise(finding.Read(lower, cni.CapacityCommand(" --nodes", n.node.Zone())))
		risk.Advise(n.RaiseLimit...)
		risks = append(risks, risk)
	}
	return risks
}

// isGatedByResource reports a node on which the scheduler itself stops at the address limit.
// A branch resource gates only its own pods.
func (n *countedNode) isGatedByResource() bool {
	for name := range n.node.Capacity {
		if name != n.BranchResource && cni.IsAddressResource(name) {
			return true
		}
	}
	return false
}
