package repair

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

var taintedAt = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

func nodeIn(zone string, kept disruption.AddressTaint) *snapshot.Node {
	kept.Version, kept.Since = disruption.Version, taintedAt
	node := &snapshot.Node{Conditions: snapshot.Conditions{{Type: "Ready", Status: corev1.ConditionTrue}}}
	node.Labels = snapshot.Labels{corev1.LabelTopologyZone: zone}
	node.Annotations = snapshot.Labels{disruption.NoAddresses: state.Encode(kept)}
	return node
}

func TestLimitsOnTaints(t *testing.T) {
	options, now := NodeOptions{After: 30 * time.Second, MaxNodes: 3, MaxPerZone: 2}, taintedAt.Add(time.Hour)
	ago := func(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }
	for name, tc := range map[string]struct {
		// tainted has the zone of each tainted node. The node in question is in zone a.
		tainted string
		kept    disruption.AddressTaint
		created time.Time
		want    Result
	}{
		"the first":                        {},
		"within both caps":                 {tainted: "ab"},
		"the zone's cap":                   {tainted: "aa", want: RateLimited},
		"the cluster's cap":                {tainted: "bbc", want: RateLimited},
		"joined after a taint in its zone": {tainted: "a", created: ago(1), want: NeedsPerson},
		"joined after a taint elsewhere":   {tainted: "b", created: ago(1)},
		"failed again at once":             {kept: disruption.AddressTaint{Lifted: now}, want: RateLimited},
		"failed again later":               {kept: disruption.AddressTaint{Lifted: ago(2)}},
		"keeps failing": {kept: disruption.AddressTaint{Lifted: ago(2), Repeats: 3},
			want: RateLimited},
		"the longest back-off": {kept: disruption.AddressTaint{Lifted: ago(61), Repeats: 99}},
		"released by a person": {kept: disruption.AddressTaint{Lifted: now, Released: true}},
	} {
		var tainted []*snapshot.Node
		for _, zone := range tc.tainted {
			tainted = append(tainted, nodeIn(string(zone), disruption.AddressTaint{}))
		}
		node := nodeIn("a", tc.kept)
		node.Created = tc.created
		if got := options.whyNoTaint(node, tainted, tainted, now); got.Result != tc.want {
			t.Errorf("%s: got %+v, want %q", name, got, tc.want)
		}
	}
}

func TestStandingDownFromNodes(t *testing.T) {
	for _, tc := range []struct {
		nodes, failing  int
		isPartial, want bool
	}{
		{nodes: 2, failing: 1}, {nodes: 4, failing: 2}, {nodes: 9, failing: 3},
		{nodes: 3, failing: 2, want: true}, {nodes: 8, failing: 3, want: true},
		{nodes: 9, failing: 1, isPartial: true, want: true},
	} {
		snap := &snapshot.Snapshot{Coverage: snapshot.Coverage{{Kind: snapshot.KindNode}}}
		for range tc.nodes {
			snap.Nodes = append(snap.Nodes, nodeIn("a", disruption.AddressTaint{}))
		}
		if !tc.isPartial {
			snap.Coverage = append(snap.Coverage, snapshot.Listing{Kind: snapshot.KindPod})
		}
		if why := whyStandDownFromNodes(snap, tc.failing); (why != "") != tc.want {
			t.Errorf("%+v: got %q", tc, why)
		}
	}
}

func TestANodeThatFlapsIsTestedLater(t *testing.T) {
	clock := clocktesting.NewFakeClock(taintedAt)
	n := &Nodes{cluster: &cluster{clock: clock}, options: NodeOptions{After: 30 * time.Second}}
	n.options.Test = func(_ context.Context, _ *snapshot.Snapshot, _ *snapshot.Node, pods int) error {
		if pods < 2 {
			return errors.New("one pod proves nothing")
		}
		return nil
	}
	node, test := nodeIn("a", disruption.AddressTaint{Repeats: 2}), &nodeTest{}
	if clock.Step(119 * time.Second); test.advance(t.Context(), n, nil, node) || test.result != nil {
		t.Fatal("it was tested before its two minutes were over")
	}
	if clock.Step(time.Second); test.advance(t.Context(), n, nil, node) || test.result == nil {
		t.Fatal("it was not tested")
	}
	if err := <-test.result; err != nil {
		t.Error(err)
	}
}

func TestARemovedNodeStillKeepsItsSuccessorFromATaint(t *testing.T) {
	now := taintedAt.Add(time.Minute)
	clock := clocktesting.NewFakeClock(now)
	n := &Nodes{cluster: &cluster{clock: clock}, tainted: map[string]lastSeen{}}
	removed := nodeIn("a", disruption.AddressTaint{})
	removed.Taints = []corev1.Taint{{Key: disruption.NoAddresses, Effect: corev1.TaintEffectNoSchedule}}
	n.rememberTainted(&snapshot.Snapshot{Nodes: []*snapshot.Node{removed}})
	successor := nodeIn("a", disruption.AddressTaint{})
	successor.Created = now
	for _, want := range []Result{NeedsPerson, ""} {
		clock.Step(40 * time.Minute)
		lately := n.rememberTainted(&snapshot.Snapshot{})
		if got := (NodeOptions{MaxNodes: 1, MaxPerZone: 1}).whyNoTaint(successor, nil, lately,
			clock.Now()); got.Result != want {
			t.Errorf("after %s: got %+v, want %q", clock.Since(now), got, want)
		}
	}
}
