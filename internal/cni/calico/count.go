package calico

import (
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

type allocator struct {
	snapshot *snapshot.Snapshot
	pools    []*pool
	// strict forbids borrowing from other nodes' blocks.
	strict    bool
	maxBlocks int
	counted   bool
}

type pool struct {
	*cni.Pool
	object  *snapshot.IPPool
	selects selector
	blocks  []*snapshot.IPAMBlock
	// owned is the blocks of each node, and unused the addresses in them that nothing has booked.
	owned       map[string]int
	unused      map[string]int
	totalUnused int
	// leaks are the stale bookings in the blocks of each node, worked out when first needed.
	leaks map[string][]snapshot.Allocation
}

func (a *allocator) newPool(object *snapshot.IPPool) *pool {
	s, cidr := a.snapshot, object.CIDRs[0]
	p := &pool{object: object, selects: parseSelector(object.NodeSelector), owned: map[string]int{}, unused: map[string]int{}}
	p.Pool = &cni.Pool{ID: object.Name, Kind: cni.IPPool, CIDRs: object.CIDRs, BlockSize: 1 << (32 - min(max(object.BlockBits, cidr.Bits()), 32))}
	p.Size, p.Blocks = cni.Known(cni.Size(cidr)-a.reservedIn(cidr)), cni.Known(cni.Size(cidr)/p.BlockSize)
	booked := 0
	for _, block := range s.IPAMBlocks {
		if !cidr.Contains(block.CIDR.Addr()) {
			continue
		}
		free := max(0, cni.Size(block.CIDR)-len(block.Allocations)-a.reservedIn(block.CIDR))
		p.blocks = append(p.blocks, block)
		p.owned[block.Node]++
		p.unused[block.Node] += free
		p.totalUnused += free
		booked += cni.Size(block.CIDR) - a.reservedIn(block.CIDR)
	}
	if a.counted {
		p.Free = cni.Known(max(0, p.Size.Value-booked))
		p.FreeBlocks = cni.Known(min(max(0, p.Blocks.Value-len(p.blocks)), (p.Free.Value+p.BlockSize-1)/p.BlockSize))
	}
	return p
}

func (a *allocator) reservedIn(cidr netip.Prefix) int {
	reserved := 0
	for _, object := range a.snapshot.IPPools {
		for _, reservation := range object.CIDRs {
			if object.Kind == KindIPReservation && reservation.Overlaps(cidr) {
				reserved += min(cni.Size(reservation), cni.Size(cidr))
			}
		}
	}
	return min(reserved, cni.Size(cidr))
}

// poolsOf returns the pools that give a node's pods addresses. A selector that we cannot read may select it.
func (a *allocator) poolsOf(node *snapshot.Node) []*pool {
	var pools []*pool
	for _, p := range a.pools {
		if !p.object.Disabled && (p.selects == nil || len(node.Labels) == 0 || p.selects(node.Labels)) {
			pools = append(pools, p)
		}
	}
	// Namespaces are not read, so a pool that needs a namespace's label counts only where there is no other.
	if ordinary := slices.DeleteFunc(slices.Clone(pools), (*pool).needsNamespaceLabel); len(ordinary) > 0 {
		return ordinary
	}
	return pools
}

func (p *pool) needsNamespaceLabel() bool {
	selects := parseSelector(p.object.NamespaceSelector)
	return p.object.NamespaceSelector != "" && (selects == nil || !selects(nil))
}

func (a *allocator) Count(node *snapshot.Node) cni.Count {
	count := cni.Count{
		Mode: "blocks", LimitedBy: cni.LimitIPPool, InUse: cni.AddressesInUse(a.snapshot, node),
		Growth: cni.Growth{PoolsUnknown: !a.counted || len(a.pools) == 0},
	}
	warm, mostFree := 0, 0
	for _, p := range a.poolsOf(node) {
		warm += p.unused[node.Name]
		count.Pools = append(count.Pools, p.ID)
		if count.Step == 0 || p.Free.Value > mostFree {
			mostFree = p.Free.Value
			count.Step, count.Limit, count.NewNode = p.BlockSize, cni.Known(a.maxBlocks*p.BlockSize), cni.Footprint{Pool: p.ID, Blocks: 1}
		}
	}
	if count.Borrows = !a.strict; node.IsWindows() {
		count.LostPerBlock = windowsReserved
	}
	if a.counted && count.InUse.Known {
		count.Held = cni.Known(count.InUse.Value + warm)
	}
	return count
}

func (a *allocator) Pools() []*cni.Pool {
	var pools []*cni.Pool
	for _, p := range a.pools {
		if !p.object.Disabled {
			pools = append(pools, p.Pool)
		}
	}
	return pools
}

func (a *allocator) Gaps() []snapshot.Gap {
	s := a.snapshot
	if len(s.Nodes)+len(s.Pods)+len(s.Events) == 0 ||
		a.counted && (len(a.pools) > 0 || s.Coverage.Touches(KindIPPool)) {
		return nil
	}
	return []snapshot.Gap{{
		Kind:    KindIPAMBlock,
		Summary: "Calico's IP pools or IPAM blocks were not read, so podberth cannot see a full pool or a leak.",
		Remedy:  "Run this and pass the file with -f:", MayHideCause: true,
		Command: "kubectl get ippools.crd.projectcalico.org,ipamblocks,ipamconfigs,ipreservations.crd.projectcalico.org -o yaml > calico.yaml",
	}}
}
