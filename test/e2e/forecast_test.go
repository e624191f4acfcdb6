package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/test/lab"
	corev1 "k8s.io/api/core/v1"
)

// The test plays the autoscaler: it adds the nodes that the forecast names, and the real scheduler places the pods.
func TestScaleAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	const zoneKey, replicas = corev1.LabelTopologyZone, 16
	l := lab.Start(t, lab.Options{})
	ns, zoneOf := l.Namespace(t), map[string]string{}
	addNode := func(zone string) *corev1.Node {
		node := lab.Node(fmt.Sprint("node-", len(zoneOf)), lab.NodeLabel(zoneKey, zone), lab.Offers(corev1.ResourceCPU, "4"))
		zoneOf[node.Name] = zone
		return node
	}
	reserved := addNode("b")
	reserved.Spec.Taints = []corev1.Taint{{Key: "reserved", Effect: corev1.TaintEffectNoSchedule}}
	web := lab.Deployment(ns, "web", 2, lab.Requests(corev1.ResourceCPU, "1"))
	web.Spec.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
		{MaxSkew: 1, TopologyKey: zoneKey, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: web.Spec.Selector},
	}
	l.Create(t, addNode("a"), addNode("a"), addNode("a"), addNode("b"), reserved, web)
	l.ReadyPods(t, ns, "web", 2)

	var report capacity.Report
	result := l.Podberth("capacity", "-n", ns, "--scale", fmt.Sprint("deploy/web=", replicas), "-o", "json").Run(t)
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || *report.WhatIf.NewNodes != 1 {
		t.Fatalf("want one new node: %v: %s", err, result)
	}
	l.Kubectl("scale", "-n", ns, "deploy/web", fmt.Sprint("--replicas=", replicas)).Expect(t, 0)
	lab.Until(t, "pods that need a new node", func() bool {
		return slices.ContainsFunc(l.Pods(t, ns, "web"), func(pod corev1.Pod) bool {
			return len(pod.Status.Conditions) > 0 && pod.Status.Conditions[0].Reason == corev1.PodReasonUnschedulable
		})
	})
	want, got := map[string]int{}, map[string]int{}
	for _, share := range report.WhatIf.Zones {
		want[share.Zone] = 1 + share.PodsOnExistingNodes + share.PodsOnNewNodes
		for range share.NewNodes {
			l.Create(t, addNode(share.Zone))
		}
	}
	for _, pod := range l.ReadyPods(t, ns, "web", replicas) {
		got[zoneOf[pod.Spec.NodeName]]++
	}
	if !maps.Equal(got, want) {
		t.Errorf("the scheduler placed %v, and the forecast was %v", got, want)
	}
}
