package capacity

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/snapshot"
)

// prefixMaxPods is the max-pods that EKS gives a small node with prefix delegation.
const prefixMaxPods = 110

// load says where a new node's number of pods comes from.
type load int

const (
	asToday load = iota
	// asAsked must fit the node, where today's is cut to what it holds.
	asAsked
	// unread stands for anything up to a full node.
	unread
)

// blueprint describes a node that does not exist yet.
type blueprint struct {
	like         *site
	instanceType string
	// pods is how many pods it must find addresses for.
	pods, maxPods int
	load          load
	nodeSubnet    string
	// limit is the most addresses that its type can hold.
	limit cni.Number
	// These are for the other allocators.
	interfaces *cni.Interfaces
	warm       int
	// These are for the AWS VPC CNI. Shape is empty for a type that we do not know.
	config     eni.Config
	shape      snapshot.InstanceType
	podSubnets []string
}

// blueprintLike describes a new node in another's place. It gets the DaemonSet's settings, which a running agent may lack.
func (m *Model) blueprintLike(st *site, instanceType string, pods int) blueprint {
	b := blueprint{like: st, instanceType: instanceType, pods: pods, maxPods: cmp.Or(st.node.MaxPods(), prefixMaxPods)}
	if b.nodeSubnet, b.limit = st.home, st.Limit; st.ENI == nil {
		b.interfaces, b.warm = st.Interfaces, st.Warm
		if instanceType != st.node.InstanceType() && st.keepsWarm() {
			other := m.countAs(st, instanceType)
			b.limit, b.interfaces = other.Limit, other.Interfaces
		}
		return b
	}
	b.config, b.nodeSubnet, b.podSubnets = st.ENI.Config, st.ENI.NodeSubnet, st.ENI.NewSubnets
	if daemonSet := m.awsNodes.DaemonSet(st.node); daemonSet != nil && st.runsAWSNode() && m.awsNodes.Pod(st.node) != nil {
		b.config = eni.ParseConfig(daemonSet.Component.Settings)
	}
	if b.shape = st.ENI.Shape; instanceType != st.node.InstanceType() {
		b.shape, _ = eni.Shape(m.snapshot, instanceType)
		if b.maxPods = eni.DefaultMaxPods(b.shape); b.config.UsesPrefixes(b.shape) {
			b.maxPods = prefixMaxPods
		}
	}
	b.limit = cni.Number{Value: b.config.AddressLimit(b.shape), Known: eni.Slots(b.shape) > 0}
	if b.limit.Known {
		b.pods = min(b.pods, b.limit.Value, b.maxPods-eni.HostNetworkPods)
	}
	return b
}

// countAs returns what a node could hold if it were of another type, as a node of that type or else the allocator tells.
func (m *Model) countAs(st *site, instanceType string) cni.Count {
	if i := slices.IndexFunc(m.sites, func(other *site) bool { return other.node.InstanceType() == instanceType && other.Limit.Known }); i >= 0 {
		return m.sites[i].Count
	}
	other := *st.node
	other.Labels, other.Capacity = snapshot.Labels{}, nil
	maps.Copy(other.Labels, st.node.Labels)
	other.Labels[corev1.LabelInstanceTypeStable] = instanceType
	return m.network.For(st.node).Count(&other)
}

// hasUnknownType reports a node whose type decides its limit, and is not one that we know.
func (b blueprint) hasUnknownType() bool {
	return !b.limit.Known && (b.like.ENI != nil || b.like.keepsWarm())
}

// blueprints describes new nodes like some existing ones: one for each place in which those are launched,
// of the commonest type there unless one is given, and with as many pods as they have on average.
func (m *Model) blueprints(sites []*site, instanceType string) []blueprint {
	places := map[string][]*site{}
	for _, st := range sites {
		place := st.node.Zone() + "/" + st.NewNode.Pool + "/" + st.home + "/" + st.node.Labels[corev1.LabelOSStable]
		places[place] = append(places[place], st)
	}
	var blueprints []blueprint
	for _, place := range slices.Sorted(maps.Keys(places)) {
		byType := groupBy(places[place], (*snapshot.Node).InstanceType)
		commonest := slices.MaxFunc(slices.Sorted(maps.Keys(byType)), func(a, b string) int { return len(byType[a]) - len(byType[b]) })
		like := byType[commonest]
		if same := byType[instanceType]; instanceType != "" && same != nil {
			like = same
		}
		b := m.blueprintLike(like[0], cmp.Or(instanceType, commonest), meanDemand(like))
		if slices.ContainsFunc(like, func(st *site) bool { return !st.InUse.Known }) {
			b.load = unread
		}
		blueprints = append(blueprints, b)
	}
	return blueprints
}

// meanDemand is at least one, because a node that can run no pod is of no use.
func meanDemand(sites []*site) int {
	total := 0
	for _, st := range sites {
		total += st.demand()
	}
	return max(1, ceilDiv(total, max(1, len(sites))))
}

// NodesThatFit returns how many more nodes can get addresses, if nothing else grows.
// Each is like the commonest of some existing nodes, and runs as many pods as they do on average.
func (m *Model) NodesThatFit(like func(*snapshot.Node) bool) Fit {
	return m.nodesThatFit(m.where(like))
}

func (m *Model) nodesThatFit(sites []*site) Fit { return m.copiesThatFit(m.blueprints(sites, "")) }

func (m *Model) copiesThatFit(blueprints []blueprint) Fit {
	if len(blueprints) == 0 {
		return Fit{Most: plenty, LimitedBy: LimitUnknown}
	}
	return m.measure(func(w *world) (int, cni.Limit) { return w.launchAll(blueprints) })
}

// launchAll launches nodes until no more fit. It returns how many, and the limit that binds.
func (w *world) launchAll(blueprints []blueprint) (int, cni.Limit) {
	total, stops := 0, map[cni.Limit]int{}
	for _, b := range blueprints {
		for total < unbounded {
			before := w.balances()
			if _, limit := w.launch(b); limit != "" {
				stops[limit]++
				break
			}
			total += 1 + w.repeat(before)
		}
	}
	return total, binding(stops)
}

// repeat takes again what was taken since some balances, half as often as it could. That keeps counting logarithmic.
func (w *world) repeat(before []supply) int {
	if len(before) != len(w.supplies) {
		return 0
	}
	times := 2 * unbounded
	allow := func(left, each int) {
		if each > 0 {
			times = min(times, left/each)
		}
	}
	for i, s := range w.supplies {
		allow(s.addresses, before[i].addresses-s.addresses)
		allow(s.blocks, before[i].blocks-s.blocks)
		allow(s.reserved, before[i].reserved-s.reserved)
	}
	times /= 2
	for i, s := range w.supplies {
		s.addresses -= times * (before[i].addresses - s.addresses)
		s.reserved -= times * (before[i].reserved - s.reserved)
		s.blocks = min(s.blocks-times*(before[i].blocks-s.blocks), s.addresses/s.blockSize)
	}
	return times
}

// launch adds a node with its pods. If they do not fit it takes nothing, and says why.
func (w *world) launch(b blueprint) (*host, cni.Limit) {
	most, bound := b.mostPods()
	switch {
	case b.load == asAsked && b.pods > most:
		return nil, bound
	case b.load == unread && !w.hopeful:
		b.pods = most
	}
	before := w.balances()
	h := &host{demand: b.pods, maxPods: b.maxPods, room: max(0, b.maxPods-b.like.hostNetwork-b.pods)}
	boot := w.bootOther
	if b.like.ENI != nil {
		boot = w.bootENI
	}
	limit := boot(h, b)
	if limit == "" {
		limit = w.grow(h, max(1, h.demand))
	}
	if limit != "" {
		w.restore(before)
		return nil, limit
	}
	w.grow(h, h.warmTarget())
	return h, ""
}

// mostPods returns how many pods the node could run with no shortage of addresses, and why no more.
func (b blueprint) mostPods() (int, cni.Limit) {
	most := max(0, b.maxPods-b.like.hostNetwork)
	if b.limit.Value > 0 && b.limit.Value < most {
		return b.limit.Value, cmp.Or(b.like.LimitedBy, cni.LimitENISlots)
	}
	return most, cni.LimitMaxPods
}

// bootENI attaches a new node's first interfaces under the AWS VPC CNI.
func (w *world) bootENI(h *host, b blueprint) cni.Limit {
	if !w.hopeful && (!w.model.knowsMode(b.like) || b.like.hasShape() && !b.like.Limit.Known) {
		return LimitUnknown
	}
	own := 1
	if b.config.PodENI {
		own++ // the trunk
	}
	if home := w.supply(b.nodeSubnet); home.take(own, 1) < own {
		return home.shortage(1)
	}
	h.step, h.pools = 1, b.podSubnets
	if b.like.PoolsUnknown {
		h.pools = append(slices.Clone(h.pools), unseenPool)
	}
	if eni.Slots(b.shape) == 0 {
		h.limit = w.assume(cni.Number{}, 0, plenty)
		return ""
	}
	if b.config.UsesPrefixes(b.shape) {
		h.step = eni.PrefixSize
	}
	h.limit, h.limitedBy = b.limit.Value, cni.LimitENISlots
	if ceiling := b.config.Holding(b.shape, 0).Addresses; b.config.CapsPool() && ceiling < h.limit {
		h.limit, h.limitedBy = ceiling, cni.LimitWarmTargets
	}
	h.ipamd, h.slots = &ipamd{b.config, b.shape}, &slots{spare: b.config.PodInterfaces(b.shape), each: eni.Slots(b.shape)}
	if !b.like.runsAWSNode() {
		// Its targets are not known, so it keeps nothing warm at best, and all that its pods could need at worst.
		h.ipamd, h.warm = nil, w.assume(cni.Number{}, h.room, 0)
	}
	if !b.config.CustomNetworking && h.slots.spare > 0 {
		h.slots.spare--
		if slices.Contains(h.pools, b.nodeSubnet) {
			h.slots.open = []opening{{b.nodeSubnet, eni.Slots(b.shape)}}
		}
	}
	return ""
}

// bootOther takes what a new node needs under any other allocator, before its first pod.
func (w *world) bootOther(h *host, b blueprint) cni.Limit {
	like, footprint := b.like, b.like.NewNode
	if like.lacksPodSubnet() {
		return cni.LimitNoPodSubnet
	}
	if home := w.supply(b.nodeSubnet); b.nodeSubnet != unseenPool && home.take(1, 1) == 0 {
		return home.shortage(1)
	}
	if footprint.Pool == unseenPool && !w.hopeful {
		return LimitUnknown
	}
	if like.PoolsUnknown && w.hopeful {
		footprint.Pool = unseenPool
	}
	h.limit, h.limitedBy, h.step = cmp.Or(b.limit.Value, b.maxPods), like.LimitedBy, max(1, like.Step)
	h.demand, h.warm, h.lostPerBlock = min(h.demand, h.limit), b.warm, like.LostPerBlock
	if b.interfaces != nil && footprint.Pool != unseenPool {
		// It begins in debt to its agent, and takes the rest as it grows.
		h.held, h.pools, h.slots = -like.Own, like.Pools, &slots{spare: b.interfaces.Most, each: b.interfaces.Each}
		if b.interfaces.IncludesFirst {
			h.slots.spare--
			if slices.Contains(h.pools, b.nodeSubnet) {
				h.slots.open = []opening{{b.nodeSubnet, h.slots.each}}
			}
		}
		return ""
	}
	if like.Borrows && like.Held.Known {
		footprint.Addresses, footprint.Blocks = 1, 0 // It can do without a block, but not without its tunnel's address.
	}
	s := w.supply(footprint.Pool)
	if s.take(footprint.Blocks, s.blockSize) < footprint.Blocks {
		return s.shortage(s.blockSize)
	}
	if s.take(footprint.Addresses, 1) < footprint.Addresses {
		return s.shortage(1)
	}
	h.held = h.limit
	if like.Step > 0 && footprint.Pool != unseenPool {
		// One of the single addresses is the interface's own.
		h.held = min(h.limit, footprint.Blocks*(s.blockSize-like.LostPerBlock)+max(0, footprint.Addresses-1)-like.Own)
		h.pools = append([]string{footprint.Pool}, like.Pools...)
	}
	return ""
}
