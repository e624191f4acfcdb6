package kube_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/kube"
)

func reply(code int32, message string, causes ...metav1.CauseType) error {
	status := metav1.Status{Code: code, Message: message, Details: &metav1.StatusDetails{}}
	for _, cause := range causes {
		status.Details.Causes = append(status.Details.Causes, metav1.StatusCause{Type: cause})
	}
	return &apierrors.StatusError{ErrStatus: status}
}

var (
	errClosed  = reply(429, "Cannot evict pod", policyv1.DisruptionBudgetCause)
	errOverlap = reply(500, "This pod has more than one PodDisruptionBudget")
	errDenied  = reply(403, "admission webhook denied the request")
)

func TestAnswerOf(t *testing.T) {
	for _, c := range []struct {
		err  error
		want kube.Answer
	}{
		{nil, kube.Accepted},
		{errClosed, kube.BudgetClosed},
		{fmt.Errorf("wrapped: %w", errClosed), kube.BudgetClosed},
		{reply(403, `poddisruptionbudget.policy "web" is forbidden`), kube.BudgetClosed},
		{errOverlap, kube.BudgetsOverlap},
		{reply(403, "it is being terminated", corev1.NamespaceTerminatingCause), kube.NamespaceTerminating},
		{reply(409, "the ResourceVersion in the precondition (1) does not match"), kube.PodChanged},
		{reply(409, "the UID in the precondition does not match"), kube.Conflict},
		{reply(404, ""), kube.NotFound},
		{reply(429, ""), kube.Postponed},
		{reply(502, ""), kube.Postponed},
		{reply(503, ""), kube.Postponed},
		{reply(504, ""), kube.Postponed},
		{apierrors.NewServerTimeout(corev1.Resource("pods"), "create", 0), kube.Postponed},
		{io.ErrUnexpectedEOF, kube.Unreachable},
		{errDenied, kube.Denied},
		{reply(400, ""), kube.Denied},
		{reply(500, "failed calling webhook"), kube.Denied},
	} {
		if got := kube.AnswerOf(c.err); got != c.want {
			t.Errorf("AnswerOf(%#v) = %q, want %q", c.err, got, c.want)
		}
	}
}

func TestAttempts(t *testing.T) {
	repeat := func(err error, n int) []error { return slices.Repeat([]error{err}, n) }
	for name, c := range map[string]struct {
		answers []error
		watched bool
		delay   time.Duration
		final   bool
	}{
		"a budget":                {answers: repeat(errClosed, 3), delay: 8 * time.Second},
		"an unwatched budget":     {answers: repeat(errClosed, 100), delay: 30 * time.Second},
		"a watched budget":        {answers: repeat(errClosed, 100), watched: true, delay: 10 * time.Minute},
		"an overlap":              {answers: repeat(errOverlap, 1), delay: 30 * time.Second, final: true},
		"a conflict":              {answers: repeat(reply(409, ""), 1), delay: 200 * time.Millisecond},
		"one denial":              {answers: repeat(errDenied, 1), delay: 2 * time.Second},
		"two denials":             {answers: repeat(errDenied, 2), delay: 4 * time.Second, final: true},
		"many denials":            {answers: repeat(errDenied, 9), watched: true, delay: 30 * time.Second, final: true},
		"a denial after a budget": {answers: append(repeat(errClosed, 5), errDenied), delay: 2 * time.Second},
		"success after denials":   {answers: append(repeat(errDenied, 5), nil), delay: 2 * time.Second},
		"a server that is away":   {answers: repeat(io.EOF, 9), delay: 30 * time.Second},
		"a Retry-After":           {answers: repeat(apierrors.NewTooManyRequests("", 90), 1), delay: 90 * time.Second},
		"an endless Retry-After":  {answers: repeat(apierrors.NewTooManyRequests("", 1e6), 1), delay: 10 * time.Minute},
	} {
		var attempts kube.Attempts
		now := time.Unix(1e9, 0)
		for _, err := range c.answers {
			attempts.Record(err, now, c.watched)
		}
		last := c.answers[len(c.answers)-1]
		if attempts.Next.Sub(now) != c.delay || attempts.IsFinal() != c.final || !errors.Is(attempts.Err, last) {
			t.Errorf("%s: got %+v, want a delay of %s and final=%t", name, attempts, c.delay, c.final)
		}
	}
}
