package nodes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/podberth/podberth/test/lab"
	"github.com/podberth/podberth/test/nodelab"
)

func TestThenRebootsNodesInTurnUnderTraffic(t *testing.T) {
	c := nodelab.Shared(t)
	namespace, client := c.Namespace(t), c.AddNode(t, nodelab.NodeOptions{})
	service := lab.Service(namespace, "web")
	c.Create(t, service, lab.Deployment(namespace, "web", 2, nodelab.ServeAbrupt, nodelab.On(c.Nodes...)))
	c.ReadyPods(t, namespace, "web", 2)

	cordoned := map[string]bool{}
	lab.Observe(t, c.Lab, &corev1.NodeList{}, func(node *corev1.Node, _ watch.EventType) {
		if node.Spec.Unschedulable {
			cordoned[node.Name] = true
		} else {
			delete(cordoned, node.Name)
		}
		if len(cordoned) > 1 {
			t.Errorf("these are cordoned at once: %v", cordoned)
		}
	})

	// Like ssh, the command returns before the node goes down. The test then cuts its power.
	load, asked := c.StartLoad(t, client, service), filepath.Join(t.TempDir(), "asked")
	running := c.Podberth("drain", "node-1", "node-2", "node-3", "--surge", "--wait-for-reboot",
		"--then", `echo "$PODBERTH_NODE" >>`+asked).Start(t)
	for _, node := range c.Nodes {
		lab.Until(t, "the command for "+node.Name, func() bool {
			content, _ := os.ReadFile(asked) // It is missing before the first run.
			return strings.HasSuffix(string(content), node.Name+"\n") || running.Exited()
		})
		node.Halt(t)
		node.Boot(t)
	}
	if result := running.Wait(t); result.ExitCode != 0 || strings.Count(result.Stdout, " released\n") != 3 {
		t.Errorf("want three nodes released, got %s", result)
	}
	lost := load.Stop(t).NewConnections
	if t.Logf("%d new connections", lost.Sent); lost.Failed > 0 {
		t.Errorf("%d of %d new connections failed: %+v", lost.Failed, lost.Sent, lost)
	}
	for _, node := range c.Nodes {
		node.AwaitSchedulable(t)
	}
}
