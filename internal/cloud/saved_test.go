package cloud_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/all"
	"github.com/podberth/podberth/internal/snapshot"
)

func oneNode() *snapshot.Snapshot {
	node := &snapshot.Node{ProviderID: "aws:///a/i-1", InternalIPs: []netip.Addr{netip.MustParseAddr("10.0.0.4")}}
	return &snapshot.Snapshot{Nodes: []*snapshot.Node{node}}
}

func subnet(id, vpc, block string) string {
	return fmt.Sprintf(`{"SubnetId":%q,"VpcId":%q,"CidrBlock":%q,"AvailableIpAddressCount":9}`, id, vpc, block)
}

func enis(subnet, instance string) string {
	return fmt.Sprintf(`"NetworkInterfaces":[{"NetworkInterfaceId":"eni-%s","SubnetId":%[1]q,"VpcId":"vpc-1",
		"Attachment":{"InstanceId":%q}}]`, subnet, instance)
}

func twoClusters(secondVPC string) string {
	const row = `{"ClusterId":%q,"ClusterNetworkSettings":{"VpcId":%q,"Subnets":["a"]}}`
	return fmt.Sprintf(`"TotalCount":2,"Clusters":[`+row+`,`+row+`]`, "cls-1", "vpc-1", "cls-2", secondVPC)
}

const noReservations, nextPage = `"SubnetIpv4CidrReservations":[]`, `,"NextToken":"t"`

var (
	a, b    = subnet("a", "vpc-1", "10.0.0.0/24"), subnet("b", "vpc-1", "10.0.1.0/24")
	foreign = subnet("z", "vpc-2", "10.9.0.0/24")
)

func subnets(rows ...string) string { return `"Subnets":[` + strings.Join(rows, ",") + `]` }
func oneOfTwo(row string) string    { return `"TotalCount":2,"SubnetSet":[` + row + `]` }

// Each document is the members of a JSON object.
var savedCases = map[string]struct {
	documents   []string
	covers, gap string
	subnets     int
}{
	"whole lists":    {[]string{subnets(a, b), enis("a", "i-1")}, "NetworkInterface/a Subnet/", "", 2},
	"a first page":   {[]string{subnets(a) + nextPage}, "", "NextToken", 1},
	"all pages":      {[]string{subnets(a) + nextPage, subnets(b)}, "Subnet/", "", 2},
	"Tencent, short": {[]string{oneOfTwo(a), oneOfTwo(a)}, "", "1 of 2", 1},
	"Tencent, paged": {[]string{oneOfTwo(a), `"Response":{` + oneOfTwo(b) + `}`}, "Subnet/", "", 2},
	"another subnet's list does not end a cut one": {
		[]string{enis("a", "i-1") + nextPage, enis("b", "")}, "NetworkInterface/b", "NextToken", 0,
	},
	"no reservations in the only subnet": {
		[]string{noReservations, subnets(a)}, "Subnet/ SubnetCidrReservation/a", "", 1,
	},
	"no reservations in one of two": {[]string{noReservations, subnets(a, b)}, "Subnet/", "", 2},
	"an error": {
		[]string{`"Response":{"Error":{"Code":"AuthFailure","Message":"m"},"RequestId":"r"}`}, "", "AuthFailure", 0,
	},
	"other VPCs beside ours":           {[]string{subnets(a, foreign)}, "Subnet/", "", 1},
	"another VPC alone":                {[]string{subnets(foreign)}, "", "not from this cluster", 0},
	"another account, the same ranges": {[]string{subnets(a), enis("a", "i-other")}, "", "not from this cluster", 0},
	"detached interfaces only":         {[]string{subnets(a), enis("a", "")}, "Subnet/", "is incomplete", 1},
	"null pod subnets":                 {[]string{`"EnableIPAMD":true,"SubnetIds":null`}, "", "", 0},
	"empty pod subnets give way to the cluster's": {
		[]string{`"EnableIPAMD":true,"SubnetIds":[]`, `"SubnetSet":[` + a + `]`, twoClusters("vpc-2")},
		"Subnet/ PodSubnets/", "", 1,
	},
	"the VPC's one cluster": {[]string{`"SubnetSet":[` + a + `]`, twoClusters("vpc-2")}, "Subnet/ PodSubnets/", "", 1},
	"two possible clusters": {[]string{twoClusters("vpc-1")}, "", "2 clusters", 0},
}

func TestSavedRepliesProveOnlyWhatTheyShow(t *testing.T) {
	for name, tc := range savedCases {
		t.Run(name, func(t *testing.T) {
			saved := cloud.Saved{Clouds: all.Providers}
			for _, document := range tc.documents {
				if known, err := saved.Add("saved.json", []byte("{"+document+"}")); !known || err != nil {
					t.Fatal(known, err)
				}
			}
			snap := oneNode()
			saved.Fill(snap)
			snap.Seal()
			var covers []string
			for _, listing := range snap.Coverage {
				covers = append(covers, string(listing.Kind)+"/"+listing.Subnet)
			}
			if got := strings.Join(covers, " "); got != tc.covers || len(snap.Cloud.Subnets) != tc.subnets {
				t.Errorf("covers %q with %d subnets, want %q with %d",
					got, len(snap.Cloud.Subnets), tc.covers, tc.subnets)
			}
			if gaps := fmt.Sprint(snap.Gaps); !strings.Contains(gaps, tc.gap) || tc.gap == "" && gaps != "[]" {
				t.Errorf("gaps are %s, want %q", gaps, tc.gap)
			}
		})
	}
}

func TestDecodeLeavesOtherDocumentsAlone(t *testing.T) {
	for _, document := range []string{
		`{}`, `{"Subnets":"three"}`, `{"Subnets":["subnet-a"]}`, `{"Error":"no"}`, `{"Clusters":[]}`,
		`{"Response":{"ok":true}}`,
	} {
		if reply, err := all.Providers.Decode([]byte(document)); reply != nil || err != nil {
			t.Errorf("%s gave %+v, %v", document, reply, err)
		}
	}
}

func FuzzSaved(f *testing.F) {
	for _, tc := range savedCases {
		for _, members := range tc.documents {
			f.Add("{" + members + "}")
		}
	}
	f.Fuzz(func(t *testing.T, document string) {
		saved := cloud.Saved{Clouds: all.Providers}
		known, err := saved.Add("file", []byte(document))
		snap := oneNode()
		saved.Fill(snap)
		snap.Seal()
		if (!known || err != nil) && len(snap.Coverage) > 0 {
			t.Errorf("an unread document covers %v", snap.Coverage)
		}
	})
}
