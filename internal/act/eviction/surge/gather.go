package surge

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// Gather reads the facts about one pod. It needs rights in the pod's namespace only.
func Gather(ctx context.Context, kube kubernetes.Interface, pod *corev1.Pod) (Facts, error) {
	f := Facts{Pod: pod}
	var err error
	if f.ReplicaSet, err = getOwner(ctx, kube.AppsV1().ReplicaSets(pod.Namespace).Get, controllerOf(pod, "ReplicaSet")); f.ReplicaSet == nil {
		return f, err
	}
	if f.Deployment, err = getOwner(ctx, kube.AppsV1().Deployments(pod.Namespace).Get, controllerOf(f.ReplicaSet, "Deployment")); f.Deployment == nil {
		return f, err
	}
	for _, gather := range []func(context.Context, kubernetes.Interface) error{
		f.gatherNode, f.gatherSelectors, f.gatherBudgets, f.gatherVolumes,
	} {
		if err := gather(ctx, kube); err != nil {
			return f, fmt.Errorf("check whether pod %s can surge: %w", pod.Name, err)
		}
	}
	return f, nil
}

func (f *Facts) gatherNode(ctx context.Context, kube kubernetes.Interface) error {
	if !podutil.ToleratesCordon(f.Pod.Spec.Tolerations) || f.Pod.Spec.NodeName == "" {
		return nil
	}
	node, err := kube.CoreV1().Nodes().Get(ctx, f.Pod.Spec.NodeName, metav1.GetOptions{})
	if err == nil {
		f.Node = node
	} else if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func (f *Facts) gatherSelectors(ctx context.Context, kube kubernetes.Interface) error {
	sets, err := kube.AppsV1().ReplicaSets(f.Pod.Namespace).List(ctx, matching(f.Deployment.Spec.Selector))
	if err != nil {
		return err
	}
	services, err := kube.CoreV1().Services(f.Pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	policies, err := kube.NetworkingV1().NetworkPolicies(f.Pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	f.ReplicaSets, f.Services, f.Policies = sets.Items, services.Items, policies.Items
	return nil
}

func (f *Facts) gatherBudgets(ctx context.Context, kube kubernetes.Interface) error {
	budgets, err := kube.PolicyV1().PodDisruptionBudgets(f.Pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	f.Budgets = budgets.Items
	for i := range f.Budgets {
		if budget := &f.Budgets[i]; followsScale(budget) && podutil.Selects(budget.Spec.Selector, f.Pod.Labels) {
			pods, err := listPods(ctx, kube, f.Pod.Namespace, budget.Spec.Selector)
			if err != nil {
				return err
			}
			f.Neighbours = append(f.Neighbours, pods...)
		}
	}
	return nil
}

func (f *Facts) gatherVolumes(ctx context.Context, kube kubernetes.Interface) error {
	for _, source := range f.Pod.Spec.Volumes {
		if source.PersistentVolumeClaim == nil {
			continue
		}
		claim, err := kube.CoreV1().PersistentVolumeClaims(f.Pod.Namespace).Get(ctx, source.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return err
		}
		f.Claims = append(f.Claims, *claim)
		if claim.Spec.VolumeName == "" {
			continue
		}
		// Unread, a local volume only leaves the replacement unschedulable, and the status says so.
		volume, err := kube.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		if err == nil {
			f.Volumes = append(f.Volumes, *volume)
		} else if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func controllerOf(object metav1.Object, kind string) record.Owner {
	if owner := podutil.AppsController(object, kind); owner != nil {
		return record.Owner{Name: owner.Name, UID: string(owner.UID)}
	}
	return record.Owner{}
}

// getOwner returns nil for an owner that is gone, going, or replaced by a namesake.
func getOwner[T metav1.Object](ctx context.Context, get func(context.Context, string, metav1.GetOptions) (T, error), owner record.Owner) (T, error) {
	var none T
	if owner.Name == "" {
		return none, nil
	}
	object, err := get(ctx, owner.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && (string(object.GetUID()) != owner.UID || object.GetDeletionTimestamp() != nil):
		return none, nil
	case err != nil:
		return none, fmt.Errorf("read the pod's owner %s: %w", owner.Name, err)
	}
	return object, nil
}

func listPods(ctx context.Context, kube kubernetes.Interface, namespace string, selector *metav1.LabelSelector) ([]corev1.Pod, error) {
	pods, err := kube.CoreV1().Pods(namespace).List(ctx, matching(selector))
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	return pods.Items, nil
}

func matching(selector *metav1.LabelSelector) metav1.ListOptions {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return metav1.ListOptions{} // the server has validated it; callers filter by owner anyway
	}
	return metav1.ListOptions{LabelSelector: parsed.String()}
}
