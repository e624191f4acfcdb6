package cilium

import (
	"cmp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

func (a *allocator) Rules() []*cni.Rule {
	return cni.WithResourceRules(cni.NewRule("addresses", a.checkAddresses))
}

func (a *allocator) checkAddresses(c *cni.Evaluation) {
	switch record := a.records[c.Node.Name]; a.mode {
	case kubernetes:
		hostlocal.CheckAssigned(c, a.rangeOf(c.Node), a.clusters[0].For(c.Node))
		hostlocal.CheckRange(c, a.rangeOf(c.Node))
	case clusterPool:
		a.checkAssigned(c, record)
		hostlocal.CheckRange(c, a.rangeOf(c.Node))
	case multiPool:
		a.checkPools(c, record)
	default:
		a.checkCloud(c, record)
	}
}

// checkAssigned finds a node to which the operator has given no range.
func (a *allocator) checkAssigned(c *cni.Evaluation, record *snapshot.NodeIPAM) {
	said, cluster := c.HasMessage(hostlocal.NoRange), a.clusters[0]
	switch {
	case record != nil && len(record.PodCIDRs) > 0:
		c.Pass(cni.PodRange, "the node has %s", record.PodCIDRs[0])
		return
	case record == nil && !said:
		// The agent creates the record, so its absence points at the agent and not at the operator.
		c.Unsure(cni.PodRange, "no CiliumNode was found for the node")
		return
	case !c.IsSettled() && !c.HasMessage(clusterFull):
		return
	}
	if c.IPAMDown {
		c.BlameController(c.NodeName() +
			" is waiting for the Cilium operator to assign it a pod CIDR").Explains |= cni.AgentDown
		c.Mark(cni.PodRange, "the Cilium operator has not assigned the node a pod CIDR")
	}
	var f *cni.Cause
	switch {
	case cluster.IsFull() || c.HasMessage(clusterFull):
		f = hostlocal.FailClusterFull(c, cluster)
		c.Cite(f, clusterFull)
	case c.IPAMDown:
		return
	default:
		f = c.Fail(cni.PodRange, finding.PodCIDRMissing, "cilium", c.Subject(),
			"The Cilium operator has not assigned this node a pod CIDR.")
		if record == nil {
			f.Confidence = finding.Likely
		} else {
			f.Add(finding.FromState, "CiliumNode %s has no spec.ipam.podCIDRs", record.Name)
		}
		f.Advise(finding.Read("Read the operator's log to see why",
			a.kubectl()+" logs deployment/cilium-operator --tail=100"))
	}
	f.Explains |= cni.AgentDown
	c.Cite(f, hostlocal.NoRange)
}

func (a *allocator) checkPools(c *cni.Evaluation, record *snapshot.NodeIPAM) {
	if record == nil || len(a.clustersOf(record)) == 0 {
		c.Unsure(cni.PoolSpace, "the node's CiliumNode or its IP pools were not read")
		return
	}
	r := a.rangeOf(c.Node)
	short := c.IsHarmed() && (r.InUse.AtLeast(cni.Known(r.Limit())) || c.HasMessage(poolFull))
	for _, cluster := range a.clustersOf(record) {
		pool := cluster.Pool
		if !short || !cluster.IsFull() || !isWanted(c, pool.ID, len(record.Pools)) {
			c.Pass(cni.PoolSpace, "pool %s has %s free CIDRs", pool.ID, pool.FreeBlocks)
			continue
		}
		f := c.Fail(cni.PoolSpace, finding.PoolExhausted, "cilium-pool",
			finding.About(string(KindCiliumPodIPPool), "", pool.ID),
			"Cilium IP pool %s is full: all its CIDRs are assigned to nodes.", pool.Describe())
		f.Zone = ""
		f.Add(finding.FromState, "all %s CIDRs of size /%d are taken, and %s needs another", pool.Blocks,
			cluster.NodeBits, c.NodeName())
		c.Cite(f, poolFull)
		f.Advise(finding.Cluster("Append a CIDR to spec.ipv4.cidrs",
			text.Command("kubectl edit ciliumpodippool %s", pool.ID), finding.Nothing))
		f.ExplainsAgentIf(len(record.PodCIDRs) == 0)
	}
	blameOperator(c, short, len(record.PodCIDRs) == 0)
}

// isWanted reports a pool that the waiting pods draw on, of the several that a node may use.
func isWanted(c *cni.Evaluation, pool string, poolsOfNode int) bool {
	asksForIt := func(pod *snapshot.Pod) bool {
		return cmp.Or(pod.Annotations["ipam.cilium.io/ip-pool"], defaultPool) == pool
	}
	_, isNamed := c.Newest(func(m cni.Message) bool { return m.Has(`"`+pool+`"`, "pool "+pool) })
	return poolsOfNode <= 1 || len(c.Stuck) == 0 || isNamed || slices.ContainsFunc(c.Stuck, asksForIt)
}

// blameOperator traces a shortage to an operator that is down. An agent with no address at all cannot start.
func blameOperator(c *cni.Evaluation, short, empty bool) {
	if short && c.IPAMDown {
		f := c.BlameController(c.NodeName() +
			" has used all its IP addresses, and only the Cilium operator can add more")
		f.ExplainsAgentIf(empty)
	}
}

func (a *allocator) checkCloud(c *cni.Evaluation, record *snapshot.NodeIPAM) {
	count := a.Count(c.Node)
	usedUp := record != nil && (len(record.Used) >= record.Held || count.InUse.AtLeast(count.Held))
	keepsRefusing := c.PastGrace && c.HasMessage(noAddress)
	short := c.IsHarmed() && (usedUp || keepsRefusing)
	a.checkSubnets(c, a.subnets.Pools(count.Pools), short)

	atLimit := count.Held.AtLeast(count.Limit)
	switch {
	case short && c.PastGrace && a.checkAgentPool(c, record, count):
	case short && atLimit:
		f := c.Fail(cni.NodeLimit, finding.NodeIPLimit, "eni-slots", c.Subject(),
			"The node has reached its IP address limit: its network interfaces cannot hold another pod IP address.")
		f.Add(finding.FromState, "%s allows %s pod IP addresses, and %s are in use", c.Node.InstanceType(), count.Limit,
			count.InUse)
		c.Cite(f, noAddress)
		f.Advise(finding.Plan("See the room in each zone. "+
			"You need nodes of a larger instance type, or eni.awsEnablePrefixDelegation",
			"podberth capacity"))
	case count.Limit.Known && count.InUse.Known:
		c.Pass(cni.NodeLimit, "%s of %s IP addresses are in use", count.InUse, count.Limit)
	default:
		c.Unsure(cni.NodeLimit, "the node's limit or its number of pods is not known")
	}
	blameOperator(c, short && !atLimit, record != nil && record.Held == 0)
}

// checkAgentPool reports whether the agent's own records keep addresses of the node from its pods.
func (a *allocator) checkAgentPool(c *cni.Evaluation, record *snapshot.NodeIPAM, count cni.Count) bool {
	if record == nil {
		return false
	}
	stale := slices.DeleteFunc(slices.Clone(record.Used), func(used snapshot.Allocation) bool {
		return used.Pod.Name == "" || a.snapshot.Pod(used.Pod) != nil ||
			!a.snapshot.Coverage.Covers(snapshot.KindPod, used.Pod.Namespace)
	})
	var f *cni.Cause
	switch unused := count.Held.Value - count.InUse.Value; {
	case len(stale) > ownAddresses:
		f = c.Fail(cni.Leaks, finding.IPLeak, "agent-leases", c.Subject(),
			"%d of the node's %d IP addresses have leaked: they are allocated to pods that no longer exist.",
			len(stale), record.Held)
		f.Add(finding.FromState, "%s is allocated to pod %s, which does not exist", stale[0].Address, stale[0].Pod)
	case record.OnInterfaces > record.Held && c.HasMessage(noAddress):
		f = c.Suspect(cni.PoolSpace, finding.PoolExhausted, "agent-pool", c.Subject(),
			"The Cilium agent's IP pool is full, although the node's ENIs have more IP addresses that are missing "+
				"from the pool.")
		f.Add(finding.FromState, "CiliumNode %s has %d IP addresses on its ENIs, and %d in its pool", record.Name,
			record.OnInterfaces, record.Held)
	case len(record.Used) == 0 && count.InUse.Known && unused > preAllocate/2 && c.HasMessage(noAddress):
		// From 1.20 the record no longer says who has each address, so only the counts can tell.
		f = c.Suspect(cni.Leaks, finding.IPLeak, "agent-leases", c.Subject(),
			"The Cilium agent reports no free IP address, although no pod uses %d of the node's %s IP addresses.",
			unused, count.Held)
	default:
		return false
	}
	c.Cite(f, noAddress)
	f.Advise(c.RestartAgent("Restart the agent, which rebuilds its records from the running pods")...)
	f.Advise(c.Drain("If that does not help, drain the node and replace it"))
	return true
}

func (a *allocator) checkSubnets(c *cni.Evaluation, pools []*cni.Pool, short bool) {
	if i := slices.IndexFunc(pools, func(p *cni.Pool) bool { return p.Free.Value > 0 }); i >= 0 || len(pools) > 0 && !short {
		c.Pass(cni.SubnetAddresses, "%s has %s free", pools[max(i, 0)].ID, pools[max(i, 0)].Free)
		return
	}
	var findings []*cni.Cause
	for _, pool := range pools {
		findings = append(findings, c.FailExhausted(pool))
	}
	if len(pools) == 0 {
		message, heard := c.Find(subnetFull)
		if !heard || !c.IsHarmed() {
			c.Unsure(cni.SubnetAddresses, "the node's subnet was not read from the cloud")
			return
		}
		id := ""
		if record := a.records[c.Node.Name]; record != nil && !strings.Contains(message.Text, "matching") {
			id = record.Subnet
		}
		findings = append(findings, c.Suspect(cni.SubnetAddresses, finding.SubnetExhausted, "by-message", c.SubnetSubject(id),
			"The cloud API reports that the node's subnet has too few free IP addresses."))
	}
	for _, f := range findings {
		c.Cite(f, subnetFull, noAddress)
		f.Advise(cni.ProposeSubnet("Get the commands that add a subnet in this zone. "+
			"Tag the subnet so that Cilium's subnet filter selects it", c.Node.Zone()))
	}
}
