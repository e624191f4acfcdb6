package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// componentStartUp is how long a healthy agent or controller may take to turn Ready.
	componentStartUp = 2 * time.Minute
	// crashLoop is more restarts than an agent needs while the rest of a new node comes up.
	crashLoop = 3
	// longestBackOff is twice the kubelet's longest wait between restarts.
	longestBackOff = 10 * time.Minute
)

// The ways in which a component is down.
const (
	crashing      = "crash-loop"
	outOfMemory   = "out-of-memory"
	cannotStart   = "cannot-start"
	unschedulable = "unschedulable"
	unready       = "unready"
	missing       = "missing"
	runtimeKills  = "killed-by-runtime"
)

// faultOf says what is wrong with a component's pod, or "" when it works or is only starting.
func (a *analysis) faultOf(pod *snapshot.Pod) (variant, fault string) {
	since := cmp.Or(pod.Ready().Since, pod.Created)
	lasting := a.hasLasted(since, componentStartUp)
	switch {
	case pod.Phase == "" || pod.IsReady() && !pod.IsDeleting():
		return "", ""
	case pod.IsDeleting():
		if a.hasLasted(pod.Deleted, cni.PodStartUp) {
			return unready, "is stuck terminating"
		}
		return "", ""
	}
	for _, container := range pod.Containers {
		exit := cmp.Or(container.LastExit, &snapshot.Exit{})
		looping := container.Waiting == "CrashLoopBackOff" && (lasting || container.Restarts >= crashLoop) ||
			!container.Ready && container.Restarts >= crashLoop && exit.Code != 0 && exit.Reason != "Unknown" && !a.hasLasted(exit.At, longestBackOff)
		switch {
		case looping && exit.Reason == "OOMKilled":
			return outOfMemory, fmt.Sprintf("keeps running out of memory (%s)", text.Count(container.Restarts, "restart"))
		case looping && container.LastExit != nil:
			return crashing, fmt.Sprintf("is crash-looping (%s, last exit code %d)", text.Count(container.Restarts, "restart"), exit.Code)
		case looping:
			return crashing, fmt.Sprintf("is crash-looping (%s)", text.Count(container.Restarts, "restart"))
		case slices.Contains([]string{"ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError"}, container.Waiting),
			lasting && slices.Contains([]string{"ErrImagePull", "CreateContainerError", "RunContainerError"}, container.Waiting):
			return cannotStart, "cannot start: " + container.Waiting
		}
	}
	switch {
	case !lasting:
		return "", ""
	case pod.Node == "":
		return unschedulable, "cannot be scheduled"
	}
	return unready, "has not been ready" + a.since(since)
}

// readAgent picks, of the agents that a node should have, the one that is worst off.
func (a *analysis) readAgent(c *nodeCase) {
	for _, agents := range a.agents {
		agent := cni.Agent{Pod: agents.Pod(c.Node), DaemonSet: agents.DaemonSet(c.Node)}
		var variant string
		switch {
		case agent.Pod != nil:
			agent.Role = agent.Pod.Component.Role
			variant, agent.Fault = a.faultOf(agent.Pod)
		case a.isMissing(c, agents):
			agent.Role, variant, agent.Fault = agents.Component(c.Node).Role, missing, "has no pod on the node"
		default:
			continue
		}
		if c.Agent.Role == "" || agent.IsDown() && !c.Agent.IsDown() {
			c.Agent, c.agentVariant = agent, variant
		}
	}
	c.Persistent = c.Persistent || c.Agent.IsDown()
}

func (a *analysis) isMissing(c *nodeCase, agents *cni.Agents) bool {
	s, node := a.snapshot, c.Node
	if node.Kind == "" || node.IsWindows() || c.IsJoining() || node.IsDeleting() || node.Labels["eks.amazonaws.com/compute-type"] == "auto" ||
		!s.Coverage.Covers(snapshot.KindPod, agents.Namespace()) && !s.Coverage.CoversAllPodsOn(node.Name) {
		return false
	}
	suffers := c.Persistent || networkSymptom(node) != ""
	daemonSet := agents.DaemonSet(node)
	if daemonSet == nil {
		// No DaemonSet selects the node. That is a fault only if the node suffers and no other agent serves it.
		return suffers && !agents.NewestPod().IsZero() && !slices.ContainsFunc(a.agents, func(other *cni.Agents) bool {
			return other.Pod(node) != nil || other.DaemonSet(node) != nil
		})
	}
	// A rollout leaves each node without a pod for a moment.
	return suffers || a.isStalled(daemonSet, agents) && len(untolerated(daemonSet, node)) == 0
}

// isStalled reports a DaemonSet that is short of pods, and has not lately made or removed a pod.
func (a *analysis) isStalled(daemonSet *snapshot.Workload, agents *cni.Agents) bool {
	recent := func(at time.Time) bool { return !a.hasLasted(at, componentStartUp) }
	return daemonSet.Ready < daemonSet.Replicas && !recent(agents.NewestPod()) &&
		!slices.ContainsFunc(a.snapshot.EventsAbout(daemonSet.Ref), func(e *snapshot.Event) bool { return !e.Warning && recent(e.Last) })
}

// untolerated returns the taints that keep a DaemonSet off a node, beyond those that its controller tolerates for it.
func untolerated(daemonSet *snapshot.Workload, node *snapshot.Node) []corev1.Taint {
	return slices.DeleteFunc(daemonSet.Placement.Untolerated(node), func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNetworkUnavailable && daemonSet.HostNetwork || t.Effect == corev1.TaintEffectNoExecute && IsNetworkTaint(t.Key) ||
			slices.Contains([]string{corev1.TaintNodeUnschedulable, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure}, t.Key)
	})
}

func agentName(agent cni.Agent) string {
	if agent.Pod != nil {
		return agent.Pod.Name
	}
	if agent.DaemonSet != nil {
		return agent.DaemonSet.Name
	}
	return string(agent.Role)
}

func (a *analysis) checkAgent(c *nodeCase) {
	agent := c.Agent
	switch {
	case agent.Role == "" && !a.snapshot.Coverage.CoversPodsOn(c.Node.Name):
		c.Unsure(cni.AgentHealth, "the CNI's pods were not read")
	case agent.Role == "":
	case !agent.IsDown() && agent.Pod.IsReady():
		c.Pass(cni.AgentHealth, "%s is ready", agent.Pod.Name)
	case !agent.IsDown():
		c.Unsure(cni.AgentHealth, "%s is starting", agent.Pod.Name)
	case c.AgentExplained && c.IsExplained():
		c.Mark(cni.AgentHealth, agentName(agent)+" "+agent.Fault+", as a result")
	case c.agentVariant == missing:
		c.AgentExplained = false
		a.failMissingAgent(c)
	default:
		c.AgentExplained = false
		a.failAgent(c)
	}
}

func (a *analysis) failMissingAgent(c *nodeCase) {
	agent := c.Agent
	f := c.Fail(cni.AgentHealth, finding.CNIAgentDown, missing, c.Subject(), "The CNI's agent, %s, has no pod on the node.", agentName(agent))
	command := text.Command("kubectl get daemonsets -A -o wide; kubectl get node %s --show-labels", c.NodeName())
	advice := "Compare the DaemonSet's selector with the node's labels"
	if daemonSet := agent.DaemonSet; daemonSet == nil {
		f.Add(finding.FromState, "other nodes have a pod of %s, and no DaemonSet of it that was read selects this one", agent.Role)
	} else {
		command, advice = text.Command("kubectl -n %s describe daemonset %s", daemonSet.Namespace, daemonSet.Name), "See why the DaemonSet makes no pod"
		f.Add(finding.FromState, "DaemonSet %s selects the node, and has %d of %d pods ready", daemonSet.Key, daemonSet.Ready, daemonSet.Replicas)
		if taints := untolerated(daemonSet, c.Node); len(taints) > 0 {
			f.Add(finding.FromState, "it does not tolerate the node's taint %s", taints[0].ToString())
			advice = "Let the DaemonSet tolerate the taint; this shows what it tolerates now"
		}
		if events := a.snapshot.EventsAbout(daemonSet.Ref); len(events) > 0 && events[len(events)-1].Reason == "FailedCreate" {
			f.Add(finding.FromEvent, `FailedCreate: "%s"`, text.Shorten(events[len(events)-1].Message, 140))
		}
	}
	f.Steps = append(f.Steps, finding.Read(advice, command))
}

func (a *analysis) failAgent(c *nodeCase) {
	pod, variant := c.Agent.Pod, c.agentVariant
	if message, found := c.Find("sandboxchanged"); found && variant == crashing && message.Count >= crashLoop {
		variant = runtimeKills
	}
	f := c.Fail(cni.AgentHealth, finding.CNIAgentDown, variant, c.Subject(), "The CNI's agent, %s, %s.", c.Agent.Role, faultInBrief(variant))
	a.describeFault(f, pod, variant, c.Agent.Fault)
	switch variant {
	case runtimeKills:
		f.Steps = append(f.Steps,
			finding.Read("Check that the kubelet and the runtime use the same cgroup driver",
				c.OnHost("grep -i cgroupdriver /var/lib/kubelet/config.yaml; sudo containerd config dump | grep SystemdCgroup")),
			c.Drain("Drain the node before you correct and restart the runtime"))
	case crashing, unready:
		f.Repairs = append(f.Repairs, repairOf(finding.RestartAgent, pod.Ref))
		f.Steps = append(f.Steps, finding.Cluster("Restart it, if the log shows nothing that would happen again",
			text.Command("podberth fix %s --only %s", "node/"+c.NodeName(), string(f.Code)), "new pods on the node wait while it starts"),
			c.InspectCNIFiles())
	}
}

func faultInBrief(variant string) string {
	return map[string]string{
		crashing: "is crash-looping", outOfMemory: "keeps running out of memory", cannotStart: "cannot start", unready: "is not ready",
		unschedulable: "cannot be scheduled", runtimeKills: "is killed again and again by the container runtime",
	}[variant]
}

// describeFault adds the evidence on a component's pod, and the step that shows more.
func (a *analysis) describeFault(f *finding.Finding, pod *snapshot.Pod, variant, fault string) {
	f.Add(finding.FromState, "%s %s", pod.Key, fault)
	messages := a.messagesOf(pod)
	if i := slices.IndexFunc(messages, func(m cni.Message) bool { return m.Source != finding.FromEvent }); i >= 0 && variant != runtimeKills {
		f.Evidence = append(f.Evidence, messages[i].Evidence("fatal", "error", "fail"))
	} else if len(messages) > 0 {
		f.Evidence = append(f.Evidence, messages[0].Evidence())
	}
	describe := text.Command("kubectl -n %s describe pod %s", pod.Namespace, pod.Name)
	switch variant {
	case unschedulable:
		f.Steps = append(f.Steps, finding.Read("Give it a node: a toleration for the taints, or room", describe))
	case cannotStart:
		f.Steps = append(f.Steps, finding.Read("See which image or setting it lacks; a restart cannot help", describe))
	case outOfMemory:
		f.Steps = append(f.Steps, finding.Read("See its memory limit, and raise it in its workload; a restart cannot help", describe))
	case runtimeKills:
	default:
		f.Steps = append(f.Steps, cni.PodLog("See why it fails", pod))
	}
}
