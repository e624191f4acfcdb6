package capacity

import (
	"math/bits"
	"slices"

	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// prefixFloorBits is the smallest subnet that suits prefix delegation, and largestBits the largest that the clouds allow.
	prefixFloorBits = 24
	largestBits     = 16
	smallestBits    = 28

	// A cluster with thousands of pods calls for /23, and from twice as many for /22.
	thousandsOfPods = 1000
)

// floorBits returns the longest prefix that a pod subnet should have in a cluster of some size.
func floorBits(pods int, prefixes bool) int {
	switch {
	case pods >= 2*thousandsOfPods:
		return 22
	case pods >= thousandsOfPods:
		return 23
	case prefixes:
		return prefixFloorBits
	}
	return smallestBits
}

// bitsFor returns the longest prefix that has some addresses.
func bitsFor(addresses int) int { return 32 - bits.Len(uint(max(1, addresses)-1)) }

func (m *Model) totalDemand() int {
	total := 0
	for _, st := range m.sites {
		total += st.demand()
	}
	return total
}

// WantsPrefixes reports that some node uses prefix delegation, or that the next one will.
func (m *Model) WantsPrefixes() bool {
	return slices.ContainsFunc(m.sites, (*site).usesPrefixes) ||
		slices.ContainsFunc(m.snapshot.WorkloadsOfRole(snapshot.AWSNode), func(w *snapshot.Workload) bool {
			return w.Component.Settings.IsOn("ENABLE_PREFIX_DELEGATION")
		})
}

// footprint returns the addresses that a node would take with its pods, in a pool that has room for them.
func (m *Model) footprint(b blueprint) int {
	if b.like.hasShape() && b.shape.Interfaces > 0 {
		holding := b.config.Holding(b.shape, b.pods)
		return holding.Addresses + holding.Interfaces
	}
	whole := 0
	if pool := m.pools[b.like.NewNode.Pool]; pool != nil {
		whole = b.like.NewNode.Blocks * pool.BlockSize
	}
	return max(whole, b.like.NewNode.Addresses+b.pods)
}

// advisedBits returns the size for a new pod subnet: twice what some nodes and further pods take, so that all can be replaced at once.
func (m *Model) advisedBits(sites []*site, morePods int) int {
	addresses := morePods
	for _, st := range sites {
		addresses += m.footprint(m.blueprintLike(st, st.node.InstanceType(), st.demand()))
	}
	return min(bitsFor(2*addresses), floorBits(m.totalDemand()+morePods, true))
}
