package all_test

import (
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/test/cnitest"
)

const (
	aws, calico, cilium = "AWS VPC CNI", "Calico", "Cilium (cluster-pool)"
	someCilium          = "Cilium (mode not known)"
	onAWS               = `providerID: "aws:///eu-west-1a/i-1"`
	calicoPool          = `{apiVersion: crd.projectcalico.org/v1, kind: IPPool, spec: {cidr: 192.168.0.0/16}}`
	calicoBlock         = `{apiVersion: crd.projectcalico.org/v1, kind: IPAMBlock,
  spec: {cidr: 192.168.7.0/26, affinity: "host:a"}}`
	ciliumNode = `{apiVersion: cilium.io/v2, kind: CiliumNode, metadata: {name: a},
  spec: {ipam: {podCIDRs: [10.8.0.0/24]}}}`
)

// besideAWSNode returns a cluster of one node that runs aws-node.
func besideAWSNode(objects ...string) []string {
	return append(objects, cnitest.Node("a", "", onAWS), cnitest.Agent("aws-node", "a"))
}

func TestChainedCNIs(t *testing.T) {
	policyOnly := cnitest.Agent("calico-node", "a", "name: CALICO_NETWORKING_BACKEND, value: none")
	ranged := cnitest.Node("a", "", "podCIDR: 10.1.0.0/24")
	cnitest.Detects(t, map[string]cnitest.Cluster{
		"Cilium over aws-node": {
			Objects: besideAWSNode(cnitest.Agent("cilium", "a"),
				cnitest.ConfigMap("cilium-config", "cni-chaining-mode: aws-cni")),
			Want: []string{aws},
		},
		"Cilium, whose settings were not read, over aws-node": {
			Objects: besideAWSNode(cnitest.Agent("cilium", "a")), Want: []string{aws},
		},
		"Calico's policy over aws-node": {Objects: besideAWSNode(policyOnly), Want: []string{aws}},
		"Calico over aws-node, with a pool that overlaps the VPC": {
			Objects: besideAWSNode(cnitest.Agent("calico-node", "a"), calicoPool, cnitest.Pod("a", "192.168.7.9")),
			Want:    []string{aws},
		},
		"Calico over an aws-node whose pod is missing": {
			Objects: []string{cnitest.Node("a", "", onAWS), cnitest.DaemonSet("aws-node", ""),
				cnitest.Agent("calico-node", "a")},
			Want: []string{aws},
		},
		"Calico's policy over Azure CNI": {
			Objects: []string{cnitest.Node("a", "", `providerID: "azure:///vm/0"`), policyOnly},
			Want:    []string{"Azure CNI"},
		},
		"Cilium over Azure CNS": {
			Objects: []string{ranged, cnitest.Agent("cilium", "a"), cnitest.Agent("azure-cns", "a")},
			Want:    []string{"Azure CNI"},
		},
		"Canal, which has Calico's pool": {
			Objects: []string{ranged, cnitest.Agent("canal", "a"), calicoPool},
			Want:    []string{"host-local under canal"},
		},
		"kube-router as Cilium's BGP speaker": {
			Objects: []string{ranged, cnitest.Agent("cilium", "a"), cnitest.Agent("kube-router", "a")},
			Want:    []string{someCilium},
		},
	})
}

func TestDifferentCNIsOnDifferentNodes(t *testing.T) {
	nodes := []string{cnitest.Node("a", "cni: one", onAWS), cnitest.Node("b", "cni: two", "podCIDR: 10.1.0.0/24")}
	with := func(objects ...string) []string { return append(objects, nodes...) }
	cnitest.Detects(t, map[string]cnitest.Cluster{
		"by their DaemonSets": {
			Objects: with(cnitest.DaemonSet("aws-node", "cni: one"), cnitest.DaemonSet("calico-node", "cni: two")),
			Want:    []string{aws, calico},
		},
		"by their pods": {
			Objects: with(cnitest.Agent("aws-node", "a"), cnitest.Agent("cilium", "b")),
			Want:    []string{aws, someCilium},
		},
		"half way through a migration": {
			Objects: with(cnitest.DaemonSet("calico-node", ""), cnitest.DaemonSet("kube-flannel-ds", ""), calicoBlock,
				cnitest.Pod("a", "192.168.7.9"), cnitest.Pod("b", "10.1.0.9")),
			Want: []string{calico, "host-local under flannel"},
		},
	})
}

func TestLeftovers(t *testing.T) {
	const k3s = `{kind: Node, metadata: {name: a, annotations: {flannel.alpha.coreos.com/backend-type: vxlan}},
  spec: {podCIDR: 10.1.0.0/24}}`
	cnitest.Detects(t, map[string]cnitest.Cluster{
		"an aws-node that selects no node": {
			Objects: []string{cnitest.Node("a", "", onAWS), cnitest.DaemonSet("aws-node", "gone: gone"),
				cnitest.Agent("cilium", "a")},
			Want: []string{someCilium},
		},
		"an aws-node that Cilium has displaced": {
			Objects: besideAWSNode(cnitest.Agent("cilium", "a"), cnitest.ConfigMap("cilium-config", "ipam: eni")),
			Want:    []string{"Cilium (eni)"},
		},
		"an aws-node, with pods outside the VPC": {
			Objects: besideAWSNode(cnitest.Agent("calico-node", "a"),
				cnitest.Pod("a", "192.168.7.9")), Subnet: "10.0.0.0/24",
			Want: []string{calico},
		},
		"an aws-node, with pods in Cilium's range and a new node that has none yet": {
			Objects: besideAWSNode(cnitest.Agent("cilium", "a"), ciliumNode, cnitest.Pod("a", "10.8.0.9"),
				cnitest.Node("new", "", onAWS), cnitest.Agent("aws-node", "new"), cnitest.Agent("cilium", "new")),
			Want: []string{cilium, cilium},
		},
		"Cilium's records under Calico": {
			Objects: []string{cnitest.Node("a", "", ""), cnitest.Agent("calico-node", "a"), ciliumNode,
				cnitest.Pod("a", "10.8.0.9")},
			Want: []string{calico},
		},
		"Cilium's records under k3s": {
			Objects: []string{k3s, ciliumNode, cnitest.Pod("a", "10.1.0.9")},
			Want:    []string{"host-local under flannel"},
		},
		"flannel's annotation, error and old pods under Calico": {
			Objects: []string{k3s, cnitest.Agent("calico-node", "a"), cnitest.Pod("a", "10.1.0.9"),
				cnitest.SandboxError("open /run/flannel/subnet.env: no such file or directory")},
			Want: []string{calico},
		},
	})
}

func TestATieIsAGapThatMayHideACause(t *testing.T) {
	network := all.Detect(cnitest.Snapshot(t, besideAWSNode(cnitest.Agent("kube-flannel-ds", "a"))...))
	gaps := network.Gaps()
	if len(network.Allocators()) > 0 || len(gaps) != 1 || !gaps[0].MayHideCause ||
		!strings.Contains(gaps[0].Summary, "aws-vpc and host-local serves a") {
		t.Errorf("got %q and %+v", cnitest.Names(network), gaps)
	}
}

func TestANodeWithNoEvidenceHasNoCNIAndNoKnownRoom(t *testing.T) {
	s := cnitest.Snapshot(t, cnitest.Node("a", "cni: one", onAWS), cnitest.Node("b", "", ""),
		cnitest.DaemonSet("aws-node", "cni: one"))
	network := all.Detect(s)
	served, bare := s.Node("a"), s.Node("b")
	if network.IsUnknown(served) || network.For(served) == nil {
		t.Errorf("got %q", cnitest.Names(network))
	}
	if count := network.Count(bare); !network.IsUnknown(bare) || count.Limit.Known || count.Held.Known {
		t.Errorf("got %q and %+v", cnitest.Names(network), count)
	}
}

// A name that two plugins declare would make the order of the plugins matter.
func TestNothingIsDeclaredTwice(t *testing.T) {
	seen := map[string]bool{}
	declare := func(what, name string) {
		if seen[what+name] {
			t.Errorf("the %s %s is declared twice", what, name)
		}
		seen[what+name] = true
	}
	for _, plugin := range all.Plugins {
		declare("ID", string(plugin.ID))
		for _, component := range plugin.Components {
			for _, name := range append([]string{string(component.Role)}, component.Aliases...) {
				declare("component", name)
			}
		}
		for configMap, settings := range plugin.ConfigMaps {
			for _, setting := range settings {
				declare("setting", configMap+"/"+setting.Name)
			}
		}
	}
	for _, resource := range extract.Resources() {
		if !resource.Alias {
			declare("kind", string(resource.Kind))
		}
	}
}
