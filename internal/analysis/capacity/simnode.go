package capacity

import (
	"cmp"
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// simNode is a node in a simulation, which takes pods and grows.
type simNode struct {
	// demand is the addresses that its pods need, and room how many more pods max-pods allows.
	demand, room, maxPods int
	held, limit           int
	limitedBy, closed     cni.Limit
	// pools are where it grows from, step addresses at a time. With slots, they are where new ENIs go.
	pools              []string
	step, lostPerBlock int
	slots              *slots
	warm               cni.WarmPool
}

// slots are the interfaces of a node.
type slots struct {
	open []opening
	// spare is how many more interfaces can be attached, with each slots apiece.
	spare, each int
}

// opening is the unused slots on a node's interfaces in one subnet.
type opening struct {
	subnet string
	count  int
}

func (sim *simulation) simNode(n *countedNode) *simNode {
	if sim.simNodes[n] == nil {
		sim.simNodes[n] = sim.newSimNode(n)
	}
	return sim.simNodes[n]
}

func (sim *simulation) newSimNode(n *countedNode) *simNode {
	sn := sim.growingAs(n.Growth)
	sn.demand, sn.closed, sn.limitedBy = n.demand(), n.closed, n.LimitedBy
	sn.maxPods = sim.assume(maxPodsOf(n.node), 0, unlimited)
	if n.InUse.Known && !n.failing || sim.bestCase {
		sn.room = max(0, sn.maxPods-n.pods)
	}
	sn.held = sim.assume(n.Held, n.InUse.Value, sim.assume(n.Limit, 0, unlimited))
	sn.limit = max(sn.held, sim.assume(n.Limit, 0, unlimited))
	if n.Step > 0 && !sim.bestCase && sim.model.lacksController(n) {
		sn.limit = sn.held
	}
	if n.Borrows && n.Held.Known {
		sn.held = n.InUse.Value // Any node may borrow its unused addresses, so they count as the pool's.
	}
	if !n.Limit.Known {
		sn.limitedBy = LimitUnknown
	}
	return sn
}

// growingAs returns a node that holds nothing yet, and follows a CNI's growth model.
func (sim *simulation) growingAs(growth cni.Growth) *simNode {
	if growth.MayTakeSingles && sim.bestCase {
		growth.Step, growth.Warm, growth.ENIs = 1, nil, nil
	}
	sn := &simNode{pools: growth.Pools, step: max(1, growth.Step), lostPerBlock: growth.LostPerBlock, warm: growth.Warm}
	enis := growth.ENIs
	if enis != nil {
		sn.pools = enis.Subnets
	}
	if growth.PoolsUnknown {
		sn.pools = append(slices.Clone(sn.pools), unknownPool)
	}
	if enis == nil {
		return sn
	}
	sn.slots = &slots{spare: max(0, enis.Most-enis.Attached), each: enis.Slots}
	for _, subnet := range slices.Sorted(maps.Keys(enis.Open)) {
		if slices.Contains(growth.Pools, subnet) || slices.Contains(sn.pools, subnet) {
			sn.slots.open = append(sn.slots.open, opening{subnet, enis.Open[subnet]})
		}
	}
	return sn
}

func maxPodsOf(node *snapshot.Node) cni.Number {
	return cni.Number{Value: node.MaxPods(), Known: node.MaxPods() > 0}
}

// add gives addresses to the pods that wait, and then to further pods, up to most.
// It returns how many further pods got one, and what stops the next.
func (sim *simulation) add(sn *simNode, most int) (int, cni.Limit) {
	if sn.closed != "" {
		return 0, sn.closed
	}
	limit := sim.grow(sn, sn.demand+min(most, sn.room))
	added := max(0, min(most, sn.room, sn.held-sn.demand))
	sn.demand += added
	sn.room -= added
	if added > 0 {
		sim.grow(sn, sn.warmTarget())
	}
	return added, cmp.Or(limit, cni.LimitMaxPods)
}

// warmTarget returns what the node tries to hold for its pods.
func (sn *simNode) warmTarget() int {
	if sn.warm == nil {
		return sn.demand
	}
	return sn.warm.Target(sn.demand, sn.maxPods)
}

// grow raises what a node holds to a target. It returns what stopped it, or "".
func (sim *simulation) grow(sn *simNode, target int) cni.Limit {
	goal := min(target, sn.limit)
	for sn.held < goal {
		got, limit := sim.draw(sn, goal-sn.held)
		if got == 0 {
			return limit
		}
		sn.held = min(sn.held+got, sn.limit)
	}
	if sn.held < target {
		return cmp.Or(sn.limitedBy, LimitUnknown)
	}
	return ""
}

// draw takes what one pool can give towards some addresses. It returns how many, or why there are none.
func (sim *simulation) draw(sn *simNode, addresses int) (int, cni.Limit) {
	if sn.slots != nil {
		units, limit := sim.drawIntoSlots(sn, ceilDiv(addresses, sn.step))
		return units * sn.step, limit
	}
	limit := cni.LimitNoPodSubnet
	for _, s := range sim.roomiestFirst(sn.pools) {
		step := 1
		if sn.step > 1 {
			step = s.blockSize
		}
		yield := max(1, step-sn.lostPerBlock)
		if units := s.take(ceilDiv(addresses, yield), step); units > 0 {
			return units * yield, ""
		}
		limit = s.shortage(step)
	}
	return 0, limit
}

// drawIntoSlots fills the attached ENIs before it attaches another.
func (sim *simulation) drawIntoSlots(sn *simNode, units int) (int, cni.Limit) {
	var limit cni.Limit
	for i := range sn.slots.open {
		open := &sn.slots.open[i]
		if open.count == 0 {
			continue
		}
		s := sim.supply(open.subnet)
		if got := s.take(min(units, open.count), sn.step); got > 0 {
			open.count -= got
			return got, ""
		}
		limit = s.shortage(sn.step)
	}
	if sn.slots.spare == 0 {
		return 0, cmp.Or(limit, cni.LimitENISlots)
	}
	for _, s := range sim.roomiestFirst(sn.pools) {
		if s.canServeInterface(sn.step) {
			s.take(1, 1)
			sn.slots.spare--
			sn.slots.open = append(sn.slots.open, opening{s.id, sn.slots.each})
			return sim.drawIntoSlots(sn, units)
		}
		limit = cmp.Or(limit, s.shortage(sn.step))
	}
	return 0, cmp.Or(limit, cni.LimitNoPodSubnet)
}

func (sim *simulation) roomiestFirst(pools []string) []*supply {
	supplies := cloud.Convert(pools, sim.supply)
	slices.SortStableFunc(supplies, func(a, b *supply) int { return cmp.Compare(b.addresses, a.addresses) })
	return supplies
}
