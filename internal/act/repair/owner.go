package repair

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

var errUnknownOwner = errors.New("podberth does not know this kind of controller")

// owner is what a pod's controller would make of its loss. A snapshot does not keep templates, so it is read live.
type owner struct {
	// err says why it could not be read; then nothing else is set.
	err      error
	meta     metav1.ObjectMeta
	replicas int
	template corev1.PodSpec
	// hasClaims means that a StatefulSet adds volumes to the template.
	hasClaims bool
	// statefulSet is nil for a ReplicaSet.
	statefulSet *appsv1.StatefulSet
}

func (r *review) ownerOf(ctx context.Context, pod *snapshot.Pod) *owner {
	ref := pod.Controller
	if r.owners[ref] != nil {
		return r.owners[ref]
	}
	o := &owner{err: errUnknownOwner}
	switch ref.Kind {
	case snapshot.KindReplicaSet:
		set, err := r.kube.AppsV1().ReplicaSets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if o.err = err; err == nil {
			o.meta, o.replicas, o.template = set.ObjectMeta, int(ptr.Deref(set.Spec.Replicas, 1)), set.Spec.Template.Spec
		}
	case snapshot.KindStatefulSet:
		set, err := r.kube.AppsV1().StatefulSets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if o.err = err; err == nil {
			o.meta, o.replicas, o.template = set.ObjectMeta, int(ptr.Deref(set.Spec.Replicas, 1)), set.Spec.Template.Spec
			o.statefulSet, o.hasClaims = set, len(set.Spec.VolumeClaimTemplates) > 0
		}
	}

	r.owners[ref] = o
	return o
}

func hasClaims(spec corev1.PodSpec) bool {
	return slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
}

// vetOwner makes sure that the same pod comes back, and soon.
func (r *review) vetOwner(ctx context.Context, pod *snapshot.Pod) error {
	switch {
	case pod.Controller.Name == "":
		return refuseBarePod()
	case pod.Controller.Kind == snapshot.KindJob:
		return refuse("its Job would count the eviction as a failure").suggest(evictCommand(pod))
	}
	o, name := r.ownerOf(ctx, pod), string(pod.Controller.Kind)+" "+pod.Controller.Name
	siblings := slices.DeleteFunc(slices.Clone(r.facts.Replicas(r.facts.Owner(pod))), func(other *snapshot.Pod) bool {
		return other.Controller != pod.Controller || other.IsTerminal() || other.IsDeleting()
	})
	workload := r.Workload(pod.Controller.Kind, pod.Controller.Key)
	switch {
	case o.err != nil:
		return refuse("the replicas of %s cannot be checked: %v", name, o.err).suggest(evictCommand(pod))
	case workload == nil || string(o.meta.UID) != pod.Controller.UID || o.meta.DeletionTimestamp != nil:
		return refuse("%s is being deleted or could not be listed, so the pod might not be recreated", name)
	case len(siblings) > o.replicas:
		return refuse("%s is scaling down to %s, and would not replace it", name, text.Count(o.replicas, "replica"))
	case workload.CreateFailure.IsTrue():
		return refuse("%s cannot create pods: %s", name, text.Shorten(workload.CreateFailure.Message, 140))
	case o.statefulSet != nil:
		return vetOrdinal(o.statefulSet, pod, siblings)
	}
	return nil
}

func refuseBarePod() *refusal { return refuse("it has no controller, so nothing would recreate it") }

func vetOrdinal(set *appsv1.StatefulSet, pod *snapshot.Pod, siblings []*snapshot.Pod) error {
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType && pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision {
		return refuse("StatefulSet %s uses the OnDelete strategy, "+
			"so the pod would be recreated with a different revision", set.Name).suggest(evictCommand(pod))
	}
	for _, other := range siblings {
		if set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement && ordinal(other) < ordinal(pod) && !other.IsReady() {
			return refuse("its StatefulSet would not recreate it until %s is Ready", other.Name)
		}
	}
	return nil
}

func ordinal(pod *snapshot.Pod) int {
	n, _ := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:]) // Its controller names it so.
	return n
}

func evictCommand(pod *snapshot.Pod) string {
	return text.Command("podberth evict -n %s %s", pod.Namespace, pod.Name)
}
