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
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// RollBack undoes a surge from the record alone. The pod returns to its ReplicaSet, which then gives up its least
// healthy pod; but if a rollout has retired that ReplicaSet, the pod goes, once its Deployment is available.
// While it cannot finish, it returns what it waits for.
func (s Surger) RollBack(ctx context.Context, pod *podstate.Pod) (waiting string, err error) {
	wasDetached := pod.Record.IsDetached()
	if waiting, err = s.giveBack(ctx, pod); wasDetached && waiting == "" && err == nil {
		err = s.UndoFor(ctx, store.TargetOf(pod.Pod))
	}
	return waiting, err
}

// wayBack is how a surge is undone.
type wayBack int

const (
	byRejoining wayBack = iota
	byForgetting
	byRestoring
	byRetiring
)

func (s Surger) chooseWayBack(ctx context.Context, pod *podstate.Pod) (wayBack, workload, error) {
	if !pod.Record.IsDetached() || isGivenBack(pod) {
		return byForgetting, workload{}, nil
	}
	switch f, err := s.readWorkload(ctx, pod); {
	case err != nil || !f.matchesRecord(pod.Pod):
		return byForgetting, f, err
	case f.isScaledToZero(), f.set != nil && podutil.IsTerminal(pod.Pod):
		return byRestoring, f, nil
	case f.isSuperseded():
		return byRetiring, f, nil
	default:
		return byRejoining, f, nil
	}
}

func (s Surger) giveBack(ctx context.Context, pod *podstate.Pod) (waiting string, err error) {
	if pod.DeletionTimestamp != nil {
		return "", nil
	}
	way, f, err := s.chooseWayBack(ctx, pod)
	switch {
	case err != nil:
		return "", err
	case way == byForgetting:
		return "", s.forget(ctx, pod)
	case way == byRestoring:
		return "", s.restore(ctx, pod)
	case way == byRetiring:
		if err := s.undoHandovers(ctx, pod, f, nil); err != nil {
			return "", err
		}
		return s.retire(ctx, pod, f)
	}
	return s.rejoin(ctx, pod, f)
}

// rejoin returns the pod to a ReplicaSet that still wants pods, and steers which pod that ReplicaSet then deletes.
func (s Surger) rejoin(ctx context.Context, pod *podstate.Pod, f workload) (waiting string, err error) {
	if err := s.Undo(ctx, pod); err != nil {
		return "", err
	}
	if err := s.awaitReplacement(ctx, pod, &f); err != nil {
		return "", err
	}
	extra := f.extraPod(pod.Pod)
	if err := s.undoHandovers(ctx, pod, f, extra); err != nil {
		return "", err
	}
	if extra == nil {
		return "", s.restore(ctx, pod)
	}
	if isDown, err := s.IsNodeDown(ctx, pod.Pod); err != nil {
		return "", err
	} else if isDown && record.IsReady(extra) {
		// The pod may still read Ready, but it is the replacement that works.
		if err := s.undoHandovers(ctx, pod, f, nil); err != nil {
			return "", err
		}
		if err := s.lowerDeletionCost(ctx, pod); err != nil {
			return "", err
		}
		return "", s.restore(ctx, pod)
	}
	if waiting, err := s.deleteFirst(ctx, pod, extra); waiting != "" || err != nil {
		return waiting, err
	}
	if err := s.restore(ctx, pod); err != nil {
		return "", err
	}
	return "", s.awaitRemoval(ctx, extra)
}

// retire evicts a pod that would otherwise serve an old version for ever.
func (s Surger) retire(ctx context.Context, pod *podstate.Pod, f workload) (waiting string, err error) {
	report, err := s.awaitDeployment(ctx, pod, f)
	if err != nil || !report.Done {
		return report.Message, cmp.Or(err, s.Undo(ctx, pod))
	}
	if waiting, err = s.remove(ctx, pod, pod); waiting != "" {
		waiting = "A rollout has replaced the pod's ReplicaSet, so the pod is being evicted. " + waiting
	}
	return waiting, err
}

// awaitReplacement keeps a replacement that is being created this instant from escaping.
func (s Surger) awaitReplacement(ctx context.Context, pod *podstate.Pod, f *workload) error {
	if f.isFull() || f.creationFailure() != "" {
		return nil
	}
	return pollBriefly(ctx, func() (bool, error) {
		err := s.readPods(ctx, pod.Pod, f)
		return f.isFull(), err
	})
}

// pollBriefly gives a ReplicaSet a moment to act, and is content if it does not.
func pollBriefly(ctx context.Context, isDone func() (bool, error)) error {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Second, false, func(context.Context) (bool, error) { return isDone() })
	if wait.Interrupted(err) {
		return ctx.Err()
	}
	return err
}

// extraPod returns the replacement that the ReplicaSet should give up when the pod returns. It is nil when
// there is room for both, or another pod is less healthy: a pod that works never goes to spare one that does not.
func (f workload) extraPod(pod *corev1.Pod) *corev1.Pod {
	replacements := f.replacements()
	if !f.isFull() || len(replacements) == 0 {
		return nil
	}
	extra := slices.MinFunc(replacements, byHealth)
	if weakest := slices.MinFunc(append(f.members(), pod), byHealth); health(weakest) < health(extra) {
		return nil
	}
	return extra
}

// deleteFirst makes the extra pod the ReplicaSet's first choice.
// A ReplicaSet asks no budget and moves no traffic, so this does both first.
func (s Surger) deleteFirst(ctx context.Context, pod *podstate.Pod, extra *corev1.Pod) (waiting string, err error) {
	replacement, err := podstate.Decode(extra)
	if err != nil {
		return "", err
	}
	step, err := s.handOver(ctx, pod, replacement, false)
	switch {
	case err != nil:
		return "", err
	case step.Outcome != handover.MayGo && step.Outcome != handover.BudgetClosed, step.BudgetWillOpen:
		return fmt.Sprintf("The replacement %s must be removed first. %s", extra.Name, step.Message), nil
	}
	return "", s.lowerDeletionCost(ctx, replacement)
}

// lowerDeletionCost decides among pods of equal health, which is when a ReplicaSet looks at the deletion cost.
func (s Surger) lowerDeletionCost(ctx context.Context, pod *podstate.Pod) error {
	lowest := strconv.Itoa(math.MinInt32)
	if pod.Annotations[corev1.PodDeletionCost] == lowest {
		return nil
	}
	change := podstate.Change{Annotations: map[string]*string{corev1.PodDeletionCost: &lowest}}
	patched, err := s.Patch(ctx, pod.Pod, change)
	if err == nil {
		pod.Pod = patched
	}
	return err
}

// awaitRemoval lets the ReplicaSet act before the extra pod's handover is ended. Should it choose another pod, this one serves again.
func (s Surger) awaitRemoval(ctx context.Context, extra *corev1.Pod) error {
	if !record.IsReady(extra) {
		return nil
	}
	return pollBriefly(ctx, func() (bool, error) {
		latest, found, err := s.Get(ctx, store.TargetOf(extra))
		return !found || latest.DeletionTimestamp != nil, err
	})
}

// health ranks pods as a ReplicaSet does when it scales down: the lowest goes first.
func health(pod *corev1.Pod) int {
	return slices.Index([]bool{pod.Spec.NodeName == "", pod.Status.Phase != corev1.PodRunning, !record.IsReady(pod), true}, true)
}

// byHealth puts a pod that is being handed over before its equals, so that each look chooses the same one.
func byHealth(a, b *corev1.Pod) int {
	rank := func(pod *corev1.Pod) int {
		if isHandingOver(pod) {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(health(a), health(b)), cmp.Compare(rank(a), rank(b)))
}

// restore gives the pod back in one write. It sets the owner too, so that the pod never looks unmanaged.
func (s Surger) restore(ctx context.Context, pod *podstate.Pod) error {
	surge := pod.Record.Surge
	pod.Record.Surge = nil
	save := func(blockOwnerDeletion *bool) error {
		owner := ownerReference("ReplicaSet", surge.ReplicaSet)
		owner.Controller, owner.BlockOwnerDeletion = new(true), blockOwnerDeletion
		owners := append(ownersWithout(pod.Pod, ownerReference("Deployment", surge.Deployment), owner), owner)
		hash := map[string]*string{hashLabel: &surge.Hash}
		return s.Save(ctx, pod, podstate.Change{Labels: hash, OwnerReferences: &owners})
	}
	err := save(new(true))
	if apierrors.IsForbidden(err) {
		// Some clusters let only a ReplicaSet's own controller block its deletion.
		return save(nil)
	}
	return err
}
