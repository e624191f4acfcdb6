package command_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/test/lab"
)

func installed(t *testing.T, options lab.Options) *lab.Lab {
	l := lab.Start(t, options)
	expectOutput(t, l.Podberth("install").Expect(t, 0), "evictions.lifecycle.podberth.dev created")
	l.Kubectl("apply", "-f", "../../../../deploy/roles.yaml").Expect(t, 0)
	lab.Until(t, "the roles to be aggregated", func() bool {
		return !slices.ContainsFunc([]string{"edit", "view"}, func(role string) bool {
			return !strings.Contains(l.Kubectl("get", "clusterrole", role, "-o", "yaml").Expect(t, 0).Stdout, api.GroupVersion.Group)
		})
	})
	return l
}

func startController(t *testing.T, who lab.Identity, args ...string) *lab.Running {
	t.Helper()
	address := lab.FreeAddress(t)
	running := who.Podberth(append([]string{"controller", "--health-probe-bind-address", address}, args...)...).Start(t)
	lab.Eventually(t, "the controller to be ready", func() error {
		if running.Exited() {
			t.Fatalf("the controller ended: %s", running.Wait(t))
		}
		response, err := http.Get("http://" + address + "/readyz")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return nil
	})
	return running
}

func expectBackend(t *testing.T, l *lab.Lab, want store.API) {
	t.Helper()
	if got, err := store.Discover(t.Context(), l.Config, ""); err != nil || got.API != want {
		t.Fatalf("commands find %+v, %v; want %s", got, err, want)
	}
}

func controllerFlows(stored store.API) map[string]func(*testing.T, *scene) {
	return map[string]func(*testing.T, *scene){
		"has two requesters": func(t *testing.T, s *scene) {
			s.pod("db")
			s.Create(t, lab.MinAvailable(s.ns, "db", 1))
			expectOutput(t, s.evict("db", "--wait=false", "--requester=example.com/upgrade").Expect(t, 0),
				"kubectl get "+stored.Requests().GroupResource().String(), " -w --", "--context=lab")
			following := s.evict("db").Start(t)
			awaitLine(t, following, "Blocked by PodDisruptionBudget db")
			expectOutput(t, s.evict("db", "--withdraw").Expect(t, 0), "requested by example.com/upgrade")
			expectEnd(t, following, 1, "Someone else withdrew")
			expectOutput(t, s.evict("db", "--withdraw", "--requester=example.com/upgrade").Expect(t, 0), "The pod stays.")
			lab.Until(t, "the cancellation", func() bool {
				reasons := s.Kubectl("get", stored.Evictions().GroupResource().String(), "-n", s.ns, "-o", "jsonpath={..reason}").Expect(t, 0).Stdout
				return strings.Contains(reasons, "CanceledDueToNoRequesters")
			})
		},
		"withdraws what kubectl applied": func(t *testing.T, s *scene) {
			pod := s.cornered()
			apply := s.Kubectl("apply", "-n", s.ns, "-f", "-")
			apply.Stdin = fmt.Sprintf(`{"apiVersion": %q, "kind": "EvictionRequest",
				"metadata": {"name": "mine", "annotations": {%q: "True"}},
				"spec": {"requester": "example.com/upgrade", "intent": "Eviction", "target": {"pod": {"name": %q, "uid": %q}}}}`,
				stored.GroupVersion(), api.SurgeAnnotation, pod.Name, pod.UID)
			apply.Expect(t, 0)
			status := func() string {
				return s.Kubectl("get", stored.Requests().GroupResource().String(), "mine", "-n", s.ns, "-o", "jsonpath={.status}").Expect(t, 0).Stdout
			}
			lab.Until(t, "the surge", func() bool { return strings.Contains(status(), "cannot be scheduled") })
			withdraw := []string{"evict", pod.Name, "--requester=example.com/upgrade", "--withdraw"}

			blind := s.User(t, lab.UniqueName("blind"), s.ns)
			s.Grant(t, blind, s.ns, lab.Allow([]string{"get", "list", "patch"}, "", "pods"), lab.Allow(lab.Read, "apps", "deployments", "replicasets"))
			expectOutput(t, blind.Podberth(withdraw...).Expect(t, 2), "nothing was withdrawn", eviction.RightsHint(stored))

			expectOutput(t, s.editor().Podberth(withdraw...).Expect(t, 0), "The request is withdrawn.", "The pod stays.")
			s.awaitOnly(pod)
			lab.Until(t, "the cancellation", func() bool { return strings.Contains(status(), "CanceledDueToNoRequesters") })
		},
		"names the role that a viewer lacks": func(t *testing.T, s *scene) {
			s.pod("db")
			expectOutput(t, s.userWith("view").Podberth("evict", "db").Expect(t, 2), "forbidden", eviction.RightsHint(stored))
			s.ReadyPods(t, s.ns, "db", 1)
		},
		"shows a responder that has not answered": func(t *testing.T, s *scene) {
			s.pod("db", lab.Annotated(api.RespondersAnnotation, "example.com/migrate=10000"))
			awaitLine(t, s.evict("db").Start(t), "example.com/migrate  Waiting for this responder")
			if stored == store.CRD {
				expectOutput(t, s.Kubectl("get", "pbevict,pbreq", "-n", s.ns).Expect(t, 0), "RESPONDER", "example.com/migrate", "podberth.dev/evict", "AwaitingEviction")
			}
		},
	}
}

func TestEvictThroughTheController(t *testing.T) {
	for _, stored := range []store.API{store.CRD, store.Native} {
		t.Run(string(stored), func(t *testing.T) {
			l := installed(t, lab.Options{NativeEviction: stored == store.Native})
			controller := startController(t, l.Identity, "--eviction-api", string(stored))
			expectBackend(t, l, stored)
			if found, _ := store.Discover(t.Context(), l.Config, ""); found.User == nil || found.User.Name != l.Name {
				t.Errorf("the Lease gives the controller's user as %+v", found.User)
			}
			runFlows(t, l, commandFlows, controllerFlows(stored))

			// Without the right to read the Lease, a command finds the controller by a trial request.
			l.Kubectl("delete", "rolebinding", "-n", store.LeaseNamespace, "podberth-discovery").Expect(t, 0)
			s := newScene(t, l)
			s.pod("first")
			s.pod("second")
			editor := s.editor()
			expectOutput(t, editor.Podberth("evict", "first", "-o", "json").Expect(t, 0), `"backend": "`+string(stored))

			controller.Interrupt(t)
			result := controller.Wait(t)
			for line := range strings.Lines(result.Stderr) {
				if !json.Valid([]byte(line)) || result.ExitCode != 0 {
					t.Fatalf("exit code %d, and the log has %q", result.ExitCode, line)
				}
			}
			expectBackend(t, l, store.InProcess)
			expectOutput(t, editor.Podberth("evict", "second").Expect(t, 0), "none answered a test request")

			if stored == store.Native {
				// The silent responder's request is still live.
				expectOutput(t, l.Podberth("controller").Expect(t, 2),
					"while requests are still open on native", "--eviction-api=native")
			}
		})
	}
}

func TestControllerLifecycle(t *testing.T) {
	l := installed(t, lab.Options{})
	if again := l.Podberth("install").Expect(t, 0); strings.Count(again.Stdout, "unchanged") != strings.Count(again.Stdout, "\n") {
		t.Errorf("a second install changed something: %s", again)
	}
	s := newScene(t, l)
	s.pod("plain")
	pod := s.cornered()

	monitor := startController(t, l.Identity, "--monitor-only")
	expectBackend(t, l, store.InProcess)
	monitor.Kill()

	leaderProxy, standbyProxy := l.Proxy(t, l.Identity), l.Proxy(t, l.Identity)
	leader := startController(t, leaderProxy.Identity, "--leader-election-namespace", s.ns)
	startController(t, standbyProxy.Identity, "--leader-election-namespace", s.ns)
	isWork := func(r lab.Request) bool {
		return lab.Writes(r) && !slices.ContainsFunc([]string{"leases", "events"}, func(kind string) bool { return lab.Touching(kind)(r) })
	}
	lab.Until(t, "a renewal of the Lease", func() bool {
		return len(leaderProxy.Requests(func(r lab.Request) bool { return lab.Writes(r) && lab.Touching(store.LeaseName)(r) })) > 0
	})
	if writes := leaderProxy.Requests(isWork); len(writes) > 0 {
		t.Errorf("an idle controller wrote %v", writes)
	}
	following := s.evict(pod.Name, "--surge").Start(t)
	awaitLine(t, following, "cannot be scheduled")
	if writes := standbyProxy.Requests(isWork); len(writes) > 0 {
		t.Errorf("the standby wrote %v", writes)
	}
	leader.Kill()
	s.addNode()
	expectEnd(t, following, 0, "The pod is gone.")
}

func TestCommandOutlivesItsController(t *testing.T) {
	l := installed(t, lab.Options{})
	s := newScene(t, l)
	controller := startController(t, l.Identity, "--heartbeat-deadline=2s", "--leader-elect=false")
	s.pod("db", lab.Annotated(api.RespondersAnnotation, "example.com/silent=10000"))
	expectOutput(t, s.evict("db").Expect(t, 0), "example.com/silent", "The pod is gone.")

	pod := s.cornered()
	following := s.evict(pod.Name, "--surge").Start(t)
	awaitLine(t, following, "cannot be scheduled")
	controller.Interrupt(t)
	awaitLine(t, following, "The controller has stopped.")
	following.Interrupt(t)
	expectEnd(t, following, 1, "The pod stays.")
	s.awaitOnly(pod)
}

func TestRequestThatNothingPicksUpIsTakenBack(t *testing.T) {
	l := installed(t, lab.Options{})
	s := newScene(t, l)
	s.pod("web")
	// This controller keeps its Lease, and never gets a word in.
	proxy := l.Proxy(t, l.Identity)
	proxy.Inject(func(r lab.Request) bool { return lab.Writes(r) && lab.Touching(api.GroupVersion.Group)(r) }, lab.Always, lab.Stall)
	startController(t, proxy.Identity)
	expectOutput(t, s.evict("web").Expect(t, 1), "No controller took the request", "The pod stays.")
	if left := l.Kubectl("get", "pbreq", "-n", s.ns, "-o", "name").Expect(t, 0).Stdout; left != "" {
		t.Errorf("%s was left", left)
	}

	// Only those who may evict may ask.
	for role, want := range map[string]string{"view": "no", "edit": "yes", "admin": "yes", "podberth-responder": "no"} {
		l.Kubectl("create", "rolebinding", role, "-n", s.ns, "--clusterrole", role, "--user", role).Expect(t, 0)
		can := func(args ...string) string {
			return strings.TrimSpace(l.Kubectl(append([]string{"auth", "can-i", "-n", s.ns, "--as", role}, args...)...).Run(t).Stdout)
		}
		lab.Until(t, role+" to be in force", func() bool { return can("list", "pbevict") == "yes" })
		if asks, evicts, forges := can("create", "pbreq"), can("create", "pods", "--subresource=eviction"), can("create", "pbevict"); asks != want || evicts != want || forges != "no" {
			t.Errorf("%s: may request %s, evict %s, create Evictions %s", role, asks, evicts, forges)
		}
	}
}

// The proxy gives the version 1.38 for a cluster whose controller manager knows nothing of evictions.
func TestVersionIsNoProofOfKubernetesController(t *testing.T) {
	t.Parallel()
	l := installed(t, lab.Options{NativeEviction: true})
	proxy := l.Proxy(t, l.Identity)
	proxy.Inject(lab.Touching("version"), lab.Always, lab.Reply(`{"gitVersion": "v1.38.0"}`))
	start := func() *lab.Running {
		return proxy.Podberth("controller", "--eviction-api=native", "--leader-elect=false").Start(t)
	}
	awaitLease := func(kubernetes bool) {
		lab.Until(t, "the Lease", func() bool {
			found, err := store.Discover(t.Context(), l.Config, "")
			return err == nil && found.API == store.Native && found.Kubernetes == kubernetes
		})
	}
	s := newScene(t, l)
	asksToSurge := lab.Annotated(api.RespondersAnnotation, api.SurgeResponder+"=5000")
	s.pod("first", asksToSurge)
	s.pod("second", asksToSurge)

	controller := start()
	awaitLine(t, controller, `"respondOnly":false`)
	awaitLease(false)
	expectOutput(t, s.evict("first").Expect(t, 0), "The pod is gone.")
	controller.Interrupt(t)
	controller.Wait(t)

	// Play Kubernetes' own controller, which marks the trial request as observed.
	controller = start()
	requests := l.Client.LifecycleV1alpha1().EvictionRequests(store.LeaseNamespace)
	lab.Eventually(t, "an answer to the trial request", func() error {
		list, err := requests.List(t.Context(), metav1.ListOptions{})
		if err != nil || len(list.Items) != 1 {
			return fmt.Errorf("the requests are %v (%w)", list, err)
		}
		list.Items[0].Status.ObservedGeneration = new(int64(1))
		_, err = requests.UpdateStatus(t.Context(), &list.Items[0], metav1.UpdateOptions{FieldManager: "kubernetes"})
		return err
	})
	awaitLine(t, controller, `"respondOnly":true`)
	awaitLease(true)
	expectOutput(t, s.evict("second").Expect(t, 1), "would evict the pod without its responder")
}
