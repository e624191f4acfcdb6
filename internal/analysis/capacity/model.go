// Package capacity says how many more pods and nodes can get addresses, and what stops them.
// It counts addresses, not CPU or memory.
//
// Every answer comes from filling a copy of the cluster's pools the way the allocators would. That is done twice, with
// whatever the evidence does not show taken first as nothing and then as plenty. A number is known when both agree.
package capacity

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/snapshot"
)

// The limits that are not an allocator's.
const (
	LimitCordoned  cni.Limit = "cordoned"
	LimitNotReady  cni.Limit = "node-not-ready"
	LimitAgentDown cni.Limit = "cni-agent-down"
	LimitNoNodes   cni.Limit = "no-nodes"
	LimitUnknown   cni.Limit = "unknown"
)

// Model is a cluster's address supply and demand. It is not safe for concurrent use.
type Model struct {
	snapshot *snapshot.Snapshot
	network  *cni.Network
	awsNodes *cni.Agents
	sites    []*site
	siteOf   map[string]*site
	// pools are the allocators' pools and the cloud's other subnets, by ID.
	pools map[string]*cni.Pool
	// lendable are the unbooked addresses of each pool whose nodes borrow from each other's blocks.
	lendable map[string]int
}

// site is one node as the evidence shows it.
type site struct {
	node *snapshot.Node
	cni.Count
	// pods are the unfinished ones, which count towards max-pods. Waiting are those that still need an address.
	pods, hostNetwork, waiting int
	// closed says why the node takes no pods, or is "".
	closed cni.Limit
	// failing means that sandboxes fail there now, so that something which no count shows may be in the way.
	failing bool
	// home is the subnet of the node's own address, or "".
	home string
}

// New counts a cluster's addresses.
func New(network *cni.Network) *Model {
	s := network.Snapshot
	m := &Model{
		snapshot: s, network: network, awsNodes: cni.NewAgents(s, snapshot.AWSNode),
		siteOf: make(map[string]*site, len(s.Nodes)), pools: map[string]*cni.Pool{},
	}
	for _, pool := range network.Pools() {
		m.pools[pool.ID] = pool
	}
	subnets := cni.NewSubnets(s, keptByCloud(s.Cloud.Provider))
	for _, subnet := range s.Cloud.Subnets {
		if m.pools[subnet.ID] == nil && subnet.CIDR.IsValid() {
			m.pools[subnet.ID] = subnets.Pool(subnet.ID)
		}
	}
	for _, node := range s.Nodes {
		if !node.IsVirtual() {
			st := m.newSite(node)
			if home := subnets.Home(node); home != nil {
				st.home = home.ID
			}
			m.siteOf[node.Name], m.sites = st, append(m.sites, st)
		}
	}
	if slices.ContainsFunc(m.sites, func(st *site) bool { return st.Borrows }) {
		m.countLendable()
	}
	return m
}

func (m *Model) countLendable() {
	m.lendable = map[string]int{}
	for id, pool := range m.pools {
		if pool.Kind != cni.IPPool || !pool.Free.Known {
			continue
		}
		unbooked := pool.Size.Value
		for _, block := range m.snapshot.IPAMBlocks {
			if slices.ContainsFunc(pool.CIDRs, block.CIDR.Overlaps) {
				unbooked -= len(block.Allocations)
			}
		}
		m.lendable[id] = max(0, unbooked)
	}
}

func keptByCloud(provider snapshot.Provider) int {
	if provider == snapshot.Tencent {
		return 3
	}
	return 5
}

func (m *Model) newSite(node *snapshot.Node) *site {
	st := &site{node: node, Count: m.network.Count(node)}
	var upAgents, downAgents []snapshot.Role
	for _, pod := range m.snapshot.PodsOn(node.Name) {
		if pod.IsTerminal() {
			continue
		}
		st.pods++
		switch {
		case pod.HostNetwork:
			st.hostNetwork++
		case !pod.HoldsAddress() && !pod.IsDeleting() && (node.IsWindows() || !hasAddressResource(pod.Requests)):
			st.waiting++
			st.failing = st.failing || m.sandboxFails(st, pod)
		}
		switch {
		case pod.Component == nil || !pod.Component.Role.IsAgent():
		case pod.Ready().IsFalse():
			downAgents = append(downAgents, pod.Component.Role)
		default:
			upAgents = append(upAgents, pod.Component.Role)
		}
	}
	switch ready := node.Ready(); {
	case st.lacksPodSubnet() && st.Held == cni.Known(0):
		// This outranks the unready node and agent that follow from it.
		st.closed = cni.LimitNoPodSubnet
	case ready.Type != "" && !ready.IsTrue(), node.NetworkUnavailable().IsTrue():
		st.closed = LimitNotReady
	case node.Unschedulable || node.IsDeleting():
		st.closed = LimitCordoned
	case slices.ContainsFunc(downAgents, func(role snapshot.Role) bool { return !slices.Contains(upAgents, role) }):
		st.closed = LimitAgentDown
	}
	return st
}

func (m *Model) sandboxFails(st *site, pod *snapshot.Pod) bool {
	const recent = 10 * time.Minute
	// A first failure is ordinary while a node fetches more addresses, but a node with a range of its own fetches none.
	mayBeWarmingUp := st.LimitedBy != cni.LimitNodeRange && m.snapshot.Age(pod.Created) < cni.PodStartUp
	return !mayBeWarmingUp && slices.ContainsFunc(m.snapshot.EventsAbout(pod.Ref), func(event *snapshot.Event) bool {
		return event.Reason == "FailedCreatePodSandBox" && m.snapshot.Age(event.Last) < recent
	})
}

// hasAddressResource reports that the scheduler books addresses, so that the allocator's count already has them.
func hasAddressResource(resources snapshot.Resources) bool {
	for name := range resources {
		if name != corev1.ResourcePods && name != corev1.ResourceEphemeralStorage && cni.IsAddressResource(name) {
			return true
		}
	}
	return false
}

func (st *site) lacksPodSubnet() bool {
	return st.Step > 0 && len(st.Pools) == 0 && !st.PoolsUnknown && (st.ENI == nil || len(st.ENI.NewSubnets) == 0)
}

// demand is the addresses that the node's pods have or wait for.
func (st *site) demand() int { return st.InUse.Value + st.waiting }

func (st *site) usesPrefixes() bool { return st.ENI != nil && st.ENI.Config.Prefixes }

// runsAWSNode reports a node on which aws-node's settings decide.
func (st *site) runsAWSNode() bool { return st.ENI != nil && st.ENI.Configured }

// hasShape reports a node under the AWS VPC CNI whose instance type we know.
func (st *site) hasShape() bool { return st.ENI != nil && eni.Slots(st.ENI.Shape) > 0 }

// poolsOf returns the pools that hold the node's pod addresses, or would give it more.
func (m *Model) poolsOf(st *site) []string {
	ids := slices.Clone(st.Pools)
	if st.NewNode.Pool != "" {
		ids = append(ids, st.NewNode.Pool)
	}
	if st.ENI != nil {
		ids = append(ids, st.ENI.NewSubnets...)
	}
	if st.Step > 0 {
		for _, attached := range m.snapshot.InterfacesOf(st.node) {
			if len(attached.Secondaries)+len(attached.Prefixes) > 0 {
				ids = append(ids, attached.Subnet)
			}
		}
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return m.pools[id] == nil })
}

// sitesByPool returns the nodes that use each pool for pods.
func (m *Model) sitesByPool() map[string][]*site {
	users := map[string][]*site{}
	for _, st := range m.sites {
		for _, id := range m.poolsOf(st) {
			users[id] = append(users[id], st)
		}
	}
	return users
}

// sitesByHome returns the nodes that have their own address in each subnet.
func (m *Model) sitesByHome() map[string][]*site {
	residents := map[string][]*site{}
	for _, st := range m.sites {
		if m.pools[st.home] != nil {
			residents[st.home] = append(residents[st.home], st)
		}
	}
	return residents
}

func (m *Model) where(keep func(*snapshot.Node) bool) []*site {
	var sites []*site
	for _, st := range m.sites {
		if keep(st.node) {
			sites = append(sites, st)
		}
	}
	return sites
}

// inZone returns a zone's nodes, or all of them for "".
func (m *Model) inZone(zone string) []*site {
	return m.where(func(node *snapshot.Node) bool { return zone == "" || node.Zone() == zone })
}

func groupBy(sites []*site, key func(*snapshot.Node) string) map[string][]*site {
	groups := map[string][]*site{}
	for _, st := range sites {
		groups[key(st.node)] = append(groups[key(st.node)], st)
	}
	return groups
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
