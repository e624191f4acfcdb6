package cilium_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/podberth/podberth/test/cnitest"
)

// D10. From 1.20 a CiliumNode lists its ENIs' addresses as a pool's CIDRs, and no longer says who has each.
func TestLeakIsFoundWithoutARecordOfOwners(t *testing.T) {
	cluster := func(pods int) []string {
		return slices.Concat([]string{
			cnitest.ReadyNode("a", ""), cnitest.ConfigMap("cilium-config", "ipam: eni"),
			`{apiVersion: cilium.io/v2, kind: CiliumNode, metadata: {name: a}, spec: {eni: {node-subnet-id: subnet-1},
  ipam: {pools: {allocated: [{pool: default, cidrs: [10.0.0.16/28]}]}}}}`,
		}, cnitest.Pods("a", "10.0.0.%d", 16, pods),
			cnitest.Stuck("a", "FailedCreatePodSandBox", fmt.Sprintf(`plugin type=%q failed (add): %s`, "cilium-cni",
				"unable to allocate IP via local cilium agent: No more IPs available")))
	}
	cnitest.Diagnoses(t, map[string]cnitest.Incident{
		"few pods": {Objects: cluster(3), Want: []string{"ip-leak Node/a"}, Command: "podberth drain a"},
		"full":     {Objects: cluster(15)},
	})
}
