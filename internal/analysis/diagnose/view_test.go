package diagnose_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/google/go-cmp/cmp"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/snapshot"
)

func TestOneObjectIsWalked(t *testing.T) {
	for _, test := range []struct {
		base     string
		target   snapshot.Meta
		findings []string
		// notPassed are the checks that failed or are unknown.
		notPassed []string
	}{
		{
			"tke-three-zones", meta(snapshot.KindPod, "", "ranking-687b4d84dc-lvmdt"), []string{exhausted},
			[]string{"scheduling failed", "subnet addresses failed", "pod address failed", "endpoints unknown"},
		},
		{"tke-three-zones", meta(snapshot.KindNode, "", "172.21.3.2"), nil, nil},
		{"tke-three-zones", meta(snapshot.KindNode, "", "172.21.7.2"), []string{"node-ip-limit"}, []string{"node limit failed"}},
		{
			"aws-prefix-fragmented", meta(snapshot.KindDeployment, "shop", "catalog"), []string{fragmented},
			[]string{"/28 blocks failed", "pod address failed", "endpoints unknown"},
		},
		{"gke-failed-pod-ip-reused", meta(snapshot.KindService, "store", "basket"), []string{"stale-endpoint"}, []string{"endpoints failed"}},
		{"gke-failed-pod-ip-reused", meta(snapshot.KindService, "tools", "wiki"), nil, nil},
	} {
		t.Run(string(test.target.Subject()), func(t *testing.T) {
			d := load(t, test.base).run(diagnose.Options{Target: test.target.Ref})
			var notPassed []string
			for _, check := range d.Checks {
				if check.Result != "passed" {
					notPassed = append(notPassed, fmt.Sprint(check.Topic, " ", check.Result))
				}
			}
			if diff := cmp.Diff(test.findings, brief(d.Findings, test.findings)) + cmp.Diff(test.notPassed, notPassed); diff != "" || len(d.Checks) < 3 {
				t.Errorf("(-want +got):\n%s\nchecks: %+v", diff, d.Checks)
			}
		})
	}
}

func TestARunningPodIsNotBlamedForItsFullNode(t *testing.T) {
	i := load(t, "node-cidr-full")
	running := i.PodsOn("dogwood")[slices.IndexFunc(i.PodsOn("dogwood"), (*snapshot.Pod).HoldsAddress)]
	if d := i.run(diagnose.Options{Target: running.Ref}); len(d.Findings) > 0 {
		t.Errorf("got %+v", d.Findings)
	}
}

func TestANamespaceKeepsOnlyWhatBearsOnIt(t *testing.T) {
	i := load(t, "dead-node-pods-still-ready")
	for namespace, want := range map[string]int{"api": 2, "tools": 0} {
		if d := i.run(diagnose.Options{Namespace: namespace}); len(d.Findings) != want {
			t.Errorf("%s has %d findings, want %d", namespace, len(d.Findings), want)
		}
	}
}

func TestAnUnknownTargetIsAnError(t *testing.T) {
	_, err := diagnose.Run(load(t, healthy).Snapshot, diagnose.Options{Target: meta(snapshot.KindPod, "tools", "nope").Ref})
	if err == nil || !strings.Contains(err.Error(), `pod "nope" was not found in namespace tools`) {
		t.Errorf("got %v", err)
	}
}

func TestHealthIsClaimedOnlyOnWholeEvidence(t *testing.T) {
	if d := load(t, healthy).diagnose(); d.IsInconclusive() {
		t.Errorf("whole evidence is inconclusive: %+v", d.Gaps)
	}
	for _, kinds := range [][]snapshot.Kind{{snapshot.KindNode}, {snapshot.KindPod}, {snapshot.KindEvent}, {snapshot.KindEndpoints, snapshot.KindEndpointSlice}} {
		i := load(t, healthy)
		if i.forget(kinds...); !i.diagnose().IsInconclusive() {
			t.Errorf("health is claimed without %v", kinds)
		}
	}
}

func TestFollowUpAreBoundedAndPutFailingAgentsFirst(t *testing.T) {
	i := load(t, "calico-node-crashloop")
	i.Workloads = without(i.Workloads, "kube-proxy") // The copies of the node get none.
	for n := range 30 {
		node, agent := *i.node("oak"), *i.agentOn("oak")
		node.Name, agent.Name = fmt.Sprint("z", n), fmt.Sprint("calico-node-z", n)
		agent.Node = node.Name
		i.Add(&node)
		i.Add(&agent)
	}
	d := i.diagnose()
	if logs := d.FollowUp.Logs; len(d.Findings) != 31 || len(logs) != 8 || logs[0].Pod.Name != "calico-node-pl8zv" {
		t.Errorf("got %d findings, and followUp for %+v", len(d.Findings), logs)
	}
}

func TestAFreshMismatchIsWishedForAgain(t *testing.T) {
	i := load(t, healthy)
	failJustNow(i)
	if got := i.diagnose().FollowUp.Services; !slices.Equal(got, []snapshot.Key{i.wiki().Key}) {
		t.Errorf("got %v", got)
	}
}

func TestAWorkloadOrASelectorIsWalked(t *testing.T) {
	i := load(t, "lookalike-publish-not-ready")
	set := i.Workloads[slices.IndexFunc(i.Workloads, func(w *snapshot.Workload) bool {
		return w.Kind == snapshot.KindStatefulSet
	})]
	selector := meta(snapshot.KindSelector, "", metav1.FormatLabelSelector(set.Selector))
	ofSet, ofSelector := i.run(diagnose.Options{Target: set.Ref}), i.run(diagnose.Options{Target: selector.Ref})
	want := fmt.Sprintf("all %d pods are scheduled", set.Replicas)
	if diff := cmp.Diff(ofSet.Checks, ofSelector.Checks); diff != "" || ofSet.Checks[0].Detail != want {
		t.Errorf("want %q first in %+v, and the same for its selector:\n%s", want, ofSet.Checks, diff)
	}
}

func TestAnAgentsDaemonSetAnswersForANodeWithoutItsPod(t *testing.T) {
	i := load(t, "calico-node-crashloop")
	agent := i.agentOn("oak")
	i.Pods = without(i.Pods, agent.Name)
	d := i.run(diagnose.Options{Target: agent.Controller})
	if len(d.Findings) == 0 || d.Findings[0].Code != "cni-agent-down" {
		t.Errorf("got %+v", d.Findings)
	}
}

func TestTheFingerprintIgnoresTimeButNotACause(t *testing.T) {
	i := load(t, "calico-node-crashloop")
	first := i.diagnose()
	i.ObservedAt = i.ObservedAt.Add(20 * time.Second)
	for _, event := range i.Events {
		event.Count++
	}
	if later := i.diagnose(); later.Fingerprint() != first.Fingerprint() {
		t.Errorf("%q became %q", first.Fingerprint(), later.Fingerprint())
	}
	if load(t, healthy).diagnose().Fingerprint() == first.Fingerprint() {
		t.Error("a healthy cluster has the fingerprint of an incident")
	}
}

func TestAWorkloadWhosePodsCannotBeCreatedIsNoAllClear(t *testing.T) {
	i := load(t, "lookalike-publish-not-ready")
	set := i.Workloads[slices.IndexFunc(i.Workloads, func(w *snapshot.Workload) bool {
		return w.Kind == snapshot.KindStatefulSet
	})]
	set.Replicas = 5
	if first := i.run(diagnose.Options{Target: set.Ref}).Checks[0]; first.Result != "unknown" {
		t.Errorf("two missing pods give %+v", first)
	}
	i.Add(&snapshot.Event{
		Meta: meta(snapshot.KindEvent, set.Namespace, "quota"), About: set.Ref, Warning: true,
		Reason: "FailedCreate", Message: "exceeded quota", First: i.ObservedAt, Last: i.ObservedAt,
	})
	d := i.run(diagnose.Options{Target: set.Ref})
	if !d.HasFailedCheck() || d.Checks[0].Detail != "it has 3 of the 5 pods that it wants: exceeded quota" {
		t.Errorf("got %+v", d.Checks)
	}
}

func TestAPodThatALiveReadingLeftOutIsNotBlamedOnANode(t *testing.T) {
	for context, want := range map[string]bool{"": true, "live": false} {
		i := load(t, "calico-node-crashloop")
		i.Source.Context = context
		i.forget(snapshot.KindEvent)
		i.Coverage = slices.DeleteFunc(i.Coverage, func(l snapshot.Listing) bool { return l.Kind == snapshot.KindPod })
		i.Add(&snapshot.Event{
			Meta: meta(snapshot.KindEvent, "other", "e"), About: meta(snapshot.KindPod, "other", "gone").Ref,
			Warning: true,
			Reason:  "FailedScheduling", First: i.ObservedAt.Add(-5 * time.Minute), Last: i.ObservedAt,
			Message: "0/2 nodes are available: 1 node(s) had untolerated taint " +
				"{node.kubernetes.io/network-unavailable: }, " +
				"1 node(s) didn't match Pod's node affinity/selector.",
		})
		d := i.run(diagnose.Options{Target: i.node("oak").Ref})
		if got := slices.Contains(d.Findings[0].Affected, "Pod/other/gone"); got != want {
			t.Errorf("with the context %q, the affected pods are %v", context, d.Findings[0].Affected)
		}
	}
}
