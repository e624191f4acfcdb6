package azure

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

func terraform(s *snapshot.Snapshot, like *snapshot.Node, subnet cloud.NewSubnet) string {
	home, ofPods := placesOf(s, like)
	code, id := "", "azurerm_subnet."+subnet.Name+".id"
	if existing := s.Subnet(subnet.ID); existing != nil {
		id = text.HCL("%s", existing.Path)
	} else {
		code = subnetCode(subnet, cmp.Or(s.Subnet(subnet.RoutesOf), home), ofPods.ID != "")
	}
	subnets := "  vnet_subnet_id        = " + id + "\n"
	if ofPods.ID != "" {
		subnets = text.HCL("  vnet_subnet_id        = %s\n", home.Path) + "  pod_subnet_id         = " + id + "\n"
	}
	cluster := cmp.Or(s.Cloud.Cluster, &snapshot.ManagedCluster{Path: "CLUSTER_ID"})
	// az prints this part of a cluster's ID in lower case, which the provider refuses.
	clusterID := strings.Replace(cluster.Path, "/resourcegroups/", "/resourceGroups/", 1)
	// A pool's name has at most 12 letters and digits.
	name := fmt.Sprintf("pods%x", subnet.CIDR.Addr().AsSlice())
	return code + text.HCL(`# Copy the zones, labels and taints of the pool that this one follows.
resource "azurerm_kubernetes_cluster_node_pool" %s {
  name                  = %s
  kubernetes_cluster_id = %s
  vm_size               = %s
  node_count            = 1
`, subnet.Name, name, clusterID, cmp.Or(like.InstanceType(), "TYPE")) +
		fmt.Sprintf("  max_pods              = %d\n", cmp.Or(like.MaxPods(), 30)) + subnets + "}\n"
}

func subnetCode(subnet cloud.NewSubnet, model *snapshot.Subnet, isForPods bool) (code string) {
	group, vnet, _ := strings.Cut(cmp.Or(subnet.VPC, "GROUP/VNET"), "/")
	if subnet.OutsideVPC {
		code = "# First add " + subnet.CIDR.String() + " to the address_space of the azurerm_virtual_network.\n"
	}
	code += text.HCL(`resource "azurerm_subnet" %[1]s {
  name                 = %[1]s
  resource_group_name  = %[2]s
  virtual_network_name = %[3]s
  address_prefixes     = [%[4]s]
`, subnet.Name, group, vnet, subnet.CIDR.String())
	if isForPods {
		code += `
  delegation {
    name = "aks-delegation"
    service_delegation {
      name    = "Microsoft.ContainerService/managedClusters"
      actions = ["Microsoft.Network/virtualNetworks/subnets/join/action"]
    }
  }
`
	}
	code += "}\n\n"
	for _, attached := range attachments(model) {
		key := attached.kind + "_id"
		code += fmt.Sprintf("resource \"azurerm_subnet_%s_association\" %q {\n  %-*s = azurerm_subnet.%s.id\n  %s = "+
			"%s\n}\n\n",
			attached.kind, subnet.Name, len(key), "subnet_id", subnet.Name, key, text.HCL("%s", attached.id))
	}
	return code
}
