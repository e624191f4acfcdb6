package blocks

import (
	"slices"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/snapshot"
)

const (
	cniDescription = "aws-K8S-"
	instanceTag    = "node.k8s.amazonaws.com/instance_id"
	createdTag     = "node.k8s.amazonaws.com/createdAt"
	clusterTag     = "cluster.k8s.amazonaws.com/name"
	trunkTag       = "vpcresources.k8s.aws/trunk-eni-id"

	// leakAge is how long ipamd leaves a new interface to be attached.
	leakAge = 5 * time.Minute
)

// OwnerKind says what an interface belongs to, in words for a report.
type OwnerKind string

// The kinds that code asks for by name. Cloud services have their own, such as "load balancer" and "RDS".
const (
	NodeOwner     OwnerKind = "node"
	LeakedOwner   OwnerKind = "leaked ENI"
	InstanceOwner OwnerKind = "other instance"
	DetachedOwner OwnerKind = "detached ENI"
)

// Owner is what an interface belongs to.
type Owner struct {
	Kind OwnerKind
	// Name is the node's name or the instance's ID; services have none.
	Name string
	// Node is set for a node of this cluster.
	Node *snapshot.Node
}

func (o Owner) String() string { return strings.TrimSpace(string(o.Kind) + " " + o.Name) }

var ownerOfType = map[string]OwnerKind{
	"load_balancer": "load balancer", "network_load_balancer": "load balancer", "gateway_load_balancer": "load balancer",
	"lambda": "Lambda", "vpc_endpoint": "VPC endpoint", "gateway_load_balancer_endpoint": "VPC endpoint",
	"transit_gateway": "transit gateway", "efs": "EFS", "nat_gateway": "NAT gateway", "natGateway": "NAT gateway",
	"api_gateway_managed": "API Gateway", "global_accelerator_managed": "Global Accelerator",
}

var ownerOfDescription = []struct {
	prefix string
	kind   OwnerKind
}{
	{"ELB ", "load balancer"}, {"Amazon EKS", "EKS control plane"}, {"RDSNetworkInterface", "RDS"},
	{"ElastiCache", "ElastiCache"}, {"RedshiftNetworkInterface", "Redshift"}, {"arn:aws:ecs:", "ECS task"},
	{"AWS Lambda", "Lambda"}, {"EFS mount target", "EFS"}, {"VPC Endpoint", "VPC endpoint"}, {"fargate-", "Fargate pod"},
}

// OwnerOf returns what an interface belongs to. A branch interface belongs to its trunk's node.
func OwnerOf(s *snapshot.Snapshot, eni *snapshot.Interface) Owner {
	instance := eni.Instance
	if trunk := interfaceByID(s, eni.Tags[trunkTag]); trunk != nil && instance == "" {
		instance = trunk.Instance
	}
	if node := s.NodeOfInstance(instance); node != nil {
		return Owner{Kind: NodeOwner, Name: node.Name, Node: node}
	}
	if IsLeaked(s, eni) {
		return Owner{Kind: LeakedOwner}
	}
	if kind, found := ownerOfType[eni.Type]; found {
		return Owner{Kind: kind}
	}
	for _, known := range ownerOfDescription {
		if strings.HasPrefix(eni.Description, known.prefix) {
			return Owner{Kind: known.kind}
		}
	}
	switch {
	case instance != "":
		return Owner{Kind: InstanceOwner, Name: instance}
	case eni.Attached || eni.Managed:
		return Owner{Kind: "cloud service"}
	}
	return Owner{Kind: DetachedOwner}
}

func interfaceByID(s *snapshot.Snapshot, id string) *snapshot.Interface {
	if id == "" {
		return nil
	}
	i, found := slices.BinarySearchFunc(s.Cloud.Interfaces, id, func(eni *snapshot.Interface, id string) int { return strings.Compare(eni.ID, id) })
	if !found {
		return nil
	}
	return s.Cloud.Interfaces[i]
}

// IsLeaked applies ipamd's rule: the VPC CNI made the interface over five minutes ago, and it is attached to nothing.
// An interface that is tagged for another cluster is not ours to judge.
func IsLeaked(s *snapshot.Snapshot, eni *snapshot.Interface) bool {
	if eni.Attached || eni.Instance != "" || eni.Managed || !IsMadeByCNI(eni) {
		return false
	}
	created := eni.Created
	if tagged, err := time.Parse(time.RFC3339, eni.Tags[createdTag]); err == nil {
		created = tagged
	}
	if !created.IsZero() && !s.ObservedAt.IsZero() && s.Age(created) <= leakAge {
		return false
	}
	theirs, ours := eni.Tags[clusterTag], ClusterName(s)
	return theirs == "" || ours == "" || theirs == ours
}

// IsMadeByCNI reports an interface that the VPC CNI created.
func IsMadeByCNI(eni *snapshot.Interface) bool {
	return strings.HasPrefix(eni.Description, cniDescription) && eni.Tags[instanceTag] != ""
}

// OutlivesNode reports an attached interface that stays, with its addresses, when its instance is terminated.
func OutlivesNode(eni *snapshot.Interface) bool {
	return eni.Instance != "" && !eni.DeleteOnTermination
}

// ClusterName returns the EKS cluster's name, or "" when the evidence does not give it.
func ClusterName(s *snapshot.Snapshot) string {
	for _, agent := range s.WorkloadsOfRole(snapshot.AWSNode) {
		if name := agent.Component.Settings["CLUSTER_NAME"]; name != "" {
			return name
		}
	}
	if agents := s.PodsOfRole(snapshot.AWSNode); len(agents) > 0 && agents[0].Component.Settings["CLUSTER_NAME"] != "" {
		return agents[0].Component.Settings["CLUSTER_NAME"]
	}
	const enoughNodes = 16 // Either all of a cluster's nodes say, or none does.
	for _, node := range s.Nodes[:min(len(s.Nodes), enoughNodes)] {
		if name := node.Labels["alpha.eksctl.io/cluster-name"]; name != "" {
			return name
		}
		for _, eni := range s.InterfacesOf(node) {
			if name := eni.Tags.First(clusterTag, "eks:cluster-name"); name != "" {
				return name
			}
		}
	}
	return ""
}
