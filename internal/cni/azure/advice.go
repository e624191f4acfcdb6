package azure

import (
	"github.com/podberth/podberth/internal/finding"
)

// AddPoolInNewSubnet returns the step that gives an AKS cluster more addresses.
func AddPoolInNewSubnet() finding.Step {
	return finding.Cloud("Add a node pool in a new, larger subnet, because a node pool's subnet cannot be changed. "+
		"This is not possible if AKS manages the virtual network",
		"az aks nodepool add --resource-group GROUP --cluster-name CLUSTER --name POOL --vnet-subnet-id NODE_SUBNET_ID --pod-subnet-id POD_SUBNET_ID", finding.Nothing)
}

func widenOverlay(clusterFlags, cidr string) finding.Step {
	return finding.Cloud("Expand the pod CIDR to one that contains the current CIDR. "+
		"AKS allows this only for Azure CNI Overlay with Linux nodes",
		"az aks update "+clusterFlags+" --pod-cidr "+cidr, finding.Nothing)
}

const overlayCode = `# Set pod_cidr to this in the network_profile of the azurerm_kubernetes_cluster.
# If the plan would then replace the cluster, widen the range with az first.
locals {
  pod_cidr = %s
}
`
