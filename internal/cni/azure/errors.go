package azure

import (
	"regexp"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
)

var (
	noAddress = phrase.Join(
		phrase.Common("no available addresses", "not enough IPs available", "no IPs available"),
		phrase.Network("waiting on Azure CNS"))
	subnetIsFull = phrase.Network("SubnetIsFull")
	subnetFull   = phrase.Join(subnetIsFull, phrase.Common("SubnetFull"))
	subnetName   = regexp.MustCompile(`Subnet ([\w.-]+) with`)
)

var symptoms = cni.Symptoms{
	LogMarks: []string{"azure-vnet", "azure cns"},
	Errors: []cni.KnownError{{
		Phrases: subnetIsFull, Topic: cni.SubnetAddresses, Subnet: subnetName,
		Summary: "Azure reports that the subnet has too few free IP addresses.",
		Steps:   func(*cni.Case) []finding.Step { return []finding.Step{AddPoolInNewSubnet()} },
	}},
	ScaleUps: []cni.ScaleUpError{{
		// AKS calls an overlay's pod range a subnet too.
		Phrases: phrase.Network("Subnet Name networkProfile.podCIDR"), IsOnlyOfLaunch: true,
		Code: finding.ClusterCIDRExhausted,
		Step: widenOverlay("--resource-group GROUP --name CLUSTER", "WIDER_CIDR"),
	}, {
		Phrases: phrase.Network("InsufficientSubnetSize", "exceeds IPs available"), IsOnlyOfLaunch: true,
		Code: finding.SubnetExhausted,
		Step: AddPoolInNewSubnet(),
	}, {
		Phrases: phrase.Join(subnetIsFull, phrase.Network("does not have enough capacity for")),
		Code:    finding.SubnetExhausted,
		Subnet:  subnetName,
		Step:    AddPoolInNewSubnet(),
	}},
}
