package other

import (
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

var symptoms = cni.Symptoms{
	Agents: []cni.AgentErrors{
		{Name: "Weave", Roles: []snapshot.Role{snapshot.OtherAgent}, Local: phrase.Common("127.0.0.1:6784")},
	},
	Errors: []cni.KnownError{
		{
			Phrases: phrase.Network("could not allocate IP in range"), Topic: cni.PoolSpace, OfOtherNetwork: true,
			Summary: "The Whereabouts IP range of a second network is full. " +
				"Either pods use every IP address, or addresses have leaked from deleted pods.",
			Steps: func(*cni.Case) []finding.Step {
				return []finding.Step{finding.Read("Compare the range with its allocations. "+
					"Then expand the range, or let the reconciler release the leaked IP addresses",
					"kubectl get network-attachment-definitions,ippools.whereabouts.cni.cncf.io -A -o yaml")}
			},
		},
		{
			Phrases: phrase.Network("NoAvailableAddress"), Topic: cni.PoolSpace,
			Summary: "Kube-OVN reports that a subnet is full. " +
				"Either pods use every IP address, or addresses have leaked.",
			Steps: func(*cni.Case) []finding.Step {
				return []finding.Step{finding.Read(
					"Compare each subnet's used IP addresses with its IP objects and pods",
					"kubectl get subnets.kubeovn.io,ips.kubeovn.io")}
			},
		},
	},
	LeavesRouting: func(agent *snapshot.Component) bool { return agent.Role == Multus },
}
