package fix

import (
	"path/filepath"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

func TestProxyDownIsFoundLiveInASnapshotAndByTheMonitor(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.node("a")
	s.Create(t, lab.Deployment(s.ns, "web", 1, s.here), lab.Service(s.ns, "web"))
	s.ReadyPods(t, s.ns, "web", 1)
	broken := s.node("b")
	// In a namespace of its own, kube-proxy is not read along with the Service's pods.
	system := &scene{Lab: s.Lab, t: t, ns: s.Namespace(t)}
	proxies := system.agents("kube-proxy", 2, s.here)
	lab.Until(t, "the endpoint", func() bool { return s.hasReadyEndpoint("web") })
	for _, format := range []string{"text", "markdown", "html"} {
		expectText(t, s.Podberth("diagnose", "-n", s.ns, "svc/web", "-o", format).Expect(t, 0), "podberth verify --node "+s.ns+"-a --connectivity")
	}

	system.crashPod(&system.podsOn(broken, "kube-proxy", 1)[0], "Error", "")
	lab.Until(t, "the DaemonSet's status", func() bool { return reread(s, proxies).Status.NumberReady == 1 })
	archive := filepath.Join(t.TempDir(), "incident.tar.gz")
	s.Podberth("snapshot", archive).Expect(t, 0)
	for _, args := range [][]string{{}, {"-n", s.ns, "svc/web"}, {"node/" + broken.Name}, {"-f", archive}} {
		expectText(t, s.Podberth(append([]string{"diagnose"}, args...)...).Expect(t, 1), "proxy-down "+broken.Name, "kube-proxy is crash-looping")
	}
	s.fix(1, "node/"+broken.Name, "--yes").steps().states("proxy-down found")

	s.Podberth("controller", "--monitor-only", "--leader-elect=false", "--monitor-interval=200ms").Start(t)
	lab.Until(t, "the monitor's Event", func() bool {
		list, err := s.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=ProxyDown,involvedObject.name=" + broken.Name})
		return err == nil && len(list.Items) > 0
	})
}

func (s *scene) hasReadyEndpoint(service string) bool {
	list, err := s.Client.DiscoveryV1().EndpointSlices(s.ns).List(s.t.Context(), metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service})
	return err == nil && len(list.Items) > 0 && len(list.Items[0].Endpoints) > 0 && *list.Items[0].Endpoints[0].Conditions.Ready
}
