package capacity_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/capacity"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

// ciliumCluster has one m5.large whose first interface is full, and no pod.
func ciliumCluster(mode string, free int, record *snapshot.NodeIPAM) *eksfixture.Cluster {
	c := eksfixture.New(nil)
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/22", "a")
	subnet.AddNode("a", "m5.large", 110, 4, offsets(5, 9)...)
	subnet.Available, c.Workloads, c.Pods = free, nil, nil
	record.Meta = c.Meta(snapshot.KindCiliumNode, "", "a")
	c.Add(record)
	c.Add(&snapshot.Workload{Meta: c.Meta(snapshot.KindDaemonSet, "kube-system", "cilium"), Component: &snapshot.Component{Role: snapshot.Cilium}})
	c.Add(&snapshot.ConfigMap{Meta: c.Meta(snapshot.KindConfigMap, "kube-system", "cilium-config"), Settings: snapshot.Settings{"ipam": mode}})
	c.Coverage = append(c.Coverage, snapshot.Listing{Kind: snapshot.KindCiliumNode})
	return c
}

func ciliumENI(free int) *capacity.Model {
	return capacity.New(ciliumCluster("eni", free, &snapshot.NodeIPAM{Held: 9}).Network())
}

func TestCiliumENIPods(t *testing.T) {
	// The agent has 2 of the node's 9. Each further interface takes an address of its own.
	for free, want := range map[int]capacity.Fit{
		1: exactly(7, cni.LimitSubnetAddresses), 2: exactly(8, cni.LimitSubnetAddresses),
		19: exactly(24, cni.LimitSubnetAddresses), 20: exactly(25, cni.LimitENISlots),
	} {
		if got := ciliumENI(free).PodsThatFit(anyNode); got != want {
			t.Errorf("with %d free: got %+v, want %+v", free, got, want)
		}
	}
}

func TestCiliumENINodes(t *testing.T) {
	// A node takes 13: 2 for its agent, 1 for its pod, 8 warm, and 2 for the interfaces. The last can start with 4.
	for free, want := range map[int]int{133: 10, 134: 11} {
		if got := ciliumENI(free).NodesThatFit(anyNode); got != exactly(want, cni.LimitSubnetAddresses) {
			t.Errorf("with %d free: got %+v, want %d", free, got, want)
		}
	}
}

func TestCiliumPreAllocate(t *testing.T) {
	// From 7 warm to 16 takes a second interface.
	change := capacity.Change{Settings: snapshot.Settings{"pre-allocate": "16"}}
	if got := whatIf(t, ciliumENI(9), change); got.Answer != capacity.No || got.LimitedBy != cni.LimitSubnetAddresses {
		t.Errorf("with 9 free: got %+v", got)
	}
	if got := whatIf(t, ciliumENI(10), change); got.Answer != capacity.Yes || !strings.Contains(got.Steps[0].Command, "ciliumnodes") {
		t.Errorf("with 10 free: got %+v", got)
	}
}

func TestCiliumMultiPool(t *testing.T) {
	c := ciliumCluster("multi-pool", 100, &snapshot.NodeIPAM{Pools: []string{"default"}, PodCIDRs: []netip.Prefix{netip.MustParsePrefix("10.8.0.0/27")}})
	c.Add(&snapshot.IPPool{Meta: c.Meta(snapshot.KindCiliumPodIPPool, "", "default"), CIDRs: []netip.Prefix{netip.MustParsePrefix("10.8.0.0/26"), netip.MustParsePrefix("10.9.0.0/27")}, BlockBits: 27})
	model := capacity.New(c.Network())
	// Three ranges of 32 lose their first and last address, and the agent takes 2.
	if got, want := model.PodsThatFit(anyNode), exactly(3*30-2, cni.LimitIPPool); got != want {
		t.Errorf("pods: got %+v, want %+v", got, want)
	}
	for pods, want := range map[int]capacity.Answer{28: capacity.Yes, 29: capacity.No} {
		if got := whatIf(t, model, capacity.Change{Nodes: 2, PodsPerNode: cni.Known(pods)}); got.Answer != want {
			t.Errorf("2 nodes with %d pods: got %s, want %s", pods, got.Answer, want)
		}
	}
}
