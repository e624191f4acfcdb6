package capacity

import (
	"cmp"
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/snapshot"
)

// host is a node in a world, which takes pods and grows.
type host struct {
	// demand is the addresses that its pods need, and room how many more pods max-pods allows.
	demand, room, maxPods int
	held, limit           int
	limitedBy, closed     cni.Limit
	// pools are where it grows from, step addresses at a time. With slots, they are where new interfaces go.
	pools []string
	step  int
	slots *slots
	// ipamd is set under the AWS VPC CNI. Other allocators keep warm addresses ready, and may lose some of each block.
	ipamd              *ipamd
	warm, lostPerBlock int
}

// ipamd is what decides how much a node holds under the AWS VPC CNI.
type ipamd struct {
	config eni.Config
	shape  snapshot.InstanceType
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

func (w *world) host(st *site) *host {
	if w.hosts[st] == nil {
		w.hosts[st] = w.newHost(st)
	}
	return w.hosts[st]
}

func (w *world) newHost(st *site) *host {
	h := &host{
		demand: st.demand(), closed: st.closed, limitedBy: st.LimitedBy, pools: st.Pools, step: max(1, st.Step),
		maxPods: w.assume(maxPodsOf(st.node), 0, plenty), warm: st.Warm, lostPerBlock: st.LostPerBlock,
	}
	if st.InUse.Known && !st.failing || w.hopeful {
		h.room = max(0, h.maxPods-st.pods)
	}
	h.held = w.assume(st.Held, st.InUse.Value, w.assume(st.Limit, 0, plenty))
	h.limit = max(h.held, w.assume(st.Limit, 0, plenty))
	if st.Borrows && st.Held.Known {
		h.held = st.InUse.Value // Its unused addresses are anyone's, so they count as the pool's.
	}
	if !st.Limit.Known {
		h.limitedBy = LimitUnknown
	}
	if st.hasShape() {
		h.slots, h.pools, h.ipamd = slotsOf(st), st.ENI.NewSubnets, &ipamd{st.ENI.Config, st.ENI.Shape}
	}
	if st.PoolsUnknown {
		h.pools = append(slices.Clone(h.pools), unseenPool)
	}
	if interfaces := st.Interfaces; interfaces != nil {
		open := slices.DeleteFunc(openings(interfaces.Open), func(o opening) bool { return !slices.Contains(h.pools, o.subnet) })
		h.slots = &slots{open: open, spare: max(0, interfaces.Most-interfaces.Attached), each: interfaces.Each}
	}
	return h
}

func maxPodsOf(node *snapshot.Node) cni.Number {
	return cni.Number{Value: node.MaxPods(), Known: node.MaxPods() > 0}
}

func slotsOf(st *site) *slots {
	s := &slots{spare: st.ENI.Spare.Value, each: eni.Slots(st.ENI.Shape)}
	if st.ENI.Spare.Known {
		s.open = openings(st.ENI.OpenSlots)
		return s
	}
	// The interfaces were not read, so the node has at least those that its pods fill.
	used := ceilDiv(st.InUse.Value, max(1, st.Step))
	attached := ceilDiv(used, s.each)
	s.spare = max(0, st.ENI.Config.PodInterfaces(st.ENI.Shape)-attached)
	if len(st.ENI.NewSubnets) > 0 {
		s.open = []opening{{st.ENI.NewSubnets[0], attached*s.each - used}}
	}
	return s
}

func openings(bySubnet map[string]int) []opening {
	var open []opening
	for _, subnet := range slices.Sorted(maps.Keys(bySubnet)) {
		open = append(open, opening{subnet, bySubnet[subnet]})
	}
	return open
}

// add gives addresses to the pods that wait, and then to at most n more. It returns how many more, and what stops the next.
func (w *world) add(h *host, n int) (int, cni.Limit) {
	if h.closed != "" {
		return 0, h.closed
	}
	limit := w.grow(h, h.demand+min(n, h.room))
	added := max(0, min(n, h.room, h.held-h.demand))
	h.demand += added
	h.room -= added
	if added > 0 {
		w.grow(h, h.warmTarget())
	}
	return added, cmp.Or(limit, cni.LimitMaxPods)
}

// warmTarget returns what the node tries to hold for its pods. ipamd stops once it holds max-pods.
func (h *host) warmTarget() int {
	if h.ipamd == nil {
		return h.demand + h.warm
	}
	config, shape := h.ipamd.config, h.ipamd.shape
	chunk := h.step
	if chunk == 1 && !config.HasIPTargets() {
		chunk = eni.Slots(shape)
	}
	return min(config.Holding(shape, h.demand).Addresses, ceilDiv(h.maxPods, chunk)*chunk)
}

// grow raises what a node holds to a target. It returns what stopped it, or "".
func (w *world) grow(h *host, target int) cni.Limit {
	goal := min(target, h.limit)
	for h.held < goal {
		got, limit := w.draw(h, goal-h.held)
		if got == 0 {
			return limit
		}
		h.held = min(h.held+got, h.limit)
	}
	if h.held < target {
		return cmp.Or(h.limitedBy, LimitUnknown)
	}
	return ""
}

// draw takes what one pool can give towards some addresses. It returns how many, or why there are none.
func (w *world) draw(h *host, addresses int) (int, cni.Limit) {
	if h.slots != nil {
		units, limit := w.drawIntoSlots(h, ceilDiv(addresses, h.step))
		return units * h.step, limit
	}
	limit := cni.LimitNoPodSubnet
	for _, s := range w.roomiestFirst(h.pools) {
		step := 1
		if h.step > 1 {
			step = s.blockSize
		}
		yield := max(1, step-h.lostPerBlock)
		if units := s.take(ceilDiv(addresses, yield), step); units > 0 {
			return units * yield, ""
		}
		limit = s.shortage(step)
	}
	return 0, limit
}

// drawIntoSlots fills the attached interfaces before it attaches another, as ipamd does.
func (w *world) drawIntoSlots(h *host, units int) (int, cni.Limit) {
	var limit cni.Limit
	for i := range h.slots.open {
		open := &h.slots.open[i]
		if open.count == 0 {
			continue
		}
		s := w.supply(open.subnet)
		if got := s.take(min(units, open.count), h.step); got > 0 {
			open.count -= got
			return got, ""
		}
		limit = s.shortage(h.step)
	}
	if h.slots.spare == 0 {
		return 0, cmp.Or(limit, cni.LimitENISlots)
	}
	for _, s := range w.roomiestFirst(h.pools) {
		if s.canServeInterface(h.step) {
			s.take(1, 1)
			h.slots.spare--
			h.slots.open = append(h.slots.open, opening{s.id, h.slots.each})
			return w.drawIntoSlots(h, units)
		}
		limit = cmp.Or(limit, s.shortage(h.step))
	}
	return 0, cmp.Or(limit, cni.LimitNoPodSubnet)
}

func (w *world) roomiestFirst(pools []string) []*supply {
	supplies := make([]*supply, len(pools))
	for i, id := range pools {
		supplies[i] = w.supply(id)
	}
	slices.SortStableFunc(supplies, func(a, b *supply) int { return cmp.Compare(b.addresses, a.addresses) })
	return supplies
}
