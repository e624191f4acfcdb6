package maintenance

import (
	"context"
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

const (
	firstRetry = time.Second
	// longestRetry is for a refusal whose end no watch reports. A budget that opens ends the wait at once.
	longestRetry        = 5 * time.Second
	longestWatchedRetry = 10 * time.Minute
)

// attempt is the history of our own requests to remove one pod.
type attempt struct {
	next  time.Time
	delay time.Duration
	// budget is the version of the pod's budget at the last attempt.
	budget string
	err    error
	// finals counts the last attempts in a row that kubectl would give up on.
	finals int
	// finalSince is when the engine began to report such a refusal.
	finalSince time.Time
}

// final returns a refusal that has been repeated: an API server that has just started refuses anything once.
func (a *attempt) final() error {
	if a.finals < 2 {
		return nil
	}
	return a.err
}

func (e *evicting) attemptOn(p *pod) *attempt {
	attempts := e.workOn(e.node).attempts
	if attempts[p.UID] == nil {
		attempts[p.UID] = &attempt{}
	}
	return attempts[p.UID]
}

// try sends a request when its back-off has ended, or the pod's budget has opened.
func (e *evicting) try(a *attempt, verdict disruption.Verdict, request func() error) {
	budget := ""
	for _, deciding := range verdict.Budgets {
		budget += deciding.ResourceVersion + " "
	}
	hasOpened := a.err != nil && verdict.Allowed() && budget != a.budget
	if e.clock.Now().Before(a.next) && !hasOpened {
		return
	}
	a.err, a.budget = request(), budget
	longest := longestRetry
	if !verdict.Allowed() && a.finals != 1 {
		longest = longestWatchedRetry
	}
	a.delay = min(max(2*a.delay, firstRetry), longest)
	a.next = e.clock.Now().Add(a.delay)
	if a.finals++; !isFinal(a.err) {
		a.finals = 0
	}
}

// isFinal reports an answer on which kubectl drain gives up, short of the server being away.
func isFinal(err error) bool {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return false
	}
	switch code := answer.Status().Code; code {
	case http.StatusNotFound, http.StatusConflict, http.StatusTooManyRequests:
		return false
	default:
		return code <= http.StatusInternalServerError
	}
}

// removeDirectly evicts or deletes a pod in a way that a request cannot express.
func (e *evicting) removeDirectly(ctx context.Context, p *pod, a *attempt, verdict disruption.Verdict) (api.PodState, string) {
	if e.hold.Plan.Drain.DisableEviction {
		verdict = disruption.Verdict{}
	}
	e.try(a, verdict, func() error { return e.remove(ctx, p.object, e.hold.Plan.Drain, false) })
	switch {
	case a.err == nil, apierrors.IsConflict(a.err):
		return api.PodEvicting, ""
	case apierrors.HasStatusCause(a.err, corev1.NamespaceTerminatingCause):
		return api.PodWaiting, namespaceIsTerminating
	case a.final() != nil && e.hold.Plan.FailurePolicy == api.FailureContinue:
		return api.PodRefused, explain(verdict, a.err.Error())
	default:
		return api.PodBlocked, explain(verdict, a.err.Error())
	}
}

// remove sends one eviction or deletion, pinned to the pod's UID.
func (c *Cluster) remove(ctx context.Context, pod *corev1.Pod, options api.DrainOptions, dryRun bool) error {
	deletion := metav1.DeleteOptions{GracePeriodSeconds: options.GracePeriodSeconds, Preconditions: &metav1.Preconditions{UID: &pod.UID}}
	if dryRun {
		deletion.DryRun = []string{metav1.DryRunAll}
	}
	if options.DisableEviction {
		return c.kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, deletion)
	}
	// client-go would obey an unsynced budget's retry hint, in silence, for minutes.
	return c.kube.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &deletion}).
		Do(ctx).Error()
}
