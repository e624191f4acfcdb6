package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Upgrade says whether the nodes that an upgrade of the node pool adds would get addresses. Narrow the model first.
func (m *Model) Upgrade() *Verdict {
	v := &Verdict{Question: "upgrade node pool " + m.nodePool, Answer: Unknown}
	nodes := cloud.Convert(m.inZone(""), func(n *countedNode) *snapshot.Node { return n.node })
	if len(nodes) == 0 {
		// A pasted table lists every node, but not their labels.
		showsPools := m.snapshot.AnyNode(func(node *snapshot.Node) bool { return node.Pool() != "" })
		if v.Reason = "None of its nodes was read."; showsPools && m.snapshot.Coverage.Covers(snapshot.KindNode, "") {
			v.Answer, v.Reason = Yes, "It has no nodes to replace."
		}
		return v
	}
	surge, plans := m.surgeOf(nodes)
	widest := surge
	widest.Nodes = max(surge.Nodes, surge.AtMost)
	worst, best := m.simulate(false).surge(widest, plans), m.simulate(true).surge(surge, plans)
	v.NewNodes = &surge.Nodes
	v.notef("%s.", surge.Rule)
	if surge.InEveryZone {
		v.Zones = best.zones
	}
	if unread := surge.Unread; unread.Summary != "" {
		v.notef("%s", unread.Summary)
		v.Steps = append(v.Steps, finding.Read("Save the missing evidence, and pass the file with -f", unread.Command))
	}
	extra := text.Count(surge.Nodes, "extra node")
	switch {
	case surge.Nodes == 0:
		v.Answer, v.Reason = Yes,
			"The upgrade adds no extra node. Each new node reuses the IP addresses of the node that it replaces."
	case best.limit != "" && best.limit != LimitUnknown:
		m.refuseUpgrade(v, surge, best)
	case worst.limit != "":
		v.Reason = "The upgrade adds " + extra +
			". That fits within the known limits, but some limits are missing from the evidence."
	case surge.MayBeAny || slices.ContainsFunc(plans, m.lacksOwnSubnet):
		v.Reason = "The pods of " + extra +
			" would get IP addresses, but the pool's settings or its subnet were not read."
	default:
		v.Answer = Yes
		v.Reason = "The upgrade adds " + extra + ". " + describeFit(m.NodesThatFit(m.isAsked("")), "more node")
	}
	m.noteLoads(v, plans, "")
	return v
}

// lacksOwnSubnet reports a node in a cloud that can be read, whose own subnet was not.
func (m *Model) lacksOwnSubnet(plan nodePlan) bool { return plan.Subnet == "" && isReadable(m.cloud) }

// surgeOf returns the extra nodes of an upgrade, and where they may start.
func (m *Model) surgeOf(nodes []*snapshot.Node) (cloud.Surge, []nodePlan) {
	plans := m.plansWhere(m.isAsked(""), "")
	if autoscaler := m.network.Autoscaler; autoscaler.PoolOf(nodes[0]) != "" {
		if near := m.plans(m.inZone("")); len(near) > 0 {
			plans = near
		}
		for i := range plans {
			plans[i].quota.Known = plans[i].quota == cni.Known(0) // One node at a time needs room for only one.
		}
		return cloud.Surge{
			Nodes: max(1, len(plansByZone(plans))), InEveryZone: true,
			Rule: autoscaler.Title + " starts a replacement before it removes a node, " +
				"so this assumes one extra node in each zone",
		}, plans
	}
	// The labels name the platform also where the nodes name no cloud.
	for _, provider := range m.network.Clouds {
		if provider.Upgrade == nil {
			continue
		}
		if surge, isManaged := provider.Upgrade(m.snapshot, nodes); isManaged {
			return surge, plans
		}
	}
	const rule = "podberth does not know how this pool is upgraded, so it assumes one extra node at a time"
	return cloud.Surge{Nodes: 1, Rule: rule}, plans
}

// surged is how an upgrade's extra nodes went in one simulation.
type surged struct {
	zones []ZoneShare
	limit cni.Limit
}

func (sim *simulation) surge(surge cloud.Surge, plans []nodePlan) (result surged) {
	byZone := map[string][]nodePlan{"": plans}
	if surge.InEveryZone {
		byZone = plansByZone(plans)
	}
	if len(plans) == 0 {
		return surged{limit: cni.LimitNoPodSubnet}
	}
	sim.launchComing()
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		// Which zones get the remainder is not known, so each must have room for it.
		share := ZoneShare{Zone: zone, NewNodes: ceilDiv(surge.Nodes, len(byZone))}
		for range share.NewNodes {
			if limit := sim.launchOne(byZone[zone]); limit != "" {
				share.NodesShort, result.limit = share.NodesShort+1, limit
			}
		}
		result.zones = append(result.zones, share)
	}
	return result
}

// launchOne adds a node in the first place that takes it.
func (sim *simulation) launchOne(plans []nodePlan) (limit cni.Limit) {
	for _, plan := range plans {
		if _, limit = sim.launch(plan); limit == "" {
			break
		}
	}
	return limit
}

func (m *Model) refuseUpgrade(v *Verdict, surge cloud.Surge, best surged) {
	var short []string
	zone, fewest := "", surge.Nodes
	for _, share := range best.zones {
		if got := share.NewNodes - share.NodesShort; share.NodesShort > 0 {
			short = append(short, fmt.Sprintf("%d of the %s%s", got, text.Count(share.NewNodes, "extra node"),
				within(share.Zone)))
			zone, fewest = cmp.Or(zone, share.Zone), min(fewest, got)
		}
	}
	v.Answer, v.LimitedBy = No, best.limit
	if v.Reason = "There is no subnet for the pool's new nodes."; len(short) > 0 {
		v.Reason = fmt.Sprintf("There are IP addresses for %s, limited by %s.", text.List(short, 4),
			Describe(best.limit))
	}
	steps := m.remedies(best.limit, zone)
	if surge.Lower != nil && len(short) > 0 {
		// An upgrade with no extra node disrupts pods, so more addresses come before that.
		if step, helps := surge.Lower(fewest * len(best.zones)); helps && step.Disrupts == finding.Nothing {
			steps = slices.Insert(steps, 0, step)
		} else if helps {
			steps = append(steps, step)
		}
	}
	v.Steps = append(steps, v.Steps...)
}
