package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	limitsMissing       = "It fits within the known limits, but some limits are missing from the evidence."
	ownAddressUnchecked = "Each new node also needs an IP address for itself. That was not checked, " +
		"because the nodes' subnet was not read."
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
	// Avoid are the zones that a yes depends on avoiding.
	Avoid []string `json:"avoidZones,omitempty"`
	// Zones says for an upgrade or a scale-up what each zone gets, and NewNodes how many nodes that takes in all.
	Zones    []ZoneShare `json:"zones,omitempty"`
	NewNodes *int        `json:"newNodes,omitzero"`
	// Terraform is the Steps as HCL, where podberth can write that.
	Terraform string `json:"-"`

	// addsOnlyPods marks a question about the existing nodes as they are.
	addsOnlyPods bool
}

// ZoneShare is one zone's part of a change.
type ZoneShare struct {
	Zone     string `json:"zone"`
	NewNodes int    `json:"newNodes"`
	// NodesShort are those of the new nodes that would get no addresses.
	NodesShort          int `json:"nodesWithoutAddresses"`
	PodsOnExistingNodes int `json:"podsOnExistingNodes"`
	PodsOnNewNodes      int `json:"podsOnNewNodes"`
	// PodsShort are those of the pods that would get no address.
	PodsShort int `json:"podsWithoutAddresses"`
}

func (v *Verdict) notef(format string, args ...any) {
	v.Notes = append(v.Notes, fmt.Sprintf(format, args...))
}

// outcome is how a change went in one simulation.
type outcome struct {
	// short are the nodes that could not reach their new targets.
	short       []*countedNode
	nodes, pods int
	// thin are the new nodes that have addresses for their pods, but not for their warm pools.
	thin int
	// limit is what stopped the change, or "".
	limit cni.Limit
	tally tally
}

// WhatIf answers whether a change fits.
func (m *Model) WhatIf(change Change) (*Verdict, error) {
	if err := m.checkZone(change.Zone); err != nil {
		return nil, err
	}
	v := &Verdict{Question: change.question() + m.ofPool(), Answer: Unknown}
	v.addsOnlyPods = change.Nodes == 0 && len(change.Settings) == 0
	if m.answerWithoutNodes(v, change) {
		return v, nil
	}
	before := m
	var apply []finding.Step
	if len(change.Settings) > 0 {
		var err error
		if m, apply, err = m.withSettings(&change, v); err != nil || v.Answer == No {
			return v, err
		}
	}
	plans := m.plansFor(change)
	if i := slices.IndexFunc(plans, func(plan nodePlan) bool { return plan.UnknownType }); i >= 0 {
		gap := m.unknownTypes([]string{plans[i].InstanceType})
		if v.Reason = gap.Summary; gap.Command != "" {
			v.Steps = append(v.Steps,
				finding.Read("Check the instance type's name, or save its limits and pass the file with -f",
					gap.Command))
		}
		return v, nil
	}
	worst, best := m.simulate(false).try(change, before, plans), m.simulate(true).try(change, before, plans)
	switch {
	case worst.limit == "":
		v.Answer, v.Reason = Yes, m.whyYes(change, plans, worst)
		if best.thin > 0 {
			v.notef("No spare IP addresses would be left, so the warm pool of %s could not be filled.",
				text.Count(best.thin, "new node"))
		}
	case best.limit != "" && best.limit != LimitUnknown:
		if len(best.short) > 0 && change.Zone == "" {
			// Room in other zones is no help, so the reason counts only the first zone that is short.
			change.Zone = best.short[0].node.Zone()
			best = m.simulate(true).try(change, before, plans)
		}
		v.Answer, v.LimitedBy, v.Reason = No, best.limit, whyNot(change, best, worst.nodes == best.nodes && worst.pods == best.pods)
		v.Steps = m.stepsPast(v, change, before, plans)
	default:
		v.Reason = whyUnknown(change, worst)
	}
	m.addNotes(v, change, plans)
	if v.Answer == Yes && len(change.Settings) > 0 {
		v.Steps = append(v.Steps, m.stepsToApply(change, apply)...)
	}
	return v, nil
}

// answerWithoutNodes reports false unless the place that is asked about has no node to count with or to copy.
func (m *Model) answerWithoutNodes(v *Verdict, change Change) bool {
	hasNodes, hasPlans, place := len(m.inZone(change.Zone)) > 0, len(m.plansFor(change)) > 0, within(change.Zone)
	switch isListed := m.snapshot.Coverage.Covers(snapshot.KindNode, ""); {
	case hasPlans || hasNodes && change.Nodes == 0:
		return false
	case hasNodes:
		v.Answer, v.LimitedBy = No, cni.LimitNoPodSubnet
		v.Reason = "No node pool can start a node" + place + ": none is allowed to, or none has a subnet there."
	case isListed && change.Nodes == 0 && change.Pods > 0:
		v.Answer, v.LimitedBy, v.Reason = No, LimitNoNodes, "There is no node"+place+"."
	case isListed && m.nodePool != "":
		v.Reason = "The pool has no node" + place + ", so it is not known how many IP addresses a new node needs."
	default:
		v.Reason = "No node" + place + " was read, so it is not known which subnets and settings apply."
	}
	return true
}

func (m *Model) ofPool() string {
	if m.nodePool == "" {
		return ""
	}
	return " (node pool " + m.nodePool + ")"
}

func (m *Model) stepsToApply(change Change, apply []finding.Step) []finding.Step {
	if len(m.inZone(change.Zone)) == len(m.nodes) {
		return apply
	}
	return []finding.Step{finding.Read("The settings apply to every zone, so check all zones before you change them",
		"podberth capacity --set "+strings.Join(cni.Assignments(change.Settings), " --set "))}
}

// tightestZone returns the zone in which the fewest pods fit, where a cloud's subnets tie the remedy to a zone.
func (m *Model) tightestZone() string {
	if !m.usesCloudSubnets() || len(m.inZone("")) == 0 {
		return ""
	}
	zones := groupBy(m.inZone(""), (*snapshot.Node).Zone)
	return slices.MinFunc(slices.Sorted(maps.Keys(zones)), func(a, b string) int {
		return cmp.Compare(m.podsThatFit(zones[a]).Most, m.podsThatFit(zones[b]).Most)
	})
}

func (c Change) question() string {
	var parts []string
	if len(c.Settings) > 0 {
		parts = append(parts, "set "+strings.Join(cni.Assignments(c.Settings), " "))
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

func within(zone string) string {
	if zone == "" {
		return ""
	}
	return " in " + zone
}

func (m *Model) plansFor(change Change) []nodePlan {
	if change.Nodes == 0 {
		return nil
	}
	plans := m.plansWhere(m.isAsked(change.Zone), change.InstanceType)
	for i := range plans {
		switch {
		case change.PodsPerNode.Known:
			plans[i].Pods, plans[i].load = change.PodsPerNode.Value, asAsked
		case change.Pods > 0:
			plans[i].Pods, plans[i].load = 0, asAsked // The added pods are their load.
		}
	}
	return plans
}

func (sim *simulation) try(change Change, before *Model, plans []nodePlan) (result outcome) {
	nodes := sim.model.inZone(change.Zone)
	sim.launchComing()
	if len(change.Settings) > 0 {
		if result = sim.retarget(nodes, before); result.limit != "" {
			return result
		}
	}
	simNodes, stops := sim.simNodesOf(nodes), map[cni.Limit]int{}
	// Nodes go to each place in turn, as an autoscaling group spreads them.
	for places, next := slices.Clone(plans), 0; result.nodes < change.Nodes; {
		if len(places) == 0 {
			result.limit = binding(stops)
			return result
		}
		next %= len(places)
		if sn, limit := sim.launch(places[next]); limit != "" {
			stops[limit]++
			places = slices.Delete(places, next, next+1)
		} else {
			simNodes, result.nodes, next = append(simNodes, sn), result.nodes+1, next+1
			if sn.held < min(sn.limit, sn.warmTarget()) {
				result.thin++
			}
		}
	}
	if change.Pods > 0 {
		var limit cni.Limit
		if result.pods, limit = sim.fill(simNodes, change.Pods); result.pods < change.Pods {
			result.limit = limit
		}
	}
	return result
}

func (m *Model) whyYes(change Change, plans []nodePlan, worst outcome) string {
	asksOne := len(change.Settings) == 0 && (change.Nodes == 0 || change.Pods == 0)
	switch {
	case asksOne && change.Pods > 0:
		return describeFit(m.podsThatFit(m.inZone(change.Zone)), "more pod")
	case asksOne:
		return describeFit(m.copiesThatFit(plans), "more node")
	case len(change.Settings) > 0 && change.Nodes+change.Pods == 0:
		return "Every node can reach its new target. " + worst.tally.describe()
	}
	return strings.TrimSpace("There are enough IP addresses for the whole change. " + worst.tally.describe())
}

func describeFit(fit Fit, noun string) string {
	if !fit.Number().Known {
		return fmt.Sprintf("At least %s can get IP addresses.", text.Count(fit.Least, noun))
	}
	return fmt.Sprintf("%s can get IP addresses, limited by %s.", text.Count(fit.Least, noun), Describe(fit.LimitedBy))
}

func whyUnknown(change Change, worst outcome) string {
	switch {
	case worst.nodes < change.Nodes && worst.nodes > 0:
		return fmt.Sprintf("%s At least %d of the nodes can get IP addresses.", limitsMissing, worst.nodes)
	case worst.pods > 0:
		return fmt.Sprintf("%s At least %d of the pods can get IP addresses.", limitsMissing, worst.pods)
	}
	return limitsMissing
}

func whyNot(change Change, best outcome, exact bool) string {
	only := "Only"
	if !exact {
		only = "At most"
	}
	shortfall := func(got, asked int, noun string) string {
		if got == 0 {
			return fmt.Sprintf("No additional %s can get IP addresses, limited by %s.", noun, Describe(best.limit))
		}
		return fmt.Sprintf("%s %d of the %s can get IP addresses, limited by %s.", only, got, text.Count(asked, noun),
			Describe(best.limit))
	}
	switch {
	case len(best.short) > 0:
		return strings.TrimSpace(fmt.Sprintf("%s%s would not have enough IP addresses, limited by %s. %s",
			text.Count(len(best.short), "node"), within(change.Zone), Describe(best.limit), best.tally.describe()))
	case best.nodes < change.Nodes:
		return shortfall(best.nodes, change.Nodes, "node")
	}
	return shortfall(best.pods, change.Pods, "pod")
}

// noteLoads says what new nodes are taken to run, and ends the sentence with a hint.
func (m *Model) noteLoads(v *Verdict, plans []nodePlan, hint string) {
	var loads []string
	for _, plan := range plans {
		// A node with a range of its own takes the same whatever it runs.
		if plan.like.Step > 0 && plan.load == asToday {
			loads = append(loads, fmt.Sprintf("%s with %s%s", cmp.Or(plan.InstanceType, "a node"),
				text.Count(plan.Pods, "pod"), within(plan.like.node.Zone())))
		}
	}
	if len(loads) > 0 {
		v.notef("New nodes are assumed to be %s, based on the load of the current nodes%s.",
			text.List(slices.Compact(loads), 3), hint)
	}
	if len(m.coming) > 0 {
		v.notef("This first sets aside IP addresses for the %s that the autoscaler has already requested.",
			text.Count(len(m.coming), "node"))
	}
}

func (m *Model) addNotes(v *Verdict, change Change, plans []nodePlan) {
	var full, avoid []string
	byZone := plansByZone(plans)
	m.noteLoads(v, plans, ". Use --pods-per-node to change that")
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		if fit := m.copiesThatFit(byZone[zone]); len(byZone) > 1 && fit.Holds(ceilDiv(change.Nodes, len(byZone))) == No {
			full, avoid = append(full, fmt.Sprintf("%s has room for %d", zone, fit.Most)), append(avoid, zone)
		}
	}
	if v.Answer == Yes && len(full) > 0 {
		v.notef("The nodes do not fit if they are spread evenly, because %s. Start them in the other zones.",
			text.List(full, 4))
		m.avoid(v, avoid)
	}
	m.noteAssumptions(v, change, plans)
	m.notePools(v, change)
}

func (m *Model) notePools(v *Verdict, change Change) {
	users := m.nodesByPool()
	for _, id := range slices.Sorted(maps.Keys(users)) {
		pool := m.pools[id]
		if _, lends := m.borrowable[id]; lends && v.Answer == Yes && pool.FreeBlocks.Value < change.Nodes {
			v.notef("%s has %s, so additional nodes borrow single IP addresses from other nodes' blocks.", id,
				text.Count(pool.FreeBlocks.Value, "free block"))
		}
		inZone := change.Zone == "" || pool.Zone == change.Zone
		if v.Answer == No || !inZone || pool.Map == nil ||
			!slices.ContainsFunc(users[id], (*countedNode).UsesPrefixes) {
			continue
		}
		if v.Answer == Unknown && pool.Map.Unattributed > 0 {
			v.notef("%s", unattributedGap(pool.Map).Summary)
		}
		if len(change.Settings) > 0 && pool.CIDRs[0].Bits() > cni.PrefixFloorBits {
			v.notef("%s is smaller than /24, and will soon run out of /28 blocks.", pool.Describe())
		}
	}
}

// noteAssumptions names what an answer rests on that the question did not say.
func (m *Model) noteAssumptions(v *Verdict, change Change, plans []nodePlan) {
	if len(plans) > 0 && v.LimitedBy == cni.LimitMaxPods {
		v.notef("New nodes are assumed to have max-pods %d, which includes host-network pods.", plans[0].MaxPods)
	}
	if change.InstanceType != "" && !m.usesCloudSubnets() {
		v.notef("In this cluster the instance type does not affect a node's IP addresses, " +
			"so new nodes are counted like the current ones.")
	}
	if v.Answer != Yes {
		return
	}
	if slices.ContainsFunc(plans, func(plan nodePlan) bool { return plan.Subnet == "" }) {
		v.notef(ownAddressUnchecked)
	}
	nodes := m.inZone(change.Zone)
	linux := slices.DeleteFunc(slices.Clone(nodes), func(n *countedNode) bool { return n.node.IsWindows() })
	if change.Nodes == 0 && len(linux) > 0 && len(linux) < len(nodes) {
		if fit := m.podsThatFit(linux); fit.Least < change.Pods {
			v.notef("This includes Windows nodes. The other nodes have room for %d.", fit.Least)
		}
	}
}
