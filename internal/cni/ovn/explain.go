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
			"The cluster network is full, so this node did not get a subnet.")
		if pool := a.cluster.Pool; a.cluster.IsFull() {
			f.Add(finding.FromState, "%s has room for %s of size /%d, and all are taken",
				pool.CIDRs[0], text.Count(pool.Blocks.Value, "node subnet"), a.cluster.NodeBits)
		}
		f.Advise(finding.Read("Look for Node objects whose machines no longer exist. Deleting one frees its subnet",
			"kubectl get nodes"), a.cluster.Widen)
	case c.IPAMDown:
		c.BlameController(c.NodeName() +
			" is waiting for the OVN control plane to assign it a subnet").Explains |= cni.AgentDown
		c.Mark(cni.PodRange, "the OVN control plane has not assigned the node a subnet")
		return
	default:
		f = c.Suspect(cni.PodRange, finding.PodCIDRMissing, "ovn", c.Subject(),
			"OVN-Kubernetes has not assigned this node a subnet.")
		step := c.AskAgent("See what the agent waits for")
		if pods := a.snapshot.PodsOfRole(ControlPlane); len(pods) > 0 {
			step = cni.PodLog("See why the OVN control plane assigns no subnet. Only the leader's log shows this",
				pods[0])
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
			"The node's subnet is full: running pods use all its IP addresses.")
		f.Advise(finding.Cluster("Cordon the node, and add more nodes. A node's subnet cannot grow",
			text.Command("kubectl cordon %s", c.NodeName()), finding.Nothing))
	case known && said && c.PastGrace:
		f = c.Suspect(cni.Leaks, finding.IPLeak, "ovn", c.Subject(),
			"The node's subnet is full, but pods use only %s of its %d IP addresses.", r.InUse, r.Limit())
		f.Advise(c.RestartAgent("Restart ovnkube on the node, which rebuilds its records from the pods")...)
		f.Advise(c.Drain("If the subnet stays full, drain the node and replace it"))
	case known && !said:
		c.Pass(cni.PoolSpace, "pods use %s of the %d IP addresses in %s", r.InUse, r.Limit(), r.CIDRs[0])
		return
	case said && !known:
		f = c.Suspect(cni.PoolSpace, finding.PoolExhausted, "by-message", c.Subject(),
			"OVN-Kubernetes reports that the node's subnet is full. "+
				"Either pods use every IP address, or addresses have leaked.")
		f.Advise(finding.Read(
			"Count the node's pods. If there are far fewer pods than IP addresses in the subnet, addresses have leaked",
			text.Command("kubectl get pods -A -o wide --field-selector %s", "spec.nodeName="+c.NodeName())))
	default:
		c.Unsure(cni.PoolSpace, "it is not known which pods use the IP addresses of the node's subnet")
		return
	}
	if known {
		f.Add(finding.FromState, "%s has IP addresses for %d pods, and pods use %s", r.CIDRs[0], r.Limit(), r.InUse)
	}
	c.Cite(f, subnetFull)
}
