package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/kube/events"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// component must contain "podberth", which keeps these Events from being read as evidence.
	component = "podberth.dev/monitor"
	// FindingLabel holds the code on each Event that the monitor writes.
	FindingLabel      = "podberth.dev/finding"
	subjectAnnotation = "podberth.dev/subject"
)

var errNamespaceGone = errors.New("the namespace is being deleted")

// reasonOf writes a code as Kubernetes writes reasons: cni-agent-down is CNIAgentDown.
func reasonOf(code finding.Code) string {
	var reason strings.Builder
	for word := range strings.SplitSeq(string(code), "-") {
		if slices.Contains([]string{"cni", "ip", "ipam", "cidr", "api"}, word) {
			word = strings.ToUpper(word)
		}
		reason.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return reason.String()
}

func (a *announcer) write(ctx context.Context, n notice) error {
	event := events.Event{
		About: n.about, Action: "Diagnose", Reason: reasonOf(n.code) + "Cleared",
		Message:     fmt.Sprintf("%s on %s has cleared.", n.code, n.subject),
		Labels:      map[string]string{FindingLabel: string(n.code)},
		Annotations: map[string]string{subjectAnnotation: string(n.subject)},
	}
	if n.finding != nil {
		event.Warning, event.Reason = true, reasonOf(n.code)
		event.Message = fmt.Sprintf("%s on %s: %s Run podberth diagnose to see the evidence and the fix.",
			n.code, n.subject, n.finding.Summary)
	}
	err := a.events.Write(ctx, event)
	if apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return errNamespaceGone
	}
	return err
}

// recall reads back which findings stand announced.
func (a *announcer) recall(ctx context.Context) error {
	var earlier []*corev1.Event
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return a.events.Client.CoreV1().Events(metav1.NamespaceAll).List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{LabelSelector: FindingLabel}, func(item runtime.Object) error {
		earlier = append(earlier, item.(*corev1.Event)) //nolint:forcetypeassert // The list is one of Events.
		return nil
	})
	if err != nil {
		return fmt.Errorf("read the earlier Events: %w", err)
	}
	slices.SortFunc(earlier, func(x, y *corev1.Event) int { return x.EventTime.Compare(y.EventTime.Time) })
	a.open = map[findingKey]*announcement{}
	for _, event := range earlier {
		object := event.InvolvedObject
		key := findingKey{finding.Code(event.Labels[FindingLabel]), finding.Subject(event.Annotations[subjectAnnotation])}
		about := snapshot.Ref{Kind: snapshot.Kind(object.Kind), Key: snapshot.Key{Namespace: object.Namespace, Name: object.Name}, UID: string(object.UID)}
		switch {
		case event.ReportingController != component || key.code.Rank() < 0:
		case event.Type == corev1.EventTypeWarning:
			a.entry(key).told[about] = true
		default:
			delete(a.entry(key).told, about)
		}
	}
	return nil
}
