package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	prefixSetting = "ENABLE_PREFIX_DELEGATION"
	// maxWarm is more than any node holds.
	maxWarm = 1 << 16
)

var (
	awsSettings = []string{prefixSetting, "WARM_ENI_TARGET", "WARM_PREFIX_TARGET", "WARM_IP_TARGET", "MINIMUM_IP_TARGET"}
	// warmSettings are the other allocators' numbers of warm addresses, with the agent that each belongs to.
	warmSettings = map[string]string{"ip-min-warm-target": "TKE VPC-CNI", "pre-allocate": "Cilium (eni)"}
)

// SettingNames returns the settings that a what-if can change.
func SettingNames() []string {
	return slices.Concat(awsSettings, slices.Sorted(maps.Keys(warmSettings)))
}

// ParseSettings reads NAME=VALUE pairs.
func ParseSettings(pairs []string) (snapshot.Settings, error) {
	settings := snapshot.Settings{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		if !slices.Contains(SettingNames(), name) {
			return nil, fmt.Errorf("%q is not a setting that podberth can try: pass NAME=VALUE with one of %s", name, strings.Join(SettingNames(), ", "))
		}
		if name == prefixSetting {
			on, err := strconv.ParseBool(value)
			if err != nil {
				return nil, fmt.Errorf("%q is no value for %s: pass true or false", value, name)
			}
			settings[name] = strconv.FormatBool(on)
			continue
		}
		number, err := strconv.Atoi(value)
		if err != nil || number < 0 || number > maxWarm {
			return nil, fmt.Errorf("%q is no value for %s: pass a whole number from 0 to %d", value, name, maxWarm)
		}
		settings[name] = strconv.Itoa(number)
	}
	return settings, nil
}

// withSettings returns the cluster as it is once its agents restart with new settings. It may answer No at once.
func (m *Model) withSettings(change *Change, v *Verdict, detect func(*snapshot.Snapshot) *cni.Network) (*Model, error) {
	var allocators []string
	for _, allocator := range m.network.Allocators() {
		allocators = append(allocators, allocator.Name())
	}
	forAWS := false
	for _, name := range slices.Sorted(maps.Keys(change.Settings)) {
		owner, other := warmSettings[name]
		switch {
		case other && !slices.Contains(allocators, owner):
			return nil, fmt.Errorf("%s is a setting of %s, which this cluster does not run", name, owner)
		case !other && !m.awsNodes.Exist():
			return nil, fmt.Errorf("%s is a setting of the AWS VPC CNI, and the evidence shows no aws-node. If the cluster runs it, pass it with -f:\n%s", name, saveCluster)
		}
		forAWS = forAWS || !other
	}
	if !forAWS {
		return m, nil
	}
	sites := m.inZone(change.Zone)
	reached := slices.DeleteFunc(slices.Clone(sites), func(st *site) bool { return !st.runsAWSNode() })
	if len(reached) == 0 {
		v.Answer, v.Reason = No, "The settings would change nothing: no node"+within(change.Zone)+" gets IPv4 addresses from aws-node."
		return m, nil
	}
	if others := len(sites) - len(reached); others > 0 {
		v.notef("The settings do not reach %s, which aws-node does not serve.", text.Count(others, "node"))
	}
	merged := maps.Clone(m.awsNodes.Component(reached[0].node).Settings)
	change.Settings = maps.Clone(change.Settings)
	if merged == nil {
		merged = snapshot.Settings{}
	}
	maps.Copy(merged, change.Settings)
	if lacksPrefixTarget(eni.ParseConfig(merged)) {
		if _, given := change.Settings["WARM_PREFIX_TARGET"]; given {
			v.Answer, v.LimitedBy, v.Reason = No, cni.LimitWarmTargets, "aws-node refuses to start with prefix delegation and no warm target above 0."
			return m, nil
		}
		change.Settings["WARM_PREFIX_TARGET"] = "1"
		v.notef("This assumes WARM_PREFIX_TARGET=1 too: with prefix delegation, aws-node refuses to start without a warm target.")
	}
	noteIdleTargets(change.Settings, eni.ParseConfig(merged), v)
	after := New(detect(m.restarted(change.Settings)))
	if change.Settings.IsOn(prefixSetting) {
		after.noteSingleAddressNodes(change.Zone, v)
	}
	overbooked := slices.DeleteFunc(after.inZone(change.Zone), func(st *site) bool {
		return !st.Limit.Known || st.Limit.Value >= m.siteOf[st.node.Name].Limit.Value || st.Limit.Value+st.hostNetwork >= st.node.MaxPods()
	})
	if len(overbooked) > 0 {
		v.notef("max-pods would be above the addresses of %s, so lower it too.", text.Count(len(overbooked), "node"))
	}
	return after, nil
}

// noteIdleTargets names the targets that ipamd would ignore.
func noteIdleTargets(settings snapshot.Settings, config eni.Config, v *Verdict) {
	for _, name := range []string{"WARM_ENI_TARGET", "WARM_PREFIX_TARGET"} {
		switch _, given := settings[name]; {
		case !given:
		case config.HasIPTargets():
			v.notef("%s has no effect while WARM_IP_TARGET or MINIMUM_IP_TARGET is above 0.", name)
		case name == "WARM_PREFIX_TARGET" && !config.Prefixes:
			v.notef("%s has no effect without prefix delegation.", name)
		case name == "WARM_ENI_TARGET" && config.Prefixes:
			v.notef("%s has no effect on nodes that use prefixes.", name)
		}
	}
}

func (m *Model) noteSingleAddressNodes(zone string, v *Verdict) {
	var types []string
	sites, behind := slices.DeleteFunc(m.inZone(zone), func(st *site) bool { return !st.runsAWSNode() }), 0
	for _, st := range sites {
		if st.hasShape() && !st.ENI.Shape.SupportsPrefixes {
			types, behind = append(types, st.node.InstanceType()), behind+1
		}
	}
	slices.Sort(types)
	switch listed := text.List(slices.Compact(types), 3); {
	case behind == len(sites):
		v.Answer, v.LimitedBy, v.Reason = No, cni.LimitENISlots, "No node would use prefixes: they need Nitro or bare metal, and the nodes are "+listed+"."
	case behind > 0:
		v.notef("%s of type %s cannot have prefixes, and would keep using single addresses.", text.Count(behind, "node"), listed)
	}
}

// restarted returns a copy of the evidence in which aws-node has new settings.
func (m *Model) restarted(settings snapshot.Settings) *snapshot.Snapshot {
	reconfigure := func(component *snapshot.Component) *snapshot.Component {
		changed := *component
		changed.Settings = snapshot.Settings{}
		maps.Copy(changed.Settings, component.Settings)
		maps.Copy(changed.Settings, settings)
		return &changed
	}
	s := *m.snapshot
	s.Pods, s.Workloads = slices.Clone(s.Pods), slices.Clone(s.Workloads)
	for i, pod := range s.Pods {
		if pod.Component != nil && pod.Component.Role == snapshot.AWSNode {
			changed := *pod
			changed.Component, s.Pods[i] = reconfigure(pod.Component), &changed
		}
	}
	for i, workload := range s.Workloads {
		if workload.Component != nil && workload.Component.Role == snapshot.AWSNode {
			changed := *workload
			changed.Component, s.Workloads[i] = reconfigure(workload.Component), &changed
		}
	}
	if settings.IsOn(prefixSetting) {
		m.returnUnusedSingles(&s.Cloud)
	}
	s.Seal()
	return &s
}

// returnUnusedSingles does what ipamd does when it starts in prefix mode.
func (m *Model) returnUnusedSingles(cloud *snapshot.Cloud) {
	returned := map[string]int{}
	cloud.Interfaces, cloud.Subnets = slices.Clone(cloud.Interfaces), slices.Clone(cloud.Subnets)
	for i, attached := range cloud.Interfaces {
		node := m.snapshot.NodeOfInstance(attached.Instance)
		if node == nil || m.siteOf[node.Name] == nil {
			continue
		}
		if st := m.siteOf[node.Name]; !st.hasShape() || !st.ENI.Shape.SupportsPrefixes || !st.InUse.Known || st.usesPrefixes() || !st.runsAWSNode() {
			continue
		}
		changed := *attached
		changed.Secondaries = slices.DeleteFunc(slices.Clone(attached.Secondaries), func(address netip.Addr) bool {
			return !slices.ContainsFunc(m.snapshot.PodsOn(node.Name), func(pod *snapshot.Pod) bool { return pod.HoldsAddress() && slices.Contains(pod.IPs, address) })
		})
		returned[attached.Subnet] += len(attached.Secondaries) - len(changed.Secondaries)
		cloud.Interfaces[i] = &changed
	}
	for i, subnet := range cloud.Subnets {
		changed := *subnet
		changed.Available += returned[subnet.ID]
		cloud.Subnets[i] = &changed
	}
}

// tally is how new settings move addresses between nodes and their pools.
type tally struct {
	prefixes, freeBlocks int
	taken, returned      int
}

func (t tally) describe() string {
	var parts []string
	if t.prefixes > 0 {
		part := fmt.Sprintf("For today's pods, nodes would need %s", text.Count(t.prefixes, "more /28 block"))
		if t.freeBlocks < unbounded {
			part += fmt.Sprintf(", and their subnets would have %d free", t.freeBlocks)
		}
		parts = append(parts, part+".")
	}
	if t.taken > 0 {
		parts = append(parts, fmt.Sprintf("Nodes below the target would need %s.", text.Count(t.taken, "more address")))
	}
	if t.returned > 0 {
		parts = append(parts, fmt.Sprintf("Nodes above the target would return up to %s.", text.Count(t.returned, "address")))
	}
	return strings.Join(parts, " ")
}

// retarget moves each node to what it holds under new settings: first those that shrink, then those that grow.
func (w *world) retarget(sites []*site, before *Model, settings snapshot.Settings) (result outcome) {
	stops, targets := map[cni.Limit]int{}, make([]int, len(sites))
	var subnets []string
	for i, st := range sites {
		h := w.host(st)
		targets[i] = w.newTarget(st, before.siteOf[st.node.Name], settings)
		switch lacking := targets[i] - h.held; {
		case !st.Held.Known && w.hopeful:
		case lacking < 0:
			result.tally.returned += w.release(st, -lacking)
		case h.step > 1:
			result.tally.prefixes += ceilDiv(lacking, h.step)
			subnets = append(subnets, w.model.poolsOf(st)...)
		default:
			result.tally.taken += lacking
		}
	}
	slices.Sort(subnets)
	for _, id := range slices.Compact(subnets) {
		result.tally.freeBlocks += w.supply(id).blocks + w.supply(id).reserved
	}
	for i, st := range sites {
		limit := w.grow(w.host(st), targets[i])
		switch {
		case st.ENI != nil && st.ENI.Config.CapsPool() && st.hasShape() && st.ENI.Config.Holding(st.ENI.Shape, 0).Addresses < st.demand():
			limit = cni.LimitWarmTargets
		case st.Limit.Known && st.Limit.Value < st.demand() && st.Limit.Value < before.siteOf[st.node.Name].Limit.Value:
			limit = st.LimitedBy // Its pods fit only while it has prefixes.
		case !w.hopeful && (!st.InUse.Known || st.ENI != nil && !st.hasShape()):
			limit = LimitUnknown
		case !isShared(limit) && limit != LimitUnknown:
			continue // A node at its own limit stops short of any target, and is none the worse for it.
		}
		stops[limit]++
		result.starved = append(result.starved, st)
	}
	if len(stops) > 0 {
		result.limit = binding(stops)
	}
	return result
}

// newTarget returns the addresses that a node will hold under new settings, once its pods have been replaced.
func (w *world) newTarget(st, was *site, settings snapshot.Settings) int {
	h := w.host(st)
	if warm, given := warmOf(settings); given && st.keepsWarm() {
		// These are minimums. A lower one returns nothing, since other settings decide what a node gives back.
		h.warm = warm
		return max(h.held, min(h.limit, h.warmTarget()))
	}
	if h.ipamd == nil || !st.runsAWSNode() {
		return h.held
	}
	// Single addresses keep their slots and their place in the subnet while the same pods move into prefixes.
	if st.usesPrefixes() && !was.usesPrefixes() {
		return min(h.held, st.InUse.Value) + h.warmTarget()
	}
	return max(h.warmTarget(), min(h.demand, h.held))
}

// warmOf returns the number of warm addresses that some settings give an allocator other than the AWS VPC CNI.
func warmOf(settings snapshot.Settings) (int, bool) {
	for _, name := range slices.Sorted(maps.Keys(warmSettings)) {
		if warm, err := strconv.Atoi(settings[name]); err == nil {
			return warm, true
		}
	}
	return 0, false
}

// keepsWarm reports a node to which those settings apply: it takes single addresses from a cloud subnet, on interfaces that its type limits.
func (st *site) keepsWarm() bool {
	return st.ENI == nil && st.Step == 1 && st.LimitedBy == cni.LimitENISlots
}

// applyStep returns the step that puts some settings in force.
func (m *Model) applyStep(settings snapshot.Settings) finding.Step {
	if warm, given := settings["ip-min-warm-target"]; given {
		return finding.Cluster("Apply it to today's nodes, with a maximum that is no lower; new nodes follow tke-eni-ipamd's --ip-min-warm-target",
			text.Command("kubectl annotate nec --all --overwrite %s", "tke.cloud.tencent.com/route-eni-ip-min-warm-target="+warm), finding.Nothing)
	}
	if warm, given := settings["pre-allocate"]; given {
		return finding.Cluster("Apply it to today's nodes; set ipam.pre-allocate in Cilium's CNI configuration too, for new and restarted agents",
			text.Command("kubectl get ciliumnodes -o name | xargs kubectl patch --type merge -p %s", `{"spec":{"ipam":{"pre-allocate":`+warm+`}}}`), finding.Nothing)
	}
	return setEnv("Apply it; set it in the add-on or chart too, or that will undo it", assignments(settings)...)
}

// release returns a node's surplus to its pool, and says how many addresses that was.
// Without address targets, ipamd returns single addresses only by whole interfaces.
func (w *world) release(st *site, surplus int) int {
	h, unit := w.host(st), max(1, st.Step)
	if h.ipamd != nil && unit == 1 && !h.ipamd.config.HasIPTargets() {
		unit = h.slots.each
	}
	pools := w.model.poolsOf(st)
	if surplus -= surplus % unit; len(pools) == 0 {
		return 0
	}
	home := pools[0]
	if st.ENI != nil && !st.ENI.Config.CustomNetworking {
		home = cmp.Or(st.ENI.NodeSubnet, home)
	}
	s := w.supply(home)
	if s.addresses += surplus; h.step > 1 {
		s.blocks += surplus / h.step
	}
	if h.held -= surplus; h.slots != nil {
		h.slots.open = append(h.slots.open, opening{home, surplus / h.step})
	}
	return surplus
}
