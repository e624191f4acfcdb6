// Package packing forecasts where displaced pods would go. It knows requests, taints, node affinity,
// required anti-affinity and addresses, but not topology spread, host ports or the zones of volumes. It is pure.
package packing

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

// Lack is what a pod finds on no node. They are in the order in which nodes are tested.
type Lack int

// The lacks.
const (
	LacksNothing Lack = iota
	LacksNode
	LacksRoom
	LacksAddress
	LacksProof
)

// String completes "the pod has".
func (l Lack) String() string {
	return [...]string{
		"somewhere to go", "no other node that it may run on", "no room on any other node",
		"room on another node, but no IP address", "room on another node, but the evidence shows no IP address for it",
	}[l]
}

// Demand is a pod that needs a node.
type Demand struct {
	Pod *snapshot.Pod

	// Allows, if set, narrows the nodes.
	Allows func(*snapshot.Node) bool
	// NeedsProof turns down a node whose free addresses the evidence does not settle.
	NeedsProof bool
}

// Place is where a pod would go.
type Place struct {
	// Node is nil for a pod that lacks something.
	Node *snapshot.Node
	Lack Lack
	// IsUnproven means that the pod fits only if there are addresses which the evidence does not show.
	IsUnproven bool
}

// Packer books one pod after another on the nodes that stay in service.
type Packer struct {
	snap         *snapshot.Snapshot
	isLeaving    func(node string) bool
	addresses    *capacity.Placer
	destinations []destination
	placed       map[string][]*snapshot.Pod
	repellers    []repeller
}

// destination is a node that stays, with what is still free on it.
type destination struct {
	*snapshot.Node
	free snapshot.Resources
}

// SeesRoom reports evidence that is whole enough for a forecast.
func SeesRoom(snap *snapshot.Snapshot) bool {
	return snap.Coverage.Covers(snapshot.KindNode, "") && snap.Coverage.Covers(snapshot.KindPod, "")
}

// New returns a packer with nothing booked.
func New(snap *snapshot.Snapshot, model *capacity.Model, isLeaving func(node string) bool) *Packer {
	p := &Packer{snap: snap, isLeaving: isLeaving, addresses: model.Placer(), placed: map[string][]*snapshot.Pod{}}
	facts := disruption.In(snap)
	for _, node := range snap.Nodes {
		if isLeaving(node.Name) || !node.Ready().IsTrue() || node.IsDeleting() || facts.IsBeingEmptied(node) {
			continue
		}
		d := destination{Node: node, free: snapshot.Resources{}}
		maps.Copy(d.free, node.Allocatable)
		for _, pod := range snap.PodsOn(node.Name) {
			if !pod.IsTerminal() {
				d.book(pod)
				p.addRepellers(pod, node)
			}
		}
		p.destinations = append(p.destinations, d)
	}
	return p
}

// Place books the first node that takes the pod.
func (p *Packer) Place(demand Demand) Place {
	pod, lack := demand.Pod, LacksNode
	selects, repels := pod.Placement.Selector(), p.antiAffinity(pod)
	for _, d := range p.destinations {
		if !selects(d.Node) || len(pod.Placement.Untolerated(d.Node)) > 0 || repels(d.Node) || demand.Allows != nil && !demand.Allows(d.Node) {
			continue
		}
		if lack = max(lack, LacksRoom); !d.fits(pod) {
			continue
		}
		answer := capacity.Yes
		if !pod.HostNetwork {
			answer = p.addresses.Place(d.Node)
		}
		switch {
		case answer == capacity.No:
			lack = max(lack, LacksAddress)
		case answer == capacity.Unknown && demand.NeedsProof:
			lack = LacksProof
		default:
			d.book(pod)
			p.placed[d.Name] = append(p.placed[d.Name], pod)
			p.addRepellers(pod, d.Node)
			return Place{Node: d.Node, IsUnproven: answer == capacity.Unknown}
		}
	}
	return Place{Lack: lack}
}

func (d destination) book(pod *snapshot.Pod) {
	d.free[corev1.ResourcePods]--
	for resource, amount := range pod.Requests {
		d.free[resource] -= amount
	}
}

func (d destination) fits(pod *snapshot.Pod) bool {
	for resource, amount := range pod.Requests {
		if amount > 0 && amount > d.free[resource] {
			return false
		}
	}
	return d.free[corev1.ResourcePods] > 0
}

// antiAffinity returns a test of whether required anti-affinity, a pod's own or another's, keeps it off a node.
func (p *Packer) antiAffinity(pod *snapshot.Pod) func(*snapshot.Node) bool {
	taken := map[string]sets.Set[string]{}
	take := func(key string, node *snapshot.Node) {
		if value, inDomain := node.Labels[key]; inDomain {
			if taken[key] == nil {
				taken[key] = sets.New[string]()
			}
			taken[key].Insert(value)
		}
	}
	for _, term := range pod.Placement.AntiAffinity {
		repels := snapshot.PodTerm(term, pod.Namespace)
		for _, node := range p.snap.Nodes {
			hasOne := slices.ContainsFunc(p.snap.PodsOn(node.Name), repels) ||
				slices.ContainsFunc(p.placed[node.Name], repels)
			if hasOne && !p.isLeaving(node.Name) {
				take(term.TopologyKey, node)
			}
		}
	}
	for _, r := range p.repellers {
		if r.repels(pod) {
			take(r.key, r.node)
		}
	}
	return func(node *snapshot.Node) bool {
		for key, values := range taken {
			if value, inDomain := node.Labels[key]; inDomain && values.Has(value) {
				return true
			}
		}
		return false
	}
}

// repeller is one term of the anti-affinity of a pod that stays.
type repeller struct {
	node   *snapshot.Node
	key    string
	repels func(*snapshot.Pod) bool
}

func (p *Packer) addRepellers(pod *snapshot.Pod, node *snapshot.Node) {
	for _, term := range pod.Placement.AntiAffinity {
		p.repellers = append(p.repellers, repeller{node, term.TopologyKey, snapshot.PodTerm(term, pod.Namespace)})
	}
}
