package e2e

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podberth/podberth/test/fakecloud"
	"github.com/podberth/podberth/test/lab"
)

// trial is a command line, and how it ends when nothing is in its way.
type trial struct {
	name string
	// prepare returns the arguments, having made whatever the command uses up.
	prepare  func(t *testing.T) []string
	exitCode int
	// says is in its output.
	says       string
	readsCloud bool
}

func trialsOf(in incident) []trial {
	fixed := func(line string) func(*testing.T) []string {
		return func(*testing.T) []string { return strings.Fields(line) }
	}
	// occupy makes a node with one pod, apart from the incident's.
	occupy := func(t *testing.T) string {
		t.Helper()
		name := lab.UniqueName("spare")
		in.Create(t, lab.Node(name), lab.Pod(shop, name, lab.BoundTo(name)))
		in.ReadyPods(t, shop, name, 1)
		t.Cleanup(func() { in.remove(t, lab.Pod(shop, name), lab.Node(name)) })
		return name
	}
	return []trial{
		{"diagnose", fixed("diagnose"), 1, "subnet-fragmented", true},
		{"diagnose pod", fixed("diagnose pod/checkout -n shop"), 1, "subnet-fragmented", true},
		{"capacity", fixed("capacity"), 0, fragmentedSubnet, true},
		{"map", fixed("map " + fragmentedSubnet), 0, "10.0.0.", true},
		{"defrag", fixed("defrag --blocks 1 --subnet " + fragmentedSubnet), 1, "cannot be freed", true},
		{"snapshot", func(t *testing.T) []string { return []string{"snapshot", filepath.Join(t.TempDir(), "saved")} }, 0, "saved", true},
		{"fix", fixed("fix --dry-run"), 1, "cache", true},
		{"verify", fixed("verify --node worker-2"), 0, "worker-2", false},
		{"status", fixed("status"), 0, "", false},
		{"install", fixed("install"), 0, "", false},
		{"evict", func(t *testing.T) []string { return []string{"evict", "-n", shop, occupy(t)} }, 0, "spare", false},
		{"drain", func(t *testing.T) []string {
			return []string{"drain", occupy(t), "--force", "--ignore-daemonsets"}
		}, 0, "spare", false},
		{"release", func(t *testing.T) []string {
			node := occupy(t)
			in.Podberth("drain", node, "--force", "--ignore-daemonsets", "--cloud=none").Expect(t, 0)
			return []string{"release", node}
		}, 0, "spare", false},
	}
}

func (c trial) recovered(result lab.Result) bool {
	return result.ExitCode == c.exitCode && strings.Contains(result.Stdout+result.Stderr, c.says)
}

func mentions(result lab.Result, words ...string) bool {
	output := strings.ToLower(strings.Join(strings.Fields(result.Stdout+result.Stderr), " "))
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(output, word) })
}

func TestEveryCommandUnderFaults(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	// The server has no endpoint for this API, as when a metrics server is down.
	in.Create(t, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": map[string]any{"name": "v1beta1.metrics.k8s.io"},
		"spec": map[string]any{
			"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
			"insecureSkipTLSVerify": true, "service": map[string]any{"namespace": "kube-system", "name": "absent"},
		},
	}})
	// Most cases only wait for a command to give up, so more run at once than -parallel would allow.
	var cases errgroup.Group
	cases.SetLimit(16)
	// Those that read the cloud go first, since it does not know the nodes that the others add.
	for _, readsCloud := range []bool{true, false} {
		for _, f := range faults {
			for _, c := range trialsOf(in) {
				if c.readsCloud == readsCloud && (f.cloud == 0 || readsCloud) {
					cases.Go(func() error {
						t.Run(c.name+"/"+f.name, func(t *testing.T) { c.endure(t, in.Lab, f) })
						return nil
					})
				}
			}
		}
		_ = cases.Wait() // the subtests report for themselves
	}
}

// The controller never ends, so it must show the gap in its log and its metrics, and close it when the fault is over.
func TestTheControllerUnderFaults(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	const complete = `podberth_evidence_complete{source="kubernetes"}`
	var cases errgroup.Group
	for _, f := range faults {
		if f.api == nil || f.passing {
			continue
		}
		cases.Go(func() error {
			t.Run(f.name, func(t *testing.T) {
				proxy := in.Proxy(t, in.Identity)
				proxy.Inject(f.match, lab.Always, f.api)
				r := startReplica(t, in.podberth(proxy.Identity, "controller", "--monitor-only", "--finding-events=false", "--leader-elect=false", "--monitor-interval=1s"))
				r.await(t, complete, 0)
				lab.Eventually(t, "the log to name the fault", func() error {
					if !mentions(lab.Result{Stderr: r.Stderr()}, f.named...) {
						return fmt.Errorf("none of %q is in:\n%s", f.named, r.Stderr())
					}
					return nil
				})
				if claimed := r.scrape(t, `podberth_findings{code="cni-agent-down"`); slices.Contains(claimed, 0) {
					t.Errorf("without pods or nodes, it rules out a failed agent: %v", claimed)
				}
				proxy.Mend()
				r.await(t, complete, 1)
				r.await(t, `podberth_findings{code="cni-agent-down"`, 1)
			})
			return nil
		})
	}
	_ = cases.Wait() // the subtests report for themselves
}

// fault is something that goes wrong before the API server, or in the cloud.
type fault struct {
	name  string
	match lab.Match
	api   lab.Fault
	cloud fakecloud.Fault
	// passing faults happen once, or leave a way round.
	passing bool
	// named are words for the fault. With none, the command must recover.
	named []string
}

func coreKinds(r lab.Request) bool {
	return lab.Touching("pods")(r) || lab.Touching("nodes")(r) || lab.Touching("customresourcedefinitions")(r)
}

var faults = []fault{
	{name: "stalls", match: coreKinds, api: lab.Stall, named: []string{"stopped answering", "timeout", "timed out", "deadline", "no answer"}},
	{name: "cloud stalls", cloud: fakecloud.Stalled, named: []string{"aws was not read"}},
	{name: "429s", match: coreKinds, api: lab.Refuse(http.StatusTooManyRequests), named: []string{"too many requests"}},
	{name: "500s", match: coreKinds, api: lab.Refuse(http.StatusInternalServerError), named: []string{"internal server error"}},
	{name: "cuts", match: coreKinds, api: lab.Cut, named: []string{"stream error"}},
	{name: "expired credentials", match: lab.Everything, api: lab.Refuse(http.StatusUnauthorized), named: []string{"unauthorized", "credentials"}},
	{name: "denied kind", match: coreKinds, api: lab.Refuse(http.StatusForbidden), named: []string{"forbidden", "not allowed"}},
	{name: "one 429", match: coreKinds, api: lab.Refuse(http.StatusTooManyRequests), passing: true},
	{name: "one 500", match: coreKinds, api: lab.Refuse(http.StatusInternalServerError), passing: true, named: []string{"internal server error"}},
	{name: "one cut", match: coreKinds, api: lab.Cut, passing: true, named: []string{"stream error"}},
	{name: "expired continue token", match: lab.LaterPages, api: lab.Refuse(http.StatusGone), passing: true},
	{name: "only the broken aggregated API", passing: true},
	{name: "cloud denied", cloud: fakecloud.Denied, named: []string{"ec2:describe"}},
	{name: "cloud credentials expired", cloud: fakecloud.Expired, named: []string{"credentials are expired"}},
	{name: "cloud 500s", cloud: fakecloud.Broken, named: []string{"internalerror"}},
	{name: "cloud throttled once", cloud: fakecloud.Throttled, passing: true},
	{name: "cloud cut once", cloud: fakecloud.Cut, passing: true},
}

// shortPages makes the incident's few objects span several pages.
func shortPages(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
	query := r.URL.Query()
	query.Set("limit", "1")
	r.URL.RawQuery = query.Encode()
	upstream.ServeHTTP(w, r)
}

func (c trial) endure(t *testing.T, l *lab.Lab, f fault) {
	in, proxy := incident{Lab: l, ec2: fakecloud.NewAWS(t, incidentVPC())}, l.Proxy(t, l.Identity)
	apiTimes, cloudTimes := lab.Always, 0
	if f.passing {
		apiTimes, cloudTimes = 1, 1
	}
	if f.cloud != 0 {
		in.ec2.Fail("", f.cloud, cloudTimes)
	}
	var rule *lab.Rule
	if f.api != nil {
		rule = proxy.Inject(f.match, apiTimes, f.api)
	}
	proxy.Inject(func(r lab.Request) bool {
		return lab.Touching("pods")(r) && r.Query.Has("limit") && !r.Query.Has("watch") && f.passing
	}, lab.Always, shortPages)

	running := in.podberth(proxy.Identity, c.prepare(t)...).Start(t)
	lab.Eventually(t, "the command to end", func() error {
		if !running.Exited() {
			return fmt.Errorf("it hangs, having printed:\n%s%s", running.Stdout(), running.Stderr())
		}
		return nil
	})
	switch result := running.Wait(t); {
	case result.ExitCode < 0 || strings.Contains(result.Stderr, "goroutine "):
		t.Errorf("crashed: %s", result)
	case rule != nil && rule.Hits() == 0 && (c.readsCloud || !f.passing):
		t.Errorf("never met the fault: %s", result)
	case f.passing && c.recovered(result):
	case !mentions(result, f.named...):
		t.Errorf("neither recovered nor said one of %q: %s", f.named, result)
	case result.ExitCode == 0 && c.name != "snapshot": // which is saved with its gaps
		t.Errorf("named the fault, but reported success: %s", result)
	}
}

func (in incident) remove(t *testing.T, objects ...client.Object) {
	t.Helper()
	for _, object := range objects {
		if err := in.Objects.Delete(context.Background(), object, client.GracePeriodSeconds(0)); client.IgnoreNotFound(err) != nil {
			t.Error(err)
		}
	}
}
