package cni

import (
	"slices"
	"time"

	"github.com/podberth/podberth/internal/snapshot"
)

// Agents finds the agent of one role on each node.
type Agents struct {
	pods       map[string]*snapshot.Pod
	daemonSets []*snapshot.Workload
	selectors  []func(*snapshot.Node) bool
	sample     *snapshot.Component
	namespace  string
	newestPod  time.Time
}

// NewAgents indexes the pods and DaemonSets of some roles.
func NewAgents(s *snapshot.Snapshot, roles ...snapshot.Role) *Agents {
	a := &Agents{pods: map[string]*snapshot.Pod{}}
	for _, role := range roles {
		for _, pod := range s.PodsOfRole(role) {
			node := intendedNode(pod)
			// Pods whose node the evidence leaves out are not one another's replacements, so the one that fails counts.
			if other := a.pods[node]; other == nil || supersedes(pod, other) == (node != "") {
				a.pods[node] = pod
			}
			a.sample, a.namespace, a.newestPod = pod.Component, pod.Namespace, snapshot.Latest(a.newestPod, pod.Created)
		}
		for _, daemonSet := range s.WorkloadsOfRole(role) {
			a.daemonSets = append(a.daemonSets, daemonSet)
			a.selectors = append(a.selectors, daemonSet.Placement.Selector())
			a.sample, a.namespace = daemonSet.Component, daemonSet.Namespace
		}
	}
	return a
}

// supersedes prefers, of two pods for one node, the one that works, and then the one that is staying.
func supersedes(pod, other *snapshot.Pod) bool {
	if pod.IsReady() != other.IsReady() {
		return pod.IsReady()
	}
	return other.IsDeleting() || other.IsTerminal()
}

// intendedNode returns the node of a DaemonSet's pod, which before scheduling only its affinity names.
func intendedNode(pod *snapshot.Pod) string {
	if pod.Node != "" || pod.Placement.Affinity == nil {
		return pod.Node
	}
	for _, term := range pod.Placement.Affinity.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// Exist reports whether the evidence shows any such agent.
func (a *Agents) Exist() bool { return a.sample != nil }

// Namespace returns where the agent runs.
func (a *Agents) Namespace() string { return a.namespace }

// NewestPod returns when the agent's newest pod was created, or zero.
func (a *Agents) NewestPod() time.Time { return a.newestPod }

// Pod returns the agent's pod on a node, or nil.
func (a *Agents) Pod(node *snapshot.Node) *snapshot.Pod { return a.pods[node.Name] }

// DaemonSet returns the DaemonSet that selects a node, or nil.
func (a *Agents) DaemonSet(node *snapshot.Node) *snapshot.Workload {
	if i := slices.IndexFunc(a.selectors, func(selects func(*snapshot.Node) bool) bool { return selects(node) }); i >= 0 {
		return a.daemonSets[i]
	}
	return nil
}

// Sign says how the agent is tied to a node.
func (a *Agents) Sign(node *snapshot.Node) Sign {
	if a.Pod(node) != nil || a.DaemonSet(node) != nil {
		return ByAgent
	}
	unplaced := len(a.daemonSets) == 0 || len(node.Labels) == 0
	return If(a.Exist() && unplaced && !node.IsWindows(), ByAgentElsewhere)
}

// Component returns the settings in force on a node: its running pod's before its DaemonSet's. It may be nil.
func (a *Agents) Component(node *snapshot.Node) *snapshot.Component {
	if pod := a.Pod(node); pod != nil {
		return pod.Component
	}
	if daemonSet := a.DaemonSet(node); daemonSet != nil {
		return daemonSet.Component
	}
	return a.sample
}
