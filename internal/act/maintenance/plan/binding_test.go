package plan

import (
	"strings"
	"testing"
	"time"

	"github.com/podberth/podberth/internal/snapshot"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/state"
)

func TestIsCordonSettled(t *testing.T) {
	for cordoned, want := range map[time.Time]bool{
		{}: false, noon: false, noon.Add(-cordonSettling / 2): false, noon.Add(-cordonSettling): true,
	} {
		if IsCordonSettled(cordoned, noon) != want {
			t.Errorf("cordoned at %s: want %t", cordoned, want)
		}
	}
}

func TestSettlingAloneTimesNoDrainOut(t *testing.T) {
	hold := &state.Hold{Turn: noon, Changed: noon}
	hold.Plan.Drain.Timeout = &metav1.Duration{Duration: time.Second}
	for _, c := range []struct {
		waitsFor string
		after    time.Duration
		want     api.Phase
	}{
		{"", 2 * time.Second, ""},
		{"a nominated pod", 2 * time.Second, api.PhaseStopped},
		{"", 4 * time.Second, api.PhaseStopped},
	} {
		outcome := Outcome{Message: c.waitsFor}
		if outcome.Judge(FinishNode, hold, noon.Add(c.after)); outcome.End != c.want {
			t.Errorf("%+v: got %+v", c, outcome)
		}
	}
}

func TestAwaitedBindings(t *testing.T) {
	for name, c := range map[string]struct {
		pod         func(*corev1.Pod)
		options     api.DrainOptions
		cordonedFor time.Duration
		want        bool
	}{
		"an ordinary pod":    {want: true},
		"slow volumes":       {cordonedFor: 5 * time.Minute, want: true},
		"a stale nomination": {cordonedFor: nominationLimit},
		"not selected":       {options: api.DrainOptions{PodSelector: "app=db"}},
		"it needs --force":   {pod: func(p *corev1.Pod) { p.OwnerReferences = nil }, want: true},
		"it is deleted":      {pod: func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: noon} }},
		"it has failed":      {pod: func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }},
		"it tolerates the cordon": {pod: func(p *corev1.Pod) {
			p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}},
		"a DaemonSet's": {
			pod:     func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "DaemonSet" },
			options: api.DrainOptions{IgnoreDaemonSets: true},
		},
	} {
		pod := new(scene).addPod("web-0", "")
		if pod.Status = (corev1.PodStatus{Phase: corev1.PodPending}); c.pod != nil {
			c.pod(pod)
		}
		hold := state.Hold{Plan: api.Plan{Drain: c.options}}
		got, err := AwaitedBindings([]*Pod{PodOf(pod)}, hold, noon.Add(-c.cordonedFor), noon)
		if err != nil || (got != "") != c.want || c.want && !strings.HasSuffix(got, "shop/web-0") {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAnOldCordonCountsFromItsTaint(t *testing.T) {
	earlier := noon.Add(-time.Hour)
	for tainted, want := range map[time.Time]time.Time{{}: noon, earlier: earlier, noon.Add(time.Minute): noon} {
		node := &snapshot.Node{Taints: []corev1.Taint{
			{Key: corev1.TaintNodeUnschedulable, TimeAdded: &metav1.Time{Time: tainted}},
		}}
		if got := CordonedSince(node, noon); !got.Equal(want) {
			t.Errorf("tainted at %s: got %s, want %s", tainted, got, want)
		}
	}
}
