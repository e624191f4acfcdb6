package terway

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/alibaba"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

type allocator struct {
	snapshot *snapshot.Snapshot
	agents   *cni.Agents
	served   []*snapshot.Node
	records  map[string]*record
	// vSwitches are those of the cluster's configuration, by zone.
	vSwitches map[string][]string
}

func (*allocator) Name() string { return "Terway" }

// Controllers names the control plane only where it gives out the addresses. Otherwise each agent does.
func (a *allocator) Controllers() []snapshot.Role {
	if !slices.ContainsFunc(a.served, func(node *snapshot.Node) bool {
		return a.records[node.Name] != nil && a.records[node.Name].Held > 0
	}) {
		return nil
	}
	return []snapshot.Role{ControlPlane}
}

// vSwitchesOf returns the vSwitches that a node may use, or none if the evidence does not show them.
func (a *allocator) vSwitchesOf(node *snapshot.Node) []string {
	if kept := a.records[node.Name]; kept != nil && len(kept.VSwitches) > 0 {
		return kept.VSwitches
	}
	if node.Labels["terway-config"] != "" {
		return nil // The node has a configuration of its own.
	}
	return a.vSwitches[node.Zone()]
}

func (a *allocator) Count(node *snapshot.Node) cni.Count {
	vSwitches := a.vSwitchesOf(node)
	count := cni.Count{
		Mode: "ENI addresses", LimitedBy: cni.LimitENISlots, BranchResource: memberENI,
		InUse:  cni.AddressesInUse(a.snapshot, node, memberENI),
		Growth: cni.Growth{Pools: vSwitches, PoolsUnknown: len(vSwitches) == 0, Step: 1, InCloudSubnets: true},
		Gap: snapshot.Gap{
			Kind: snapshot.KindSubnet, Remedy: "This command shows them:", Command: alibaba.ShowVSwitches(node),
			Summary: "podberth does not read Alibaba Cloud's vSwitches, so their free IP addresses are not known.",
		},
	}
	if limit, err := strconv.Atoi(node.Annotations[limitAnnotation]); err == nil && limit > 0 {
		count.Limit = cni.Known(limit)
	}
	switch kept := a.records[node.Name]; {
	case kept != nil && kept.UsesPrefixes:
		count.Mode = "ENI prefixes"
	case kept != nil && kept.Held > 0:
		count.Held = cni.Known(kept.Held)
	}
	return count
}

// Pools returns the vSwitches by name alone, because nothing in the cluster says what is free in them.
func (a *allocator) Pools() (pools []*cni.Pool) {
	seen := map[string]bool{}
	for _, node := range a.served {
		for _, id := range a.vSwitchesOf(node) {
			if !seen[id] {
				seen[id], pools = true, append(pools, &cni.Pool{ID: id, Kind: cni.CloudSubnet, Zone: node.Zone()})
			}
		}
	}
	return pools
}

func (*allocator) Gaps() []snapshot.Gap { return nil }

// RangeAdvice implements cni.RangeAdviser.
func (a *allocator) RangeAdvice() cni.RangeAdvice {
	steps := func(subnet cloud.NewSubnet, nodes []*snapshot.Node) []finding.Step {
		return a.addVSwitch(slices.Concat(nodes, a.served, []*snapshot.Node{{}})[0], subnet.Zone, subnet.CIDR.String())
	}
	return cni.RangeAdvice{Cloud: alibaba.Provider, Steps: steps}
}

// addVSwitch returns the steps that give the pods of a zone a further vSwitch.
func (a *allocator) addVSwitch(node *snapshot.Node, zone, cidr string) []finding.Step {
	namespace, daemonSet := cmp.Or(a.agents.Namespace(), "kube-system"), "terway-eniip"
	if workload := a.agents.DaemonSet(node); workload != nil {
		daemonSet = workload.Name
	} else if pod := a.agents.Pod(node); pod != nil && pod.IsDaemon() {
		daemonSet = pod.Controller.Name
	}
	return []finding.Step{
		alibaba.CreateVSwitch(node, zone, cidr),
		finding.Cluster(`Add the new vSwitch to its zone under "vswitches" in eni_conf, and keep the others`,
			text.Command("kubectl -n %s edit configmap %s", namespace,
				cmp.Or(node.Labels["terway-config"], configName)),
			finding.Nothing),
		finding.Cluster("Restart Terway, which reads the list when it starts. An attached ENI keeps its old vSwitch",
			text.Command("kubectl -n %s rollout restart %s", namespace, "daemonset/"+daemonSet),
			"new pods on each node wait while its agent starts"),
	}
}
