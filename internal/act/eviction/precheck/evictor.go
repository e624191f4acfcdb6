package precheck

import (
	"context"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// This file checks the last steps of a pod that is evicted alone. It needs no snapshot of the cluster.

// Budgets checks the pod's PodDisruptionBudgets. With isReplaced they count one more healthy pod, as after a surge.
func (c Checker) Budgets(ctx context.Context, object *corev1.Pod, isReplaced bool) []Problem {
	budgets, err := kube.BudgetsOf(ctx, c.Kube, object)
	if err != nil {
		return unchecked("whether a PodDisruptionBudget allows the eviction", err)
	}
	pod := extract.Pod(object)
	snap := &snapshot.Snapshot{Pods: []*snapshot.Pod{pod}}
	for i := range budgets {
		budget := extract.Budget(&budgets[i])
		if isReplaced && budget.Allowed.Reason != policyv1.SyncFailedReason {
			budget.CurrentHealthy++
			budget.DisruptionsAllowed = max(budget.CurrentHealthy-budget.DesiredHealthy, 0)
		}
		snap.Budgets = append(snap.Budgets, budget)
	}
	snap.Seal()
	verdict := disruption.In(snap).Eviction(pod)
	if verdict.Allowed() {
		return nil
	} else if isReplaced {
		verdict.Why = "even with the replacement, " + verdict.Why
	}
	return []Problem{{Blocks, verdict.Why, verdict.Remedy}}
}

// Stop checks that an evicted pod would stop, and not stay Terminating.
func (c Checker) Stop(ctx context.Context, pod *corev1.Pod, now time.Time) (problems []Problem) {
	if finalizers := slices.DeleteFunc(slices.Clone(pod.Finalizers), func(name string) bool {
		return name == batchv1.JobTrackingFinalizer
	}); len(finalizers) > 0 {
		summary := "the pod may stay Terminating until these finalizers are removed: " + text.List(finalizers, 3)
		problems = append(problems, Problem{Unchecked, summary, "check that their controllers are running"})
	}
	if pod.DeletionTimestamp != nil && now.After(pod.DeletionTimestamp.Time) {
		const summary = "the pod is still Terminating after the end of its grace period"
		return append(problems, Problem{Blocks, summary, "check its finalizers, its node and the kubelet's log"})
	} else if pod.Spec.NodeName == "" {
		return problems
	}
	switch node, err := c.Kube.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err) && podutil.IsReady(pod):
		// Kubernetes deletes the pods of a node that is gone, and marks those of a silent one as not Ready.
	case err != nil:
		problems = append(problems, unchecked("whether the pod's kubelet is running", err)...)
	case extract.Node(node).Ready().Status == corev1.ConditionUnknown:
		summary := "the kubelet of node " + node.Name + " does not answer, so the pod would stay Terminating"
		problems = append(problems, Problem{Blocks, summary, "repair or delete the node"})
	case IsRuntimeDown(extract.Node(node)):
		summary := "the container runtime of node " + node.Name + " is down, so the pod would stay Terminating"
		problems = append(problems, Problem{Blocks, summary, "repair the container runtime"})
	case IsPLEGUnhealthy(extract.Node(node)):
		summary := "node " + node.Name + " reports that PLEG is not healthy, so the pod may stay Terminating"
		problems = append(problems, Problem{Unchecked, summary, "check the container runtime"})
	}
	return problems
}

// IsRuntimeDown reports a node whose kubelet stops no pod until its container runtime is repaired.
func IsRuntimeDown(node *snapshot.Node) bool { return kubeletSays(node, "container runtime is down") }

// IsPLEGUnhealthy reports a node whose kubelet stops no pod for now, because its container runtime is slow.
func IsPLEGUnhealthy(node *snapshot.Node) bool { return kubeletSays(node, "PLEG is not healthy") }

func kubeletSays(node *snapshot.Node, fault string) bool {
	return node.Ready().IsFalse() && strings.Contains(node.Ready().Message, fault)
}
