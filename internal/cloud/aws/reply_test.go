package aws

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

var (
	addr = netip.MustParseAddr
	cidr = netip.MustParsePrefix
)

var decodeCases = map[string]struct {
	document string
	want     snapshot.Cloud
}{
	"EC2 subnets, with values that YAML left unquoted": {
		`{"Subnets":[{"SubnetId":"subnet-a","VpcId":"vpc-1","OwnerId":111122223333,
		"AvailabilityZone":"us-west-2-lax-1a","CidrBlock":"10.0.0.0/24",
		"AvailableIpAddressCount":0,"Tags":[{"Key":"Name","Value":"pods"},{"Key":"kubernetes.io/role/cni","Value":1},
		{"Key":"owner","Value":"private"}]},
		{"SubnetId":"subnet-6","OwnerId":"111122223333","AvailabilityZone":"us-west-2a","AvailableIpAddressCount":0,
		"CidrBlock":null}]}`,
		snapshot.Cloud{Provider: Name, Account: "111122223333", Region: "us-west-2", Subnets: []*snapshot.Subnet{
			{ID: "subnet-a", Name: "pods", VPC: "vpc-1", Zone: "us-west-2-lax-1a", CIDR: cidr("10.0.0.0/24"),
				Tags: snapshot.Labels{"kubernetes.io/role/cni": "1"}},
			{ID: "subnet-6", Zone: "us-west-2a"},
		}},
	},
	"EC2 interfaces": {
		`{"NetworkInterfaces":[{"NetworkInterfaceId":"eni-1","Status":"in-use","Attachment":{"InstanceId":"i-1",
		"DeviceIndex":1,"DeleteOnTermination":true},
		"PrivateIpAddress":"10.0.0.4","PrivateIpAddresses":[{"Primary":true,"PrivateIpAddress":"10.0.0.4"},
		{"PrivateIpAddress":"10.0.0.5"}],
		"Ipv4Prefixes":[{"Ipv4Prefix":"10.0.0.16/28"}],"TagSet":[{"Key":"node.k8s.amazonaws.com/createdAt",
		"Value":"2026-01-02T03:04:05Z"}]},
		{"NetworkInterfaceId":"eni-2","Status":"in-use","InterfaceType":"branch","Operator":{"Managed":true}},
		{"NetworkInterfaceId":"eni-3","Status":"available","Attachment":{"InstanceId":"i-1","Status":"detached"}}]}`,
		snapshot.Cloud{Provider: Name, Interfaces: []*snapshot.Interface{
			{
				ID: "eni-1", Attached: true, Instance: "i-1", DeviceIndex: 1, DeleteOnTermination: true,
				Primary:     addr("10.0.0.4"),
				Secondaries: []netip.Addr{addr("10.0.0.5")}, Prefixes: []netip.Prefix{cidr("10.0.0.16/28")},
				Created: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
				Tags:    snapshot.Labels{"node.k8s.amazonaws.com/createdAt": "2026-01-02T03:04:05Z"},
			},
			{ID: "eni-2", Type: "branch", Attached: true, Managed: true},
			{ID: "eni-3"},
		}},
	},
	"an instance type counts only its default card": {
		`{"InstanceTypes":[{"InstanceType":"p4d.24xlarge","Hypervisor":"nitro","VCpuInfo":{"DefaultVCpus":96},
		"NetworkInfo":{"MaximumNetworkInterfaces":60,
		"Ipv4AddressesPerInterface":50,"NetworkCards":[{"NetworkCardIndex":0,"MaximumNetworkInterfaces":15},
		{"NetworkCardIndex":1,"MaximumNetworkInterfaces":14}]}}]}`,
		snapshot.Cloud{Provider: Name, InstanceTypes: []*snapshot.InstanceType{
			{Name: "p4d.24xlarge", Interfaces: 15, AddressesPerInterface: 50, SupportsPrefixes: true},
		}},
	},
	"route tables": {
		`{"RouteTables":[{"RouteTableId":"rtb-1","Associations":[{"Main":true},{"SubnetId":"subnet-a"}],
		"Routes":[{"DestinationIpv6CidrBlock":"::/0"},
		{"DestinationCidrBlock":"10.0.0.0/16","GatewayId":"local"},{"DestinationCidrBlock":"10.1.0.0/24",
		"InstanceId":"i-1","NetworkInterfaceId":"eni-1","State":"blackhole"}]}]}`,
		snapshot.Cloud{Provider: Name, RouteTables: []*snapshot.RouteTable{{ID: "rtb-1",
			Subnets: []string{"subnet-a"}, Routes: []snapshot.Route{
				{Destination: cidr("10.0.0.0/16"), Target: "local"}, {Destination: cidr("10.1.0.0/24"), Instance: "i-1",
					Blackhole: true},
			}}}},
	},
	"a VPC's ranges are those still associated": {
		`{"Vpcs":[{"VpcId":"vpc-1","CidrBlock":"10.0.0.0/16","CidrBlockAssociationSet":[{"CidrBlock":"10.0.0.0/16"},
		{"CidrBlock":"100.64.0.0/16","CidrBlockState":{"State":"associated"}},{"CidrBlock":"10.9.0.0/16",
		"CidrBlockState":{"State":"disassociated"}}]}]}`,
		snapshot.Cloud{Provider: Name, VPCs: []*snapshot.VPC{{ID: "vpc-1", CIDRs: []netip.Prefix{cidr("10.0.0.0/16"),
			cidr("100.64.0.0/16")}}}},
	},
	"reservations": {
		`{"SubnetIpv4CidrReservations":[{"SubnetCidrReservationId":"scr-1","SubnetId":"subnet-a",
		"Cidr":"10.0.0.32/27","ReservationType":"explicit"}]}`,
		snapshot.Cloud{Provider: Name, Reservations: []*snapshot.Reservation{{ID: "scr-1", Subnet: "subnet-a",
			CIDR: cidr("10.0.0.32/27"), Explicit: true}}},
	},
}

func TestDecode(t *testing.T) {
	for name, tc := range decodeCases {
		t.Run(name, func(t *testing.T) {
			reply, err := cloud.Registry{Provider}.Decode([]byte(tc.document))
			if err != nil {
				t.Fatal(err)
			}
			addresses := cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})
			if diff := cmp.Diff(tc.want, reply.Cloud, addresses); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDecodeRefusesWhatWouldMislead(t *testing.T) {
	for document, want := range map[string]string{
		`{"Subnets":[{"SubnetId":"subnet-a"}]}`:                        "no AvailableIpAddressCount",
		`{"NetworkInterfaces":[{"PrivateIpAddress":"10.0.0.XXX"}]}`:    "/NetworkInterfaces/0/PrivateIpAddress",
		`{"Subnets":[{"AvailableIpAddressCount":1,"CidrBlock":"10"}]}`: "/Subnets/0/CidrBlock",
	} {
		_, err := cloud.Registry{Provider}.Decode([]byte(document))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", document, err, want)
		}
	}
}
