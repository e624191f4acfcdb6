package maintenance

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

var noon = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

func TestAllowDowntimeNames(t *testing.T) {
	db := snapshot.Ref{Kind: snapshot.KindStatefulSet, Key: snapshot.Key{Namespace: "shop", Name: "db"}}
	for value, want := range map[string]bool{
		"db": true, "shop/db": true, "sts/db": true, "StatefulSet/shop/db": true, "statefulsets.apps/shop/db": true,
		"d": false, "bank/db": false, "deploy/db": false, "sts/bank/db": false, "x/sts/shop/db": false,
	} {
		if got := names(value, db); got != want {
			t.Errorf("%s: got %v", value, got)
		}
	}
}

func TestAClaimRunsOutWhateverTheHoldersClockSays(t *testing.T) {
	for name, skew := range map[string]time.Duration{"same clock": 0, "an hour ahead": time.Hour} {
		t.Run(name, func(t *testing.T) {
			clock := clocktesting.NewFakeClock(noon)
			follower := newActor(clock, false)
			claim := &disruption.Claim{Holder: "other", Host: "elsewhere"}
			for range 10 {
				claim.Renewed = clock.Now().Add(skew)
				if !follower.isRivals(claim) {
					t.Fatal("a claim that is being renewed was taken")
				}
				clock.Step(claimRenewal)
			}
			clock.Step(disruption.ClaimLifetime - claimRenewal)
			if follower.isRivals(claim) {
				t.Error("a silent claim outlived its lifetime")
			}
		})
	}
}

func cordonedNode(manager string, holds ...disruption.Hold) *node {
	fact := extract.Node(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "uid", Annotations: map[string]string{
		disruption.RecordAnnotation: encode(disruption.Record{Version: 1, NodeUID: "uid", Cordoned: true, Holds: holds}),
	}}})
	fact.Unschedulable, fact.CordonedBy = manager != "", manager
	return readNode(fact)
}

func TestALostCordon(t *testing.T) {
	for name, tc := range map[string]struct {
		phase                 api.Phase
		cordonedBy            string
		isDriven, wantsCordon bool
		want                  api.Phase
	}{
		"in mid-drain":              {phase: api.PhaseDraining, isDriven: true, wantsCordon: true, want: api.PhaseDraining},
		"of an abandoned drain":     {phase: api.PhaseDraining, want: api.PhaseReleased},
		"after the drain":           {phase: api.PhaseDrained, isDriven: true, want: api.PhaseReleased},
		"after a timeout":           {phase: api.PhaseStopped, isDriven: true, want: api.PhaseReleased},
		"replaced by another's":     {phase: api.PhaseDrained, cordonedBy: "kubectl", want: api.PhaseReleased},
		"that was not lost, at all": {phase: api.PhaseDrained, cordonedBy: disruption.CordonManager, want: api.PhaseDrained},
	} {
		t.Run(name, func(t *testing.T) {
			n := cordonedNode(tc.cordonedBy, disruption.Hold{Name: "m", Phase: tc.phase})
			n.reviewCordon(func(*disruption.Hold) bool { return tc.isDriven }, noon)
			patch, _ := n.patch()
			if got := n.record.Holds[0].Phase; got != tc.want || (patch.Spec.Unschedulable != nil) != tc.wantsCordon {
				t.Errorf("got phase %s and patch %s", got, encode(patch))
			}
		})
	}
}

func TestAnothersCordonIsToldFromTheirNextOne(t *testing.T) {
	for cordonedAt, want := range map[time.Time]api.Phase{noon: api.PhaseDrained, noon.AddDate(0, 1, 0): api.PhaseReleased} {
		n := cordonedNode("kubectl", disruption.Hold{Name: "m", Phase: api.PhaseDrained})
		n.record.Cordoned = false
		n.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, TimeAdded: new(metav1.NewTime(noon))}}
		patch, _ := n.patch()

		n.Annotations[disruption.RecordAnnotation] = *patch.Metadata.Annotations[disruption.RecordAnnotation]
		n.Taints[0].TimeAdded = new(metav1.NewTime(cordonedAt))
		n = readNode(n.Node)
		n.reviewCordon((*disruption.Hold).IsUnfinished, cordonedAt)
		if patch, _ = n.patch(); n.record.Holds[0].Phase != want || patch.Spec.Unschedulable != nil {
			t.Errorf("under a cordon of %s: got phase %s and patch %s", cordonedAt, n.record.Holds[0].Phase, encode(patch))
		}
	}
}

func TestConditionsOfOtherWritersStay(t *testing.T) {
	n := cordonedNode(disruption.CordonManager, disruption.Hold{Name: "m", Phase: api.PhaseDrained})
	n.Conditions = snapshot.Conditions{{Type: disruption.ConditionDraining, Status: corev1.ConditionTrue, Reason: "KubectlDrainStarted"}}
	if changes := encode(conditionChanges(n, noon)); strings.Contains(changes, disruption.ConditionDraining) || !strings.Contains(changes, `"Drained","status":"True"`) {
		t.Errorf("got %s", changes)
	}
	n.stored.Holds[0].Plan.Drain.PodSelector = "app=web"
	if wanted, _ := wantedConditions(n); wanted.Get(disruption.ConditionDrained).IsTrue() {
		t.Errorf("a drain of some pods published %+v", wanted)
	}
}

func TestOnlyTheNodesStatusProvesAShutdown(t *testing.T) {
	ready := snapshot.Condition{Type: "Ready", Status: corev1.ConditionTrue}
	announcing := snapshot.Condition{Type: "Ready", Status: corev1.ConditionFalse, Message: "node is shutting down"}
	published := snapshot.Condition{Type: disruption.ConditionShuttingDown, Status: corev1.ConditionTrue}
	recorded := disruption.ShutdownRecord{Version: 1, NodeUID: "uid", Since: noon, Confirmed: true}
	for name, tc := range map[string]struct {
		first         snapshot.Conditions
		record        disruption.ShutdownRecord
		lastHeartbeat time.Duration
		wantAmnesia   bool
	}{
		"an Event alone":                     {first: snapshot.Conditions{ready}, lastHeartbeat: time.Hour},
		"an annotation alone":                {first: snapshot.Conditions{ready}, record: recorded, lastHeartbeat: time.Hour},
		"announced":                          {first: snapshot.Conditions{announcing}, lastHeartbeat: time.Hour, wantAmnesia: true},
		"announced, and then silent":         {first: snapshot.Conditions{announcing}, lastHeartbeat: -time.Minute},
		"announced to an earlier controller": {first: snapshot.Conditions{ready, published}, record: recorded, lastHeartbeat: time.Hour, wantAmnesia: true},
	} {
		t.Run(name, func(t *testing.T) {
			clock := clocktesting.NewFakeClock(noon)
			g := newGuard(newView(&Cluster{clock: clock}), GuardOptions{Mode: GuardResume})
			g.heartbeats.read = func(context.Context, string) (time.Time, error) {
				return noon.Add(min(tc.lastHeartbeat, clock.Since(noon))), nil
			}
			fact := &snapshot.Node{Conditions: tc.first}
			fact.UID, fact.Annotations = "uid", snapshot.Labels{disruption.ShutdownAnnotation: encode(tc.record)}
			n := readNode(fact)
			for range 12 {
				clock.Step(10 * time.Second)
				if err := g.observe(t.Context(), n, disruption.ShutdownEvents{Detected: noon.Add(5 * time.Second)}); err != nil {
					t.Fatal(err)
				}
				fact.Conditions[0] = ready
			}
			if n.hasAmnesia() != tc.wantAmnesia {
				t.Errorf("got %+v, proven: %v", n.shutdown, n.isShutdownProven)
			}
		})
	}
}
