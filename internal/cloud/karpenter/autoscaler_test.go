package karpenter_test

import (
	"slices"
	"testing"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/karpenter"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/cnitest"
	corev1 "k8s.io/api/core/v1"
)

func pool(t *testing.T, body string, others ...string) *cloud.AutoscaledPool {
	t.Helper()
	document := `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: p}, ` + body + `}`
	return karpenter.Autoscaler.Pools(cnitest.Snapshot(t, append(others, document)...))["p"]
}

func TestTheTightestLimitCountsTheNodesLeft(t *testing.T) {
	like := &snapshot.Node{Capacity: snapshot.Resources{corev1.ResourceCPU: 4000}}
	for body, want := range map[string]int{
		`spec: {limits: {cpu: 20}}, status: {resources: {cpu: 7}}`:                     3,
		`spec: {limits: {cpu: 20, nodes: 3}}, status: {resources: {cpu: 4, nodes: 1}}`: 2,
		`spec: {limits: {cpu: 20}}, status: {resources: {cpu: 24}}`:                    0,
	} {
		p := pool(t, body)
		if left, isLimited := p.NodesLeft(like); left != want || !isLimited || len(p.RaiseLimits) != 1 {
			t.Errorf("%s: got %d, %t and %d steps", body, left, isLimited, len(p.RaiseLimits))
		}
	}
	if _, isLimited := pool(t, `spec: {limits: {nvidia.com/gpu: 1}}`).NodesLeft(like); isLimited {
		t.Error("a limit on a resource that the node lacks was counted")
	}
}

func TestTheNodeClassSetsMaxPodsBeforeThePool(t *testing.T) {
	const body = `spec: {template: {spec: {kubelet: {maxPods: 30}, nodeClassRef: {name: c}}}}`
	const class = `{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: c},
  spec: {kubelet: {maxPods: 58}}}`
	if alone := pool(t, body); alone.MaxPods != 30 || alone.SubnetsKnown {
		t.Errorf("without its class, the pool is %+v", alone)
	}
	if got := pool(t, body, class).MaxPods; got != 58 {
		t.Errorf("with its class, max-pods is %d", got)
	}
}

func TestAClaimCountsUntilItsNodeJoins(t *testing.T) {
	claim := func(name, status string) string {
		return `{apiVersion: karpenter.sh/v1, kind: NodeClaim, status: {` + status + `}, metadata: {name: ` + name +
			`, labels: {karpenter.sh/nodepool: p, topology.kubernetes.io/zone: ` + name + `}}}`
	}
	got := karpenter.Autoscaler.Claims(cnitest.Snapshot(t, claim("a", "")))
	if want := []cloud.NodeClaim{{Pool: "p", Zone: "a"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	cnitest.Decodes(t, map[string]snapshot.Fact{claim("b", "nodeName: joined"): nil})
}
