package snapshot

import (
	"net/netip"
	"slices"
	"time"
)

// Provider names a cloud.
type Provider string

// Cloud is what the cloud account shows. Coverage says which lists are whole.
type Cloud struct {
	Provider Provider
	Account  string
	Region   string

	VPCs          []*VPC
	Subnets       []*Subnet
	Interfaces    []*Interface
	Reservations  []*Reservation
	InstanceTypes []*InstanceType
	RouteTables   []*RouteTable
	// Cluster is nil when the managed cluster's own settings were not read.
	Cluster   *ManagedCluster `json:"TKE"`
	NodePools []*NodePool     `json:",omitempty"`
	// Counts come from a cloud that lists them apart from its subnets. Seal puts them into Subnets.
	Counts []*FreeCount `json:",omitempty"`
}

// VPC is a virtual network.
type VPC struct {
	ID    string
	CIDRs []netip.Prefix
	// Peered are the ranges of its peers, where the cloud gives them with the VPC.
	Peered []netip.Prefix `json:",omitempty"`
}

// AddRange adds a range, unless it is invalid or already there.
func (v *VPC) AddRange(cidr netip.Prefix) {
	if cidr.IsValid() && !slices.Contains(v.CIDRs, cidr.Masked()) {
		v.CIDRs = append(v.CIDRs, cidr.Masked())
	}
}

// Subnet is a cloud subnet.
type Subnet struct {
	ID, Name, VPC, Zone string
	// CIDR is invalid for an IPv6-only subnet.
	CIDR netip.Prefix
	// Available is the cloud's own count of free addresses.
	Available int
	// Tags are only those that select a subnet or say what it is for.
	Tags Labels
	// Public means that instances get a public address at launch.
	Public bool
	// Uncounted means that the cloud gave no count, so that Available says nothing.
	Uncounted bool `json:",omitzero"`
	// Path is the cloud's full name for it, where ID is a short form.
	Path string `json:",omitempty"`
	// Ranges are its secondary ranges.
	Ranges []Range `json:",omitempty"`
	// The resources that a subnet like this one must be attached to, by their full names.
	RouteTable, NATGateway, SecurityGroup string `json:",omitempty"`
}

// Range is a named range of a subnet, apart from its own.
type Range struct {
	Name string
	CIDR netip.Prefix
	// Available is nil where the cloud gave no count.
	Available *int
}

// FreeCount is the cloud's count of a subnet's free addresses.
type FreeCount struct {
	Subnet    string
	Available int
}

// Interface is an elastic network interface.
type Interface struct {
	ID, Subnet, VPC string
	// Type and Description are the cloud's words; they tell who owns it.
	Type        string
	Description string
	Attached    bool
	// Instance is empty when it is detached, or attached to a service.
	Instance            string
	DeviceIndex, Card   int
	DeleteOnTermination bool
	// Managed marks an interface that a cloud service owns.
	Managed bool
	Created time.Time
	// Primary serves no pod, unless this is a branch or exclusive interface.
	Primary     netip.Addr
	Secondaries []netip.Addr
	Prefixes    []netip.Prefix // IPv4 only
	// Tags are only those that tell who owns it.
	Tags Labels
}

// OutlivesInstance reports an attached interface that stays, with its addresses, when its instance is terminated.
func (eni *Interface) OutlivesInstance() bool { return eni.Instance != "" && !eni.DeleteOnTermination }

// Reservation is a subnet CIDR reservation.
type Reservation struct {
	ID, Subnet string
	CIDR       netip.Prefix
	// Explicit reservations are for manual assignment; the others are for prefix delegation.
	Explicit bool
}

// InstanceType is the network limits of a machine type. Zero means not known.
type InstanceType struct {
	Name string
	// Interfaces is the limit of the default network card. AddressesPerInterface includes the primary.
	Interfaces            int
	AddressesPerInterface int
	SupportsPrefixes      bool
	// Some clouds give limits in pods, which depend on the zone.
	Zone                            string
	SharedENIPods, ExclusiveENIPods int
	// VCPUs and FixedIPPods are not collected. Released archives have them.
	VCPUs, FixedIPPods int
}

// RouteTable is a VPC route table.
type RouteTable struct {
	ID, VPC string
	Subnets []string
	Routes  []Route
	// Main is not collected. Released archives have it.
	Main bool
}

// Route is one IPv4 route.
type Route struct {
	Destination netip.Prefix
	// Instance is set for a route to a machine; Target is whatever else it goes to, such as "local" or a gateway's ID.
	Instance  string
	Target    string
	Blackhole bool
}

// ManagedCluster is what a managed Kubernetes service says of a cluster's network.
type ManagedCluster struct {
	ID string
	// PodSubnets count only when Coverage has KindPodSubnets: the API may return null.
	PodSubnets []string
	// Phase, Reason and ClaimExpiry are not collected. Released archives have them.
	Phase, Reason, ClaimExpiry string
	// PodRange and ServiceRange are invalid when the cluster has none.
	PodRange, ServiceRange netip.Prefix
	// Project is the project or resource group, and Location the region or zone, that commands name beside the ID.
	Project, Location string `json:",omitempty"`
	// Path is the cloud's full name for it, where commands need that.
	Path string `json:",omitempty"`
	// Overlay means that the pods' addresses are not of the VPC.
	Overlay bool `json:",omitzero"`
	// OwnsVPC means that the service made the VPC, and starts nodes in no further subnet of it.
	OwnsVPC bool `json:",omitzero"`
	// Subnet is the default for node pools.
	Subnet string `json:",omitempty"`
	// SpareRanges are further ranges of Subnet that the cluster may use for pods, each with the share that is taken.
	SpareRanges map[string]float64 `json:",omitempty"`
}
