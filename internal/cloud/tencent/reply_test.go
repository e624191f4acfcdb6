package tencent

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

var addr = netip.MustParseAddr

var decodeCases = map[string]struct {
	document string
	want     snapshot.Cloud
}{
	"Tencent interfaces in their wrapper": {
		`{"Response":{"TotalCount":1,"NetworkInterfaceSet":[{"NetworkInterfaceId":"eni-1","NetworkInterfaceName":"n",
		"CreatedTime":"2026-01-02 08:00:00",
		"Attachment":null,"PrivateIpAddressSet":[{"PrivateIpAddress":"10.0.0.2","Primary":true}]}]}}`,
		snapshot.Cloud{Provider: Name, Interfaces: []*snapshot.Interface{
			{ID: "eni-1", Description: "n", Created: time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC),
				Primary: addr("10.0.0.2")},
		}},
	},
	"TKE's pod limits": {
		`{"TotalCount":1,"PodLimitsInstanceSet":[{"Zone":"ap-guangzhou-3","InstanceType":"SA2.LARGE8",
		"PodLimits":{"TKERouteENINonStaticIP":27,"TKERouteENIStaticIP":9,"TKEDirectENI":19}}]}`,
		snapshot.Cloud{Provider: Name, InstanceTypes: []*snapshot.InstanceType{
			{Name: "SA2.LARGE8", Zone: "ap-guangzhou-3", SharedENIPods: 27, ExclusiveENIPods: 19},
		}},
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
		`{"SubnetSet":[{"SubnetId":"subnet-a"}]}`: "no AvailableIpAddressCount",
	} {
		_, err := cloud.Registry{Provider}.Decode([]byte(document))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", document, err, want)
		}
	}
}
