package cloudreply

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
)

func clusterOn(providerID string) *snapshot.Snapshot {
	return &snapshot.Snapshot{Nodes: []*snapshot.Node{{ProviderID: providerID, InternalIPs: []netip.Addr{addr("10.0.0.4")}}}}
}

func subnet(id, vpc, block string) string {
	return fmt.Sprintf(`{"SubnetId":%q,"VpcId":%q,"CidrBlock":%q,"AvailableIpAddressCount":9}`, id, vpc, block)
}

func eni(id, subnet, instance string) string {
	return fmt.Sprintf(`{"NetworkInterfaceId":%q,"SubnetId":%q,"VpcId":"vpc-1","Attachment":{"InstanceId":%q}}`, id, subnet, instance)
}

func TestSavedRepliesProveOnlyWhatTheyShow(t *testing.T) {
	a, b, foreign := subnet("a", "vpc-1", "10.0.0.0/24"), subnet("b", "vpc-1", "10.0.1.0/24"), subnet("z", "vpc-2", "10.9.0.0/24")
	const noReservations = `{"SubnetIpv4CidrReservations":[]}`
	cluster := func(id, vpc string) string {
		return fmt.Sprintf(`{"ClusterId":%q,"ClusterNetworkSettings":{"VpcId":%q,"Subnets":["a"]}}`, id, vpc)
	}
	for name, tc := range map[string]struct {
		documents   []string
		covers, gap string
		subnets     int
	}{
		"whole lists": {
			[]string{`{"Subnets":[` + a + `,` + b + `]}`, `{"NetworkInterfaces":[` + eni("1", "a", "i-1") + `]}`}, "NetworkInterface/a Subnet/", "", 2,
		},
		"a first page":   {[]string{`{"Subnets":[` + a + `],"NextToken":"t"}`}, "", "NextToken", 1},
		"all pages":      {[]string{`{"Subnets":[` + a + `],"NextToken":"t"}`, `{"Subnets":[` + b + `]}`}, "Subnet/", "", 2},
		"Tencent, short": {[]string{`{"TotalCount":2,"SubnetSet":[` + a + `]}`, `{"TotalCount":2,"SubnetSet":[` + a + `]}`}, "", "1 of 2", 1},
		"Tencent, paged": {[]string{`{"TotalCount":2,"SubnetSet":[` + a + `]}`, `{"Response":{"TotalCount":2,"SubnetSet":[` + b + `]}}`}, "Subnet/", "", 2},
		"another subnet's list does not end a cut one": {
			[]string{`{"NetworkInterfaces":[` + eni("1", "a", "i-1") + `],"NextToken":"t"}`, `{"NetworkInterfaces":[` + eni("2", "b", "") + `]}`},
			"NetworkInterface/b", "NextToken", 0,
		},
		"no reservations in the only subnet": {[]string{noReservations, `{"Subnets":[` + a + `]}`}, "Subnet/ SubnetCidrReservation/a", "", 1},
		"no reservations in one of two":      {[]string{noReservations, `{"Subnets":[` + a + `,` + b + `]}`}, "Subnet/", "", 2},
		"an error":                           {[]string{`{"Response":{"Error":{"Code":"AuthFailure","Message":"m"},"RequestId":"r"}}`}, "", "AuthFailure", 0},
		"other VPCs beside ours":             {[]string{`{"Subnets":[` + a + `,` + foreign + `]}`}, "Subnet/", "", 1},
		"another VPC alone":                  {[]string{`{"Subnets":[` + foreign + `]}`}, "", "not of this cluster", 0},
		"another account with the same ranges": {
			[]string{`{"Subnets":[` + a + `]}`, `{"NetworkInterfaces":[` + eni("1", "a", "i-other") + `]}`}, "", "not of this cluster", 0,
		},
		"detached interfaces only": {[]string{`{"Subnets":[` + a + `]}`, `{"NetworkInterfaces":[` + eni("1", "a", "") + `]}`}, "Subnet/", "only a part", 1},
		"null pod subnets":         {[]string{`{"EnableIPAMD":true,"SubnetIds":null}`}, "", "", 0},
		"the VPC's one cluster": {
			[]string{`{"SubnetSet":[` + a + `]}`, `{"TotalCount":2,"Clusters":[` + cluster("cls-1", "vpc-1") + `,` + cluster("cls-2", "vpc-2") + `]}`},
			"Subnet/ PodSubnets/", "", 1,
		},
		"two possible clusters": {[]string{`{"TotalCount":2,"Clusters":[` + cluster("cls-1", "vpc-1") + `,` + cluster("cls-2", "vpc-1") + `]}`}, "", "2 clusters", 0},
	} {
		t.Run(name, func(t *testing.T) {
			var saved Saved
			for _, document := range tc.documents {
				if known, err := saved.Add("saved.json", []byte(document)); !known || err != nil {
					t.Fatal(known, err)
				}
			}
			snap := clusterOn("aws:///a/i-1")
			saved.Fill(snap)
			snap.Seal()
			var covers []string
			for _, listing := range snap.Coverage {
				covers = append(covers, string(listing.Kind)+"/"+listing.Subnet)
			}
			if got := strings.Join(covers, " "); got != tc.covers || len(snap.Cloud.Subnets) != tc.subnets {
				t.Errorf("covers %q with %d subnets, want %q with %d", got, len(snap.Cloud.Subnets), tc.covers, tc.subnets)
			}
			if gaps := fmt.Sprint(snap.Gaps); !strings.Contains(gaps, tc.gap) || tc.gap == "" && len(snap.Gaps) > 0 {
				t.Errorf("gaps are %s, want %q", gaps, tc.gap)
			}
		})
	}
}
