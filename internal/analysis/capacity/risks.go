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
)

// Risks returns the risks about headroom, subnet size, max-pods and warm pools.
// Where the evidence has no nodes, it judges aws-node's manifest.
func Risks(network *cni.Network) []finding.Finding {
	m := New(network)
	users := m.sitesByPool()
	risks := slices.Concat(m.headroomRisks(users), m.subnetSizeRisks(users), m.maxPodsRisks(), m.warmPoolRisks(users), m.manifestRisks())
	finding.Sort(risks)
	return risks
}

func newRisk(code finding.Code, variant string, subject finding.Subject, zone, format string, args ...any) finding.Finding {
	return finding.Finding{Code: code, Variant: variant, Subject: subject, Zone: zone, Confidence: finding.Confirmed, Summary: fmt.Sprintf(format, args...)}
}

func poolSubject(pool *cni.Pool) finding.Subject {
	kinds := map[cni.PoolKind]string{cni.CloudSubnet: "Subnet", cni.IPPool: "IPPool", cni.ClusterRange: "ClusterRange"}
	return finding.About(kinds[pool.Kind], "", pool.ID)
}

func isLow(free, size cni.Number) bool {
	return free.Known && size.Known && free.Value*lowPart < size.Value
}

// usable returns a pool's free addresses with those that the pool's own count hides.
func (m *Model) usable(pool *cni.Pool) cni.Number {
	if unbooked, lends := m.lendable[pool.ID]; lends {
		return cni.Known(unbooked)
	}
	if pool.Map != nil {
		return cni.Known(pool.Free.Value + pool.Map.FreeReserved*pool.BlockSize)
	}
	return pool.Free
}

func (m *Model) headroomRisks(users map[string][]*site) []finding.Finding {
	var risks []finding.Finding
	residents := m.sitesByHome()
	for _, id := range slices.Sorted(maps.Keys(m.pools)) {
		if risk, found := m.poolHeadroom(m.pools[id], users[id], residents[id]); found {
			risks = append(risks, risk)
		}
	}
	zones := groupBy(m.sites, (*snapshot.Node).Zone)
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		explained := slices.ContainsFunc(risks, func(risk finding.Finding) bool { return risk.Zone == zone || risk.Zone == "" })
		if risk, found := m.zoneHeadroom(zone, zones[zone]); found && !explained {
			risks = append(risks, risk)
		}
	}
	return risks
}

func (m *Model) poolHeadroom(pool *cni.Pool, users, residents []*site) (finding.Finding, bool) {
	sites := users
	if len(sites) == 0 {
		sites = residents
	}
	if len(sites) == 0 {
		return m.namedPoolHeadroom(pool)
	}
	var variant, state string
	nodes := m.nodesThatFit(sites)
	switch free := m.usable(pool); {
	case pool.Kind == cni.ClusterRange && isLow(pool.FreeBlocks, pool.Blocks):
		variant, state = "ranges", fmt.Sprintf("%s of its %s node ranges left", pool.FreeBlocks, pool.Blocks)
	case pool.Kind == cni.ClusterRange:
		return finding.Finding{}, false
	case isLow(free, pool.Size):
		variant, state = "addresses", fmt.Sprintf("%s of its %s addresses free", free, pool.Size)
	case slices.ContainsFunc(users, (*site).usesPrefixes) && isLow(pool.FreeBlocks, pool.Blocks):
		variant, state = "blocks", fmt.Sprintf("%s of its %s delegable /28 blocks free", pool.FreeBlocks, pool.Blocks)
	case nodes.Most == 0 && m.stopsNewNodes(pool, sites):
		variant, state = "no-node-fits", "no room for another node like its own"
	default:
		return finding.Finding{}, false
	}
	pods := m.podsThatFit(sites)
	// A full subnet beside a roomy one, into which its nodes and their successors grow, is no risk.
	if !m.isRoomiest(pool, sites) && !isShared(pods.LimitedBy) && nodes.Least*lowPart >= len(sites) {
		return finding.Finding{}, false
	}
	risk := newRisk(finding.HeadroomLow, variant, poolSubject(pool), pool.Zone, "%s has %s.", pool.Describe(), state)
	risk.Add(finding.FromState, "it serves %s", text.Count(len(sites), "node"))
	if pods.Number().Known && nodes.Number().Known {
		risk.Add(finding.FromState, "its nodes have addresses for %s, and %s would fit", text.Count(pods.Most, "more pod"), text.Count(nodes.Most, "more node"))
	}
	if variant == "blocks" && pool.Map.Known {
		risk.Steps = append(risk.Steps, finding.Read("See what freeing blocks would cost", text.Command("podberth defrag --subnet %s", pool.ID)))
	}
	risk.Steps = append(risk.Steps, finding.Read("See what holds the addresses, and how much more fits", capacityCommand("", pool.Zone)))
	if m.provisioner() != nil {
		risk.Steps = append(risk.Steps, proposeStep(pool.Zone))
	}
	return risk, true
}

// namedPoolHeadroom judges a pool that serves only the pods which name it.
func (m *Model) namedPoolHeadroom(pool *cni.Pool) (finding.Finding, bool) {
	free := m.usable(pool)
	if pool.Kind != cni.IPPool || !isLow(free, pool.Size) {
		return finding.Finding{}, false
	}
	risk := newRisk(finding.HeadroomLow, "addresses", poolSubject(pool), "", "%s has %s of its %s addresses free.", pool.Describe(), free, pool.Size)
	risk.Add(finding.FromState, "nodes hold %d of its %s blocks", pool.Blocks.Value-pool.FreeBlocks.Value, pool.Blocks)
	risk.Steps = append(risk.Steps, finding.Read("See each pool's free blocks", capacityCommand("", "")))
	return risk, true
}

// stopsNewNodes reports that another node like these would fit if only this pool were larger.
func (m *Model) stopsNewNodes(pool *cni.Pool, sites []*site) bool {
	w := m.newWorld(true)
	s := w.supply(pool.ID)
	s.addresses, s.blocks = plenty, plenty/s.blockSize
	return slices.ContainsFunc(m.blueprints(sites, ""), func(b blueprint) bool {
		_, limit := w.launch(b)
		return limit == ""
	})
}

// isRoomiest reports that none of the nodes draws from a pool with more free addresses.
func (m *Model) isRoomiest(pool *cni.Pool, sites []*site) bool {
	return !slices.ContainsFunc(sites, func(st *site) bool {
		return slices.ContainsFunc(m.poolsOf(st), func(id string) bool { return m.usable(m.pools[id]).Value > m.usable(pool).Value })
	})
}

// zoneHeadroom finds a zone whose nodes are near their own address limits. Nodes that are packed to max-pods are the scheduler's business.
func (m *Model) zoneHeadroom(zone string, sites []*site) (finding.Finding, bool) {
	inUse := 0
	for _, st := range sites {
		inUse += st.InUse.Value
	}
	fit := m.podsThatFit(sites)
	byAddresses := isShared(fit.LimitedBy) || fit.LimitedBy == cni.LimitENISlots || fit.LimitedBy == cni.LimitNodeRange
	if zone == "" || !byAddresses || fit.Most*tightPart >= inUse {
		return finding.Finding{}, false
	}
	risk := newRisk(finding.HeadroomLow, "zone", finding.About("Zone", "", zone), zone,
		"The nodes of %s have addresses for %s, limited by %s.", zone, text.Count(fit.Most, "more pod"), Describe(fit.LimitedBy))
	risk.Add(finding.FromState, "%s on %s have an address", text.Count(inUse, "pod"), text.Count(len(sites), "node"))
	risk.Steps = append(risk.Steps, finding.Read("See whether another node would get addresses", capacityCommand(" --add-nodes 1", zone)))
	return risk, true
}

func capacityCommand(flags, zone string) string {
	if zone == "" {
		return "podberth capacity" + flags
	}
	return "podberth capacity" + flags + text.Command(" --zone %s", zone)
}

func proposeStep(zone string) finding.Step {
	return finding.Read("Find a range for a further pod subnet, with the commands that add it", capacityCommand(" --propose-subnet", zone))
}

// Describe words a limit for a report.
func Describe(limit cni.Limit) string {
	words := map[cni.Limit]string{
		cni.LimitSubnetAddresses: "subnet addresses", cni.LimitSubnetBlocks: "/28 blocks", cni.LimitNoPodSubnet: "no pod subnet",
		cni.LimitENISlots: "ENI slots", cni.LimitWarmTargets: "warm targets", cni.LimitNodeRange: "node range", cni.LimitIPPool: "IP pool",
		cni.LimitClusterRange: "cluster range", LimitCordoned: "cordon", LimitNotReady: "node not ready", LimitAgentDown: "CNI agent down",
		LimitNoNodes: "no nodes",
	}
	if word, found := words[limit]; found {
		return word
	}
	return string(limit)
}
