package awsvpc

import (
	"fmt"
	"slices"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// room is whether a subnet can serve the node's next allocation.
type room int

const (
	hasRoom room = iota
	maybeRoom
	tooFewAddresses
	noFreeBlock
)

// needsBlock is false for a pod with an interface of its own, which takes one address even in
// prefix mode, and under Auto Mode, which falls back when prefixes run out.
func (q nodeCheck) needsBlock() bool {
	return q.config.Prefixes && !q.onlyBranchesWait() && !isAutoMode(q.Node)
}

func (q nodeCheck) roomIn(pool *cni.Pool) room {
	// A new interface needs an address of its own first.
	needed := 1
	if _, attached := q.openSlots[pool.ID]; attached || !q.interfacesKnown {
		needed = 0
	}
	free := pool.Free.Value
	switch {
	case !q.needsBlock() && free <= needed, q.needsBlock() && free < needed:
		return tooFewAddresses
	case !q.needsBlock():
		return hasRoom
	case pool.FreeBlocks.Known && pool.FreeBlocks.Value == 0 && free < eni.PrefixSize:
		return tooFewAddresses
	case pool.FreeBlocks.Known && pool.FreeBlocks.Value == 0, pool.Blocks.Value == 0:
		return noFreeBlock
	case !pool.FreeBlocks.Known, pool.Map.Unattributed >= pool.FreeBlocks.Value && pool.Map.FreeReserved == 0:
		// Each address that we cannot see may spoil a block.
		return maybeRoom
	}
	return hasRoom
}

func (q nodeCheck) checkSpace() {
	ids := q.sources()
	if len(ids) == 0 || q.onlyBranchesWait() {
		// A node with no slot left draws from nowhere, but a full subnet would stop its successor too.
		ids = q.podSubnets()
	}
	pools := q.subnets.Pools(ids)
	if len(pools) == 0 || q.home == nil {
		q.checkSpaceByMessages(ids)
		return
	}
	byRoom := func(a, b *cni.Pool) int { return int(q.roomIn(a) - q.roomIn(b)) }
	best := slices.MinFunc(pools, byRoom)
	switch room := q.roomIn(best); {
	case room <= maybeRoom && q.isStarved() && q.PastGrace && q.HasMessage(noBlocks) && q.needsBlock():
		// EC2's own refusal outweighs our count, which is an upper bound.
		worst := slices.MaxFunc(pools, byRoom)
		if room == maybeRoom || q.roomIn(worst) > maybeRoom {
			q.failSpace(worst)
			return
		}
		fallthrough
	case room <= maybeRoom:
		q.passSpace(best, room)
	case !q.isStarved():
		topic := cni.SubnetAddresses
		if room == noFreeBlock {
			topic = cni.SubnetBlocks
		}
		q.Pass(topic, "%s has no room left, but no pod on this node needs more yet", best.ID)
	default:
		for _, pool := range pools {
			q.failSpace(pool)
		}
	}
}

func (q nodeCheck) passSpace(pool *cni.Pool, room room) {
	q.Pass(cni.SubnetAddresses, "%s has %s free", pool.ID, pool.Free)
	switch {
	case room == maybeRoom && pool.Map.Known:
		q.Unsure(cni.SubnetBlocks, "the ENIs that were read do not account for %s in use in %s",
			text.Count(pool.Map.Unattributed, "IP address"), pool.ID)
	case room == maybeRoom, !q.configKnown && !q.interfacesKnown:
		q.Unsure(cni.SubnetBlocks, "the ENIs of %s were not read", pool.ID)
	case q.needsBlock():
		q.Pass(cni.SubnetBlocks, "%s has %s free", pool.ID, pool.FreeBlocks)
	}
}

// checkSpaceByMessages does what can be done without the cloud.
func (q nodeCheck) checkSpaceByMessages(ids []string) {
	message, heard := q.Find(noSpace)
	if !heard || !q.IsHarmed() {
		q.Unsure(cni.SubnetAddresses, "the node's subnet was not read from AWS")
		if q.config.Prefixes || !q.configKnown {
			q.Unsure(cni.SubnetBlocks, "the node's subnet was not read from AWS")
		}
		return
	}
	id := subnetID.FindString(message.Text)
	if id == "" && len(ids) == 1 {
		id = ids[0]
	}
	var f *cni.Cause
	if message.Says(noBlocks) && (q.config.Prefixes || !q.configKnown) {
		f = q.Suspect(cni.SubnetBlocks, finding.SubnetFragmented, "by-message", q.SubnetSubject(id),
			"EC2 finds no free /28 block in the node's subnet. The subnet is fragmented or full.")
	} else {
		f = q.Suspect(cni.SubnetAddresses, finding.SubnetExhausted, "by-message", q.SubnetSubject(id),
			"EC2 reports that the node's subnet has too few free IP addresses.")
	}
	q.Cite(f, noSpace)
	f.Advise(
		finding.Read("To see what uses the IP addresses, save the subnets and ENIs and pass them with -f",
			"aws ec2 describe-subnets > subnets.json; "+aws.Provider.Commands.SaveInterfaces),
		cni.ProposeSubnet("Permanent fix: get the commands that add a pod subnet of /24 or larger", q.Node.Zone()))
}

func (q nodeCheck) failSpace(pool *cni.Pool) {
	if pool.Map.LeakedAddresses > 0 && q.failLeak(pool) {
		return
	}
	var f *cni.Cause
	if q.roomIn(pool) == tooFewAddresses {
		f = q.FailExhausted(pool)
		q.adviseExhausted(f, pool)
	} else {
		q.Pass(cni.SubnetAddresses, "%s has %s free", pool.ID, pool.Free)
		f = q.failFragmented(pool)
	}
	if q.interfacesKnown && q.inUse.Known {
		f.Add(finding.FromCloud, "%s", q.holding())
	}
	certain := q.interfacesKnown && (q.held == 0 || q.inUse.AtLeast(cni.Known(q.held))) && q.roomIn(pool) > maybeRoom
	if !certain && !q.HasMessage(noSpace) {
		f.Confidence = finding.Likely
	}
	q.Cite(f, noSpace)
}

// holding says what the node has, for example "ip-10-0-0-1 holds no prefix and has free slots".
func (q nodeCheck) holding() string {
	has := text.Count(q.held, "IP address")
	if q.config.Prefixes {
		has = text.Count(q.prefixes, "prefix")
	}
	if q.held > 0 {
		has += " for " + text.Count(q.inUse.Value, "pod")
	} else if q.config.Prefixes {
		has = "no prefix"
	}
	if len(q.sources()) > 0 && q.limit().Known {
		has += " and has free ENI slots"
	}
	return q.NodeName() + " holds " + has
}

func (q nodeCheck) failFragmented(pool *cni.Pool) *cni.Cause {
	verdict := fmt.Sprintf("none of its %s usable /28 blocks is completely free", pool.Blocks)
	switch {
	case pool.Blocks.Value == 0:
		verdict = "it is too small to have a usable /28 block"
	case q.roomIn(pool) <= maybeRoom:
		verdict = "EC2 finds no free /28 block there"
	}
	f := q.Fail(cni.SubnetBlocks, finding.SubnetFragmented, "no-block", q.SubnetSubject(pool.ID),
		"The subnet has no /28 block for a new prefix: %s IP addresses are free in %s, but %s.", pool.Free,
		pool.CIDRs[0], verdict)
	if q.settings.IsOn("ENABLE_PREFIX_DELEGATION") {
		f.Add(finding.FromState, "aws-node has ENABLE_PREFIX_DELEGATION=true")
	}
	if pool.Map.Known && pool.Blocks.Value > 0 {
		f.Advise(finding.Plan("See which nodes to replace to free a /28 block",
			text.Command("podberth defrag --subnet %s", pool.ID)))
	}
	f.Advise(cni.ProposeSubnet("Permanent fix: get the commands that add a pod subnet of /24 or larger", pool.Zone))
	return f
}

func (q nodeCheck) adviseExhausted(f *cni.Cause, pool *cni.Pool) {
	if q.needsBlock() {
		f.Add(finding.FromState, "with prefix delegation, a node takes 16 IP addresses at a time")
	}
	if spare := q.unusedSubnetIn(pool); spare != nil {
		f.Advise(finding.Plan(fmt.Sprintf(
			"Check whether the CNI could use %s, which is in the same zone and has %d free IP addresses", spare.ID,
			spare.Available),
			text.Command("podberth capacity --add-subnet %s --zone %s", spare.ID, spare.Zone)))
	}
	if !q.config.Prefixes && q.configKnown && !q.config.HasIPTargets() && q.warmIn(pool) > 0 {
		f.Advise(setEnv("Make nodes release their unused (warm) IP addresses", leanTargets))
	} else if pool.Map.Known {
		f.Advise(finding.Read("See what uses the IP addresses", text.Command("podberth map %s", pool.ID)))
	}
	f.Advise(cni.ProposeSubnet("Permanent fix: get the commands that add a pod subnet", pool.Zone))
}

// unusedSubnetIn returns a private subnet beside a pool that has much room and that the node does not use, or nil.
func (q nodeCheck) unusedSubnetIn(pool *cni.Pool) *snapshot.Subnet {
	for _, subnet := range q.Snapshot.Cloud.Subnets {
		if subnet.Zone == pool.Zone && subnet.VPC == q.home.VPC && subnet != q.home && !subnet.Public && !q.isExcluded(subnet) &&
			subnet.Available > pool.Size.Value && !slices.Contains(q.newSubnets, subnet.ID) {
			return subnet
		}
	}
	return nil
}

// warmIn returns how many addresses beyond a small reserve the nodes of a subnet hold with no pod.
func (a *allocator) warmIn(pool *cni.Pool) int {
	if a.warm == nil {
		a.warm = map[string]int{}
		for _, node := range a.snapshot.Nodes {
			n := a.state(node)
			for _, id := range n.podSubnets() {
				a.warm[id] += max(0, n.held-n.inUse.Value-leanWarmIP)
			}
		}
	}
	return a.warm[pool.ID]
}

// failLeak reports a full subnet's leaked interfaces, and whether they hold so much that they are the whole story.
func (q nodeCheck) failLeak(pool *cni.Pool) bool {
	leaked := pool.Map.Leaked
	f := q.Fail(cni.Leaks, finding.IPLeak, "detached-enis", q.SubnetSubject(pool.ID),
		"The CNI has leaked ENIs: %s %s %d of the %s IP addresses in %s, and %s %s free.",
		text.Count(len(leaked), "detached ENI"), text.Agree(len(leaked), "holds", "hold"), pool.Map.LeakedAddresses,
		pool.Size, pool.CIDRs[0],
		pool.Free, text.Agree(pool.Free.Value, "is", "are"))
	ids := cloud.Convert(leaked, func(e *snapshot.Interface) string { return e.ID })
	f.Add(finding.FromCloud, "%s: attached to no instance; the description and tag show that the CNI created them",
		text.List(ids, 2))
	if q.settings.IsOn("DISABLE_LEAKED_ENI_CLEANUP") {
		f.Add(finding.FromState, "aws-node has DISABLE_LEAKED_ENI_CLEANUP=true")
	}
	advice := "Delete the leaked ENIs. EC2 refuses to delete one that has been attached again"
	if i := slices.IndexFunc(leaked, func(e *snapshot.Interface) bool {
		return e.Tags[clusterTag] != ""
	}); i >= 0 && aws.ClusterName(q.Snapshot) == "" {
		f.Confidence = finding.Likely
		f.Add(finding.FromCloud, "%s is tagged for cluster %s, and this cluster's name is not known", leaked[i].ID, leaked[i].Tags[clusterTag])
		advice = "If that is this cluster's name, delete the leaked ENIs. If not, ask that cluster's owners"
	}
	f.Advise(
		finding.Cloud(advice, aws.Provider.Prefixes.DeleteInterfaces(q.Snapshot, ids), finding.Nothing),
		finding.Read("See what else uses the IP addresses", text.Command("podberth map %s", pool.ID)))
	return pool.Map.LeakedAddresses*2 >= pool.Size.Value
}
