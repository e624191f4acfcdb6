package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/drainers"
	"github.com/podberth/podberth/internal/snapshot"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// schedule places pods as the scheduler and an autoscaler would. The scheduler knows nothing of addresses, so a pod
// first gets a node, and only then asks for one.
type schedule struct {
	sim   *simulation
	hosts []*host
	zones map[string]*ZoneShare
	// added counts the new nodes of each node pool.
	added       map[string]int
	newNodes    int
	types       sets.Set[string]
	lacksSubnet bool
	// avoided are the zones in which a node could not start, so that it started in another.
	avoided sets.Set[string]
	// short counts the pods that get no address. The first was in shortZone, and stopped by limit.
	short     int
	shortZone string
	limit     cni.Limit
	// shortOfNodes are those of them whose node could not start, and homeless is the last of these.
	shortOfNodes int
	homeless     *snapshot.Pod
	// unplaced is a workload of which unplacedPods get no node.
	unplaced     *snapshot.Workload
	unplacedPods int
}

// host is a node, old or new, with what is on it.
type host struct {
	node *snapshot.Node
	pods []*snapshot.Pod
	free snapshot.Resources
	// addresses is nil for a new node that could not start, and lacks says why.
	addresses        *simNode
	lacks            cni.Limit
	isNew, takesPods bool
}

func newHost(node *snapshot.Node, pods []*snapshot.Pod) *host {
	h := &host{node: node, free: snapshot.Resources{corev1.ResourcePods: int64(node.MaxPods())}}
	maps.Copy(h.free, node.Allocatable)
	for _, pod := range pods {
		if !pod.IsTerminal() {
			h.book(pod)
		}
	}
	return h
}

func (h *host) book(pod *snapshot.Pod) {
	h.pods = append(h.pods, pod)
	h.free[corev1.ResourcePods]--
	for name, amount := range pod.Requests {
		h.free[name] -= amount
	}
}

// room returns how many more of a pod the host's resources allow.
func (h *host) room(pod *snapshot.Pod) int {
	room := h.free[corev1.ResourcePods]
	for name, amount := range pod.Requests {
		if amount > 0 {
			room = min(room, h.free[name]/amount)
		}
	}
	return int(max(0, room))
}

func (m *Model) schedule(bestCase bool, demands []demand) *schedule {
	s := &schedule{
		sim: m.simulate(bestCase), zones: map[string]*ZoneShare{}, added: map[string]int{},
		types: sets.New[string](), avoided: sets.New[string](),
	}
	s.sim.launchComing()
	for _, n := range m.nodes {
		h := newHost(n.node, m.snapshot.PodsOn(n.node.Name))
		h.addresses = s.sim.simNode(n)
		h.takesPods = m.isAsked("")(n.node) && n.closed != LimitCordoned && n.closed != LimitNotReady
		s.hosts = append(s.hosts, h)
		// Pods that wait already go first, and those of these workloads count.
		if _, limit := s.sim.add(h.addresses, 0); h.addresses.demand > h.addresses.held && n.waiting > 0 {
			s.countWaiting(n, demands, limit)
		}
	}
	for _, d := range demands {
		s.place(d)
	}
	return s
}

func (s *schedule) countWaiting(n *countedNode, demands []demand, limit cni.Limit) {
	for _, d := range demands {
		for _, pod := range d.placed {
			if pod.Node == n.node.Name && !pod.HoldsAddress() && !pod.HostNetwork && d.replicas >= len(d.placed) {
				s.fallShort(n.node.Zone(), limit)
			}
		}
	}
}

func (s *schedule) zone(name string) *ZoneShare {
	if s.zones[name] == nil {
		s.zones[name] = &ZoneShare{Zone: name}
	}
	return s.zones[name]
}

func (s *schedule) shares() []ZoneShare {
	return cloud.Convert(slices.Sorted(maps.Keys(s.zones)), func(zone string) ZoneShare { return *s.zones[zone] })
}

func (s *schedule) fallShort(zone string, limit cni.Limit) {
	s.zone(zone).PodsShort++
	if s.short++; s.limit == "" || s.limit == LimitUnknown {
		s.limit, s.shortZone = limit, zone
	}
}

func (s *schedule) place(d demand) {
	r, kinds := newRules(d, s.hosts), s.kindsFor(d)
	for left := d.more(); left > 0; left-- {
		at := r.choose()
		if at == nil {
			at = s.addNode(r, kinds)
		}
		if at == nil {
			s.unplaced, s.unplacedPods = d.workload, left
			return
		}
		r.book(at)
		h, share := at.host, s.zone(at.node.Zone())
		if h.isNew {
			share.PodsOnNewNodes++
		} else {
			share.PodsOnExistingNodes++
		}
		if h.addresses == nil {
			s.fallShort(share.Zone, h.lacks)
			s.shortOfNodes, s.homeless = s.shortOfNodes+1, d.pod
		} else if d.pod.HostNetwork {
			h.addresses.room--
		} else if added, limit := s.sim.add(h.addresses, 1); added == 0 {
			if limit == cni.LimitMaxPods { // The node has room, so only missing evidence can have taken it away.
				limit = LimitUnknown
			}
			s.fallShort(share.Zone, limit)
		}
	}
}

// kindsFor describes the new nodes that a workload's pods may run on, with only their DaemonSets' pods.
func (s *schedule) kindsFor(d demand) (kinds []nodePlan) {
	m, selects := s.sim.model, d.pod.Placement.Selector()
	for _, pool := range slices.Sorted(maps.Keys(groupBy(m.inZone(""), (*snapshot.Node).Pool))) {
		kinds = append(kinds, m.plansWhere(func(node *snapshot.Node) bool {
			if _, isControlPlane := node.Labels["node-role.kubernetes.io/control-plane"]; node.Pool() != pool ||
				isControlPlane {
				return false
			}
			fresh := s.newHostLike(node)
			return selects(fresh.node) && len(d.pod.Placement.Untolerated(fresh.node)) == 0 && fresh.room(d.pod) > 0
		}, "")...)
	}
	return kinds
}

// newHostLike returns a node like another, without its name, its passing taints and its ordinary pods.
func (s *schedule) newHostLike(like *snapshot.Node) *host {
	node := *like
	node.Name, node.Labels = fmt.Sprint("new node ", s.newNodes), snapshot.Labels{}
	maps.Copy(node.Labels, like.Labels)
	node.Labels[corev1.LabelHostname] = fmt.Sprint("new-node-", s.newNodes)
	node.Taints = slices.DeleteFunc(slices.Clone(like.Taints), func(taint corev1.Taint) bool {
		marked := &snapshot.Node{Taints: []corev1.Taint{taint}}
		return strings.HasPrefix(taint.Key, "node.kubernetes.io/") || disruption.HasAddressTaint(marked) ||
			len(drainers.Marks(marked)) > 0
	})
	daemons := slices.DeleteFunc(slices.Clone(s.sim.model.snapshot.PodsOn(like.Name)), func(pod *snapshot.Pod) bool {
		return !pod.IsDaemon() && !pod.IsMirror()
	})
	h := newHost(&node, daemons)
	h.isNew, h.takesPods = true, true
	return h
}

// addNode adds a node that takes the next pod, in the zone with the fewest new ones. If none can start, it counts one
// all the same, to show how many it would take.
func (s *schedule) addNode(r *rules, kinds []nodePlan) *seat {
	slices.SortStableFunc(kinds, func(a, b nodePlan) int {
		return ptr.Deref(s.zones[a.like.node.Zone()], ZoneShare{}).NewNodes - ptr.Deref(s.zones[b.like.node.Zone()],
			ZoneShare{}).NewNodes
	})
	var chosen *seat
	var full []string
	for _, kind := range kinds {
		h := s.newHostLike(kind.like.node)
		if maxPods := kind.like.ownMaxPods; maxPods > 0 {
			h.free[corev1.ResourcePods] = int64(maxPods - len(h.pods))
		}
		at := r.seatOn(h)
		if !r.allows(at) {
			continue
		}
		if s.launch(h, kind); h.addresses != nil {
			chosen = at
			s.avoided.Insert(slices.DeleteFunc(full, func(zone string) bool { return zone == h.node.Zone() })...)
			break
		}
		if chosen = cmp.Or(chosen, at); isShared(h.lacks) {
			full = append(full, h.node.Zone())
		}
	}
	if chosen == nil {
		return nil
	}
	share := s.zone(chosen.node.Zone())
	if share.NewNodes++; chosen.addresses == nil {
		share.NodesShort++
	}
	s.newNodes++
	s.added[chosen.node.Pool()]++
	s.types.Insert(cmp.Or(chosen.node.InstanceType(), "today's"))
	s.hosts = append(s.hosts, chosen.host)
	r.add(chosen)
	return chosen
}

// launch gives a new node its addresses, unless its pool is at its maximum size.
func (s *schedule) launch(h *host, kind nodePlan) {
	m := s.sim.model
	if pool := m.snapshot.NodePool(h.node.Pool()); pool != nil && pool.MaxNodes > 0 {
		members := m.where(func(node *snapshot.Node) bool { return node.Pool() == pool.Name })
		if len(members)+s.added[pool.Name] >= pool.MaxNodes {
			h.lacks = LimitNodePool
			return
		}
	}
	kind.load, kind.Pods = asAsked, 0
	for _, pod := range h.pods {
		if !pod.HostNetwork {
			kind.Pods++
		}
	}
	if h.addresses, h.lacks = s.sim.launch(kind); h.addresses != nil {
		h.addresses.room = int(h.free[corev1.ResourcePods])
		s.lacksSubnet = s.lacksSubnet || kind.Subnet == ""
	}
}
