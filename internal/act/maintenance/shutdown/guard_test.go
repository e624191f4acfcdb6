package shutdown

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

var (
	noon       = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
	ready      = snapshot.Condition{Type: "Ready", Status: corev1.ConditionTrue}
	announcing = snapshot.Condition{Type: "Ready", Status: corev1.ConditionFalse, Message: "node is shutting down"}
	published  = snapshot.Condition{Type: disruption.ConditionShuttingDown, Status: corev1.ConditionTrue}
)

func newGuard() (*Guard, *clocktesting.FakeClock) {
	clock := clocktesting.NewFakeClock(noon)
	return NewGuard((&cluster.Cluster{Clock: clock}).NewView(), Options{Mode: Resume, Hold: time.Hour, MaxNodes: 1}),
		clock
}

func node(uid string, record disruption.ShutdownRecord, conditions ...snapshot.Condition) *state.Node {
	fact := &snapshot.Node{Conditions: conditions}
	fact.UID, fact.Annotations = uid, snapshot.Labels{disruption.ShutdownAnnotation: state.Encode(record)}
	return state.Read(fact)
}

func TestOnlyTheNodesStatusProvesAShutdown(t *testing.T) {
	recorded := disruption.ShutdownRecord{Version: 1, NodeUID: "uid", Since: noon, Confirmed: true}
	for name, tc := range map[string]struct {
		first         snapshot.Conditions
		record        disruption.ShutdownRecord
		lastHeartbeat time.Duration
		wantResumed   bool
	}{
		"an Event alone":      {first: snapshot.Conditions{ready}, lastHeartbeat: time.Hour},
		"an annotation alone": {first: snapshot.Conditions{ready}, record: recorded, lastHeartbeat: time.Hour},
		"announced": {
			first: snapshot.Conditions{announcing}, lastHeartbeat: time.Hour, wantResumed: true,
		},
		"announced, and then silent": {first: snapshot.Conditions{announcing}, lastHeartbeat: -time.Minute},
		"to an earlier controller":   {snapshot.Conditions{ready, published}, recorded, time.Hour, true},
	} {
		t.Run(name, func(t *testing.T) {
			g, clock := newGuard()
			g.heartbeat = func(context.Context, string) (time.Time, error) {
				return noon.Add(min(tc.lastHeartbeat, clock.Since(noon))), nil
			}
			n := node("uid", tc.record, tc.first...)
			for range 12 {
				clock.Step(10 * time.Second)
				if err := g.observe(t.Context(), n,
					disruption.ShutdownEvents{Detected: noon.Add(5 * time.Second)}); err != nil {
					t.Fatal(err)
				}
				n.Conditions[0] = ready
			}
			g.givePlaces([]*state.Node{n})
			if isResumed := n.Record.Hold(state.GuardHold) != nil; isResumed != tc.wantResumed {
				t.Errorf("got %+v, proven: %v", n.Shutdown, n.Review.IsShutdownProven)
			}
		})
	}
}

func TestANodeKeepsItsPlaceWhileItsWriteIsUnderWay(t *testing.T) {
	interrupted := func(uid string) *state.Node {
		record := disruption.ShutdownRecord{Version: 1, NodeUID: uid, Since: noon, Confirmed: true, Interrupted: noon}
		return node(uid, record, ready, published)
	}
	g, _ := newGuard()
	g.givePlaces([]*state.Node{interrupted("b")})
	a, b := interrupted("a"), interrupted("b")
	g.givePlaces([]*state.Node{a, b})
	if len(a.Record.Holds) != 0 || len(b.Record.Holds) != 1 {
		t.Errorf("a has %+v, and b has %+v", a.Record.Holds, b.Record.Holds)
	}
}
