package capacity

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
	"k8s.io/apimachinery/pkg/util/sets"
)

// This file says where a node pool's next nodes start, which may not be where today's did.

// Narrow limits every answer to one node pool.
func (m *Model) Narrow(nodePool string) error {
	names := sets.KeySet(groupBy(m.nodes, (*snapshot.Node).Pool)).Union(sets.KeySet(m.autoscaled))
	for _, pool := range m.snapshot.Cloud.NodePools {
		names.Insert(pool.Name)
	}
	switch names.Delete(""); {
	case nodePool == "" || names.Has(nodePool):
		m.nodePool = nodePool
		return nil
	case len(names) == 0:
		return fmt.Errorf("node pool %q was not found: no node has a node pool label", nodePool)
	}
	return fmt.Errorf("node pool %q was not found: pass one of %s", nodePool, text.List(sets.List(names), 12))
}

func (m *Model) addStarts() {
	m.autoscaled, m.starts = m.network.Autoscaler.Pools(m.snapshot), map[string][]*countedNode{}
	for name, nodes := range groupBy(m.nodes, (*snapshot.Node).Pool) {
		subnets, isKnown := m.subnetsOfPool(name)
		if !isKnown || m.network.For(nodes[0].node) == nil {
			continue
		}
		starts := []*countedNode{}
		for _, subnet := range subnets {
			starts = append(starts, m.startIn(subnet, nodes))
		}
		slices.SortStableFunc(starts, func(a, b *countedNode) int {
			return m.pools[b.home].Free.Value - m.pools[a.home].Free.Value
		})
		if m.starts[name] = starts; m.autoscaled[name] != nil {
			m.starts[name] = m.chosenByFreeCount(starts)
		}
	}
	for _, claim := range m.network.Autoscaler.Claims(m.snapshot) {
		plans := m.plansWhere(func(node *snapshot.Node) bool {
			return node.Pool() == claim.Pool && (claim.Zone == "" || node.Zone() == claim.Zone)
		}, "")
		for i := range plans {
			plans[i].quota = cni.Number{} // The pool's use has it already.
		}
		if len(plans) > 0 {
			first := len(m.coming) % len(plans)
			m.coming = append(m.coming, slices.Concat(plans[first:], plans[:first]))
		}
	}
}

// subnetsOfPool returns the zonal subnets in which a pool's nodes may start, and whether they were all read.
func (m *Model) subnetsOfPool(name string) (subnets []*snapshot.Subnet, isKnown bool) {
	if pool := m.autoscaled[name]; pool != nil {
		subnets, isKnown = pool.Subnets, pool.SubnetsKnown
	} else if pool := m.snapshot.NodePool(name); pool != nil && !m.cloud.Subnets.Regional {
		subnets, isKnown = cloud.Convert(pool.Subnets, m.snapshot.Subnet), len(pool.Subnets) > 0
	}
	return subnets, isKnown && !slices.ContainsFunc(subnets, func(s *snapshot.Subnet) bool {
		return s == nil || m.pools[s.ID] == nil
	})
}

// startIn describes a new node in a subnet, like the commonest of a pool's nodes in that zone, or else in any.
func (m *Model) startIn(subnet *snapshot.Subnet, nodes []*countedNode) *countedNode {
	if near := groupBy(nodes, (*snapshot.Node).Zone)[subnet.Zone]; near != nil {
		nodes = near
	}
	like := commonestType(nodes)
	node := *like[0].node
	node.PlannedSubnet, node.InternalIPs, node.ProviderID = subnet.ID, nil, node.ProviderID+"-planned"
	if node.Zone() != subnet.Zone {
		node.Labels = m.labelsIn(subnet.Zone, like[0].node)
	}
	start := &countedNode{
		node: &node, Count: m.network.For(like[0].node).Count(&node), home: subnet.ID, hostNetwork: like[0].hostNetwork,
	}
	start.InUse.Value = meanDemand(like)
	if pool := m.autoscaled[node.Pool()]; pool != nil {
		start.ownMaxPods = pool.MaxPods
	}
	return start
}

// labelsIn returns the labels that a node would have in another zone. A label that names the zone in some other way
// follows a node that is there, and is otherwise left out.
func (m *Model) labelsIn(zone string, like *snapshot.Node) snapshot.Labels {
	labels, there := maps.Clone(like.Labels), m.where(func(node *snapshot.Node) bool { return node.Zone() == zone })
	for key, value := range labels {
		switch {
		case value != "" && value == like.Zone():
			labels[key] = zone
		case strings.Contains(key, "zone") && len(there) > 0:
			labels[key] = there[0].node.Labels[key]
		case strings.Contains(key, "zone"):
			delete(labels, key)
		}
	}
	return labels
}

// chosenByFreeCount keeps the starts that the autoscaler reaches. In each zone it takes the subnet with the most
// free addresses, also when no node can get addresses there, so it never comes to the subnets behind such a one.
func (m *Model) chosenByFreeCount(roomiestFirst []*countedNode) []*countedNode {
	isStuck := map[string]bool{}
	return slices.DeleteFunc(roomiestFirst, func(start *countedNode) bool {
		zone, plan := start.node.Zone(), m.planLike(start, start.node.InstanceType(), start.demand())
		wasStuck := isStuck[zone]
		plan.quota = cni.Number{}
		_, limit := m.simulate(true).launch(plan)
		isStuck[zone] = wasStuck || limit != ""
		return wasStuck
	})
}

// plansWhere describes the new nodes that pass a test, also in a zone where their pool has no node yet.
func (m *Model) plansWhere(keep func(*snapshot.Node) bool, instanceType string) []nodePlan {
	models := slices.DeleteFunc(m.where(keep), func(n *countedNode) bool { return m.starts[n.node.Pool()] != nil })
	for _, name := range slices.Sorted(maps.Keys(m.starts)) {
		for _, start := range m.starts[name] {
			if keep(start.node) {
				models = append(models, start)
			}
		}
	}
	return m.plansLike(models, instanceType)
}

// plans describes new nodes like some existing ones, in their zones.
func (m *Model) plans(nodes []*countedNode) []nodePlan {
	if len(m.starts) == 0 {
		return m.plansLike(nodes, "")
	}
	given, places := sets.New[*snapshot.Node](), sets.New[[2]string]()
	for _, n := range nodes {
		given.Insert(n.node)
		places.Insert([2]string{n.node.Pool(), n.node.Zone()})
	}
	return m.plansWhere(func(node *snapshot.Node) bool {
		return given.Has(node) || node.PlannedSubnet != "" && places.Has([2]string{node.Pool(), node.Zone()})
	}, "")
}

// successor returns what stands for a node's replacement: the first start of its pool in its zone, or else itself.
func (m *Model) successor(n *countedNode) *countedNode {
	for _, start := range m.starts[n.node.Pool()] {
		if start.node.Zone() == n.node.Zone() && (m.autoscaled[n.node.Pool()] != nil || start.home == n.home) {
			return start
		}
	}
	return n
}

// launchComing adds the nodes that are on their way, as far as they fit.
func (sim *simulation) launchComing() {
	for _, plans := range sim.model.coming {
		sim.launchOne(plans)
	}
}

// keepOutSteps returns the steps that keep an autoscaler from starting nodes in zones that have no addresses.
func (m *Model) keepOutSteps(zones ...string) (steps []finding.Step) {
	for _, name := range slices.Sorted(maps.Keys(m.autoscaled)) {
		if m.nodePool != "" && m.nodePool != name {
			continue
		}
		var roomy, full []string
		isMember := func(node *snapshot.Node) bool { return node.Pool() == name }
		for zone, plans := range plansByZone(m.plansWhere(isMember, "")) {
			if slices.Contains(zones, zone) {
				full = append(full, zone)
			} else if m.copiesThatFit(plans).Most > 0 {
				roomy = append(roomy, zone)
			}
		}
		slices.Sort(full)
		if len(roomy) > 0 && m.usesCloudSubnets() {
			steps = append(steps, cloud.Convert(full, m.autoscaled[name].KeepOut)...)
		}
	}
	return steps
}

// fullZones returns the zones in which an autoscaler's next node would get no addresses.
func (m *Model) fullZones(zone string) (full []string) {
	isAsked := m.isAsked(zone)
	byZone := plansByZone(m.plansWhere(func(node *snapshot.Node) bool {
		return isAsked(node) && m.autoscaled[node.Pool()] != nil
	}, ""))
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		if fit := m.copiesThatFit(byZone[zone]); fit.Most == 0 && isShared(fit.LimitedBy) && m.usesCloudSubnets() {
			full = append(full, zone)
		}
	}
	return full
}

func plansByZone(plans []nodePlan) map[string][]nodePlan {
	byZone := map[string][]nodePlan{}
	for _, plan := range plans {
		byZone[plan.like.node.Zone()] = append(byZone[plan.like.node.Zone()], plan)
	}
	return byZone
}

// autoscalerGap asks for the objects that say where an autoscaler starts nodes, if some node's are missing.
func (m *Model) autoscalerGap() (gap snapshot.Gap) {
	for _, n := range m.inZone("") {
		if name := m.network.Autoscaler.PoolOf(n.node); name != "" && n.InCloudSubnets && m.starts[name] == nil {
			return snapshot.Gap{
				Kind:    cloud.KindAutoscaledPool,
				Remedy:  "Run this command, and pass the file with -f together with the saved subnets.",
				Command: m.network.Autoscaler.Save(n.node),
				Summary: "The subnets of NodePool " + name +
					" are not known, so this assumes that new nodes start in the same subnets as the current ones.",
			}
		}
	}
	return gap
}

func (m *Model) subnetsOfStarts() sets.Set[string] {
	subnets := sets.New[string]()
	for name, starts := range m.starts {
		if m.nodePool == "" || m.nodePool == name {
			subnets.Insert(cloud.Convert(starts, func(start *countedNode) string { return start.home })...)
		}
	}
	return subnets
}

// idlePools names the autoscaled pools that have no node to copy, and might get a pod past a limit. A pool is no help
// against a shortage of addresses if it draws on the same ones as a pool with nodes.
func (m *Model) idlePools(pod *snapshot.Pod, limit cni.Limit) (names []string) {
	type pool struct {
		name, supply string
		isTainted    bool
	}
	var pools []pool
	for _, p := range m.snapshot.Cloud.NodePools {
		if p.MaxNodes > 0 || len(m.where(func(node *snapshot.Node) bool { return node.Pool() == p.Name })) > 0 {
			pools = append(pools, pool{p.Name, fmt.Sprint(p.Subnets, p.PodSubnet, p.PodRange), p.IsTainted})
		}
	}
	for name, p := range m.autoscaled {
		pools = append(pools, pool{name, p.Supply, p.IsTainted})
	}
	members := groupBy(m.nodes, (*snapshot.Node).Pool)
	for _, p := range pools {
		isSame := isShared(limit) && slices.ContainsFunc(pools, func(other pool) bool {
			return members[other.name] != nil && other.supply == p.supply
		})
		isAsked := m.nodePool == "" || m.nodePool == p.name
		if members[p.name] == nil && isAsked && !isSame && (!p.isTainted || len(pod.Placement.Tolerations) > 0) {
			names = append(names, p.name)
		}
	}
	slices.Sort(names)
	return names
}
