// Package defrag chooses the nodes to replace so that a subnet has free /28 blocks again.
//
// Draining a node frees almost nothing, and terminating it frees all that it holds. A block comes free when its last holder goes.
package defrag

import (
	"net/netip"
	"time"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// Plan is the cheapest way that was found to a number of free blocks. Where that is not feasible, it is the way to the most.
type Plan struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	ObservedAt time.Time    `json:"observedAt"`
	Subnet     string       `json:"subnet"`
	CIDR       netip.Prefix `json:"cidr"`
	Zone       string       `json:"zone"`

	BlocksWanted int `json:"blocksWanted"`
	// PodsWaiting are the pods that wait for a prefix of this subnet.
	PodsWaiting int  `json:"podsWaiting"`
	Feasible    bool `json:"feasible"`
	// Optimal is proven. Otherwise no plan moves fewer pods than LowerBound.
	Optimal          bool `json:"optimal"`
	PodsMoved        int  `json:"podsMoved"`
	LowerBound       int  `json:"lowerBound"`
	FreeBlocksBefore int  `json:"freeBlocksBefore"`
	FreeBlocksAfter  int  `json:"freeBlocksAfter"`
	DelegableBlocks  int  `json:"delegableBlocks"`
	MostBlocks       int  `json:"mostBlocks"`
	// NetGain is the blocks freed, less those that the displaced pods and the replacement nodes take.
	NetGain cni.Number `json:"netGain"`
	// NeedsSubnet means that the pods have nowhere to go, or would use up what was freed. Warnings then starts with why.
	NeedsSubnet bool     `json:"needsSubnet"`
	Warnings    []string `json:"warnings"`

	Nodes  []Node         `json:"nodes"`
	Leaked []string       `json:"leakedInterfaces"`
	Freed  []netip.Prefix `json:"blocksFreed"`

	Replacement capacity.Replacement `json:"replacement"`
	Kept        []Kept               `json:"kept"`
	// Unrestricted is the plan if no node were kept. It is null when none is.
	Unrestricted *Option  `json:"withoutKeeping"`
	Budgets      []Budget `json:"budgets"`
	// Pins say what holds the delegable blocks that no plan frees.
	Pins []Pin `json:"pins"`
	// Options are the costs of larger targets, when none was given.
	Options []Option       `json:"options"`
	Steps   []finding.Step `json:"steps"`
	Gaps    []snapshot.Gap `json:"gaps"`
}

// Node is a node to replace.
type Node struct {
	Name     string `json:"name"`
	Instance string `json:"instanceId"`
	NodePool string `json:"nodePool"`
	Pods     int    `json:"pods"`
}

// Kept is a node that holds blocks and must not go.
type Kept struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Option is the cost of a target.
type Option struct {
	Blocks    int  `json:"blocks"`
	Feasible  bool `json:"feasible"`
	Optimal   bool `json:"optimal"`
	PodsMoved int  `json:"podsMoved"`
	Nodes     int  `json:"nodes"`
}

// Budget is a PodDisruptionBudget in the plan's way.
type Budget struct {
	Name string `json:"name"`
	// Blocks is true for a budget that waiting does not open. The others only slow the plan.
	Blocks bool     `json:"blocks"`
	Pods   int      `json:"pods"`
	Nodes  []string `json:"nodes"`
	Why    string   `json:"why"`
}

// Pin is something that cannot move, with the blocks that it is in. One block may have several.
type Pin struct {
	Owner  string `json:"owner"`
	Blocks int    `json:"blocks"`
}
