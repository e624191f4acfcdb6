package drain_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podberth/podberth/internal/disruption"
	"github.com/podberth/podberth/test/lab"
)

const shuttingDown = "GracefulNodeShutdownInProgress"

// kubeletSays writes a node's status as its kubelet would.
func (s *site) kubeletSays(name, bootID string, isReady bool) {
	node := s.getNode(name)
	s.UpdateStatus(s.t, node, func() {
		ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()}
		if !isReady {
			ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "KubeletNotReady", "node is shutting down"
		}
		for i := range node.Status.Conditions {
			if node.Status.Conditions[i].Type == corev1.NodeReady {
				node.Status.Conditions[i] = ready
			}
		}
		node.Status.NodeInfo.BootID = bootID
	})
}

func (s *site) beginShutdown(name string) {
	s.kubeletSays(name, "boot-1", false)
	s.awaitCondition(name, shuttingDown)
	wantText(s.t, s.getNode(name).Annotations[disruption.ShutdownAnnotation], "boot-1", string(s.getNode(name).UID))
}

func TestEachEndOfAShutdownHasItsOwnOutcome(t *testing.T) {
	l := installedLab(t)
	first := startController(t, l, l.Identity)
	s := newSite(t, l)
	pod := s.deploy("web", 1)[0]
	forgot, rebooted, cancelled := s.node, s.addNode("rebooted"), s.addNode("cancelled")
	for _, node := range []string{forgot, rebooted, cancelled} {
		s.beginShutdown(node)
	}
	wantText(t, l.Podberth("status", forgot).Expect(t, 0).Stdout, "ShuttingDown kubelet")
	first.Kill()

	s.kubeletSays(forgot, "boot-1", true)
	s.kubeletSays(rebooted, "boot-2", true)
	s.kubeletSays(cancelled, "boot-1", true)
	l.Create(t, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: "default", Name: cancelled + ".1"},
		InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: cancelled, UID: types.UID(cancelled)},
		Reason:         "Shutdown", Message: "Shutdown manager detected shutdown cancellation", Type: corev1.EventTypeNormal, LastTimestamp: metav1.Now(),
	})
	startController(t, l, l.Identity)

	s.awaitEvent(rebooted, "ShutdownCompleted")
	s.awaitRestored(rebooted)
	s.awaitEvent(cancelled, "ShutdownCancelled")
	s.awaitRestored(cancelled)
	s.awaitEvent(forgot, "ShutdownInterrupted")
	lab.Until(t, "the condition to say so", func() bool { return conditionOf(s.getNode(forgot), shuttingDown).Reason == "ShutdownInterrupted" })
	if s.getNode(forgot).Spec.Unschedulable || !s.lives(&pod) {
		t.Error("by default amnesia is only reported")
	}
	wantText(t, l.Podberth("diagnose", "node/"+forgot).Expect(t, 1).Stdout, "shutdown-interrupted")
	l.Podberth("release", forgot).Expect(t, 0)
	s.wantRestored(forgot)
}

func TestResumingIsCappedAndBounded(t *testing.T) {
	l := installedLab(t)
	controller := startController(t, l, l.Identity, "--shutdown-guard=resume", "--shutdown-guard-max-nodes=1")
	s := newSite(t, l)
	web, bare := s.deploy("web", 1)[0], s.barePod("bare")
	second := s.addNode("b")
	forget := func(node string) {
		s.beginShutdown(node)
		s.kubeletSays(node, "boot-1", true)
		s.awaitEvent(node, "ShutdownInterrupted")
	}

	forget(s.node)
	s.awaitCondition(s.node, "Drained")
	if s.lives(&web) || !s.lives(bare) {
		t.Error("a resumed drain evicts the pods that have a controller, and no others")
	}
	forget(second)
	if s.getNode(second).Spec.Unschedulable {
		t.Error("the guard took more nodes than its cap")
	}
	s.kubeletSays(s.node, "boot-2", true)
	s.awaitRestored(s.node)
	s.awaitCondition(second, "MaintenanceInProgress")
	for _, taint := range s.getNode(second).Spec.Taints {
		if strings.Contains(taint.Key, "out-of-service") {
			t.Error("the guard set the out-of-service taint")
		}
	}

	controller.Kill()
	startController(t, l, l.Identity, "--shutdown-guard=resume", "--shutdown-guard-hold=1s")
	s.awaitEvent(second, "ShutdownGuardExpired")
	lab.Until(t, "the hold to end", func() bool { return !s.getNode(second).Spec.Unschedulable })
	if !s.says(second, shuttingDown) {
		t.Error("the report ended with the hold")
	}
}
