package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Change is a what-if question. Its parts apply together: first the settings, then the nodes, then the pods.
type Change struct {
	// Zone narrows the question. Without it, pods and nodes may go to any zone.
	Zone     string
	Settings snapshot.Settings
	Nodes    int
	// InstanceType is that of the new nodes; by default, the commonest where they go.
	InstanceType string
	// PodsPerNode is how many pods each new node runs; by default, as many as nodes do now.
	PodsPerNode cni.Number
	Pods        int
}

// Verdict is the answer to a what-if question.
type Verdict struct {
	Question  string    `json:"question"`
	Answer    Answer    `json:"answer"`
	Reason    string    `json:"reason"`
	LimitedBy cni.Limit `json:"limitedBy"`
	Notes     []string  `json:"notes"`
	// Subnet is the range that was checked or proposed, with its Checks.
	Subnet string         `json:"subnet"`
	Checks []Check        `json:"checks"`
	Steps  []finding.Step `json:"steps"`
}

func (v *Verdict) notef(format string, args ...any) {
	v.Notes = append(v.Notes, fmt.Sprintf(format, args...))
}

// outcome is how a change went in one world.
type outcome struct {
	// starved are the nodes that could not reach their new targets.
	starved     []*site
	nodes, pods int
	// thin are the new nodes that have addresses for their pods, but not for their warm pools.
	thin int
	// limit is what stopped the change, or "".
	limit cni.Limit
	tally tally
}

// WhatIf answers whether a change fits. Detect finds the allocators of a snapshot that has the new settings.
func (m *Model) WhatIf(change Change, detect func(*snapshot.Snapshot) *cni.Network) (*Verdict, error) {
	if err := m.checkZone(change.Zone); err != nil {
		return nil, err
	}
	v := &Verdict{Question: change.question(), Answer: Unknown}
	if len(m.inZone(change.Zone)) == 0 {
		v.Reason = "No node" + within(change.Zone) + " was read, so nothing shows which subnets and settings apply."
		if change.Nodes == 0 && change.Pods > 0 && m.snapshot.Coverage.Covers(snapshot.KindNode, "") {
			v.Answer, v.LimitedBy, v.Reason = No, LimitNoNodes, "There is no node"+within(change.Zone)+"."
		}
		return v, nil
	}
	before := m
	if len(change.Settings) > 0 {
		var err error
		if m, err = m.withSettings(&change, v, detect); err != nil || v.Answer == No {
			return v, err
		}
	}
	blueprints := m.blueprintsFor(change)
	if i := slices.IndexFunc(blueprints, blueprint.hasUnknownType); i >= 0 {
		gap := m.unknownTypes([]string{blueprints[i].instanceType})
		v.Reason, v.Steps = gap.Summary, []finding.Step{finding.Read("Check the name, or ask the cloud and pass its answer with -f", gap.Command)}
		return v, nil
	}
	worst, best := m.try(change, before, blueprints, false), m.try(change, before, blueprints, true)
	switch {
	case worst.limit == "":
		v.Answer, v.Reason = Yes, m.whyYes(change, blueprints, worst)
		if best.thin > 0 {
			v.notef("That leaves nothing to spare: the warm pool of %s could not be filled.", text.Count(best.thin, "new node"))
		}
	case best.limit != "" && best.limit != LimitUnknown:
		if len(best.starved) > 0 && change.Zone == "" {
			// Room in other zones is no help, so the reason counts only the first zone that is short.
			change.Zone = best.starved[0].node.Zone()
			best = m.try(change, before, blueprints, true)
		}
		v.Answer, v.LimitedBy, v.Reason = No, best.limit, whyNot(change, best, worst.nodes == best.nodes && worst.pods == best.pods)
		v.Steps = m.remedies(best.limit, cmp.Or(change.Zone, m.tightestZone()))
	default:
		v.Reason = whyUnknown(change, worst)
	}
	m.addNotes(v, change, blueprints)
	switch settings := assignments(change.Settings); {
	case v.Answer != Yes || len(settings) == 0:
	case len(m.inZone(change.Zone)) < len(m.sites):
		v.Steps = append(v.Steps, finding.Read("The settings hold in every zone, so ask about them all before you apply it",
			"podberth capacity --set "+strings.Join(settings, " --set ")))
	default:
		v.Steps = append(v.Steps, m.applyStep(change.Settings))
	}
	return v, nil
}

// tightestZone returns the zone in which the fewest pods fit, where a cloud's subnets tie the remedy to a zone.
func (m *Model) tightestZone() string {
	if !m.usesCloudSubnets() {
		return ""
	}
	zones := groupBy(m.sites, (*snapshot.Node).Zone)
	return slices.MinFunc(slices.Sorted(maps.Keys(zones)), func(a, b string) int {
		return cmp.Compare(m.podsThatFit(zones[a]).Most, m.podsThatFit(zones[b]).Most)
	})
}

func (c Change) question() string {
	var parts []string
	if len(c.Settings) > 0 {
		parts = append(parts, "set "+strings.Join(assignments(c.Settings), " "))
	}
	if c.Nodes > 0 {
		nodes := text.Count(c.Nodes, strings.TrimSpace(c.InstanceType+" node"))
		if c.PodsPerNode.Known {
			nodes += " with " + text.Count(c.PodsPerNode.Value, "pod") + text.Agree(c.Nodes, "", " each")
		}
		parts = append(parts, "add "+nodes)
	}
	if c.Pods > 0 {
		parts = append(parts, "add "+text.Count(c.Pods, "pod"))
	}
	return text.List(parts, len(parts)) + within(c.Zone)
}

func assignments(settings snapshot.Settings) []string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		list = append(list, name+"="+settings[name])
	}
	return list
}

func within(zone string) string {
	if zone == "" {
		return ""
	}
	return " in " + zone
}

func (m *Model) blueprintsFor(change Change) []blueprint {
	if change.Nodes == 0 {
		return nil
	}
	blueprints := m.blueprints(m.inZone(change.Zone), change.InstanceType)
	for i := range blueprints {
		if warm, given := warmOf(change.Settings); given && blueprints[i].like.keepsWarm() {
			blueprints[i].warm = warm
		}
		switch {
		case change.PodsPerNode.Known:
			blueprints[i].pods, blueprints[i].load = change.PodsPerNode.Value, asAsked
		case change.Pods > 0:
			blueprints[i].pods, blueprints[i].load = 0, asAsked // The added pods are their load.
		}
	}
	return blueprints
}

func (m *Model) try(change Change, before *Model, blueprints []blueprint, hopeful bool) (result outcome) {
	w, sites := m.newWorld(hopeful), m.inZone(change.Zone)
	if len(change.Settings) > 0 {
		if result = w.retarget(sites, before, change.Settings); result.limit != "" {
			return result
		}
	}
	hosts, stops := w.hostsOf(sites), map[cni.Limit]int{}
	// Nodes go to each place in turn, as an autoscaling group spreads them.
	for places, next := slices.Clone(blueprints), 0; result.nodes < change.Nodes; {
		if len(places) == 0 {
			result.limit = binding(stops)
			return result
		}
		next %= len(places)
		if h, limit := w.launch(places[next]); limit != "" {
			stops[limit]++
			places = slices.Delete(places, next, next+1)
		} else {
			hosts, result.nodes, next = append(hosts, h), result.nodes+1, next+1
			if h.held < min(h.limit, h.warmTarget()) {
				result.thin++
			}
		}
	}
	if change.Pods > 0 {
		var limit cni.Limit
		if result.pods, limit = w.fill(hosts, change.Pods); result.pods < change.Pods {
			result.limit = limit
		}
	}
	return result
}

func (m *Model) whyYes(change Change, blueprints []blueprint, worst outcome) string {
	asksOne := len(change.Settings) == 0 && (change.Nodes == 0 || change.Pods == 0)
	switch {
	case asksOne && change.Pods > 0:
		return describeFit(m.podsThatFit(m.inZone(change.Zone)), "more pod")
	case asksOne:
		return describeFit(m.copiesThatFit(blueprints), "more node")
	case len(change.Settings) > 0 && change.Nodes+change.Pods == 0:
		return "Every node can reach its new target. " + worst.tally.describe()
	}
	return strings.TrimSpace("There are addresses for all of it. " + worst.tally.describe())
}

func describeFit(fit Fit, noun string) string {
	if !fit.Number().Known {
		return fmt.Sprintf("At least %s can get addresses.", text.Count(fit.Least, noun))
	}
	return fmt.Sprintf("%s can get addresses, limited by %s.", text.Count(fit.Least, noun), Describe(fit.LimitedBy))
}

func whyUnknown(change Change, worst outcome) string {
	const reason = "The limits that are known allow it, but the evidence does not show them all."
	switch {
	case worst.nodes < change.Nodes && worst.nodes > 0:
		return fmt.Sprintf("%s At least %d of the nodes can get addresses.", reason, worst.nodes)
	case worst.pods > 0:
		return fmt.Sprintf("%s At least %d of the pods can get addresses.", reason, worst.pods)
	}
	return reason
}

func whyNot(change Change, best outcome, exact bool) string {
	only := "Only"
	if !exact {
		only = "At most"
	}
	shortfall := func(got, asked int, noun string) string {
		if got == 0 {
			return fmt.Sprintf("No further %s can get addresses, limited by %s.", noun, Describe(best.limit))
		}
		return fmt.Sprintf("%s %d of the %s can get addresses, limited by %s.", only, got, text.Count(asked, noun), Describe(best.limit))
	}
	switch {
	case len(best.starved) > 0:
		return strings.TrimSpace(fmt.Sprintf("%s%s would be short of addresses, limited by %s. %s",
			text.Count(len(best.starved), "node"), within(change.Zone), Describe(best.limit), best.tally.describe()))
	case best.nodes < change.Nodes:
		return shortfall(best.nodes, change.Nodes, "node")
	}
	return shortfall(best.pods, change.Pods, "pod")
}

func (m *Model) addNotes(v *Verdict, change Change, blueprints []blueprint) {
	var loads, full []string
	byZone := map[string][]blueprint{}
	for _, b := range blueprints {
		byZone[b.like.node.Zone()] = append(byZone[b.like.node.Zone()], b)
		if b.like.Step > 0 && b.load == asToday { // A node with a range of its own takes the same whatever it runs.
			loads = append(loads, fmt.Sprintf("%s with %s%s", cmp.Or(b.instanceType, "a node"), text.Count(b.pods, "pod"), within(b.like.node.Zone())))
		}
	}
	if len(loads) > 0 {
		v.notef("New nodes count as %s, loaded as nodes are now; --pods-per-node changes that.", text.List(slices.Compact(loads), 3))
	}
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		if fit := m.copiesThatFit(byZone[zone]); len(byZone) > 1 && fit.Holds(ceilDiv(change.Nodes, len(byZone))) == No {
			full = append(full, fmt.Sprintf("%s takes %d", zone, fit.Most))
		}
	}
	if v.Answer == Yes && len(full) > 0 {
		v.notef("They do not fit if spread evenly, since %s. Steer them to the other zones.", text.List(full, 4))
	}
	m.noteAssumptions(v, change, blueprints)
	users := m.sitesByPool()
	for _, id := range slices.Sorted(maps.Keys(users)) {
		pool := m.pools[id]
		if _, lends := m.lendable[id]; lends && v.Answer == Yes && pool.FreeBlocks.Value < change.Nodes {
			v.notef("%s has %s, so further nodes borrow single addresses from other nodes' blocks.", id, text.Count(pool.FreeBlocks.Value, "free block"))
		}
		inZone := change.Zone == "" || pool.Zone == change.Zone
		if v.Answer == No || !inZone || pool.Map == nil || !slices.ContainsFunc(users[id], (*site).usesPrefixes) {
			continue
		}
		if v.Answer == Unknown && pool.Map.Unattributed > 0 {
			v.notef("%s", unattributedGap(pool.Map).Summary)
		}
		if len(change.Settings) > 0 && pool.CIDRs[0].Bits() > prefixFloorBits {
			v.notef("%s is smaller than /24, and will soon run out of blocks.", pool.Describe())
		}
	}
}

// noteAssumptions names what an answer rests on that the question did not say.
func (m *Model) noteAssumptions(v *Verdict, change Change, blueprints []blueprint) {
	if len(blueprints) > 0 && v.LimitedBy == cni.LimitMaxPods {
		v.notef("New nodes count with max-pods %d, host-network pods included.", blueprints[0].maxPods)
	}
	if change.InstanceType != "" && !m.usesCloudSubnets() {
		v.notef("The instance type does not decide a node's addresses here, so new nodes count as today's do.")
	}
	if v.Answer != Yes {
		return
	}
	if slices.ContainsFunc(blueprints, func(b blueprint) bool { return b.nodeSubnet == "" }) {
		v.notef("Each new node also needs an address of its own, in a subnet that was not read.")
	}
	sites := m.inZone(change.Zone)
	linux := slices.DeleteFunc(slices.Clone(sites), func(st *site) bool { return st.node.IsWindows() })
	if change.Nodes == 0 && len(linux) > 0 && len(linux) < len(sites) {
		if fit := m.podsThatFit(linux); fit.Least < change.Pods {
			v.notef("That counts Windows nodes; the others have room for %d.", fit.Least)
		}
	}
}

// remedies returns the next steps against a limit.
func (m *Model) remedies(limit cni.Limit, zone string) []finding.Step {
	var steps []finding.Step
	users := m.sitesByPool()
	for _, id := range slices.Sorted(maps.Keys(users)) {
		pool := m.pools[id]
		if zone != "" && pool.Zone != zone || pool.Map == nil || !pool.Map.Known {
			continue
		}
		if limit == cni.LimitSubnetBlocks && pool.Free.Value/eni.PrefixSize > pool.FreeBlocks.Value {
			steps = append(steps, finding.Read("See what freeing blocks would cost", text.Command("podberth defrag --subnet %s", id)))
		}
	}
	switch {
	case isShared(limit) && m.provisioner() != nil:
		steps = append(steps, proposeStep(zone))
	case limit == LimitNotReady || limit == LimitAgentDown || isShared(limit):
		steps = append(steps, finding.Read("Find out why", "podberth diagnose"))
	case limit != cni.LimitWarmTargets:
		steps = append(steps, finding.Read("See whether more nodes would get addresses", capacityCommand(" --add-nodes 1", zone)))
	}
	return steps
}
