package surge

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/kubectl/pkg/util/podutils"

	"github.com/podberth/podberth/internal/eviction/keeper"
	"github.com/podberth/podberth/internal/eviction/protocol"
)

// RollBack undoes a surge from the record alone. The pod returns to its ReplicaSet and the replacement
// goes; but if a rollout has retired that ReplicaSet, the pod goes, once its Deployment is available.
// While it cannot finish, it returns what it waits for.
func (s Surger) RollBack(ctx context.Context, pod *keeper.Pod) (waiting string, err error) {
	if pod.DeletionTimestamp != nil {
		return "", nil
	}
	if !pod.Record.IsReleased() || isGivenBack(pod) {
		return "", s.forget(ctx, pod)
	}
	f, err := s.readFamily(ctx, pod)
	switch {
	case err != nil:
		return "", err
	case f.isScaledToZero(), f.set != nil && protocol.IsTerminal(pod.Pod):
		return "", s.restore(ctx, pod)
	case f.isSuperseded():
		return s.retire(ctx, pod, f)
	}
	if err := s.condemnReplacement(ctx, pod, f); err != nil {
		return "", err
	}
	return "", s.restore(ctx, pod)
}

// retire evicts a pod that would otherwise serve an old version for ever.
func (s Surger) retire(ctx context.Context, pod *keeper.Pod, f family) (waiting string, err error) {
	report, err := s.awaitDeployment(ctx, pod, f)
	if err != nil || !report.Done {
		return report.Message, err
	}
	switch err := s.Evict(ctx, pod, nil); {
	case apierrors.IsTooManyRequests(err):
		return fmt.Sprintf("A rollout has retired the pod's ReplicaSet, and its eviction is refused for now: %v", err), nil
	case err != nil && !apierrors.IsNotFound(err):
		return "", fmt.Errorf("evict pod %s, whose ReplicaSet a rollout has retired: %w", pod.Name, err)
	}
	return "", nil
}

// condemnReplacement sees to it that the replacement is the pod that its ReplicaSet gives up.
func (s Surger) condemnReplacement(ctx context.Context, pod *keeper.Pod, f family) error {
	// A replacement that is being created this instant would otherwise escape.
	isFull := func() bool { return len(f.members()) >= wanted(f.set.Spec.Replicas) }
	if !isFull() && f.creationFailure() == "" {
		err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Second, false, func(context.Context) (bool, error) {
			err := s.readPods(ctx, pod.Pod, &f)
			return isFull(), err
		})
		if err != nil && !wait.Interrupted(err) {
			return err
		}
	}
	replacements := f.replacements()
	if !isFull() || len(replacements) == 0 {
		return nil
	}
	victim := slices.MinFunc(replacements, byHealth)
	// A ReplicaSet gives up its least healthy pod, and looks at the deletion cost only among equals.
	if weakest := slices.MinFunc(f.members(), byHealth); health(weakest) < health(victim) && health(pod.Pod) >= health(victim) {
		return s.deleteReplacement(ctx, victim)
	}
	if health(pod.Pod) < health(victim) {
		return nil // the old pod has broken meanwhile, and the one that works should stay
	}
	lowest := strconv.Itoa(math.MinInt32)
	if victim.Annotations[corev1.PodDeletionCost] == lowest {
		return nil
	}
	_, err := s.Patch(ctx, victim, keeper.Change{Annotations: map[string]*string{corev1.PodDeletionCost: &lowest}})
	return err
}

// deleteReplacement removes a pod that only our surge brought about, and that no budget counted on.
func (s Surger) deleteReplacement(ctx context.Context, pod *corev1.Pod) error {
	err := s.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the replacement %s: %w", pod.Name, err)
	}
	return nil
}

// health ranks pods as a ReplicaSet does when it scales down: the lowest goes first.
func health(pod *corev1.Pod) int {
	return slices.Index([]bool{pod.Spec.NodeName == "", pod.Status.Phase != corev1.PodRunning, !podutils.IsPodReady(pod), true}, true)
}

func byHealth(a, b *corev1.Pod) int { return cmp.Compare(health(a), health(b)) }

// restore gives the pod back in one write. It sets the owner too, so that the pod never looks unmanaged.
func (s Surger) restore(ctx context.Context, pod *keeper.Pod) error {
	surge := pod.Record.Surge
	pod.Record.Surge = nil
	save := func(blockOwnerDeletion *bool) error {
		owner := ownerReference("ReplicaSet", surge.ReplicaSet)
		owner.Controller, owner.BlockOwnerDeletion = new(true), blockOwnerDeletion
		owners := append(ownersWithout(pod.Pod, surge.Deployment, surge.ReplicaSet), owner)
		return s.Save(ctx, pod, keeper.Change{Labels: map[string]*string{hashLabel: &surge.Hash}, OwnerReferences: &owners})
	}
	err := save(new(true))
	if apierrors.IsForbidden(err) {
		// Some clusters let only a ReplicaSet's own controller block its deletion.
		return save(nil)
	}
	return err
}
