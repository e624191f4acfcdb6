package hostlocal

import (
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

var (
	// NoRange is how agents say that their node has no range.
	NoRange = phrase.Join(
		phrase.Network("pod cidr not assigned", "PodCIDR not available"),
		phrase.Common("no PodCIDR", "no pod CIDR", "PodCIDR is empty", "does not have a PodCIDR",
			"does not have a valid PodCIDR", "node.Spec.PodCIDR not set", "lack of PodCIDR"))
	// RangeFull is how a plugin says that its node's range has no free address.
	RangeFull = phrase.Join(
		phrase.Network("no IP addresses available in range", "no IP addresses available in network"),
		phrase.Common("range is full"))

	noneLeft       = phrase.Network("CIDRNotAvailable", "no remaining CIDRs")
	notAssigned    = phrase.Network("CIDRAssignmentFailed")
	outsideNetwork = phrase.Common("does not contain", "does not fall within")
)

var symptoms = cni.Symptoms{
	LogMarks: []string{"/run/flannel/", "kubernetes subnet manager"},
	Agents: []cni.AgentErrors{{
		Name: "flannel", Roles: []snapshot.Role{Flannel, Canal}, Local: phrase.Common("/run/flannel/subnet.env"),
	}},
	Errors: []cni.KnownError{{
		Phrases: phrase.Network("no IP addresses available in range", "could not allocate IP in range",
			"NoAvailableAddress"),
		Topic:   cni.PoolSpace,
		Summary: "The CNI says that its range is full: of pods, or of leases for pods that are gone.",
	}},
	ScaleUps: []cni.ScaleUpError{{
		Phrases: phrase.Common("IP_SPACE_EXHAUSTED", "IP space exhausted", "IP space of"),
		Code:    finding.ClusterCIDRExhausted,
		Step:    AddGKERange(),
	}},
	LeavesRouting: func(agent *snapshot.Component) bool { return agent.Role == Netd || agent.Role == TKEBridge },
}
