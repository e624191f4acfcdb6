package cloud

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cloud/tencent"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/fakecloud"
)

var (
	addr = netip.MustParseAddr
	cidr = netip.MustParsePrefix
)

// world is a cluster and the fake of its account.
type world struct {
	*fakecloud.Fake
	cloud   snapshot.Cloud
	cluster *snapshot.Snapshot
}

func newWorld(t *testing.T, provider snapshot.Provider) world {
	t.Helper()
	w := world{cloud: snapshot.Cloud{Provider: provider, Account: "111122223333", Region: "eu-west-1"}, cluster: &snapshot.Snapshot{}}
	zone, instance, scheme := "eu-west-1a", "i-", "aws:///"
	if provider == tencent.Provider.Name {
		w.cloud.Region, zone, instance, scheme = "ap-guangzhou", "ap-guangzhou-3", "ins-", "qcloud:///"
	}
	c := &w.cloud
	c.VPCs = []*snapshot.VPC{{ID: "vpc-1", CIDRs: []netip.Prefix{cidr("10.0.0.0/16"), cidr("100.64.0.0/16")}}}
	for i := range 7 {
		id, address := fmt.Sprint(instance, i), addr(fmt.Sprintf("10.0.%d.4", i))
		node := &snapshot.Node{ProviderID: scheme + "zone/" + id, InternalIPs: []netip.Addr{address}}
		node.Name, node.Labels = id, snapshot.Labels{"topology.kubernetes.io/zone": zone, "node.kubernetes.io/instance-type": "large"}
		w.cluster.Nodes = append(w.cluster.Nodes, node)
		c.Subnets = append(c.Subnets, &snapshot.Subnet{
			ID: fmt.Sprint("subnet-", i), Name: "a<b", VPC: "vpc-1", Zone: zone, CIDR: netip.PrefixFrom(address, 24).Masked(), Available: i,
		})
		c.Interfaces = append(c.Interfaces, &snapshot.Interface{
			ID: fmt.Sprint("eni-", i), Subnet: fmt.Sprint("subnet-", i), VPC: "vpc-1", Attached: true, Instance: id, DeleteOnTermination: true,
			Primary: address, Secondaries: []netip.Addr{address.Next()},
		})
	}
	if provider == aws.Provider.Name {
		c.Interfaces[0].Prefixes = []netip.Prefix{cidr("10.0.0.16/28")}
		c.Interfaces = append(c.Interfaces, &snapshot.Interface{ID: "eni-hidden", Subnet: "subnet-0", VPC: "vpc-1", Attached: true, Managed: true, Primary: addr("10.0.0.99")})
		for i := range 4 {
			c.Reservations = append(c.Reservations, &snapshot.Reservation{ID: fmt.Sprint("scr-", i), Subnet: "subnet-0", CIDR: cidr(fmt.Sprintf("10.0.0.%d/28", 128+16*i)), Explicit: i == 0})
		}
		c.InstanceTypes = []*snapshot.InstanceType{{Name: "large", Interfaces: 3, AddressesPerInterface: 10,
			SupportsPrefixes: true}}
		c.RouteTables = []*snapshot.RouteTable{{ID: "rtb-1", VPC: "vpc-1",
			Routes: []snapshot.Route{{Destination: cidr("10.9.0.0/24"), Instance: "i-0", Blackhole: true}}}}
	} else {
		c.InstanceTypes = []*snapshot.InstanceType{{Name: "large", Zone: zone, SharedENIPods: 27, ExclusiveENIPods: 3}}
		c.Cluster = &snapshot.ManagedCluster{ID: "cls-own00000", PodSubnets: []string{"subnet-1"},
			ServiceRange: cidr("172.16.0.0/20")}
	}
	served := w.cloud
	served.Subnets = append(c.Subnets[:7:7], &snapshot.Subnet{ID: "subnet-else", VPC: "vpc-2", Zone: zone, CIDR: cidr("10.8.0.0/24")})
	w.Fake = fakecloud.New(t, served)
	w.Setenv(t)
	t.Setenv("HOME", t.TempDir())
	return w
}

func onBothClouds(t *testing.T, test func(*testing.T, world)) {
	t.Helper()
	for _, provider := range []snapshot.Provider{aws.Provider.Name, tencent.Provider.Name} {
		t.Run(string(provider), func(t *testing.T) { test(t, newWorld(t, provider)) })
	}
}

func (w world) expectAll(t *testing.T, options Options) *cloud.Evidence {
	t.Helper()
	got := Read(t.Context(), options, w.cluster)
	if diff := cmp.Diff(w.cloud, got.Cloud, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); diff != "" || len(got.Gaps) > 0 {
		t.Errorf("gaps %v, cloud:\n%s", got.Gaps, diff)
	}
	return got
}

func (w world) expectOnlyGap(t *testing.T, options Options, words string) {
	t.Helper()
	got := Read(t.Context(), options, w.cluster)
	if len(got.Gaps) == 0 || !got.Gaps[0].MayHideCause || !strings.Contains(fmt.Sprint(got.Gaps[0]), words) {
		t.Errorf("gaps are %v, want %q", got.Gaps, words)
	}
	if len(got.Coverage)+len(got.Cloud.Subnets)+len(got.Cloud.Interfaces) > 0 {
		t.Errorf("a failed reading left facts: %+v", got)
	}
}

func TestReadsEveryPageOfTheNodesVPC(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w world) {
		w.SetPageSize(3)
		got := w.expectAll(t, Options{})
		own := snapshot.KindReservation
		if w.cloud.Provider == tencent.Provider.Name {
			own = snapshot.KindPodSubnets
		}
		for _, kind := range []snapshot.Kind{snapshot.KindSubnet, snapshot.KindInterface, snapshot.KindVPC, own} {
			if !got.Coverage.CoversSubnet(kind, "subnet-6") {
				t.Errorf("%s is not covered", kind)
			}
		}
		if calls := w.Calls("DescribeSubnets"); calls != 3 {
			t.Errorf("7 subnets took %d pages of 3", calls)
		}
	})
}

func TestOutlastsPassingFaults(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w world) {
		w.Fail("DescribeSubnets", fakecloud.Throttled, 2)
		w.Fail("DescribeNetworkInterfaces", fakecloud.Broken, 1)
		w.Fail("DescribeVpcs", fakecloud.Cut, 1)
		w.Fail("GetCallerIdentity", fakecloud.Denied, 0)
		w.expectAll(t, Options{})
	})
}

func TestFailuresOfTheWholeAccountLeaveNoFacts(t *testing.T) {
	for name, tc := range map[string]struct {
		arrange func(world)
		options Options
		words   string
	}{
		"expired":            {func(w world) { w.Fail("", fakecloud.Expired, 0) }, Options{}, "expired"},
		"expired on the way": {func(w world) { w.Fail("DescribeVpcs", fakecloud.Expired, 0) }, Options{}, "expired"},
		"denied":             {func(w world) { w.Fail("", fakecloud.Denied, 0) }, Options{}, ":DescribeNetworkInterfaces for"},
		"denied, VPC given":  {func(w world) { w.Fail("", fakecloud.Denied, 0) }, Options{VPC: "vpc-1"}, ":DescribeSubnets for"},
		"stalled": {func(w world) { w.Fail("", fakecloud.Stalled, 0) },
			Options{Timeout: 500 * time.Millisecond}, "no answer in time"},
		"another region": {func(world) {}, Options{Region: "us-east-1"}, "none of the cluster's nodes"},
		"another VPC":    {func(world) {}, Options{VPC: "vpc-2"}, "is in vpc-2"},
		"no such VPC": {func(w world) {
			w.cluster.Nodes = w.cluster.Nodes[:1]
		}, Options{VPC: "vpc-3"}, "is in vpc-3"},
		"no such profile": {func(world) {}, Options{Profile: "absent"}, "absent"},
		"an account that has the same ranges": {
			func(w world) {
				for _, node := range w.cluster.Nodes {
					node.ProviderID += "0"
				}
			}, Options{VPC: "vpc-1"}, "none of the cluster's nodes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, w world) {
				tc.arrange(w)
				w.expectOnlyGap(t, tc.options, tc.words)
			})
		})
	}
}

func TestOneRefusedCallCostsOnlyItsKind(t *testing.T) {
	for _, tc := range []struct {
		provider snapshot.Provider
		action   string
		kind     snapshot.Kind
		hides    bool
	}{
		{aws.Provider.Name, "DescribeNetworkInterfaces", snapshot.KindInterface, true},
		{aws.Provider.Name, "GetSubnetCidrReservations", snapshot.KindReservation, true},
		{aws.Provider.Name, "DescribeInstanceTypes", snapshot.KindInstanceType, false},
		{aws.Provider.Name, "DescribeRouteTables", snapshot.KindRouteTable, false},
		{tencent.Provider.Name, "DescribeClusters", snapshot.KindPodSubnets, true},
		{tencent.Provider.Name, "DescribeVpcCniPodLimits", snapshot.KindInstanceType, false},
	} {
		t.Run(tc.action, func(t *testing.T) {
			w := newWorld(t, tc.provider)
			w.Fail(tc.action, fakecloud.Denied, 0)
			got := Read(t.Context(), Options{}, w.cluster)
			if len(got.Gaps) != 1 || got.Gaps[0].Kind != tc.kind || got.Gaps[0].MayHideCause != tc.hides || !strings.Contains(got.Gaps[0].Remedy, tc.action) {
				t.Errorf("gaps are %+v", got.Gaps)
			}
			if got.Coverage.Touches(tc.kind) || len(got.Cloud.Subnets) != 7 || w.Calls(tc.action) > concurrency {
				t.Errorf("covers %v with %d subnets, after %d refusals", got.Coverage, len(got.Cloud.Subnets), w.Calls(tc.action))
			}
		})
	}
}

func TestLastingThrottlingIsAGap(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w world) {
		w.Fail("DescribeSubnets", fakecloud.Throttled, 0)
		got := Read(t.Context(), Options{}, w.cluster)
		if got.Coverage.Touches(snapshot.KindSubnet) || !strings.Contains(fmt.Sprint(got.Gaps), "RequestLimitExceeded") || w.Calls("DescribeSubnets") != 5 {
			t.Errorf("covers %v with gaps %v, after %d calls", got.Coverage, got.Gaps, w.Calls("DescribeSubnets"))
		}
	})
}

func TestCallsNoCloudUnasked(t *testing.T) {
	w := newWorld(t, aws.Provider.Name)
	onPremises := &snapshot.Snapshot{Nodes: []*snapshot.Node{{ProviderID: "metal://rack/n"}}}
	for _, got := range []*cloud.Evidence{Read(t.Context(), Options{Provider: None}, w.cluster),
		Read(t.Context(), Options{}, onPremises)} {
		if len(got.Gaps) > 0 || w.Calls("") > 0 {
			t.Errorf("gaps %v after %d calls", got.Gaps, w.Calls(""))
		}
	}
}

func TestFlagsStandInForUnreadNodes(t *testing.T) {
	w := newWorld(t, aws.Provider.Name)
	w.cluster.Nodes, w.cloud.InstanceTypes = nil, nil
	t.Setenv("AWS_REGION", "")
	w.expectOnlyGap(t, Options{VPC: "vpc-1"}, "--cloud")
	w.expectOnlyGap(t, Options{Provider: "aws"}, "--region")
	w.expectOnlyGap(t, Options{Provider: "aws", Region: "eu-west-1"}, "--vpc")
	w.expectAll(t, Options{Provider: "aws", Region: "eu-west-1", VPC: "vpc-1"})
}

func TestValidate(t *testing.T) {
	for options, valid := range map[Options]bool{
		{}: true, {Provider: "tencent", Region: "ap-shanghai-fsi"}: true,
		{Provider: "ibm"}: false, {Provider: "azure", Region: "westeurope"}: true, {Region: "Europe"}: false,
	} {
		if err := options.Validate(); (err == nil) != valid {
			t.Errorf("%+v gave %v", options, err)
		}
	}
}
