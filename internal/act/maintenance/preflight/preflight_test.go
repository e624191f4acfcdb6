package preflight

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

// checksOf prepares the checks of a drain of the node "old".
func checksOf(c *eksfixture.Cluster, options api.DrainOptions, leaving ...*plan.Pod) *checker {
	c.Seal()
	return &checker{flags: options, Drain: plan.Drain{
		Hold: &state.Hold{Plan: api.Plan{Drain: options}}, Pods: plan.Sorted{Leaving: leaving}, Now: c.ObservedAt,
		Snapshot: c.Snapshot, Facts: disruption.In(c.Snapshot), Draining: map[string]bool{"old": true},
	}}
}

func wantProblem(t *testing.T, p *checker, code result.Code, severity result.Severity, summary string) {
	t.Helper()
	if len(p.problems) != 1 {
		t.Fatalf("got %+v, want one problem", p.problems)
	}
	if got := p.problems[0]; got.Code != code || got.Severity != severity || !strings.Contains(got.Summary, summary) {
		t.Errorf("got %+v, want: %s %s %q", got, severity, code, summary)
	}
}

func TestWhetherTheAutoscalersNodeWouldGetAddresses(t *testing.T) {
	for name, tc := range map[string]struct {
		hasAutoscaler, isFragmented bool
		code                        result.Code
		severity                    result.Severity
		summary                     string
	}{
		"no autoscaler": {code: result.NoRoom, severity: result.Blocks},
		"a free block": {
			hasAutoscaler: true, code: result.NoRoom, severity: result.Warns, summary: "which would get IP addresses",
		},
		"no free block": {
			hasAutoscaler: true, isFragmented: true, code: result.NoAddresses, severity: result.Blocks,
			summary: "would get no IP addresses",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := eksfixture.New(eksfixture.Prefixes())
			subnet := c.AddSubnet("subnet-a", "10.0.0.0/25", "a")
			surging := &plan.Pod{
				Pod: subnet.AddNode("old", "m5.large", 110, 4).Delegate(1, 2).Run(1)[0], Object: &corev1.Pod{},
			}
			if tc.isFragmented {
				subnet.Balancer(50, 66, 82, 98)
			}
			if tc.hasAutoscaler {
				c.Add(&snapshot.Workload{
					Meta:      c.Meta(snapshot.KindDeployment, "kube-system", "karpenter"),
					Component: &snapshot.Component{Role: snapshot.Autoscaler},
				})
			}
			p := checksOf(c, api.DrainOptions{Surge: true}, surging)
			p.surging = p.Pods.Leaving
			p.checkRoom()
			wantProblem(t, p, tc.code, tc.severity, tc.summary)
		})
	}
}

func TestABudgetThatStaysClosedBlocks(t *testing.T) {
	for name, tc := range map[string]struct {
		closedFor, siblingAge time.Duration
		siblingNode           string
		want                  result.Severity
	}{
		"a sibling is starting":     {closedFor: time.Minute, siblingAge: time.Minute, want: result.Warns},
		"a sibling never starts":    {closedFor: time.Hour, siblingAge: time.Hour, want: result.Blocks},
		"a replica was added since": {closedFor: time.Hour, siblingAge: time.Minute, want: result.Warns},
		"the drain moves the sibling": {
			closedFor: time.Hour, siblingAge: time.Hour, siblingNode: "old", want: result.Warns,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := eksfixture.New(eksfixture.Prefixes())
			pods := c.AddSubnet("subnet-a", "10.0.0.0/24", "a").AddNode("old", "m5.large", 110, 4, 5).Run(2)
			pods[1].Created, pods[1].Node = c.ObservedAt.Add(-tc.siblingAge), tc.siblingNode
			c.Add(&snapshot.Budget{
				Meta: c.Meta(snapshot.KindBudget, "shop", "web"), Selector: &metav1.LabelSelector{},
				MinAvailable: new(intstr.FromInt(1)),
				Synced:       true, CurrentHealthy: 1, DesiredHealthy: 1, ExpectedPods: 2,
				Allowed: snapshot.Condition{Status: corev1.ConditionFalse, Since: c.ObservedAt.Add(-tc.closedFor)},
			})
			p := checksOf(c, api.DrainOptions{})
			p.checkBudget(&plan.Pod{Pod: pods[0]}, plan.Exposure{Verdict: p.Facts.Eviction(pods[0])})
			wantProblem(t, p, result.BudgetClosed, tc.want, "PDB shop/web")
		})
	}
}

func TestPodsThatWillNeverStopBlock(t *testing.T) {
	for name, tc := range map[string]struct {
		isNodeSilent bool
		overdue      time.Duration
		finalizers   []string
		options      api.DrainOptions
		want         result.Code
	}{
		"a silent kubelet":      {isNodeSilent: true, want: result.UnresponsiveNode},
		"not waited for":        {isNodeSilent: true, options: api.DrainOptions{SkipWaitForDeleteTimeoutSeconds: 60}},
		"just terminating":      {overdue: time.Second},
		"long past its grace":   {overdue: time.Hour, want: result.StuckTerminating},
		"removed with no grace": {overdue: time.Hour, options: api.DrainOptions{GracePeriodSeconds: new(int64(0))}},
		"a finalizer outlasts that": {
			overdue: time.Hour, finalizers: []string{"example.com/x"},
			options: api.DrainOptions{GracePeriodSeconds: new(int64(0))}, want: result.StuckTerminating,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := eksfixture.New(eksfixture.Prefixes())
			node := c.AddSubnet("subnet-a", "10.0.0.0/24", "a").AddNode("old", "m5.large", 110, 4, 5)
			leaving := &plan.Pod{Pod: node.Run(1)[0], Object: &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Finalizers: tc.finalizers},
			}}
			if tc.isNodeSilent {
				node.Conditions[0].Status = corev1.ConditionUnknown
			} else {
				leaving.Deleted = c.ObservedAt.Add(-tc.overdue)
			}
			p := checksOf(c, tc.options, leaving)
			_, decisions := p.Decide()
			p.checkStall(leaving, decisions[0].Stall)
			if tc.want != "" {
				wantProblem(t, p, tc.want, result.Blocks, "")
			} else if len(p.problems) > 0 {
				t.Errorf("got %+v", p.problems)
			}
		})
	}
}

func TestAllowDowntimeIsNotCalledEnoughBesideAClosedBudget(t *testing.T) {
	for obstacle, want := range map[disruption.Obstacle]bool{"": false, disruption.NeverOpens: true} {
		p := checksOf(eksfixture.New(nil), api.DrainOptions{Surge: true})
		p.checkOutage(plan.Decision{Pod: &plan.Pod{Pod: &snapshot.Pod{}}, Exposure: plan.Exposure{
			DoNotDisrupt: "mark", CannotSurge: "it has a volume", Verdict: disruption.Verdict{Obstacle: obstacle},
		}})
		if len(p.problems) != 1 || strings.Contains(p.problems[0].Remedy, "this alone is not enough") != want {
			t.Errorf("%q: got %+v", obstacle, p.problems)
		}
	}
}
