package drain_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	lifecycleapi "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/test/lab"
)

// foresee runs a dry run, and wants a problem that reads "severity code: summary; remedy" and has every part.
func (s *site) foresee(as lab.Identity, flags string, exitCode int, parts ...string) {
	s.t.Helper()
	args := append([]string{"drain", s.node, "--dry-run", "-o", "json"}, strings.Fields(flags)...)
	said := as.Podberth(args...).Expect(s.t, exitCode).Stdout
	var drain result.Drain
	must(s.t, json.Unmarshal([]byte(said), &drain))
	if len(parts) > 0 && !slices.ContainsFunc(drain.Problems, func(p result.Problem) bool {
		line := string(p.Severity) + " " + string(p.Code) + ": " + p.Summary + "; " + p.Remedy
		lacks := func(part string) bool { return !strings.Contains(line, part) }
		return len(p.Pods) > 0 && !slices.ContainsFunc(parts, lacks)
	}) {
		s.t.Errorf("no problem has %q in:\n%s", parts, said)
	}
}

func TestDryRunChecksAMigrationJob(t *testing.T) {
	t.Parallel()
	l := installedLab(t)
	s := newSite(t, l)
	s.stateful("db", 2, lab.Annotated(lifecycleapi.JobAnnotation, "move-db"))
	s.addNode("spare")
	s.foresee(l.Identity, "--run-jobs", 1, "blocks responders", "CronJob move-db does not exist")
	s.foresee(l.Identity, "--disable-eviction", 0)
	l.Create(t, lab.MigrationJob(s.ns, "move-db"))
	s.foresee(l.Identity, "--run-jobs", 0)

	controller := l.User(t, lab.UniqueName("controller"), s.ns)
	for _, group := range []string{
		"", "apps", "policy", "discovery.k8s.io", "coordination.k8s.io", "podberth.dev", "lifecycle.podberth.dev",
	} {
		l.Grant(t, controller, "", lab.Allow([]string{"*"}, group, "*"))
	}
	startController(t, l, controller)
	s.foresee(l.Identity, "", 1, "blocks responders", "the controller may not create jobs", "jobNamespaces")

	l.Grant(t, controller, s.ns, lab.Allow([]string{"get", "create"}, "batch", "jobs", "cronjobs"))
	proxy := l.Proxy(t, l.Identity)
	s.foresee(proxy.Identity, "", 0)
	if reads := proxy.Requests(lab.Touching("move-db")); len(reads) != 1 {
		t.Errorf("want one read of the CronJob for both pods, got %+v", reads)
	}
	proxy.Inject(lab.Touching("localsubjectaccessreviews"), lab.Always, lab.Refuse(http.StatusForbidden))
	s.foresee(proxy.Identity, "", 0, "warns unchecked", "whether the controller may run Jobs")
}

func TestDryRunChecksAResponderName(t *testing.T) {
	t.Parallel()
	l := controlledLab(t)
	s := newSite(t, l)
	s.deploy("typo", 1, lab.Annotated(lifecycleapi.RespondersAnnotation, "podberth.dev/surg=2000"))
	s.deploy("vm", 1, lab.Annotated(lifecycleapi.RespondersAnnotation, "example.com/migrate=2000"))
	s.addNode("spare")
	s.foresee(l.Identity, "--pod-selector=app=typo", 1, "blocks responders", "has no responder podberth.dev/surg")
	s.foresee(l.Identity, "--pod-selector=app=vm", 0, "warns responders", "nothing shows", "example.com/migrate")

	proxy := l.Proxy(t, l.Identity)
	proxy.Inject(lab.Touching("evictions"), lab.Always, lab.Refuse(http.StatusForbidden))
	s.foresee(proxy.Identity, "--pod-selector=app=vm", 0, "warns unchecked", "example.com/migrate")
}

func TestDryRunChecksWhereASurgeCanGo(t *testing.T) {
	t.Parallel()
	web := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	for rule, constrain := range map[string]lab.PodOption{
		"anti-affinity": func(template *corev1.PodTemplateSpec) {
			term := corev1.PodAffinityTerm{TopologyKey: "rack", LabelSelector: web}
			template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term},
			}}
		},
		"topology spread": func(template *corev1.PodTemplateSpec) {
			template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, MinDomains: new(int32(2)), TopologyKey: "rack", LabelSelector: web,
				WhenUnsatisfiable: corev1.DoNotSchedule,
			}}
		},
	} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			l := bareLab(t)
			s := &site{Lab: l, t: t, ns: l.Namespace(t)}
			s.node = s.addNode("a", lab.NodeLabel("rack", "1"))
			s.deploy("web", 1, constrain)
			s.addNode("b", lab.NodeLabel("rack", "1"))
			owner := "Deployment/" + s.ns + "/web"
			s.foresee(l.Identity, "--surge", 1, "blocks surge-blocked", rule, "--allow-downtime "+owner)
			s.foresee(l.Identity, "--surge --allow-downtime "+owner, 0)
			s.addNode("c", lab.NodeLabel("rack", "2"))
			s.foresee(l.Identity, "--surge", 0)
			s.drain("--surge").Expect(t, 0)
		})
	}
}

func TestOnlyADryRunChecksASurgesQuota(t *testing.T) {
	t.Parallel()
	l := bareLab(t)
	s := newSite(t, l)
	s.deploy("web", 2)
	s.protect(lab.MaxUnavailable(s.ns, "web", 0))
	s.addNode("spare")
	two := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")}
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "full"}, Spec: corev1.ResourceQuotaSpec{Hard: two},
	}
	l.Create(t, quota)
	l.UpdateStatus(t, quota, func() { quota.Status = corev1.ResourceQuotaStatus{Hard: two, Used: two} })

	proxy := l.Proxy(t, l.Identity)
	quotas := func(r lab.Request) bool { return lab.Touching("resourcequotas")(r) && lab.Touching(s.ns)(r) }
	s.foresee(proxy.Identity, "--surge", 1, "blocks surge-blocked", "2 of 2 pods", "at least 3")
	if reads := proxy.Requests(quotas); len(reads) != 1 {
		t.Errorf("want one read of the quotas for both pods, got %+v", reads)
	}
	must(t, l.Objects.Delete(t.Context(), quota))
	s.foresee(l.Identity, "--surge", 0)

	denied := proxy.Inject(quotas, lab.Always, lab.Refuse(http.StatusForbidden))
	s.foresee(proxy.Identity, "--surge", 0, "warns unchecked", "ResourceQuota")
	before := denied.Hits()
	if proxy.Podberth("drain", s.node, "--surge").Expect(t, 0); denied.Hits() != before {
		t.Error("a real drain read the quotas")
	}
}

func TestDryRunChecksTheContainerRuntime(t *testing.T) {
	t.Parallel()
	l := bareLab(t)
	s := newSite(t, l)
	s.deploy("web", 1)
	s.addNode("spare")
	report := func(message string) {
		node := s.getNode(s.node)
		l.UpdateStatus(t, node, func() {
			node.Status.Conditions = []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionFalse, Reason: "KubeletNotReady", Message: message,
				LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
			}}
		})
	}
	report("container runtime network not ready: NetworkReady=false")
	s.foresee(l.Identity, "", 0)
	report("PLEG is not healthy: pleg was last seen active 4m ago")
	s.foresee(l.Identity, "", 0, "warns node-not-ready", "PLEG")
	report("[container runtime is down, PLEG is not healthy: pleg was last seen active 4m ago]")
	s.foresee(l.Identity, "", 1, "blocks node-not-ready", "container runtime of "+s.node+" is down")
	s.foresee(l.Identity, "--skip-wait-for-delete-timeout=60", 0)
	s.foresee(l.Identity, "--grace-period=0", 0)
}
