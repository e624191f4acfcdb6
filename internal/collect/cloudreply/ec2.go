package cloudreply

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"time"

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

func decodeEC2(document []byte) (*Reply, error) {
	var in ec2Reply
	if err := unmarshal(document, &in); err != nil {
		return nil, err
	}
	out := &Reply{Cloud: snapshot.Cloud{Provider: snapshot.AWS}, More: in.NextToken != ""}
	switch {
	case in.Subnets != nil:
		out.Kind = snapshot.KindSubnet
		for _, row := range in.Subnets {
			subnet, err := row.fact()
			if err != nil {
				return nil, err
			}
			out.Subnets = append(out.Subnets, subnet)
			out.Account, out.Region = string(row.Owner), AWSRegion(row.AvailabilityZone)
		}
	case in.NetworkInterfaces != nil:
		out.Kind, out.Interfaces = snapshot.KindInterface, facts(in.NetworkInterfaces, ec2Interface.fact)
	case in.InstanceTypes != nil:
		out.Kind, out.InstanceTypes = snapshot.KindInstanceType, facts(in.InstanceTypes, ec2InstanceType.fact)
	case in.RouteTables != nil:
		out.Kind, out.RouteTables = snapshot.KindRouteTable, facts(in.RouteTables, ec2RouteTable.fact)
	case in.Vpcs != nil:
		out.Kind, out.VPCs = snapshot.KindVPC, facts(in.Vpcs, ec2VPC.fact)
	default:
		out.Kind = snapshot.KindReservation
		for _, row := range in.Reservations {
			out.Reservations = append(out.Reservations,
				&snapshot.Reservation{ID: row.ID, Subnet: row.Subnet, CIDR: row.Cidr.Masked(), Explicit: row.Type == "explicit"})
		}
	}
	return out, nil
}

func facts[R, F any](rows []R, fact func(R) F) []F {
	out := make([]F, len(rows))
	for i, row := range rows {
		out[i] = fact(row)
	}
	return out
}

var awsRegion = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+`)

// AWSRegion returns the region of a zone, a Local Zone too, or "".
func AWSRegion(zone string) string { return awsRegion.FindString(zone) }

type ec2Subnet struct {
	ID               string `json:"SubnetId"`
	VPC              string `json:"VpcId"`
	Owner            word   `json:"OwnerId"`
	AvailabilityZone string
	CidrBlock        netip.Prefix
	Available        *int `json:"AvailableIpAddressCount"`
	Public           bool `json:"MapPublicIpOnLaunch"`
	Tags             []tag
}

func (row ec2Subnet) fact() (*snapshot.Subnet, error) {
	subnet := &snapshot.Subnet{
		ID: row.ID, VPC: row.VPC, Zone: row.AvailabilityZone, CIDR: row.CidrBlock.Masked(), Public: row.Public, Tags: keepTags(row.Tags),
	}
	if i := slices.IndexFunc(row.Tags, func(t tag) bool { return t.Key == "Name" }); i >= 0 {
		subnet.Name = string(row.Tags[i].Value)
	}
	var err error
	subnet.Available, err = freeCount(row.ID, row.Available)
	return subnet, err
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
	Primary   netip.Addr `json:"PrivateIpAddress"`
	Addresses []assigned `json:"PrivateIpAddresses"`
	Prefixes  []struct {
		CIDR netip.Prefix `json:"Ipv4Prefix"`
	} `json:"Ipv4Prefixes"`
	TagSet []tag
}

func (row ec2Interface) fact() *snapshot.Interface {
	eni := &snapshot.Interface{
		ID: row.ID, Subnet: row.Subnet, VPC: row.VPC, Type: row.InterfaceType, Description: row.Description,
		Managed: row.RequesterManaged || row.Operator.Managed, Primary: row.Primary, Tags: keepTags(row.TagSet),
	}
	// A branch interface is in use without an attachment, so the status decides where there is one.
	eni.Attached = row.Status != "available" && row.Attachment.Status != "detached" && (row.Status != "" || row.Attachment.Instance != "")
	if at := row.Attachment; eni.Attached {
		eni.Instance, eni.DeviceIndex, eni.Card, eni.DeleteOnTermination = at.Instance, at.DeviceIndex, at.NetworkCardIndex, at.DeleteOnTermination
	}
	// EC2 gives no creation time; the VPC CNI records one.
	if created, err := time.Parse(time.RFC3339, eni.Tags["node.k8s.amazonaws.com/createdAt"]); err == nil {
		eni.Created = created.UTC()
	}
	assign(eni, row.Addresses)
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
	VCpuInfo                 struct{ DefaultVCpus int }
	NetworkInfo              struct {
		MaximumNetworkInterfaces, Ipv4AddressesPerInterface, DefaultNetworkCardIndex int
		NetworkCards                                                                 []struct{ NetworkCardIndex, MaximumNetworkInterfaces int }
	}
}

func (row ec2InstanceType) fact() *snapshot.InstanceType {
	network := row.NetworkInfo
	limits := &snapshot.InstanceType{
		Name: row.InstanceType, Interfaces: network.MaximumNetworkInterfaces, AddressesPerInterface: network.Ipv4AddressesPerInterface,
		SupportsPrefixes: row.Hypervisor == "nitro" || row.BareMetal, VCPUs: row.VCpuInfo.DefaultVCpus,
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
		Main   bool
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
		table.Main = table.Main || association.Main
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
	addRange(vpc, row.CidrBlock)
	for _, association := range row.Associations {
		if state := association.CidrBlockState.State; state == "" || state == "associated" {
			addRange(vpc, association.CidrBlock)
		}
	}
	return vpc
}

func addRange(vpc *snapshot.VPC, cidr netip.Prefix) {
	if cidr.IsValid() && !slices.Contains(vpc.CIDRs, cidr.Masked()) {
		vpc.CIDRs = append(vpc.CIDRs, cidr.Masked())
	}
}
