package state

import (
	"fmt"
	"slices"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/text"
)

const cordonRestored = "CordonRestored"

// Event is something to say about a node.
type Event struct {
	Warning         bool
	Reason, Message string
}

// Note adds a normal Event to the node's next save.
func (n *Node) Note(reason, format string, args ...any) {
	n.Events = append(n.Events, Event{false, reason, fmt.Sprintf(format, args...)})
}

// Warn adds a warning to the node's next save.
func (n *Node) Warn(reason, format string, args ...any) {
	n.Events = append(n.Events, Event{true, reason, fmt.Sprintf(format, args...)})
}

func (n *Node) releaseCommand(hold *Hold) string {
	if len(n.Record.Holds) > 1 {
		return text.Command("podberth release %s --maintenance %s", n.Name, hold.Name)
	}
	return text.Command("podberth release %s", n.Name)
}

// title names a maintenance in a sentence.
func title(hold *Hold) string {
	if hold.Plan.Reason == "" {
		return "maintenance " + hold.Name
	}
	return "maintenance " + hold.Name + " (" + hold.Plan.Reason + ")"
}

// FirstStuck returns a pod that will not go unless something changes, or nil.
func FirstStuck(pods []api.PodStatus) *api.PodStatus {
	for _, state := range []api.PodState{api.PodRefused, api.PodHeld, api.PodBlocked} {
		if i := slices.IndexFunc(pods, func(p api.PodStatus) bool { return p.State == state }); i >= 0 {
			return &pods[i]
		}
	}
	return nil
}

// describeChanges adds an Event for each step between the stored record and the next.
func (n *Node) describeChanges() {
	for _, before := range n.Stored.All() {
		if n.Record.Hold(before.Name) == nil {
			n.Note("MaintenanceReleased", "Released from %s.", title(before))
		}
	}
	for _, hold := range n.Record.All() {
		before := n.Stored.Hold(hold.Name)
		if before == nil {
			before = &Hold{}
		}
		if hold.WantsCordon() && !before.WantsCordon() {
			n.Note("MaintenanceStarted", "Cordoned for %s. To end it: %s", title(hold), n.releaseCommand(hold))
		}
		stuck := FirstStuck(hold.Pods)
		if stuck != nil && hold.IsActive() && FirstStuck(before.Pods) == nil && stuck.State != api.PodBlocked {
			n.Warn("DrainBlocked", "Pod %s/%s is %s: %s", stuck.Namespace, stuck.Name, stuck.State, stuck.Message)
		}
		switch {
		case hold.Phase == before.Phase, hold.IsReleased():
		case before.Phase == "" && !hold.WantsCordon():
			n.Note("MaintenancePlanned", "Planned for %s.", title(hold))
		case hold.Phase == api.PhaseDraining:
			n.Note("DrainStarted", "Draining for %s.", title(hold))
		case hold.Phase == api.PhaseDrained:
			n.Note("DrainCompleted", "Drained for %s. To end it: %s", title(hold), n.releaseCommand(hold))
		case hold.Phase == api.PhaseStopped:
			n.Warn("DrainStopped", "The drain for %s stopped: %s. The node stays cordoned.", title(hold), hold.Message)
		}
	}
}
