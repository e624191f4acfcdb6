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
				return verifyresult.WarmAddress, "the node already had it, on " + eni.ID
			}
		}
		return verifyresult.NewAllocation,
			"none of the node's network interfaces had this IP address before, so the cloud assigned it"
	case count.LimitedBy == cni.LimitNodeRange && (count.Limit.Value > 0 || slices.ContainsFunc(node.PodCIDRs, holds)):
		return verifyresult.NewAllocation, "the IP address came from the node's own pod CIDR, which has no warm pool"
	case count.LimitedBy == cni.LimitIPPool && !count.PoolsUnknown && address.Is4():
		for _, block := range s.IPAMBlocks {
			if holds(block.CIDR) {
				return verifyresult.WarmAddress, "it came from " + block.CIDR.String() +
					", a block that was already allocated"
			}
		}
		return verifyresult.NewAllocation, "the node allocated a new block for this IP address"
	case count.LimitedBy == cni.LimitNodeRange || !warm.Known:
		return verifyresult.UnknownAllocation,
			"podberth cannot tell which IP addresses the node already had, so this one may have come from its warm pool"
	case warm.Value > 0:
		return verifyresult.WarmAddress, "the node already had " + text.Count(warm.Value, "unused IP address")
	}
	return verifyresult.NewAllocation, "the node had no unused IP address before the test"
}

func (s *survey) checkAllocation(result *recorder, node *snapshot.Node, address netip.Addr) {
	allocation, why := s.allocation(node, address)
	switch result.Allocation = allocation; allocation {
	case verifyresult.NewAllocation:
		result.check(checkAllocation, cni.Passed, "%s", why)
	case verifyresult.WarmAddress:
		result.check(checkAllocation, cni.Unknown,
			"the pod got a warm IP address: %s. That does not prove that the node can get more", why)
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
		result.check(checkConditions, cni.Passed, "the node is Ready, and does not have NetworkUnavailable")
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
		result.check(checkTaints, cni.Passed, "no network taint, but the controller's taint %s is still there",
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
		result.check(checkPodCIDR, cni.Passed, "%s contains the pod's IP address", node.PodCIDRs[within])
	case isNeeded && hasNone:
		result.check(checkPodCIDR, cni.Failed, "the node has none, and %s needs one", allocator.Name())
	case isNeeded && address.IsValid():
		result.check(checkPodCIDR, cni.Failed, "the pod's IP address is outside %s, "+
			"the CIDR that is routed to the node: the CNI still uses an old CIDR", node.PodCIDRs[0])
	case address.IsValid():
		result.check(checkPodCIDR, cni.Passed, "the CNI does not use it")
	case !hasNone:
		result.check(checkPodCIDR, cni.Passed, "%s", node.PodCIDRs[0])
	case allocator != nil && s.network.Count(node).LimitedBy != cni.LimitNodeRange:
		result.check(checkPodCIDR, cni.Passed, "%s does not need one", allocator.Name())
	default:
		result.check(checkPodCIDR, cni.Unknown, "the node has none, and the CNI may need one")
	}
}

// stepsAfterPass does not take one address for a cure: a starved node gives out the one that a pod has just freed.
func (s *survey) stepsAfterPass(node *snapshot.Node, allocation verifyresult.Allocation) (steps []finding.Step) {
	lift := "Remove the first-aid cordon"
	if i := slices.IndexFunc(s.findings, func(f finding.Finding) bool { return slices.Contains(f.Nodes, node.Name) }); i >= 0 {
		steps = append(steps, finding.Read("The node had "+string(s.findings[i].Code)+
			" when the test began, and one IP address does not prove that it is fixed",
			text.Command("podberth diagnose %s", "node/"+node.Name)))
		lift += ", once the cause is fixed"
	} else if allocation != verifyresult.NewAllocation {
		lift += ", once 'podberth capacity' shows that the node can get more IP addresses"
	}
	if s.facts.HasFirstAid(node) {
		steps = append(steps, finding.Cluster(lift, text.Command("podberth release %s", node.Name), finding.Nothing))
	}
	return steps
}
