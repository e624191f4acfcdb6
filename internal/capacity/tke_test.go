package capacity_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/capacity"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

// tkeCluster has one node with 5 of its 27 addresses bound, and a pod subnet.
func tkeCluster(free int) *eksfixture.Cluster {
	const resource = "tke.cloud.tencent.com/eni-ip"
	c := eksfixture.New(nil)
	node := c.AddSubnet("subnet-nodes", "10.0.0.0/24", "a").AddNode("a", "SA2.LARGE8", 64, 4)
	c.AddSubnet("subnet-pods", "10.0.4.0/22", "a").Available = free
	node.ProviderID, node.Capacity, node.Allocatable[resource] = "qcloud:///1/i-a", snapshot.Resources{resource: 27}, 5
	c.Workloads, c.Pods, c.Cloud.Provider, c.Cloud.TKE = nil, nil, snapshot.Tencent, &snapshot.TKECluster{PodSubnets: []string{"subnet-pods"}}
	c.Coverage = append(c.Coverage, snapshot.Listing{Kind: snapshot.KindPodSubnets})
	return c
}

func TestTKEGrowsFromAllocatableToCapacity(t *testing.T) {
	for free, want := range map[int]capacity.Fit{0: exactly(5, cni.LimitSubnetAddresses), 4: exactly(9, cni.LimitSubnetAddresses), 200: exactly(27, cni.LimitENISlots)} {
		c := tkeCluster(free)
		if got := capacity.New(c.Network()).PodsThatFit(anyNode); got != want {
			t.Errorf("with %d free: got %+v, want %+v", free, got, want)
		}
		if slices.Contains(risksOf(c), "max-pods-above-limit eni-slots Node/a") {
			t.Error("the scheduler stops at the extended resource, so max-pods is no risk")
		}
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
	content, err := os.ReadFile("../../../shared/data/tke-api-example-pod-limits.csv")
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
