package nodes

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
	"github.com/podberth/podberth/test/nodelab"
)

// expectConnectivity tests node-1 in a restricted namespace. The report must hold some phrases, and lack another.
func expectConnectivity(t *testing.T, as lab.Identity, exitCode int, unwanted string, phrases ...string) {
	t.Helper()
	c := nodelab.Shared(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace(t)}}
	c.Update(t, namespace, func() { namespace.Labels["pod-security.kubernetes.io/enforce"] = "restricted" })
	result := as.Podberth("verify", "-n", namespace.Name, "--node", "node-1", "--connectivity", "--timeout=30s").Expect(t, exitCode)
	t.Log("\n" + result.Stdout)
	report := strings.Join(strings.Fields(result.Stdout), " ")
	for _, phrase := range phrases {
		if !strings.Contains(report, phrase) {
			t.Errorf("want %q in %s", phrase, result)
		}
	}
	if strings.Contains(report, unwanted) {
		t.Errorf("want no %q in %s", unwanted, result)
	}
}

func TestConnectivityPassesOnAHealthyCluster(t *testing.T) {
	expectConnectivity(t, nodelab.Shared(t).Identity, 0, "unknown",
		"both directions between node-1 and its peers node-2 and node-3",
		"node-1, node-2 and node-3 reached a Service's new endpoint")
}

// D3.
func TestConnectivityNamesThePairWithoutARoute(t *testing.T) {
	c := nodelab.Shared(t)
	from, to := c.Nodes[2], c.Nodes[0]
	from.Run(t, "ip route del "+to.PodCIDR.String())
	t.Cleanup(func() { from.Run(t, "ip route add "+to.PodCIDR.String()+" via "+to.Address.String()) })
	expectConnectivity(t, c.Identity, 1, "stale",
		"failed connectivity a pod on node-3 did not reach one on node-1; a pod on node-1 did not reach one on node-3 ?")
}

func TestConnectivityNamesTheNodeWithoutKubeProxy(t *testing.T) {
	c := nodelab.Shared(t)
	c.Nodes[1].Run(t, "systemctl stop kube-proxy")
	t.Cleanup(func() { c.Nodes[1].Run(t, "systemctl start kube-proxy") })
	expectConnectivity(t, c.Identity, 1, "node-3 has stale", "passed connectivity", "failed Service rules node-2 has stale Service rules")
}

// The old endpoint still answers, so only the name of the file that it serves can show that the rules are stale.
func TestConnectivityNamesTheNodeThatMissesAChange(t *testing.T) {
	c := nodelab.Shared(t)
	proxy := c.Proxy(t, c.Identity)
	proxy.Inject(func(r lab.Request) bool { return r.Method == http.MethodPatch }, 1, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		c.Nodes[0].Run(t, "systemctl stop kube-proxy")
		upstream.ServeHTTP(w, r)
	})
	t.Cleanup(func() { c.Nodes[0].Run(t, "systemctl start kube-proxy") })
	expectConnectivity(t, proxy.Identity, 1, "node-2 has stale", "node-1 has stale Service rules", "whose endpoint was replaced")
}
