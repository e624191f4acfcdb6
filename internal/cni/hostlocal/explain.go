package hostlocal

import (
	"net/netip"
	"regexp"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

var quotedAddress = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+`)

// isAnother reports an error that quotes addresses outside the range.
func (r Range) isAnother(message string) bool {
	address, err := netip.ParseAddr(quotedAddress.FindString(message))
	return err == nil && len(r.CIDRs) > 0 && !slices.ContainsFunc(r.CIDRs, func(cidr netip.Prefix) bool { return cidr.Contains(address) })
}

// CheckAssigned finds a node that needs a range and has none, and says why.
func CheckAssigned(c *cni.Evaluation, r Range, cluster *Cluster) {
	unread := !c.Node.ShowsPodCIDR()
	said := c.HasMessage(NoRange, noneLeft)
	starved := c.IsHarmed() && c.PastGrace && r.InUse.Value == 0
	switch {
	case len(r.CIDRs) > 0:
		c.Pass(cni.PodRange, "the node has %s", r.CIDRs[0])
		return
	case unread && !said:
		c.Unsure(cni.PodRange, "the node's podCIDR was not read")
		return
	case r.Assumed && !said && !starved, !said && !c.IsSettled():
		return
	case !said && !c.IsHarmed() && r.InUse.Value > 0:
		return // Its pods have addresses, so it gets them some other way.
	}

	var f *cni.Cause
	if c.HasMessage(noneLeft) || cluster.IsFull() && !cluster.Disabled {
		f = FailClusterFull(c, cluster)
		c.Cite(f, noneLeft)
	} else {
		f = failUnassigned(c, cluster)
	}
	f.Explains |= cni.AgentDown
	if unread || r.Assumed && !said {
		f.Confidence = finding.Likely
	}
	c.Cite(f, NoRange)
	f.Advise(c.RestartAgent("Once the node has a podCIDR, restart its CNI agent so that it retries at once")...)
}

// FailClusterFull reports a node for which the cluster has no range left.
func FailClusterFull(c *cni.Evaluation, cluster *Cluster) *cni.Cause {
	f := c.Fail(cni.PodRange, finding.ClusterCIDRExhausted, "node-without-range", c.Subject(),
		"The cluster's pod CIDR is full, so this node did not get a podCIDR.")
	f.Add(finding.FromState, "%s has no podCIDR", c.NodeName())
	if pool := cluster.Pool; cluster.IsFull() {
		f.Add(finding.FromState, "%s has room for %s of size /%d, and all are taken", pool.CIDRs[0],
			text.Count(pool.Blocks.Value, "node CIDR"), cluster.NodeBits)
	}
	f.Advise(
		finding.Read("Look for Node objects whose machines no longer exist. Deleting one frees its podCIDR",
			"kubectl get nodes -o custom-columns='NAME:.metadata.name,RANGE:.spec.podCIDR,READY:.status.conditions[-1].status'"),
		cluster.Widen)
	return f
}

func failUnassigned(c *cni.Evaluation, cluster *Cluster) *cni.Cause {
	s := c.Snapshot
	f := c.Fail(cni.PodRange, finding.PodCIDRMissing, "unassigned", c.Subject(),
		"The node has no podCIDR, and the CNI needs one.")
	f.Add(finding.FromState, "%s has no spec.podCIDR", c.NodeName())
	if free := cluster.Pool.FreeBlocks; free.Value > 0 {
		f.Add(finding.FromState, "%s still has %s", cluster.Pool.CIDRs[0], text.Count(free.Value, "free node CIDR"))
	}
	c.Cite(f, notAssigned)
	switch managers := s.PodsOfRole(snapshot.ControllerManager); {
	case cluster.Disabled:
		f.Variant = "allocation-off"
		f.Add(finding.FromState, "kube-controller-manager runs without --allocate-node-cidrs=true")
		f.Advise(editControllerManager(s,
			"On each control plane node, add --allocate-node-cidrs=true, and set --cluster-cidr to the CNI's pod CIDR"))
	case len(managers) > 0:
		f.Advise(cni.PodLog("See why the controller manager does not assign a podCIDR", managers[0]))
	default:
		f.Advise(finding.Read("Check that the controller manager runs with "+
			"--allocate-node-cidrs=true, and that its --cluster-cidr is not full", cluster.LookUp))
	}
	return f
}

// CheckRange tells a node range that pods have filled from one that stale leases have.
func CheckRange(c *cni.Evaluation, r Range) {
	mayWait := len(c.Stuck) > 0 || c.Node.Name == ""
	limit, said := r.Limit(), mayWait && c.HasMessage(RangeFull)
	known := len(r.CIDRs) > 0 && r.InUse.Known
	if message, _ := c.Find(RangeFull); said && r.isAnother(message.Text) {
		f := c.Suspect(cni.PoolSpace, finding.PoolExhausted, "other-range", c.Subject(),
			"An IP range is full, but it is not the node's podCIDR %s. "+
				"It belongs to a second network, or to an old CNI configuration.", r.CIDRs[0])
		c.Cite(f, RangeFull)
		f.Advise(finding.Read("Find the configuration that names the range",
			c.OnHost("sudo grep -rs -e subnet -e range "+cni.HostOf(c.Node).ConfigDir)+
				"; kubectl get network-attachment-definitions -A -o yaml"))
		return
	}
	// A few addresses are always changing hands, with no trace in the API.
	unseen := max(2, limit/20)
	switch {
	case known && r.isFilledByPods(c, said, unseen):
		failRangeFull(c, r)
	case known && said && !provesLeak(c, r, unseen):
		leaveUnsettled(c, r)
	case known:
		c.Pass(cni.PoolSpace, "pods use %s of the %d IP addresses in %s", r.InUse, limit, r.CIDRs[0])
		if said {
			failLeases(c, r)
		}
	case said:
		f := c.Suspect(cni.PoolSpace, finding.PoolExhausted, "by-message", c.Subject(),
			"The node's podCIDR is full. Either pods use every IP address, or addresses have leaked from deleted pods.")
		c.Cite(f, RangeFull)
		f.Advise(finding.Read("Count the node's pods. "+
			"If there are far fewer pods than IP addresses in the podCIDR, addresses have leaked",
			text.Command("kubectl get pods -A -o wide --field-selector %s", "spec.nodeName="+c.NodeName())))
		c.Unsure(cni.Leaks, "the node or some of its pods were not read")
	case len(r.CIDRs) > 0 || c.Result(cni.PodRange) == cni.Unknown:
		c.Unsure(cni.PoolSpace, "the node or some of its pods were not read")
	}
}

// isFilledByPods allows for some unseen pods if the plugin has said that the range is full.
func (r Range) isFilledByPods(c *cni.Evaluation, said bool, unseen int) bool {
	free := r.Limit() - r.InUse.Value
	if said {
		return free <= unseen
	}
	return free <= 0 && len(c.Stuck) > 0 && (!r.Assumed || c.PastGrace)
}

func failRangeFull(c *cni.Evaluation, r Range) {
	f := c.Fail(cni.PoolSpace, finding.PoolExhausted, "node-range", c.Subject(),
		"The node's podCIDR is full: running pods use all its IP addresses.")
	f.Add(finding.FromState, "%s has IP addresses for %d pods, and pods use %s", r.CIDRs[0], r.Limit(), r.InUse)
	hostNetwork := countHostNetwork(c)
	if maxPods := c.Node.MaxPods(); maxPods > r.Limit()+hostNetwork {
		f.Add(finding.FromState, "max-pods is %d, so the scheduler keeps sending pods", maxPods)
		f.Advise(lowerMaxPods(c, r.Limit(), hostNetwork), releaseNode(c))
	}
	c.Cite(f, RangeFull)
	f.Advise(c.Drain("To fit more pods, the node needs a larger podCIDR, and a podCIDR cannot be " +
		"changed. First shorten the node CIDR mask yourself. Then drain the node with this command, and register it " +
		"again"))
}

func countHostNetwork(c *cni.Evaluation) (count int) {
	for _, pod := range c.Snapshot.PodsOn(c.Node.Name) {
		if pod.HostNetwork && !pod.IsTerminal() {
			count++
		}
	}
	return count
}

// leaveUnsettled reports a full range for which it is too early to say what fills it.
func leaveUnsettled(c *cni.Evaluation, r Range) {
	c.Unsure(cni.PoolSpace,
		"the CNI plugin reports that %s is full, but pods show only %s of its %d IP addresses so far", r.CIDRs[0],
		r.InUse, r.Limit())
	c.Unsure(cni.Leaks, "pods that are starting or have just stopped may account for the rest")
	c.Unsettled = "The node's podCIDR was full. " +
		"It is too early to tell whether pods used all its IP addresses, or some have leaked."
}

func failLeases(c *cni.Evaluation, r Range) {
	f := c.Fail(cni.Leaks, finding.IPLeak, "stale-leases", c.Subject(),
		"The node's podCIDR is full, but pods use only %s of its %d IP addresses. "+
			"The rest have leaked: old lease records still reserve them.", r.InUse, r.Limit())
	f.Add(finding.FromState, "%s has IP addresses for %d pods, and pods use %s", r.CIDRs[0], r.Limit(), r.InUse)
	c.Cite(f, RangeFull)
	if r.InMemory {
		f.Variant = "agent-leases"
		f.Advise(c.RestartAgent("Restart the agent, which rebuilds its records from the running pods")...)
		f.Advise(c.Drain("If the podCIDR stays full, drain and replace the node"))
		return
	}
	f.Advise(
		finding.Read("Compare the IP lease files with the node's pod sandboxes",
			c.OnHost("sudo ls -lR "+leaseRoot+"; sudo crictl pods -q")),
		removeStaleLeases(c, r.CIDRs[0]), releaseNode(c))
}

func (a *allocator) Rules() []*cni.Rule {
	return cni.WithResourceRules(
		cni.NewRule("node CIDR", a.checkNodeRange),
		cni.NewRule("flannel network", a.checkFlannelNetwork))
}

func (a *allocator) checkNodeRange(c *cni.Evaluation) {
	r := a.rangeOf(c.Node)
	CheckAssigned(c, r, a.cluster.For(c.Node))
	CheckRange(c, r)
}

// checkFlannelNetwork finds a node range outside flannel's own network, which flannel refuses.
func (a *allocator) checkFlannelNetwork(c *cni.Evaluation) {
	network, err := netip.ParsePrefix(a.snapshot.ConfigMap("kube-flannel-cfg")["podRange"])
	own := cni.IPv4(c.Node.PodCIDRs)
	outside := err == nil && len(own) > 0 && !network.Contains(own[0].Addr())
	refuses := outside || c.HasMessage(outsideNetwork)
	if !refuses || c.Node.WasRead() && (c.Agent.Role != Flannel || !c.Agent.IsDown()) {
		return
	}
	f := c.Fail(cni.Configuration, finding.CNIConfigInvalid, "flannel-network", c.Subject(),
		"The node's podCIDR is outside flannel's network, so flannel will not start.")
	if outside {
		f.Add(finding.FromState, "podCIDR is %s, and net-conf.json has Network %s", own[0], network)
	}
	c.Cite(f, outsideNetwork)
	namespace := "kube-flannel"
	if c.Agent.Pod != nil {
		namespace = c.Agent.Pod.Namespace
	}
	f.Advise(finding.Cluster("Set Network in net-conf.json to the cluster's pod CIDR",
		text.Command("kubectl -n %s edit configmap kube-flannel-cfg", namespace), finding.Nothing))
	f.Advise(c.RestartAgent("Restart flannel on the node")...)
	f.Explains |= cni.AgentDown
}
