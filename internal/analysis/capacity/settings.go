package capacity

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// maxWarm is more than any node holds.
const maxWarm = 1 << 16

// SettingNames returns the settings of some CNIs that a what-if can change.
func SettingNames(plugins cni.Plugins) (names []string) {
	for _, plugin := range plugins {
		names = slices.Concat(names, plugin.Planning.Switches, plugin.Planning.Numbers)
	}
	return names
}

// ParseSettings reads NAME=VALUE pairs.
func ParseSettings(plugins cni.Plugins, pairs []string) (snapshot.Settings, error) {
	settings := snapshot.Settings{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		if names := SettingNames(plugins); !slices.Contains(names, name) {
			return nil, fmt.Errorf("%q is not a setting that podberth can simulate: pass NAME=VALUE with one of %s",
				name, strings.Join(names, ", "))
		}
		if slices.ContainsFunc(plugins, func(p *cni.Plugin) bool {
			return slices.Contains(p.Planning.Switches, name)
		}) {
			on, err := strconv.ParseBool(value)
			if err != nil {
				return nil, fmt.Errorf("%q is not a valid value for %s: pass true or false", value, name)
			}
			settings[name] = strconv.FormatBool(on)
			continue
		}
		number, err := strconv.Atoi(value)
		if err != nil || number < 0 || number > maxWarm {
			return nil, fmt.Errorf("%q is not a valid value for %s: pass a whole number from 0 to %d", value, name,
				maxWarm)
		}
		settings[name] = strconv.Itoa(number)
	}
	return settings, nil
}

// tunings asks each CNI what its part of a change's settings would do. A setting that none takes is an error.
func (m *Model) tunings(change Change) (tunings []*cni.Tuning, err error) {
	for _, plugin := range m.network.Plugins {
		own, names := maps.Clone(change.Settings), SettingNames(cni.Plugins{plugin})
		maps.DeleteFunc(own, func(name, _ string) bool { return !slices.Contains(names, name) })
		if len(own) == 0 {
			continue
		}
		var tuning *cni.Tuning
		for _, allocator := range m.network.Allocators() {
			if tuner, canTune := allocator.(cni.Tuner); canTune && m.network.PluginOf(allocator) == plugin {
				tuning = tuner.Tune(own, m.servedBy(allocator, change.Zone))
			}
		}
		if tuning == nil {
			return nil, fmt.Errorf("%s is a setting of %s", slices.Sorted(maps.Keys(own))[0], plugin.Planning.Owner)
		}
		tunings = append(tunings, tuning)
	}
	return tunings, nil
}

// withSettings returns the cluster as it is once its agents restart with new settings, and the steps that apply them.
// It adds to the change any setting that the others need, and may answer No at once.
func (m *Model) withSettings(change *Change, v *Verdict) (*Model, []finding.Step, error) {
	tunings, err := m.tunings(*change)
	if err != nil {
		return nil, nil, err
	}
	var apply []finding.Step
	after := m
	change.Settings = snapshot.Settings{}
	for _, tuning := range tunings {
		if len(tuning.Counts) == 0 {
			v.Answer, v.Reason = No,
				fmt.Sprintf("The settings would change nothing: no node%s gets IPv4 addresses from %s.",
					within(change.Zone), tuning.Agent)
			break
		}
		if others := len(m.inZone(change.Zone)) - len(tuning.Counts); others > 0 {
			v.notef("The settings do not apply to %s that %s does not serve.", text.Count(others, "node"), tuning.Agent)
		}
		if v.Notes = append(v.Notes, tuning.Notes...); tuning.Refusal != "" {
			v.Answer, v.LimitedBy, v.Reason = No, tuning.LimitedBy, tuning.Refusal
		}
		maps.Copy(change.Settings, tuning.Settings)
		after, apply = after.tuned(tuning), append(apply, tuning.Apply)
		v.Terraform += tuning.Terraform
	}
	overbooked := slices.DeleteFunc(after.inZone(change.Zone), func(n *countedNode) bool {
		isLower := n.Limit.Known && n.Limit.Value < m.byName[n.node.Name].Limit.Value
		return !isLower || n.Limit.Value+n.hostNetwork >= n.node.MaxPods()
	})
	if len(overbooked) > 0 {
		v.notef("Lower max-pods too: on %s it would be higher than the number of IP addresses.",
			text.Count(len(overbooked), "node"))
	}
	return after, apply, nil
}

// tuned returns a copy of the model with the counts and pools that new settings give.
func (m *Model) tuned(tuning *cni.Tuning) *Model {
	after := *m
	after.nodes, after.byName, after.pools = slices.Clone(m.nodes), maps.Clone(m.byName), maps.Clone(m.pools)
	for _, pool := range tuning.Pools {
		after.pools[pool.ID] = pool
	}
	for i, n := range m.nodes {
		if count, reached := tuning.Counts[n.node.Name]; reached {
			changed := *n
			changed.Count, changed.retuned = count, true
			after.nodes[i], after.byName[n.node.Name] = &changed, &changed
		}
	}
	// The starts have the old settings, so new nodes count where today's are.
	after.starts, after.coming = nil, nil
	return &after
}

// tally is how new settings move addresses between nodes and their pools.
type tally struct {
	prefixes, freeBlocks int
	taken, returned      int
}

func (t tally) describe() string {
	var parts []string
	if t.prefixes > 0 {
		part := fmt.Sprintf("For the current pods, nodes would need %s", text.Count(t.prefixes, "more /28 block"))
		if t.freeBlocks < unbounded {
			part += fmt.Sprintf(", and their subnets would have %d free", t.freeBlocks)
		}
		parts = append(parts, part+".")
	}
	if t.taken > 0 {
		parts = append(parts,
			fmt.Sprintf("Nodes below the target would need %s.", text.Count(t.taken, "more IP address")))
	}
	if t.returned > 0 {
		parts = append(parts,
			fmt.Sprintf("Nodes above the target would release up to %s.", text.Count(t.returned, "IP address")))
	}
	return strings.Join(parts, " ")
}

// retarget moves each node to what it holds under new settings: first those that shrink, then those that grow.
func (sim *simulation) retarget(nodes []*countedNode, before *Model) (result outcome) {
	stops, targets := map[cni.Limit]int{}, make([]int, len(nodes))
	var subnets []string
	for i, n := range nodes {
		sn := sim.simNode(n)
		targets[i] = sim.newTarget(n, before.byName[n.node.Name])
		switch lacking := targets[i] - sn.held; {
		case !n.Held.Known && sim.bestCase:
		case lacking < 0:
			result.tally.returned += sim.release(n, -lacking)
		case sn.step > 1:
			result.tally.prefixes += ceilDiv(lacking, sn.step)
			subnets = append(subnets, sim.model.poolsOf(n)...)
		default:
			result.tally.taken += lacking
		}
	}
	slices.Sort(subnets)
	for _, id := range slices.Compact(subnets) {
		result.tally.freeBlocks += sim.supply(id).blocks + sim.supply(id).reserved
	}
	for i, n := range nodes {
		if limit := sim.reach(n, before.byName[n.node.Name], targets[i]); limit != "" {
			stops[limit]++
			result.short = append(result.short, n)
		}
	}
	if len(stops) > 0 {
		result.limit = binding(stops)
	}
	return result
}

// reach grows a node to its new target. It returns the limit that leaves it short of addresses, or "".
func (sim *simulation) reach(n, was *countedNode, target int) cni.Limit {
	switch limit := sim.grow(sim.simNode(n), target); {
	case n.WarmCap > 0 && n.WarmCap < n.demand():
		return cni.LimitWarmTargets
	case n.Limit.Known && n.Limit.Value < n.demand() && n.Limit.Value < was.Limit.Value:
		return n.LimitedBy // Its pods fit only under the old settings.
	case !sim.bestCase && (!n.InUse.Known || n.WarmUnknown):
		return LimitUnknown
	case isShared(limit) || limit == LimitUnknown:
		return limit
	}
	return "" // A node at its own limit stops short of any target, which does no harm.
}

// newTarget returns the addresses that a node will hold under new settings, once its pods have been replaced.
func (sim *simulation) newTarget(n, was *countedNode) int {
	switch sn := sim.simNode(n); {
	case !n.retuned || n.WarmUnknown:
		return sn.held
	case n.ReturnStep == 0:
		return max(sn.held, min(sn.limit, sn.warmTarget()))
	case n.UsesPrefixes() && !was.UsesPrefixes():
		// Single addresses keep their slots and their place in the subnet while the same pods move into prefixes.
		return min(sn.held, n.InUse.Value) + sn.warmTarget()
	default:
		return max(sn.warmTarget(), min(sn.demand, sn.held))
	}
}

// release returns a node's surplus to its pool, and says how many addresses that was.
func (sim *simulation) release(n *countedNode, surplus int) int {
	sn, pools := sim.simNode(n), sim.model.poolsOf(n)
	if len(pools) == 0 {
		return 0
	}
	s := sim.supply(pools[0])
	if n.ENIs != nil && n.ENIs.IncludesPrimary && n.home != "" {
		s = sim.supply(n.home)
	}
	surplus -= surplus % n.ReturnStep
	s.addresses, sn.held = s.addresses+surplus, sn.held-surplus
	if sn.step > 1 {
		s.blocks += surplus / sn.step
	}
	if sn.slots != nil {
		sn.slots.open = append(sn.slots.open, opening{s.id, surplus / sn.step})
	}
	return surplus
}
