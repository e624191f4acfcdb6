package capacity

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// sharedSpace is set aside by RFC 6598, and seldom clashes with a company's own ranges.
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

// chooseAdvice finds how this cluster gets a further range: the first CNI that knows says, or else the cloud.
// Where some nodes draw on cloud subnets, only a further subnet counts.
func (m *Model) chooseAdvice() (cni.RangeAdvice, cni.Allocator) {
	needsSubnet := m.usesCloudSubnets()
	for _, allocator := range m.network.Allocators() {
		if advice := adviceOf(allocator); needsSubnet && advice.Cloud != nil ||
			!needsSubnet && advice.Steps != nil && (!isReadable(advice.Cloud) || advice.Cloud.Subnets.Regional) {
			return advice, allocator
		}
	}
	if needsSubnet {
		return cni.SubnetAdvice(m.snapshot, m.cloud), nil
	}
	var advice cni.RangeAdvice
	if add := m.cloud.Commands.AddPodRange; add != nil {
		advice.Steps = func(podRange cloud.NewSubnet, _ []*snapshot.Node) []finding.Step {
			return add(m.snapshot, podRange)
		}
		advice.Terraform = cni.CloudTerraform(m.snapshot, m.cloud)
	}
	return advice, nil
}

func adviceOf(allocator cni.Allocator) cni.RangeAdvice {
	if adviser, advises := allocator.(cni.RangeAdviser); advises {
		return adviser.RangeAdvice()
	}
	return cni.RangeAdvice{}
}

// isReadable reports a cloud whose subnets podberth can read.
func isReadable(provider *cloud.Provider) bool {
	return provider != nil && provider.Commands.SaveSubnets != ""
}

// ProposeSubnet finds a free range that suits a zone's pods and some more, with the commands that put it to use.
func (m *Model) ProposeSubnet(zone string, morePods int) (*Verdict, error) {
	for _, id := range slices.Sorted(maps.Keys(m.pools)) {
		if pool := m.pools[id]; m.advice.Steps == nil && pool.WidenTo != nil && len(pool.CIDRs) == 1 {
			return m.proposeWider(pool), nil
		}
	}
	if m.advice.Steps == nil {
		return nil, errors.New("podberth does not know how to add a CIDR to this CNI. " +
			"If nodes get their podCIDR from one cluster CIDR, enlarge it (--cluster-cidr, " +
			"or a managed cluster's pod CIDR)\n" +
			"If nodes or the CNI's agent are missing from the evidence, pass them with -f:\n" + cni.SaveCluster)
	}
	zone, err := m.chooseZone(zone)
	if err != nil {
		return nil, err
	}
	bits, spaces := m.advisedBits(m.inZone(zone), morePods), []netip.Prefix{sharedSpace}
	if m.usesCloudSubnets() || m.readsSubnets() {
		bits, spaces[0] = max(bits, m.cloud.Subnets.LargestBits), cmp.Or(m.cloud.Subnets.ExtraRange, sharedSpace)
	}
	if m.readsSubnets() {
		if m.vpc() == "" {
			return nil, m.network.Clouds.NoSubnets(m.snapshot)
		}
		if spaces = m.vpcRanges(); len(spaces) == 0 {
			spaces = m.likelyVPCRanges()
		}
	}
	avoid := m.rangesToAvoid()
	cidr, found := firstFree(spaces, avoid, bits)
	if extra := m.cloud.Subnets.ExtraRange; !found && extra.IsValid() {
		cidr, found = firstFree([]netip.Prefix{extra}, append(avoid, spaces...), bits)
	}
	if !found {
		reason := fmt.Sprintf("No /%d is free in %s. Add a CIDR to the network, and check it with --add-subnet.",
			bits, listCIDRs(spaces))
		return &Verdict{Question: "add a pod subnet" + within(zone), Answer: No, Reason: reason}, nil
	}
	c := &candidate{Model: m, cidr: cidr, zone: zone, morePods: morePods, addsVPCRange: !containsRange(spaces, cidr)}
	v := c.judge(cidr.String())
	if v.Answer == Yes {
		free := "free"
		if slices.ContainsFunc(v.Checks, func(check Check) bool { return check.Result == cni.Unknown }) {
			free = "free as far as the evidence shows"
		}
		v.Reason = fmt.Sprintf("%s is %s, and is large enough for twice the current number of pods%s.", cidr, free,
			within(zone))
	}
	if v.Answer != No {
		v.notef("Check that no peered or on-premises network uses this CIDR. podberth may not see those networks.")
	}
	return v, nil
}

// proposeWider doubles a range that can only grow in place.
func (m *Model) proposeWider(pool *cni.Pool) *Verdict {
	present := pool.CIDRs[0]
	wider := netip.PrefixFrom(present.Addr(), present.Bits()-1).Masked()
	v := &Verdict{Question: "enlarge the pod CIDR to " + wider.String(), Answer: Yes, Subnet: wider.String()}
	taken, _ := m.takenRanges()
	for _, other := range taken {
		if other.cidr.Overlaps(wider) && !other.cidr.Overlaps(present) {
			v.Answer, v.Reason = No, "It overlaps "+other.what+" "+other.cidr.String()+"."
			return v
		}
	}
	step, code := pool.WidenTo(wider)
	v.Steps, v.Terraform = []finding.Step{step}, code
	v.Reason = "It has room for twice as many nodes, and is free as far as the evidence shows."
	v.notef("Check that no on-premises network uses it.")
	return v
}

func (m *Model) rangesToAvoid() (avoid []netip.Prefix) {
	taken, servicesKnown := m.takenRanges()
	if !servicesKnown {
		avoid = m.likelyServiceRanges()
	}
	for _, other := range taken {
		avoid = append(avoid, other.cidr)
	}
	return avoid
}

// addSteps adds what gives the candidate to the CNI.
func (c *candidate) addSteps(v *Verdict) {
	ranges := c.vpcRanges()
	subnet := cloud.NewSubnet{
		Name: "pods-" + strings.NewReplacer(".", "-", "/", "-").Replace(c.cidr.String()), VPC: c.vpc(), Zone: c.zone,
		CIDR: c.cidr, OutsideVPC: c.addsVPCRange || len(ranges) > 0 && !containsRange(ranges, c.cidr),
	}
	if c.existing != nil {
		subnet.ID = c.existing.ID
	}
	asked := c.inZone(c.zone)
	nodes := c.servedBy(c.adviser, c.zone)
	if c.adviser == nil {
		nodes = cloud.Convert(asked, func(n *countedNode) *snapshot.Node { return n.node })
	}
	if len(nodes) == 0 { // A node pool may have a subnet in a zone that has no node yet.
		if plans := c.plansWhere(c.isAsked(c.zone), ""); len(plans) > 0 {
			nodes = append(nodes, plans[0].like.node)
		}
	}
	if len(nodes) == 0 && c.usesCloudSubnets() {
		v.notef("Give the subnet the same route table as the zone's other private subnets. " +
			"There is no node to copy the routes from.")
	}
	if len(asked) > 0 && c.cloud.Subnets.Regional {
		subnet.RoutesOf = cmp.Or(c.pools[asked[0].NewNode.Pool], &cni.Pool{}).ID
	}
	if v.Steps = c.advice.Steps(subnet, nodes); c.advice.Terraform != nil {
		v.Terraform = c.advice.Terraform(subnet, nodes)
	}
}
