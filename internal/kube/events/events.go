// Package events writes podberth's Kubernetes Events. Unlike client-go's recorder it writes at once and returns
// the error, because a command may exit before a background queue has been sent.
package events

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// The API server's limits, in bytes.
const (
	messageLimit  = 1024
	instanceLimit = 128
)

// Event is something to say about one object.
type Event struct {
	About           snapshot.Ref
	Warning         bool
	Reason, Message string
	// Action also gives the Event a time in microseconds and the writer's Instance, for those who read it back.
	Action              string
	Labels, Annotations map[string]string
}

// Writer writes the Events of one component.
type Writer struct {
	Client kubernetes.Interface
	Clock  clock.PassiveClock
	// Component must contain "podberth", which keeps these Events from being read as evidence.
	Component string
	// Instance names this process. Only an Event with an Action needs it.
	Instance string
}

// Write creates an Event in its object's namespace, or in default for an object that has none.
func (w Writer) Write(ctx context.Context, e Event) error {
	now, about := metav1.NewTime(w.Clock.Now()), e.About
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "podberth-", Labels: e.Labels, Annotations: e.Annotations},
		InvolvedObject: corev1.ObjectReference{
			Kind: string(about.Kind), Namespace: about.Namespace, Name: about.Name, UID: types.UID(about.UID),
		},
		Type: corev1.EventTypeNormal, Reason: e.Reason, Message: cut(text.Clean(e.Message), messageLimit),
		Source: corev1.EventSource{Component: w.Component}, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}
	if resource, known := extract.ResourceFor("", string(about.Kind)); known {
		event.InvolvedObject.APIVersion = resource.GroupVersion().String()
	}
	if e.Warning {
		event.Type = corev1.EventTypeWarning
	}
	if e.Action != "" {
		event.Action, event.EventTime = e.Action, metav1.NewMicroTime(now.Time)
		event.ReportingController, event.ReportingInstance = w.Component, cut(w.Instance, instanceLimit)
	}
	namespace := cmp.Or(about.Namespace, metav1.NamespaceDefault)
	if _, err := w.Client.CoreV1().Events(namespace).Create(ctx, event, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("write an Event about %s: %w", about.Subject(), err)
	}
	return nil
}

// cut shortens text to a number of bytes without splitting a character.
func cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len("…")], "") + "…"
}
