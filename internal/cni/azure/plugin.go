// Package azure is Azure CNI: addresses from the node's subnet, from a pod subnet, or from an overlay.
package azure

import (
	azurecloud "github.com/podberth/podberth/internal/cloud/azure"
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

// detect recognises Azure CNI by its components, its node records, or Azure nodes that have no podCIDR.
func detect(s *snapshot.Snapshot) cni.Detector {
	a := &allocator{snapshot: s, records: map[string]*snapshot.NodeIPAM{}}
	a.subnets = cni.NewSubnets(s, azurecloud.Provider)
	for _, record := range s.NodeIPAMs {
		if record.Kind == KindNodeNetworkConfig {
			a.records[record.Name] = record
		}
		if record.Kind == KindSubnetState {
			a.exhausted = append(a.exhausted, record.Name)
		}
	}
	agents := cni.NewAgents(s, Agent, Monitor)
	onAzure := s.AnyNode(azurecloud.Provider.Runs)
	ofCluster := max(
		cni.If(agents.Exist() || onAzure && !s.AnyNode((*snapshot.Node).HasPodCIDR), cni.ByPlatform),
		cni.If(len(a.records) > 0 || s.AnyNode(a.isDynamic), cni.ByRecord),
		cni.SignInMessages(s, []string{"azure-vnet", "Azure CNS"}, []string{"No available addresses"}))
	return cni.Detector{
		Match: func(node *snapshot.Node) cni.Match {
			sign := max(ofCluster, agents.Sign(node), cni.If(a.isDynamic(node), cni.ByDeclaration))
			return cni.Match{Sign: sign, Authority: cni.Allocates}
		},
		Allocator: func(nodes []*snapshot.Node) cni.Allocator {
			a.countOverlay(nodes)
			a.countSubnets(nodes)
			return a
		},
	}
}

func (*allocator) Name() string { return "Azure CNI" }

func (*allocator) Controllers() []snapshot.Role { return nil }
