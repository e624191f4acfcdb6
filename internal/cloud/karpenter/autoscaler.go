package karpenter

import (
	"fmt"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	corev1 "k8s.io/api/core/v1"
)

// Autoscaler declares Karpenter to the analyses.
var Autoscaler = &cloud.Autoscaler{
	Title: "Karpenter", PoolLabel: PoolLabel, Pools: describePools, Claims: claims, Save: SaveFor,
}

func describePools(s *snapshot.Snapshot) map[string]*cloud.AutoscaledPool {
	pools := map[string]*cloud.AutoscaledPool{}
	for name, p := range Pools(s) {
		pool := &cloud.AutoscaledPool{
			Supply: fmt.Sprint(p.Data.ClassName, p.Data.Zones), IsTainted: p.Data.IsTainted, MaxPods: p.Data.MaxPods,
			NodesLeft: p.nodesLeft, KeepOut: p.keepOut,
		}
		pool.Subnets, pool.SubnetsKnown = p.Subnets()
		if p.Class != nil && p.Class.Data.MaxPods > 0 {
			pool.MaxPods = p.Class.Data.MaxPods
		}
		if len(p.Data.Limits) > 0 {
			pool.RaiseLimits = []finding.Step{p.raiseLimits()}
		}
		pools[name] = pool
	}
	return pools
}

func claims(s *snapshot.Snapshot) (claims []cloud.NodeClaim) {
	for _, claim := range snapshot.CustomOfKind[cloud.NodeClaim](s, KindNodeClaim) {
		claims = append(claims, claim.Data)
	}
	return claims
}

func (p *Pool) nodesLeft(like *snapshot.Node) (left int, isLimited bool) {
	for name, limit := range p.Data.Limits {
		used := p.Data.Used[name]
		room, each := limit.Value()-used.Value(), like.Capacity[name]
		switch name {
		case corev1.ResourceCPU:
			room = limit.MilliValue() - used.MilliValue()
		case "nodes":
			each = 1
		}
		if nodes := int(max(0, room) / max(1, each)); each > 0 && (!isLimited || nodes < left) {
			left, isLimited = nodes, true
		}
	}
	return left, isLimited
}
