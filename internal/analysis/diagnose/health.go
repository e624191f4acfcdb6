package diagnose

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// leaseSilence is well past the 50 s after which the node controller should have acted.
	leaseSilence = 2 * time.Minute
	// removalTime is how long an emptied node may stay registered while an autoscaler removes it.
	removalTime = 5 * time.Minute
)

var (
	noNetworkPlugin = []string{"NetworkPluginNotReady", "network plugin is not ready", "cni config uninitialized", "cni plugin not initialized"}
	kubeletFaults   = []string{"container runtime is down", "PLEG is not healthy: pleg was", "node is shutting down"}
	kubeletStarting = []string{"CSINode", "status check may not have completed", "missing node capacity", "pleg has yet to be successful"}
)

func containsAny(s string, phrases []string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(s, phrase) })
}

// lacksNetworkPlugin reports a node that is NotReady only because its CNI is. That is a consequence, not a cause.
func lacksNetworkPlugin(node *snapshot.Node) bool {
	ready := node.Ready()
	return ready.IsFalse() && containsAny(ready.Reason+ready.Message, noNetworkPlugin) && !containsAny(ready.Message, kubeletFaults)
}

func (a *analysis) checkHealth(c *nodeCase) {
	node, ready := c.Node, c.Node.Ready()
	silence := a.leaseSilence(node)
	switch {
	case ready.Status == "":
		c.Unsure(cni.NodeHealth, "the node's status was not read")
		return
	case ready.IsTrue() && silence < leaseSilence:
		c.Pass(cni.NodeHealth, "%s is Ready", node.Name)
		return
	case lacksNetworkPlugin(node):
		c.Pass(cni.NodeHealth, "the kubelet reports in, and waits only for the network plugin")
		return
	}
	c.isDown, c.Stuck = true, nil
	restarting := containsAny(ready.Message, kubeletStarting) && !containsAny(ready.Message, kubeletFaults)
	if ready.IsFalse() && (c.IsJoining() && (ready.Message == "" || restarting) || restarting && !a.hasLasted(ready.Since, cni.PodStartUp)) {
		c.Unsure(cni.NodeHealth, "the node is still starting")
		c.Refused = nil
		return
	}
	victims := slices.DeleteFunc(slices.Clone(a.snapshot.PodsOn(node.Name)), func(pod *snapshot.Pod) bool {
		return pod.IsTerminal() || pod.IsDaemon() || pod.IsMirror()
	})
	if isBeingRemoved(node) && len(victims) == 0 && a.snapshot.Coverage.CoversPodsOn(node.Name) && a.snapshot.Age(ready.Since) < removalTime {
		c.Mark(cni.NodeHealth, "the node is empty and being removed")
		c.Refused = nil
		return
	}
	f := a.failHealth(c, silence)
	f.Affected = subjects(victims)
}

func isBeingRemoved(node *snapshot.Node) bool {
	return node.IsDeleting() || slices.ContainsFunc(node.Taints, func(t corev1.Taint) bool {
		return t.Key == "ToBeDeletedByClusterAutoscaler" || t.Key == "karpenter.sh/disrupted"
	})
}

// leaseSilence returns how far a node's lease lags the newest one. Leases are compared with each
// other, because a file of them may have been saved well before the rest.
func (a *analysis) leaseSilence(node *snapshot.Node) time.Duration {
	lease := a.snapshot.NodeLease(node.Name)
	if lease == nil {
		return 0
	}
	if a.newestLease.IsZero() {
		for _, other := range a.snapshot.Leases {
			a.newestLease = snapshot.Latest(a.newestLease, other.Renewed)
		}
	}
	return a.newestLease.Sub(snapshot.Latest(lease.Renewed, node.Ready().Heartbeat))
}

func (a *analysis) failHealth(c *nodeCase, silence time.Duration) *finding.Finding {
	node, ready := c.Node, c.Node.Ready()
	fail := func(variant, summary string) *finding.Finding {
		f := c.Fail(cni.NodeHealth, finding.NodeNotReady, variant, c.Subject(), "%s", summary)
		if !ready.IsTrue() {
			f.Add(finding.FromState, `Ready=%s%s: "%s"`, ready.Status, a.since(ready.Since), text.Shorten(ready.Reason+", "+ready.Message, 140))
		}
		return f
	}
	kubelet := finding.Read("See whether the kubelet and the runtime run, and what they say",
		c.OnHost("systemctl status kubelet containerd; sudo journalctl -u kubelet -n 50 --no-pager"))
	reboot := finding.Host("Last: reboot or replace the machine", c.OnHost("sudo systemctl reboot"), "stops every pod still on the node")

	if disruption.AnnouncesShutdown(node) {
		f := fail("shutting-down", "The node is shutting down, and its kubelet is stopping pods without regard to budgets.")
		f.Steps = append(f.Steps, finding.Read("See who is taking it down, and which pods are left", "podberth status"),
			finding.Read("If the machine stays up, see what holds the shutdown", c.OnHost("systemd-inhibit --list; uptime")))
		return f
	}
	if ready.IsFalse() {
		f := fail("not-ready", "The kubelet reports that the node is not ready. Clear this before looking at addresses.")
		f.Steps = append(f.Steps, kubelet,
			finding.Host("Restart the runtime and the kubelet", c.OnHost("sudo systemctl restart containerd kubelet"), "containers keep running"),
			c.Drain("If it stays down, move its pods"), reboot)
		return f
	}
	f := fail("unreachable", "The node has stopped reporting: it is off, cut off, or its kubelet is dead. A toleration is no recovery: pods placed there would not start.")
	if ready.IsTrue() {
		f.Confidence = finding.Likely
		f.Add(finding.FromState, "its lease was last renewed %s before the others', yet nothing has marked it NotReady", text.Duration(silence))
	}
	if step, found := machineState(node); found {
		f.Steps = append(f.Steps, step)
	}
	f.Steps = append(f.Steps, kubelet, reboot)
	return f
}

// machineState returns the step that asks the cloud whether a node's machine runs.
func machineState(node *snapshot.Node) (finding.Step, bool) {
	const what = "See whether the machine is running"
	switch node.Provider() {
	case snapshot.AWS:
		return finding.Read(what, text.Command("aws ec2 describe-instance-status --include-all-instances --instance-ids %s", node.InstanceID())), true
	case snapshot.Tencent:
		return finding.Read(what, text.Command("tccli cvm DescribeInstancesStatus --InstanceIds %s", `["`+node.InstanceID()+`"]`)), true
	case snapshot.GCE:
		return finding.Read(what, text.Command("gcloud compute instances describe %s --zone %s --format='value(status)'", node.InstanceID(), node.Zone())), true
	default:
		return finding.Step{}, false
	}
}

// since returns " for 5 min", or "" for an unknown time.
func (a *analysis) since(at time.Time) string {
	if at.IsZero() || a.snapshot.ClockGuessed {
		return ""
	}
	return " for " + text.Duration(a.snapshot.Age(at))
}

// hasLasted reports that something began at least a while ago. What cannot be dated is not taken for a blip.
func (a *analysis) hasLasted(since time.Time, while time.Duration) bool {
	return since.IsZero() || a.snapshot.Age(since) >= while
}

// hasRebooted stands in for a lost Rebooted event: after a boot, the runtime cannot say how its containers ended.
func (a *analysis) hasRebooted(node *snapshot.Node, after time.Time) bool {
	return slices.ContainsFunc(a.snapshot.PodsOn(node.Name), func(pod *snapshot.Pod) bool {
		return slices.ContainsFunc(pod.Containers, func(c snapshot.Container) bool {
			return c.LastExit != nil && c.LastExit.Reason == "Unknown" && c.Started.After(after)
		})
	})
}

func (a *analysis) checkShutdown(c *nodeCase) {
	shutdown, found := a.disruption.Shutdown(c.Node)
	if !found || !shutdown.Interrupted || !shutdown.Recorded && a.hasRebooted(c.Node, shutdown.Since) {
		return
	}
	f := newFinding(finding.ShutdownInterrupted, "amnesia", c.Subject(),
		"The kubelet restarted during a graceful shutdown, forgot it, and takes pods again. The machine may go down under them.")
	f.Zone = c.Node.Zone()
	c.Findings = append(c.Findings, f)
	c.Mark(cni.NodeHealth, f.Summary)
	if shutdown.Recorded {
		f.Add(finding.FromState, "a shutdown began %s ago, and the node is Ready again with the same boot ID", text.Duration(a.snapshot.Age(shutdown.Since)))
	} else {
		f.Confidence = finding.Likely
		f.Add(finding.FromEvent, "the kubelet detected a shutdown %s ago; no cancellation or reboot followed", text.Duration(a.snapshot.Age(shutdown.Since)))
	}
	if !shutdown.KubeletStarted.IsZero() {
		f.Add(finding.FromEvent, "the kubelet started again %s later, and the node is Ready", text.Duration(shutdown.KubeletStarted.Sub(shutdown.Since)))
	}
	for _, pod := range a.snapshot.PodsOn(c.Node.Name) {
		if disruption.MustLeave(pod) {
			f.Affected = append(f.Affected, pod.Subject())
		}
	}
	f.Steps = append(f.Steps, c.Drain("Now: keep pods off it, and move those that are there"),
		finding.Read("See whether the machine still means to go down", c.OnHost("systemctl is-system-running; systemd-inhibit --list; uptime")),
		finding.Cluster("If the shutdown was called off, put the node back", text.Command("podberth release %s", c.NodeName()), finding.Nothing))
}
