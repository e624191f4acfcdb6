package capacity

import (
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/cloud"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const kindCause snapshot.Kind = "Cause"

// irrelevant are the kinds of evidence that no count rests on.
var irrelevant = []snapshot.Kind{
	snapshot.KindEvent, snapshot.KindLease, snapshot.KindLog, snapshot.KindService, snapshot.KindEndpoints, snapshot.KindEndpointSlice,
	snapshot.KindDeployment, snapshot.KindReplicaSet, snapshot.KindStatefulSet, snapshot.KindJob, snapshot.KindBudget,
	snapshot.KindMutatingWebhook, snapshot.KindValidatingWebhook, snapshot.KindRouteTable, snapshot.KindServiceCIDR,
}

// Gaps returns the missing evidence that bears on the counts, each with what to pass.
func (m *Model) Gaps() []snapshot.Gap { return m.gapsIn("") }

// ofCountsOnly are the kinds of gap that say how much more would fit, and nothing about who holds an address now.
var ofCountsOnly = []snapshot.Kind{
	kindCause, snapshot.KindPodRange, snapshot.KindDaemonSet, snapshot.KindConfigMap, snapshot.KindInstanceType,
	cloud.KindAutoscaledPool,
}

// MapGaps returns the missing evidence that bears on the map of a subnet.
func (m *Model) MapGaps() []snapshot.Gap { return without(m.Gaps(), ofCountsOnly...) }

// SetWhatIf adds the answer to a question, which may be nil. Once the answer about existing nodes is certain, it
// drops the gaps that are only about new ones.
func (r *Report) SetWhatIf(v *Verdict) {
	if r.WhatIf = v; v != nil && v.addsOnlyPods && v.Answer != Unknown {
		r.Gaps = without(r.Gaps, snapshot.KindPodRange, cloud.KindAutoscaledPool)
	}
}

// without removes the gaps of some kinds, except those that may hide a cause.
func without(gaps []snapshot.Gap, kinds ...snapshot.Kind) []snapshot.Gap {
	return slices.DeleteFunc(gaps, func(gap snapshot.Gap) bool {
		return !gap.MayHideCause && slices.Contains(kinds, gap.Kind)
	})
}

// gapsIn leaves out the unknown limits of other zones' nodes and subnets. It keeps their unexplained failures, whose
// cause may reach any zone, and the gaps of other node pools, which may share a subnet.
func (m *Model) gapsIn(zone string) []snapshot.Gap {
	isElsewhere := func(other string) bool { return zone != "" && other != "" && other != zone }
	gaps := slices.DeleteFunc(slices.Concat(m.snapshot.Gaps, m.network.Gaps()), func(gap snapshot.Gap) bool {
		return slices.Contains(irrelevant, gap.Kind)
	})
	add := func(applies bool, gap snapshot.Gap) {
		if applies && !slices.ContainsFunc(gaps, func(other snapshot.Gap) bool { return other.Kind == gap.Kind }) {
			gaps = append(gaps, gap)
		}
	}
	types, unserved, failing := m.uncountable(isElsewhere)
	add(len(m.snapshot.Nodes) == 0 && !m.snapshot.Coverage.Covers(snapshot.KindNode, ""), snapshot.Gap{
		Kind:         snapshot.KindNode,
		Summary:      "No nodes were read, so it is not known how many more pods fit.",
		MayHideCause: len(m.snapshot.Cloud.Subnets) == 0,
		Remedy:       "Run this command, and pass the file with -f.",
		Command:      cni.SaveCluster,
	})
	add(slices.ContainsFunc(m.nodes, func(n *countedNode) bool {
		return !m.snapshot.Coverage.CoversPodsOn(n.node.Name)
	}), snapshot.Gap{
		Kind:    snapshot.KindPod,
		Summary: "Pods were not read in every namespace, so the number of IP addresses in use is not known.",
		Remedy:  "Run without -n, or run this command and pass the file with -f.", Command: cni.SaveCluster,
	})
	add(len(failing) > 0, causeGap("Pods fail to get a network sandbox on "+text.List(failing, 2)+
		", although no known limit is reached. Fewer pods may fit there than shown."))
	gaps = append(gaps, m.controllerGaps()...)
	add(len(types) > 0, m.unknownTypes(types))
	ofAutoscaler := m.autoscalerGap()
	add(ofAutoscaler.Summary != "", ofAutoscaler)
	for _, n := range m.nodes {
		add(n.Gap.Summary != "", n.Gap)
	}
	for id := range m.nodesByHome() {
		add(m.snapshot.Subnet(id).Uncounted, snapshot.Gap{
			Kind:    snapshot.KindSubnet,
			Summary: "The saved subnet of the nodes has no usage figures, so its free IP addresses are not known.",
			Remedy:  "Run this command, and pass the result with -f.", Command: m.cloud.Commands.SaveSubnets,
		})
	}
	users := m.nodesByPool()
	for _, id := range slices.Sorted(maps.Keys(users)) {
		if account := m.pools[id].Map; account != nil && slices.ContainsFunc(users[id], (*countedNode).UsesPrefixes) {
			add(account.Unattributed > 0 && !isElsewhere(account.Subnet.Zone), unattributedGap(account))
		}
	}
	add(len(unserved) > 0, snapshot.Gap{
		Kind: snapshot.KindDaemonSet, Summary: "podberth cannot count IP addresses for the CNI of " +
			text.List(unserved, 2) + ", so only max-pods is known.",
		Remedy:  "If the CNI's DaemonSet was not read, run this command and pass the file with -f.",
		Command: cni.SaveCluster,
	})
	return gaps
}

// uncountable returns the instance types whose limits are unknown, the nodes without a known CNI, and the nodes whose
// pods fail although they have room.
func (m *Model) uncountable(isElsewhere func(zone string) bool) (types, unserved, failing []string) {
	for _, n := range m.nodes {
		switch {
		case n.failing && m.podsThatFit([]*countedNode{n}).Most > 0:
			failing = append(failing, n.node.Name)
		case isElsewhere(n.node.Zone()):
		case m.network.For(n.node) == nil:
			unserved = append(unserved, n.node.Name)
		case n.LimitedBy == cni.LimitENISlots && !n.Limit.Known && !slices.Contains(types, n.node.InstanceType()):
			types = append(types, n.node.InstanceType())
		}
	}
	return types, unserved, failing
}

func unattributedGap(account *blocks.Map) snapshot.Gap {
	return snapshot.Gap{
		Kind: snapshot.KindInterface,
		Summary: account.Subnet.ID + " has " + text.Count(account.Unattributed, "used IP address") +
			" on no listed ENI, so a /28 block that looks free may be in use.",
		Remedy: "Try again. If they remain, they are hidden, reserved or used by another account. " +
			"Run this command as the VPC's owner, and pass the file with -f.",
		Command: account.Cloud.Commands.SaveInterfaces,
	}
}

func (m *Model) unknownTypes(types []string) snapshot.Gap {
	if types = slices.DeleteFunc(types, func(name string) bool { return name == "" }); len(types) == 0 {
		return snapshot.Gap{
			Kind:    snapshot.KindInstanceType,
			Summary: "Some nodes have no instance-type label, so their ENI and IP address limits are not known.",
			Remedy:  "Pass the nodes as YAML or JSON, with their labels.", Command: cni.SaveCluster,
		}
	}
	gap := snapshot.Gap{
		Kind:    snapshot.KindInstanceType,
		Summary: "The ENI and IP address limits of instance type " + text.List(types, 3) + " are not known.",
		Remedy:  "Look them up with the cloud's own tools.",
	}
	if save := m.cloud.Commands.SaveInstanceTypes; save != nil {
		gap.Remedy, gap.Command = "Run this command, and pass the file with -f.", save(types)
	}
	return gap
}

// causeGap is a fault that makes the counts uncertain, and that diagnose can explain.
func causeGap(summary string) snapshot.Gap {
	return snapshot.Gap{
		Kind: kindCause, Summary: summary, Remedy: "Find the cause first.", Command: "podberth diagnose",
	}
}
