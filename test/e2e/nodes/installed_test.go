package nodes

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	lifecycle "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/test/lab"
	"github.com/podberth/podberth/test/nodelab"
)

// installChart installs the real image with Helm, with the default timings, until the test ends.
func installChart(t *testing.T, c *nodelab.Cluster, values ...string) {
	root, err := lab.RepositoryRoot()
	if err != nil {
		t.Fatal(err)
	}
	helm := func(args ...string) {
		command := lab.Tool(t, "helm", append(args, "--namespace=podberth", "--wait", "--timeout=4m")...)
		command.Kubeconfig = c.Kubeconfig
		command.Expect(t, 0)
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: "podberth", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	c.Create(t, namespace)
	values = append(values, "cloud.provider=none", "image.pullPolicy=Never",
		"image.repository="+nodelab.PodberthImage, "image.tag="+c.LoadPodberth(t))
	t.Cleanup(func() {
		logs := c.Kubectl("logs", "-n", "podberth", "-l", "app.kubernetes.io/name=podberth", "--tail=-1").Run(t).Stdout
		if strings.Contains(logs, "forbidden") {
			t.Error("the chart lacks a right")
		}
		if t.Failed() {
			t.Log(logs, c.Kubectl("describe", "pods", "-n", "podberth").Run(t))
		}
		helm("uninstall", "podberth")
		lab.Until(t, "the controller's pods to go", func() bool {
			pods, err := c.Client.CoreV1().Pods("podberth").List(context.Background(), metav1.ListOptions{})
			return err == nil && len(pods.Items) == 0
		})
	})
	helm("install", "podberth", filepath.Join(root, "deploy", "chart"), "--wait-for-jobs",
		"--set="+strings.Join(values, ","))
}

func TestTheInstalledController(t *testing.T) {
	c := nodelab.Shared(t)
	databases := c.Namespace(t)
	installChart(t, c, "webhook.enabled=true", "repair.nodeAddresses=true", "eviction.jobNamespaces={"+databases+"}")

	// The leak is planted first, and cured last, so that its waits pass while the drains run.
	leak := plantLeak(t, c)

	app := servedApps[0]
	uncordon := func(node string) lab.Command { return c.Kubectl("uncordon", node) }
	for _, name := range []string{"kubectl", "kubectl with minAvailable 1", "Karpenter"} {
		t.Run(name, func(t *testing.T) {
			namespace := app.start(t, c)
			c.Protect(t, namespace)
			drain, restore := func(node string) lab.Command { return c.Kubectl("drain", node, "--timeout=2m") },
				uncordon
			switch name {
			case "kubectl with minAvailable 1":
				c.Create(t, lab.MinAvailable(namespace, "web", 1))
			case "Karpenter":
				drain = func(string) lab.Command {
					c.DrainAsKarpenter(t, &c.ReadyPods(t, namespace, "web", 1)[0])
					return lab.Command{Path: "true"}
				}
				restore = func(node string) lab.Command {
					return c.Kubectl("taint", "node", node, lab.KarpenterTaint+"-")
				}
			}
			report, took := app.drainUnderLoad(t, c, namespace, drain, restore)
			if lost := report.NewConnections; lost.Failed > 0 {
				t.Errorf("%d of %d new connections failed in %s: %+v", lost.Failed, lost.Sent, took, lost)
			}
			t.Logf("%d new connections in a drain of %s", report.NewConnections.Sent, took)
		})
	}
	t.Run("a migration Job", func(t *testing.T) { drainMigratingPod(t, c, databases) })
	leak.cure()
}

// drainMigratingPod has a Job fetch from the pod, which works only while that still runs.
func drainMigratingPod(t *testing.T, c *nodelab.Cluster, namespace string) {
	fetch := func(template *corev1.PodTemplateSpec) {
		container := &template.Spec.Containers[0]
		container.Image = nodelab.BusyBoxImage
		container.Command = []string{"sh", "-c", `sleep 6; wget -q -O - "http://$PODBERTH_POD_IP:8080/" | grep db-0`}
	}
	c.Create(t, lab.MigrationJob(namespace, "move", fetch), lab.StatefulSet(namespace, "db", 1, nodelab.ServeAbrupt,
		nodelab.On(c.Nodes[0], c.Nodes[1]), lab.Annotated(lifecycle.JobAnnotation, "move")))
	old := c.ReadyPods(t, namespace, "db", 1)[0]
	defer c.Kubectl("uncordon", old.Spec.NodeName).Expect(t, 0)
	c.Kubectl("drain", old.Spec.NodeName, "--timeout=2m").Expect(t, 0)
	jobs, err := c.Client.BatchV1().Jobs(namespace).List(t.Context(), metav1.ListOptions{})
	hasSucceeded := func(job batchv1.Job) bool { return job.Status.Succeeded == 1 }
	if err != nil || len(jobs.Items) != 1 || !hasSucceeded(jobs.Items[0]) {
		t.Errorf("want one Job that has succeeded, got %+v, %v", jobs, err)
	}
	if now := c.ReadyPods(t, namespace, "db", 1)[0]; now.Spec.NodeName == old.Spec.NodeName {
		t.Errorf("the pod is still on %s", now.Spec.NodeName)
	}
}

// leakyNode is a node whose addresses have all leaked, and that the controller has tainted.
type leakyNode struct {
	*scene
	leases []string
}

func (n leakyNode) isTainted() bool {
	return slices.ContainsFunc(n.node.Object(n.t).Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == disruption.NoAddresses
	})
}

func plantLeak(t *testing.T, c *nodelab.Cluster) leakyNode {
	n := leakyNode{scene: &scene{Cluster: c, t: t, node: c.AddNode(t, smallRange), ns: c.Namespace(t)}}
	n.leases = n.leak(2)
	prefersLeaky := func(template *corev1.PodTemplateSpec) {
		nodelab.On(n.node, c.Nodes[2])(template)
		template.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution =
			[]corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
				MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{n.node.Name}},
				},
			}}}
	}
	began := time.Now()
	n.deploy("web", 2, prefersLeaky)
	n.awaitRefused("web", 2)
	if c.ReadyPods(t, n.ns, "web", 2); !n.isTainted() {
		t.Fatal("the pods run, but the node is not tainted")
	}
	t.Logf("the stuck pods ran elsewhere after %s", time.Since(began).Round(time.Second))
	// One free address must not pass for a cure.
	n.node.Run(t, "rm "+n.leases[0])
	return n
}

func (n leakyNode) cure() {
	lab.Until(n.t, "a test that fails", func() bool {
		selector := "--field-selector=reason=NodeTestFailed,involvedObject.name=" + n.node.Name
		return n.Kubectl("get", "events", "-o", "name", selector).Expect(n.t, 0).Stdout != ""
	})
	d := n.diagnose()
	isLeak := func(f finding.Finding) bool { return f.Code == finding.IPLeak }
	if !n.isTainted() || !slices.ContainsFunc(d.Findings, isLeak) {
		n.t.Fatalf("the taint or its finding went before the leak was cured: %s", d.run)
	}
	n.node.Run(n.t, "rm "+strings.Join(n.leases[1:], " "))
	lab.Until(n.t, "the taint to go", func() bool { return !n.isTainted() })
}
