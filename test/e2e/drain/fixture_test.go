// Package drain_test runs drain, release, status and the controller's node work against a real control plane.
package drain_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/test/lab"
)

// Every test is parallel, and takes the first of these labs that suits it.

// bareLab is shared, and has nothing of ours installed.
func bareLab(t testing.TB) *lab.Lab { return lab.Shared(t, lab.Options{}) }

// controlledLab is shared, and runs a controller with the default flags, which no test may stop.
func controlledLab(t testing.TB) *lab.Lab {
	l := lab.Shared(t, lab.Options{Name: "controlled"})
	l.Once(t, func() {
		install(t, l)
		sharedController = l.Podberth(controllerArgs...).StartShared(t)
		awaitAnnouncement(t, l, sharedController, "")
	})
	earlier := len(sharedController.Stderr())
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("meanwhile, the shared controller said:\n" + sharedController.Stderr()[earlier:])
		}
	})
	return l
}

var sharedController *lab.Running

// installedLab is the test's alone while it runs. It has the CRDs, and a controller only if the test starts one.
func installedLab(t testing.TB) *lab.Lab {
	l := lab.Borrow(t, lab.Options{Name: "installed"})
	l.Once(t, func() { install(t, l) })
	return l
}

func install(t testing.TB, l *lab.Lab) {
	l.Podberth("install").Expect(t, 0)
	must(t, api.AddToScheme(l.Objects.Scheme()))
}

var controllerArgs = []string{"controller", "--leader-elect=false", "--log-format=text"}

// startController returns once commands can find it. It resigns when the test ends.
func startController(t testing.TB, l *lab.Lab, as lab.Identity, flags ...string) *lab.Running {
	before, err := store.Discover(t.Context(), l.Config, "")
	must(t, err)
	running := as.Podberth(slices.Concat(controllerArgs, flags)...).Start(t)
	t.Cleanup(func() {
		if !running.Exited() {
			running.Interrupt(t)
			running.Wait(t)
		}
		if t.Failed() && running.Stderr() != "" {
			t.Log("the controller said:\n" + running.Stderr())
		}
	})
	awaitAnnouncement(t, l, running, before.Holder)
	return running
}

func awaitAnnouncement(t testing.TB, l *lab.Lab, controller *lab.Running, formerHolder string) {
	lab.Until(t, "the controller to announce itself", func() bool {
		found, err := store.Discover(t.Context(), l.Config, "")
		return controller.Exited() || err == nil && found.Holder != "" && found.Holder != formerHolder
	})
}

type eitherWay func(t *testing.T, l *lab.Lab, hasController bool)

// withAndWithoutController makes a test parallel, and runs it in both shared labs.
func withAndWithoutController(t *testing.T, test eitherWay) { inLabs(t, bareLab, controlledLab, test) }

// aloneWithAndWithoutController is for a test that acts on the whole cluster, or that other tests would act on.
func aloneWithAndWithoutController(t *testing.T, test eitherWay) {
	bare := func(t testing.TB) *lab.Lab { return lab.Start(t, lab.Options{}) }
	inLabs(t, bare, func(t testing.TB) *lab.Lab {
		l := installedLab(t)
		startController(t, l, l.Identity)
		return l
	}, test)
}

func inLabs(t *testing.T, bare, controlled func(testing.TB) *lab.Lab, test eitherWay) {
	t.Parallel()
	t.Run("in process", func(t *testing.T) {
		t.Parallel()
		test(t, bare(t), false)
	})
	t.Run("controller", func(t *testing.T) {
		t.Parallel()
		test(t, controlled(t), true)
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t testing.TB, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(strings.Join(strings.Fields(got), " "), want) {
			t.Errorf("missing %q in:\n%s", want, got)
		}
	}
}

// site is a namespace and a pool of nodes that no other test's pods use. It begins with one node.
type site struct {
	*lab.Lab
	t        testing.TB
	ns, node string
}

func newSite(t testing.TB, l *lab.Lab) *site {
	s := &site{Lab: l, t: t, ns: l.Namespace(t)}
	s.node = s.addNode("a")
	return s
}

func (s *site) addNode(suffix string, options ...lab.NodeOption) string {
	node := lab.Node(s.ns+"-"+suffix, append(options, lab.NodeLabel("pool", s.ns))...)
	s.Create(s.t, node)
	lab.Until(s.t, "the node to take pods", func() bool { return len(s.getNode(node.Name).Spec.Taints) == 0 })
	return node.Name
}

func (s *site) inPool(options ...lab.PodOption) []lab.PodOption {
	return append(options, lab.OnNodes("pool", s.ns))
}

func (s *site) deploy(app string, replicas int32, options ...lab.PodOption) []corev1.Pod {
	s.Create(s.t, lab.Deployment(s.ns, app, replicas, s.inPool(options...)...))
	return s.ReadyPods(s.t, s.ns, app, int(replicas))
}

func (s *site) stateful(app string, replicas int32, options ...lab.PodOption) []corev1.Pod {
	s.Create(s.t, lab.StatefulSet(s.ns, app, replicas, s.inPool(options...)...))
	return s.ReadyPods(s.t, s.ns, app, int(replicas))
}

func (s *site) barePod(app string, options ...lab.PodOption) *corev1.Pod {
	s.Create(s.t, lab.Pod(s.ns, app, append(options, lab.BoundTo(s.node))...))
	return &s.ReadyPods(s.t, s.ns, app, 1)[0]
}

// protect creates a budget and waits until it counts its pods.
func (s *site) protect(budget *policyv1.PodDisruptionBudget) {
	s.Create(s.t, budget)
	lab.Until(s.t, "the budget to be computed", func() bool {
		must(s.t, s.Objects.Get(s.t.Context(), client.ObjectKeyFromObject(budget), budget))
		return budget.Status.ExpectedPods > 0 && budget.Status.CurrentHealthy == budget.Status.ExpectedPods
	})
}

func (s *site) scale(app string, replicas int32) {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: app}}
	s.Update(s.t, deployment, func() { deployment.Spec.Replicas = &replicas })
}

func (s *site) getNode(name string) *corev1.Node {
	s.t.Helper()
	node, err := s.Client.CoreV1().Nodes().Get(s.t.Context(), name, metav1.GetOptions{})
	must(s.t, err)
	return node
}

func (s *site) pods() []corev1.Pod {
	s.t.Helper()
	list, err := s.Client.CoreV1().Pods(s.ns).List(s.t.Context(), metav1.ListOptions{})
	must(s.t, err)
	return list.Items
}

func (s *site) podsOn(node string) []corev1.Pod {
	return slices.DeleteFunc(s.pods(), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node })
}

func (s *site) lives(pod *corev1.Pod) bool {
	return slices.ContainsFunc(s.pods(), func(p corev1.Pod) bool { return p.UID == pod.UID && p.DeletionTimestamp == nil })
}

func conditionOf(node *corev1.Node, conditionType string) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if string(condition.Type) == conditionType {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

func (s *site) says(node, conditionType string) bool {
	return conditionOf(s.getNode(node), conditionType).Status == corev1.ConditionTrue
}

func (s *site) awaitCondition(node, conditionType string) {
	s.t.Helper()
	lab.Until(s.t, conditionType+" on "+node, func() bool { return s.says(node, conditionType) })
}

// awaitEvent returns the message of a node's Event.
func (s *site) awaitEvent(node, reason string) (message string) {
	s.t.Helper()
	lab.Until(s.t, "the Event "+reason, func() bool {
		events, err := s.Client.CoreV1().Events("").List(s.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + node + ",reason=" + reason})
		must(s.t, err)
		for _, event := range events.Items {
			message = event.Message
		}
		return message != ""
	})
	return message
}

func (s *site) drain(flags ...string) lab.Command {
	return s.Podberth(append([]string{"drain", s.node}, flags...)...)
}

func (s *site) status(nodes ...string) result.Status {
	s.t.Helper()
	var status result.Status
	must(s.t, json.Unmarshal([]byte(s.Podberth(append([]string{"status", "-o", "json"}, nodes...)...).Expect(s.t, 0).Stdout), &status))
	return status
}

func (s *site) awaitOutput(running *lab.Running, want string) {
	s.t.Helper()
	lab.Eventually(s.t, "the command to say "+want, func() error {
		exited := running.Exited()
		if output := running.Stdout() + running.Stderr(); !strings.Contains(output, want) {
			if exited {
				s.t.Fatalf("the command ended without saying %q:\n%s", want, output)
			}
			return fmt.Errorf("it said:\n%s", output)
		}
		return nil
	})
}

func wantExit(t testing.TB, running *lab.Running, code int) lab.Result {
	t.Helper()
	result := running.Wait(t)
	if result.ExitCode != code {
		t.Fatalf("want exit %d, got %s", code, result)
	}
	return result
}

func (s *site) wantDrained(node string) {
	s.t.Helper()
	if left := s.podsOn(node); len(left) > 0 {
		s.t.Errorf("pod %s is still on %s", left[0].Name, node)
	}
	if n := s.getNode(node); !n.Spec.Unschedulable || !s.says(node, "Drained") || !s.says(node, "MaintenanceInProgress") || s.says(node, "DrainInProgress") {
		s.t.Errorf("%s is not cordoned and Drained: %+v", node, n.Status.Conditions)
	}
}

// leftovers returns something of ours on a node or in the namespace, or nil.
func (s *site) leftovers(name string) error {
	node := s.getNode(name)
	marks := fmt.Sprint(node.Annotations, node.Labels, node.Spec.Taints, node.Status.Conditions)
	for _, pod := range s.pods() {
		marks += fmt.Sprint(pod.Labels, pod.Annotations)
		if metav1.GetControllerOf(&pod) == nil && len(pod.OwnerReferences) > 0 && pod.DeletionTimestamp == nil {
			return fmt.Errorf("pod %s is not back with its controller", pod.Name)
		}
	}
	if marks = strings.ReplaceAll(marks, "lab.podberth.dev", ""); strings.Contains(marks, "podberth") {
		return fmt.Errorf("marks are left: %s", marks)
	}
	for _, path := range []string{
		"/apis/podberth.dev/v1alpha1/nodemaintenances",
		"/apis/lifecycle.podberth.dev/v1alpha1/namespaces/" + s.ns + "/evictionrequests",
	} {
		body, err := s.Client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(s.t.Context())
		if !apierrors.IsNotFound(err) && strings.Contains(string(body), s.ns) {
			return fmt.Errorf("objects are left: %s", body)
		}
	}
	return nil
}

func (s *site) wantRestored(node string) {
	s.t.Helper()
	if err := s.leftovers(node); err != nil {
		s.t.Error(err)
	}
	if s.getNode(node).Spec.Unschedulable {
		s.t.Errorf("%s is still cordoned", node)
	}
}

func (s *site) awaitRestored(node string) {
	s.t.Helper()
	lab.Eventually(s.t, node+" to be restored", func() error { return s.leftovers(node) })
	if s.getNode(node).Spec.Unschedulable {
		s.t.Errorf("%s is still cordoned", node)
	}
}

// serve gives apps a Service each, and fails the test if one ever has no ready endpoint before stop is called.
func (s *site) serve(apps ...string) (stop func()) {
	readyIn := func(slice *discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
	}
	for _, app := range apps {
		s.Create(s.t, lab.Service(s.ns, app))
		lab.Until(s.t, "an endpoint of "+app, func() bool {
			var list discoveryv1.EndpointSliceList
			must(s.t, s.Objects.List(s.t.Context(), &list, client.InNamespace(s.ns), client.MatchingLabels{discoveryv1.LabelServiceName: app}))
			return len(list.Items) == 1 && readyIn(&list.Items[0])
		})
	}
	return lab.Observe(s.t, s.Lab, &discoveryv1.EndpointSliceList{},
		func(slice *discoveryv1.EndpointSlice, _ watch.EventType) {
			if !readyIn(slice) {
				s.t.Errorf("Service %s had no ready endpoint", slice.Labels[discoveryv1.LabelServiceName])
			}
		}, client.InNamespace(s.ns))
}
