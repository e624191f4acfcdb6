// Package kube holds the requests that every writing command shares: removing a pod, setting a condition, and
// asking for a right. Each write is pinned to the object as it was read.
package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podberth/podberth/internal/kube/podutil"
)

// Removal says how a pod is removed. The zero value is the ordinary eviction, pinned to the pod's UID.
type Removal struct {
	// IgnoreBudget deletes the pod, which asks no PodDisruptionBudget and no eviction webhook.
	IgnoreBudget bool
	// IfUnchanged pins the resourceVersion too, for a pod that may go only in the state in which it was read.
	IfUnchanged bool
	// GracePeriodSeconds is nil for the pod's own.
	GracePeriodSeconds *int64
	DryRun             bool
}

// RemovePod makes one attempt to evict or delete a pod, and returns the server's answer as it is.
// Attempts says what that answer means, and when to try again.
func RemovePod(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, removal Removal) error {
	options := PinnedTo(pod)
	options.GracePeriodSeconds = removal.GracePeriodSeconds
	if !removal.IfUnchanged {
		options.Preconditions.ResourceVersion = nil
	}
	if removal.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	if removal.IgnoreBudget {
		return client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	}
	eviction := &policyv1.Eviction{DeleteOptions: &options}
	eviction.Namespace, eviction.Name = pod.Namespace, pod.Name
	// Without MaxRetries, client-go would silently obey the server's Retry-After ten times.
	err := client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
	mayBeGranted := (removal.IfUnchanged || removal.DryRun) &&
		apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause)
	if mayBeGranted && FinishEviction(ctx, client, pod, removal, false) {
		return nil
	}
	return err
}

// FinishEviction deletes a pod whose budget has been charged for it and is still met, and reports whether it did.
// With orNoBudget it also deletes a pod that no budget selects. The caller must just have checked the pod again.
//
// The server charges the budget before it checks a pinned resourceVersion. If the pod has changed, the server
// therefore refuses to evict it for two minutes, although its budget has let it go.
func FinishEviction(
	ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, removal Removal, orNoBudget bool,
) bool {
	budgets, err := BudgetsOf(ctx, client, pod)
	isGranted := len(budgets) == 0 && orNoBudget
	if len(budgets) == 1 {
		budget := &budgets[0]
		isMet := budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy
		isGranted = podutil.IsCharged(budget, pod) && podutil.IsSynced(budget) && isMet
	}
	removal.IgnoreBudget, removal.IfUnchanged = true, true
	// A failure needs no report here, because the ordinary eviction is tried again and gives its own answer.
	return err == nil && isGranted && RemovePod(ctx, client, pod, removal) == nil
}

// BudgetsOf reads the PodDisruptionBudgets that select a pod.
func BudgetsOf(
	ctx context.Context, client kubernetes.Interface, pod *corev1.Pod,
) ([]policyv1.PodDisruptionBudget, error) {
	list, err := client.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list PodDisruptionBudgets: %w", err)
	}
	return podutil.BudgetsOf(pod, list.Items), nil
}

// PinnedTo returns the options that delete an object only as it was read.
func PinnedTo(object metav1.Object) metav1.DeleteOptions {
	uid, version := object.GetUID(), object.GetResourceVersion()
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}}
}
