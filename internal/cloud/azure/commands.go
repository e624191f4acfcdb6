package azure

import (
	"cmp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// ClusterFlags returns the flags that name the cluster, or words to fill in. az has two names for the second.
func ClusterFlags(s *snapshot.Snapshot, nameFlag string) string {
	cluster := cmp.Or(s.Cloud.Cluster, &snapshot.ManagedCluster{ID: "CLUSTER", Project: "GROUP"})
	return text.Command("--resource-group %s "+nameFlag+" %s", cluster.Project, cluster.ID) +
		inSubscription(cluster.Path)
}

func inSubscription(id string) string {
	if subscription, _ := GroupOf(id); subscription != "" {
		return text.Command(" --subscription %s", subscription)
	}
	return ""
}

func poolCommand(s *snapshot.Snapshot, verb, pool string) string {
	return "az aks nodepool " + verb + " " + ClusterFlags(s, "--cluster-name") + text.Command(" --name %s", pool)
}

func vnetCommand(verb, vnet, nameFlag string) string {
	group, name, _ := strings.Cut(cmp.Or(vnet, "GROUP/VNET"), "/")
	return "az network vnet " + verb + text.Command(" --resource-group %s "+nameFlag+" %s", group, name)
}

// placesOf returns the subnet of a node and, if its pods have another, that too. Either may be empty.
func placesOf(s *snapshot.Snapshot, like *snapshot.Node) (home, ofPods *snapshot.Subnet) {
	home, ofPods = &snapshot.Subnet{}, &snapshot.Subnet{}
	for _, subnet := range s.Cloud.Subnets {
		if slices.ContainsFunc(like.InternalIPs, subnet.CIDR.Contains) {
			home = subnet
		}
		if pool := s.NodePool(like.Pool()); pool != nil && pool.PodSubnet == subnet.ID {
			ofPods = subnet
		}
	}
	return home, ofPods
}

func createSubnet(s *snapshot.Snapshot, subnet cloud.NewSubnet) (steps []finding.Step) {
	model, cidr := cmp.Or(s.Subnet(subnet.RoutesOf), &snapshot.Subnet{}), subnet.CIDR.String()
	if subnet.OutsideVPC {
		steps = append(steps, finding.Cloud("Add the CIDR to the virtual network. Then sync its peerings",
			vnetCommand("update", subnet.VPC, "--name")+inSubscription(model.Path)+
				text.Command(" --add addressSpace.addressPrefixes %s", cidr), finding.Nothing))
	}
	create := vnetCommand("subnet create", subnet.VPC, "--vnet-name") + inSubscription(model.Path) +
		text.Command(" --name %s --address-prefixes %s", subnet.Name, cidr)
	for _, attached := range attachments(model) {
		create += text.Command(" --"+strings.ReplaceAll(attached.kind, "_", "-")+" %s", attached.id)
	}
	return append(steps, finding.Cloud("Create the subnet. It must be inside the virtual network's address space",
		"SUBNET=$("+create+" --query id -o tsv)", finding.Nothing))
}

// attachment is a resource that decides a subnet's traffic. Its kind is as Terraform writes it.
type attachment struct{ kind, id string }

func attachments(subnet *snapshot.Subnet) []attachment {
	return slices.DeleteFunc([]attachment{
		{"route_table", subnet.RouteTable}, {"nat_gateway", subnet.NATGateway},
		{"network_security_group", subnet.SecurityGroup},
	}, func(a attachment) bool { return a.id == "" })
}

func startNodesIn(s *snapshot.Snapshot, like *snapshot.Node, subnet cloud.NewSubnet) finding.Step {
	if existing := s.Subnet(subnet.ID); existing != nil {
		subnet.ID = existing.Path
	}
	what, flags := "Add a node pool in the subnet", " --vnet-subnet-id "+subnet.Word()
	if home, ofPods := placesOf(s, like); ofPods.ID != "" {
		what = "Add a node pool whose pods use the subnet"
		flags = text.Command(" --vnet-subnet-id %s --pod-subnet-id ", home.Path) + subnet.Word()
	} else if s.NodePool(like.Pool()) == nil {
		what += ". Use --pod-subnet-id if pods have a subnet of their own"
	}
	if s.Cloud.Cluster == nil {
		what += ". This does not work if AKS manages the virtual network"
	}
	return finding.Cloud(what,
		poolCommand(s, "add", "POOL")+flags, finding.Nothing)
}
