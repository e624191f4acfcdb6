package guides_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podberth/podberth/test/lab"
)

const shop = "shop"

// startCluster starts a cluster of the guide's own, because the guides use fixed names and read every node.
func startCluster(t *testing.T) *lab.Lab {
	l := lab.Start(t, lab.Options{})
	l.Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: shop}})
	lab.Eventually(t, "the namespace to admit pods", func() error {
		return l.Objects.Create(t.Context(), lab.Pod(shop, "probe"), client.DryRunAll)
	})
	return l
}

// addNode returns once the node takes pods. A guide's pods begin on worker-1 because worker-2 is added after them.
func addNode(t *testing.T, l *lab.Lab, name string, options ...lab.NodeOption) {
	l.Create(t, lab.Node(name, options...))
	lab.Until(t, name+" to take pods", func() bool { return len(getNode(t, l, name).Spec.Taints) == 0 })
}

func getNode(t *testing.T, l *lab.Lab, name string) *corev1.Node {
	node, err := l.Client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
	must(t, err)
	return node
}

// awaitAvailable waits until a Deployment's own status counts its pod.
func awaitAvailable(t *testing.T, l *lab.Lab, name string) {
	l.Kubectl("-n", shop, "rollout", "status", "deployment/"+name).Expect(t, 0)
}

// wantOn waits for an app's one Ready pod, and checks its node.
func wantOn(t *testing.T, l *lab.Lab, app, node string) {
	t.Helper()
	if pod := l.ReadyPods(t, shop, app, 1)[0]; pod.Spec.NodeName != node {
		t.Errorf("pod %s is on %s, want %s", pod.Name, pod.Spec.NodeName, node)
	}
}

// awaitPod returns a pod of an app on a node, Ready or not.
func awaitPod(t *testing.T, l *lab.Lab, app, node string) (found *corev1.Pod) {
	lab.Until(t, "a pod of "+app+" on "+node, func() bool {
		for _, pod := range l.Pods(t, shop, app) {
			if pod.Spec.NodeName == node {
				found = &pod
			}
		}
		return found != nil
	})
	return found
}

// steer sets one of the annotations that a simulated kubelet obeys.
func steer(t *testing.T, l *lab.Lab, pod *corev1.Pod, annotation, value string) {
	l.Update(t, pod, func() { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotation, value) })
}
