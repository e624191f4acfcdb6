// Package awsvpc is the AWS VPC CNI: secondary addresses, prefix delegation, custom networking,
// subnet discovery and security groups for pods.
package awsvpc

import (
	"strings"

	"github.com/podberth/podberth/internal/cloud/karpenter"

	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// Agent is the role of the DaemonSet that runs ipamd.
const Agent snapshot.Role = "aws-node"

// Plugin describes this CNI to the rest of podberth.
var Plugin = &cni.Plugin{
	ID: "aws-vpc",
	Components: []cni.Component{{Role: Agent, Kind: cni.NodeAgent, Settings: []string{
		"WARM_ENI_TARGET", "WARM_IP_TARGET", "WARM_PREFIX_TARGET", "MINIMUM_IP_TARGET", "MAX_ENI",
		"ENABLE_PREFIX_DELEGATION", "ENABLE_POD_ENI", "ENABLE_SUBNET_DISCOVERY", "ENABLE_IPv4", "ENABLE_IPv6",
		"DISABLE_LEAKED_ENI_CLEANUP", "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "AWS_MANAGE_ENIS_NON_SCHEDULABLE",
		"ENI_CONFIG_LABEL_DEF", "ENI_CONFIG_ANNOTATION_DEF",
		"CLUSTER_NAME", "VPC_ID", "MANAGE_UNTAGGED_ENI",
	}}},
	ConfigMaps: map[string][]cni.Setting{
		"amazon-vpc-cni": cni.WholeKeys("enable-windows-ipam", "enable-windows-prefix-delegation"),
	},
	Annotations: []string{"k8s.amazonaws.com/"},
	// ENI_CONFIG_ANNOTATION_DEF can name any annotation, but in practice the name says what it is.
	KeepsAnnotation: func(key string) bool {
		return strings.HasSuffix(key, "onfig") && strings.Contains(strings.ToLower(key), "eni")
	},
	Resources:    resources,
	HarmlessLogs: phrase.Common("no free IP available in the prefix"),
	Symptoms:     symptoms,
	Planning:     planning,
	Detect:       detect,
}

// detect recognises the CNI by aws-node or, where no agent is in view, by EKS nodes or its errors.
func detect(s *snapshot.Snapshot) cni.Detector {
	a := &allocator{
		snapshot: s, agents: cni.NewAgents(s, Agent), subnets: cni.NewSubnets(s, aws.Provider),
		nodes: map[*snapshot.Node]*nodeState{}, nodePools: karpenter.Pools(s),
	}
	var withoutAgent cni.Sign
	if !a.agents.Exist() {
		withoutAgent = max(cni.If(looksLikeEKS(s), cni.ByPlatform), cni.SignInMessages(s,
			[]string{"aws-cni", "ipamd/", "awsutils/"},
			[]string{"failed to assign an IP address to container", "InsufficientCidrBlocks",
				"InsufficientFreeAddressesInSubnet", "PrivateIpAddressLimitExceeded", "ENIConfig",
				"MissingIAMPermissions", "no available IP/Prefix", "branch ENI",
				"Insufficient vpc.amazonaws.com/"}))
	}
	return cni.Detector{
		Match: func(node *snapshot.Node) cni.Match {
			if node.Labels[computeType] == "hybrid" {
				return cni.Match{}
			}
			// Windows and Auto Mode nodes get their addresses with no aws-node pod.
			onAWS := aws.Provider.Runs(node)
			return cni.Match{Authority: cni.Allocates, Sign: max(a.agents.Sign(node), withoutAgent,
				cni.If(onAWS && node.IsWindows() && a.agents.Exist(), cni.ByAgentElsewhere),
				cni.If(onAWS && isAutoMode(node), cni.ByDeclaration))}
		},
		Ranges:    a.subnets.Ranges,
		Allocator: func(nodes []*snapshot.Node) cni.Allocator { a.served = nodes; return a },
	}
}

// looksLikeEKS reports EKS's kubelet, or AWS nodes in a cluster that gives out no podCIDRs.
func looksLikeEKS(s *snapshot.Snapshot) bool {
	return s.AnyNode(isEKS) ||
		s.AnyNode(aws.Provider.Runs) && !s.AnyNode((*snapshot.Node).HasPodCIDR)
}

func isEKS(node *snapshot.Node) bool { return strings.Contains(node.KubeletVersion, "-eks-") }

const computeType = "eks.amazonaws.com/compute-type"

func isAutoMode(node *snapshot.Node) bool { return node.Labels[computeType] == "auto" }

func (*allocator) Name() string { return "AWS VPC CNI" }

func (*allocator) Controllers() []snapshot.Role { return nil }
