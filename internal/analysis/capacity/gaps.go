package capacity

import (
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// irrelevant are the kinds of evidence that no count rests on.
var irrelevant = []snapshot.Kind{
	snapshot.KindEvent, snapshot.KindLease, snapshot.KindLog, snapshot.KindService, snapshot.KindEndpoints, snapshot.KindEndpointSlice,
	snapshot.KindDeployment, snapshot.KindReplicaSet, snapshot.KindStatefulSet, snapshot.KindJob, snapshot.KindBudget,
	snapshot.KindMutatingWebhook, snapshot.KindValidatingWebhook, snapshot.KindRouteTable, snapshot.KindServiceCIDR,
}

// Gaps returns the missing evidence that bears on the counts, each with what to pass.
func (m *Model) Gaps() []snapshot.Gap {
	gaps := slices.DeleteFunc(slices.Concat(m.snapshot.Gaps, m.network.Gaps()), func(gap snapshot.Gap) bool {
		return slices.Contains(irrelevant, gap.Kind)
	})
	add := func(applies bool, gap snapshot.Gap) {
		if applies && !slices.ContainsFunc(gaps, func(other snapshot.Gap) bool { return other.Kind == gap.Kind }) {
			gaps = append(gaps, gap)
		}
	}
	var types, unserved, failing []string
	for _, n := range m.nodes {
		switch {
		case n.failing && m.podsThatFit([]*countedNode{n}).Most > 0:
			failing = append(failing, n.node.Name)
		case m.network.For(n.node) == nil:
			unserved = append(unserved, n.node.Name)
		case n.LimitedBy == cni.LimitENISlots && !n.Limit.Known && !slices.Contains(types, n.node.InstanceType()):
			types = append(types, n.node.InstanceType())
		}
	}
	add(len(m.snapshot.Nodes) == 0 && !m.snapshot.Coverage.Covers(snapshot.KindNode, ""), snapshot.Gap{
		Kind:         snapshot.KindNode,
		Summary:      "No nodes were read, so it is not known how many more pods fit.",
		MayHideCause: len(m.snapshot.Cloud.Subnets) == 0,
		Remedy:       "Add this file with -f.",
		Command:      cni.SaveCluster,
	})
	add(slices.ContainsFunc(m.nodes, func(n *countedNode) bool {
		return !m.snapshot.Coverage.CoversPodsOn(n.node.Name)
	}), snapshot.Gap{
		Kind: snapshot.KindPod, Summary: "Pods were not read in every namespace, so the addresses in use are not known.",
		Remedy: "Leave -n out, or add this file with -f.", Command: cni.SaveCluster,
	})
	add(len(failing) > 0, snapshot.Gap{
		Kind: "Cause", Summary: "Pods get no sandbox on " + text.List(failing, 2) + ", though no known limit is reached, so the room there is not certain.",
		Remedy: "Find the cause first.", Command: "podberth diagnose",
	})
	add(len(types) > 0, m.unknownTypes(types))
	if gap := m.autoscalerGap(); gap.Summary != "" {
		add(true, gap)
	}
	for _, n := range m.nodes {
		add(n.Gap.Summary != "", n.Gap)
	}
	for id := range m.nodesByHome() {
		add(m.snapshot.Subnet(id).Uncounted, snapshot.Gap{
			Kind:    snapshot.KindSubnet,
			Summary: "The nodes' subnet was saved without its use, so what is free in it is unknown.",
			Remedy:  "Add what this saves with -f.", Command: m.cloud.Commands.SaveSubnets,
		})
	}
	users := m.nodesByPool()
	for _, id := range slices.Sorted(maps.Keys(users)) {
		if account := m.pools[id].Map; account != nil && slices.ContainsFunc(users[id], (*countedNode).UsesPrefixes) {
			add(account.Unattributed > 0, unattributedGap(account))
		}
	}
	add(len(unserved) > 0, snapshot.Gap{
		Kind: snapshot.KindDaemonSet, Summary: "The CNI of " + text.List(unserved, 2) + " is not one that podberth can count, so only max-pods is known.",
		Remedy: "If its agent is missing from the evidence, add this file with -f.", Command: cni.SaveCluster,
	})
	return gaps
}

func unattributedGap(account *blocks.Map) snapshot.Gap {
	return snapshot.Gap{
		Kind:    snapshot.KindInterface,
		Summary: account.Subnet.ID + " has " + text.Count(account.Unattributed, "used address") + " that no listed interface holds, and each may spoil a block.",
		Remedy:  "Read again; if they stay, they are hidden, reserved or another account's. List the interfaces as the VPC's owner, and add the file with -f.",
		Command: account.Cloud.Commands.SaveInterfaces,
	}
}

func (m *Model) unknownTypes(types []string) snapshot.Gap {
	if types = slices.DeleteFunc(types, func(name string) bool { return name == "" }); len(types) == 0 {
		return snapshot.Gap{
			Kind: snapshot.KindInstanceType, Summary: "Some nodes have no instance-type label, so their limits are unknown.",
			Remedy: "Pass the nodes as YAML or JSON, with their labels.", Command: cni.SaveCluster,
		}
	}
	gap := snapshot.Gap{
		Kind: snapshot.KindInstanceType, Summary: "The limits of instance type " + text.List(types, 3) + " are unknown.",
		Remedy: "Look them up with the cloud's own tools.",
	}
	if save := m.cloud.Commands.SaveInstanceTypes; save != nil {
		gap.Remedy, gap.Command = "Add this file with -f.", save(types)
	}
	return gap
}
