package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Workload is a DaemonSet, Deployment, ReplicaSet or StatefulSet.
type Workload struct {
	Meta
	// Replicas is how many pods it wants; for a DaemonSet, as its status says.
	Replicas int
	Ready    int
	Updated  int
	Selector *metav1.LabelSelector
	// Strategy is the update strategy's type.
	Strategy string
	Paused   bool
	// CreateFailure is why pods cannot be created, from the ReplicaFailure condition.
	CreateFailure Condition
	// Placement is kept only for a DaemonSet.
	Placement   Placement
	HostNetwork bool
	Component   *Component
	// Template is kept for a Deployment or a StatefulSet. Older archives lack it.
	Template *PodTemplate `json:",omitempty"`
}

// PodTemplate is what decides where the scheduler puts a workload's pods.
type PodTemplate struct {
	Labels    Labels
	Placement Placement
	Requests  Resources
	// Spread and Affinity are only the required ones.
	Spread                      []corev1.TopologySpreadConstraint
	Affinity                    []corev1.PodAffinityTerm
	HasHostPort, HasVolumeClaim bool
}

// IsKubeProxy reports a kube-proxy DaemonSet, by its name or the label with which it selects its pods.
func (w *Workload) IsKubeProxy() bool {
	if w.Kind != KindDaemonSet || !w.HostNetwork && w.Namespace != metav1.NamespaceSystem {
		return false
	}
	names := []string{w.Name}
	if w.Selector != nil {
		names = append(names, w.Selector.MatchLabels["k8s-app"], w.Selector.MatchLabels["component"])
	}
	return slices.ContainsFunc(names, func(name string) bool {
		return name == "kube-proxy" || name == "kube-proxy-windows" || name == "openshift-kube-proxy"
	})
}

// Budget is a PodDisruptionBudget.
type Budget struct {
	Meta
	// Selector selects no pod when nil, and every pod of the namespace when empty.
	Selector       *metav1.LabelSelector
	MinAvailable   *intstr.IntOrString
	MaxUnavailable *intstr.IntOrString
	// AlwaysAllowUnhealthy is unhealthyPodEvictionPolicy: AlwaysAllow.
	AlwaysAllowUnhealthy bool
	// Operator is the managed-by label, where that names an operator.
	Operator string

	// Synced is false while the status lags the spec, or is absent as in a manifest.
	Synced             bool
	DisruptionsAllowed int
	CurrentHealthy     int
	DesiredHealthy     int
	ExpectedPods       int
	// Disrupted are the pods whose eviction was granted, and which the budget still counts as leaving.
	Disrupted []string
	// Allowed is the DisruptionAllowed condition.
	Allowed Condition
}
