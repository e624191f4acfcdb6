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
			Summary: "The Whereabouts range of a second network is full: of pods, or of leases for pods that are gone.",
			Steps: func(*cni.Case) []finding.Step {
				return []finding.Step{finding.Read("Compare the range with its leases; widen it, "+
					"or let the reconciler free those of pods that are gone",
					"kubectl get network-attachment-definitions,ippools.whereabouts.cni.cncf.io -A -o yaml")}
			},
		},
		{
			Phrases: phrase.Network("NoAvailableAddress"), Topic: cni.PoolSpace,
			Summary: "Kube-OVN says that a subnet is full: of pods, or of addresses that it never freed.",
			Steps: func(*cni.Case) []finding.Step {
				return []finding.Step{finding.Read("Compare each subnet's used addresses with its IP objects and pods",
					"kubectl get subnets.kubeovn.io,ips.kubeovn.io")}
			},
		},
	},
	LeavesRouting: func(agent *snapshot.Component) bool { return agent.Role == Multus },
}
