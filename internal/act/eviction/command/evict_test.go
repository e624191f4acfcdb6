package command_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	evictresult "github.com/podberth/podberth/internal/act/eviction/result"
	"github.com/podberth/podberth/test/lab"
)

// scene is a namespace with one node of its own.
type scene struct {
	*lab.Lab
	t    *testing.T
	ns   string
	node *corev1.Node
}

func newScene(t *testing.T, l *lab.Lab) *scene {
	s := &scene{Lab: l, t: t, ns: l.Namespace(t)}
	s.node = s.addNode()
	return s
}

func (s *scene) addNode() *corev1.Node {
	node := lab.Node(lab.UniqueName("node"), lab.NodeLabel("scene", s.ns))
	s.Create(s.t, node)
	return node
}

func (s *scene) pod(name string, options ...lab.PodOption) {
	s.Create(s.t, lab.Pod(s.ns, name, append(options, lab.BoundTo(s.node.Name))...))
	s.ReadyPods(s.t, s.ns, name, 1)
}

// cornered starts the Deployment web and cordons its node.
func (s *scene) cornered() corev1.Pod {
	s.Create(s.t, lab.Deployment(s.ns, "web", 1, lab.OnNodes("scene", s.ns)), lab.Service(s.ns, "web"))
	pod := s.ReadyPods(s.t, s.ns, "web", 1)[0]
	s.Update(s.t, s.node, func() { s.node.Spec.Unschedulable = true })
	return pod
}

func (s *scene) evict(args ...string) lab.Command {
	return s.Podberth(append([]string{"evict", "-n", s.ns}, args...)...)
}

func (s *scene) awaitOnly(pod corev1.Pod) {
	s.t.Helper()
	lab.Eventually(s.t, "the pod to be as before", func() error {
		pods := s.Pods(s.t, s.ns, pod.Labels["app"])
		if len(pods) != 1 || pods[0].UID != pod.UID || fmt.Sprint(pods[0].Labels, pods[0].Annotations) != fmt.Sprint(pod.Labels, pod.Annotations) {
			return fmt.Errorf("the pods are %v", pods)
		}
		return nil
	})
}

func expectOutput(t *testing.T, result lab.Result, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(result.Stdout+result.Stderr, part) {
			t.Errorf("%q is missing from %s", part, result)
		}
	}
}

func expectEnd(t *testing.T, running *lab.Running, exitCode int, parts ...string) {
	t.Helper()
	result := running.Wait(t)
	if expectOutput(t, result, parts...); result.ExitCode != exitCode {
		t.Errorf("want exit code %d: %s", exitCode, result)
	}
}

func awaitLine(t *testing.T, running *lab.Running, part string) {
	t.Helper()
	lab.Until(t, part, func() bool { return running.Exited() || strings.Contains(running.Stdout()+running.Stderr(), part) })
	if running.Exited() {
		t.Fatalf("it ended before %q: %s", part, running.Wait(t))
	}
}

// commandFlows are what podberth evict must do alike with and without a controller.
var commandFlows = map[string]func(*testing.T, *scene){
	"goes": func(t *testing.T, s *scene) {
		s.pod("web")
		var result evictresult.Eviction
		output := s.evict("pod/web", "-o", "json").Expect(t, 0)
		if err := json.Unmarshal([]byte(output.Stdout), &result); err != nil ||
			result.Outcome != evictresult.Evicted || result.Kind != "EvictionResult" || output.Stderr != "" {
			t.Errorf("%v: %s", err, output)
		}
		expectOutput(t, s.evict("web").Expect(t, 2), "was not found in namespace")
	},
	"times out": func(t *testing.T, s *scene) {
		s.pod("db")
		s.Create(t, lab.MinAvailable(s.ns, "db", 1))
		expectOutput(t, s.evict("db", "--timeout=10s").Expect(t, 1), "Timed out", "withdrawn", "The pod stays.")
	},
	"times out on a finalizer": func(t *testing.T, s *scene) {
		s.pod("db")
		pod := &s.Pods(t, s.ns, "db")[0]
		s.Update(t, pod, func() { pod.Finalizers = []string{"example.com/keep"} })
		for _, flag := range []string{"--timeout=10s", "--withdraw"} {
			expectOutput(t, s.evict("db", flag).Expect(t, 1), "/db still terminating  ",
				"The eviction was accepted, and the pod is still terminating. It has the finalizer example.com/keep.")
		}
	},
	"is refused": func(t *testing.T, s *scene) {
		s.Create(t, lab.DaemonSet(s.ns, "agent", lab.OnNodes("scene", s.ns)))
		name := s.ReadyPods(t, s.ns, "agent", 1)[0].Name
		for _, surge := range []string{"--surge=false", "--surge"} {
			expectOutput(t, s.evict(name, surge).Expect(t, 1), "DaemonSet agent, which would recreate it")
		}
	},
	"cannot surge": func(t *testing.T, s *scene) {
		s.pod("db")
		before := s.Pods(t, s.ns, "db")[0]
		expectOutput(t, s.evict("db", "--surge").Expect(t, 1), "no controller to replace it", "left alone")
		s.awaitOnly(before)
	},
	"shows why a responder declined": func(t *testing.T, s *scene) {
		s.pod("db", lab.Annotated(api.RespondersAnnotation, api.SurgeResponder+"=5000"))
		expectOutput(t, s.evict("db").Expect(t, 0), "Declined: the pod cannot surge because it has no controller")
	},
	"is interrupted, killed, withdrawn and run again": func(t *testing.T, s *scene) {
		pod := s.cornered()
		s.Create(t, lab.MinAvailable(s.ns, "web", 1))
		surge := func() *lab.Running {
			running := s.evict(pod.Name, "--surge").Start(t)
			awaitLine(t, running, "cannot be scheduled")
			return running
		}
		running := surge()
		running.Interrupt(t)
		expectEnd(t, running, 1, "podberth.dev/surge", "Interrupted", "The pod stays.")
		s.awaitOnly(pod)

		surge().Kill()
		expectOutput(t, s.evict(pod.Name, "--withdraw").Expect(t, 0), "rolled back")
		s.awaitOnly(pod)

		surge().Kill()
		running = surge()
		s.addNode()
		expectEnd(t, running, 0, "Replaced by pod", "The pod is gone.")
	},
	"asks for a cordon where the replacement keeps coming back": func(t *testing.T, s *scene) {
		s.Create(t, lab.Deployment(s.ns, "web", 1, lab.OnNodes("scene", s.ns)))
		pod := s.ReadyPods(t, s.ns, "web", 1)[0]
		expectOutput(t, s.editor().Podberth("evict", pod.Name, "--surge").Expect(t, 1),
			"kubectl cordon "+s.node.Name+" --", "--context=lab'.", "The pod stays.")
		s.awaitOnly(pod)
	},
	"reads only what the pod needs": func(t *testing.T, s *scene) {
		pod := s.cornered()
		s.addNode()
		proxy := s.Proxy(t, s.Identity)
		proxy.Podberth("evict", "-n", s.ns, pod.Name, "--surge").Expect(t, 0)
		for _, request := range proxy.Requests(func(r lab.Request) bool { return r.Method == http.MethodGet && !lab.Touching("leases")(r) }) {
			unselected := strings.HasSuffix(request.Path, "/pods") && !request.Query.Has("labelSelector") && !request.Query.Has("fieldSelector")
			isOneNode := strings.HasPrefix(request.Path, "/api/v1/nodes/")
			if unselected || !isOneNode && !strings.Contains(request.Path, "/namespaces/"+s.ns+"/") {
				t.Errorf("it read %s?%s", request.Path, request.Query.Encode())
			}
		}
	},
	"needs rights in one namespace only": func(t *testing.T, s *scene) {
		pod := s.cornered()
		s.addNode()
		s.editor().Podberth("evict", pod.Name, "--surge").Expect(t, 0)
	},
}

// editor returns a user with the built-in role edit in the scene's namespace.
func (s *scene) editor() lab.Identity { return s.userWith("edit") }

func (s *scene) userWith(role string) lab.Identity {
	user := s.User(s.t, lab.UniqueName(role), s.ns)
	s.Kubectl("create", "rolebinding", user.Name, "-n", s.ns, "--clusterrole="+role, "--user="+user.Name).Expect(s.t, 0)
	lab.Eventually(s.t, "the role "+role, func() error {
		_, err := user.Client.CoreV1().Pods(s.ns).List(s.t.Context(), metav1.ListOptions{})
		return err
	})
	return user
}

func runFlows(t *testing.T, l *lab.Lab, flows ...map[string]func(*testing.T, *scene)) {
	t.Run("flows", func(t *testing.T) {
		for _, group := range flows {
			for name, flow := range group {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					flow(t, newScene(t, l))
				})
			}
		}
	})
}

func TestEvictWithNothingInstalled(t *testing.T) {
	runFlows(t, lab.Start(t, lab.Options{}), commandFlows, map[string]func(*testing.T, *scene){
		"cannot return early": func(t *testing.T, s *scene) {
			s.pod("web")
			expectOutput(t, s.evict("web", "--wait=false").Expect(t, 2), "needs a controller", "--context=lab'")
			s.ReadyPods(t, s.ns, "web", 1)
		},
		"ends the server's refusal with a full stop": func(t *testing.T, s *scene) {
			s.pod("web")
			expectOutput(t, s.userWith("view").Podberth("evict", "web").Expect(t, 1),
				"/web not evicted  ", ". The request is withdrawn. The pod stays.")
		},
		"holds what it cannot serve": func(t *testing.T, s *scene) {
			s.pod("db", lab.Annotated(api.RespondersAnnotation, "example.com/migrate=10000"))
			expectOutput(t, s.evict("db").Expect(t, 1), "example.com/migrate", "The pod stays.")
			s.pod("vm", lab.Annotated(api.JobAnnotation, "move"))
			expectOutput(t, s.evict("vm").Expect(t, 1), "--run-jobs", "The pod stays.")
		},
		"the controller asks for its CRDs": func(t *testing.T, s *scene) {
			expectOutput(t, s.Podberth("controller").Expect(t, 2), "podberth install", "--monitor-only")
			expectOutput(t, s.Podberth("controller", "--eviction-api=native").Expect(t, 2), "does not serve")
		},
	})
}

func TestUsageErrors(t *testing.T) {
	for args, want := range map[string]string{
		"evict":                              "name one pod",
		"evict a b":                          "name one pod",
		"evict node/a":                       "is not a pod",
		"evict Web":                          "is not a pod",
		"evict pod/shop/a -n other":          "is not in the namespace other",
		"evict a --requester me":             "domain-prefixed",
		"evict a --requester k8s.io/me":      "reserved",
		"evict a --timeout=-1s":              "positive duration",
		"evict a --withdraw --surge":         "cannot be combined",
		"evict a --dry-run=maybe":            "use none, client or server",
		"evict a":                            "no cluster is configured",
		"controller --eviction-api=auto":     "use crd or native",
		"controller --heartbeat-deadline=1h": "from 1s to 20m",
		"controller --log-format=xml":        "use json or text",
		"install -o json":                    "use yaml",
		"controller --eviction-api=native --heartbeat-deadline=1m": "fixes the heartbeat deadline",
	} {
		expectOutput(t, lab.Podberth(strings.Fields(args)...).Expect(t, 2), want)
	}
}
