package fix

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

// fullNodes adds full nodes with two stuck pods each, and one node that has room.
func (s *scene) fullNodes(count int) (nodes []*corev1.Node, stuck [][]corev1.Pod) {
	s.t.Helper()
	for i := range count {
		node, app := s.fullNodeNamed(fmt.Sprint("full-", i), fmt.Sprint("holder-", i)), fmt.Sprint("web-", i)
		nodes, stuck = append(nodes, node), append(stuck, s.strand(node, app, 2, rangeFull, lab.BoundTo(node.Name)))
		set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: app}}
		s.Update(s.t, set, func() { set.Spec.Template.Spec.NodeName = "" })
	}
	s.node("roomy")
	s.agents(agentName, count+1)
	return nodes, stuck
}

func TestEveryFullNodeIsCordonedBeforeAPodMoves(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	nodes, _ := s.fullNodes(4)
	if said := s.Podberth("diagnose", "-n", s.ns).Expect(t, 1).Stdout; !strings.Contains(said, "Start with: podberth fix --only pool-exhausted") {
		t.Errorf("diagnose does not offer one command for all the nodes:\n%s", said)
	}
	s.proxy.Inject(lab.Touching("eviction"), 1, before(func() {
		for _, node := range nodes {
			if !reread(s, lab.Node(node.Name)).Spec.Unschedulable {
				t.Errorf("a pod was evicted while %s still took pods", node.Name)
			}
		}
	}))
	s.fix(1, "--yes", "--timeout=20s").steps(slices.Concat(slices.Repeat([]string{"cordon-node done"}, 4), slices.Repeat([]string{"recreate-pod done"}, 4))...)
	for i := range nodes {
		for _, pod := range s.ReadyPods(t, s.ns, fmt.Sprint("web-", i), 2) {
			if pod.Spec.NodeName != s.ns+"-roomy" {
				t.Errorf("%s landed on %s", pod.Name, pod.Spec.NodeName)
			}
		}
	}
}

func TestFailedEvictionDoesNotStopTheOthers(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	_, stuck := s.fullNodes(2)
	refused := &stuck[0][0]
	s.proxy.Inject(request(http.MethodPost, refused.Name+"/eviction"), lab.Always, lab.Refuse(http.StatusInternalServerError))
	s.fix(1, "--yes").steps("cordon-node done", "cordon-node done", "recreate-pod failed", "recreate-pod done")
	for _, pod := range slices.Concat(stuck...) {
		if s.stands(&pod) != (pod.Name == refused.Name) {
			t.Errorf("%s stands: %t", pod.Name, s.stands(&pod))
		}
	}
}

func TestPodIsVettedAgainJustBeforeItGoes(t *testing.T) {
	t.Parallel()
	type setting struct {
		*scene
		node *corev1.Node
		last *corev1.Pod
	}
	for name, test := range map[string]struct {
		// during is the eviction during which the change is made. Only the first is followed by a wait.
		during int
		change func(setting)
		why    string
	}{
		"the other node is cordoned": {1, func(s setting) {
			roomy := lab.Node(s.ns + "-roomy")
			s.Update(s.t, roomy, func() { roomy.Spec.Unschedulable = true })
		}, "no other node"},
		"the cordon is lifted": {2, func(s setting) {
			s.Update(s.t, s.node, func() { s.node.Spec.Unschedulable = false })
		}, "could be scheduled there again"},
		"the pod asks to stay": {2, func(s setting) {
			s.Update(s.t, s.last, func() { s.last.Annotations["karpenter.sh/do-not-disrupt"] = "true" })
		}, "not to evict it"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			full := s.fullNode()
			stuck := s.strand(full, "web", 3, rangeFull)
			s.node("roomy")
			s.agents(agentName, 2)
			evictions := 0
			s.proxy.Inject(lab.Touching("eviction"), test.during, after(func() {
				if evictions++; evictions == test.during {
					s.ReadyPods(t, s.ns, "web", test.during)
					test.change(setting{s, full, &stuck[2]})
				}
			}))
			s.fix(1, "node/"+full.Name, "--yes", "--timeout=5s").refuses("recreate-pod", test.why)
			if !s.stands(&stuck[2]) {
				t.Error("the last pod was evicted")
			}
		})
	}
}
