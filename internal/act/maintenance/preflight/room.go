package preflight

import (
	"slices"

	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/packing"
	"github.com/podberth/podberth/internal/snapshot"
)

func (c *checker) checkRoom() {
	if !packing.SeesRoom(c.Snapshot) {
		c.warn(result.Unchecked, nil, "podberth cannot check for other replicas, or for room on other nodes",
			"ask for permission to list all nodes and pods")
		return
	}
	if c.order.Plan.MaxUnavailable == 0 {
		c.checkRoomWithout(c.Draining)
		return
	}
	for group := range slices.Chunk(c.order.Nodes, int(c.order.Plan.MaxUnavailable)) {
		c.checkRoomWithout(c.drainedWith(group[0].Name))
	}
}

// checkRoomWithout looks for room for the pods of some nodes that are out of service together.
func (c *checker) checkRoomWithout(nodes map[string]bool) {
	pods := slices.DeleteFunc(slices.Clone(c.Pods.Leaving), func(p *plan.Pod) bool { return !nodes[p.Node] })
	room := plan.ForecastRoom(c.Snapshot, pods, nil, func(node string) bool { return nodes[node] })
	if room.IsUnproven {
		c.warn(result.Unchecked, nil,
			"the other nodes have room, but podberth cannot tell whether they have free IP addresses",
			"see what is missing: podberth capacity"+c.ConnectionFlags)
	}
	stranded := map[*snapshot.Budget]int{}
	for pod := range room.Unplaced {
		for _, budget := range c.Facts.BudgetsOf(c.Snapshot.Pod(pod.Key)) {
			if pod.IsReady() {
				stranded[budget]++
			}
		}
	}
	closes := func(b *snapshot.Budget) bool {
		return !c.flags.DisableEviction && stranded[b] > max(b.DisruptionsAllowed, 1)
	}
	for _, p := range pods {
		if lacks, isUnplaced := room.Unplaced[p.Pod]; isUnplaced {
			// Without a budget or a surge the drain ends all the same, and the replacement waits.
			isNeeded := slices.Contains(c.surging, p) ||
				slices.ContainsFunc(c.Facts.BudgetsOf(c.Snapshot.Pod(p.Key)), closes)
			c.addUnplaced(p, lacks, isNeeded, room.Model)
		}
	}
}

func (c *checker) addUnplaced(p *plan.Pod, lacks packing.Lack, isNeeded bool, model *capacity.Model) {
	summary, home := "a replacement pod would have "+lacks.String(), c.Snapshot.Node(p.Node)
	lacksAddress, mayGetNode := lacks == packing.LacksAddress, c.flags.WaitForCapacity
	if plan.HasAutoscaler(c.Snapshot, home) {
		isLike := func(n *snapshot.Node) bool { return n.Pool() == home.Pool() && n.Zone() == home.Zone() }
		switch fit := model.NodesThatFit(isLike); {
		case fit.Holds(1) == capacity.No && fit.LimitedBy == capacity.LimitNodePool:
			summary += ", and its node pool has reached its limits"
		case fit.Holds(1) == capacity.No:
			summary, lacksAddress = summary+", and a new node from the autoscaler would get no IP addresses", true
		case fit.Holds(1) == capacity.Yes:
			summary, mayGetNode = summary+"; the autoscaler should add a node, which would get IP addresses", true
		default:
			summary += "; podberth cannot tell whether a new node from the autoscaler would get IP addresses"
			mayGetNode = true
		}
	}
	severity := result.Warns
	if isNeeded && !mayGetNode {
		severity = result.Blocks
	}
	switch {
	case lacksAddress:
		c.add(result.NoAddresses, severity, p, summary,
			"free or add IP addresses first, and see where they run out: podberth capacity"+c.ConnectionFlags)
	case c.flags.WaitForCapacity:
		c.add(result.NoRoom, severity, p, summary, "add a node: the drain waits for it")
	default:
		c.add(result.NoRoom, severity, p, summary,
			"add a node first, or pass --wait-for-capacity to make the drain wait for one")
	}
}
