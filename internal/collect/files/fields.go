package files

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

// skipUnused skips the bulky fields that package extract reads only of the few objects that needsAllFields names.
// Skipping them only saves time: a test holds that each fact is the same with them.
var skipUnused = json.JoinOptions(lenient, json.WithUnmarshalers(json.JoinUnmarshalers(
	skip[[]metav1.ManagedFieldsEntry](), skip[[]corev1.ContainerImage](),
	skip[[]corev1.EnvVar](), skip[[]corev1.ContainerPort](), skip[*corev1.Probe](), skip[*corev1.Lifecycle](),
	skip[[]corev1.VolumeMount](), skip[[]corev1.ContainerStatus](), skip[*corev1.ProjectedVolumeSource](),
	skip[*corev1.SecurityContext](), skip[*corev1.PodSecurityContext](),
	skip[[]corev1.WeightedPodAffinityTerm](), skip[[]corev1.TopologySpreadConstraint](),
	// A pod has many timestamps, and metav1.Time would start a second JSON decoder for each.
	json.UnmarshalFunc(func(encoded []byte, into *metav1.Time) error { return into.Time.UnmarshalJSON(encoded) }),
)))

func skip[T any]() *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(in *jsontext.Decoder, _ *T) error {
		_, err := in.ReadValue()
		return err
	})
}

// needsAllFields reports a fact for which package extract does read some of the skipped fields.
func needsAllFields(fact snapshot.Fact) bool {
	switch f := fact.(type) {
	case *snapshot.Pod:
		return f.Component != nil || f.Phase != corev1.PodRunning || !f.IsReady()
	case *snapshot.Workload:
		return f.Component != nil || f.Template != nil
	case *snapshot.Node:
		return f.Unschedulable
	}
	return false
}
