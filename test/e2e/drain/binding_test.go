package drain_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

// The test plays a scheduler that chose the node for two pods before the cordon, and announced only the first.
func TestPodsThatAreBoundAfterTheCordon(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, hasController bool) {
		s := newSite(t, l)
		byHand := func(template *corev1.PodTemplateSpec) { template.Spec.SchedulerName = "test" }
		nominated, silent := lab.Pod(s.ns, "nominated", byHand), lab.Pod(s.ns, "silent", byHand)
		silent.Finalizers = []string{"example.com/keep"}
		l.Create(t, nominated, silent)
		l.UpdateStatus(t, nominated, func() { nominated.Status.NominatedNodeName = s.node })
		bind := func(pod string) {
			must(t, l.Client.CoreV1().Pods(s.ns).Bind(t.Context(), &corev1.Binding{
				ObjectMeta: metav1.ObjectMeta{Name: pod}, Target: corev1.ObjectReference{Kind: "Node", Name: s.node},
			}, metav1.CreateOptions{}))
		}

		running := s.drain("--force").Start(t)
		if s.awaitOutput(running, s.ns+"/nominated"); s.says(s.node, "Drained") {
			t.Error("the node is Drained while a pod is nominated to it")
		}
		bind("nominated")
		wantExit(t, running, 0)
		s.wantDrained(s.node)

		if bind("silent"); !hasController {
			running = s.drain("--force").Start(t)
		}
		lab.Until(t, "the late pod's eviction", func() bool { return !s.lives(silent) })
		if s.says(s.node, "Drained") || !s.says(s.node, "DrainInProgress") {
			t.Error("the node is not Draining again")
		}
		l.Update(t, silent, func() { silent.Finalizers = nil })
		wantExit(t, running, 0)
		s.awaitCondition(s.node, "Drained")
		s.wantDrained(s.node)
		l.Podberth("release", s.node).Expect(t, 0)
	})
}
