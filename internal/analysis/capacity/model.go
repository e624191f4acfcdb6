// Package capacity says how many more pods and nodes can get addresses, and what stops them.
// It counts addresses. Only Scale counts CPU and memory too.
//
// Every answer comes from filling a copy of the cluster's pools the way the allocators would. That is done
// twice: the worst case takes what the evidence does not show as nothing, and the best case as unlimited.
// A number is known when both agree.
package capacity

import (
	"cmp"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/analysis/disruption"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// The limits that are not an allocator's.
const (
	LimitCordoned  cni.Limit = "cordoned"
	LimitNotReady  cni.Limit = "node-not-ready"
	LimitAgentDown cni.Limit = "cni-agent-down"
	LimitNoNodes   cni.Limit = "no-nodes"
	LimitUnknown   cni.Limit = "unknown"
	// LimitNodePool is a node pool's own ceiling, and LimitPlacement a pod's demands, which no node meets.
	LimitNodePool  cni.Limit = "node-pool-limit"
	LimitPlacement cni.Limit = "placement"
)

// Model is a cluster's address supply and demand. It is not safe for concurrent use.
type Model struct {
	snapshot *snapshot.Snapshot
	network  *cni.Network
	// advice is how the cluster gets a further range, and adviser the CNI that gave it, or nil.
	advice  cni.RangeAdvice
	adviser cni.Allocator
	// cloud is the one whose subnets the pods use, which a CNI may know although no node names it.
	cloud  *cloud.Provider
	nodes  []*countedNode
	byName map[string]*countedNode
	// pools are the allocators' pools and the cloud's other subnets, by ID.
	pools map[string]*cni.Pool
	// borrowable are the unbooked addresses of each pool whose nodes borrow from each other's blocks.
	borrowable map[string]int
	// nodePool, if set, narrows every answer.
	nodePool   string
	autoscaled map[string]*cloud.AutoscaledPool
	// starts describe a new node in each subnet of the node pools whose subnets are known, by the pool's name.
	starts map[string][]*countedNode
	// coming are the nodes that an autoscaler has asked for already, each with the places where it may start.
	coming          [][]nodePlan
	downControllers map[cni.Allocator]snapshot.Role
}

// countedNode is one node as the evidence shows it.
type countedNode struct {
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
	// retuned means that Count has the settings of a what-if.
	retuned bool
	// ownMaxPods, if set, is the node pool's, whatever the instance type.
	ownMaxPods int
}

// New counts a cluster's addresses.
func New(network *cni.Network) *Model {
	s := network.Snapshot
	m := &Model{snapshot: s, network: network, byName: map[string]*countedNode{}, pools: map[string]*cni.Pool{}}
	for _, pool := range network.Pools() {
		m.pools[pool.ID] = pool
	}
	m.cloud, m.downControllers = network.Clouds.Of(s), findDownControllers(network)
	subnets := cni.NewSubnets(s, m.cloud)
	for _, subnet := range s.Cloud.Subnets {
		if m.pools[subnet.ID] == nil && subnet.CIDR.IsValid() {
			m.pools[subnet.ID] = subnets.Pool(subnet.ID)
		}
	}
	for _, node := range s.Nodes {
		if !node.IsVirtual() {
			n := m.countNode(node)
			if home := subnets.Home(node); home != nil {
				n.home = home.ID
			}
			m.byName[node.Name], m.nodes = n, append(m.nodes, n)
		}
	}
	if slices.ContainsFunc(m.nodes, func(n *countedNode) bool { return n.Borrows }) {
		m.countBorrowable()
	}
	m.advice, m.adviser = m.chooseAdvice()
	m.cloud = cmp.Or(m.advice.Cloud, m.cloud)
	m.addStarts()
	return m
}

func (m *Model) countBorrowable() {
	m.borrowable = map[string]int{}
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
		m.borrowable[id] = max(0, unbooked)
	}
}

func (m *Model) countNode(node *snapshot.Node) *countedNode {
	n := &countedNode{node: node, Count: m.network.Count(node)}
	var upAgents, downAgents []snapshot.Role
	for _, pod := range m.snapshot.PodsOn(node.Name) {
		if pod.IsTerminal() {
			continue
		}
		n.pods++
		switch {
		case pod.HostNetwork:
			n.hostNetwork++
		case !pod.HoldsAddress() && !pod.IsDeleting() && (node.IsWindows() || !hasAddressResource(pod.Requests)):
			n.waiting++
			n.failing = n.failing || m.sandboxFails(n, pod)
		}
		switch {
		case !m.network.Plugins.IsAgent(pod.Component):
		case pod.Ready().IsFalse():
			downAgents = append(downAgents, pod.Component.Role)
		default:
			upAgents = append(upAgents, pod.Component.Role)
		}
	}
	n.pods = max(n.pods, int(node.Allocated[corev1.ResourcePods]))
	switch {
	case n.LacksPodSubnet() && n.Held == cni.Known(0):
		// This outranks the unready node and agent that follow from it.
		n.closed = cni.LimitNoPodSubnet
	case disruption.IsDown(node), node.NetworkUnavailable().IsTrue():
		n.closed = LimitNotReady
	case node.Unschedulable || node.IsDeleting() || disruption.HasAddressTaint(node):
		n.closed = LimitCordoned
	case slices.ContainsFunc(downAgents, func(role snapshot.Role) bool { return !slices.Contains(upAgents, role) }):
		n.closed = LimitAgentDown
	}
	return n
}

func (m *Model) sandboxFails(n *countedNode, pod *snapshot.Pod) bool {
	const recent = 10 * time.Minute
	// A first failure is ordinary while a node fetches more addresses, but a node with a range of its own fetches none.
	mayBeWarmingUp := n.LimitedBy != cni.LimitNodeRange && m.snapshot.Age(pod.Created) < cni.PodStartUp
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

// demand is the addresses that the node's pods have or wait for.
func (n *countedNode) demand() int { return n.InUse.Value + n.waiting }

// poolsOf returns the pools that hold the node's pod addresses, or would give it more.
func (m *Model) poolsOf(n *countedNode) []string {
	ids := slices.Clone(n.Pools)
	if n.NewNode.Pool != "" {
		ids = append(ids, n.NewNode.Pool)
	}
	if n.ENIs != nil {
		ids = append(ids, n.ENIs.Subnets...)
	}
	if n.Step > 0 {
		ids = cni.AppendSubnetsInUse(ids, m.snapshot, n.node)
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return m.pools[id] == nil })
}

// nodesByPool returns the nodes that use each pool for pods.
func (m *Model) nodesByPool() map[string][]*countedNode {
	users := map[string][]*countedNode{}
	for _, n := range m.nodes {
		for _, id := range m.poolsOf(n) {
			users[id] = append(users[id], n)
		}
	}
	return users
}

// nodesByHome returns the nodes that have their own address in each subnet.
func (m *Model) nodesByHome() map[string][]*countedNode {
	residents := map[string][]*countedNode{}
	for _, n := range m.nodes {
		if m.pools[n.home] != nil {
			residents[n.home] = append(residents[n.home], n)
		}
	}
	return residents
}

func (m *Model) where(keep func(*snapshot.Node) bool) []*countedNode {
	var nodes []*countedNode
	for _, n := range m.nodes {
		if keep(n.node) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// inZone returns a zone's nodes, or all of them for "".
func (m *Model) inZone(zone string) []*countedNode {
	return m.where(m.isAsked(zone))
}

// isAsked returns a test of whether a node is in a zone, or any for "", and in the node pool that was asked about.
func (m *Model) isAsked(zone string) func(*snapshot.Node) bool {
	return func(node *snapshot.Node) bool {
		return (zone == "" || node.Zone() == zone) && (m.nodePool == "" || node.Pool() == m.nodePool)
	}
}

// servedBy returns those of a zone's nodes that one allocator serves.
func (m *Model) servedBy(allocator cni.Allocator, zone string) []*snapshot.Node {
	var nodes []*snapshot.Node
	for _, n := range m.inZone(zone) {
		if m.network.For(n.node) == allocator {
			nodes = append(nodes, n.node)
		}
	}
	return nodes
}

func groupBy(nodes []*countedNode, key func(*snapshot.Node) string) map[string][]*countedNode {
	groups := map[string][]*countedNode{}
	for _, n := range nodes {
		groups[key(n.node)] = append(groups[key(n.node)], n)
	}
	return groups
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
