package capacity

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/cloud"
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
	Zone string `json:"zone"`
	// NodePool is the node pool that it is narrowed to, or "".
	NodePool   string   `json:"nodePool,omitempty"`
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
	// Steps are for the zones in which an autoscaler would start nodes that get no addresses.
	Steps []finding.Step `json:"steps,omitempty"`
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
	nodes, full := m.inZone(zone), m.fullZones(zone)
	r := &Report{
		APIVersion: finding.APIVersion, Kind: "Capacity", ObservedAt: m.snapshot.ObservedAt, Zone: zone,
		NodePool: m.nodePool, Total: m.group("", nodes, m.isAsked(zone)), Zones: m.groups(zone, (*snapshot.Node).Zone),
		Gaps: m.gapsIn(zone), Steps: append(m.keepOutSteps(full...), cloud.Convert(full, cni.FindRange)...),
	}
	for _, allocator := range m.network.Allocators() {
		r.Allocators = append(r.Allocators, allocator.Name())
	}
	if slices.ContainsFunc(nodes, func(n *countedNode) bool { return n.node.Pool() != "" }) {
		r.NodePools = m.groups(zone, (*snapshot.Node).Pool)
	}
	for _, n := range nodes {
		r.Nodes = append(r.Nodes, Node{
			Name: n.node.Name, Zone: n.node.Zone(), NodePool: n.node.Pool(), InstanceType: n.node.InstanceType(),
			Mode:         n.Mode,
			AddressLimit: n.Limit, MaxPods: maxPodsOf(n.node), Usage: n.usage(), PodsWaiting: n.waiting,
			Room:                  m.room([]*countedNode{n}),
			BranchInterfaces:      int(n.node.Allocatable[n.BranchResource]),
			BranchInterfacesInUse: cni.Requested(m.snapshot, n.node, n.BranchResource),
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

func (m *Model) groups(zone string, key func(*snapshot.Node) string) []Group {
	var groups []Group
	members, isAsked := groupBy(m.inZone(zone), key), m.isAsked(zone)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		isMember := func(node *snapshot.Node) bool { return isAsked(node) && key(node) == name }
		groups = append(groups, m.group(name, members[name], isMember))
	}
	return groups
}

func (m *Model) group(name string, nodes []*countedNode, isMember func(*snapshot.Node) bool) Group {
	zero := cni.Number{Known: len(nodes) > 0}
	g := Group{
		Name: name, NodeCount: len(nodes), Room: m.room(nodes), Growth: growthOf(m.NodesThatFit(isMember)),
		Usage:        Usage{zero, zero},
		AddressLimit: zero,
	}
	for _, n := range nodes {
		usage := n.usage()
		g.AddressesInUse, g.AddressesWarm = sum(g.AddressesInUse, usage.AddressesInUse), sum(g.AddressesWarm, usage.AddressesWarm)
		g.AddressLimit = sum(g.AddressLimit, n.Limit)
		g.PodsWaiting += n.waiting
	}
	return g
}

func (m *Model) room(nodes []*countedNode) Room {
	fit := m.podsThatFit(nodes)
	return Room{PodsThatFit: fit.Number(), PodsAtLeast: fit.Least, PodsAtMost: fit.AtMost(), LimitedBy: fit.LimitedBy}
}

func (m *Model) growth(nodes []*countedNode) Growth { return growthOf(m.nodesThatFit(nodes)) }

func growthOf(fit Fit) Growth {
	return Growth{NodesThatFit: fit.Number(), NodesAtLeast: fit.Least, NodesAtMost: fit.AtMost(), NodesLimitedBy: fit.LimitedBy}
}

func (n *countedNode) usage() Usage {
	usage := Usage{AddressesInUse: n.InUse}
	// A node's own range is not a warm pool: nothing else could use it.
	if n.LimitedBy == cni.LimitNodeRange && n.Step == 0 && n.InUse.Known {
		usage.AddressesWarm = cni.Known(0)
	} else if n.Held.Known && n.InUse.Known {
		usage.AddressesWarm = cni.Known(max(0, n.Held.Value-n.InUse.Value))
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
	for _, n := range m.nodes {
		zones = append(zones, n.node.Zone())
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
		return fmt.Errorf("zone %q was not found, because the evidence shows no zones: run without --zone", zone)
	default:
		return fmt.Errorf("zone %q was not found: pass --zone with one of %s", zone, text.List(zones, 12))
	}
}
