package apiserver

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	cnis "github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/snapshot"
)

// narrowListLimit is the most lists by node or namespace that stand in for one of the whole cluster.
const narrowListLimit = 32

// lacksSlots reports a scheduler's complaint that only a count of each node's pods can confirm.
func lacksSlots(pod *snapshot.Pod) bool {
	refusal := cnis.Symptoms.ParseRefusal(pod.Conditions.Get(string(corev1.PodScheduled)).Message)
	return refusal.TooManyPods || refusal.LacksAddresses()
}

// readTarget reads one object's pods, then what those pods depend on.
func (p *reading) readTarget(ctx context.Context, readNodes func()) {
	p.readTargetPods(ctx)
	var group sync.WaitGroup
	group.Go(func() { p.readShared(ctx) })
	defer group.Wait()

	var first sync.WaitGroup
	first.Go(readNodes)
	p.read(ctx, all(snapshot.KindDaemonSet))
	system := p.systemNamespaces()
	group.Go(func() { p.readConfigMaps(ctx, system) })
	group.Go(func() {
		p.read(ctx, p.targetEvents(system)...)
		// Pods of any namespace may just have left a full range, and only their Events tell that from a leak.
		if slices.ContainsFunc(p.copy().Events, cnis.Plugins.NeedAllEvents) {
			p.read(ctx, all(snapshot.KindEvent))
		}
	})
	p.readNamespaced(ctx, append(p.targetNamespaces(), system...))
	first.Wait()

	known := p.copy()
	p.read(ctx, neighbours(&known, p.scope.Target)...)
}

func (p *reading) readTargetPods(ctx context.Context) {
	target := p.scope.Target
	switch target.Kind {
	case snapshot.KindNode:
		p.read(ctx, all(snapshot.KindPod).on(target.Name))
	case snapshot.KindPod:
		if p.read(ctx, one(snapshot.KindPod, target.Key)); len(p.copy().Pods) > 0 {
			return
		}
		// Only a list lets the snapshot show that the pod is gone.
		p.failures = nil
		fallthrough
	default:
		p.read(ctx, all(snapshot.KindPod).in(target.Namespace))
	}
}

func (p *reading) targetNamespaces() []string {
	namespaces := []string{p.scope.Target.Namespace}
	for _, pod := range p.copy().Pods {
		namespaces = append(namespaces, pod.Namespace)
	}
	isEverywhere := p.scope.Target.Kind == snapshot.KindSelector && p.scope.Target.Namespace == ""
	if namespaces = distinct(namespaces); isEverywhere || len(namespaces) > narrowListLimit/4 {
		return []string{metav1.NamespaceAll}
	}
	return namespaces
}

func (p *reading) targetEvents(system []string) []query {
	// Events about a node are filed under the default namespace.
	return inEach(slices.Concat(p.targetNamespaces(), system, []string{metav1.NamespaceDefault}), snapshot.KindEvent)
}

// neighbours returns the queries for the other pods that bear on the target:
// those on the same nodes, and the networking components.
func neighbours(known *snapshot.Snapshot, target snapshot.Ref) []query {
	nodes, unscheduled := involvedNodes(known, target)
	pods := all(snapshot.KindPod)
	if len(nodes) > narrowListLimit {
		return []query{pods}
	}
	queries := []query{pods.in(metav1.NamespaceSystem).withLabels("component in (kube-apiserver,kube-controller-manager,cloud-controller-manager)")}
	for _, node := range nodes {
		queries = append(queries, pods.on(node))
	}
	for _, workload := range known.Workloads {
		// A Service's clients may be on any node, so every kube-proxy that fails bears on it.
		if target.Kind == snapshot.KindService && workload.IsKubeProxy() && workload.Ready < workload.Replicas {
			queries = append(queries, pods.in(workload.Namespace))
		}
		// An agent matters on the target's nodes, which may be any while a pod has none.
		if workload.Component == nil || workload.Kind == snapshot.KindReplicaSet || workload.IsKubeProxy() ||
			cnis.Plugins.IsAgent(workload.Component) && !unscheduled {
			continue
		}
		if workload.Kind == snapshot.KindDeployment && workload.Ready == 0 && workload.Replicas > 0 {
			// Only a whole namespace can show that a controller has no pod at all.
			queries = append(queries, pods.in(workload.Namespace))
		} else if selector, err := metav1.LabelSelectorAsSelector(workload.Selector); err == nil && selector.String() != "" {
			queries = append(queries, pods.in(workload.Namespace).withLabels(selector.String()))
		}
	}
	return queries
}

// involvedNodes returns the nodes whose pods must be counted, and whether a pod of the target has no node.
func involvedNodes(known *snapshot.Snapshot, target snapshot.Ref) (nodes []string, unscheduled bool) {
	var healthy []string
	belongs := known.BelongsTo(target)
	for _, pod := range known.Pods {
		switch {
		case target.Kind == snapshot.KindNode, !belongs(pod): // A node's own pods are read already.
		case pod.Node != "" && pod.IsReady():
			healthy = append(healthy, pod.Node)
		case pod.Node != "":
			nodes = append(nodes, pod.Node)
		case !pod.IsTerminal():
			unscheduled = true
			if len(nodes) <= len(known.Nodes) && lacksSlots(pod) {
				nodes = append(nodes, candidateNodes(known, pod)...)
			}
		}
	}
	// The nodes of working pods are read while that is cheap.
	if together := distinct(slices.Concat(nodes, healthy)); len(together) <= narrowListLimit {
		return together, unscheduled
	}
	return distinct(nodes), unscheduled
}

func candidateNodes(known *snapshot.Snapshot, pod *snapshot.Pod) []string {
	var names []string
	allows := pod.Placement.Selector()
	for _, node := range known.Nodes {
		if allows(node) {
			names = append(names, node.Name)
		}
	}
	return names
}
