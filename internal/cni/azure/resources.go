package azure

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// The custom resources of Azure CNS.
const (
	KindNodeNetworkConfig snapshot.Kind = "NodeNetworkConfig"
	KindSubnetState       snapshot.Kind = "ClusterSubnetState"
)

var resources = []cni.APIResource{
	cni.NewResource("acn.azure.com/v1alpha", "nodenetworkconfigs", KindNodeNetworkConfig, decodeNode).InNamespaces(),
	cni.NewResource("acn.azure.com/v1alpha1", "clustersubnetstates", KindSubnetState, decodeSubnet).InNamespaces(),
}

type nodeObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Requested int `json:"requestedIPCount"`
	} `json:"spec"`
	Status struct {
		Assigned int `json:"assignedIPCount"`
		Scaler   struct {
			Max int `json:"maxIPCount"`
		} `json:"scaler"`
		Containers []struct {
			Type      string `json:"type"`
			Subnet    string `json:"subnetName"`
			Space     string `json:"subnetAddressSpace"`
			PrimaryIP string `json:"primaryIP"`
			Status    string `json:"status"`
		} `json:"networkContainers"`
	} `json:"status"`
}

func decodeNode(object *nodeObject) *snapshot.NodeIPAM {
	node := &snapshot.NodeIPAM{
		Requested: object.Spec.Requested, Held: object.Status.Assigned, Max: object.Status.Scaler.Max,
	}
	for _, container := range object.Status.Containers {
		node.Subnet, node.SubnetCIDR = container.Subnet, snapshot.ParsePrefix(container.Space)
		node.Overlay = container.Type == "overlay"
		if node.Overlay {
			node.PodCIDRs = append(node.PodCIDRs, snapshot.ParsePrefixes(container.PrimaryIP)...)
		}
		if !strings.Contains(container.Status, "Success") {
			node.Error = cmp.Or(node.Error, container.Status)
		}
	}
	return node
}

type subnetObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Exhausted bool `json:"exhausted"`
	} `json:"status"`
}

func decodeSubnet(object *subnetObject) *snapshot.NodeIPAM {
	if !object.Status.Exhausted {
		return nil
	}
	return &snapshot.NodeIPAM{Error: "exhausted"}
}
