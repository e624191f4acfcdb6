package ovn

import (
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

var (
	// Older releases say "range is full".
	subnetFull  = phrase.Join(phrase.Network("subnet address pool exhausted"), phrase.Common("range is full"))
	clusterFull = phrase.Common("no subnets available")
	noSubnet    = phrase.Network("no annotation found on node for subnet", "timed out waiting for node's")
)

var symptoms = cni.Symptoms{
	LogMarks:    []string{"ovnkube", "ovn-k8s-cni-overlay", "k8s.ovn.org"},
	PodFailures: []string{"ErrorAddingResource", "ErrorAddingLogicalPort", "ErrorReconcilingPod"},
	Agents: []cni.AgentErrors{{
		Name: "OVN-Kubernetes", Roles: []snapshot.Role{Agent},
		Local: phrase.Common("ovn-cni-server.sock", "10-ovn-kubernetes.conf"),
	}},
}

func (a *allocator) Rules() []*cni.Rule {
	return cni.WithResourceRules(cni.NewRule("node subnet", a.checkAssigned),
		cni.NewRule("addresses", a.checkAddresses))
}

// checkAssigned finds a node to which the control plane has given no subnet.
func (a *allocator) checkAssigned(c *cni.Evaluation) {
	r := a.rangeOf(c.Node)
	var f *cni.Cause
	switch said := c.HasMessage(noSubnet, clusterFull); {
	case len(r.CIDRs) > 0:
		c.Pass(cni.PodRange, "the node has %s", r.CIDRs[0])
		return
	case !c.Node.WasRead() && !said, r.InUse.Value > 0:
		c.Unsure(cni.PodRange, "the node's %s annotation was not read", subnetsAnnotation)
		return
	case !said && !c.IsHarmed(), !c.IsSettled() && !c.HasMessage(clusterFull):
		return
	case a.cluster.IsFull() || c.HasMessage(clusterFull):
		f = c.Fail(cni.PodRange, finding.ClusterCIDRExhausted, "ovn", c.Subject(),
			"The cluster network has no subnet left for another node, so this one got none.")
		if pool := a.cluster.Pool; a.cluster.IsFull() {
			f.Add(finding.FromState, "%s holds %s of /%d, and none is free",
				pool.CIDRs[0], text.Count(pool.Blocks.Value, "node subnet"), a.cluster.NodeBits)
		}
		f.Advise(finding.Read("Look for nodes that are gone but still registered; deleting one frees its subnet",
			"kubectl get nodes"), a.cluster.Widen)
	case c.IPAMDown:
		c.BlameController(c.NodeName() + " waits for the control plane to give it a subnet").Explains |= cni.AgentDown
		c.Mark(cni.PodRange, "the control plane has given the node no subnet")
		return
	default:
		f = c.Suspect(cni.PodRange, finding.PodCIDRMissing, "ovn", c.Subject(),
			"OVN-Kubernetes has given the node no subnet.")
		step := c.AskAgent("See what the agent waits for")
		if pods := a.snapshot.PodsOfRole(ControlPlane); len(pods) > 0 {
			step = cni.PodLog("See why the control plane assigns none; only its leader logs that", pods[0])
		}
		f.Advise(step)
	}
	f.Explains |= cni.AgentDown
	if c.Node.WasRead() {
		f.Add(finding.FromState, "%s has no %s annotation", c.NodeName(), subnetsAnnotation)
	}
	c.Cite(f, clusterFull, noSubnet)
}

// checkAddresses tells a node subnet that pods have filled from one whose addresses were never given back.
func (a *allocator) checkAddresses(c *cni.Evaluation) {
	r := a.rangeOf(c.Node)
	known, free := len(r.CIDRs) > 0 && r.InUse.Known, r.Limit()-r.InUse.Value
	said := (len(c.Stuck) > 0 || c.Node.Name == "") && c.HasMessage(subnetFull)
	// Pods that are starting or stopping hold a few addresses that their status does not show.
	unseen := max(2, r.Limit()/20)
	var f *cni.Cause
	switch {
	case known && (len(c.Stuck) > 0 && free <= 0 || said && free <= unseen):
		f = c.Fail(cni.PoolSpace, finding.PoolExhausted, "ovn", c.Subject(),
			"Running pods have filled the node's subnet.")
		f.Advise(finding.Cluster("Keep new pods off the node, and add nodes; a node's subnet never grows",
			text.Command("kubectl cordon %s", c.NodeName()), finding.Nothing))
	case known && said && c.PastGrace:
		f = c.Suspect(cni.Leaks, finding.IPLeak, "ovn", c.Subject(),
			"The node's subnet is full, but pods hold only %s of its %d IP addresses.", r.InUse, r.Limit())
		f.Advise(c.RestartAgent("Restart ovnkube there, which rebuilds its records from the pods")...)
		f.Advise(c.Drain("If the subnet stays full, drain the node and replace it"))
	case known && !said:
		c.Pass(cni.PoolSpace, "%s pods hold an IP address of the %d in %s", r.InUse, r.Limit(), r.CIDRs[0])
		return
	case said && !known:
		f = c.Suspect(cni.PoolSpace, finding.PoolExhausted, "by-message", c.Subject(),
			"OVN-Kubernetes says that the node's subnet is full: of pods, or of addresses that it never freed.")
		f.Advise(finding.Read("Count the node's pods; far fewer than the subnet holds means a leak",
			text.Command("kubectl get pods -A -o wide --field-selector %s", "spec.nodeName="+c.NodeName())))
	default:
		c.Unsure(cni.PoolSpace, "the node's subnet and all the pods that hold its addresses were not seen")
		return
	}
	if known {
		f.Add(finding.FromState, "%s serves %d pods, and %s have an IP address", r.CIDRs[0], r.Limit(), r.InUse)
	}
	c.Cite(f, subnetFull)
}
