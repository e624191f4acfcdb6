// Package awsvpc is the AWS VPC CNI: secondary addresses, prefix delegation, custom networking,
// subnet discovery and security groups for pods.
package awsvpc

import (
	"slices"
	"strings"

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
		"ENI_CONFIG_LABEL_DEF", "ENI_CONFIG_ANNOTATION_DEF", "IP_COOLDOWN_PERIOD", "ENABLE_MULTI_NIC",
		"CLUSTER_NAME", "VPC_ID",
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
func detect(s *snapshot.Snapshot) cni.Allocator {
	a := &allocator{
		snapshot: s, agents: cni.NewAgents(s, snapshot.AWSNode), subnets: cni.NewSubnets(s, aws.Provider),
		nodes: map[*snapshot.Node]*nodeState{},
	}
	if !a.agents.Exist() {
		otherCNI := s.Runs(snapshot.Cilium) || s.Runs(snapshot.CalicoNode) || s.Runs(snapshot.Flannel) || s.Runs(snapshot.OtherAgent)
		a.assumed = !otherCNI && slices.ContainsFunc(s.Nodes, looksLikeEKS) ||
			cni.Mentions(s, "aws-cni", "failed to assign an IP address to container", "ipamd/", "awsutils/", "InsufficientCidrBlocks", "InsufficientFreeAddressesInSubnet")
	}
	if !a.agents.Exist() && !a.assumed {
		return nil
	}
	return a
}

func looksLikeEKS(node *snapshot.Node) bool {
	return node.Provider() == snapshot.AWS && len(node.PodCIDRs) == 0 || strings.Contains(node.KubeletVersion, "-eks-")
}

func isAutoMode(node *snapshot.Node) bool {
	return node.Labels["eks.amazonaws.com/compute-type"] == "auto"
}

func (*allocator) Name() string { return "AWS VPC CNI" }

func (*allocator) Controllers() []snapshot.Role { return nil }

func (a *allocator) Manages(node *snapshot.Node) bool {
	if node.Labels["eks.amazonaws.com/compute-type"] == "hybrid" {
		return false
	}
	// Windows and Auto Mode nodes get their addresses with no aws-node pod.
	return a.agents.Serve(node) || node.Provider() == snapshot.AWS && (node.IsWindows() || isAutoMode(node)) || a.assumed && !a.runsOverlay(node)
}

// runsOverlay reports a node with a pod whose address is in none of the VPC's subnets.
func (a *allocator) runsOverlay(node *snapshot.Node) bool {
	s := a.snapshot
	return a.subnets.Home(node) != nil && slices.ContainsFunc(s.PodsOn(node.Name), func(pod *snapshot.Pod) bool {
		return pod.HoldsAddress() && len(pod.IPs) > 0 && pod.IPs[0].Is4() &&
			!slices.ContainsFunc(s.Cloud.Subnets, func(subnet *snapshot.Subnet) bool { return subnet.CIDR.Contains(pod.IPs[0]) })
	})
}
