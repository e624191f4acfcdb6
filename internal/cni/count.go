package cni

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/finding"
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
	Growth
	// NewNode is what one more node like this takes. PlanNode is set where such a node would differ from this one in
	// other ways, as when its settings come from a DaemonSet that has changed.
	NewNode  Footprint
	PlanNode func(*NodePlan)
	// ModeUnknown means that the evidence does not show the mode, so that Limit rests on the CNI's defaults.
	ModeUnknown bool
	// HasPrefixMode means that a setting makes the node take /28 blocks in place of single addresses.
	HasPrefixMode bool
	// RaiseLimit are the steps towards a higher Limit, where a setting of the CNI would give one.
	RaiseLimit []finding.Step
	// BranchResource is what a pod requests to get an ENI of its own, apart from Limit. Most CNIs have none.
	BranchResource corev1.ResourceName
	// Gap says why the room on this node, or for its successors, is not certain. It has no Summary otherwise.
	Gap snapshot.Gap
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
	// FreeAtMost may be known where Free is not.
	FreeAtMost Number
	held       int
	// Blocks are the aligned ranges of BlockSize addresses that nodes take whole: /28s, IPAM blocks or podCIDRs.
	BlockSize          int
	Blocks, FreeBlocks Number
	// Map is set for a subnet that the cloud listed.
	Map *blocks.Map
	// Within is the cloud subnet of which a cluster range is a secondary range, or "".
	Within string
	// Widen, if it has a command, is the cheapest way to more room.
	Widen finding.Step
	// WidenTo is set for a range that grows only in place. It returns the step, and the same as HCL.
	WidenTo func(netip.Prefix) (finding.Step, string)
}

// AddressesInUse counts the pods that hold an address of their node. Pods that request a branch resource do not.
func AddressesInUse(s *snapshot.Snapshot, node *snapshot.Node, branchResources ...corev1.ResourceName) Number {
	if !s.Coverage.CoversPodsOn(node.Name) || node.Name == "" {
		return Number{}
	}
	inUse := 0
	for _, pod := range s.PodsOn(node.Name) {
		isRequested := func(name corev1.ResourceName) bool { return pod.Requests[name] > 0 }
		if pod.HoldsAddress() && !slices.ContainsFunc(branchResources, isRequested) {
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

// ParseRanges returns the IPv4 ranges of a list that commas or spaces separate.
func ParseRanges(list string) []netip.Prefix {
	var cidrs []netip.Prefix
	for field := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		if cidr, err := netip.ParsePrefix(field); err == nil {
			cidrs = append(cidrs, cidr.Masked())
		}
	}
	return IPv4(cidrs)
}
