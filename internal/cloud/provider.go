// Package cloud is what all clouds have in common. Each cloud is a folder below it with a Provider, and package all
// lists them. Neither imports an SDK: a cloud that can be read live keeps that in a reader folder of its own.
package cloud

import (
	"net/netip"
	"regexp"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Provider declares one cloud. Only Name and Title are required, so callers check a function before they call it.
type Provider struct {
	// Name is the value of --cloud and of archives, and Title is how reports call the cloud.
	Name  snapshot.Provider
	Title string

	// ProviderID matches the spec.providerID of its nodes.
	ProviderID *regexp.Regexp
	// InstancePrefix starts the ID of a virtual machine, as opposed to that of a serverless node.
	InstancePrefix string
	// RegionOf returns the region that a node names, or "".
	RegionOf func(*snapshot.Node) string
	// RenamesZones means that a node's zone label may differ from the cloud's own name for that zone.
	RenamesZones bool
	// ListsClusters means that its networks are found through the managed cluster that runs the nodes. Its CNIs can
	// be diagnosed without them, so a failure to read them hides no cause.
	ListsClusters bool
	// Upgrade returns how its managed Kubernetes upgrades some nodes of one pool. It reports false for other nodes.
	Upgrade func(*snapshot.Snapshot, []*snapshot.Node) (Surge, bool)

	Subnets SubnetRules
	// Prefixes is nil for a cloud that does not delegate /28 prefixes to interfaces.
	Prefixes PrefixDelegation
	// Inspect reads an interface's type, description and tags.
	Inspect func(*snapshot.Snapshot, *snapshot.Interface) Origin

	Errors   ErrorPhrases
	Replies  Replies
	Commands Commands
}

// SubnetRules are a cloud's rules for IPv4 subnets.
type SubnetRules struct {
	// IDPrefix starts the ID of a subnet.
	IDPrefix string
	// Regional subnets span the zones.
	Regional bool
	// ReservedFirst and ReservedLast count the addresses that the cloud keeps at each end of a subnet.
	ReservedFirst, ReservedLast int
	// LargestBits and SmallestBits are the prefix lengths that a subnet may have.
	LargestBits, SmallestBits int
	// ExtraRange is where to look for a new subnet when the VPC's own ranges are full. It may be invalid.
	ExtraRange netip.Prefix
	// ServiceRanges are the Service CIDRs among which its managed Kubernetes picks one that is outside the VPC.
	ServiceRanges []netip.Prefix
	// OtherPurpose says why a subnet is not meant for pods, or returns "".
	OtherPurpose func(*snapshot.Snapshot, *snapshot.Subnet) string
}

// Reserved returns how many addresses of each subnet the cloud keeps.
func (r SubnetRules) Reserved() int { return r.ReservedFirst + r.ReservedLast }

// ErrorPhrases are the words by which a cloud's refusals are known in Events and logs.
type ErrorPhrases struct {
	Denied, Throttled, OverQuota phrase.Set
	// NoIdentity are those denials which mean that the caller could not log in, so that no permission would help.
	NoIdentity phrase.Set
	// RouteLimit means that a route table is full.
	RouteLimit phrase.Set
	// Mentions matches a message that is about this cloud, and Action the name of one of its API calls.
	Mentions, Action *regexp.Regexp
}

// Commands are the cloud's printed commands. Those whose names start with Save write a file that -f reads.
type Commands struct {
	// Program is the cloud's own CLI, if it takes --region and --profile.
	Program string
	// WhoAmI shows which account the credentials belong to.
	WhoAmI string
	// SaveSubnets, SaveInterfaces and SaveCluster need no arguments.
	SaveSubnets, SaveInterfaces, SaveCluster string
	SaveVPC                                  func(id string) string
	SaveInstanceTypes                        func(names []string) string
	// ShowNetwork shows the ranges and subnets of a network that podberth cannot read.
	ShowNetwork string

	// MachineState shows whether a node's machine is running, and InterfaceQuota the limit on interfaces.
	MachineState, InterfaceQuota func(*snapshot.Node) string
	// Grant returns the steps for a denied call.
	Grant func(Denial) []finding.Step
	// Throttled and RouteTableFull are the steps for those errors.
	Throttled, RouteTableFull []finding.Step

	// CreateSubnet returns steps that leave the new subnet's ID in the shell variable SUBNET.
	CreateSubnet func(*snapshot.Snapshot, NewSubnet) []finding.Step
	// UseSubnet returns the step after which nodes like one, or their pods, get addresses from a subnet.
	UseSubnet func(s *snapshot.Snapshot, like *snapshot.Node, subnet NewSubnet) finding.Step
	// AddPodRange returns the steps that give nodes a further pod range, where the cloud itself gives out podCIDRs.
	AddPodRange func(*snapshot.Snapshot, NewSubnet) []finding.Step
	// MoreNodeAddresses returns the step for a subnet that is full of nodes whose pods have addresses of another range.
	MoreNodeAddresses func(*snapshot.Snapshot, *snapshot.Subnet) finding.Step
	// Terraform returns as HCL what CreateSubnet and UseSubnet do, or else AddPodRange.
	Terraform func(s *snapshot.Snapshot, like *snapshot.Node, subnet NewSubnet) string
}

// Denial is a call of a CNI that the cloud has refused.
type Denial struct {
	Node *snapshot.Node
	// Account is the caller's service account. It has no name for the cloud's own CNI.
	Account snapshot.Key
	// Message is the refusal, and Action the call that it names, or "".
	Message, Action string
}

// NewSubnet describes a subnet that the cluster does not use yet.
type NewSubnet struct {
	// ID is "" for one that the steps of CreateSubnet are to make.
	ID              string
	Name, VPC, Zone string
	CIDR            netip.Prefix
	// OutsideVPC means that the range must first be added to the VPC.
	OutsideVPC bool
	// RoutesOf is the subnet whose routes it should share, or "".
	RoutesOf string
	// Tags are those by which the CNI finds it.
	Tags snapshot.Labels
}

// Word returns the subnet's ID as a shell word.
func (n NewSubnet) Word() string {
	if n.ID == "" {
		return `"$SUBNET"`
	}
	return text.Quote(n.ID)
}

// PrefixDelegation gives the commands that free /28 blocks and keep them free.
type PrefixDelegation interface {
	// AllowInterfaces is the permission needed to list interfaces.
	AllowInterfaces() string
	SaveReservations(subnet string) string
	Reserve(s *snapshot.Snapshot, subnet string, cidrs []string) string
	DeleteInterfaces(s *snapshot.Snapshot, ids []string) string
	// Terminate ends drained nodes. With hasSuccessor, a new node group takes their place, so theirs must shrink.
	Terminate(s *snapshot.Snapshot, nodes []*snapshot.Node, hasSuccessor bool) []finding.Step
}

// Runs reports whether a node's provider ID names this cloud.
func (p *Provider) Runs(node *snapshot.Node) bool {
	return p.ProviderID != nil && p.ProviderID.MatchString(node.ProviderID)
}
