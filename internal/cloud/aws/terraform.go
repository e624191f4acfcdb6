package aws

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/karpenter"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

func terraform(s *snapshot.Snapshot, like *snapshot.Node, subnet cloud.NewSubnet) string {
	tags, note := snapshot.Labels{},
		"# If nodes are to start in it too, add it to the subnet_ids of a new node group.\n"
	if pool := karpenter.PoolOf(s, like); pool != nil && pool.Class != nil {
		note = "# Karpenter selects it by these tags.\n"
		if maps.Copy(tags, pool.Class.Data.SubnetTags()); len(tags) == 0 {
			note = "# Add its ID to the subnetSelectorTerms of the node class.\n"
		}
	}
	maps.Copy(tags, subnet.Tags)
	if subnet.ID != "" {
		return note + text.HCL(`resource "aws_ec2_tag" %s {
  for_each = {
`, subnet.Name) + text.HCLMap("    ", tags) + text.HCL(`  }

  resource_id = %s
  key         = each.key
  value       = each.value
}
`, subnet.ID)
	}
	tags["Name"] = cmp.Or(tags["Name"], subnet.Name)
	code, vpc := "", text.HCL("%s", cmp.Or(subnet.VPC, "VPC"))
	if subnet.OutsideVPC {
		code = text.HCL(`# EKS can take up to an hour to accept a new range.
resource "aws_vpc_ipv4_cidr_block_association" %s {
  vpc_id     = %s
  cidr_block = %s
}

`, subnet.Name, cmp.Or(subnet.VPC, "VPC"), subnet.CIDR.String())
		vpc = "aws_vpc_ipv4_cidr_block_association." + subnet.Name + ".vpc_id"
	}
	return code + note + text.HCL("resource \"aws_subnet\" %s {\n", subnet.Name) + "  vpc_id            = " + vpc +
		text.HCL(`
  availability_zone = %s
  cidr_block        = %s

  tags = {
`, subnet.Zone, subnet.CIDR.String()) + text.HCLMap("    ", tags) + "  }\n}\n" + routesCode(s, subnet)
}

// routesCode gives the new subnet another's route table.
func routesCode(s *snapshot.Snapshot, subnet cloud.NewSubnet) (code string) {
	id, isShared := routeTableOf(s, subnet)
	if !isShared {
		return ""
	}
	table := text.HCL("%s", id)
	if id == "" {
		table = "data.aws_route_table." + subnet.Name + ".id"
		code = text.HCL(`
# Remove this block and the next if that subnet uses the VPC's main route table.
data "aws_route_table" %s {
  subnet_id = %s
}
`, subnet.Name, subnet.RoutesOf)
	}
	return code + fmt.Sprintf(`
resource "aws_route_table_association" %q {
  subnet_id      = %s
  route_table_id = %s
}
`, subnet.Name, SubnetInTerraform(subnet), table)
}

// SubnetInTerraform returns the expression for a subnet's ID.
func SubnetInTerraform(subnet cloud.NewSubnet) string {
	if subnet.ID != "" {
		return text.HCL("%s", subnet.ID)
	}
	return "aws_subnet." + subnet.Name + ".id"
}

// AddOnValues returns the VPC CNI add-on with some settings.
func AddOnValues(s *snapshot.Snapshot, settings snapshot.Settings) string {
	return text.HCL(`# Merge these into the add-on's current configuration_values, which this would replace.
resource "aws_eks_addon" "vpc_cni" {
  cluster_name = %s
  addon_name   = "vpc-cni"

  configuration_values = jsonencode({
    env = {
`, cmp.Or(ClusterName(s), "CLUSTER")) + text.HCLMap("      ", settings) + "    }\n  })\n}\n"
}
