package capacity

import (
	"math/bits"
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cni"
)

// A cluster with thousands of pods calls for /23, and from twice as many for /22.
const thousandsOfPods = 1000

// floorBits returns the longest prefix that a pod subnet should have in a cluster of some size.
func floorBits(pods int, prefixes bool) int {
	switch {
	case pods >= 2*thousandsOfPods:
		return 22
	case pods >= thousandsOfPods:
		return 23
	case prefixes:
		return cni.PrefixFloorBits
	}
	return blocks.Bits
}

// bitsFor returns the longest prefix that has some addresses.
func bitsFor(addresses int) int { return 32 - bits.Len(uint(max(1, addresses)-1)) }

func totalDemand(nodes []*countedNode) int {
	total := 0
	for _, n := range nodes {
		total += n.demand()
	}
	return total
}

// WantsPrefixes reports that some node uses prefix delegation, or that the next one will.
func (m *Model) WantsPrefixes() bool {
	return slices.ContainsFunc(m.nodes, (*countedNode).UsesPrefixes) ||
		slices.ContainsFunc(m.network.Allocators(), func(a cni.Allocator) bool { return adviceOf(a).ForPrefixes })
}

// advisedBits returns the size for a new pod subnet: twice what some nodes and further pods take, so that all can be replaced at once.
func (m *Model) advisedBits(nodes []*countedNode, morePods int) int {
	addresses := morePods
	for _, n := range nodes {
		addresses += m.planLike(n, n.node.InstanceType(), n.demand()).Size
	}
	return min(bitsFor(2*addresses), floorBits(totalDemand(m.nodes)+morePods, true))
}

// largestAdvisedBits caps the size that is advised for a range that no cloud limits.
const largestAdvisedBits = 16
