package hostlocal

import (
	"fmt"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

var (
	// NoRange is how agents say that their node has no range.
	NoRange = phrase.Join(
		phrase.Network("pod cidr not assigned", "PodCIDR not available", "PodCIDR is empty"),
		phrase.Common("no PodCIDR", "no pod CIDR", "does not have a PodCIDR",
			"does not have a valid PodCIDR", "node.Spec.PodCIDR not set", "lack of PodCIDR"))
	// RangeFull is how a plugin says that its node's range has no free address.
	RangeFull = phrase.Join(
		phrase.Network("no IP addresses available in range", "no IP addresses available in network"),
		phrase.Common("range is full"))

	noneLeft       = phrase.Network("CIDRNotAvailable", "no remaining CIDRs")
	notAssigned    = phrase.Network("CIDRAssignmentFailed")
	outsideNetwork = phrase.Join(phrase.Network("flannel net config doesn't contain"),
		phrase.Common("does not contain", "does not fall within"))
)

var symptoms = cni.Symptoms{
	LogMarks: []string{"/run/flannel/", "kubernetes subnet manager"},
	Agents: []cni.AgentErrors{{
		Name: "flannel", Roles: []snapshot.Role{Flannel, Canal},
		Local: phrase.Join(phrase.Common("/run/flannel/subnet.env"), phrase.Network("subnet.env: no such file")),
	}},
	Errors: []cni.KnownError{
		{
			Phrases: phrase.Network("no IP addresses available in range"),
			Topic:   cni.PoolSpace,
			Summary: "The CNI reports that its IP range is full. " +
				"Either pods use every IP address, or addresses have leaked from deleted pods.",
		},
		missingModule("br_netfilter", cni.AgentHealth, "",
			phrase.Network("Failed to check br_netfilter", "bridge-nf-call-iptables: no such file")),
		missingModule("vxlan", cni.AgentHealth, notSupported,
			phrase.Network("flannel exited", "Error registering network", "failed to create vxlan")),
		missingModule("bridge", cni.Configuration, notSupported, phrase.Network("failed to create bridge")),
		missingModule("veth", cni.Configuration, notSupported, phrase.Network("failed to make veth pair")),
	},
	ScaleUps: []cni.ScaleUpError{{
		Phrases: phrase.Join(phrase.Network("IP_SPACE_EXHAUSTED", "IP space exhausted", "ip.space.exhausted"),
			phrase.Common("IP space of")),
		Code: finding.ClusterCIDRExhausted,
		Step: AddGKERange(),
	}},
	LeavesRouting: func(agent *snapshot.Component) bool { return agent.Role == Netd || agent.Role == TKEBridge },
}

// notSupported is the kernel's answer when asked for a kind of link whose module it lacks.
const notSupported = "operation not supported"

func missingModule(module string, topic cni.Topic, with string, phrases phrase.Set) cni.KnownError {
	return cni.KnownError{
		Phrases: phrases, With: with, Topic: topic,
		Summary: "The CNI fails because the kernel module " + module + " is not loaded.",
		Steps: func(c *cni.Case) []finding.Step {
			load := fmt.Sprintf("sudo modprobe %[1]s && echo %[1]s | sudo tee /etc/modules-load.d/%[1]s.conf", module)
			return []finding.Step{finding.Host("Load "+module+", now and at every boot. "+
				"If the module is not found, install the extra modules package for the running kernel", c.OnHost(load),
				finding.Nothing)}
		},
	}
}
