package state

import (
	"fmt"
	"slices"
	"time"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/text"
)

const (
	// Finalizer keeps a deleted NodeMaintenance until its nodes are released.
	Finalizer = "podberth.dev/release"
	// SourceLabel marks a NodeMaintenance that podberth drain made, and that is deleted with its last release.
	SourceLabel = "podberth.dev/source"
	// statusPodLimit keeps the status of a large maintenance within what the API server stores.
	statusPodLimit = 500
)

// Validate checks what the CRD's rules cannot.
func Validate(spec *api.NodeMaintenanceSpec) error {
	if _, err := metav1.LabelSelectorAsSelector(spec.NodeSelector); err != nil {
		return fmt.Errorf("spec.nodeSelector is invalid: %w", err)
	}
	if _, err := labels.Parse(spec.Drain.PodSelector); err != nil {
		return fmt.Errorf("spec.drain.podSelector is invalid: %w", err)
	}
	return nil
}

// HasChosen reports a resource whose status lists the nodes of its present attempt.
func HasChosen(resource *api.NodeMaintenance) bool {
	return resource.Status.Attempt != nil && *resource.Status.Attempt == resource.Spec.Attempt
}

// IsSpent reports a resource of podberth drain whose nodes are all released.
func IsSpent(resource *api.NodeMaintenance) bool {
	return resource.Labels[SourceLabel] != "" && resource.Status.Phase == api.PhaseReleased
}

// HoldOf returns the hold that a resource gives the node at one place of its queue.
func HoldOf(resource *api.NodeMaintenance, place int) Hold {
	hold := Hold{
		Name: resource.Name, Source: disruption.FromDeclared, ResourceUID: string(resource.UID),
		Order: place, Size: len(resource.Status.Nodes), Plan: resource.Spec.Plan,
	}
	if resource.Labels[SourceLabel] == string(disruption.FromCommand) {
		hold.Source = disruption.FromCommand
	}
	return hold
}

// PlaceIn returns the node's place in a NodeMaintenance that has it or is about to take it, and otherwise -1.
func (n *Node) PlaceIn(resource *api.NodeMaintenance) int {
	switch {
	case resource.DeletionTimestamp != nil:
		return -1
	case HasChosen(resource):
		return slices.IndexFunc(resource.Status.Nodes, func(s api.NodeStatus) bool {
			return string(s.UID) == n.UID && s.Phase != api.PhaseReleased
		})
	case Validate(&resource.Spec) != nil:
		return -1
	}
	selector, err := metav1.LabelSelectorAsSelector(resource.Spec.NodeSelector)
	if err == nil && selector.Matches(labels.Set(n.Labels)) {
		return 0
	}
	return slices.Index(resource.Spec.NodeNames, n.Name)
}

// PendingHolds returns the holds that NodeMaintenances are about to give the node, or to give it anew.
func (n *Node) PendingHolds(resources ...*api.NodeMaintenance) []Hold {
	var pending []Hold
	for _, resource := range resources {
		place, hold := n.PlaceIn(resource), n.Record.Hold(resource.Name)
		isHeld := hold != nil && hold.ResourceUID == string(resource.UID) && hold.Plan.Attempt == resource.Spec.Attempt
		if place >= 0 && !isHeld {
			queued := HoldOf(resource, place)
			queued.Phase = api.PhaseQueued
			pending = append(pending, queued)
		}
	}
	return pending
}

// Summarise fills in the part of a resource's status that follows from its nodes.
func Summarise(resource *api.NodeMaintenance, waitingFor string, now time.Time) {
	status, goal := &resource.Status, RestingPhase(resource.Spec.Plan)
	if goal == api.PhaseQueued {
		goal = api.PhaseDrained
	}
	count, podsListed := map[api.Phase]int{}, 0
	var missing []string
	status.Message, status.ObservedGeneration = waitingFor, resource.Generation
	for i := range status.Nodes {
		n := &status.Nodes[i]
		count[n.Phase]++
		podsListed += len(n.Pods)
		if podsListed > statusPodLimit {
			n.Pods = nil
		}
		if n.UID == "" {
			missing = append(missing, n.Name)
		} else if status.Message == "" && n.Message != "" {
			status.Message = n.Name + ": " + n.Message
		}
	}
	left := count[api.PhaseReleased] + count[api.PhaseGone]
	done := left + count[goal]
	status.Progress = fmt.Sprintf("%d/%d", done, len(status.Nodes))
	switch {
	case Validate(&resource.Spec) != nil:
		status.Phase = api.PhaseInvalid
	case len(status.Nodes) == 0:
		status.Phase = api.PhaseStopped
		status.Message = "the selector matched no node when the maintenance started; " +
			"raise spec.attempt to select nodes again"
	case done < len(status.Nodes):
		status.Phase = unfinishedPhase(resource.Spec.Plan, goal, count)
	case len(missing) > 0:
		status.Phase, status.Message = api.PhaseStopped,
			"there was no node "+text.List(missing, 5)+" when the maintenance started"
	case left == len(status.Nodes):
		status.Phase = api.PhaseReleased
	default:
		status.Phase = goal
	}
	complete := metav1.Condition{
		Type: api.ConditionComplete, Status: metav1.ConditionFalse, Reason: string(status.Phase),
		Message:            status.Message,
		ObservedGeneration: resource.Generation, LastTransitionTime: metav1.NewTime(Seconds(now)),
	}
	if status.Phase == goal || status.Phase == api.PhaseReleased {
		complete.Status = metav1.ConditionTrue
	}
	apimeta.SetStatusCondition(&status.Conditions, complete)
}

func unfinishedPhase(plan api.Plan, goal api.Phase, count map[api.Phase]int) api.Phase {
	stopped, active := count[api.PhaseStopped], count[api.PhaseDraining]+count[api.PhaseWaitingForCapacity]
	keepsEveryPlace := plan.FailurePolicy != api.FailureContinue && stopped >= int(plan.MaxParallel)
	switch {
	case plan.Paused:
		return api.PhasePaused
	case count[api.PhasePending] > 0 || goal != api.PhaseDrained:
		return api.PhasePending
	case stopped > 0 && active == 0 && (count[api.PhaseQueued] == 0 || keepsEveryPlace):
		return api.PhaseStopped
	default:
		return api.PhaseDraining
	}
}
