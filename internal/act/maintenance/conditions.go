package maintenance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// conditionManager differs from the cordon's, whose entry in managedFields dates the cordon.
const conditionManager = "podberth-conditions"

func isOurs(condition snapshot.Condition) bool {
	return strings.HasPrefix(condition.Message, disruption.ConditionPrefix)
}

// wantedConditions derives the five conditions from what is stored on the node. Every actor arrives at the same ones.
// It also names those that rest on a hold which this actor does not believe.
func wantedConditions(n *node) (wanted snapshot.Conditions, doubted []string) {
	add := func(conditionType string, status corev1.ConditionStatus, reason, message string) {
		wanted = append(wanted, snapshot.Condition{Type: conditionType, Status: status, Reason: reason, Message: disruption.ConditionPrefix + message})
	}
	if shutdown, found := disruption.ShutdownRecordOf(n.Node); found && n.isShutdownProven && shutdown.Interrupted.IsZero() {
		add(disruption.ConditionShuttingDown, corev1.ConditionTrue, "NodeShutdown", "the kubelet began a graceful shutdown")
	} else if found && n.isShutdownProven {
		add(disruption.ConditionShuttingDown, corev1.ConditionTrue, "ShutdownInterrupted", "the kubelet forgot a graceful shutdown, and is Ready again on the same boot")
	}
	holds := slices.DeleteFunc(pointers(n.stored.Holds), isReleased)
	if len(holds) == 0 {
		return wanted, nil
	}
	slices.SortStableFunc(holds, func(a, b *disruption.Hold) int { return compareBools(b.IsControllers(), a.IsControllers()) })
	_, claimed := disruption.ClaimOf(n.Node)
	derive := func(conditionType, reason, otherwise string, test func(*disruption.Hold) bool) {
		i, status := slices.IndexFunc(holds, test), corev1.ConditionTrue
		if i < 0 {
			i, status, reason = 0, corev1.ConditionFalse, otherwise
		}
		if add(conditionType, status, reason, title(holds[i])); !n.believes(holds[i]) {
			doubted = append(doubted, conditionType)
		}
	}
	otherwise := idleReason(holds[0], claimed)
	derive(disruption.ConditionPlanned, "MaintenanceWindow", "MaintenanceStarted", func(h *disruption.Hold) bool {
		return h.Phase == api.PhasePlanned || h.Phase == api.PhaseQueued
	})
	derive(disruption.ConditionInProgress, "AdminRequested", otherwise, (*disruption.Hold).WantsCordon)
	derive(disruption.ConditionDraining, "AdminRequested", otherwise, func(h *disruption.Hold) bool {
		return h.Phase == api.PhaseDraining && !h.Plan.Paused && claimed
	})
	// Automation powers off a node that says Drained, so a drain of only some pods never says it.
	derive(disruption.ConditionDrained, "DrainCompleted", otherwise, func(h *disruption.Hold) bool {
		return h.Phase == api.PhaseDrained && h.Plan.Drain.PodSelector == ""
	})
	return wanted, doubted
}

// idleReason is the reason of a condition that is False.
func idleReason(hold *disruption.Hold, claimed bool) string {
	switch {
	case hold.Phase == api.PhaseDrained && hold.Plan.Drain.PodSelector != "":
		return "SelectedPodsDrained"
	case hold.Phase == api.PhaseDrained:
		return "DrainCompleted"
	case hold.Plan.Paused:
		return "Paused"
	case isActive(hold) && !claimed:
		return "Interrupted"
	default:
		return string(hold.Phase)
	}
}

type conditionPatch struct {
	Type               string                 `json:"type"`
	Directive          string                 `json:"$patch,omitempty"`
	Status             corev1.ConditionStatus `json:"status,omitempty"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	LastHeartbeatTime  time.Time              `json:"lastHeartbeatTime,omitzero"`
	LastTransitionTime time.Time              `json:"lastTransitionTime,omitzero"`
}

// conditionChanges never touches a condition that another writer holds True. One that is doubted is never written, only removed when it is out of date.
func conditionChanges(n *node, now time.Time) []conditionPatch {
	wanted, doubted := wantedConditions(n)
	var changes []conditionPatch
	for _, current := range n.Conditions {
		if isOurs(current) && wanted.Get(current.Type).Type == "" {
			changes = append(changes, conditionPatch{Type: current.Type, Directive: "delete"})
		}
	}
	for _, want := range wanted {
		current := n.Conditions.Get(want.Type)
		isAnothers := current.Type != "" && !isOurs(current) && (current.IsTrue() || !want.IsTrue())
		if isAnothers || current.Status == want.Status && current.Reason == want.Reason && current.Message == want.Message {
			continue
		}
		if slices.Contains(doubted, want.Type) {
			if isOurs(current) {
				changes = append(changes, conditionPatch{Type: current.Type, Directive: "delete"})
			}
			continue
		}
		change := conditionPatch{Type: want.Type, Status: want.Status, Reason: want.Reason, Message: want.Message, LastHeartbeatTime: now}
		if current.Status != want.Status {
			change.LastTransitionTime = now
		}
		changes = append(changes, change)
	}
	return changes
}

// publish brings the conditions in line with the stored record, by type, so that other writers' stay as they are.
func (c *Cluster) publish(ctx context.Context, n *node) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Conditions []conditionPatch `json:"conditions"`
		} `json:"status"`
	}
	if patch.Status.Conditions = conditionChanges(n, c.now()); len(patch.Status.Conditions) == 0 {
		return nil
	}
	patch.Metadata.ResourceVersion = n.ResourceVersion
	options := metav1.PatchOptions{FieldManager: conditionManager}
	saved, err := c.kube.CoreV1().Nodes().Patch(ctx, n.Name, types.StrategicMergePatchType, []byte(encode(patch)), options, "status")
	if err != nil {
		return fmt.Errorf("publish the conditions of node %s: %w", n.Name, err)
	}
	n.Node = extract.Node(saved)
	return nil
}
