package capacity

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Report is a cluster's headroom. Each row assumes that nothing else grows, so rows that share a pool do not add up.
type Report struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	ObservedAt time.Time `json:"observedAt"`
	// Zone is the zone that the report is narrowed to, or "".
	Zone       string   `json:"zone"`
	Allocators []string `json:"allocators"`
	// WhatIf is null unless a question was asked.
	WhatIf    *Verdict       `json:"whatIf"`
	Total     Group          `json:"total"`
	Zones     []Group        `json:"zones"`
	Subnets   []Subnet       `json:"subnets"`
	Pools     []Pool         `json:"pools"`
	NodePools []Group        `json:"nodePools"`
	Nodes     []Node         `json:"nodes"`
	Gaps      []snapshot.Gap `json:"gaps"`
}

// Room is how many more pods can get an address on some existing nodes.
type Room struct {
	PodsThatFit cni.Number `json:"podsThatFit"`
	// PodsAtLeast and PodsAtMost bracket a count that the evidence does not settle.
	PodsAtLeast int        `json:"podsAtLeast"`
	PodsAtMost  cni.Number `json:"podsAtMost"`
	LimitedBy   cni.Limit  `json:"limitedBy"`
}

// Usage is the pod addresses that some nodes hold.
type Usage struct {
	AddressesInUse cni.Number `json:"addressesInUse"`
	AddressesWarm  cni.Number `json:"addressesWarm"`
}

// Growth is how many more nodes can get addresses.
type Growth struct {
	NodesThatFit cni.Number `json:"nodesThatFit"`
	// NodesAtLeast and NodesAtMost bracket a count that the evidence does not settle.
	NodesAtLeast   int        `json:"nodesAtLeast"`
	NodesAtMost    cni.Number `json:"nodesAtMost"`
	NodesLimitedBy cni.Limit  `json:"nodesLimitedBy"`
}

// Group is the cluster, a zone or a node pool.
type Group struct {
	Name      string `json:"name"`
	NodeCount int    `json:"nodeCount"`
	Room
	Growth
	Usage
	AddressLimit cni.Number `json:"addressLimit"`
	PodsWaiting  int        `json:"podsWaiting"`
}

// Node is one node.
type Node struct {
	Name         string     `json:"name"`
	Zone         string     `json:"zone"`
	NodePool     string     `json:"nodePool"`
	InstanceType string     `json:"instanceType"`
	Mode         string     `json:"mode"`
	AddressLimit cni.Number `json:"addressLimit"`
	MaxPods      cni.Number `json:"maxPods"`
	Usage
	PodsWaiting int `json:"podsWaiting"`
	Room
	// BranchInterfaces serve pods with security groups of their own, apart from AddressLimit.
	BranchInterfaces      int        `json:"branchInterfaces"`
	BranchInterfacesInUse cni.Number `json:"branchInterfacesInUse"`
}

// Role is what the cluster uses a subnet for.
type Role string

// The roles.
const (
	ForPods  Role = "pods"
	ForNodes Role = "nodes"
	Unused   Role = "unused"
)

// Subnet is one cloud subnet.
type Subnet struct {
	ID   string       `json:"id"`
	CIDR netip.Prefix `json:"cidr"`
	Zone string       `json:"zone"`
	Role Role         `json:"role"`
	// FreeAddresses is the cloud's own count. With all that follow up to Unattributed, less Overcounted, it makes up the CIDR.
	FreeAddresses cni.Number `json:"freeAddresses"`
	Usage
	// Stranded are single addresses that serve no pod again, because their nodes now use prefixes.
	Stranded cni.Number `json:"strandedAddresses"`
	// Primaries are the own addresses of nodes' interfaces, and Others those of interfaces that are no node's.
	Primaries    cni.Number `json:"eniPrimaryAddresses"`
	Others       cni.Number `json:"otherAddresses"`
	Reserved     int        `json:"reservedAddresses"`
	Unattributed cni.Number `json:"unattributedAddresses"`
	Overcounted  cni.Number `json:"overcountedAddresses"`
	// Leaked are part of Others.
	Leaked          cni.Number `json:"leakedAddresses"`
	FreeBlocks      cni.Number `json:"freeBlocks"`
	DelegableBlocks cni.Number `json:"delegableBlocks"`
	Room
	Growth
}

// Pool is an IP pool or a cluster range.
type Pool struct {
	Name          string         `json:"name"`
	Kind          cni.PoolKind   `json:"kind"`
	CIDRs         []netip.Prefix `json:"cidrs"`
	Addresses     cni.Number     `json:"addresses"`
	FreeAddresses cni.Number     `json:"freeAddresses"`
	BlockSize     int            `json:"blockSize"`
	Blocks        cni.Number     `json:"blocks"`
	FreeBlocks    cni.Number     `json:"freeBlocks"`
	Room
	Growth
}

// Report returns the headroom of one zone or, for "", of the cluster.
func (m *Model) Report(zone string) (*Report, error) {
	if err := m.checkZone(zone); err != nil {
		return nil, err
	}
	sites := m.inZone(zone)
	r := &Report{
		APIVersion: finding.APIVersion, Kind: "Capacity", ObservedAt: m.snapshot.ObservedAt, Zone: zone,
		Total: m.group("", sites), Zones: m.groups(sites, (*snapshot.Node).Zone), Gaps: m.Gaps(),
	}
	for _, allocator := range m.network.Allocators() {
		r.Allocators = append(r.Allocators, allocator.Name())
	}
	if slices.ContainsFunc(sites, func(st *site) bool { return st.node.Pool() != "" }) {
		r.NodePools = m.groups(sites, (*snapshot.Node).Pool)
	}
	for _, st := range sites {
		r.Nodes = append(r.Nodes, Node{
			Name: st.node.Name, Zone: st.node.Zone(), NodePool: st.node.Pool(), InstanceType: st.node.InstanceType(), Mode: st.Mode,
			AddressLimit: st.Limit, MaxPods: maxPodsOf(st.node), Usage: st.usage(), PodsWaiting: st.waiting, Room: m.room([]*site{st}),
			BranchInterfaces: int(st.node.Allocatable[cni.BranchENI]), BranchInterfacesInUse: cni.Requested(m.snapshot, st.node, cni.BranchENI),
		})
	}
	m.addPools(r)
	return r, nil
}

// IsInconclusive reports that the evidence leaves open how many more pods fit. Subnets alone ask no such question.
func (r *Report) IsInconclusive() bool {
	isAsked := r.Total.NodeCount > 0 || slices.ContainsFunc(r.Gaps, func(gap snapshot.Gap) bool { return gap.MayHideCause })
	return isAsked && !r.Total.PodsThatFit.Known
}

func (m *Model) groups(sites []*site, key func(*snapshot.Node) string) []Group {
	var groups []Group
	members := groupBy(sites, key)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		groups = append(groups, m.group(name, members[name]))
	}
	return groups
}

func (m *Model) group(name string, sites []*site) Group {
	zero := cni.Number{Known: len(sites) > 0}
	g := Group{Name: name, NodeCount: len(sites), Room: m.room(sites), Growth: m.growth(sites), Usage: Usage{zero, zero}, AddressLimit: zero}
	for _, st := range sites {
		usage := st.usage()
		g.AddressesInUse, g.AddressesWarm = sum(g.AddressesInUse, usage.AddressesInUse), sum(g.AddressesWarm, usage.AddressesWarm)
		g.AddressLimit = sum(g.AddressLimit, st.Limit)
		g.PodsWaiting += st.waiting
	}
	return g
}

func (m *Model) room(sites []*site) Room {
	fit := m.podsThatFit(sites)
	return Room{PodsThatFit: fit.Number(), PodsAtLeast: fit.Least, PodsAtMost: fit.AtMost(), LimitedBy: fit.LimitedBy}
}

func (m *Model) growth(sites []*site) Growth {
	fit := m.nodesThatFit(sites)
	return Growth{NodesThatFit: fit.Number(), NodesAtLeast: fit.Least, NodesAtMost: fit.AtMost(), NodesLimitedBy: fit.LimitedBy}
}

func (st *site) usage() Usage {
	usage := Usage{AddressesInUse: st.InUse}
	if st.Held.Known && st.InUse.Known {
		usage.AddressesWarm = cni.Known(max(0, st.Held.Value-st.InUse.Value))
	}
	return usage
}

func sum(a, b cni.Number) cni.Number {
	if !a.Known || !b.Known {
		return cni.Number{}
	}
	return cni.Known(a.Value + b.Value)
}

// Zones returns the zones that have nodes or subnets.
func (m *Model) Zones() []string {
	var zones []string
	for _, st := range m.sites {
		zones = append(zones, st.node.Zone())
	}
	for _, subnet := range m.snapshot.Cloud.Subnets {
		zones = append(zones, subnet.Zone)
	}
	slices.Sort(zones)
	return slices.DeleteFunc(slices.Compact(zones), func(zone string) bool { return zone == "" })
}

func (m *Model) checkZone(zone string) error {
	switch zones := m.Zones(); {
	case zone == "" || slices.Contains(zones, zone):
		return nil
	case len(zones) == 0:
		return fmt.Errorf("the evidence shows no zone %q, nor any other: leave --zone out", zone)
	default:
		return fmt.Errorf("the evidence shows no zone %q: pass --zone with one of %s", zone, text.List(zones, 12))
	}
}
