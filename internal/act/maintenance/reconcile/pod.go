package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	lifecycleapi "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/kube"
)

const namespaceIsTerminating = "its namespace is being deleted, which will remove it"

// removal is the history of our efforts to remove one pod.
type removal struct {
	kube.Attempts
	// budgets holds the versions of the pod's budgets at the last attempt.
	budgets string
	// finalSince is when the engine began to report a final refusal.
	finalSince time.Time
	isGivenUp  bool
}

// answer is where a pod stands once its decision has been carried out.
type answer struct {
	state       api.PodState
	message     string
	isRequested bool
}

// send carries out the decision about one pod.
func (t *task) send(ctx context.Context, d plan.Drain, client *eviction.Client, decision plan.Decision) answer {
	p, options := decision.Pod, d.Hold.Plan.Drain
	_, isFiled := d.Filed[p.UID]
	switch {
	case decision.IsDeferred:
		return answer{state: api.PodWaiting, message: decision.WaitsFor}
	case decision.Action == plan.LeavePod:
		return answer{state: decision.State, message: decision.Message}
	case decision.Action == plan.ShortenGrace:
		t.remove(ctx, d.Hold.Plan, decision)
		fallthrough
	case decision.Action == plan.AwaitPod:
		return answer{decision.State, decision.Message, isFiled}
	case decision.Action == plan.RemovePod:
		return t.remove(ctx, d.Hold.Plan, decision)
	}
	request := eviction.Request{
		Target: store.TargetOf(p.Object), Requester: requester, Surge: decision.Surge, Keep: decision.Keep,
		GracePeriodSeconds: options.GracePeriodSeconds, Labels: map[string]string{eviction.NodeLabel: t.node.UID},
	}
	if options.Surge {
		request.HandoverDelay = &metav1.Duration{Duration: plan.HandoverDelay(options)}
	}
	if err := client.File(ctx, request); kube.AnswerOf(err) == kube.NamespaceTerminating {
		return answer{state: api.PodWaiting, message: namespaceIsTerminating}
	} else if err != nil {
		return answer{state: api.PodBlocked, message: err.Error()}
	}
	progress, history, verdict := client.Progress(request), t.memory.removals[p.UID], decision.Exposure.Verdict
	if !progress.Final || history.finalSince.IsZero() {
		history.finalSince = t.Clock.Now()
	}
	isFinal := verdict.Obstacle == disruption.Overlap || t.Clock.Since(history.finalSince) > cluster.DenialLimit
	podState, message := describe(progress, verdict, isFinal && d.Hold.Plan.FailurePolicy == api.FailureContinue)
	return answer{podState, message, true}
}

func describe(progress eviction.Progress, verdict disruption.Verdict, mayGiveUp bool) (api.PodState, string) {
	// With the count of attempts, the node's record would change while nothing does.
	message := protocol.ParseMessage(progress.Message).WithoutAttempts()
	switch {
	case progress.Final && mayGiveUp:
		return api.PodRefused, plan.Explain(verdict, message)
	case progress.State == eviction.Held, progress.State == eviction.Refused:
		return api.PodHeld, message
	case progress.State == eviction.Retrying:
		return api.PodBlocked, message
	case progress.Responder == lifecycleapi.SurgeResponder:
		return api.PodSurging, message
	case progress.HandingOver:
	case progress.Responder == protocol.Evictor && (progress.Blocked || !verdict.Allowed()):
		return api.PodBlocked, plan.Explain(verdict, message)
	case progress.Responder != "" && progress.Responder != protocol.Evictor:
		message = fmt.Sprintf("responder %s: %s", progress.Responder, cmp.Or(message, "no status reported yet"))
	}
	return api.PodEvicting, message
}

// remove evicts or deletes a pod itself, when the back-off has ended or the pod's budget has opened.
func (t *task) remove(ctx context.Context, wanted api.Plan, decision plan.Decision) answer {
	history, verdict, budgets := t.memory.removals[decision.Pod.UID], decision.Exposure.Verdict, ""
	if wanted.Drain.DisableEviction {
		verdict = disruption.Verdict{}
	}
	for _, budget := range verdict.Budgets {
		budgets += budget.ResourceVersion + " "
	}
	hasOpened := history.Answer.IsBudget() && verdict.Allowed() && budgets != history.budgets
	if hasOpened || !t.Clock.Now().Before(history.Next) {
		how := kube.Removal{
			IgnoreBudget: wanted.Drain.DisableEviction, GracePeriodSeconds: wanted.Drain.GracePeriodSeconds,
		}
		err := kube.RemovePod(ctx, t.Kube, decision.Pod.Object, how)
		history.Record(err, t.Clock.Now(), !verdict.Allowed())
		history.budgets = budgets
	}
	switch {
	case history.Answer == kube.Accepted, history.Answer == kube.Conflict:
		return answer{state: api.PodEvicting}
	case history.Answer == kube.NamespaceTerminating:
		return answer{state: api.PodWaiting, message: namespaceIsTerminating}
	case history.IsFinal() && wanted.FailurePolicy == api.FailureContinue:
		return answer{state: api.PodRefused, message: plan.Explain(verdict, history.Err.Error())}
	}
	return answer{state: api.PodBlocked, message: plan.Explain(verdict, history.Err.Error())}
}
