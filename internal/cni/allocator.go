package cni

import (
	"github.com/podberth/podberth/internal/snapshot"
)

// Allocator is one way of giving pods addresses, bound to one snapshot.
type Allocator interface {
	// Name is how reports call it.
	Name() string
	// Controllers are the central components without which it cannot allocate.
	Controllers() []snapshot.Role
	// Count returns a node's addresses.
	Count(node *snapshot.Node) Count
	// Pools returns the subnets, pools or ranges that its nodes draw from.
	Pools() []*Pool
	// Rules returns its rules for a node, in any order. Those that they depend on need not be listed.
	Rules() []*Rule
	// Gaps returns the evidence that it lacks.
	Gaps() []snapshot.Gap
}
