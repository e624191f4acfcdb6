package drain_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podberth/podberth/internal/analysis/disruption"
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
	t.Parallel()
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
	t.Parallel()
	l := installedLab(t)
	controller := startController(t, l, l.Identity, "--shutdown-guard=resume", "--shutdown-guard-max-nodes=1")
	s := newSite(t, l)
	web, bare := s.deploy("web", 1)[0], s.barePod("bare")
	second := s.addNode("b")

	s.forget(s.node)
	s.awaitCondition(s.node, "Drained")
	if s.lives(&web) || !s.lives(bare) {
		t.Error("a resumed drain evicts the pods that have a controller, and no others")
	}
	s.forget(second)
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

const (
	shutdownDetected = "Shutdown manager detected shutdown event"
	kubeletStarting  = "Starting kubelet."
)

// report records an Event about a node that looks like its kubelet's.
func (s *site) report(as lab.Identity, namespace, node, message string, at time.Time) {
	s.t.Helper()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: node + "."},
		InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: node, UID: types.UID(node)},
		Source:         corev1.EventSource{Component: "kubelet", Host: node},
		Reason:         "Shutdown", Message: message, Type: corev1.EventTypeNormal, FirstTimestamp: metav1.NewTime(at), LastTimestamp: metav1.NewTime(at),
	}
	if message == kubeletStarting {
		event.Reason = "Starting"
	}
	if namespace != metav1.NamespaceDefault {
		event.InvolvedObject.Namespace = namespace
	}
	_, err := as.Client.CoreV1().Events(namespace).Create(s.t.Context(), event, metav1.CreateOptions{})
	must(s.t, err)
}

// reportAmnesia records a shutdown and a kubelet's start, some seconds after the node was created.
func (s *site) reportAmnesia(as lab.Identity, namespace, node string, seconds int) {
	s.t.Helper()
	began := s.getNode(node).CreationTimestamp.Add(time.Duration(seconds) * time.Second)
	s.report(as, namespace, node, shutdownDetected, began)
	s.report(as, namespace, node, kubeletStarting, began.Add(time.Second))
}

func (s *site) wantAmnesiaReported(node string, want bool) {
	s.t.Helper()
	diagnosis, status := s.Podberth("diagnose", "node/"+node).Run(s.t), s.Podberth("status", node).Expect(s.t, 0)
	if strings.Contains(diagnosis.Stdout, "shutdown-interrupted") != want || strings.Contains(status.Stdout, "ShutdownInterrupted") != want {
		s.t.Errorf("want an interrupted shutdown reported: %v\ndiagnose: %s\nstatus: %s", want, diagnosis, status)
	}
}

// forget has a kubelet restart in the middle of a shutdown, and waits for the guard to notice.
func (s *site) forget(node string) {
	s.beginShutdown(node)
	s.kubeletSays(node, "boot-1", true)
	lab.Until(s.t, "the amnesia to be noticed", func() bool { return conditionOf(s.getNode(node), shuttingDown).Reason == "ShutdownInterrupted" })
}

func TestEventsAloneStartNothing(t *testing.T) {
	t.Parallel()
	l := installedLab(t)
	startController(t, l, l.Identity, "--shutdown-guard=resume")
	s := newSite(t, l)
	pod := s.deploy("web", 1)[0]
	accused, forgetful := s.addNode("accused"), s.addNode("forgetful")
	tenant := l.User(t, lab.UniqueName("tenant"), s.ns)
	l.Grant(t, tenant, s.ns, lab.Allow([]string{"create"}, "", "events"))

	s.reportAmnesia(tenant, s.ns, s.node, 5)
	s.reportAmnesia(l.Kubelet(t, forgetful), metav1.NamespaceDefault, accused, 5)
	s.report(tenant, s.ns, forgetful, "Shutdown manager detected shutdown cancellation", time.Now().Add(time.Hour))
	s.wantAmnesiaReported(s.node, false)

	// The guard has seen all those Events by the time that it has dealt with a real shutdown.
	s.forget(forgetful)
	s.awaitCondition(forgetful, "Drained")
	s.wantRestored(s.node)
	s.wantRestored(accused)
	if !s.lives(&pod) {
		t.Error("a tenant's Event evicted a pod")
	}
}

func TestReleaseDismissesAShutdownForGood(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, hasController bool) {
		s := newSite(t, l)
		kubelet := l.Kubelet(t, s.node)
		releasers := []lab.Command{l.Podberth("release", s.node), l.Podberth("release", "-l", "pool="+s.ns)}
		for i, release := range releasers {
			s.reportAmnesia(kubelet, metav1.NamespaceDefault, s.node, 2*i)
			if hasController {
				s.forget(s.node)
			}
			s.wantAmnesiaReported(s.node, true)
			wantText(t, release.Expect(t, 0).Stdout, "released from its interrupted shutdown")
			s.wantAmnesiaReported(s.node, false)
		}

		l.Kubectl("delete", "events", "-n", metav1.NamespaceDefault, "--field-selector=involvedObject.name="+s.node).Expect(t, 0)
		if !hasController {
			wantText(t, releasers[0].Expect(t, 0).Stdout, "nothing to release")
		}
		s.awaitRestored(s.node)
	})
}
