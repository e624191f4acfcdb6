package nodes

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podberth/podberth/test/lab"
	"github.com/podberth/podberth/test/nodelab"
	"github.com/podberth/podberth/test/nodelab/traffic"
)

// served is an application without a preStop hook. With several replicas it has a budget that lets one go.
type served struct {
	name     string
	replicas int32
	serve    lab.PodOption
}

var servedApps = []served{
	{"1-replica-abrupt", 1, nodelab.ServeAbrupt},
	{"1-replica-graceful", 1, nodelab.ServeGraceful},
	{"3-replicas-abrupt", 3, nodelab.ServeAbrupt},
	{"3-replicas-graceful", 3, nodelab.ServeGraceful},
}

// start runs the application on the first two nodes. The third is the client's.
func (app served) start(t testing.TB, c *nodelab.Cluster) (namespace string) {
	namespace = c.Namespace(t)
	c.Create(t, lab.Deployment(namespace, "web", app.replicas, app.serve, nodelab.On(c.Nodes[0], c.Nodes[1])))
	if app.replicas > 1 {
		c.Create(t, lab.MinAvailable(namespace, "web", app.replicas-1))
	}
	return namespace
}

// drainUnderLoad drains a node that has a replica, and counts the requests from before the drain until every replica is back.
func (app served) drainUnderLoad(t testing.TB, c *nodelab.Cluster, namespace string, drain, restore func(node string) lab.Command) (traffic.Report, time.Duration) {
	node := c.ReadyPods(t, namespace, "web", int(app.replicas))[0].Spec.NodeName
	service := lab.Service(namespace, "web")
	service.Name = lab.UniqueName("web")
	c.Create(t, service)
	load := c.StartLoad(t, c.Nodes[2], service)
	defer restore(node).Expect(t, 0)

	began := time.Now()
	drain(node).Expect(t, 0)
	took := time.Since(began)
	pods := c.ReadyPods(t, namespace, "web", int(app.replicas))
	// A node's rules may lag the objects, and requests fail until they have caught up.
	for _, pod := range pods {
		if pod.Spec.NodeName == node {
			t.Fatalf("pod %s is still on %s", pod.Name, node)
		}
		lab.Eventually(t, "the client's rule for "+pod.Name, func() error {
			if result := c.Nodes[2].Shell("iptables-save | grep -F '" + service.Name + " -> " + pod.Status.PodIP + ":'").Run(t); result.ExitCode != 0 {
				return fmt.Errorf("there is none: %s", result)
			}
			return nil
		})
	}
	report := load.Stop(t)
	if err := c.Objects.Delete(t.Context(), service); client.IgnoreNotFound(err) != nil {
		t.Fatal(err)
	}
	if sent := report.NewConnections.Sent; float64(sent) < 50*took.Seconds() {
		t.Fatalf("only %d connections were made in %s", sent, took)
	}
	return report, took
}

func (app served) surgeUnderLoad(t testing.TB, c *nodelab.Cluster, namespace string) (traffic.Report, time.Duration) {
	return app.drainUnderLoad(t, c, namespace,
		func(node string) lab.Command { return c.Podberth("drain", node, "--surge", "--timeout=2m") },
		func(node string) lab.Command { return c.Podberth("release", node) })
}

func (app served) kubectlUnderLoad(t testing.TB, c *nodelab.Cluster, namespace string) (traffic.Report, time.Duration) {
	return app.drainUnderLoad(t, c, namespace,
		func(node string) lab.Command { return c.Kubectl("drain", node, "--timeout=2m") },
		func(node string) lab.Command { return c.Kubectl("uncordon", node) })
}

func TestSurgeLosesNoNewConnection(t *testing.T) {
	c := nodelab.Shared(t)
	for _, app := range servedApps {
		t.Run(app.name, func(t *testing.T) {
			report, took := app.surgeUnderLoad(t, c, app.start(t, c))
			if lost := report.NewConnections; lost.Failed > 0 {
				t.Errorf("new connections in a drain of %s: %s", took, lost)
			}
		})
	}
}

// This shows that the client notices an outage, and so that the test above can fail.
func TestKubectlDrainLosesConnections(t *testing.T) {
	c, app := nodelab.Shared(t), servedApps[0]
	if report, _ := app.kubectlUnderLoad(t, c, app.start(t, c)); report.NewConnections.Failed == 0 {
		t.Errorf("no connection failed: %+v", report)
	}
}

// losses are the results of one drainer's runs.
type losses struct {
	newConnections, keptAliveGETs, keptAlivePOSTs []int
	took                                          []time.Duration
	sent                                          int
}

func (l *losses) add(report traffic.Report, took time.Duration) {
	l.newConnections = append(l.newConnections, report.NewConnections.Failed)
	l.keptAliveGETs, l.keptAlivePOSTs = append(l.keptAliveGETs, report.KeptAliveGET.Failed), append(l.keptAlivePOSTs, report.KeptAlivePOST.Failed)
	l.took, l.sent = append(l.took, took), l.sent+report.NewConnections.Sent
}

func (l *losses) report(b *testing.B, drainer string) {
	slices.Sort(l.took)
	b.Logf("%s: of %d new connections, each run lost %v; kept-alive GETs %v; kept-alive POSTs %v", drainer, l.sent, l.newConnections, l.keptAliveGETs, l.keptAlivePOSTs)
	b.ReportMetric(float64(slices.Min(l.newConnections)), drainer+"-least-lost")
	b.ReportMetric(float64(slices.Max(l.newConnections)), drainer+"-most-lost")
	b.ReportMetric(l.took[len(l.took)/2].Seconds(), drainer+"-median-s")
}

func BenchmarkRequestsLostInADrain(b *testing.B) {
	const runs = 10
	c := nodelab.Shared(b)
	for _, app := range servedApps {
		b.Run(app.name, func(b *testing.B) {
			namespace := app.start(b, c)
			var ours, kubectl losses
			for b.Loop() {
				for range runs {
					report, took := app.surgeUnderLoad(b, c, namespace)
					if ours.add(report, took); report.NewConnections.Failed > 0 {
						b.Logf("in a drain of %s: %s", took, report.NewConnections)
					}
					kubectl.add(app.kubectlUnderLoad(b, c, namespace))
				}
			}
			ours.report(b, "podberth")
			kubectl.report(b, "kubectl")
			if slices.Max(ours.newConnections) > 0 {
				b.Errorf("podberth lost new connections: %v", ours.newConnections)
			}
		})
	}
}
