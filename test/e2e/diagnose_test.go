// Package e2e runs the built binary against the lab and the fake clouds.
package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/lab"
)

// verdict is a parsed diagnosis, with the run that printed it.
type verdict struct {
	diagnose.Diagnosis
	lab.Result
}

func verdictOf(t testing.TB, command lab.Command) verdict {
	t.Helper()
	command.Args = append(slices.Clone(command.Args), "-o", "json")
	v := verdict{Result: command.Run(t)}
	if err := json.Unmarshal([]byte(v.Stdout), &v.Diagnosis); err != nil {
		t.Fatalf("%v: %v in %s", command.Args, err, v.Result)
	}
	return v
}

func (v verdict) causes() []string {
	var causes []string
	for _, f := range v.Findings {
		causes = append(causes, string(f.Code)+" "+string(f.Subject))
	}
	return causes
}

func (v verdict) expect(t testing.TB, exitCode int, causes ...string) {
	t.Helper()
	if v.ExitCode != exitCode || !slices.Equal(v.causes(), causes) {
		t.Fatalf("want exit code %d and %q, got %q with %s", exitCode, causes, v.causes(), v.Result)
	}
}

func (v verdict) hasGap(kind snapshot.Kind) bool {
	return slices.ContainsFunc(v.Gaps, func(gap snapshot.Gap) bool { return gap.Kind == kind && gap.Remedy != "" })
}

func agentDaemonSet(name string) *appsv1.DaemonSet {
	agents := lab.DaemonSet(metav1.NamespaceSystem, name)
	spec := &agents.Spec.Template.Spec
	spec.HostNetwork, spec.Tolerations = true, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	spec.Containers[0].Name, spec.Containers[0].Ports = name, nil
	return agents
}

func TestDiagnoseIncident(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	admin := in.Identity

	t.Run("names each cause in clearing order", func(t *testing.T) {
		proxy := in.Proxy(t, admin)
		const lastWords = "fatal: ipamd could not open its socket"
		proxy.Inject(lab.Touching("log"), lab.Always, lab.Reply("starting\n"+lastWords+"\n"))
		in.ec2.SetPageSize(5)
		v := verdictOf(t, in.podberth(proxy.Identity, "diagnose"))
		v.expect(t, 1, incidentFindings...)
		if v.Scope.Context != "lab" || v.Scope.Account != "111122223333" || len(v.Gaps) > 0 || !strings.Contains(v.Stdout, lastWords) {
			t.Errorf("want the context, the account, the agent's last words and no gap in %s", v.Result)
		}
		if sent := proxy.Requests(func(r lab.Request) bool { return lab.Writes(r) || lab.Touching("secrets")(r) }); len(sent) > 0 {
			t.Errorf("sent %+v", sent)
		}
	})

	t.Run("one object", func(t *testing.T) {
		for target, want := range map[string][]string{
			"pod/checkout": incidentFindings[:1], "node/starved": incidentFindings[:1], "node/broken": incidentFindings[1:2],
			"svc/cache": incidentFindings[2:], "deploy/web": nil, "svc/web": nil,
		} {
			proxy := in.Proxy(t, admin)
			v := verdictOf(t, in.podberth(proxy.Identity, "diagnose", target, "-n", shop))
			v.expect(t, len(want), want...)
			everyPod := proxy.Requests(func(r lab.Request) bool { return r.Path == "/api/v1/pods" && !r.Query.Has("fieldSelector") })
			if len(v.Checks) == 0 || len(everyPod) > 0 {
				t.Errorf("%s: %d checks, and %d lists of every pod", target, len(v.Checks), len(everyPod))
			}
		}
		if result := in.podberth(admin, "diagnose", "pod/absent").Expect(t, 2); !strings.Contains(result.Stderr, "absent") {
			t.Errorf("a missing pod: %s", result)
		}
	})

	t.Run("a workload or a selector", func(t *testing.T) {
		for line, want := range map[string][]string{
			"ds/aws-node -n kube-system": incidentFindings[1:2], "-n shop -l app=checkout": incidentFindings[:1],
			"-A -l app=checkout": incidentFindings[:1], "-n shop -l app=web": nil,
		} {
			v := verdictOf(t, in.podberth(admin, strings.Fields("diagnose "+line)...))
			if v.expect(t, len(want), want...); len(v.Checks) == 0 {
				t.Errorf("%s: no checks in %s", line, v.Result)
			}
		}
		result := in.podberth(admin, "diagnose", "-l", "app=checkout").Expect(t, 2)
		if !strings.Contains(result.Stderr, `labels "app=checkout" was not found in namespace default`) {
			t.Errorf("a selector that matches nothing is no all-clear: %s", result)
		}
	})

	t.Run("a user of one namespace", func(t *testing.T) {
		tenant := in.User(t, "tenant", shop)
		in.Grant(t, tenant, shop, lab.Allow(lab.Read, "", "pods", "events", "services", "endpoints"), lab.Allow(lab.Read, "discovery.k8s.io", "endpointslices"))
		v := verdictOf(t, in.podberth(tenant, "diagnose"))
		v.expect(t, 1, incidentFindings[2])
		if !v.hasGap(snapshot.KindNode) || !v.hasGap(snapshot.KindPod) || len(v.Undecided) == 0 {
			t.Errorf("want gaps for nodes and pods, and the stuck pod undecided, in %s", v.Result)
		}
	})

	t.Run("a user who sees nothing wrong is not told that all is well", func(t *testing.T) {
		outsider := in.User(t, "outsider", metav1.NamespaceDefault)
		verdictOf(t, in.podberth(outsider, "diagnose")).expect(t, 3)
		in.Grant(t, outsider, metav1.NamespaceDefault, lab.Allow(lab.Read, "*", "*"))
		verdictOf(t, in.podberth(outsider, "diagnose")).expect(t, 3)
	})

	t.Run("without cloud credentials", func(t *testing.T) {
		v := verdictOf(t, in.podberth(admin, "diagnose").WithEnv("AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="))
		if !v.hasGap(snapshot.KindCloud) || !slices.Contains(v.causes(), incidentFindings[1]) || !slices.Contains(v.causes(), incidentFindings[2]) {
			t.Errorf("want what Kubernetes shows, and the cloud's gap, in %s", v.Result)
		}
	})

	t.Run("a snapshot reads back to the same diagnosis", func(t *testing.T) {
		archive := t.TempDir() + "/incident.podberth"
		in.podberth(admin, "snapshot", archive).Expect(t, 0)
		verdictOf(t, lab.Podberth("diagnose", "-f", archive)).expect(t, 1, incidentFindings...)
	})

	t.Run("files close the gaps of a live user", func(t *testing.T) {
		proxy := in.Proxy(t, admin)
		proxy.Inject(lab.Touching("nodes"), lab.Always, lab.Refuse(http.StatusForbidden))
		nodes := t.TempDir() + "/nodes.yaml"
		if err := os.WriteFile(nodes, []byte(in.Kubectl("get", "nodes", "-o", "yaml").Expect(t, 0).Stdout), 0o600); err != nil {
			t.Fatal(err)
		}
		v := verdictOf(t, in.podberth(proxy.Identity, "diagnose", "--live", "-f", nodes))
		if v.expect(t, 1, incidentFindings...); v.hasGap(snapshot.KindNode) {
			t.Errorf("the nodes' gap remains in %s", v.Result)
		}
	})

	t.Run("D4, one cloud file adds to the live reading of the cloud", func(t *testing.T) {
		file := t.TempDir() + "/vpcs.json"
		const reply = `{"Vpcs": [{"VpcId": "vpc-01234567", "CidrBlock": "10.0.0.0/16"}]}`
		if err := os.WriteFile(file, []byte(reply), 0o600); err != nil {
			t.Fatal(err)
		}
		verdictOf(t, in.podberth(admin, "diagnose", "--live", "-f", file)).expect(t, 1, incidentFindings...)
	})

	t.Run("D1, denied Leases may hide a silent node", func(t *testing.T) {
		proxy := in.Proxy(t, admin)
		proxy.Inject(lab.Touching("leases"), lab.Always, lab.Refuse(http.StatusForbidden))
		verdictOf(t, in.podberth(proxy.Identity, "diagnose", "deploy/web", "-n", shop)).expect(t, 3)
	})

	t.Run("completion", func(t *testing.T) {
		for line, want := range map[string]string{
			"diagnose no": "node/", "diagnose node/w": "node/worker-1 node/worker-2", "diagnose -n shop po/c": "po/cache po/checkout",
			"diagnose -n sh": "shop", "diagnose --context l": "lab", "drain worker-1 w": "worker-2", "evict -n shop ch": "checkout",
			"map subnet-": fragmentedSubnet + " " + roomySubnet, "defrag --subnet subnet-0a": fragmentedSubnet,
			"capacity --zone eu": "eu-west-1a eu-west-1b", "diagnose -f /absent pod/": "",
		} {
			offered, _, _ := strings.Cut(in.podberth(admin, strings.Fields("__complete "+line)...).Expect(t, 0).Stdout, ":")
			if diff := cmp.Diff(want, strings.Join(strings.Fields(offered), " ")); diff != "" {
				t.Errorf("%s: %s", line, diff)
			}
		}
	})
}

func TestDiagnoseUsedUpTKEResource(t *testing.T) {
	t.Parallel()
	const addresses = "tke.cloud.tencent.com/eni-ip"
	l := lab.Start(t, lab.Options{})
	node := lab.Node("tke", lab.Offers(addresses, "2"), lab.NodeLabel("topology.com.tencent.cloud.csi.cbs/zone", "ap-guangzhou-4"))
	l.Create(t, node, agentDaemonSet("tke-eni-agent"), lab.Deployment(metav1.NamespaceDefault, "web", 3, lab.Requests(addresses, "1")))
	l.ReadyPods(t, metav1.NamespaceDefault, "web", 2)
	l.ReadyPods(t, metav1.NamespaceSystem, "tke-eni-agent", 1)
	var refused corev1.Pod
	lab.Until(t, "the scheduler's refusal", func() bool {
		return slices.ContainsFunc(l.Pods(t, metav1.NamespaceDefault, "web"), func(pod corev1.Pod) bool {
			refused = pod
			return len(pod.Status.Conditions) > 0 && strings.Contains(pod.Status.Conditions[0].Message, "Insufficient "+addresses)
		})
	})
	for _, args := range [][]string{{"diagnose"}, {"diagnose", "pod/" + refused.Name}, {"diagnose", "deploy/web"}} {
		v := verdictOf(t, l.Podberth(append(args, "--now", time.Now().Add(10*time.Minute).Format(time.RFC3339))...))
		v.expect(t, 1, "node-ip-limit Node/tke")
		if f := v.Findings[0]; f.Zone != "ap-guangzhou-4" || len(f.Affected) != 1 || f.Affected[0].Name() != "default/"+refused.Name {
			t.Errorf("%v: want the zone and the one waiting pod in %s", args, v.Result)
		}
	}
}

func TestDiagnoseFindsNothingInARollout(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{})
	const ns, replicas = metav1.NamespaceDefault, 12
	agents, web := agentDaemonSet("kube-flannel-ds"), lab.Deployment(ns, "web", replicas, lab.ReadyAfter(300*time.Millisecond), lab.StopAfter(300*time.Millisecond))
	l.Create(t, lab.Node("a"), lab.Node("b"), lab.Node("c"), agents, web, lab.Service(ns, "web"), lab.MaxUnavailable(ns, "web", 1))
	l.ReadyPods(t, ns, "web", replicas)
	for round := range 10 {
		image := "example.com/next:" + strconv.Itoa(round)
		l.Update(t, agents, func() { agents.Spec.Template.Spec.Containers[0].Image = image })
		l.Update(t, web, func() { web.Spec.Template.Spec.Containers[0].Image = image })
		verdictOf(t, l.Podberth("diagnose")).expect(t, 0)
		verdictOf(t, l.Podberth("diagnose", "svc/web")).expect(t, 0)
	}
}
