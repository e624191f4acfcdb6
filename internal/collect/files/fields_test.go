package files

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// When this fails, package extract has begun to read a field that skipUnused skips.
func TestDroppingUnusedFieldsChangesNoFact(t *testing.T) {
	filler := randfill.NewWithSeed(1).NilChance(0.2).NumElements(1, 2).Funcs(
		func(q *resource.Quantity, c randfill.Continue) { q.Set(c.Int63n(1000)) },
		func(v *intstr.IntOrString, c randfill.Continue) { *v = intstr.FromInt32(c.Int31()) },
		func(v *corev1.EnvVar, c randfill.Continue) { *v = corev1.EnvVar{Name: "MAX_ENI", Value: c.String(5)} },
		func(f *metav1.FieldsV1, _ randfill.Continue) {
			check(f.UnmarshalJSON([]byte(`{"f:unschedulable":{}}`)))
		},
	)
	for _, kind := range extract.Resources() {
		for i, name := range []string{"web", "web", "web", "web", "aws-node", "cilium-operator"} {
			filled := kind.New()
			filler.Fill(filled)
			filled.SetName(name)
			if pod, isPod := filled.(*corev1.Pod); isPod && i%2 == 0 {
				pod.DeletionTimestamp, pod.Status.Phase = nil, corev1.PodRunning
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			}
			if !kind.Namespaced {
				filled.SetNamespace("")
			}
			var fields object
			decoder := json.NewDecoder(bytes.NewReader(must(json.Marshal(filled))))
			decoder.UseNumber()
			check(decoder.Decode(&fields))
			fields["apiVersion"] = kind.GroupVersion().String()
			fields["kind"], _, _ = strings.Cut(cmp.Or(kind.Written, string(kind.Kind)), ".")

			whole, want := kind.New(), &snapshot.Snapshot{}
			check(json.Unmarshal([]byte(toJSON(fields)), whole))
			want.Add(kind.Fact(whole))
			want.Seal()
			expectSame(t, want, readText(t, toJSON(fields)).Snapshot)
			expectSame(t, want, readText(t, toYAML(fields)).Snapshot)
		}
	}
}

func TestReplicasShareTheirLabels(t *testing.T) {
	pods := readText(t, sampleJSON).PodsIn("team-000")
	pods[0].Labels["probe"] = "set"
	if pods[1].Labels["probe"] != "set" || pods[len(pods)-1].Labels["probe"] != "" || &pods[0].Placement.Tolerations[0] != &pods[1].Placement.Tolerations[0] {
		t.Errorf("got %v, %v and %v", pods[0].Labels, pods[1].Labels, pods[len(pods)-1].Labels)
	}
}
