package diagnose

import (
	"slices"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/drainers"

	"github.com/podberth/podberth/internal/analysis/disruption"
	clouds "github.com/podberth/podberth/internal/cloud/all"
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

// checkHealth reports whether the node itself is down.
func (a *nodeAnalysis) checkHealth(c *cni.Evaluation) (isDown bool) {
	node, ready := c.Node, c.Node.Ready()
	silence := a.leaseSilence(node)
	switch {
	case ready.Status == "":
		c.Unsure(cni.NodeHealth, "the node's status was not read")
		return false
	case ready.IsTrue() && silence < leaseSilence:
		c.Pass(cni.NodeHealth, "%s is Ready", node.Name)
		return false
	case ready.IsFalse() && ready.Reason == "" && node.PodCIDRUnknown:
		// A table says NotReady whether the kubelet or only the network is at fault.
		c.Unsettled = "The node is NotReady, and podberth cannot see why."
		c.Unsure(cni.NodeHealth, "the node's conditions were not read")
		return false
	case lacksNetworkPlugin(node):
		c.Pass(cni.NodeHealth, "the kubelet is running, and is only waiting for the network plugin")
		return false
	}
	if a.checkStarting(c) {
		return true
	}
	victims := slices.DeleteFunc(slices.Clone(a.snapshot.PodsOn(node.Name)), func(pod *snapshot.Pod) bool {
		return !disruption.MustLeave(pod)
	})
	if drainers.IsBeingRemoved(node) && len(victims) == 0 && a.snapshot.Coverage.CoversPodsOn(node.Name) &&
		a.snapshot.Age(ready.Since) < removalTime {
		c.Mark(cni.NodeHealth, "the node is empty and being removed")
		return true
	}
	failHealth(c, silence).Affected = snapshot.Subjects(victims)
	return true
}

// leaseSilence returns how far a node's lease lags the newest one. Leases are compared with each
// other, because a file of them may have been saved well before the rest.
func (a *nodeAnalysis) leaseSilence(node *snapshot.Node) time.Duration {
	lease := a.snapshot.NodeLease(node.Name)
	if lease == nil {
		return 0
	}
	return a.newestLease.Sub(snapshot.Latest(lease.Renewed, node.Ready().Heartbeat))
}

// checkStarting reports a node that is NotReady only because its kubelet has just started.
func (a *nodeAnalysis) checkStarting(c *cni.Evaluation) bool {
	ready := c.Node.Ready()
	restarting := containsAny(ready.Message, kubeletStarting) && !containsAny(ready.Message, kubeletFaults)
	joining := c.IsJoining() && (ready.Message == "" || restarting)
	isStarting := ready.IsFalse() && (joining || restarting && !a.snapshot.HasLasted(ready.Since, cni.PodStartUp))
	if isStarting {
		c.Unsure(cni.NodeHealth, "the node is still starting")
	}
	if isStarting && !joining {
		c.Unsettled = "The node has just become NotReady. " +
			"This is normal for a short time after its kubelet restarts. If it lasts, it is a fault."
	}
	return isStarting
}

func failHealth(c *cni.Evaluation, silence time.Duration) *cni.Cause {
	node, ready := c.Node, c.Node.Ready()
	fail := func(variant, summary string) *cni.Cause {
		f := c.Fail(cni.NodeHealth, finding.NodeNotReady, variant, c.Subject(), "%s", summary)
		if !ready.IsTrue() {
			f.Add(finding.FromState, `Ready=%s%s: "%s"`, ready.Status, c.Snapshot.For(ready.Since),
				text.Shorten(ready.Reason+", "+ready.Message, 140))
		}
		return f
	}
	host := cni.HostOf(node)
	kubelet := finding.Read("Check that the kubelet and the container runtime are running, and read the kubelet's log",
		c.OnHost("systemctl status "+host.Services()+"; sudo journalctl -u "+host.Kubelet+" -n 50 --no-pager"))
	restart := finding.Host("Restart the container runtime and the kubelet",
		c.OnHost("sudo systemctl restart "+host.Services()),
		"restarts these services; containers keep running")
	reboot := finding.Host("As a last resort, reboot or replace the machine", c.OnHost("sudo systemctl reboot"),
		"stops every pod still on the node")
	if node.IsWindows() {
		kubelet.Command = c.OnHost("powershell Get-Service containerd,kubelet")
		restart.Command = c.OnHost("powershell Restart-Service -Force containerd,kubelet")
		reboot.Command = c.OnHost("powershell Restart-Computer -Force")
	}

	if disruption.AnnouncesShutdown(node) {
		f := fail("shutting-down",
			"The node is shutting down. Its kubelet is stopping the pods, and ignores their PDBs.")
		f.Advise(
			finding.Read("See who is shutting the node down, and which pods are left", "podberth status"),
			finding.Read("If the machine stays up, see what is delaying the shutdown",
				c.OnHost("systemd-inhibit --list; uptime")))
		return f
	}
	if ready.IsFalse() {
		f := fail("not-ready",
			"The kubelet reports that the node is not ready. Fix this before you look at IP addresses.")
		f.Advise(kubelet, restart,
			c.Drain("If the node stays NotReady, drain it"), reboot)
		return f
	}
	f := fail("unreachable", "The node has stopped reporting: the machine is off or unreachable, or its kubelet has "+
		"stopped. Do not make pods tolerate its taint, because they would not start there.")
	if ready.IsTrue() {
		f.Confidence = finding.Likely
		f.Add(finding.FromState,
			"its Lease is %s older than the newest node Lease, but the node is not marked NotReady",
			text.Duration(silence))
	}
	if machineState := clouds.Providers.OfNode(node).Commands.MachineState; machineState != nil {
		f.Advise(finding.Read("See whether the machine is running", machineState(node)))
	}
	f.Advise(kubelet, restart, reboot)
	return f
}

// hasRebooted stands in for a lost Rebooted event: after a boot, the runtime cannot say how its containers ended.
func hasRebooted(c *cni.Evaluation, after time.Time) bool {
	return slices.ContainsFunc(c.Snapshot.PodsOn(c.Node.Name), func(pod *snapshot.Pod) bool {
		return slices.ContainsFunc(pod.Containers, func(c snapshot.Container) bool {
			return c.LastExit != nil && c.LastExit.Reason == "Unknown" && c.Started.After(after)
		})
	})
}

func checkShutdown(c *cni.Evaluation) {
	shutdown, found := c.Disruption.Shutdown(c.Node)
	if !found || !shutdown.Interrupted || !shutdown.Recorded && hasRebooted(c, shutdown.Since) {
		return
	}
	f := c.Fail(cni.NodeHealth, finding.ShutdownInterrupted, "amnesia", c.Subject(),
		"The kubelet restarted during a graceful shutdown and now accepts pods again. "+
			"The machine may still shut down and kill them.")
	ago := text.Duration(c.Snapshot.Age(shutdown.Since))
	if shutdown.Recorded {
		f.Add(finding.FromState, "a shutdown began %s ago, and the node is Ready again with the same boot ID", ago)
	} else {
		f.Confidence = finding.Likely
		f.Add(finding.FromEvent,
			"the kubelet detected a shutdown %s ago, and has reported no cancellation or reboot since", ago)
	}
	if !shutdown.KubeletStarted.IsZero() {
		f.Add(finding.FromEvent, "the kubelet started again %s later, and the node is Ready", text.Duration(shutdown.KubeletStarted.Sub(shutdown.Since)))
	}
	for _, pod := range c.Snapshot.PodsOn(c.Node.Name) {
		if disruption.MustLeave(pod) {
			f.Affected = append(f.Affected, pod.Subject())
		}
	}
	f.Advise(c.Drain("Now: cordon the node and move its pods"),
		finding.Read("See whether the machine is still shutting down",
			c.OnHost("systemctl is-system-running; systemd-inhibit --list; uptime")),
		finding.Release("If the shutdown was cancelled, put the node back in service",
			text.Command("podberth release %s", c.NodeName()), finding.Nothing))
}
