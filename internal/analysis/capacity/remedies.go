package capacity

import (
	"cmp"
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
	"k8s.io/apimachinery/pkg/util/sets"
)

// stepsPast returns the steps for a change that does not fit. Where the nodes could not hold the pods anyway, more
// addresses alone are no help.
func (m *Model) stepsPast(v *Verdict, change Change, before *Model, plans []nodePlan) []finding.Step {
	if isShared(v.LimitedBy) && change.Pods > 0 {
		sim := m.simulate(true)
		sim.hasEndlessPools = true
		if best := sim.try(change, before, plans); best.pods < change.Pods && best.nodes == change.Nodes {
			v.notef("Even with more IP addresses, the nodes have room for only %d of the pods, limited by %s.",
				best.pods, Describe(best.limit))
			return m.remedies(best.limit, change.Zone)
		}
	}
	return m.remedies(v.LimitedBy, cmp.Or(change.Zone, m.tightestZone()))
}

// avoid records that a yes holds only if new nodes stay out of some zones.
func (m *Model) avoid(v *Verdict, zones []string) {
	v.Avoid, v.Steps = zones, append(v.Steps, m.keepOutSteps(zones...)...)
	if m.advice.Steps != nil {
		v.Steps = append(v.Steps, cloud.Convert(zones, cni.FindRange)...)
	}
}

// remedies returns the next steps against a limit, the cheapest first.
func (m *Model) remedies(limit cni.Limit, zone string) []finding.Step {
	steps := m.poolRemedies(limit, zone)
	switch {
	case limit == LimitNodePool:
		for _, name := range slices.Sorted(maps.Keys(groupBy(m.inZone(""), (*snapshot.Node).Pool))) {
			if pool := m.autoscaled[name]; pool != nil {
				steps = append(steps, pool.RaiseLimits...)
			}
		}
	case limit == cni.LimitSubnetAddresses && m.advice.Cloud == nil && len(steps) > 0:
		return steps // The nodes' own subnet is full, which no pod range cures.
	case isShared(limit) && m.advice.Steps != nil:
		full := m.fullZones(zone)
		others := slices.DeleteFunc(slices.Clone(full), func(other string) bool { return other == zone })
		steps = append(slices.Concat(m.keepOutSteps(full...), cloud.Convert(others, cni.FindRange), steps),
			cni.FindRange(zone))
	case limit == LimitNotReady || limit == LimitAgentDown || isShared(limit) && len(steps) == 0:
		steps = append(steps, finding.Read("Find the cause", "podberth diagnose"))
	case limit != cni.LimitWarmTargets && !isShared(limit):
		steps = append(steps, finding.Read("Check whether a new node would get IP addresses",
			cni.CapacityCommand(" --add-nodes 1", zone)))
	}
	return steps
}

// poolRemedies returns what would give more room to the pools that the nodes in question draw on.
func (m *Model) poolRemedies(limit cni.Limit, zone string) (steps []finding.Step) {
	forPods, forNodes := sets.New[string](), sets.New[string]()
	for _, n := range m.inZone(zone) {
		forPods.Insert(m.poolsOf(n)...)
		forNodes.Insert(n.home)
	}
	for _, id := range sets.List(forPods) {
		switch pool := m.pools[id]; {
		case limit == cni.LimitSubnetBlocks && pool.Map != nil && pool.Map.Known &&
			pool.Free.Value/blocks.Size > pool.FreeBlocks.Value:
			steps = append(steps, finding.Read("See which nodes to replace to free /28 blocks",
				text.Command("podberth defrag --subnet %s", id)))
		case limit == cni.LimitClusterRange && pool.Widen.Command != "" && !slices.Contains(steps, pool.Widen):
			steps = append(steps, pool.Widen)
		}
	}
	homes := sets.List(forNodes.Difference(forPods).Delete(""))
	if more := m.cloud.Commands.MoreNodeAddresses; more != nil && limit == cni.LimitSubnetAddresses &&
		m.advice.Cloud == nil && len(homes) > 0 {
		fullest := slices.MinFunc(homes, func(a, b string) int { return m.pools[a].Free.Value - m.pools[b].Free.Value })
		steps = append(steps, more(m.snapshot, m.snapshot.Subnet(fullest)))
	}
	return steps
}
