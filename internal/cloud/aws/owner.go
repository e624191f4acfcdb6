package aws

import (
	"slices"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

// The tags that the VPC CNI reads and writes.
const (
	// CNIRoleTag is 1 on a subnet that the CNI may discover, and 0 on one that it must leave alone.
	CNIRoleTag = "kubernetes.io/role/cni"
	// ClusterTag names the cluster whose CNI created an interface.
	ClusterTag = "cluster.k8s.amazonaws.com/name"

	instanceTag = "node.k8s.amazonaws.com/instance_id"
	createdTag  = "node.k8s.amazonaws.com/createdAt"
	trunkTag    = "vpcresources.k8s.aws/trunk-eni-id"
)

// AgentRole is the role of the VPC CNI's agent, whose settings name the cluster.
const AgentRole snapshot.Role = "aws-node"

// leakAge is how long ipamd waits for a new interface to be attached.
const leakAge = 5 * time.Minute

var serviceOfType = map[string]cloud.OwnerKind{
	"load_balancer": "load balancer", "network_load_balancer": "load balancer", "lambda": "Lambda", "efs": "EFS",
	"gateway_load_balancer": "load balancer", "gateway_load_balancer_endpoint": "VPC endpoint",
	"vpc_endpoint": "VPC endpoint", "nat_gateway": "NAT gateway", "natGateway": "NAT gateway",
	"transit_gateway": "transit gateway", "api_gateway_managed": "API Gateway",
	"global_accelerator_managed": "Global Accelerator",
}

// serviceOfDescription is keyed by the start of a description. No key starts another.
var serviceOfDescription = map[string]cloud.OwnerKind{
	"ELB ": "load balancer", "Amazon EKS": "EKS control plane", "RDSNetworkInterface": "RDS",
	"ElastiCache": "ElastiCache", "RedshiftNetworkInterface": "Redshift", "arn:aws:ecs:": "ECS task",
	"AWS Lambda": "Lambda", "EFS mount target": "EFS", "VPC Endpoint": "VPC endpoint", "fargate-": "Fargate pod",
}

// dedicatedServices usually have subnets of their own.
var dedicatedServices = []cloud.OwnerKind{"RDS", "ElastiCache", "Redshift", "transit gateway", "NAT gateway"}

func inspect(s *snapshot.Snapshot, eni *snapshot.Interface) cloud.Origin {
	madeByCNI := strings.HasPrefix(eni.Description, "aws-K8S-") && eni.Tags[instanceTag] != ""
	leaked := madeByCNI && isAbandoned(s, eni)
	return cloud.Origin{Service: serviceOf(eni), Trunk: eni.Tags[trunkTag], MadeByCNI: madeByCNI, Leaked: leaked}
}

func serviceOf(eni *snapshot.Interface) cloud.OwnerKind {
	if service, found := serviceOfType[eni.Type]; found {
		return service
	}
	for start, service := range serviceOfDescription {
		if strings.HasPrefix(eni.Description, start) {
			return service
		}
	}
	return ""
}

// isAbandoned applies ipamd's rule for leaks: the interface is over five minutes old and attached to nothing.
// It is false for an interface that is tagged for another cluster.
func isAbandoned(s *snapshot.Snapshot, eni *snapshot.Interface) bool {
	if eni.Attached || eni.Instance != "" || eni.Managed {
		return false
	}
	created := eni.Created
	if tagged, err := time.Parse(time.RFC3339, eni.Tags[createdTag]); err == nil {
		created = tagged
	}
	if !created.IsZero() && !s.ObservedAt.IsZero() && s.Age(created) <= leakAge {
		return false
	}
	theirs, ours := eni.Tags[ClusterTag], ClusterName(s)
	return theirs == "" || ours == "" || theirs == ours
}

// ClusterName returns the EKS cluster's name, or "" when the evidence does not give it.
func ClusterName(s *snapshot.Snapshot) string {
	for _, agent := range s.WorkloadsOfRole(AgentRole) {
		if name := agent.Component.Settings["CLUSTER_NAME"]; name != "" {
			return name
		}
	}
	if agents := s.PodsOfRole(AgentRole); len(agents) > 0 && agents[0].Component.Settings["CLUSTER_NAME"] != "" {
		return agents[0].Component.Settings["CLUSTER_NAME"]
	}
	const enoughNodes = 16 // Either all of a cluster's nodes have the name, or none does.
	for _, node := range s.Nodes[:min(len(s.Nodes), enoughNodes)] {
		if name := node.Labels["alpha.eksctl.io/cluster-name"]; name != "" {
			return name
		}
		for _, eni := range s.InterfacesOf(node) {
			if name := eni.Tags.First(ClusterTag, "eks:cluster-name"); name != "" {
				return name
			}
		}
	}
	return ""
}

func otherPurpose(s *snapshot.Snapshot, subnet *snapshot.Subnet) string {
	role, tagged := subnet.Tags[CNIRoleTag]
	_, forBalancers := subnet.Tags["kubernetes.io/role/elb"]
	switch {
	case role == "0":
		return "it is tagged " + CNIRoleTag + "=0"
	case tagged:
		return ""
	case subnet.Public:
		return "it is public"
	case forBalancers:
		return "it is tagged for public load balancers"
	}
	purpose := ""
	for _, eni := range s.InterfacesIn(subnet.ID) {
		if s.NodeOfInstance(eni.Instance) != nil || eni.Tags[trunkTag] != "" {
			return ""
		}
		if service := serviceOf(eni); slices.Contains(dedicatedServices, service) {
			purpose = "it serves " + string(service) + " and no node"
		}
	}
	return purpose
}
