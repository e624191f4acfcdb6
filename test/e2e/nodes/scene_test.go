package nodes

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/test/lab"
	"github.com/podberth/podberth/test/nodelab"
)

// smallRange is a /28, which has addresses for smallRangePods.
var smallRange = nodelab.NodeOptions{PodCIDRBits: 28}

const smallRangePods = 13

// scene is a node and a namespace that one test has to itself, so that such tests can run in parallel.
type scene struct {
	*nodelab.Cluster
	t    *testing.T
	ns   string
	node *nodelab.Node
}

func newScene(t *testing.T, options nodelab.NodeOptions) *scene {
	t.Helper()
	t.Parallel()
	c := nodelab.Shared(t)
	return &scene{Cluster: c, t: t, node: c.AddNode(t, options), ns: c.Namespace(t)}
}

// deploy creates pods for the scene's node, unless an option says otherwise.
func (s *scene) deploy(app string, replicas int32, options ...lab.PodOption) {
	s.t.Helper()
	s.Create(s.t, lab.Deployment(s.ns, app, replicas, append([]lab.PodOption{nodelab.Pause, nodelab.On(s.node)}, options...)...))
}

// run is deploy, and returns the pods once they are Ready.
func (s *scene) run(app string, replicas int32, options ...lab.PodOption) []corev1.Pod {
	s.t.Helper()
	s.deploy(app, replicas, options...)
	return s.ReadyPods(s.t, s.ns, app, int(replicas))
}

func hostNetwork(template *corev1.PodTemplateSpec) {
	template.Spec.HostNetwork, template.Spec.Containers[0].Ports = true, nil
}

// awaitRefused waits until exactly count pods of an app have no address because the plugin found none.
func (s *scene) awaitRefused(app string, count int) {
	s.t.Helper()
	lab.Eventually(s.t, "the plugin to refuse pods of "+app, func() error {
		events, err := s.Client.CoreV1().Events(s.ns).List(s.t.Context(), metav1.ListOptions{FieldSelector: "reason=FailedCreatePodSandBox"})
		if err != nil {
			return err
		}
		refused := slices.DeleteFunc(s.Pods(s.t, s.ns, app), func(pod corev1.Pod) bool {
			return pod.Status.PodIP != "" || !slices.ContainsFunc(events.Items, func(event corev1.Event) bool {
				return event.InvolvedObject.UID == pod.UID && strings.Contains(event.Message, "no IP addresses available")
			})
		})
		if len(refused) != count {
			return fmt.Errorf("it has refused %d, want %d", len(refused), count)
		}
		return nil
	})
}

// wantUnharmed fails unless each pod still runs its first container, and is Ready with the same address.
func (s *scene) wantUnharmed(pods []corev1.Pod) {
	s.t.Helper()
	for _, before := range pods {
		lab.Eventually(s.t, before.Name+" to be Ready", func() error {
			now, err := s.Client.CoreV1().Pods(s.ns).Get(s.t.Context(), before.Name, metav1.GetOptions{})
			if err != nil || now.Status.Phase != corev1.PodRunning || now.Status.PodIP != before.Status.PodIP ||
				now.Status.ContainerStatuses[0].ContainerID != before.Status.ContainerStatuses[0].ContainerID {
				s.t.Fatalf("%s was harmed: %v %+v", before.Name, err, now.Status)
			}
			if !lab.IsReady(now) {
				return fmt.Errorf("%+v", now.Status)
			}
			return nil
		})
	}
}

// diagnosis is the result of podberth diagnose for the scene's node.
type diagnosis struct {
	diagnose.Diagnosis
	run lab.Result
}

func (s *scene) diagnose() diagnosis {
	s.t.Helper()
	d := diagnosis{run: s.Podberth("diagnose", "node/"+s.node.Name, "-o", "json").Run(s.t)}
	s.decode(d.run, &d.Diagnosis)
	return d
}

func (s *scene) decode(result lab.Result, into any) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(result.Stdout), into); err != nil {
		s.t.Fatalf("%v: %s", err, result)
	}
}

// watchDiagnosis diagnoses until done is true. No diagnosis on the way may name a cause other than code.
func (s *scene) watchDiagnosis(code finding.Code, done func(diagnosis) bool) diagnosis {
	s.t.Helper()
	var d diagnosis
	// podberth gives a new node this long before it calls a missing network a fault.
	err := wait.PollUntilContextTimeout(s.t.Context(), 3*time.Second, cni.NodeStartUp+lab.Patience, true, func(context.Context) (bool, error) {
		d = s.diagnose()
		if slices.ContainsFunc(d.Findings, func(f finding.Finding) bool { return f.Code != code }) {
			return false, fmt.Errorf("it names a cause other than %s", code)
		}
		return done(d), nil
	})
	if err != nil {
		s.t.Fatalf("diagnose: %v: %s", err, d.run)
	}
	return d
}

// awaitCause waits until diagnose blames the node for one cause, and returns it.
func (s *scene) awaitCause(code finding.Code) finding.Finding {
	s.t.Helper()
	d := s.watchDiagnosis(code, func(d diagnosis) bool { return len(d.Findings) > 0 })
	if d.run.ExitCode != 1 || len(d.Findings) != 1 || d.Findings[0].Subject.Name() != s.node.Name {
		s.t.Fatalf("want exit code 1 and only %s on %s, got %s", code, s.node.Name, d.run)
	}
	return d.Findings[0]
}

// awaitCured waits until diagnose no longer finds a cause, and exits 0.
func (s *scene) awaitCured(code finding.Code) {
	s.t.Helper()
	s.watchDiagnosis(code, func(d diagnosis) bool { return d.run.ExitCode == 0 })
}

func (s *scene) wantHealthy() {
	s.t.Helper()
	if d := s.diagnose(); d.run.ExitCode != 0 {
		s.t.Fatalf("want no cause, got %s", d.run)
	}
}

// step prepares a run of the one printed command that contains part.
func (s *scene) step(f finding.Finding, part string) lab.Command {
	s.t.Helper()
	steps := slices.DeleteFunc(slices.Clone(f.Steps), func(step finding.Step) bool { return !strings.Contains(step.Command, part) })
	if len(steps) != 1 {
		s.t.Fatalf("want one step with %q, got %+v", part, f.Steps)
	}
	return s.node.Paste(s.t, steps[0].Command)
}
