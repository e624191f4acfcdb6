package diagnose_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/snapshot"
)

// D2.
func TestNodeThatHasJustTurnedNotReadyIsUnsettled(t *testing.T) {
	for _, message := range []string{
		"container runtime status check may not have completed yet",
		"container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady " +
			"message:Network plugin returns error: cni plugin not initialized",
	} {
		i := load(t, healthy)
		node := i.node("birch")
		setCondition(&node.Conditions, snapshot.Condition{
			Type: "Ready", Status: corev1.ConditionFalse, Reason: "KubeletNotReady", Message: message,
			Since: i.ago(10 * time.Second),
		})
		d := i.diagnose()
		if len(d.Findings) > 0 || len(d.Undecided) != 1 || !d.Undecided[0].IsEarly || !d.IsInconclusive() {
			t.Errorf("%s: got %+v and %+v", message, d.Findings, d.Undecided)
		}

		node.Created = i.ago(20 * time.Second)
		i.Pods = slices.DeleteFunc(i.Pods, func(pod *snapshot.Pod) bool { return pod.Node == node.Name })
		if d := i.diagnose(); len(d.Undecided) > 0 || len(d.Notes) == 0 {
			t.Errorf("%s: a node that joins should be a note, but got %+v and %q", message, d.Undecided, d.Notes)
		}
	}
}

// D2.
func TestFailedCheckIsNoAllClear(t *testing.T) {
	i := load(t, "lookalike-insufficient-cpu")
	waiting := i.Pods[slices.IndexFunc(i.Pods, func(pod *snapshot.Pod) bool { return pod.Node == "" })]
	d := i.run(diagnose.Options{Target: waiting.Ref})
	if len(d.Findings) > 0 || !d.HasFailedCheck() || !d.IsInconclusive() {
		t.Errorf("got %+v with checks %+v", d.Findings, d.Checks)
	}
}
