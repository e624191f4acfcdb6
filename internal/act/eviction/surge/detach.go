package surge

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// Surger is the podberth.dev/surge responder. All its state is the record on the pod.
type Surger struct {
	handover.Runner
	// HandoverDelay is recorded with a new surge, for any replacement that must go again.
	HandoverDelay time.Duration
	// StaysManaged makes the Deployment the detached pod's controller. Another tool is draining its node, and
	// kubectl drain and Cluster Autoscaler refuse a pod that has none.
	StaysManaged bool
	// Replaced, unless nil, is given the Services in which Advance has just found the replacement.
	Replaced func([]handover.Service)
}

// Advance takes a surge one step further, and reports Done while the pod may go. A pod that can
// never surge is held if the surge is required, and otherwise passed on with the reason.
func (s Surger) Advance(ctx context.Context, pod *podstate.Pod, required bool) (protocol.Report, error) {
	if pod.Record.IsDetached() {
		if !isGivenBack(pod) {
			return s.await(ctx, pod)
		}
		return protocol.Waiting("Starting again, because someone gave the pod back to its ReplicaSet."), s.forget(ctx, pod)
	}
	facts, err := Gather(ctx, s.Kube, pod.Pod)
	if err != nil {
		return protocol.Report{}, err
	}
	switch found := Check(facts); {
	case found == nil:
		return s.takeTurn(ctx, pod, facts)
	case found.Holds(required):
		return protocol.Report{Message: protocol.CannotSurge.Format("%s.", found.Reason)}, s.forget(ctx, pod)
	default:
		return protocol.Done("Declined: the pod cannot surge because %s.", found.Reason), s.forget(ctx, pod)
	}
}

// takeTurn detaches the pod once no other pod of its Deployment is surging, since two pods detached
// together could both count one replacement. Each pod first reserves the turn and then looks for
// others' reservations, so of two processes at least one sees the other.
func (s Surger) takeTurn(ctx context.Context, pod *podstate.Pod, facts Facts) (protocol.Report, error) {
	f := workload{deployment: facts.Deployment, set: facts.ReplicaSet}
	for {
		if err := s.readPods(ctx, pod.Pod, &f); err != nil {
			return protocol.Report{}, err
		}
		isReserved := pod.Record.Surge != nil
		if competitor := f.competitor(); competitor != nil {
			return s.yield(ctx, pod, competitor)
		}
		if f.deployment.Status.ObservedGeneration < f.deployment.Generation || f.isFull() {
			// One of these pods is about to be deleted, and must not be taken for a replacement.
			return protocol.Waiting("Waiting for Deployment %s to finish updating or scaling.", f.deployment.Name),
				s.forget(ctx, pod)
		}
		if isReserved {
			return protocol.Waiting("Waiting for ReplicaSet %s to create the replacement.", f.set.Name),
				s.detach(ctx, pod, f)
		}
		pod.Record.Surge = f.newRecord(pod.Pod)
		if err := s.Save(ctx, pod, podstate.Change{}); err != nil {
			return protocol.Report{}, err
		}
	}
}

// competitor returns another pod of the ReplicaSet that is detached or, failing that, the first that has reserved the
// turn.
func (f workload) competitor() *podstate.Pod {
	var first *podstate.Pod
	for _, pod := range f.pods {
		other, err := podstate.Decode(pod)
		// A pod of a ReplicaSet that a rollout has retired may itself be waiting for this pod to move.
		if err != nil || other.Record.Surge == nil || other.Record.Surge.ReplicaSet.UID != string(f.set.UID) {
			continue
		}
		if other.Record.IsDetached() {
			return other
		}
		if first == nil || other.UID < first.UID {
			first = other
		}
	}
	return first
}

func (s Surger) yield(ctx context.Context, pod, competitor *podstate.Pod) (protocol.Report, error) {
	report := protocol.Waiting("Waiting for pod %s to finish its surge: a Deployment surges one pod at a time.",
		competitor.Name)
	abandoned := competitor.Record.IsAbandoned(s.Clock.Now())
	switch {
	case abandoned && competitor.Record.IsDetached():
		report.Message = protocol.AskForWithdrawal(competitor.Namespace, competitor.Name).String()
	case abandoned:
		// Should its process still live, this write keeps it from detaching the pod.
		return report, s.forget(ctx, competitor)
	case !competitor.Record.IsDetached() && pod.UID < competitor.UID:
		return report, nil // the competitor gives way
	}
	return report, s.forget(ctx, pod)
}

func (f workload) newRecord(pod *corev1.Pod) *record.Surge {
	return &record.Surge{
		Deployment: record.Owner{Name: f.deployment.Name, UID: string(f.deployment.UID)},
		ReplicaSet: record.Owner{Name: f.set.Name, UID: string(f.set.UID)},
		Hash:       pod.Labels[hashLabel],
	}
}

func (s Surger) detach(ctx context.Context, pod *podstate.Pod, f workload) error {
	surge := f.newRecord(pod.Pod)
	surge.Detached, surge.HandoverMillis = true, s.HandoverDelay.Milliseconds()
	everyone := append(f.members(), pod.Pod)
	surge.Available = len(available(everyone, f.set.Spec.MinReadySeconds, s.Clock.Now()))
	for _, member := range everyone {
		if created := member.CreationTimestamp.UTC(); created.After(surge.Newest) {
			surge.Newest, surge.NewestUIDs = created, []string{string(member.UID)}
		} else if created.Equal(surge.Newest) {
			surge.NewestUIDs = append(surge.NewestUIDs, string(member.UID))
		}
	}
	// An owner that is no controller keeps GitOps tools from pruning the pod, and budgets can still count it.
	owner := ownerReference("Deployment", surge.Deployment)
	if s.StaysManaged {
		owner.Controller = new(true)
	}
	owners := append(ownersWithout(pod.Pod, ownerReference("ReplicaSet", surge.ReplicaSet), owner), owner)
	pod.Record.Surge = surge
	return s.Save(ctx, pod, podstate.Change{Labels: map[string]*string{hashLabel: nil}, OwnerReferences: &owners})
}

// forget removes the surge record of a pod that is in its ReplicaSet.
func (s Surger) forget(ctx context.Context, pod *podstate.Pod) error {
	surge := pod.Record.Surge
	if surge == nil {
		return nil
	}
	var change podstate.Change
	if surge.Detached {
		change.OwnerReferences = new(ownersWithout(pod.Pod, ownerReference("Deployment", surge.Deployment)))
	}
	pod.Record.Surge = nil
	return s.Save(ctx, pod, change)
}

func ownerReference(kind string, owner record.Owner) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "apps/v1", Kind: kind, Name: owner.Name, UID: types.UID(owner.UID)}
}

func ownersWithout(pod *corev1.Pod, dropped ...metav1.OwnerReference) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(pod.OwnerReferences), func(owner metav1.OwnerReference) bool {
		return slices.ContainsFunc(dropped, func(other metav1.OwnerReference) bool { return other.Kind == owner.Kind && other.UID == owner.UID })
	})
}
