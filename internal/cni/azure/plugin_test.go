package azure_test

import (
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/cnitest"
)

func TestDetection(t *testing.T) {
	const name, onAzure = "Azure CNI", `providerID: "azure:///subscriptions/1/vm/0"`
	const record = `{apiVersion: acn.azure.com/v1alpha, kind: NodeNetworkConfig, metadata: {name: a}}`
	cnitest.Detects(t, map[string]cnitest.Cluster{
		"its agent": {
			Objects: []string{cnitest.Node("a", "", ""), cnitest.Agent("azure-cns", "a")}, Want: []string{name},
		},
		"its node record": {Objects: []string{cnitest.Node("a", "", ""), record}, Want: []string{name}},
		"its label": {
			Objects: []string{cnitest.Node("a", "kubernetes.azure.com/podnetwork-type: overlay",
				"podCIDR: 10.1.0.0/24")},
			Want: []string{name},
		},
		"only its error": {
			Objects: []string{cnitest.SandboxError("No available addresses")}, Want: []string{name},
		},
		"an Azure node with no podCIDR": {Objects: []string{cnitest.Node("a", "", onAzure)}, Want: []string{name}},
		"Azure nodes of which one has a podCIDR": {
			Objects: []string{cnitest.Node("a", "", onAzure+", podCIDR: 10.1.0.0/24"), cnitest.Node("b", "", onAzure)},
			Want:    []string{"node ranges (assumed)", "node ranges (assumed)"},
		},
	})
}

func TestDecoding(t *testing.T) {
	const node = "{apiVersion: acn.azure.com/v1alpha, kind: NodeNetworkConfig, "
	const subnet = "{apiVersion: acn.azure.com/v1alpha1, kind: ClusterSubnetState, "
	cnitest.Decodes(t, map[string]snapshot.Fact{
		node + `spec: {requestedIPCount: 32}, status: {assignedIPCount: 16, scaler: {maxIPCount: 250},
  networkContainers: [{subnetName: pods, subnetAddressSpace: 10.1.0.0/24, status: SubnetFull}]}}`: &snapshot.NodeIPAM{
			Requested: 32, Held: 16, Max: 250, Error: "SubnetFull",
			Subnet: "pods", SubnetCIDR: snapshot.ParsePrefix("10.1.0.0/24"),
		},
		node + `status: {networkContainers:
  [{type: overlay, primaryIP: 10.2.3.0/24, status: NCUpdateSuccess}]}}`: &snapshot.NodeIPAM{
			Overlay: true, PodCIDRs: snapshot.ParsePrefixes("10.2.3.0/24"),
		},
		subnet + "status: {exhausted: true}}":  &snapshot.NodeIPAM{Error: "exhausted"},
		subnet + "status: {exhausted: false}}": nil,
	})
}
