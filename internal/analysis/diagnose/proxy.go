package diagnose

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/component"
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
func (a *nodeAnalysis) checkProxies() {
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

func (a *nodeAnalysis) readProxySet(daemonSet *snapshot.Workload) *proxySet {
	s := a.snapshot
	set := &proxySet{Workload: daemonSet, selects: daemonSet.Placement.Selector(), podsOn: map[string][]*snapshot.Pod{}}
	lastChange, seen := daemonSet.Created, 0
	for _, pod := range s.PodsIn(daemonSet.Namespace) {
		if pod.IsDaemon() && pod.Controller.Name == daemonSet.Name {
			set.podsOn[pod.Node] = append(set.podsOn[pod.Node], pod)
			// A new node's first pod is no sign of a rollout.
			if node := s.Node(pod.Node); node == nil || pod.Created.Sub(node.Created) > component.StartUp {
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
	set.isStalled = daemonSet.Ready < daemonSet.Replicas && s.HasLasted(lastChange, component.StartUp)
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
	hasOwnProxy := node.IsVirtual() || symptoms.IsBuiltIn(node) || node.IsWindows() && set.Name != "kube-proxy-windows"
	return !hasOwnProxy && set.selects(node) && len(untolerated(set.Workload, node)) == 0
}

func (a *nodeAnalysis) checkProxy(c *nodeCase, set *proxySet) {
	s, node := a.snapshot, c.Node
	var pod *snapshot.Pod
	var fault cni.Fault
	if pods := set.podsOn[node.Name]; len(pods) > 0 {
		pod = slices.MaxFunc(pods, func(x, y *snapshot.Pod) int { return x.Created.Compare(y.Created) })
		fault = component.FaultOf(s, pod)
	} else if set.isStalled && (set.isListed || slices.Contains(s.Coverage, snapshot.Listing{Kind: snapshot.KindPod, Node: node.Name})) {
		fault = noPod
	}
	name := set.Key
	if pod != nil {
		name = pod.Key
	}
	// After a node joins or comes back, only a crash loop tells a fault from start-up.
	isStarting := c.IsJoining() || !s.HasLasted(node.Ready().Since, component.StartUp)
	health := a.findings.find(finding.NodeNotReady, c.Subject())
	agent := a.findings.find(finding.CNIAgentDown, c.Subject())
	switch variant := fault.Variant; {
	case variant == "":
	case health != nil:
		health.Add(finding.FromState, "as a result, %s %s", name, fault.Text)
	case agent != nil && agent.Variant == component.RuntimeKills && variant == component.Crashing:
		// A runtime that kills the CNI's agent again and again does the same to every pod.
		agent.Add(finding.FromState, "%s %s too", name, fault.Text)
	case c.isDown, node.IsDeleting(), isStarting && variant != component.Crashing && variant != component.OutOfMemory:
	default:
		a.failProxy(c, set, pod, fault)
	}
}

func (a *nodeAnalysis) failProxy(c *nodeCase, set *proxySet, pod *snapshot.Pod, fault cni.Fault) {
	f := finding.New(finding.ProxyDown, fault.Variant, c.Subject(),
		"kube-proxy %s, so the node's Service rules are out of date. "+
			"Its pods may reach dead endpoints, or no endpoint at all.",
		cmp.Or(component.InBrief[fault.Variant], fault.Text))
	f.Zone, f.Nodes = c.Node.Zone(), []string{c.Node.Name}
	if pod != nil {
		delete(a.others, pod)
		describeFault(f, pod, fault, a.messagesOf(pod))
	} else {
		describeShortDaemonSet(a.snapshot, f, set.Workload, nil, "See why the DaemonSet has no pod there")
	}
	f.Advise(verifyConnectivity("Once kube-proxy runs, test that Services work from the node", c.NodeName()))
	a.findings.add(f)
}

func verifyConnectivity(advice, node string) finding.Step {
	return finding.Cluster(advice, text.Command("podberth verify --node %s --connectivity", node), finding.Nothing)
}
