package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podberth/podberth/internal/capacity"
	"github.com/podberth/podberth/internal/cni/allocators"
	"github.com/podberth/podberth/internal/disruption"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// lack is what a displaced pod finds on no other node. They are in the order in which nodes are tested.
type lack int

const (
	lacksNode lack = iota
	lacksRoom
	lacksAddress
)

func (l lack) String() string {
	return [...]string{"no other node that it may run on", "no room on any other node", "room on another node, but no address"}[l]
}

// room is a forecast of where displaced pods would go.
type room struct {
	homeless map[*pod]lack
	// addressesUnknown means that some pod fits only if there are addresses which the evidence does not show.
	addressesUnknown bool
	model            *capacity.Model
}

// destination is a node that stays, with what is still free on it.
type destination struct {
	*snapshot.Node
	free snapshot.Resources
}

// forecast packs pods onto the nodes that stay, largest first. It knows requests, taints, node affinity,
// required anti-affinity and addresses, but not topology spread, host ports or the zones of volumes.
func forecast(snap *snapshot.Snapshot, pods []*pod, isLeaving func(node string) bool) room {
	result := room{homeless: map[*pod]lack{}, model: capacity.New(allocators.Detect(snap))}
	facts := disruption.In(snap)
	var destinations []destination
	for _, n := range snap.Nodes {
		if !isLeaving(n.Name) && n.Ready().IsTrue() && !n.IsDeleting() && !facts.IsBeingEmptied(n) {
			destinations = append(destinations, newDestination(snap, n))
		}
	}
	pods = slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !disruption.MustLeave(p.Pod) || p.IsDeleting() || p.Controller.Kind == "" })
	slices.SortStableFunc(pods, func(a, b *pod) int {
		return cmp.Or(cmp.Compare(b.Requests[corev1.ResourceMemory], a.Requests[corev1.ResourceMemory]), cmp.Compare(b.Requests[corev1.ResourceCPU], a.Requests[corev1.ResourceCPU]))
	})
	placer, placed := result.model.Placer(), map[string][]*snapshot.Pod{}
	for _, p := range pods {
		allows, repels := p.Placement.Selector(), antiAffinity(snap, p, isLeaving, placed)
		result.homeless[p] = lacksNode
		for _, d := range destinations {
			if !allows(d.Node) || len(p.Placement.Untolerated(d.Node)) > 0 || repels(d.Node) {
				continue
			}
			if result.homeless[p] = max(result.homeless[p], lacksRoom); !d.fits(p.Pod) {
				continue
			}
			answer := capacity.Yes
			if !p.HostNetwork {
				answer = placer.Place(d.Node)
			}
			if result.homeless[p] = lacksAddress; answer != capacity.No {
				d.book(p.Pod)
				placed[d.Name] = append(placed[d.Name], p.Pod)
				result.addressesUnknown = result.addressesUnknown || answer == capacity.Unknown
				delete(result.homeless, p)
				break
			}
		}
	}
	return result
}

func newDestination(snap *snapshot.Snapshot, n *snapshot.Node) destination {
	d := destination{Node: n, free: snapshot.Resources{}}
	maps.Copy(d.free, n.Allocatable)
	for _, p := range snap.PodsOn(n.Name) {
		if !p.IsTerminal() {
			d.book(p)
		}
	}
	return d
}

func (d destination) book(p *snapshot.Pod) {
	d.free[corev1.ResourcePods]--
	for resource, amount := range p.Requests {
		d.free[resource] -= amount
	}
}

func (d destination) fits(p *snapshot.Pod) bool {
	for resource, amount := range p.Requests {
		if amount > 0 && amount > d.free[resource] {
			return false
		}
	}
	return d.free[corev1.ResourcePods] > 0
}

// antiAffinity returns a test of whether a pod's required anti-affinity, within its own namespace, keeps it off a node.
func antiAffinity(snap *snapshot.Snapshot, p *pod, isLeaving func(string) bool, placed map[string][]*snapshot.Pod) func(*snapshot.Node) bool {
	taken := map[[2]string]bool{}
	var keys []string
	if affinity := p.object.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		for _, term := range affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
			if err != nil || term.NamespaceSelector != nil || len(term.Namespaces) > 0 && !slices.Contains(term.Namespaces, p.Namespace) {
				continue
			}
			keys = append(keys, term.TopologyKey)
			isRepellent := func(other *snapshot.Pod) bool {
				return other.Namespace == p.Namespace && !other.IsTerminal() && selector.Matches(labels.Set(other.Labels))
			}
			for _, n := range snap.Nodes {
				domain, inDomain := n.Labels[term.TopologyKey]
				if inDomain && !isLeaving(n.Name) && (slices.ContainsFunc(snap.PodsOn(n.Name), isRepellent) || slices.ContainsFunc(placed[n.Name], isRepellent)) {
					taken[[2]string{term.TopologyKey, domain}] = true
				}
			}
		}
	}
	return func(n *snapshot.Node) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return taken[[2]string{key, n.Labels[key]}] })
	}
}

func seesRoom(snap *snapshot.Snapshot) bool {
	return snap.Coverage.Covers(snapshot.KindNode, "") && snap.Coverage.Covers(snapshot.KindPod, "")
}

// roomWatch reads the cluster in the background, since that may take longer than a claim lasts.
type roomWatch struct {
	busy   atomic.Bool
	answer atomic.Pointer[roomAnswer]
}

type roomAnswer struct {
	// lacking is empty once the pods have somewhere to go.
	lacking string
	next    time.Time
}

// hasRoom reports whether the pods of every node whose turn has come have somewhere to go, and otherwise says why not.
func (r *reconciler) hasRoom(ctx context.Context, n *node, counted census, around *surroundings, result *outcome) bool {
	watch := &r.workOn(n).room
	answer := watch.answer.Load()
	if answer != nil && answer.lacking == "" {
		watch.answer.Store(nil)
		return true
	}
	if (answer == nil || r.clock.Now().After(answer.next)) && watch.busy.CompareAndSwap(false, true) {
		name := n.Name
		go func() {
			defer r.wake()
			defer watch.busy.Store(false)
			began := r.clock.Now()
			lacking := r.lookForRoom(ctx, name, counted.leaving, around)
			// The cloud's rate limit is shared with the CNI, and a large cluster takes long to read.
			watch.answer.Store(&roomAnswer{lacking: lacking, next: r.clock.Now().Add(max(3*time.Second, 10*r.clock.Since(began)))})
		}()
	}
	if result.message = "checking for room"; answer != nil {
		result.message = answer.lacking
	}
	return false
}

func (r *reconciler) lookForRoom(ctx context.Context, name string, pods []*pod, around *surroundings) string {
	snap, err := r.evidence(ctx)
	if err != nil {
		return "cannot tell whether there is room: " + err.Error()
	}
	if !seesRoom(snap) {
		return "cannot tell whether there is room, which takes the right to list all nodes and pods"
	}
	all := slices.Clone(pods)
	// Nodes that drain side by side share the room, and the first by name goes first.
	for other := range around.draining {
		if other < name {
			for _, fact := range snap.PodsOn(other) {
				all = append(all, &pod{Pod: fact, object: &corev1.Pod{}})
			}
		}
	}
	homeless := forecast(snap, all, func(other string) bool { return other == name }).homeless
	if len(homeless) == 0 {
		return ""
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(homeless)), func(a, b *pod) int { return a.Compare(b.Key) })
	return fmt.Sprintf("waiting for capacity for %s: %s has %s", text.Count(len(homeless), "pod"), first.Key, homeless[first])
}
