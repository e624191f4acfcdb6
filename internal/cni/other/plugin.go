// Package other is the CNIs that podberth knows only by their agents' names. Their nodes get the generic checks alone.
package other

import (
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// Multus passes each pod on to another CNI, and gives out no addresses itself.
const Multus snapshot.Role = "multus"

// Plugin describes these CNIs to the rest of podberth.
var Plugin = &cni.Plugin{
	ID: "other",
	Components: []cni.Component{
		{Role: Multus, Kind: cni.NodeAgent, Aliases: []string{"kube-multus-ds", "tke-cni-agent"}},
		{Role: "kube-ovn-controller", Kind: cni.Controller},
		{Role: snapshot.OtherAgent, Kind: cni.NodeAgent, Aliases: []string{
			"weave-net", "antrea-agent", "kube-ovn-cni", "vpc-native-ip-cni",
		}},
	},
	Symptoms: symptoms,
	Detect:   detect,
}

// detect matches the nodes of these agents, so that weaker signs do not give them to a CNI that is not there.
func detect(s *snapshot.Snapshot) cni.Detector {
	agents := cni.NewAgents(s, snapshot.OtherAgent)
	return cni.Detector{Match: func(node *snapshot.Node) cni.Match {
		return cni.Match{Sign: agents.Sign(node), Authority: cni.RarelyAllocates}
	}}
}
