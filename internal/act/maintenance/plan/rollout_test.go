package plan

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

func nodeWith(name string, holds ...state.Hold) *corev1.Node {
	record := disruption.Record{Version: 1, NodeUID: name, Cordoned: true, Holds: holds}
	node := &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}}
	node.Name, node.UID = name, types.UID(name)
	node.Annotations = map[string]string{disruption.RecordAnnotation: state.Encode(record)}
	return node
}

// rolloutOf takes the phases of the nodes a, b, c and so on. A phase may end in "+displaced" for a node that has
// displaced a workload, "+promised" for one that the last review let start, and "+forged" for one whose own record
// says Draining.
func rolloutOf(phases string, wanted api.Plan) *Rollout {
	resource := &api.NodeMaintenance{ObjectMeta: metav1.ObjectMeta{Name: "m", UID: "m"}}
	wanted.Stage = api.StageDrain
	resource.Spec.Plan = wanted
	var nodes []*state.Node
	for i, entry := range strings.Fields(phases) {
		phase, extra, _ := strings.Cut(entry, "+")
		name := string(rune('a' + i))
		status := api.NodeStatus{Name: name, UID: types.UID(name), Phase: api.Phase(phase)}
		if extra == "displaced" {
			status.Displaced = []api.Displaced{{Kind: "Deployment", Name: "web"}}
		}
		resource.Status.Nodes = append(resource.Status.Nodes, status)
		hold := state.Hold{Name: "m", ResourceUID: "m", Plan: wanted, Phase: status.Phase, Displaced: status.Displaced}
		if extra == "forged" {
			hold.Phase = api.PhaseDraining
		}
		n := state.ReadObject(nodeWith(name, hold))
		if status.Phase == api.PhasePending {
			n = state.ReadObject(nodeWith(name))
		}
		if extra == "promised" {
			n.Review.Promised = []string{"m"}
		}
		if status.Phase != api.PhaseGone {
			nodes = append(nodes, n)
		}
	}
	return OfResource(resource, ByUID(nodes), noon)
}

func TestRolloutOrder(t *testing.T) {
	one, two := api.Plan{MaxParallel: 1}, api.Plan{MaxParallel: 2}
	for _, tc := range []struct {
		phases    string
		plan      api.Plan
		isSettled bool
		// active are the nodes that remove pods after the next step.
		active, waitingFor string
	}{
		{phases: "Queued Queued Queued", plan: one, active: "a"},
		{phases: "Queued Queued Queued", plan: two, active: "ab"},
		{phases: "Queued Draining Queued", plan: one, active: "b"},
		{phases: "Drained Draining Queued Queued", plan: two, active: "bc"},
		{phases: "Gone Released Queued", plan: one, active: "c"},
		{phases: "Queued Pending", plan: one},
		{phases: "Queued Queued", plan: api.Plan{Paused: true}},
		{phases: "Stopped Queued", plan: one, waitingFor: "the drain of node a has stopped"},
		{phases: "Stopped Queued", plan: api.Plan{FailurePolicy: api.FailureContinue}, active: "b"},
		{phases: "Drained+displaced Queued", plan: one, waitingFor: "waiting for web, evicted from a"},
		{phases: "Gone+displaced Queued", plan: one, waitingFor: "waiting for web"},
		{phases: "Released+displaced Queued Queued", plan: two, active: "b", waitingFor: "waiting for web"},
		{phases: "Drained+displaced Queued", plan: one, isSettled: true, active: "b"},
		{phases: "Queued Queued Queued", plan: api.Plan{MaxParallel: 3, MaxUnavailable: 2}, active: "ab"},
		{phases: "Drained Queued", plan: api.Plan{MaxUnavailable: 1}, waitingFor: "waiting for the release of a"},
		{phases: "Drained Queued", plan: api.Plan{MaxUnavailable: 2}, active: "b"},
		{phases: "Gone Queued", plan: api.Plan{MaxUnavailable: 1}, active: "b"},
		{
			phases: "Stopped Queued", plan: api.Plan{MaxUnavailable: 1, FailurePolicy: api.FailureContinue},
			waitingFor: "waiting for the release of a",
		},
		{phases: "Queued Queued+promised", plan: one, active: "b"},
		{phases: "Draining Queued+forged", plan: one, active: "a"},
		{phases: "Drained+displaced Queued+forged", plan: one, waitingFor: "waiting for web"},
	} {
		rollout, active := rolloutOf(tc.phases, tc.plan), ""
		waitingFor, err := rollout.Advance(func(*Member) (string, error) {
			return map[bool]string{false: "web"}[tc.isSettled], nil
		})
		for _, m := range rollout.Members {
			if m.Node != nil {
				if (Role{}).Start(m.Node, noon); (Role{}).Leading(m.Node) != nil {
					active += m.Node.Name
				}
			}
		}
		isExplained := strings.HasPrefix(waitingFor, tc.waitingFor) && (waitingFor == "") == (tc.waitingFor == "")
		if err != nil || active != tc.active || !isExplained {
			t.Errorf("%+v: got %q, %q, %v", tc, active, waitingFor, err)
		}
	}
}

func TestATurnThatCannotBeCheckedRemovesNoPod(t *testing.T) {
	rollout := rolloutOf("Drained+displaced Queued+forged", api.Plan{})
	_, err := rollout.Advance(func(*Member) (string, error) { return "", errors.New("no answer") })
	if err == nil || (Role{}).Leading(rollout.Members[1].Node) != nil {
		t.Errorf("the node drains, with error %v", err)
	}
}

func TestPhaseChanges(t *testing.T) {
	drain := api.Plan{Stage: api.StageDrain}
	draining, released := state.Hold{Phase: api.PhaseDraining, Plan: drain}, state.Hold{Phase: api.PhaseReleased}
	stopping := state.Hold{Phase: api.PhaseDraining, Plan: drain, Stopping: true, Message: "timed out"}
	paused := state.Hold{Phase: api.PhaseDraining, Plan: api.Plan{Stage: api.StageDrain, Paused: true}}
	restaged := state.Hold{Phase: api.PhaseDraining, Plan: api.Plan{Stage: api.StageCordon}}
	timed := draining
	timed.Plan.Drain.Timeout = &metav1.Duration{Duration: time.Minute}
	done, waits := Work{MayStop: true}, Work{Waiting: "rolling back"}
	ends := func(phase api.Phase, mayStop bool) Work {
		return Work{Lead: "m", Outcome: Outcome{End: phase}, MayStop: mayStop}
	}
	for name, tc := range map[string]struct {
		hold           state.Hold
		work           Work
		unacknowledged []string
		want           string
	}{
		"drained":                   {draining, ends(api.PhaseDrained, true), nil, "Drained"},
		"not before its rollbacks":  {draining, ends(api.PhaseDrained, false), nil, "Draining"},
		"stopped":                   {draining, ends(api.PhaseStopped, true), nil, "Stopped"},
		"stopping":                  {stopping, waits, nil, "Draining timed out"},
		"which keeps its reason":    {stopping, done, nil, "Stopped timed out"},
		"paused":                    {paused, done, nil, "Draining paused"},
		"back to a cordon":          {restaged, done, nil, "Cordoned"},
		"after its rollbacks":       {restaged, waits, nil, "Draining rolling back"},
		"behind another drain":      {draining, Work{Lead: "x"}, nil, "Draining maintenance x drains this node first"},
		"until its timeout":         {timed, Work{Lead: "x"}, nil, "Stopped timed out while waiting for maintenance x"},
		"released":                  {released, done, nil, ""},
		"once it is rolled back":    {released, waits, nil, "Released rolling back"},
		"and its resource knows it": {released, done, []string{"m"}, "Released"},
	} {
		tc.hold.Name, tc.hold.ResourceUID = "m", "m"
		n, got := state.ReadObject(nodeWith("a", tc.hold)), ""
		n.Review.Ordered, n.Review.Unacknowledged = []string{"m"}, tc.unacknowledged
		Role{}.Conclude(n, tc.work, noon)
		if hold := n.Record.Hold("m"); hold != nil {
			got = strings.TrimSpace(string(hold.Phase) + " " + hold.Message)
		}
		if got != tc.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestWhenADrainGivesUp(t *testing.T) {
	continues := api.Plan{FailurePolicy: api.FailureContinue}
	timed := api.Plan{Drain: api.DrainOptions{Timeout: &metav1.Duration{Duration: time.Minute}}}
	for _, tc := range []struct {
		action NodeAction
		plan   api.Plan
		turn   time.Time
		pods   string
		stops  bool
	}{
		{RefuseNode, api.Plan{}, noon, "Refused Waiting", false},
		{RefuseNode, continues, noon, "Refused Waiting", true},
		{EvictPods, continues, noon, "Refused Evicting", false},
		{EvictPods, continues, noon, "Refused Staying", true},
		{EvictPods, continues, noon, "Held", false},
		{EvictPods, timed, noon.Add(-time.Minute), "Held", false},
		{WaitForRoom, timed, noon.Add(-2 * time.Minute), "Waiting", true},
	} {
		var outcome Outcome
		for podState := range strings.FieldsSeq(tc.pods) {
			outcome.Add(PodOf(&corev1.Pod{}), api.PodState(podState), "")
		}
		outcome.Judge(tc.action, &state.Hold{Plan: tc.plan, Turn: tc.turn}, noon)
		if (outcome.End == api.PhaseStopped) != tc.stops {
			t.Errorf("%+v: got %+v", tc, outcome)
		}
	}
}

func TestAReleaseBeginsAtTheEndOfTheQueue(t *testing.T) {
	var nodes []*corev1.Node
	for place, phase := range []api.Phase{api.PhaseDraining, api.PhaseQueued, api.PhaseQueued} {
		nodes = append(nodes, nodeWith(string(rune('a'+place)), state.Hold{Name: "m", Order: place, Phase: phase}))
	}
	got := ""
	for _, node := range (Release{}).Order(nodes) {
		got += node.Name
	}
	if got != "cba" {
		t.Errorf("got %s", got)
	}
}
