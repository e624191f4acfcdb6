package eviction

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/kube/watchcache"
)

// task is the engine's memory of one pod. Losing it costs time, never safety.
// The queue gives a target to one worker at a time, so it needs no lock.
type task struct {
	target store.Target
	log    logr.Logger
	// follow starts a watch that lasts as long as the engine, not just one sync.
	follow func() (*watchcache.Cache[*corev1.Pod], error)
	// followBudgets does the same for the namespace's budgets.
	followBudgets func()
	pod           *watchcache.Cache[*corev1.Pod]
	// polled is set for a user who may read the pod but not watch it.
	polled bool
	// due is when the pod needs another look even if nothing is heard.
	due time.Time

	// wasWanted is set from a request until whatever it caused has been undone.
	wasWanted bool
	// adopted is set once this engine has put its name on the pod's record.
	adopted   bool
	goneSince time.Time
	heard     heartbeat
	heardAt   time.Time
	turn      turn
	// hasHandover is set while the pod or one of its replacements may carry a mark of this task.
	hasHandover bool
}

// heartbeat identifies one sign of life of one responder.
type heartbeat struct {
	eviction  types.UID
	responder string
	seconds   int64
}

func (e *Engine) taskFor(ctx context.Context, target store.Target) *task {
	e.mu.Lock()
	defer e.mu.Unlock()
	if known := e.tasks[target]; known != nil {
		return known
	}
	t := &task{
		target: target,
		log: logr.FromContextOrDiscard(ctx).WithValues("namespace", target.Namespace, "pod", target.Name, "uid",
			string(target.UID)),
		follow: func() (*watchcache.Cache[*corev1.Pod], error) {
			return watchcache.Start(ctx, e.options.Kube.CoreV1().Pods(target.Namespace), watchcache.Options[*corev1.Pod]{
				Fields: fields.OneTermEqualSelector("metadata.name", target.Name).String(), Example: &corev1.Pod{},
				Changed: func(*corev1.Pod) { e.queue.Add(target) },
			})
		},
		followBudgets: func() { e.budgets.follow(ctx, target) },
	}
	e.tasks[target] = t
	return t
}

// forget stops watching for a pod that needs no more work.
func (e *Engine) forget(t *task) {
	if t.pod != nil {
		t.pod.Stop()
	}
	e.budgets.unfollow(t.target)
	e.confirmed.Delete(t.target)
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.tasks, t.target)
}

func (t *task) wakeAt(due time.Time) {
	if t.due.IsZero() || !due.IsZero() && due.Before(t.due) {
		t.due = due
	}
}

// observePod fills in the world's pod, and what the task has seen of it over time.
func (e *Engine) observePod(ctx context.Context, t *task, world *protocol.World) error {
	var err error
	if t.pod == nil && !t.polled {
		t.pod, err = t.follow()
		t.polled = apierrors.IsForbidden(err)
	}
	if t.pod == nil {
		t.wakeAt(world.Now.Add(time.Second))
		if world.Pod, _, err = e.pods.Get(ctx, t.target); err != nil {
			return err
		}
	} else if pods := t.pod.All(); len(pods) == 1 && pods[0].UID == t.target.UID {
		world.Pod = pods[0]
	}
	if t.goneSince.IsZero() && (world.Pod == nil || podutil.IsTerminal(world.Pod)) {
		t.goneSince = world.Now
	}
	if live := protocol.Live(world.Evictions); live != nil {
		t.hear(live, world.Now)
	}
	world.GoneSince, world.HeardAt = t.goneSince, t.heardAt
	return nil
}

func (t *task) hear(eviction *lifecycle.Eviction, now time.Time) {
	active := protocol.Active(&eviction.Status)
	if active == nil {
		return
	}
	beat := heartbeat{eviction: eviction.UID, responder: active.Name}
	if active.HeartbeatTime != nil {
		beat.seconds = active.HeartbeatTime.Unix()
	}
	if beat != t.heard {
		t.heard, t.heardAt = beat, now
	}
}
