package capacity

import (
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// unlimited stands for a quantity that is not known to have any limit.
	unlimited = 1 << 30
	// unknownPool stands for the pools that the evidence does not show.
	unknownPool = ""
)

// simulation is one run of filling the cluster. It reads pools and nodes from the model as they are needed.
type simulation struct {
	model *Model
	// bestCase takes what is not known as unlimited, and otherwise it is taken as nothing.
	bestCase bool
	// hasEndlessPools leaves only the nodes' own limits.
	hasEndlessPools bool
	supplies        []*supply
	simNodes        map[*countedNode]*simNode
}

func (m *Model) simulate(bestCase bool) *simulation {
	return &simulation{model: m, bestCase: bestCase, simNodes: map[*countedNode]*simNode{}}
}

// assume returns a number, or this simulation's stand-in for it.
func (sim *simulation) assume(n cni.Number, atWorst, atBest int) int {
	switch {
	case n.Known:
		return n.Value
	case sim.bestCase:
		return atBest
	}
	return atWorst
}

// supply is what is left of a pool.
type supply struct {
	id        string
	kind      cni.PoolKind
	blockSize int
	// addresses include those of the blocks. Reserved blocks are apart from both, and serve only as blocks.
	addresses, blocks, reserved int
	// hadBlock says that it began with at least a block's worth of free addresses.
	hadBlock bool
}

func (sim *simulation) supply(id string) *supply {
	if i := slices.IndexFunc(sim.supplies, func(s *supply) bool { return s.id == id }); i >= 0 {
		return sim.supplies[i]
	}
	pool := sim.model.pools[id]
	if pool == nil {
		pool = &cni.Pool{}
	}
	s := &supply{
		id: id, kind: pool.Kind, blockSize: max(1, pool.BlockSize),
		addresses: sim.assume(pool.Free, 0, sim.assume(pool.FreeAtMost, 0, unlimited)),
	}
	if sim.hasEndlessPools {
		s.addresses, s.blocks = unlimited, unlimited/s.blockSize
		sim.supplies = append(sim.supplies, s)
		return s
	}
	s.blocks = sim.assume(pool.FreeBlocks, 0, s.addresses/s.blockSize)
	if pool.Map != nil && pool.FreeBlocks.Known {
		s.reserved = min(s.blocks, pool.Map.FreeReserved)
		s.blocks -= s.reserved
		sim.placeUnattributed(s, pool.Map)
	}
	s.addresses = max(s.addresses, s.blocks*s.blockSize)
	if unbooked, lends := sim.model.borrowable[id]; lends {
		s.addresses, s.blocks, s.blockSize = unbooked, unbooked, 1
	}
	s.hadBlock = s.addresses >= s.blockSize || s.reserved > 0
	sim.supplies = append(sim.supplies, s)
	return s
}

// placeUnattributed decides where the used addresses lie that no interface explains. At worst each spoils a free block.
// At best they are prefix reservations that were not read, whose blocks serve nodes.
func (sim *simulation) placeUnattributed(s *supply, account *blocks.Map) {
	unreserved := account.Free - account.FreeReserved
	switch {
	case account.Unattributed == 0:
	case !sim.bestCase:
		s.blocks = max(0, min(s.blocks, unreserved-account.Unattributed))
	case !sim.model.snapshot.Coverage.CoversSubnet(snapshot.KindReservation, s.id):
		s.reserved += min(unreserved-s.blocks, account.Unattributed/blocks.Size)
	}
}

// take draws up to n units, which are single addresses for a step of one and otherwise blocks. It returns how many it got.
func (s *supply) take(n, step int) int {
	if step == 1 {
		n = min(n, s.addresses)
		s.addresses -= n
		// At best, single addresses break a block only when no other address is left.
		s.blocks = min(s.blocks, s.addresses/s.blockSize)
		return n
	}
	reserved := min(n, s.reserved)
	general := min(n-reserved, s.blocks)
	s.reserved -= reserved
	s.blocks -= general
	s.addresses -= general * s.blockSize
	return reserved + general
}

// canServeInterface reports room for a new interface's own address and for one unit on it.
func (s *supply) canServeInterface(step int) bool {
	trial := *s
	return trial.take(1, 1) == 1 && trial.take(1, step) == 1
}

// shortage names the limit for a supply that could not give a unit.
func (s *supply) shortage(step int) cni.Limit {
	switch s.kind {
	case cni.CloudSubnet:
		if step > 1 && s.hadBlock && s.blocks+s.reserved == 0 {
			return cni.LimitSubnetBlocks
		}
		return cni.LimitSubnetAddresses
	case cni.IPPool:
		return cni.LimitIPPool
	case cni.ClusterRange:
		return cni.LimitClusterRange
	}
	return LimitUnknown
}

// balances returns a copy of the supplies, for restore and for measuring what something took.
func (sim *simulation) balances() []supply {
	return cloud.Convert(sim.supplies, func(s *supply) supply { return *s })
}

func (sim *simulation) restore(saved []supply) {
	sim.supplies = sim.supplies[:len(saved)]
	for i := range saved {
		*sim.supplies[i] = saved[i]
	}
}

// isShared reports a limit that is a pool's, and not one node's.
func isShared(limit cni.Limit) bool {
	return slices.Contains([]cni.Limit{
		cni.LimitSubnetAddresses, cni.LimitSubnetBlocks, cni.LimitNoPodSubnet, cni.LimitIPPool, cni.LimitClusterRange,
	}, limit)
}
