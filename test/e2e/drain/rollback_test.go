package drain_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/test/lab"
)

// forbidRemovingReadyPods fails the test if a Ready pod is removed before stop is called.
func (s *site) forbidRemovingReadyPods() (stop func()) {
	return lab.Observe(s.t, s.Lab, &corev1.PodList{}, func(pod *corev1.Pod, _ watch.EventType) {
		if pod.DeletionTimestamp != nil && record.IsReady(pod) {
			s.t.Errorf("pod %s was removed while it was Ready", pod.Name)
		}
	}, client.InNamespace(s.ns))
}

func TestRollbackKeepsTheReplacementWhenASiblingIsUnready(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		s := newSite(t, l)
		near, far := s.spread("web", 1, 2)
		s.setMinReady("web", 500)
		s.protect(lab.MinAvailable(s.ns, "web", 3))
		running := s.drain("--surge").Start(t)
		s.awaitReplacement("web", slices.Concat(near, far)...)
		s.setReady(&far[0], false)
		stop := s.forbidRemovingReadyPods()
		l.Podberth("release", s.node).Expect(t, 0)
		wantExit(t, running, 1)
		lab.Until(t, "the unready pod to go", func() bool { return len(s.pods()) == 3 })
		stop()
	})
}

// Another evictor has used the place that the replacement added to a shared budget, and a ReplicaSet asks no budget.
func TestRollbackWaitsForABudgetThatCountsOnTheReplacement(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	team := lab.Labelled("team", "shop")
	old := s.deploy("web", 1, team)[0]
	s.setMinReady("web", 500)
	s.cordon(s.node)
	spare := s.addNode("spare")
	cart := s.deploy("cart", 1, team)[0]
	budget := lab.MinAvailable(s.ns, "shop", 2)
	budget.Spec.Selector.MatchLabels = map[string]string{"team": "shop"}
	s.protect(budget)
	running := s.drain("--surge").Start(t)
	replacement := s.awaitReplacement("web", old)
	node := s.getNode(spare)
	s.Update(t, node, func() {
		node.Spec.Taints = []corev1.Taint{{Key: "example.com/full", Effect: corev1.TaintEffectNoSchedule}}
	})
	lab.Eventually(t, "the other eviction", func() error {
		return s.Client.CoreV1().Pods(s.ns).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: cart.Name}})
	})
	lab.Until(t, "the other workload's new pod", func() bool { return len(s.Pods(t, s.ns, "cart")) == 1 })
	running.Interrupt(t)
	running.Wait(t)

	wantText(t, s.Podberth("release", s.node, "--timeout=15s").Expect(t, 1).Stdout, "PodDisruptionBudget shop")
	s.wantServing(replacement)
	s.addNode("more")
	s.Podberth("release", s.node).Expect(t, 0)
	s.ReadyPods(t, s.ns, "web", 1)
	s.wantServing(&old)
}

func TestRollbackHandsTheReplacementsTrafficBack(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		s := newSite(t, l)
		old := s.deploy("web", 1)[0]
		s.setMinReady("web", 500)
		s.addNode("spare")
		stopServing, stop := s.serve("web"), s.requireHandovers(time.Second)
		running := s.drain("--surge", "--handover-delay=1s").Start(t)
		s.awaitReplacement("web", old)
		l.Podberth("release", s.node).Expect(t, 0)
		wantExit(t, running, 1)
		lab.Until(t, "the replacement to go", func() bool { return len(s.pods()) == 1 })
		s.wantRestored(s.node)
		s.wantServing(&old)
		stopServing()
		if removed := stop(); removed != 1 {
			t.Errorf("%d pods were removed", removed)
		}
	})
}

func TestRollbackThatEndsEarlyLeavesTheReplacementServing(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*site, *lab.Running, *corev1.Pod){
		"Ctrl-C":           func(s *site, release *lab.Running, _ *corev1.Pod) { release.Interrupt(s.t) },
		"the old pod goes": func(s *site, _ *lab.Running, old *corev1.Pod) { must(s.t, s.Objects.Delete(s.t.Context(), old)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, bareLab(t))
			old := s.deploy("web", 1)[0]
			s.setMinReady("web", 500)
			s.addNode("spare")
			s.serve("web")()
			running := s.drain("--surge", "--handover-delay=1m").Start(t)
			replacement := s.awaitReplacement("web", old)
			running.Kill()
			release := s.Podberth("release", s.node).Start(t)
			lab.Until(t, "the replacement's mark", func() bool { return !lab.IsReady(s.getPod(replacement)) })
			end(s, release, &old)
			release.Wait(t)
			s.wantServing(replacement)
		})
	}
}

func TestNodeThatRegistersAgainInMidSurge(t *testing.T) {
	t.Parallel()
	for name, isKilled := range map[string]bool{"under a running drain": false, "after the drain was killed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, bareLab(t))
			old := s.deploy("web", 1)[0]
			running := s.drain("--surge").Start(t)
			s.awaitOutput(running, "cannot be scheduled")
			if isKilled {
				running.Kill()
			}
			must(t, s.Objects.Delete(t.Context(), s.getNode(s.node)))
			again := lab.Node(s.node)
			s.Create(t, again)
			if isKilled {
				wantText(t, s.Podberth("release", s.node).Expect(t, 0).Stdout, "rolled back", old.Name)
			} else {
				running.Wait(t)
			}
			if owner := metav1.GetControllerOf(s.getPod(&old)); owner == nil || owner.Kind != "ReplicaSet" {
				t.Errorf("the pod's controller is %v", owner)
			}
		})
	}
}

// A kubelet may create a mirror pod in any namespace, and annotate its own pods through their status.
func TestForgedRecordMovesNoPod(t *testing.T) {
	t.Parallel()
	l := controlledLab(t)
	s := newSite(t, l)
	victim := s.deploy("web", 1)[0]
	sets, err := s.Client.AppsV1().ReplicaSets(s.ns).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	set, deployment := sets.Items[0], sets.Items[0].OwnerReferences[0]
	stop := s.forbidRemovingReadyPods()
	forge := func(pod *corev1.Pod) {
		forged, err := json.Marshal(record.Record{Version: record.Version, PodUID: string(pod.UID), Backend: "crd",
			Surge: &record.Surge{
				Deployment: record.Owner{Name: deployment.Name, UID: string(deployment.UID)},
				ReplicaSet: record.Owner{Name: set.Name, UID: string(set.UID)},
				Hash:       victim.Labels["pod-template-hash"], Detached: true,
			}})
		must(t, err)
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, record.Key, string(forged))
	}
	kubelet := s.User(t, "system:node:"+s.node, s.ns, "system:nodes")
	mirror := lab.Pod(s.ns, "mirror", lab.BoundTo(s.node), lab.Labelled("app", "web"), lab.Labelled(record.Key, "true"), lab.Annotated(corev1.MirrorPodAnnotationKey, "1"))
	mirror.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: s.node, UID: s.getNode(s.node).UID, Controller: new(true)}}
	_, err = kubelet.Client.CoreV1().Pods(s.ns).Create(t.Context(), mirror, metav1.CreateOptions{})
	must(t, err)
	s.ReadyPods(t, s.ns, "web", 2)
	mirror = s.getPod(mirror)
	forge(mirror)
	_, err = kubelet.Client.CoreV1().Pods(s.ns).UpdateStatus(t.Context(), mirror, metav1.UpdateOptions{})
	must(t, err)

	// The controller drops the record of the second pod, which shows that it has looked at both.
	bare := s.barePod("bare")
	s.Update(t, bare, func() { forge(bare); bare.Labels[record.Key], bare.Labels["app"] = "true", "web" })
	lab.Until(t, "the forged record to be dropped", func() bool { return s.getPod(bare).Annotations[record.Key] == "" })
	s.Podberth("evict", "-n", s.ns, mirror.Name, "--withdraw").Expect(t, 0)
	for _, pod := range []*corev1.Pod{mirror, bare} {
		if latest := s.getPod(pod); latest.Labels["pod-template-hash"] != "" || len(latest.OwnerReferences) != len(pod.OwnerReferences) {
			t.Errorf("pod %s was given to the ReplicaSet: %+v", pod.Name, latest.ObjectMeta)
		}
	}
	s.wantServing(&victim)
	stop()
}

func TestReleaseSaysWhyARollbackFails(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	s.deploy("web", 1)
	running := s.drain("--surge").Start(t)
	lab.Until(t, "a replacement", func() bool { return len(s.pods()) == 2 })
	running.Interrupt(t)
	running.Wait(t)

	proxy := s.Proxy(t, s.Identity)
	writesPod := func(r lab.Request) bool { return lab.Writes(r) && strings.Contains(r.Path, "/pods/") }
	proxy.Inject(writesPod, lab.Always, lab.Refuse(500))
	wantText(t, proxy.Podberth("release", s.node, "--timeout=8s").Expect(t, 1).Stdout,
		"the last attempt failed: roll back pod "+s.ns+"/web")
	s.Podberth("release", s.node).Expect(t, 0)
	s.wantRestored(s.node)
}
