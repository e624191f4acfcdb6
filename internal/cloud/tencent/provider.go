// Package tencent declares Tencent Cloud. Package reader below it reads an account.
package tencent

import (
	"cmp"
	"regexp"
	"strconv"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Name is the cloud's name in flags and archives.
const Name snapshot.Provider = "tencent"

// Provider declares the cloud.
var Provider = &cloud.Provider{
	Name: Name, Title: "Tencent Cloud",
	ProviderID: regexp.MustCompile(`^(qcloud|tencentcloud)://`), InstancePrefix: "ins-",
	// TKE's region label holds an abbreviation that the API does not accept.
	RegionOf:     func(node *snapshot.Node) string { return regionOfZone(node.Zone()) },
	RenamesZones: true,
	Subnets: cloud.SubnetRules{
		IDPrefix: "subnet-", ReservedFirst: 2, ReservedLast: 1, LargestBits: 16, SmallestBits: 28,
	},
	Errors: cloud.ErrorPhrases{
		Denied:    phrase.Common("unauthorizedoperation", "authfailure"),
		Throttled: phrase.Common("requestlimitexceeded"),
		OverQuota: phrase.Common("enilimit", "limitexceeded."),
		Action:    regexp.MustCompile(`\b(vpc|cvm|sts):[A-Z]\w+`),
	},
	Replies: cloud.Replies{
		Decode:       decode,
		SaveAllPages: "Save every page, with --Limit 100 and --Offset 0, 100, 200 and so on, and pass them all.",
		Output: cloud.Output{
			Keys:         append([]string{"Clusters", "Response", "Error"}, distinctKeys...),
			PreambleKeys: []string{"TotalCount", "RequestId", "ClaimExpiredDuration"},
			Failures:     []string{"[TencentCloudSDKException]"},
		},
	},
	Commands: cloud.Commands{
		Program:     "tccli",
		WhoAmI:      "tccli sts GetCallerIdentity",
		SaveSubnets: "tccli vpc DescribeSubnets --Limit 100 > subnets.json",
		SaveCluster: "tccli tke DescribeIPAMD --ClusterId CLUSTER_ID > ipamd.json",
		SaveVPC:     func(id string) string { return "tccli vpc DescribeVpcs --VpcIds " + List(id) + " > vpcs.json" },
		SaveInstanceTypes: func(names []string) string { // The call takes one type at a time.
			return text.Command("tccli tke DescribeVpcCniPodLimits --InstanceType %s > types.json", names[0])
		},
		MachineState: func(node *snapshot.Node) string {
			return "tccli cvm DescribeInstancesStatus --InstanceIds " + List(node.InstanceID())
		},
		InterfaceQuota: func(node *snapshot.Node) string {
			return text.Command("tccli vpc DescribeNetworkInterfaceLimit --InstanceId %s", node.InstanceID())
		},
		Grant: func(cloud.Denial) []finding.Step {
			return []finding.Step{finding.Read("Check that ipamd's role still has QcloudAccessForIPAMDofTKERole",
				"tccli cam ListAttachedRolePolicies --RoleName IPAMDofTKE_QCSRole --Page 1 --Rp 50")}
		},
		Throttled: []finding.Step{finding.Read("See which calls are throttled, and ask for a higher limit",
			"kubectl -n kube-system logs deployment/tke-eni-ipamd --tail=200")},
		CreateSubnet: createSubnet,
		UseSubnet:    addPodSubnet,
	},
}

var zoneName = regexp.MustCompile(`^([a-z]{2}(?:-[a-z]+)+)-\d+$`)

func regionOfZone(zone string) string {
	if match := zoneName.FindStringSubmatch(zone); match != nil {
		return match[1]
	}
	return ""
}

// List returns the shell word for a list of one ID, which tccli takes as JSON.
func List(id string) string { return text.Quote("[" + strconv.Quote(id) + "]") }

// regionFlag returns the flag that aims tccli at the region that was read, after a space, or "".
func regionFlag(s *snapshot.Snapshot) string {
	if s.Cloud.Region == "" {
		return ""
	}
	return text.Command(" --region %s", s.Cloud.Region)
}

func createSubnet(s *snapshot.Snapshot, subnet cloud.NewSubnet) []finding.Step {
	create := text.Command("tccli vpc CreateSubnet --VpcId %s --Zone %s --CidrBlock %s --SubnetName %s",
		cmp.Or(subnet.VPC, "VPC"), subnet.Zone, subnet.CIDR.String(), "pods-"+subnet.Zone)
	return []finding.Step{finding.Cloud("Create the subnet",
		"SUBNET=$("+create+regionFlag(s)+` --filter Subnet.SubnetId | tr -d '"')`, finding.Nothing)}
}

// addPodSubnet gives a subnet to VPC-CNI. Nodes can stay where they are.
func addPodSubnet(s *snapshot.Snapshot, _ *snapshot.Node, subnet cloud.NewSubnet) finding.Step {
	cluster, ids := "CLUSTER_ID", `"[\"$SUBNET\"]"`
	if managed := s.Cloud.Cluster; managed != nil {
		cluster = cmp.Or(managed.ID, cluster)
	}
	if subnet.ID != "" {
		ids = List(subnet.ID)
	}
	add := text.Command("tccli tke AddVpcCniSubnets --ClusterId %s --VpcId %s", cluster, cmp.Or(subnet.VPC, "VPC"))
	return finding.Cloud("Add the subnet to the cluster's pod subnets", add+" --SubnetIds "+ids+regionFlag(s),
		finding.Nothing)
}
