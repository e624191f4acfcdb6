package cni

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Network is a cluster's CNIs, with each node assigned to the one that has the strongest evidence there.
type Network struct {
	Snapshot *snapshot.Snapshot
	// Plugins are all the CNIs that podberth knows, whether or not the cluster runs them, by ID.
	Plugins Plugins
	// Clouds are all the clouds that podberth knows.
	Clouds     cloud.Registry
	Autoscaler *cloud.Autoscaler
	detections []*detection
	// ofNode holds each node's strongest candidates. A node is served only if there is exactly one.
	ofNode map[string][]candidate
}

// detection is one plugin's part in a Network.
type detection struct {
	Detector
	plugin *Plugin
	nodes  []*snapshot.Node
	// inUse means that it serves some node or, where no node was read, that no CNI has better evidence.
	inUse bool
	built Allocator
}

func (d *detection) allocator() Allocator {
	if d.built == nil && d.Allocator != nil {
		d.built = d.Allocator(d.nodes)
	}
	return d.built
}

// NewNetwork decides which CNI serves each node of a sealed snapshot.
func NewNetwork(s *snapshot.Snapshot, plugins Plugins, clouds cloud.Registry) *Network {
	n := &Network{Snapshot: s, Plugins: slices.Clone(plugins), Clouds: clouds, ofNode: map[string][]candidate{}}
	slices.SortFunc(n.Plugins, func(a, b *Plugin) int { return cmp.Compare(a.ID, b.ID) })
	for _, plugin := range n.Plugins {
		if plugin.Detect == nil {
			continue
		}
		if detector := plugin.Detect(s); detector.Match != nil {
			n.detections = append(n.detections, &detection{Detector: detector, plugin: plugin})
		}
	}
	n.assignNodes()
	if len(s.Nodes) == 0 {
		names := map[string]bool{"": true}
		for _, pod := range s.Pods {
			names[pod.Node] = true
		}
		for name := range names {
			node := &snapshot.Node{}
			node.Name = name
			n.ofNode[name] = n.choose(node)
			for _, c := range n.ofNode[name] {
				c.inUse = true
			}
		}
	}
	return n
}

// assignNodes lets a node whose pods have no address, as a new or broken one, follow the nodes that show the same
// signs and do have addresses, if those agree.
func (n *Network) assignNodes() {
	peers, empty := map[string][]candidate{}, map[string]string{}
	for _, node := range n.Snapshot.Nodes {
		candidates, signs := n.candidates(node)
		best := strongest(candidates)
		n.ofNode[node.Name] = best
		switch others, seen := peers[signs]; {
		case len(n.podAddresses(node)) == 0:
			empty[node.Name] = signs
		case len(best) == 1 && !seen:
			peers[signs] = best
		case len(best) == 1 && others != nil && others[0].detection != best[0].detection:
			peers[signs] = nil
		}
	}
	for _, node := range n.Snapshot.Nodes {
		if signs, isEmpty := empty[node.Name]; isEmpty && peers[signs] != nil {
			n.ofNode[node.Name] = peers[signs]
		}
		if best := n.ofNode[node.Name]; len(best) == 1 {
			best[0].nodes, best[0].inUse = append(best[0].nodes, node), true
		}
	}
}

// candidates returns the CNIs that match a node, and a key that is the same for nodes with the same matches.
func (n *Network) candidates(node *snapshot.Node) (candidates []candidate, signs string) {
	if node.IsVirtual() {
		return nil, ""
	}
	addresses := n.podAddresses(node)
	for _, d := range n.detections {
		if match := d.Match(node); match.Sign != NoSign {
			candidates = append(candidates, candidate{d, match, d.fit(node, addresses)})
			signs += fmt.Sprint(d.plugin.ID, match)
		}
	}
	return candidates, signs
}

func (n *Network) podAddresses(node *snapshot.Node) (addresses []netip.Addr) {
	for _, pod := range n.Snapshot.PodsOn(node.Name) {
		if i := slices.IndexFunc(pod.IPs, netip.Addr.Is4); i >= 0 && pod.HoldsAddress() {
			addresses = append(addresses, pod.IPs[i])
		}
	}
	return addresses
}

// choose also answers for a node that was not read.
func (n *Network) choose(node *snapshot.Node) []candidate {
	if best, found := n.ofNode[node.Name]; found {
		return best
	}
	candidates, _ := n.candidates(node)
	return strongest(candidates)
}

// For returns the allocator of a node, or nil when the evidence does not point to one that podberth knows.
func (n *Network) For(node *snapshot.Node) Allocator {
	if best := n.choose(node); len(best) == 1 {
		return best[0].allocator()
	}
	return nil
}

// IsUnknown reports a node whose CNI podberth does not know, or only guesses.
// A node that several CNIs fit equally is named by Gaps instead.
func (n *Network) IsUnknown(node *snapshot.Node) bool {
	best := n.choose(node)
	if len(best) == 1 {
		return best[0].Allocator == nil || best[0].Sign == ByGuess
	}
	return len(best) == 0 && !node.IsVirtual()
}

// PluginOf returns the plugin that an allocator came from, or nil for a nil allocator.
func (n *Network) PluginOf(allocator Allocator) *Plugin {
	for _, d := range n.detections {
		if allocator != nil && d.built == allocator {
			return d.plugin
		}
	}
	return nil
}

// Allocators returns those that serve some node or, where no node was read, those with the strongest evidence.
func (n *Network) Allocators() (allocators []Allocator) {
	for _, d := range n.detections {
		if d.inUse && d.Allocator != nil {
			allocators = append(allocators, d.allocator())
		}
	}
	return allocators
}

// Count returns a node's addresses. Under an unknown allocator only those in use are known.
func (n *Network) Count(node *snapshot.Node) Count {
	if allocator := n.For(node); allocator != nil {
		return allocator.Count(node)
	}
	return Count{InUse: AddressesInUse(n.Snapshot, node)}
}

// Pools returns every allocator's pools, by ID.
func (n *Network) Pools() []*Pool {
	var pools []*Pool
	for _, allocator := range n.Allocators() {
		pools = append(pools, allocator.Pools()...)
	}
	slices.SortStableFunc(pools, func(a, b *Pool) int { return strings.Compare(a.ID, b.ID) })
	return slices.CompactFunc(pools, func(a, b *Pool) bool { return a.ID == b.ID })
}

// Gaps returns the evidence that the allocators lack, without what the collectors already named.
func (n *Network) Gaps() []snapshot.Gap {
	gaps := n.ties()
	for _, allocator := range n.Allocators() {
		for _, gap := range allocator.Gaps() {
			covers := func(other snapshot.Gap) bool {
				return other.Kind == gap.Kind || other.Kind == snapshot.KindCloud && other.MayHideCause &&
					gap.Kind.IsOfCloud()
			}
			if !slices.ContainsFunc(n.Snapshot.Gaps, covers) && !slices.ContainsFunc(gaps, covers) {
				gaps = append(gaps, gap)
			}
		}
	}
	return gaps
}

// ties returns a gap if several CNIs fit some node equally, since no CNI's checks run there.
func (n *Network) ties() []snapshot.Gap {
	var nodes, ids []string
	for _, name := range slices.Sorted(maps.Keys(n.ofNode)) {
		if best := n.ofNode[name]; len(best) > 1 && name != "" {
			nodes = append(nodes, name)
			for _, c := range best {
				ids = append(ids, string(c.plugin.ID))
			}
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	slices.Sort(ids)
	return []snapshot.Gap{{
		Kind: "CNI", MayHideCause: true, Command: "kubectl get daemonsets -A -o wide",
		Summary: fmt.Sprintf("podberth cannot tell which of %s serves %s, so it ran only the generic checks.",
			text.List(slices.Compact(ids), 4), text.List(nodes, 2)),
		Remedy: "Pass the subnets and each CNI's ConfigMap and resources with -f, or look for a leftover DaemonSet:",
	}}
}
