package awsvpc

import (
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/snapshot"
)

// prefixMaxPods is the max-pods that EKS gives a small node with prefix delegation.
const prefixMaxPods = 110

// warmPool is how ipamd fills a node of one instance type.
type warmPool struct {
	config eni.Config
	shape  snapshot.InstanceType
	// chunk is how many addresses ipamd takes or returns at a time.
	chunk int
}

// Target implements cni.WarmPool. ipamd stops taking addresses once it holds max-pods.
func (w warmPool) Target(pods, maxPods int) int {
	return min(w.config.Holding(w.shape, pods).Addresses, (maxPods+w.chunk-1)/w.chunk*w.chunk)
}

// growth returns how a node with no ENI yet would grow in some subnets.
func growth(config eni.Config, shape snapshot.InstanceType, prefixes bool, subnets []string) cni.Growth {
	g := cni.Growth{InCloudSubnets: true, Pools: subnets, Step: 1}
	if prefixes {
		g.Step = eni.PrefixSize
	}
	if g.WarmUnknown = eni.Slots(shape) == 0; g.WarmUnknown {
		return g
	}
	// Without address targets, ipamd takes and returns single addresses only by whole ENIs.
	if g.ReturnStep = g.Step; !prefixes && !config.HasIPTargets() {
		g.ReturnStep = eni.Slots(shape)
	}
	if g.Warm = (warmPool{config, shape, g.ReturnStep}); config.CapsPool() {
		g.WarmCap = config.Holding(shape, 0).Addresses
	}
	g.ENIs = &cni.ENIs{
		Most: config.PodInterfaces(shape), Slots: eni.Slots(shape), IncludesPrimary: !config.CustomNetworking,
		Subnets: subnets,
	}
	return g
}

// growth returns how the node grows from where it is now.
func (n *nodeState) growth() cni.Growth {
	g := growth(n.config, n.shape, n.config.Prefixes, n.newSubnets)
	g.Pools = n.sources()
	g.PoolsUnknown = n.home == nil || len(n.subnets.Pools(g.Pools)) < len(g.Pools) ||
		n.config.CustomNetworking && n.eniConfig == nil && !n.snapshot.Coverage.Covers(KindENIConfig, "")
	switch {
	case g.ENIs == nil:
	case n.interfacesKnown:
		g.ENIs.Attached, g.ENIs.Open = n.podInterfaces+n.unusable, n.openSlots
	default:
		g.ENIs.Assume((n.inUse.Value + g.Step - 1) / g.Step)
	}
	return n.underAutoMode(g)
}

// planNode describes a new node in this one's place. It gets the DaemonSet's settings, which a running agent may lack.
func (n *nodeState) planNode(plan *cni.NodePlan) {
	config, shape := n.config, n.shape
	if daemonSet := n.agents.DaemonSet(n.node); daemonSet != nil && n.hasAgentPod() {
		config = eni.ParseConfig(overridden(daemonSet.Component.Settings, n.overrides))
	}
	if plan.InstanceType != n.node.InstanceType() {
		shape, _ = eni.Shape(n.snapshot, plan.InstanceType)
		if plan.MaxPods = eni.DefaultMaxPods(shape); config.UsesPrefixes(shape) {
			plan.MaxPods = prefixMaxPods
		}
	}
	poolsUnknown := plan.PoolsUnknown
	plan.Growth = growth(config, shape, config.UsesPrefixes(shape), slices.Clone(n.newSubnets))
	plan.PoolsUnknown, plan.Start, plan.MayCostNothing = poolsUnknown, cni.Footprint{}, false
	if !n.configKnown {
		plan.Warm, plan.WarmUnknown = nil, true
	}
	plan.Growth = n.underAutoMode(plan.Growth)
	if config.PodENI {
		plan.NodeAddresses++ // for the trunk ENI
	}
	if n.home == nil {
		plan.Subnet = ""
	}
	plan.UnknownType = eni.Slots(shape) == 0
	plan.MayNotFit = plan.UnknownType || n.home == nil || n.isModeUnknown() || n.hasShape() && n.offersNoAddress()
	plan.Limit = cni.Number{Value: config.AddressLimit(shape), Known: !plan.UnknownType}
	if plan.LimitedBy = cni.LimitENISlots; plan.Limit.Known {
		plan.Pods = min(plan.Pods, plan.Limit.Value, plan.MaxPods-eni.HostNetworkPods)
		holding := config.Holding(shape, plan.Pods)
		plan.Size = holding.Addresses + holding.Interfaces
	}
}
