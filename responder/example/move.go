package main

import (
	"context"
	"fmt"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/podberth/podberth/responder"
)

const movedFromLabel = "example.com/moved-from"

type mover struct{ kube kubernetes.Interface }

// successorName follows from the pod's UID, so that a restarted responder finds its earlier work.
func successorName(eviction *responder.Eviction) string { return "moved-" + string(eviction.PodUID) }

func (m mover) move(ctx context.Context, eviction *responder.Eviction) error {
	sets := m.kube.AppsV1().ReplicaSets(eviction.Pod.Namespace)
	pod, err := m.kube.CoreV1().Pods(eviction.Pod.Namespace).Get(ctx, eviction.Pod.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && pod.UID != eviction.PodUID {
		return responder.Decline("the pod is gone")
	}
	if err != nil {
		return err
	}
	owner := metav1.GetControllerOf(pod)
	if err := m.checkOwner(ctx, pod.Namespace, owner); err != nil {
		return err
	}

	name := successorName(eviction)
	if _, err := sets.Create(ctx, successor(name, pod), metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create ReplicaSet %s: %w", name, err)
	}
	eviction.Progress("Waiting for ReplicaSet %s to be ready.", name)
	eviction.ExpectCompletion(time.Now().Add(time.Minute))
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		set, err := sets.Get(ctx, name, metav1.GetOptions{})
		return err == nil && set.Status.AvailableReplicas > 0, err
	})
	if err != nil {
		return fmt.Errorf("wait for ReplicaSet %s: %w", name, err)
	}

	// A real responder would copy its data and switch its clients over here.

	if owner != nil {
		// The old ReplicaSet must not replace its pod. The pod stays, for its budget to have a say.
		options := metav1.NewPreconditionDeleteOptions(string(owner.UID))
		options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
		if err := sets.Delete(ctx, owner.Name, *options); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("retire ReplicaSet %s: %w", owner.Name, err)
		}
	}
	eviction.Progress("Moved to ReplicaSet %s.", name)
	return nil
}

func (m mover) checkOwner(ctx context.Context, namespace string, owner *metav1.OwnerReference) error {
	if owner == nil {
		return nil
	}
	if owner.Kind == "ReplicaSet" {
		set, err := m.kube.AppsV1().ReplicaSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil || metav1.GetControllerOf(set) == nil && *set.Spec.Replicas == 1 {
			return err
		}
	}
	return responder.Decline("only a bare pod or a standalone ReplicaSet of one can be moved")
}

func (m mover) undo(ctx context.Context, eviction *responder.Eviction) error {
	err := m.kube.AppsV1().ReplicaSets(eviction.Pod.Namespace).Delete(ctx, successorName(eviction), metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func successor(name string, pod *corev1.Pod) *appsv1.ReplicaSet {
	selector := map[string]string{movedFromLabel: string(pod.UID)}
	template := corev1.PodTemplateSpec{Spec: *pod.Spec.DeepCopy()}
	template.Labels, template.Annotations = map[string]string{}, pod.Annotations
	maps.Copy(template.Labels, pod.Labels)
	maps.Copy(template.Labels, selector)
	template.Spec.NodeName, template.Spec.EphemeralContainers, template.Spec.RestartPolicy = "", nil, corev1.RestartPolicyAlways
	if node := pod.Spec.NodeName; node != "" {
		elsewhere := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{node}}
		template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{elsewhere}}},
			},
		}}
	}
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(1)), Selector: &metav1.LabelSelector{MatchLabels: selector}, Template: template},
	}
}
