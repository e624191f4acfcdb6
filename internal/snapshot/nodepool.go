package snapshot

import (
	"net/netip"
	"slices"
)

// NodePool is what a managed Kubernetes service says of one node pool or node group. Zero means not known.
type NodePool struct {
	Name string
	// Cluster is the name of its cluster, where the pool was read alone.
	Cluster   string
	IsTainted bool
	// Subnets are where its nodes start, and PodSubnet where their pods' addresses come from, if that is another.
	Subnets   []string
	PodSubnet string
	// TakesBlocks means that each node takes whole blocks of PodSubnet for max-pods when it starts.
	TakesBlocks bool
	// PodRange is the range from which each node takes one of NodeBits. PodRangeUsed is the share that is taken.
	PodRange     netip.Prefix
	PodRangeName string
	PodRangeUsed float64
	NodeBits     int
	MaxPods      int
	// MaxNodes is the autoscaler's ceiling.
	MaxNodes int
	// MaxSurge and MaxUnavailable are a number or a percentage. BlueGreen upgrades build a whole second pool.
	MaxSurge, MaxUnavailable string
	BlueGreen                bool
	// NeedsSurge means that the service allows no max surge of 0.
	NeedsSurge bool
}

// NodePool returns what the cloud says of a pool, or nil.
func (s *Snapshot) NodePool(name string) *NodePool {
	if i := slices.IndexFunc(s.Cloud.NodePools, func(pool *NodePool) bool { return pool.Name == name }); i >= 0 {
		return s.Cloud.NodePools[i]
	}
	return nil
}
