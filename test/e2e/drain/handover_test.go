package drain_test

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/test/lab"
)

func patchesPodStatus(r lab.Request) bool {
	return r.Method == http.MethodPatch && strings.Contains(r.Path, "/pods/") && strings.HasSuffix(r.Path, "/status")
}

// spread starts a Deployment with some pods on the site's node and the others on a new node, which stays open.
func (s *site) spread(app string, here, elsewhere int32, options ...lab.PodOption) (near, far []corev1.Pod) {
	near = s.deploy(app, here, options...)
	s.cordon(s.node)
	other := s.addNode(app)
	s.scale(app, here+elsewhere)
	s.ReadyPods(s.t, s.ns, app, int(here+elsewhere))
	return near, s.podsOn(other)
}

// cordon waits for the taint, since the scheduler may learn of the cordon itself later than of a new pod.
func (s *site) cordon(node string) {
	s.Kubectl("cordon", node).Expect(s.t, 0)
	lab.Until(s.t, "the cordon's taint", func() bool { return len(s.getNode(node).Spec.Taints) > 0 })
}

func (s *site) getPod(pod *corev1.Pod) *corev1.Pod {
	s.t.Helper()
	latest, err := s.Client.CoreV1().Pods(s.ns).Get(s.t.Context(), pod.Name, metav1.GetOptions{})
	must(s.t, err)
	return latest
}

// setReady writes a pod's readiness as its kubelet would.
func (s *site) setReady(pod *corev1.Pod, isReady bool) {
	status, reason := corev1.ConditionTrue, ""
	if !isReady {
		status, reason = corev1.ConditionFalse, "ContainersNotReady"
	}
	pod = pod.DeepCopy()
	s.UpdateStatus(s.t, pod, func() {
		pod.Status.ContainerStatuses[0].Ready = isReady
		pod.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.ContainersReady, Status: status, Reason: reason},
			{Type: corev1.PodReady, Status: status, Reason: reason, LastTransitionTime: metav1.Now()},
		}
	})
}

func (s *site) wantServing(pod *corev1.Pod) {
	s.t.Helper()
	latest := s.getPod(pod)
	if !s.lives(pod) || !lab.IsReady(latest) || record.HandoverOf(latest) != nil {
		s.t.Errorf("pod %s is not Ready and free of a handover: %+v %v", pod.Name, latest.Status.Conditions, latest.Annotations)
	}
}

func alwaysAllow(budget *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	budget.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	return budget
}

// requireHandovers fails the test if a pod that was ever Ready is removed without having been marked for the delay, or two of an
// app are marked at once. The times are the objects' own, so a slow watch changes nothing. stop returns the count of removals.
func (s *site) requireHandovers(delay time.Duration) (stop func() int) {
	wasReady, removed, marked := map[types.UID]bool{}, map[types.UID]bool{}, map[string]types.UID{}
	var mutex sync.Mutex
	stopWatch := lab.Observe(s.t, s.Lab, &corev1.PodList{}, func(pod *corev1.Pod, _ watch.EventType) {
		mutex.Lock()
		defer mutex.Unlock()
		ready, app := podutil.Condition(pod, corev1.PodReady), pod.Labels["app"]
		wasReady[pod.UID] = wasReady[pod.UID] || lab.IsReady(pod)
		isMarked := ready.Status == corev1.ConditionFalse && ready.Reason == snapshot.HandoverReason
		if marked[app] == pod.UID {
			delete(marked, app)
		}
		switch {
		case pod.DeletionTimestamp == nil && isMarked:
			if marked[app] != "" || record.HandoverOf(pod) == nil {
				s.t.Errorf("pod %s is marked beside another, or without a record", pod.Name)
			}
			marked[app] = pod.UID
		case pod.DeletionTimestamp != nil && wasReady[pod.UID] && !removed[pod.UID]:
			removed[pod.UID] = true
			began := pod.DeletionTimestamp.Add(-time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
			if !isMarked || began.Sub(ready.LastTransitionTime.Time) < delay {
				s.t.Errorf("pod %s was removed at %s with %+v", pod.Name, began, ready)
			}
		}
	}, client.InNamespace(s.ns))
	return func() int { stopWatch(); return len(removed) }
}

func TestHandoverTakesEachPodOutOfItsServiceFirst(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		s := newSite(t, l)
		s.deploy("single", 1)
		s.spread("web", 3, 2)
		s.protect(alwaysAllow(lab.MaxUnavailable(s.ns, "web", 3)))
		stopServing, stop := s.serve("single", "web"), s.requireHandovers(time.Second)
		s.drain("--surge", "--handover-delay=1s", "--grace-period=20").Expect(t, 0)
		s.wantDrained(s.node)
		stopServing()
		if removed := stop(); removed != 4 {
			t.Errorf("%d pods were removed", removed)
		}
		l.Podberth("release", s.node).Expect(t, 0)
	})
}

func TestHandoverOfEvictAndOfANodeMaintenanceTakesThreeSeconds(t *testing.T) {
	t.Parallel()
	l := controlledLab(t)
	s := newSite(t, l)
	single := s.deploy("single", 1)[0]
	s.spread("web", 1, 1)
	stopServing, stop := s.serve("single", "web"), s.requireHandovers(3*time.Second)
	service := lab.Service(s.ns, "web")
	s.Update(t, service, func() { service.Spec.Type = corev1.ServiceTypeLoadBalancer })
	wantText(t, l.Podberth("evict", "-n", s.ns, single.Name, "--surge").Expect(t, 0).Stdout, "out of Service single, 3s before its eviction")
	resource := s.apply("m", "{nodeNames: ["+s.node+"], drain: {surge: true}}")
	lab.Until(t, "the node to be drained", func() bool { return s.isComplete(resource) })
	wantText(t, s.awaitEvent(s.node, "HandoverLimited"), "load balancer of Service "+s.ns+"/web")
	stopServing()
	if removed := stop(); removed != 2 {
		t.Errorf("%d pods were removed", removed)
	}
	s.remove(resource)
}

func TestHandoversOfSeparateCommandsTakeTurns(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	s.spread("web", 2, 2)
	second := s.ns + "-web"
	s.cordon(second)
	s.addNode("spare")
	s.scale("web", 6)
	s.ReadyPods(t, s.ns, "web", 6)
	s.protect(lab.MaxUnavailable(s.ns, "web", 4))
	stop := s.requireHandovers(0)
	s.serve("web")()
	first, other := s.drain("--surge", "--handover-delay=500ms").Start(t), s.Podberth("drain", second, "--surge", "--handover-delay=500ms").Start(t)
	wantExit(t, first, 0)
	wantExit(t, other, 0)
	if removed := stop(); removed != 4 {
		t.Errorf("%d pods were removed", removed)
	}
}

func TestNoHandoverUnlessAskedFor(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{{}, {"--surge", "--handover-delay=0"}} {
		s := newSite(t, bareLab(t))
		s.spread("web", 1, 1)
		s.serve("web")()
		proxy := s.Proxy(t, s.Identity)
		proxy.Podberth(append([]string{"drain", s.node}, flags...)...).Expect(t, 0)
		if marks := proxy.Requests(patchesPodStatus); len(marks) > 0 {
			t.Errorf("with %v, pods were marked: %v", flags, marks)
		}
	}
	wantText(t, bareLab(t).Podberth("drain", newSite(t, bareLab(t)).node, "--surge", "--handover-delay=-1s").Expect(t, 2).Stderr, "use a duration up to 5m")
	wantText(t, lab.Podberth("evict", "a", "--handover-delay=1s").Expect(t, 2).Stderr, "add --surge")
}

// The kubelet's status sync falls between podberth's last look and the eviction, every time.
func TestHandoverStartsAgainWhenTheKubeletUndoesItsMark(t *testing.T) {
	t.Parallel()
	for name, hasBudget := range map[string]bool{"with a budget": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, bareLab(t))
			near, _ := s.spread("web", 1, 2)
			if hasBudget {
				s.protect(lab.MinAvailable(s.ns, "web", 2))
			}
			s.serve("web")()
			stop, proxy := s.requireHandovers(time.Second), s.Proxy(t, s.Identity)
			undone := proxy.Inject(lab.Touching("eviction"), lab.Always, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
				s.setReady(&near[0], true)
				upstream.ServeHTTP(w, r)
			})
			proxy.Podberth("drain", s.node, "--surge", "--handover-delay=1s", "--timeout=60s").Expect(t, 0)
			if removed := stop(); removed != 1 || undone.Hits() == 0 {
				t.Errorf("%d pods were removed, and %d marks undone", removed, undone.Hits())
			}
		})
	}
}

// killedAfterMark returns a site whose drain was killed the moment that its pod was marked.
func killedAfterMark(t *testing.T) (s *site, marked *corev1.Pod, siblings []corev1.Pod) {
	s = newSite(t, bareLab(t))
	near, far := s.spread("web", 1, 2)
	s.protect(alwaysAllow(lab.MinAvailable(s.ns, "web", 2)))
	s.serve("web")()
	proxy := s.Proxy(t, s.Identity)
	proxy.Inject(patchesPodStatus, 1, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		upstream.ServeHTTP(httptest.NewRecorder(), r)
		lab.Stall(w, r, upstream)
	})
	running := proxy.Podberth("drain", s.node, "--surge", "--handover-delay=1s").Start(t)
	lab.Until(t, "the mark", func() bool { return !lab.IsReady(s.getPod(&near[0])) || running.Exited() })
	running.Kill()
	return s, &near[0], far
}

func TestKillJustAfterTheMark(t *testing.T) {
	t.Parallel()
	t.Run("the same command finishes", func(t *testing.T) {
		t.Parallel()
		s, _, _ := killedAfterMark(t)
		s.drain("--surge", "--handover-delay=1s").Expect(t, 0)
		s.wantDrained(s.node)
	})
	t.Run("release makes the pod Ready as it was", func(t *testing.T) {
		t.Parallel()
		s, pod, _ := killedAfterMark(t)
		s.Podberth("release", s.node).Expect(t, 0)
		s.wantServing(pod)
		before, after := podutil.Condition(pod, corev1.PodReady), podutil.Condition(s.getPod(pod), corev1.PodReady)
		if !after.LastTransitionTime.Equal(&before.LastTransitionTime) || after.Reason != "" {
			t.Errorf("the condition was %+v, and is %+v", before, after)
		}
	})
	t.Run("release leaves a broken pod unready", func(t *testing.T) {
		t.Parallel()
		s, pod, _ := killedAfterMark(t)
		s.UpdateStatus(t, pod, func() { pod.Status.ContainerStatuses[0].Ready = false })
		s.Podberth("release", s.node).Expect(t, 0)
		if latest := s.getPod(pod); lab.IsReady(latest) || record.HandoverOf(latest) != nil {
			t.Errorf("the pod is Ready, or still has its record: %+v", latest)
		}
	})
	t.Run("the budget still protects the pod from a plain eviction", func(t *testing.T) {
		t.Parallel()
		s, pod, siblings := killedAfterMark(t)
		s.setReady(&siblings[0], false)
		wantText(t, s.Podberth("evict", "-n", s.ns, pod.Name, "--timeout=15s").Expect(t, 1).Stdout,
			"PodDisruptionBudget web")
		s.wantServing(pod)
	})
	t.Run("the pod still counts as the last ready replica", func(t *testing.T) {
		t.Parallel()
		s, pod, siblings := killedAfterMark(t)
		must(t, s.Objects.Delete(t.Context(), lab.MinAvailable(s.ns, "web", 2)))
		s.cordon(s.ns + "-web")
		s.setReady(&siblings[0], false)
		s.setReady(&siblings[1], false)
		running := s.drain("--surge").Start(t)
		s.awaitOutput(running, "cannot be scheduled")
		s.wantServing(pod)
	})
}

func TestInterruptUndoesTheMark(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"drain", "evict"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, bareLab(t))
			pod := &s.deploy("web", 1)[0]
			s.cordon(s.node)
			s.addNode("spare")
			stopServing := s.serve("web")
			target := map[string]string{"drain": s.node, "evict": pod.Name}[command]
			running := s.Podberth(command, target, "-n", s.ns, "--surge", "--handover-delay=1m").Start(t)
			lab.Until(t, "the mark", func() bool { return !lab.IsReady(s.getPod(pod)) })
			running.Interrupt(t)
			wantExit(t, running, 1)
			s.wantServing(pod)
			stopServing()
		})
	}
}

// The other eviction is granted after podberth has seen the budget open, and before its mark. AlwaysAllow would let both go.
func TestHandoverIsUndoneWhenAnotherEvictorUsesTheBudget(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	near, far := s.spread("web", 1, 3)
	s.protect(alwaysAllow(lab.MaxUnavailable(s.ns, "web", 1)))
	s.serve("web")()
	// The evicted pod's replacement stays Pending, while its node stays in service.
	node := s.getNode(far[0].Spec.NodeName)
	s.Update(t, node, func() {
		node.Spec.Taints = []corev1.Taint{{Key: "example.com/full", Effect: corev1.TaintEffectNoSchedule}}
	})
	proxy := s.Proxy(t, s.Identity)
	race := proxy.Inject(patchesPodStatus, 1, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		if err := s.Client.CoreV1().Pods(s.ns).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: far[0].Name}}); err != nil {
			t.Error(err)
		}
		upstream.ServeHTTP(w, r)
	})
	running := proxy.Podberth("drain", s.node, "--surge", "--handover-delay=1s").Start(t)
	lab.Until(t, "the mark and its undoing", func() bool { return len(proxy.Requests(patchesPodStatus)) >= 2 || running.Exited() })
	s.awaitOutput(running, "allows no disruption now")
	// The budget is reported apart from the undoing, whose last write removes the record.
	lab.Until(t, "the handover to end", func() bool { return record.HandoverOf(s.getPod(&near[0])) == nil })
	if s.wantServing(&near[0]); race.Hits() != 1 {
		t.Error("the other evictor never had its turn")
	}
	s.addNode("spare")
	wantExit(t, running, 0)
}

func TestRefusingWebhookCostsOneMark(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	near, _ := s.spread("web", 1, 1)
	s.serve("web")()
	proxy := s.Proxy(t, s.Identity)
	refusals := proxy.Inject(lab.Touching("eviction"), lab.Always, lab.Refuse(http.StatusServiceUnavailable))
	running := proxy.Podberth("drain", s.node, "--surge", "--handover-delay=200ms").Start(t)
	lab.Until(t, "a second refusal", func() bool { return refusals.Hits() >= 2 })
	if s.wantServing(&near[0]); len(proxy.Requests(patchesPodStatus)) != 2 {
		t.Errorf("the pod was not marked once and restored once: %v", proxy.Requests(patchesPodStatus))
	}
	proxy.Mend()
	wantExit(t, running, 0)
}

func TestWithoutTheRightToMarkItWaitsAndPrintsThePreStopPatch(t *testing.T) {
	t.Parallel()
	for name, verbs := range map[string][]string{"may patch pods": {"get", "list", "patch"}, "may not": {"get", "list"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, bareLab(t))
			s.spread("web", 1, 1)
			s.serve("web")()
			user := s.User(t, lab.UniqueName("operator"), s.ns)
			s.Grant(t, user, "", lab.Allow([]string{"get", "list", "patch"}, "", "nodes"), lab.Allow(verbs, "", "pods"),
				lab.Allow([]string{"create"}, "", "pods/eviction"), lab.Allow(lab.Read, "", "services"),
				lab.Allow(lab.Read, "discovery.k8s.io", "endpointslices"), lab.Allow(lab.Read, "policy", "poddisruptionbudgets"))
			proxy := s.Proxy(t, user)
			times := make(chan time.Time, 2)
			note := func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
				times <- time.Now()
				upstream.ServeHTTP(w, r)
			}
			proxy.Inject(func(r lab.Request) bool { return r.Method == http.MethodPatch && strings.Contains(r.Path, "/pods/") }, 1, note)
			proxy.Inject(lab.Touching("eviction"), 1, note)
			said := proxy.Podberth("drain", s.node, "--surge", "--handover-delay=2s").Expect(t, 0).Stderr
			if began, evicted := <-times, <-times; evicted.Sub(began) < 2*time.Second {
				t.Errorf("the eviction came after %s", evicted.Sub(began))
			}
			wantText(t, said, "may not patch pods/status", "requests may fail", "}' --context=")

			arguments := regexp.MustCompile(`kubectl (-n .* patch .*')`).FindStringSubmatch(said)
			if arguments == nil {
				t.Fatalf("no patch in:\n%s", said)
			}
			pasted := exec.CommandContext(t.Context(), "sh", "-c", `"$0" `+arguments[1], s.KubectlPath())
			pasted.Env = append(lab.Environment(t), "KUBECONFIG="+s.Kubeconfig)
			if output, err := pasted.CombinedOutput(); err != nil {
				t.Fatalf("the printed patch failed: %v: %s", err, output)
			}
			patched := &appsv1.Deployment{}
			must(t, s.Objects.Get(t.Context(), client.ObjectKey{Namespace: s.ns, Name: "web"}, patched))
			if containers := patched.Spec.Template.Spec.Containers; len(containers) != 1 || containers[0].Lifecycle.PreStop.Sleep.Seconds != 5 {
				t.Errorf("the containers are %+v", containers)
			}
		})
	}
}

func TestWarningsWhereAMarkCannotHelp(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	gate := func(template *corev1.PodTemplateSpec) {
		template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/target"}}
	}
	apps := map[string]func(*corev1.ServiceSpec){
		"plain":     func(*corev1.ServiceSpec) {},
		"routed":    func(*corev1.ServiceSpec) {},
		"published": func(spec *corev1.ServiceSpec) { spec.PublishNotReadyAddresses = true },
		"balanced":  func(spec *corev1.ServiceSpec) { spec.Type = corev1.ServiceTypeLoadBalancer },
		"gated":     func(spec *corev1.ServiceSpec) { spec.Type = corev1.ServiceTypeLoadBalancer },
	}
	for app, change := range apps {
		if app == "gated" {
			s.deploy(app, 1, gate)
		} else {
			s.deploy(app, 1)
		}
		service := lab.Service(s.ns, app)
		change(&service.Spec)
		s.Create(t, service)
	}
	s.Create(t, &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "front"}, Spec: networkingv1.IngressSpec{
		DefaultBackend: &networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: "routed", Port: networkingv1.ServiceBackendPort{Number: 80}}},
	}})
	s.stateful("db", 2)
	leader := lab.Service(s.ns, "leader")
	leader.Spec.Selector = map[string]string{appsv1.StatefulSetPodNameLabel: "db-0"}
	s.Create(t, leader)
	s.serve("db")()
	s.SettleEndpoints(t, s.ns)
	s.addNode("spare")
	said := s.drain("--surge", "--dry-run", "-o", "json").Expect(t, 0).Stdout
	wantText(t, said, "pod db-0 is the only endpoint of Service "+s.ns+"/leader")
	wantText(t, said, "Service "+s.ns+"/published has publishNotReadyAddresses", "load balancer of Service "+s.ns+"/balanced", "Ingress "+s.ns+"/front")
	if count := strings.Count(said, `"handover-limited"`); count != 4 {
		t.Errorf("there are %d warnings in:\n%s", count, said)
	}
	balanced := s.pods()[slices.IndexFunc(s.pods(), func(pod corev1.Pod) bool { return pod.Labels["app"] == "balanced" })]
	s.cordon(s.node)
	wantText(t, s.Podberth("evict", "-n", s.ns, balanced.Name, "--surge", "--handover-delay=100ms").Expect(t, 0).Stdout, "have no readiness gate")
}
