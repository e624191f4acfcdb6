// Package alibaba declares Alibaba Cloud. Its networks are not read.
package alibaba

import (
	"cmp"
	"net/netip"
	"regexp"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// providerID is REGION.INSTANCE, with or without a scheme.
var providerID = regexp.MustCompile(`^(?:alicloud://)?([a-z]+(?:-[a-z0-9]+)+)\.(i-[a-z0-9]+)$`)

// Provider declares the cloud.
var Provider = &cloud.Provider{
	Name: "alibaba", Title: "Alibaba Cloud", ProviderID: providerID,
	Subnets: cloud.SubnetRules{
		IDPrefix: "vsw-", ReservedFirst: 1, ReservedLast: 3, LargestBits: 16, SmallestBits: 29,
		// The cloud keeps 100.64.0.0/10 for its own services.
		ExtraRange: netip.MustParsePrefix("10.0.0.0/8"),
	},
	Errors: cloud.ErrorPhrases{
		Denied: phrase.Common("forbidden.ram"), Throttled: phrase.Common("code: throttling"),
		OverQuota: phrase.Common("quotaexceeded", "securitygroupinstancelimitexceed"),
	},
	Commands: cloud.Commands{ShowNetwork: "aliyun vpc DescribeVpcs --RegionId REGION"},
}

// locate returns a node's region and instance, or placeholders.
func locate(node *snapshot.Node) (region, instance string) {
	if match := providerID.FindStringSubmatch(node.ProviderID); match != nil {
		return match[1], match[2]
	}
	return "REGION", "INSTANCE"
}

// ShowVSwitches returns the command that lists the vSwitches of a node's zone, with their free addresses.
func ShowVSwitches(node *snapshot.Node) string {
	region, _ := locate(node)
	return text.Command("aliyun vpc DescribeVSwitches --RegionId %s --ZoneId %s --PageSize 50 --output "+
		"cols=VSwitchId,VpcId,CidrBlock,AvailableIpAddressCount 'rows=VSwitches.VSwitch[]'",
		region, cmp.Or(node.Zone(), "ZONE"))
}

// ShowENIs returns the command that lists a node's ENIs.
func ShowENIs(node *snapshot.Node) string {
	region, instance := locate(node)
	return text.Command("aliyun ecs DescribeNetworkInterfaces --RegionId %s --InstanceId %s", region, instance)
}

// CreateVSwitch returns the step that creates a vSwitch in a node's region, and prints its ID.
func CreateVSwitch(node *snapshot.Node, zone, cidr string) finding.Step {
	region, _ := locate(node)
	return finding.Cloud("Create a new vSwitch, with a free CIDR in the cluster's VPC",
		text.Command("aliyun vpc CreateVSwitch --RegionId %s --ZoneId %s --VpcId VPC --CidrBlock %s",
			region, cmp.Or(zone, "ZONE"), cidr), finding.Nothing)
}
