package gcp

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
	"k8s.io/utils/ptr"
)

// decode reads one cluster or one subnetwork, which gcloud prints as the APIs send them.
func decode(document cloud.Document) (*cloud.Reply, error) {
	reply := &cloud.Reply{Cloud: snapshot.Cloud{Provider: Name}}
	switch {
	case document.HasRows("nodePools") && (document.Has("selfLink") || document.Has("clusterIpv4Cidr")):
		var row clusterRow
		err := document.Unmarshal(&row)
		reply.Kind, reply.Clusters = snapshot.KindNodePools, []cloud.Cluster{row.fact()}
		return reply, err
	case document.Has("ipCidrRange") && document.Has("network"):
		var row subnetRow
		if err := document.Unmarshal(&row); err != nil {
			return nil, err
		}
		if row.SelfLink == "" {
			return nil, fmt.Errorf("subnet %q has no selfLink: save the whole output with --format=json", row.Name)
		}
		reply.Kind, reply.Subnets = snapshot.KindSubnet, []*snapshot.Subnet{row.fact()}
		return reply, nil
	}
	return nil, nil
}

// shortID turns projects/P/regions/R/subnetworks/N, or a link to that, into P/R/N, and a network into P/N.
func shortID(link string) string {
	_, rest, _ := strings.Cut(link, "projects/")
	return strings.NewReplacer("/regions/", "/", "/subnetworks/", "/", "/global/networks/", "/").Replace(rest)
}

// SplitSubnet returns the parts of a subnet's ID. Under Shared VPC the project is the host's.
func SplitSubnet(id string) (project, region, name string) {
	project, rest, _ := strings.Cut(id, "/")
	region, name, _ = strings.Cut(rest, "/")
	return project, region, name
}

type subnetRow struct {
	Name     string       `json:"name"`
	SelfLink string       `json:"selfLink"`
	Network  string       `json:"network"`
	CIDR     netip.Prefix `json:"ipCidrRange"`
	Ranges   []struct {
		Name string       `json:"rangeName"`
		CIDR netip.Prefix `json:"ipCidrRange"`
	} `json:"secondaryIpRanges"`
	Utilization struct {
		Ranges []struct {
			// Name is empty for the primary range.
			Name string     `json:"rangeName"`
			Free cloud.Word `json:"totalFreeIp"`
		} `json:"ipv4Utilizations"`
	} `json:"utilizationDetails"`
}

func (row subnetRow) fact() *snapshot.Subnet {
	free := map[string]*int{}
	for _, used := range row.Utilization.Ranges {
		count, _ := used.Free.Number() // A count of 0 may be left out.
		free[used.Name] = &count
	}
	subnet := &snapshot.Subnet{
		ID: shortID(row.SelfLink), Name: row.Name, VPC: shortID(row.Network), CIDR: row.CIDR.Masked(),
		Available: ptr.Deref(free[""], 0), Uncounted: free[""] == nil,
	}
	for _, r := range row.Ranges {
		if r.CIDR.Addr().Is4() {
			subnet.Ranges = append(subnet.Ranges,
				snapshot.Range{Name: r.Name, CIDR: r.CIDR.Masked(), Available: free[r.Name]})
		}
	}
	return subnet
}

type clusterRow struct {
	Name         string       `json:"name"`
	Location     string       `json:"location"`
	SelfLink     string       `json:"selfLink"`
	PodRange     netip.Prefix `json:"clusterIpv4Cidr"`
	ServiceRange netip.Prefix `json:"servicesIpv4Cidr"`
	Network      struct {
		Network string `json:"network"`
		Subnet  string `json:"subnetwork"`
	} `json:"networkConfig"`
	Policy struct {
		PodRangeName string  `json:"clusterSecondaryRangeName"`
		PodRangeUsed float64 `json:"defaultPodIpv4RangeUtilization"`
		Additional   struct {
			Names []string `json:"podRangeNames"`
			Use   []struct {
				Name  string  `json:"rangeName"`
				Share float64 `json:"utilization"`
			} `json:"podRangeInfo"`
		} `json:"additionalPodRangesConfig"`
	} `json:"ipAllocationPolicy"`
	Pools []poolRow `json:"nodePools"`
}

type poolRow struct {
	Name     string   `json:"name"`
	Zones    []string `json:"locations"`
	Groups   []string `json:"instanceGroupUrls"`
	NodeBits int      `json:"podIpv4CidrSize"`
	Config   struct {
		Taints []struct{} `json:"taints"`
	} `json:"config"`
	MaxPods struct {
		PerNode cloud.Word `json:"maxPodsPerNode"`
	} `json:"maxPodsConstraint"`
	Network struct {
		Subnet       string       `json:"subnetwork"`
		PodRangeName string       `json:"podRange"`
		PodRange     netip.Prefix `json:"podIpv4CidrBlock"`
		PodRangeUsed float64      `json:"podIpv4RangeUtilization"`
	} `json:"networkConfig"`
	Autoscaling struct {
		Enabled    bool `json:"enabled"`
		MaxPerZone int  `json:"maxNodeCount"`
		Max        int  `json:"totalMaxNodeCount"`
	} `json:"autoscaling"`
	Upgrade *struct {
		MaxSurge int    `json:"maxSurge"`
		Strategy string `json:"strategy"`
	} `json:"upgradeSettings"`
}

func (row clusterRow) fact() cloud.Cluster {
	project, _, _ := strings.Cut(shortID(row.SelfLink), "/")
	cluster := cloud.Cluster{VPC: shortID(row.Network.Network), ManagedCluster: snapshot.ManagedCluster{
		ID: row.Name, Project: project, Location: row.Location, PodRange: row.PodRange, ServiceRange: row.ServiceRange,
		Subnet: shortID(row.Network.Subnet), SpareRanges: map[string]float64{},
	}}
	for _, name := range row.Policy.Additional.Names {
		cluster.SpareRanges[name] = 0
	}
	for _, use := range row.Policy.Additional.Use {
		cluster.SpareRanges[use.Name] = use.Share
	}
	for _, pool := range row.Pools {
		cluster.NodePools = append(cluster.NodePools, pool.fact(row))
	}
	cluster.Runs = func(node *snapshot.Node) bool {
		return slices.ContainsFunc(row.Pools, func(pool poolRow) bool { return pool.runs(row, node) })
	}
	return cluster
}

func (row poolRow) fact(cluster clusterRow) *snapshot.NodePool {
	pool := &snapshot.NodePool{
		Name: row.Name, NodeBits: row.NodeBits, IsTainted: len(row.Config.Taints) > 0,
		PodRange: row.Network.PodRange, PodRangeName: row.Network.PodRangeName, PodRangeUsed: row.Network.PodRangeUsed,
	}
	if subnet := cmp.Or(shortID(row.Network.Subnet), shortID(cluster.Network.Subnet)); subnet != "" {
		pool.Subnets = []string{subnet}
	}
	if !pool.PodRange.IsValid() && (pool.PodRangeName == "" || pool.PodRangeName == cluster.Policy.PodRangeName) {
		pool.PodRange, pool.PodRangeName = cluster.PodRange, cluster.Policy.PodRangeName
	}
	if pool.PodRange == cluster.PodRange {
		pool.PodRangeUsed = max(pool.PodRangeUsed, cluster.Policy.PodRangeUsed)
	}
	if pool.MaxPods, _ = row.MaxPods.PerNode.Number(); pool.NodeBits < 8 || pool.NodeBits > 30 {
		pool.NodeBits = NodeBits(min(cmp.Or(pool.MaxPods, 110), 1024))
	}
	if scaling := row.Autoscaling; scaling.Enabled {
		pool.MaxNodes = cmp.Or(scaling.Max, scaling.MaxPerZone*len(row.Zones))
	}
	if row.Upgrade != nil {
		pool.MaxSurge, pool.BlueGreen = strconv.Itoa(row.Upgrade.MaxSurge), row.Upgrade.Strategy == "BLUE_GREEN"
	}
	return pool
}

// runs goes by the pool's instance groups, after which GKE names its nodes. Pools' names and ranges often repeat.
func (row poolRow) runs(cluster clusterRow, node *snapshot.Node) bool {
	if len(row.Groups) == 0 {
		return node.Labels[PoolLabel] == row.Name &&
			slices.ContainsFunc(node.PodCIDRs, row.fact(cluster).PodRange.Overlaps)
	}
	return slices.ContainsFunc(row.Groups, func(group string) bool {
		return strings.HasPrefix(node.Name, strings.TrimSuffix(path.Base(group), "grp"))
	})
}
