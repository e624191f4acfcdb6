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
)

var symptoms = cni.Symptoms{
	LogMarks: []string{"azure-vnet", "azure cns"},
	ScaleUps: []cni.ScaleUpError{{
		Phrases: subnetIsFull,
		Code:    finding.SubnetExhausted,
		Subnet:  regexp.MustCompile(`Subnet ([\w.-]+) with`),
		Step:    AddPoolInNewSubnet(),
	}},
}
