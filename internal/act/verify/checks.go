package verify

import (
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/analysis/disruption"

	"github.com/podberth/podberth/internal/act/verify/verifyresult"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// allocation says whether a node had an address in hand before the test, and how that is known.
func (s *survey) allocation(node *snapshot.Node, address netip.Addr) (verifyresult.Allocation, string) {
	holds := func(cidr netip.Prefix) bool { return cidr.Contains(address) }
	count, interfaces := s.network.Count(node), s.InterfacesOf(node)
	inSubnet := slices.ContainsFunc(s.Cloud.Subnets, func(subnet *snapshot.Subnet) bool { return holds(subnet.CIDR) })
	switch warm := s.warm(node); {
	case inSubnet && len(interfaces) > 0:
		for _, eni := range interfaces {
			if eni.Primary == address || slices.Contains(eni.Secondaries, address) || slices.ContainsFunc(eni.Prefixes, holds) {
				return verifyresult.WarmAddress, "the node held it already, on " + eni.ID
			}
		}
		return verifyresult.NewAllocation, "none of the node's interfaces had it before, so the cloud assigned it"
	case count.LimitedBy == cni.LimitNodeRange && (count.Limit.Value > 0 || slices.ContainsFunc(node.PodCIDRs, holds)):
		return verifyresult.NewAllocation, "it came from the node's own range, which has no warm pool"
	case count.LimitedBy == cni.LimitIPPool && !count.PoolsUnknown && address.Is4():
		for _, block := range s.IPAMBlocks {
			if holds(block.CIDR) {
				return verifyresult.WarmAddress, "it came from " + block.CIDR.String() +
					", a block that had been taken already"
			}
		}
		return verifyresult.NewAllocation, "the node took a new block for it"
	case count.LimitedBy == cni.LimitNodeRange || !warm.Known:
		return verifyresult.UnknownAllocation,
			"the evidence does not show which addresses the node held, so this one may have been warm"
	case warm.Value > 0:
		return verifyresult.WarmAddress, "the node held " + text.Count(warm.Value, "unused address") + " already"
	}
	return verifyresult.NewAllocation, "the node held no unused address before"
}

func (s *survey) checkAllocation(result *recorder, node *snapshot.Node, address netip.Addr) {
	allocation, why := s.allocation(node, address)
	switch result.Allocation = allocation; allocation {
	case verifyresult.NewAllocation:
		result.check(checkAllocation, cni.Passed, "%s", why)
	case verifyresult.WarmAddress:
		result.check(checkAllocation, cni.Unknown, "only a warm address was used: %s. That does not prove that it can get more", why)
	case verifyresult.UnknownAllocation:
		result.check(checkAllocation, cni.Unknown, "%s", why)
	}
}

// checkNode checks what would keep ordinary pods off the node, which the test pod tolerates.
func (s *survey) checkNode(result *recorder, node *snapshot.Node, address netip.Addr) {
	switch ready, network := node.Ready(), node.NetworkUnavailable(); {
	case !ready.IsTrue():
		result.check(checkConditions, cni.Failed, "the node is not Ready (%s)", ready.Reason)
	case network.IsTrue():
		result.check(checkConditions, cni.Failed, "NetworkUnavailable is True (%s)", network.Reason)
	default:
		result.check(checkConditions, cni.Passed, "Ready, and not NetworkUnavailable")
	}

	var taints []string
	for _, taint := range (snapshot.Placement{}).Untolerated(node) {
		if all.Symptoms.IsNetworkTaint(taint.Key) && !slices.Contains(taints, taint.Key) {
			taints = append(taints, taint.Key)
		}
	}
	switch {
	case len(taints) > 0:
		result.check(checkTaints, cni.Failed, "%s %s pods off the node", text.List(taints, 3), text.Agree(len(taints), "keeps", "keep"))
	case disruption.HasAddressTaint(node):
		result.check(checkTaints, cni.Passed, "no network taint, but the controller's %s is still there",
			disruption.NoAddresses)
	case node.Unschedulable:
		result.check(checkTaints, cni.Passed, "no network taint, but the node is cordoned")
	default:
		result.check(checkTaints, cni.Passed, "no network taint")
	}
	s.checkPodCIDR(result, node, address)
}

func (s *survey) checkPodCIDR(result *recorder, node *snapshot.Node, address netip.Addr) {
	allocator := s.network.For(node)
	user, isUser := allocator.(cni.PodCIDRUser)
	isNeeded := isUser && user.NeedsPodCIDR()
	within := slices.IndexFunc(node.PodCIDRs, func(cidr netip.Prefix) bool { return cidr.Contains(address) })
	switch hasNone := len(node.PodCIDRs) == 0; {
	case within >= 0:
		result.check(checkPodCIDR, cni.Passed, "%s holds the address", node.PodCIDRs[within])
	case isNeeded && hasNone:
		result.check(checkPodCIDR, cni.Failed, "the node has none, and %s needs one", allocator.Name())
	case isNeeded && address.IsValid():
		result.check(checkPodCIDR, cni.Failed, "the address is outside %s, where the routes lead: the CNI keeps an old range", node.PodCIDRs[0])
	case address.IsValid():
		result.check(checkPodCIDR, cni.Passed, "the CNI does not use it")
	case !hasNone:
		result.check(checkPodCIDR, cni.Passed, "%s", node.PodCIDRs[0])
	case allocator != nil && s.network.Count(node).LimitedBy != cni.LimitNodeRange:
		result.check(checkPodCIDR, cni.Passed, "%s needs none", allocator.Name())
	default:
		result.check(checkPodCIDR, cni.Unknown, "the node has none, and the CNI may need one")
	}
}

// stepsAfterPass does not take one address for a cure: a starved node gives out the one that a pod has just freed.
func (s *survey) stepsAfterPass(node *snapshot.Node, allocation verifyresult.Allocation) (steps []finding.Step) {
	lift := "Lift the first-aid cordon"
	if i := slices.IndexFunc(s.findings, func(f finding.Finding) bool { return slices.Contains(f.Nodes, node.Name) }); i >= 0 {
		steps = append(steps, finding.Read("The node had "+string(s.findings[i].Code)+" when the test began, and one address does not prove a cure",
			text.Command("podberth diagnose %s", "node/"+node.Name)))
		lift += ", once the cause is cleared"
	} else if allocation != verifyresult.NewAllocation {
		lift += ", once 'podberth capacity' shows that the node can get more addresses"
	}
	if s.facts.HasFirstAid(node) {
		steps = append(steps, finding.Cluster(lift, text.Command("podberth release %s", node.Name), finding.Nothing))
	}
	return steps
}
