package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/finding"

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
		node := lab.Node(fmt.Sprint("node-", len(zoneOf)), lab.NodeLabel(zoneKey, zone),
			lab.Offers(corev1.ResourceCPU, "4"))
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

func TestThePrintedPatchKeepsKarpenterOutOfAZoneOnce(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	apply := func(manifest string) {
		command := in.Kubectl("apply", "-f", "-")
		command.Stdin = manifest
		command.Expect(t, 0)
	}
	for _, kind := range [][2]string{{"NodePool", "nodepools.karpenter.sh"},
		{"EC2NodeClass", "ec2nodeclasses.karpenter.k8s.aws"}} {
		plural, group, _ := strings.Cut(kind[1], ".")
		apply(fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec: {group: %s, scope: Cluster, names: {kind: %s, plural: %s}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object,
	x-kubernetes-preserve-unknown-fields: true}}}]}`, kind[1], group, kind[0], plural))
		in.Kubectl("wait", "--for=condition=Established", "crd", kind[1]).Expect(t, 0)
	}
	apply(`apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: work}
spec: {template: {spec: {nodeClassRef: {kind: EC2NodeClass, name: main}, requirements: []}}}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: main}
spec: {subnetSelectorTerms: [{id: ` + fragmentedSubnet + `}, {id: ` + roomySubnet + `}]}`)
	in.Kubectl("label", "nodes", "--all", "karpenter.sh/nodepool=work").Expect(t, 0)
	steps := func() []finding.Step {
		var report capacity.Report
		if err := json.Unmarshal([]byte(in.podberth(in.Identity, "capacity", "-o", "json").Run(t).Stdout),
			&report); err != nil {
			t.Fatal(err)
		}
		return report.Steps
	}
	printed := steps()
	if len(printed) == 0 {
		t.Fatal("no step is printed for the full zone")
	}
	patch := lab.Command{Path: "/bin/sh",
		Args: []string{"-c", strings.Replace(printed[0].Command, "kubectl", in.KubectlPath(), 1)}}
	patch.Kubeconfig = in.Kubeconfig
	patch.Expect(t, 0)
	patch.Expect(t, 1)
	if left := steps(); len(left) > 0 {
		t.Errorf("the pool still starts nodes in the full zone: %v", left)
	}
}
