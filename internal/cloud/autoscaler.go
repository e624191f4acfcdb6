package cloud

import (
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// KindAutoscaledPool is the kind of the objects behind an AutoscaledPool.
const KindAutoscaledPool snapshot.Kind = "NodePool"

// Autoscaler starts nodes by itself, from node pools that are objects in the cluster. In each zone it takes the
// subnet with the most free IP addresses, and it starts a node's replacement before it removes the node.
type Autoscaler struct {
	// Title is its name in a report, and PoolLabel the label that names the pool of each of its nodes.
	Title, PoolLabel string
	// Pools returns its pools by name.
	Pools  func(*snapshot.Snapshot) map[string]*AutoscaledPool
	Claims func(*snapshot.Snapshot) []NodeClaim
	// Save returns the command that saves its objects from the cluster of a node.
	Save func(*snapshot.Node) string
}

// PoolOf returns the name of a node's pool, or "" for a node that is not the autoscaler's.
func (a *Autoscaler) PoolOf(node *snapshot.Node) string { return node.Labels[a.PoolLabel] }

// NodeClaim is a node that was asked for, and has not joined yet. Zone is empty until it is launched.
type NodeClaim struct{ Pool, Zone string }

// AutoscaledPool is one node pool of an Autoscaler.
type AutoscaledPool struct {
	// Subnets are where its nodes may start. They are complete only if SubnetsKnown is set.
	Subnets      []*snapshot.Subnet
	SubnetsKnown bool
	// Supply is the same for pools that draw on the same IP addresses.
	Supply    string
	IsTainted bool
	// MaxPods is the pool's own max-pods, or 0.
	MaxPods int
	// NodesLeft returns how many more nodes like one the pool's limits allow, if they set a number.
	NodesLeft func(like *snapshot.Node) (left int, isLimited bool)
	// KeepOut returns the step after which the pool starts no node in a zone.
	KeepOut func(zone string) finding.Step
	// RaiseLimits is empty for a pool without limits.
	RaiseLimits []finding.Step
}
