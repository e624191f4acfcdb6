package eviction

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/job"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/eviction/surge"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot/record"
)

const undoRetry = 500 * time.Millisecond

// RollBack undoes what the built-in responders did to a pod, from its record alone: it ends the
// handover, stops the migration Job and rolls back the surge. It is safe to repeat, and needs no engine. While it cannot
// finish, it returns what it waits for, and should be called again or followed by StopRollBack.
func RollBack(ctx context.Context, kube kubernetes.Interface, target store.Target) (waiting string, err error) {
	handovers := commandHandovers(kube)
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod, found, err := handovers.Read(ctx, target)
		if found {
			waiting, err = rollBack(ctx, handovers, pod)
		} else if err == nil {
			err = handovers.UndoFor(ctx, target)
		}
		return err
	})
	return waiting, err
}

// StopRollBack is for a caller that gives up on a rollback that waits. It puts the replacement back in its Services, even
// if ctx has ended. Should that fail, the next rollback or the kubelet does it.
func StopRollBack(ctx context.Context, kube kubernetes.Interface, target store.Target) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	_ = commandHandovers(kube).UndoFor(ctx, target)
}

func commandHandovers(kube kubernetes.Interface) handover.Runner {
	return handover.Runner{Client: podstate.Client{Kube: kube, Clock: clock.RealClock{}, API: store.InProcess}}
}

func rollBack(ctx context.Context, handovers handover.Runner, pod *podstate.Pod) (waiting string, err error) {
	// A pod whose ReplicaSet a rollout has retired is handed over by its own rollback, which must go on.
	if own := pod.Record.Handover; own != nil && (own.For != string(pod.UID) || !pod.Record.IsDetached()) {
		if err := handovers.Undo(ctx, pod); apierrors.IsForbidden(err) && record.IsMarked(pod.Pod) {
			return "Waiting for the kubelet to make the pod Ready again, since podberth may not patch pods/status.", nil
		} else if err != nil {
			return "", err
		}
	}
	if err := (job.Runner{Client: handovers.Client}).Stop(ctx, pod); err != nil {
		return "", err
	}
	return surge.Surger{Runner: handovers}.RollBack(ctx, pod)
}

// undo rolls back a pod that no request wants, unless another engine is at work on it.
func (e *Engine) undo(ctx context.Context, t *task) error {
	if !t.wasWanted && (e.recorded == nil || len(e.recorded.In(string(t.target.UID))) == 0) {
		return nil
	}
	pod, found, err := e.pods.Read(ctx, t.target)
	now := e.options.Clock.Now()
	switch {
	case err != nil:
		return err
	case !found || pod.Record.IsEmpty():
		if err := e.undoHandovers(ctx, t); err != nil {
			return err
		}
	case pod.Record.Backend != string(e.pods.API) && !pod.Record.IsAbandoned(now):
		t.wakeAt(pod.Record.ExpiresAt.Add(time.Second))
	case isAnothersReplacement(pod) && now.Before(pod.Record.Handover.Deadline):
		t.wakeAt(pod.Record.Handover.Deadline.Add(time.Second))
	default:
		waiting, err := rollBack(ctx, e.handovers(t), pod)
		if err != nil {
			return wrap(err, "roll back")
		}
		if waiting != "" {
			t.log.V(1).Info("The rollback waits", "message", waiting)
			t.wasWanted = true
			t.wakeAt(now.Add(undoRetry))
			return nil
		}
		t.log.Info("Rolled back, since no request wants the pod evicted")
	}
	t.wasWanted, t.adopted = false, false
	return nil
}

// isAnothersReplacement reports a pod that another pod's surge is handing over. No request names it.
func isAnothersReplacement(pod *podstate.Pod) bool {
	own := pod.Record.Handover
	return own != nil && own.For != "" && own.For != string(pod.UID)
}

// renewRecord keeps the record of a wanted pod from looking abandoned.
func (e *Engine) renewRecord(ctx context.Context, t *task, world protocol.World) error {
	if world.Pod == nil || !podutil.IsActive(world.Pod) {
		return nil
	}
	pod, err := podstate.Decode(world.Pod)
	if err != nil || pod.Record.IsEmpty() {
		return nil // the active responder reports a damaged record
	}
	// Adopting only once keeps two engines from taking a record back and forth.
	adopt := !t.adopted && pod.Record.Backend != string(e.pods.API)
	if due := e.pods.RenewAt(pod.Record); !adopt && world.Now.Before(due) {
		t.wakeAt(due)
		return nil
	}
	err = e.pods.Save(ctx, pod, podstate.Change{})
	t.adopted = t.adopted || err == nil
	return err
}
