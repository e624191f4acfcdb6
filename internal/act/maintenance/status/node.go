package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	lifecycle "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

func (r *reading) describe(ctx context.Context, n *snapshot.Node, pods []*plan.Pod, hasPods bool) result.NodeStatus {
	status := result.NodeStatus{Name: n.Name, Cordoned: n.Unschedulable}
	var holds disruption.Record
	for _, found := range r.facts.Activities(n) {
		status.Activities = append(status.Activities, r.activity(n, found))
		if found.Hold != nil {
			holds.Holds = append(holds.Holds, *found.Hold)
		}
	}
	if disruption.HasAddressTaint(n) {
		status.Activities = append(status.Activities, taintActivity(n))
	}
	mostSevere := status.Activities[0]
	status.State, status.Actor, status.Since = mostSevere.State, mostSevere.Actor, mostSevere.Since
	// What a drain of ours has reported about a pod goes before the forecast, since only it knows the answers.
	if driven := holds.Find(func(h *state.Hold) bool { return h.PodsLeft != nil }); driven != nil {
		status.Blockers = slices.DeleteFunc(slices.Clone(driven.Pods), func(p api.PodStatus) bool {
			isHere := func(other *plan.Pod) bool { return other.Key == keyOf(p) }
			return p.Message == "" || hasPods && !slices.ContainsFunc(pods, isHere)
		})
	}
	r.addPostponed(&status)
	if !hasPods {
		return status
	}
	pods = slices.DeleteFunc(pods, func(p *plan.Pod) bool { return !p.MustLeave() })
	if status.PodsLeft = new(int32(len(pods))); status.State == result.StateNoAddresses {
		return status // Nobody is evicting these pods.
	}
	for _, decision := range r.forecast(ctx, n, pods) {
		isReported := slices.ContainsFunc(status.Blockers, func(p api.PodStatus) bool {
			return keyOf(p) == decision.Pod.Key
		})
		if !isReported && decision.Message != "" {
			status.Blockers = append(status.Blockers, decision.Pod.Status(decision.State, decision.Message))
		}
	}
	slices.SortFunc(status.Blockers, func(a, b api.PodStatus) int { return keyOf(a).Compare(keyOf(b)) })
	return status
}

func taintActivity(n *snapshot.Node) result.Activity {
	activity := result.Activity{
		Actor: disruption.Podberth, State: result.StateNoAddresses, Marker: "taint " + disruption.NoAddresses,
	}
	if kept, found := disruption.AddressTaintOf(n); found {
		activity.Since = &kept.Since
		activity.Message = fmt.Sprintf("%s on %s: %s", kept.Code, kept.Subject, kept.Summary)
	}
	return activity
}

// addPostponed says who waits for which of a node's pods, and what the engine is doing for them.
func (r *reading) addPostponed(status *result.NodeStatus) {
	for _, asked := range r.asks {
		if asked.Node != status.Name || asked.Progress.State == eviction.Gone {
			continue
		}
		pod, progress := asked.Target, asked.Progress.Aimed(r.Connection)
		status.Postponed = append(status.Postponed, result.PostponedEviction{
			Namespace: pod.Namespace, Name: pod.Name, User: asked.User, Drainer: asked.Drainer, LastTry: asked.LastTry,
			Responder: progress.Responder, Message: progress.Describe(),
		})
		blocker := api.PodStatus{Namespace: pod.Namespace, Name: pod.Name, State: api.PodEvicting}
		switch blocker.Message = asked.Who() + " is waiting for podberth. " + progress.Describe(); {
		case progress.State == eviction.Held:
			blocker.State = api.PodHeld
		case progress.Responder == lifecycle.SurgeResponder:
			blocker.State = api.PodSurging
		case progress.Blocked:
			blocker.State = api.PodBlocked
		}
		status.Blockers = append(status.Blockers, blocker)
	}
}

func keyOf(p api.PodStatus) snapshot.Key { return snapshot.Key{Namespace: p.Namespace, Name: p.Name} }

func (r *reading) activity(n *snapshot.Node, found disruption.Activity) result.Activity {
	activity := result.Activity{Actor: found.Actor, State: found.State, Marker: found.Marker, Paused: found.Paused}
	hold := found.Hold
	if !found.Since.IsZero() {
		activity.Since = &found.Since
	}
	switch requestor, isRequested := r.requestors[n.Name]; {
	case hold != nil:
		activity.Maintenance, activity.Reason, activity.Message = hold.Name, hold.Plan.Reason, hold.Message
		isControllers := r.controller.API != store.InProcess && hold.IsControllers()
		activity.Interrupted = hold.IsUnfinished() && !isControllers && !r.facts.IsDrivenByCommand(hold)
		activity.Message = cmp.Or(r.describeThen(hold), activity.Message)
		if hold.IsResumable() {
			key := hold.Name + " " + hold.ResourceUID + " " + state.Encode(hold.Plan)
			if _, isKnown := r.commands[key]; !isKnown {
				r.commands[key] = resumeCommand(hold, r.nodes, r.Resources.All())
			}
			activity.Resume, activity.MayNeedCommand = r.commands[key], hold.Plan.MaxUnavailable > 0
		}
	case isRequested && found.State == disruption.Cordoned:
		activity.Actor, activity.Marker = "NVIDIA maintenance-operator", "cordon, requested by "+requestor
	}
	return activity
}

// describeThen says how far drain --then has come for a node. It is empty until the user's command starts.
func (r *reading) describeThen(hold *state.Hold) string {
	switch {
	case hold.Then == nil || hold.Phase != api.PhaseDrained:
		return ""
	case !hold.IsInThen(r.ObservedAt):
		return "--then did not finish for this node. To continue, run the same podberth drain again."
	case hold.Then.Succeeded:
		return "podberth drain has run its --then command, and is waiting for this node to be Ready again."
	}
	return "podberth drain is running its --then command for this node."
}
