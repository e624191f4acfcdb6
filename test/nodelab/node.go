package nodelab

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/godbus/dbus/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podberth/podberth/test/lab"
)

// reservedTaint keeps the pods of other tests off a node from AddNode.
const reservedTaint = "lab.podberth.dev/reserved"

// NodeOptions describe a node. The zero value is an ordinary one.
type NodeOptions struct {
	// PodCIDRBits is 24 if zero. A /28 has 13 addresses for pods.
	PodCIDRBits int
	// NoPodCIDR leaves the node without a podCIDR, and so without a CNI configuration.
	NoPodCIDR bool
	// KubeletConfig is lines of YAML that are added to the kubelet's configuration.
	KubeletConfig string
	// GracefulShutdown lets the kubelet hear AnnounceShutdown.
	GracefulShutdown bool
}

// Node is a machine of its own namespaces, and the Node object of its kubelet.
type Node struct {
	Name    string
	Address netip.Addr
	PodCIDR netip.Prefix
	// Link is the control plane's end of the node's only network link.
	Link string

	cluster *Cluster
	options NodeOptions
	number  int
	disk    string
	// machine is the unshare command that holds the namespaces, or nil while the node is halted.
	machine *exec.Cmd
	// bus is the connection of the stand-in for logind. It closes itself when the node halts.
	bus *dbus.Conn
}

var nodeCount atomic.Int32

// AddNode boots one more node for a test to break, and removes it when the test ends. It
// returns once the node is Ready, or with NoPodCIDR once its kubelet has reported.
// Only pods with On(node) are scheduled there.
func (c *Cluster) AddNode(t testing.TB, options NodeOptions) *Node {
	t.Helper()
	node := c.newNode(t, options, true)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(node.logs())
		}
		node.Halt(t)
		ctx := context.Background()
		must(t, client.IgnoreNotFound(c.Client.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{})))
		pods, err := c.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name})
		must(t, err)
		for _, pod := range pods.Items {
			must(t, client.IgnoreNotFound(c.Objects.Delete(ctx, &pod, client.GracePeriodSeconds(0))))
		}
		must(t, os.RemoveAll(node.disk))
	})
	node.Boot(t)
	if !options.NoPodCIDR {
		node.AwaitReady(t)
	}
	return node
}

// newNode writes a node's disk, and registers it with the podCIDR that the routes of the others expect.
func (c *Cluster) newNode(t testing.TB, options NodeOptions, reserved bool) *Node {
	t.Helper()
	number := int(nodeCount.Add(1))
	if number > maxNodes {
		t.Fatalf("the lab has addresses for only %d nodes", maxNodes)
	}
	name := fmt.Sprintf("node-%d", number)
	node := &Node{
		Name: name, Address: nodeAddress(number), Link: fmt.Sprintf("link%d", number),
		cluster: c, options: options, number: number, disk: filepath.Join(os.TempDir(), name),
	}
	object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: fmt.Sprintf("zone-%d", number)}}}
	if !options.NoPodCIDR {
		node.PodCIDR = podCIDR(number, cmp.Or(options.PodCIDRBits, 24))
		object.Spec.PodCIDR = node.PodCIDR.String()
	}
	if reserved {
		object.Spec.Taints = []corev1.Taint{{Key: reservedTaint, Value: name, Effect: corev1.TaintEffectNoSchedule}}
	}
	node.writeDisk(t)
	must(t, c.Objects.Create(t.Context(), object))
	return node
}

// Object reads the Node from the API server.
func (n *Node) Object(t testing.TB) *corev1.Node {
	t.Helper()
	object, err := n.cluster.Client.CoreV1().Nodes().Get(context.Background(), n.Name, metav1.GetOptions{})
	must(t, err)
	return object
}

// AwaitReady waits until the node is Ready, and Kubernetes has removed the taints of one that is not.
func (n *Node) AwaitReady(t testing.TB) {
	t.Helper()
	lab.Eventually(t, n.Name+" to be Ready", func() error {
		object := n.Object(t)
		ready := slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		tainted := slices.ContainsFunc(object.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
		})
		if !ready || tainted {
			return fmt.Errorf("it has conditions %v and taints %v\n%s", object.Status.Conditions, object.Spec.Taints, n.logs())
		}
		return nil
	})
}

// AwaitSchedulable waits until Kubernetes has removed the taint that goes with a cordon.
func (n *Node) AwaitSchedulable(t testing.TB) {
	t.Helper()
	lab.Until(t, n.Name+" to be schedulable", func() bool {
		spec := n.Object(t).Spec
		return !spec.Unschedulable && !slices.ContainsFunc(spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable })
	})
}

// logs returns the end of each of the node's logs.
func (n *Node) logs() string {
	var report strings.Builder
	for _, name := range []string{"boot", "containerd", "kubelet"} {
		content, _ := os.ReadFile(filepath.Join(n.disk, "var", "log", name+".log")) // A program that never ran has no log.
		lines := strings.Split(strings.TrimSpace(string(content)), "\n")
		fmt.Fprintf(&report, "%s on %s:\n%s\n", name, n.Name, strings.Join(lines[max(0, len(lines)-10):], "\n"))
	}
	return report.String()
}
