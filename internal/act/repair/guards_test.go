package repair

import (
	"strconv"
	"strings"
	"testing"
	"time"

	_ "github.com/podberth/podberth/test/nocloud"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

func meta(kind snapshot.Kind, name string) snapshot.Meta {
	return snapshot.Meta{Ref: snapshot.Ref{Kind: kind, Key: snapshot.Key{Name: name}}}
}

func ready(status corev1.ConditionStatus) snapshot.Conditions {
	return snapshot.Conditions{{Type: string(corev1.NodeReady), Status: status}}
}

// clusterOf returns nodes named from 0, of which the first few are silent, under a CNI that we do not know.
func clusterOf(nodes, silent int) *snapshot.Snapshot {
	snap := &snapshot.Snapshot{Coverage: snapshot.Coverage{{Kind: snapshot.KindNode}, {Kind: snapshot.KindPod}}}
	for i := range nodes {
		node := &snapshot.Node{Meta: meta(snapshot.KindNode, strconv.Itoa(i)), Conditions: ready(corev1.ConditionTrue), Allocatable: snapshot.Resources{corev1.ResourcePods: 10}}
		if i < silent {
			node.Conditions = ready(corev1.ConditionUnknown)
		}
		snap.Add(node)
	}
	snap.Seal()
	return snap
}

func TestMassSilence(t *testing.T) {
	for _, test := range []struct {
		nodes, silent int
		isMass        bool
	}{{1, 0, false}, {1, 1, true}, {2, 1, false}, {10, 2, true}, {11, 2, false}, {500, 9, false}, {500, 10, true}} {
		if got := massSilence(clusterOf(test.nodes, test.silent)); (got != "") != test.isMass {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestUncountedAddressesAreRoomOnlyForANodesOwnFault(t *testing.T) {
	for _, test := range []struct {
		code    finding.Code
		subject finding.Subject
		whyNot  string
	}{
		{finding.CNIConfigInvalid, "Node/0", ""},
		{finding.SubnetExhausted, "Node/0", "the evidence shows no IP address"},
		{finding.PoolExhausted, "IPPool/default", "the evidence shows no IP address"},
		{finding.CloudAPIError, "Node/0", "no node can get new IP addresses"},
		{finding.IPAMUnhealthy, "Pod/kube-system/ipamd", "no node can get new IP addresses"},
	} {
		l, err := newLook(t.Context(), clusterOf(2, 0), nil, diagnose.Options{})
		if err != nil {
			t.Fatal(err)
		}
		l.all.Findings = []finding.Finding{{Code: test.code, Subject: test.subject, Nodes: []string{"0"}}}
		got := (&cluster{}).newReview(l).book(t.Context(), finding.CordonNode, &snapshot.Pod{Meta: meta(snapshot.KindPod, "web"), Node: "0"})
		if !strings.Contains(got, test.whyNot) || (got == "") != (test.whyNot == "") {
			t.Errorf("%s on %s: got %q, want %q", test.code, test.subject, got, test.whyNot)
		}
	}
}

func TestOrdinalsComeBackInOrder(t *testing.T) {
	pods := []*snapshot.Pod{{Meta: meta(snapshot.KindPod, "db-2")}, {Meta: meta(snapshot.KindPod, "db-10")}}
	set := &appsv1.StatefulSet{}
	if first, second := vetOrdinal(set, pods[0], pods), vetOrdinal(set, pods[1], pods); first != nil || second == nil {
		t.Errorf("want only the higher ordinal refused, got %v and %v", first, second)
	}
	set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	if err := vetOrdinal(set, pods[1], pods); err != nil {
		t.Errorf("in parallel: %v", err)
	}
}

func TestRunningPodIsNeverTakenForTerminalOrStuck(t *testing.T) {
	pod := &snapshot.Pod{Phase: corev1.PodRunning, Containers: []snapshot.Container{{Started: time.Unix(1, 0)}}}
	if vetTerminal(pod) == nil || isStuck(pod) {
		t.Error("an unready pod whose container runs could be deleted or evicted")
	}
}

func TestPodInAHandoverCountsAsReady(t *testing.T) {
	pod := &snapshot.Pod{Phase: corev1.PodRunning, Conditions: ready(corev1.ConditionFalse)}
	if isServing(pod) || !isStuck(pod) {
		t.Error("an unready pod that runs nothing must count as stuck")
	}
	if pod.Conditions[0].Reason = snapshot.HandoverReason; !isServing(pod) || isStuck(pod) {
		t.Error("a pod in a handover could be evicted as stuck")
	}
}

func TestAWorkloadCoversOnlyItsOwnPods(t *testing.T) {
	l, err := newLook(t.Context(), clusterOf(1, 0), nil, diagnose.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range []snapshot.Kind{snapshot.KindStatefulSet, snapshot.KindDaemonSet} {
		// The workload has the name of the node, whose other pods it must not cover.
		f := &Fixer{first: l}
		f.Target = meta(kind, "0").Ref
		own := &snapshot.Pod{Meta: meta(snapshot.KindPod, "a")}
		own.Controller = f.Target
		other := &snapshot.Pod{Meta: meta(snapshot.KindPod, "b"), Node: "0"}
		if !f.coversPod(own) || f.coversPod(other) {
			t.Errorf("%s: covers its own pod: %t, and another: %t", kind, f.coversPod(own), f.coversPod(other))
		}
	}
}
