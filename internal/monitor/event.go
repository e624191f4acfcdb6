package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// component must contain "podberth", which keeps these Events from being read as evidence.
	component = "podberth.dev/monitor"
	// FindingLabel holds the code on each Event that the monitor writes.
	FindingLabel      = "podberth.dev/finding"
	subjectAnnotation = "podberth.dev/subject"
	// messageLimit keeps a message under the API's 1,024 bytes, whatever its script.
	messageLimit  = 1000
	instanceLimit = 128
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
	now := a.clock.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "podberth-" + string(n.code) + "-", Namespace: cmp.Or(n.about.Namespace, metav1.NamespaceDefault),
			Labels: map[string]string{FindingLabel: string(n.code)}, Annotations: map[string]string{subjectAnnotation: string(n.subject)},
		},
		InvolvedObject: corev1.ObjectReference{Kind: string(n.about.Kind), Namespace: n.about.Namespace, Name: n.about.Name, UID: types.UID(n.about.UID)},
		Type:           corev1.EventTypeNormal, Reason: reasonOf(n.code) + "Cleared", Action: "Diagnose",
		Message: fmt.Sprintf("%s of %s has cleared.", n.code, n.subject),
		Source:  corev1.EventSource{Component: component}, ReportingController: component, ReportingInstance: a.identity[:min(len(a.identity), instanceLimit)],
		Count: 1, FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), EventTime: metav1.NewMicroTime(now),
	}
	if resource, known := extract.ResourceFor("", event.InvolvedObject.Kind); known {
		event.InvolvedObject.APIVersion = resource.GroupVersion().String()
	}
	if n.finding != nil {
		event.Type, event.Reason = corev1.EventTypeWarning, reasonOf(n.code)
		event.Message = fmt.Sprintf("%s of %s: %s Run podberth diagnose for the evidence and the steps.", n.code, n.subject, n.finding.Summary)
	}
	event.Message = text.Clean(event.Message)
	event.Message = strings.ToValidUTF8(event.Message[:min(len(event.Message), messageLimit)], "")

	_, err := a.kube.CoreV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	switch {
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return errNamespaceGone
	case err != nil:
		return fmt.Errorf("write an Event about %s: %w", n.about.Subject(), err)
	}
	return nil
}

// recall reads back which findings stand announced.
func (a *announcer) recall(ctx context.Context) error {
	var events []corev1.Event
	for options := (metav1.ListOptions{LabelSelector: FindingLabel, Limit: 1000}); ; {
		page, err := a.kube.CoreV1().Events(metav1.NamespaceAll).List(ctx, options)
		if err != nil {
			return fmt.Errorf("read the earlier Events: %w", err)
		}
		events = append(events, page.Items...)
		if options.Continue = page.Continue; options.Continue == "" {
			break
		}
	}
	slices.SortFunc(events, func(x, y corev1.Event) int { return x.EventTime.Compare(y.EventTime.Time) })
	a.open = map[findingKey]*announcement{}
	for i := range events {
		event, object := &events[i], events[i].InvolvedObject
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
