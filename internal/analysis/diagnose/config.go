package diagnose

import (
	"cmp"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

var (
	bridgeIn = cni.FirstGroup(`"(\w[\w.-]*)" already has`)
	noBinary = phrase.Join(phrase.Network("failed to find plugin", "fork/exec /opt/cni/bin"),
		phrase.Common("exec format error"))
	staleBridge = phrase.Network("already has an IP address different from")
	staleToken  = phrase.Network("connection is unauthorized")
	timedOut    = phrase.Common("i/o timeout")

	brokenConfig = phrase.Common(
		"incompatible cni version", "unsupported cni result version", "invalid cidr address", "missing 'type'",
		"error parsing configuration", "failed to load netconf", "no ip ranges specified", "failed to load cni config",
		"cni config load failed: failed", "invalid cni config", "failed to parse network config")
)

// checkConfiguration finds a binary, file or setting on the node that stops every sandbox.
func checkConfiguration(c *cni.Evaluation) {
	if !c.IsHarmed() {
		return
	}
	fail := func(variant, summary string, phrases phrase.Set) *cni.Cause {
		f := c.Fail(cni.Configuration, finding.CNIConfigInvalid, variant, c.Subject(), "%s", summary)
		c.Cite(f, phrases)
		return f
	}
	switch {
	case checkLeftover(c):
	case c.HasMessage(staleBridge):
		f := fail("stale-bridge", "The node's bridge still has an IP address from an old pod CIDR.", staleBridge)
		message, _ := c.Find(staleBridge)
		bridge := cmp.Or(bridgeIn(message.Text), "cni0")
		f.Advise(finding.Read("Compare the bridge's IP address with the node's podCIDR",
			c.OnHost("ip -4 addr show type bridge")),
			c.Drain("Drain the node"), finding.Host("Delete the bridge. The CNI plugin creates it again",
				c.OnHost("sudo ip link delete "+bridge), "pods that still use the bridge lose their network"))
	case c.HasMessage(brokenConfig):
		f := fail("invalid-file", "The container runtime or the CNI plugin rejects the node's CNI configuration.",
			brokenConfig)
		f.Advise(c.ReadCNIFiles("Read the CNI configuration. The runtime uses the first file in alphabetical order"))
		f.Advise(c.RestartAgent(
			"Fix the configuration at its source, then restart the agent, which writes the file again")...)
	case c.Agent.IsDown():
		// Most agents install the binary and the file themselves, so what follows may be only a result.
	case c.HasMessage(noBinary):
		f := fail("binary-missing",
			"The CNI configuration names a plugin binary that is missing from the node, or cannot run there.", noBinary)
		f.Steps = append(append(f.Steps, c.InspectCNIFiles()),
			c.RestartAgent("Install the plugin. If it comes with the agent, restarting the agent installs it")...)
	case c.HasMessage(staleToken):
		f := fail("stale-token", "The API server rejects the token in the CNI plugin's kubeconfig on this node.",
			staleToken)
		f.Steps = append(c.RestartAgent("Restart the agent, which writes a new token"), c.InspectCNIFiles())
	case lacksNetworkPlugin(c.Node) && c.Unnetworked && !c.IsExplained(cni.NoNetwork):
		failNoConfig(c)
	}
}

// checkLeftover finds the runtime calling a plugin whose agent is gone, or has not done its part.
func checkLeftover(c *cni.Evaluation) bool {
	s := c.Snapshot
	if !c.PastGrace || c.HasMessage(staleToken) {
		return false
	}
	allAgentsRead := s.Coverage.Spans(snapshot.KindPod) && s.Coverage.Covers(snapshot.KindPod, "kube-system")
	for _, sign := range symptoms.Agents {
		switch {
		case !c.HasMessage(sign.Local, sign.Remote):
		case !slices.ContainsFunc(sign.Roles, s.Runs) && (c.Agent.Role != "" || allAgentsRead):
			f := c.Fail(cni.Configuration, finding.CNIConfigInvalid, "leftover-config", c.Subject(),
				"The container runtime still loads the CNI configuration of %s, but that CNI's agent does not run "+
					"anywhere in the cluster.", sign.Name)
			c.Cite(f, sign.Local, sign.Remote)
			if c.Agent.Pod != nil {
				f.Add(finding.FromState, "the node's agent is %s", c.Agent.Pod.Name)
			}
			f.Advise(c.InspectCNIFiles(), c.MoveOldCNIFile())
			return true
		case !c.IsExplained(cni.NoNetwork) && missesReadyAgent(c, sign):
			f := c.Suspect(cni.Configuration, finding.CNIConfigInvalid, "agent-unreachable", c.Subject(),
				"The CNI agent is ready, but the CNI plugin cannot find the agent's file or socket on the node.")
			c.Cite(f, sign.Local, sign.Remote)
			f.Steps = append(c.RestartAgent("Restart the agent, which creates the file or socket again"),
				c.InspectCNIFiles())
			return true
		}
	}
	return false
}

// missesReadyAgent reports that the plugin still lacked its agent's file or socket after the agent had turned ready.
func missesReadyAgent(c *cni.Evaluation, sign cni.AgentErrors) bool {
	message, _ := c.Find(sign.Local)
	return slices.Contains(sign.Roles, c.Agent.Role) && !c.Agent.IsDown() && c.Agent.Pod.IsReady() &&
		!c.HasMessage(timedOut, sign.Remote) && message.Last.After(c.Agent.Pod.Ready().Since)
}

func failNoConfig(c *cni.Evaluation) {
	s, pod := c.Snapshot, c.Agent.Pod
	switch {
	case pod != nil && pod.IsReady() && s.HasLasted(pod.Ready().Since, cni.PodStartUp):
		f := c.Fail(cni.Configuration, finding.CNIConfigInvalid, "no-config", c.Subject(),
			"The CNI agent is ready, but the container runtime finds no CNI configuration.")
		f.Add(finding.FromState, "%s has been ready%s", pod.Name, s.For(pod.Ready().Since))
		f.Advise(finding.Read("Check that the runtime reads the directory that the agent writes to",
			c.InspectCNIFiles().Command+"; "+
				c.OnHost("sudo crictl info | grep -iE 'confDir|binDir|lastCNILoadStatus'")))
		f.Advise(c.RestartAgent("If the configuration file is missing, restart the agent, which writes it again")...)
		f.Advise(finding.Host("If the file exists, restart the container runtime",
			c.OnHost("sudo systemctl restart "+cni.HostOf(c.Node).Runtime),
			"restarts the runtime; containers keep running"))
	case c.Agent.Role == "" && (s.Coverage.CoversPodsOn(c.Node.Name) || hasNeverHadCNI(s)):
		f := c.Suspect(cni.Configuration, finding.CNIConfigInvalid, "no-cni", c.Subject(),
			"The container runtime finds no CNI configuration, and no CNI agent that podberth knows runs on the node.")
		if hasNeverHadCNI(s) {
			f.Summary = "The cluster seems to have no CNI installed: no node has a pod network, " +
				"and no pod has an IP address."
		}
		f.Advise(symptoms.Install(&c.Case)...)
		f.Advise(finding.Read("See whether a CNI is installed, and install one if not",
			text.Command("kubectl get daemonsets -A; kubectl get pods -A --field-selector %s", "spec.nodeName="+c.NodeName())), c.InspectCNIFiles())
	default:
		c.Unsure(cni.Configuration, "the runtime finds no CNI configuration")
	}
}

func hasNeverHadCNI(s *snapshot.Snapshot) bool {
	return s.Coverage.Covers(snapshot.KindPod, "kube-system") && s.Coverage.Covers(snapshot.KindNode, "") &&
		!s.AnyNode(func(node *snapshot.Node) bool { return !lacksNetworkPlugin(node) }) &&
		!slices.ContainsFunc(s.Pods, (*snapshot.Pod).HoldsAddress)
}
