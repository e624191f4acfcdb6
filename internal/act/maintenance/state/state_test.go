package state

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

var noon = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

func TestAClaimRunsOutWhateverTheHoldersClockSays(t *testing.T) {
	for name, skew := range map[string]time.Duration{"same clock": 0, "an hour ahead": time.Hour} {
		t.Run(name, func(t *testing.T) {
			now, follower := noon, ClaimWatch{Self: disruption.Claim{Holder: "self", Host: "here"}}
			claim := &disruption.Claim{Holder: "other", Host: "elsewhere"}
			for range 10 {
				claim.Renewed = now.Add(skew)
				if !follower.IsLive(claim, now) {
					t.Fatal("a claim that is being renewed was taken")
				}
				now = now.Add(claimRenewal)
			}
			if follower.IsLive(claim, now.Add(disruption.ClaimLifetime-claimRenewal)) {
				t.Error("a silent claim outlived its lifetime")
			}
		})
	}
}

func cordonedNode(manager string, holds ...Hold) *Node {
	fact := &snapshot.Node{Unschedulable: manager != "", CordonedBy: manager}
	record := disruption.Record{Version: 1, NodeUID: "uid", Cordoned: true, Holds: holds}
	fact.Name, fact.UID, fact.Annotations = "a", "uid", snapshot.Labels{disruption.RecordAnnotation: Encode(record)}
	return Read(fact)
}

func TestALostCordon(t *testing.T) {
	for name, tc := range map[string]struct {
		phase                 api.Phase
		cordonedBy            string
		isDriven, wantsCordon bool
		want                  api.Phase
	}{
		"in mid-drain":          {phase: api.PhaseDraining, isDriven: true, wantsCordon: true, want: api.PhaseDraining},
		"of an abandoned drain": {phase: api.PhaseDraining, want: api.PhaseReleased},
		"after the drain":       {phase: api.PhaseDrained, isDriven: true, want: api.PhaseReleased},
		"after a timeout":       {phase: api.PhaseStopped, isDriven: true, want: api.PhaseReleased},
		"replaced by another's": {phase: api.PhaseDrained, cordonedBy: "kubectl", want: api.PhaseReleased},
		"that was not lost": {
			phase: api.PhaseDrained, cordonedBy: disruption.CordonManager, want: api.PhaseDrained,
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := cordonedNode(tc.cordonedBy, Hold{Name: "m", Phase: tc.phase})
			n.ReviewCordon(func(*Hold) bool { return tc.isDriven }, noon)
			patch, _ := n.Patch()
			if got := n.Record.Holds[0].Phase; got != tc.want || (patch.Spec.Unschedulable != nil) != tc.wantsCordon {
				t.Errorf("got phase %s and patch %s", got, Encode(patch))
			}
		})
	}
}

func TestAForeignCordonIsToldFromTheNextOne(t *testing.T) {
	later := noon.AddDate(0, 1, 0)
	for cordonedAt, want := range map[time.Time]api.Phase{noon: api.PhaseDrained, later: api.PhaseReleased} {
		n := cordonedNode("kubectl", Hold{Name: "m", Phase: api.PhaseDrained})
		n.Record.Cordoned = false
		n.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, TimeAdded: new(metav1.NewTime(noon))}}
		patch, _ := n.Patch()

		n.Annotations[disruption.RecordAnnotation] = *patch.Metadata.Annotations[disruption.RecordAnnotation]
		n.Taints[0].TimeAdded = new(metav1.NewTime(cordonedAt))
		n = Read(n.Node)
		n.ReviewCordon((*Hold).IsUnfinished, cordonedAt)
		if patch, _ = n.Patch(); n.Record.Holds[0].Phase != want || patch.Spec.Unschedulable != nil {
			t.Errorf("under a cordon of %s: got phase %s and patch %s", cordonedAt, n.Record.Holds[0].Phase,
				Encode(patch))
		}
	}
}

func TestConditionsOfOtherWritersStay(t *testing.T) {
	n := cordonedNode(disruption.CordonManager, Hold{Name: "m", Phase: api.PhaseDrained})
	n.Conditions = snapshot.Conditions{{
		Type: disruption.ConditionDraining, Status: "True", Reason: "KubectlDrainStarted",
	}}
	changes := Encode(n.ConditionChanges(noon))
	if strings.Contains(changes, disruption.ConditionDraining) ||
		!strings.Contains(changes, `"Drained","status":"True"`) {
		t.Errorf("got %s", changes)
	}
	n.Stored.Holds[0].Plan.Drain.PodSelector = "app=web"
	if wanted, _ := n.wantedConditions(); wanted.Get(disruption.ConditionDrained).IsTrue() {
		t.Errorf("a drain of some pods published %+v", wanted)
	}
}

func TestANewPlanChangesThePhase(t *testing.T) {
	drain := api.Plan{Stage: api.StageDrain}
	again, paused := api.Plan{Stage: api.StageDrain, Attempt: 1}, api.Plan{Stage: api.StageDrain, Paused: true}
	reworded := api.Plan{Stage: api.StageDrain, Reason: "other"}
	for name, tc := range map[string]struct {
		phase    api.Phase
		next     api.Plan
		want     api.Phase
		cordoned bool
	}{
		"a new node is queued": {"", drain, api.PhaseQueued, false},
		"or cordoned first": {"", api.Plan{Stage: api.StageDrain, CordonFirst: true}, api.PhaseQueued,
			true},
		"a paused plan takes no step":   {"", paused, api.PhasePlanned, false},
		"the stage Cordon":              {"", api.Plan{Stage: api.StageCordon}, api.PhaseCordoned, true},
		"a cordon lasts into the queue": {api.PhaseCordoned, drain, api.PhaseQueued, true},
		"an active hold withdraws first": {api.PhaseDraining, api.Plan{Stage: api.StagePlanned}, api.PhaseDraining,
			true},
		"a stopped drain stays stopped":     {api.PhaseStopped, drain, api.PhaseStopped, true},
		"until the plan changes":            {api.PhaseStopped, reworded, api.PhaseQueued, true},
		"a drained node stays drained":      {api.PhaseDrained, reworded, api.PhaseDrained, true},
		"until the next attempt":            {api.PhaseDrained, again, api.PhaseQueued, true},
		"a released node is not taken back": {api.PhaseReleased, reworded, api.PhaseReleased, false},
		"except by the next attempt":        {api.PhaseReleased, again, api.PhaseQueued, false},
	} {
		n := cordonedNode("")
		if tc.phase != "" {
			n = cordonedNode("", Hold{Name: "m", Phase: tc.phase, Plan: drain})
		}
		n.Enrol(Hold{Name: "m", Plan: tc.next}, noon)
		if hold := n.Record.Hold("m"); hold.Phase != tc.want || hold.WantsCordon() != tc.cordoned {
			t.Errorf("%s: got %s, cordoned: %v", name, hold.Phase, hold.WantsCordon())
		}
	}
}

func TestAMaintenancesPhaseFollowsItsNodes(t *testing.T) {
	for nodes, want := range map[string]api.Phase{
		"Pending Queued": api.PhasePending, "Drained Queued": api.PhaseDraining, "Stopped Queued": api.PhaseStopped,
		"Stopped Draining": api.PhaseDraining, "Drained Gone Released": api.PhaseDrained,
		"Released Gone": api.PhaseReleased, "": api.PhaseStopped,
	} {
		resource := &api.NodeMaintenance{}
		resource.Spec.Stage, resource.Spec.MaxParallel = api.StageDrain, 1
		for phase := range strings.FieldsSeq(nodes) {
			resource.Status.Nodes = append(resource.Status.Nodes, api.NodeStatus{UID: "uid", Phase: api.Phase(phase)})
		}
		Summarise(resource, "", noon)
		isComplete := resource.Status.Conditions[0].Status == metav1.ConditionTrue
		if resource.Status.Phase != want || isComplete != (want == api.PhaseDrained || want == api.PhaseReleased) {
			t.Errorf("%s: got %+v", nodes, resource.Status)
		}
	}
}
