package drain_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/test/lab"
)

func (s *site) tryApply(name, spec string) lab.Result {
	command := s.Kubectl("apply", "-f", "-")
	command.Stdin = fmt.Sprintf("apiVersion: podberth.dev/v1alpha1\nkind: NodeMaintenance\nmetadata: {name: %s-%s}\nspec: %s\n", s.ns, name, spec)
	return command.Run(s.t)
}

// apply creates or changes a NodeMaintenance as a user would.
func (s *site) apply(name, spec string) *api.NodeMaintenance {
	s.t.Helper()
	if result := s.tryApply(name, spec); result.ExitCode != 0 {
		s.t.Fatal(result)
	}
	return &api.NodeMaintenance{ObjectMeta: metav1.ObjectMeta{Name: s.ns + "-" + name}}
}

func (s *site) reread(resource *api.NodeMaintenance) {
	s.t.Helper()
	key := client.ObjectKeyFromObject(resource)
	*resource = api.NodeMaintenance{}
	must(s.t, s.Objects.Get(s.t.Context(), key, resource))
}

func (s *site) isComplete(resource *api.NodeMaintenance) bool {
	s.reread(resource)
	return resource.Status.ObservedGeneration == resource.Generation && apimeta.IsStatusConditionTrue(resource.Status.Conditions, api.ConditionComplete)
}

// awaitPhases waits for the phases of a maintenance's nodes, in their order.
func (s *site) awaitPhases(resource *api.NodeMaintenance, want ...api.Phase) {
	s.t.Helper()
	lab.Eventually(s.t, fmt.Sprint("the phases ", want), func() error {
		s.reread(resource)
		if !slices.EqualFunc(resource.Status.Nodes, want, func(n api.NodeStatus, phase api.Phase) bool { return n.Phase == phase }) {
			return fmt.Errorf("the status is %+v", resource.Status)
		}
		return nil
	})
}

func (s *site) remove(resource *api.NodeMaintenance) {
	s.Kubectl("delete", "pbmaint", resource.Name).Expect(s.t, 0)
}

func isSoftlyTainted(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == disruption.QueuedTaint && t.Effect == corev1.TaintEffectPreferNoSchedule
	})
}

func TestStagesOfANodeMaintenance(t *testing.T) {
	t.Parallel()
	l := controlledLab(t)
	s := newSite(t, l)
	pod := s.barePod("bare")
	spec := func(rest string) string { return fmt.Sprintf("{nodeNames: [%s], reason: firmware, %s}", s.node, rest) }

	resource := s.apply("m", spec("stage: Planned"))
	s.awaitCondition(s.node, "MaintenancePlanned")
	if s.getNode(s.node).Spec.Unschedulable || s.says(s.node, "MaintenanceInProgress") {
		t.Error("a planned node is cordoned")
	}
	s.apply("m", spec("stage: Cordon"))
	s.awaitCondition(s.node, "MaintenanceInProgress")
	stop := lab.Observe(t, l, &corev1.NodeList{}, func(node *corev1.Node, _ watch.EventType) {
		if !node.Spec.Unschedulable {
			t.Error("the cordon was lifted between two stages")
		}
	}, client.MatchingLabels{"pool": s.ns})

	s.apply("m", spec("stage: Drain"))
	wantText(t, s.awaitEvent(s.node, "DrainBlocked"), "declare no controller")
	lab.Until(t, "the status to name the pod", func() bool { s.reread(resource); return len(resource.Status.Nodes[0].Pods) == 1 })
	if got := resource.Status.Nodes[0]; got.Pods[0].State != api.PodRefused || *got.PodsLeft != 1 || !s.lives(pod) {
		t.Errorf("an unmanaged pod was not refused: %+v", got)
	}
	s.apply("m", spec("drain: {force: true, timeout: 30m}"))
	l.Kubectl("wait", "pbmaint/"+resource.Name, "--for=condition=Complete", "--timeout=2m").Expect(t, 0)
	s.wantDrained(s.node)
	wantText(t, l.Kubectl("get", "pbmaint", resource.Name).Expect(t, 0).Stdout, "Drain Drained 1/1 firmware")

	late := lab.Pod(s.ns, "late", lab.BoundTo(s.node))
	l.Create(t, late)
	lab.Until(t, "a pod that landed later to go", func() bool { return !s.lives(late) })
	s.awaitPhases(resource, api.PhaseDrained)
	stop()

	l.Kubectl("uncordon", s.node).Expect(t, 0)
	s.awaitPhases(resource, api.PhaseReleased)
	s.remove(resource)
	s.awaitRestored(s.node)
}

func TestInvalidNodeMaintenances(t *testing.T) {
	t.Parallel()
	l := controlledLab(t)
	s := newSite(t, l)
	for spec, want := range map[string]string{
		"{reason: x}":                            "exactly one of",
		"{nodeSelector: {}}":                     "every node",
		"{nodeNames: [a], drain: {timeout: 1d}}": "timeout",
		"{nodeNames: [a], drain: {surge: true, disableEviction: true}}": "no outage",
	} {
		wantText(t, s.tryApply("bad", spec).Stderr, want)
	}
	for spec, want := range map[string]string{
		"{nodeNames: [no-such-node]}":                                   "no node no-such-node",
		"{nodeSelector: {matchLabels: {pool: none}}}":                   "matched no node",
		"{nodeNames: [" + s.node + "], drain: {podSelector: 'a in b'}}": "podSelector is invalid",
	} {
		resource := s.apply("odd", spec)
		lab.Until(t, "a status that says "+want, func() bool { return !s.isComplete(resource) && strings.Contains(resource.Status.Message, want) })
		wantText(t, s.tryApply("odd", "{nodeNames: [other]}").Stderr, "raise attempt")
		s.remove(resource)
	}
	s.wantRestored(s.node)
}

func TestTheNextNodeWaitsForDisplacedWorkloads(t *testing.T) {
	t.Parallel()
	l := installedLab(t)
	proxy := l.Proxy(t, l.Identity)
	startController(t, l, proxy.Identity)
	s := newSite(t, l)
	l.Kubectl("label", "node", s.node, "kind="+s.ns).Expect(t, 0)
	l.Create(t, lab.Deployment(s.ns, "web", 1, lab.OnNodes("kind", s.ns)))
	l.ReadyPods(t, s.ns, "web", 1)
	second, third := s.addNode("b"), s.addNode("c")
	resource := s.apply("m", "{nodeSelector: {matchLabels: {pool: "+s.ns+"}}}")
	lab.Until(t, "the wait to be explained", func() bool {
		s.reread(resource)
		return strings.Contains(resource.Status.Message, "waiting for Deployment/"+s.ns+"/web")
	})
	if node := s.getNode(second); node.Spec.Unschedulable || !isSoftlyTainted(node) {
		t.Errorf("a queued node is cordoned, or is not softly tainted: %+v", node.Spec)
	}

	must(t, l.Objects.Delete(t.Context(), s.getNode(s.node)))
	must(t, l.Objects.Delete(t.Context(), s.getNode(third)))
	namesake := s.addNode("c")
	s.awaitPhases(resource, api.PhaseGone, api.PhaseQueued, api.PhaseGone)
	wantQuiet(t, proxy)
	s.awaitPhases(resource, api.PhaseGone, api.PhaseQueued, api.PhaseGone)

	replacement := s.addNode("new", lab.NodeLabel("kind", s.ns))
	s.awaitPhases(resource, api.PhaseGone, api.PhaseDrained, api.PhaseGone)
	s.remove(resource)
	for _, node := range []string{second, namesake, replacement} {
		s.wantRestored(node)
	}
}

// wantQuiet waits for a stretch without writes that is longer than a claim's renewal, which only a controller at rest can offer.
func wantQuiet(t *testing.T, proxy *lab.Proxy) {
	t.Helper()
	writes, since := 0, time.Now()
	lab.Eventually(t, "the controller to stop writing", func() error {
		seen := proxy.Requests(func(r lab.Request) bool { return lab.Writes(r) && !strings.Contains(r.Path, "/leases") })
		if len(seen) != writes {
			writes, since = len(seen), time.Now()
		}
		if time.Since(since) < 6*time.Second {
			return fmt.Errorf("its last write was %+v", seen[len(seen)-1])
		}
		return nil
	})
}

func TestTwoMaintenancesOnOneNode(t *testing.T) {
	t.Parallel()
	l := installedLab(t)
	proxy := l.Proxy(t, l.Identity)
	startController(t, l, proxy.Identity)
	s := newSite(t, l)
	db := s.stateful("db", 1)[0]
	careful := s.apply("careful", "{nodeNames: ["+s.node+"], drain: {surge: true}}")
	s.awaitEvent(s.node, "DrainBlocked")
	blunt := s.apply("blunt", "{nodeNames: ["+s.node+"]}")
	s.awaitPhases(blunt, api.PhaseDraining)
	wantQuiet(t, proxy)
	if !s.lives(&db) {
		t.Fatal("a second maintenance broke the first one's promise")
	}
	wantText(t, l.Podberth("release", s.node).Expect(t, 1).Stdout, "still under maintenance", "--maintenance NAME")
	s.remove(careful)
	s.awaitPhases(blunt, api.PhaseDrained)
	s.wantDrained(s.node)
	l.Podberth("release", s.node).Expect(t, 0)
	s.awaitPhases(blunt, api.PhaseReleased)
	s.remove(blunt)
	s.wantRestored(s.node)
}

func TestFiftyNodes(t *testing.T) {
	aloneWithAndWithoutController(t, func(t *testing.T, l *lab.Lab, hasController bool) {
		const nodes, parallel, replicas, unavailable = 50, 5, 20, 3
		s := &site{Lab: l, t: t, ns: l.Namespace(t)}
		for i := range nodes {
			l.Create(t, lab.Node(fmt.Sprintf("%s-%02d", s.ns, i), lab.NodeLabel("pool", s.ns), lab.NodeLabel("old", s.ns)))
		}
		s.deploy("web", replicas, lab.ReadyAfter(200*time.Millisecond))
		s.protect(lab.MaxUnavailable(s.ns, "web", unavailable))
		s.addNode("spare")

		draining, ready := map[string]bool{}, map[string]bool{}
		var most, drained atomic.Int32
		stopNodes := lab.Observe(t, l, &corev1.NodeList{}, func(node *corev1.Node, _ watch.EventType) {
			record := node.Annotations[disruption.RecordAnnotation]
			if delete(draining, node.Name); strings.Contains(record, `"phase":"Draining"`) {
				draining[node.Name] = true
			}
			if most.Store(max(most.Load(), int32(len(draining)))); conditionOf(node, "Drained").Status == corev1.ConditionTrue {
				drained.Add(1)
			}
		}, client.MatchingLabels{"old": s.ns})
		isWhole := false
		stopPods := lab.Observe(t, l, &corev1.PodList{}, func(pod *corev1.Pod, event watch.EventType) {
			if delete(ready, pod.Name); event != watch.Deleted && pod.DeletionTimestamp == nil && lab.IsReady(pod) {
				ready[pod.Name] = true
			}
			if isWhole = isWhole || len(ready) == replicas; isWhole && len(ready) < replicas-unavailable {
				t.Errorf("only %d replicas were ready", len(ready))
			}
		}, client.InNamespace(s.ns))
		awaitSome := func() { lab.Until(t, "some nodes to be drained", func() bool { return drained.Load() >= 8 }) }

		if hasController {
			spec := fmt.Sprintf("{nodeSelector: {matchLabels: {old: %s}}, maxParallel: %d, paused: %%v}", s.ns, parallel)
			resource := s.apply("m", fmt.Sprintf(spec, false))
			awaitSome()
			s.apply("m", fmt.Sprintf(spec, true))
			// The nodes are counted by their own records, since the status can lag a place that was given before the
			// pause.
			unaware := 0
			queued := func() (count int) {
				var nodes corev1.NodeList
				must(t, s.Objects.List(t.Context(), &nodes, client.MatchingLabels{"old": s.ns}))
				unaware = 0
				for _, node := range nodes.Items {
					if record := node.Annotations[disruption.RecordAnnotation]; strings.Contains(record,
						`"phase":"Queued"`) {
						if count++; !strings.Contains(record, `"paused":true`) {
							unaware++
						}
					}
				}
				return count
			}
			lab.Until(t, "the pause", func() bool {
				s.reread(resource)
				return queued() > 0 && unaware == 0 && resource.Status.Phase == api.PhasePaused
			})
			s.ReadyPods(t, s.ns, "web", replicas)
			before, paused := queued(), time.Now()
			lab.Until(t, "the pause to last", func() bool { return queued() != before || time.Since(paused) > 2*time.Second })
			if after := queued(); after != before || after == 0 {
				t.Errorf("%d nodes were queued at the pause, and %d later", before, after)
			}
			s.apply("m", fmt.Sprintf(spec, false))
			lab.Until(t, "every node to be drained", func() bool { return s.isComplete(resource) })
			defer s.remove(resource)
		} else {
			command := l.Podberth("drain", "-l", "old="+s.ns, fmt.Sprint("--max-parallel=", parallel))
			running := command.Start(t)
			awaitSome()
			running.Interrupt(t)
			wantExit(t, running, 1)
			began := time.Now()
			lab.Until(t, "a later second", func() bool { return time.Since(began) > time.Second })
			replacement := s.addNode("new", lab.NodeLabel("old", s.ns))
			wantText(t, command.Expect(t, 0).Stderr, "leaving out node "+replacement)
			defer l.Podberth("release", "-l", "old="+s.ns).Expect(t, 0)
		}
		stopNodes()
		stopPods()
		if got := most.Load(); got > parallel || got < 2 {
			t.Errorf("%d nodes drained at once, want 2 to %d", got, parallel)
		}
		for _, pod := range s.pods() {
			if !strings.HasSuffix(pod.Spec.NodeName, "-spare") && !strings.HasSuffix(pod.Spec.NodeName, "-new") && pod.Spec.NodeName != "" {
				t.Errorf("pod %s is on %s", pod.Name, pod.Spec.NodeName)
			}
		}
	})
}

func TestACancelledMaintenanceStartsNoFurtherNode(t *testing.T) {
	t.Parallel()
	l := controlledLab(t)
	s := newSite(t, l)
	s.barePod("bare") // It refuses the drain, so that its node keeps the only place.
	second, third := s.addNode("b"), s.addNode("c")
	resource := s.apply("m", "{nodeNames: ["+s.node+", "+third+", "+second+"]}")
	s.awaitPhases(resource, api.PhaseDraining, api.PhaseQueued, api.PhaseQueued)

	proxy := l.Proxy(t, l.Identity)
	proxy.Podberth("release", "--maintenance", resource.Name).Expect(t, 0)
	var written []string
	for _, request := range proxy.Requests(func(r lab.Request) bool { return lab.Writes(r) && strings.Contains(r.Path, "/nodes/") }) {
		written = append(written, strings.TrimSuffix(strings.TrimPrefix(request.Path, "/api/v1/nodes/"), "/status"))
	}
	if want := []string{second, third, s.node}; !slices.Equal(slices.Compact(written), want) {
		t.Errorf("the nodes were released in the order %v, want the queue from its end: %v", written, want)
	}
	s.remove(resource)
}

func TestAReusedNameReleasesNoNode(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, hasController bool) {
		s := newSite(t, l)
		second := s.addNode("b")
		s.drain("--name", s.ns).Expect(t, 0)
		if again := l.Podberth("drain", second, "--name", s.ns); hasController {
			said := again.Expect(t, 2).Stderr
			wantText(t, said, "also includes "+s.node)
			if strings.Contains(said, "to continue") || s.getNode(second).Spec.Unschedulable {
				t.Errorf("a refused drain was begun: %s", said)
			}
		} else {
			again.Expect(t, 0)
		}
		s.wantDrained(s.node)

		l.Podberth("release", s.node).Expect(t, 0)
		l.Podberth("drain", second, "--name", s.ns).Expect(t, 0)
		l.Podberth("release", "--maintenance", s.ns).Expect(t, 0)
		s.wantRestored(s.node)
		s.wantRestored(second)
	})
}
