package nodelab

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podberth/podberth/test/lab"
	"github.com/podberth/podberth/test/nodelab/traffic"
)

// loadLimit ends a client that its test has not stopped.
const loadLimit = 5 * time.Minute

// Load is a pod that runs traffic.Send.
type Load struct {
	cluster *Cluster
	pod     *corev1.Pod
}

// StartLoad sends requests from a new pod on a node to the first port of a Service, which
// must have a ready endpoint. It returns once they flow. Give each Load a new Service:
// a connection that was never answered stays in conntrack, and can catch a later one.
func (c *Cluster) StartLoad(t testing.TB, from *Node, service *corev1.Service) *Load {
	t.Helper()
	lab.Until(t, "the rules for "+service.Name+" on "+from.Name, func() bool {
		return strings.Contains(from.Run(t, "iptables --table nat --list-rules"), "-d "+service.Spec.ClusterIP+"/32 ")
	})
	url := fmt.Sprintf("http://%s:%d/", service.Spec.ClusterIP, service.Spec.Ports[0].Port)
	pod := lab.Pod(service.Namespace, lab.UniqueName("load"), lab.BoundTo(from.Name), func(template *corev1.PodTemplateSpec) {
		runWorkload(template, "load", url, loadLimit.String())
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
	})
	c.Create(t, pod)
	c.ReadyPods(t, pod.Namespace, pod.Name, 1)
	load := &Load{cluster: c, pod: pod}
	lab.Until(t, "the first request of "+pod.Name, func() bool { return strings.HasPrefix(load.output(t), traffic.Started) })
	return load
}

// Stop ends the requests, removes the pod and returns what it counted.
func (l *Load) Stop(t testing.TB) traffic.Report {
	t.Helper()
	if output := l.output(t); strings.TrimSpace(output) != traffic.Started {
		t.Fatalf("the load ended before it was stopped:\n%s", output)
	}
	// The exit code says nothing, because the container can end before kill does.
	l.cluster.Kubectl("exec", "--namespace", l.pod.Namespace, l.pod.Name, "--", "kill", "1").Run(t)
	var report traffic.Report
	lab.Eventually(t, "the report of "+l.pod.Name, func() error {
		return json.Unmarshal([]byte(strings.TrimPrefix(l.output(t), traffic.Started)), &report)
	})
	must(t, client.IgnoreNotFound(l.cluster.Objects.Delete(t.Context(), l.pod)))
	return report
}

func (l *Load) output(t testing.TB) string {
	t.Helper()
	output, err := l.cluster.Client.CoreV1().Pods(l.pod.Namespace).GetLogs(l.pod.Name, &corev1.PodLogOptions{}).DoRaw(t.Context())
	must(t, err)
	return string(output)
}
