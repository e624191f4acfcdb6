package eviction_test

import (
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/act/eviction/protocol"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/precheck"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/lab"
)

// checker reads the rig's nodes and pods, of which the cordoned nodes are leaving.
func (r *rig) checker() precheck.Checker {
	snap := &snapshot.Snapshot{Coverage: snapshot.Coverage{{Kind: snapshot.KindNode}}}
	nodes, err := r.Client.CoreV1().Nodes().List(r.t.Context(), metav1.ListOptions{LabelSelector: "rig=" + r.ns})
	must(r.t, err)
	for _, node := range nodes.Items {
		snap.Add(extract.Node(&node))
	}
	for _, pod := range r.Pods(r.t, r.ns, "web") {
		snap.Add(extract.Pod(&pod))
	}
	snap.Seal()
	return precheck.Checker{
		Config: r.Config, Kube: r.Client, Controller: store.Controller{API: r.api}, Snapshot: snap,
		IsLeaving: func(node string) bool { return snap.Node(node).Unschedulable },
	}
}

func expectProblem(t *testing.T, problems []precheck.Problem, severity precheck.Severity, part string) {
	t.Helper()
	if len(problems) != 1 || problems[0].Severity != severity || !strings.Contains(problems[0].Summary, part) {
		t.Errorf("got %+v, want one that %s with %q", problems, severity, part)
	}
}

func expectNoProblem(t *testing.T, problems []precheck.Problem) {
	t.Helper()
	if len(problems) > 0 {
		t.Errorf("got %+v, want none", problems)
	}
}

func TestPrecheckOfAJob(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.CRD)
	pod, cron := r.migrating()
	checker, controller := r.checker(), r.User(t, lab.UniqueName("controller"), r.ns)
	expectProblem(t, responderProblems(t, checker, pod), precheck.Unchecked, "which user it runs as")

	var err error
	checker.Controller.User, err = kube.WhoAmI(t.Context(), controller.Client)
	must(t, err)
	expectProblem(t, responderProblems(t, checker, pod), precheck.Blocks, "the controller may not create jobs")
	r.Grant(t, controller, r.ns, lab.Allow([]string{"get", "create"}, "batch", "jobs", "cronjobs"))
	expectNoProblem(t, responderProblems(t, checker, pod))

	reader := r.User(t, lab.UniqueName("reader"), r.ns)
	r.Grant(t, reader, r.ns, lab.Allow(lab.Read, "batch", "cronjobs"))
	asReader := checker
	asReader.Kube = reader.Client
	expectProblem(t, responderProblems(t, asReader, pod), precheck.Unchecked, "localsubjectaccessreviews")
	asReader.Controller = store.Controller{API: store.InProcess}
	expectProblem(t, responderProblems(t, asReader, pod), precheck.Blocks, "you may not create jobs")

	r.Update(t, cron, func() { cron.Labels = nil })
	expectProblem(t, responderProblems(t, checker, pod), precheck.Blocks, "has not opted in")
}

func TestPrecheckOfAResponder(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.CRD)
	naming := func(name string) lab.PodOption { return lab.Annotated(api.RespondersAnnotation, name+"=2000") }
	check := func(name string) []precheck.Problem {
		return responderProblems(t, r.checker(), lab.Pod(r.ns, "next", naming(name)))
	}
	expectNoProblem(t, check(api.SurgeResponder))
	expectProblem(t, check("podberth.dev/surg"), precheck.Blocks, "podberth has no responder")
	expectProblem(t, check("a.io/silent"), precheck.Warns, "nothing shows")

	pod := r.runningPod("db", naming("a.io/works=3000,a.io/silent"))
	filed := r.file(request(pod))
	r.complete(pod, "a.io/works")
	r.shortenDeadline()
	r.awaitGone(filed, pod)
	expectNoProblem(t, check("a.io/works"))
	expectProblem(t, check("a.io/silent"), precheck.Blocks, "never answered")
}

func TestPrecheckOfASurgeAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	web := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	byHash := []string{"pod-template-hash"}
	for name, constrain := range map[string]lab.PodOption{
		"anti-affinity": func(template *corev1.PodTemplateSpec) {
			term := corev1.PodAffinityTerm{TopologyKey: "rig", LabelSelector: web, MatchLabelKeys: byHash}
			template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term},
			}}
		},
		"topology spread": func(template *corev1.PodTemplateSpec) {
			template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, MinDomains: new(int32(2)), TopologyKey: "rig", LabelSelector: web,
				WhenUnsatisfiable: corev1.DoNotSchedule,
			}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, store.InProcess)
			_, pod := r.cornered("web", 1, constrain)
			r.addNode()
			expectProblem(t, r.checker().Surge(t.Context(), pod), precheck.Blocks, name)
			r.await(r.file(surging(pod)), eviction.Running, "cannot be scheduled", name)
		})
	}
}

func responderProblems(t *testing.T, c precheck.Checker, pod *corev1.Pod) (problems []precheck.Problem) {
	t.Helper()
	responders, err := protocol.Responders(pod)
	if err != nil {
		t.Fatal(err)
	}
	for _, responder := range responders {
		problems = append(problems, c.Responder(t.Context(), pod, responder.Name)...)
	}
	return problems
}
