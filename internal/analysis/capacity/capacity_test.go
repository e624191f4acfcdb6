package capacity_test

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/calico"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

var offsets = eksfixture.Range

func anyNode(*snapshot.Node) bool { return true }

func exactly(count int, limit cni.Limit) capacity.Fit {
	return capacity.Fit{Least: count, Most: count, LimitedBy: limit}
}

// idleNode adds an m5.large with one full interface, as a new node has.
func idleNode(subnet eksfixture.Subnet, name string, first int) *eksfixture.Node {
	return subnet.AddNode(name, "m5.large", 29, first, offsets(first+1, 9)...)
}

func TestPodsThatFit(t *testing.T) {
	prefixes := eksfixture.Prefixes()
	for name, test := range map[string]struct {
		settings snapshot.Settings
		cidr     string
		build    func(*eksfixture.Cluster, eksfixture.Subnet)
		want     capacity.Fit
	}{
		"max-pods": {nil, "10.0.0.0/24", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			idleNode(s, "a", 4).Run(5)
		}, exactly(22, cni.LimitMaxPods)},
		"ENI slots": {nil, "10.0.0.0/24", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			s.AddNode("a", "m5.large", 110, 4)
		}, exactly(27, cni.LimitENISlots)},
		// 17 are free: two go to new interfaces, and 15 join the 9 warm ones.
		"each new interface takes an address": {nil, "10.0.0.0/27", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			idleNode(s, "a", 4)
		}, exactly(24, cni.LimitSubnetAddresses)},
		"nodes share the subnet": {nil, "10.0.0.0/27", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			idleNode(s, "a", 4)
			idleNode(s, "b", 14)
		}, exactly(18+6, cni.LimitSubnetAddresses)},
		"waiting pods go first": {nil, "10.0.0.0/27", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			idleNode(s, "a", 4).Run(12)
		}, exactly(12, cni.LimitSubnetAddresses)},
		"free addresses but no block": {prefixes, "10.0.0.0/26", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			s.AddNode("a", "m5.large", 110, 4).Delegate(1).Run(10)
			s.Balancer(40)
		}, exactly(6, cni.LimitSubnetBlocks)},
		"a prefix reservation serves, an explicit one does not": {prefixes, "10.0.0.0/26", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			s.AddNode("a", "m5.large", 110, 4)
			s.Reserve(1, false)
			s.Reserve(2, true)
		}, exactly(16, cni.LimitSubnetBlocks)},
		"a tagged subnet serves a node with a spare interface": {prefixes, "10.0.0.0/27", func(c *eksfixture.Cluster, s eksfixture.Subnet) {
			s.AddNode("a", "m5.large", 110, 4)
			c.AddSubnet("subnet-b", "10.0.4.0/22", "a").ForCNI()
		}, exactly(108, cni.LimitMaxPods)},
		"a tagged subnet is no use without one": {prefixes, "10.0.0.0/27", func(c *eksfixture.Cluster, s eksfixture.Subnet) {
			s.AddNode("a", "m5.large", 110, 4).Attach(s, 5).Attach(s, 6)
			c.AddSubnet("subnet-b", "10.0.4.0/22", "a").ForCNI()
		}, exactly(0, cni.LimitSubnetBlocks)},
		"a minimum alone caps the pool": {snapshot.Settings{"MINIMUM_IP_TARGET": "12"}, "10.0.0.0/24", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			idleNode(s, "a", 4)
		}, exactly(12, cni.LimitWarmTargets)},
		"custom networking with no ENIConfig": {snapshot.Settings{"AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG": "true"}, "10.0.0.0/24", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			s.AddNode("a", "m5.large", 29, 4)
		}, exactly(0, cni.LimitNoPodSubnet)},
		"cordoned": {nil, "10.0.0.0/24", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			idleNode(s, "a", 4).Unschedulable = true
		}, exactly(0, capacity.LimitCordoned)},
		"an unknown type has only its warm addresses for certain": {nil, "10.0.0.0/24", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			s.AddNode("a", "z99.vast", 29, 4, 5, 6)
		}, capacity.Fit{Least: 2, Most: 27, LimitedBy: capacity.LimitUnknown}},
		"no cloud evidence": {nil, "10.0.0.0/24", func(c *eksfixture.Cluster, s eksfixture.Subnet) {
			idleNode(s, "a", 4)
			c.Cloud = snapshot.Cloud{}
		}, capacity.Fit{Least: 0, Most: 27, LimitedBy: capacity.LimitUnknown}},
		"sandboxes fail for a reason that no count shows": {nil, "10.0.0.0/24", func(c *eksfixture.Cluster, s eksfixture.Subnet) {
			pod := s.AddNode("a", "m5.large", 29, 4).Run(1)[0]
			c.Add(&snapshot.Event{About: pod.Ref, Reason: "FailedCreatePodSandBox", Last: c.ObservedAt})
		}, capacity.Fit{Least: 0, Most: 26, LimitedBy: capacity.LimitUnknown}},
	} {
		t.Run(name, func(t *testing.T) {
			c := eksfixture.New(test.settings)
			test.build(c, c.AddSubnet("subnet-a", test.cidr, "a"))
			if got := capacity.New(c.Network()).PodsThatFit(anyNode); got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}

func TestNodesThatFit(t *testing.T) {
	for name, test := range map[string]struct {
		settings snapshot.Settings
		pods     int
		want     capacity.Fit
	}{
		// 1,018 are free. A node with a pod takes 20, and the last needs only 2 of the 18 left.
		"a warm interface each":  {nil, 0, exactly(51, cni.LimitSubnetAddresses)},
		"loaded like the others": {nil, 20, exactly(34, cni.LimitSubnetAddresses)},
		"lean targets":           {snapshot.Settings{"WARM_IP_TARGET": "1"}, 2, exactly(254, cni.LimitSubnetAddresses)},
		// 62 blocks are free, and 26 addresses beside them. The 27th node's own address breaks a block.
		"two prefixes each": {eksfixture.Prefixes(), 3, exactly(31, cni.LimitSubnetBlocks)},
	} {
		c := eksfixture.New(test.settings)
		c.AddSubnet("subnet-a", "10.0.0.0/22", "a").AddNode("a", "m5.large", 29, 4).Run(test.pods)
		if got := capacity.New(c.Network()).NodesThatFit(anyNode); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestCountsAgreeWithEachOther(t *testing.T) {
	for seed := range 200 {
		c, subnet := eksfixture.Scattered(uint64(seed), 22+seed%4, 1+seed%9)
		model := capacity.New(c.Network())
		r, err := model.Report("")
		if err != nil {
			t.Fatal(err)
		}
		row := r.Subnets[0]
		parts := row.Reserved
		for _, part := range []cni.Number{row.FreeAddresses, row.AddressesInUse, row.AddressesWarm, row.Stranded, row.Primaries, row.Others, row.Unattributed} {
			parts += part.Value
		}
		if parts != cni.Size(subnet.CIDR) || row.Unattributed != cni.Known(0) {
			t.Fatalf("seed %d: the parts of %+v add up to %d", seed, row, parts)
		}
		fit, alone := r.Total.PodsThatFit, 0
		for _, node := range r.Nodes {
			alone += node.PodsThatFit.Value
		}
		if !fit.Known || fit.Value > alone || fit.Value > r.Total.AddressesWarm.Value+16*row.FreeBlocks.Value {
			t.Fatalf("seed %d: %s pods fit, but the nodes alone take %d, with %s warm and %s blocks free", seed, fit, alone, r.Total.AddressesWarm, row.FreeBlocks)
		}
		nodes := r.Total.NodesThatFit.Value
		for change, want := range map[*capacity.Change]capacity.Answer{
			{Pods: fit.Value}: capacity.Yes, {Pods: fit.Value + 1}: capacity.No, {Nodes: nodes}: capacity.Yes, {Nodes: nodes + 1}: capacity.No,
		} {
			if got := whatIf(t, model, *change); got.Answer != want {
				t.Fatalf("seed %d: %s: %s, %s", seed, got.Question, got.Answer, got.Reason)
			}
		}
	}
}

func TestPlacerSharesTheSubnet(t *testing.T) {
	c := eksfixture.New(eksfixture.Prefixes())
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/26", "a")
	a, b := subnet.AddNode("a", "m5.large", 110, 4), subnet.AddNode("b", "m5.large", 110, 5)
	placer := capacity.New(c.Network()).Placer()
	// The first pod makes a take one block and keep the other warm.
	if got := []capacity.Answer{placer.Place(a.Node), placer.Place(b.Node), placer.Place(a.Node)}; !slices.Equal(got, []capacity.Answer{capacity.Yes, capacity.No, capacity.Yes}) {
		t.Errorf("got %v", got)
	}
}

// onPremises returns nodes with no cloud and no aws-node.
func onPremises(names ...string) *eksfixture.Cluster {
	c := eksfixture.New(nil)
	c.Workloads, c.Cloud = nil, snapshot.Cloud{}
	for _, name := range names {
		c.Add(&snapshot.Node{Meta: c.Meta(snapshot.KindNode, "", name), Allocatable: snapshot.Resources{corev1.ResourcePods: 110}})
	}
	return c
}

func cidrs(cidr string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(cidr)} }

func TestNodeRanges(t *testing.T) {
	c := onPremises("a", "b")
	c.Nodes[0].PodCIDRs, c.Nodes[1].PodCIDRs = cidrs("10.244.0.0/26"), cidrs("10.244.0.64/26")
	model := capacity.New(c.Network())
	if pods, nodes := model.PodsThatFit(anyNode), model.NodesThatFit(anyNode); pods != exactly(122, cni.LimitNodeRange) || nodes.Number().Known {
		t.Errorf("without the pod range: pods %+v, nodes %+v", pods, nodes)
	}
	c.PodRanges = cidrs("10.244.0.0/22")
	if got := capacity.New(c.Network()).NodesThatFit(anyNode); got != exactly(14, cni.LimitClusterRange) {
		t.Errorf("with it: %+v", got)
	}
}

func TestARangeThatRefusesANewPodPromisesNoRoom(t *testing.T) {
	c := onPremises("a")
	c.Nodes[0].PodCIDRs = cidrs("10.244.0.0/28")
	pod := &snapshot.Pod{Meta: c.Meta(snapshot.KindPod, "shop", "web"), Node: "a", Phase: "Pending"}
	pod.Created = c.ObservedAt
	c.Add(pod)
	c.Add(&snapshot.Event{About: pod.Ref, Reason: "FailedCreatePodSandBox", Last: c.ObservedAt})
	if got := capacity.New(c.Network()).PodsThatFit(anyNode); got.Least != 0 || got.Most != 12 {
		t.Errorf("got %+v, want between 0 and 12", got)
	}
}

func TestCalicoBorrowsUnlessStrict(t *testing.T) {
	// The pool has two blocks. Each node owns one, and a's is full.
	for strict, want := range map[bool]int{false: 63, true: 0} {
		c := onPremises("a", "b")
		c.Coverage = append(c.Coverage, snapshot.Listing{Kind: calico.KindIPAMBlock})
		c.Add(&snapshot.IPPool{
			Meta: c.Meta(calico.KindIPPool, "", "default"), CIDRs: cidrs("10.1.0.0/25"), BlockBits: 26,
		})
		c.Add(&snapshot.IPAMConfig{Meta: c.Meta(calico.KindIPAMConfig, "", "default"), StrictAffinity: strict})
		c.Add(&snapshot.IPAMBlock{
			Meta: c.Meta(calico.KindIPAMBlock, "", "a"), CIDR: cidrs("10.1.0.0/26")[0], Node: "a",
			Allocations: make([]snapshot.Allocation, 64),
		})
		c.Add(&snapshot.IPAMBlock{
			Meta: c.Meta(calico.KindIPAMBlock, "", "b"), CIDR: cidrs("10.1.0.64/26")[0], Node: "b",
			Allocations: make([]snapshot.Allocation, 1),
		})
		model := capacity.New(c.Network())
		onA := model.PodsThatFit(func(node *snapshot.Node) bool { return node.Name == "a" })
		if both := model.PodsThatFit(anyNode); onA != exactly(want, cni.LimitIPPool) || both != exactly(63, cni.LimitIPPool) {
			t.Errorf("strict %t: on a %+v, on both %+v", strict, onA, both)
		}
	}
}

func TestCalicoKeepsFourOfEachBlockOnWindows(t *testing.T) {
	c := onPremises("a")
	c.Nodes[0].Labels[corev1.LabelOSStable] = "windows"
	c.Coverage = append(c.Coverage, snapshot.Listing{Kind: calico.KindIPAMBlock})
	c.Add(&snapshot.IPPool{Meta: c.Meta(calico.KindIPPool, "", "default"), CIDRs: cidrs("10.1.0.0/26"), BlockBits: 26})
	c.Add(&snapshot.IPAMConfig{Meta: c.Meta(calico.KindIPAMConfig, "", "default"), StrictAffinity: true})
	if got, want := capacity.New(c.Network()).PodsThatFit(anyNode), exactly(60, cni.LimitIPPool); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
