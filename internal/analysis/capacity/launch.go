package capacity

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// defaultMaxPods is the kubelet's default.
const defaultMaxPods = 110

// load says where a new node's number of pods comes from.
type load int

const (
	asToday load = iota
	// asAsked must fit the node. Today's load is cut to what the node can hold.
	asAsked
	// unread stands for anything up to a full node.
	unread
)

// nodePlan describes a node that does not exist yet, and is like an existing one.
type nodePlan struct {
	cni.NodePlan
	like *countedNode
	load load
	// quota is how many such nodes the limits of its node pool allow. It is not known where there are none.
	quota cni.Number
}

// planLike describes a new node in another's place.
func (m *Model) planLike(n *countedNode, instanceType string, pods int) nodePlan {
	plan := cni.NodePlan{
		InstanceType: instanceType, Pods: pods, MaxPods: cmp.Or(n.node.MaxPods(), defaultMaxPods),
		Limit: n.Limit, LimitedBy: n.LimitedBy, Subnet: n.home, NodeAddresses: 1, Start: n.NewNode, Growth: n.Growth,
		Size: n.NewNode.Addresses + pods, MayNotFit: n.NewNode.Pool == unknownPool,
	}
	plan.MayCostNothing = plan.MayNotFit || n.PoolsUnknown
	if pool := m.pools[n.NewNode.Pool]; pool != nil {
		plan.Size = max(plan.Size, n.NewNode.Blocks*pool.BlockSize)
	}
	if n.InCloudSubnets && n.PlanNode == nil && instanceType != n.node.InstanceType() {
		other := m.countAs(n, instanceType)
		plan.Limit, plan.ENIs = other.Limit, other.ENIs
	}
	plan.UnknownType = n.InCloudSubnets && !plan.Limit.Known
	plan.Limit.Known = plan.Limit.Value > 0 // A node that has no range yet says nothing of the next one's.
	switch {
	case plan.ENIs != nil:
		enis := *plan.ENIs
		enis.Subnets = n.Pools
		plan.ENIs, plan.Start = &enis, cni.Footprint{}
	case n.Borrows && n.Held.Known:
		plan.Start.Addresses, plan.Start.Blocks = 1, 0 // It can do without a block, but its tunnel needs an address.
	}
	if n.PlanNode != nil {
		n.PlanNode(&plan)
	}
	plan.MaxPods = cmp.Or(n.ownMaxPods, plan.MaxPods)
	whole := nodePlan{NodePlan: plan, like: n}
	if pool := m.autoscaled[n.node.Pool()]; pool != nil {
		whole.quota.Value, whole.quota.Known = pool.NodesLeft(n.node)
	}
	return whole
}

// countAs returns what a node could hold if it were of another type. A node of that type tells, or else the allocator.
func (m *Model) countAs(n *countedNode, instanceType string) cni.Count {
	for _, other := range m.nodes {
		if other.node.InstanceType() == instanceType && other.Limit.Known {
			return other.Count
		}
	}
	other := *n.node
	other.Labels, other.Capacity = snapshot.Labels{}, nil
	maps.Copy(other.Labels, n.node.Labels)
	other.Labels[corev1.LabelInstanceTypeStable] = instanceType
	return m.network.For(n.node).Count(&other)
}

// plansLike describes new nodes like some existing ones: one for each place in which those are launched,
// of the commonest type there unless one is given, and with as many pods as they have on average.
func (m *Model) plansLike(nodes []*countedNode, instanceType string) []nodePlan {
	places := map[string][]*countedNode{}
	for _, n := range nodes {
		place := n.node.Zone() + "/" + n.NewNode.Pool + "/" + n.home + "/" + n.node.Labels[corev1.LabelOSStable]
		if m.snapshot.NodePool(n.node.Pool()) != nil || m.autoscaled[n.node.Pool()] != nil {
			place += "/" + n.node.Pool() // Its settings are its own.
		}
		places[place] = append(places[place], n)
	}
	var plans []nodePlan
	for _, place := range slices.Sorted(maps.Keys(places)) {
		like := commonestType(places[place])
		commonest := like[0].node.InstanceType()
		if same := groupBy(places[place], (*snapshot.Node).InstanceType)[instanceType]; instanceType != "" &&
			same != nil {
			like = same
		}
		plan := m.planLike(like[0], cmp.Or(instanceType, commonest), meanDemand(like))
		if slices.ContainsFunc(like, func(n *countedNode) bool { return !n.InUse.Known }) {
			plan.load = unread
		}
		plans = append(plans, plan)
	}
	return plans
}

func commonestType(nodes []*countedNode) []*countedNode {
	byType := groupBy(nodes, (*snapshot.Node).InstanceType)
	byCount := func(a, b string) int { return len(byType[a]) - len(byType[b]) }
	return byType[slices.MaxFunc(slices.Sorted(maps.Keys(byType)), byCount)]
}

// meanDemand is at least one, because a node that can run no pod is of no use.
func meanDemand(nodes []*countedNode) int {
	return max(1, ceilDiv(totalDemand(nodes), max(1, len(nodes))))
}

// NodesThatFit returns how many more nodes can get addresses, if nothing else grows.
// Each is like the commonest of some existing nodes, and runs as many pods as they do on average.
func (m *Model) NodesThatFit(like func(*snapshot.Node) bool) Fit {
	return m.copiesThatFit(m.plansWhere(like, ""))
}

func (m *Model) nodesThatFit(nodes []*countedNode) Fit { return m.copiesThatFit(m.plans(nodes)) }

func (m *Model) copiesThatFit(plans []nodePlan) Fit {
	if len(plans) == 0 {
		return Fit{Most: unlimited, LimitedBy: LimitUnknown}
	}
	return m.measure(func(sim *simulation) (int, cni.Limit) {
		sim.launchComing()
		return sim.launchAll(plans)
	})
}

// launchAll launches nodes until no more fit. It returns how many, and the limit that binds.
func (sim *simulation) launchAll(plans []nodePlan) (int, cni.Limit) {
	total, stops := 0, map[cni.Limit]int{}
	for _, plan := range plans {
		for total < unbounded {
			before := sim.balances()
			if _, limit := sim.launch(plan); limit != "" {
				stops[limit]++
				break
			}
			total += 1 + sim.repeat(before)
		}
	}
	return total, binding(stops)
}

// repeat launches more nodes like the last one in a single step, and returns how many. It takes half of those that
// would fit, so the time grows with the logarithm of their number.
func (sim *simulation) repeat(before []supply) int {
	if len(before) != len(sim.supplies) {
		return 0
	}
	times := 2 * unbounded
	allow := func(left, each int) {
		if each > 0 {
			times = min(times, left/each)
		}
	}
	for i, s := range sim.supplies {
		allow(s.addresses, before[i].addresses-s.addresses)
		allow(s.blocks, before[i].blocks-s.blocks)
		allow(s.reserved, before[i].reserved-s.reserved)
	}
	times /= 2
	for i, s := range sim.supplies {
		s.addresses -= times * (before[i].addresses - s.addresses)
		s.reserved -= times * (before[i].reserved - s.reserved)
		s.blocks = min(s.blocks-times*(before[i].blocks-s.blocks), s.addresses/s.blockSize)
	}
	return times
}

// launch adds a node with its pods. If they do not fit it takes nothing, and says why.
func (sim *simulation) launch(plan nodePlan) (*simNode, cni.Limit) {
	most, bound := plan.mostPods()
	switch {
	case plan.load == asAsked && plan.Pods > most:
		return nil, bound
	case plan.LacksPodSubnet():
		return nil, cni.LimitNoPodSubnet
	case (plan.MayNotFit || sim.model.lacksController(plan.like)) && !sim.bestCase:
		return nil, LimitUnknown
	case plan.load == unread && !sim.bestCase:
		plan.Pods = most
	}
	before, sn := sim.balances(), sim.plannedNode(plan)
	limit := sim.takeQuota(plan)
	if limit == "" {
		limit = sim.start(sn, plan)
	}
	if limit == "" {
		limit = sim.grow(sn, max(1, sn.demand))
	}
	if limit != "" {
		sim.restore(before)
		return nil, limit
	}
	sim.grow(sn, sn.warmTarget())
	return sn, ""
}

// takeQuota counts a node against its pool's limits, which are a supply like any other.
func (sim *simulation) takeQuota(plan nodePlan) cni.Limit {
	if !plan.quota.Known {
		return ""
	}
	left := sim.supply("limits of " + plan.like.node.Pool())
	if left.kind != quotaKind {
		left.kind, left.addresses, left.blocks = quotaKind, plan.quota.Value, 0
	}
	if left.take(1, 1) == 0 {
		return LimitNodePool
	}
	return ""
}

const quotaKind cni.PoolKind = "quota"

// mostPods returns how many pods the node could run with no shortage of addresses, and why no more.
func (plan nodePlan) mostPods() (int, cni.Limit) {
	most := max(0, plan.MaxPods-plan.like.hostNetwork)
	if plan.Limit.Value > 0 && plan.Limit.Value < most {
		return plan.Limit.Value, cmp.Or(plan.like.LimitedBy, cni.LimitENISlots)
	}
	return most, cni.LimitMaxPods
}

// plannedNode returns a new node that has only its primary ENI, and no addresses yet.
func (sim *simulation) plannedNode(plan nodePlan) *simNode {
	if plan.ENIs != nil {
		enis := *plan.ENIs
		enis.Attached, enis.Open, plan.ENIs = 0, nil, &enis
		if enis.IncludesPrimary && enis.Most > 0 {
			enis.Attach(plan.Subnet, 0)
		}
	}
	sn := sim.growingAs(plan.Growth)
	sn.limit, sn.limitedBy = sim.assume(plan.Limit, plan.MaxPods, plan.MaxPods), plan.LimitedBy
	sn.demand, sn.maxPods = min(plan.Pods, sn.limit), plan.MaxPods
	sn.room = max(0, plan.MaxPods-plan.like.hostNetwork-plan.Pods)
	if plan.WarmCap > 0 && plan.WarmCap < sn.limit {
		sn.limit, sn.limitedBy = plan.WarmCap, cni.LimitWarmTargets
	}
	if plan.WarmUnknown && !sim.bestCase {
		sn.warm = cni.KeepWarm(sn.room)
	}
	return sn
}

// start takes what a new node needs before its first pod. It returns what is lacking, or "".
func (sim *simulation) start(sn *simNode, plan nodePlan) cni.Limit {
	home := sim.supply(plan.Subnet)
	if plan.Subnet != unknownPool && home.take(plan.NodeAddresses, 1) < plan.NodeAddresses {
		return home.shortage(1)
	}
	sn.held = sn.limit
	if plan.MayCostNothing && sim.bestCase {
		return ""
	}
	s := sim.supply(plan.Start.Pool)
	if s.take(plan.Start.Blocks, s.blockSize) < plan.Start.Blocks {
		return s.shortage(s.blockSize)
	}
	if s.take(plan.Start.Addresses, 1) < plan.Start.Addresses {
		return s.shortage(1)
	}
	if plan.Step > 0 {
		// One of the single addresses is the interface's own. The agent's come first, so held may start below 0.
		taken := plan.Start.Blocks*(s.blockSize-plan.LostPerBlock) + max(0, plan.Start.Addresses-1)
		sn.held = min(sn.limit, taken-plan.AgentAddresses)
	}
	return ""
}
