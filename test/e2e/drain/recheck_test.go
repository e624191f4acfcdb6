package drain_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

func (s *site) awaitReplacement(app string, earlier ...corev1.Pod) (replacement *corev1.Pod) {
	s.t.Helper()
	lab.Until(s.t, "a replacement on a node", func() bool {
		for _, pod := range s.Pods(s.t, s.ns, app) {
			if pod.Status.Phase == corev1.PodRunning && !slices.ContainsFunc(earlier, func(old corev1.Pod) bool { return old.UID == pod.UID }) {
				replacement = &pod
			}
		}
		return replacement != nil
	})
	return replacement
}

func (s *site) setMinReady(app string, seconds int32) {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: app}}
	s.Update(s.t, deployment, func() { deployment.Spec.MinReadySeconds = seconds })
	lab.Until(s.t, "the ReplicaSet to follow", func() bool {
		sets, err := s.Client.AppsV1().ReplicaSets(s.ns).List(s.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
		must(s.t, err)
		return sets.Items[0].Spec.MinReadySeconds == seconds
	})
}

// The reconciler's own reads are held up, so that only the engine stands between the stored request and the last replica.
func TestRestartedControllerDecidesAgain(t *testing.T) {
	t.Parallel()
	l := installedLab(t)
	s := newSite(t, l)
	near, far := s.spread("web", 1, 1)
	stop := s.serve("web")
	proxy := l.Proxy(t, l.Identity)
	refused := proxy.Inject(lab.Touching("eviction"), lab.Always, lab.Refuse(http.StatusServiceUnavailable))
	controller := startController(t, l, proxy.Identity)
	resource := s.apply("m", "{nodeNames: ["+s.node+"], drain: {surge: true}}")
	lab.Until(t, "a refused eviction", func() bool { return refused.Hits() > 0 && lab.IsReady(s.getPod(&near[0])) })
	controller.Kill()
	s.setReady(&far[0], false)
	proxy.Mend()
	proxy.Inject(lab.Touching("nodemaintenances"), lab.Always, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		time.Sleep(200 * time.Millisecond)
		upstream.ServeHTTP(w, r)
	})
	startController(t, l, proxy.Identity)
	lab.Until(t, "the node to be drained", func() bool { return s.isComplete(resource) })
	stop()
	s.remove(resource)
}

func TestPodThatBecomesTheLastReplicaDuringItsEviction(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	near, far := s.spread("web", 1, 1)
	s.setReady(&near[0], false)
	stop := s.serve("web")
	proxy := s.Proxy(t, s.Identity)
	proxy.Inject(lab.Touching("eviction"), 1, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		s.setReady(&near[0], true)
		s.setReady(&far[0], false)
		upstream.ServeHTTP(w, r)
	})
	proxy.Podberth("drain", s.node, "--surge").Expect(t, 0)
	stop()
}

// The second drain takes the node of the first one's starting replacement, and a slow webhook holds its eviction until that is Ready.
func TestSecondDrainOfTheReplacementsNode(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	old := s.deploy("web", 1, lab.ReadyAfter(20*time.Second))[0]
	second := s.addNode("b")
	stop := s.serve("web")
	proxy := s.Proxy(t, s.Identity)
	first := proxy.Podberth("drain", s.node, "--surge").Start(t)
	replacement := s.awaitReplacement("web", old)
	becomeReady := sync.OnceFunc(func() { s.setReady(replacement, true) })
	slowWebhook := func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		becomeReady()
		time.Sleep(4 * time.Second)
		upstream.ServeHTTP(w, r)
	}
	proxy.Inject(lab.Touching("eviction"), lab.Always, slowWebhook)
	other := proxy.Podberth("drain", second, "--surge").Start(t)
	lab.Until(t, "the second cordon", func() bool { return len(s.getNode(second).Spec.Taints) > 0 })
	s.addNode("spare")
	wantExit(t, first, 0)
	wantExit(t, other, 0)
	stop()
}

func TestSurgeDoesNotHandOverToAPodOnANodeThatIsGoing(t *testing.T) {
	t.Parallel()
	notReady := func(message string) func(*site, *corev1.Node) {
		return func(s *site, node *corev1.Node) {
			s.UpdateStatus(s.t, node, func() {
				node.Status.Conditions = []corev1.NodeCondition{{
					Type: corev1.NodeReady, Status: corev1.ConditionFalse, Message: message, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
				}}
			})
		}
	}
	for name, spoil := range map[string]func(*site, *corev1.Node){
		"cordoned":      func(s *site, node *corev1.Node) { s.cordon(node.Name) },
		"NotReady":      notReady("container runtime is down"),
		"shutting down": notReady("node is shutting down"),
		"tainted by Karpenter": func(s *site, node *corev1.Node) {
			s.Update(s.t, node, func() {
				node.Spec.Taints = []corev1.Taint{{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, bareLab(t))
			old := s.deploy("web", 1)[0]
			s.setMinReady("web", 15) // The node must be spoiled within that time.
			second := s.addNode("b")
			stop := s.serve("web")
			running := s.drain("--surge").Start(t)
			s.awaitReplacement("web", old)
			spoil(s, s.getNode(second))
			s.awaitOutput(running, "cannot be scheduled")
			s.wantServing(&old)
			spare := s.addNode("spare")
			wantExit(t, running, 0)
			stop()
			if left := s.ReadyPods(t, s.ns, "web", 1)[0]; left.Spec.NodeName != spare {
				t.Errorf("the replica is on %s", left.Spec.NodeName)
			}
		})
	}
}

// A rollout's new pod takes the replacement's place, and its node is drained too. Each of the two drains needs the other to go on.
func TestSurgeDoesNotCountARolloutsPodOnANodeThatIsGoing(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	old := s.deploy("web", 1)[0]
	stop := s.serve("web")
	first := s.drain("--surge").Start(t)
	s.awaitOutput(first, "cannot be scheduled")
	first.Kill()
	second := s.addNode("b")
	s.Kubectl("-n", s.ns, "set", "image", "deploy/web", "main=example.com/web:2").Expect(t, 0)
	s.Kubectl("-n", s.ns, "rollout", "status", "deploy/web").Expect(t, 0)
	s.cordon(second)

	first = s.drain("--surge", "--handover-delay=0").Start(t)
	s.awaitOutput(first, "on a node that stays in service")
	s.wantServing(&old)
	s.addNode("spare")
	s.Podberth("drain", second, "--surge", "--handover-delay=0").Expect(t, 0)
	wantExit(t, first, 0)
	stop()
}

// The server charges no budget for a Pending pod, so an outdated pin proves nothing about one that has become Ready.
func TestOutdatedPinIsNoLicenceToDelete(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	old := s.deploy("web", 1)[0]
	s.protect(lab.MinAvailable(s.ns, "web", 2))
	s.setReady(&old, false)
	s.UpdateStatus(t, &old, func() { old.Status.Phase = corev1.PodPending })
	s.cordon(s.node)
	s.addNode("spare")
	proxy := s.Proxy(t, s.Identity)
	proxy.Inject(lab.Touching("eviction"), 1, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		touched, answer := old.DeepCopy(), httptest.NewRecorder()
		s.Update(t, touched, func() { metav1.SetMetaDataAnnotation(&touched.ObjectMeta, "example.com/touched", "true") })
		upstream.ServeHTTP(answer, r)
		s.UpdateStatus(t, touched, func() { touched.Status.Phase = corev1.PodRunning })
		s.setReady(touched, true)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
	running := proxy.Podberth("evict", "-n", s.ns, old.Name, "--surge").Start(t)
	s.awaitOutput(running, "Blocked by PodDisruptionBudget web")
	s.wantServing(&old)
}

func TestGrantedEvictionIsCompletedAfterAnOutdatedPin(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	old := s.deploy("web", 1)[0]
	s.protect(lab.MinAvailable(s.ns, "web", 1))
	s.addNode("spare")
	proxy := s.Proxy(t, s.Identity)
	touches := proxy.Inject(lab.Touching("eviction"), 1, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		s.Update(t, &old, func() { metav1.SetMetaDataAnnotation(&old.ObjectMeta, "example.com/touched", "true") })
		upstream.ServeHTTP(w, r)
	})
	// The budget would refuse another eviction for two minutes.
	if proxy.Podberth("drain", s.node, "--surge", "--timeout=90s").Expect(t, 0); touches.Hits() != 1 {
		t.Error("the pod was not changed during its eviction")
	}
}
