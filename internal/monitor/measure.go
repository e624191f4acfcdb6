package monitor

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// The causes of a Pending pod that are no finding.
const causeUndecided, causeOther = "undecided", "other"

// measure turns an analysis into samples.
func measure(a *analysis) samples {
	s := samples{}
	zones := zonesOf(a.snap)
	s.addFindings(findings, a, a.Findings, finding.FindingCodes(), zones)
	s.addFindings(risks, a, a.Risks, finding.RiskCodes(), zones)
	if a.seesSymptoms() {
		for _, zone := range zones {
			s.add(undecided, 0, zone)
		}
	}
	for _, harm := range a.Undecided {
		s.add(undecided, oneIf(!harm.IsEarly), harm.Zone)
	}
	for _, gap := range a.Gaps {
		if gap.MayHideCause {
			s.add(gaps, 1, string(gap.Kind))
		}
	}
	s.addPendingPods(a, zones)
	s.addCapacity(a.network)
	s.addAgents(a.snap)
	s.addDrains(a.snap)
	return s
}

// zonesOf returns the nodes' zones, or "" alone for a cluster with no nodes.
func zonesOf(snap *snapshot.Snapshot) []string {
	var zones []string
	for _, node := range snap.Nodes {
		if zone := node.Zone(); !slices.Contains(zones, zone) {
			zones = append(zones, zone)
		}
	}
	if len(zones) == 0 {
		return []string{""}
	}
	return zones
}

func zoneOfNode(snap *snapshot.Snapshot, name string) string {
	if node := snap.Node(name); node != nil {
		return node.Zone()
	}
	return ""
}

func (s samples) addFindings(m *metric, a *analysis, found []finding.Finding, codes []finding.Code, zones []string) {
	for _, code := range codes {
		if !a.isBlindTo(code) {
			for _, zone := range zones {
				s.add(m, 0, string(code), zone)
			}
		}
	}
	for i := range found {
		s.add(m, 1, string(found[i].Code), found[i].Zone)
	}
}

func (s samples) addPendingPods(a *analysis, zones []string) {
	uncounted := map[finding.Subject]*snapshot.Pod{}
	var unscheduled []*snapshot.Pod
	for _, pod := range a.snap.Pods {
		if pod.Phase == corev1.PodPending && !pod.IsDeleting() {
			if uncounted[pod.Subject()] = pod; pod.Node == "" {
				unscheduled = append(unscheduled, pod)
			}
		}
	}
	count := func(subject finding.Subject, cause, zone string) bool {
		pod := uncounted[subject]
		if pod != nil {
			s.add(pendingPods, 1, cause, cmp.Or(zoneOfNode(a.snap, pod.Node), zone))
			delete(uncounted, subject)
		}
		return pod != nil
	}
	for i := range a.Findings {
		for _, subject := range a.Findings[i].Affected {
			count(subject, string(a.Findings[i].Code), a.Findings[i].Zone)
		}
	}
	for _, harm := range a.Undecided {
		for _, subject := range harm.Affected {
			if !harm.IsEarly {
				count(subject, causeUndecided, harm.Zone)
			}
		}
	}
	// A finding names only the first of its unscheduled pods. The rest wait for the same cause as their siblings.
	causeOf := map[string]*finding.Finding{}
	for i := range slices.Backward(a.Findings) {
		f := &a.Findings[i]
		for _, subject := range f.Affected {
			_, namespace, name := subject.Split()
			if pod := a.snap.Pod(snapshot.Key{Namespace: namespace, Name: name}); pod != nil && pod.Node == "" && f.Waiting > len(f.Affected) {
				causeOf[waitOf(pod)] = f
			}
		}
	}
	for _, pod := range unscheduled {
		if f := causeOf[waitOf(pod)]; f != nil {
			count(pod.Subject(), string(f.Code), f.Zone)
		}
	}
	if !a.seesSymptoms() {
		return
	}
	for _, zone := range zones {
		s.add(pendingPods, 0, causeOther, zone)
	}
	for subject := range uncounted {
		count(subject, causeOther, "")
	}
}

// waitOf is the scheduler's reason, which pods that wait alike share.
func waitOf(pod *snapshot.Pod) string {
	return cmp.Or(pod.Conditions.Get(string(corev1.PodScheduled)).Message, pod.Controller.UID, pod.UID)
}

func (s samples) addCapacity(network *cni.Network) {
	report, err := capacity.New(network).Report("")
	if err != nil {
		return // Only a named zone can be wrong.
	}
	for _, zone := range report.Zones {
		s.addKnown(zonePodsThatFit, zone.PodsThatFit, zone.Name)
		s.addKnown(zoneNodesThatFit, zone.NodesThatFit, zone.Name)
	}
	pools := report.NodePools
	if len(pools) == 0 {
		pools = []capacity.Group{report.Total}
	}
	for _, pool := range pools {
		s.addKnown(poolAllocatable, pool.AddressLimit, pool.Name)
		s.addKnown(poolRequested, cni.Number{Value: pool.AddressesInUse.Value + pool.PodsWaiting, Known: pool.AddressesInUse.Known}, pool.Name)
	}
	for _, pool := range report.Pools {
		s.addKnown(rangeAddresses, pool.Addresses, pool.Name, string(pool.Kind))
		s.addKnown(rangeFreeAddresses, pool.FreeAddresses, pool.Name, string(pool.Kind))
		s.addKnown(rangeBlocks, pool.Blocks, pool.Name, string(pool.Kind))
		s.addKnown(rangeFreeBlocks, pool.FreeBlocks, pool.Name, string(pool.Kind))
	}
	s.addSubnets(report.Subnets)
	for _, node := range network.Snapshot.Nodes {
		if count := network.Count(node); count.HasPrefixMode {
			s.add(zonePrefixNodes, oneIf(count.UsesPrefixes()), node.Zone())
		}
	}
}

func (s samples) addSubnets(subnets []capacity.Subnet) {
	var partial []series
	addToZone := func(m *metric, value cni.Number, zone string) {
		if s.addKnown(m, value, zone); !value.Known {
			partial = append(partial, seriesOf(m, []string{zone}))
		}
	}
	for i := range subnets {
		subnet := &subnets[i]
		if subnet.Role == capacity.Unused {
			continue
		}
		labels := []string{subnet.ID, subnet.Zone, string(subnet.Role)}
		s.add(subnetAddresses, cni.Size(subnet.CIDR), labels...)
		s.addKnown(subnetFreeAddresses, subnet.FreeAddresses, labels...)
		s.addKnown(subnetFreeBlocks, subnet.FreeBlocks, labels...)
		if subnet.Role == capacity.ForPods {
			addToZone(zoneFreeAddresses, subnet.FreeAddresses, subnet.Zone)
			addToZone(zoneFreeBlocks, subnet.FreeBlocks, subnet.Zone)
		}
	}
	// A sum that lacks a subnet would look like a sudden drop.
	for _, sum := range partial {
		delete(s, sum)
	}
}

func (s samples) addAgents(snap *snapshot.Snapshot) {
	for _, pod := range snap.Pods {
		if all.Plugins.IsAgent(pod.Component) && !pod.IsDeleting() && !pod.IsTerminal() {
			zone := zoneOfNode(snap, pod.Node)
			s.add(agentsNotReady, oneIf(!pod.IsReady()), zone)
			s.add(agentsCrashLooping, oneIf(diagnose.IsCrashLooping(snap, pod)), zone)
		}
	}
}

func (s samples) addDrains(snap *snapshot.Snapshot) {
	for _, state := range disruption.States() {
		s.add(drains, 0, string(state))
	}
	cluster := disruption.In(snap)
	for _, node := range snap.Nodes {
		if activities := cluster.Activities(node); len(activities) > 0 {
			mostSevere := activities[0]
			if s.add(drains, 1, string(mostSevere.State)); !mostSevere.Since.IsZero() {
				s.raise(drainAge, snap.Age(mostSevere.Since), string(mostSevere.State))
			}
		}
	}
}

func (s samples) addEvictions(summaries []eviction.Summary, snap *snapshot.Snapshot) {
	for _, state := range []eviction.State{eviction.Pending, eviction.Running, eviction.Held, eviction.Refused, eviction.Retrying} {
		s.add(evictions, 0, string(state))
	}
	for i := range summaries {
		state := string(summaries[i].State)
		s.add(evictions, 1, state)
		s.raise(evictionAge, snap.Age(summaries[i].Since), state)
	}
}

func (s samples) addAsks(asks []eviction.Asked) {
	for i := range asks {
		if progress := asks[i].Progress; progress.State != eviction.Gone {
			s.add(postponed, 1, asks[i].Drainer, progress.Responder)
		}
	}
}
