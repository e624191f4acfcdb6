package cni

import (
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

// Network is a cluster's allocators, with each node assigned to one.
type Network struct {
	Snapshot *snapshot.Snapshot
	// Plugins are all the CNIs that podberth knows, whether or not the cluster runs them.
	Plugins Plugins
	// Clouds are all the clouds that podberth knows.
	Clouds   cloud.Registry
	plugins  map[Allocator]*Plugin
	detected []Allocator
	ofNode   map[string]Allocator
}

// NewNetwork detects the allocators. Where several could serve a node, the first does.
func NewNetwork(s *snapshot.Snapshot, plugins []*Plugin, clouds cloud.Registry) *Network {
	n := &Network{Snapshot: s, Plugins: plugins, Clouds: clouds, plugins: map[Allocator]*Plugin{}}
	n.ofNode = make(map[string]Allocator, len(s.Nodes))
	for _, plugin := range plugins {
		if allocator := plugin.Detect(s); allocator != nil {
			n.detected = append(n.detected, allocator)
			n.plugins[allocator] = plugin
		}
	}
	for _, node := range s.Nodes {
		n.ofNode[node.Name] = n.choose(node)
	}
	return n
}

func (n *Network) choose(node *snapshot.Node) Allocator {
	for _, allocator := range n.detected {
		if !node.IsVirtual() && allocator.Manages(node) {
			return allocator
		}
	}
	return nil
}

// For returns the allocator of a node, or nil when it is not one that we know.
func (n *Network) For(node *snapshot.Node) Allocator {
	if allocator, found := n.ofNode[node.Name]; found {
		return allocator
	}
	return n.choose(node)
}

// PluginOf returns the plugin that an allocator came from, or nil for a nil allocator.
func (n *Network) PluginOf(allocator Allocator) *Plugin { return n.plugins[allocator] }

// PluginFor returns the plugin of a node's CNI, or nil when it is not one that we know.
func (n *Network) PluginFor(node *snapshot.Node) *Plugin { return n.PluginOf(n.For(node)) }

// Allocators returns those that serve some node or, where no node was read, all that were detected.
func (n *Network) Allocators() []Allocator {
	if len(n.ofNode) == 0 {
		return n.detected
	}
	serving := map[Allocator]bool{}
	for _, allocator := range n.ofNode {
		serving[allocator] = true
	}
	return slices.DeleteFunc(slices.Clone(n.detected), func(a Allocator) bool { return !serving[a] })
}

// Count returns a node's addresses. Under an unknown allocator only those in use are known.
func (n *Network) Count(node *snapshot.Node) Count {
	if allocator := n.For(node); allocator != nil {
		return allocator.Count(node)
	}
	return Count{InUse: AddressesInUse(n.Snapshot, node)}
}

// Pools returns every allocator's pools, by ID.
func (n *Network) Pools() []*Pool {
	var pools []*Pool
	for _, allocator := range n.Allocators() {
		pools = append(pools, allocator.Pools()...)
	}
	slices.SortStableFunc(pools, func(a, b *Pool) int { return strings.Compare(a.ID, b.ID) })
	return slices.CompactFunc(pools, func(a, b *Pool) bool { return a.ID == b.ID })
}

// Gaps returns the evidence that the allocators lack, without what the collectors already named.
func (n *Network) Gaps() []snapshot.Gap {
	var gaps []snapshot.Gap
	for _, allocator := range n.Allocators() {
		for _, gap := range allocator.Gaps() {
			covers := func(other snapshot.Gap) bool {
				return other.Kind == gap.Kind || other.Kind == snapshot.KindCloud && other.MayHideCause &&
					gap.Kind.IsOfCloud()
			}
			if !slices.ContainsFunc(n.Snapshot.Gaps, covers) && !slices.ContainsFunc(gaps, covers) {
				gaps = append(gaps, gap)
			}
		}
	}
	return gaps
}
