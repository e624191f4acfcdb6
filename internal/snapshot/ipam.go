package snapshot

import (
	"net/netip"
	"time"
)

// ENIConfig names the pod subnet under the AWS VPC CNI's custom networking.
type ENIConfig struct {
	Meta
	Subnet         string
	SecurityGroups []string
}

// IPPool is a Calico IPPool or IPReservation, or a CiliumPodIPPool.
type IPPool struct {
	Meta
	CIDRs []netip.Prefix
	// BlockBits is the prefix length of the ranges that nodes take.
	BlockBits int
	// Disabled pools give no address to pods that do not ask for them by name.
	Disabled bool
	// NodeSelector is in Calico's syntax.
	NodeSelector string
	// NamespaceSelector, in the same syntax, limits the pool to the pods of some namespaces.
	NamespaceSelector string
}

// IPAMBlock is a Calico block.
type IPAMBlock struct {
	Meta
	CIDR netip.Prefix
	// Node is the node that it is affine to, or "".
	Node        string
	Allocations []Allocation
}

// Allocation is one address that an allocator has booked.
type Allocation struct {
	Address netip.Addr
	Node    string
	// Pod is zero for a tunnel, router or other address that has no pod by design.
	Pod Key
	At  time.Time
	// Released marks an address that is cooling down.
	Released bool
}

// IPAMConfig is Calico's IPAM configuration.
type IPAMConfig struct {
	Meta
	StrictAffinity   bool
	MaxBlocksPerHost int
}

// NodeIPAM is an allocator's record of one node: a CiliumNode, NodeNetworkConfig or NodeENIConfig.
// Azure's ClusterSubnetState is one too, with only an Error, for the subnet of its name.
type NodeIPAM struct {
	Meta
	PodCIDRs []netip.Prefix
	// Pools are the names of the pools that the node asks for.
	Pools []string
	// Requested and Held are the addresses that the node wants and has; Max is its ceiling, or 0.
	Requested, Held, Max int
	// OnInterfaces is how many addresses the node's ENIs carry, where that is recorded apart from Held.
	OnInterfaces int
	// FirstInterface is the index of the first ENI that serves pods.
	FirstInterface int
	Used           []Allocation
	Subnet         string
	SubnetCIDR     netip.Prefix
	Overlay        bool
	// Error is what the controller last reported for this node.
	Error string
}

// AddressClaim is a TKE VpcIP or VpcIPClaim: an address kept for a pod of that name.
type AddressClaim struct {
	Meta
	Address netip.Addr
	// Pod is the pod that it is kept for, when the object says.
	Pod Key
}
