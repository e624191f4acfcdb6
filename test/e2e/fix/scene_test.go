// Package fix tests podberth fix and verify, and the controller's repair policy, against the lab.
package fix

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podberth/podberth/internal/act/repair/fixresult"
	"github.com/podberth/podberth/test/lab"
)

const agentName = "kube-flannel-ds"

// scene is one test's namespace and nodes. Podberth reaches it through a proxy.
// Its lab is borrowed, because fix and verify weigh every node of a cluster.
type scene struct {
	*lab.Lab
	t     *testing.T
	ns    string
	proxy *lab.Proxy
}

func newScene(t *testing.T) *scene {
	t.Helper()
	return sceneIn(t, lab.Borrow(t, lab.Options{}))
}

func sceneIn(t *testing.T, l *lab.Lab) *scene {
	t.Helper()
	return &scene{Lab: l, t: t, ns: l.Namespace(t), proxy: l.Proxy(t, l.Identity)}
}

// here keeps a pod on the scene's nodes.
func (s *scene) here(template *corev1.PodTemplateSpec) { lab.OnNodes("scene", s.ns)(template) }

// node adds a node, and returns once it has lost the taint that every new node has.
func (s *scene) node(name string, options ...lab.NodeOption) *corev1.Node {
	s.t.Helper()
	node := lab.Node(s.ns+"-"+name, append(options, lab.NodeLabel("scene", s.ns))...)
	s.Create(s.t, node)
	lab.Until(s.t, "the node to take pods", func() bool { return !hasTaint(reread(s, node), corev1.TaintNodeNotReady) })
	return node
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

func reread[T client.Object](s *scene, object T) T {
	s.t.Helper()
	if err := s.Objects.Get(s.t.Context(), client.ObjectKeyFromObject(object), object); err != nil {
		s.t.Fatal(err)
	}
	return object
}

// stands reports that the very object is still there, and not being deleted.
func (s *scene) stands(object client.Object) bool {
	now := object.DeepCopyObject().(client.Object)
	err := s.Objects.Get(s.t.Context(), client.ObjectKeyFromObject(object), now)
	return err == nil && now.GetUID() == object.GetUID() && now.GetDeletionTimestamp() == nil
}

// run is a parsed report, with the process that printed it.
type run struct {
	fixresult.Report
	lab.Result
	t *testing.T
}

// fix runs in the scene's namespace, and expects an exit code.
func (s *scene) fix(exitCode int, args ...string) run {
	s.t.Helper()
	return parse(s.t, s.proxy.Podberth(append([]string{"fix", "-n", s.ns, "-o", "json"}, args...)...).Expect(s.t, exitCode))
}

func parse(t *testing.T, result lab.Result) run {
	t.Helper()
	r := run{Result: result, t: t}
	if err := json.Unmarshal([]byte(r.Stdout), &r.Report); err != nil {
		t.Fatalf("%v in %s", err, result)
	}
	return r
}

// steps expects "action status" of each step.
func (r run) steps(want ...string) run {
	r.t.Helper()
	var got []string
	for _, step := range r.Steps {
		got = append(got, string(step.Action)+" "+string(step.Status))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("want steps %q, got %q with %s", want, got, r.Result)
	}
	return r
}

// states expects "code state" of each finding.
func (r run) states(want ...string) run {
	r.t.Helper()
	var got []string
	for _, verdict := range r.Findings {
		got = append(got, string(verdict.Code)+" "+string(verdict.State))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("want findings %q, got %q with %s", want, got, r.Result)
	}
	return r
}

func (r run) refuses(action, why string) run {
	r.t.Helper()
	if !slices.ContainsFunc(r.Refused, func(refusal fixresult.Refusal) bool {
		return string(refusal.Action) == action && strings.Contains(refusal.Reason, why)
	}) {
		r.t.Fatalf("want %s refused with %q in %s", action, why, r.Result)
	}
	return r
}

func (s *scene) expectNoWrites() {
	s.t.Helper()
	if writes := s.proxy.Requests(lab.Writes); len(writes) > 0 {
		s.t.Fatalf("want no write, got %+v", writes)
	}
}

func (s *scene) expectEvent(object client.Object, reason string) {
	s.t.Helper()
	list, err := s.Client.CoreV1().Events("").List(s.t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason + ",involvedObject.uid=" + string(object.GetUID())})
	if err != nil || len(list.Items) != 1 || !strings.Contains(list.Items[0].Source.Component, "podberth") {
		s.t.Errorf("want one Event %s of podberth's on %s, got %+v, %v", reason, object.GetName(), list, err)
	}
}

func expectText(t *testing.T, result lab.Result, phrases ...string) {
	t.Helper()
	output := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
	for _, phrase := range phrases {
		if !strings.Contains(output, phrase) {
			t.Errorf("want %q in %s", phrase, result)
		}
	}
	t.Log("\n" + result.Stdout + result.Stderr)
}

func request(method, pathEnd string) lab.Match {
	return func(r lab.Request) bool { return r.Method == method && strings.HasSuffix(r.Path, pathEnd) }
}

// before changes the cluster just as a request is on its way.
func before(change func()) lab.Fault {
	return func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		change()
		upstream.ServeHTTP(w, r)
	}
}

// after changes the cluster once a request has taken effect, and before its reply arrives.
func after(change func()) lab.Fault {
	return func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		reply := httptest.NewRecorder()
		upstream.ServeHTTP(reply, r)
		change()
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w) // The client may have gone.
	}
}

// swallow has the server accept a patch, and keep none of it.
func swallow(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
	r.URL.RawQuery = "dryRun=All"
	upstream.ServeHTTP(w, r)
}

func minutesAgo(minutes int) metav1.Time {
	return metav1.NewTime(time.Now().Add(-time.Duration(minutes) * time.Minute))
}

func (s *scene) podsOn(node *corev1.Node, app string, count int) []corev1.Pod {
	s.t.Helper()
	var pods []corev1.Pod
	lab.Until(s.t, "the pods of "+app+" on "+node.Name, func() bool {
		pods = slices.DeleteFunc(s.Pods(s.t, s.ns, app), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node.Name })
		return len(pods) == count
	})
	return pods
}

func (s *scene) agents(name string, nodes int, options ...lab.PodOption) *appsv1.DaemonSet {
	s.t.Helper()
	agents := lab.DaemonSet(s.ns, name, append([]lab.PodOption{s.here}, options...)...)
	spec := &agents.Spec.Template.Spec
	spec.HostNetwork, spec.Tolerations = true, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	spec.Containers[0].Name, spec.Containers[0].Ports = name, nil
	s.Create(s.t, agents)
	s.ReadyPods(s.t, s.ns, name, nodes)
	return agents
}

// crash plays the kubelet of a node whose agent crash-loops.
func (s *scene) crash(node *corev1.Node, reason, lastWords string) *corev1.Pod {
	s.t.Helper()
	return s.crashPod(&s.podsOn(node, agentName, 1)[0], reason, lastWords)
}

func (s *scene) crashPod(agent *corev1.Pod, reason, lastWords string) *corev1.Pod {
	s.t.Helper()
	s.UpdateStatus(s.t, agent, func() {
		agent.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: minutesAgo(20)}}
		agent.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: agent.Spec.Containers[0].Name, RestartCount: 9, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: 1, Reason: reason, Message: lastWords, FinishedAt: minutesAgo(1),
			}},
		}}
	})
	return agent
}

// starve plays the kubelet of a pod that cannot get a sandbox.
func (s *scene) starve(pod *corev1.Pod, message string) {
	s.t.Helper()
	s.Create(s.t, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: "sandbox-"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: "FailedCreatePodSandBox", Source: corev1.EventSource{Component: "kubelet", Host: pod.Spec.NodeName},
		Message: "Failed to create pod sandbox: failed to setup network for sandbox: " + message,
		Count:   57, FirstTimestamp: minutesAgo(13), LastTimestamp: metav1.Now(),
	})
}

// strand leaves pods without a network on a node, which must be the only one that takes them. Their replacements start as usual.
func (s *scene) strand(node *corev1.Node, app string, count int, message string, options ...lab.PodOption) []corev1.Pod {
	s.t.Helper()
	like := lab.Deployment(s.ns, app, int32(count), append(options, s.here, lab.ManualPod)...)
	set := &appsv1.ReplicaSet{ObjectMeta: like.ObjectMeta, Spec: appsv1.ReplicaSetSpec{Replicas: like.Spec.Replicas, Selector: like.Spec.Selector, Template: like.Spec.Template}}
	s.Create(s.t, set)
	pods := s.podsOn(node, app, count)
	s.Update(s.t, set, func() { set.Spec.Template.Annotations = nil })
	for i := range pods {
		s.starve(&pods[i], message)
	}
	return pods
}

func (s *scene) setNetworkUnavailable(node *corev1.Node, reason, message string) {
	s.t.Helper()
	s.UpdateStatus(s.t, node, func() {
		node.Status.Conditions = append(node.Status.Conditions[:1], corev1.NodeCondition{
			Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: minutesAgo(20),
		})
	})
	lab.Until(s.t, "the condition's taint", func() bool { return hasTaint(reread(s, node), corev1.TaintNodeNetworkUnavailable) })
}
