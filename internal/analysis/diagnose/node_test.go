package diagnose_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

const healthy = "lookalike-terminating-serving"

func (i incident) setNodeReady(name string, status corev1.ConditionStatus, message string, since time.Duration) {
	setCondition(&i.node(name).Conditions, snapshot.Condition{Type: "Ready", Status: status, Reason: "KubeletNotReady", Message: message, Since: i.ago(since)})
}

func (i incident) dropAgent(node string) { i.Pods = without(i.Pods, i.agentOn(node).Name) }

func TestNodeHealth(t *testing.T) {
	const joining, noPlugin = "ip-10-130-6-247", "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady"
	runVariations(t, []variation{
		{"a kubelet fault", healthy, func(i incident) {
			i.setNodeReady("birch", "False", "PLEG is not healthy: pleg was last seen active 4m ago", time.Minute)
		},
			[]string{"node-not-ready/not-ready Node/birch"}},
		{"a dead runtime outranks the plugin's absence", healthy, func(i incident) {
			i.setNodeReady("birch", "False", "[container runtime is down, "+noPlugin+"]", time.Minute)
		}, []string{"node-not-ready/not-ready Node/birch"}},
		{"a node that has just lost its plugin is not healthy", healthy, func(i incident) { i.setNodeReady("birch", "False", noPlugin, 5*time.Second) }, []string{"?"}},
		{"a new node that has run pods gets no time to start", healthy, func(i incident) {
			i.node("birch").Created = i.ago(150 * time.Second)
			i.setNodeReady("birch", "False", noPlugin, 90*time.Second)
		}, []string{"cni-config-invalid/no-config Node/birch"}},
		{"a new node's first pod may start before the node is Ready", "lookalike-node-just-joined", func(i incident) {
			pod := &snapshot.Pod{Meta: meta(snapshot.KindPod, "shop", "first"), Node: i.node(joining).Name, Phase: corev1.PodRunning}
			i.setReady(pod, corev1.ConditionTrue, 0)
			i.Add(pod)
		}, nil},
		{"a new kubelet is only starting", "lookalike-node-just-joined", func(i incident) { i.setNodeReady(joining, "False", "CSINode is not yet initialized", 0) }, nil},
		{"an old kubelet that has just restarted", healthy, func(i incident) {
			i.setNodeReady("birch", "False", "container runtime status check may not have completed yet", 3*time.Second)
		}, []string{"?"}},
		{"a reboot whose event was lost", "kubelet-restart-mid-shutdown", func(i incident) {
			i.agentOn("birch").Containers = []snapshot.Container{{Ready: true, Started: i.ago(time.Minute), LastExit: &snapshot.Exit{Code: 255, Reason: "Unknown"}}}
		}, nil},
		{"the same node ten minutes on", "lookalike-node-just-joined", func(i incident) { i.ObservedAt = i.ago(-10 * time.Minute) },
			[]string{"cni-agent-down/unready Node/" + joining}},
		{"a crash loop on a new node is no blip", "lookalike-node-just-joined", func(i incident) { i.crash(i.agentOn(joining)) },
			[]string{"cni-agent-down/crash-loop Node/" + joining}},
		{"a lease that lags the others", healthy, func(i incident) {
			i.node("birch").Conditions = snapshot.Conditions{{Type: "Ready", Status: "True"}}
			i.Add(&snapshot.Lease{Meta: meta(snapshot.KindLease, "kube-node-lease", "alder"), Renewed: i.ago(0)})
			i.Add(&snapshot.Lease{Meta: meta(snapshot.KindLease, "kube-node-lease", "birch"), Renewed: i.ago(5 * time.Minute)})
		}, []string{"node-not-ready/unreachable Node/birch"}},
		{"an empty node that is being removed", healthy, func(i incident) {
			i.Pods = without(i.Pods, "relay-57fd9f578c-x4t5b")
			i.setNodeReady("birch", "Unknown", "", time.Minute)
			i.node("birch").Deleted = i.ago(2 * time.Minute)
		}, nil},
		{"a missing agent on a node that suffers", healthy, func(i incident) {
			i.dropAgent("birch")
			i.setNodeReady("birch", "False", noPlugin, 5*time.Minute)
		}, []string{"cni-agent-down/missing Node/birch"}},
		{"an agent that was not saved is not missing", healthy, func(i incident) {
			i.dropAgent("birch")
			i.forget(snapshot.KindPod)
			i.setNodeReady("birch", "False", noPlugin, 5*time.Minute)
		}, []string{"?"}},
		{"an agent between two pods of a rollout", healthy, func(i incident) {
			i.dropAgent("birch")
			i.agentOn("alder").Created, i.WorkloadsOfRole(hostlocal.Flannel)[0].Ready = i.ago(20*time.Second), 1
		}, nil},
		{"an agent that stays missing", healthy, func(i incident) {
			i.dropAgent("birch")
			i.WorkloadsOfRole(hostlocal.Flannel)[0].Ready = 1
		}, []string{"cni-agent-down/missing Node/birch"}},
		{"a ready agent and no configuration", healthy, func(i incident) { i.setNodeReady("birch", "False", noPlugin, 5*time.Minute) },
			[]string{"cni-config-invalid/no-config Node/birch"}},
	})
}

func TestSandboxErrors(t *testing.T) {
	says := func(message string) func(incident) { return func(i incident) { i.sandboxSays(message) } }
	const base = "leftover-flannel-config"
	runVariations(t, []variation{
		{"a missing binary", base, says(`failed to find plugin "portmap" in path [/opt/cni/bin]`), []string{"cni-config-invalid/binary-missing Node/larch"}},
		{"an old bridge", base, says(`failed to set bridge addr: "cni0" already has an IP address different from 10.244.1.1/24`), []string{"cni-config-invalid/stale-bridge"}},
		{"a version mismatch", base, says(`incompatible CNI versions; config is "1.0.0"`), []string{"cni-config-invalid/invalid-file"}},
		{"an error that we do not know", base, says("the moon is in the wrong phase"), []string{"?"}},
		{"a vSwitch that is full", base, says("InvalidVSwitchId.IpNotEnough: The specified VSwitch vsw-bp1abc has not enough IpAddress"),
			[]string{"subnet-exhausted/by-message Subnet/vsw-bp1abc"}},
		{"a volume is not our field", base, func(i incident) {
			i.Events = nil
			i.event(i.pod("frontend").Ref, "FailedMount", "secret not found")
		}, nil},
	})
}

func TestNetworkUnavailable(t *testing.T) {
	const unrouted = "ip-172-20-55-203"
	routes := func(i incident, present bool) {
		table := &snapshot.RouteTable{ID: "rtb-1"}
		for _, node := range i.Nodes {
			table.Routes = append(table.Routes, snapshot.Route{Destination: node.PodCIDRs[0], Instance: node.InstanceID(), Blackhole: !present && node == i.node(unrouted)})
		}
		i.Cloud.RouteTables = append(i.Cloud.RouteTables, table)
	}
	runVariations(t, []variation{
		{"the condition outlives the agent's fault", "calico-node-crashloop", func(i incident) {
			i.heal(i.agentOn("oak"))
			i.heal(i.pod("kube-proxy-j9lpp"))
		}, []string{"network-condition-stale/outlived Node/oak"}},
		{"an agent that has only just come back", "calico-node-crashloop", func(i incident) {
			i.heal(i.agentOn("oak"))
			i.heal(i.pod("kube-proxy-j9lpp"))
			i.setReady(i.agentOn("oak"), "True", 5*time.Second)
		}, nil},
		{"an agent caught between two crashes", "calico-node-crashloop", func(i incident) { i.setReady(i.agentOn("oak"), "True", 70*time.Second) },
			[]string{"cni-agent-down/killed-by-runtime Node/oak"}},
		{"a route failure after its events have expired", "kubenet-route-limit", func(i incident) { i.Events = nil }, []string{"route-missing/not-created"}},
		{"the route controller is denied", "kubenet-route-limit", func(i incident) {
			i.Events = nil
			i.event(i.node(unrouted).Ref, "FailedToCreateRoute", "Could not create route: UnauthorizedOperation")
		}, []string{"route-missing/denied Node/" + unrouted}},
		{"throttling is not a full table", "kubenet-route-limit", func(i incident) {
			i.Events = nil
			i.event(i.node(unrouted).Ref, "FailedToCreateRoute", "Could not create route: RequestLimitExceeded")
		}, []string{"route-missing/throttled"}},
		{"the route exists after all", "kubenet-route-limit", func(i incident) { routes(i, true) }, []string{"network-condition-stale/outlived Node/" + unrouted}},
		{"the route has died behind a False condition", "kubenet-route-limit", func(i incident) {
			routes(i, false)
			i.Events = nil
			setCondition(&i.node(unrouted).Conditions, snapshot.Condition{Type: "NetworkUnavailable", Status: "False", Reason: "RouteCreated", Since: i.ago(time.Hour)})
		}, []string{"route-missing/not-created Node/" + unrouted}},
	})
}

func TestDrains(t *testing.T) {
	closeFor := func(since time.Duration) func(incident) {
		return func(i incident) {
			i.Budgets = without(i.Budgets, "settler")
			budget := i.Budgets[0]
			budget.DisruptionsAllowed, budget.CurrentHealthy, budget.Allowed = 0, 2, snapshot.Condition{Status: "False", Since: i.ago(since)}
		}
	}
	runVariations(t, []variation{
		{"a budget that waits for the last replacement", "drain-overlapping-pdbs", closeFor(20 * time.Second), nil},
		{"a budget that stays closed", "drain-overlapping-pdbs", closeFor(time.Hour), []string{"drain-blocked/exhausted PodDisruptionBudget/pay/backend-default"}},
		{"nobody is draining", "drain-single-replica-pdb", func(i incident) { i.node("birch").Unschedulable, i.node("birch").Taints = false, nil }, nil},
		{"Karpenter drains without a cordon", "drain-single-replica-pdb", func(i incident) {
			i.node("birch").Unschedulable, i.node("birch").Taints = false, []corev1.Taint{{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}}
		}, []string{"drain-blocked/never-opens PodDisruptionBudget/istio-system/istiod"}},
	})
}

func TestABlockedDrainIsFinishedWithOurOwn(t *testing.T) {
	steps := load(t, "drain-single-replica-pdb").diagnose().Findings[0].Steps
	if !slices.ContainsFunc(steps, func(step finding.Step) bool {
		return strings.HasPrefix(step.Command, "podberth drain birch --surge") && strings.Contains(step.Disrupts, "istio-system/istiod")
	}) {
		t.Errorf("no step drains the node and names the budget: %+v", steps)
	}
}

func TestFirstAidOffersOnlyWhatIsLeftToDo(t *testing.T) {
	i := load(t, "aws-prefix-fragmented")
	firstStep := func() finding.Step { return i.diagnose().Findings[0].Steps[0] }
	if step := firstStep(); !strings.Contains(step.Disrupts, "cordons") {
		t.Errorf("on a schedulable node, got %+v", step)
	}
	for _, node := range i.Nodes {
		node.Unschedulable = true
	}
	if step := firstStep(); !strings.HasPrefix(step.Command, "podberth fix") || !strings.HasPrefix(step.Disrupts, "evicts") {
		t.Errorf("on a cordoned node, got %+v", step)
	}
	for _, pod := range i.Pods {
		if !pod.IsDaemon() {
			pod.Controller = snapshot.Ref{}
		}
	}
	if step := firstStep(); strings.HasPrefix(step.Command, "podberth fix") {
		t.Errorf("with no pod that can move, got %+v", step)
	}
}

func TestAnOldCNIFileIsMovedFromTheDistributionsFolder(t *testing.T) {
	for version, want := range map[string][2]string{
		"v1.34.1":      {"loads the next file", "mv /etc/cni/net.d/OLD_FILE"},
		"v1.34.1+k3s1": {"FOLDER is /var/lib/rancher/k3s/agent/etc/cni/net.d", "mv FOLDER/OLD_FILE"},
	} {
		i := load(t, "leftover-flannel-config")
		i.node("larch").KubeletVersion = version
		if steps := i.diagnose().Findings[0].Steps; !slices.ContainsFunc(steps, func(step finding.Step) bool {
			return strings.Contains(step.Text, want[0]) && strings.Contains(step.Command, want[1])
		}) {
			t.Errorf("%s: got %+v", version, steps)
		}
	}
}
