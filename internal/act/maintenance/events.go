package maintenance

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/text"
)

// eventLimit is the longest message that the Events API takes.
const eventLimit = 1000

const cordonRestored = "CordonRestored"

type event struct{ kind, reason, message string }

func (n *node) note(reason, format string, args ...any) {
	n.events = append(n.events, event{corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...)})
}

func (n *node) warn(reason, format string, args ...any) {
	n.events = append(n.events, event{corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...)})
}

func releaseCommand(n *node, hold *disruption.Hold) string {
	if len(n.record.Holds) > 1 {
		return text.Command("podberth release %s --maintenance %s", n.Name, hold.Name)
	}
	return text.Command("podberth release %s", n.Name)
}

// title names a maintenance in a sentence.
func title(hold *disruption.Hold) string {
	if hold.Plan.Reason == "" {
		return "maintenance " + hold.Name
	}
	return "maintenance " + hold.Name + " (" + hold.Plan.Reason + ")"
}

// describeChanges adds an Event for each step between the stored record and the next.
func (n *node) describeChanges() {
	for _, before := range pointers(n.stored.Holds) {
		if n.record.Hold(before.Name) == nil {
			n.note("MaintenanceReleased", "Released from %s.", title(before))
		}
	}
	for _, hold := range pointers(n.record.Holds) {
		before := n.stored.Hold(hold.Name)
		if before == nil {
			before = &disruption.Hold{}
		}
		if hold.WantsCordon() && !before.WantsCordon() {
			n.note("MaintenanceStarted", "Cordoned for %s. To end it: %s", title(hold), releaseCommand(n, hold))
		}
		if stuck := firstStuck(hold.Pods); stuck != nil && isActive(hold) && firstStuck(before.Pods) == nil && stuck.State != api.PodBlocked {
			n.warn("DrainBlocked", "Pod %s/%s is %s: %s", stuck.Namespace, stuck.Name, stuck.State, stuck.Message)
		}
		switch {
		case hold.Phase == before.Phase, isReleased(hold):
		case before.Phase == "" && !hold.WantsCordon():
			n.note("MaintenancePlanned", "Planned for %s.", title(hold))
		case hold.Phase == api.PhaseDraining:
			n.note("DrainStarted", "Draining for %s.", title(hold))
		case hold.Phase == api.PhaseDrained:
			n.note("DrainCompleted", "Drained for %s. To end it: %s", title(hold), releaseCommand(n, hold))
		case hold.Phase == api.PhaseStopped:
			n.warn("DrainStopped", "The drain for %s stopped: %s. The node stays cordoned.", title(hold), hold.Message)
		}
	}
}

// send publishes a node's Events. They are a courtesy, so a failure stops nothing.
func (c *Cluster) send(ctx context.Context, n *node) {
	log := logr.FromContextOrDiscard(ctx).WithValues("node", n.Name)
	now := metav1.NewTime(c.now())
	for _, e := range n.events {
		log.Info(e.message, "reason", e.reason)
		_, err := c.kube.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{GenerateName: "podberth-"},
			InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.Name, UID: types.UID(n.UID)},
			Type:           e.kind, Reason: e.reason, Message: text.Shorten(e.message, eventLimit),
			Source: corev1.EventSource{Component: disruption.Podberth}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
		}, metav1.CreateOptions{})
		if err != nil {
			log.Error(err, "Could not record an Event")
		}
	}
}
