package capacity

import (
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// Replacement says where the pods of some nodes, and the nodes that replace them, get addresses.
type Replacement struct {
	// Pods are the displaced pods that need an address.
	Pods int `json:"pods"`
	// OnOtherNodes is how many of them the remaining nodes can take before anything is freed.
	OnOtherNodes int `json:"podsOnOtherNodes"`
	// Subnet is another subnet in which all replacements and their pods fit now, or "".
	Subnet string `json:"subnet"`
	// NeedsNodeGroup means that replacements start there only once their node group is told to.
	NeedsNodeGroup bool `json:"needsNodeGroup"`
	// BlocksRetaken is how many blocks of the subnet go again if replacements start where the old nodes did.
	BlocksRetaken cni.Number `json:"blocksRetakenInPlace"`
	// Stranded is how many of those replacements would get no addresses.
	Stranded int `json:"nodesStrandedInPlace"`
}

// Replace works out what replacing some nodes takes, when that frees some blocks of a subnet and they are reserved for prefixes.
func (m *Model) Replace(replaced []*snapshot.Node, subnet string, freedBlocks int) Replacement {
	var r Replacement
	var leaving []*countedNode
	for _, node := range replaced {
		if n := m.byName[node.Name]; n != nil {
			leaving = append(leaving, n)
			r.Pods += m.displaced(n)
		}
	}
	if len(leaving) == 0 {
		return Replacement{BlocksRetaken: cni.Known(0)}
	}
	m.replaceInPlace(&r, leaving, subnet, freedBlocks)
	if r.BlocksRetaken.Known {
		m.replaceElsewhere(&r, leaving, subnet)
	}
	return r
}

// replacement describes the node that takes another's place, and so its share of the pool's limits.
func (m *Model) replacement(n *countedNode, pods int) nodePlan {
	plan := m.planLike(m.successor(n), n.node.InstanceType(), pods)
	plan.quota = cni.Number{}
	return plan
}

// displaced counts a node's pods that will need an address somewhere else.
func (m *Model) displaced(n *countedNode) int {
	count := 0
	for _, pod := range m.snapshot.PodsOn(n.node.Name) {
		if disruption.MustLeave(pod) && !pod.HostNetwork && !pod.IsDeleting() {
			count++
		}
	}
	return count
}

func (m *Model) replaceInPlace(r *Replacement, leaving []*countedNode, subnet string, freedBlocks int) {
	sim := m.simulate(false)
	staying := sim.simNodesOf(slices.DeleteFunc(slices.Clone(m.nodes), func(n *countedNode) bool {
		return slices.Contains(leaving, n)
	}))
	// Pods that already wait are what the blocks are freed for, so what they take is no loss.
	sim.fill(staying, 0)
	target := sim.supply(subnet)
	expected := target.blocks + target.reserved + freedBlocks
	demands := cloud.Convert(staying, func(sn *simNode) int { return sn.demand })
	r.OnOtherNodes, _ = sim.fill(staying, r.Pods)

	for _, n := range leaving {
		for _, attached := range m.snapshot.InterfacesOf(n.node) {
			s := sim.supply(attached.Subnet)
			if s.addresses += 1 + len(attached.Secondaries) + blocks.Size*len(attached.Prefixes); s != target {
				s.blocks += len(attached.Prefixes)
			}
		}
	}
	target.addresses = max(target.blocks*blocks.Size, target.addresses+m.pools[subnet].Map.LeakedAddresses-freedBlocks*blocks.Size)
	target.reserved += freedBlocks

	for i, sn := range staying {
		if sn.demand > demands[i] {
			sim.grow(sn, sn.warmTarget())
		}
	}
	homeless := r.Pods - r.OnOtherNodes
	for i, n := range leaving {
		share := ceilDiv(homeless, len(leaving)-i)
		homeless -= share
		plan := m.replacement(n, max(0, n.demand()-m.displaced(n))+share)
		if !n.HasPrefixMode || plan.WarmUnknown || plan.ENIs == nil {
			return // How many blocks its replacement takes is not known.
		}
		if _, limit := sim.launch(plan); limit != "" {
			r.Stranded++
		}
	}
	r.BlocksRetaken = cni.Known(expected - target.blocks - target.reserved)
}

// replaceElsewhere looks for a subnet of the cluster that takes all replacements, with their pods, before any node goes.
func (m *Model) replaceElsewhere(r *Replacement, leaving []*countedNode, subnet string) {
	allFit := func(move func(*nodePlan)) bool {
		sim := m.simulate(false)
		return !slices.ContainsFunc(leaving, func(n *countedNode) bool {
			plan := m.replacement(n, n.demand())
			move(&plan)
			_, limit := sim.launch(plan)
			return limit != "" || slices.Contains(plan.Pools, subnet) || plan.Subnet == subnet
		})
	}
	if allFit(func(*nodePlan) {}) {
		r.Subnet = m.successor(leaving[0]).ENIs.Subnets[0]
		return
	}
	inUse := m.nodesByPool()
	maps.Copy(inUse, m.nodesByHome())
	ids := slices.Sorted(maps.Keys(inUse))
	slices.SortStableFunc(ids, func(a, b string) int { return m.pools[b].Free.Value - m.pools[a].Free.Value })
	for _, id := range ids {
		other := m.snapshot.Subnet(id)
		if other == nil || other.Zone != m.pools[subnet].Zone || m.otherPurpose(other) != "" {
			continue
		}
		if allFit(func(plan *nodePlan) {
			if plan.Subnet = id; plan.ENIs.IncludesPrimary {
				plan.Pools, plan.ENIs.Subnets = []string{id}, []string{id}
			}
		}) {
			r.Subnet, r.NeedsNodeGroup = id, true
			return
		}
	}
}

// BlocksAwaited returns how many more prefixes the pods that wait on a subnet's nodes need, and how many such pods there are.
func (m *Model) BlocksAwaited(subnet string) (prefixes, pods int) {
	for _, n := range m.nodes {
		if short := n.demand() - max(n.Held.Value, n.InUse.Value); n.UsesPrefixes() && short > 0 &&
			slices.Contains(n.Pools, subnet) {
			prefixes, pods = prefixes+ceilDiv(short, blocks.Size), pods+short
		}
	}
	return prefixes, pods
}
