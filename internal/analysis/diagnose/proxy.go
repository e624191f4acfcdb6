package diagnose

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// proxySet is one kube-proxy DaemonSet with its pods.
type proxySet struct {
	*snapshot.Workload
	selects func(*snapshot.Node) bool
	podsOn  map[string][]*snapshot.Pod
	// isStalled means that it is short of pods and has not lately made or removed one, as it would in a rollout.
	isStalled bool
	// isListed means that all its pods were read.
	isListed bool
}

// checkProxies finds the nodes whose Service rules no kube-proxy keeps up to date.
func (a *analysis) checkProxies() {
	var sets []*proxySet
	for _, workload := range a.snapshot.Workloads {
		if workload.IsKubeProxy() && !workload.IsDeleting() {
			sets = append(sets, a.readProxySet(workload))
		}
	}
	for _, node := range a.snapshot.Nodes {
		// While a node passes from one DaemonSet to another, either one's pod will do.
		if slices.ContainsFunc(sets, func(set *proxySet) bool { return slices.ContainsFunc(set.podsOn[node.Name], isProxyRunning) }) {
			continue
		}
		if i := slices.IndexFunc(sets, func(set *proxySet) bool { return set.serves(node) }); i >= 0 {
			a.checkProxy(a.caseFor(node.Name), sets[i])
		}
	}
}

func (a *analysis) readProxySet(daemonSet *snapshot.Workload) *proxySet {
	s := a.snapshot
	set := &proxySet{Workload: daemonSet, selects: daemonSet.Placement.Selector(), podsOn: map[string][]*snapshot.Pod{}}
	lastChange, seen := daemonSet.Created, 0
	for _, pod := range s.PodsIn(daemonSet.Namespace) {
		if pod.IsDaemon() && pod.Controller.Name == daemonSet.Name {
			set.podsOn[pod.Node] = append(set.podsOn[pod.Node], pod)
			// A new node's first pod is no sign of a rollout.
			if node := s.Node(pod.Node); node == nil || pod.Created.Sub(node.Created) > componentStartUp {
				lastChange = snapshot.Latest(lastChange, pod.Created)
			}
			seen++
		}
	}
	for _, event := range s.EventsAbout(daemonSet.Ref) {
		if !event.Warning && event.Reason != "SuccessfulCreate" {
			lastChange = snapshot.Latest(lastChange, event.Last)
		}
	}
	set.isStalled = daemonSet.Ready < daemonSet.Replicas && a.hasLasted(lastChange, componentStartUp)
	// A list that was saved with a selector looks complete, but lacks pods that the DaemonSet counts.
	isLive := s.Source.Context != "" || s.Coverage.Covers(snapshot.KindPod, "")
	set.isListed = s.Coverage.Covers(snapshot.KindPod, daemonSet.Namespace) && (isLive || seen >= max(1, daemonSet.Ready))
	return set
}

// isProxyRunning trusts the containers too: the node controller marks pods unready in an outage, and the mark can outlive it.
func isProxyRunning(pod *snapshot.Pod) bool {
	return !pod.IsDeleting() && !pod.IsTerminal() && (pod.IsReady() || pod.Conditions.Get(string(corev1.ContainersReady)).IsTrue())
}

// serves reports a node on which the DaemonSet has a pod, or should have.
func (set *proxySet) serves(node *snapshot.Node) bool {
	if len(set.podsOn[node.Name]) > 0 {
		return set.selects(node)
	}
	// These nodes route Services by other means, even under a DaemonSet that does not exclude them.
	hasOwnProxy := node.IsVirtual() || node.Labels["eks.amazonaws.com/compute-type"] == "auto" || node.IsWindows() && set.Name != "kube-proxy-windows"
	return !hasOwnProxy && set.selects(node) && len(untolerated(set.Workload, node)) == 0
}

func (a *analysis) checkProxy(c *nodeCase, set *proxySet) {
	s, node := a.snapshot, c.Node
	var pod *snapshot.Pod
	variant, fault := "", ""
	if pods := set.podsOn[node.Name]; len(pods) > 0 {
		pod = slices.MaxFunc(pods, func(x, y *snapshot.Pod) int { return x.Created.Compare(y.Created) })
		variant, fault = a.faultOf(pod)
	} else if set.isStalled && (set.isListed || slices.Contains(s.Coverage, snapshot.Listing{Kind: snapshot.KindPod, Node: node.Name})) {
		variant, fault = missing, "has no pod on the node"
	}
	name := set.Key
	if pod != nil {
		name = pod.Key
	}
	// After a node joins or comes back, only a crash loop tells a fault from start-up.
	isStarting := c.IsJoining() || !a.hasLasted(node.Ready().Since, componentStartUp)
	health, agent := a.findings.byKey[entryKey{finding.NodeNotReady, c.Subject()}], a.findings.byKey[entryKey{finding.CNIAgentDown, c.Subject()}]
	switch {
	case variant == "":
	case health != nil:
		health.Add(finding.FromState, "as a result, %s %s", name, fault)
	case agent != nil && agent.Variant == runtimeKills && variant == crashing:
		// A runtime that kills the CNI's agent again and again does the same to every pod.
		agent.Add(finding.FromState, "%s %s too", name, fault)
	case c.isDown, node.IsDeleting(), isStarting && variant != crashing && variant != outOfMemory:
	default:
		a.failProxy(c, set, pod, variant, fault)
	}
}

func (a *analysis) failProxy(c *nodeCase, set *proxySet, pod *snapshot.Pod, variant, fault string) {
	f := newFinding(finding.ProxyDown, variant, c.Subject(),
		"kube-proxy %s, so the node's Service rules are out of date, and its pods may reach dead endpoints or none.", cmp.Or(faultInBrief(variant), fault))
	f.Zone, f.Nodes = c.Node.Zone(), []string{c.Node.Name}
	if pod != nil {
		delete(a.others, pod)
		a.describeFault(f, pod, variant, fault)
	} else {
		f.Add(finding.FromState, "DaemonSet %s selects the node, and has %d of %d pods ready", set.Key, set.Ready, set.Replicas)
		if events := a.snapshot.EventsAbout(set.Ref); len(events) > 0 && events[len(events)-1].Reason == "FailedCreate" {
			f.Add(finding.FromEvent, `FailedCreate: "%s"`, text.Shorten(events[len(events)-1].Message, 140))
		}
		f.Steps = append(f.Steps, finding.Read("See why the DaemonSet has no pod there", text.Command("kubectl -n %s describe daemonset %s", set.Namespace, set.Name)))
	}
	f.Steps = append(f.Steps, verifyConnectivity("Once it runs, prove that the node follows a Service's changes", c.NodeName()))
	a.findings.add(f)
}

// stepsForService offers a test with real traffic, since no object shows a lost route or a proxy that has stopped working.
func (a *analysis) stepsForService(v *view, d *Diagnosis) []finding.Step {
	hasFailed := slices.ContainsFunc(d.Checks, func(check cni.Check) bool { return check.Result == cni.Failed })
	if v.Target.Kind != snapshot.KindService || hasFailed || len(d.Findings)+len(d.Undecided) > 0 {
		return nil
	}
	var steps []finding.Step
	const advice = "If requests still fail, test the routes between nodes and their Service rules, here and on a failing client's node"
	for _, set := range a.snapshot.EndpointSets {
		if set.Namespace != v.Namespace || set.Service != v.Target.Name {
			continue
		}
		for _, endpoint := range set.Endpoints {
			node := a.snapshot.Node(endpoint.Node)
			switch {
			case !endpoint.Ready:
			case node != nil && !node.IsWindows() && !node.IsVirtual():
				return []finding.Step{verifyConnectivity(advice, a.caseFor(node.Name).NodeName())}
			default:
				steps = []finding.Step{verifyConnectivity(advice, "NODE")}
			}
		}
	}
	return steps
}

func verifyConnectivity(advice, node string) finding.Step {
	return finding.Cluster(advice, text.Command("podberth verify --node %s --connectivity", node), finding.Nothing)
}
