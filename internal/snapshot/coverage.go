package snapshot

import (
	"cmp"
	"slices"
	"strings"
)

// Listing records that every object of a kind within a scope was read, so that absence there means something.
// A kind that the server does not serve is listed too: there are none.
type Listing struct {
	Kind Kind
	// Namespace, Node and Subnet narrow the scope. With all empty it is the whole cluster or VPC.
	Namespace string
	Node      string // pods on this node, in every namespace
	Subnet    string // interfaces or reservations in this subnet
	// Wide marks one namespace of a saved list that evidently spans the cluster.
	// Totals may rest on it, but it proves no absence in a namespace that it does not show.
	Wide bool
}

// Compare orders listings by kind, and then by scope.
func (l Listing) Compare(other Listing) int {
	return cmp.Or(cmp.Compare(l.Kind, other.Kind), cmp.Compare(l.Namespace, other.Namespace),
		cmp.Compare(l.Node, other.Node), cmp.Compare(l.Subnet, other.Subnet))
}

// Coverage is all the listings behind a snapshot.
type Coverage []Listing

// Covers reports whether all objects of a kind in a namespace were read. Pass "" for the whole cluster.
func (c Coverage) Covers(kind Kind, namespace string) bool {
	return slices.ContainsFunc(c, func(l Listing) bool {
		return l.Kind == kind && l.Node == "" && l.Subnet == "" && (l.Namespace == "" || l.Namespace == namespace)
	})
}

// Spans reports whether a kind was read across the cluster, as far as can be told.
func (c Coverage) Spans(kind Kind) bool {
	return c.Covers(kind, "") || slices.ContainsFunc(c, func(l Listing) bool { return l.Kind == kind && l.Wide })
}

// Touches reports whether any list of the kind was read.
func (c Coverage) Touches(kind Kind) bool {
	return slices.ContainsFunc(c, func(l Listing) bool { return l.Kind == kind })
}

// CoversPodsOn reports whether the pods of a node can be counted.
func (c Coverage) CoversPodsOn(node string) bool {
	return slices.ContainsFunc(c, func(l Listing) bool {
		return l.Kind == KindPod && (l.Wide || l.Namespace == "" && (l.Node == "" || l.Node == node))
	})
}

// CoversAllPodsOn is CoversPodsOn without trust in a Wide list, for proving that a pod is absent.
func (c Coverage) CoversAllPodsOn(node string) bool {
	return slices.ContainsFunc(c, func(l Listing) bool {
		return l.Kind == KindPod && l.Namespace == "" && (l.Node == "" || l.Node == node)
	})
}

// CoversSubnet reports whether all interfaces or all reservations of a subnet were read.
func (c Coverage) CoversSubnet(kind Kind, subnet string) bool {
	return slices.ContainsFunc(c, func(l Listing) bool { return l.Kind == kind && (l.Subnet == "" || l.Subnet == subnet) })
}

// Gap is evidence that could not be read, with the way to get it.
type Gap struct {
	Kind    Kind   `json:"kind"`
	Summary string `json:"summary"`
	// Remedy names the permission or action that closes the gap, and Command is a line to run, if there is one.
	Remedy  string `json:"remedy"`
	Command string `json:"command"`
	// MayHideCause is false for a gap that only costs detail.
	MayHideCause bool `json:"mayHideCause"`
}

// tidyGaps ends each summary with a full stop, since its remedy follows it, and puts first the kinds that matter most.
func tidyGaps(gaps []Gap) []Gap {
	for i, gap := range gaps {
		gaps[i].Summary = strings.TrimSuffix(gap.Summary, ".") + "."
	}
	weight := func(gap Gap) int { return slices.Index([]Kind{KindCloud, KindPod, KindNode}, gap.Kind) }
	slices.SortFunc(gaps, func(a, b Gap) int {
		return cmp.Or(weight(b)-weight(a), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Summary, b.Summary))
	})
	return slices.Compact(gaps)
}

// KindFile is the kind of a gap that a saved file has left.
const KindFile Kind = "File"

// KindPodRange is the kind of a gap about the cluster's pod CIDR.
const KindPodRange Kind = "PodRange"
