package bigcluster

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestPodsAreAsManyAndAsLargeAsPromised(t *testing.T) {
	cluster := Cluster{Nodes: 20, Pods: 600, Stuck: 100}
	names, size, stuck := map[string]bool{}, 0, 0
	for object := range cluster.Objects() {
		if pod, ok := object.(*corev1.Pod); ok {
			names[pod.Name], size = true, size+pod.Size()
			if pod.Status.Phase == corev1.PodPending {
				stuck++
			}
		}
	}
	if mean := size / cluster.Pods; len(names) != cluster.Pods || stuck < cluster.Stuck || mean < 5500 || mean > 6600 {
		t.Errorf("got %d pods of %d bytes, %d of them stuck", len(names), mean, stuck)
	}
}

func TestYAMLAndJSONHoldTheSameObjects(t *testing.T) {
	var got [2]any
	for i, form := range []Form{{ManagedFields: true}, {ManagedFields: true, YAML: true}} {
		var out bytes.Buffer
		if err := (Cluster{Nodes: 4, Pods: 24}).Write(&out, form); err != nil {
			t.Fatal(err)
		}
		converted, err := yaml.YAMLToJSON(out.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal(converted, &got[i]); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(got[0], got[1]); diff != "" {
		t.Error(diff)
	}
}
