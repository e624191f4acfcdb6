package kunion

import (
	"cmp"
	"slices"
)

// whole is the fixed point of shares: one set.
const whole = 1 << 14

// rootSweeps is how often shares are balanced at the top of the tree. Below it they start from their parent's, and once is enough.
const rootSweeps = 200

// raiseBound tries to prove a solution optimal, and may find a better one. Failing that, it proves as high a bound as it can.
func (g *graph) raiseBound(best []bool, bound int, effort Effort) ([]bool, int) {
	if bound >= g.cost(best) {
		return best, bound
	}
	better, exhausted, _ := g.search(g.cost(best)-1, effort*3/4)
	if better != nil {
		best = better
	}
	if exhausted {
		return best, g.cost(best)
	}
	for beyond, left := g.cost(best), effort/4; bound+1 < beyond; {
		budget := (bound + beyond - 1) / 2
		better, exhausted, used := g.search(budget, left/2)
		left -= min(used, left/2)
		switch {
		case better != nil && exhausted:
			return better, g.cost(better)
		case better != nil:
			best, beyond = better, g.cost(better)
		case exhausted:
			bound = budget + 1
		default:
			beyond = budget
		}
	}
	return best, bound
}

// search returns the cheapest solution that it finds within a budget, or nil, and whether it looked everywhere.
func (g *graph) search(budget int, effort Effort) (best []bool, exhausted bool, used Effort) {
	t := &tree{graph: g, budget: int64(budget), effort: effort, state: make([]decision, len(g.costs)), load: make([]int64, len(g.costs))}
	root := &branch{want: g.want}
	for _, s := range g.sets {
		for _, item := range s.items {
			root.shares = append(root.shares, share{item: item})
		}
		root.shares[len(root.shares)-1].amount = s.count * whole
		root.ends = append(root.ends, int32(len(root.shares)))
	}
	for item, cost := range g.costs {
		if cost == 0 {
			t.state[item] = taken
		}
	}
	exhausted = t.visit(root, 0)
	return t.best, exhausted, t.work
}

type decision uint8

const (
	open decision = iota
	taken
	refused
)

// tree is a depth-first branch and bound.
//
// Its bound splits each set among the set's open items. However that is done, a choice covers no more than the shares of its
// items, so filling a knapsack with shares bounds the cost. Evening out the items' shares per cost gives the tightest such bound,
// which is that of the linear relaxation.
type tree struct {
	*graph
	budget       int64
	effort, work Effort
	best         []bool

	state []decision
	// trail lists the decided items in order, for undoing.
	trail []int32
	// branches are reused, one for each depth. So are load, which is the sum of each item's shares, and ranked.
	branches []*branch
	load     []int64
	ranked   []rankedItem
}

// branch is what is left to decide: the sets that can still be covered, by their open items.
type branch struct {
	shares []share
	// ends are where each set's shares end.
	ends        []int32
	want, spent int64
}

type share struct {
	item   int32
	amount int64
}

type rankedItem struct {
	item int32
	// worth is load per cost.
	worth int64
}

// visit explores the decisions in force, and reports whether it finished.
func (t *tree) visit(parent *branch, depth int) bool {
	b := t.narrow(parent, depth)
	if b.spent > t.budget {
		return true
	}
	if b.want <= 0 {
		t.record()
		return true
	}
	sweeps := 1
	if depth == 0 {
		sweeps = rootSweeps
	}
	for range sweeps {
		t.balance(b)
	}
	mark := len(t.trail)
	defer t.undo(mark)
	pivot, promising := t.bound(b)
	switch {
	case !promising:
		return true
	case t.work > t.effort:
		return false
	case pivot < 0:
		return t.visit(b, depth+1)
	}
	t.decide(pivot, taken)
	if !t.visit(b, depth+1) {
		return false
	}
	t.state[pivot] = refused
	return t.visit(b, depth+1)
}

func (t *tree) decide(item int32, d decision) {
	t.state[item] = d
	t.trail = append(t.trail, item)
}

func (t *tree) undo(mark int) {
	for _, item := range t.trail[mark:] {
		t.state[item] = open
	}
	t.trail = t.trail[:mark]
}

func (t *tree) record() {
	chosen := make([]bool, len(t.state))
	for item, d := range t.state {
		chosen[item] = d == taken
	}
	t.best = t.prune(chosen)
	t.budget = int64(t.cost(t.best)) - 1
	t.work += Effort(8 * (len(t.state) + len(t.sets)))
}

// narrow applies the decisions to a branch: covered sets count, and those that are refused or too dear go.
func (t *tree) narrow(parent *branch, depth int) *branch {
	if depth == len(t.branches) {
		t.branches = append(t.branches, &branch{})
	}
	b := t.branches[depth]
	*b = branch{shares: b.shares[:0], ends: b.ends[:0], want: parent.want}
	for item, d := range t.state {
		if d == taken {
			b.spent += t.costs[item]
		}
	}
	clear(t.load)
	t.work += Effort(len(t.state) + 2*len(parent.shares))
	var start int32
	for _, end := range parent.ends {
		first, price, orphaned := len(b.shares), b.spent, int64(0)
		for _, s := range parent.shares[start:end] {
			switch t.state[s.item] {
			case open:
				b.shares = append(b.shares, s)
				price += t.costs[s.item]
			case taken:
				orphaned += s.amount
			case refused:
				price += t.budget + 1
			}
		}
		start = end
		switch {
		case price > t.budget:
			b.shares = b.shares[:first]
		case len(b.shares) == first:
			b.want -= orphaned / whole
		default:
			b.shares[first].amount += orphaned
			b.ends = append(b.ends, int32(len(b.shares)))
		}
	}
	for _, s := range b.shares {
		t.load[s.item] += s.amount
	}
	return b
}

// balance moves, within each set, a share from the item with the most load per cost to the one with the least.
func (t *tree) balance(b *branch) {
	t.work += Effort(2 * len(b.shares))
	load, costs := t.load, t.costs
	var start int32
	for _, end := range b.ends {
		shares := b.shares[start:end]
		if start = end; len(shares) == 1 {
			continue
		}
		var from *share
		to := &shares[0]
		for i := range shares {
			s := &shares[i]
			if load[s.item]*costs[to.item] < load[to.item]*costs[s.item] {
				to = s
			}
			if s.amount > 0 && (from == nil || load[s.item]*costs[from.item] > load[from.item]*costs[s.item]) {
				from = s
			}
		}
		moved := min(from.amount, (load[from.item]*costs[to.item]-load[to.item]*costs[from.item])/(costs[from.item]+costs[to.item]))
		from.amount -= moved
		to.amount += moved
		load[from.item] -= moved
		load[to.item] += moved
	}
}

// bound reports whether the branch may hold a solution within the budget. If so it decides the items
// that can only go one way, and returns the item to branch on, or -1 when none is left.
func (t *tree) bound(b *branch) (pivot int32, promising bool) {
	t.ranked = t.ranked[:0]
	for item, load := range t.load {
		if load > 0 {
			t.ranked = append(t.ranked, rankedItem{item: int32(item), worth: load << 20 / t.costs[item]})
		}
	}
	t.work += Effort(12 * len(t.ranked))
	slices.SortFunc(t.ranked, func(x, y rankedItem) int { return cmp.Or(cmp.Compare(y.worth, x.worth), cmp.Compare(x.item, y.item)) })
	lacking := b.want * whole
	last := slices.IndexFunc(t.ranked, func(r rankedItem) bool {
		lacking -= t.load[r.item]
		return lacking <= 0
	})
	if last < 0 {
		return 0, false
	}
	// The last item into the knapsack sets the price of a share. All is scaled by its load, to stay in integers.
	scale, price := t.load[t.ranked[last].item], t.costs[t.ranked[last].item]
	profit := func(item int32) int64 { return t.load[item]*price - t.costs[item]*scale }
	slack := (t.budget-b.spent)*scale - b.want*whole*price
	for _, r := range t.ranked {
		slack += max(0, profit(r.item))
	}
	if slack < 0 {
		return 0, false
	}
	pivot = -1
	for _, r := range t.ranked {
		switch gain := profit(r.item); {
		case gain > slack:
			t.decide(r.item, taken)
		case -gain > slack:
			t.decide(r.item, refused)
		case pivot < 0 || t.load[r.item] > t.load[pivot]:
			pivot = r.item
		}
	}
	return pivot, true
}
