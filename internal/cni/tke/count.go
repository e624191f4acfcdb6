package tke

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cloud/tencent"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

type allocator struct {
	snapshot *snapshot.Snapshot
	served   []*snapshot.Node
	agents   *cni.Agents
	subnets  *cni.Subnets
	// demand is how many pods request each address resource.
	demand map[corev1.ResourceName]int
	// podSubnets are the subnets that ipamd may use; they count only when podSubnetsKnown.
	podSubnets      []string
	podSubnetsKnown bool
	retained        map[string][]*snapshot.AddressClaim
	oneOfEachType   []*snapshot.Node
}

// interfaceSizes are the pod addresses that one of Tencent's interfaces carries, largest first. TKE reports only
// their product with the number of interfaces, such as 3×9, 5×19 or 7×39.
var interfaceSizes = []int{39, 29, 19, 9, 5}

// resource returns the address resource that matters on a node: of those it offers, the one most in demand.
func (a *allocator) resource(node *snapshot.Node) corev1.ResourceName {
	names := resourcesOf(node)
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(a.demand))
	}
	if len(names) == 0 {
		return keyPrefix + "eni-ip"
	}
	return slices.MaxFunc(names, func(x, y corev1.ResourceName) int {
		return cmp.Or(a.demand[x]-a.demand[y], int(node.Capacity[x]-node.Capacity[y]))
	})
}

func isExclusive(name corev1.ResourceName) bool { return !strings.HasSuffix(string(name), "eni-ip") }

// zoneSubnets returns the pod subnets of a node's zone, and whether those are all of them.
func (a *allocator) zoneSubnets(node *snapshot.Node) (ids []string, complete bool) {
	s := a.snapshot
	home := a.subnets.Home(node)
	if home == nil {
		return nil, false
	}
	if !a.podSubnetsKnown {
		for _, eni := range s.InterfacesOf(node) {
			if eni.DeviceIndex > 0 && !slices.Contains(ids, eni.Subnet) {
				ids = append(ids, eni.Subnet)
			}
		}
		return ids, false
	}
	complete = true
	for _, id := range a.podSubnets {
		switch subnet := s.Subnet(id); {
		case subnet == nil:
			complete = false
		case subnet.Zone == home.Zone:
			ids = append(ids, id)
		}
	}
	slices.SortStableFunc(ids, func(x, y string) int { return s.Subnet(y).Available - s.Subnet(x).Available })
	return ids, complete
}

// ceiling returns the most that a node can hold of a resource.
func (a *allocator) ceiling(node *snapshot.Node, name corev1.ResourceName) cni.Number {
	if capacity := node.Capacity[name]; capacity > 0 {
		return cni.Known(int(capacity))
	}
	for _, shape := range a.snapshot.Cloud.InstanceTypes {
		if shape.Name == node.InstanceType() && (shape.Zone == "" || shape.Zone == node.Zone()) && podLimit(shape, name) > 0 {
			return cni.Known(podLimit(shape, name))
		}
	}
	return cni.Number{}
}

func podLimit(shape *snapshot.InstanceType, name corev1.ResourceName) int {
	if isExclusive(name) {
		return shape.ExclusiveENIPods
	}
	return shape.SharedENIPods
}

func (a *allocator) Count(node *snapshot.Node) cni.Count {
	name := a.resource(node)
	pools, complete := a.zoneSubnets(node)
	count := cni.Count{
		Mode: "shared interfaces", Limit: a.ceiling(node, name), LimitedBy: cni.LimitENISlots,
		InUse: cni.Requested(a.snapshot, node, name), Held: cni.Known(int(node.Allocatable[name])),
		Growth: cni.Growth{Pools: pools, PoolsUnknown: !complete, Step: 1, InCloudSubnets: true},
	}
	// A new node takes its warm addresses, and one more for the interface that carries them.
	count.Warm = cni.KeepWarm(a.warmTarget())
	footprint := a.warmTarget() + 1
	if isExclusive(name) {
		count.Mode, count.Warm, footprint = "exclusive interfaces", cni.KeepWarm(1), 1
	} else {
		count.ENIs = a.interfaces(node, count)
	}
	if len(pools) > 0 {
		count.NewNode = cni.Footprint{Pool: pools[0], Addresses: footprint}
	}
	return count
}

// warmTarget returns how many addresses a new node keeps ready in shared mode.
func (a *allocator) warmTarget() int {
	if pods := a.snapshot.PodsOfRole(IPAMD); len(pods) > 0 {
		if warm, err := strconv.ParseUint(pods[0].Component.Settings["--ip-min-warm-target"], 10, 16); err == nil {
			return int(warm)
		}
	}
	return defaultWarm
}

// interfaces splits a node's ceiling into interfaces. It returns nil for a ceiling that none of Tencent's sizes explains.
func (a *allocator) interfaces(node *snapshot.Node, count cni.Count) *cni.ENIs {
	size := slices.IndexFunc(interfaceSizes, func(each int) bool { return count.Limit.Value%each == 0 })
	if !count.Limit.Known || size < 0 {
		return nil
	}
	slots := interfaceSizes[size]
	interfaces := &cni.ENIs{Most: count.Limit.Value / slots, Slots: slots, Subnets: count.Pools}
	bound := 0
	for _, attached := range a.snapshot.InterfacesOf(node) {
		if len(attached.Secondaries) > slots {
			return nil
		}
		if len(attached.Secondaries) > 0 {
			interfaces.Attach(attached.Subnet, len(attached.Secondaries))
			bound += len(attached.Secondaries)
		}
	}
	if bound != count.Held.Value { // They were not read, or not when the node was.
		interfaces.Assume(count.Held.Value)
	}
	return interfaces
}

func (a *allocator) Pools() []*cni.Pool {
	ids := slices.Clone(a.podSubnets)
	for _, node := range a.snapshot.Nodes {
		inZone, _ := a.zoneSubnets(node)
		ids = append(ids, inZone...)
	}
	var pools []*cni.Pool
	for _, shared := range a.subnets.Pools(ids) {
		pools = append(pools, a.pool(shared.ID))
	}
	return pools
}

// pool returns a subnet less the addresses that are kept for fixed-IP pods, which the VPC counts as free.
func (a *allocator) pool(id string) *cni.Pool {
	shared := a.subnets.Pool(id)
	if shared == nil {
		return nil
	}
	pool := *shared
	pool.Free.Value = max(0, pool.Free.Value-len(a.retainedIn(shared)))
	return &pool
}

// retainedIn returns a subnet's addresses that the cluster keeps for pods and that are on no interface.
func (a *allocator) retainedIn(pool *cni.Pool) []*snapshot.AddressClaim {
	s := a.snapshot
	if claims, found := a.retained[pool.ID]; found || len(s.AddressClaims) == 0 || !pool.Map.Known {
		return claims
	}
	bound := map[netip.Addr]bool{}
	for _, eni := range s.InterfacesIn(pool.ID) {
		for _, address := range append(slices.Clone(eni.Secondaries), eni.Primary) {
			bound[address] = true
		}
	}
	var claims []*snapshot.AddressClaim
	for _, claim := range s.AddressClaims {
		if pool.CIDRs[0].Contains(claim.Address) && !bound[claim.Address] {
			claims = append(claims, claim)
		}
	}
	if a.retained == nil {
		a.retained = map[string][]*snapshot.AddressClaim{}
	}
	a.retained[pool.ID] = claims
	return claims
}

func (a *allocator) Gaps() []snapshot.Gap {
	s := a.snapshot
	var gaps []snapshot.Gap
	unseen := slices.ContainsFunc(a.served, func(node *snapshot.Node) bool { return a.subnets.Home(node) == nil })
	if unseen || len(s.Cloud.Subnets) == 0 {
		summary := "No Tencent subnets were read, so their free IP addresses are not known."
		if len(s.Cloud.Subnets) > 0 {
			summary = "The Tencent data does not include every node. " +
				"It may be out of date, or come from another account, region or VPC."
		}
		gaps = append(gaps, snapshot.Gap{
			Kind: snapshot.KindSubnet, Summary: summary,
			Remedy:  "Run with the cluster's Tencent credentials, or run this and pass the file with -f:",
			Command: tencent.Provider.Commands.SaveSubnets, MayHideCause: true,
		})
	}
	if !a.podSubnetsKnown {
		gaps = append(gaps, snapshot.Gap{
			Kind: snapshot.KindPodSubnets, Summary: "The cluster's list of pod subnets was not read.",
			Remedy:  "Run this and pass the file with -f:",
			Command: "tccli tke DescribeIPAMD --ClusterId " + a.clusterID() + " > ipamd.json", MayHideCause: true,
		})
	}
	return gaps
}
