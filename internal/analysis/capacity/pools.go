package capacity

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// addPools adds the rows of the subnets, IP pools and cluster ranges.
func (m *Model) addPools(r *Report) {
	users, residents := m.nodesByPool(), m.nodesByHome()
	for _, byID := range []map[string][]*countedNode{users, residents} {
		for id, nodes := range byID {
			byID[id] = slices.DeleteFunc(nodes, func(n *countedNode) bool { return !m.isAsked("")(n.node) })
		}
	}
	selected := m.subnetsOfStarts()
	podAddresses := map[netip.Addr]bool{}
	if len(m.snapshot.Cloud.Interfaces) > 0 {
		for _, pod := range m.snapshot.Pods {
			for _, address := range pod.IPs {
				podAddresses[address] = podAddresses[address] || pod.HoldsAddress()
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(m.pools)) {
		pool := m.pools[id]
		isOfOthers := m.nodePool != "" && len(users[id])+len(residents[id]) == 0 && !selected.Has(id)
		if r.Zone != "" && pool.Zone != "" && pool.Zone != r.Zone || isOfOthers {
			continue
		}
		if pool.Kind != cni.CloudSubnet || len(pool.CIDRs) == 0 {
			row := Pool{
				Name: id, Kind: pool.Kind, CIDRs: pool.CIDRs, Addresses: pool.Size, FreeAddresses: pool.Free, BlockSize: pool.BlockSize,
				Blocks: pool.Blocks, FreeBlocks: pool.FreeBlocks, Room: m.room(users[id]), Growth: m.growth(users[id]),
			}
			if len(users[id]) == 0 && (pool.Kind == cni.IPPool || pool.Within != "") { // It serves only what names it.
				row.Room = Room{LimitedBy: LimitUnknown}
			}
			r.Pools = append(r.Pools, row)
			continue
		}
		row := Subnet{
			ID: id, CIDR: pool.CIDRs[0], Zone: pool.Zone, Role: Unused, FreeAddresses: pool.Free, Reserved: cni.Size(pool.CIDRs[0]) - pool.Size.Value,
			FreeBlocks: pool.FreeBlocks, DelegableBlocks: pool.Blocks,
		}
		nodes := users[id]
		switch {
		case len(nodes) > 0:
			row.Role = ForPods
		case len(residents[id]) > 0:
			row.Role, nodes = ForNodes, residents[id]
		case selected.Has(id):
			row.Role = ForNodes
		}
		row.Room, row.Growth = m.room(nodes), m.growth(nodes)
		m.attribute(&row, pool.Map, podAddresses)
		r.Subnets = append(r.Subnets, row)
	}
}

// attribute splits a subnet's addresses by what holds them.
func (m *Model) attribute(row *Subnet, account *blocks.Map, podAddresses map[netip.Addr]bool) {
	if account == nil {
		return
	}
	// The last term is what the CNI keeps for pods with fixed addresses, which the VPC counts as free.
	row.Reserved = account.CloudKept + account.SetAside + account.Subnet.Available - row.FreeAddresses.Value
	if !account.Known {
		return
	}
	var primaries, forPods, inUse, stranded int
	count := func(address netip.Addr) {
		if forPods++; podAddresses[address] {
			inUse++
		}
	}
	for _, attached := range m.snapshot.InterfacesIn(row.ID) {
		n := m.byName[account.Cloud.OwnerOf(m.snapshot, attached).Name]
		if n == nil {
			continue
		}
		if podAddresses[attached.Primary] { // The pod has the interface to itself.
			count(attached.Primary)
		} else {
			primaries++
		}
		for _, address := range attached.Secondaries {
			if count(address); n.UsesPrefixes() && !podAddresses[address] {
				stranded++
			}
		}
		for _, prefix := range attached.Prefixes {
			for address, n := prefix.Addr(), 0; n < blocks.Size; address, n = address.Next(), n+1 {
				count(address)
			}
		}
	}
	row.Unattributed, row.Overcounted, row.Leaked = cni.Known(account.Unattributed), cni.Known(account.Overcounted), cni.Known(account.LeakedAddresses)
	if len(m.nodes) == 0 {
		return
	}
	row.Primaries, row.Others = cni.Known(primaries), cni.Known(max(0, account.Held-primaries-forPods))
	if m.snapshot.Coverage.Spans(snapshot.KindPod) {
		row.Usage = Usage{AddressesInUse: cni.Known(inUse), AddressesWarm: cni.Known(forPods - inUse - stranded)}
		row.Stranded = cni.Known(stranded)
	}
}
