package cni

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/snapshot"
)

// Detector reports the evidence for one CNI. It knows nothing of other CNIs: the Network compares their reports.
// The zero Detector matches no node.
type Detector struct {
	// Match says what ties a node to the CNI. A node that was not read has only a name, or not even that.
	Match func(*snapshot.Node) Match
	// Ranges returns the CIDRs from which the CNI would give a node's pods addresses, if known. It may be nil.
	Ranges func(*snapshot.Node) (cidrs []netip.Prefix, known bool)
	// Allocator is called once, with the nodes that the CNI turned out to serve, as far as they were read.
	// It is nil for a CNI whose addresses podberth cannot count.
	Allocator func(nodes []*snapshot.Node) Allocator
}

// PodCIDRUser is an Allocator that may take a node's addresses from its podCIDR.
type PodCIDRUser interface{ NeedsPodCIDR() bool }

// Match is how sure a detector is that its CNI serves a node.
type Match struct {
	Sign      Sign
	Authority Authority
}

// Sign is the strongest evidence that ties a node to a CNI.
type Sign int

// The signs, weakest first.
const (
	NoSign Sign = iota
	// ByGuess rests on what a node may have under any CNI, such as a podCIDR. Reports say that it is a guess.
	ByGuess
	// ByPlatform means that the node's platform, or the rest of its cluster, usually runs the CNI.
	ByPlatform
	// ByRecord is an annotation, custom resource or ConfigMap of the CNI. These outlive an uninstall.
	ByRecord
	// ByName is the CNI's name in an Event or a log, and ByError is an error of its own IPAM there.
	ByName
	ByError
	// ByAgentElsewhere means that the cluster has its agent, and the evidence does not say which nodes should run it.
	ByAgentElsewhere
	// ByAgent means that its agent has a pod on the node, or a DaemonSet that selects the node.
	ByAgent
	// ByDeclaration means that the platform itself assigns the node to the CNI, by a label or an extended resource.
	ByDeclaration
)

// Authority says whether a CNI that is present gives out the addresses, or may be chained to one that does.
type Authority int

// The authorities, weakest first.
const (
	// RarelyAllocates is for a program that often has another job, such as routing or policy.
	RarelyAllocates Authority = iota
	// MayAllocate is for a CNI that can be chained, when its settings were not read.
	MayAllocate
	Allocates
	// TakesOver is for a CNI that is set to allocate, and displaces whatever was installed before it.
	TakesOver
)

// If returns a sign when its evidence is there, and otherwise NoSign.
func If(present bool, sign Sign) Sign {
	if present {
		return sign
	}
	return NoSign
}

// SignInMessages looks for a CNI's names and errors, as written, in Warning Events and logs.
// It lets a CNI be recognised from pasted text alone.
func SignInMessages(s *snapshot.Snapshot, names, errors []string) (sign Sign) {
	read := func(message string) {
		holds := func(phrase string) bool { return strings.Contains(message, phrase) }
		sign = max(sign, If(slices.ContainsFunc(names, holds), ByName), If(slices.ContainsFunc(errors, holds), ByError))
	}
	for _, log := range s.Logs {
		for _, line := range log.Lines {
			read(line.Text)
		}
	}
	for _, event := range s.Events {
		if event.Warning {
			read(event.Message)
		}
	}
	return sign
}

// Ranges is Detector.Ranges for a CNI that takes addresses from the cloud's subnets.
func (x *Subnets) Ranges(node *snapshot.Node) (cidrs []netip.Prefix, known bool) {
	for _, subnet := range x.snapshot.Cloud.Subnets {
		cidrs = append(cidrs, subnet.CIDR)
	}
	return cidrs, x.Home(node) != nil
}

// fit says where a node's pod addresses lie, against a CNI's ranges.
type fit int

const (
	allOutside fit = iota - 1
	undecided
	allInside
)

func (d *Detector) fit(node *snapshot.Node, addresses []netip.Addr) fit {
	if d.Ranges == nil || len(addresses) == 0 {
		return undecided
	}
	cidrs, known := d.Ranges(node)
	inside := 0
	for _, address := range addresses {
		if slices.ContainsFunc(cidrs, func(cidr netip.Prefix) bool { return cidr.Contains(address) }) {
			inside++
		}
	}
	switch {
	case known && inside == 0:
		return allOutside
	case known && inside == len(addresses):
		return allInside
	}
	return undecided
}

// candidate is a CNI that some evidence ties to a node.
type candidate struct {
	*detection
	Match
	fit fit
}

// class groups the signs that pod addresses may overrule. Addresses never raise a CNI above its class, because
// many CNIs use the same ranges, and old pods keep the addresses of a CNI that has been replaced.
func (c candidate) class() Sign {
	switch {
	case c.Sign == ByDeclaration:
		return ByDeclaration
	case c.Sign >= ByAgentElsewhere:
		return ByAgent
	case c.Sign == ByGuess, c.Sign == ByRecord && c.fit == allOutside:
		return ByGuess
	}
	return ByRecord
}

// strongest returns the candidates with the best evidence. There are several only if it cannot tell them apart.
func strongest(candidates []candidate) []candidate {
	compare := func(a, b candidate) int {
		return cmp.Or(int(a.class()-b.class()), int(a.fit-b.fit), int(a.Sign-b.Sign), int(a.Authority-b.Authority))
	}
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool {
		return c.Sign <= ByPlatform && c.fit == allOutside
	})
	if len(candidates) == 0 {
		return nil
	}
	best := slices.MaxFunc(candidates, compare)
	return slices.DeleteFunc(candidates, func(c candidate) bool { return compare(c, best) < 0 })
}
