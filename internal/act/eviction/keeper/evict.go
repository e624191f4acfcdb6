package keeper

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Removal says how a pod is evicted.
type Removal struct {
	// GracePeriodSeconds is nil for the pod's own.
	GracePeriodSeconds *int64
	// Pinned makes the eviction fail if the pod has changed since it was judged: it may have become Ready, or been rolled back.
	Pinned bool
	DryRun bool
}

func (r Removal) options(pod *corev1.Pod) metav1.DeleteOptions {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}, GracePeriodSeconds: r.GracePeriodSeconds}
	if r.Pinned {
		options.Preconditions.ResourceVersion = &pod.ResourceVersion
	}
	if r.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return options
}

// Evict asks once for the ordinary eviction, and returns the server's answer as it is.
//
// The server charges the budget before it checks a pin. After an outdated pin it therefore refuses the pod for two
// minutes, although the budget has let it go. Evict completes such an eviction with a pinned delete.
func (k Keeper) Evict(ctx context.Context, pod *corev1.Pod, removal Removal) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: new(removal.options(pod))}
	// Left to itself, client-go would sit out ten of the server's retry hints in silence.
	err := k.Kube.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
	if (removal.Pinned || removal.DryRun) && apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) && k.FinishEviction(ctx, pod, removal, false) {
		return nil
	}
	return err
}

// IsOutdatedPin reports an eviction that passed every webhook, and failed because the pod had changed.
func IsOutdatedPin(err error) bool {
	return apierrors.IsConflict(err) && strings.Contains(err.Error(), "ResourceVersion in the precondition")
}

// FinishEviction deletes a pod whose budget has been charged for it and is still met, and reports whether it did.
// With evenWithoutBudget it also deletes a pod that no budget selects. The caller must just have judged the pod anew.
func (k Keeper) FinishEviction(ctx context.Context, pod *corev1.Pod, removal Removal, evenWithoutBudget bool) bool {
	budgets, err := k.BudgetsOf(ctx, pod)
	isGranted := len(budgets) == 0 && evenWithoutBudget ||
		len(budgets) == 1 && IsCharged(&budgets[0], pod) && IsCounting(&budgets[0]) && budgets[0].Status.CurrentHealthy >= budgets[0].Status.DesiredHealthy
	removal.Pinned = true
	// After any failure the ordinary eviction is tried again, and gives the answer that is reported.
	return err == nil && isGranted && k.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, removal.options(pod)) == nil
}

// BudgetsOf reads the budgets that select a pod.
func (k Keeper) BudgetsOf(ctx context.Context, pod *corev1.Pod) ([]policyv1.PodDisruptionBudget, error) {
	list, err := k.Kube.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list PodDisruptionBudgets: %w", err)
	}
	return slices.DeleteFunc(list.Items, func(budget policyv1.PodDisruptionBudget) bool { return !Selects(budget.Spec.Selector, pod.Labels) }), nil
}

// IsCharged reports a budget that has granted this pod's eviction, and not that of an earlier pod with its name.
func IsCharged(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	at, named := budget.Status.DisruptedPods[pod.Name]
	return named && !at.Before(&pod.CreationTimestamp)
}

// IsCounting reports a budget whose status can be believed: it follows the spec, and could be computed.
func IsCounting(budget *policyv1.PodDisruptionBudget) bool {
	hasFailed := func(c metav1.Condition) bool { return c.Reason == policyv1.SyncFailedReason }
	return budget.Status.ObservedGeneration >= budget.Generation && !slices.ContainsFunc(budget.Status.Conditions, hasFailed)
}

// Selects treats a nil or invalid selector as selecting nothing.
func Selects(selector *metav1.LabelSelector, podLabels map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(podLabels))
}
