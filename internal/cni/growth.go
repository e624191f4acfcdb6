package cni

import "github.com/podberth/podberth/internal/analysis/blocks"

// Growth is how a node gets more pod addresses. The zero value is a node that has all of them from the start.
type Growth struct {
	// Pools are the IDs of the pools from which the node can take more, Step addresses at a time.
	Pools []string
	Step  int
	// PoolsUnknown means that the node grows from pools that the evidence does not show.
	PoolsUnknown bool
	// InCloudSubnets means that its pools are a cloud's subnets, each in one zone, and that the addresses come on
	// ENIs, which the instance type limits.
	InCloudSubnets bool
	// ENIs is set where their number and size are known.
	ENIs *ENIs
	// Borrows means that, once its pools are empty, the node takes what other nodes hold warm from them.
	Borrows bool
	// MayTakeSingles means that the node carries on with single addresses when no block is free.
	MayTakeSingles bool
	// AgentAddresses are those that the CNI's agent takes for itself, and LostPerBlock those of each further block
	// that serve no pod.
	AgentAddresses, LostPerBlock int

	// Warm is nil for a node that keeps no addresses ready. WarmUnknown means that it may keep any number.
	Warm        WarmPool
	WarmUnknown bool
	// WarmCap, if above 0, is where the warm targets stop the node from growing.
	WarmCap int
	// ReturnStep is how many surplus addresses the node gives back at a time. At 0 it gives none back.
	ReturnStep int
}

// UsesPrefixes reports a node that takes whole /28 blocks of its subnets.
func (g Growth) UsesPrefixes() bool { return g.InCloudSubnets && g.Step == blocks.Size }

// LacksPodSubnet reports a node that grows from pools, and for which the CNI knows none.
func (g Growth) LacksPodSubnet() bool {
	return g.Step > 0 && len(g.Pools) == 0 && !g.PoolsUnknown && (g.ENIs == nil || len(g.ENIs.Subnets) == 0)
}

// WarmPool is a CNI's rule for taking addresses before pods need them.
type WarmPool interface {
	// Target returns how many addresses, used and unused, a node tries to hold for its pods.
	Target(pods, maxPods int) int
}

// KeepWarm is the warm pool of a node that keeps a fixed number of unused addresses.
type KeepWarm int

// Target implements WarmPool.
func (warm KeepWarm) Target(pods, _ int) int { return pods + int(warm) }

// ENIs are the interfaces that carry a node's pod addresses. Each stays in one subnet, and takes an address of its own.
type ENIs struct {
	// Most is how many can carry pod addresses, and Slots how many addresses or prefixes each one carries.
	Most, Slots int
	// IncludesPrimary means that the node's primary ENI is one of them.
	IncludesPrimary bool
	// Subnets are where a further ENI may go.
	Subnets []string
	// Attached is how many the node has, and Open their unused slots, by subnet.
	Attached int
	Open     map[string]int
}

// Attach records an ENI with some slots in use.
func (e *ENIs) Attach(subnet string, usedSlots int) {
	if e.Open == nil {
		e.Open = map[string]int{}
	}
	e.Attached++
	e.Open[subnet] += max(0, e.Slots-usedSlots)
}

// Assume stands in for ENIs that were not read, with the fewest that have enough slots, in the first subnet.
func (e *ENIs) Assume(usedSlots int) {
	subnet := ""
	if len(e.Subnets) > 0 {
		subnet = e.Subnets[0]
	}
	for e.Attached, e.Open = 0, nil; usedSlots > 0; usedSlots -= e.Slots {
		e.Attach(subnet, usedSlots)
	}
}

// Footprint is what a node takes from a pool before its first pod.
type Footprint struct {
	// Pool is "" where that is not known.
	Pool              string
	Addresses, Blocks int
}

// NodePlan describes a node that does not exist yet. Planning starts from a copy of an existing node's Count, which
// Count.PlanNode may then correct.
type NodePlan struct {
	InstanceType string
	// Pods is how many pods it must find addresses for.
	Pods, MaxPods int
	// Limit is the most addresses that it can hold. Where that is not known, max-pods stands in.
	Limit     Number
	LimitedBy Limit
	// Subnet is where the node itself takes NodeAddresses addresses, or "" if that is not known.
	Subnet        string
	NodeAddresses int
	// Start is what it takes at once. A node with ENIs needs none, since it attaches them as it grows.
	Start Footprint
	Growth
	// Size is how many addresses it takes with its pods, in a pool that has room for them.
	Size int

	// UnknownType means that the instance type decides the limit, and is not a known one.
	UnknownType bool
	// MayNotFit means that missing evidence could hide a limit, so the worst case counts no such node.
	MayNotFit bool
	// MayCostNothing means that its pods' addresses could all come from a pool that the evidence does not show.
	MayCostNothing bool
}
