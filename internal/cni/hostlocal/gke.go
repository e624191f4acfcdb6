package hostlocal

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/gcp"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// addGKEPools gives each node pool the range that GKE says it has.
func (c *Cluster) addGKEPools(s *snapshot.Snapshot, taken []netip.Prefix) {
	managed := s.Cloud.Cluster
	if managed == nil {
		return
	}
	// A routes-based cluster has its Service range inside its pod range.
	taken = append(slices.Clone(taken), managed.ServiceRange)
	users := map[netip.Prefix][]*snapshot.NodePool{}
	for _, pool := range s.Cloud.NodePools {
		cidr := cmp.Or(pool.PodRange, secondaryRange(s, pool).CIDR)
		users[cidr] = append(users[cidr], pool)
	}
	widen := c.Widen
	for _, name := range slices.Sorted(maps.Keys(managed.SpareRanges)) {
		spare := &snapshot.NodePool{Subnets: []string{managed.Subnet}, PodRangeName: name, NodeBits: c.NodeBits}
		spare.PodRangeUsed = managed.SpareRanges[name]
		if cidr := secondaryRange(s, spare).CIDR; cidr.IsValid() && users[cidr] == nil {
			c.spares = append(c.spares, gkeRange(s, cidr, []*snapshot.NodePool{spare}, taken))
			if c.spares[len(c.spares)-1].FreeBlocks.Value > 0 {
				widen = gcp.UseRange(s, "Add a node pool in "+name+", a range of the cluster that has room", name)
			}
		}
	}
	c.ofPool = map[string]*Cluster{}
	for cidr, pools := range users {
		shared := gkeRange(s, cidr, pools, taken)
		if widen != c.Widen {
			shared.Widen = widen
		}
		for _, pool := range pools {
			c.ofPool[pool.Name] = &Cluster{Pool: shared, NodeBits: pool.NodeBits, LookUp: c.LookUp, Widen: widen}
		}
	}
}

// secondaryRange returns what the subnet says of a pool's pod range, or nothing.
func secondaryRange(s *snapshot.Snapshot, pool *snapshot.NodePool) snapshot.Range {
	for _, id := range pool.Subnets {
		for _, r := range cmp.Or(s.Subnet(id), &snapshot.Subnet{}).Ranges {
			if r.Name == pool.PodRangeName {
				return r
			}
		}
	}
	return snapshot.Range{}
}

// gkeRange counts a range that some pools share. Other clusters may use it too, which only Google's counts show.
func gkeRange(s *snapshot.Snapshot, cidr netip.Prefix, pools []*snapshot.NodePool, taken []netip.Prefix) *cni.Pool {
	bits := cloud.Convert(pools, func(pool *snapshot.NodePool) int { return pool.NodeBits })
	largest, smallest := slices.Min(bits), 1<<(32-slices.Max(bits))
	id := cmp.Or(pools[0].PodRangeName, "cluster-range")
	if slices.ContainsFunc(s.Cloud.NodePools, func(other *snapshot.NodePool) bool {
		return other.PodRangeName == pools[0].PodRangeName && !slices.Contains(pools, other)
	}) {
		id = cidr.String()
	}
	pool := NewCluster(id, []netip.Prefix{cidr}, largest, taken, s.Coverage.Covers(snapshot.KindNode, "")).Pool
	if len(pools[0].Subnets) > 0 {
		pool.Within = pools[0].Subnets[0]
	}
	if !pool.Free.Known {
		return pool
	}
	// The share is rounded, and what is taken is a whole number of node ranges.
	used := int(math.Round(pools[0].PodRangeUsed*float64(pool.Size.Value)/float64(smallest))) * smallest
	free := min(pool.Free.Value, pool.Size.Value-used, ptr.Deref(secondaryRange(s, pools[0]).Available, math.MaxInt))
	// A smaller node range spoils the whole block that it lies in.
	spoiled := sets.New[netip.Prefix]()
	for _, own := range taken {
		if cidr.Overlaps(own) {
			spoiled.Insert(netip.PrefixFrom(own.Addr(), largest).Masked())
		}
	}
	pool.Free.Value = max(0, free)
	pool.FreeBlocks.Value = max(0, min(free/pool.BlockSize, pool.Blocks.Value-len(spoiled)))
	return pool
}
