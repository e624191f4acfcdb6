package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Check is one test of a proposed pod subnet.
type Check struct {
	Name   string     `json:"name"`
	Result cni.Result `json:"result"`
	Detail string     `json:"detail"`
	// Command saves or shows the evidence that an unknown result lacks.
	Command string `json:"command"`
	// decisive marks an unknown result that leaves the whole answer unknown.
	decisive bool
}

// candidate is a pod subnet under examination.
type candidate struct {
	*Model
	cidr netip.Prefix
	zone string
	// existing is nil for a range that is yet to be created.
	existing *snapshot.Subnet
	morePods int
	// addsVPCRange marks a proposal whose steps first add it to the VPC.
	addsVPCRange bool
	checks       []Check
}

func (c *candidate) record(name string, result cni.Result, format string, args ...any) {
	c.checks = append(c.checks, Check{Name: name, Result: result, Detail: fmt.Sprintf(format, args...)})
}

// needs says how to get the evidence that the last check lacked.
func (c *candidate) needs(command string) { c.checks[len(c.checks)-1].Command = command }

func (c *candidate) undecided(name, format string, args ...any) {
	c.record(name, cni.Unknown, format, args...)
	c.checks[len(c.checks)-1].decisive = true
}

// CheckSubnet says whether a range or an existing subnet would do as a zone's pod subnet, with room for some more pods.
func (m *Model) CheckSubnet(cidrOrID, zone string, morePods int) (*Verdict, error) {
	c := &candidate{Model: m, morePods: morePods}
	if err := c.identify(cidrOrID); err != nil {
		return nil, err
	}
	name := c.cidr.String()
	if c.existing != nil {
		name, zone = c.existing.ID, cmp.Or(zone, c.existing.Zone)
	}
	var err error
	if c.zone, err = m.chooseZone(zone); err != nil {
		return nil, err
	}
	return c.judge(name), nil
}

func (c *candidate) identify(cidrOrID string) (err error) {
	isNamed := func(subnet *snapshot.Subnet) bool { return subnet.Name != "" && subnet.Name == cidrOrID }
	if c.network.Clouds.IsSubnetID(cidrOrID) || slices.ContainsFunc(c.snapshot.Cloud.Subnets, isNamed) {
		if c.existing, err = c.network.Clouds.FindSubnet(c.snapshot, cidrOrID); err != nil {
			return err
		}
		c.cidr = c.existing.CIDR
		return nil
	}
	if c.cidr, err = blocks.ParseCIDR(cidrOrID); err != nil {
		return err
	}
	for _, subnet := range c.snapshot.Cloud.Subnets {
		if subnet.CIDR == c.cidr && c.isInVPC(subnet) {
			c.existing = subnet
		}
	}
	return nil
}

// chooseZone returns the zone for a new subnet. Only a cloud's subnets lie in one.
func (m *Model) chooseZone(zone string) (string, error) {
	if zone != "" || !m.usesCloudSubnets() {
		return zone, m.checkZone(zone)
	}
	zones := slices.Sorted(maps.Keys(groupBy(m.nodes, (*snapshot.Node).Zone)))
	if len(zones) == 0 {
		zones = m.Zones()
	}
	if len(zones) != 1 || zones[0] == "" {
		return "", fmt.Errorf("the subnet needs a zone: pass --zone with one of %s",
			cmp.Or(text.List(m.Zones(), 12), "the cluster's zones"))
	}
	return zones[0], nil
}

// checkNetwork tests that the range lies in the cloud's network, as far as that is read.
func (c *candidate) checkNetwork() {
	switch {
	case c.readsSubnets():
		c.checkVPC()
		if !c.cloud.Subnets.Regional {
			c.checkZoneAndPurpose()
		}
	case c.usesCloudSubnets() || c.advice.Cloud != nil:
		c.undecided("vpc",
			"%s's networks were not read; check that %s is inside the network's address space and overlaps no subnet",
			c.cloud.Title, c.cidr)
		c.needs(c.cloud.Commands.ShowNetwork)
	case c.cloud.Commands.AddPodRange == nil:
	case c.snapshot.Coverage.Covers(snapshot.KindVPC, ""):
		c.record("vpc", cni.Passed, "all the subnets of %s were read", c.vpc())
	default:
		c.record("vpc", cni.Unknown, "%s may have subnets that were not read, and one of them may use this CIDR",
			c.cloud.Title)
		c.needs(c.cloud.Commands.SaveSubnets)
	}
}

func (c *candidate) judge(name string) *Verdict {
	if managed := c.snapshot.Cloud.Cluster; managed != nil && managed.OwnsVPC && c.advice.Cloud != nil {
		return &Verdict{
			Question: "add " + name + " as a pod subnet", Answer: No, Subnet: c.cidr.String(),
			Reason: "The managed service created this cluster's network, " +
				"and does not start nodes in subnets that you add to it.",
			Notes: []string{"To get more IP addresses, lower max-pods, move to an overlay network, " +
				"or use a network of your own."},
		}
	}
	c.checkNetwork()
	c.checkOverlap()
	c.checkSize()
	c.checkVisible()
	v := &Verdict{Question: "add " + name + " as a pod subnet" + within(c.zone), Answer: Yes, Subnet: c.cidr.String(), Checks: c.checks, Reason: c.cidr.String() + " passes every check."}
	first := func(test func(Check) bool) (string, bool) {
		if i := slices.IndexFunc(c.checks, test); i >= 0 {
			return strings.ToUpper(c.checks[i].Detail[:1]) + c.checks[i].Detail[1:] + ".", true
		}
		return "", false
	}
	if reason, found := first(func(check Check) bool { return check.Result == cni.Failed }); found {
		v.Answer, v.Reason = No, reason
	} else if reason, found := first(func(check Check) bool { return check.decisive }); found {
		v.Answer, v.Reason = Unknown, reason
	} else if _, found := first(func(check Check) bool { return check.Result == cni.Unknown }); found {
		v.Reason = c.cidr.String() + " passes every check that could be made with this evidence."
	}
	if address := c.cidr.Addr(); v.Answer != No && c.existing == nil && !address.IsPrivate() && !sharedSpace.Contains(address) {
		v.notef("This is not a private CIDR. Pods would be unable to reach outside hosts that use the same IP " +
			"addresses.")
	}
	// The steps can show a subnet to the CNI, or add a range to the VPC. Any other failure needs another range.
	needsOtherRange := slices.ContainsFunc(c.checks, func(check Check) bool {
		return check.Result == cni.Failed && check.Name != "visible" && (check.Name != "vpc" || c.existing != nil)
	})
	switch {
	case c.advice.Steps == nil:
	case needsOtherRange:
		v.Steps = append(v.Steps, cni.FindRange(c.zone))
	case c.existing == nil || !c.isVisible():
		c.addSteps(v)
	}
	return v
}

func (c *candidate) checkVPC() {
	vpc := c.vpc()
	ranges := c.vpcRanges()
	switch {
	case vpc == "":
		c.undecided("vpc", "no subnets were read, so the cluster's VPC is not known; run with its cloud credentials, or pass its subnets with -f")
	case c.existing != nil && !c.isInVPC(c.existing):
		c.record("vpc", cni.Failed, "it is in %s, and the cluster is in %s", c.existing.VPC, vpc)
	case c.existing != nil, containsRange(ranges, c.cidr):
		c.record("vpc", cni.Passed, "it is in %s", vpc)
	case c.addsVPCRange:
		c.record("vpc", cni.Passed, "%s has no free space, so the first step adds this CIDR to it", vpc)
	case len(ranges) > 0:
		c.record("vpc", cni.Failed, "it is outside %s, which has %s", vpc, listCIDRs(ranges))
	case containsRange(c.likelyVPCRanges(), c.cidr):
		c.record("vpc", cni.Unknown, "it is near the other subnets of %s, but the VPC's CIDRs were not read", vpc)
		c.needs(c.cloud.Commands.SaveVPC(vpc))
	default:
		c.undecided("vpc", "it is far from the subnets of %s, and the VPC's CIDRs were not read; pass them with -f",
			vpc)
		c.needs(c.cloud.Commands.SaveVPC(vpc))
	}
}

func (c *candidate) checkZoneAndPurpose() {
	if c.existing == nil {
		c.record("zone", cni.Passed, "it will be created in %s", c.zone)
		return
	}
	if c.existing.Zone == c.zone {
		c.record("zone", cni.Passed, "it is in %s", c.zone)
	} else {
		c.record("zone", cni.Failed, "it is in %s, so nodes in %s cannot use it", c.existing.Zone, c.zone)
	}
	if purpose := c.otherPurpose(c.existing); purpose != "" {
		c.record("purpose", cni.Failed, "it is not meant for pods: %s", purpose)
	} else {
		c.record("purpose", cni.Passed, "nothing marks it for another use")
	}
}

// otherPurpose says why a subnet is not meant for pods, or "".
func (m *Model) otherPurpose(subnet *snapshot.Subnet) string {
	if m.cloud.Subnets.OtherPurpose != nil {
		return m.cloud.Subnets.OtherPurpose(m.snapshot, subnet)
	}
	return ""
}

func (c *candidate) checkOverlap() {
	taken, servicesKnown := c.takenRanges()
	var clashes []string
	for _, other := range taken {
		// An existing subnet rightly holds its own nodes and pods.
		isOwn := c.existing != nil && (other.subnet == c.existing || other.isAddress)
		if other.cidr.Overlaps(c.cidr) && !isOwn && (!other.isAddress || len(clashes) == 0) {
			clashes = append(clashes, other.what+" "+strings.TrimSuffix(other.cidr.String(), "/32"))
		}
	}
	for _, special := range unusable {
		if special.Overlaps(c.cidr) {
			clashes = append(clashes, "the special-purpose range "+special.String())
		}
	}
	const saveServices = "kubectl get servicecidrs -o yaml > servicecidrs.yaml"
	switch {
	case len(clashes) > 0:
		c.record("overlap", cni.Failed, "it overlaps %s", text.List(clashes, 3))
	case c.mayOverlapPodRange(c.cidr):
		c.undecided("overlap",
			"it may overlap the cluster's pod CIDR, which is not known; the gap below says how to pass it")
	case servicesKnown:
		c.record("overlap", cni.Passed, "it overlaps no node, pod or Service CIDR")
	case c.existing == nil && slices.ContainsFunc(c.likelyServiceRanges(), c.cidr.Overlaps):
		c.undecided("overlap", "it may overlap the Service CIDR, which was not read; pass it with -f")
		c.needs(saveServices)
	default:
		c.record("overlap", cni.Unknown, "it overlaps no node or pod CIDR; the Service CIDR was not read")
		c.needs(saveServices)
	}
}

func (c *candidate) checkSize() {
	nodes, prefixes, pods := c.inZone(c.zone), c.WantsPrefixes(), totalDemand(c.nodes)+c.morePods
	needed := 1
	for _, plan := range c.plans(nodes) {
		needed = max(needed, plan.Size)
	}
	needed += c.morePods
	rules := cloud.SubnetRules{LargestBits: largestAdvisedBits}
	if c.usesCloudSubnets() || c.readsSubnets() {
		rules = c.cloud.Subnets
	}
	free := cni.Known(cni.Size(c.cidr) - rules.Reserved())
	unit := "IP addresses"
	if c.existing != nil {
		pool := c.pools[c.existing.ID]
		if free, unit = pool.Free, "free IP addresses"; prefixes {
			free, unit = cni.Number{Value: pool.FreeBlocks.Value * blocks.Size, Known: pool.FreeBlocks.Known},
				"IP addresses in free /28 blocks"
		}
	}
	size, advised := c.cidr.Bits(), max(rules.LargestBits, c.advisedBits(nodes, c.morePods))
	switch floor := floorBits(pods, prefixes); {
	case rules.SmallestBits > 0 && (size < rules.LargestBits && c.existing == nil || size > rules.SmallestBits):
		c.record("size", cni.Failed, "a subnet's size must be between /%d and /%d", rules.SmallestBits,
			rules.LargestBits)
	case prefixes && size > cni.PrefixFloorBits:
		c.record("size", cni.Failed, "a /%d is too small for prefix delegation, which needs /%d or larger", size, floor)
	case size > floor:
		c.record("size", cni.Failed, "a /%d is too small for a cluster of %d pods, which needs /%d or larger", size, pods, floor)
	case !free.Known && !prefixes:
		c.undecided("size", "its number of free IP addresses was not read")
	case !free.Known:
		c.undecided("size", "its ENIs were not read, so its free /28 blocks are not known")
	case free.Value < needed:
		c.record("size", cni.Failed, "it has %s %s, and one more node with its pods needs %d", free, unit, needed)
	case size > advised:
		c.record("size", cni.Passed, "it has %s %s; a /%d would leave room to replace every node at once", free, unit, advised)
	default:
		c.record("size", cni.Passed, "it has %s %s", free, unit)
	}
}

// isVisible reports that some node of the zone would draw from the subnet.
func (c *candidate) isVisible() bool {
	if managed := c.snapshot.Cloud.Cluster; managed != nil && slices.Contains(managed.PodSubnets, c.existing.ID) {
		return true
	}
	return slices.ContainsFunc(c.nodes, func(n *countedNode) bool {
		return slices.Contains(c.poolsOf(n), c.existing.ID)
	})
}

func (c *candidate) checkVisible() {
	switch {
	case c.advice.Steps == nil:
		c.undecided("visible", "podberth does not know how to add a CIDR to this CNI")
	case c.existing == nil:
		c.record("visible", cni.Passed, "you can configure the CNI to use it after you create it")
	case c.isVisible():
		c.record("visible", cni.Passed, "the CNI uses it")
	case len(c.inZone(c.existing.Zone)) == 0:
		c.undecided("visible", "there is no node in %s to show whether the CNI would use it", c.existing.Zone)
	case slices.ContainsFunc(c.inZone(c.existing.Zone), func(n *countedNode) bool { return n.PoolsUnknown }):
		c.undecided("visible", "the evidence does not show which subnets the CNI uses")
	default:
		c.record("visible", cni.Failed, "the CNI does not use it yet")
	}
}
