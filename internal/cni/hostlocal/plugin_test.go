package hostlocal_test

import (
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/cnitest"
)

func TestDetection(t *testing.T) {
	const under, assumed = "host-local under ", "node ranges (assumed)"
	const annotated = `{kind: Node, metadata: {name: a, annotations: {flannel.alpha.coreos.com/backend-type: vxlan}}}`
	const routed = `{kind: Node, metadata: {name: a},
  status: {conditions: [{type: NetworkUnavailable, status: "False", reason: RouteCreated}]}}`
	node, joining := cnitest.Node("a", "", "podCIDR: 10.1.0.0/24"), cnitest.Node("b", "", "")
	cnitest.Detects(t, map[string]cnitest.Cluster{
		"flannel's agent": {
			Objects: []string{node, cnitest.Agent("kube-flannel-ds", "a")}, Want: []string{under + "flannel"},
		},
		"flannel's agent, with pods from an earlier range": {
			Objects: []string{node, cnitest.Agent("kube-flannel-ds", "a"), cnitest.Pod("a", "10.7.0.9")},
			Want:    []string{under + "flannel"},
		},
		"k3s, with a node that flannel has not annotated": {
			Objects: []string{annotated, joining}, Want: []string{under + "flannel", under + "flannel"},
		},
		"kubenet": {Objects: []string{routed}, Want: []string{under + "kubenet"}},
		"GKE": {
			Objects: []string{cnitest.Node("a", "cloud.google.com/gke-nodepool: main", "")},
			Want:    []string{under + "GKE"},
		},
		"only its error": {
			Objects: []string{cnitest.SandboxError("no IP addresses available in range set")},
			Want:    []string{"host-local"},
		},
		"a podCIDR that pods use": {
			Objects: []string{node, cnitest.Pod("a", "10.1.0.9")}, Want: []string{assumed},
		},
		"a podCIDR that pods do not use": {Objects: []string{node, cnitest.Pod("a", "10.7.0.9")}, Want: []string{""}},
		"no podCIDR":                     {Objects: []string{joining}, Want: []string{""}},
	})
}

func TestOnlyThePodRangeOfAConfigMapIsKept(t *testing.T) {
	want := &snapshot.ConfigMap{Settings: snapshot.Settings{"podRange": "10.244.0.0/16"}}
	cnitest.Decodes(t, map[string]snapshot.Fact{
		cnitest.ConfigMap("kube-flannel-cfg", `net-conf.json: '{"Network": "10.244.0.0/16", "PSK": "s3cret"}'`): want,
		cnitest.ConfigMap("kubeadm-config", `ClusterConfiguration: "podSubnet: 10.244.0.0/16\ntoken: s3cret"`):  want,
		cnitest.ConfigMap("kubeadm-config", `ClusterConfiguration: "token: s3cret"`):                            nil,
	})
}
