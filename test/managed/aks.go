package managed

import (
	"cmp"
	"fmt"

	"github.com/podberth/podberth/test/fakecloud"
)

// AKSMode is where pods get their addresses.
type AKSMode int

// The modes.
const (
	NodeSubnet AKSMode = iota
	PodSubnet
	Overlay
)

// AKS is a cluster with max-pods 30, in a virtual network of another resource group.
type AKS struct {
	Mode  AKSMode
	Nodes int
	// Bits is the size of the subnet or the overlay range that pods use. TakenByOthers are addresses in that subnet.
	Bits, TakenByOthers int
	MaxSurge            string
}

// Cluster returns the cluster.
func (a AKS) Cluster() (c Cluster) {
	const vnet = "/subscriptions/s1/resourceGroups/Net/providers/Microsoft.Network/virtualNetworks/Main"
	labels, network, podSubnet := "", "networkPlugin: azure", ""
	nodeBits, podBits, ofNodes, ofPods := a.Bits, 24, a.Nodes*31+a.TakenByOthers, 0
	switch a.Mode {
	case PodSubnet:
		labels, podSubnet = "kubernetes.azure.com/podnetwork-subnet: pods", vnet+"/subnets/pods"
		nodeBits, podBits, ofNodes, ofPods = 24, a.Bits, a.Nodes, a.Nodes*17+a.TakenByOthers
	case Overlay:
		labels, network = "kubernetes.azure.com/podnetwork-type: overlay",
			fmt.Sprint("networkPluginMode: overlay, podCidr: 10.244.0.0/", a.Bits)
		nodeBits, ofNodes = 24, a.Nodes+a.TakenByOthers
	case NodeSubnet:
	}
	for i := range a.Nodes {
		name := fmt.Sprint("aks-work-vmss", i)
		c.add(node{
			name: name, zone: fmt.Sprint("westeurope-", 1+i%3), maxPods: 30,
			labels: "kubernetes.azure.com/agentpool: work, node.kubernetes.io/instance-type: Standard_D2s_v5, " +
				labels,
			spec: fmt.Sprintf(`providerID: "azure:///subscriptions/s1/resourceGroups/mc_shop_prod/providers/`+
				`Microsoft.Compute/virtualMachineScaleSets/aks-work-vmss/virtualMachines/%d"`, i),
			address: fmt.Sprint("10.224.0.", 4+i), podAddress: fmt.Sprint("10.224.0.", 100+i),
		})
	}
	usage := func(name string, used, bits int) string {
		return fmt.Sprintf(`{"currentValue": %d.0, "id": "%s/subnets/%s", "limit": %d.0,
 "name": {"value": "SubnetSpace"}}`,
			used, vnet, name, 1<<(32-bits)-5)
	}
	usages := []string{usage("nodes", ofNodes, nodeBits), usage("pods", ofPods, podBits)}
	// az lifts what the API has under "properties", and writes ID as Id.
	forms := func(wrap, id string) (clusters []string, virtualNetwork string) {
		for _, name := range []string{"test", "prod"} {
			clusters = append(clusters,
				asJSON(`{id: /subscriptions/s1/resourcegroups/shop/providers/Microsoft.ContainerService/`+
					`managedClusters/%s, kind: Base, name: %[1]s, %s}`, name,
					fmt.Sprintf(wrap, fmt.Sprintf(`nodeResourceGroup: MC_shop_%s,
 networkProfile: {serviceCidr: 10.0.0.0/16, %s}, agentPoolProfiles: [{name: work, maxPods: 30,
 upgradeSettings: {maxSurge: %s}, vnetSubnet%s: %s/subnets/nodes, podSubnet%[4]s: %[6]s}]`,
						name, network, cmp.Or(a.MaxSurge, "null"), id, vnet, cmp.Or(podSubnet, "null")))))
		}
		subnet := func(name, address string, bits int) string {
			return fmt.Sprintf("{id: %s/subnets/%s, "+wrap+"}", vnet, name,
				fmt.Sprintf("addressPrefix: %s/%d, routeTable: {id: /subscriptions/s1/routeTables/main}", address,
					bits))
		}
		return clusters, asJSON("{id: %s, name: Main, "+wrap+"}", vnet,
			"virtualNetworkPeerings: [{"+fmt.Sprintf(wrap,
				"remoteAddressSpace: {addressPrefixes: [10.246.0.0/16]}")+"}], "+
				"addressSpace: {addressPrefixes: [10.224.0.0/12]}, subnets: "+
				list(subnet("nodes", "10.224.0.0", nodeBits), subnet("pods", "10.225.0.0", podBits)))
	}
	clusters, virtualNetwork := forms("%s", "Id")
	c.Files = map[string]string{"aks.json": list(clusters...), "vnet.json": virtualNetwork,
		"usage.json": list(usages...)}
	clusters, virtualNetwork = forms("properties: {%s}", "ID")
	c.Replies = fakecloud.Replies{"/managedClusters": clusters, vnet: {virtualNetwork}, "/Main/usages": usages}
	return c
}
