package extract

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

type eniConfigObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Subnet         string   `json:"subnet"`
		SecurityGroups []string `json:"securityGroups"`
	} `json:"spec"`
}

func eniConfig(object *eniConfigObject) *snapshot.ENIConfig {
	return &snapshot.ENIConfig{Meta: meta(snapshot.KindENIConfig, &object.ObjectMeta), Subnet: object.Spec.Subnet, SecurityGroups: object.Spec.SecurityGroups}
}

type azureNodeObject struct {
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

func azureNode(object *azureNodeObject) *snapshot.NodeIPAM {
	node := &snapshot.NodeIPAM{
		Meta:      meta(snapshot.KindNodeNetworkConfig, &object.ObjectMeta),
		Requested: object.Spec.Requested, Held: object.Status.Assigned, Max: object.Status.Scaler.Max,
	}
	for _, container := range object.Status.Containers {
		node.Subnet, node.SubnetCIDR, node.Overlay = container.Subnet, prefix(container.Space), container.Type == "overlay"
		if node.Overlay {
			node.PodCIDRs = append(node.PodCIDRs, prefixes(container.PrimaryIP)...)
		}
		if !strings.Contains(container.Status, "Success") {
			node.Error = cmp.Or(node.Error, container.Status)
		}
	}
	return node
}

type azureSubnetObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Exhausted bool `json:"exhausted"`
	} `json:"status"`
}

func azureSubnet(object *azureSubnetObject) *snapshot.NodeIPAM {
	if !object.Status.Exhausted {
		return nil
	}
	return &snapshot.NodeIPAM{Meta: meta(snapshot.KindSubnetState, &object.ObjectMeta), Error: "exhausted"}
}

// TKE publishes no schema for its resources, so only a few fields are read, and none is required.
type tkeNodeObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Desired int `json:"desiredRouteENIIP"`
	} `json:"spec"`
}

func tkeNode(object *tkeNodeObject) *snapshot.NodeIPAM {
	return &snapshot.NodeIPAM{Meta: meta(snapshot.KindNodeENIConfig, &object.ObjectMeta), Requested: object.Spec.Desired}
}

type tkeAddressObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Claim struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"claimRef"`
	} `json:"spec"`
}

func tkeAddress(object *tkeAddressObject) *snapshot.AddressClaim {
	return &snapshot.AddressClaim{Meta: meta(snapshot.KindVpcIP, &object.ObjectMeta), Address: address(object.Name), Pod: snapshot.Key(object.Spec.Claim)}
}

func tkeClaim(object *metav1.PartialObjectMetadata) *snapshot.AddressClaim {
	claim := &snapshot.AddressClaim{Meta: meta(snapshot.KindVpcIPClaim, &object.ObjectMeta)}
	claim.Pod = claim.Key
	return claim
}
