package fix

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/act/verify/verifyresult"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/test/lab"
)

// runTestPod plays the kubelet of a peer, on which the probes of some containers never succeed.
func (s *scene) runTestPod(node *corev1.Node, failing ...string) {
	s.t.Helper()
	pod := s.awaitTestPod(node)
	s.UpdateStatus(s.t, pod, func() {
		pod.Status.Phase, pod.Status.PodIP, pod.Status.ContainerStatuses = corev1.PodRunning, "10.1.0.9", nil
		for _, container := range pod.Spec.Containers {
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
				Name: container.Name, Ready: !slices.Contains(failing, container.Name), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
			})
		}
	})
}

func checkOf(v verifyresult.Result, topic cni.Topic) string {
	for _, check := range v.Checks {
		if check.Topic == topic {
			return string(check.Result) + ": " + check.Detail
		}
	}
	return ""
}

func TestConnectivityBlamesOnlyWhatItTested(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		// failing are the containers on the peer, and nil where its pod never starts.
		failing               []string
		exitCode              int
		connectivity, service string
	}{
		"a broken pair":        {[]string{"direct", "service", "new-endpoint"}, 1, "failed: a pod on PEER did not reach one on NODE", "unknown: not tested: on PEER"},
		"no rules":             {[]string{"service", "new-endpoint"}, 1, "passed", "failed: PEER has stale Service rules"},
		"rules that stay":      {[]string{"new-endpoint"}, 1, "passed", "failed: PEER has stale Service rules: its pod reaches NODE directly, but not through a Service whose"},
		"a peer without a pod": {nil, 3, "unknown: not tested: from PEER to NODE", "unknown: not tested: on PEER"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.reapPods()
			node, peer := s.node("a"), s.node("b", lab.ManualNode)
			s.node("c")
			running := s.verify("--node", node.Name, "--connectivity", "--timeout=8s", "-o", "json").Start(t)
			if test.failing != nil {
				s.runTestPod(peer, test.failing...)
			}
			result := running.Wait(t)
			v, names := parseVerification(t, result), strings.NewReplacer("NODE", node.Name, "PEER", peer.Name)
			if result.ExitCode != test.exitCode || v.Passed || !s.isClean() ||
				!strings.HasPrefix(checkOf(v, "connectivity"), names.Replace(test.connectivity)) || !strings.HasPrefix(checkOf(v, "Service rules"), names.Replace(test.service)) {
				t.Errorf("clean: %t, after %s", s.isClean(), result)
			}
		})
	}
}

func TestServiceThatWasNotTestedIsNoPass(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	node := s.node("a")
	s.node("b")
	for _, test := range []struct {
		match    lab.Match
		fault    lab.Fault
		exitCode int
		want     string
	}{
		{request(http.MethodPost, "/services"), lab.Refuse(http.StatusForbidden), 3, "could not be created"},
		{request(http.MethodPost, "/services"), lab.Cut, 3, "could not be created"},
		{func(r lab.Request) bool { return r.Method == http.MethodPatch }, lab.Refuse(http.StatusForbidden), 3, "could not be replaced"},
		{func(r lab.Request) bool { return r.Method == http.MethodPatch }, swallow, 1, "do not list its endpoint"},
	} {
		s.proxy.Inject(test.match, 1, test.fault)
		v := parseVerification(t, s.verify("--node", node.Name, "--connectivity", "--timeout=8s", "-o", "json").Expect(t, test.exitCode))
		if v.Passed || !strings.HasPrefix(checkOf(v, "connectivity"), "passed") || !strings.Contains(checkOf(v, "Service rules"), test.want) || !s.isClean() {
			t.Errorf("want %q, got %+v, clean: %t", test.want, v.Checks, s.isClean())
		}
	}
}

func TestConnectivityLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.reapPods()
	node, peer := s.node("a"), s.node("b", lab.ManualNode)

	running := s.verify("--node", node.Name, "--connectivity").Start(t)
	s.awaitTestPod(peer)
	running.Interrupt(t)
	if result := running.Wait(t); result.ExitCode != 1 || !s.isClean() {
		t.Fatalf("after Ctrl-C, clean: %t, %s", s.isClean(), result)
	}

	running = s.verify("--node", node.Name, "--connectivity", "--timeout=3s").Start(t)
	s.awaitTestPod(peer)
	if running.Kill(); len(s.testServices()) != 1 {
		t.Fatal("there was no Service to expire")
	}
	lab.Until(t, "what kill -9 left to expire", s.isClean)
}
