package fix

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/podberth/podberth/internal/act/verify"
	"github.com/podberth/podberth/internal/act/verify/verifyresult"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/test/lab"
)

func parseVerification(t *testing.T, result lab.Result) verifyresult.Result {
	t.Helper()
	var v verifyresult.Result
	if err := json.Unmarshal([]byte(result.Stdout), &v); err != nil {
		t.Fatalf("%v in %s", err, result)
	}
	return v
}

func (s *scene) verify(args ...string) lab.Command {
	return s.proxy.Podberth(append([]string{"verify", "-n", s.ns}, args...)...)
}

func failedChecks(v verifyresult.Result) string {
	var failed []string
	for _, check := range v.Checks {
		if check.Result == cni.Failed {
			failed = append(failed, string(check.Topic))
		}
	}
	return strings.Join(failed, ", ")
}

func (s *scene) testPods() []corev1.Pod {
	s.t.Helper()
	list, err := s.Client.CoreV1().Pods(s.ns).List(s.t.Context(), metav1.ListOptions{LabelSelector: verify.Label})
	if err != nil {
		s.t.Fatal(err)
	}
	return list.Items
}

func (s *scene) isClean() bool {
	s.t.Helper()
	jobs, err := s.Client.BatchV1().Jobs(s.ns).List(s.t.Context(), metav1.ListOptions{})
	return err == nil && len(jobs.Items) == 0 && len(s.testPods()) == 0 && len(s.testServices()) == 0
}

func (s *scene) testServices() []corev1.Service {
	s.t.Helper()
	list, err := s.Client.CoreV1().Services(s.ns).List(s.t.Context(), metav1.ListOptions{LabelSelector: verify.Label})
	if err != nil {
		s.t.Fatal(err)
	}
	return list.Items
}

// awaitTestPod returns the test pod on a node.
func (s *scene) awaitTestPod(node *corev1.Node) *corev1.Pod {
	s.t.Helper()
	var found *corev1.Pod
	lab.Until(s.t, "a test pod on "+node.Name, func() bool {
		return slices.ContainsFunc(s.testPods(), func(pod corev1.Pod) bool { found = &pod; return pod.Spec.NodeName == node.Name })
	})
	return found
}

// reapPods plays the one part that a ManualNode's missing kubelet has in a clean-up.
func (s *scene) reapPods() {
	s.t.Helper()
	lab.Observe(s.t, s.Lab, &corev1.PodList{}, func(pod *corev1.Pod, event watch.EventType) {
		if event == watch.Modified && pod.DeletionTimestamp != nil {
			// It may be gone.
			_ = s.Client.CoreV1().Pods(s.ns).Delete(s.t.Context(), pod.Name, *metav1.NewDeleteOptions(0))
		}
	}, client.InNamespace(s.ns), client.HasLabels{verify.Label})
}

func TestVerifyPassesInARestrictedNamespace(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}
	s.Update(t, namespace, func() { namespace.Labels["pod-security.kubernetes.io/enforce"] = "restricted" })
	node := s.node("a", func(node *corev1.Node) { node.Spec.Unschedulable = true })
	expectText(t, s.verify("--node", node.Name, "--connectivity").Expect(t, 2), "a second Linux node")
	peer := s.node("b")
	var pods []corev1.Pod
	s.proxy.Inject(request(http.MethodDelete, ""), 1, before(func() { pods = s.testPods() }))

	v := parseVerification(t, s.verify("--node", node.Name, "--connectivity", "--image", "example.com/busybox:1", "-o", "json").Expect(t, 0))
	if !v.Passed || v.SecondsToAddress == nil || v.Allocation != verifyresult.NewAllocation ||
		v.PeerNode != peer.Name || len(v.Checks) != 7 || len(v.Paths) != 7 || len(pods) != 4 || !s.isClean() {
		t.Fatalf("got %+v with %d pods, clean: %t", v, len(pods), s.isClean())
	}
	client := pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == peer.Name })].Spec.Containers[1]
	if !strings.Contains(strings.Join(client.StartupProbe.Exec.Command, " "), "//"+v.Address+":") || client.Image != "example.com/busybox:1" {
		t.Errorf("the peer does not probe %s: %+v", v.Address, client)
	}
}

func TestVerifyPrefersTheFailingNodeAndDiagnosesIt(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.reapPods()
	zone := lab.NodeLabel(corev1.LabelTopologyZone, s.ns)
	s.node("a", zone)
	s.agents(agentName, 1)
	broken := s.node("z", zone, lab.ManualNode)
	s.crash(broken, "Error", "lost its lease")

	running := s.verify("--zone", s.ns, "--timeout=8s").Start(t)
	s.starve(s.awaitTestPod(broken), agentAbsent)
	result := running.Wait(t)
	expectText(t, result, broken.Name+" in "+s.ns+" failed", "because it has cni-agent-down", "no IP address after 8s",
		"✗ cni-agent-down")
	if result.ExitCode != 1 || !s.isClean() {
		t.Errorf("clean: %t, after %s", s.isClean(), result)
	}
	if strings.Contains(result.Stdout, "stuck pod") { // D13.
		t.Errorf("it advises moving its own test pod: %s", result)
	}
}

func TestVerifyChecksTheNode(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	node := s.node("a")
	s.setNetworkUnavailable(node, "NoRouteCreated", "RouteController failed to create a route")
	v := parseVerification(t, s.verify("--node", node.Name, "-o", "json").Expect(t, 1))
	if v.Address == "" || failedChecks(v) != "node conditions, taints" || v.Diagnosis.Findings[0].Code != "route-missing" {
		t.Errorf("got %+v", v)
	}

	s.agents(agentName, 1)
	rangeless := s.node("b", lab.Offers(corev1.ResourcePods, "1"), func(node *corev1.Node) { node.Spec.PodCIDR, node.Spec.PodCIDRs = "", nil })
	s.podsOn(rangeless, agentName, 1)
	writes := len(s.proxy.Requests(lab.Writes))
	v = parseVerification(t, s.verify("--node", rangeless.Name, "-o", "json").Expect(t, 1))
	if failedChecks(v) != "address, podCIDR" || v.SecondsToAddress != nil || len(s.proxy.Requests(lab.Writes)) > writes {
		t.Errorf("want no pod on a full node, and its podCIDR missed: %+v", v)
	}
}

func TestVerifyAsksForTheAddressResource(t *testing.T) {
	t.Parallel()
	const addresses = "tke.cloud.tencent.com/eni-ip"
	s := newScene(t)
	node := s.node("a", lab.Offers(addresses, "1"))
	s.Create(t, lab.Pod(s.ns, "web", s.here, lab.Requests(addresses, "1")))
	s.ReadyPods(t, s.ns, "web", 1)
	expectText(t, s.verify("--node", node.Name, "--timeout=8s").Expect(t, 1), "Insufficient "+addresses)
}

// The image that a user names may exit at once.
func TestVerifySeesAPodThatEndsAtOnce(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	node := s.node("a")
	ended := make(chan struct{})
	s.proxy.Inject(request(http.MethodGet, "/namespaces/"+s.ns+"/pods"), 1, before(func() {
		select {
		case <-ended:
		case <-t.Context().Done():
		}
	}))
	running := s.verify("--node", node.Name, "--timeout=20s").Start(t)
	pod := s.awaitTestPod(node)
	lab.Until(t, "an address", func() bool { return reread(s, pod).Status.PodIP != "" })
	s.UpdateStatus(t, pod, func() { pod.Status.Phase = corev1.PodSucceeded })
	lab.Until(t, "the Job to end", func() bool {
		jobs, err := s.Client.BatchV1().Jobs(s.ns).List(t.Context(), metav1.ListOptions{})
		if err == nil && len(jobs.Items) == 0 {
			t.Fatal("the Job was deleted before its pod was read")
		}
		return err == nil && jobs.Items[0].Status.CompletionTime != nil && time.Since(jobs.Items[0].Status.CompletionTime.Time) > 2*time.Second
	})
	close(ended)
	if result := running.Wait(t); result.ExitCode != 0 || !s.isClean() {
		t.Errorf("clean: %t, after %s", s.isClean(), result)
	}
}

func TestVerifyCleansUp(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.reapPods()
	node := s.node("a", lab.ManualNode)

	running := s.verify("--node", node.Name).Start(t)
	s.awaitTestPod(node)
	running.Interrupt(t)
	if result := running.Wait(t); result.ExitCode != 1 || !s.isClean() {
		t.Fatalf("after Ctrl-C, clean: %t, %s", s.isClean(), result)
	}

	s.proxy.Inject(request(http.MethodPost, "/jobs"), 1, lab.Cut)
	s.verify("--node", node.Name).Expect(t, 2)
	lab.Until(t, "a Job whose creation had no reply to go", s.isClean)

	running = s.verify("--node", node.Name, "--timeout=5s").Start(t)
	s.awaitTestPod(node)
	running.Kill()
	lab.Until(t, "what kill -9 left to expire", s.isClean)
}

func TestVerifySaysWhyItsPodIsNotAdmitted(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	node := s.node("a")
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "none"}, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: {}}}}
	s.Create(t, quota)
	expectText(t, s.verify("--node", node.Name).Expect(t, 2), "does not admit the test pod", "quota")
	if !s.isClean() {
		t.Error("the Job was left")
	}
}
