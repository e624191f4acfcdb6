package cilium

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cloud/gcp"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

type allocator struct {
	snapshot *snapshot.Snapshot
	served   []*snapshot.Node
	agents   *cni.Agents
	config   snapshot.Settings
	mode     mode
	// isModeGuessed means that nothing shows the mode, so that Cilium's default stands in.
	isModeGuessed bool
	records       map[string]*snapshot.NodeIPAM
	// clusters are the ranges from which nodes get theirs: one, or one per pool in multi-pool mode.
	clusters []*hostlocal.Cluster
	subnets  *cni.Subnets
}

func (a *allocator) countClusters() {
	s := a.snapshot
	var taken []netip.Prefix
	for _, record := range a.records {
		taken = append(taken, record.PodCIDRs...)
	}
	listed := s.Coverage.Covers(KindCiliumNode, "")
	switch a.mode {
	case kubernetes:
		a.clusters = append(a.clusters, hostlocal.KubernetesCluster(s))
	case clusterPool:
		cidrs := cni.ParseRanges(a.config["cluster-pool-ipv4-cidr"])
		if len(cidrs) == 0 {
			cidrs = s.PodRanges
		}
		bits, _ := strconv.Atoi(a.config["cluster-pool-ipv4-mask-size"]) // 0 lets the nodes tell.
		cluster := hostlocal.NewCluster("cluster-pool", cidrs, bits, taken, listed)
		cluster.LookUp = a.kubectl() + " get configmap cilium-config -o jsonpath='{.data.cluster-pool-ipv4-cidr}'"
		cluster.Widen = finding.Cluster(
			"Append a CIDR to cluster-pool-ipv4-cidr in the ConfigMap and in your Helm values. Never change the "+
				"existing CIDRs. This also restarts the operator",
			a.kubectl()+" edit configmap cilium-config && "+a.kubectl()+" rollout restart deployment/cilium-operator",
			finding.Nothing)
		a.clusters = append(a.clusters, cluster)
	case multiPool:
		for _, pool := range s.IPPools {
			if pool.Kind == KindCiliumPodIPPool {
				cluster := hostlocal.NewCluster(pool.Name, pool.CIDRs, pool.BlockBits, taken, listed)
				cluster.Pool.Kind = cni.IPPool
				a.clusters = append(a.clusters, cluster)
			}
		}
	}
}

func (a *allocator) rangeOf(node *snapshot.Node) hostlocal.Range {
	r := hostlocal.Range{InUse: cni.AddressesInUse(a.snapshot, node), InMemory: true, Assumed: node.PodCIDRUnknown}
	if record := a.records[node.Name]; a.mode == kubernetes {
		r.CIDRs = node.PodCIDRs
	} else if record != nil {
		r.CIDRs = record.PodCIDRs
	}
	r.Reserved = a.ownAddresses() + rangeEnds*max(1, len(cni.IPv4(r.CIDRs)))
	// GKE's Dataplane V2 leaves addresses to host-local, whose leases are files on the node.
	if a.mode == kubernetes && node.Labels[gcp.PoolLabel] != "" && a.isDataplaneV2(node) {
		r.InMemory, r.Reserved = false, hostlocal.Reserved
	}
	return r
}

func (a *allocator) isDataplaneV2(node *snapshot.Node) bool {
	pod, daemonSet := a.agents.Pod(node), a.agents.DaemonSet(node)
	return pod != nil && strings.HasPrefix(pod.Name, "anetd") || daemonSet != nil && daemonSet.Name == "anetd"
}

func (a *allocator) ownAddresses() int {
	if a.config["enable-endpoint-health-checking"] == "false" {
		return ownAddresses - 1
	}
	return ownAddresses
}

// clustersOf returns the pools that a node asks for in multi-pool mode.
func (a *allocator) clustersOf(record *snapshot.NodeIPAM) []*hostlocal.Cluster {
	return slices.DeleteFunc(slices.Clone(a.clusters), func(c *hostlocal.Cluster) bool {
		return !slices.Contains(record.Pools, c.Pool.ID) && (len(record.Pools) > 0 || c.Pool.ID != defaultPool)
	})
}

// subnetsOf returns the subnets that a node draws from in ENI mode, as far as the evidence shows.
func (a *allocator) subnetsOf(node *snapshot.Node) []string {
	ids := cni.AppendSubnetsInUse(nil, a.snapshot, node)
	if home := a.subnets.Home(node); len(ids) == 0 && home != nil {
		ids = append(ids, home.ID)
	}
	return ids
}

func (a *allocator) Count(node *snapshot.Node) cni.Count {
	record, r := a.records[node.Name], a.rangeOf(node)
	switch {
	case a.mode == kubernetes, a.mode == clusterPool && record != nil:
		return r.Count(a.clusters[0].For(node))
	case record == nil:
		return cni.Count{Mode: string(a.mode), InUse: r.InUse, Growth: cni.Growth{PoolsUnknown: true}}
	case a.mode == multiPool:
		return a.countPools(node, record, r)
	case a.mode == awsENI:
		return a.countInterfaces(node, record, r.InUse)
	}
	return a.countGiven(record, r.InUse)
}

// countPools counts a node in multi-pool mode. A pod never moves on to another pool, so the room is that of the pool
// which serves pods that name none.
func (a *allocator) countPools(node *snapshot.Node, record *snapshot.NodeIPAM, r hostlocal.Range) cni.Count {
	count := cni.Count{
		Mode: string(a.mode), InUse: r.InUse, Limit: cni.Number{Value: node.MaxPods(), Known: node.MaxPods() > 0}, LimitedBy: cni.LimitMaxPods,
		Growth: cni.Growth{AgentAddresses: a.ownAddresses(), LostPerBlock: rangeEnds, PoolsUnknown: true},
	}
	name := defaultPool
	if len(record.Pools) == 1 {
		name, count.Held = record.Pools[0], cni.Known(r.Limit())
	}
	clusters := a.clustersOf(record)
	i := slices.IndexFunc(clusters, func(c *hostlocal.Cluster) bool { return c.Pool.ID == name })
	if i < 0 {
		count.Gap = snapshot.Gap{
			Kind:    KindCiliumPodIPPool,
			Summary: "Cilium's default IP pool was not found, so its free IP addresses are not known.",
			Remedy:  "If it was not read, run this and pass the file with -f:",
			Command: "kubectl get ciliumpodippools -o yaml > pools.yaml",
		}
		return count
	}
	pool := clusters[i].Pool
	isOutside := func(address netip.Addr) bool {
		return address.Is4() && !slices.ContainsFunc(pool.CIDRs, func(cidr netip.Prefix) bool { return cidr.Contains(address) })
	}
	r.CIDRs = slices.DeleteFunc(cni.IPv4(r.CIDRs), func(cidr netip.Prefix) bool { return isOutside(cidr.Addr()) })
	r.Reserved = count.AgentAddresses + rangeEnds*len(r.CIDRs)
	count.Held = cni.Known(r.Limit())
	for _, pod := range a.snapshot.PodsOn(node.Name) {
		if pod.HoldsAddress() && slices.ContainsFunc(pod.IPs, isOutside) {
			count.Held.Value++
		}
	}
	count.Pools, count.PoolsUnknown, count.Step, count.NewNode = []string{name}, false, pool.BlockSize, cni.Footprint{Pool: name, Blocks: 1}
	return count
}

// countGiven counts a node whose addresses come from a cloud or an operator that podberth does not read.
func (a *allocator) countGiven(record *snapshot.NodeIPAM, inUse cni.Number) cni.Count {
	count := cni.Count{
		Mode: string(a.mode), InUse: inUse, Held: cni.Known(max(0, record.Held-a.ownAddresses())),
		Growth: cni.Growth{PoolsUnknown: true},
		Gap: snapshot.Gap{
			Kind: snapshot.KindSubnet, Summary: "podberth does not read where Cilium gets IP addresses in " +
				string(a.mode) + " mode, so it can count only those that nodes already have.",
			Remedy: "Check the subnets with the cloud's own tools.",
		},
	}
	if record.Max > 0 {
		count.Limit, count.LimitedBy = cni.Known(max(0, record.Max-a.ownAddresses())), cni.LimitENISlots
	}
	return count
}

// countInterfaces counts a node in ENI mode. Unlike the VPC CNI, Cilium falls back from prefixes to single addresses.
func (a *allocator) countInterfaces(node *snapshot.Node, record *snapshot.NodeIPAM, inUse cni.Number) cni.Count {
	own := a.ownAddresses()
	count := cni.Count{
		Mode: string(a.mode), InUse: inUse, Held: cni.Known(max(0, record.Held-own)), LimitedBy: cni.LimitENISlots,
		Growth: cni.Growth{
			Pools: a.subnetsOf(node), Step: 1, InCloudSubnets: true, AgentAddresses: own,
			Warm: cni.KeepWarm(preAllocate),
		},
	}
	if shape, known := eni.Shape(a.snapshot, node.InstanceType()); known && eni.Slots(shape) > 0 {
		shape.Interfaces = max(1, shape.Interfaces-record.FirstInterface)
		limit := eni.Config{Prefixes: a.config.IsOn("aws-enable-prefix-delegation")}.AddressLimit(shape)
		count.Limit = cni.Known(max(0, limit-own))
		count.ENIs = &cni.ENIs{
			Most: shape.Interfaces, Slots: limit / shape.Interfaces, IncludesPrimary: record.FirstInterface == 0,
			Subnets: count.Pools,
		}
		for _, attached := range a.snapshot.InterfacesOf(node) {
			if attached.DeviceIndex >= record.FirstInterface {
				count.ENIs.Attach(attached.Subnet, len(attached.Secondaries)+eni.PrefixSize*len(attached.Prefixes))
			}
		}
		if count.ENIs.Attached == 0 {
			count.ENIs.Assume(max(1, record.Held))
		}
	}
	if record.Max > 0 && (!count.Limit.Known || record.Max-own < count.Limit.Value) {
		count.Limit = cni.Known(max(0, record.Max-own))
	}
	if count.PoolsUnknown = len(a.subnets.Pools(count.Pools)) == 0; !count.PoolsUnknown {
		count.NewNode = cni.Footprint{Pool: count.Pools[0], Addresses: 1 + own + preAllocate}
	}
	if !count.PoolsUnknown && a.hasOtherSubnet(count.Pools) {
		count.PoolsUnknown = true
		count.Gap = snapshot.Gap{
			Kind: KindCiliumNode,
			Summary: "Cilium may create an ENI in another subnet of the zone, and podberth does not read its " +
				"subnet filter.",
			Remedy:  "The lower number of each range counts only the subnets in use. This command shows the filter:",
			Command: "kubectl get ciliumnodes -o jsonpath='{.items[*].spec.eni}'",
		}
	}
	return count
}

// hasOtherSubnet reports a further subnet with free addresses in the VPC and zone of some subnets.
func (a *allocator) hasOtherSubnet(ids []string) bool {
	used := a.subnets.Pools(ids)[0].Map.Subnet
	return slices.ContainsFunc(a.snapshot.Cloud.Subnets, func(subnet *snapshot.Subnet) bool {
		return subnet.VPC == used.VPC && subnet.Zone == used.Zone && subnet.Available > 0 && !slices.Contains(ids, subnet.ID)
	})
}

func (a *allocator) Pools() []*cni.Pool {
	var ids []string
	for _, node := range a.served {
		if a.mode == awsENI {
			ids = append(ids, a.subnetsOf(node)...)
		}
	}
	pools := a.subnets.Pools(ids)
	for _, cluster := range a.clusters {
		pools = append(pools, cluster.Pools()...)
	}
	return pools
}

func (a *allocator) Gaps() []snapshot.Gap {
	s := a.snapshot
	switch {
	case len(s.Nodes)+len(s.Pods)+len(s.Events) == 0:
		return nil
	case a.mode != kubernetes && len(a.records) == 0 && !s.Coverage.Touches(KindCiliumNode):
		return []snapshot.Gap{{
			Kind:    KindCiliumNode,
			Summary: "The CiliumNodes were not read, so the nodes' pod CIDRs and IP addresses are not known.",
			Remedy:  "Run these commands and pass the files with -f:",
			Command: "kubectl get ciliumnodes -o yaml > cilium.yaml; " + a.kubectl() +
				" get configmap cilium-config -o yaml > cilium-config.yaml",
			MayHideCause: true,
		}}
	case a.mode == clusterPool, a.mode == kubernetes:
		return a.clusters[0].Gaps()
	case a.mode == awsENI && len(s.Cloud.Subnets) == 0:
		return []snapshot.Gap{{
			Kind: snapshot.KindSubnet, Summary: "No AWS subnets were read, so their free IP addresses are not known.",
			Remedy:       "Run with the cluster's AWS credentials, or run this and pass the file with -f:",
			MayHideCause: true,
			Command:      aws.Provider.Commands.SaveSubnets,
		}}
	}
	return nil
}
