package eviction

import (
	"context"
	"slices"
	"time"

	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/surge"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/kube/podutil"
)

const (
	slowestHeartbeat = time.Minute
	fastestPoll      = 200 * time.Millisecond
	slowestPoll      = 5 * time.Second
)

// turn is what the engine remembers of the active built-in responder.
type turn struct {
	eviction  types.UID
	responder string
	report    protocol.Report
	// changedAt is when the report last changed, and runAt is when the responder next runs.
	changedAt, runAt time.Time
	attempts         kube.Attempts
	// blocked is set while a budget refuses, and blockedBy is the version of the budgets at that refusal.
	blocked   bool
	blockedBy string
	// denied is set when something other than a budget refused last, and would probably refuse again.
	denied bool
	// outdatedPins counts the evictions in a row that were granted, and failed because the pod had changed.
	outdatedPins int
	// handingOver is set while any change to the pod or its budget needs a look at once.
	handingOver bool
	// pausedAt is when a pod that cannot be written to began its handover delay.
	pausedAt time.Time
}

// poll takes a report and plans the next look: soon after a change, and ever later without one.
func (u *turn) poll(report protocol.Report, now time.Time) {
	if report.Message != u.report.Message {
		u.changedAt = now
	}
	u.report, u.blocked, u.handingOver = report, false, false
	u.runAt = now.Add(min(max(now.Sub(u.changedAt)/4, fastestPoll), slowestPoll))
}

// pause keeps the evictor still until a time.
func (u *turn) pause(until time.Time) { u.blocked, u.handingOver, u.runAt = false, false, until }

// respond runs the active responder if it is one of ours, and publishes what it has to say.
func (e *Engine) respond(ctx context.Context, t *task, world protocol.World) error {
	eviction := protocol.Live(world.Evictions)
	if eviction == nil || !world.IsWanted() {
		return nil
	}
	active := protocol.Active(&eviction.Status)
	if active == nil || active.CompletionTime != nil || !protocol.IsBuiltIn(active.Name) || active.Name == protocol.Evictor && e.RespondsOnly() {
		return nil
	}
	if t.turn.eviction != eviction.UID || t.turn.responder != active.Name {
		attempts := attemptsIn(protocol.ParseMessage(ptr.Deref(active.Message, "")))
		t.turn = turn{eviction: eviction.UID, responder: active.Name, attempts: attempts}
	}
	err := e.run(ctx, t, world)
	if isStale(err) || ctx.Err() != nil {
		return err
	}
	if err != nil {
		t.log.Error(err, "A responder failed and will try again", "responder", active.Name)
		report := protocol.Waiting("Trying again after an error: %v", err)
		if apierrors.IsForbidden(err) {
			report = protocol.Held("%v", err)
		}
		t.turn.poll(report, world.Now)
		if err := e.undoHandovers(ctx, t); err != nil {
			t.log.Error(err, "Could not undo a handover; will retry")
		}
	}
	t.wakeAt(t.turn.runAt)
	return e.publish(ctx, t, eviction, *active)
}

func (e *Engine) run(ctx context.Context, t *task, world protocol.World) error {
	switch {
	case world.Pod == nil || podutil.IsTerminal(world.Pod):
		t.turn = turn{eviction: t.turn.eviction, responder: t.turn.responder, report: protocol.Done("The pod is gone.")}
		return nil
	case world.Pod.DeletionTimestamp != nil:
		t.turn.report = protocol.Report{Message: "Waiting for the pod to stop.", Expected: world.Pod.DeletionTimestamp.Time}
		if len(world.Pod.Finalizers) > 0 {
			t.turn.report.Message = protocol.Waiting("Waiting for the pod to stop, and for its finalizers %v.", world.Pod.Finalizers).Message
		}
		t.turn.runAt = time.Time{}
		return nil
	case !e.isConfirmed(t.target, world.Requests):
		t.turn.runAt = time.Time{}
		return nil
	case t.turn.responder == protocol.Evictor:
		return e.evict(ctx, t, world)
	case t.turn.report.Done || world.Now.Before(t.turn.runAt):
		return nil
	}
	pod, found, err := e.pods.Read(ctx, t.target)
	if !found {
		t.turn.runAt = world.Now.Add(time.Second) // the watch is about to say so too
		return err
	}
	report, err := e.advance(ctx, t, t.turn.responder, &wantedPod{pod: pod, requests: world.Requests})
	if err == nil {
		t.turn.poll(report, e.options.Clock.Now())
	}
	return err
}

// wantedPod is what one step has read about a pod whose eviction is requested. It is never kept for the next step.
type wantedPod struct {
	pod      *podstate.Pod
	requests []*lifecycle.EvictionRequest
	// services are the pod's, if its surge has just read them.
	services []handover.Service
}

// advance runs one step of the surge or job responder. A pod that it holds back must not stay out of its Services.
func (e *Engine) advance(ctx context.Context, t *task, responder string, w *wantedPod) (protocol.Report, error) {
	w.pod.Record.ByDrain = slices.ContainsFunc(w.requests, isFromDrain)
	report, err := e.askResponder(ctx, t, responder, w)
	if err == nil && !report.Done {
		err = e.undoOwnHandover(ctx, t, w.pod)
	}
	return report, err
}

// askResponder declines for a responder that neither the pod nor a request asks for any more.
func (e *Engine) askResponder(ctx context.Context, t *task, responder string, w *wantedPod) (protocol.Report, error) {
	pod, requests := w.pod, w.requests
	declared, err := protocol.Responders(pod.Pod)
	if err != nil {
		return protocol.Held("%v.", err), nil
	}
	asked, state := protocol.Includes(declared, responder), pod.Record
	switch required := slices.ContainsFunc(requests, protocol.WantsSurge); {
	case responder == api.SurgeResponder && !required && protocol.SkipsSurge(requests):
		return protocol.Done("Stopped waiting: the replacement was not Ready in time."), nil
	case responder == api.SurgeResponder && (asked || required || state.Surge != nil):
		return surge.Surger{
			Runner: e.handovers(t), HandoverDelay: handover.OptionsOf(requests).Delay,
			StaysManaged: slices.ContainsFunc(requests, isFromWebhook),
			Replaced:     func(services []handover.Service) { w.services = services },
		}.Advance(ctx, pod, required)
	case responder == api.JobResponder && (asked || state.Job != nil && state.Job.UID != "" && state.Job.Failure == ""):
		return e.jobs.Advance(ctx, pod)
	}
	return protocol.Done("Declined: neither the pod nor a request asks for this responder any more."), nil
}

// publish writes the turn's report when it is news, or when a heartbeat is due.
func (e *Engine) publish(ctx context.Context, t *task, eviction *lifecycle.Eviction, entry lifecycle.ResponderStatus) error {
	if t.turn.report.Message == "" {
		return nil
	}
	now := e.options.Clock.Now()
	next := protocol.Beat(entry, t.turn.report, now)
	if entry.HeartbeatTime != nil {
		due := entry.HeartbeatTime.Add(min(max(e.options.HeartbeatDeadline/3, 2*time.Second), slowestHeartbeat))
		same := next
		same.HeartbeatTime = entry.HeartbeatTime
		if now.Before(due) && equality.Semantic.DeepEqual(same, entry) {
			t.wakeAt(due)
			return nil
		}
	}
	_, err := e.options.Backend.ApplyResponderStatus(ctx, eviction, next)
	if err == nil && !equality.Semantic.DeepEqual(next.Message, entry.Message) {
		t.log.Info("A responder reported", "responder", entry.Name, "message", t.turn.report.Message)
	}
	return wrap(err, "report for "+entry.Name)
}
