package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/monitor"
	"github.com/podberth/podberth/test/bigcluster"
	"github.com/podberth/podberth/test/fakecloud"
	"github.com/podberth/podberth/test/lab"
)

const (
	fragmentedSeries = `podberth_findings{code="subnet-fragmented",zone="eu-west-1a"}`
	staleSeries      = `podberth_findings{code="stale-endpoint"`
)

// announced returns the monitor's Events as "Reason Kind/name", with repeats.
func announced(t *testing.T, l *lab.Lab) (events []string) {
	t.Helper()
	list, err := l.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{LabelSelector: monitor.FindingLabel})
	if err != nil {
		t.Fatal(err)
	}
	for _, event := range list.Items {
		events = append(events, event.Reason+" "+event.InvolvedObject.Kind+"/"+event.InvolvedObject.Name)
	}
	slices.Sort(events)
	return events
}

func awaitAnnounced(t *testing.T, l *lab.Lab, wanted ...string) {
	t.Helper()
	lab.Eventually(t, "the Events", func() error {
		got := announced(t, l)
		if slices.ContainsFunc(wanted, func(want string) bool { return !slices.Contains(got, want) }) {
			return fmt.Errorf("got %q, want %q among them", got, wanted)
		}
		return nil
	})
}

// TestControllerUnderTheChart follows one installation through an incident. Each step builds on those before it.
func TestControllerUnderTheChart(t *testing.T) {
	t.Parallel()
	lab.Tool(t, "helm")
	in := startIncident(t)
	in.Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: releaseNamespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}})
	values := []string{"nodeSelector.pool=worker", "nodeSelector.kubernetes\\.io/os=null", "monitor.interval=200ms", "cloud.interval=2s", "eviction.jobNamespaces={" + shop + "}"}
	installChart(t, in.Lab, values...)
	in.Kubectl("-n", releaseNamespace, "rollout", "status", "deployment/podberth").Expect(t, 0)
	installed := findRelease(t, in.Lab)
	leader := installed.start(t, in.ec2.Env()...)
	leader.await(t, "podberth_leader", 1)
	standby := installed.start(t, in.ec2.Env()...)
	step := func(name string, run func(t *testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}

	step("the leader alone counts", func(t *testing.T) {
		for series, want := range map[string]float64{
			"podberth_findings{": 3, fragmentedSeries: 1, staleSeries: 1, "podberth_evidence_complete": 2,
			`podberth_pending_pods{cause="subnet-fragmented",zone="eu-west-1a"}`: 1, `podberth_cni_agents_crash_looping{zone="eu-west-1b"}`: 1,
			`podberth_zone_free_addresses{zone="eu-west-1a"}`: 117, `podberth_zone_free_blocks{zone="eu-west-1a"}`: 0,
			`podberth_zone_pods_that_fit{zone="eu-west-1a"}`: 0,
		} {
			leader.await(t, series, want)
		}
		if values := standby.scrape(t, "podberth_"); !slices.Equal(values, []float64{0}) {
			t.Errorf("the standby exports %v, want only podberth_leader 0", values)
		}
	})

	step("kubectl describe shows the cause", func(t *testing.T) {
		awaitAnnounced(t, in.Lab, "SubnetFragmented Subnet/"+fragmentedSubnet, "SubnetFragmented Node/starved", "SubnetFragmented Pod/checkout",
			"CNIAgentDown Node/broken", "StaleEndpoint Service/cache")
		for object, reason := range map[string]string{"pod/checkout": "SubnetFragmented", "node/broken": "CNIAgentDown", "service/cache": "StaleEndpoint"} {
			if described := in.Kubectl("describe", "-n", shop, object).Expect(t, 0).Stdout; !strings.Contains(described, reason) {
				t.Errorf("%s lacks %s:\n%s", object, reason, described)
			}
		}
	})

	step("nothing is written while nothing changes", func(t *testing.T) {
		awaitPasses(t, installed.Proxy, 1)
		before := len(writesOf(installed.Proxy))
		if awaitPasses(t, installed.Proxy, 2); len(writesOf(installed.Proxy)) > before {
			t.Error("it wrote", writesOf(installed.Proxy)[before:])
		}
	})

	events := announced(t, in.Lab)
	step("a cloud outage is absent data, and clears nothing", func(t *testing.T) {
		in.ec2.Fail("", fakecloud.Expired, 0)
		leader.await(t, `podberth_evidence_complete{source="cloud"}`, 0)
		for _, series := range []string{"podberth_subnet_", "podberth_zone_free_", fragmentedSeries, `podberth_findings{code="subnet-exhausted"`} {
			if values := leader.scrape(t, series); len(values) > 0 {
				t.Errorf("%s is %v without the cloud", series, values)
			}
		}
		leader.await(t, "podberth_findings{", 2)
		awaitPasses(t, installed.Proxy, 1)
		in.ec2.Mend()
		leader.await(t, fragmentedSeries, 1)
	})

	step("a killed leader hands over, and nothing is done twice", func(t *testing.T) {
		leader.expectNoRefusal(t)
		leader.Kill()
		standby.await(t, "podberth_findings{", 3)
		if awaitPasses(t, installed.Proxy, 2); !slices.Equal(announced(t, in.Lab), events) {
			t.Errorf("the Events were %q, and are %q", events, announced(t, in.Lab))
		}
	})

	standby.Interrupt(t)
	if result := standby.Wait(t); result.ExitCode != 0 {
		t.Fatal(result)
	}
	installChart(t, in.Lab, append(values, "repair.staleEndpoints=true", "extraArgs={--repair-after=1s}")...)
	leader = findRelease(t, in.Lab).start(t, in.ec2.Env()...)

	step("a stale endpoint is repaired unaided", func(t *testing.T) {
		leader.await(t, `podberth_repairs_total{result="repaired"}`, 1)
		leader.await(t, `podberth_repairs_total{result="acted"}`, 1)
		leader.await(t, staleSeries, 0)
		awaitAnnounced(t, in.Lab, "StaleEndpointCleared Service/cache")
		if ready := in.Kubectl("get", "endpointslices", "-n", shop, "-l", "kubernetes.io/service-name=cache", "-o", "jsonpath={..addresses}").Expect(t, 0); ready.Stdout != "" {
			t.Error("the dead pod is still an endpoint:", ready.Stdout)
		}
	})

	step("evictions and drains need no further right", func(t *testing.T) { evictAndDrain(t, in, leader) })
	step("every query of the dashboard has an answer", func(t *testing.T) { checkDashboard(t, leader) })
	leader.expectNoRefusal(t)

	helm(t, in.Lab, "uninstall", "podberth").Expect(t, 0)
	in.Kubectl("get", "crd", "nodemaintenances.podberth.dev").Expect(t, 0)
}

// evictAndDrain surges a pod, migrates another by a Job, and leaves a drain and an eviction waiting on a budget.
func evictAndDrain(t *testing.T, in incident, leader replica) {
	t.Helper()
	workers := lab.OnNodes("pool", "worker")
	migration := &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "migrate", Labels: map[string]string{api.JobOptInLabel: "true"}},
		Spec:       batchv1.CronJobSpec{Schedule: "@yearly", Suspend: new(true)},
	}
	migration.Spec.JobTemplate.Spec.Template = lab.Template("migrate", workers, lab.ExitAfter(time.Millisecond, 0))
	migration.Spec.JobTemplate.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	in.Create(t, migration, lab.Deployment(shop, "single", 1, workers), lab.MinAvailable(shop, "single", 1),
		lab.Deployment(shop, "db", 1, workers, lab.Annotated(api.RespondersAnnotation, api.JobResponder+"=10000"), lab.Annotated(api.JobAnnotation, "migrate")))
	in.podberth(in.Identity, "evict", "-n", shop, "--surge", in.ReadyPods(t, shop, "single", 1)[0].Name).Expect(t, 0)
	in.podberth(in.Identity, "evict", "-n", shop, in.ReadyPods(t, shop, "db", 1)[0].Name).Expect(t, 0)

	drain := []string{"drain", "worker-1", "--ignore-daemonsets", "--force", "--pod-selector=app in (web,held)"}
	in.podberth(in.Identity, drain...).Expect(t, 0)
	leader.await(t, `podberth_drains{state="Drained"}`, 1)
	in.podberth(in.Identity, "release", "worker-1").Expect(t, 0)
	leader.await(t, "podberth_drains{", 0)

	in.Create(t, lab.Pod(shop, "held", lab.BoundTo("worker-2")), lab.MinAvailable(shop, "held", 1))
	held := in.ReadyPods(t, shop, "held", 1)[0]
	in.Kubectl("cordon", "worker-1").Expect(t, 0)
	in.podberth(in.Identity, "evict", "-n", shop, held.Name).Start(t)
	leader.await(t, "podberth_evictions{", 1)
	leader.await(t, `podberth_drains{state="Cordoned"}`, 1)
}

func TestMonitorOnlyManifestNeedsNoCRDs(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{APIOnly: true})
	cluster := bigcluster.Cluster{Nodes: 6, Pods: 60, Now: time.Now()}
	l.Restore(t, cluster.Objects())
	l.Kubectl("apply", "--server-side", "-f", deployFile(t, "podberth-monitor.yaml")).Expect(t, 0)
	only := findRelease(t, l).start(t)
	only.await(t, "podberth_findings{", float64(len(cluster.Planted())))
	only.await(t, `podberth_evidence_complete{source="kubernetes"}`, 1)
	only.expectNoRefusal(t)
	if crds := l.Kubectl("get", "crds", "-o", "name").Expect(t, 0).Stdout; crds != "" || len(only.scrape(t, "podberth_evictions")) > 0 {
		t.Error("a monitor has evictions, or the CRDs", crds)
	}

	// The full manifest goes over it, and its controller leads although the monitor runs.
	l.Kubectl("apply", "--server-side", "-f", deployFile(t, "podberth.yaml")).Expect(t, 0)
	l.Kubectl("wait", "--for=condition=Established", "crds", "--all").Expect(t, 0)
	full := findRelease(t, l).start(t)
	full.await(t, "podberth_evictions{", 0)
	full.expectNoRefusal(t)
}

func TestRepairNeedsNoCRDs(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{})
	ns := l.Namespace(t)
	l.Create(t, lab.Node("a"), lab.Pod(ns, "cache"), lab.Service(ns, "cache"))
	failWhileRouted(t, l, ns, "cache")
	controller := startReplica(t, l.Podberth("controller", "--repair=stale-endpoints", "--repair-after=1s", "--monitor-interval=200ms"))
	controller.await(t, `podberth_repairs_total{result="repaired"}`, 1)

	l.Podberth("install").Expect(t, 0)
	controller.await(t, "podberth_evictions{", 0)
}

func TestMonitorOnlyChartMayRepair(t *testing.T) {
	t.Parallel()
	lab.Tool(t, "helm")
	l := lab.Start(t, lab.Options{})
	ns := l.Namespace(t)
	l.Create(t, lab.Node("a"), lab.Pod(ns, "cache"), lab.Service(ns, "cache"))
	failWhileRouted(t, l, ns, "cache")
	installChart(t, l, "monitorOnly=true", "repair.staleEndpoints=true", "monitor.interval=200ms", "extraArgs={--repair-after=1s}")
	controller := findRelease(t, l).start(t)
	controller.await(t, `podberth_repairs_total{result="repaired"}`, 1)
	controller.expectNoRefusal(t)
}

// TestControllerUnderAPIFaults gives each fault a controller of its own, which meets it when a restart of the server ends its watches.
func TestControllerUnderAPIFaults(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	in.Podberth("install").Expect(t, 0)
	// No controller mends an orphan, so this stale endpoint outlasts the restart.
	in.Create(t, &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "gone-abcde", Labels: map[string]string{
			discoveryv1.LabelServiceName: "gone", discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io",
		}},
		AddressType: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"10.1.0.9"}}},
	})
	endpoints := func(r lab.Request) bool { return lab.Touching("endpoints")(r) || lab.Touching("endpointslices")(r) }
	cases := []struct {
		name  string
		match lab.Match
		fault lab.Fault
		// hidden begins the series that must be absent meanwhile.
		hidden string

		proxy *lab.Proxy
		rule  *lab.Rule
		replica
	}{
		{name: "429s", match: lab.Touching("nodes"), fault: lab.Refuse(http.StatusTooManyRequests), hidden: "podberth_findings"},
		{name: "500s", match: lab.Touching("pods"), fault: lab.Refuse(http.StatusInternalServerError), hidden: "podberth_findings"},
		{name: "cuts", match: lab.Touching("pods"), fault: lab.Cut, hidden: "podberth_findings"},
		{name: "stalls", match: lab.Touching("pods"), fault: lab.Stall, hidden: "podberth_findings"},
		{name: "expired credentials", match: lab.Everything, fault: lab.Refuse(http.StatusUnauthorized), hidden: "podberth_findings"},
		{name: "denied kind", match: endpoints, fault: lab.Refuse(http.StatusForbidden), hidden: staleSeries},
	}
	for i := range cases {
		c := &cases[i]
		c.proxy = in.Proxy(t, in.Identity)
		c.replica = startReplica(t, in.podberth(c.proxy.Identity, "controller", "--leader-elect=false", "--monitor-interval=1s"))
		c.await(t, "podberth_findings{", 4)
		c.rule = c.proxy.Inject(c.match, lab.Always, c.fault)
	}
	awaitAnnounced(t, in.Lab, "StaleEndpoint Service/gone")
	in.RestartAPIServer(t)
	for i := range cases {
		c := &cases[i]
		lab.Until(t, c.name+" to withdraw "+c.hidden, func() bool {
			return c.rule.Hits() > 0 && len(c.scrape(t, c.hidden)) == 0 && slices.Equal(c.scrape(t, `podberth_evidence_complete{source="kubernetes"}`), []float64{0})
		})
		c.proxy.Mend()
	}
	for i := range cases {
		cases[i].await(t, `podberth_evidence_complete{source="kubernetes"}`, 1)
		cases[i].await(t, fragmentedSeries, 1)
	}
	// After the restart the endpoint controllers list anew, which does mend the Service cache.
	isFalselyCleared := func(event string) bool {
		return strings.Contains(event, "Cleared") && !strings.HasSuffix(event, "/cache")
	}
	if events := announced(t, in.Lab); slices.ContainsFunc(events, isFalselyCleared) {
		t.Errorf("a fault cleared a finding: %q", events)
	}
}

func TestLeaderThatCannotRenewItsLeaseEnds(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{APIOnly: true})
	proxy := l.Proxy(t, l.Identity)
	leader := startReplica(t, proxy.Podberth("controller", "--monitor-only"))
	leader.await(t, "podberth_leader", 1)
	standby := startReplica(t, l.Podberth("controller", "--monitor-only"))
	proxy.Inject(lab.Everything, lab.Always, lab.Stall)
	standby.await(t, "podberth_leader", 1)
	if result := leader.Wait(t); result.ExitCode != 2 || !strings.Contains(result.Stderr, "leader election lost") {
		t.Error(result)
	}
}

func TestChartLeavesAloneWhatInstallMade(t *testing.T) {
	t.Parallel()
	lab.Tool(t, "helm")
	l := lab.Start(t, lab.Options{APIOnly: true, NativeEviction: true})
	l.Podberth("install").Expect(t, 0)
	l.Kubectl("apply", "-f", deployFile(t, "roles.yaml")).Expect(t, 0)
	installChart(t, l, "eviction.api=native", "hostNetwork=true")
	native := findRelease(t, l).start(t)
	native.await(t, "podberth_evictions{", 0)
	native.expectNoRefusal(t)
}

func TestReaderRoleLeavesNoGap(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{APIOnly: true})
	l.Restore(t, bigcluster.Cluster{Nodes: 6, Pods: 60, Now: time.Now()}.Objects())
	l.Kubectl("apply", "-f", deployFile(t, "reader.yaml")).Expect(t, 0)
	for _, role := range []string{"podberth-reader", "podberth-log-reader"} {
		l.Kubectl("create", "clusterrolebinding", role, "--clusterrole="+role, "--user=on-call").Expect(t, 0)
	}
	pod := l.Kubectl("get", "pods", "-A", "-o", "jsonpath={.items[-1].metadata.namespace}/{.items[-1].metadata.name}").Expect(t, 0).Stdout
	reader := l.User(t, "on-call", metav1.NamespaceDefault)
	for _, args := range [][]string{{"diagnose"}, {"diagnose", "pod/" + pod}} {
		want := verdictOf(t, l.Podberth(args...))
		lab.Eventually(t, "the reader to see what an administrator sees", func() error {
			if got := verdictOf(t, reader.Podberth(args...)); !slices.Equal(got.causes(), want.causes()) || !slices.Equal(got.Gaps, want.Gaps) {
				return fmt.Errorf("%q with gaps %v, want %q with %v", got.causes(), got.Gaps, want.causes(), want.Gaps)
			}
			return nil
		})
	}
}

// BenchmarkController measures the whole controller, with its eviction and maintenance work, in an incident that does not change.
func BenchmarkController(b *testing.B) {
	const analyses = 12
	l := loadCluster(b, 500, 15000)
	l.Podberth("install").Expect(b, 0)
	proxy := l.Proxy(b, l.Identity)
	began := time.Now()
	r := startReplica(b, proxy.Podberth(append([]string{
		"controller", "--monitor-interval=500ms", "--repair=stale-endpoints,node-addresses", "--repair-after=1h",
	}, l.NewWebhook(b).Flags...)...))
	r.await(b, `podberth_evidence_complete{source="kubernetes"}`, 1)
	b.ReportMetric(time.Since(began).Seconds(), "s-to-first-analysis")
	awaitPasses(b, proxy, 2)
	settled, cpu := len(writesOf(proxy)), r.scrape(b, "process_cpu_seconds_total")[0]
	for range analyses / 2 {
		awaitPasses(b, proxy, 1) // With no cloud to read, that is two.
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(writesOf(proxy))-settled), "idle-writes(max=0)")
	b.ReportMetric((r.scrape(b, "process_cpu_seconds_total")[0]-cpu)/analyses, "s-cpu/analysis")
	peak := make(chan int64)
	go func() { peak <- r.PeakMemory() }()
	awaitPasses(b, proxy, 1)
	b.ReportMetric(r.scrape(b, "go_memstats_next_gc_bytes")[0]/1e6, "MB-heap-goal")
	r.Interrupt(b)
	b.ReportMetric(float64(<-peak)/1e6, "MB-peak(max=200)")
}

func TestMonitorFromADeskWritesNothing(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{APIOnly: true})
	cluster := bigcluster.Cluster{Nodes: 6, Pods: 60, Now: time.Now()}
	l.Restore(t, cluster.Objects())
	proxy := l.Proxy(t, l.Identity)
	r := startReplica(t, proxy.Podberth("controller", "--monitor-only", "--finding-events=false", "--leader-elect=false", "--monitor-interval=100ms"))
	r.await(t, "podberth_findings{", float64(len(cluster.Planted())))
	if awaitPasses(t, proxy, 1); len(proxy.Requests(lab.Writes)) > 0 {
		t.Error("it wrote", proxy.Requests(lab.Writes))
	}
	for _, flag := range []string{"--repair=everything", "--monitor-interval=0s", "--cloud=ibm", "--pod-range=10"} {
		name, _, _ := strings.Cut(flag, "=")
		if result := l.Podberth("controller", "--monitor-only", flag).Expect(t, 2); !strings.Contains(result.Stderr, name) {
			t.Errorf("%s: %s", flag, result.Stderr)
		}
	}
}
