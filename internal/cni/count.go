package cni

import (
	"net/netip"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/snapshot"
)

// Number is a count that may not be known. It is null in JSON then, never 0.
type Number struct {
	Value int
	Known bool
}

// Known returns a known number.
func Known(value int) Number { return Number{Value: value, Known: true} }

// AtLeast reports that both numbers are known and n has reached other.
func (n Number) AtLeast(other Number) bool { return n.Known && other.Known && n.Value >= other.Value }

func (n Number) String() string {
	if !n.Known {
		return "unknown"
	}
	return strconv.Itoa(n.Value)
}

// MarshalJSON writes the value, or null.
func (n Number) MarshalJSON() ([]byte, error) {
	if !n.Known {
		return []byte("null"), nil
	}
	return []byte(n.String()), nil
}

// UnmarshalJSON reads what MarshalJSON writes.
func (n *Number) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		*n = Number{}
		return nil
	}
	value, err := strconv.Atoi(string(data))
	*n = Known(value)
	return err
}

// Limit names what caps the number of addresses.
type Limit string

// The limits.
const (
	LimitSubnetAddresses Limit = "subnet-addresses"
	LimitSubnetBlocks    Limit = "subnet-blocks"
	LimitNoPodSubnet     Limit = "no-pod-subnet"
	LimitENISlots        Limit = "eni-slots"
	LimitWarmTargets     Limit = "warm-targets"
	LimitMaxPods         Limit = "max-pods"
	LimitNodeRange       Limit = "node-range"
	LimitIPPool          Limit = "ip-pool"
	LimitClusterRange    Limit = "cluster-range"
)

// Count is the pod addresses of one node.
type Count struct {
	// Mode is the allocator's mode on this node, in words.
	Mode string
	// Limit is how many the node can hold however large its pools are, and LimitedBy is why.
	Limit     Number
	LimitedBy Limit
	// InUse is those that pods have. Held adds those kept warm for the next pods.
	InUse, Held Number
	// Pools are the IDs of the pools from which the node can add to Held, Step addresses at a time.
	// There are none for a node that cannot grow: it has a range of its own, or no pod subnet.
	Pools []string
	Step  int
	// Borrows means that, once its pools are empty, the node takes what other nodes hold warm from them.
	Borrows bool
	// PoolsUnknown means that the node grows from pools that the evidence does not show.
	PoolsUnknown bool
	// NewNode is what one more node like this takes, before its first pod.
	NewNode Footprint
	// ENI is set under the AWS VPC CNI.
	ENI *ENIState
	// Doubt says what keeps this node's room, or that of its successors, open. It has no Summary otherwise.
	Doubt snapshot.Gap

	// The rest is for the other allocators.

	// Warm is how many unused addresses the node tries to keep, and Own how many its agent takes for itself.
	Warm, Own int
	// LostPerBlock is the addresses of each further block that serve no pod.
	LostPerBlock int
	// Interfaces is set where the addresses come on interfaces of a known size.
	Interfaces *Interfaces
}

// Interfaces is how a node grows where each interface takes an address of its own, and stays in one subnet.
type Interfaces struct {
	// Most is how many can carry pod addresses, and Each how many of those one carries.
	Most, Each int
	// IncludesFirst means that the node's own interface is one of them.
	IncludesFirst bool
	// Attached is how many the node has, and Open their unused room, by subnet.
	Attached int
	Open     map[string]int
}

// Attach records an interface that carries some addresses.
func (i *Interfaces) Attach(subnet string, addresses int) {
	if i.Open == nil {
		i.Open = map[string]int{}
	}
	i.Attached++
	i.Open[subnet] += max(0, i.Each-addresses)
}

// Assume stands in for interfaces that were not read: the fewest that carry some addresses, in the first of some subnets.
func (i *Interfaces) Assume(subnets []string, addresses int) {
	subnet := ""
	if len(subnets) > 0 {
		subnet = subnets[0]
	}
	for i.Attached, i.Open = 0, nil; addresses > 0; addresses -= i.Each {
		i.Attach(subnet, addresses)
	}
}

// Footprint is what a node takes from a pool.
type Footprint struct {
	// Pool is "" where a node takes nothing, or that is not known.
	Pool              string
	Addresses, Blocks int
}

// ENIState is how a node under the AWS VPC CNI can grow.
type ENIState struct {
	// Config has Prefixes set only where this node really uses them.
	Config eni.Config
	// Configured is false where no aws-node decides, or none was read. Defaults then stand in for its settings.
	Configured bool
	// Shape has no Interfaces for an instance type that we do not know.
	Shape snapshot.InstanceType
	// NodeSubnet is the subnet of the node's own address, or "".
	NodeSubnet string
	// OpenSlots are the unused slots of its attached pod interfaces, by subnet; a slot takes an address or a prefix.
	OpenSlots map[string]int
	// Spare is how many more interfaces it can attach, in any of NewSubnets. Each costs the subnet one address.
	Spare      Number
	NewSubnets []string
}

// PoolKind says what a pool is.
type PoolKind string

// The kinds of pool.
const (
	CloudSubnet  PoolKind = "subnet"
	IPPool       PoolKind = "ip-pool"
	ClusterRange PoolKind = "cluster-range" // gives whole ranges to new nodes, and nothing to existing ones
)

// Pool is a range that several nodes draw from.
type Pool struct {
	ID    string
	Kind  PoolKind
	Zone  string
	CIDRs []netip.Prefix
	// Size is the usable addresses, and Free those that no node holds.
	Size, Free Number
	// Blocks are the aligned ranges of BlockSize addresses that nodes take whole: /28s, Calico blocks or node ranges.
	BlockSize          int
	Blocks, FreeBlocks Number
	// Map is set for a subnet that the cloud listed.
	Map *blocks.Map
}

// AddressesInUse counts the pods that hold an address of their node. Pods with an interface of their own do not.
func AddressesInUse(s *snapshot.Snapshot, node *snapshot.Node) Number {
	if !s.Coverage.CoversPodsOn(node.Name) || node.Name == "" {
		return Number{}
	}
	inUse := 0
	for _, pod := range s.PodsOn(node.Name) {
		if pod.HoldsAddress() && pod.Requests[BranchENI] == 0 {
			inUse++
		}
	}
	return Known(inUse)
}

// BranchENI is the resource that a pod with its own security groups requests on AWS.
const BranchENI corev1.ResourceName = "vpc.amazonaws.com/pod-eni"

var addressResource = regexp.MustCompile(`(?i)/(.*[-_.])?(eni|enis|ip|ips|(private)?ipv4(address)?)([-_.].*)?$`)

// IsAddressResource reports an extended resource that stands for addresses or interfaces.
func IsAddressResource(name corev1.ResourceName) bool {
	return name != corev1.ResourceCPU && name != corev1.ResourceMemory && addressResource.MatchString(string(name))
}

// Requested sums what a node's unfinished pods request of a resource.
func Requested(s *snapshot.Snapshot, node *snapshot.Node, name corev1.ResourceName) Number {
	if !s.Coverage.CoversPodsOn(node.Name) || node.Name == "" {
		amount, summed := node.Allocated[name]
		return Number{Value: int(amount), Known: summed}
	}
	var sum int64
	for _, pod := range s.PodsOn(node.Name) {
		if !pod.IsTerminal() {
			sum += pod.Requests[name]
		}
	}
	return Known(int(sum))
}

// Size returns the number of addresses in a range, capped for IPv6.
func Size(cidr netip.Prefix) int { return 1 << min(cidr.Addr().BitLen()-cidr.Bits(), 32) }

// IPv4 returns the IPv4 ranges among some.
func IPv4(cidrs []netip.Prefix) []netip.Prefix {
	var v4 []netip.Prefix
	for _, cidr := range cidrs {
		if cidr.Addr().Is4() {
			v4 = append(v4, cidr)
		}
	}
	return v4
}
