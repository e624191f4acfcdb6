package cilium_test

import (
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/cnitest"
)

const record = "{apiVersion: cilium.io/v2, kind: CiliumNode, metadata: {name: a}, "

func TestDetection(t *testing.T) {
	node, agent := cnitest.Node("a", "", ""), cnitest.Agent("cilium", "a")
	set := func(data string) []string { return []string{node, agent, cnitest.ConfigMap("cilium-config", data)} }
	cnitest.Detects(t, map[string]cnitest.Cluster{
		"its agent": {Objects: []string{node, agent}, Want: []string{"Cilium (mode not known)"}},
		"only its error": {
			Objects: []string{cnitest.SandboxError("postIpamFailure")}, Want: []string{"Cilium (mode not known)"},
		},
		"a set mode":   {Objects: set("ipam: kubernetes"), Want: []string{"Cilium (kubernetes)"}},
		"with portmap": {Objects: set("cni-chaining-mode: portmap"), Want: []string{"Cilium (mode not known)"}},
		"chained":      {Objects: set("cni-chaining-mode: generic-veth"), Want: []string{""}},
		"delegating":   {Objects: set("ipam: delegated-plugin"), Want: []string{""}},
		"a record with single addresses": {
			Objects: []string{node, record + "spec: {ipam: {pool: {10.0.0.9: {}}}}}"}, Want: []string{"Cilium (eni)"},
		},
		"a record that asks for a pool": {
			Objects: []string{node, record + "spec: {ipam: {pools: {requested: [{pool: mars}]}}}}"},
			Want:    []string{"Cilium (multi-pool)"},
		},
		"GKE's Dataplane V2": {
			Objects: []string{
				cnitest.Node("a", "cloud.google.com/gke-nodepool: main", `providerID: "gce://p/z/a"`),
				cnitest.Agent("anetd", "a"), cnitest.Agent("netd", "a"),
			},
			Want: []string{"Cilium (kubernetes)"},
		},
	})
}

func TestDecoding(t *testing.T) {
	address := snapshot.ParseAddr
	cnitest.Decodes(t, map[string]snapshot.Fact{
		record + `spec: {eni: {node-subnet-id: subnet-1}, ipam: {max-allocate: 9, pool: {10.0.0.8: {}, 10.0.0.9: {}}}},
  status: {ipam: {operator-status: {error: full},
    used: {10.0.0.8: {owner: router}, 10.0.0.9: {owner: "shop/web [restored]"}}}}}`: &snapshot.NodeIPAM{
			Held: 2, Max: 9, Subnet: "subnet-1", Error: "full",
			Used: []snapshot.Allocation{
				{Address: address("10.0.0.8"), Node: "a"},
				{Address: address("10.0.0.9"), Node: "a", Pod: snapshot.Key{Namespace: "shop", Name: "web"}},
			},
		},
		record + `spec: {ipam: {pools: {requested: [{pool: mars, needed: {ipv4-addrs: 16}}],
  allocated: [{cidrs: [10.8.0.0/27]}]}}}}`: &snapshot.NodeIPAM{
			Pools: []string{"mars"}, Requested: 16, PodCIDRs: snapshot.ParsePrefixes("10.8.0.0/27"),
		},
		`{apiVersion: cilium.io/v2alpha1, kind: CiliumPodIPPool,
  spec: {ipv4: {cidrs: [10.8.0.0/16], maskSize: 27}}}`: &snapshot.IPPool{
			CIDRs: snapshot.ParsePrefixes("10.8.0.0/16"), BlockBits: 27,
		},
	})
}
