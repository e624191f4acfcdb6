// Package kunion solves the minimum-cost k-union problem: choose the cheapest items such that
// enough sets lie wholly among them. The items are nodes, and a set is the nodes that hold one block.
//
// The problem is NP-hard. Simulated annealing finds a solution, and branch and bound proves it or bounds it.
// Both use integers and count their work instead of reading a clock, so every machine gives the same answer.
package kunion

import (
	"fmt"
	"slices"
)

// Problem is one instance.
type Problem struct {
	// Costs has one entry for each item, from zero up.
	Costs []int
	// Sets list items by index. An empty set is covered from the start.
	Sets [][]int
	// Want is how many sets must be covered. More than there are means all of them.
	Want int
}

// Solution is the cheapest choice that was found and, among equals, the one with the fewest items.
type Solution struct {
	Items []int
	Cost  int
	// Covered may be more than was wanted.
	Covered int
	// LowerBound is proven: no solution costs less. It equals Cost when the solution is optimal.
	LowerBound int
}

// Effort is a budget of elementary steps.
type Effort int64

// Thorough takes up to about a second and a half of one core, and Quick a tenth of that. Easy problems need far less.
const (
	Thorough Effort = 200_000_000
	Quick           = Thorough / 10
)

// Solve returns the best solution that the effort finds.
func Solve(problem Problem, effort Effort) Solution {
	g := newGraph(problem)
	best := g.prune(slices.Repeat([]bool{true}, len(g.costs)))
	bound := 0
	// Each round has a larger share of the effort, so that easy problems end early.
	for _, part := range []Effort{2000, 40, 3} {
		if bound < g.cost(best) {
			best, bound = g.raiseBound(g.anneal(best, effort/part), bound, 2*effort/part)
		}
	}
	best = g.dropFreeItems(best, effort/10)
	if bound == g.cost(best) {
		best = g.fewestItems(best, effort/4)
	}
	covered := int(newCover(g, best).covered-g.want) + min(problem.Want, len(problem.Sets))
	return Solution{Items: indexes(best), Cost: g.cost(best), Covered: covered, LowerBound: bound}
}

// graph is a problem with its equal sets merged.
type graph struct {
	costs []int64
	sets  []set
	// setsOf lists the sets of each item.
	setsOf [][]int32
	want   int64
}

type set struct {
	items []int32
	count int64
}

func newGraph(problem Problem) *graph {
	g := &graph{want: int64(min(problem.Want, len(problem.Sets))), setsOf: make([][]int32, len(problem.Costs))}
	for _, cost := range problem.Costs {
		g.costs = append(g.costs, int64(cost))
	}
	seen := map[string]int{}
	for _, listed := range problem.Sets {
		items := slices.Compact(slices.Sorted(slices.Values(listed)))
		if len(items) == 0 {
			g.want--
			continue
		}
		key := fmt.Sprint(items)
		index, found := seen[key]
		if !found {
			index, seen[key] = len(g.sets), len(g.sets)
			g.sets = append(g.sets, set{})
			for _, item := range items {
				g.sets[index].items = append(g.sets[index].items, int32(item))
				g.setsOf[item] = append(g.setsOf[item], int32(index))
			}
		}
		g.sets[index].count++
	}
	return g
}

func (g *graph) cost(chosen []bool) int {
	var sum int64
	for item, in := range chosen {
		if in {
			sum += g.costs[item]
		}
	}
	return int(sum)
}

func indexes(chosen []bool) []int {
	var items []int
	for item, in := range chosen {
		if in {
			items = append(items, item)
		}
	}
	return items
}

// prune drops the items that a solution can spare, first those that cost most for the sets that they cover.
func (g *graph) prune(chosen []bool) []bool {
	c := newCover(g, chosen)
	for {
		drop := -1
		for item, in := range c.chosen {
			if !in || c.covered-c.swing[item] < g.want {
				continue
			}
			if drop < 0 || g.costs[item]*c.swing[drop] > g.costs[drop]*c.swing[item] || c.swing[item] == 0 && c.swing[drop] > 0 {
				drop = item
			}
		}
		if drop < 0 {
			return c.chosen
		}
		c.flip(drop)
	}
}

// dropFreeItems keeps a solution's costly items, and as few of those that cost nothing as it can.
// The search for the lowest cost simply takes them all.
func (g *graph) dropFreeItems(chosen []bool, effort Effort) []bool {
	if !slices.Contains(g.costs, 0) {
		return g.prune(chosen)
	}
	rest := Problem{Costs: slices.Repeat([]int{1}, len(g.costs)), Want: int(g.want)}
	for _, s := range g.sets {
		if slices.ContainsFunc(s.items, func(item int32) bool { return !chosen[item] && g.costs[item] > 0 }) {
			continue
		}
		var free []int
		for _, item := range s.items {
			if g.costs[item] == 0 {
				free = append(free, int(item))
			}
		}
		rest.Sets = append(rest.Sets, slices.Repeat([][]int{free}, int(s.count))...)
	}
	fewer := make([]bool, len(chosen))
	for item := range fewer {
		fewer[item] = chosen[item] && g.costs[item] > 0
	}
	for _, item := range Solve(rest, effort).Items {
		fewer[item] = true
	}
	return g.prune(fewer)
}

// fewestItems breaks the tie between optimal solutions, by making each item cost a little more.
func (g *graph) fewestItems(best []bool, effort Effort) []bool {
	tied := *g
	tied.costs = make([]int64, len(g.costs))
	scale := int64(len(indexes(best)) + 1)
	for item, cost := range g.costs {
		tied.costs[item] = cost*scale + 1
	}
	if better, _, _ := tied.search(tied.cost(best)-1, effort); better != nil {
		return better
	}
	return best
}
