package aws

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/podberth/podberth/internal/cloud/karpenter"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	nodeGroupLabel = "eks.amazonaws.com/nodegroup"
	karpenterLabel = karpenter.PoolLabel
	saveSubnets    = "aws ec2 describe-subnets > subnets.json"
)

var commands = cloud.Commands{
	Program:        "aws",
	WhoAmI:         "aws sts get-caller-identity",
	SaveSubnets:    saveSubnets,
	SaveInterfaces: "aws ec2 describe-network-interfaces --include-managed-resources > enis.json",
	SaveVPC: func(id string) string {
		return text.Command("aws ec2 describe-vpcs --vpc-ids %s > vpcs.json", id)
	},
	SaveInstanceTypes: func(names []string) string {
		return "aws ec2 describe-instance-types --instance-types " + text.Words(names) + " > types.json"
	},
	MachineState: func(node *snapshot.Node) string {
		return text.Command("aws ec2 describe-instance-status --include-all-instances --instance-ids %s",
			node.InstanceID())
	},
	InterfaceQuota: func(*snapshot.Node) string {
		return "aws service-quotas get-service-quota --service-code vpc --quota-code L-DF5E4CA3"
	},
	Grant: grant,
	Throttled: []finding.Step{finding.Read("Find what else uses up the account's API rate limit. Then reduce its calls",
		"aws cloudtrail lookup-events --lookup-attributes AttributeKey=EventSource,AttributeValue=ec2.amazonaws.com"+
			" --max-items 200")},
	RouteTableFull: []finding.Step{
		finding.Read("List the blackhole routes of nodes that no longer exist. Delete them yourself afterwards",
			"aws ec2 describe-route-tables --filters Name=route.state,Values=blackhole"),
		finding.Read(
			"See the quota of routes per table. You can ask AWS for an increase. "+
				"The lasting fix is a CNI that needs no route per node",
			"aws service-quotas get-service-quota --service-code vpc --quota-code L-93826ACB"),
	},
	CreateSubnet: createSubnet,
	UseSubnet:    startNodesIn,
	Terraform:    terraform,
}

// CLI returns the start of a command for the cluster's region.
func CLI(s *snapshot.Snapshot) string {
	region := s.Cloud.Region
	if region == "" && len(s.Nodes) > 0 {
		region = s.Nodes[0].Labels[corev1.LabelTopologyRegion]
	}
	if region == "" {
		return "aws"
	}
	return text.Command("aws --region %s", region)
}

func createSubnet(s *snapshot.Snapshot, subnet cloud.NewSubnet) []finding.Step {
	var steps []finding.Step
	vpc, cidr := cmp.Or(subnet.VPC, "VPC"), subnet.CIDR.String()
	if subnet.OutsideVPC {
		steps = append(steps, finding.Cloud("Add the CIDR to the VPC. EKS can take up to an hour to accept it",
			CLI(s)+text.Command(" ec2 associate-vpc-cidr-block --vpc-id %s --cidr-block %s", vpc, cidr),
			finding.Nothing))
	}
	create := text.Command(" ec2 create-subnet --vpc-id %s --availability-zone %s --cidr-block %s", vpc, subnet.Zone,
		cidr)
	steps = append(steps, finding.Cloud("Create the subnet",
		"SUBNET=$("+CLI(s)+create+" --query Subnet.SubnetId --output text)", finding.Nothing))
	return append(steps, shareRoutes(s, subnet)...)
}

// routeTableOf returns the route table that a new subnet shares, or "" if it must be looked up. A subnet with no
// table of its own uses the main one, so there is nothing to share.
func routeTableOf(s *snapshot.Snapshot, subnet cloud.NewSubnet) (id string, isShared bool) {
	for _, table := range s.Cloud.RouteTables {
		if slices.Contains(table.Subnets, subnet.RoutesOf) {
			return table.ID, true
		}
	}
	return "", subnet.RoutesOf != "" && !s.Coverage.Covers(snapshot.KindRouteTable, "")
}

// shareRoutes gives the new subnet another's route table.
func shareRoutes(s *snapshot.Snapshot, subnet cloud.NewSubnet) []finding.Step {
	table, isShared := routeTableOf(s, subnet)
	if !isShared {
		return nil
	}
	model := subnet.RoutesOf
	what := "Give the subnet the route table of " + model
	associate := CLI(s) + " ec2 associate-route-table --subnet-id " + subnet.Word() + " --route-table-id "
	if table != "" {
		return []finding.Step{finding.Cloud(what, associate+text.Quote(table), finding.Nothing)}
	}
	lookUp := CLI(s) +
		text.Command(" ec2 describe-route-tables --filters %s", "Name=association.subnet-id,Values="+model) +
		" --query 'RouteTables[0].RouteTableId' --output text"
	return []finding.Step{
		finding.Cloud(what+". Skip this if that subnet uses the VPC's main route table", associate+`"$(`+lookUp+`)"`,
			finding.Nothing),
	}
}

// copiedFromGroup turns describe-nodegroup's reply into create-nodegroup's input. EKS rejects a setting that the
// launch template has too, and describes a template's own image as CUSTOM.
const copiedFromGroup = `.nodegroup | {clusterName, nodeRole, scalingConfig, labels, taints, capacityType, ` +
	`instanceTypes} + ` +
	`if .launchTemplate then {launchTemplate: (.launchTemplate | {id, version})} else {diskSize, remoteAccess} end + ` +
	`if .amiType == "CUSTOM" then {} else {amiType} end | with_entries(select(.value != null))`

func startNodesIn(s *snapshot.Snapshot, like *snapshot.Node, target cloud.NewSubnet) finding.Step {
	aws, cluster, subnet := CLI(s), cmp.Or(ClusterName(s), "CLUSTER"), target.Word()
	if group := like.Labels[nodeGroupLabel]; group != "" {
		call := func(verb, name string) string {
			return aws + " eks " + verb + text.Command(" --cluster-name %s --nodegroup-name %s", cluster, name)
		}
		return finding.Cloud("Create a copy of the node group in the subnet, and wait for its nodes. "+
			"A managed node group's subnets cannot be changed",
			"old=$("+call("describe-nodegroup", group)+" --output json) && "+
				`new=$(printf %s "$old" | jq `+text.Quote(copiedFromGroup)+") && "+
				call("create-nodegroup", group+"-2")+` --cli-input-json "$new" --subnets `+subnet+" && "+
				call("wait nodegroup-active", group+"-2"), finding.Nothing)
	}
	if pool := karpenter.PoolOf(s, like); pool != nil && pool.Class != nil {
		return pool.UseSubnet(subnet)
	}
	if like.Labels[karpenterLabel] != "" {
		tag := text.Quote("Key=karpenter.sh/discovery,Value=" + cluster)
		return finding.Cloud("Tag the subnet to match Karpenter's subnetSelectorTerms. This is the usual tag",
			aws+" ec2 create-tags --resources "+subnet+" --tags "+tag, finding.Nothing)
	}
	scaling := aws + " autoscaling "
	return finding.Cloud("Add the subnet to the nodes' Auto Scaling group",
		"group=$("+scaling+text.Command("describe-auto-scaling-instances --instance-ids %s",
			cmp.Or(like.InstanceID(), "INSTANCE"))+
			" --query 'AutoScalingInstances[0].AutoScalingGroupName' --output text) && "+
			"subnets=$("+scaling+`describe-auto-scaling-groups --auto-scaling-group-names "$group"`+
			" --query 'AutoScalingGroups[0].VPCZoneIdentifier' --output text) && "+
			scaling+`update-auto-scaling-group --auto-scaling-group-name "$group" --vpc-zone-identifier "$subnets",`+
			subnet,
		"if the zone is new to the group, it rebalances by terminating nodes elsewhere")
}

type prefixDelegation struct{}

func (prefixDelegation) AllowInterfaces() string { return "ec2:DescribeNetworkInterfaces" }

func (prefixDelegation) SaveReservations(subnet string) string {
	return text.Command("aws ec2 get-subnet-cidr-reservations --subnet-id %s > reservations.json", subnet)
}

func (prefixDelegation) Reserve(s *snapshot.Snapshot, subnet string, cidrs []string) string {
	return forEach("cidr", cidrs,
		CLI(s)+text.Command(" ec2 create-subnet-cidr-reservation --subnet-id %s --reservation-type prefix --cidr ",
			subnet))
}

func (prefixDelegation) DeleteInterfaces(s *snapshot.Snapshot, ids []string) string {
	return forEach("eni", ids, CLI(s)+" ec2 delete-network-interface --network-interface-id ")
}

func (prefixDelegation) Terminate(s *snapshot.Snapshot, nodes []*snapshot.Node, hasSuccessor bool) []finding.Step {
	var karpenter, shrunk, replaced []string
	for _, node := range nodes {
		switch {
		case node.Labels[karpenterLabel] != "":
			karpenter = append(karpenter, node.Name)
		case hasSuccessor && node.Labels[nodeGroupLabel] != "": // Otherwise it would launch in the old subnet again.
			shrunk = append(shrunk, node.InstanceID())
		default:
			replaced = append(replaced, node.InstanceID())
		}
	}
	const disrupts = "stops the DaemonSet pods and deletes the local disks"
	var steps []finding.Step
	if len(karpenter) > 0 {
		steps = append(steps, finding.Cluster(
			"Delete the drained nodes. Karpenter then terminates them, which frees the blocks",
			"kubectl delete node "+text.Words(karpenter), disrupts))
	}
	if len(shrunk) > 0 {
		terminate := " autoscaling terminate-instance-in-auto-scaling-group --should-decrement-desired-capacity"
		steps = append(steps,
			finding.Cloud("Terminate each drained node and shrink its old node group, which frees the blocks. "+
				"You may need to lower the group's minimum size first",
				forEach("instance", shrunk, CLI(s)+terminate+" --instance-id "), disrupts))
	}
	if len(replaced) > 0 {
		steps = append(steps, finding.Cloud(
			"Terminate each drained node, which frees the blocks. Its Auto Scaling group replaces it",
			CLI(s)+" ec2 terminate-instances --instance-ids "+text.Words(replaced), disrupts))
	}
	return steps
}

// forEach returns a command for each of some values, as one line of shell.
func forEach(variable string, values []string, command string) string {
	if len(values) == 1 {
		return command + text.Quote(values[0])
	}
	return fmt.Sprintf(`(for %s in %s; do %s"$%s" || exit; done)`, variable, text.Words(values), command, variable)
}
