// Package surge replaces a Deployment's pod before it goes. It takes the pod out of its ReplicaSet
// by removing one label, so that the ReplicaSet makes another while Services still use this one.
package surge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/snapshot"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot/record"
)

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// Facts are what decides whether a pod can surge. The lists may hold more than is relevant.
type Facts struct {
	Pod *corev1.Pod
	// Node is the pod's. It is read only for a pod that tolerates a cordon, and only where that is allowed.
	Node *corev1.Node
	// ReplicaSet and Deployment are the pod's owners, or nil.
	ReplicaSet *appsv1.ReplicaSet
	Deployment *appsv1.Deployment
	// ReplicaSets are all of the Deployment's.
	ReplicaSets []appsv1.ReplicaSet
	Services    []corev1.Service
	Policies    []networkingv1.NetworkPolicy
	Budgets     []policyv1.PodDisruptionBudget
	// Neighbours are the pods under the pod's budgets.
	Neighbours []corev1.Pod
	Claims     []corev1.PersistentVolumeClaim
	// Volumes are those behind Claims, where they may be read.
	Volumes []corev1.PersistentVolume
}

// Obstacle is why a pod cannot surge.
type Obstacle struct {
	// Reason completes the sentence "The pod cannot surge because".
	Reason string
	// Temporary is set when waiting may remove the obstacle.
	Temporary bool
}

// Holds reports that the pod is kept. Otherwise the surge is declined, and the pod goes without one.
func (o *Obstacle) Holds(isRequired bool) bool { return isRequired || o.Temporary }

func obstacle(format string, args ...any) *Obstacle {
	return &Obstacle{Reason: fmt.Sprintf(format, args...)}
}

// Check returns why a pod cannot surge, or nil when it can. It is pure.
func Check(f Facts) *Obstacle {
	if r, err := record.Decode(string(f.Pod.UID), f.Pod.Annotations); err == nil && r.IsDetached() {
		return nil // it is surging already
	}
	if f.Deployment == nil || f.ReplicaSet == nil {
		if owner := metav1.GetControllerOf(f.Pod); owner != nil {
			return obstacle("it belongs to %s %s, and only the pods of a Deployment can surge",
				owner.Kind, owner.Name)
		}
		return obstacle("it has no controller to replace it")
	}
	return cmp.Or(f.checkStrategy(), f.checkPlacement(), f.checkVolumes(), f.checkSelectors(), f.checkBudgets(), f.checkRollout())
}

func (f Facts) checkStrategy() *Obstacle {
	spec := f.Deployment.Spec
	if spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return obstacle("Deployment %s has the Recreate strategy, which forbids two pods at once", f.Deployment.Name)
	}
	if rolling := spec.Strategy.RollingUpdate; rolling != nil && rolling.MaxSurge != nil {
		if extra, err := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, max(1, wanted(spec.Replicas)), true); err != nil || extra == 0 {
			return obstacle("Deployment %s has maxSurge: 0, which forbids an extra pod", f.Deployment.Name)
		}
	}
	if spec.Paused {
		return obstacle("Deployment %s is paused", f.Deployment.Name)
	}
	return nil
}

func (f Facts) checkPlacement() *Obstacle {
	template := f.ReplicaSet.Spec.Template.Spec
	if node := cmp.Or(template.NodeName, template.NodeSelector[corev1.LabelHostname]); node != "" {
		return obstacle("Deployment %s pins its pods to node %s", f.Deployment.Name, node)
	}
	if podutil.ToleratesCordon(f.Pod.Spec.Tolerations) && !f.isTaintedAgainstPod() {
		return obstacle("it tolerates a cordon, so its replacement may land on the same node")
	}
	return nil
}

// isTaintedAgainstPod reports a node that a taint rules out, as that of a drainer which sets no cordon does.
func (f Facts) isTaintedAgainstPod() bool {
	placement := snapshot.Placement{Tolerations: f.Pod.Spec.Tolerations}
	return f.Node != nil && len(placement.Untolerated(&snapshot.Node{Taints: f.Node.Spec.Taints})) > 0
}

func (f Facts) checkRollout() *Obstacle {
	const revision = "deployment.kubernetes.io/revision"
	underway := wanted(f.ReplicaSet.Spec.Replicas) == 0 || f.ReplicaSet.Annotations[revision] != f.Deployment.Annotations[revision] &&
		f.Deployment.Annotations[revision] != ""
	for i := range f.ReplicaSets {
		other := &f.ReplicaSets[i]
		underway = underway || other.UID != f.ReplicaSet.UID && metav1.IsControlledBy(other, f.Deployment) && wanted(other.Spec.Replicas) > 0
	}
	if underway {
		return &Obstacle{Reason: fmt.Sprintf("a rollout of Deployment %s is underway", f.Deployment.Name), Temporary: true}
	}
	return nil
}

// checkSelectors finds whatever would treat the pod differently without its hash.
func (f Facts) checkSelectors() *Obstacle {
	detached := maps.Clone(f.Pod.Labels)
	delete(detached, hashLabel)
	notices := func(selector *metav1.LabelSelector) bool {
		return podutil.Selects(selector, f.Pod.Labels) != podutil.Selects(selector, detached)
	}
	const tail = "selects it by the label " + hashLabel + ", which a surge removes"
	for _, set := range append([]appsv1.ReplicaSet{*f.ReplicaSet}, f.ReplicaSets...) {
		if podutil.Selects(set.Spec.Selector, detached) {
			return obstacle("ReplicaSet %s would adopt it even without the label %s", set.Name, hashLabel)
		}
	}
	for _, service := range f.Services {
		if notices(&metav1.LabelSelector{MatchLabels: service.Spec.Selector}) {
			return obstacle("Service %s %s", service.Name, tail)
		}
	}
	for _, budget := range f.Budgets {
		if notices(budget.Spec.Selector) {
			return obstacle("PodDisruptionBudget %s %s", budget.Name, tail)
		}
	}
	for _, policy := range f.Policies {
		if slices.ContainsFunc(podSelectors(policy), notices) {
			return obstacle("NetworkPolicy %s %s", policy.Name, tail)
		}
	}
	return nil
}

func podSelectors(policy networkingv1.NetworkPolicy) []*metav1.LabelSelector {
	var peers []networkingv1.NetworkPolicyPeer
	for _, rule := range policy.Spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range policy.Spec.Egress {
		peers = append(peers, rule.To...)
	}
	selectors := []*metav1.LabelSelector{&policy.Spec.PodSelector}
	for _, peer := range peers {
		selectors = append(selectors, peer.PodSelector)
	}
	return selectors
}

// checkBudgets protects the other workloads of a budget that counts from its controllers' scale.
// A detached pod is healthy but adds nothing to that scale, and the slack would be anyone's to use.
func (f Facts) checkBudgets() *Obstacle {
	for i := range f.Budgets {
		budget := &f.Budgets[i]
		if !followsScale(budget) || !podutil.Selects(budget.Spec.Selector, f.Pod.Labels) {
			continue
		}
		for j := range f.Neighbours {
			other := &f.Neighbours[j]
			if podutil.IsActive(other) && podutil.Selects(budget.Spec.Selector, other.Labels) && !f.isOwn(other) {
				return obstacle("PodDisruptionBudget %s is shared with another workload (pod %s), which a surge would leave unprotected", budget.Name, other.Name)
			}
		}
	}
	return nil
}

func followsScale(budget *policyv1.PodDisruptionBudget) bool {
	return budget.Spec.MaxUnavailable != nil || budget.Spec.MinAvailable != nil && budget.Spec.MinAvailable.Type == intstr.String
}

// isOwn reports a pod of the same Deployment, detached or not.
func (f Facts) isOwn(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.UID == f.Deployment.UID || owner.UID == f.ReplicaSet.UID || slices.ContainsFunc(f.ReplicaSets, func(set appsv1.ReplicaSet) bool {
			return set.UID == owner.UID && metav1.IsControlledBy(&set, f.Deployment)
		})
	})
}

func wanted(replicas *int32) int { return int(ptr.Deref(replicas, 1)) }
