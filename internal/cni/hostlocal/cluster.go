package hostlocal

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

const defaultNodeBits = 24

// Cluster is the range from which nodes get theirs.
type Cluster struct {
	Pool     *cni.Pool
	NodeBits int
	// Disabled means that nothing is set to give out ranges.
	Disabled bool
	// LookUp is the command that shows the range, and Widen the step that makes it larger.
	LookUp string
	Widen  finding.Step
	// ofPool are the ranges of the node pools that the cloud describes, by the pool's name. Spares are those that the
	// cluster may use, and that no pool does.
	ofPool map[string]*Cluster
	spares []*cni.Pool
}

// For returns the range from which a node like this one gets its own.
func (c *Cluster) For(node *snapshot.Node) *Cluster { return cmp.Or(c.ofPool[node.Pool()], c) }

// Pools returns all the cluster's ranges. It may list one several times.
func (c *Cluster) Pools() []*cni.Pool {
	pools := slices.Clone(c.spares)
	for _, name := range slices.Sorted(maps.Keys(c.ofPool)) {
		pools = append(pools, c.ofPool[name].Pool)
	}
	if !slices.ContainsFunc(pools, func(pool *cni.Pool) bool { return slices.Equal(pool.CIDRs, c.Pool.CIDRs) }) {
		pools = append(pools, c.Pool)
	}
	return pools
}

// footprint returns what a new node takes. Where pools share a range, its blocks are those of the largest nodes.
func (c *Cluster) footprint() cni.Footprint {
	if size := 1 << (32 - c.NodeBits); size < c.Pool.BlockSize {
		return cni.Footprint{Pool: c.Pool.ID, Addresses: size}
	}
	return cni.Footprint{Pool: c.Pool.ID, Blocks: 1}
}

// NewCluster counts the node ranges that are left. With no nodeBits, the ranges already taken tell their size.
func NewCluster(id string, cidrs []netip.Prefix, nodeBits int, taken []netip.Prefix, takenKnown bool) *Cluster {
	cidrs, taken = cni.IPv4(cidrs), cni.IPv4(taken)
	if nodeBits <= 0 || nodeBits > 32 {
		nodeBits = defaultNodeBits
		if len(taken) > 0 {
			nodeBits = slices.MinFunc(taken, func(a, b netip.Prefix) int { return a.Bits() - b.Bits() }).Bits()
		}
	}
	pool := &cni.Pool{ID: id, Kind: cni.ClusterRange, CIDRs: cidrs, BlockSize: 1 << (32 - nodeBits)}
	if len(cidrs) == 0 {
		return &Cluster{Pool: pool, NodeBits: nodeBits}
	}
	var size, blocks, used int
	slices.SortFunc(taken, netip.Prefix.Compare)
	taken = slices.Compact(taken)
	for _, cidr := range cidrs {
		size += cni.Size(cidr)
		blocks += cni.Size(cidr) / pool.BlockSize
		for _, node := range taken {
			if cidr.Contains(node.Addr()) {
				used += cni.Size(node)
			}
		}
	}
	pool.Size, pool.Blocks = cni.Known(size), cni.Known(blocks)
	if takenKnown {
		pool.Free = cni.Known(max(0, size-used))
		pool.FreeBlocks = cni.Known(min(blocks, pool.Free.Value/pool.BlockSize))
	}
	return &Cluster{Pool: pool, NodeBits: nodeBits}
}

// IsFull reports that no range is left for another node.
func (c *Cluster) IsFull() bool {
	size := c.footprint().Addresses
	return c.Pool.FreeBlocks == cni.Known(0) && (size == 0 || c.Pool.Free.Value < size)
}

// Gaps says how to supply the range when the cluster does not reveal it.
func (c *Cluster) Gaps() []snapshot.Gap {
	if len(c.Pool.CIDRs) > 0 {
		return nil
	}
	return []snapshot.Gap{RangeGap(c.LookUp)}
}

// RangeGap asks for the cluster's pod range, which a command looks up.
func RangeGap(lookUp string) snapshot.Gap {
	return snapshot.Gap{
		Kind:    snapshot.KindPodRange,
		Summary: "The cluster's pod CIDR is not known, so podberth cannot tell how many more nodes fit.",
		Remedy:  "Look it up with this command, and pass it with --pod-range:", Command: lookUp,
	}
}
