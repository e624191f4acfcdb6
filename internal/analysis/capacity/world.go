package capacity

import (
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// plenty stands for a quantity that is not known to have any limit.
	plenty = 1 << 30
	// unseenPool stands for the pools that the evidence does not show.
	unseenPool = ""
)

// world is one run of filling the cluster. It reads pools and nodes from the model as they are needed.
type world struct {
	model *Model
	// hopeful takes what is not known as plenty, and otherwise it is taken as nothing.
	hopeful  bool
	supplies []*supply
	hosts    map[*site]*host
}

func (m *Model) newWorld(hopeful bool) *world {
	return &world{model: m, hopeful: hopeful, hosts: map[*site]*host{}}
}

// assume returns a number, or this world's stand-in for it.
func (w *world) assume(n cni.Number, atWorst, atBest int) int {
	switch {
	case n.Known:
		return n.Value
	case w.hopeful:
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
	// hadBlockful says that it began with at least a block's worth of free addresses.
	hadBlockful bool
}

func (w *world) supply(id string) *supply {
	if i := slices.IndexFunc(w.supplies, func(s *supply) bool { return s.id == id }); i >= 0 {
		return w.supplies[i]
	}
	pool := w.model.pools[id]
	if pool == nil {
		pool = &cni.Pool{}
	}
	s := &supply{id: id, kind: pool.Kind, blockSize: max(1, pool.BlockSize), addresses: w.assume(pool.Free, 0, plenty)}
	s.blocks = w.assume(pool.FreeBlocks, 0, s.addresses/s.blockSize)
	if pool.Map != nil && pool.FreeBlocks.Known {
		s.reserved = min(s.blocks, pool.Map.FreeReserved)
		s.blocks -= s.reserved
		w.placeUnattributed(s, pool.Map)
	}
	s.addresses = max(s.addresses, s.blocks*s.blockSize)
	if unbooked, lends := w.model.lendable[id]; lends {
		s.addresses, s.blocks, s.blockSize = unbooked, unbooked, 1
	}
	s.hadBlockful = s.addresses >= s.blockSize || s.reserved > 0
	w.supplies = append(w.supplies, s)
	return s
}

// placeUnattributed decides where the used addresses lie that no interface explains. At worst each spoils a free block.
// At best they are prefix reservations that were not read, whose blocks serve nodes.
func (w *world) placeUnattributed(s *supply, account *blocks.Map) {
	unreserved := account.Free - account.FreeReserved
	switch {
	case account.Unattributed == 0:
	case !w.hopeful:
		s.blocks = max(0, min(s.blocks, unreserved-account.Unattributed))
	case !w.model.snapshot.Coverage.CoversSubnet(snapshot.KindReservation, s.id):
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
		if step > 1 && s.hadBlockful && s.blocks+s.reserved == 0 {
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
func (w *world) balances() []supply {
	saved := make([]supply, len(w.supplies))
	for i, s := range w.supplies {
		saved[i] = *s
	}
	return saved
}

func (w *world) restore(saved []supply) {
	w.supplies = w.supplies[:len(saved)]
	for i := range saved {
		*w.supplies[i] = saved[i]
	}
}

// isShared reports a limit that is a pool's, and not one node's.
func isShared(limit cni.Limit) bool {
	return slices.Contains([]cni.Limit{
		cni.LimitSubnetAddresses, cni.LimitSubnetBlocks, cni.LimitNoPodSubnet, cni.LimitIPPool, cni.LimitClusterRange,
	}, limit)
}
