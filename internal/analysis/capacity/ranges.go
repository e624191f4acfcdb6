package capacity

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// unusable are the ranges that no host may have: this network, loopback, link-local and multicast.
var unusable = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("169.254.0.0/16"), netip.MustParsePrefix("224.0.0.0/4"),
}

// takenRange is address space that a new pod range must stay out of.
type takenRange struct {
	cidr netip.Prefix
	what string
	// subnet is set for a cloud subnet, and isAddress for a node's own address.
	subnet    *snapshot.Subnet
	isAddress bool
}

// takenRanges returns the node, pod and Service ranges, and whether the Service range is among them.
func (m *Model) takenRanges() (taken []takenRange, servicesKnown bool) {
	s, vpc := m.snapshot, m.vpc()
	add := func(what string, cidrs ...netip.Prefix) {
		for _, cidr := range cni.IPv4(cidrs) {
			taken = append(taken, takenRange{cidr: cidr, what: what})
		}
	}
	for _, subnet := range s.Cloud.Subnets {
		if subnet.CIDR.IsValid() && (vpc == "" || subnet.VPC == "" || subnet.VPC == vpc) {
			taken = append(taken, takenRange{cidr: subnet.CIDR, what: subnet.ID, subnet: subnet})
			for _, further := range subnet.Ranges {
				add("a secondary range of "+subnet.ID+",", further.CIDR)
			}
		}
	}
	add("the pod CIDR", s.PodRanges...)
	for _, network := range s.Cloud.VPCs {
		add("a peered network,", network.Peered...)
	}
	for _, id := range slices.Sorted(maps.Keys(m.pools)) {
		if pool := m.pools[id]; pool.Map == nil {
			add("the pod CIDR", pool.CIDRs...)
		}
	}
	for _, pool := range s.IPPools {
		if m.pools[pool.Name] == nil {
			add(string(pool.Kind)+" "+pool.Name, pool.CIDRs...)
		}
	}
	before := len(taken)
	for _, serviceRange := range s.ServiceRanges {
		add("the Service CIDR", serviceRange.CIDRs...)
	}
	for _, pod := range slices.Concat(s.PodsOfRole(snapshot.APIServer), s.PodsOfRole(snapshot.ControllerManager)) {
		if len(taken) == before {
			add("the Service CIDR", cni.ParseRanges(pod.Component.Settings["--service-cluster-ip-range"])...)
		}
	}
	managed := cmp.Or(s.Cloud.Cluster, &snapshot.ManagedCluster{})
	add("the Service CIDR", managed.ServiceRange)
	servicesKnown = len(taken) > before
	add("the pod CIDR", managed.PodRange)
	for _, service := range s.Services {
		for _, address := range service.ClusterIPs {
			if !servicesKnown {
				add("Service "+service.String()+" at", netip.PrefixFrom(address, 32))
			}
		}
	}
	for _, node := range s.Nodes {
		add("the podCIDR of "+node.Name, node.PodCIDRs...)
		for _, address := range node.InternalIPs {
			taken = append(taken, takenRange{cidr: netip.PrefixFrom(address, 32), what: "node " + node.Name + " at", isAddress: true})
		}
	}
	return taken, servicesKnown
}

// mayOverlapPodRange reports a range that is not far from all pods, in a cluster whose own pod range was not read.
func (m *Model) mayOverlapPodRange(cidr netip.Prefix) bool {
	isUnread := slices.ContainsFunc(m.nodes, func(n *countedNode) bool {
		pool := m.pools[n.NewNode.Pool]
		return n.PoolsUnknown || pool != nil && len(pool.CIDRs) == 0
	})
	if !isUnread || m.usesCloudSubnets() || m.advice.Cloud != nil {
		return false
	}
	var addresses []netip.Addr
	for _, node := range m.snapshot.Nodes {
		for _, own := range node.PodCIDRs {
			addresses = append(addresses, own.Addr())
		}
	}
	for _, pod := range m.snapshot.Pods {
		if pod.HoldsAddress() {
			addresses = append(addresses, pod.IPs...)
		}
	}
	const largestPodRange = 8
	return len(addresses) == 0 || slices.ContainsFunc(addresses, func(address netip.Addr) bool {
		return netip.PrefixFrom(address, largestPodRange).Overlaps(cidr)
	})
}

// likelyServiceRanges returns the surroundings of the known Services or, with none, the usual defaults.
func (m *Model) likelyServiceRanges() []netip.Prefix {
	var addresses []netip.Addr
	for _, service := range m.snapshot.Services {
		addresses = append(addresses, service.ClusterIPs...)
	}
	if near := surroundings(addresses); len(near) > 0 {
		return near
	}
	if defaults := m.cloud.Subnets.ServiceRanges; len(defaults) > 0 && m.snapshot.Cloud.Provider != "" {
		// The managed service takes whichever is outside the VPC.
		isInVPC := func(cidr netip.Prefix) bool { return slices.ContainsFunc(m.likelyVPCRanges(), cidr.Overlaps) }
		return slices.DeleteFunc(slices.Clone(defaults), isInVPC)
	}
	return []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")}
}

// surroundings returns the /16s that hold some addresses.
func surroundings(addresses []netip.Addr) []netip.Prefix {
	var near []netip.Prefix
	for _, address := range addresses {
		if address.Is4() {
			near = append(near, netip.PrefixFrom(address, 16).Masked())
		}
	}
	slices.SortFunc(near, netip.Prefix.Compare)
	return slices.Compact(near)
}

// usesCloudSubnets reports that pods get their addresses from a cloud's subnets, each of which lies in one zone.
func (m *Model) usesCloudSubnets() bool {
	if len(m.nodes) == 0 {
		return len(m.snapshot.Cloud.Subnets) > 0
	}
	return slices.ContainsFunc(m.nodes, func(n *countedNode) bool { return n.InCloudSubnets })
}

// readsSubnets reports that pods use cloud subnets, and that podberth can read that cloud.
func (m *Model) readsSubnets() bool {
	if m.cloud.Subnets.Regional {
		return m.advice.Cloud != nil && len(m.snapshot.Cloud.Subnets) > 0
	}
	return m.usesCloudSubnets() && isReadable(m.cloud)
}

// vpc returns the VPC of the nodes or, where that cannot be told, the only one. It may be "".
func (m *Model) vpc() string {
	s := m.snapshot
	if homes := slices.Sorted(maps.Keys(m.nodesByHome())); len(homes) > 0 {
		return s.Subnet(homes[0]).VPC
	}
	if len(s.Cloud.Subnets) == 0 || slices.ContainsFunc(s.Cloud.Subnets, func(subnet *snapshot.Subnet) bool { return subnet.VPC != s.Cloud.Subnets[0].VPC }) {
		return ""
	}
	return s.Cloud.Subnets[0].VPC
}

func (m *Model) isInVPC(subnet *snapshot.Subnet) bool {
	vpc := m.vpc()
	return vpc == "" || subnet.VPC == "" || subnet.VPC == vpc
}

// vpcRanges returns the VPC's ranges, from the VPC itself or from its local routes. There are none when neither was read.
func (m *Model) vpcRanges() []netip.Prefix {
	id := m.vpc()
	for _, vpc := range m.snapshot.Cloud.VPCs {
		if vpc.ID == id {
			return cni.IPv4(vpc.CIDRs)
		}
	}
	var ranges []netip.Prefix
	for _, table := range m.snapshot.Cloud.RouteTables {
		for _, route := range table.Routes {
			if table.VPC == id && route.Target == "local" && !slices.Contains(ranges, route.Destination) {
				ranges = append(ranges, route.Destination)
			}
		}
	}
	return ranges
}

// likelyVPCRanges returns the /16s around the VPC's subnets.
func (m *Model) likelyVPCRanges() []netip.Prefix {
	var addresses []netip.Addr
	vpc := m.vpc()
	for _, subnet := range m.snapshot.Cloud.Subnets {
		if vpc == "" || subnet.VPC == vpc {
			addresses = append(addresses, subnet.CIDR.Addr())
		}
	}
	return surroundings(addresses)
}

func containsRange(ranges []netip.Prefix, cidr netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Bits() <= cidr.Bits() && r.Contains(cidr.Addr()) })
}

func listCIDRs(cidrs []netip.Prefix) string {
	return text.List(cloud.Convert(cidrs, netip.Prefix.String), 4)
}

// firstFree returns the lowest range of a size that lies in one of some spaces and overlaps nothing to avoid.
func firstFree(spaces, avoid []netip.Prefix, bits int) (netip.Prefix, bool) {
	for _, space := range spaces {
		for offset := 0; space.Bits() <= bits && offset < cni.Size(space); offset += 1 << (32 - bits) {
			if cidr := netip.PrefixFrom(blocks.Offset(space.Masked().Addr(), offset), bits); !slices.ContainsFunc(avoid, cidr.Overlaps) {
				return cidr, true
			}
		}
	}
	return netip.Prefix{}, false
}
