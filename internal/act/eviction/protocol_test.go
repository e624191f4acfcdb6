package eviction_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/clock"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/test/lab"
)

type states = map[string]lifecycle.ResponderStateType

func TestPodWithoutRespondersGoesAtOnce(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		pod := r.runningPod("plain")
		r.awaitGone(r.file(request(pod)), pod)
		stored := r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{protocol.Evictor: "Completed"})
		if stored == nil {
			return
		}
		if stored.Labels["example.com/test"] != "requester" || stored.Labels[protocol.Evictor] != "responder" {
			t.Errorf("labels are %v", stored.Labels)
		}
		if len(stored.OwnerReferences) != 1 || stored.OwnerReferences[0].Name != request(pod).Name() {
			t.Errorf("owners are %v", stored.OwnerReferences)
		}
		var managers []string
		for _, entry := range stored.ManagedFields {
			if entry.Subresource == "status" && entry.Operation == metav1.ManagedFieldsOperationApply {
				managers = append(managers, entry.Manager)
			}
		}
		if slices.Sort(managers); !slices.Equal(managers, []string{protocol.Evictor, store.EngineManager}) {
			t.Errorf("the status was applied by %v", managers)
		}
	})
}

func TestBudgetBlocksUntilItOpens(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		budget := lab.MinAvailable(r.ns, "guarded", 1)
		pod := r.runningPod("guarded")
		r.Create(t, budget)
		filed := r.file(request(pod))
		if progress := r.await(filed, eviction.Running, "Blocked by PodDisruptionBudget guarded", "attempts="); !progress.Blocked || progress.Final {
			t.Errorf("progress is %+v, want blocked and not final", progress)
		}
		r.expectAlive(pod)
		r.Update(t, budget, func() { budget.Spec.MinAvailable = new(intstr.FromInt32(0)) })
		r.awaitGone(filed, pod)
	})
}

func TestWithdrawalCancels(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		budget := lab.MinAvailable(r.ns, "guarded", 1)
		pod := r.runningPod("guarded")
		r.Create(t, budget)
		filed := r.file(request(pod))
		r.await(filed, eviction.Running, "Blocked by")
		r.withdraw(filed)
		r.await(filed, eviction.Canceled)
		r.awaitEviction(pod, "Failed", "CanceledDueToNoRequesters", states{protocol.Evictor: "Canceled"})

		// The budget opens, and a second pod's eviction proves that the engine has had its chance.
		r.Update(t, budget, func() { budget.Spec.MinAvailable = new(intstr.FromInt32(0)) })
		witness := r.runningPod("witness", lab.Labelled("other", "pod"))
		r.awaitGone(r.file(request(witness)), witness)
		r.expectAlive(pod)

		r.awaitGone(r.file(filed), pod)
		r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{protocol.Evictor: "Completed"})
	})
}

func TestOneOfTwoWithdrawalsChangesNothing(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		budget := lab.MinAvailable(r.ns, "guarded", 1)
		pod := r.runningPod("guarded")
		r.Create(t, budget)
		first, second := request(pod), request(pod)
		second.Requester = "example.org/other"
		r.await(r.file(first), eviction.Running, "Blocked by")
		r.await(r.file(second), eviction.Running, "Blocked by")
		r.withdraw(first)
		r.await(first, eviction.Running, "Blocked by")
		must(t, r.Objects.Delete(t.Context(), budget))
		r.awaitGone(second, pod)
		if stored := r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{protocol.Evictor: "Completed"}); stored != nil {
			want := []lifecycle.Requester{{Name: "example.com/test", Intent: "Withdrawn"}, {Name: "example.org/other", Intent: "Eviction"}}
			got := slices.SortedFunc(slices.Values(stored.Status.Requesters), func(a, b lifecycle.Requester) int { return strings.Compare(a.Name, b.Name) })
			if all := r.store.Evictions().All(); len(all) != 1 || !slices.Equal(got, want) {
				t.Errorf("there are %d Evictions, with requesters %v", len(all), got)
			}
		}
	})
}

func TestSilentResponderIsInterrupted(t *testing.T) {
	onBackends(t, []store.API{store.CRD}, func(t *testing.T, r *rig) {
		r.deadline = 2 * time.Second
		pod := r.runningPod("db", lab.Annotated(api.RespondersAnnotation, "example.com/b=2000, example.com/a=3000"))
		r.awaitGone(r.file(request(pod)), pod)
		stored := r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{"example.com/a": "Interrupted", "example.com/b": "Interrupted", protocol.Evictor: "Completed"})
		for i, report := range stored.Status.Responders[1:] {
			if before := stored.Status.Responders[i]; report.StartTime.Sub(before.StartTime.Time) < r.deadline {
				t.Errorf("%s started at %v, and %s at %v", before.Name, before.StartTime, report.Name, report.StartTime)
			}
		}
	})
}

// complete speaks for the active responder.
func (r *rig) complete(pod *corev1.Pod, responder string) {
	r.t.Helper()
	lab.Eventually(r.t, responder+" to complete", func() error {
		live := protocol.Live(r.store.Evictions().For(store.TargetOf(pod)))
		if live == nil || protocol.Active(&live.Status) == nil || protocol.Active(&live.Status).Name != responder {
			return fmt.Errorf("the eviction is %v", live)
		}
		_, err := r.store.ApplyResponderStatus(r.t.Context(), live, protocol.Beat(*protocol.Active(&live.Status), protocol.Done("Done."), time.Now()))
		return err
	})
}

func TestRespondersTakeTurnsInTheServersOrder(t *testing.T) {
	onBackends(t, storedBackends, func(t *testing.T, r *rig) {
		order := []string{"z.org/first=9000", "example.com/z=5000", "a.example.com/a=5000", "a.example.com/b=5000", "a.org/a=5000"}
		listed := slices.Clone(order)
		slices.Reverse(listed)
		pod := r.runningPod("db", lab.Annotated(api.RespondersAnnotation, strings.Join(listed, ",")))
		filed := r.file(request(pod))
		for _, entry := range order {
			r.expectAlive(pod)
			name, _, _ := strings.Cut(entry, "=")
			r.complete(pod, name)
		}
		r.awaitGone(filed, pod)
	})
}

func TestRespondersInThePodSpec(t *testing.T) {
	onBackends(t, []store.API{store.Native}, func(t *testing.T, r *rig) {
		pod := r.runningPod("db", func(template *corev1.PodTemplateSpec) {
			template.Spec.EvictionResponders = []corev1.EvictionResponder{{Name: "example.com/migrate", Priority: new(int32(10000))}}
		})
		filed := r.file(request(pod))
		r.complete(pod, "example.com/migrate")
		r.awaitGone(filed, pod)
	})
}

func TestFailedAttemptIsFollowedByAnother(t *testing.T) {
	t.Parallel()
	for _, api := range storedBackends {
		t.Run(string(api), func(t *testing.T) {
			r := newRig(t, api)
			budget := lab.MinAvailable(r.ns, "guarded", 1)
			pod := r.runningPod("guarded")
			r.Create(t, budget)
			filed := r.file(request(pod))
			r.await(filed, eviction.Running, "Blocked by")
			r.complete(pod, protocol.Evictor)
			failed := r.awaitEviction(pod, "Failed", "NoFurtherResponder", states{protocol.Evictor: "Completed"})
			must(t, r.Objects.Delete(t.Context(), budget))
			r.awaitGone(filed, pod)
			second := r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{protocol.Evictor: "Completed"})
			if waited := second.CreationTimestamp.Sub(protocol.Failure(failed.Status.Conditions).LastTransitionTime.Time); waited < 5*time.Second {
				t.Errorf("the second attempt came after %s", waited)
			}
		})
	}
}

func TestNamesakeIsNeverEvicted(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		r.addNode()
		budget := lab.MinAvailable(r.ns, "db", 1)
		r.Create(t, lab.StatefulSet(r.ns, "db", 1, r.here()), budget)
		old := &r.ReadyPods(t, r.ns, "db", 1)[0]
		filed := r.file(request(old))
		r.await(filed, eviction.Running, "Blocked by")

		r.stop()
		must(t, r.Client.CoreV1().Pods(r.ns).Delete(t.Context(), old.Name, metav1.DeleteOptions{}))
		lab.Until(t, "the old pod to go", func() bool { return r.reread(old) == nil })
		namesake := &r.ReadyPods(t, r.ns, "db", 1)[0]
		must(t, r.Objects.Delete(t.Context(), budget))
		r.start()
		r.await(filed, eviction.Gone)

		late := request(old)
		late.Requester = "example.com/late"
		r.await(r.file(late), eviction.Gone)
		r.expectAlive(namesake)
	})
}

func TestRefusals(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		r.addNode()
		r.Create(t, lab.DaemonSet(r.ns, "agent", r.here()))
		daemon := &r.ReadyPods(t, r.ns, "agent", 1)[0]
		r.await(r.file(request(daemon)), eviction.Refused, "DaemonSet agent")
		r.awaitEviction(daemon, "Failed", "EvictionInvalid", states{})

		mirror := lab.Pod(r.ns, "static", lab.BoundTo(daemon.Spec.NodeName), lab.Annotated(corev1.MirrorPodAnnotationKey, "hash"))
		r.Create(t, mirror)
		r.await(r.file(request(mirror)), eviction.Refused, "mirror pod")

		typo := lab.Pod(r.ns, "typo", lab.BoundTo(daemon.Spec.NodeName), lab.Annotated(api.RespondersAnnotation, "example.com/migrate"))
		r.Create(t, typo)
		filed := r.file(request(typo))
		r.await(filed, eviction.Refused, "needs a priority")
		r.Update(t, typo, func() { delete(typo.Annotations, api.RespondersAnnotation) })
		r.awaitGone(filed, typo)

		r.expectAlive(daemon)
		r.expectAlive(mirror)
		if r.store != nil && len(r.store.Evictions().For(store.TargetOf(daemon))) != 1 {
			t.Error("the refusal of the DaemonSet's pod was not final")
		}
	})
}

func TestOthersRespondersHoldAPodInProcess(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.InProcess)
	pod := r.runningPod("db", lab.Annotated(api.RespondersAnnotation, "example.com/migrate=10000"))
	r.await(r.file(request(pod)), eviction.Refused, "held", "example.com/migrate", "controller")
	r.expectAlive(pod)
}

func TestFinishedPodIsLeftInPlace(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		pod := lab.Pod(r.ns, "done", lab.BoundTo(r.addNode().Name), lab.ExitAfter(0, 0))
		r.Create(t, pod)
		lab.Until(t, "the pod to finish", func() bool { return podutil.IsTerminal(r.reread(pod)) })
		r.await(r.file(request(pod)), eviction.Gone)
		r.awaitEviction(pod, "TargetEvicted", "PodTerminal", states{})
		r.expectAlive(pod)
	})
}

func TestOnlyOurOwnEndedRequestsAreCollected(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.CRD)
	pod := r.runningPod("web")
	ours := r.file(request(pod))
	r.awaitGone(ours, pod)
	stored, err := r.store.Requests().Get(t.Context(), r.ns, ours.Name())
	must(t, err)
	_, err = r.store.Requests().Create(t.Context(), &lifecycle.EvictionRequest{ObjectMeta: metav1.ObjectMeta{Namespace: r.ns, Name: "theirs"}, Spec: stored.Spec})
	must(t, err)
	lab.Until(t, "the second request to end", func() bool {
		theirs, err := r.store.Requests().Get(t.Context(), r.ns, "theirs")
		return err == nil && protocol.IsEvicted(theirs.Status.Conditions)
	})
	r.stop()
	// It must own the Eviction, or Kubernetes would collect that along with our request.
	lab.Until(t, "both requests to own the Eviction", func() bool { return len(r.store.Evictions().All()[0].OwnerReferences) == 2 })

	r.clock = laterClock{by: 2 * time.Hour}
	r.start()
	r.await(ours, eviction.Absent)
	r.stop()
	theirs, err := r.store.Requests().Get(t.Context(), r.ns, "theirs")
	must(t, err)
	must(t, r.store.Requests().Delete(t.Context(), theirs))
	r.start()
	lab.Until(t, "the Eviction to be collected", func() bool { return len(r.store.Evictions().All()) == 0 })
}

type laterClock struct {
	clock.RealClock
	by time.Duration
}

func (c laterClock) Now() time.Time { return time.Now().Add(c.by) }

func TestEngineStandsDownBesideAnotherController(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.Native)
	_, pod := r.cornered("web", 1, lab.Annotated(api.RespondersAnnotation, api.SurgeResponder+"=5000"))
	r.addNode()
	filed := request(pod)
	must(t, r.client.File(t.Context(), filed))

	// Play Kubernetes' own controller up to the turn of our surge responder.
	evictions := r.Client.LifecycleV1alpha1().Evictions(r.ns)
	theirs, err := evictions.Create(t.Context(), &lifecycle.Eviction{
		ObjectMeta: metav1.ObjectMeta{Name: "theirs"},
		Spec:       lifecycle.EvictionSpec{Target: lifecycle.EvictionTarget{Pod: &lifecycle.EvictionPodReference{Name: pod.Name, UID: pod.UID}}},
	}, metav1.CreateOptions{})
	must(t, err)
	theirs.Status = lifecycle.EvictionStatus{
		ObservedGeneration: new(int64(1)),
		TargetResponders: []lifecycle.TargetResponder{
			{Name: api.SurgeResponder, Priority: new(int32(5000)), State: "Active"}, {Name: protocol.Evictor, Priority: new(int32(100)), State: "Inactive"},
		},
		Responders: []lifecycle.ResponderStatus{{Name: api.SurgeResponder, StartTime: new(metav1.Now())}, {Name: protocol.Evictor}},
	}
	_, err = evictions.UpdateStatus(t.Context(), theirs, metav1.UpdateOptions{FieldManager: "evictionrequest-controller"})
	must(t, err)

	proxy := r.Proxy(t, r.Identity)
	r.config = proxy.Config
	r.start()
	lab.Until(t, "the surge to complete", func() bool {
		theirs, err = evictions.Get(context.Background(), "theirs", metav1.GetOptions{})
		return err == nil && theirs.Status.Responders[0].CompletionTime != nil
	})
	r.stop()
	for _, write := range proxy.Requests(lab.Writes) {
		if write.Query.Get("fieldManager") != api.SurgeResponder && !strings.HasSuffix(write.Path, "/pods/"+pod.Name) {
			t.Errorf("the engine did more than respond: %s %s", write.Method, write.Path)
		}
	}
}
