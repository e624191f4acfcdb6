package awsvpc

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// KindENIConfig names the pod subnet under custom networking.
const KindENIConfig snapshot.Kind = "ENIConfig"

var resources = []cni.APIResource{
	cni.NewResource("crd.k8s.amazonaws.com/v1alpha1", "eniconfigs", KindENIConfig, decodeENIConfig),
}

type eniConfigObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Subnet         string   `json:"subnet"`
		SecurityGroups []string `json:"securityGroups"`
	} `json:"spec"`
}

func decodeENIConfig(object *eniConfigObject) *snapshot.ENIConfig {
	return &snapshot.ENIConfig{Subnet: object.Spec.Subnet, SecurityGroups: object.Spec.SecurityGroups}
}
