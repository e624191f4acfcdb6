package azure

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

// decode reads one cluster, virtual network, subnet or row of a network's usage. The API keeps most fields under
// "properties", and az lifts them to the top and changes the case of some letters.
func decode(document cloud.Document) (*cloud.Reply, error) {
	var row wrapped
	if !slices.ContainsFunc(replyKeys, document.Has) && document.Object("properties") == nil {
		return nil, nil
	}
	if err := document.Unmarshal(&row); err != nil {
		return nil, err
	}
	fields, reply := cmp.Or(row.Properties, &row.resource), &cloud.Reply{Cloud: snapshot.Cloud{Provider: Name}}
	fields.ID = row.ID
	switch isSubnet := strings.Count(shortID(row.ID), "/") == 2; {
	case fields.Pools != nil:
		reply.Kind, reply.Clusters = snapshot.KindNodePools, []cloud.Cluster{fields.cluster()}
	case fields.Space != nil && shortID(row.ID) != "":
		reply.Kind, reply.VPCs = snapshot.KindSubnet, []*snapshot.VPC{{ID: shortID(row.ID), CIDRs: fields.Space.CIDRs}}
		for _, peering := range fields.Peerings {
			reply.VPCs[0].Peered = append(reply.VPCs[0].Peered,
				cmp.Or(peering.Properties, &peering.resource).Peer.CIDRs...)
		}
		for _, subnet := range fields.Subnets {
			reply.Subnets = append(reply.Subnets, cmp.Or(subnet.Properties, &subnet.resource).subnet(subnet.ID))
		}
	case isSubnet && fields.Used != "":
		reply.Kind = snapshot.KindSubnet
		used, isNumber := fields.Used.Number()
		// Azure gives -1 for a subnet that it does not count.
		if limit, _ := fields.Limit.Number(); isNumber && used >= 0 && limit > 0 {
			reply.Counts = []*snapshot.FreeCount{{Subnet: shortID(row.ID), Available: max(0, limit-used)}}
		}
	case isSubnet:
		reply.Kind, reply.Subnets = snapshot.KindSubnet, []*snapshot.Subnet{fields.subnet(row.ID)}
	default:
		return nil, nil
	}
	return reply, nil
}

var replyKeys = []string{"agentPoolProfiles", "addressSpace", "addressPrefix", "addressPrefixes", "currentValue"}

// resource has the fields of all four kinds of reply.
type resource struct {
	ID string `json:"id"`

	Pools     []poolRow `json:"agentPoolProfiles"`
	NodeGroup string    `json:"nodeResourceGroup"`
	Network   struct {
		Mode         string       `json:"networkPluginMode"`
		PodRange     netip.Prefix `json:"podCidr"`
		ServiceRange netip.Prefix `json:"serviceCidr"`
	} `json:"networkProfile"`

	Space    *addressSpace `json:"addressSpace"`
	Peerings []wrapped     `json:"virtualNetworkPeerings"`
	Peer     addressSpace  `json:"remoteAddressSpace"`
	Subnets  []wrapped     `json:"subnets"`

	CIDR          netip.Prefix   `json:"addressPrefix"`
	CIDRs         []netip.Prefix `json:"addressPrefixes"`
	RouteTable    reference      `json:"routeTable"`
	NATGateway    reference      `json:"natGateway"`
	SecurityGroup reference      `json:"networkSecurityGroup"`

	Used  cloud.Word `json:"currentValue"`
	Limit cloud.Word `json:"limit"`
}

type addressSpace struct {
	CIDRs []netip.Prefix `json:"addressPrefixes"`
}

type reference struct {
	ID string `json:"id"`
}

// wrapped is a resource in either form.
type wrapped struct {
	resource
	Properties *resource `json:"properties"`
}

type poolRow struct {
	Name      string   `json:"name"`
	MaxPods   int      `json:"maxPods"`
	MaxCount  int      `json:"maxCount"`
	Subnet    string   `json:"vnetSubnetID,case:ignore"`
	PodSubnet string   `json:"podSubnetID,case:ignore"`
	Mode      string   `json:"podIPAllocationMode,case:ignore"`
	Strategy  string   `json:"upgradeStrategy"`
	Purpose   string   `json:"mode"`
	Taints    []string `json:"nodeTaints"`
	Upgrade   struct {
		MaxSurge cloud.Word `json:"maxSurge"`
	} `json:"upgradeSettings"`
}

var networkID = regexp.MustCompile(`/resourcegroups/([^/]+)/providers/microsoft.network/virtualnetworks/(.+)`)

// shortID returns GROUP/VNET for a virtual network's ID, GROUP/VNET/NAME for a subnet's, and otherwise "".
func shortID(id string) string {
	if match := networkID.FindStringSubmatch(strings.ToLower(id)); match != nil {
		return match[1] + "/" + strings.Replace(match[2], "/subnets/", "/", 1)
	}
	return ""
}

func (r *resource) subnet(id string) *snapshot.Subnet {
	subnet := &snapshot.Subnet{
		ID: shortID(id), Path: id, Name: path.Base(id), VPC: path.Dir(shortID(id)), Uncounted: true,
		RouteTable: r.RouteTable.ID, NATGateway: r.NATGateway.ID, SecurityGroup: r.SecurityGroup.ID,
	}
	for _, cidr := range append(r.CIDRs, r.CIDR) {
		switch {
		case !cidr.Addr().Is4() || cidr == subnet.CIDR:
		case subnet.CIDR.IsValid():
			subnet.Ranges = append(subnet.Ranges, snapshot.Range{CIDR: cidr})
		default:
			subnet.CIDR = cidr
		}
	}
	return subnet
}

func (r *resource) cluster() cloud.Cluster {
	subscription, group := GroupOf(r.ID)
	cluster := cloud.Cluster{ManagedCluster: snapshot.ManagedCluster{
		ID: path.Base(r.ID), Path: r.ID, Project: group, PodRange: r.Network.PodRange,
		ServiceRange: r.Network.ServiceRange,
		Overlay:      strings.EqualFold(r.Network.Mode, "overlay"),
	}}
	cluster.VPCPath = fmt.Sprintf("/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Network/virtualNetworks",
		subscription, r.NodeGroup)
	for _, row := range r.Pools {
		pool := &snapshot.NodePool{
			Name: row.Name, MaxPods: row.MaxPods, MaxNodes: row.MaxCount, PodSubnet: shortID(row.PodSubnet),
			MaxSurge: string(row.Upgrade.MaxSurge), BlueGreen: row.Strategy == "BlueGreen",
			TakesBlocks: row.Mode == "StaticBlock",
			NeedsSurge:  row.Purpose == "System", IsTainted: len(row.Taints) > 0,
		}
		// A pool in the network that AKS made for it names no subnet.
		if subnet := shortID(row.Subnet); subnet != "" {
			pool.Subnets, cluster.VPC, cluster.VPCPath = []string{subnet}, path.Dir(subnet),
				path.Dir(path.Dir(row.Subnet))
		}
		cluster.NodePools = append(cluster.NodePools, pool)
	}
	cluster.OwnsVPC = cluster.VPC == ""
	cluster.Runs = func(node *snapshot.Node) bool {
		if _, group := GroupOf(node.ProviderID); group != "" && r.NodeGroup != "" {
			return strings.EqualFold(group, r.NodeGroup)
		}
		return slices.ContainsFunc(r.Pools, func(pool poolRow) bool { return pool.Name == node.Pool() })
	}
	return cluster
}
