package surge

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// promptTries is how many misplaced replacements are removed at once, since the scheduler breaks ties
// by chance. Then a person is asked for a cordon, and the tries go on ever more slowly so as to notice it.
const promptTries = 6

// isMisplaced reports a replacement on the pod's own node, or on one that is down or about to be emptied. One that
// serves while the pod does not is accepted there: removing it would be the outage that a surge is to prevent.
func isMisplaced(replacement, pod *corev1.Pod, node handover.NodeState) bool {
	isBadPlace := replacement.Spec.NodeName == pod.Spec.NodeName && pod.Spec.NodeName != "" || node != handover.Staying
	return isBadPlace && (record.IsReady(pod) || !record.IsReady(replacement))
}

// placeAgain removes a misplaced replacement, so that the scheduler chooses again.
func (s Surger) placeAgain(
	ctx context.Context, pod *podstate.Pod, misplaced *corev1.Pod, state handover.NodeState,
) (protocol.Report, error) {
	surge, node := pod.Record.Surge, misplaced.Spec.NodeName
	place, change := "the same node, "+node, withHashRestored(pod)
	if node != pod.Spec.NodeName {
		place, change = fmt.Sprintf("node %s, which is %s", node, state), podstate.Change{}
	}
	if surge.LastMisplaced != string(misplaced.UID) {
		surge.Misplaced, surge.LastMisplaced = surge.Misplaced+1, string(misplaced.UID)
		if err := s.Save(ctx, pod, change); err != nil {
			return protocol.Report{}, err
		}
	}
	report := protocol.Waiting("The replacement landed on %s. Trying again. To prevent this, cordon that node.", place)
	if slowTries := surge.Misplaced - promptTries; slowTries > 0 {
		report.Message = protocol.AskForCordon(place, node).String()
		if s.Clock.Since(misplaced.CreationTimestamp.Time) < protocol.Backoff(4*time.Second, 2*time.Minute, slowTries) {
			return report, nil
		}
	}
	unwanted, err := podstate.Decode(misplaced)
	if err != nil {
		return report, err
	}
	// It may be Ready by now, and a budget may have let another pod go on the strength of it.
	waiting, err := s.remove(ctx, pod, unwanted)
	if waiting != "" {
		report = protocol.Waiting("Removing the replacement %s, because it landed on %s. %s",
			misplaced.Name, place, waiting)
	}
	return report, err
}

// withHashRestored makes the scheduler count a detached pod again. It spreads the pods that share a hash, so
// detaching makes the pod's own node look like the best. The pod gets its hash back, and the Deployment
// as its controller so that the ReplicaSet cannot adopt it. Budgets resolve that owner to the same scale.
// Unlike a cordon, this needs no right outside the namespace and affects no other workload.
func withHashRestored(pod *podstate.Pod) podstate.Change {
	surge := pod.Record.Surge
	owner := ownerReference("Deployment", surge.Deployment)
	owner.Controller = new(true)
	owners := append(ownersWithout(pod.Pod, owner), owner)
	return podstate.Change{Labels: map[string]*string{hashLabel: &surge.Hash}, OwnerReferences: &owners}
}

// isGivenBack reports a detached pod that someone else has returned to its ReplicaSet.
func isGivenBack(pod *podstate.Pod) bool {
	_, hashed := pod.Labels[hashLabel]
	return hashed && controllerOf(pod.Pod, "Deployment") != pod.Record.Surge.Deployment
}
