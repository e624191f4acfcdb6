package plan

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	lifecycleapi "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

var noon = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

// scene is the drain of node a, on which the Ready pod web-0 runs. Node b stays.
type scene struct {
	Drain
	flags *api.DrainOptions
	pod   *corev1.Pod
	pods  []*corev1.Pod
	a, b  *snapshot.Node
}

type change = func(*scene)

func (s *scene) addPod(name, node string) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}}
	pod.Namespace, pod.Name, pod.UID, pod.Annotations = "shop", name, types.UID(name), map[string]string{}
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "web", Controller: new(true)},
	}
	pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: "Ready", Status: "True"}}
	s.pods = append(s.pods, pod)
	return pod
}

// decide returns the decision about web-0, which is zero if that does not leave.
func decide(t *testing.T, changes ...change) (NodeAction, Decision) {
	s := &scene{a: &snapshot.Node{}, b: &snapshot.Node{}}
	s.Drain = Drain{
		Hold: &state.Hold{}, Now: noon, Snapshot: &snapshot.Snapshot{ObservedAt: noon},
		Draining: map[string]bool{"a": true},
	}
	s.a.Name, s.b.Name, s.flags, s.pod = "a", "b", &s.Hold.Plan.Drain, s.addPod("web-0", "a")
	for _, change := range changes {
		change(s)
	}
	s.Snapshot.Nodes = []*snapshot.Node{s.a, s.b}
	var onNode []*Pod
	for _, object := range s.pods {
		p := PodOf(object)
		if s.Snapshot.Add(p.Pod); p.Node == "a" {
			onNode = append(onNode, p)
		}
	}
	s.Snapshot.Seal()
	var err error
	if s.Pods, err = Sort(onNode, s.Hold, nil, noon); err != nil {
		t.Fatal(err)
	}
	s.Facts = disruption.In(s.Snapshot)
	action, decisions := s.Decide()
	for _, decision := range decisions {
		if decision.Pod.Name == "web-0" {
			return action, decision
		}
	}
	return action, Decision{}
}

func surge(s *scene)      { s.flags.Surge = true }
func bare(s *scene)       { s.pod.OwnerReferences = nil }
func daemon(s *scene)     { s.pod.OwnerReferences[0].Kind = "DaemonSet" }
func surveyed(s *scene)   { s.Hold.Surveyed = true }
func replicaOnB(s *scene) { s.addPod("web-1", "b") }
func cannotSurge(s *scene) {
	s.SurgeChecks = map[string]SurgeCheck{"web-0": {Obstacle: "it is pinned"}}
}
func marked(s *scene)   { s.pod.Annotations["karpenter.sh/do-not-disrupt"] = "true" }
func critical(s *scene) { s.pod.Spec.Priority = new(int32(2_000_000_000)) }

func allow(value string) change { return func(s *scene) { s.flags.AllowDowntime = []string{value} } }
func under(e Evictor) change    { return func(s *scene) { s.Evictor = e } }
func grace(seconds int64) change {
	return func(s *scene) { s.flags.GracePeriodSeconds = &seconds }
}

func responder(name string) change {
	return func(s *scene) { s.pod.Annotations[lifecycleapi.RespondersAnnotation] = name + "=5000" }
}

func deleted(ago time.Duration) change {
	return func(s *scene) {
		s.pod.DeletionTimestamp, s.pod.DeletionGracePeriodSeconds = new(metav1.NewTime(noon.Add(-ago))), new(int64(30))
	}
}

// budget is closed. It wants one pod, and expects a number.
func budget(name string, expected int) change {
	return func(s *scene) {
		b := &snapshot.Budget{Selector: &metav1.LabelSelector{}, MinAvailable: new(intstr.FromInt(1)), Synced: true}
		b.Namespace, b.Name, b.CurrentHealthy, b.DesiredHealthy, b.ExpectedPods = "shop", name, 1, 1, expected
		s.Snapshot.Add(b)
	}
}

func TestWhatHappensToANode(t *testing.T) {
	waits := func(s *scene) { s.Hold.Phase = api.PhaseWaitingForCapacity }
	tolerant := func(s *scene) { s.pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} }
	skips := func(s *scene) { s.flags.SkipWaitForDeleteTimeoutSeconds = 60 }
	for name, tc := range map[string]struct {
		changes []change
		want    NodeAction
	}{
		"an ordinary pod":   {nil, EvictPods},
		"a bare pod":        {[]change{bare}, RefuseNode},
		"with --force":      {[]change{bare, func(s *scene) { s.flags.Force = true }}, EvictPods},
		"that landed later": {[]change{bare, surveyed}, EvictPods},
		"under the shutdown guard": {[]change{bare, func(s *scene) {
			s.Hold.Source = disruption.FromGuard
		}}, FinishNode},
		"a DaemonSet's pod": {[]change{daemon}, RefuseNode},
		"that is ignored": {[]change{daemon, func(s *scene) {
			s.flags.IgnoreDaemonSets = true
		}}, FinishNode},
		"a pod that is not selected": {[]change{bare, func(s *scene) { s.flags.PodSelector = "app=db" }}, FinishNode},
		"a tolerating pod":           {[]change{tolerant}, EvictPods},
		"that came back":             {[]change{tolerant, surveyed}, FinishNode},
		"a long deletion":            {[]change{deleted(time.Hour)}, EvictPods},
		"that is skipped":            {[]change{deleted(time.Hour), skips}, FinishNode},
		"no room yet":                {[]change{waits}, WaitForRoom},
		"a refusal goes before that": {[]change{waits, bare}, RefuseNode},
	} {
		action, decision := decide(t, tc.changes...)
		if action != tc.want || action != EvictPods && decision.Action != LeavePod && !decision.IsDeferred {
			t.Errorf("%s: got action %d and %+v", name, action, decision)
		}
	}
}

func TestWhatHappensToAPod(t *testing.T) {
	forged := func(s *scene) { s.Hold.Taken = []string{"web-0"} }
	finished := func(s *scene) { s.pod.Status.Phase = corev1.PodSucceeded }
	deletes := func(s *scene) { s.flags.DisableEviction = true }
	never, overlap := budget("one", 1), budget("two", 1)
	for name, tc := range map[string]struct {
		changes []change
		action  PodAction
		state   api.PodState
		message string
	}{
		"an ordinary pod":           {nil, FileRequest, api.PodEvicting, ""},
		"a finished pod":            {[]change{finished}, RemovePod, api.PodEvicting, ""},
		"a closed budget":           {[]change{never}, FileRequest, api.PodBlocked, "can never allow"},
		"--disable-eviction":        {[]change{never, deletes}, RemovePod, api.PodEvicting, ""},
		"a grace period":            {[]change{grace(5)}, FileRequest, api.PodEvicting, ""},
		"under Kubernetes":          {[]change{grace(5), under(KubernetesController)}, RemovePod, api.PodEvicting, ""},
		"a terminating pod":         {[]change{deleted(0), grace(60)}, AwaitPod, api.PodTerminating, ""},
		"with a shorter grace":      {[]change{deleted(0), grace(5)}, ShortenGrace, api.PodTerminating, ""},
		"that is overdue":           {[]change{deleted(time.Hour)}, AwaitPod, api.PodBlocked, "its kubelet"},
		"a record lifts no refusal": {[]change{bare, surveyed, forged}, LeavePod, api.PodRefused, "--force"},
		"a mark without --surge":    {[]change{marked}, FileRequest, api.PodEvicting, ""},
		"a mark and another tool":   {[]change{marked, under(OtherTool)}, FileRequest, api.PodHeld, "some tools"},
		"a mark with --surge": {[]change{marked, surge}, LeavePod, api.PodHeld,
			"pass --allow-downtime shop/web-0"},
		"that is waived":            {[]change{marked, surge, allow("rs/web")}, FileRequest, api.PodEvicting, ""},
		"the last replica":          {[]change{surge}, FileRequest, api.PodSurging, ""},
		"that cannot surge":         {[]change{surge, cannotSurge}, LeavePod, api.PodHeld, "because it is pinned"},
		"and may go down":           {[]change{surge, cannotSurge, allow("web-0")}, FileRequest, api.PodEvicting, ""},
		"a budget that never opens": {[]change{surge, never, allow("web-0")}, FileRequest, api.PodSurging, ""},
		"budgets that overlap":      {[]change{surge, never, overlap}, LeavePod, api.PodHeld, "overlap"},
		"held by a budget too":      {[]change{surge, never, cannotSurge}, LeavePod, api.PodHeld, "because PDB"},
		"a responder in process":    {[]change{responder("example.com/x")}, FileRequest, api.PodHeld, "a controller"},
		"a Job that may not run":    {[]change{responder(lifecycleapi.JobResponder)}, FileRequest, api.PodHeld, "Job"},
	} {
		_, got := decide(t, tc.changes...)
		if got.Action != tc.action || got.State != tc.state || !strings.Contains(got.Message, tc.message) ||
			got.IsDeferred {
			t.Errorf("%s: got action %d, %s %q, deferred: %v", name, got.Action, got.State, got.Message, got.IsDeferred)
		}
	}
}

func TestSurgeCountsOnlyReplicasThatStay(t *testing.T) {
	drainsB := func(s *scene) { s.Draining["b"] = true }
	cordonsB := func(s *scene) { s.b.Unschedulable = true }
	justBegun := func(s *scene) { s.Hold.Turn = noon }
	surging := func(s *scene) { s.Filed = map[string]bool{"web-0": true} }
	unchecked := func(s *scene) { s.SurgeChecks = map[string]SurgeCheck{"web-0": {Err: errors.New("forbidden")}} }
	type outcome struct {
		state            api.PodState
		keep             protocol.Keep
		surges, deferred bool
	}
	for name, tc := range map[string]struct {
		changes []change
		want    outcome
	}{
		"a replica stays":           {nil, outcome{api.PodEvicting, protocol.KeepOnStayingNode, false, false}},
		"its node is cordoned":      {[]change{cordonsB}, outcome{api.PodSurging, protocol.KeepOnAnyNode, true, false}},
		"its node's turn has come":  {[]change{drainsB}, outcome{api.PodSurging, protocol.KeepOnAnyNode, true, false}},
		"it is our replacement":     {[]change{surging}, outcome{api.PodSurging, protocol.KeepOnAnyNode, true, false}},
		"the first by name is held": {[]change{drainsB, cannotSurge}, outcome{state: api.PodHeld}},
		"an unchecked pod is held":  {[]change{cordonsB, unchecked}, outcome{state: api.PodHeld}},
		"a later node's survives": {
			[]change{cordonsB, cannotSurge}, outcome{api.PodEvicting, protocol.KeepOnAnyNode, false, false},
		},
		"once others see our turn": {
			[]change{cordonsB, cannotSurge, justBegun}, outcome{api.PodEvicting, protocol.KeepOnAnyNode, false, true},
		},
	} {
		_, d := decide(t, append(tc.changes, surge, replicaOnB)...)
		if got := (outcome{d.State, d.Keep, d.Surge, d.IsDeferred}); got != tc.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestCriticalPodsGoLast(t *testing.T) {
	ordinary := func(s *scene) { s.addPod("web-1", "a") }
	for name, tc := range map[string]struct {
		changes []change
		waits   bool
	}{
		"alone":                  {nil, false},
		"beside an ordinary pod": {[]change{ordinary}, true},
		"that was given up": {[]change{ordinary, func(s *scene) {
			s.GivenUp = map[string]bool{"web-1": true}
		}}, false},
		"that landed too late": {[]change{ordinary, func(s *scene) {
			s.Filed = map[string]bool{"web-0": false}
		}}, false},
	} {
		if _, got := decide(t, append(tc.changes, critical)...); got.IsDeferred != tc.waits {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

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

func TestAllowDowntimeNamesARollout(t *testing.T) {
	ofRollout := func(s *scene) {
		s.pod.OwnerReferences[0].Name, s.pod.Labels = "web-5d8", map[string]string{"rollouts-pod-template-hash": "5d8"}
	}
	for value, want := range map[string]api.PodState{
		"Rollout/shop/web": api.PodEvicting, "ReplicaSet/shop/web-5d8": api.PodEvicting, "Rollout/shop/db": api.PodHeld,
	} {
		if _, got := decide(t, surge, cannotSurge, ofRollout, allow(value)); got.State != want {
			t.Errorf("%s: got %s %q, want %s", value, got.State, got.Message, want)
		}
	}
}
