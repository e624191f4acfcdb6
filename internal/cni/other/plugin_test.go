package other_test

import (
	"testing"

	"github.com/podberth/podberth/test/cnitest"
)

func TestDetection(t *testing.T) {
	node, pod := cnitest.Node("a", "", "podCIDR: 10.1.0.0/24"), cnitest.Pod("a", "10.1.0.9")
	cnitest.Detects(t, map[string]cnitest.Cluster{
		"a known name":    {Objects: []string{node, pod, cnitest.Agent("antrea-agent", "a")}, Want: []string{""}},
		"a name with cni": {Objects: []string{node, pod, cnitest.Agent("acme-cni", "a")}, Want: []string{""}},
		"Multus on its own": {
			Objects: []string{node, pod, cnitest.Agent("multus", "a")}, Want: []string{"node ranges (assumed)"},
		},
		"beside a CNI that podberth knows": {
			Objects: []string{node, cnitest.Agent("acme-cni", "a"), cnitest.Agent("calico-node", "a")},
			Want:    []string{"Calico"},
		},
	})
}
