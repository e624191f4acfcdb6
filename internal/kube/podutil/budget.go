package podutil

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Selector parses a label selector as the API server does for a PodDisruptionBudget.
// An empty one selects everything, and one that is nil or invalid selects nothing.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// Selects matches one set of labels. To match many, call Selector once.
func Selects(selector *metav1.LabelSelector, podLabels map[string]string) bool {
	return Selector(selector).Matches(labels.Set(podLabels))
}

// BudgetsOf returns those of a namespace's budgets that select a pod.
func BudgetsOf(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) []policyv1.PodDisruptionBudget {
	return slices.DeleteFunc(slices.Clone(budgets), func(budget policyv1.PodDisruptionBudget) bool {
		return !Selects(budget.Spec.Selector, pod.Labels)
	})
}

// IsCharged reports a budget that has granted this pod's eviction, and not that of an earlier pod with its name.
func IsCharged(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	at, named := budget.Status.DisruptedPods[pod.Name]
	return named && !at.Before(&pod.CreationTimestamp)
}

// IsSynced reports a budget whose status can be believed: it follows the spec, and could be computed.
func IsSynced(budget *policyv1.PodDisruptionBudget) bool {
	hasFailed := func(c metav1.Condition) bool { return c.Reason == policyv1.SyncFailedReason }
	return budget.Status.ObservedGeneration >= budget.Generation &&
		!slices.ContainsFunc(budget.Status.Conditions, hasFailed)
}
