// Package azure declares Microsoft Azure. Its networks are not read.
package azure

import (
	"regexp"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Provider declares the cloud.
var Provider = &cloud.Provider{
	Name: "azure", Title: "Azure",
	ProviderID: regexp.MustCompile(`^azure://`),
	Subnets:    cloud.SubnetRules{ReservedFirst: 4, ReservedLast: 1, LargestBits: 2, SmallestBits: 29},
	Errors: cloud.ErrorPhrases{
		Denied: phrase.Common("authorizationfailed"), OverQuota: phrase.Common("quotaexceeded"),
	},
	Commands: cloud.Commands{
		ShowNetwork: "az network vnet show --resource-group GROUP --name VNET" +
			" --query '[addressSpace, subnets[].addressPrefix]'",
		CreateSubnet: createSubnet,
		UseSubnet:    startNodesIn,
	},
}

func createSubnet(_ *snapshot.Snapshot, subnet cloud.NewSubnet) []finding.Step {
	create := text.Command("az network vnet subnet create --resource-group GROUP --vnet-name VNET"+
		" --name %s --address-prefixes %s", subnet.Name, subnet.CIDR.String())
	return []finding.Step{finding.Cloud("Create the subnet; the virtual network's address space must hold it",
		"SUBNET=$("+create+" --query id -o tsv)", finding.Nothing)}
}

func startNodesIn(_ *snapshot.Snapshot, _ *snapshot.Node, subnet cloud.NewSubnet) finding.Step {
	return finding.Cloud("Add a node pool in it; use --pod-subnet-id if pods have a subnet of their own. "+
		"AKS refuses this in a virtual network that it manages itself",
		"az aks nodepool add --resource-group GROUP --cluster-name CLUSTER --name POOL --vnet-subnet-id "+subnet.Word(),
		finding.Nothing)
}
