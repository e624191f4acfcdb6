package capacity_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/cilium"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

// ciliumCluster has one m5.large whose first interface is full, and no pod.
func ciliumCluster(mode string, free int, record *snapshot.NodeIPAM) *eksfixture.Cluster {
	c := eksfixture.New(nil)
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/22", "a")
	subnet.AddNode("a", "m5.large", 110, 4, offsets(5, 9)...)
	subnet.Available, c.Workloads, c.Pods = free, nil, nil
	record.Meta = c.Meta(cilium.KindCiliumNode, "", "a")
	c.Add(record)
	c.Add(&snapshot.Workload{
		Meta:      c.Meta(snapshot.KindDaemonSet, "kube-system", "cilium"),
		Component: &snapshot.Component{Role: cilium.Agent},
	})
	c.Add(&snapshot.ConfigMap{Meta: c.Meta(snapshot.KindConfigMap, "kube-system", "cilium-config"), Settings: snapshot.Settings{"ipam": mode}})
	c.Coverage = append(c.Coverage, snapshot.Listing{Kind: cilium.KindCiliumNode})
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
	c.Add(&snapshot.IPPool{
		Meta:      c.Meta(cilium.KindCiliumPodIPPool, "", "default"),
		CIDRs:     []netip.Prefix{netip.MustParsePrefix("10.8.0.0/26"), netip.MustParsePrefix("10.9.0.0/27")},
		BlockBits: 27,
	})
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

// twoPools has a node with a range of the default pool, which has no other, and one of a pool that pods must name.
func twoPools(other string) *eksfixture.Cluster {
	c := ciliumCluster("multi-pool", 100, &snapshot.NodeIPAM{Pools: []string{"default", "mars"}, PodCIDRs: slices.Concat(cidrs("10.8.0.0/27"), cidrs("10.9.0.0/27"))})
	c.Add(&snapshot.IPPool{
		Meta: c.Meta(cilium.KindCiliumPodIPPool, "", "default"), CIDRs: cidrs("10.8.0.0/27"), BlockBits: 27,
	})
	c.Add(&snapshot.IPPool{Meta: c.Meta(cilium.KindCiliumPodIPPool, "", "mars"), CIDRs: cidrs(other), BlockBits: 27})
	for _, address := range []string{"10.8.0.5", "10.9.0.5", "10.9.0.6"} {
		c.Add(&snapshot.Pod{Meta: c.Meta(snapshot.KindPod, "shop", address), Node: "a", Phase: corev1.PodRunning, IPs: []netip.Addr{netip.MustParseAddr(address)}})
	}
	return c
}

func TestCiliumPodsDoNotSpillIntoAnotherPool(t *testing.T) {
	model := capacity.New(twoPools("10.9.0.0/16").Network())
	if pods, nodes := model.PodsThatFit(anyNode), model.NodesThatFit(anyNode); pods != exactly(27, cni.LimitIPPool) || nodes != exactly(0, cni.LimitIPPool) {
		t.Errorf("pods %+v, nodes %+v", pods, nodes)
	}
	if r, err := model.Report(""); err != nil || r.Pools[1].PodsThatFit.Known || r.Pools[1].FreeBlocks != cni.Known(2047) {
		t.Errorf("got %+v, error %v; want the other pool's blocks, and no count of pods", r, err)
	}
	got, err := model.ProposeSubnet("", 0)
	if err != nil {
		t.Fatal(err)
	}
	if ran, want := runSteps(t, got), `patch ciliumpodippool default --type json -p [{"op":"add","path":"/spec/ipv4/cidrs/-","value":"100.64.0.0/24"}]`; !strings.Contains(ran, want) {
		t.Errorf("the steps do not run %q:\n%s", want, ran)
	}
}

func TestAFullNamedPoolIsARisk(t *testing.T) {
	risks := capacity.Risks(twoPools("10.9.0.0/27").Network())
	if !slices.ContainsFunc(risks, func(risk finding.Finding) bool {
		return risk.Code == finding.HeadroomLow && risk.Subject.Name() == "mars"
	}) {
		t.Errorf("got %+v", risks)
	}
}

func TestCiliumPoolsNotRead(t *testing.T) {
	c := twoPools("10.9.0.0/16")
	c.IPPools = nil
	model := capacity.New(c.Network())
	if got, want := model.PodsThatFit(anyNode), between(0, 107); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	wantGap(t, model, "ciliumpodippools")
}

func TestCiliumENIMayUseAnotherSubnet(t *testing.T) {
	c := ciliumCluster("eni", 0, &snapshot.NodeIPAM{Held: 9})
	c.AddSubnet("subnet-b", "10.0.4.0/22", "a")
	if got, want := capacity.New(c.Network()).PodsThatFit(anyNode), between(7, 25); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestCiliumOnAnotherCloudGetsNoAdviceForAWS(t *testing.T) {
	c := ciliumCluster("azure", 0, &snapshot.NodeIPAM{Held: 9})
	c.Cloud, c.Nodes[0].ProviderID, c.Nodes[0].Labels[corev1.LabelInstanceTypeStable] = snapshot.Cloud{}, "azure:///a", "Standard_D4s_v5"
	model := capacity.New(c.Network())
	if got, want := model.PodsThatFit(anyNode), between(7, 110); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	_, err := model.ProposeSubnet("a", 0)
	if said := fmt.Sprint(err, model.Gaps(), whatIf(t, model, capacity.Change{Nodes: 1})); err == nil || strings.Contains(said, "aws") {
		t.Errorf("got %s", said)
	}
}
