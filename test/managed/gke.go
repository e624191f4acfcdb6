package managed

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cloud/gcp"
	"github.com/podberth/podberth/test/fakecloud"
)

// GKE is a cluster in a Shared VPC, whose project also has another cluster with the same pool and ranges.
type GKE struct {
	// Nodes alternate between two zones.
	Nodes, MaxPods int
	// PodBits and SubnetBits are the sizes of the pod range and of the nodes' subnet.
	PodBits, SubnetBits int
	// Upgrade is the pool's upgradeSettings, and Pools are further pools.
	Upgrade, Pools string
	// TakenByOthers are addresses of the pod range that another cluster has.
	TakenByOthers int
	// HasSpareRange gives the cluster an additional pod range.
	HasSpareRange bool
}

// Cluster returns the cluster.
func (g GKE) Cluster() (c Cluster) {
	maxPods, podBits, subnetBits := cmp.Or(g.MaxPods, 110), cmp.Or(g.PodBits, 14), cmp.Or(g.SubnetBits, 22)
	bits := gcp.NodeBits(maxPods)
	for i := range g.Nodes {
		name, zone := fmt.Sprint("gke-prod-work-1a2b-", i), "europe-west1-"+string('b'+rune(i%2))
		own := blocks.Offset(netip.MustParseAddr("10.4.0.0"), i<<(32-bits))
		c.add(node{
			name: name, zone: zone,
			labels:  "cloud.google.com/gke-nodepool: work, node.kubernetes.io/instance-type: e2-standard-2",
			spec:    fmt.Sprintf(`providerID: "gce://shop/%s/%s", podCIDR: %s/%d`, zone, name, own, bits),
			address: fmt.Sprint("10.0.0.", 2+i), podAddress: own.Next().Next().String(), maxPods: maxPods,
		})
	}
	const subnetPath = "projects/host/regions/europe-west1/subnetworks/nodes"
	spare := map[bool]string{true: "spare"}[g.HasSpareRange]
	cluster := func(name string) string {
		return asJSON(`{name: %s, location: europe-west1, clusterIpv4Cidr: 10.4.0.0/%d,
  servicesIpv4Cidr: 34.118.224.0/20,
 selfLink: "https://container.googleapis.com/v1/projects/shop/locations/europe-west1/clusters/%[1]s",
 networkConfig: {network: projects/host/global/networks/shared, subnetwork: %[3]s},
 ipAllocationPolicy: {clusterSecondaryRangeName: pods, additionalPodRangesConfig: {podRangeNames: [%s]}},
 nodePools: [{name: work, maxPodsConstraint: {maxPodsPerNode: "%d"}, upgradeSettings: {%s},
 networkConfig: {podRange: pods, podIpv4CidrBlock: 10.4.0.0/%[2]d},
	instanceGroupUrls: ["zones/z/gke-%[1]s-work-1a2b-grp"]}, %[7]s]}`,
			name, podBits, subnetPath, spare, maxPods, cmp.Or(g.Upgrade, "maxSurge: 1"), g.Pools)
	}
	const link = "https://www.googleapis.com/compute/v1/"
	subnet := asJSON(`{kind: "compute#subnetwork", name: nodes, selfLink: "%s%s", ipCidrRange: 10.0.0.0/%d,
 network: "%[1]sprojects/host/global/networks/shared",
 secondaryIpRanges: [{rangeName: pods, ipCidrRange: 10.4.0.0/%[4]d}, {rangeName: spare, ipCidrRange: 100.64.0.0/20}],
 utilizationDetails: {ipv4Utilizations: [{totalFreeIp: "%d"}, {rangeName: pods, totalFreeIp: "%d"}]}}`,
		link, subnetPath, subnetBits, podBits, 1<<(32-subnetBits)-4-g.Nodes,
		1<<(32-podBits)-g.Nodes<<(32-bits)-g.TakenByOthers)
	other := func(network, cidr string) string {
		return asJSON(`{kind: "compute#subnetwork", name: %s,
 selfLink: "%sprojects/host/regions/us-east1/subnetworks/%[1]s",
 network: "%[2]sprojects/host/global/networks/%[1]s", ipCidrRange: %[3]s}`, network, link, cidr)
	}
	clusters, subnets := []string{cluster("test"), cluster("prod")},
		[]string{other("default", "10.0.0.0/20"), subnet, other("shared", "100.64.16.0/20")}
	c.Files = map[string]string{"gke.json": list(clusters...), "subnets.json": list(subnets...)}
	c.Replies = fakecloud.Replies{
		"/projects/shop/locations/-/clusters": clusters, "/projects/host/aggregated/subnetworks": subnets,
		subnetPath: {subnet},
	}
	return c
}
