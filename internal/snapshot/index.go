package snapshot

import (
	"slices"
	"sort"
	"strings"
)

// index holds the look-ups that the order of the facts does not give.
type index struct {
	nodes              map[string]*Node
	nodeOfInstance     map[string]*Node
	pods               map[Key]*Pod
	podsOnNode         map[string][]*Pod
	podsOfRole         map[Role][]*Pod
	workloadsOfRole    map[Role][]*Workload
	events             map[Ref][]*Event
	interfacesOfSubnet map[string][]*Interface
	interfacesOfHost   map[string][]*Interface
}

func newIndex(s *Snapshot) *index {
	x := &index{
		nodes:              make(map[string]*Node, len(s.Nodes)),
		nodeOfInstance:     make(map[string]*Node, len(s.Nodes)),
		pods:               make(map[Key]*Pod, len(s.Pods)),
		podsOnNode:         make(map[string][]*Pod, len(s.Nodes)),
		podsOfRole:         map[Role][]*Pod{},
		workloadsOfRole:    map[Role][]*Workload{},
		events:             map[Ref][]*Event{},
		interfacesOfSubnet: map[string][]*Interface{},
		interfacesOfHost:   map[string][]*Interface{},
	}
	for _, node := range s.Nodes {
		x.nodes[node.Name] = node
		if id := node.InstanceID(); id != "" {
			x.nodeOfInstance[id] = node
		}
	}
	for _, pod := range s.Pods {
		x.pods[pod.Key] = pod
		x.podsOnNode[pod.Node] = append(x.podsOnNode[pod.Node], pod)
		if pod.Component != nil {
			x.podsOfRole[pod.Component.Role] = append(x.podsOfRole[pod.Component.Role], pod)
		}
	}
	for _, workload := range s.Workloads {
		if workload.Component != nil && workload.Kind != KindReplicaSet {
			x.workloadsOfRole[workload.Component.Role] = append(x.workloadsOfRole[workload.Component.Role], workload)
		}
	}
	for _, event := range s.Events {
		about := Ref{Kind: event.About.Kind, Key: event.About.Key}
		if about.Kind == KindNode {
			about.Namespace = ""
		}
		x.events[about] = append(x.events[about], event)
	}
	for _, events := range x.events {
		slices.SortStableFunc(events, func(a, b *Event) int { return a.Last.Compare(b.Last) })
	}
	for _, eni := range s.Cloud.Interfaces {
		x.interfacesOfSubnet[eni.Subnet] = append(x.interfacesOfSubnet[eni.Subnet], eni)
		if eni.Instance != "" {
			x.interfacesOfHost[eni.Instance] = append(x.interfacesOfHost[eni.Instance], eni)
		}
	}
	return x
}

// Node returns a node, or nil. Whether nil proves absence is for Coverage to say; so with every look-up.
func (s *Snapshot) Node(name string) *Node { return s.index.nodes[name] }

// AnyNode reports whether some node passes a test.
func (s *Snapshot) AnyNode(test func(*Node) bool) bool { return slices.ContainsFunc(s.Nodes, test) }

// NodeOfInstance returns the node on a cloud instance, or nil.
func (s *Snapshot) NodeOfInstance(id string) *Node { return s.index.nodeOfInstance[id] }

// Pod returns a pod, or nil.
func (s *Snapshot) Pod(key Key) *Pod { return s.index.pods[key] }

// PodsOn returns the pods bound to a node, finished ones included. Pass "" for the unscheduled.
func (s *Snapshot) PodsOn(node string) []*Pod { return s.index.podsOnNode[node] }

// PodsIn returns the pods of a namespace.
func (s *Snapshot) PodsIn(namespace string) []*Pod { return inNamespace(s.Pods, namespace) }

// BudgetsIn returns the budgets of a namespace.
func (s *Snapshot) BudgetsIn(namespace string) []*Budget { return inNamespace(s.Budgets, namespace) }

// PodsOfRole returns the pods of a component.
func (s *Snapshot) PodsOfRole(role Role) []*Pod { return s.index.podsOfRole[role] }

// WorkloadsOfRole returns the DaemonSets or Deployments of a component.
func (s *Snapshot) WorkloadsOfRole(role Role) []*Workload { return s.index.workloadsOfRole[role] }

// Runs reports whether any pod or workload has the role.
func (s *Snapshot) Runs(role Role) bool {
	return len(s.PodsOfRole(role)) > 0 || len(s.WorkloadsOfRole(role)) > 0
}

// Workload returns a workload, or nil.
func (s *Snapshot) Workload(kind Kind, key Key) *Workload { return find(s.Workloads, kind, key) }

// WorkloadOf returns the topmost known workload above a pod, or nil.
func (s *Snapshot) WorkloadOf(pod *Pod) *Workload {
	owner := s.Workload(pod.Controller.Kind, pod.Controller.Key)
	if owner == nil {
		return nil
	}
	if above := s.Workload(owner.Controller.Kind, owner.Controller.Key); above != nil {
		return above
	}
	return owner
}

// Service returns a Service, or nil.
func (s *Snapshot) Service(key Key) *Service { return find(s.Services, KindService, key) }

// NodeLease returns a node's lease, or nil.
func (s *Snapshot) NodeLease(node string) *Lease {
	return find(s.Leases, KindLease, Key{Namespace: "kube-node-lease", Name: node})
}

// ConfigMap returns the settings of the first ConfigMap with a name, in any namespace, or nil.
func (s *Snapshot) ConfigMap(name string) Settings {
	for _, configMap := range s.ConfigMaps {
		if configMap.Name == name {
			return configMap.Settings
		}
	}
	return nil
}

// EventsAbout returns an object's events, oldest first, without those of an earlier namesake.
func (s *Snapshot) EventsAbout(object Ref) []*Event {
	events := s.index.events[Ref{Kind: object.Kind, Key: object.Key}]
	ofNamesake := func(e *Event) bool {
		// The kubelet gives a node's name as its UID.
		return e.About.UID != "" && object.UID != "" && e.About.UID != object.UID && e.About.UID != object.Name
	}
	if slices.ContainsFunc(events, ofNamesake) {
		return slices.DeleteFunc(slices.Clone(events), ofNamesake)
	}
	return events
}

// Subnet returns a subnet, or nil.
func (s *Snapshot) Subnet(id string) *Subnet {
	i, found := slices.BinarySearchFunc(s.Cloud.Subnets, id, func(subnet *Subnet, id string) int { return strings.Compare(subnet.ID, id) })
	if !found {
		return nil
	}
	return s.Cloud.Subnets[i]
}

// InterfacesIn returns the interfaces of a subnet.
func (s *Snapshot) InterfacesIn(subnet string) []*Interface {
	return s.index.interfacesOfSubnet[subnet]
}

// InterfacesOf returns the interfaces attached to a node.
func (s *Snapshot) InterfacesOf(node *Node) []*Interface {
	return s.index.interfacesOfHost[node.InstanceID()]
}

func inNamespace[F Fact](facts []F, namespace string) []F {
	first := sort.Search(len(facts), func(i int) bool { return facts[i].Metadata().Namespace >= namespace })
	end := sort.Search(len(facts), func(i int) bool { return facts[i].Metadata().Namespace > namespace })
	return facts[first:end:end]
}

func find[F Fact](facts []F, kind Kind, key Key) (found F) {
	first := sort.Search(len(facts), func(i int) bool { return facts[i].Metadata().Compare(key) >= 0 })
	for _, fact := range facts[first:] {
		if fact.Metadata().Key != key {
			break
		}
		if fact.Metadata().Kind == kind {
			return fact
		}
	}
	return found
}

// IsOnSilentNode reports a pod whose node was read, and has stopped reporting.
func (s *Snapshot) IsOnSilentNode(pod *Pod) bool {
	node := s.Node(pod.Node)
	return node != nil && node.IsSilent()
}
