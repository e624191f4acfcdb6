package responder

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/kube/podutil"
)

const (
	slowestHeartbeat = time.Minute
	// reportGap keeps a talkative Func from flooding the API server.
	reportGap    = time.Second
	writeTimeout = 15 * time.Second
	firstRetry   = time.Second
	longestRetry = 2 * time.Minute
	undoAttempts = 8
)

// takeTurn runs the Func and reports for it. It returns once the Func has, with the cause if the turn was cut short.
func (w *watcher) takeTurn(ctx context.Context, object *lifecycle.Eviction, changed <-chan struct{}) error {
	target := store.EvictionTarget(object)
	_, entry := protocol.Standing(object, w.options.Name)
	eviction := newEviction(target, entry.HeartbeatTime != nil)
	eviction.report.Message = "Started."
	if eviction.Resumed && entry.Message != nil {
		eviction.report.Message = *entry.Message
	}
	turnCtx, cancel := context.WithCancelCause(ctx)
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		w.work(turnCtx, eviction)
	}()
	cause := w.keepReporting(ctx, object, eviction, changed)
	cancel(cause)
	<-returned
	return cause
}

func newEviction(target store.Target, resumed bool) *Eviction {
	return &Eviction{
		Pod: types.NamespacedName{Namespace: target.Namespace, Name: target.Name}, PodUID: target.UID,
		Resumed: resumed, changed: make(chan struct{}, 1),
	}
}

// work calls the Func until it succeeds or declines.
func (w *watcher) work(ctx context.Context, eviction *Eviction) {
	for failures := 1; ; failures++ {
		err := call(ctx, w.respond, eviction)
		if ctx.Err() != nil {
			return // a Func that returns nil on cancellation has not finished
		}
		if declined, isDeclined := errors.AsType[declinedError](err); isDeclined || err == nil {
			eviction.update(func(report *protocol.Report) {
				if report.Done = true; isDeclined {
					report.Message = declined.Error()
				}
			})
			return
		}
		logr.FromContextOrDiscard(ctx).Error(err, "The responder failed and will be called again")
		eviction.Progress("Trying again after an error: %v", err)
		if !pause(ctx, protocol.Backoff(firstRetry, longestRetry, failures)) {
			return
		}
	}
}

func call(ctx context.Context, function Func, eviction *Eviction) (err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("panic: %v", recovered)
			logr.FromContextOrDiscard(ctx).Error(err, "The responder panicked", "stack", string(debug.Stack()))
		}
	}()
	return function(ctx, eviction)
}

// keepReporting sends progress and heartbeats until completion is stored or the turn is cut short.
func (w *watcher) keepReporting(ctx context.Context, object *lifecycle.Eviction, eviction *Eviction, changed <-chan struct{}) error {
	var sentAt time.Time
	due := time.NewTimer(0)
	defer due.Stop()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
			if cause := w.endOf(object); cause != nil {
				return cause
			}
		case <-eviction.changed:
			if eviction.current().Done {
				due.Reset(0)
			} else {
				due.Reset(min(reportGap, heartbeatInterval(object)) - time.Since(sentAt))
			}
		case <-due.C:
			report := eviction.current()
			stored, err := w.send(ctx, object, report)
			if sentAt = time.Now(); err != nil {
				logr.FromContextOrDiscard(ctx).Error(err, "Could not report, and will try again")
				due.Reset(reportGap)
				continue
			}
			if object = stored; report.Done {
				return nil
			}
			due.Reset(heartbeatInterval(object))
		}
	}
}

// endOf returns why the turn in an eviction is over, or nil while it lasts.
func (w *watcher) endOf(object *lifecycle.Eviction) error {
	for _, cached := range w.store.Evictions().For(store.EvictionTarget(object)) {
		if cached.UID == object.UID {
			return w.causeIn(cached)
		}
	}
	return ErrWithdrawn // it was collected with its last request
}

func (w *watcher) causeIn(eviction *lifecycle.Eviction) error {
	switch state, _ := protocol.Standing(eviction, w.options.Name); {
	case protocol.IsEvicted(eviction.Status.Conditions):
		return ErrPodGone
	case state == lifecycle.ResponderStateActive:
		return nil
	case state == lifecycle.ResponderStateCanceled:
		return ErrWithdrawn
	}
	return ErrInterrupted
}

func (w *watcher) send(ctx context.Context, object *lifecycle.Eviction, report protocol.Report) (stored *lifecycle.Eviction, err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := w.store.Evictions().Get(ctx, object.Namespace, object.Name)
		if err != nil {
			return err
		}
		if current.UID != object.UID {
			return ErrWithdrawn
		}
		_, entry := protocol.Standing(current, w.options.Name)
		if stored = current; entry.CompletionTime != nil {
			return nil // an earlier write arrived, though its answer did not
		}
		if cause := w.causeIn(current); cause != nil {
			return cause
		}
		stored, err = w.store.ApplyResponderStatus(ctx, current, protocol.Beat(entry, report, time.Now()))
		return err
	})
	return stored, err
}

// heartbeatInterval leaves room for several lost heartbeats, under a shortened deadline too.
func heartbeatInterval(eviction *lifecycle.Eviction) time.Duration {
	deadline, err := time.ParseDuration(eviction.Annotations[api.HeartbeatDeadlineAnnotation])
	if err != nil || deadline < time.Second {
		return slowestHeartbeat
	}
	return min(deadline/4, slowestHeartbeat)
}

// undo gives up in the end, since the pod's next turn waits behind it.
func (w *watcher) undo(ctx context.Context, target store.Target, resumed bool) {
	for failures := 1; w.options.Undo != nil; failures++ {
		// A requester may delete its request as the pod goes. What replaced that pod must then stay.
		pod, found, err := w.pods.Get(ctx, target)
		if found && podutil.IsActive(pod) {
			err = call(ctx, w.options.Undo, newEviction(target, resumed))
		}
		if err == nil {
			return
		}
		logr.FromContextOrDiscard(ctx).Error(err, "Could not undo the work for a withdrawn eviction",
			"attempt", failures)
		if failures == undoAttempts || !pause(ctx, protocol.Backoff(firstRetry, longestRetry, failures)) {
			return
		}
	}
}

// pause reports false when ctx ends first.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
