package kube

import (
	"errors"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Answer is what the server's reply to RemovePod means.
type Answer string

// The answers.
const (
	Accepted             Answer = ""
	BudgetClosed         Answer = "BudgetClosed"
	BudgetsOverlap       Answer = "BudgetsOverlap"
	NamespaceTerminating Answer = "NamespaceTerminating"
	PodChanged           Answer = "PodChanged" // it passed every webhook, and failed on IfUnchanged
	Conflict             Answer = "Conflict"
	NotFound             Answer = "NotFound"    // a webhook may say this of a pod that still runs
	Postponed            Answer = "Postponed"   // the server or a webhook is busy
	Unreachable          Answer = "Unreachable" // no reply arrived
	Denied               Answer = "Denied"      // by RBAC or a webhook, or for any other reason
)

// AnswerOf classifies the result of RemovePod.
func AnswerOf(err error) Answer {
	var status apierrors.APIStatus
	says := func(phrase string) bool { return strings.Contains(err.Error(), phrase) }
	switch {
	case err == nil:
		return Accepted
	case !errors.As(err, &status):
		return Unreachable
	case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause),
		apierrors.IsForbidden(err) && says("poddisruptionbudget.policy"):
		return BudgetClosed
	case apierrors.IsInternalError(err) && says("more than one PodDisruptionBudget"):
		return BudgetsOverlap
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return NamespaceTerminating
	case apierrors.IsConflict(err) && says("ResourceVersion in the precondition"):
		return PodChanged
	case apierrors.IsConflict(err):
		return Conflict
	case apierrors.IsNotFound(err):
		return NotFound
	case apierrors.IsTooManyRequests(err), apierrors.IsServerTimeout(err),
		status.Status().Code > http.StatusInternalServerError:
		return Postponed
	}
	return Denied
}

// IsBudget reports a refusal that a change to the pod's budgets may end, and that is then worth a retry at once.
func (a Answer) IsBudget() bool { return a == BudgetClosed || a == BudgetsOverlap }

const (
	firstRetry         = 2 * time.Second
	firstConflictRetry = 200 * time.Millisecond
	firstOverlapRetry  = 30 * time.Second
	longestRetry       = 30 * time.Second
	// longestWatchedRetry may be long, because the caller hears of a budget that opens and retries at once.
	longestWatchedRetry = 10 * time.Minute
)

// Attempts is the history of the attempts to remove one pod. The zero value is due at once.
type Attempts struct {
	// Count is the number of refusals in a row. It starts again at a denial that follows another answer.
	Count int
	// Err and Answer are the result of the last attempt.
	Err    error
	Answer Answer
	// Next is when the next attempt is due.
	Next time.Time
}

// Record takes the result of RemovePod and plans the next attempt. A caller that watches the pod's budgets
// must not wait for Next if Answer.IsBudget and one of them has opened.
func (a *Attempts) Record(err error, now time.Time, watchesBudgets bool) {
	answer := AnswerOf(err)
	if answer == Accepted {
		*a = Attempts{Next: now.Add(firstRetry)}
		return
	}
	if answer == Denied && a.Answer != Denied {
		a.Count = 0
	}
	first, longest := firstRetry, longestRetry
	switch answer {
	case Conflict, PodChanged:
		first = firstConflictRetry
	case BudgetsOverlap:
		first = firstOverlapRetry
	default:
	}
	if answer.IsBudget() && watchesBudgets {
		longest = longestWatchedRetry
	}
	delay := min(first<<min(a.Count, 10), longest)
	if seconds, hinted := apierrors.SuggestsClientDelay(err); hinted {
		delay = max(delay, min(time.Duration(seconds)*time.Second, longestWatchedRetry))
	}
	*a = Attempts{Count: a.Count + 1, Err: err, Answer: answer, Next: now.Add(delay)}
}

// IsFinal reports a refusal that waiting will probably not end. A denial must have been repeated,
// because an API server that has just started may deny anything once.
func (a *Attempts) IsFinal() bool {
	return a.Answer == BudgetsOverlap || a.Answer == Denied && a.Count > 1
}
