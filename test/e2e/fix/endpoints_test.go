package fix

import (
	"net/http"
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

func (s *scene) slicesOf(service string) []discoveryv1.EndpointSlice {
	s.t.Helper()
	list, err := s.Client.DiscoveryV1().EndpointSlices(s.ns).List(s.t.Context(), metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service})
	if err != nil {
		s.t.Fatal(err)
	}
	return list.Items
}

// routes returns in how many of its slices and Endpoints a Service has a ready address.
func (s *scene) routes(service string) int {
	s.t.Helper()
	routes := 0
	for _, slice := range s.slicesOf(service) {
		if slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return *e.Conditions.Ready }) {
			routes++
		}
	}
	endpoints, err := s.Client.CoreV1().Endpoints(s.ns).Get(s.t.Context(), service, metav1.GetOptions{})
	if err == nil && len(endpoints.Subsets) > 0 && len(endpoints.Subsets[0].Addresses) > 0 {
		routes++
	}
	return routes
}

// serve returns a Service with one ready pod, once the controllers have nothing left to do about it.
func (s *scene) serve(app string, node *corev1.Node) (*corev1.Service, *corev1.Pod) {
	s.t.Helper()
	service := lab.Service(s.ns, app)
	s.Create(s.t, lab.Pod(s.ns, app, lab.BoundTo(node.Name)))
	pod := &s.ReadyPods(s.t, s.ns, app, 1)[0]
	s.Create(s.t, service)
	lab.Until(s.t, "the pod to be an endpoint", func() bool { return s.routes(app) == 2 })
	s.SettleEndpoints(s.t, s.ns)
	return service, pod
}

// failWhileRouted changes only a pod's phase, as a kubelet with the shutdown bug does. The controllers take no notice.
func (s *scene) failWhileRouted(app string) (*corev1.Service, *corev1.Pod) {
	s.t.Helper()
	service, pod := s.serve(app, s.node(app))
	s.UpdateStatus(s.t, pod, func() { pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, "Terminated" })
	return service, pod
}

func TestNudgeRepairsATerminatedEndpoint(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	service, pod := s.failWhileRouted("web")
	s.failWhileRouted("other")

	s.fix(1, "svc/web", "--dry-run", "--yes").steps("nudge-service planned", "delete-terminal-pod planned").states("stale-endpoint found")
	expectText(t, s.proxy.Podberth("fix", "-n", s.ns, "svc/web").Expect(t, 1), "1. Nudge Service", "disrupts: its logs are lost", "--yes")
	s.fix(0, "--only", "cni-agent-down", "--yes").steps()
	s.expectNoWrites()

	expectText(t, s.proxy.Podberth("fix", "-n", s.ns, "svc/web", "--yes").Expect(t, 0), "done: nudge-service", "not needed: delete-terminal-pod", "fixed: stale-endpoint", "kube-proxy")
	if s.routes("web") != 0 || !s.stands(pod) || s.routes("other") != 2 {
		t.Errorf("want the entry gone, the pod and its logs kept, and the other Service untouched; got %d and %d routes", s.routes("web"), s.routes("other"))
	}
	s.expectEvent(service, "EndpointsNudged")
	s.fix(0, "svc/web", "--yes").steps().states()
}

func TestTerminalPodIsDeletedOnlyAfterTheNudgeFails(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	service, pod := s.failWhileRouted("web")
	s.proxy.Inject(request(http.MethodPatch, "/services/web"), lab.Always, swallow)
	deleting := s.proxy.Inject(request(http.MethodDelete, "/pods/web"), 1, lab.Refuse(http.StatusForbidden))

	s.fix(1, "svc/web", "--yes", "--timeout=2s").steps("nudge-service ineffective", "delete-terminal-pod failed").states("stale-endpoint not-fixed")
	s.fix(0, "svc/web", "--yes").steps("nudge-service ineffective", "delete-terminal-pod done").states("stale-endpoint fixed")
	if deleting.Hits() != 1 || s.stands(pod) || s.routes("web") != 0 {
		t.Errorf("want the pod and its entry gone")
	}
	s.expectEvent(service, "TerminalPodDeleted")
}

// routeToEnded creates a pod that has ended and the Service web, whose slice lists it. It needs a lab without controllers.
func (s *scene) routeToEnded(pod *corev1.Pod, phase corev1.PodPhase) {
	s.t.Helper()
	s.Create(s.t, pod)
	s.UpdateStatus(s.t, pod, func() { pod.Status.Phase, pod.Status.PodIP = phase, "10.1.0.9" })
	slice := s.newSlice("web")
	slice.Endpoints = []discoveryv1.Endpoint{{
		Addresses: []string{"10.1.0.9"}, TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: s.ns, Name: pod.Name, UID: pod.UID},
	}}
	s.Create(s.t, lab.Service(s.ns, "web"), slice)
}

func TestAJobKeepsItsEndedPod(t *testing.T) {
	t.Parallel()
	s := sceneIn(t, lab.Borrow(t, lab.Options{APIOnly: true}))
	pod := lab.Pod(s.ns, "web")
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "web", UID: "job", Controller: new(true)}}
	s.routeToEnded(pod, corev1.PodSucceeded)
	s.fix(1, "svc/web", "--yes", "--timeout=2s").steps("nudge-service failed")
	if !s.stands(pod) {
		t.Error("the Job's pod was deleted")
	}
}

func TestPodThatRunsUnderTheDeadOnesNameIsNotDeleted(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	_, dead := s.failWhileRouted("web")
	namesake := lab.Pod(s.ns, "web", lab.BoundTo(dead.Spec.NodeName))
	s.proxy.Inject(request(http.MethodPatch, "/services/web"), lab.Always, swallow)
	s.proxy.Inject(request(http.MethodDelete, "/pods/web"), 1, before(func() {
		if err := s.Objects.Delete(t.Context(), dead); err != nil {
			t.Error(err)
		}
		if err := s.Objects.Create(t.Context(), namesake); err != nil {
			t.Error(err)
		}
	}))
	s.fix(0, "svc/web", "--yes", "--timeout=2s").steps("nudge-service ineffective", "delete-terminal-pod not-needed")
	if !s.stands(namesake) {
		t.Error("the running pod was deleted")
	}
}

func TestFailureStopsOnlyTheStepsThatDependOnIt(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.failWhileRouted("a")
	s.failWhileRouted("b")
	s.proxy.Inject(request(http.MethodPatch, "/services/a"), lab.Always, lab.Refuse(http.StatusInternalServerError))
	s.fix(1, "--yes").steps("nudge-service failed", "delete-terminal-pod not-run", "nudge-service done", "delete-terminal-pod not-needed").
		states("stale-endpoint not-fixed", "stale-endpoint fixed")
}

func TestNothingIsCalledFixedThatWasNotSeen(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.failWhileRouted("web")
	s.proxy.Inject(request(http.MethodPatch, "/services/web"), 1, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		s.proxy.Inject(func(r lab.Request) bool { return lab.Touching("endpointslices")(r) || lab.Touching("endpoints")(r) }, lab.Always, lab.Refuse(http.StatusForbidden))
		swallow(w, r, upstream)
	})
	s.fix(1, "svc/web", "--yes", "--timeout=2s").steps("nudge-service failed", "delete-terminal-pod not-run").states("stale-endpoint unconfirmed")
}

func TestTenantRepairsItsOwnService(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.failWhileRouted("web")
	tenant := s.User(t, lab.UniqueName("tenant"), s.ns)
	s.Grant(t, tenant, s.ns, lab.Allow(lab.Read, "", "pods", "events", "services", "endpoints"), lab.Allow(lab.Read, "discovery.k8s.io", "endpointslices"),
		lab.Allow([]string{"patch"}, "", "services"))
	expectText(t, tenant.Podberth("fix", "--yes").Expect(t, 0), "? gap", "the Event could not be recorded",
		"fixed: stale-endpoint")
	tenant.Podberth("fix", "--yes").Expect(t, 3)
	expectText(t, tenant.Podberth("verify", "--node", "any").Expect(t, 2), "without the list of nodes.", "allowed")
}

// wrongEndpoints returns Endpoints that list a pod which is gone, in a lab where no controller corrects them.
func wrongEndpoints(t *testing.T, isSliceWrong bool) (*scene, *corev1.Endpoints) {
	t.Helper()
	s := sceneIn(t, lab.Borrow(t, lab.Options{APIOnly: true}))
	gone := &corev1.ObjectReference{Kind: "Pod", Namespace: s.ns, Name: "gone", UID: "gone"}
	endpoints := &corev1.Endpoints{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "web"},
		Subsets:    []corev1.EndpointSubset{{Addresses: []corev1.EndpointAddress{{IP: "10.1.0.9", TargetRef: gone}}, Ports: []corev1.EndpointPort{{Port: 8080}}}},
	}
	slice := s.newSlice("web")
	if isSliceWrong {
		slice.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{"10.1.0.9"}, TargetRef: gone}}
	}
	s.Create(t, lab.Service(s.ns, "web"), endpoints, slice)
	return s, endpoints
}

func (s *scene) newSlice(service string) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: service + "-abcde", Labels: map[string]string{
			discoveryv1.LabelServiceName: service, discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io",
		}},
		AddressType: discoveryv1.AddressTypeIPv4,
	}
}

func TestEndpointsAreDeleted(t *testing.T) {
	t.Parallel()
	t.Run("for their controller to make anew", func(t *testing.T) {
		t.Parallel()
		s, endpoints := wrongEndpoints(t, false)
		s.proxy.Inject(request(http.MethodDelete, "/endpoints/web"), 1, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
			upstream.ServeHTTP(w, r)
			if err := s.Objects.Create(t.Context(), &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "web"}}); err != nil {
				t.Error(err)
			}
		})
		s.fix(0, "svc/web", "--yes", "--timeout=2s").steps("nudge-service ineffective", "delete-endpoints done").states("stale-endpoint fixed")
		s.expectEvent(endpoints, "EndpointsDeleted")
	})
	t.Run("and put back if it does not", func(t *testing.T) {
		t.Parallel()
		s, endpoints := wrongEndpoints(t, false)
		r := s.fix(1, "svc/web", "--yes", "--timeout=2s").steps("nudge-service ineffective", "delete-endpoints failed").states("stale-endpoint not-fixed")
		if len(reread(s, endpoints).Subsets) != 1 {
			t.Errorf("the Endpoints were not put back: %s", r.Result)
		}
	})
	t.Run("but not by someone who could not put them back", func(t *testing.T) {
		t.Parallel()
		s, endpoints := wrongEndpoints(t, false)
		s.proxy.Inject(request(http.MethodPost, "/endpoints"), lab.Always, lab.Refuse(http.StatusForbidden))
		s.fix(1, "svc/web", "--yes", "--timeout=2s").steps("nudge-service ineffective",
			"delete-endpoints refused").refuses("delete-endpoints", "permission to restore")
		if !s.stands(endpoints) {
			t.Error("the Endpoints were deleted")
		}
	})
	t.Run("but not while the controllers seem dead", func(t *testing.T) {
		t.Parallel()
		s, endpoints := wrongEndpoints(t, true)
		s.fix(1, "svc/web", "--yes", "--timeout=2s").steps("nudge-service ineffective", "delete-endpoints refused").refuses("delete-endpoints", "kube-controller-manager")
		if !s.stands(endpoints) {
			t.Error("the Endpoints were deleted")
		}
	})
}

func TestLeftoverSlice(t *testing.T) {
	t.Parallel()
	orphan := func(t *testing.T, change func(*discoveryv1.EndpointSlice)) (*scene, *discoveryv1.EndpointSlice) {
		s := sceneIn(t, lab.Borrow(t, lab.Options{APIOnly: true}))
		slice := s.newSlice("web")
		slice.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{"10.1.0.9"}}}
		change(slice)
		s.Create(t, slice)
		return s, slice
	}
	t.Run("is deleted", func(t *testing.T) {
		t.Parallel()
		s, slice := orphan(t, func(*discoveryv1.EndpointSlice) {})
		r := s.fix(0, "svc/web", "--yes").steps("delete-endpointslice done").states("stale-endpoint fixed")
		if s.stands(slice) || r.Steps[0].Disrupts != "traffic to 10.1.0.9" {
			t.Errorf("want the slice gone, and its address named, in %s", r.Result)
		}
	})
	t.Run("is kept if it is another manager's", func(t *testing.T) {
		t.Parallel()
		s, _ := orphan(t, func(slice *discoveryv1.EndpointSlice) { slice.Labels[discoveryv1.LabelManagedBy] = "example.com" })
		s.fix(0, "svc/web", "--yes").steps()
		s.expectNoWrites()
	})
	t.Run("is kept if something still updates it", func(t *testing.T) {
		t.Parallel()
		s, slice := orphan(t, func(*discoveryv1.EndpointSlice) {})
		s.proxy.Inject(request(http.MethodGet, "/"+slice.Name), 1, before(func() {
			s.Update(t, slice, func() { slice.Endpoints[0].Addresses[0] = "10.1.0.10" })
		}))
		s.fix(1, "svc/web", "--yes").steps("delete-endpointslice refused")
		s.expectNoWrites()
	})
}

func TestSliceOfARemovedSelector(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	service, _ := s.serve("web", s.node("a"))
	slice := &s.slicesOf("web")[0]
	s.Update(t, service, func() { service.Spec.Selector = nil })
	s.fix(0, "svc/web", "--yes").steps("delete-endpointslice done").states("stale-endpoint fixed")
	if s.stands(slice) {
		t.Error("the slice is still there")
	}
}

// silence plays a node that went from NotReady to Unknown, on which the node controller leaves pods Ready.
func (s *scene) silence(node *corev1.Node) {
	s.t.Helper()
	s.UpdateStatus(s.t, node, func() {
		node.Status.Conditions[0].Status, node.Status.Conditions[0].LastTransitionTime = corev1.ConditionUnknown, minutesAgo(10)
	})
}

func TestReadyPodOnADeadNode(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.node("a")
	node, neighbour := s.node("dead", lab.ManualNode), s.node("neighbour", lab.ManualNode)
	pod := lab.Pod(s.ns, "web", lab.BoundTo(node.Name))
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node.Name}}
	s.Create(t, pod, lab.Service(s.ns, "web"), lease)
	s.UpdateStatus(t, pod, func() {
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "10.1.0.9", Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionTrue}, {Type: corev1.ContainersReady, Status: corev1.ConditionTrue},
		}}
	})
	lab.Until(t, "the pod to be an endpoint", func() bool { return s.routes("web") == 2 })
	s.silence(node)
	renew := func(at time.Time) { s.Update(t, lease, func() { lease.Spec.RenewTime = new(metav1.NewMicroTime(at)) }) }
	optIn := []string{"svc/web", "--only=stale-endpoint", "--yes", "--mark-unready"}

	renew(time.Now().Add(time.Hour))
	s.fix(1, optIn...).steps().refuses("mark-pod-unready", "may still be running")
	renew(minutesAgo(10).Time)
	s.fix(1, "svc/web", "--yes").steps().refuses("mark-pod-unready", "--mark-unready")
	s.silence(neighbour)
	s.fix(1, optIn...).steps().refuses("mark-pod-unready", "2 of 3 nodes are not reporting")
	s.expectNoWrites()

	s.UpdateStatus(t, neighbour, func() { neighbour.Status.Conditions[0].Status = corev1.ConditionTrue })
	s.fix(0, optIn...).steps("mark-pod-unready done").states("stale-endpoint fixed")
	if reread(s, pod); lab.IsReady(pod) || len(pod.Status.Conditions) != 2 || s.routes("web") != 0 {
		t.Errorf("want only Ready changed and no traffic, got %+v", pod.Status.Conditions)
	}
	s.expectEvent(pod, "PodMarkedUnready")
}

// listGonePod adds a Service whose slice lists a pod that does not exist.
func (s *scene) listGonePod(service string) {
	s.t.Helper()
	slice := s.newSlice(service)
	slice.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{"10.1.0.9"}, TargetRef: &corev1.ObjectReference{Kind: "Pod", Name: "gone"}}}
	s.Create(s.t, lab.Service(s.ns, service), slice)
}
