package diagnose

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/component"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

var (
	noPod          = cni.Fault{Variant: component.Missing, Text: "has no pod on the node"}
	sandboxChanged = phrase.Common("SandboxChanged")
)

// agentOf picks, of the agents that a node should have, the one that is worst off.
func (a *nodeAnalysis) agentOf(c *nodeCase) (worst cni.Agent) {
	for _, agents := range a.agents {
		agent := cni.Agent{Pod: agents.Pod(c.Node), DaemonSet: agents.DaemonSet(c.Node)}
		switch {
		case agent.Pod != nil:
			agent.Role, agent.Fault = agent.Pod.Component.Role, component.FaultOf(a.snapshot, agent.Pod)
			agent.Messages = a.messagesOf(agent.Pod)
		case a.isMissing(c, agents):
			agent.Role, agent.Fault = agents.Component(c.Node).Role, noPod
		default:
			continue
		}
		if worst.Role == "" || agent.IsDown() && !worst.IsDown() {
			worst = agent
		}
	}
	return worst
}

func (a *nodeAnalysis) isMissing(c *nodeCase, agents *cni.Agents) bool {
	s, node := a.snapshot, c.Node
	if !node.WasRead() || node.IsWindows() || c.IsJoining() || node.IsDeleting() || symptoms.IsBuiltIn(node) ||
		!s.Coverage.Covers(snapshot.KindPod, agents.Namespace()) && !s.Coverage.CoversAllPodsOn(node.Name) {
		return false
	}
	suffers := c.waitedLong || networkSymptom(node) != ""
	daemonSet := agents.DaemonSet(node)
	if daemonSet == nil {
		// No DaemonSet selects the node. That is a fault only if the node suffers and no other agent serves it.
		return suffers && !agents.NewestPod().IsZero() && symptoms.Install(&c.Case) == nil &&
			!slices.ContainsFunc(a.agents, func(other *cni.Agents) bool {
				return other.Pod(node) != nil || other.DaemonSet(node) != nil
			})
	}
	// A rollout leaves each node without a pod for a moment.
	return suffers || a.isStalled(daemonSet, agents) && len(untolerated(daemonSet, node)) == 0
}

// isStalled reports a DaemonSet that is short of pods, and has not lately made or removed a pod.
func (a *nodeAnalysis) isStalled(daemonSet *snapshot.Workload, agents *cni.Agents) bool {
	recent := func(at time.Time) bool { return !a.snapshot.HasLasted(at, component.StartUp) }
	return daemonSet.Ready < daemonSet.Replicas && !recent(agents.NewestPod()) &&
		!slices.ContainsFunc(a.snapshot.EventsAbout(daemonSet.Ref), func(e *snapshot.Event) bool { return !e.Warning && recent(e.Last) })
}

// untolerated returns the taints that keep a DaemonSet off a node, beyond those that its controller tolerates for it.
func untolerated(daemonSet *snapshot.Workload, node *snapshot.Node) []corev1.Taint {
	return slices.DeleteFunc(daemonSet.Placement.Untolerated(node), func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNetworkUnavailable && daemonSet.HostNetwork ||
			t.Effect == corev1.TaintEffectNoExecute && symptoms.IsNetworkTaint(t.Key) ||
			slices.Contains([]string{corev1.TaintNodeUnschedulable, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure}, t.Key)
	})
}

func checkAgent(c *cni.Evaluation) {
	agent := c.Agent
	switch {
	case agent.Role == "" && !c.Snapshot.Coverage.CoversPodsOn(c.Node.Name):
		c.Unsure(cni.AgentHealth, "the CNI's pods were not read")
	case agent.Role == "":
	case !agent.IsDown() && agent.Pod.IsReady():
		c.Pass(cni.AgentHealth, "%s is ready", agent.Pod.Name)
	case !agent.IsDown():
		c.Unsure(cni.AgentHealth, "%s is starting", agent.Pod.Name)
	case c.IsExplained(cni.AgentDown):
		c.Mark(cni.AgentHealth, agent.Name()+" "+agent.Fault.Text+", because of another fault in this report")
	case agent.Fault == noPod:
		failMissingAgent(c)
	default:
		failAgent(c, agent.Fault)
	}
}

func failMissingAgent(c *cni.Evaluation) {
	f := c.Fail(cni.AgentHealth, finding.CNIAgentDown, component.Missing, c.Subject(),
		"The CNI agent %s has no pod on this node.", c.Agent.Name())
	if daemonSet := c.Agent.DaemonSet; daemonSet != nil {
		taints := untolerated(daemonSet, c.Node)
		describeShortDaemonSet(c.Snapshot, &f.Finding, daemonSet, taints, "See why the DaemonSet creates no pod there")
		return
	}
	f.Add(finding.FromState, "other nodes run a pod of %s, but none of the DaemonSets that were read selects this node",
		c.Agent.Role)
	f.Advise(finding.Read("Compare the DaemonSet's selector with the node's labels",
		text.Command("kubectl get daemonsets -A -o wide; kubectl get node %s --show-labels", c.NodeName())))
}

// describeShortDaemonSet adds the evidence on a DaemonSet that has no pod on a node, and the step that shows more.
func describeShortDaemonSet(
	s *snapshot.Snapshot, f *finding.Finding, set *snapshot.Workload, untolerated []corev1.Taint, advice string,
) {
	f.Add(finding.FromState, "DaemonSet %s selects the node, and has %d of %d pods ready",
		set.Key, set.Ready, set.Replicas)
	if len(untolerated) > 0 {
		f.Add(finding.FromState, "it does not tolerate the node's taint %s", untolerated[0].ToString())
		advice = "See the DaemonSet's tolerations, then add one for this taint"
	}
	if events := s.EventsAbout(set.Ref); len(events) > 0 && events[len(events)-1].Reason == "FailedCreate" {
		f.Add(finding.FromEvent, `FailedCreate: "%s"`, text.Shorten(events[len(events)-1].Message, 140))
	}
	f.Advise(finding.Read(advice, text.Command("kubectl -n %s describe daemonset %s", set.Namespace, set.Name)))
}

func failAgent(c *cni.Evaluation, fault cni.Fault) {
	pod := c.Agent.Pod
	if message, found := c.Find(sandboxChanged); found && fault.Variant == component.Crashing &&
		message.Count >= component.CrashLoop {
		fault.Variant = component.RuntimeKills
	}
	f := c.Fail(cni.AgentHealth, finding.CNIAgentDown, fault.Variant, c.Subject(),
		"The CNI agent %s %s.", c.Agent.Role, component.InBrief[fault.Variant])
	describeFault(&f.Finding, pod, fault, c.Agent.Messages)
	adviseOnExit(c, f)
	switch fault.Variant {
	case component.RuntimeKills:
		f.Advise(
			finding.Read("Check that the kubelet and the runtime use the same cgroup driver",
				c.OnHost("grep -i cgroupdriver /var/lib/kubelet/config.yaml; sudo containerd config dump | grep SystemdCgroup")),
			c.Drain("If the drivers differ, drain the node. Afterwards, change the driver and restart the runtime "+
				"yourself"))
	case component.Crashing, component.Unready:
		f.Repairs = append(f.Repairs, pod.Repair(finding.RestartAgent))
		f.Advise(
			finding.Fix("Restart the agent, unless its log shows an error that would come back",
				text.Command("podberth fix %s --only %s", "node/"+c.NodeName(), string(f.Code)),
				"new pods on the node wait until the agent is ready"),
			c.InspectCNIFiles())
	}
}

// describeFault adds the evidence on a component's pod, and the step that shows more.
func describeFault(f *finding.Finding, pod *snapshot.Pod, fault cni.Fault, messages []cni.Message) {
	f.Add(finding.FromState, "%s %s", pod.Key, fault.Text)
	i := slices.IndexFunc(messages, func(m cni.Message) bool { return m.Source != finding.FromEvent })
	if i >= 0 && fault.Variant != component.RuntimeKills {
		f.Evidence = append(f.Evidence, messages[i].Evidence("fatal", "error", "fail"))
	} else if len(messages) > 0 {
		f.Evidence = append(f.Evidence, messages[0].Evidence())
	}
	describe := func(what string) finding.Step {
		command := text.Command("kubectl -n %s describe pod %s", pod.NamespaceInCommand(), pod.Name)
		return finding.Read(what, command).OnPod(pod.Subject())
	}
	switch fault.Variant {
	case component.Unschedulable:
		f.Advise(describe("See why the pod is not scheduled. It may need a toleration, or room on a node"))
	case component.CannotStart:
		f.Advise(describe("See which image or setting the pod is missing. A restart will not help"))
	case component.OutOfMemory:
		f.Advise(describe("See the pod's memory limit, then raise it in the workload. A restart will not help"))
	case component.RuntimeKills:
	default:
		f.Advise(cni.PodLog("Read the pod's log to see why it fails", pod))
	}
}
