package kunion

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
)

const (
	// unit is the fixed point of energies: a cost of one.
	unit      = 1 << 12
	noiseBits = 12

	// Cooling runs from a third of an item's mean cost down to coldest. Results vary little with any of these figures.
	coldest       = unit * 15 / 100
	coolingStages = 40
	stageSweeps   = 50
	// The price moves by one part in priceSteps after each sweep.
	priceSteps = 100
	stiffness  = 4
)

// noise is the exponential distribution in 256ths: how much worse a move may be at a temperature of one.
var noise = sync.OnceValue(func() (table *[1 << noiseBits]int64) {
	table = new([1 << noiseBits]int64)
	for i := range table {
		table[i] = int64(-256 * math.Log((float64(i)+0.5)/float64(len(table))))
	}
	return table
})

// annealer walks among choices that cover about as many sets as are wanted.
//
// A hard constraint would wall each solution off from the next. Instead each covered set earns a price, which rises while
// too few are covered and falls otherwise, and a spring pulls towards the target so that the walk cannot run off to all or nothing.
type annealer struct {
	*cover
	random *rand.PCG
	// movable are the items worth flipping.
	movable []int
	price   int64
	work    Effort

	best               []bool
	bestCost, bestSize int64
}

// anneal returns a solution that is at least as good as the given one.
func (g *graph) anneal(start []bool, effort Effort) []bool {
	a := &annealer{cover: newCover(g, start), random: rand.NewPCG(1, 2)}
	var total int64
	for item, cost := range g.costs {
		switch {
		case len(g.setsOf[item]) == 0:
		case cost > 0:
			a.movable = append(a.movable, item)
			total += cost
		case !a.chosen[item]:
			a.flip(item)
		}
	}
	a.keep()
	if a.spent == 0 {
		return a.best
	}
	// The effort must last for one whole cooling. What is left goes on more of them.
	sweeps := max(1, min(stageSweeps, int(effort)/(12*len(a.movable)*coolingStages)))
	hottest := unit * total / int64(len(a.movable)) / 3
	ratio := coolingRatio(hottest)
	a.price = unit * a.spent / a.covered
	for a.work < effort {
		for stage, temperature := 0, hottest; stage < coolingStages && a.work < effort; stage++ {
			for range sweeps {
				a.sweep(temperature)
			}
			temperature = temperature * ratio / unit
		}
	}
	return a.best
}

// coolingRatio returns the factor, in units, that leads from a temperature to the coldest in coolingStages steps.
func coolingRatio(hottest int64) int64 {
	for ratio := int64(unit); ; ratio -= 8 {
		temperature := hottest
		for range coolingStages {
			temperature = temperature * ratio / unit
		}
		if temperature <= coldest {
			return ratio
		}
	}
}

// sweep offers each item one flip, then adjusts the price.
func (a *annealer) sweep(temperature int64) {
	allowance := noise()
	fairPrice := unit*a.bestCost/a.want + 1
	spring := stiffness * fairPrice * 64 / a.want
	for _, item := range a.movable {
		gained, cost := a.swing[item], a.costs[item]*unit
		if a.chosen[item] {
			gained, cost = -gained, -cost
		}
		change := cost - a.price*gained + spring*gained*(2*(a.covered-a.want)+gained)/128
		if change*256 > temperature*allowance[a.random.Uint64()>>(64-noiseBits)] {
			continue
		}
		a.flip(item)
		a.work += Effort(4 + 2*len(a.setsOf[item]))
		if a.covered >= a.want && (a.spent < a.bestCost || a.spent == a.bestCost && a.size < a.bestSize) {
			a.keep()
		}
	}
	a.work += Effort(2 * len(a.movable))
	if a.covered < a.want {
		a.price += fairPrice/priceSteps + 1
	} else {
		a.price -= fairPrice/priceSteps + 1
	}
}

func (a *annealer) keep() { a.best, a.bestCost, a.bestSize = slices.Clone(a.chosen), a.spent, a.size }
