package protocol

import (
	"strconv"
	"time"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
)

// The annotations of a request that the webhook has filed for a drainer.
const (
	askedByAnnotation      = "podberth.dev/asked-by"
	drainerAnnotation      = "podberth.dev/drainer"
	nodeAnnotation         = "podberth.dev/node"
	lastTryAnnotation      = "podberth.dev/last-try"
	expectsRetryAnnotation = "podberth.dev/expects-retry"
)

// Ask is what a request remembers of the eviction that the webhook put off for it.
type Ask struct {
	// User sent the eviction. Drainer is the tool whose mark the Node carries.
	User, Drainer, Node string
	LastTry             time.Time
	// ExpectsRetry means that the user's next try goes by a name which another pod may have by then.
	ExpectsRetry bool
	// GaveUp means that the wait for the pod's replacement has ended.
	GaveUp bool
}

// AskOf reads a request's annotations, and reports false for a request that the webhook did not file.
func AskOf(annotations map[string]string) (Ask, bool) {
	lastTry, err := time.Parse(time.RFC3339, annotations[lastTryAnnotation])
	return Ask{
		User: annotations[askedByAnnotation], Drainer: annotations[drainerAnnotation],
		Node: annotations[nodeAnnotation], LastTry: lastTry,
		ExpectsRetry: annotations[expectsRetryAnnotation] == "true",
		GaveUp:       annotations[api.SkipSurgeAnnotation] == "true",
	}, err == nil
}

// Annotations reverses AskOf.
func (a Ask) Annotations() map[string]string {
	return map[string]string{
		askedByAnnotation: a.User, drainerAnnotation: a.Drainer, nodeAnnotation: a.Node,
		lastTryAnnotation:       a.LastTry.UTC().Format(time.RFC3339),
		expectsRetryAnnotation:  strconv.FormatBool(a.ExpectsRetry),
		api.SkipSurgeAnnotation: strconv.FormatBool(a.GaveUp),
	}
}

// Who names the asker in a sentence.
func (a Ask) Who() string { return a.Drainer + " (user " + a.User + ")" }
