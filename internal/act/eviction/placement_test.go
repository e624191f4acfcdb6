package eviction_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/eviction/surge"
	"github.com/podberth/podberth/test/lab"
)

// uncordoned starts the Deployment web on the rig's only node, and leaves that open to a replacement.
func (r *rig) uncordoned(options ...lab.PodOption) (*corev1.Node, *appsv1.Deployment, *corev1.Pod) {
	node, deployment := r.addNode(), lab.Deployment(r.ns, "web", 1, append(options, r.here())...)
	r.Create(r.t, deployment)
	return node, deployment, &r.ReadyPods(r.t, r.ns, "web", 1)[0]
}

// advanceUntil surges a pod without an engine, so that a test can act between two steps.
func (r *rig) advanceUntil(pod *corev1.Pod, what string, reached func(*podstate.Pod, protocol.Report) bool) {
	pods := podstate.Client{Kube: r.Client, Clock: clock.RealClock{}, API: store.InProcess}
	surger := surge.Surger{Runner: handover.Runner{Client: pods}}
	lab.Until(r.t, what, func() bool {
		current, err := podstate.Decode(r.reread(pod))
		must(r.t, err)
		report, err := surger.Advance(r.t.Context(), current, true)
		if apierrors.IsConflict(err) {
			return false // every write is pinned, and the engine too answers this by reading again
		}
		must(r.t, err)
		return reached(current, report)
	})
}

func (r *rig) detach(pod *corev1.Pod) {
	r.advanceUntil(pod, "the pod to be detached", func(pod *podstate.Pod, _ protocol.Report) bool {
		return pod.Record.IsDetached()
	})
}

// The other node is busier, so the scheduler prefers the pod's own for as long as it does not count the pod.
func TestSurgeLeavesANodeThatIsNotCordoned(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		_, _, pod := r.uncordoned()
		spare := r.addNode()
		ballast := lab.Pod(r.ns, "ballast", lab.BoundTo(spare.Name))
		ballast.Spec.Containers[0].Resources.Requests = corev1.ResourceList{
			corev1.ResourceCPU: *resource.NewMilliQuantity(spare.Status.Allocatable.Cpu().MilliValue()/2, resource.DecimalSI),
		}
		r.Create(t, ballast, lab.MaxUnavailable(r.ns, "web", 0))
		r.ReadyPods(t, r.ns, "ballast", 1)
		r.forbidOutage("web")
		r.awaitGone(r.file(surging(pod)), pod)
		if moved := r.ReadyPods(t, r.ns, "web", 1)[0]; moved.Spec.NodeName != spare.Name {
			t.Errorf("the replacement runs on %s", moved.Spec.NodeName)
		}
	})
}

func TestSurgeWithNowhereElseToGoAsksForACordon(t *testing.T) {
	t.Parallel()
	endings := map[string]func(*testing.T, *rig, *corev1.Node, *corev1.Pod){
		"withdrawn": func(_ *testing.T, r *rig, _ *corev1.Node, pod *corev1.Pod) {
			r.withdraw(surging(pod))
			r.awaitAsBefore("web", *pod)
		},
		"cordoned": func(t *testing.T, r *rig, node *corev1.Node, pod *corev1.Pod) {
			r.cordon(node)
			spare := r.addNode()
			r.awaitGone(surging(pod), pod)
			if moved := r.ReadyPods(t, r.ns, "web", 1)[0]; moved.Spec.NodeName != spare.Name {
				t.Errorf("the replacement runs on %s", moved.Spec.NodeName)
			}
		},
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			onBackends(t, []store.API{store.CRD}, func(t *testing.T, r *rig) {
				node, _, pod := r.uncordoned()
				r.Create(t, lab.MinAvailable(r.ns, "web", 1))
				r.forbidOutage("web")
				r.await(r.file(surging(pod)), eviction.Held, string(protocol.CannotSurge), "kubectl cordon "+node.Name)
				r.expectAlive(pod)
				end(t, r, node, pod)
			})
		})
	}
}

func TestRolloutRetiresAPodWhoseReplacementWasMisplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.InProcess)
	_, deployment, pod := r.uncordoned(lab.ReadyAfter(500 * time.Millisecond))
	r.Create(t, lab.MaxUnavailable(r.ns, "web", 0))
	r.forbidOutage("web")
	r.advanceUntil(pod, "a misplaced replacement", func(pod *podstate.Pod, _ protocol.Report) bool {
		return metav1.IsControlledBy(pod, deployment)
	})
	r.Update(t, deployment, func() { deployment.Spec.Template.Spec.Containers[0].Image = "example.com/web:2" })
	lab.Until(t, "the rollout", func() bool {
		set, err := r.Client.AppsV1().ReplicaSets(r.ns).Get(t.Context(), pod.OwnerReferences[0].Name, metav1.GetOptions{})
		return err == nil && *set.Spec.Replicas == 0
	})
	lab.Until(t, "the outdated pod to go", func() bool {
		_, err := eviction.RollBack(t.Context(), r.Client, store.TargetOf(pod))
		must(t, err)
		return r.reread(pod) == nil
	})
	if left := r.ReadyPods(t, r.ns, "web", 1)[0]; left.Spec.Containers[0].Image != "example.com/web:2" {
		t.Errorf("%s still serves", left.Spec.Containers[0].Image)
	}
}

func TestMisplacedReplacementStaysWhileABudgetCountsOnIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.InProcess)
	_, _, pod := r.uncordoned()
	r.Create(t, lab.MinAvailable(r.ns, "web", 2))
	r.detach(pod)
	both := r.ReadyPods(t, r.ns, "web", 2)
	r.await(r.file(surging(pod)), eviction.Running, "same node", "Waiting for PodDisruptionBudget web")
	for i := range both {
		r.expectAlive(&both[i])
	}
}

func TestBrokenPodGivesWayToAReplacementOnItsOwnNode(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.InProcess)
	_, _, pod := r.uncordoned()
	r.UpdateStatus(t, pod, func() {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
	})
	r.detach(pod)
	var serving corev1.Pod
	lab.Until(t, "the replacement to be Ready", func() bool {
		for _, serving = range r.Pods(t, r.ns, "web") {
			if lab.IsReady(&serving) {
				return true
			}
		}
		return false
	})
	r.awaitGone(r.file(surging(pod)), pod)
	r.expectAlive(&serving)
}
