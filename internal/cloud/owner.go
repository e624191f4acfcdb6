package cloud

import (
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/snapshot"
)

// OwnerKind says what an interface belongs to, in words for a report.
type OwnerKind string

// The kinds that every cloud has. Its services have their own, such as "load balancer".
const (
	NodeOwner     OwnerKind = "node"
	LeakedOwner   OwnerKind = "leaked ENI"
	InstanceOwner OwnerKind = "other instance"
	ServiceOwner  OwnerKind = "cloud service"
	DetachedOwner OwnerKind = "detached ENI"
)

// Origin is what a cloud's own conventions say about an interface.
type Origin struct {
	// Service is the cloud service that uses it, or "".
	Service OwnerKind
	// Trunk is the ID of the interface that a branch interface is attached through.
	Trunk string
	// MadeByCNI means that a CNI created it, and Leaked that this cluster's CNI left it behind.
	MadeByCNI, Leaked bool
}

// Owner is what an interface belongs to.
type Owner struct {
	Kind OwnerKind
	// Name is the node's name or the instance's ID; services have none.
	Name string
	// Node is set for a node of this cluster, and MadeByCNI if that node's CNI created the interface.
	Node      *snapshot.Node
	MadeByCNI bool
}

func (o Owner) String() string { return strings.TrimSpace(string(o.Kind) + " " + o.Name) }

// OwnerOf returns what an interface belongs to. A branch interface belongs to its trunk's node.
func (p *Provider) OwnerOf(s *snapshot.Snapshot, eni *snapshot.Interface) Owner {
	var origin Origin
	if p.Inspect != nil {
		origin = p.Inspect(s, eni)
	}
	instance := eni.Instance
	if instance == "" && origin.Trunk != "" {
		instance = instanceOfInterface(s, origin.Trunk)
	}
	switch node := s.NodeOfInstance(instance); {
	case node != nil:
		return Owner{Kind: NodeOwner, Name: node.Name, Node: node, MadeByCNI: origin.MadeByCNI}
	case origin.Leaked:
		return Owner{Kind: LeakedOwner}
	case origin.Service != "":
		return Owner{Kind: origin.Service}
	case instance != "":
		return Owner{Kind: InstanceOwner, Name: instance}
	case eni.Attached || eni.Managed:
		return Owner{Kind: ServiceOwner}
	}
	return Owner{Kind: DetachedOwner}
}

func instanceOfInterface(s *snapshot.Snapshot, id string) string {
	byID := func(eni *snapshot.Interface, id string) int { return strings.Compare(eni.ID, id) }
	if i, found := slices.BinarySearchFunc(s.Cloud.Interfaces, id, byID); found {
		return s.Cloud.Interfaces[i].Instance
	}
	return ""
}

// Machines returns the nodes that are virtual machines in this cloud.
func (p *Provider) Machines(nodes []*snapshot.Node) []*snapshot.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node *snapshot.Node) bool {
		return !p.Runs(node) || node.IsVirtual() || !strings.HasPrefix(node.InstanceID(), p.InstancePrefix)
	})
}
