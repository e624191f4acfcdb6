package capacity_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/azure"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

func between(least, most int) capacity.Fit {
	return capacity.Fit{Least: least, Most: most, LimitedBy: capacity.LimitUnknown}
}

func wantGap(t *testing.T, model *capacity.Model, words string) {
	t.Helper()
	gaps := model.Gaps()
	if !slices.ContainsFunc(gaps, func(gap snapshot.Gap) bool { return strings.Contains(gap.Summary+gap.Command, words) }) {
		t.Errorf("no gap says %q: %+v", words, gaps)
	}
}

func unread(c *eksfixture.Cluster, kind snapshot.Kind) {
	c.Coverage = slices.DeleteFunc(c.Coverage, func(listing snapshot.Listing) bool { return listing.Kind == kind })
}

func TestUnattributedAddressesMaySpoilBlocks(t *testing.T) {
	c := eksfixture.New(eksfixture.Prefixes())
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/25", "a")
	subnet.AddNode("a", "m5.large", 110, 4)
	subnet.Available -= 4
	model := capacity.New(c.Network())
	if got, want := model.PodsThatFit(anyNode), between(2*16, 6*16); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for pods, want := range map[int]capacity.Answer{32: capacity.Yes, 33: capacity.Unknown, 97: capacity.No} {
		if got := whatIf(t, model, capacity.Change{Pods: pods}); got.Answer != want {
			t.Errorf("%d pods: got %s, want %s", pods, got.Answer, want)
		}
	}
	wantGap(t, model, "4 used IP addresses")
}

func TestUnreadReservationsMayHoldBlocks(t *testing.T) {
	c := eksfixture.New(eksfixture.Prefixes())
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/26", "a")
	subnet.AddNode("a", "m5.large", 110, 4)
	subnet.Reserve(1, false)
	subnet.Reserve(2, false)
	c.Cloud.Reservations = nil
	unread(c, snapshot.KindReservation)
	if got, want := capacity.New(c.Network()).PodsThatFit(anyNode), between(0, 32); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestUnreadPodsLeaveANewNodesLoadOpen(t *testing.T) {
	c := eksfixture.New(nil)
	c.AddSubnet("subnet-a", "10.0.0.0/22", "a").AddNode("a", "m5.large", 29, 4)
	unread(c, snapshot.KindPod)
	model := capacity.New(c.Network())
	// Of 1,018 addresses, a full node takes 30, and one with a single pod 20.
	if got, want := model.NodesThatFit(anyNode), between(33, 51); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := whatIf(t, model, capacity.Change{Nodes: 40}); got.Answer != capacity.Unknown || !strings.Contains(got.Reason, "At least 33") {
		t.Errorf("with no load given: got %+v", got)
	}
	if got := whatIf(t, model, capacity.Change{Nodes: 40, PodsPerNode: cni.Known(5)}); got.Answer != capacity.Yes {
		t.Errorf("with a load given: got %+v", got)
	}
}

func TestUnreadAgentLeavesNewNodesOpen(t *testing.T) {
	c := eksfixture.New(nil)
	c.AddSubnet("subnet-a", "10.0.0.0/22", "a").AddNode("a", "m5.large", 29, 4)
	c.Workloads, c.Pods, c.Cloud.Interfaces = nil, nil, nil
	unread(c, snapshot.KindInterface)
	model := capacity.New(c.Network())
	if got := whatIf(t, model, capacity.Change{Nodes: 1, PodsPerNode: cni.Known(5)}); got.Answer != capacity.Unknown {
		t.Errorf("the node might need a /28 block, yet: %+v", got)
	}
	wantGap(t, model, "daemonset aws-node")
}

func TestAutoModeIsNotStoppedByBlocks(t *testing.T) {
	c := eksfixture.New(nil)
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/26", "a")
	subnet.AddNode("a", "m5.large", 110, 4).Delegate(1).Labels["eks.amazonaws.com/compute-type"] = "auto"
	subnet.Balancer(40)
	c.Workloads, c.Pods = nil, nil
	model := capacity.New(c.Network())
	if got, want := model.PodsThatFit(anyNode), between(16, 110); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	wantGap(t, model, "Auto Mode")
}

func TestAnAskedLoadMustFitTheNode(t *testing.T) {
	ranges := onPremises("a")
	ranges.Nodes[0].PodCIDRs, ranges.PodRanges = cidrs("10.244.0.0/26"), cidrs("10.244.0.0/16")
	prefixes := eksfixture.New(eksfixture.Prefixes())
	prefixes.AddSubnet("subnet-a", "10.0.0.0/20", "a").AddNode("a", "m5.large", 110, 4)
	for limit, test := range map[cni.Limit]struct {
		cluster *eksfixture.Cluster
		most    int
	}{cni.LimitNodeRange: {ranges, 61}, cni.LimitMaxPods: {prefixes, 108}} {
		model := capacity.New(test.cluster.Network())
		full, over := whatIf(t, model, capacity.Change{Nodes: 1, PodsPerNode: cni.Known(test.most)}), whatIf(t, model, capacity.Change{Nodes: 1, PodsPerNode: cni.Known(test.most + 1)})
		if full.Answer != capacity.Yes || over.Answer != capacity.No || over.LimitedBy != limit {
			t.Errorf("%s: %d pods get %+v, and one more %+v", limit, test.most, full, over)
		}
	}
}

func TestARangeNearAnUnreadPodRangeIsUndecided(t *testing.T) {
	c := onPremises("a")
	c.Nodes[0].PodCIDRs, c.Nodes[0].ProviderID = cidrs("10.8.0.0/24"), "gce://project/zone/a"
	c.Add(&snapshot.ServiceRange{CIDRs: cidrs("172.16.0.0/20")})
	for cidr, want := range map[string]capacity.Answer{"10.8.16.0/20": capacity.Unknown, "100.64.0.0/20": capacity.Yes} {
		if got, err := capacity.New(c.Network()).CheckSubnet(cidr, "", 0); err != nil || got.Answer != want {
			t.Errorf("%s: got %+v, error %v; want %s", cidr, got, err, want)
		}
	}
}

func onAzure(networkType string, names ...string) *eksfixture.Cluster {
	c := onPremises(names...)
	for _, node := range c.Nodes {
		node.ProviderID, node.Labels["kubernetes.azure.com/podnetwork-type"] = "azure:///"+node.Name, networkType
		node.Labels[corev1.LabelInstanceTypeStable] = "Standard_D4s_v5"
	}
	return c
}

func TestAzureOverlay(t *testing.T) {
	c := onAzure("overlay", "a", "b")
	model := capacity.New(c.Network())
	if pods, nodes := model.PodsThatFit(anyNode), model.NodesThatFit(anyNode); pods != exactly(220, cni.LimitMaxPods) || nodes.Number().Known {
		t.Errorf("without the pod range: pods %+v, nodes %+v", pods, nodes)
	}
	wantGap(t, model, "networkProfile.podCidr")
	if _, err := model.ProposeSubnet("", 0); err == nil {
		t.Error("a subnet gives an overlay no addresses, yet one was proposed")
	}
	c.Add(&snapshot.NodeIPAM{
		Meta: c.Meta(azure.KindNodeNetworkConfig, "kube-system", "a"), Overlay: true,
		SubnetCIDR: netip.MustParsePrefix("10.244.0.0/20"),
	})
	if got, want := capacity.New(c.Network()).NodesThatFit(anyNode), exactly(14, cni.LimitClusterRange); got != want {
		t.Errorf("with a node's record: got %+v, want %+v", got, want)
	}
	c.PodRanges = cidrs("10.244.0.0/22")
	if got, want := capacity.New(c.Network()).NodesThatFit(anyNode), exactly(2, cni.LimitClusterRange); got != want {
		t.Errorf("with --pod-range: got %+v, want %+v", got, want)
	}
}

func TestAzureSubnetsAreNeverGuessed(t *testing.T) {
	c := onAzure("vnet", "a")
	c.Add(&snapshot.NodeIPAM{
		Meta: c.Meta(azure.KindNodeNetworkConfig, "kube-system", "a"), Held: 16, Subnet: "pods",
		SubnetCIDR: netip.MustParsePrefix("10.8.0.0/22"),
	})
	model := capacity.New(c.Network())
	if got, want := model.PodsThatFit(anyNode), between(16, 110); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	proposal, err := model.ProposeSubnet("", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, got := range []*capacity.Verdict{proposal, whatIf(t, model, capacity.Change{Nodes: 1, InstanceType: "Standard_D8s_v5"})} {
		if got.Answer != capacity.Unknown || strings.Contains(wording(got), "aws") {
			t.Errorf("got %+v", got)
		}
	}
	wantGap(t, model, "az network vnet")
}
