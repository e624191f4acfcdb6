package webhook

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// This file holds the webhook's decisions. They are pure.

// isProtected reports a pod whose evictions the webhook looks into. One with an invalid list of responders counts,
// so that its owner hears of the mistake.
func isProtected(pod *corev1.Pod, inProtectedNamespace bool) bool {
	optOuts := []string{"none", "false", "off"}
	if slices.Contains(optOuts, pod.Labels[api.ProtectLabel]) ||
		slices.Contains(optOuts, pod.Annotations[api.ProtectLabel]) ||
		podutil.IsDaemon(pod) || podutil.IsMirror(pod) || pod.Spec.NodeName == "" {
		return false
	}
	return inProtectedNamespace || protocol.NamesResponders(pod)
}

// isMigration reports a responder that moves a pod's data or role. Unlike a surge, it is never cut short.
func isMigration(responder string) bool {
	return responder != api.SurgeResponder && responder != protocol.Evictor
}

// migrations names a pod's migration responders.
func migrations(pod *corev1.Pod) (names []string) {
	responders, _ := protocol.Responders(pod) // An invalid list names none.
	for _, responder := range responders {
		if isMigration(responder.Name) {
			names = append(names, responder.Name)
		}
	}
	return names
}

// drainerOf names the tool that is emptying a node, as podberth status does.
func drainerOf(node *snapshot.Node, now time.Time) (drainer string, isDraining bool) {
	snap := &snapshot.Snapshot{ObservedAt: now, Nodes: []*snapshot.Node{node}}
	snap.Seal()
	facts := disruption.In(snap)
	if activities := facts.Activities(node); len(activities) > 0 {
		return activities[0].Actor, facts.IsBeingEmptied(node)
	}
	return "unknown", false
}

// attempt is one eviction of a protected pod, with what the cluster has recorded about that pod.
type attempt struct {
	pod    *corev1.Pod
	node   *snapshot.Node
	record record.Record
	stored protocol.World
	// isPinned means that the eviction names the pod's resourceVersion. podberth's does after a handover or a surge,
	// and no drainer's does.
	isPinned bool
	// underKubernetes means that Kubernetes' own controller sends the last eviction, with no handover.
	underKubernetes bool
}

// isReached reports that podberth has done all that must come before this eviction. A drainer's retry that falls
// into a handover is not let through, because it would cut the handover short.
func (a attempt) isReached() bool {
	if own := a.record.Handover; own != nil && own.For != "" {
		return true // A surge is removing a replacement that it has no use for.
	}
	if a.isPinned && !a.record.IsEmpty() {
		return true
	}
	if live := protocol.Live(a.stored.Evictions); live != nil && a.stored.IsWanted() {
		active := protocol.Active(&live.Status)
		isGuarded := !a.underKubernetes && (a.record.Surge != nil ||
			handover.OptionsOf(a.stored.Requests) != handover.Options{})
		return active != nil && active.Name == protocol.Evictor && !a.isJobUnfinished() && (a.isPinned || !isGuarded)
	}
	return !a.stored.IsWanted() && a.isReachedByCommand()
}

// isReachedByCommand is for a command that runs its own engine, whose requests are stored nowhere.
func (a attempt) isReachedByCommand() bool {
	isUnfinished := func(name string) bool {
		return name != api.JobResponder || a.record.Job == nil || !a.record.Job.Succeeded
	}
	if slices.ContainsFunc(migrations(a.pod), isUnfinished) || a.record.Surge != nil || a.record.Handover != nil {
		return false
	}
	kept, _ := disruption.RecordOf(a.node) // One that cannot be read has no holds.
	return a.record.Job != nil || kept.Any(func(h *disruption.Hold) bool {
		return h.IsRunning() && h.HasTaken(string(a.pod.UID)) && (a.isPinned || !h.Plan.Drain.Surge)
	})
}

func (a attempt) isJobUnfinished() bool { return a.record.Job != nil && !a.record.Job.Succeeded }

// migrationStates returns the states of the migration responders in the pod's live eviction.
func (a attempt) migrationStates() (states []lifecycle.ResponderStateType) {
	if live := protocol.Live(a.stored.Evictions); live != nil {
		for _, responder := range live.Status.TargetResponders {
			if isMigration(responder.Name) {
				states = append(states, responder.State)
			}
		}
	}
	return states
}

// isMigrating reports a migration responder that is at work.
func (a attempt) isMigrating() bool {
	return a.isJobUnfinished() || slices.Contains(a.migrationStates(), lifecycle.ResponderStateActive)
}

// mustMigrate reports a migration responder that is at work, or whose turn is yet to come.
func (a attempt) mustMigrate() bool {
	return a.isMigrating() || slices.Contains(a.migrationStates(), lifecycle.ResponderStateInactive)
}

// hasWaited reports that a requester has waited for a surge or a handover for as long as it may. The time that
// migrations took does not count.
func (a attempt) hasWaited(requester string, limit time.Duration, now time.Time) bool {
	i := slices.IndexFunc(a.stored.Requests, func(r *lifecycle.EvictionRequest) bool {
		return r.Spec.Requester == requester
	})
	if i < 0 || a.isMigrating() {
		return false
	}
	since := a.stored.Requests[i].CreationTimestamp.Time
	if live := protocol.Live(a.stored.Evictions); live != nil {
		// The responders are listed in their order, so a migration ends when the next one starts.
		for j, turn := range live.Status.Responders {
			if j > 0 && turn.StartTime != nil && isMigration(live.Status.Responders[j-1].Name) {
				since = snapshot.Latest(since, turn.StartTime.Time)
			}
		}
	}
	// Stored times are cut to the second.
	return now.Sub(since) >= limit+time.Second
}

// mayLoseName reports a pod whose successor may get its name. ReplicaSets and Jobs make up a new one.
func mayLoseName(pod *corev1.Pod) bool {
	return pod.GenerateName == "" || podutil.AppsController(pod, "StatefulSet") != nil
}

const (
	// retryLimit is how long a drainer may be silent before it counts as gone.
	retryLimit = 2 * time.Minute
	// renewEvery rations the writes that record a drainer's retries.
	renewEvery = 10 * time.Second
)

func isSilent(ask protocol.Ask, now time.Time) bool {
	return now.Sub(ask.LastTry) > retryLimit+renewEvery
}

// mayRetryByName reports a drainer whose next try is still to come, and could reach another pod of the same name.
func mayRetryByName(ask protocol.Ask, now time.Time) bool {
	return ask.ExpectsRetry && !isSilent(ask, now)
}

// whyWithdraw says why nobody waits for a request any more, or returns "". The node is nil once it is gone.
func whyWithdraw(ask protocol.Ask, node *snapshot.Node, now time.Time) string {
	if node == nil {
		return "node " + ask.Node + " is gone"
	} else if _, isDraining := drainerOf(node, now); !isDraining {
		return "node " + ask.Node + " is no longer being drained"
	} else if isSilent(ask, now) {
		return fmt.Sprintf("it has not retried the eviction for %d minutes", retryLimit/time.Minute)
	}
	return ""
}
