package command_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	evictresult "github.com/podberth/podberth/internal/act/eviction/result"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/test/lab"
)

// dryRun fails if anything but a read or a question about rights reaches the server. Only --dry-run=server may send
// an eviction, which must leave the pod as it was.
func (s *scene) dryRun(who lab.Identity, exitCode int, args ...string) lab.Result {
	s.t.Helper()
	proxy := s.Proxy(s.t, who)
	output := proxy.Podberth(append([]string{"evict", "-n", s.ns, "--dry-run"}, args...)...).Expect(s.t, exitCode)
	for _, request := range proxy.Requests(lab.Writes) {
		isAsked := slices.Contains(args, "--dry-run=server") && lab.Touching("eviction")(request)
		if !isAsked && !strings.HasSuffix(request.Path, "subjectaccessreviews") {
			s.t.Errorf("the dry run sent %s %s", request.Method, request.Path)
		} else if isAsked {
			pod, err := s.Client.CoreV1().Pods(s.ns).Get(s.t.Context(), args[0], metav1.GetOptions{})
			if err != nil || pod.DeletionTimestamp != nil {
				s.t.Fatalf("the dry run evicted the pod: %v", err)
			}
		}
	}
	return output
}

// agree makes both dry runs and then the real run, which must all end alike. It returns the result of --dry-run=client.
func (s *scene) agree(who lab.Identity, exitCode int, says string, args ...string) (foreseen evictresult.Eviction) {
	s.t.Helper()
	expectOutput(s.t, s.dryRun(who, exitCode, append(args, "--dry-run=server")...), says)
	args = append(args, "-o", "json")
	dry := s.dryRun(who, exitCode, args...)
	actual := who.Podberth(append([]string{"evict", "-n", s.ns}, args...)...).Expect(s.t, exitCode)
	if exitCode == 2 {
		return foreseen
	}
	var done evictresult.Eviction
	if json.Unmarshal([]byte(dry.Stdout), &foreseen) != nil || json.Unmarshal([]byte(actual.Stdout), &done) != nil ||
		foreseen.Outcome != done.Outcome || foreseen.Reached != done.Reached || !foreseen.DryRun || done.DryRun {
		s.t.Errorf("the dry run and the real run differ:\n%s\n%s", dry, actual)
	}
	return foreseen
}

// budget returns once the PodDisruptionBudget has counted its pods.
func (s *scene) budget(name, app string, minAvailable int32) {
	budget := lab.MinAvailable(s.ns, app, minAvailable)
	budget.Name = name
	s.Create(s.t, budget)
	lab.Until(s.t, "the budget's status", func() bool {
		latest, err := s.Client.PolicyV1().PodDisruptionBudgets(s.ns).Get(s.t.Context(), name, metav1.GetOptions{})
		return err == nil && latest.Status.CurrentHealthy > 0
	})
}

// dryFlows hold with and without a controller.
var dryFlows = map[string]func(*testing.T, *scene){
	"plain": func(t *testing.T, s *scene) {
		s.pod("db")
		expectOutput(t, s.dryRun(s.Identity, 0, "db", "--dry-run=true"), "nothing would recreate it")
		s.agree(s.Identity, 0, "no stored request", "db", "--withdraw")
		s.agree(s.Identity, 1, "no controller to replace it", "db", "--surge")
		s.agree(s.Identity, 0, "would be evicted", "db")
		s.agree(s.Identity, 2, "was not found", "db")
	},
	"refused": func(t *testing.T, s *scene) {
		s.Create(t, lab.DaemonSet(s.ns, "agent", lab.OnNodes("scene", s.ns)))
		s.agree(s.Identity, 1, "DaemonSet agent", s.ReadyPods(t, s.ns, "agent", 1)[0].Name)
	},
	"budgets": func(t *testing.T, s *scene) {
		s.pod("db")
		s.budget("db", "db", 1)
		s.agree(s.Identity, 1, s.ns+"/db", "db", "--timeout=3s")
		s.budget("second", "db", 0)
		s.agree(s.Identity, 1, s.ns+"/second", "db", "--timeout=3s")
	},
	"offers a surge for a single replica": func(t *testing.T, s *scene) {
		pod := s.cornered()
		s.budget("web", "web", 1)
		for _, mode := range []string{"--dry-run=client", "--dry-run=server"} {
			expectOutput(t, s.dryRun(s.Identity, 1, pod.Name, mode), "remedy pass --surge", ", or set minAvailable")
		}
		s.pod("db")
		s.budget("db", "db", 1)
		expectOutput(t, s.dryRun(s.Identity, 1, "db"), "remedy set minAvailable")
	},
	"a surge does not open every budget": func(t *testing.T, s *scene) {
		pod := s.cornered()
		s.budget("web", "web", 2)
		s.addNode()
		expectOutput(t, s.dryRun(s.Identity, 1, pod.Name), "remedy set minAvailable")
		s.agree(s.Identity, 1, "even with the replacement", pod.Name, "--surge", "--handover-delay=0", "--timeout=5s")
	},
	"a surge needs a node": func(t *testing.T, s *scene) {
		pod := s.cornered()
		s.budget("web", "web", 1)
		s.agree(s.Identity, 1, "the replacement would find", pod.Name, "--surge", "--timeout=3s")
		s.awaitOnly(pod)
		node := s.addNode()
		lab.Until(t, "the node to lose its taints", func() bool {
			latest, err := s.Client.CoreV1().Nodes().Get(t.Context(), node.Name, metav1.GetOptions{})
			return err == nil && len(latest.Spec.Taints) == 0
		})
		expectOutput(t, s.dryRun(s.editor(), 3, pod.Name, "--surge"), "may not fit", "could not be listed")
		s.agree(s.Identity, 0, "Would take the pod out of ReplicaSet", pod.Name, "--surge", "--handover-delay=1s")
	},
	"a surge needs quota": func(t *testing.T, s *scene) {
		pod := s.cornered()
		s.addNode()
		quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "one"}}
		quota.Spec.Hard = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}
		s.Create(t, quota)
		s.UpdateStatus(t, quota, func() { quota.Status.Hard, quota.Status.Used = quota.Spec.Hard, quota.Spec.Hard })
		s.agree(s.Identity, 1, "ResourceQuota", pod.Name, "--surge", "--timeout=3s")
	},
	"a Job comes before a surge": func(t *testing.T, s *scene) {
		s.pod("db", lab.Annotated(api.JobAnnotation, "move"),
			lab.Annotated(api.RespondersAnnotation, api.SurgeResponder+"=5000"))
		s.agree(s.Identity, 1, "does not exist", "db", "--run-jobs", "--timeout=3s")
		cron := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{
			Namespace: s.ns, Name: "move", Labels: map[string]string{api.JobOptInLabel: "true"},
		}}
		template := lab.Template("move", lab.OnNodes("scene", s.ns), lab.ExitAfter(0, 0))
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
		cron.Spec.Schedule, cron.Spec.Suspend, cron.Spec.JobTemplate.Spec.Template = "@yearly", new(true), template
		s.Create(t, cron)
		var order []string
		for _, step := range s.agree(s.Identity, 0, "Would decline", "db", "--run-jobs").Steps {
			order = append(order, step.Responder)
		}
		if want := []string{"", api.JobResponder, api.SurgeResponder, protocol.Evictor}; !slices.Equal(order, want) {
			t.Errorf("the steps are %q, want %q", order, want)
		}
	},
	"withdraws a surge": func(t *testing.T, s *scene) {
		pod := s.cornered()
		running := s.evict(pod.Name, "--surge").Start(t)
		awaitLine(t, running, "cannot be scheduled")
		running.Kill()
		expectOutput(t, s.dryRun(s.Identity, 3, pod.Name, "--surge"), "already begun")
		s.agree(s.userWith("view"), 2, "you may not", pod.Name, "--withdraw")
		s.agree(s.Identity, 0, "would then delete the replacement", pod.Name, "--withdraw")
		s.awaitOnly(pod)
	},
	"a silent kubelet": func(t *testing.T, s *scene) {
		node := lab.Node(lab.UniqueName("silent"), lab.ManualNode)
		s.Create(t, node, lab.Pod(s.ns, "db", lab.ManualPod, lab.BoundTo(node.Name)))
		s.UpdateStatus(t, node, func() {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		})
		s.agree(s.Identity, 1, "would stay Terminating", "db", "--timeout=3s")
		s.UpdateStatus(t, node, func() {
			node.Status.Conditions[0].Status = corev1.ConditionFalse
			node.Status.Conditions[0].Message = "container runtime is down"
		})
		expectOutput(t, s.dryRun(s.Identity, 1, "db"), "container runtime of node "+node.Name+" is down")
	},
	"a finalizer": func(t *testing.T, s *scene) {
		s.pod("db")
		pod := &s.Pods(t, s.ns, "db")[0]
		s.Update(t, pod, func() { pod.Finalizers = []string{"example.com/keep"} })
		expectOutput(t, s.dryRun(s.Identity, 3, "db", "-o", "json"), "example.com/keep", `"outcome": "Unknown"`)
	},
}

func TestDryRunWithNothingInstalled(t *testing.T) {
	l := lab.Start(t, lab.Options{})
	runFlows(t, l, dryFlows, map[string]func(*testing.T, *scene){
		"needs a controller": func(t *testing.T, s *scene) {
			s.pod("db", lab.Annotated(api.RespondersAnnotation, "example.com/migrate=10000"))
			s.agree(s.Identity, 1, "example.com/migrate", "db")
			s.agree(s.Identity, 2, "needs a controller", "db", "--wait=false")
			s.pod("vm", lab.Annotated(api.JobAnnotation, "move"))
			s.agree(s.Identity, 1, "--run-jobs", "vm")
		},
		"lacks rights": func(t *testing.T, s *scene) {
			pod, viewer := s.cornered(), s.userWith("view")
			s.agree(viewer, 1, "you may not create pods/eviction", pod.Name)
			s.agree(viewer, 1, "you may not patch pods", pod.Name, "--surge")
			s.dryRun(s.editor(), 0, pod.Name, "--dry-run=server")
		},
	})

	// A policy is seen from every namespace, so this comes last.
	s := newScene(t, l)
	s.pod("db")
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "freeze"}}
	policy.Spec.Validations = []admissionv1.Validation{{Expression: "false", Message: "evictions are frozen"}}
	policy.Spec.MatchConstraints = &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
		RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule: admissionv1.Rule{
				APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"},
			},
		},
	}}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: policy.ObjectMeta}
	binding.Spec.PolicyName, binding.Spec.ValidationActions = "freeze", []admissionv1.ValidationAction{admissionv1.Warn}
	s.Create(t, policy, binding)
	s.dryRun(s.Identity, 0, "db")
	s.Update(t, binding, func() {
		binding.Spec.ValidationActions[0] = admissionv1.Deny
		binding.Spec.MatchResources = &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"frozen": "true"}},
		}
	})
	s.dryRun(s.Identity, 0, "db")
	s.Kubectl("label", "namespace", s.ns, "frozen=true").Expect(t, 0)
	expectOutput(t, s.dryRun(s.Identity, 3, "db"), "ValidatingAdmissionPolicy freeze", "--dry-run=server")
	lab.Until(t, "the policy to apply", func() bool { return s.evict("db", "--dry-run=server").Run(t).ExitCode == 1 })
	expectOutput(t, s.dryRun(s.Identity, 1, "db", "--dry-run=server"), "evictions are frozen")
}

func TestDryRunWithAController(t *testing.T) {
	l := installed(t, lab.Options{})
	startController(t, l.Identity)
	runFlows(t, l, dryFlows, map[string]func(*testing.T, *scene){
		"has two requesters": func(t *testing.T, s *scene) {
			s.pod("db", lab.Annotated(api.RespondersAnnotation, "example.com/migrate=10000"))
			expectOutput(t, s.dryRun(s.Identity, 3, "db"), "example.com/migrate: Would wait")
			s.evict("db", "--wait=false", "--requester=example.com/upgrade").Expect(t, 0)
			expectOutput(t, s.dryRun(s.Identity, 3, "db"), "example.com/upgrade already asked")
			s.evict("db", "--wait=false").Expect(t, 0)
			s.agree(s.Identity, 0, "requested by example.com/upgrade", "db", "--withdraw")
		},
		"files a request": func(t *testing.T, s *scene) {
			s.pod("db")
			s.agree(s.userWith("view"), 2, "podberth-requester", "db")
			s.agree(s.Identity, 0, "would be stored", "db", "--wait=false")
		},
	})

	// The real run would now file a trial request.
	l.Kubectl("delete", "rolebinding", "-n", store.LeaseNamespace, "podberth-discovery").Expect(t, 0)
	s := newScene(t, l)
	s.pod("db")
	expectOutput(t, s.dryRun(s.editor(), 3, "db", "--dry-run=server"), "it is a guess that a controller is running")
}
