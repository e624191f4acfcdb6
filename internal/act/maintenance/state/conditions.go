package state

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

func isOurs(condition snapshot.Condition) bool {
	return strings.HasPrefix(condition.Message, disruption.ConditionPrefix)
}

// TrueFirst orders true before false.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

// wantedConditions derives the five conditions from what is stored on the node, so every actor arrives at the same
// ones. It also names those that rest on a hold which this actor does not trust.
func (n *Node) wantedConditions() (wanted snapshot.Conditions, untrusted []string) {
	add := func(conditionType string, status corev1.ConditionStatus, reason, message string) {
		message = disruption.ConditionPrefix + message
		wanted = append(wanted, snapshot.Condition{
			Type: conditionType, Status: status, Reason: reason, Message: message,
		})
	}
	if shutdown, found := disruption.ShutdownRecordOf(n.Node); found && n.Review.IsShutdownProven {
		reason, message := "NodeShutdown", "the kubelet began a graceful shutdown"
		if !shutdown.Interrupted.IsZero() {
			reason = "ShutdownInterrupted"
			message = "the kubelet forgot a graceful shutdown, and is Ready again on the same boot"
		}
		add(disruption.ConditionShuttingDown, corev1.ConditionTrue, reason, message)
	}
	holds := slices.DeleteFunc(n.Stored.All(), (*Hold).IsReleased)
	if len(holds) == 0 {
		return wanted, nil
	}
	slices.SortStableFunc(holds, func(a, b *Hold) int { return TrueFirst(a.IsControllers(), b.IsControllers()) })
	_, isClaimed := disruption.ClaimOf(n.Node)
	derive := func(conditionType, reason, otherwise string, test func(*Hold) bool) {
		i, status := slices.IndexFunc(holds, test), corev1.ConditionTrue
		if i < 0 {
			i, status, reason = 0, corev1.ConditionFalse, otherwise
		}
		add(conditionType, status, reason, title(holds[i]))
		if !n.trusts(holds[i]) {
			untrusted = append(untrusted, conditionType)
		}
	}
	otherwise := idleReason(holds[0], isClaimed)
	derive(disruption.ConditionPlanned, "MaintenanceWindow", "MaintenanceStarted", func(h *Hold) bool {
		return h.Phase == api.PhasePlanned || h.Phase == api.PhaseQueued
	})
	derive(disruption.ConditionInProgress, "AdminRequested", otherwise, (*Hold).WantsCordon)
	derive(disruption.ConditionDraining, "AdminRequested", otherwise, func(h *Hold) bool {
		return h.Phase == api.PhaseDraining && !h.Plan.Paused && isClaimed
	})
	// Automation powers off a node that says Drained, so a drain of only some pods never says it.
	derive(disruption.ConditionDrained, "DrainCompleted", otherwise, func(h *Hold) bool {
		return h.Phase == api.PhaseDrained && h.Plan.Drain.PodSelector == ""
	})
	return wanted, untrusted
}

// idleReason is the reason of a condition that is False.
func idleReason(hold *Hold, isClaimed bool) string {
	switch {
	case hold.Phase == api.PhaseDrained && hold.Plan.Drain.PodSelector != "":
		return "SelectedPodsDrained"
	case hold.Phase == api.PhaseDrained:
		return "DrainCompleted"
	case hold.Plan.Paused:
		return "Paused"
	case hold.IsActive() && !isClaimed:
		return "Interrupted"
	default:
		return string(hold.Phase)
	}
}

// ConditionChange is one entry of a strategic merge patch of a node's conditions.
type ConditionChange struct {
	Type               string                 `json:"type"`
	Directive          string                 `json:"$patch,omitempty"`
	Status             corev1.ConditionStatus `json:"status,omitempty"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	LastHeartbeatTime  time.Time              `json:"lastHeartbeatTime,omitzero"`
	LastTransitionTime time.Time              `json:"lastTransitionTime,omitzero"`
}

// ConditionChanges brings the conditions in line with the stored record. It never touches one that another writer
// holds True. One that rests on an untrusted hold is never written, and is removed when it is out of date.
func (n *Node) ConditionChanges(now time.Time) []ConditionChange {
	wanted, untrusted := n.wantedConditions()
	var changes []ConditionChange
	for _, current := range n.Conditions {
		if isOurs(current) && wanted.Get(current.Type).Type == "" {
			changes = append(changes, ConditionChange{Type: current.Type, Directive: "delete"})
		}
	}
	for _, want := range wanted {
		current := n.Conditions.Get(want.Type)
		isForeign := current.Type != "" && !isOurs(current) && (current.IsTrue() || !want.IsTrue())
		isUpToDate := current.Status == want.Status && current.Reason == want.Reason && current.Message == want.Message
		switch {
		case isForeign, isUpToDate:
		case !slices.Contains(untrusted, want.Type):
			change := ConditionChange{Type: want.Type, Status: want.Status, Reason: want.Reason, Message: want.Message}
			change.LastHeartbeatTime = Seconds(now)
			if current.Status != want.Status {
				change.LastTransitionTime = Seconds(now)
			}
			changes = append(changes, change)
		case isOurs(current):
			changes = append(changes, ConditionChange{Type: current.Type, Directive: "delete"})
		}
	}
	return changes
}
