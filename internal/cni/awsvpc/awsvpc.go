// Package awsvpc is the AWS VPC CNI: secondary addresses, prefix delegation, custom networking,
// subnet discovery and security groups for pods.
package awsvpc

import (
	"cmp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// reservedAddresses is what AWS keeps of each subnet: the first four and the last.
const reservedAddresses = 5

type allocator struct {
	snapshot *snapshot.Snapshot
	agents   *cni.Agents
	subnets  *cni.Subnets
	// assumed means that no agent is in view, and only labels or messages point to this CNI.
	assumed bool
	nodes   map[*snapshot.Node]*nodeState
	warm    map[string]int
}

// Detect recognises the CNI by aws-node or, where no agent is in view, by EKS nodes or its errors.
func Detect(s *snapshot.Snapshot) cni.Allocator {
	a := &allocator{
		snapshot: s, agents: cni.NewAgents(s, snapshot.AWSNode), subnets: cni.NewSubnets(s, reservedAddresses),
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

func (a *allocator) Count(node *snapshot.Node) cni.Count { return a.state(node).count() }

func (a *allocator) Pools() []*cni.Pool {
	var ids []string
	for _, node := range a.snapshot.Nodes {
		if a.Manages(node) && !node.IsVirtual() {
			ids = append(ids, a.state(node).podSubnets()...)
		}
	}
	return a.subnets.Pools(ids)
}

func (a *allocator) Gaps() []snapshot.Gap {
	s := a.snapshot
	var unseen, unlisted, unconfigured []string
	var unreserved string
	for _, node := range s.Nodes {
		if !a.Manages(node) || node.IsVirtual() {
			continue
		}
		n := a.state(node)
		switch {
		case n.config.CustomNetworking && n.eniConfig == nil && !s.Coverage.Touches(snapshot.KindENIConfig):
			unconfigured = append(unconfigured, node.Name)
		case n.home == nil:
			unseen = append(unseen, node.Name)
		case !n.interfacesKnown:
			unlisted = append(unlisted, node.Name)
		case n.config.Prefixes && !s.Coverage.CoversSubnet(snapshot.KindReservation, n.home.ID):
			unreserved = cmp.Or(unreserved, n.home.ID)
		}
	}
	var gaps []snapshot.Gap
	add := func(applies bool, gap snapshot.Gap) {
		if applies {
			gaps = append(gaps, gap)
		}
	}
	summary := "No AWS subnets were read, so free addresses and /28 blocks are not known."
	if len(s.Cloud.Subnets) > 0 {
		summary = "The AWS evidence does not show " + text.List(unseen, 2) + ": it may be older, or of another account, region or VPC."
	}
	add(len(unseen) > 0 || len(s.Nodes) == 0 && len(s.Events)+len(s.Logs) > 0, snapshot.Gap{
		Kind: snapshot.KindSubnet, Summary: summary, Remedy: "Run with the cluster's AWS credentials, or add these files with -f.", MayHideCause: true,
		Command: "aws ec2 describe-subnets > subnets.json; " + describeInterfaces,
	})
	add(len(unlisted) > 0, snapshot.Gap{
		Kind: snapshot.KindInterface, Summary: "Network interfaces were not read, so /28 blocks, warm addresses and leaks are not known.",
		Remedy: "Add this file with -f.", Command: describeInterfaces, MayHideCause: true,
	})
	add(len(unconfigured) > 0, snapshot.Gap{
		Kind: snapshot.KindENIConfig, Summary: "Custom networking is on, but no ENIConfig was read.",
		Remedy: "Add this file with -f.", Command: "kubectl get eniconfigs -o yaml > eniconfigs.yaml", MayHideCause: true,
	})
	add(unreserved != "", snapshot.Gap{
		Kind: snapshot.KindReservation, Summary: "CIDR reservations were not read.", Remedy: "Add this file with -f, for each pod subnet.",
		Command: text.Command("aws ec2 get-subnet-cidr-reservations --subnet-id %s > reservations.json", unreserved),
	})
	return gaps
}

const describeInterfaces = "aws ec2 describe-network-interfaces --include-managed-resources > enis.json"
