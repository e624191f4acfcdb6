package extract

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"

	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// Event cuts down an event. It returns nil for podberth's own, which must never count as evidence.
func Event(object *corev1.Event) *snapshot.Event {
	if strings.Contains(cmp.Or(object.ReportingController, object.Source.Component), "podberth") {
		return nil
	}
	about := object.InvolvedObject
	event := &snapshot.Event{
		Meta:    meta(snapshot.KindEvent, &object.ObjectMeta),
		About:   snapshot.Ref{Kind: snapshot.Kind(about.Kind), Key: snapshot.Key{Namespace: about.Namespace, Name: about.Name}, UID: string(about.UID)},
		Warning: object.Type == corev1.EventTypeWarning,
		Reason:  object.Reason,
		Host:    object.Source.Host,
		Count:   max(1, int(object.Count)),
		// The kubelet sets the two timestamps, the scheduler only the event time.
		First: cmp.Or(object.FirstTimestamp.UTC(), object.EventTime.UTC(), object.LastTimestamp.UTC(), object.CreationTimestamp.UTC()),
	}
	event.Last = snapshot.Latest(event.First, object.LastTimestamp.UTC())
	if series := object.Series; series != nil {
		event.Count, event.Last = max(event.Count, int(series.Count)), snapshot.Latest(event.Last, series.LastObservedTime.UTC())
	}
	if object.ReportingController == "kubelet" {
		event.Host = cmp.Or(event.Host, object.ReportingInstance)
	}
	if keepsMessage(event, object.Message) {
		event.Message = object.Message
		if len(event.Message) > messageLimit {
			event.Message = phrase.Shorten(event.Message, messageLimit)
		}
	}
	return event
}

func eventV1(object *eventsv1.Event) *snapshot.Event {
	core := &corev1.Event{
		ObjectMeta: object.ObjectMeta, InvolvedObject: object.Regarding, Type: object.Type, Reason: object.Reason, Message: object.Note,
		Source: object.DeprecatedSource, Count: object.DeprecatedCount, EventTime: object.EventTime,
		FirstTimestamp: object.DeprecatedFirstTimestamp, LastTimestamp: object.DeprecatedLastTimestamp,
		ReportingController: object.ReportingController, ReportingInstance: object.ReportingInstance,
	}
	if object.Series != nil {
		core.Series = &corev1.EventSeries{Count: object.Series.Count, LastObservedTime: object.Series.LastObservedTime}
	}
	return Event(core)
}

// keepsMessage leaves out what no analysis reads, and what may quote an ordinary workload's arguments or output.
func keepsMessage(event *snapshot.Event, message string) bool {
	switch event.Reason {
	case "Failed", "FailedPostStartHook", "FailedPreStopHook", "ProbeWarning", "BackOff":
		return isComponentName(event.About.Name) && phrase.AnyIn(message)
	case "Unhealthy":
		return isComponentName(event.About.Name)
	case "NotTriggerScaleUp", "Nominated", "FailedCreate", "Scheduled", "SuccessfulDelete":
		return true
	}
	return event.About.Kind == snapshot.KindNode || event.Warning && slices.Contains(warnedKinds, event.About.Kind) ||
		phrase.NetworkIn(message) || isComponentName(event.About.Name) && phrase.AnyIn(message)
}

// warnedKinds are the kinds whose Warning Events are read.
var warnedKinds = func() []snapshot.Kind {
	kinds := []snapshot.Kind{snapshot.KindPod, snapshot.KindService, snapshot.KindEndpoints, snapshot.KindConfigMap}
	for _, resource := range customResources() {
		kinds = append(kinds, resource.Kind)
	}
	return kinds
}()

// ComponentOfPod returns the networking component whose DaemonSet or Deployment would give a pod its name, or "".
func ComponentOfPod(pod string) (owner string, isDaemon bool) {
	for name := pod; strings.Contains(name, "-"); {
		name = name[:strings.LastIndex(name, "-")]
		// A DaemonSet adds one part to its name, and a Deployment two.
		switch added := strings.Count(pod[len(name):], "-"); {
		case daemonNames[name] != "" && added == 1:
			return name, true
		case controllerNames[name] != "":
			return name, false
		}
	}
	return "", false
}

func isComponentName(pod string) bool {
	owner, _ := ComponentOfPod(pod)
	return owner != ""
}
