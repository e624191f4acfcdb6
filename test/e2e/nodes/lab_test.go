package nodes

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podberth/podberth/test/lab"
	"github.com/podberth/podberth/test/nodelab"
)

// A test that counts no failed request proves something only if the load can see one.
func TestLoadCountsAnswersAndFailures(t *testing.T) {
	c := nodelab.Shared(t)
	ns := c.Namespace(t)
	pod, service := lab.Pod(ns, "web", nodelab.ServeAbrupt, nodelab.On(c.Nodes[0])), lab.Service(ns, "web")
	c.Create(t, pod, service)
	c.ReadyPods(t, ns, "web", 1)

	report := c.StartLoad(t, c.Nodes[2], service).Stop(t)
	if report.NewConnections.LastAnswer["web"].IsZero() || report.NewConnections.Failed+report.KeptAliveGET.Failed+report.KeptAlivePOST.Failed > 0 {
		t.Errorf("want only answers from a healthy pod, got %s", report)
	}

	load := c.StartLoad(t, c.Nodes[2], service)
	c.Kubectl("delete", "pod", "web", "--namespace", ns).Expect(t, 0)
	if report := load.Stop(t); report.NewConnections.Failed == 0 || report.KeptAliveGET.Failed == 0 || report.KeptAlivePOST.Failed == 0 {
		t.Errorf("want failures of every kind once the only pod is gone, got %s", report)
	}
}

func TestKubeletsAreRestricted(t *testing.T) {
	c := nodelab.Shared(t)
	kubelet := c.Kubelet(t, "node-1")
	patch := func(node, body string) error {
		_, err := kubelet.Client.CoreV1().Nodes().Patch(t.Context(), node, types.MergePatchType, []byte(body), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	const annotate = `{"metadata":{"annotations":{"example.com/note":"x"}}}`
	if err := patch("node-1", annotate); err != nil {
		t.Errorf("annotate its own node: %v", err)
	}
	if err := patch("node-2", annotate); !apierrors.IsForbidden(err) {
		t.Errorf("annotate another node: want Forbidden, got %v", err)
	}
	// Only the NodeRestriction plugin refuses this; the Node authorizer allows it.
	if err := patch("node-1", `{"spec":{"taints":[{"key":"example.com/x","effect":"NoSchedule"}]}}`); !apierrors.IsForbidden(err) {
		t.Errorf("taint its own node: want Forbidden, got %v", err)
	}
}
