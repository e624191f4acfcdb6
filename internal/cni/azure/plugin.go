// Package azure is Azure CNI: addresses from the node's subnet, from a pod subnet, or from an overlay.
package azure

import (
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// The roles of Azure CNI's components.
const (
	Agent   snapshot.Role = "azure-cns"
	Monitor snapshot.Role = "azure-cni-networkmonitor"
)

// Plugin describes this CNI to the rest of podberth.
var Plugin = &cni.Plugin{
	ID: "azure",
	Components: []cni.Component{
		{Role: Agent, Kind: cni.NodeAgent, Aliases: []string{"azure-cns-win"}},
		{Role: Monitor, Kind: cni.NodeHelper},
	},
	Resources: resources,
	Symptoms:  symptoms,
	Detect:    detect,
}

// detect recognises Azure CNI by its components, its node records, or Azure nodes that have no range.
func detect(s *snapshot.Snapshot) cni.Allocator {
	a := &allocator{snapshot: s, records: map[string]*snapshot.NodeIPAM{}}
	for _, record := range s.NodeIPAMs {
		if record.Kind == snapshot.KindNodeNetworkConfig {
			a.records[record.Name] = record
		}
		if record.Kind == snapshot.KindSubnetState {
			a.exhausted = append(a.exhausted, record.Name)
		}
	}
	labelled := slices.ContainsFunc(s.Nodes, func(n *snapshot.Node) bool { return n.Labels["kubernetes.azure.com/podnetwork-type"] != "" })
	onAzure := slices.ContainsFunc(s.Nodes, func(n *snapshot.Node) bool { return n.Provider() == snapshot.Azure })
	otherwise := slices.ContainsFunc(s.Nodes, func(n *snapshot.Node) bool { return len(n.PodCIDRs) > 0 }) ||
		s.Runs(snapshot.Cilium) || s.Runs(snapshot.Flannel) || len(s.IPAMBlocks) > 0
	if len(a.records) > 0 || labelled || s.Runs(snapshot.AzureCNS) || s.Runs(snapshot.AzureMonitor) || onAzure && !otherwise ||
		cni.Mentions(s, "azure-vnet", "Azure CNS", "No available addresses") {
		a.countOverlay()
		return a
	}
	return nil
}

func (*allocator) Name() string { return "Azure CNI" }

func (*allocator) Controllers() []snapshot.Role { return nil }

func (*allocator) Manages(*snapshot.Node) bool { return true }
