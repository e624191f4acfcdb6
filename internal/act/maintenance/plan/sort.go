package plan

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// Pod is a pod on a node that is being drained: its facts, and the whole object.
type Pod struct {
	*snapshot.Pod
	Object *corev1.Pod
}

// PodOf reads a pod's facts.
func PodOf(object *corev1.Pod) *Pod { return &Pod{Pod: extract.Pod(object), Object: object} }

// MustLeave reports a pod that a drain has yet to remove. As in Sort, that includes the pods of another API group's
// DaemonSet, which the facts alone cannot tell from Kubernetes' own.
func (p *Pod) MustLeave() bool {
	return !p.IsTerminal() && !podutil.IsDaemon(p.Object) && !podutil.IsMirror(p.Object)
}

// Status returns the pod's entry in a list of pods.
func (p *Pod) Status(podState api.PodState, message string) api.PodStatus {
	return api.PodStatus{Namespace: p.Namespace, Name: p.Name, State: podState, Message: message}
}

// IsUnmanaged reports a pod that nothing recreates. One that a surge took out of its ReplicaSet is its Deployment's.
func (p *Pod) IsUnmanaged() bool {
	return p.Controller.Kind == "" && disruption.SurgedFrom(p.Pod) == ""
}

// isPinned reports a pod that was created with its node's name. The scheduler's binding owns no field.
func (p *Pod) isPinned() bool {
	return slices.ContainsFunc(p.Object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`))
	})
}

func (p *Pod) isSelectedBy(selector labels.Selector) bool {
	if selector.Matches(labels.Set(p.Labels)) {
		return true
	}
	kept, err := record.Decode(p.UID, p.Annotations)
	return err == nil && kept.IsDetached() && selector.Matches(
		labels.Merge(labels.Set(p.Labels), labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: kept.Surge.Hash}))
}

// Namespaces returns the namespaces of some pods, without repeats.
func Namespaces(pods []*Pod) []string {
	namespaces := make([]string, len(pods))
	for i, p := range pods {
		namespaces[i] = p.Namespace
	}
	return Unique(namespaces)
}

// Refusal is a reason for which kubectl drain gives up on a node before it evicts anything.
type Refusal struct {
	Code result.Code
	Why  string
	// Flag overrides it.
	Flag string
}

func (r *Refusal) String() string { return r.Why + " (use " + r.Flag + " to override)" }

var (
	ofDaemon    = &Refusal{result.DaemonSetPods, "cannot delete DaemonSet-managed Pods", "--ignore-daemonsets"}
	ofOrphan    = &Refusal{result.UnmanagedPods, "cannot delete Pods whose DaemonSet is gone", "--force"}
	ofEmptyDir  = &Refusal{result.LocalData, "cannot delete Pods with local storage", "--delete-emptydir-data"}
	ofUnmanaged = &Refusal{result.UnmanagedPods, "cannot delete Pods that declare no controller", "--force"}
)

// Sorted is a node's pods by what one drain does with them.
type Sorted struct {
	Leaving, Remaining []*Pod
	// Refused are among Leaving.
	Refused map[*Pod]*Refusal
	// Staying are those of Remaining that would have to leave, with the reason why they are left.
	Staying map[*Pod]string
	// DaemonSets are those of the selected pods, whose existence decides.
	DaemonSets []snapshot.Key
}

// Sort applies kubectl drain's filters in its order, and then sets aside the pods that evicting would never get rid
// of. goneDaemonSets are those that a pod names and that do not exist.
func Sort(pods []*Pod, hold *state.Hold, goneDaemonSets map[snapshot.Key]bool, now time.Time) (Sorted, error) {
	sorted, options := Sorted{Refused: map[*Pod]*Refusal{}, Staying: map[*Pod]string{}}, hold.Plan.Drain
	selector, err := labels.Parse(options.PodSelector)
	if err != nil {
		return sorted, fmt.Errorf("the pod selector is invalid: %w", err)
	}
	for _, p := range slices.SortedFunc(slices.Values(pods), func(a, b *Pod) int { return a.Compare(b.Key) }) {
		skipAfter := options.SkipWaitForDeleteTimeoutSeconds
		isSkipped := skipAfter > 0 && p.IsDeleting() && int64(now.Sub(p.Deleted).Seconds()) > skipAfter
		leaves, refusal := filter(p, options, goneDaemonSets[p.Controller.Key])
		isSelected := !isSkipped && p.isSelectedBy(selector)
		if isSelected && podutil.IsDaemon(p.Object) && !p.IsTerminal() {
			sorted.DaemonSets = append(sorted.DaemonSets, p.Controller.Key)
		}
		if !leaves || !isSelected {
			sorted.Remaining = append(sorted.Remaining, p)
			continue
		}
		// A node can write its own record, so having been taken on lifts a refusal only for a pod that is going.
		if hold.Surveyed && hold.HasTaken(p.UID) && p.IsDeleting() {
			refusal = nil
		}
		if why := whyStaying(p, hold, refusal); why != "" {
			sorted.Remaining, sorted.Staying[p] = append(sorted.Remaining, p), why
			continue
		}
		sorted.Leaving = append(sorted.Leaving, p)
		if refusal != nil {
			sorted.Refused[p] = refusal
		}
	}
	return sorted, nil
}

func filter(p *Pod, options api.DrainOptions, isOrphan bool) (leaves bool, refusal *Refusal) {
	isDaemon := podutil.IsDaemon(p.Object) && !p.IsTerminal()
	switch {
	case isDaemon && !isOrphan && options.IgnoreDaemonSets:
		return false, nil
	case isDaemon && !isOrphan:
		return true, ofDaemon
	case isDaemon && !options.Force:
		return true, ofOrphan
	case podutil.IsMirror(p.Object):
		return false, nil
	case p.IsTerminal():
	case p.HasEmptyDir && !options.DeleteEmptyDirData:
		return true, ofEmptyDir
	case p.IsUnmanaged() && !options.Force:
		return true, ofUnmanaged
	}
	return true, nil
}

func whyStaying(p *Pod, hold *state.Hold, refusal *Refusal) string {
	isLate := hold.Surveyed && !hold.HasTaken(p.UID)
	hasReturned := p.Controller.UID != "" && slices.Contains(hold.Returned, disruption.ShortUID(p.Controller.UID))
	switch {
	case hold.Source == disruption.FromGuard && refusal != nil:
		return "nothing would recreate it, so the shutdown guard leaves it"
	case isLate && podutil.ToleratesCordon(p.Object.Spec.Tolerations):
		return "it tolerates the cordon, and arrived after the drain started"
	case isLate && hasReturned && p.isPinned():
		return "its controller pins it to this node, and keeps recreating it here"
	}
	return ""
}

// Outcome returns an outcome that lists the staying pods.
func (s Sorted) Outcome() Outcome {
	var outcome Outcome
	for _, p := range s.Remaining {
		if why, stays := s.Staying[p]; stays {
			outcome.Add(p, api.PodStaying, why)
		}
	}
	return outcome
}

// Fresh returns the pods that a drain has yet to take on.
func (s Sorted) Fresh(hold *state.Hold) []*Pod {
	return slices.DeleteFunc(slices.Clone(s.Leaving), func(p *Pod) bool {
		return s.Refused[p] != nil || hold.Surveyed && hold.HasTaken(p.UID)
	})
}

// TakeOn records the pods that are about to be evicted, so that whoever carries on can tell them from later ones.
func TakeOn(hold *state.Hold, fresh []*Pod) {
	add := func(list *[]string, uid string) {
		if uid != "" && !slices.Contains(*list, disruption.ShortUID(uid)) {
			*list = append(*list, disruption.ShortUID(uid))
		}
	}
	for _, p := range fresh {
		add(&hold.Taken, p.UID)
		if hold.Surveyed {
			add(&hold.Returned, p.Controller.UID)
		}
	}
	hold.Surveyed = true
}
