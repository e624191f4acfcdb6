package nodes

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/test/lab"
	"github.com/podberth/podberth/test/nodelab"
)

// Without a controller, only the kubelet's Events tell how a shutdown ended.
func TestEndOfAShutdownFromEvents(t *testing.T) {
	t.Parallel()
	testEndsOfAShutdown(t, false)
}

// The controller works on every node, so this test runs alone.
func TestEndOfAShutdownFromTheControllersRecord(t *testing.T) {
	c := nodelab.Shared(t)
	c.Podberth("install").Expect(t, 0)
	controller := c.Podberth("controller", "--shutdown-guard=report", "--log-format=text").Start(t)
	t.Cleanup(func() {
		controller.Interrupt(t)
		if result := controller.Wait(t); t.Failed() {
			t.Log("the controller: ", result)
		}
	})
	testEndsOfAShutdown(t, true)
}

func testEndsOfAShutdown(t *testing.T, hasController bool) {
	begin := func(t *testing.T) *scene {
		s := newScene(t, nodelab.NodeOptions{GracefulShutdown: true})
		s.run("web", 1)
		s.node.AnnounceShutdown(t)
		lab.Until(t, "the kubelet to announce its shutdown", func() bool {
			return slices.ContainsFunc(s.node.Object(t).Status.Conditions, func(c corev1.NodeCondition) bool {
				return strings.Contains(c.Message, "node is shutting down")
			})
		})
		s.awaitNodeEvent("Shutdown", "shutdown event")
		if cause := s.awaitCause(finding.NodeNotReady); cause.Variant != "shutting-down" {
			t.Fatalf("want a node that is shutting down, got %+v", cause)
		}
		s.awaitShutdownRecord(hasController)
		return s
	}

	t.Run("the kubelet restarts", func(t *testing.T) {
		s := begin(t)
		s.node.Run(t, "systemctl restart kubelet")
		s.node.AwaitReady(t)
		s.ReadyPods(t, s.ns, "web", 1)
		cause := s.awaitCause(finding.ShutdownInterrupted)
		if want := map[bool]finding.Confidence{true: finding.Confirmed, false: finding.Likely}[hasController]; cause.Confidence != want {
			t.Errorf("the finding is %s, want %s", cause.Confidence, want)
		}
		s.step(cause, "podberth release").Expect(t, 0)
		s.wantHealthy()
		s.awaitShutdownRecord(false)
		s.run("later", 1)
		s.wantHealthy()
	})
	t.Run("it is cancelled", func(t *testing.T) {
		s := begin(t)
		s.node.CancelShutdown(t)
		s.awaitNodeEvent("Shutdown", "cancellation")
		s.node.AwaitReady(t)
		s.wantHealthy()
		s.awaitShutdownRecord(false)

		// A later restart of the kubelet is an ordinary one.
		s.node.Run(t, "systemctl restart kubelet")
		s.run("later", 1)
		s.node.AwaitReady(t)
		s.wantHealthy()
	})
	t.Run("the node reboots", func(t *testing.T) {
		s := begin(t)
		s.node.Halt(t)
		s.node.Boot(t)
		s.awaitNodeEvent("Rebooted", "has been rebooted")
		s.node.AwaitReady(t)
		s.wantHealthy()
		s.awaitShutdownRecord(false)
		s.run("later", 1)
		s.wantHealthy()
	})
}

func (s *scene) awaitNodeEvent(reason, phrase string) {
	s.t.Helper()
	lab.Until(s.t, "an Event that says "+phrase, func() bool {
		events, err := s.Client.CoreV1().Events("").List(s.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + s.node.Name + ",reason=" + reason})
		return err == nil && slices.ContainsFunc(events.Items, func(event corev1.Event) bool { return strings.Contains(event.Message, phrase) })
	})
}

func (s *scene) awaitShutdownRecord(present bool) {
	s.t.Helper()
	lab.Until(s.t, "the shutdown record to come or go", func() bool {
		return present == (s.node.Object(s.t).Annotations[disruption.ShutdownAnnotation] != "")
	})
}
