package eviction

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/text"
)

const (
	// acceptedPause outlasts the watch's report that an evicted pod is stopping.
	acceptedPause = 30 * time.Second
	// queueRetry is the wait of a pod that is due while others hold its budget's places.
	queueRetry = 100 * time.Millisecond
)

// evict is the last responder: the ordinary eviction, tried when its back-off ends or its budget opens.
func (e *Engine) evict(ctx context.Context, t *task, world protocol.World) error {
	t.followBudgets()
	over, watched := e.budgets.over(t.target, world.Pod)
	used := false
	if !t.turn.handingOver {
		giveBack, admitted := e.admit(t, world, over)
		if !admitted {
			return nil
		}
		defer func() { giveBack(used) }()
	}
	wanted, err := e.prepare(ctx, t, world)
	if wanted == nil {
		return err
	}
	step, isGuarded, err := e.handOver(ctx, t, wanted)
	if err != nil {
		return err
	}
	switch step.Outcome {
	case handover.MayGo:
		step.Refusal = e.remove(ctx, t, wanted, isGuarded)
		if used = step.Refusal == nil; used || kube.AnswerOf(step.Refusal) == kube.PodChanged {
			return nil
		}
	case handover.Underway:
		t.turn.handingOver, t.turn.blocked, t.turn.runAt = true, false, step.Next
		t.turn.report.Message = cmp.Or(step.Message, t.turn.report.Message)
		return nil
	case handover.BudgetClosed:
		// A dry run gives the server's reason. A real eviction would skip the handover if the budget had just opened.
		step.Refusal = kube.RemovePod(ctx, e.pods.Kube, wanted.pod.Pod, kube.Removal{DryRun: true})
	case handover.Waiting, handover.Failed:
	}
	if err := e.undoOwnHandover(ctx, t, wanted.pod); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if step.Refusal == nil && step.Outcome != handover.Failed {
		t.turn.poll(protocol.Waiting("%s", step.Message), e.options.Clock.Now())
		t.turn.blocked, t.turn.blockedBy = true, over.version()
		return nil
	}
	used = kube.AnswerOf(step.Refusal).IsBudget()
	return e.backOff(ctx, t, step, over, watched)
}

// backOff reports a refused eviction or a failed handover, and plans the next attempt.
func (e *Engine) backOff(ctx context.Context, t *task, step handover.Step, over podBudgets, watched bool) error {
	if apierrors.IsNotFound(step.Refusal) || apierrors.IsConflict(step.Refusal) {
		// A webhook may give either answer about a pod that still runs, so only a read can tell.
		if _, found, err := e.pods.Get(ctx, t.target); !found {
			t.turn.pause(e.options.Clock.Now().Add(time.Second))
			return err
		}
	}
	attempts := &t.turn.attempts
	attempts.Record(cmp.Or(step.Refusal, errors.New(step.Message)), e.options.Clock.Now(), watched)
	message := protocol.Message{Text: step.Message}
	if step.Refusal != nil {
		message = describeRefusal(step.Refusal, over.names())
	}
	message.Text, message.Attempts = text.Shorten(message.Text, 3000), attempts.Count
	t.turn.pause(attempts.Next)
	t.turn.report, t.turn.blockedBy = protocol.Report{Message: message.String()}, over.version()
	t.turn.blocked, t.turn.denied = attempts.Answer.IsBudget(), !attempts.Answer.IsBudget()
	return nil
}

// admit lets a pod try when its back-off has ended or its budget has changed, and the budget has a place for it.
func (e *Engine) admit(t *task, world protocol.World, over podBudgets) (giveBack func(used bool), admitted bool) {
	due := !world.Now.Before(t.turn.runAt)
	if !due && (!t.turn.blocked || over.version() == t.turn.blockedBy) {
		return nil, false
	}
	// An unready pod may pass a closed budget, and so may any pod whose budget has gone.
	due = due || len(over) == 0 || len(over) == 1 && !podutil.IsReady(world.Pod)
	if giveBack, admitted = e.budgets.admit(t.target, over, due); !admitted && due {
		t.turn.runAt = world.Now.Add(queueRetry)
	}
	return giveBack, admitted
}

// remove sends the eviction. If that fails because the pod has changed, the pod is checked again at once, and the
// granted eviction is completed with a delete. Otherwise a slow webhook could outlast every mark of a handover.
func (e *Engine) remove(ctx context.Context, t *task, wanted *wantedPod, isGuarded bool) (refusal error) {
	pod := wanted.pod
	removal := kube.Removal{
		GracePeriodSeconds: protocol.GracePeriod(wanted.requests, pod.Pod),
		IfUnchanged:        isGuarded || pod.Record.IsDetached(),
	}
	if t.turn.outdatedPins == 0 || !kube.FinishEviction(ctx, e.pods.Kube, pod.Pod, removal, t.turn.outdatedPins > 1) {
		refusal = kube.RemovePod(ctx, e.pods.Kube, pod.Pod, removal)
	}
	switch now := e.options.Clock.Now(); {
	case refusal == nil:
		t.log.Info("The eviction was accepted")
		t.turn.report = protocol.Waiting("The eviction was accepted.")
		t.turn.pause(now.Add(acceptedPause))
	case kube.AnswerOf(refusal) == kube.PodChanged:
		t.turn.outdatedPins++
		t.turn.handingOver, t.turn.denied, t.turn.runAt = true, false, now.Add(fastestPoll)
	}
	return refusal
}

// prepare rereads everything that an eviction rests on. It also finishes a surge or a Job that came
// after the responders were frozen, or whose turn was cut short, so that neither is ever skipped.
// The result is nil unless the pod may go on.
func (e *Engine) prepare(ctx context.Context, t *task, world protocol.World) (*wantedPod, error) {
	var wanting []*lifecycle.EvictionRequest
	for _, cached := range world.Requests {
		if !protocol.Wants(cached) {
			continue
		}
		request, err := e.options.Backend.Requests().Get(ctx, cached.Namespace, cached.Name)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, wrap(err, "reread the request")
		}
		if err == nil && request.UID == cached.UID && protocol.Wants(request) {
			wanting = append(wanting, request)
		}
	}
	pod, found, err := e.pods.Read(ctx, t.target)
	if !found || len(wanting) == 0 || !podutil.IsActive(pod.Pod) {
		t.turn.pause(world.Now.Add(time.Second)) // a watch is about to say so too
		return nil, err
	}
	wanted := &wantedPod{pod: pod, requests: wanting}
	for _, responder := range []string{api.JobResponder, api.SurgeResponder} {
		report, err := e.advance(ctx, t, responder, wanted)
		if err != nil {
			return nil, err
		}
		if !report.Done {
			t.turn.poll(report, e.options.Clock.Now())
			return nil, nil
		}
	}
	return wanted, nil
}

// describeRefusal words the server's answer. budgets are the pod's, as far as they are watched.
func describeRefusal(err error, budgets []string) protocol.Message {
	named, reply := strings.TrimSpace("PodDisruptionBudget "+text.List(budgets, 5)), err.Error()
	switch kube.AnswerOf(err) {
	case kube.BudgetClosed:
		cause, _ := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
		return protocol.Message{Text: "Blocked by " + named + ": " + cmp.Or(cause.Message, reply)}
	case kube.BudgetsOverlap:
		const rest = " select the pod, and Kubernetes evicts no pod that has more than one."
		return protocol.Message{Kind: protocol.BudgetsOverlap, Text: named + rest}
	case kube.NamespaceTerminating:
		return protocol.Message{Text: "The pod's namespace is being deleted, which will remove the pod."}
	case kube.Postponed:
		return protocol.Message{Text: "The API server or a webhook asked to retry the eviction later: " + reply}
	case kube.NotFound:
		const start = `The eviction was answered with "not found", probably by a webhook, but the pod still runs: `
		return protocol.Message{Text: start + reply}
	case kube.Conflict, kube.PodChanged:
		return protocol.Message{Text: "The pod or its budget changed during the eviction: " + reply}
	case kube.Unreachable:
		return protocol.Message{Text: "The eviction got no answer: " + reply}
	case kube.Accepted, kube.Denied:
	}
	if apierrors.IsForbidden(err) && strings.Contains(reply, `cannot create resource "pods/eviction"`) {
		return protocol.Message{Kind: protocol.NeedsPerson, Text: "podberth may not evict the pod: " + reply}
	}
	return protocol.Message{Kind: protocol.EvictionDenied, Text: reply}
}

// attemptsIn recovers from the evictor's message what its back-off and a final refusal depend on.
func attemptsIn(message protocol.Message) kube.Attempts {
	attempts := kube.Attempts{Count: message.Attempts}
	if message.Kind == protocol.BudgetsOverlap {
		attempts.Answer = kube.BudgetsOverlap
	} else if message.Kind == protocol.EvictionDenied || message.Kind.IsHeld() {
		attempts.Answer = kube.Denied
	}
	return attempts
}
