package nodes

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
	"github.com/podberth/podberth/test/nodelab"
)

func TestThenRebootsNodesInTurnUnderTraffic(t *testing.T) {
	c := nodelab.Shared(t)
	namespace, client := c.Namespace(t), c.AddNode(t, nodelab.NodeOptions{})
	service := lab.Service(namespace, "web")
	c.Create(t, service, lab.Deployment(namespace, "web", 2, nodelab.ServeAbrupt, nodelab.On(c.Nodes...)))
	c.ReadyPods(t, namespace, "web", 2)

	watcher, err := c.Client.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	defer watcher.Stop()
	watching.Go(func() {
		cordoned := map[string]bool{}
		for event := range watcher.ResultChan() {
			if node, isNode := event.Object.(*corev1.Node); isNode && node.Spec.Unschedulable {
				cordoned[node.Name] = true
			} else if isNode {
				delete(cordoned, node.Name)
			}
			if len(cordoned) > 1 {
				t.Errorf("these are cordoned at once: %v", cordoned)
			}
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
