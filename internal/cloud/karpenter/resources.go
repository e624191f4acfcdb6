// Package karpenter reads the NodePools, node classes and NodeClaims of Karpenter and EKS Auto Mode. It is pure.
package karpenter

import (
	"cmp"
	"slices"

	"github.com/podberth/podberth/internal/cloud"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The kinds that are read.
const (
	KindNodePool                    = cloud.KindAutoscaledPool
	KindNodeClaim     snapshot.Kind = "NodeClaim"
	KindEC2Class      snapshot.Kind = "EC2NodeClass"
	KindAutoModeClass snapshot.Kind = "NodeClass"
)

// PoolLabel names the NodePool of a node or a NodeClaim.
const PoolLabel = "karpenter.sh/nodepool"

// Resources are collected like a CNI's.
var Resources = []cni.APIResource{
	cni.NewResource("karpenter.sh/v1", "nodepools", KindNodePool, cutPool),
	cni.NewResource("karpenter.sh/v1", "nodeclaims", KindNodeClaim, cutClaim),
	cni.NewResource("karpenter.k8s.aws/v1", "ec2nodeclasses", KindEC2Class, cutClass),
	cni.NewResource("eks.amazonaws.com/v1", "nodeclasses", KindAutoModeClass, cutClass),
}

// kubelet is on the NodePool in v1beta1, and on the node class since.
type kubelet struct {
	// MaxPods may be an expression, which gives no number here.
	MaxPods intstr.IntOrString `json:"maxPods"`
}

type poolObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template struct {
			Spec struct {
				Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
				Taints       []corev1.Taint                   `json:"taints"`
				Kubelet      kubelet                          `json:"kubelet"`
				Class        struct {
					Kind snapshot.Kind `json:"kind"`
					Name string        `json:"name"`
				} `json:"nodeClassRef"`
			} `json:"spec"`
		} `json:"template"`
		Limits corev1.ResourceList `json:"limits"`
	} `json:"spec"`
	Status struct {
		Resources corev1.ResourceList `json:"resources"`
	} `json:"status"`
}

// PoolData is what is kept of a NodePool.
type PoolData struct {
	Generation int64
	// BuiltIn marks a pool of EKS Auto Mode's own, which cannot be edited.
	BuiltIn      bool
	IsTainted    bool
	ClassKind    snapshot.Kind
	ClassName    string
	Zones        []corev1.NodeSelectorRequirement
	MaxPods      int
	Limits, Used corev1.ResourceList
}

func isBuiltIn(object metav1.ObjectMeta) bool {
	return object.Labels["app.kubernetes.io/managed-by"] == "eks"
}

func cutPool(object *poolObject) *snapshot.Custom {
	template := object.Spec.Template.Spec
	return snapshot.NewCustom(PoolData{
		Generation: object.Generation, BuiltIn: isBuiltIn(object.ObjectMeta),
		ClassKind: cmp.Or(template.Class.Kind, KindEC2Class), ClassName: template.Class.Name,
		IsTainted: len(template.Taints) > 0,
		MaxPods:   template.Kubelet.MaxPods.IntValue(), Limits: object.Spec.Limits, Used: object.Status.Resources,
		Zones: slices.DeleteFunc(template.Requirements, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key != corev1.LabelTopologyZone && r.Key != corev1.LabelFailureDomainBetaZone &&
				r.Key != zoneIDLabel
		}),
	})
}

const zoneIDLabel = "topology.k8s.aws/zone-id"

// Term selects subnets by ID or by tags.
type Term struct {
	ID   string          `json:"id,omitempty"`
	Tags snapshot.Labels `json:"tags,omitempty"`
}

// Selected is a subnet that a node class has found.
type Selected struct {
	ID     string `json:"id"`
	Zone   string `json:"zone"`
	ZoneID string `json:"zoneID"`
}

type classObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Subnets    []Term  `json:"subnetSelectorTerms"`
		PodSubnets []Term  `json:"podSubnetSelectorTerms"`
		Kubelet    kubelet `json:"kubelet"`
		Networking struct {
			PrefixSize string `json:"ipv4PrefixSize"`
		} `json:"advancedNetworking"`
	} `json:"spec"`
	Status struct {
		Subnets []Selected `json:"subnets"`
	} `json:"status"`
}

// ClassData is what is kept of a node class. Its user data is not.
type ClassData struct {
	Generation      int64
	BuiltIn         bool
	Terms, PodTerms []Term
	Selected        []Selected
	MaxPods         int
	// SingleAddresses means that Auto Mode takes no /28 blocks.
	SingleAddresses bool
}

func cutClass(object *classObject) *snapshot.Custom {
	return snapshot.NewCustom(ClassData{
		Generation: object.Generation, BuiltIn: isBuiltIn(object.ObjectMeta), Terms: object.Spec.Subnets,
		PodTerms: object.Spec.PodSubnets, Selected: object.Status.Subnets,
		MaxPods:         object.Spec.Kubelet.MaxPods.IntValue(),
		SingleAddresses: object.Spec.Networking.PrefixSize == "32",
	})
}

type claimObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		NodeName string `json:"nodeName"`
	} `json:"status"`
}

func cutClaim(object *claimObject) *snapshot.Custom {
	if object.Status.NodeName != "" || object.DeletionTimestamp != nil {
		return nil
	}
	return snapshot.NewCustom(cloud.NodeClaim{
		Pool: object.Labels[PoolLabel], Zone: object.Labels[corev1.LabelTopologyZone],
	})
}
