package extract

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/snapshot"
)

// keptAnnotations are the prefixes of the annotations that some analysis reads, beside those of the CNIs.
var keptAnnotations = []string{
	"podberth.dev/",
	corev1.MirrorPodAnnotationKey,
	"karpenter.sh/do-not-",
	"cluster-autoscaler.kubernetes.io/safe-to-evict",
	"cluster-autoscaler.kubernetes.io/scale-down-disabled",
	"descheduler.alpha.kubernetes.io/prefer-no-eviction",
	"weave.works/kured-",
	"machineconfiguration.openshift.io/desiredDrain",
	"machineconfiguration.openshift.io/lastAppliedDrain",
	"cluster.x-k8s.io/machine",
}

// KeepsAnnotation reports whether some analysis reads an annotation.
func KeepsAnnotation(key string) bool {
	begins := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	return slices.ContainsFunc(keptAnnotations, begins) || slices.ContainsFunc(all.Plugins, func(p *cni.Plugin) bool {
		return slices.ContainsFunc(p.Annotations, begins) || slices.Contains(p.NetworkAnnotations, key) ||
			p.KeepsAnnotation != nil && p.KeepsAnnotation(key)
	})
}

func meta(kind snapshot.Kind, object metav1.Object) snapshot.Meta {
	ref := func(kind snapshot.Kind, name string, uid types.UID) snapshot.Ref {
		return snapshot.Ref{Kind: kind, Key: snapshot.Key{Namespace: object.GetNamespace(), Name: name},
			UID: string(uid)}
	}
	m := snapshot.Meta{
		Ref:             ref(kind, object.GetName(), object.GetUID()),
		ResourceVersion: object.GetResourceVersion(),
		Created:         object.GetCreationTimestamp().UTC(),
	}
	if deleted := object.GetDeletionTimestamp(); deleted != nil {
		m.Deleted = deleted.UTC()
	}
	for key, value := range object.GetAnnotations() {
		if KeepsAnnotation(key) {
			if m.Annotations == nil {
				m.Annotations = snapshot.Labels{}
			}
			m.Annotations[key] = value
		}
	}
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		m.Controller = ref(snapshot.Kind(owner.Kind), owner.Name, owner.UID)
	}
	return m
}

// labelled is meta for the kinds that selectors are matched against.
func labelled(kind snapshot.Kind, object *metav1.ObjectMeta) snapshot.Meta {
	m := meta(kind, object)
	m.Labels = object.Labels
	return m
}

func resourceAmounts(list corev1.ResourceList) snapshot.Resources {
	if len(list) == 0 {
		return nil
	}
	amounts := make(snapshot.Resources, len(list))
	for name, quantity := range list {
		if name == corev1.ResourceCPU {
			amounts[name] = quantity.MilliValue()
		} else {
			amounts[name] = quantity.Value()
		}
	}
	return amounts
}
