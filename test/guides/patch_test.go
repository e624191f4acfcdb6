package guides_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

func TestPatchANodePool(t *testing.T) {
	t.Parallel()
	l := startCluster(t)
	addNode(t, l, "worker-1", lab.NodeLabel("pool", "web"))
	l.Create(t, lab.Deployment(shop, "web", 1), lab.Service(shop, "web"), lab.MinAvailable(shop, "web", 1))
	awaitAvailable(t, l, "web")
	l.Kubectl("-n", shop, "wait", "pdb/web", "--for=jsonpath={.status.currentHealthy}=1", "--timeout=4m").Expect(t, 0)
	addNode(t, l, "worker-2", lab.NodeLabel("pool", "web"))
	g := open(t, "patch-a-node-pool", l)
	g.write("ssh", "#!/bin/sh\necho \"$1\" >>patched\n")

	g.run(1) // the dry run
	// Standard error has the lines that a terminal shows in its live view and then erases.
	drain := g.start("")
	for _, pair := range [][2]string{{"worker-1", "worker-2"}, {"worker-2", "worker-1"}} {
		node, other := pair[0], pair[1]
		// The log samples the stages, so the node stays down until it has shown all four that come before the release.
		lab.Until(t, "the drain to wait for "+node, func() bool {
			return strings.Count(drain.Stdout(), node) >= 4 || drain.Exited()
		})
		wantOn(t, l, "web", other)
		if !getNode(t, l, node).Spec.Unschedulable || getNode(t, l, other).Spec.Unschedulable {
			t.Errorf("want only %s cordoned", node)
		}
		reboot(t, l, node)
	}
	g.record(firstNodeFirst(g.wait(drain, 0)))

	if patched, err := os.ReadFile(filepath.Join(g.dir, "patched")); string(patched) != "worker-1\nworker-2\n" {
		t.Errorf("ssh ran for %q: %v", patched, err)
	}
	if getNode(t, l, "worker-1").Spec.Unschedulable || getNode(t, l, "worker-2").Spec.Unschedulable {
		t.Error("a node is still cordoned")
	}
}

func reboot(t *testing.T, l *lab.Lab, name string) {
	node := getNode(t, l, name)
	l.UpdateStatus(t, node, func() { node.Status.NodeInfo.BootID = "rebooted" })
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: name}}
	l.Update(t, lease, func() { lease.Spec.RenewTime = new(metav1.NowMicro()) })
}

// firstNodeFirst orders a log, which may report the release of worker-1 only after the drain of worker-2 has begun.
func firstNodeFirst(log string) string {
	var first, second string
	for line := range strings.Lines(log) {
		if strings.Contains(line, "worker-1") || second == "" && !strings.Contains(line, "worker-2") {
			first += line
		} else {
			second += line
		}
	}
	return first + second
}
