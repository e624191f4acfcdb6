package eviction_test

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/precheck"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/eviction/surge"
	"github.com/podberth/podberth/test/lab"
)

// cornered starts a Deployment on a node of its own and cordons that, so that a replacement waits for addNode.
func (r *rig) cornered(app string, replicas int32, options ...lab.PodOption) (*appsv1.Deployment, *corev1.Pod) {
	node := r.addNode()
	deployment := lab.Deployment(r.ns, app, replicas, append(options, r.here())...)
	r.Create(r.t, deployment)
	pods := r.ReadyPods(r.t, r.ns, app, int(replicas))
	r.cordon(node)
	// The scheduler may learn of the cordon later than of a new pod, but not later than of its taint.
	lab.Until(r.t, "the cordon's taint", func() bool {
		current, err := r.Client.CoreV1().Nodes().Get(r.t.Context(), node.Name, metav1.GetOptions{})
		return err == nil && len(current.Spec.Taints) > 0
	})
	return deployment, &pods[0]
}

func TestSurgeKeepsAReadyEndpoint(t *testing.T) {
	budgets := map[string]func(ns, name string) *policyv1.PodDisruptionBudget{
		"no budget":        func(ns, _ string) *policyv1.PodDisruptionBudget { return lab.MinAvailable(ns, "unrelated", 1) },
		"minAvailable 1":   func(ns, name string) *policyv1.PodDisruptionBudget { return lab.MinAvailable(ns, name, 1) },
		"maxUnavailable 0": func(ns, name string) *policyv1.PodDisruptionBudget { return lab.MaxUnavailable(ns, name, 0) },
	}
	t.Parallel()
	for name, budget := range budgets {
		t.Run(name, func(t *testing.T) {
			onBackends(t, everyBackend, func(t *testing.T, r *rig) {
				deployment, pod := r.cornered("web", 1, lab.ReadyAfter(500*time.Millisecond))
				r.Create(t, budget(r.ns, "web"))
				r.forbidOutage("web")
				filed := r.file(surging(pod))
				r.await(filed, eviction.Running, "cannot be scheduled", "unschedulable")
				r.expectAlive(pod)

				spare := r.addNode()
				r.awaitGone(filed, pod)
				r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{api.SurgeResponder: "Completed", protocol.Evictor: "Completed"})
				if pods := r.Pods(t, r.ns, "web"); len(pods) != 1 || pods[0].Spec.NodeName != spare.Name || !lab.IsReady(&pods[0]) {
					t.Errorf("the pods are %v", pods)
				}
				after, err := r.Client.AppsV1().Deployments(r.ns).Get(t.Context(), "web", metav1.GetOptions{})
				if must(t, err); after.Generation != deployment.Generation {
					t.Error("the Deployment's spec was changed")
				}
			})
		})
	}
}

func TestSurgeWaitsForEndpointSlices(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.InProcess)
	_, pod := r.cornered("web", 1)
	r.forbidOutage("web")
	// The engine sees the slices as they are now, as if their controller had stalled.
	frozen, err := r.Client.DiscoveryV1().RESTClient().Get().Namespace(r.ns).Resource("endpointslices").SetHeader("Accept", "application/json").DoRaw(t.Context())
	must(t, err)
	proxy := r.Proxy(t, r.Identity)
	proxy.Inject(lab.Touching("endpointslices"), lab.Always, replyJSON(200, string(frozen)))
	r.config = proxy.Config
	r.addNode()
	filed := r.file(surging(pod))
	r.await(filed, eviction.Running, "ready endpoint of Service web")
	r.expectAlive(pod)
	proxy.Mend()
	r.awaitGone(filed, pod)
}

// The replacement is alone on its node and the others share one, so a ReplicaSet left to itself would delete one of them.
func TestWithdrawnSurgeRemovesTheReplacementAndNoOtherPod(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		_, pod := r.cornered("web", 3)
		before := r.Pods(t, r.ns, "web")
		r.Create(t, lab.MinAvailable(r.ns, "web", 4))
		r.forbidOutage("web")
		r.addNode()
		filed := r.file(surging(pod))
		r.await(filed, eviction.Running, "Blocked by")
		r.ReadyPods(t, r.ns, "web", 4)
		r.withdraw(filed)
		r.await(filed, eviction.Canceled)
		r.awaitAsBefore("web", before...)
	})
}

func TestSurgeUnderAQuotaSaysWhyAndRollsBack(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		_, pod := r.cornered("web", 1)
		quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: r.ns, Name: "one-pod"}}
		quota.Spec.Hard = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}
		r.Create(t, quota)
		r.UpdateStatus(t, quota, func() { quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: quota.Spec.Hard} })
		lab.Until(t, "the quota to be enforced", func() bool {
			_, err := r.Client.CoreV1().Pods(r.ns).Create(t.Context(), lab.Pod(r.ns, "probe"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return apierrors.IsForbidden(err)
		})
		expectProblem(t, r.checker().Surge(t.Context(), pod), precheck.Blocks, "1 of 1 pods")
		filed := r.file(surging(pod))
		r.await(filed, eviction.Running, "cannot be created", "one-pod")
		r.withdraw(filed)
		r.awaitAsBefore("web", *pod)
	})
}

func TestSurgeLeavesASharedBudgetAsStrongAsItWas(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		_, pod := r.cornered("web", 1, lab.Labelled("team", "shop"))
		r.addNode()
		r.Create(t, lab.Deployment(r.ns, "cart", 1, r.here(), lab.Labelled("team", "shop")))
		r.ReadyPods(t, r.ns, "cart", 1)
		budget := lab.MaxUnavailable(r.ns, "shop", 0)
		budget.Spec.Selector.MatchLabels = map[string]string{"team": "shop"}
		r.Create(t, budget)
		r.await(r.file(surging(pod)), eviction.Held, "PodDisruptionBudget shop is shared")
		r.awaitAsBefore("web", *pod)
	})
}

func TestRollbackAfterARolloutEvictsTheOutdatedPod(t *testing.T) {
	t.Parallel()
	for name, history := range map[string]int32{"pruned": 0, "scaled to zero": 10} {
		t.Run(name, func(t *testing.T) {
			onBackends(t, everyBackend, func(t *testing.T, r *rig) {
				deployment, pod := r.cornered("web", 1)
				r.forbidOutage("web")
				filed := r.file(surging(pod))
				r.await(filed, eviction.Running, "cannot be scheduled")
				r.Update(t, deployment, func() {
					deployment.Spec.RevisionHistoryLimit = &history
					deployment.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(1))
					deployment.Spec.Template.Spec.Containers[0].Image = "example.com/web:2"
				})
				r.await(filed, eviction.Running, "rollout has replaced")
				r.withdraw(filed)
				r.await(filed, eviction.Canceled)
				r.expectAlive(pod) // it is all that serves

				r.stop()
				r.addNode()
				r.ReadyPods(t, r.ns, "web", 2)
				lab.Until(t, "the old ReplicaSet to be pruned, if it is to be", func() bool {
					_, err := r.Client.AppsV1().ReplicaSets(r.ns).Get(t.Context(), pod.OwnerReferences[0].Name, metav1.GetOptions{})
					return apierrors.IsNotFound(err) == (history == 0)
				})
				r.start()
				lab.Until(t, "the outdated pod to go", func() bool {
					if r.api == store.InProcess {
						// A command repeats a rollback that waits, as this one does for the pod's handover.
						_, err := eviction.RollBack(t.Context(), r.Client, filed.Target)
						must(t, client.IgnoreNotFound(err))
					}
					return r.reread(pod) == nil
				})
				if left := r.ReadyPods(t, r.ns, "web", 1)[0]; left.Spec.Containers[0].Image != "example.com/web:2" {
					t.Errorf("%s still serves", left.Spec.Containers[0].Image)
				}
			})
		})
	}
}

// forbidTwoDetached fails the test if two running pods of an app are ever detached at once.
func (r *rig) forbidTwoDetached(app string) {
	watcher, err := r.Client.CoreV1().Pods(r.ns).Watch(r.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	must(r.t, err)
	detached := map[types.UID]bool{}
	follow(r.t, watcher, func(event watch.Event) {
		pod := event.Object.(*corev1.Pod)
		if delete(detached, pod.UID); pod.DeletionTimestamp == nil && isDetached(r.t, pod) {
			detached[pod.UID] = true
		}
		if len(detached) > 1 {
			r.t.Errorf("%d pods are detached at once", len(detached))
		}
	})
}

func TestDeploymentSurgesOnePodAtATime(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		r.cornered("web", 3)
		pods := r.Pods(t, r.ns, "web")
		r.Create(t, lab.MaxUnavailable(r.ns, "web", 0))
		r.forbidTwoDetached("web")
		r.addNode()
		for i := range pods {
			r.file(surging(&pods[i]))
		}
		for i := range pods {
			r.awaitGone(surging(&pods[i]), &pods[i])
		}
		r.ReadyPods(t, r.ns, "web", 3)
	})
}

func TestSeparateCommandsSurgeOnePodAtATime(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.InProcess)
	r.cornered("web", 4)
	pods := r.Pods(t, r.ns, "web")
	r.forbidTwoDetached("web")
	r.addNode()
	for i := range pods {
		must(t, eviction.InProcess(t.Context(), r.Client, false).File(t.Context(), surging(&pods[i])))
	}
	lab.Until(t, "every pod to be replaced", func() bool {
		return !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return r.reread(&pod) != nil })
	})
}

// stayAway stops the engine for longer than the deadline, and returns once the next has sent a heartbeat.
func (r *rig) stayAway(filed eviction.Request) {
	r.stop()
	heartbeat := func() time.Time {
		return r.store.Evictions().For(filed.Target)[0].Status.Responders[0].HeartbeatTime.Time
	}
	lab.Until(r.t, "the deadline to pass", func() bool { return time.Since(heartbeat()) > 3*r.deadline })
	last := heartbeat()
	r.start()
	lab.Until(r.t, "a new heartbeat", func() bool { return heartbeat().After(last) })
}

func TestControllerRollsBackADeadCommandsSurgeOnceItHasExpired(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.CRD)
	_, pod := r.cornered("web", 1)
	// The command's clock is slow, so that its record expires within seconds.
	past := clocktesting.NewFakePassiveClock(time.Now().Add(-55 * time.Second))
	command := podstate.Client{Kube: r.Client, Clock: past, API: store.InProcess}
	detached := &podstate.Pod{Pod: pod}
	lab.Until(t, "the pod to be detached", func() bool {
		_, err := surge.Surger{Runner: handover.Runner{Client: command}}.Advance(t.Context(), detached, true)
		must(t, err)
		return detached.Record.IsDetached()
	})
	r.start()
	r.awaitAsBefore("web", *pod)
	if !detached.Record.IsAbandoned(time.Now()) {
		t.Error("the surge was rolled back while its command could have been alive")
	}
}

func TestSurgeIsResumedAfterAnAbsence(t *testing.T) {
	onBackends(t, []store.API{store.CRD}, func(t *testing.T, r *rig) {
		r.deadline = time.Second
		_, pod := r.cornered("web", 1, lab.Annotated(api.RespondersAnnotation, api.SurgeResponder+"=5000"))
		r.forbidOutage("web")
		filed := r.file(request(pod))
		r.await(filed, eviction.Running, "cannot be scheduled")
		r.stayAway(filed)
		r.expectAlive(pod)
		r.addNode()
		r.awaitGone(filed, pod)
		r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{api.SurgeResponder: "Completed", protocol.Evictor: "Completed"})
	})
}

func TestSurgeIsRolledBackWhenItsRequestVanishedMeanwhile(t *testing.T) {
	onBackends(t, storedBackends, func(t *testing.T, r *rig) {
		_, pod := r.cornered("web", 1)
		filed := r.file(surging(pod))
		r.await(filed, eviction.Running, "cannot be scheduled")
		r.stop()
		must(t, r.client.Delete(t.Context(), filed))
		for _, stored := range r.store.Evictions().All() {
			must(t, store.DeleteLatest(t.Context(), r.store.Evictions(), r.ns, stored.Name))
		}
		r.start()
		r.awaitAsBefore("web", *pod)
	})
}

func TestSurgeAskedForAfterTheRespondersWereFixed(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		_, pod := r.cornered("web", 1)
		r.Create(t, lab.MinAvailable(r.ns, "web", 1))
		r.forbidOutage("web")
		r.addNode()
		r.await(r.file(request(pod)), eviction.Running, "Blocked by")
		late := surging(pod)
		late.Requester = "example.com/late"
		r.awaitGone(r.file(late), pod)
	})
}

func TestPodThatCannotSurge(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		r.addNode()
		r.Create(t, lab.StatefulSet(r.ns, "db", 1, r.here(), lab.Annotated(api.RespondersAnnotation, api.SurgeResponder+"=5000")))
		pod := &r.ReadyPods(t, r.ns, "db", 1)[0]
		r.await(r.file(surging(pod)), eviction.Held, "cannot surge", "StatefulSet db")
		r.expectAlive(pod)

		// Asked for by the pod alone, the responder declines and the eviction goes ahead.
		r.awaitGone(r.file(request(pod)), pod)
		if stored := r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{api.SurgeResponder: "Completed", protocol.Evictor: "Completed"}); stored != nil {
			want := "Declined: the pod cannot surge because it belongs to StatefulSet db, " +
				"and only the pods of a Deployment can surge."
			if got := *stored.Status.Responders[0].Message; got != want {
				t.Errorf("the responder said %q", got)
			}
		}
	})
}

func TestSurgingDeploymentScaledToZeroLosesItsPod(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.InProcess)
	deployment, pod := r.cornered("web", 1)
	r.Create(t, lab.MinAvailable(r.ns, "web", 1))
	filed := r.file(surging(pod))
	r.await(filed, eviction.Running, "cannot be scheduled")
	r.Update(t, deployment, func() { deployment.Spec.Replicas = new(int32(0)) })
	r.awaitGone(filed, pod)
}
