package cloud

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podberth/podberth/internal/snapshot"
)

// maxMessage bounds a cloud's own words in a gap.
const maxMessage = 200

var nouns = map[snapshot.Kind]string{
	snapshot.KindSubnet:       "subnets",
	snapshot.KindInterface:    "network interfaces",
	snapshot.KindReservation:  "subnet CIDR reservations",
	snapshot.KindInstanceType: "instance types",
	snapshot.KindRouteTable:   "route tables",
	snapshot.KindVPC:          "VPC CIDRs",
	snapshot.KindNodePools:    "node pools",
	snapshot.KindPodSubnets:   "cluster's pod subnets",
}

func mayHideCause(kind snapshot.Kind) bool {
	return !slices.Contains([]snapshot.Kind{
		snapshot.KindInstanceType, snapshot.KindRouteTable, snapshot.KindVPC, snapshot.KindNodePools,
	}, kind)
}

// Evidence is one reading of a cloud account.
type Evidence struct {
	Cloud    snapshot.Cloud
	Coverage snapshot.Coverage
	Gaps     []snapshot.Gap
}

// AddTo puts the evidence in a snapshot, which must be sealed afterwards. The evidence stays fit to use again.
func (e *Evidence) AddTo(snap *snapshot.Snapshot) {
	if e.Cloud.Provider != "" {
		(&Reply{Cloud: e.Cloud}).AddTo(&snap.Cloud)
	}
	snap.Coverage = append(snap.Coverage, e.Coverage...)
	snap.Gaps = append(snap.Gaps, e.Gaps...)
}

// CoverPodSubnets records the managed cluster's pod subnets as known, if the cloud named any.
func (e *Evidence) CoverPodSubnets() {
	if e.Cloud.Cluster != nil && len(e.Cloud.Cluster.PodSubnets) > 0 {
		e.Coverage = append(e.Coverage, snapshot.Listing{Kind: snapshot.KindPodSubnets})
	}
}

// VPCsOf returns the VPCs in which the machines have interfaces.
func VPCsOf(machines []*snapshot.Node, interfaces []*snapshot.Interface) []string {
	instances, vpcs := sets.New(Convert(machines, (*snapshot.Node).InstanceID)...), sets.New[string]()
	for _, eni := range interfaces {
		if instances.Has(eni.Instance) {
			vpcs.Insert(eni.VPC)
		}
	}
	return sets.List(vpcs)
}

// Candidates narrows managed clusters to the one that the kubeconfig context or a node's labels name, if there is one.
func Candidates(snap *snapshot.Snapshot, clusters []Cluster) []Cluster {
	slices.SortStableFunc(clusters, func(a, b Cluster) int { return strings.Compare(a.ID, b.ID) })
	clusters = slices.CompactFunc(clusters, func(a, b Cluster) bool { return a.ID == b.ID })
	for _, cluster := range clusters {
		named := strings.Contains(snap.Source.Context, cluster.ID)
		for _, node := range snap.Nodes {
			for _, value := range node.Labels {
				named = named || value == cluster.ID
			}
		}
		if named && cluster.ID != "" {
			return []Cluster{cluster}
		}
	}
	return clusters
}

// keepOwn drops what saved replies show of other VPCs. It reports false if they are wholly of another account or VPC.
func (e *Evidence) keepOwn(snap *snapshot.Snapshot, machines []*snapshot.Node) bool {
	if vpcs := VPCsOf(machines, e.Cloud.Interfaces); len(vpcs) > 0 {
		e.keepVPCs(vpcs)
		return true
	}
	var addresses []netip.Addr
	for _, node := range machines {
		addresses = append(addresses, node.InternalIPs...)
	}
	if !slices.ContainsFunc(addresses, netip.Addr.Is4) || len(e.Cloud.Subnets) == 0 {
		return true // Nothing to judge by.
	}
	var vpcs []string
	for _, subnet := range e.Cloud.Subnets {
		home := slices.ContainsFunc(addresses, subnet.CIDR.Contains)
		if home && e.Coverage.CoversSubnet(snapshot.KindInterface, subnet.ID) {
			return e.doubtInterfaces(subnet) // The list should have had that node's own interface.
		}
		if home || e.servesPods(snap, subnet) {
			vpcs = append(vpcs, subnet.VPC)
		}
	}
	if len(vpcs) == 0 {
		return e.disown("its subnets contain no IP address of a node or pod")
	}
	e.keepVPCs(vpcs)
	return true
}

func (e *Evidence) servesPods(snap *snapshot.Snapshot, subnet *snapshot.Subnet) bool {
	return e.Cloud.Cluster != nil && slices.Contains(e.Cloud.Cluster.PodSubnets, subnet.ID) ||
		slices.ContainsFunc(e.Cloud.NodePools,
			func(pool *snapshot.NodePool) bool { return pool.PodSubnet == subnet.ID }) ||
		slices.ContainsFunc(snap.ENIConfigs, func(c *snapshot.ENIConfig) bool { return c.Subnet == subnet.ID }) ||
		slices.ContainsFunc(snap.Pods, func(p *snapshot.Pod) bool { return slices.ContainsFunc(p.IPs, subnet.CIDR.Contains) })
}

// doubtInterfaces tells a filtered list, such as the detached interfaces only, from another account's with the same ranges.
func (e *Evidence) doubtInterfaces(home *snapshot.Subnet) bool {
	if slices.ContainsFunc(e.Cloud.Interfaces, func(eni *snapshot.Interface) bool { return eni.Instance != "" }) {
		return e.disown("it lists no network interface of any node")
	}
	e.Coverage = slices.DeleteFunc(e.Coverage, func(l snapshot.Listing) bool { return l.Kind == snapshot.KindInterface })
	e.Gaps = append(e.Gaps, snapshot.Gap{
		Kind: snapshot.KindInterface, MayHideCause: true,
		Remedy: "Save all the network interfaces of the VPC, with no other filter.",
		Summary: fmt.Sprintf("The saved list of network interfaces is incomplete: it has none for the nodes in %s",
			home.ID),
	})
	return true
}

func (e *Evidence) disown(reason string) bool {
	*e = Evidence{Gaps: append(e.Gaps, snapshot.Gap{
		Kind: snapshot.KindCloud, MayHideCause: true,
		Summary: "The saved cloud output was ignored, because it is not from this cluster: " + reason,
		Remedy:  "Save it again from the account, region and VPC that the nodes run in.",
	})}
	return false
}

func (e *Evidence) keepVPCs(vpcs []string) {
	other := func(vpc string) bool { return vpc != "" && !slices.Contains(vpcs, "") && !slices.Contains(vpcs, vpc) }
	cloud := &e.Cloud
	hadSubnets := len(cloud.Subnets) > 0
	cloud.VPCs = slices.DeleteFunc(cloud.VPCs, func(v *snapshot.VPC) bool { return other(v.ID) })
	cloud.Subnets = slices.DeleteFunc(cloud.Subnets, func(v *snapshot.Subnet) bool { return other(v.VPC) })
	cloud.Interfaces = slices.DeleteFunc(cloud.Interfaces, func(v *snapshot.Interface) bool { return other(v.VPC) })
	cloud.RouteTables = slices.DeleteFunc(cloud.RouteTables, func(v *snapshot.RouteTable) bool { return other(v.VPC) })
	// A list with nothing of this VPC was filtered for another, and proves no absence here.
	e.Coverage = slices.DeleteFunc(e.Coverage, func(l snapshot.Listing) bool {
		return l.Kind == snapshot.KindSubnet && len(cloud.Subnets) == 0 || l.Kind == snapshot.KindRouteTable && len(cloud.RouteTables) == 0
	})
	if hadSubnets && len(cloud.Subnets) == 0 {
		e.Gaps = append(e.Gaps, snapshot.Gap{
			Kind: snapshot.KindSubnet, MayHideCause: true,
			Summary: "The saved subnets were ignored, because they belong to another VPC",
			Remedy:  "Save the subnets of " + vpcs[0] + ".",
		})
	}
}
