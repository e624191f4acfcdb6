package capacity

import (
	"fmt"
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// A pool is close to its limit with less than one part in lowPart free, and a zone with one more pod for each tightPart that it runs.
	lowPart   = 10
	tightPart = 20
	// A pool is scarce with less than one part in scarcePart free.
	scarcePart = 4
)

// Risks returns the risks about headroom, subnet size and max-pods, and those that the CNIs find in their settings.
func Risks(network *cni.Network) []finding.Finding {
	m := New(network)
	m.downControllers = nil // That is a finding of its own, and makes no pool small.
	users := m.nodesByPool()
	risks := slices.Concat(m.headroomRisks(users), m.subnetSizeRisks(users), m.maxPodsRisks())
	scarce := m.scarcePools(users)
	for _, allocator := range network.Allocators() {
		if finder, finds := allocator.(cni.RiskFinder); finds {
			risks = append(risks, finder.Risks(m.servedBy(allocator, ""), scarce)...)
		}
	}
	finding.Sort(risks)
	return risks
}

func (m *Model) scarcePools(users map[string][]*countedNode) []cni.ScarcePool {
	var scarce []cni.ScarcePool
	for _, id := range slices.Sorted(maps.Keys(users)) {
		pool, free := m.pools[id], m.usable(m.pools[id])
		if !free.Known || free.Value*scarcePart >= pool.Size.Value || !m.isRoomiest(pool, users[id]) {
			continue
		}
		demand := map[*snapshot.Node]int{}
		for _, n := range users[id] {
			demand[n.node] = n.demand()
		}
		scarce = append(scarce, cni.ScarcePool{Pool: pool, Usable: free.Value, Demand: demand})
	}
	return scarce
}

func isLow(free, size cni.Number) bool {
	return free.Known && size.Known && free.Value*lowPart < size.Value
}

// usable returns a pool's free addresses with those that the pool's own count hides.
func (m *Model) usable(pool *cni.Pool) cni.Number {
	if unbooked, lends := m.borrowable[pool.ID]; lends {
		return cni.Known(unbooked)
	}
	if pool.Map != nil && pool.Free.Known {
		return cni.Known(pool.Free.Value + pool.Map.FreeReserved*pool.BlockSize)
	}
	return pool.Free
}

func (m *Model) headroomRisks(users map[string][]*countedNode) []finding.Finding {
	var risks []finding.Finding
	residents := m.nodesByHome()
	for _, id := range slices.Sorted(maps.Keys(m.pools)) {
		if risk, found := m.poolHeadroom(m.pools[id], users[id], residents[id]); found {
			risks = append(risks, risk)
		}
	}
	zones := groupBy(m.nodes, (*snapshot.Node).Zone)
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		explained := slices.ContainsFunc(risks, func(risk finding.Finding) bool { return risk.Zone == zone || risk.Zone == "" })
		if risk, found := m.zoneHeadroom(zone, zones[zone]); found && !explained {
			risks = append(risks, risk)
		}
	}
	return risks
}

func (m *Model) poolHeadroom(pool *cni.Pool, users, residents []*countedNode) (finding.Finding, bool) {
	nodes := users
	if len(nodes) == 0 {
		nodes = residents
	}
	if len(nodes) == 0 {
		return m.namedPoolHeadroom(pool)
	}
	var variant, state string
	moreNodes := m.nodesThatFit(nodes)
	switch free := m.usable(pool); {
	case pool.Kind == cni.ClusterRange && isLow(pool.FreeBlocks, pool.Blocks):
		variant, state = "ranges", fmt.Sprintf("%s of its %s per-node CIDRs left", pool.FreeBlocks, pool.Blocks)
	case pool.Kind == cni.ClusterRange:
		return finding.Finding{}, false
	case isLow(free, pool.Size):
		variant, state = "addresses", fmt.Sprintf("%s of its %s IP addresses free", free, pool.Size)
	case slices.ContainsFunc(users, (*countedNode).UsesPrefixes) && isLow(pool.FreeBlocks, pool.Blocks):
		variant, state = "blocks", fmt.Sprintf("%s of its %s usable /28 blocks free", pool.FreeBlocks, pool.Blocks)
	case moreNodes.Most == 0 && m.stopsNewNodes(pool, nodes):
		variant, state = "no-node-fits", "no room for another node like the current ones"
	default:
		return finding.Finding{}, false
	}
	pods := m.podsThatFit(nodes)
	// A full subnet beside a roomy one, into which its nodes and their successors grow, is no risk.
	if !m.isRoomiest(pool, nodes) && !isShared(pods.LimitedBy) && moreNodes.Least*lowPart >= len(nodes) {
		return finding.Finding{}, false
	}
	risk := pool.Risk(finding.HeadroomLow, variant, "has %s.", state)
	risk.Add(finding.FromState, "it serves %s", text.Count(len(nodes), "node"))
	if pods.Number().Known && moreNodes.Number().Known {
		risk.Add(finding.FromState, "its nodes have IP addresses for %s, and %s would fit",
			text.Count(pods.Most, "more pod"), text.Count(moreNodes.Most, "more node"))
	}
	if variant == "blocks" && pool.Map.Known {
		risk.Advise(finding.Read("See which nodes to replace to free /28 blocks",
			text.Command("podberth defrag --subnet %s", pool.ID)))
	}
	risk.Advise(finding.Read("See what uses the IP addresses, and how many more pods and nodes fit",
		cni.CapacityCommand("", pool.Zone)))
	if m.advice.Steps != nil {
		risk.Advise(cni.FindRange(pool.Zone))
	}
	if moreNodes.Most == 0 {
		risk.Advise(m.keepOutSteps(pool.Zone)...)
	}
	return risk, true
}

// namedPoolHeadroom judges a pool that serves only the pods which name it.
func (m *Model) namedPoolHeadroom(pool *cni.Pool) (finding.Finding, bool) {
	free := m.usable(pool)
	if pool.Kind != cni.IPPool || !isLow(free, pool.Size) {
		return finding.Finding{}, false
	}
	risk := pool.Risk(finding.HeadroomLow, "addresses", "has %s of its %s IP addresses free.", free, pool.Size)
	risk.Add(finding.FromState, "nodes hold %d of its %s blocks", pool.Blocks.Value-pool.FreeBlocks.Value, pool.Blocks)
	risk.Advise(finding.Read("See each pool's free blocks", cni.CapacityCommand("", "")))
	return risk, true
}

// stopsNewNodes reports that another node like these would fit if only this pool were larger.
func (m *Model) stopsNewNodes(pool *cni.Pool, nodes []*countedNode) bool {
	sim := m.simulate(true)
	s := sim.supply(pool.ID)
	s.addresses, s.blocks = unlimited, unlimited/s.blockSize
	return slices.ContainsFunc(m.plans(nodes), func(plan nodePlan) bool {
		_, limit := sim.launch(plan)
		return limit == ""
	})
}

// isRoomiest reports that none of the nodes draws from a pool with more free addresses.
func (m *Model) isRoomiest(pool *cni.Pool, nodes []*countedNode) bool {
	return !slices.ContainsFunc(nodes, func(n *countedNode) bool {
		return slices.ContainsFunc(m.poolsOf(n), func(id string) bool {
			return m.usable(m.pools[id]).Value > m.usable(pool).Value
		})
	})
}

// zoneHeadroom finds a zone whose nodes are near their own address limits. Nodes that are packed to max-pods are the scheduler's business.
func (m *Model) zoneHeadroom(zone string, nodes []*countedNode) (finding.Finding, bool) {
	inUse := 0
	for _, n := range nodes {
		inUse += n.InUse.Value
	}
	fit := m.podsThatFit(nodes)
	byAddresses := isShared(fit.LimitedBy) || fit.LimitedBy == cni.LimitENISlots || fit.LimitedBy == cni.LimitNodeRange
	if zone == "" || !byAddresses || fit.Most*tightPart >= inUse {
		return finding.Finding{}, false
	}
	risk := cni.NewRisk(finding.HeadroomLow, "zone", finding.About("Zone", "", zone), zone,
		fmt.Sprintf("The nodes in %s have IP addresses for %s, limited by %s.",
			zone, text.Count(fit.Most, "more pod"), Describe(fit.LimitedBy)))
	risk.Add(finding.FromState, "%s on %s have an IP address", text.Count(inUse, "pod"), text.Count(len(nodes), "node"))
	risk.Advise(finding.Read("Check whether a new node would get IP addresses",
		cni.CapacityCommand(" --add-nodes 1", zone)))
	return risk, true
}

// Describe words a limit for a report.
func Describe(limit cni.Limit) string {
	words := map[cni.Limit]string{
		cni.LimitSubnetAddresses: "subnet IP addresses", cni.LimitSubnetBlocks: "free /28 blocks",
		cni.LimitNoPodSubnet: "missing pod subnet",
		cni.LimitENISlots:    "ENI limits", cni.LimitWarmTargets: "warm targets", cni.LimitNodeRange: "node pod CIDR",
		cni.LimitIPPool:       "IP pool",
		cni.LimitClusterRange: "cluster pod CIDR", LimitCordoned: "cordon", LimitNotReady: "NotReady node",
		LimitAgentDown: "CNI agent outage",
		LimitNoNodes:   "no nodes", LimitNodePool: "the node pool's limits",
		LimitPlacement: "scheduling constraints",
	}
	if word, found := words[limit]; found {
		return word
	}
	return string(limit)
}
