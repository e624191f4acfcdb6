package fix

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/test/lab"
)

const agentAbsent = `plugin type="flannel" failed (add): connection refused`

func TestAgentsRestartOneAtATimeAndThenTheirPods(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	a := s.node("a")
	stuck := s.strand(a, "web", 2, agentAbsent)
	b := s.node("b")
	s.agents(agentName, 2)
	first, second := s.crash(a, "Error", "lost its lease"), s.crash(b, "Error", "lost its lease")
	s.proxy.Inject(request(http.MethodDelete, second.Name), 1, before(func() {
		if successor := s.podsOn(a, agentName, 1)[0]; !lab.IsReady(&successor) {
			t.Error("the second agent went before the first was back")
		}
	}))

	s.fix(0, "--only", "cni-agent-down", "--yes").steps("restart-agent done", "restart-agent done", "recreate-pod done").
		states("cni-agent-down fixed", "cni-agent-down fixed")
	if s.stands(first) || s.stands(second) || s.stands(&stuck[0]) || s.stands(&stuck[1]) || reread(s, a).Spec.Unschedulable {
		t.Error("want both agents and both stuck pods replaced, and no cordon")
	}
	s.ReadyPods(t, s.ns, "web", 2)
	s.expectEvent(a, "AgentRestarted")
	s.expectEvent(&stuck[0], "PodRecreated")

	s.crash(a, "Error", "lost its lease")
	s.fix(1, "node/"+a.Name, "--yes").steps().refuses("restart-agent", "another restart will not help")
}

func TestAgentThatDoesNotComeBackStopsTheRest(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	a, b := s.node("a"), s.node("b")
	agents := s.agents(agentName, 2)
	s.crash(a, "Error", "")
	second := s.crash(b, "Error", "")
	s.proxy.Inject(request(http.MethodDelete, ""), 1, before(func() {
		s.Update(t, agents, func() {
			agents.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}
			lab.ManualPod(&agents.Spec.Template)
		})
		lab.Until(t, "the new template", func() bool { return reread(s, agents).Status.ObservedGeneration == agents.Generation })
	}))
	s.fix(1, "--yes", "--timeout=1s").steps("restart-agent failed", "restart-agent not-run").states("cni-agent-down not-fixed", "cni-agent-down not-fixed")

	s.fix(1, "node/"+b.Name, "--yes").steps().refuses("restart-agent", "has a pending update")
	if !s.stands(second) {
		t.Error("the second agent was restarted")
	}
}

func TestAgentIsNotRestartedInVain(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	node := s.node("a")
	s.agents(agentName, 1)
	s.crash(node, "OOMKilled", "")
	expectText(t, s.proxy.Podberth("fix", "node/"+node.Name, "--yes").Expect(t, 1), "A restart will not help",
		"nothing was changed")
	s.crash(node, "Error", "exec /opt/bin/flanneld: exec format error")
	s.fix(1, "node/"+node.Name, "--yes").steps().refuses("restart-agent", "exec format error")
	s.expectNoWrites()
}

func TestReadyAgentIsNotRestartedPastItsBudget(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	node := s.node("a")
	s.agents(agentName, 1)
	s.setNetworkUnavailable(node, "FlannelIsDown", "")
	agent := s.crash(node, "Error", "lost its lease")
	s.UpdateStatus(t, agent, func() {
		agent.Status.Conditions[0].Status = corev1.ConditionTrue
		container := &agent.Status.ContainerStatuses[0]
		container.Ready, container.State = true, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	})
	target := "node/" + node.Name
	s.fix(1, target, "--dry-run").steps("restart-agent planned")

	// The budget appears after the last reading of the budgets, so that only the API server can hold the pod.
	budget := lab.MinAvailable(s.ns, agentName, 1)
	s.proxy.Inject(request(http.MethodGet, "/pods/"+agent.Name), 1, before(func() {
		s.Create(t, budget)
		lab.Until(t, "the budget's status", func() bool { return reread(s, budget).Status.ObservedGeneration > 0 })
	}))
	s.fix(1, target, "--yes", "--timeout=1s").steps("restart-agent refused").refuses("restart-agent", "disruption budget")
	s.fix(1, target, "--yes").steps().refuses("restart-agent", "it is Ready at the moment")
	if !s.stands(agent) {
		t.Error("the agent was removed past its budget")
	}
}

func TestConditionThatOutlastsARestartIsNotOverlooked(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	zone := lab.NodeLabel(corev1.LabelTopologyZone, s.ns)
	s.node("a", zone)
	node := s.node("z", zone)
	s.agents(agentName, 2)
	old := s.crash(node, "Error", "lost its lease")
	s.setNetworkUnavailable(node, "FlannelIsDown", "")
	r := s.fix(1, "node/"+node.Name, "--yes", "--timeout=5s").steps("restart-agent done").states("cni-agent-down not-fixed")
	if slices.ContainsFunc(r.Findings[0].Next, func(step finding.Step) bool { return strings.Contains(step.Command, old.Name) }) {
		t.Errorf("a step names the agent that has gone: %s", r.Result)
	}
	expectText(t, s.proxy.Podberth("fix", "node/"+node.Name, "--yes").Expect(t, 3), "has NetworkUnavailable")
	expectText(t, s.verify("--zone", s.ns).Expect(t, 1), node.Name+" in "+s.ns+" failed", "because it has NetworkUnavailable")

	s.UpdateStatus(t, node, func() { node.Status.Conditions = node.Status.Conditions[:1] })
	lab.Until(t, "the taint to go", func() bool { return !hasTaint(reread(s, node), corev1.TaintNodeNetworkUnavailable) })
	expectText(t, s.verify("--zone", s.ns).Expect(t, 0), node.Name+" in "+s.ns+" gave",
		"because podberth fix repaired it recently")
}

func TestNetworkCondition(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	node := s.node("a")
	s.agents(agentName, 1)
	agent := &s.podsOn(node, agentName, 1)[0]
	s.UpdateStatus(t, agent, func() {
		agent.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: minutesAgo(10)}}
	})
	target := "node/" + node.Name

	s.setNetworkUnavailable(node, "NoRouteCreated", "RouteController failed to create a route")
	s.fix(1, target, "--yes").steps().states("route-missing found")

	s.setNetworkUnavailable(node, "FlannelIsDown", "")
	s.proxy.Inject(request(http.MethodGet, "/nodes/"+node.Name), 1, before(func() { s.setNetworkUnavailable(node, "FlannelIsDownAgain", "") }))
	s.fix(1, target, "--yes").steps("clear-network-condition refused").refuses("clear-network-condition", "has just set the condition again")
	s.expectNoWrites()

	s.fix(0, target, "--yes").steps("clear-network-condition done").states("network-condition-stale fixed")
	reread(s, node)
	isCleared := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeNetworkUnavailable && c.Status == corev1.ConditionFalse
	}
	if len(node.Status.Conditions) != 2 || !slices.ContainsFunc(node.Status.Conditions, isCleared) || len(node.Spec.Taints) > 0 {
		t.Errorf("want only that condition cleared, and its taint gone: %+v %+v", node.Status.Conditions, node.Spec.Taints)
	}
	s.expectEvent(node, "NetworkConditionCleared")
}
