package drain_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podberth/podberth/internal/snapshot/record"

	corev1 "k8s.io/api/core/v1"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	lifecycle "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/test/lab"
)

// protection is a controller that serves the webhook.
type protection struct {
	lab.Webhook
	*lab.Running
	metrics string
}

var sharedProtection protection

// protectedLab is shared, and runs a controller with the webhook, which no test may stop.
func protectedLab(t testing.TB) *lab.Lab {
	l := lab.Shared(t, lab.Options{Name: "protected"})
	l.Once(t, func() {
		install(t, l)
		p := &sharedProtection
		p.Webhook = l.NewWebhook(t)
		p.metrics = strings.TrimPrefix(l.NewWebhook(t).Flags[0], "--webhook-bind-address=")
		flags := []string{"--log-level=debug", "--monitor-interval=1s", "--metrics-bind-address=" + p.metrics}
		p.Running = l.Podberth(slices.Concat(controllerArgs, p.Flags, flags)...).StartShared(t)
		awaitAnnouncement(t, l, p.Running, "")
		must(t, l.Objects.Create(t.Context(), p.Configuration()))
		awaitWebhook(t, l)
	})
	return l
}

// awaitWebhook waits until the API server calls the webhook, which refuses this pod and changes nothing for it.
func awaitWebhook(t testing.TB, l *lab.Lab) {
	s := newSite(t, l)
	lab.Until(t, "the webhook to answer", func() bool {
		pod := s.barePod(lab.UniqueName("canary"), lab.Annotated(lifecycle.RespondersAnnotation, "example.com/a=9000"))
		return apierrors.IsForbidden(l.Evict(t, pod, nil))
	})
}

func protectedSite(t testing.TB, l *lab.Lab) *site {
	s := newSite(t, l)
	l.Protect(t, s.ns)
	return s
}

func (s *site) kubectlDrain(flags ...string) lab.Command {
	return s.Kubectl(append([]string{"drain", s.node}, flags...)...)
}

func (s *site) wantPostponed(pod *corev1.Pod) string {
	s.t.Helper()
	err := s.verdict(pod, nil)
	if !apierrors.IsTooManyRequests(err) || !strings.Contains(err.Error(), "podberth first") {
		s.t.Fatalf("want the webhook's 429 for %s, got %v", pod.Name, err)
	}
	return err.Error()
}

// workLeft returns a request, or a pod that carries a record, or nil.
func (s *site) workLeft() error {
	path := "/apis/lifecycle.podberth.dev/v1alpha1/namespaces/" + s.ns + "/evictionrequests"
	body, err := s.Client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(s.t.Context())
	if must(s.t, err); strings.Contains(string(body), s.ns) {
		return fmt.Errorf("requests are left: %s", body)
	}
	for _, pod := range s.pods() {
		owner := metav1.GetControllerOf(&pod)
		if pod.Annotations[record.Key] != "" || owner == nil || owner.Kind == "Deployment" {
			return fmt.Errorf("pod %s is not as it was", pod.Name)
		}
	}
	return nil
}

func (s *site) awaitNothingLeft() {
	s.t.Helper()
	lab.Eventually(s.t, "the webhook's work to be gone", s.workLeft)
}

func (s *site) finishMigration() {
	mover := &s.ReadyPods(s.t, s.ns, "move", 1)[0]
	s.Update(s.t, mover, func() {
		mover.Annotations = map[string]string{lab.ExitAfterAnnotation: "0s", lab.ExitCodeAnnotation: "0"}
	})
}

func (p protection) scrape(t testing.TB) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+p.metrics+"/metrics", nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(t, err)
	return string(page)
}

func TestKubectlDrainSurgesAProtectedPod(t *testing.T) {
	t.Parallel()
	s := protectedSite(t, protectedLab(t))
	web := s.deploy("web", 1)[0]
	s.deploy("api", 1)
	s.protect(lab.MinAvailable(s.ns, "api", 1))
	stopServing := s.serve("web", "api")
	running := s.kubectlDrain().Start(t)

	// The replacements have nowhere to go yet.
	wantText(t, s.awaitEvent(web.Name, "EvictionPostponed"), "kubectl (user admin)", "starts a replacement")
	lab.Eventually(t, "the status", func() error {
		if shown := s.Podberth("status", s.node).Expect(t, 0).Stdout; strings.Count(shown, "surging") != 2 ||
			!strings.Contains(strings.Join(strings.Fields(shown), " "),
				"kubectl (user admin) is waiting for podberth") {
			return fmt.Errorf("it is %s", shown)
		}
		return nil
	})
	lab.Until(t, "the metrics", func() bool {
		page := sharedProtection.scrape(t)
		return strings.Contains(page,
			`podberth_postponed_evictions{drainer="kubectl",responder="podberth.dev/surge"}`) &&
			strings.Contains(page, `podberth_webhook_reviews_total{drainer="kubectl",result="postponed"}`)
	})
	s.addNode("spare")
	wantExit(t, running, 0)
	stopServing()
	s.awaitNothingLeft()
}

// Each try that fell into the handover would otherwise cut it short.
func TestRetriesWaitForTheHandover(t *testing.T) {
	t.Parallel()
	s := protectedSite(t, protectedLab(t))
	toleratesCordon := func(template *corev1.PodTemplateSpec) {
		template.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeUnschedulable, Operator: "Exists"}}
	}
	pod := s.deploy("web", 1, toleratesCordon)[0]
	s.addNode("spare")
	stopServing := s.serve("web")
	stop := s.requireHandovers(lifecycle.DefaultHandoverDelay)
	s.DrainAsKarpenter(t, &pod)
	if removed := stop(); removed != 1 {
		t.Errorf("%d pods were removed", removed)
	}
	stopServing()
	wantText(t, s.awaitEvent(pod.Name, "EvictionPostponed"), "Karpenter")
	s.awaitNothingLeft()
}

func TestEvictionsThatPassAtOnce(t *testing.T) {
	t.Parallel()
	l := protectedLab(t)
	plain, s := newSite(t, l), protectedSite(t, l)
	wantPassed := func(why string, pod *corev1.Pod, options *metav1.DeleteOptions) {
		t.Helper()
		if err := s.verdict(pod, options); err != nil {
			t.Errorf("%s: %v", why, err)
		}
	}
	wantPassed("its node is not being drained", &s.deploy("early", 1)[0], nil)
	unprotected, web, db := plain.deploy("web", 1)[0], s.deploy("web", 1)[0], s.stateful("db", 1)[0]
	optedOut := s.deploy("out", 1, lab.Labelled(lifecycle.ProtectLabel, "none"))[0]
	worker := s.deploy("worker", 1)[0]
	misspelt := s.deploy("typo", 1, lab.Annotated(lifecycle.RespondersAnnotation, "migrate"))[0]
	s.addNode("spare")
	s.cordon(s.node)
	plain.cordon(plain.node)
	s.scale("worker", 2)
	s.ReadyPods(t, s.ns, "worker", 2)

	wantPassed("it is not protected", &unprotected, nil)
	wantPassed("it has opted out", &optedOut, nil)
	wantPassed("it has another replica and no Service", &worker, nil)
	wantPassed("it cannot surge", &db, nil)
	wantPassed("its responders are invalid", &misspelt, nil)
	wantPassed("it is a dry run", &web, &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	s.kubectlDrain("--dry-run=server", "--pod-selector=app=web").Expect(t, 0)
	wantText(t, s.awaitEvent(db.Name, "ProtectionSkipped"), "cannot surge because it belongs to StatefulSet db")
	if requests := s.Kubectl("get", "pbreq", "-n", s.ns, "-o", "name").Expect(t, 0).Stdout; requests != "" {
		t.Errorf("requests were filed: %s", requests)
	}
	s.wantPostponed(&web)
}

func TestAReviewNeedsTheToken(t *testing.T) {
	t.Parallel()
	s := protectedSite(t, protectedLab(t))
	pod := s.deploy("web", 1)[0]
	s.cordon(s.node)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(sharedProtection.Authority)
	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	send := func(token string) int {
		review := fmt.Sprintf(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1",`+
			`"namespace":%q,"name":%q,"subResource":"eviction","operation":"CREATE","object":{}}}`, s.ns, pod.Name)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, sharedProtection.URL+token,
			strings.NewReader(review))
		must(t, err)
		request.Header.Set("Content-Type", "application/json")
		response, err := caller.Do(request)
		must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	for _, token := range []string{"", "wrong", lab.WebhookToken[:8], lab.WebhookToken + "/"} {
		if code := send(token); code != http.StatusNotFound || s.workLeft() != nil {
			t.Errorf("token %q got %d, and left %v", token, code, s.workLeft())
		}
	}
	if code := send(lab.WebhookToken); code != http.StatusOK {
		t.Fatalf("the right token got %d", code)
	}
	lab.Until(t, "the review to start work", func() bool { return s.workLeft() != nil })

	saved := filepath.Join(t.TempDir(), "snapshot.json.gz")
	s.Podberth("snapshot", saved).Expect(t, 0)
	archive := lab.Command{Path: "gzip", Args: []string{"-dc", saved}}.Expect(t, 0).Stdout
	wantText(t, archive, "evictions.podberth.dev")
	for name, content := range map[string]string{
		"log": sharedProtection.Stderr(), "metrics": sharedProtection.scrape(t), "snapshot": archive,
		"diagnosis": s.Podberth("diagnose", "-o", "json").Run(t).String(),
	} {
		if strings.Contains(content, lab.WebhookToken) {
			t.Errorf("the %s has the token", name)
		}
	}
}

// migrateDatabase sends one eviction for a StatefulSet's pod, and returns once another pod has taken its name.
func (s *site) migrateDatabase() (old, successor *corev1.Pod) {
	s.Create(s.t, lab.MigrationJob(s.ns, "move", s.inPool()...))
	old = &s.stateful("db", 1, lab.Annotated(lifecycle.JobAnnotation, "move"))[0]
	s.addNode("spare")
	s.cordon(s.node)
	wantText(s.t, s.wantPostponed(old), "runs podberth.dev/job")
	if s.ReadyPods(s.t, s.ns, "move", 1); !s.lives(old) {
		s.t.Fatal("the pod went before its Job had finished")
	}
	s.finishMigration()
	lab.Until(s.t, "the old pod to go", func() bool { return len(s.podsOn(s.node)) == 0 })
	return old, &s.ReadyPods(s.t, s.ns, "db", 1)[0]
}

func TestALateRetrySparesThePodOfTheSameName(t *testing.T) {
	t.Parallel()
	s := newSite(t, protectedLab(t))
	old, successor := s.migrateDatabase()

	if err := s.verdict(old, nil); !apierrors.IsNotFound(err) || !s.lives(successor) {
		t.Fatalf("want a 404 and the new pod spared, got %v", err)
	}
	s.awaitNothingLeft()
	// The retry has had its answer, so this eviction means the new pod.
	err := s.verdict(successor, nil)
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "podberth evict -n "+s.ns+" db-0") {
		t.Errorf("want a refusal that names podberth evict, got %v", err)
	}
}

func TestOwnEvictionsPassTheWebhook(t *testing.T) {
	t.Parallel()
	l := protectedLab(t)
	// This user may not file requests or maintenances, so its commands run an engine of their own.
	alone := l.User(t, lab.UniqueName("alone"), "")
	for _, group := range []string{"", "apps", "batch", "policy", "discovery.k8s.io", "networking.k8s.io"} {
		l.Grant(t, alone, "", lab.Allow([]string{"*"}, group, "*"))
	}
	for name, who := range map[string]lab.Identity{"controller": l.Identity, "in process": alone} {
		for _, command := range []string{"evict", "evict --surge", "drain", "drain --surge"} {
			t.Run(name+" "+command, func(t *testing.T) {
				t.Parallel()
				s := protectedSite(t, l)
				s.Create(t, lab.MigrationJob(s.ns, "move", lab.BoundTo(newSite(t, l).node), lab.ExitAfter(0, 0)))
				pod := s.deploy("db", 1, lab.Annotated(lifecycle.JobAnnotation, "move"))[0]
				s.deploy("web", 1)
				s.addNode("spare")
				args := append(strings.Fields(command), "--run-jobs", s.node)
				if args[0] == "evict" {
					args = append(strings.Fields(command), "--run-jobs", "-n", s.ns, pod.Name)
				}
				who.Podberth(args...).Expect(t, 0)
				events := s.Kubectl("get", "events", "-n", s.ns, "--field-selector=reason=EvictionPostponed").Expect(t,
					0)
				if s.lives(&pod) || events.Stdout != "" {
					t.Errorf("the webhook took podberth for another drainer: %s", events)
				}
			})
		}
	}
}

func TestTheWebhookRollsBackWhenNobodyWaits(t *testing.T) {
	t.Parallel()
	for why, stop := range map[string]func(*site){
		"is no longer being drained": func(s *site) { s.Kubectl("uncordon", s.node).Expect(s.t, 0) },
		"has not retried the eviction for 2 minutes": func(s *site) {
			s.Kubectl("annotate", "pbreq", "--all", "--overwrite", "-n", s.ns,
				"podberth.dev/last-try="+time.Now().Add(-3*time.Minute).UTC().Format(time.RFC3339)).Expect(s.t, 0)
		},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			s := protectedSite(t, protectedLab(t))
			pod := s.deploy("web", 1, lab.ReadyAfter(time.Second), lab.Requests(corev1.ResourceCPU, "20"))[0]
			s.cordon(s.node)
			s.wantPostponed(&pod)
			lab.Until(t, "the replacement", func() bool { return len(s.pods()) == 2 })
			stop(s)
			wantText(t, s.awaitEvent(pod.Name, "EvictionWithdrawn"), why)
			s.awaitNothingLeft()
			if lab.Until(t, "one pod", func() bool { return len(s.pods()) == 1 }); !s.lives(&pod) {
				t.Error("the rollback lost the pod")
			}
		})
	}
}

// webhookLab is the test's alone. The API server calls the webhook of whichever controller the test starts with flags.
func webhookLab(t *testing.T) (l *lab.Lab, flags []string) {
	l = installedLab(t)
	webhook := l.NewWebhook(t)
	l.Create(t, webhook.Configuration())
	return l, webhook.Flags
}

func TestTheLimitEndsASurgeAndNoMigration(t *testing.T) {
	t.Parallel()
	l, flags := webhookLab(t)
	startController(t, l, l.Identity, append(flags, "--protect-max-wait=1s")...)
	awaitWebhook(t, l)
	s, other := protectedSite(t, l), newSite(t, l)
	s.Create(t, lab.MigrationJob(s.ns, "move", other.inPool()...))
	web := s.deploy("web", 1)[0]
	// Its surge comes first, and never ends. The migration must still have its turn.
	db := s.deploy("db", 1, lab.Annotated(lifecycle.JobAnnotation, "move"),
		lab.Annotated(lifecycle.RespondersAnnotation, lifecycle.SurgeResponder+"=20000"))[0]
	running := s.kubectlDrain().Start(t)
	wantText(t, s.awaitEvent(web.Name, "ProtectionTimedOut"), "has waited for 1 s")
	s.ReadyPods(t, s.ns, "move", 1)
	lab.Until(t, "the eviction", func() bool { return !s.lives(&web) })
	s.wantPostponed(&db)
	s.finishMigration()
	wantExit(t, running, 0)
	s.awaitNothingLeft()
}

func TestDrainsFinishWhateverBecomesOfTheWebhook(t *testing.T) {
	t.Parallel()
	l, flags := webhookLab(t)
	first := startController(t, l, l.Identity, flags...)
	awaitWebhook(t, l)

	// The controller dies in mid-surge. One pod then goes as it would have, and the other's PDB keeps it.
	s := protectedSite(t, l)
	free, kept := s.deploy("free", 1)[0], s.deploy("kept", 1)[0]
	s.protect(lab.MinAvailable(s.ns, "kept", 1))
	s.cordon(s.node)
	s.wantPostponed(&free)
	s.wantPostponed(&kept)
	lab.Until(t, "the replacements", func() bool { return len(s.pods()) == 4 })
	first.Kill()
	s.kubectlDrain("--pod-selector=app=free").Expect(t, 0)
	s.Kubectl("uncordon", s.node).Expect(t, 0)
	second := startController(t, l, l.Identity, flags...)
	s.awaitNothingLeft()
	s.ReadyPods(t, s.ns, "kept", 1)
	second.Kill()

	// Each controller gets one write through before it dies, so that one drain passes every point.
	s, stopServing := surgeSite(t, l)
	l.Protect(t, s.ns)
	pod := s.pods()[0]
	s.cordon(s.node)
	kills := 0
	for isDone := func() bool {
		err := l.Evict(t, &pod, nil)
		return (err == nil || apierrors.IsNotFound(err)) && s.workLeft() == nil
	}; !isDone(); kills++ {
		doomed, crashed := crashAfter(t, l, 1)
		running := startController(t, l, doomed, flags...)
		killAtCrash(t, running, crashed, isDone)
		if running.Kill(); kills > 60 {
			t.Fatal("the controllers make no progress")
		}
	}
	stopServing()
	t.Logf("%d controllers were killed", kills)
	startController(t, l, l.Identity) // Its resignation spares the next test the wait for a dead one's Lease.
}

func TestMistakenWebhookFlags(t *testing.T) {
	t.Parallel()
	flags := bareLab(t).NewWebhook(t).Flags
	empty := filepath.Join(t.TempDir(), "empty")
	must(t, os.WriteFile(empty, nil, 0o600))
	for want, args := range map[string][]string{
		"needs --webhook-cert-dir and --webhook-token-file": flags[:1],
		"need --webhook-bind-address":                       flags[1:],
		"cannot be combined with --monitor-only":            append(slices.Clone(flags), "--monitor-only"),
		"must hold only the webhook's token":                append(slices.Clone(flags), "--webhook-token-file="+empty),
		"tls.crt and tls.key": append(slices.Clone(flags),
			"--webhook-cert-dir="+t.TempDir()),
		"use an address such as": append(slices.Clone(flags), "--webhook-bind-address=9782"),
	} {
		wantText(t, lab.Podberth(append([]string{"controller"}, args...)...).Expect(t, 2).Stderr, want)
	}
}

func TestARetryAfterTheLimitSparesThePodOfTheSameName(t *testing.T) {
	t.Parallel()
	l, flags := webhookLab(t)
	startController(t, l, l.Identity, append(flags, "--protect-max-wait=1s")...)
	awaitWebhook(t, l)
	s := protectedSite(t, l)
	old := s.stateful("db", 1)[0]
	s.addNode("spare")
	s.cordon(s.node)
	s.Kubectl("scale", "sts", "db", "-n", s.ns, "--replicas=2").Expect(t, 0)
	s.ReadyPods(t, s.ns, "db", 2)
	s.serve("db")()
	// The budget would open if this third pod ran.
	s.Create(t, lab.Pod(s.ns, "db", lab.Requests(corev1.ResourceCPU, "2000")))
	budget := lab.MinAvailable(s.ns, "db", 2)
	s.Create(t, budget)
	lab.Until(t, "the budget's own refusal", func() bool {
		return strings.Contains(fmt.Sprint(s.Evict(t, &old, nil)), "would violate the pod's disruption budget")
	})
	must(t, s.Objects.Delete(t.Context(), budget))
	lab.Until(t, "the successor", func() bool {
		return slices.ContainsFunc(s.pods(), func(p corev1.Pod) bool { return p.Name == old.Name && p.UID != old.UID })
	})
	if err := s.verdict(&old, nil); !apierrors.IsNotFound(err) {
		t.Errorf("want a 404 that spares the new pod, got %v", err)
	}
}
