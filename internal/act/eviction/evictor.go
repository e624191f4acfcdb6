package eviction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/kubectl/pkg/util/podutils"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/keeper"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/text"
)

const (
	firstRetry = 2 * time.Second
	// A watched budget ends the wait the moment it opens, so its retries may be rare. Nothing else does.
	longestWatchedRetry = 10 * time.Minute
	longestBlindRetry   = 30 * time.Second
	overlapRetry        = 30 * time.Second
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
	pod, wanting, err := e.prepare(ctx, t, world)
	if pod == nil {
		return err
	}
	step, isGuarded, err := e.handOver(ctx, t, pod, wanting)
	if err != nil {
		return err
	}
	refusal := step.Refusal
	switch step.Outcome {
	case handover.MayGo:
		removal := keeper.Removal{GracePeriodSeconds: protocol.GracePeriod(wanting, pod.Pod), Pinned: isGuarded || pod.Record.IsReleased()}
		if refusal = e.remove(ctx, t, pod, removal); refusal == nil || keeper.IsOutdatedPin(refusal) {
			used = refusal == nil
			return nil
		}
	case handover.Underway:
		t.turn.handingOver, t.turn.blocked, t.turn.runAt = true, false, step.Next
		t.turn.report.Message = cmp.Or(step.Message, t.turn.report.Message)
		return nil
	case handover.BudgetClosed:
		// A real eviction would skip the handover if the budget opened this instant. A dry run gives the server's reason all the same.
		refusal = e.keeper.Evict(ctx, pod.Pod, keeper.Removal{DryRun: true})
	case handover.Waiting, handover.Failed:
	}
	if err := e.undoOwnHandover(ctx, t, pod); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if refusal == nil && step.Outcome != handover.Failed {
		t.turn.poll(protocol.Waiting("%s", step.Message), e.options.Clock.Now())
		t.turn.blocked, t.turn.blockedBy = true, over.version()
		return nil
	}
	if apierrors.IsNotFound(refusal) || apierrors.IsConflict(refusal) {
		// A webhook may give either answer about a pod that lives, so only a read can tell.
		if _, found, err := e.keeper.Get(ctx, t.target); !found {
			t.turn.pause(e.options.Clock.Now().Add(time.Second))
			return err
		}
	}
	t.turn.attempts++
	answer := answer{message: step.Message, retry: protocol.Backoff(firstRetry, longestBlindRetry, t.turn.attempts)}
	if refusal != nil {
		answer = classify(refusal, over.names(), t.turn.attempts, watched)
	}
	used = answer.byBudget
	t.turn.pause(e.options.Clock.Now().Add(answer.retry))
	t.turn.report = protocol.Waiting("%s (attempts=%d)", text.Shorten(answer.message, 3000), t.turn.attempts)
	t.turn.blocked, t.turn.blockedBy, t.turn.denied = answer.byBudget, over.version(), !answer.byBudget
	return nil
}

// admit lets a pod try when its back-off has ended or its budget has changed, and the budget has a place for it.
func (e *Engine) admit(t *task, world protocol.World, over podBudgets) (giveBack func(used bool), admitted bool) {
	due := !world.Now.Before(t.turn.runAt)
	if !due && (!t.turn.blocked || over.version() == t.turn.blockedBy) {
		return nil, false
	}
	// An unready pod may pass a closed budget, and so may any pod whose budget has gone.
	due = due || len(over) == 0 || len(over) == 1 && !podutils.IsPodReady(world.Pod)
	if giveBack, admitted = e.budgets.admit(t.target, over, due); !admitted && due {
		t.turn.runAt = world.Now.Add(queueRetry)
	}
	return giveBack, admitted
}

// remove sends the eviction. After an outdated pin the pod is judged again at once. If it may still go, the eviction that
// was granted is completed with a delete, or a slow webhook could outlast every mark of a handover.
func (e *Engine) remove(ctx context.Context, t *task, pod *keeper.Pod, removal keeper.Removal) (refusal error) {
	if t.turn.outdatedPins == 0 || !e.keeper.FinishEviction(ctx, pod.Pod, removal, t.turn.outdatedPins > 1) {
		refusal = e.keeper.Evict(ctx, pod.Pod, removal)
	}
	switch now := e.options.Clock.Now(); {
	case refusal == nil:
		t.log.Info("The eviction was accepted")
		t.turn.report = protocol.Waiting("The eviction was accepted.")
		t.turn.pause(now.Add(longestBlindRetry))
	case keeper.IsOutdatedPin(refusal):
		t.turn.outdatedPins++
		t.turn.handingOver, t.turn.denied, t.turn.runAt = true, false, now.Add(fastestPoll)
	}
	return refusal
}

// prepare rereads everything that an eviction rests on. It also finishes a surge or a Job that came
// after the responders were frozen, or whose turn was cut short, so that neither is ever skipped.
// The pod is nil unless it may go on.
func (e *Engine) prepare(ctx context.Context, t *task, world protocol.World) (pod *keeper.Pod, wanting []*lifecycle.EvictionRequest, err error) {
	for _, cached := range world.Requests {
		if !protocol.Wants(cached) {
			continue
		}
		request, err := e.options.Backend.Requests().Get(ctx, cached.Namespace, cached.Name)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, nil, wrap(err, "reread the request")
		}
		if err == nil && request.UID == cached.UID && protocol.Wants(request) {
			wanting = append(wanting, request)
		}
	}
	pod, found, err := e.keeper.Read(ctx, t.target)
	if !found || len(wanting) == 0 || pod.DeletionTimestamp != nil || protocol.IsTerminal(pod.Pod) {
		t.turn.pause(world.Now.Add(time.Second)) // a watch is about to say so too
		return nil, nil, err
	}
	for _, responder := range []string{api.JobResponder, api.SurgeResponder} {
		report, err := e.advance(ctx, t, responder, pod, wanting)
		if err != nil {
			return nil, nil, err
		}
		if !report.Done {
			t.turn.poll(report, e.options.Clock.Now())
			return nil, nil, nil
		}
	}
	return pod, wanting, nil
}

// These begin the messages of refusals that waiting will probably not cure.
const (
	refusedPrefix = "The eviction was refused: "
	overlapPrefix = "Blocked by overlapping budgets: "
)

// answer is what the evictor makes of a refusal.
type answer struct {
	message string
	retry   time.Duration
	// byBudget is set when a change to a budget is reason to try again at once.
	byBudget bool
}

// classify reads the eviction subresource's refusal. budgets are the pod's, as far as they are watched.
func classify(err error, budgets []string, attempts int, watched bool) answer {
	result := answer{message: refusedPrefix + err.Error()}
	first := firstRetry
	cause, byBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	named := strings.TrimSpace("PodDisruptionBudget " + text.List(budgets, 5))
	var status apierrors.APIStatus
	switch {
	case byBudget:
		result.message, result.byBudget = fmt.Sprintf("Blocked by %s: %s", named, cause.Message), true
	case apierrors.IsInternalError(err) && strings.Contains(err.Error(), "more than one PodDisruptionBudget"):
		result.message = overlapPrefix + fmt.Sprintf("%s select the pod, and Kubernetes evicts no pod that has more than one.", named)
		result.byBudget, first = true, overlapRetry
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		result.message = "The pod's namespace is being deleted, which will remove the pod."
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "poddisruptionbudget.policy"):
		result.message, result.byBudget = fmt.Sprintf("Blocked by %s: %v", named, err), true
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), `cannot create resource "pods/eviction"`):
		result.message = protocol.Held("podberth may not evict the pod: %v", err).Message
	case apierrors.IsTooManyRequests(err), apierrors.IsServiceUnavailable(err), apierrors.IsTimeout(err), apierrors.IsServerTimeout(err):
		result.message = fmt.Sprintf("The eviction was put off: %v", err)
	case apierrors.IsNotFound(err):
		result.message = fmt.Sprintf("The eviction was answered with \"not found\", probably by a webhook, but the pod still runs: %v", err)
	case apierrors.IsConflict(err):
		result.message, first = fmt.Sprintf("The pod or its budget changed during the eviction: %v", err), fastestPoll
	case !errors.As(err, &status):
		result.message = fmt.Sprintf("The eviction got no answer: %v", err)
	}
	longest := longestBlindRetry
	if result.byBudget && watched {
		longest = longestWatchedRetry
	}
	result.retry = protocol.Backoff(first, longest, attempts)
	if seconds, hinted := apierrors.SuggestsClientDelay(err); hinted {
		result.retry = max(result.retry, min(time.Duration(seconds)*time.Second, longestWatchedRetry))
	}
	return result
}

var attemptsPattern = regexp.MustCompile(`\(attempts=(\d{1,6})\)$`)

// attemptsIn recovers the count from the evictor's message, so that its back-off survives a restart.
func attemptsIn(message *string) int {
	if message == nil {
		return 0
	}
	match := attemptsPattern.FindStringSubmatch(*message)
	if match == nil {
		return 0
	}
	attempts, _ := strconv.Atoi(match[1]) // the pattern admits only a small number
	return attempts
}
