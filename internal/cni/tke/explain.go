package tke

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// nodeCheck is the checks of one resource on one node.
type nodeCheck struct {
	*allocator
	*cni.Evaluation
	name corev1.ResourceName
	// wanted means that pods wait for the resource here.
	wanted bool
	// bound is the node's allocatable: the addresses that ipamd has given it so far.
	bound, limit, requested cni.Number
}

func (a *allocator) Rules() []*cni.Rule {
	space := cni.NewRule("subnets", a.forEachResource(nodeCheck.checkSubnets))
	limit := cni.NewRule("node limit", a.forEachResource(nodeCheck.checkLimit))
	stalled := cni.Fallback("stalled pool", a.forEachResource(nodeCheck.checkStalled), space, limit)
	return []*cni.Rule{cni.NewRule("GlobalRouter range", a.checkGlobalRouter), stalled}
}

// forEachResource runs a check for each resource that pods wait for or, with none, for the one that the node offers.
func (a *allocator) forEachResource(check func(nodeCheck)) func(*cni.Evaluation) {
	return func(c *cni.Evaluation) {
		names := slices.DeleteFunc(c.RefusedResources(), func(name corev1.ResourceName) bool { return !isOurs(name) })
		wanted := len(names) > 0
		if !wanted {
			names = append(names, a.resource(c.Node))
		}
		for _, name := range names {
			check(nodeCheck{
				allocator: a, Evaluation: c, name: name, wanted: wanted,
				bound: cni.Known(int(c.Node.Allocatable[name])), limit: a.ceiling(c.Node, name),
				requested: cni.Requested(c.Snapshot, c.Node, name),
			})
		}
	}
}

// checkGlobalRouter covers the GlobalRouter pods that can share the node, and draw on its range.
func (a *allocator) checkGlobalRouter(c *cni.Evaluation) {
	if len(c.Node.PodCIDRs) > 0 {
		hostlocal.CheckRange(c, hostlocal.Range{
			CIDRs: c.Node.PodCIDRs, Reserved: hostlocal.Reserved, InUse: a.globalRouterPods(c.Node),
		})
	}
}

func (a *allocator) globalRouterPods(node *snapshot.Node) cni.Number {
	count := cni.Number{Known: a.snapshot.Coverage.CoversPodsOn(node.Name)}
	for _, pod := range a.snapshot.PodsOn(node.Name) {
		if pod.HoldsAddress() && len(pod.IPs) > 0 && node.PodCIDRs[0].Contains(pod.IPs[0]) {
			count.Value++
		}
	}
	return count
}

// isStarved reports a node that has none of the resource for a pod that wants it, or for any pod.
func (q nodeCheck) isStarved() bool {
	empty := q.bound.Value == 0 && len(q.Node.Capacity) > 0 && len(q.Node.PodCIDRs) == 0 && !q.Node.Unschedulable
	neverFilled := empty && q.IsSettled()
	stuckForIt := len(q.Stuck) > 0 && q.PastGrace && q.Stuck[0].Requests[q.name] > 0 && q.requested.AtLeast(q.bound)
	return q.wanted || neverFilled || stuckForIt
}

func (q nodeCheck) isAtCeiling() bool {
	if q.requested.Known {
		return q.requested.AtLeast(q.limit)
	}
	return q.bound.AtLeast(q.limit)
}

// shouldGrow reports a starved node to which ipamd could give more.
func (q nodeCheck) shouldGrow() bool { return q.isStarved() && !q.isAtCeiling() }

func (q nodeCheck) checkLimit() {
	switch {
	case q.isStarved() && q.isAtCeiling():
		q.failLimit()
	case q.limit.Known && q.requested.Known:
		q.Pass(cni.NodeLimit, "pods request %s of a capacity of %s", q.requested, q.limit)
	default:
		q.Unsure(cni.NodeLimit, "the node's capacity or its pods were not read")
	}
	if q.shouldGrow() && q.IPAMDown {
		q.BlameController(q.holding() + ", and is not getting more")
	}
}

// checkStalled asks why a pool does not grow although its subnets have room and ipamd runs.
func (q nodeCheck) checkStalled() {
	if !q.shouldGrow() || q.Agent.IsDown() {
		return
	}
	if _, offered := q.Node.Capacity[q.name]; !offered && len(q.Node.Capacity) > 0 && q.wanted && q.IsSettled() {
		q.FailNotOffered(q.name, q.AskAgent(
			"See why the agent does not offer this resource. "+
				"A node that joined before VPC-CNI mode was enabled must be replaced"))
		return
	}
	q.checkClaims()
	q.Unsure(cni.CloudAPI,
		"the node is not getting more IP addresses, and errors from Tencent's API appear only in tke-eni-ipamd's log")
}

func (q nodeCheck) holding() string {
	return fmt.Sprintf("%s has %s allocatable, out of a capacity of %s %s", q.NodeName(), q.bound, q.limit, q.name)
}

func (q nodeCheck) checkSubnets() {
	ids, complete := q.zoneSubnets(q.Node)
	zone := q.Node.Zone()
	if home := q.subnets.Home(q.Node); home != nil {
		zone = home.Zone
	}
	switch {
	case len(ids) == 0 && !complete:
		q.Unsure(cni.PodSubnet, "the cluster's pod subnets were not read from Tencent")
		q.Unsure(cni.SubnetAddresses, "the cluster's pod subnets were not read from Tencent")
		return
	case len(ids) == 0 && q.isStarved():
		q.failNoSubnet(zone)
		return
	case len(ids) == 0:
		q.Mark(cni.PodSubnet, "ipamd has no pod subnet in "+zone)
		return
	}
	q.Pass(cni.PodSubnet, "%s has %s", zone, text.List(ids, 2))

	// The first address of a node needs a second one, for the interface that carries it.
	needed := 1
	if q.bound.Value == 0 && !isExclusive(q.name) {
		needed = 2
	}
	var full []*cni.Pool
	for _, id := range ids {
		pool := q.pool(id)
		if pool == nil {
			continue
		}
		if pool.Free.Value >= needed {
			q.Pass(cni.SubnetAddresses, "%s has %s free", id, pool.Free)
			return
		}
		full = append(full, pool)
	}
	if !q.isStarved() {
		q.Pass(cni.SubnetAddresses, "the zone's pod subnets are full, but no pod here needs them yet")
		return
	}
	for _, pool := range full {
		f := q.failFull(pool, zone)
		if !complete {
			f.Confidence = finding.Likely
		}
	}
}

func (q nodeCheck) failNoSubnet(zone string) {
	f := q.Fail(cni.PodSubnet, finding.PodSubnetMissing, "none", finding.About("Zone", "", zone),
		"tke-eni-ipamd has no pod subnet in %s, so pods in that zone get no IP address.", zone)
	f.Zone = zone
	var listed []string
	for _, id := range q.podSubnets {
		listed = append(listed, id+" in "+q.Snapshot.Subnet(id).Zone)
	}
	f.Add(finding.FromCloud, "the cluster's pod subnets are %s", cmp.Or(text.List(listed, 3), "none"))
	f.Add(finding.FromState, "%s", q.holding())
	f.Advise(cni.ProposeSubnet(
		"Find a free CIDR, and get the commands that create a pod subnet in this zone", zone), q.addSubnet())
}

func (q nodeCheck) failFull(pool *cni.Pool, zone string) *cni.Cause {
	retained := q.retainedIn(q.subnets.Pool(pool.ID))
	if len(retained) > 0 {
		f := q.Fail(cni.Leaks, finding.IPLeak, "retained-addresses", q.SubnetSubject(pool.ID),
			"The VPC counts %s in %s as free, but %s still reserved for fixed-IP pods that no longer exist.",
			text.Count(len(retained), "IP address"), pool.CIDRs[0], text.Agree(len(retained), "it is", "they are"))
		f.Add(finding.FromState, "VpcIP %s is not on any ENI, and only the cluster knows that it is reserved",
			retained[0].Name)
		f.Add(finding.FromState, "%s", q.holding())
		f.Advise(q.releaseClaims()...)
		return f
	}
	f := q.FailExhausted(pool)
	f.Zone = zone
	f.Add(finding.FromState, "%s", q.holding())
	f.Advise(cni.ProposeSubnet(
		"Find a free CIDR, and get the commands that create another pod subnet in this zone", zone), q.addSubnet())
	return f
}

// checkClaims suspects fixed-IP claims without pods when they alone could fill the zone's free addresses.
func (q nodeCheck) checkClaims() {
	s := q.Snapshot
	ids, _ := q.zoneSubnets(q.Node)
	pools := q.subnets.Pools(ids)
	orphans, free := len(q.orphanedClaims()), 0
	for _, pool := range pools {
		free += pool.Free.Value
	}
	if !q.PastGrace || len(pools) == 0 || orphans == 0 || orphans < free || !s.Coverage.Spans(snapshot.KindPod) {
		return
	}
	f := q.Suspect(cni.Leaks, finding.IPLeak, "retained-addresses", q.SubnetSubject(pools[0].ID),
		"%s of deleted pods may be reserving all %d IP addresses that the VPC counts as free.",
		text.Count(orphans, "fixed-IP claim"), free)
	f.Add(finding.FromState, "VpcIPClaim %s has no pod", q.orphanedClaims()[0].Key)
	f.Add(finding.FromState, "%s", q.holding())
	f.Advise(q.releaseClaims()...)
}

func (a *allocator) orphanedClaims() []*snapshot.AddressClaim {
	var orphans []*snapshot.AddressClaim
	for _, claim := range a.snapshot.AddressClaims {
		if claim.Kind == KindVpcIPClaim && a.snapshot.Pod(claim.Pod) == nil &&
			a.snapshot.Coverage.Covers(snapshot.KindPod, claim.Namespace) {
			orphans = append(orphans, claim)
		}
	}
	return orphans
}

func (q nodeCheck) releaseClaims() []finding.Step {
	steps := []finding.Step{finding.Read("List the claims, and find out which of their pods will never come back",
		"kubectl get vpcipclaims -A")}
	if orphans := q.orphanedClaims(); len(orphans) > 0 {
		steps = append(steps, finding.Cluster("Delete the claim of each such pod",
			text.Command("kubectl -n %s delete vpcipclaim %s", orphans[0].Namespace, orphans[0].Name),
			"that pod permanently loses its fixed IP address"))
	}
	return append(steps, cni.ProposeSubnet("Or get the commands that add a pod subnet", q.Node.Zone()))
}

func (q nodeCheck) failLimit() {
	f := q.Fail(cni.NodeLimit, finding.NodeIPLimit, "at-capacity", q.Subject(),
		"The node has no %s left: all %s that its instance type allows are in use.", q.name, q.limit)
	if q.requested.Known {
		f.Add(finding.FromState, "pods request %s; allocatable is %s and capacity %s", q.requested, q.bound, q.limit)
	} else {
		f.Confidence = finding.Likely
		f.Add(finding.FromState, "%s", q.holding())
	}
	lookUp := text.Command("tccli tke DescribeVpcCniPodLimits --Zone %s", cmp.Or(q.Node.Zone(), "ZONE"))
	advice := "See the limit of each instance type. You need more nodes, or a type with more cores than " +
		cmp.Or(q.Node.InstanceType(), "this one")
	if name, limit := q.largerShape(); name != "" {
		advice = fmt.Sprintf(
			"See the limit of each instance type. You need larger nodes, such as %s, whose limit is %d", name, limit)
	}
	f.Advise(finding.Read(advice, lookUp))
}

// largerShape returns the known type with the smallest limit above the node's: from Tencent's table, or among the nodes.
func (q nodeCheck) largerShape() (name string, limit int) {
	consider := func(candidate string, holds int) {
		if holds > q.limit.Value && candidate != "" && candidate != q.Node.InstanceType() && (name == "" || holds < limit) {
			name, limit = candidate, holds
		}
	}
	for _, shape := range q.Snapshot.Cloud.InstanceTypes {
		if shape.Zone == "" || shape.Zone == q.Node.Zone() {
			consider(shape.Name, podLimit(shape, q.name))
		}
	}
	for _, node := range q.shapes() {
		consider(node.InstanceType(), int(node.Capacity[q.name]))
	}
	return name, limit
}

// shapes returns one node of each instance type.
func (a *allocator) shapes() []*snapshot.Node {
	if a.oneOfEachType == nil {
		seen := map[string]bool{}
		for _, node := range a.snapshot.Nodes {
			if !seen[node.InstanceType()] {
				seen[node.InstanceType()] = true
				a.oneOfEachType = append(a.oneOfEachType, node)
			}
		}
	}
	return a.oneOfEachType
}

func (q nodeCheck) addSubnet() finding.Step {
	vpc := "VPC_ID"
	if home := q.subnets.Home(q.Node); home != nil {
		vpc = cmp.Or(home.VPC, vpc)
	}
	return finding.Cloud("Add the new subnet to the cluster",
		"tccli tke AddVpcCniSubnets --ClusterId "+q.clusterID()+text.Command(" --VpcId %s --SubnetIds %s", vpc, `["NEW_SUBNET_ID"]`), finding.Nothing)
}

// clusterID returns the cluster's ID as a shell word, or a placeholder.
func (a *allocator) clusterID() string {
	id := a.snapshot.ConfigMap("tke-eni-ipamd")["TKE_ENI_IPAMD_CLUSTER_ID"]
	if cluster := a.snapshot.Cloud.Cluster; cluster != nil {
		id = cmp.Or(cluster.ID, id)
	}
	return text.Quote(cmp.Or(id, "CLUSTER_ID"))
}
