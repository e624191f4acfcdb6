package eksfixture

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cni"
)

// Scattered returns a cluster in prefix mode with up to some nodes, in a subnet where prefixes, reservations,
// single addresses, load balancers and leaks lie at random. A seed always gives the same cluster.
func Scattered(seed uint64, bits, nodes int) (*Cluster, Subnet) {
	random := rand.New(rand.NewPCG(seed, 0))
	c := New(Prefixes())
	subnet := c.AddSubnet("subnet-a", fmt.Sprintf("10.0.0.0/%d", bits), "a")
	size := cni.Size(subnet.CIDR)
	var whole, singles []int
	for block := range size / blocks.Size {
		switch luck := random.IntN(16); {
		case block == 0 || block == size/blocks.Size-1 || luck > 3:
			singles = append(singles, Range(block*blocks.Size, blocks.Size)...)
		case luck == 0:
			subnet.Reserve(block, random.IntN(2) == 0)
		default:
			whole = append(whole, block)
		}
	}
	singles = slices.Clone(singles[4 : len(singles)-1])
	random.Shuffle(len(singles), func(i, j int) { singles[i], singles[j] = singles[j], singles[i] })
	take := func(count int) []int {
		taken := singles[:min(count, len(singles))]
		singles = singles[len(taken):]
		return taken
	}
	subnet.Balancer(take(random.IntN(2 + size/256))...)
	if leaked := take(random.IntN(4)); len(leaked) > 0 {
		subnet.Leak(leaked[0], leaked[1:]...)
	}
	for i := 0; i < nodes && len(singles) > 0; i++ {
		addresses := take(1 + random.IntN(5))
		node := subnet.AddNode(fmt.Sprintf("node-%02d", i), "m5.large", 110, addresses[0], addresses[1:]...)
		if len(whole) > 0 && random.IntN(3) == 0 {
			node.Delegate(whole[0])
			whole = whole[1:]
		}
		node.Run(random.IntN(len(node.unused) + 2))
	}
	return c, subnet
}
