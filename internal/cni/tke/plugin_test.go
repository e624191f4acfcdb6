package tke_test

import (
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/cnitest"
)

func TestDetection(t *testing.T) {
	const name, globalRouter = "TKE VPC-CNI", "host-local under tke-bridge-agent"
	const offering = `{kind: Node, metadata: {name: a}, status: {capacity: {tke.cloud.tencent.com/eni-ip: "27"}}}`
	const asking = `{kind: Pod, metadata: {name: web},
  spec: {containers: [{resources: {requests: {tke.cloud.tencent.com/eni-ip: "1"}}}]}}`
	both := []string{
		cnitest.Node("a", "", "podCIDR: 10.1.0.0/24"), cnitest.Pod("a", "10.1.0.9"),
		cnitest.Agent("tke-eni-agent", "a"), cnitest.Agent("tke-bridge-agent", "a"),
	}
	cnitest.Detects(t, map[string]cnitest.Cluster{
		"its agent": {
			Objects: []string{cnitest.Node("a", "", ""), cnitest.Agent("tke-eni-agent", "a")}, Want: []string{name},
		},
		"a node's offer":   {Objects: []string{offering}, Want: []string{name}},
		"a pod's request":  {Objects: []string{asking}, Want: []string{name}},
		"only its message": {Objects: []string{cnitest.SandboxError("3 InsufficientIPOrENI")}, Want: []string{name}},
		"beside GlobalRouter, with no pod that asks for it": {Objects: both, Want: []string{globalRouter}},
		"beside GlobalRouter, with a pod that asks for it":  {Objects: append(both, asking), Want: []string{name}},
	})
}

func TestDecoding(t *testing.T) {
	const api = "{apiVersion: networking.tke.cloud.tencent.com/v1, "
	pod := snapshot.Key{Namespace: "shop", Name: "db-0"}
	cnitest.Decodes(t, map[string]snapshot.Fact{
		api + "kind: NodeENIConfig, spec: {desiredRouteENIIP: 12}}":        &snapshot.NodeIPAM{Requested: 12},
		api + "kind: VpcIPClaim, metadata: {namespace: shop, name: db-0}}": &snapshot.AddressClaim{Pod: pod},
		api + `kind: VpcIP, metadata: {name: 10.0.0.9},
  spec: {claimRef: {namespace: shop, name: db-0}}}`: &snapshot.AddressClaim{
			Address: snapshot.ParseAddr("10.0.0.9"), Pod: pod,
		},
	})
}
