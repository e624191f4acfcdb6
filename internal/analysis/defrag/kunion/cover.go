package kunion

// cover is a choice of items, with what flipping each would change.
type cover struct {
	*graph
	chosen []bool
	// missing counts the unchosen items of each set, and missingSum adds their indexes, which names the last one.
	missing, missingSum []int32
	// swing is how many sets flipping an item would cover, or uncover.
	swing                []int64
	covered, spent, size int64
}

func newCover(g *graph, chosen []bool) *cover {
	c := &cover{
		graph: g, chosen: make([]bool, len(g.costs)), swing: make([]int64, len(g.costs)),
		missing: make([]int32, len(g.sets)), missingSum: make([]int32, len(g.sets)),
	}
	for index, s := range g.sets {
		for _, item := range s.items {
			c.missing[index]++
			c.missingSum[index] += item
		}
		if len(s.items) == 1 {
			c.swing[s.items[0]] += s.count
		}
	}
	for item, in := range chosen {
		if in {
			c.flip(item)
		}
	}
	return c
}

func (c *cover) flip(item int) {
	c.chosen[item] = !c.chosen[item]
	step := int64(1)
	if !c.chosen[item] {
		step = -1
	}
	c.spent += step * c.costs[item]
	c.covered += step * c.swing[item]
	c.size += step
	for _, index := range c.setsOf[item] {
		// The set as it is with the item chosen tells whose swing depends on the item.
		if step > 0 {
			c.missing[index]--
			c.missingSum[index] -= int32(item)
		}
		switch s := &c.sets[index]; c.missing[index] {
		case 0:
			for _, other := range s.items {
				c.swing[other] += step * s.count
			}
			c.swing[item] -= step * s.count
		case 1:
			c.swing[c.missingSum[index]] += step * s.count
		}
		if step < 0 {
			c.missing[index]++
			c.missingSum[index] += int32(item)
		}
	}
}
