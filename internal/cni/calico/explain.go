package calico

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// leakGrace is how long Calico's own collector waits before it takes an address back.
const leakGrace = 15 * time.Minute

func (a *allocator) Rules() []*cni.Rule {
	return cni.WithResourceRules(cni.NewRule("pools", a.checkAddresses), cni.NewRule("token", checkToken))
}

// checkToken finds a token that has expired because calico-node was told not to renew it.
func checkToken(c *cni.Evaluation) {
	pod := c.Agent.Pod
	if pod == nil || pod.Component.Settings["CALICO_MANAGE_CNI"] != "false" || !c.IsHarmed() ||
		!c.HasMessage(staleToken) {
		return
	}
	f := c.Fail(cni.Configuration, finding.CNIConfigInvalid, "stale-token", c.Subject(),
		"The token in the CNI plugin's kubeconfig has expired, because calico-node is set not to renew it.")
	f.Add(finding.FromState, "%s has CALICO_MANAGE_CNI=false", pod.Name)
	c.Cite(f, staleToken)
	f.Advise(c.RestartAgent("Restart the agent. It writes a new token, but that one will also expire")...)
	f.Advise(finding.Cluster(
		"Permanent fix: let calico-node renew the token. Also change this in its Helm chart or operator",
		text.Command("kubectl -n %s set env daemonset/calico-node -c calico-node CALICO_MANAGE_CNI-",
			pod.NamespaceInCommand()),
		"restarts calico-node on every node; running pods keep their IP addresses"))
}

func (a *allocator) checkAddresses(c *cni.Evaluation) {
	pools := a.poolsOf(c.Node)
	if named := a.poolsNamedBy(c); len(named) > 0 {
		pools = named
	}
	poolsListed := a.snapshot.Coverage.Covers(KindIPPool, "") && len(a.pools) > 0
	switch {
	case c.IsHarmed() && c.HasMessage(noPool), len(pools) == 0 && poolsListed && len(c.Stuck) > 0:
		a.failNoPool(c, poolsListed && len(pools) == 0)
	case len(pools) == 0 || !a.counted:
		a.checkByMessages(c)
	default:
		a.checkPools(c, pools)
	}
}

// poolsNamedBy returns the pools that the waiting pods ask for, going by their annotation or by the error.
func (a *allocator) poolsNamedBy(c *cni.Evaluation) []*pool {
	if len(c.Stuck) == 0 {
		return nil
	}
	asked := c.Stuck[0].Annotations["cni.projectcalico.org/ipv4pools"]
	message, _ := c.Find(poolsFull)
	return slices.DeleteFunc(slices.Clone(a.pools), func(p *pool) bool {
		return !strings.Contains(asked, `"`+p.ID+`"`) && !strings.Contains(asked+message.Text, p.CIDRs[0].String())
	})
}

func (a *allocator) failNoPool(c *cni.Evaluation, proven bool) {
	f := c.Fail(cni.Configuration, finding.CNIConfigInvalid, "no-pool", c.Subject(),
		"No enabled Calico IP pool selects the node.")
	for _, p := range a.pools {
		switch {
		case !proven:
		case p.object.Disabled:
			f.Add(finding.FromState, "pool %s does not assign IP addresses to pods automatically", p.ID)
		default:
			f.Add(finding.FromState, "pool %s selects %s", p.ID, p.object.NodeSelector)
		}
	}
	c.Cite(f, noPool)
	f.Advise(finding.Read("Compare the pools' selectors with the node's labels, then label the node or add a pool",
		text.Command("calicoctl get ippools -o wide; kubectl get node %s --show-labels", c.NodeName())))
}

func (a *allocator) checkByMessages(c *cni.Evaluation) {
	if !c.IsHarmed() || !c.HasMessage(noAddress, blockLimit) {
		c.Unsure(cni.PoolSpace, "Calico's IP pools or IPAM blocks were not read")
		return
	}
	f := c.Suspect(cni.PoolSpace, finding.PoolExhausted, "by-message", c.Subject(),
		"Calico has no free IP address for the node. Either pods use them all, or they have leaked from deleted pods.")
	c.Cite(f, blockLimit, noAddress)
	f.Advise(finding.Read("See how full the pools are, and whether IP addresses have leaked",
		"calicoctl ipam show --show-blocks; calicoctl ipam check"))
	c.Unsure(cni.Leaks, "Calico's blocks were not read")
}

func (a *allocator) checkPools(c *cni.Evaluation, pools []*pool) {
	node := c.Node.Name
	var own, unclaimed, borrowable, blocks int
	for _, p := range pools {
		own += p.unused[node]
		borrowable += p.totalUnused - p.unused[node]
		unclaimed += p.Free.Value
		blocks += p.owned[node]
	}
	if a.strict || c.HasMessage(strictOnly) {
		borrowable = 0
	}
	mayNotGrow := blocks >= a.maxBlocks && borrowable == 0
	atBlockLimit := own == 0 && unclaimed > 0 && (mayNotGrow || c.HasMessage(blockLimit))
	free := own + unclaimed + borrowable
	if len(c.Stuck) == 0 || free > 0 && !atBlockLimit {
		c.Pass(cni.PoolSpace, "the node can still get %s", text.Count(free, "IP address"))
		if len(c.Stuck) > 0 && c.HasMessage(noAddress) {
			c.Unsure(cni.PoolSpace, "the node's pools have room, but the pod or its namespace may ask for another pool")
		}
		return
	}

	leaked, booked := a.leaksIn(pools, node, atBlockLimit)
	if len(leaked) > 0 {
		a.failLeak(c, leaked, booked)
		if len(leaked)*2 >= booked {
			return
		}
	}
	if atBlockLimit {
		f := c.Fail(cni.NodeLimit, finding.NodeIPLimit, "block-limit", c.Subject(),
			"The node's Calico IPAM blocks are full, and the node is not allowed to claim another block.")
		f.Add(finding.FromState, "%s has %s, and its pools have %d unclaimed IP addresses", node,
			text.Count(blocks, "full block"), unclaimed)
		c.Cite(f, blockLimit)
		f.Advise(
			finding.Cluster("Raise maxBlocksPerHost, which Calico allows only with strict affinity",
				fmt.Sprint("calicoctl ipam configure --strictaffinity=true --max-blocks-per-host=",
					2*max(a.maxBlocks, blocks)),
				"nodes cannot borrow IP addresses from each other's blocks"))
		return
	}
	for _, p := range pools {
		failFull(c, p)
	}
}

// leaksIn returns the bookings whose pod or node is gone, among those that stand in a node's way.
func (a *allocator) leaksIn(pools []*pool, node string, onlyOwn bool) (leaked []snapshot.Allocation, booked int) {
	s := a.snapshot
	nodeIsGone := func(name string) bool {
		return name != "" && s.Node(name) == nil && s.Coverage.Covers(snapshot.KindNode, "")
	}
	// The node's own blocks are in its way, and so are those that it could borrow from or take over.
	inTheWay := func(owner string) bool {
		isUsable := !a.strict || nodeIsGone(owner)
		return owner == node || isUsable && !onlyOwn
	}
	for _, p := range pools {
		if p.leaks == nil {
			p.leaks = map[string][]snapshot.Allocation{}
			for _, block := range p.blocks {
				for _, allocation := range block.Allocations {
					if a.isLeaked(allocation) || nodeIsGone(allocation.Node) {
						p.leaks[block.Node] = append(p.leaks[block.Node], allocation)
					}
				}
			}
		}
		for _, block := range p.blocks {
			if inTheWay(block.Node) {
				booked += len(block.Allocations)
			}
		}
		for _, owner := range slices.Sorted(maps.Keys(p.leaks)) {
			if inTheWay(owner) {
				leaked = append(leaked, p.leaks[owner]...)
			}
		}
	}
	return leaked, booked
}

func (a *allocator) isLeaked(allocation snapshot.Allocation) bool {
	s := a.snapshot
	if allocation.Pod.Name == "" || allocation.Released || !allocation.At.IsZero() && s.Age(allocation.At) < leakGrace {
		return false
	}
	pod := s.Pod(allocation.Pod)
	if pod == nil {
		return s.Coverage.Covers(snapshot.KindPod, allocation.Pod.Namespace)
	}
	// A namesake with another address does not hold this one.
	return pod.IsTerminal() || len(pod.IPs) > 0 && pod.IPs[0].Is4() && pod.IPs[0] != allocation.Address
}

func (a *allocator) failLeak(c *cni.Evaluation, leaked []snapshot.Allocation, booked int) {
	f := c.Fail(cni.Leaks, finding.IPLeak, "calico-bookings", c.Subject(),
		"Calico has no free IP address for the node: %d of the %d allocated addresses have leaked from pods or nodes "+
			"that are gone.", len(leaked), booked)
	owner := "node " + leaked[0].Node
	if leaked[0].Pod.Name != "" {
		owner = "pod " + leaked[0].Pod.String()
	}
	f.Add(finding.FromState, "%s is allocated to %s, which no longer uses it", leaked[0].Address, owner)
	c.Cite(f, noAddress)
	f.Advise(
		finding.Read("List the leaked IP addresses", "calicoctl ipam check --show-problem-ips"),
		finding.Cluster("Release the leaked IP addresses. Calico requires its datastore to be locked for this",
			"calicoctl datastore migrate lock && { calicoctl ipam check -o report.json && "+
				"calicoctl ipam release --from-report report.json; calicoctl datastore migrate unlock; }",
			"no pod in the cluster can start or stop until the datastore is unlocked"),
		finding.Read("Check calico-kube-controllers, which should release leaked IP addresses within 15 minutes",
			"kubectl get pods -A -l k8s-app=calico-kube-controllers -o wide"))
}

// unreadNamespace returns a namespace with bookings in a pool that cannot be checked against its pods, or "".
func unreadNamespace(s *snapshot.Snapshot, p *pool) string {
	for _, block := range p.blocks {
		for _, allocation := range block.Allocations {
			if allocation.Pod.Name != "" && s.Pod(allocation.Pod) == nil && !s.Coverage.Covers(snapshot.KindPod, allocation.Pod.Namespace) {
				return allocation.Pod.Namespace
			}
		}
	}
	return ""
}

func failFull(c *cni.Evaluation, p *pool) {
	summary := "Calico IP pool %s is full: every IP address is allocated."
	if p.totalUnused > 0 {
		summary = "Other nodes own every block of Calico IP pool %s, and strict affinity stops this node from " +
			"borrowing IP addresses."
	}
	f := c.Fail(cni.PoolSpace, finding.PoolExhausted, "calico-pool", p.object.Subject(), summary, p.Describe())
	f.Zone = ""
	f.Add(finding.FromState, "%s of %s blocks are claimed, with %d IP addresses unused", cni.Known(len(p.blocks)),
		p.Blocks, p.totalUnused)
	c.Cite(f, noAddress)
	if namespace := unreadNamespace(c.Snapshot, p); namespace != "" {
		f.Confidence = finding.Likely
		f.Add(finding.FromState, "some are allocated to pods in namespace %s, whose pods were not read", namespace)
		f.Advise(finding.Read("Rule out a leak first", "calicoctl ipam check --show-problem-ips"))
	}
	f.Advise(finding.Cluster("Add an IP pool with a new name and an unused CIDR inside the "+
		"cluster's pod CIDR. The CIDR of an existing pool cannot be changed",
		text.Command("calicoctl get ippool %s -o yaml --export > pool.yaml && ${EDITOR:-vi} pool.yaml && calicoctl create -f pool.yaml", p.ID), finding.Nothing))
}
