package drain_test

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

func withEmptyDir(template *corev1.PodTemplateSpec) {
	template.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
}

func toleratingAll(template *corev1.PodTemplateSpec) {
	template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

// podKinds put one kind of pod on a site's node.
var podKinds = map[string]func(*site){
	"deployment": func(s *site) { s.deploy("web", 2) },
	"stateful":   func(s *site) { s.stateful("db", 1) },
	"bare":       func(s *site) { s.barePod("bare") },
	"emptyDir":   func(s *site) { s.deploy("cache", 1, withEmptyDir) },
	"tolerating": func(s *site) { s.deploy("sticky", 1, toleratingAll) },
	"pinned":     func(s *site) { s.deploy("pinned", 1, lab.BoundTo(s.node)) },
	"marked":     func(s *site) { s.deploy("marked", 1, lab.Annotated("karpenter.sh/do-not-disrupt", "true")) },
	"mirror":     func(s *site) { s.barePod("static", lab.Annotated(corev1.MirrorPodAnnotationKey, "x")) },
	"daemon": func(s *site) {
		s.Create(s.t, lab.DaemonSet(s.ns, "agent", s.inPool()...))
		s.ReadyPods(s.t, s.ns, "agent", 1)
	},
	"finished": func(s *site) {
		s.Create(s.t, lab.Pod(s.ns, "done", lab.BoundTo(s.node), withEmptyDir, lab.ExitAfter(time.Millisecond, 0)))
		lab.Until(s.t, "the pod to finish", func() bool { return s.Pods(s.t, s.ns, "done")[0].Status.Phase == corev1.PodSucceeded })
	},
	"slow": func(s *site) { s.deploy("slow", 1, lab.StopAfter(lab.Never)) },
	"stuck": func(s *site) {
		pod := s.barePod("stuck", lab.StopAfter(lab.Never))
		must(s.t, s.Client.CoreV1().Pods(s.ns).Delete(s.t.Context(), pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}))
		deleted := time.Now()
		lab.Until(s.t, "the deletion to be old", func() bool { return time.Since(deleted) > 3*time.Second })
	},
	"budget": func(s *site) {
		s.deploy("solo", 1)
		s.protect(lab.MinAvailable(s.ns, "solo", 1))
	},
	"overlap": func(s *site) {
		s.deploy("twice", 2)
		second := lab.MinAvailable(s.ns, "twice", 0)
		second.Name = "second"
		s.protect(second)
		s.protect(lab.MinAvailable(s.ns, "twice", 0))
	},
	"denied": func(s *site) { s.deploy("denied", 1); s.denyEvictions("denied") },
}

// denyEvictions installs a webhook that refuses to evict the pods of one app.
func (s *site) denyEvictions(app string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: !strings.HasPrefix(review.Request.Name, app), Result: &metav1.Status{Message: "ask the owner first"},
		}
		if err := json.NewEncoder(w).Encode(review); err != nil {
			s.t.Log(err)
		}
	}))
	s.t.Cleanup(server.Close)
	s.Create(s.t, &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.ns},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "guard.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig:      registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.ns}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
			}},
		}},
	})
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: s.ns, Name: s.Pods(s.t, s.ns, app)[0].Name},
		DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
	}
	lab.Until(s.t, "the webhook to be called", func() bool { return s.Client.CoreV1().Pods(s.ns).EvictV1(s.t.Context(), eviction) != nil })
}

// effect is what a drain did, in terms that two sites share.
type effect struct {
	Succeeded, Cordoned bool
	// Removed and Terminating are apps, once for each pod.
	Removed, Terminating []string
}

func (s *site) effectOf(result lab.Result, before []corev1.Pod) effect {
	got := effect{Succeeded: result.ExitCode == 0, Cordoned: s.getNode(s.node).Spec.Unschedulable}
	after := s.pods()
	for _, pod := range before {
		switch i := slices.IndexFunc(after, func(p corev1.Pod) bool { return p.UID == pod.UID }); {
		case i < 0:
			got.Removed = append(got.Removed, pod.Labels["app"])
		case after[i].DeletionTimestamp != nil:
			got.Terminating = append(got.Terminating, pod.Labels["app"]+" "+(time.Duration(*after[i].DeletionGracePeriodSeconds)*time.Second).String())
		}
	}
	return got
}

func TestDrainDoesWhatKubectlDoes(t *testing.T) {
	t.Parallel()
	type drainCase struct{ kinds, flags string }
	cases := []drainCase{
		{"deployment stateful finished mirror marked tolerating pinned", ""},
		{"deployment bare", ""},
		{"deployment daemon", ""},
		{"deployment emptyDir", "--force --ignore-daemonsets"},
		{"bare daemon emptyDir mirror", "--force --ignore-daemonsets --delete-emptydir-data --chunk-size=1"},
		{"deployment bare emptyDir", "--pod-selector=app=web"},
		{"deployment budget", "--timeout=20s"},
		{"budget overlap", "--disable-eviction"},
		{"deployment overlap", ""},
		{"deployment denied", ""},
		{"deployment slow", "--grace-period=77 --timeout=20s"},
		{"slow", "--grace-period=0"},
		{"deployment stuck", "--skip-wait-for-delete-timeout=1"},
		{"deployment finished", "--dry-run=server"},
		{"deployment bare", "--dry-run=client"},
	}
	run := func(t *testing.T, l *lab.Lab, tc drainCase, command func(...string) lab.Command) (*site, effect, lab.Result) {
		s := newSite(t, l)
		for kind := range strings.FieldsSeq(tc.kinds) {
			podKinds[kind](s)
		}
		before := s.pods()
		result := command(append([]string{"drain", "node/" + s.node}, strings.Fields(tc.flags)...)...).Run(t)
		return s, s.effectOf(result, before), result
	}
	bare, withCRDs := bareLab(t), controlledLab(t)
	for _, tc := range cases {
		t.Run(tc.kinds+" "+tc.flags, func(t *testing.T) {
			t.Parallel()
			var effects [3]effect
			var results [3]lab.Result
			var runs sync.WaitGroup
			runs.Go(func() {
				t.Run("kubectl", func(t *testing.T) { _, effects[0], results[0] = run(t, bare, tc, bare.Kubectl) })
			})
			for i, l := range []*lab.Lab{bare, withCRDs} {
				runs.Go(func() {
					t.Run([]string{"in process", "controller"}[i], func(t *testing.T) {
						var s *site
						s, effects[i+1], results[i+1] = run(t, l, tc, l.Podberth)
						l.Podberth("release", s.node).Expect(t, 0)
						s.wantRestored(s.node)
					})
				})
			}
			runs.Wait()
			for i := 1; i < len(effects); i++ {
				if diff := cmp.Diff(effects[0], effects[i]); diff != "" {
					t.Errorf("-kubectl +podberth:\n%s\nkubectl: %s\npodberth: %s", diff, results[0], results[i])
				}
			}
		})
	}
}

func TestKubectlsRightsAreEnough(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	s.deploy("web", 2)
	s.protect(lab.MaxUnavailable(s.ns, "web", 1))
	s.addNode("spare")
	user := s.User(t, "operator", s.ns)
	s.Grant(t, user, "",
		lab.Allow([]string{"get", "list", "patch"}, "", "nodes"), lab.Allow([]string{"get", "list"}, "", "pods"),
		lab.Allow([]string{"create"}, "", "pods/eviction"), lab.Allow([]string{"get"}, "apps", "daemonsets"))

	const caveat = "permission to list PodDisruptionBudgets"
	s.Kubectl("cordon", s.node).Expect(t, 0)
	wantText(t, user.Podberth("status", s.node).Expect(t, 0).Stdout, caveat)
	s.Kubectl("uncordon", s.node).Expect(t, 0)

	result := user.Podberth("drain", s.node).Expect(t, 0)
	wantText(t, result.Stderr, "PodDisruptionBudgets, ValidatingWebhookConfigurations and "+
		"MutatingWebhookConfigurations could not be read", "conditions are not published")
	if left := s.podsOn(s.node); len(left) > 0 {
		t.Errorf("%d pods are left", len(left))
	}
	if shown := user.Podberth("status", s.node).Expect(t, 0).Stdout; strings.Contains(shown, caveat) {
		t.Errorf("want no word of PDBs once no pod is left, got %s", shown)
	}
	user.Podberth("release", s.node).Expect(t, 0)
	s.wantRestored(s.node)
}

func TestEveryNodeIsCordonedFirstAndAFailureStopsNoOther(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		s := newSite(t, l)
		s.deploy("web", 3)
		second, third := s.addNode("b"), s.addNode("c")
		s.Create(t, lab.Pod(s.ns, "bare", lab.BoundTo(second)))

		result := l.Podberth("drain", "-l", "pool="+s.ns).Expect(t, 1)
		wantText(t, result.Stderr, "cannot delete Pods that declare no controller", "not drained, and still cordoned: "+second)
		s.wantDrained(s.node)
		s.wantDrained(third)
		if pods := s.podsOn(second); len(pods) != 1 {
			t.Errorf("%s has %d pods, want only its own", second, len(pods))
		}

		l.Podberth("drain", second, "--force").Expect(t, 0)
		l.Podberth("release", "-l", "pool="+s.ns).Expect(t, 0)
		for _, node := range []string{s.node, second, third} {
			s.wantRestored(node)
		}
	})
}

// BenchmarkDrainBesideKubectl drains 12 replicas that each take a second to start, behind maxUnavailable: 1.
func BenchmarkDrainBesideKubectl(b *testing.B) {
	l := bareLab(b)
	measure := func(command func(...string) lab.Command) float64 {
		s := newSite(b, l)
		s.deploy("web", 12, lab.ReadyAfter(time.Second))
		s.protect(lab.MaxUnavailable(s.ns, "web", 1))
		s.addNode("spare")
		began := time.Now()
		command("drain", s.node).Expect(b, 0)
		return time.Since(began).Seconds()
	}
	lab.Binary(b)
	for b.Loop() {
		ours, kubectl := measure(l.Podberth), measure(l.Kubectl)
		b.ReportMetric(ours, "podberth-s")
		b.ReportMetric(kubectl, "kubectl-s")
		b.ReportMetric(kubectl/ours, "times-faster")
		if kubectl/ours < 3.5 {
			b.Errorf("podberth took %.1f s and kubectl %.1f s, which is less than 3.5 times as long", ours, kubectl)
		}
	}
}
