package capacity_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/cloud/tencent"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

// tkeCluster has one node with 5 of its 27 addresses bound, and a pod subnet.
func tkeCluster(free int) *eksfixture.Cluster {
	c := eksfixture.New(nil)
	node := c.AddSubnet("subnet-nodes", "10.0.0.0/24", "a").AddNode("a", "SA2.LARGE8", 64, 4)
	c.AddSubnet("subnet-pods", "10.0.4.0/22", "a").Available = free
	onTKE(c, node, 5, "subnet-pods")
	return c
}

func onTKE(c *eksfixture.Cluster, node *eksfixture.Node, bound int, podSubnets ...string) {
	const resource = "tke.cloud.tencent.com/eni-ip"
	node.ProviderID, node.Capacity, node.Allocatable[resource] = "qcloud:///1/i-a", snapshot.Resources{resource: 27}, int64(bound)
	c.Workloads, c.Pods, c.Cloud.Provider, c.Cloud.Cluster = nil, nil, tencent.Name,
		&snapshot.ManagedCluster{PodSubnets: podSubnets}
	c.Coverage = append(c.Coverage, snapshot.Listing{Kind: snapshot.KindPodSubnets})
}

func TestTKEGrowsFromAllocatableToCapacity(t *testing.T) {
	// The first interface has room for 4 more. Each further one takes an address of its own, and carries 9.
	for free, want := range map[int]capacity.Fit{
		0: exactly(5, cni.LimitSubnetAddresses), 4: exactly(9, cni.LimitSubnetAddresses), 5: exactly(9, cni.LimitSubnetAddresses),
		6: exactly(10, cni.LimitSubnetAddresses), 23: exactly(26, cni.LimitSubnetAddresses), 24: exactly(27, cni.LimitENISlots),
	} {
		c := tkeCluster(free)
		if got := capacity.New(c.Network()).PodsThatFit(anyNode); got != want {
			t.Errorf("with %d free: got %+v, want %+v", free, got, want)
		}
		if slices.Contains(risksOf(c), "max-pods-above-limit eni-slots Node/a") {
			t.Error("the scheduler stops at the extended resource, so max-pods is no risk")
		}
	}
}

func TestTKENewSubnetNeedsASpareInterface(t *testing.T) {
	for interfaces, want := range map[int]int{2: 2 + 9, 3: 3} {
		c := eksfixture.New(nil)
		node := c.AddSubnet("subnet-nodes", "10.0.0.0/24", "a").AddNode("a", "SA2.LARGE8", 64, 4)
		full := c.AddSubnet("subnet-pods", "10.0.4.0/22", "a")
		for i := range interfaces {
			node.Attach(full, 10+2*i, 11+2*i)
		}
		full.Available = 0
		c.AddSubnet("subnet-new", "10.0.8.0/22", "a")
		onTKE(c, node, interfaces, "subnet-pods", "subnet-new")
		if got := capacity.New(c.Network()).PodsThatFit(anyNode); got != exactly(want, cni.LimitSubnetAddresses) {
			t.Errorf("with %d of 3 interfaces in a full subnet: got %+v, want %d", interfaces, got, want)
		}
	}
}

func TestTKENewNodesKeepWarmAddresses(t *testing.T) {
	model := capacity.New(tkeCluster(70).Network())
	// A node takes one address for its interface, one for its pod and 5 to keep warm.
	if got, want := model.NodesThatFit(anyNode), exactly(10, cni.LimitSubnetAddresses); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	// Today's node takes 3 more for 8 warm ones, and each new one 10, but for the last.
	warmer := snapshot.Settings{"ip-min-warm-target": "8"}
	for nodes, want := range map[int]capacity.Answer{7: capacity.Yes, 8: capacity.No} {
		if got := whatIf(t, model, capacity.Change{Settings: warmer, Nodes: nodes}); got.Answer != want {
			t.Errorf("%s: got %s, want %s", got.Question, got.Answer, want)
		}
	}
	lower := whatIf(t, model, capacity.Change{Settings: snapshot.Settings{"ip-min-warm-target": "1"}})
	if strings.Contains(lower.Reason, "return") || !strings.Contains(lower.Steps[0].Command, "kubectl annotate nec") {
		t.Errorf("a lower minimum returns nothing, and is set on the nodes' configs: %+v", lower)
	}
}

func TestTKENodesOfAnotherType(t *testing.T) {
	c := tkeCluster(1000)
	c.Cloud.InstanceTypes = []*snapshot.InstanceType{{Name: "SA2.SMALL1", SharedENIPods: 5}}
	model := capacity.New(c.Network())
	for change, want := range map[*capacity.Change]capacity.Answer{
		{Nodes: 2, InstanceType: "SA2.SMALL1", Pods: 27 + 10}: capacity.Yes,
		{Nodes: 2, InstanceType: "SA2.SMALL1", Pods: 27 + 11}: capacity.No,
		{Nodes: 2, InstanceType: "SA2.VAST"}:                  capacity.Unknown,
	} {
		if got := whatIf(t, model, *change); got.Answer != want {
			t.Errorf("%s: got %s, want %s", got.Question, got.Answer, want)
		}
	}
}

func TestTKEPublishedLimits(t *testing.T) {
	content, err := os.ReadFile("../../../../shared/data/tke-api-example-pod-limits.csv")
	if err != nil {
		t.Skipf("the published table is not beside the repository: %v", err)
	}
	for _, line := range strings.Fields(string(content))[1:] {
		row := strings.Split(line, ",")
		limit, err := strconv.Atoi(row[2])
		if err != nil {
			t.Fatal(err)
		}
		c := tkeCluster(1000)
		c.Nodes[0].Allocatable[corev1.ResourcePods] = 1000
		c.Cloud.InstanceTypes = []*snapshot.InstanceType{{Name: row[1], SharedENIPods: limit}}
		got := whatIf(t, capacity.New(c.Network()), capacity.Change{Nodes: 1, InstanceType: row[1], Pods: 999})
		if want := fmt.Sprintf("Only %d of", 27+limit); !strings.HasPrefix(got.Reason, want) {
			t.Errorf("%s: %s, want %s", row[1], got.Reason, want)
		}
	}
}

func TestOnlyHeldAddressesAreCertainWhileTheIPAMControllerIsDown(t *testing.T) {
	model := func(status corev1.ConditionStatus, age time.Duration) *capacity.Model {
		c := tkeCluster(100)
		ipamd := &snapshot.Pod{Phase: corev1.PodRunning, Component: &snapshot.Component{Role: "tke-eni-ipamd"},
			Conditions: snapshot.Conditions{{Type: string(corev1.PodReady), Status: status}}}
		ipamd.Kind, ipamd.Name, ipamd.Created = snapshot.KindPod, "tke-eni-ipamd-1", c.ObservedAt.Add(-age)
		c.Pods = append(c.Pods, ipamd)
		return capacity.New(c.Network())
	}
	up, down := model(corev1.ConditionTrue, time.Hour), model(corev1.ConditionFalse, time.Hour)
	if got := model(corev1.ConditionFalse, 5*time.Second).PodsThatFit(anyNode); got != up.PodsThatFit(anyNode) {
		t.Errorf("while it starts: got %+v", got)
	}
	if got, want := up.PodsThatFit(anyNode), exactly(27, cni.LimitENISlots); got != want {
		t.Errorf("while it is up: got %+v, want %+v", got, want)
	}
	if got, want := down.PodsThatFit(anyNode), between(5, 27); got != want {
		t.Errorf("pods: got %+v, want %+v", got, want)
	}
	if got, want := down.NodesThatFit(anyNode), between(0, up.NodesThatFit(anyNode).Most); got != want {
		t.Errorf("nodes: got %+v, want %+v", got, want)
	}
	wantGap(t, down, "tke-eni-ipamd is down")
}
