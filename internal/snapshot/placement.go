package snapshot

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Placement is what a pod demands of a node, resources aside.
type Placement struct {
	NodeSelector Labels
	// Affinity is the required node affinity.
	Affinity    *corev1.NodeSelector
	Tolerations []corev1.Toleration
	// AntiAffinity is the required anti-affinity to other pods.
	AntiAffinity []corev1.PodAffinityTerm `json:",omitempty"`
}

// Selector returns a test of whether the selector and affinity allow a node.
func (p Placement) Selector() func(*Node) bool {
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		NodeSelector: p.NodeSelector,
		Affinity:     &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: p.Affinity}},
	}}
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	return func(node *Node) bool {
		// A term that does not parse matches no node, for the scheduler too.
		matches, _ := required.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}})
		return matches
	}
}

// Untolerated returns the node's taints that keep the pod from being scheduled there.
func (p Placement) Untolerated(node *Node) []corev1.Taint {
	var taints []corev1.Taint
	for _, taint := range node.Taints {
		tolerates := func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, true) }
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(p.Tolerations, tolerates) {
			taints = append(taints, taint)
		}
	}
	return taints
}

// PodTerm returns a test of whether a term of a pod's affinity or anti-affinity names another pod. Namespaces are not
// read, so a selector of namespaces is taken to select them all.
func PodTerm(term corev1.PodAffinityTerm, ownNamespace string) func(other *Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	namespaces := term.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{ownNamespace}
	}
	return func(other *Pod) bool {
		return err == nil && (term.NamespaceSelector != nil || slices.Contains(namespaces, other.Namespace)) &&
			!other.IsTerminal() && selector.Matches(labels.Set(other.Labels))
	}
}
