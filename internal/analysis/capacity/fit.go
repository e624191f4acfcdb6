package capacity

import (
	"cmp"
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// Answer is the reply to a question that the evidence may not settle.
type Answer string

// The answers.
const (
	Yes     Answer = "yes"
	No      Answer = "no"
	Unknown Answer = "unknown"
)

// unbounded is a count so large that it can only have come from unlimited.
const unbounded = unlimited >> 10

// Fit is how many more pods or nodes can get addresses: between Least and Most, which differ where evidence is missing.
type Fit struct {
	Least, Most int
	// LimitedBy is the limit that binds first.
	LimitedBy cni.Limit
}

// Number returns the count, if the evidence settles it.
func (f Fit) Number() cni.Number {
	if f.Least != f.Most {
		return cni.Number{}
	}
	return f.AtMost()
}

// AtMost returns the ceiling that the known limits set.
func (f Fit) AtMost() cni.Number {
	if f.Most >= unbounded {
		return cni.Number{}
	}
	return cni.Known(f.Most)
}

// Holds says whether n more fit.
func (f Fit) Holds(n int) Answer {
	switch {
	case n <= f.Least:
		return Yes
	case n > f.Most && f.AtMost().Known:
		return No
	}
	return Unknown
}

// measure runs a count in the worst and in the best simulation.
func (m *Model) measure(count func(*simulation) (int, cni.Limit)) Fit {
	least, _ := count(m.simulate(false))
	most, limit := count(m.simulate(true))
	if least >= most && most < unbounded {
		return Fit{Least: most, Most: most, LimitedBy: limit}
	}
	return Fit{Least: min(least, most), Most: most, LimitedBy: LimitUnknown}
}

// PodsThatFit returns how many more pods can get an address on some of the nodes, if nothing else grows.
// Pods that already wait on those nodes go first.
func (m *Model) PodsThatFit(keep func(*snapshot.Node) bool) Fit { return m.podsThatFit(m.where(keep)) }

func (m *Model) podsThatFit(nodes []*countedNode) Fit {
	if len(nodes) == 0 && !m.snapshot.Coverage.Covers(snapshot.KindNode, "") {
		return Fit{Most: unlimited, LimitedBy: LimitUnknown}
	}
	return m.measure(func(sim *simulation) (int, cni.Limit) { return sim.fill(sim.simNodesOf(nodes), unlimited) })
}

func (sim *simulation) simNodesOf(nodes []*countedNode) []*simNode {
	return cloud.Convert(nodes, sim.simNode)
}

// fill places up to most pods. It returns how many, and the limit that binds.
func (sim *simulation) fill(simNodes []*simNode, most int) (int, cni.Limit) {
	placed := 0
	for _, sn := range simNodes {
		sim.add(sn, 0)
	}
	// Warm addresses serve only the node that holds them, so they are used before any pool is.
	for _, sn := range simNodes {
		if sn.closed == "" {
			warm := max(0, min(most-placed, sn.room, sn.held-sn.demand))
			sn.demand, sn.room, placed = sn.demand+warm, sn.room-warm, placed+warm
		}
	}
	// Nodes with the most room go first, since they waste the least of a block or an interface.
	simNodes = slices.Clone(simNodes)
	slices.SortStableFunc(simNodes, func(a, b *simNode) int { return cmp.Compare(b.room, a.room) })
	stops := map[cni.Limit]int{}
	for _, sn := range simNodes {
		added, limit := sim.add(sn, most-placed)
		placed += added
		if stops[limit]++; sn.demand > sn.held {
			stops[limit] += len(simNodes) // A limit that holds pods up now binds before any other.
		}
	}
	return placed, binding(stops)
}

// binding picks among the limits at which nodes stopped: a pool's, if it stops a quarter of them, and otherwise the
// commonest among nodes that take pods.
func binding(stops map[cni.Limit]int) cni.Limit {
	if len(stops) == 0 {
		return LimitNoNodes
	}
	total := 0
	for _, count := range stops {
		total += count
	}
	rank := func(limit cni.Limit) int {
		switch {
		case limit == LimitNodePool: // It stops the pool in every zone.
			return 3
		case isShared(limit) && stops[limit]*4 >= total:
			return 2
		case limit == LimitCordoned || limit == LimitNotReady || limit == LimitAgentDown:
			return 0
		}
		return 1
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(stops)), func(a, b cni.Limit) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(stops[a], stops[b]))
	})
}

// Placer books addresses one pod at a time, for a caller that chooses the nodes itself.
type Placer struct{ worst, best *simulation }

// Placer returns a placer with nothing booked.
func (m *Model) Placer() *Placer { return &Placer{worst: m.simulate(false), best: m.simulate(true)} }

// Place books an address for one more pod on a node, unless the answer is No.
func (p *Placer) Place(node *snapshot.Node) Answer {
	n := p.best.model.byName[node.Name]
	if n == nil {
		return Unknown
	}
	if added, _ := p.best.add(p.best.simNode(n), 1); added == 0 {
		return No
	}
	if added, _ := p.worst.add(p.worst.simNode(n), 1); added == 0 {
		return Unknown
	}
	return Yes
}
