package tke

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// The custom resources of VPC-CNI.
const (
	KindNodeENIConfig snapshot.Kind = "NodeENIConfig"
	KindVpcIP         snapshot.Kind = "VpcIP"
	KindVpcIPClaim    snapshot.Kind = "VpcIPClaim"
)

const apiVersion = "networking.tke.cloud.tencent.com/v1"

var resources = []cni.APIResource{
	cni.NewResource(apiVersion, "nodeeniconfigs", KindNodeENIConfig, decodeNode),
	cni.NewResource(apiVersion, "vpcips", KindVpcIP, decodeAddress),
	cni.NewResource(apiVersion, "vpcipclaims", KindVpcIPClaim, decodeClaim).InNamespaces(),
}

// TKE publishes no schema for its resources, so only a few fields are read, and none is required.
type nodeObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Desired int `json:"desiredRouteENIIP"`
	} `json:"spec"`
}

func decodeNode(object *nodeObject) *snapshot.NodeIPAM {
	return &snapshot.NodeIPAM{Requested: object.Spec.Desired}
}

type addressObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Claim struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"claimRef"`
	} `json:"spec"`
}

func decodeAddress(object *addressObject) *snapshot.AddressClaim {
	return &snapshot.AddressClaim{Address: snapshot.ParseAddr(object.Name), Pod: snapshot.Key(object.Spec.Claim)}
}

func decodeClaim(object *metav1.PartialObjectMetadata) *snapshot.AddressClaim {
	return &snapshot.AddressClaim{Pod: snapshot.Key{Namespace: object.Namespace, Name: object.Name}}
}
