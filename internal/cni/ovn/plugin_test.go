package ovn_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/test/cnitest"
)

const exhausted = "failed to assign pod addresses for pod default/shop/stuck on switch: a, " +
	"err: failed to allocate new IPs for a: subnet address pool exhausted"

func node(name, subnets string) string {
	return cnitest.ReadyNode(name, `k8s.ovn.org/node-subnets: '{"blue": ["172.16.0.0/24"], "default": `+subnets+`}'`)
}

func TestDetection(t *testing.T) {
	onAzure, ovn := cnitest.Node("a", "", `providerID: "azure:///vm/a"`), []string{"OVN-Kubernetes"}
	cnitest.Detects(t, map[string]cnitest.Cluster{
		"its agent, on Azure": {Objects: []string{onAzure, cnitest.Agent("ovnkube-node", "a")}, Want: ovn},
		"its annotation":      {Objects: []string{node("a", `["10.128.0.0/23"]`)}, Want: ovn},
		"only its error":      {Objects: []string{cnitest.SandboxError(exhausted)}, Want: ovn},
		"after a migration to Cilium": {
			Objects: []string{node("a", `["10.128.0.0/23"]`), cnitest.Agent("cilium", "a")},
			Want:    []string{"Cilium (mode not known)"},
		},
	})
}

func TestCounting(t *testing.T) {
	for name, config := range map[string]string{
		"upstream": cnitest.ConfigMap("ovn-config", `net_cidr: "10.128.0.0/14/23,fd01::/48/64"`),
		"OpenShift": cnitest.ConfigMap("ovnkube-config",
			`ovnkube.conf: "[default]\ncluster-subnets=\"10.128.0.0/14/23\"\n"`),
	} {
		s := cnitest.Snapshot(t, config, node("a", `"10.128.0.0/23"`),
			node("b", `["10.128.2.0/23", "fd01:0:0:2::/64"]`))
		network := all.Detect(s)
		for _, n := range s.Nodes {
			if limit := network.Count(n).Limit; limit != cni.Known(508) {
				t.Errorf("%s: %s serves %s pods, want 508", name, n.Name, limit)
			}
		}
		if free := network.Pools()[0].FreeBlocks; free != cni.Known(510) {
			t.Errorf("%s: %s node subnets are free, want 510", name, free)
		}
	}
}

func TestFindings(t *testing.T) {
	with := func(pods int, message string, more ...string) []string {
		return slices.Concat(cnitest.Pods("a", "10.128.0.%d", 3, pods),
			cnitest.Stuck("a", "ErrorAddingResource", message), more)
	}
	small, unassigned := node("a", `["10.128.0.0/28"]`), cnitest.ReadyNode("a", "")
	network := func(cidr string) string { return cnitest.ConfigMap("ovn-config", "net_cidr: "+cidr) }
	other := node("b", `["10.128.0.0/24"]`)
	const waits = `plugin name="ovn-kubernetes" failed (add): failed to get pod annotation`
	cnitest.Diagnoses(t, map[string]cnitest.Incident{
		"12 pods fill a /28":        {Objects: with(12, exhausted, small), Want: []string{"pool-exhausted Node/a"}},
		"full, with nobody waiting": {Objects: append(cnitest.Pods("a", "10.128.0.%d", 3, 12), small)},
		"full with few pods":        {Objects: with(3, exhausted, small), Want: []string{"ip-leak Node/a"}},
		"no subnet is left": {
			Objects: with(0, waits, unassigned, other, network("10.128.0.0/24/24")),
			Want:    []string{"cluster-cidr-exhausted Node/a"}, Command: "edit configmap ovn-config",
		},
		"no subnet is left on OpenShift": {
			Objects: with(0, waits, unassigned, network("10.128.0.0/24/24"),
				strings.Replace(other, "labels: {", "labels: {node.openshift.io/os_id: rhcos, ", 1)),
			Want: []string{"cluster-cidr-exhausted Node/a"}, Command: "edit network.config.openshift.io cluster",
		},
		"subnets are left": {
			Objects: with(0, waits, unassigned, other, network("10.128.0.0/16/24")),
			Want:    []string{"pod-cidr-missing Node/a"},
		},
		"the annotation was stripped, and pods run": {Objects: with(2, waits, unassigned)},
	})
}
