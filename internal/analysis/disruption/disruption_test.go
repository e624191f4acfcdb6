package disruption_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

var now = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

func meta(kind snapshot.Kind, namespace, name string) snapshot.Meta {
	return snapshot.Meta{Ref: snapshot.Ref{Kind: kind, Key: snapshot.Key{Namespace: namespace, Name: name}, UID: "uid-" + name}}
}

func cluster(facts ...snapshot.Fact) *disruption.Cluster {
	snap := &snapshot.Snapshot{ObservedAt: now, Coverage: snapshot.Coverage{{Kind: snapshot.KindPod}}}
	for _, fact := range facts {
		snap.Add(fact)
	}
	snap.Seal()
	return disruption.In(snap)
}

func with[T any](fact T, change func(T)) T {
	change(fact)
	return fact
}

func webPod(name, hash string) *snapshot.Pod {
	pod := &snapshot.Pod{Meta: meta(snapshot.KindPod, "shop", name), Node: "a", Phase: corev1.PodRunning}
	pod.Labels = snapshot.Labels{"app": "web", "pod-template-hash": hash}
	pod.Controller = meta(snapshot.KindReplicaSet, "shop", "web-"+hash).Ref
	pod.Conditions = snapshot.Conditions{{Type: "Ready", Status: corev1.ConditionTrue}}
	return pod
}

func web(replicas int) *snapshot.Workload {
	return &snapshot.Workload{
		Meta: meta(snapshot.KindDeployment, "shop", "web"), Replicas: replicas,
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
	}
}

func minAvailable(value string, healthy, desired int) *snapshot.Budget {
	return &snapshot.Budget{
		Meta: meta(snapshot.KindBudget, "shop", "min-"+value), Selector: web(0).Selector, MinAvailable: new(intstr.Parse(value)),
		Synced: true, CurrentHealthy: healthy, DesiredHealthy: desired, ExpectedPods: healthy, DisruptionsAllowed: max(0, healthy-desired),
	}
}

func TestEviction(t *testing.T) {
	unready := func(p *snapshot.Pod) { p.Conditions = nil }
	for name, tc := range map[string]struct {
		pod      func(*snapshot.Pod)
		replicas int
		budgets  []*snapshot.Budget
		want     disruption.Obstacle
	}{
		"no budget":              {replicas: 1},
		"room in the budget":     {replicas: 2, budgets: []*snapshot.Budget{minAvailable("1", 2, 1)}},
		"single replica":         {replicas: 1, budgets: []*snapshot.Budget{minAvailable("1", 1, 1)}, want: disruption.NeverOpens},
		"a sibling is recreated": {replicas: 2, budgets: []*snapshot.Budget{minAvailable("1", 1, 1)}, want: disruption.Exhausted},
		"percentages round up":   {replicas: 3, budgets: []*snapshot.Budget{minAvailable("70%", 3, 3)}, want: disruption.NeverOpens},
		"overlap despite room":   {replicas: 3, budgets: []*snapshot.Budget{minAvailable("1", 3, 1), minAvailable("2", 3, 2)}, want: disruption.Overlap},
		"pending skips overlap": {
			pod: func(p *snapshot.Pod) { p.Phase = corev1.PodPending }, replicas: 3, budgets: []*snapshot.Budget{minAvailable("1", 3, 1), minAvailable("2", 3, 2)},
		},
		"terminating":              {pod: func(p *snapshot.Pod) { p.Deleted = now }, replicas: 1, budgets: []*snapshot.Budget{minAvailable("1", 0, 1)}},
		"unready, budget is whole": {pod: unready, replicas: 2, budgets: []*snapshot.Budget{minAvailable("1", 1, 1)}},
		"unready, budget is short": {pod: unready, replicas: 2, budgets: []*snapshot.Budget{minAvailable("1", 0, 1)}, want: disruption.Unhealthy},
		"unready, always allowed": {
			pod: unready, replicas: 2, budgets: []*snapshot.Budget{with(minAvailable("1", 0, 1), func(b *snapshot.Budget) { b.AlwaysAllowUnhealthy = true })},
		},
		"unsynced": {replicas: 2, budgets: []*snapshot.Budget{with(minAvailable("1", 2, 1), func(b *snapshot.Budget) { b.Synced = false })}, want: disruption.Unsynced},
		"sync failed": {
			replicas: 2, budgets: []*snapshot.Budget{with(minAvailable("1", 1, 1), func(b *snapshot.Budget) { b.Allowed.Reason = "SyncFailed" })}, want: disruption.SyncFailed,
		},
		"nil selector matches nothing": {replicas: 1, budgets: []*snapshot.Budget{with(minAvailable("1", 1, 1), func(b *snapshot.Budget) { b.Selector = nil })}},
		"empty selector matches all": {
			replicas: 1, budgets: []*snapshot.Budget{with(minAvailable("1", 1, 1), func(b *snapshot.Budget) { b.Selector = &metav1.LabelSelector{} })}, want: disruption.NeverOpens,
		},
		"maxUnavailable 0": {
			replicas: 5, want: disruption.NeverOpens,
			budgets: []*snapshot.Budget{with(minAvailable("5", 5, 5), func(b *snapshot.Budget) { b.MinAvailable, b.MaxUnavailable = nil, new(intstr.Parse("0%")) })},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod := webPod("web-1", "abc")
			if tc.pod != nil {
				tc.pod(pod)
			}
			facts := []snapshot.Fact{pod, web(tc.replicas)}
			for _, budget := range tc.budgets {
				facts = append(facts, budget)
			}
			if got := cluster(facts...).Eviction(pod); got.Obstacle != tc.want {
				t.Errorf("got %q (%s), want %q", got.Obstacle, got.Why, tc.want)
			}
		})
	}
}

func TestEvictionThatTheBudgetStillCounts(t *testing.T) {
	for disrupted, want := range map[string]string{"web-1": "stops counting that eviction", "web-2": "other pods"} {
		pod, budget := webPod("web-1", "abc"), minAvailable("1", 1, 1)
		budget.Disrupted = []string{disrupted}
		if got := cluster(pod, web(2), budget).Eviction(pod); !strings.Contains(got.Remedy, want) {
			t.Errorf("%s is disrupted: got %+v, want %q", disrupted, got, want)
		}
	}
}

func TestNeverOpens(t *testing.T) {
	idle := minAvailable("1", 0, 1)
	if why, never := cluster(idle, web(0)).NeverOpens(idle); never {
		t.Errorf("a budget without pods blocks nothing, got %q", why)
	}
	manifest := with(minAvailable("1", 0, 0), func(b *snapshot.Budget) { b.Synced = false })
	snap := &snapshot.Snapshot{Budgets: []*snapshot.Budget{manifest}, Workloads: []*snapshot.Workload{web(1)}}
	snap.Seal()
	if _, never := disruption.In(snap).NeverOpens(manifest); !never {
		t.Error("manifests of one replica under minAvailable 1 were passed")
	}
	primary := with(webPod("web-1", "abc"), func(p *snapshot.Pod) { p.Labels["role"] = "primary" })
	ofPrimary := with(minAvailable("1", 1, 1), func(b *snapshot.Budget) { b.Selector.MatchLabels["role"] = "primary" })
	if _, never := cluster(primary, webPod("web-2", "abc"), web(2), ofPrimary).NeverOpens(ofPrimary); !never {
		t.Error("a budget over the only primary of two replicas was passed")
	}
}

func TestIsLastReady(t *testing.T) {
	pod := webPod("web-1", "abc")
	down := &snapshot.Node{Meta: meta(snapshot.KindNode, "", "down"), Conditions: snapshot.Conditions{{Type: "Ready", Status: corev1.ConditionUnknown}}}
	for name, tc := range map[string]struct {
		sibling *snapshot.Pod
		want    bool
	}{
		"sibling of another revision": {sibling: webPod("web-2", "def")},
		"sibling terminating":         {sibling: with(webPod("web-2", "abc"), func(p *snapshot.Pod) { p.Deleted = now }), want: true},
		"sibling unready":             {sibling: with(webPod("web-2", "abc"), func(p *snapshot.Pod) { p.Conditions = nil }), want: true},
		"sibling on a dead node":      {sibling: with(webPod("web-2", "abc"), func(p *snapshot.Pod) { p.Node = "down" }), want: true},
		"sibling leaves too":          {sibling: with(webPod("web-2", "abc"), func(p *snapshot.Pod) { p.Node = "leaving" }), want: true},
	} {
		t.Run(name, func(t *testing.T) {
			if got := cluster(pod, tc.sibling, down).IsLastReady(pod, func(p *snapshot.Pod) bool { return p.Node == "leaving" }); got != tc.want {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}

func TestDoNotDisrupt(t *testing.T) {
	for annotation, want := range map[string]bool{
		"karpenter.sh/do-not-disrupt=true": true, "karpenter.sh/do-not-disrupt=false": false,
		"karpenter.sh/do-not-disrupt=2h": true, "karpenter.sh/do-not-disrupt=30m": false,
		"cluster-autoscaler.kubernetes.io/safe-to-evict=false": true, "cluster-autoscaler.kubernetes.io/safe-to-evict=true": false,
		"descheduler.alpha.kubernetes.io/prefer-no-eviction=": true,
	} {
		key, value, _ := strings.Cut(annotation, "=")
		pod := with(webPod("web-1", "abc"), func(p *snapshot.Pod) { p.Created, p.Annotations = now.Add(-time.Hour), snapshot.Labels{key: value} })
		if got := cluster(pod).DoNotDisrupt(pod); (got == annotation) != want {
			t.Errorf("%s: got %q", annotation, got)
		}
	}
}

func TestDoNotDisruptCountsFromThePodsStart(t *testing.T) {
	for name, test := range map[string]struct {
		span    string
		phase   corev1.PodPhase
		started time.Time
		want    bool
	}{
		"started late":              {"30m", corev1.PodRunning, now.Add(-time.Minute), true},
		"started long ago":          {"30m", corev1.PodRunning, now.Add(-30 * time.Minute), false},
		"started, and pulling":      {"30m", corev1.PodPending, now.Add(-40 * time.Minute), false},
		"not started":               {"30m", corev1.PodPending, time.Time{}, true},
		"not started, no duration":  {"0s", corev1.PodPending, time.Time{}, false},
		"archive without the field": {"30m", corev1.PodRunning, time.Time{}, false},
	} {
		pod := webPod("web-1", "abc")
		pod.Created, pod.Started, pod.Phase = now.Add(-time.Hour), test.started, test.phase
		pod.Annotations = snapshot.Labels{"karpenter.sh/do-not-disrupt": test.span}
		if got := cluster(pod).DoNotDisrupt(pod); (got != "") != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func encoded[T any](t *testing.T, value T) string {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestActivities(t *testing.T) {
	record := func(phase api.Phase) string {
		return encoded(t, disruption.Record{Version: 1, NodeUID: "uid-a", Cordoned: true, Holds: []disruption.Hold{{Name: "m", Phase: phase}}})
	}
	claim := func(age time.Duration) string {
		return encoded(t, disruption.Claim{Version: 1, Holder: "h", Renewed: now.Add(-age)})
	}
	ours := disruption.CordonManager
	for name, tc := range map[string]struct {
		cordonedBy, taint string
		annotations       snapshot.Labels
		condition         snapshot.Condition
		want              []string
	}{
		"in service":           {},
		"kubectl":              {cordonedBy: "kubectl-cordon", want: []string{"kubectl Cordoned unattended"}},
		"Karpenter":            {taint: "karpenter.sh/disrupted", want: []string{"Karpenter Draining"}},
		"autoscaler":           {taint: "ToBeDeletedByClusterAutoscaler", want: []string{"Cluster Autoscaler Draining"}},
		"autoscaler candidate": {taint: "DeletionCandidateOfClusterAutoscaler"},
		"termination handler":  {cordonedBy: "x", taint: "aws-node-termination-handler/spot-itn", want: []string{"aws-node-termination-handler Draining"}},
		"kured":                {cordonedBy: "kured", annotations: snapshot.Labels{"weave.works/kured-reboot-in-progress": "x"}, want: []string{"kured Draining"}},
		"OpenShift uncordon":   {annotations: snapshot.Labels{"machineconfiguration.openshift.io/desiredDrain": "uncordon-x"}},
		"kubectl's condition":  {cordonedBy: "kubectl", condition: snapshot.Condition{Type: "Drained", Status: "True", Reason: "KubectlDrainCompleted"}, want: []string{"kubectl Drained"}},
		"our stale condition":  {condition: snapshot.Condition{Type: "Drained", Status: "True", Message: disruption.ConditionPrefix}},
		"ours, attended": {
			cordonedBy: ours, want: []string{"podberth Draining"},
			annotations: snapshot.Labels{disruption.RecordAnnotation: record(api.PhaseDraining), disruption.ClaimAnnotation: claim(time.Second)},
		},
		"ours, killed": {
			cordonedBy: ours, want: []string{"podberth Draining unattended"},
			annotations: snapshot.Labels{disruption.RecordAnnotation: record(api.PhaseDraining), disruption.ClaimAnnotation: claim(time.Minute)},
		},
		"ours, uncordoned":      {annotations: snapshot.Labels{disruption.RecordAnnotation: record(api.PhaseDrained)}},
		"ours, cordoned anew":   {cordonedBy: "kubectl", annotations: snapshot.Labels{disruption.RecordAnnotation: record(api.PhaseDrained)}, want: []string{"kubectl Cordoned unattended"}},
		"another node's record": {annotations: snapshot.Labels{disruption.RecordAnnotation: strings.ReplaceAll(record(api.PhasePlanned), "uid-a", "uid-b")}},
	} {
		t.Run(name, func(t *testing.T) {
			node := &snapshot.Node{Meta: meta(snapshot.KindNode, "", "a"), Unschedulable: tc.cordonedBy != "", CordonedBy: tc.cordonedBy}
			node.Annotations, node.Taints, node.Conditions = tc.annotations, []corev1.Taint{{Key: tc.taint}}, snapshot.Conditions{tc.condition}
			var got []string
			for _, activity := range cluster(node).Activities(node) {
				line := activity.Actor + " " + string(activity.State)
				if activity.Unattended {
					line += " unattended"
				}
				got = append(got, line)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestUnreadableRecordNamesItsRemedy(t *testing.T) {
	for value, want := range map[string]string{`{`: "kubectl annotate node a podberth.dev/maintenance-", `{"version":2}`: "upgrade"} {
		node := &snapshot.Node{Meta: meta(snapshot.KindNode, "", "a")}
		node.Annotations = snapshot.Labels{disruption.RecordAnnotation: value}
		if _, err := disruption.RecordOf(node); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", value, err, want)
		}
	}
}

func TestShutdownFromEvents(t *testing.T) {
	const detected, cancelled, started = "Shutdown:Shutdown manager detected shutdown event", "Shutdown:Shutdown manager detected shutdown cancellation", "Starting:Starting kubelet."
	for name, tc := range map[string]struct {
		events []string
		want   bool
	}{
		"amnesia":                {[]string{detected, started}, true},
		"reboot":                 {[]string{detected, started, "Rebooted:Node a has been rebooted"}, false},
		"cancelled":              {[]string{detected, cancelled, started}, false},
		"cancelled, then again":  {[]string{detected, cancelled, detected, started}, true},
		"restart came before it": {[]string{started, detected}, false},
	} {
		t.Run(name, func(t *testing.T) {
			node := &snapshot.Node{Meta: meta(snapshot.KindNode, "", "a"), Conditions: snapshot.Conditions{{Type: "Ready", Status: corev1.ConditionTrue}}}
			facts := []snapshot.Fact{node}
			for i, line := range tc.events {
				reason, message, _ := strings.Cut(line, ":")
				facts = append(facts, &snapshot.Event{
					Meta: meta(snapshot.KindEvent, "default", string(rune('a'+i))), About: node.Ref, Reason: reason, Message: message, Last: now.Add(time.Duration(i-9) * time.Minute),
				})
			}
			if got, _ := cluster(facts...).Shutdown(node); got.Interrupted != tc.want {
				t.Errorf("got %+v, want interrupted %v", got, tc.want)
			}
		})
	}
}
