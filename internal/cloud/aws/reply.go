package aws

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

type ec2Reply struct {
	NextToken         string
	Subnets           []ec2Subnet
	NetworkInterfaces []ec2Interface
	InstanceTypes     []ec2InstanceType
	RouteTables       []ec2RouteTable
	Vpcs              []ec2VPC
	Reservations      []struct {
		ID     string `json:"SubnetCidrReservationId"`
		Subnet string `json:"SubnetId"`
		Cidr   netip.Prefix
		Type   string `json:"ReservationType"`
	} `json:"SubnetIpv4CidrReservations"`
}

var listKeys = []string{
	"Subnets", "NetworkInterfaces", "InstanceTypes", "RouteTables", "Vpcs", "SubnetIpv4CidrReservations",
}

// keptTags start the tags that select a subnet or tell who owns an interface.
var keptTags = []string{
	"kubernetes.io/", "cni.networking.k8s.aws/", "karpenter.sh/", "node.k8s.amazonaws.com/",
	"cluster.k8s.amazonaws.com/", "vpcresources.k8s.aws/", "eks:", "io.cilium/",
}

func decode(document cloud.Document) (*cloud.Reply, error) {
	if document.Object("nodegroup") != nil {
		return decodeNodeGroup(document)
	}
	if !slices.ContainsFunc(listKeys, document.HasRows) {
		return nil, nil
	}
	var in ec2Reply
	if err := document.Unmarshal(&in); err != nil {
		return nil, err
	}
	out := &cloud.Reply{Cloud: snapshot.Cloud{Provider: Name}}
	if in.NextToken != "" {
		out.PageToken = "NextToken"
	}
	switch {
	case in.Subnets != nil:
		out.Kind = snapshot.KindSubnet
		for _, row := range in.Subnets {
			subnet, err := row.fact()
			if err != nil {
				return nil, err
			}
			out.Subnets = append(out.Subnets, subnet)
			out.Account, out.Region = string(row.Owner), regionStart.FindString(row.AvailabilityZone)
		}
	case in.NetworkInterfaces != nil:
		out.Kind, out.Interfaces = snapshot.KindInterface, cloud.Convert(in.NetworkInterfaces, ec2Interface.fact)
	case in.InstanceTypes != nil:
		out.Kind, out.InstanceTypes = snapshot.KindInstanceType, cloud.Convert(in.InstanceTypes, ec2InstanceType.fact)
	case in.RouteTables != nil:
		out.Kind, out.RouteTables = snapshot.KindRouteTable, cloud.Convert(in.RouteTables, ec2RouteTable.fact)
	case in.Vpcs != nil:
		out.Kind, out.VPCs = snapshot.KindVPC, cloud.Convert(in.Vpcs, ec2VPC.fact)
	default:
		out.Kind = snapshot.KindReservation
		for _, row := range in.Reservations {
			out.Reservations = append(out.Reservations, &snapshot.Reservation{
				ID: row.ID, Subnet: row.Subnet, CIDR: row.Cidr.Masked(), Explicit: row.Type == "explicit",
			})
		}
	}
	return out, nil
}

type ec2Subnet struct {
	ID               string     `json:"SubnetId"`
	VPC              string     `json:"VpcId"`
	Owner            cloud.Word `json:"OwnerId"`
	AvailabilityZone string
	CidrBlock        netip.Prefix
	Available        *int `json:"AvailableIpAddressCount"`
	Public           bool `json:"MapPublicIpOnLaunch"`
	Tags             cloud.Tags
}

func (row ec2Subnet) fact() (*snapshot.Subnet, error) {
	free, err := cloud.FreeCount(row.ID, row.Available)
	return &snapshot.Subnet{
		ID: row.ID, Name: row.Tags.Keep("Name")["Name"], VPC: row.VPC, Zone: row.AvailabilityZone,
		CIDR: row.CidrBlock.Masked(), Available: free, Public: row.Public, Tags: row.Tags.Keep(keptTags...),
	}, err
}

type ec2Interface struct {
	ID                                 string `json:"NetworkInterfaceId"`
	Subnet                             string `json:"SubnetId"`
	VPC                                string `json:"VpcId"`
	InterfaceType, Description, Status string
	RequesterManaged                   bool
	Operator                           struct{ Managed bool }
	Attachment                         struct {
		Instance                      string `json:"InstanceId"`
		Status                        string
		DeviceIndex, NetworkCardIndex int
		DeleteOnTermination           bool
	}
	Primary   netip.Addr      `json:"PrivateIpAddress"`
	Addresses cloud.Addresses `json:"PrivateIpAddresses"`
	Prefixes  []struct {
		CIDR netip.Prefix `json:"Ipv4Prefix"`
	} `json:"Ipv4Prefixes"`
	TagSet cloud.Tags
}

func (row ec2Interface) fact() *snapshot.Interface {
	eni := &snapshot.Interface{
		ID: row.ID, Subnet: row.Subnet, VPC: row.VPC, Type: row.InterfaceType, Description: row.Description,
		Managed: row.RequesterManaged || row.Operator.Managed, Primary: row.Primary, Tags: row.TagSet.Keep(keptTags...),
	}
	// A branch interface is in use without an attachment, so the status decides where there is one.
	inUse := row.Status != "" || row.Attachment.Instance != ""
	eni.Attached = inUse && row.Status != "available" && row.Attachment.Status != "detached"
	if at := row.Attachment; eni.Attached {
		eni.Instance, eni.DeleteOnTermination = at.Instance, at.DeleteOnTermination
		eni.DeviceIndex, eni.Card = at.DeviceIndex, at.NetworkCardIndex
	}
	// EC2 gives no creation time; the VPC CNI records one.
	if created, err := time.Parse(time.RFC3339, eni.Tags[createdTag]); err == nil {
		eni.Created = created.UTC()
	}
	row.Addresses.AssignTo(eni)
	for _, prefix := range row.Prefixes {
		if prefix.CIDR.IsValid() {
			eni.Prefixes = append(eni.Prefixes, prefix.CIDR.Masked())
		}
	}
	return eni
}

type ec2InstanceType struct {
	InstanceType, Hypervisor string
	BareMetal                bool
	NetworkInfo              struct {
		MaximumNetworkInterfaces, Ipv4AddressesPerInterface, DefaultNetworkCardIndex int

		NetworkCards []struct{ NetworkCardIndex, MaximumNetworkInterfaces int }
	}
}

func (row ec2InstanceType) fact() *snapshot.InstanceType {
	network := row.NetworkInfo
	limits := &snapshot.InstanceType{
		Name: row.InstanceType, SupportsPrefixes: row.Hypervisor == "nitro" || row.BareMetal,
		Interfaces: network.MaximumNetworkInterfaces, AddressesPerInterface: network.Ipv4AddressesPerInterface,
	}
	for _, card := range network.NetworkCards {
		if card.NetworkCardIndex == network.DefaultNetworkCardIndex {
			limits.Interfaces = card.MaximumNetworkInterfaces
		}
	}
	return limits
}

type ec2RouteTable struct {
	ID           string `json:"RouteTableId"`
	VPC          string `json:"VpcId"`
	Associations []struct {
		Subnet string `json:"SubnetId"`
	}
	Routes []struct {
		Destination netip.Prefix `json:"DestinationCidrBlock"`
		State       string
		Instance    string `json:"InstanceId"`
		Gateway     string `json:"GatewayId"`
		NAT         string `json:"NatGatewayId"`
		Transit     string `json:"TransitGatewayId"`
		Peering     string `json:"VpcPeeringConnectionId"`
		Interface   string `json:"NetworkInterfaceId"`
	}
}

func (row ec2RouteTable) fact() *snapshot.RouteTable {
	table := &snapshot.RouteTable{ID: row.ID, VPC: row.VPC}
	for _, association := range row.Associations {
		if association.Subnet != "" {
			table.Subnets = append(table.Subnets, association.Subnet)
		}
	}
	for _, r := range row.Routes {
		if !r.Destination.IsValid() {
			continue // An IPv6 or prefix-list route.
		}
		route := snapshot.Route{Destination: r.Destination.Masked(), Instance: r.Instance, Blackhole: r.State == "blackhole"}
		if r.Instance == "" {
			route.Target = cmp.Or(r.Gateway, r.NAT, r.Transit, r.Peering, r.Interface)
		}
		table.Routes = append(table.Routes, route)
	}
	return table
}

type ec2VPC struct {
	ID           string `json:"VpcId"`
	CidrBlock    netip.Prefix
	Associations []struct {
		CidrBlock      netip.Prefix
		CidrBlockState struct{ State string }
	} `json:"CidrBlockAssociationSet"`
}

func (row ec2VPC) fact() *snapshot.VPC {
	vpc := &snapshot.VPC{ID: row.ID}
	vpc.AddRange(row.CidrBlock)
	for _, association := range row.Associations {
		if state := association.CidrBlockState.State; state == "" || state == "associated" {
			vpc.AddRange(association.CidrBlock)
		}
	}
	return vpc
}
