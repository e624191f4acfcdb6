package capacity

import (
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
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
func (m *Model) Replace(nodes []*snapshot.Node, subnet string, freedBlocks int) Replacement {
	var r Replacement
	var leaving []*site
	for _, node := range nodes {
		if st := m.siteOf[node.Name]; st != nil {
			leaving = append(leaving, st)
			r.Pods += m.displaced(st)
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

// displaced counts a node's pods that will need an address somewhere else.
func (m *Model) displaced(st *site) int {
	count := 0
	for _, pod := range m.snapshot.PodsOn(st.node.Name) {
		if !pod.HostNetwork && !pod.IsTerminal() && !pod.IsDeleting() && !pod.IsDaemon() && !pod.IsMirror() {
			count++
		}
	}
	return count
}

func (m *Model) replaceInPlace(r *Replacement, leaving []*site, subnet string, freedBlocks int) {
	w := m.newWorld(false)
	staying := w.hostsOf(slices.DeleteFunc(slices.Clone(m.sites), func(st *site) bool { return slices.Contains(leaving, st) }))
	// Pods that already wait are what the blocks are freed for, so what they take is no loss.
	w.fill(staying, 0)
	target := w.supply(subnet)
	expected := target.blocks + target.reserved + freedBlocks
	demands := make([]int, len(staying))
	for i, h := range staying {
		demands[i] = h.demand
	}
	r.OnOtherNodes, _ = w.fill(staying, r.Pods)

	for _, st := range leaving {
		for _, attached := range m.snapshot.InterfacesOf(st.node) {
			s := w.supply(attached.Subnet)
			if s.addresses += 1 + len(attached.Secondaries) + blocks.Size*len(attached.Prefixes); s != target {
				s.blocks += len(attached.Prefixes)
			}
		}
	}
	target.addresses = max(target.blocks*blocks.Size, target.addresses+m.pools[subnet].Map.LeakedAddresses-freedBlocks*blocks.Size)
	target.reserved += freedBlocks

	for i, h := range staying {
		if h.demand > demands[i] {
			w.grow(h, h.warmTarget())
		}
	}
	homeless := r.Pods - r.OnOtherNodes
	for i, st := range leaving {
		if !st.hasShape() || !st.runsAWSNode() {
			return
		}
		share := ceilDiv(homeless, len(leaving)-i)
		homeless -= share
		if _, limit := w.launch(m.blueprintLike(st, st.node.InstanceType(), max(0, st.demand()-m.displaced(st))+share)); limit != "" {
			r.Stranded++
		}
	}
	r.BlocksRetaken = cni.Known(expected - target.blocks - target.reserved)
}

// replaceElsewhere looks for a subnet of the cluster that takes all replacements, with their pods, before any node goes.
func (m *Model) replaceElsewhere(r *Replacement, leaving []*site, subnet string) {
	allFit := func(move func(*blueprint)) bool {
		w := m.newWorld(false)
		return !slices.ContainsFunc(leaving, func(st *site) bool {
			b := m.blueprintLike(st, st.node.InstanceType(), st.demand())
			move(&b)
			_, limit := w.launch(b)
			return limit != "" || slices.Contains(b.podSubnets, subnet) || b.nodeSubnet == subnet
		})
	}
	if allFit(func(*blueprint) {}) {
		r.Subnet = leaving[0].ENI.NewSubnets[0]
		return
	}
	inUse := m.sitesByPool()
	maps.Copy(inUse, m.sitesByHome())
	ids := slices.Sorted(maps.Keys(inUse))
	slices.SortStableFunc(ids, func(a, b string) int { return m.pools[b].Free.Value - m.pools[a].Free.Value })
	for _, id := range ids {
		other := m.snapshot.Subnet(id)
		if other == nil || other.Zone != m.pools[subnet].Zone || m.otherPurpose(other) != "" {
			continue
		}
		if allFit(func(b *blueprint) {
			if b.nodeSubnet = id; !b.config.CustomNetworking {
				b.podSubnets = []string{id}
			}
		}) {
			r.Subnet, r.NeedsNodeGroup = id, true
			return
		}
	}
}

// BlocksAwaited returns how many more prefixes the pods that wait on a subnet's nodes need, and how many such pods there are.
func (m *Model) BlocksAwaited(subnet string) (prefixes, pods int) {
	for _, st := range m.sites {
		if short := st.demand() - max(st.Held.Value, st.InUse.Value); st.usesPrefixes() && short > 0 && slices.Contains(st.Pools, subnet) {
			prefixes, pods = prefixes+ceilDiv(short, blocks.Size), pods+short
		}
	}
	return prefixes, pods
}
