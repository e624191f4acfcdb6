// Package calico is Calico's own IPAM: pools, cut into blocks that nodes claim and may borrow from.
package calico

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	defaultMaxBlocks = 20
	// windowsReserved is what Calico keeps of each block on a Windows node: the first three and the last.
	windowsReserved = 4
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

// Detect recognises Calico, unless it leaves addresses to host-local.
func Detect(s *snapshot.Snapshot) cni.Allocator {
	a := &allocator{snapshot: s, maxBlocks: defaultMaxBlocks, counted: s.Coverage.Covers(snapshot.KindIPAMBlock, "")}
	for _, object := range s.IPPools {
		if object.Kind == snapshot.KindIPPool && len(cni.IPv4(object.CIDRs)) > 0 {
			a.pools = append(a.pools, a.newPool(object))
		}
	}
	present := s.Runs(snapshot.CalicoNode) || len(s.IPAMBlocks) > 0 || len(a.pools) > 0 && !runsOtherAgent(s) ||
		cni.Mentions(s, `type="calico"`, "IPAM allocated only", "requested IPv4 addresses")
	if !present || usesHostLocal(s) {
		return nil
	}
	for _, config := range s.IPAMConfigs {
		a.strict, a.maxBlocks = config.StrictAffinity, cmp.Or(config.MaxBlocksPerHost, defaultMaxBlocks)
	}
	return a
}

func runsOtherAgent(s *snapshot.Snapshot) bool {
	return slices.ContainsFunc([]snapshot.Role{snapshot.Flannel, snapshot.KubeRouter, snapshot.OtherAgent}, s.Runs)
}

func usesHostLocal(s *snapshot.Snapshot) bool {
	if ipam := cmp.Or(s.ConfigMap("calico-config")["ipam"], s.ConfigMap("cni-config")["ipam"]); ipam != "" {
		return ipam != "calico-ipam"
	}
	component := cni.NewAgents(s, snapshot.CalicoNode).Component(&snapshot.Node{})
	switch {
	case s.Runs(snapshot.Canal), component != nil && component.Settings.IsOn("USE_POD_CIDR"):
		return true
	case len(s.IPAMBlocks) > 0:
		return false
	}
	// With no networking backend it only enforces policy.
	return component != nil && component.Settings["CALICO_NETWORKING_BACKEND"] == "none" || runsOtherAgent(s) && component == nil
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
			if object.Kind == snapshot.KindIPReservation && reservation.Overlaps(cidr) {
				reserved += min(cni.Size(reservation), cni.Size(cidr))
			}
		}
	}
	return min(reserved, cni.Size(cidr))
}

func (*allocator) Name() string { return "Calico" }

func (*allocator) Controllers() []snapshot.Role { return nil }

func (*allocator) Manages(*snapshot.Node) bool { return true }

// poolsOf returns the pools that give a node's pods addresses. A selector that we cannot read may select it.
func (a *allocator) poolsOf(node *snapshot.Node) []*pool {
	var pools []*pool
	for _, p := range a.pools {
		if !p.object.Disabled && (p.selects == nil || len(node.Labels) == 0 || p.selects(node.Labels)) {
			pools = append(pools, p)
		}
	}
	return pools
}

func (a *allocator) Count(node *snapshot.Node) cni.Count {
	count := cni.Count{
		Mode: "blocks", LimitedBy: cni.LimitIPPool, InUse: cni.AddressesInUse(a.snapshot, node),
		PoolsUnknown: !a.counted || len(a.pools) == 0,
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
	if len(s.Nodes)+len(s.Pods)+len(s.Events) == 0 || a.counted && (len(a.pools) > 0 || s.Coverage.Touches(snapshot.KindIPPool)) {
		return nil
	}
	return []snapshot.Gap{{
		Kind: snapshot.KindIPAMBlock, Summary: "Calico's pools and blocks were not both read, so a full pool or a leak would not show.",
		Remedy: "Add this file with -f.", MayHideCause: true,
		Command: "kubectl get ippools.crd.projectcalico.org,ipamblocks,ipamconfigs,ipreservations.crd.projectcalico.org -o yaml > calico.yaml",
	}}
}
