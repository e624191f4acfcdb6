package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// UnknownReplicas is the replica count of a workload that cannot be read, such as an operator's.
	UnknownReplicas = -1
	// recreationLimit is how long such a workload has to create a replacement.
	recreationLimit = time.Minute
)

// NoteDisplaced records, before pods are evicted, how many Ready replicas their workloads must get back to.
func NoteDisplaced(hold *state.Hold, facts *disruption.Cluster, pods []*Pod) {
	for _, p := range pods {
		owner := facts.Owner(p.Pod)
		isNoted := slices.ContainsFunc(hold.Displaced, func(d api.Displaced) bool { return ownerOf(d) == owner })
		if !isNoted && disruption.IsReplica(p.Pod) && p.IsReady() && !p.IsDeleting() && owner.Kind != snapshot.KindPod {
			hold.Displaced = append(hold.Displaced, api.Displaced{
				Kind: string(owner.Kind), Namespace: owner.Namespace, Name: owner.Name,
				Ready: int32(len(facts.ReadyReplicas(owner))),
			})
		}
	}
}

func ownerOf(d api.Displaced) snapshot.Ref {
	return snapshot.Ref{Kind: snapshot.Kind(d.Kind), Key: snapshot.Key{Namespace: d.Namespace, Name: d.Name}}
}

// Unsettled names a workload that a member displaced and that is not Ready again, or returns "". It counts pods,
// because a workload's status may not show the loss yet. wanted returns a workload's replica count.
func (r *Rollout) Unsettled(
	m *Member, facts *disruption.Cluster, wanted func(snapshot.Ref) (int, error),
) (string, error) {
	waited, limit := r.now.Sub(m.Status.Since.Time), r.Plan.SettleTimeoutSeconds
	if limit != nil && waited >= time.Duration(*limit)*time.Second {
		return "", nil
	}
	for _, displaced := range m.Status.Displaced {
		owner := ownerOf(displaced)
		ready := len(slices.DeleteFunc(facts.ReadyReplicas(owner), m.hasLost))
		if ready >= int(displaced.Ready) {
			continue
		}
		replicas, err := wanted(owner)
		switch pods := facts.Replicas(owner); {
		case err != nil:
			return "", err
		case replicas != UnknownReplicas && ready >= replicas:
		case replicas == UnknownReplicas && !slices.ContainsFunc(pods, isStarting) && waited > recreationLimit:
		case limit != nil && slices.ContainsFunc(pods, isUnschedulable):
		default:
			return string(owner.Subject()), nil
		}
	}
	return "", nil
}

// hasLost reports a pod that is known to have left the node, although its namespace's watch may still show it.
func (m *Member) hasLost(pod *snapshot.Pod) bool {
	return pod.Node == m.Status.Name &&
		(m.Node == nil || m.Status.Phase == api.PhaseDrained && m.Hold.HasTaken(pod.UID))
}

func isStarting(pod *snapshot.Pod) bool {
	return !pod.IsReady() && !pod.IsTerminal() && !pod.IsDeleting()
}

func isUnschedulable(pod *snapshot.Pod) bool {
	return isStarting(pod) && pod.Conditions.Get(string(corev1.PodScheduled)).IsFalse()
}
