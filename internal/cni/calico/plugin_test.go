package calico_test

import (
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/cnitest"
)

const api = "apiVersion: crd.projectcalico.org/v1, "

func TestDetection(t *testing.T) {
	const name, hostLocal = "Calico", "host-local under calico-node"
	node, agent := cnitest.Node("a", "", "podCIDR: 10.1.0.0/24"), cnitest.Agent("calico-node", "a")
	config := func(ipam string) string {
		return cnitest.ConfigMap("calico-config", `cni_network_config: '{__MTU__, "ipam": {"type": "`+ipam+`"}}'`)
	}
	cnitest.Detects(t, map[string]cnitest.Cluster{
		"its agent": {Objects: []string{node, agent}, Want: []string{name}},
		"only a pool": {
			Objects: []string{node, "{" + api + "kind: IPPool, spec: {cidr: 10.9.0.0/16}}"}, Want: []string{name},
		},
		"only its error": {
			Objects: []string{cnitest.SandboxError("IPAM allocated only 0 addresses")}, Want: []string{name},
		},
		"its name before host-local's error": {
			Objects: []string{cnitest.SandboxError(`type="calico": no IP addresses available in range set`)},
			Want:    []string{"host-local"},
		},
		"pods that happen to be in the podCIDR": {
			Objects: []string{node, agent, cnitest.Pod("a", "10.1.0.9")}, Want: []string{name},
		},
		"set to its own IPAM": {Objects: []string{node, agent, config("calico-ipam")}, Want: []string{name}},
		"set to host-local":   {Objects: []string{node, agent, config("host-local")}, Want: []string{hostLocal}},
		"set to use the podCIDR": {
			Objects: []string{node, cnitest.Agent("calico-node", "a", `name: USE_POD_CIDR, value: "true"`)},
			Want:    []string{hostLocal},
		},
		"policy only": {
			Objects: []string{node, cnitest.Agent("calico-node", "a", "name: CALICO_NETWORKING_BACKEND, value: none")},
			Want:    []string{hostLocal},
		},
	})
}

func TestDecoding(t *testing.T) {
	cidrs, address := snapshot.ParsePrefixes, snapshot.ParseAddr
	cnitest.Decodes(t, map[string]snapshot.Fact{
		"{" + api + "kind: IPPool, spec: {cidr: 10.9.0.0/16, nodeSelector: all()}}": &snapshot.IPPool{
			CIDRs: cidrs("10.9.0.0/16"), BlockBits: 26, NodeSelector: "all()",
		},
		`{apiVersion: projectcalico.org/v3, kind: IPPool,
  spec: {cidr: "fd00::/48", allowedUses: [Tunnel]}}`: &snapshot.IPPool{
			CIDRs: cidrs("fd00::/48"), BlockBits: 122, Disabled: true,
		},
		"{" + api + "kind: IPReservation, spec: {reservedCIDRs: [10.9.0.7]}}": &snapshot.IPPool{
			CIDRs: cidrs("10.9.0.7/32"),
		},
		"{" + api + "kind: IPAMConfig, spec: {strictAffinity: true, maxBlocksPerHost: 4}}": &snapshot.IPAMConfig{
			StrictAffinity: true, MaxBlocksPerHost: 4,
		},
		"{" + api + "kind: IPAMBlock, spec: {cidr: 10.0.0.64/30, deleted: true}}": nil,
		"{" + api + `kind: IPAMBlock, spec: {cidr: 10.0.0.64/30, affinity: "host:oak", allocations: [1, null, 0, 9],
  attributes: [{secondary: {namespace: shop, pod: a, node: oak}}, {secondary: {node: oak}}]}}`: &snapshot.IPAMBlock{
			CIDR: snapshot.ParsePrefix("10.0.0.64/30"), Node: "oak",
			Allocations: []snapshot.Allocation{
				{Address: address("10.0.0.64"), Node: "oak"},
				{Address: address("10.0.0.66"), Node: "oak", Pod: snapshot.Key{Namespace: "shop", Name: "a"}},
				{Address: address("10.0.0.67")},
			},
		},
	})
}
