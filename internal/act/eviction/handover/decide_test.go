package handover

import (
	"encoding/json"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// scene is three Ready replicas, a to c, each on a node of its name, behind one Service and a budget that needs two. b is to go.
type scene struct {
	pods    map[string]*corev1.Pod
	nodes   map[string]NodeState
	budgets []policyv1.PodDisruptionBudget
	// listed are the ready endpoints.
	listed  []string
	options Options
	denied  string
}

func newScene() *scene {
	web := map[string]string{"app": "web"}
	s := &scene{
		pods: map[string]*corev1.Pod{}, nodes: map[string]NodeState{}, listed: []string{"a", "b", "c"},
		options: Options{Delay: 3 * time.Second, Keep: protocol.KeepOnStayingNode},
	}
	for _, name := range s.listed {
		s.pods[name] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: web, OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Name: "web", Controller: new(true)}}},
			Spec:       corev1.PodSpec{NodeName: name},
			Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		}
	}
	s.budgets = []policyv1.PodDisruptionBudget{{
		Spec:   policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: web}},
		Status: policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 3, DesiredHealthy: 2, DisruptionsAllowed: 1},
	}}
	return s
}

func (s *scene) reserve(name string, handover record.Handover) {
	if handover.Began.IsZero() {
		handover.Began = now
	}
	handover.Deadline = handover.Began.Add(time.Minute)
	encoded, _ := json.Marshal(record.Record{Version: record.Version, PodUID: name, Handover: &handover})
	s.pods[name].Annotations = map[string]string{record.Key: string(encoded)}
}

func (s *scene) unready(name, reason string) {
	s.pods[name].Status.Conditions[0].Status, s.pods[name].Status.Conditions[0].Reason = corev1.ConditionFalse, reason
}

// left has b marked, out of the Service since some time ago, and counted by the budget.
func (s *scene) left(ago time.Duration) {
	s.reserve("b", record.Handover{Marks: 1, Left: now.Add(-ago)})
	s.unready("b", snapshot.HandoverReason)
	s.listed, s.budgets[0].Status.CurrentHealthy, s.budgets[0].Status.DisruptionsAllowed = []string{"a", "c"}, 2, 0
}

func (s *scene) facts(t *testing.T) Facts {
	pod, err := podstate.Decode(s.pods["b"])
	if err != nil {
		t.Fatal(err)
	}
	var slice discoveryv1.EndpointSlice
	for _, name := range s.listed {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{TargetRef: &corev1.ObjectReference{UID: types.UID(name)}})
	}
	return Facts{
		Now: now, Pod: pod, Budgets: s.budgets, Others: []*corev1.Pod{s.pods["a"], s.pods["c"]}, Denied: s.denied,
		Services: []Service{{&corev1.Service{Spec: corev1.ServiceSpec{Selector: pod.Labels}}, []discoveryv1.EndpointSlice{slice}}},
		Node:     func(name string) NodeState { return s.nodes[name] },
	}
}

func TestDecide(t *testing.T) {
	reserved := record.Handover{}
	for name, c := range map[string]struct {
		change func(*scene)
		want   action
	}{
		"the record comes first":        {func(*scene) {}, reserve},
		"then the mark":                 {func(s *scene) { s.reserve("b", reserved) }, mark},
		"no delay, no mark":             {func(s *scene) { s.reserve("b", reserved); s.options.Delay = 0 }, proceed},
		"an unready pod just goes":      {func(s *scene) { s.unready("b", "ContainersNotReady") }, proceed},
		"the slices lag the mark":       {func(s *scene) { s.left(time.Hour); s.listed = []string{"a", "b", "c"} }, wait},
		"the delay runs":                {func(s *scene) { s.left(2 * time.Second) }, wait},
		"the delay is over":             {func(s *scene) { s.left(3 * time.Second) }, proceed},
		"a time from a fast clock":      {func(s *scene) { s.left(-time.Hour) }, noteLeft},
		"the budget has not counted it": {func(s *scene) { s.left(3 * time.Second); s.budgets[0].Status.CurrentHealthy = 3 }, wait},
		"the kubelet undid the mark": {func(s *scene) {
			s.left(3 * time.Second)
			s.pods["b"].Status.Conditions[0].Status = corev1.ConditionTrue
		}, mark},
		"a sibling fails under the mark":  {func(s *scene) { s.left(3 * time.Second); s.unready("a", "") }, closed},
		"a sibling fails, budget unaware": {func(s *scene) { s.unready("a", "") }, closed},
		"the budget is closed":            {func(s *scene) { s.budgets[0].Status.DisruptionsAllowed = 0 }, closed},
		"the budget's status is old":      {func(s *scene) { s.budgets[0].Generation = 2 }, closed},
		"budgets overlap":                 {func(s *scene) { s.budgets = append(s.budgets, s.budgets[0]) }, closed},
		"another eviction was granted": {func(s *scene) {
			s.left(3 * time.Second)
			s.budgets[0].Status.DisruptedPods = map[string]metav1.Time{"a": {Time: now}}
		}, closed},
		"its own eviction was granted": {func(s *scene) {
			s.budgets[0].Status = policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 2, DesiredHealthy: 2, DisruptedPods: map[string]metav1.Time{"b": {Time: now}}}
		}, reserve},
		"a competitor has the turn": {func(s *scene) {
			s.reserve("b", reserved)
			s.reserve("c", record.Handover{Marks: 1})
		}, yield},
		"a competitor's UID ranks first": {func(s *scene) {
			s.reserve("b", reserved)
			s.reserve("a", reserved)
		}, yield},
		"a competitor's UID ranks later": {func(s *scene) {
			s.reserve("b", reserved)
			s.reserve("c", reserved)
		}, wait},
		"a competitor comes after the mark": {func(s *scene) {
			s.left(3 * time.Second)
			s.reserve("a", reserved)
		}, proceed},
		"a competitor was left half done": {func(s *scene) {
			s.reserve("a", record.Handover{Began: now.Add(-time.Hour)})
		}, undoOther},
		"it has taken too long": {func(s *scene) {
			s.reserve("b", record.Handover{Began: now.Add(-time.Hour)})
		}, giveUp},
		"no budget, and one competitor": {func(s *scene) {
			s.budgets = nil
			s.reserve("a", record.Handover{Marks: 1})
		}, reserve},
		"no budget, and only competitors": {func(s *scene) {
			s.budgets = nil
			s.reserve("a", reserved)
			s.reserve("c", reserved)
		}, yield},
		"the siblings' nodes are going": {func(s *scene) { s.nodes["a"], s.nodes["c"] = Leaving, Down }, yield},
		"a replica on any node will do": {func(s *scene) {
			s.nodes["a"], s.nodes["c"], s.options.Keep = Leaving, Down, protocol.KeepOnAnyNode
		}, reserve},
		"but not one on a node that died": {func(s *scene) {
			s.nodes["a"], s.nodes["c"], s.options.Keep = Down, Down, protocol.KeepOnAnyNode
		}, yield},
		"other endpoints are not yet in": {func(s *scene) {
			s.reserve("b", reserved)
			s.listed = []string{"b"}
		}, wait},
		"the last endpoint is not marked": {func(s *scene) {
			s.reserve("b", record.Handover{Began: now.Add(-sliceLag)})
			s.listed = []string{"b"}
		}, proceed},
		"the other endpoints go meanwhile": {func(s *scene) { s.left(time.Second); s.listed = nil }, yield},
		"budgets may not be read": {func(s *scene) {
			s.reserve("b", reserved)
			s.budgets, s.denied = nil, "PodDisruptionBudgets"
		}, onlyWait},
		"a long delay outlasts the kubelet's syncs": {func(s *scene) {
			s.left(betweenSyncs)
			s.reserve("b", record.Handover{Marks: 3, Began: now.Add(-20 * time.Second), Left: now.Add(-betweenSyncs)})
			s.options.Delay = 20 * time.Second
		}, proceed},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			c.change(s)
			if got := decide(s.facts(t), s.options); got.action != c.want {
				t.Errorf("want %s, got %s: %s", c.want, got.action, got.message)
			}
		})
	}
}

func TestOnlyOurMarkOnAWorkingPodCountsAsReady(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*corev1.Pod)
		want   bool
	}{
		"our mark":           {func(*corev1.Pod) {}, true},
		"no record":          {func(pod *corev1.Pod) { pod.Annotations = nil }, false},
		"another's reason":   {func(pod *corev1.Pod) { pod.Status.Conditions[0].Reason = "NodeLost" }, false},
		"an unready sidecar": {func(pod *corev1.Pod) { pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Ready: true}, {}} }, false},
		"a gate that is shut": {func(pod *corev1.Pod) {
			pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/x"}}
		}, false},
		"a pod that ended": {func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }, false},
	} {
		s := newScene()
		s.left(0)
		if c.change(s.pods["b"]); record.IsReady(s.pods["b"]) != c.want {
			t.Errorf("%s: want Ready to be %v", name, c.want)
		}
	}
}

func TestOptionsOf(t *testing.T) {
	const delay, keep, surge = api.HandoverDelayAnnotation, api.KeepReplicaAnnotation, api.SurgeAnnotation
	for name, c := range map[string]struct {
		requests []map[string]string
		want     Options
	}{
		"plain":      {[]map[string]string{{}}, Options{}},
		"a surge":    {[]map[string]string{{surge: "true"}}, Options{Delay: 3 * time.Second}},
		"turned off": {[]map[string]string{{surge: "true", delay: "0s"}}, Options{}},
		"typos": {[]map[string]string{{delay: "soon", keep: "yes"}}, Options{
			Delay: 3 * time.Second, Keep: protocol.KeepOnStayingNode,
		}},
		"a day": {[]map[string]string{{delay: "24h"}}, Options{Delay: api.MaxHandoverDelay}},
		"the strictest of": {[]map[string]string{{delay: "5s", keep: "true"}, {delay: "1s", keep: "any-node"}},
			Options{Delay: 5 * time.Second, Keep: protocol.KeepOnStayingNode}},
	} {
		var requests []*lifecycle.EvictionRequest
		for _, annotations := range c.requests {
			requests = append(requests, &lifecycle.EvictionRequest{
				ObjectMeta: metav1.ObjectMeta{Annotations: annotations}, Spec: lifecycle.EvictionRequestSpec{Intent: lifecycle.EvictionRequestIntentEviction},
			})
		}
		if got := OptionsOf(requests); got != c.want {
			t.Errorf("%s: want %+v, got %+v", name, c.want, got)
		}
	}
}
