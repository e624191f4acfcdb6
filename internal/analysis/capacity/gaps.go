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
	for _, st := range m.sites {
		switch {
		case st.failing && m.podsThatFit([]*site{st}).Most > 0:
			failing = append(failing, st.node.Name)
		case m.network.For(st.node) == nil:
			unserved = append(unserved, st.node.Name)
		case st.LimitedBy == cni.LimitENISlots && !st.Limit.Known && !slices.Contains(types, st.node.InstanceType()):
			types = append(types, st.node.InstanceType())
		}
	}
	add(len(m.snapshot.Nodes) == 0 && !m.snapshot.Coverage.Covers(snapshot.KindNode, ""), snapshot.Gap{
		Kind: snapshot.KindNode, Summary: "No nodes were read, so only the subnets can be counted, and every instance shows as one that cannot move.", Remedy: "Add this file with -f.", Command: saveCluster,
	})
	add(slices.ContainsFunc(m.sites, func(st *site) bool { return !m.snapshot.Coverage.CoversPodsOn(st.node.Name) }), snapshot.Gap{
		Kind: snapshot.KindPod, Summary: "Pods were not read in every namespace, so the addresses in use are not known.",
		Remedy: "Leave -n out, or add this file with -f.", Command: saveCluster,
	})
	add(len(failing) > 0, snapshot.Gap{
		Kind: "Cause", Summary: "Pods get no sandbox on " + text.List(failing, 2) + ", though no known limit is reached, so the room there is not certain.",
		Remedy: "Find the cause first.", Command: "podberth diagnose",
	})
	add(len(types) > 0, m.unknownTypes(types))
	for _, st := range m.sites {
		add(st.Doubt.Summary != "", st.Doubt)
	}
	users := m.sitesByPool()
	for _, id := range slices.Sorted(maps.Keys(users)) {
		if account := m.pools[id].Map; account != nil && slices.ContainsFunc(users[id], (*site).usesPrefixes) {
			add(account.Unattributed > 0, unattributedGap(account))
		}
	}
	add(len(unserved) > 0, snapshot.Gap{
		Kind: snapshot.KindDaemonSet, Summary: "The CNI of " + text.List(unserved, 2) + " is not one that podberth can count, so only max-pods is known.",
		Remedy: "If its agent is missing from the evidence, add this file with -f.", Command: saveCluster,
	})
	return gaps
}

func unattributedGap(account *blocks.Map) snapshot.Gap {
	return snapshot.Gap{
		Kind:    snapshot.KindInterface,
		Summary: account.Subnet.ID + " has " + text.Count(account.Unattributed, "used address") + " that no listed interface holds, and each may spoil a block.",
		Remedy:  "Read again; if they stay, they are hidden, reserved or another account's. List the interfaces as the VPC's owner, and add the file with -f.",
		Command: blocks.SaveInterfaces,
	}
}

const saveCluster = "kubectl get nodes,pods,daemonsets -A -o yaml > cluster.yaml"

func (m *Model) unknownTypes(types []string) snapshot.Gap {
	if types = slices.DeleteFunc(types, func(name string) bool { return name == "" }); len(types) == 0 {
		return snapshot.Gap{
			Kind: snapshot.KindInstanceType, Summary: "Some nodes have no instance-type label, so their limits are unknown.",
			Remedy: "Pass the nodes as YAML or JSON, with their labels.", Command: saveCluster,
		}
	}
	command := "aws ec2 describe-instance-types --instance-types " + text.Words(types)
	if m.isOn(snapshot.Tencent) {
		command = text.Command("tccli tke DescribeVpcCniPodLimits --InstanceType %s", types[0])
	}
	return snapshot.Gap{
		Kind: snapshot.KindInstanceType, Summary: "The limits of instance type " + text.List(types, 3) + " are unknown.",
		Remedy: "Add this file with -f.", Command: command + " > types.json",
	}
}
