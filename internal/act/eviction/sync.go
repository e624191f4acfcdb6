package eviction

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
)

// keepRequests is how long podberth's own finished requests stay to be read.
const keepRequests = time.Hour

// sync does what one pod needs now. After a write it returns, and the write's echo brings it back.
func (e *Engine) sync(ctx context.Context, t *task) error {
	backend := e.options.Backend
	world := protocol.World{
		Now: e.options.Clock.Now(), Requests: backend.Requests().For(t.target), Evictions: backend.Evictions().For(t.target),
		HeartbeatDeadline: e.options.HeartbeatDeadline, BuiltInOnly: backend.API() == store.InProcess,
	}
	for _, request := range world.Requests {
		e.noticeKubernetes(ctx, request)
	}
	for _, eviction := range world.Evictions {
		e.noticeKubernetes(ctx, eviction)
	}
	evicted := slices.ContainsFunc(world.Evictions, func(one *lifecycle.Eviction) bool { return protocol.IsEvicted(one.Status.Conditions) })
	busy := protocol.Live(world.Evictions) != nil || world.IsWanted() && !evicted
	if busy {
		if err := e.observePod(ctx, t, &world); err != nil {
			return err
		}
	}
	var recordErr error
	if world.IsWanted() {
		t.wasWanted = true
		recordErr = e.renewRecord(ctx, t, world)
		if world.Pod == nil || world.Pod.DeletionTimestamp != nil {
			// A replacement that was being removed must serve again, now that the pod does not.
			recordErr = errors.Join(recordErr, e.undoHandovers(ctx, t))
		}
	} else if recordErr = e.undo(ctx, t); isStale(recordErr) {
		// Undoing comes first, so that a requester who sees the cancellation finds the pod as it was.
		return recordErr
	}
	settled, err := e.step(ctx, t, world)
	if settled && err == nil {
		err = errors.Join(e.respond(ctx, t, world), e.collectRequests(ctx, t, world))
	}
	over := !busy || world.Pod == nil && protocol.Live(world.Evictions) == nil
	if settled && over && (world.IsWanted() || !t.wasWanted) {
		e.forget(t)
	}
	return errors.Join(err, recordErr)
}

// step makes the protocol's next write, or reports that there is none to make.
func (e *Engine) step(ctx context.Context, t *task, world protocol.World) (settled bool, err error) {
	if e.RespondsOnly() {
		return true, nil
	}
	backend := e.options.Backend
	if current := world.Relevant(); current != nil {
		// Responders find their evictions by label, so the labels must not lag behind the status.
		if labelled, changed := e.withMetadata(current, world); changed {
			_, err := backend.Evictions().Update(ctx, labelled)
			return false, wrap(err, "label the Eviction")
		}
	}
	switch action := protocol.Step(world).(type) {
	case protocol.Create:
		return false, wrap(e.createEviction(ctx, t, world), "create an Eviction")
	case protocol.SetStatus:
		if _, err = backend.ApplyEvictionStatus(ctx, action.Eviction, action.Status); err == nil {
			logTransitions(t.log, action)
		}
		return false, wrap(err, "write the Eviction's status")
	case protocol.SetRequestStatus:
		return false, wrap(backend.ApplyRequestStatus(ctx, action.Request, action.Status), "write the request's status")
	case protocol.Delete:
		return false, wrap(backend.Evictions().Delete(ctx, action.Eviction), "delete an ended Eviction")
	case protocol.Wait:
		t.wakeAt(action.Until)
	}
	return true, nil
}

func logTransitions(log logr.Logger, action protocol.SetStatus) {
	log = log.WithValues("eviction", action.Eviction.Name)
	for _, responder := range action.Status.TargetResponders {
		unchanged := slices.ContainsFunc(action.Eviction.Status.TargetResponders, func(old lifecycle.TargetResponder) bool {
			return old.Name == responder.Name && old.State == responder.State
		})
		if !unchanged && responder.State != lifecycle.ResponderStateInactive {
			log.Info("A responder changed state", "responder", responder.Name, "state", string(responder.State))
		}
	}
	if failure := protocol.Failure(action.Status.Conditions); failure != nil {
		log.Info("The eviction failed", "reason", failure.Reason, "message", failure.Message)
	} else if protocol.IsEvicted(action.Status.Conditions) {
		log.Info("The pod was evicted")
	}
}

// collectRequests deletes podberth's own requests some time after their end. Others' are their own to delete.
func (e *Engine) collectRequests(ctx context.Context, t *task, world protocol.World) error {
	for _, request := range world.Requests {
		conditions := request.Status.Conditions
		failure := protocol.Failure(conditions)
		ended := protocol.IsEvicted(conditions) || failure != nil && (!protocol.Wants(request) || world.Pod == nil)
		if !ended || request.Labels[store.FiledLabel] != "true" || request.DeletionTimestamp != nil {
			continue
		}
		last := slices.MaxFunc(conditions, func(a, b metav1.Condition) int { return a.LastTransitionTime.Compare(b.LastTransitionTime.Time) })
		if due := last.LastTransitionTime.Add(keepRequests); world.Now.Before(due) {
			t.wakeAt(due)
		} else if err := e.options.Backend.Requests().Delete(ctx, request); err != nil {
			return wrap(err, "delete an ended request")
		}
	}
	return nil
}

// noticeKubernetes stands the protocol down for good at the first trace of another controller.
func (e *Engine) noticeKubernetes(ctx context.Context, object metav1.Object) {
	if e.options.Backend.API() == store.Native && !e.RespondsOnly() && store.HasForeignController(object) {
		e.respondOnly.Store(true)
		logr.FromContextOrDiscard(ctx).Info("Another controller runs the native eviction API; podberth now only requests and responds",
			"seenOn", object.GetNamespace()+"/"+object.GetName())
	}
}

func wrap(err error, step string) error {
	if err != nil {
		return fmt.Errorf("%s: %w", step, err)
	}
	return nil
}
