package surge

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/kube"
)

func handoverOptions(surging, unwanted *podstate.Pod, askFirst bool) handover.Options {
	delay := min(time.Duration(surging.Record.Surge.HandoverMillis)*time.Millisecond, api.MaxHandoverDelay)
	options := handover.Options{Delay: delay, For: string(surging.UID), AskFirst: askFirst}
	if unwanted != surging {
		options.Keep = protocol.KeepOnAnyNode
	}
	return options
}

// handOver moves the traffic of a pod that a surge has no use for, and takes every step that needs no wait.
func (s Surger) handOver(ctx context.Context, surging, unwanted *podstate.Pod, askFirst bool) (handover.Step, error) {
	options := handoverOptions(surging, unwanted, askFirst)
	for {
		step, err := s.Runner.Advance(ctx, unwanted, options)
		if err != nil || step.Outcome != handover.Underway || step.Message != "" {
			return step, err
		}
	}
}

// remove evicts such a pod within its budget, after its handover. It returns what it still waits for.
func (s Surger) remove(ctx context.Context, surging, unwanted *podstate.Pod) (waiting string, err error) {
	failures := surging.Record.Surge.FailedRemovals
	// A pod that cannot be evicted must not be taken out of its Services again and again.
	step, err := s.handOver(ctx, surging, unwanted, failures > 0)
	if err != nil || step.Outcome != handover.MayGo && step.Refusal == nil {
		return step.Message, err
	}
	if err = step.Refusal; err == nil {
		// Behind a slow webhook every pin may be outdated. For a replacement it only spares some requests, since another pod serves.
		err = kube.RemovePod(ctx, s.Kube, unwanted.Pod, kube.Removal{IfUnchanged: failures < 2 || unwanted == surging})
	}
	if err != nil && failures < 2 && s.Reread(ctx, surging) == nil && surging.Record.IsDetached() {
		surging.Record.Surge.FailedRemovals++
		if err := s.Save(ctx, surging, podstate.Change{}); err != nil {
			return "", err
		}
	}
	switch {
	case err == nil, apierrors.IsNotFound(err):
		return "", nil
	case apierrors.IsConflict(err):
		return "The pod changed during its eviction. Trying again.", nil
	case apierrors.IsTooManyRequests(err):
		return fmt.Sprintf("Its eviction is refused for now: %v", err), s.Undo(ctx, unwanted)
	}
	return "", cmp.Or(s.Undo(ctx, unwanted), fmt.Errorf("evict pod %s: %w", unwanted.Name, err))
}

// undoHandovers undoes the handovers that this surge began for pods other than the one that is still unwanted.
func (s Surger) undoHandovers(ctx context.Context, pod *podstate.Pod, f workload, unwanted *corev1.Pod) error {
	return s.UndoAmong(ctx, filter(f.pods, func(other *corev1.Pod) bool { return other != unwanted }), pod.UID)
}
