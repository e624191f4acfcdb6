// Package packing forecasts where displaced pods would go. It knows requests, taints, node affinity,
// required anti-affinity and addresses, but not topology spread, host ports or the zones of volumes. It is pure.
package packing

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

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
		"room on another node, but no address", "room on another node, but the evidence shows no address for it",
	}[l]
}

// Demand is a pod that needs a node.
type Demand struct {
	Pod *snapshot.Pod
	// Affinity is the pod's, which a snapshot keeps only in part. It may be nil.
	Affinity *corev1.Affinity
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
			}
		}
		p.destinations = append(p.destinations, d)
	}
	return p
}

// Place books the first node that takes the pod.
func (p *Packer) Place(demand Demand) Place {
	pod, lack := demand.Pod, LacksNode
	selects, repels := pod.Placement.Selector(), p.antiAffinity(demand)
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

// antiAffinity returns a test of whether a pod's required anti-affinity, within its own namespace, keeps it off a node.
func (p *Packer) antiAffinity(demand Demand) func(*snapshot.Node) bool {
	var terms []corev1.PodAffinityTerm
	if demand.Affinity != nil && demand.Affinity.PodAntiAffinity != nil {
		terms = demand.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	type domain struct{ key, value string }
	taken, namespace := map[domain]bool{}, demand.Pod.Namespace
	for _, term := range terms {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err != nil || term.NamespaceSelector != nil || len(term.Namespaces) > 0 && !slices.Contains(term.Namespaces, namespace) {
			continue
		}
		isRepellent := func(other *snapshot.Pod) bool {
			return other.Namespace == namespace && !other.IsTerminal() && selector.Matches(labels.Set(other.Labels))
		}
		for _, node := range p.snap.Nodes {
			value, inDomain := node.Labels[term.TopologyKey]
			if inDomain && !p.isLeaving(node.Name) && (slices.ContainsFunc(p.snap.PodsOn(node.Name), isRepellent) || slices.ContainsFunc(p.placed[node.Name], isRepellent)) {
				taken[domain{term.TopologyKey, value}] = true
			}
		}
	}
	return func(node *snapshot.Node) bool {
		return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
			return taken[domain{term.TopologyKey, node.Labels[term.TopologyKey]}]
		})
	}
}
