package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// view is the part of the cluster that the user asked about.
type view struct {
	Options
	snapshot *snapshot.Snapshot
	nodes    *nodeAnalysis
	// pods are those of the target, and subjects everything that stands for it.
	pods     []*snapshot.Pod
	subjects map[finding.Subject]bool
	// waitsOn are the nodes of which the target needs an address, and runsOn those where its pods have one.
	waitsOn, runsOn map[string]bool
}

func (v *view) hasTarget() bool { return v.Target.Kind != "" }

func (v *view) isWhole() bool { return !v.hasTarget() && v.Namespace == "" }

func newView(nodes *nodeAnalysis, options Options) (*view, error) {
	s := nodes.snapshot
	v := &view{
		Options: options, snapshot: s, nodes: nodes,
		subjects: map[finding.Subject]bool{}, waitsOn: map[string]bool{}, runsOn: map[string]bool{},
	}
	switch {
	case v.isWhole():
		return v, nil
	case !v.hasTarget():
		v.pods = s.PodsIn(v.Namespace)
	case v.Target.Kind == snapshot.KindSelector:
		if v.pods = v.podsOf(v.Target); len(v.pods) == 0 {
			return nil, v.notFound(snapshot.KindPod, fmt.Sprintf("a pod with the labels %q", v.Target.Name))
		}
		// The pods are sorted by namespace. If they share one, the evidence need not cover the others.
		if first, last := v.pods[0], v.pods[len(v.pods)-1]; first.Namespace == last.Namespace {
			v.Target.Namespace = first.Namespace
		}
		v.Namespace = v.Target.Namespace
	default:
		var err error
		if v.Target, err = v.resolve(v.Target); err != nil {
			return nil, err
		}
		v.Namespace, v.pods = v.Target.Namespace, v.podsOf(v.Target)
		v.subjects[v.Target.Subject()] = true
	}
	if v.Target.Kind == snapshot.KindNode {
		v.waitsOn[v.Target.Name] = true
	}
	for _, pod := range v.pods {
		v.subjects[pod.Subject()], v.subjects[pod.Controller.Subject()] = true, true
		if pod.Node != "" && !pod.IsTerminal() {
			v.runsOn[pod.Node] = true
		}
		for _, budget := range v.nodes.disruption.BudgetsOf(pod) {
			v.subjects[budget.Subject()] = true
		}
	}
	ours := func(pod *snapshot.Pod) bool { return v.subjects[pod.Subject()] }
	isOnEveryNode := v.isOnEveryNode()
	for _, c := range v.nodes.cases {
		v.runsOn[c.Node.Name] = v.runsOn[c.Node.Name] || isOnEveryNode
		v.waitsOn[c.Node.Name] = v.waitsOn[c.Node.Name] || slices.ContainsFunc(c.Stuck, ours)
	}
	for _, q := range v.nodes.queues {
		if slices.ContainsFunc(q.Pods, ours) {
			for _, c := range q.cases {
				v.waitsOn[c.Node.Name] = true
			}
		}
	}
	return v, nil
}

// resolve finds the target in the evidence, by name alone if it has no namespace.
func (v *view) resolve(target snapshot.Ref) (snapshot.Ref, error) {
	s := v.snapshot
	var found []snapshot.Key
	consider := func(kind snapshot.Kind, key snapshot.Key) {
		if kind == target.Kind && key.Name == target.Name && (target.Namespace == "" || key.Namespace == target.Namespace) && !slices.Contains(found, key) {
			found = append(found, key)
		}
	}
	for _, c := range v.nodes.cases {
		consider(snapshot.KindNode, c.Node.Key)
	}
	for _, pod := range slices.Concat(s.Pods, v.nodes.unreadPods) {
		consider(pod.Kind, pod.Key)
	}
	for _, service := range s.Services {
		consider(service.Kind, service.Key)
	}
	for _, set := range s.EndpointSets {
		consider(snapshot.KindService, snapshot.Key{Namespace: set.Namespace, Name: set.Service})
	}
	for _, workload := range s.Workloads {
		consider(workload.Kind, workload.Key)
	}
	kind := strings.ToLower(string(target.Kind))
	switch {
	case len(found) == 1:
		return snapshot.Ref{Kind: target.Kind, Key: found[0]}, nil
	case len(found) > 1:
		namespaces := cloud.Convert(found, func(key snapshot.Key) string { return key.Namespace })
		return target, fmt.Errorf("%s %q exists in %s: choose one with -n", kind, target.Name, text.List(namespaces, 5))
	}
	return target, v.notFound(target.Kind, fmt.Sprintf("%s %q", kind, target.Name))
}

func (v *view) notFound(kind snapshot.Kind, what string) error {
	gaps := v.snapshot.Gaps
	if i := slices.IndexFunc(gaps, func(gap snapshot.Gap) bool { return gap.Kind == kind }); i >= 0 {
		return fmt.Errorf("%s could not be read. %s %s", what, gaps[i].Summary, gaps[i].Remedy)
	}
	if v.Target.Namespace != "" {
		return fmt.Errorf("%s was not found in namespace %s: check the spelling, or pass its namespace with -n",
			what, v.Target.Namespace)
	}
	return fmt.Errorf("%s was not found: check the spelling, or run diagnose without it", what)
}

func (v *view) podsOf(target snapshot.Ref) []*snapshot.Pod {
	pods := slices.Clone(v.snapshot.Pods)
	if target.Kind == snapshot.KindPod {
		pods = append(pods, v.nodes.unreadPods...)
	}
	belongs := v.snapshot.BelongsTo(target)
	return slices.DeleteFunc(pods, func(pod *snapshot.Pod) bool { return !belongs(pod) })
}

// isOnEveryNode reports a target that is a CNI's agent or kube-proxy, whose absence from a node is its own fault.
func (v *view) isOnEveryNode() bool {
	if v.Target.Kind != snapshot.KindDaemonSet {
		return false
	}
	workload := v.snapshot.Workload(v.Target.Kind, v.Target.Key)
	return workload.Component != nil || workload.IsKubeProxy()
}

func (v *view) shows(subject finding.Subject) bool {
	if v.isWhole() || v.subjects[subject] {
		return true
	}
	kind, namespace, name := subject.Split()
	return !v.hasTarget() && namespace == v.Namespace || kind == string(snapshot.KindNode) && v.waitsOn[name]
}

// harmsRunningPods are the causes that reach a pod which already has its address.
var harmsRunningPods = []finding.Code{finding.NodeNotReady, finding.ShutdownInterrupted, finding.CNIAgentDown, finding.RouteMissing, finding.ProxyDown}

func (v *view) showsFinding(f *finding.Finding) bool {
	if f.Code == finding.DrainBlocked && v.hasTarget() {
		return slices.ContainsFunc(f.Affected, v.shows)
	}
	if f.Code == finding.ProxyDown && v.Target.Kind == snapshot.KindService {
		return true // Its clients may be on any node.
	}
	return v.shows(f.Subject) || slices.ContainsFunc(f.Affected, v.shows) || slices.ContainsFunc(f.Nodes, func(node string) bool {
		return v.waitsOn[node] || v.runsOn[node] && slices.Contains(harmsRunningPods, f.Code)
	})
}

func (v *view) showsRisk(risk *finding.Finding) bool {
	_, namespace, _ := risk.Subject.Split()
	return v.shows(risk.Subject) || !v.hasTarget() && namespace == ""
}

func (v *view) showsUndecided(u Undecided) bool {
	return u.Subject == finding.Unnamed && !v.hasTarget() || v.shows(u.Subject) ||
		slices.ContainsFunc(u.Affected, v.shows)
}

func (v *view) countOthers() []OtherPods {
	counts := map[string]int{}
	for pod, reason := range v.nodes.others {
		if v.shows(pod.Subject()) {
			counts[reason]++
		}
	}
	var others []OtherPods
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		others = append(others, OtherPods{Reason: reason, Count: counts[reason]})
	}
	slices.SortStableFunc(others, func(x, y OtherPods) int { return y.Count - x.Count })
	return others
}
