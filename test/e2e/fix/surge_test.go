package fix

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/test/lab"
)

// abandonSurge returns a pod whose surge was killed while its replacement could not start.
func (s *scene) abandonSurge() *corev1.Pod {
	t := s.t
	t.Helper()
	node := s.node("a")
	s.Create(t, lab.Deployment(s.ns, "web", 1, s.here))
	pod := &s.ReadyPods(t, s.ns, "web", 1)[0]
	s.Update(t, node, func() { node.Spec.Unschedulable = true })
	s.node("wedged", lab.ManualNode)
	evict := s.Podberth("evict", "-n", s.ns, pod.Name, "--surge").Start(t)
	lab.Until(t, "the replacement", func() bool { return len(s.Pods(t, s.ns, "web")) == 2 })
	evict.Kill()
	return pod
}

func (s *scene) expireSurge(pod *corev1.Pod, at time.Time) {
	s.Update(s.t, pod, func() {
		kept, err := record.Decode(string(pod.UID), pod.Annotations)
		kept.ExpiresAt = at
		encoded, _ := json.Marshal(kept)
		if pod.Annotations[record.Key] = string(encoded); err != nil {
			s.t.Error(err)
		}
	})
}

func TestAbandonedSurge(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	pod := s.abandonSurge()
	expire := func(at time.Time) { s.expireSurge(pod, at) }

	expire(time.Now().Add(time.Hour))
	s.fix(0, "--only=surge-abandoned", "--yes").steps()

	// Someone takes the surge up again after the plan was made.
	expire(minutesAgo(10).Time)
	gets := 0
	s.proxy.Inject(request(http.MethodGet, "/pods/"+pod.Name), 2, before(func() {
		if gets++; gets == 2 {
			expire(time.Now().Add(time.Hour))
		}
	}))
	parse(t, s.proxy.Podberth("fix", "-n", s.ns, "--only=surge-abandoned", "--yes", "-o", "json").Run(t)).steps("roll-back-surge refused")
	s.expectNoWrites()

	expire(minutesAgo(10).Time)
	s.fix(0, "pod/"+pod.Name, "--yes").steps("roll-back-surge done").states("surge-abandoned fixed")
	lab.Until(t, "the replacement to go", func() bool { return len(s.Pods(t, s.ns, "web")) == 1 })
	if reread(s, pod); !s.stands(pod) || pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == "" || metav1.GetControllerOf(pod) == nil {
		t.Errorf("want the old pod back in its ReplicaSet: %+v", pod.ObjectMeta)
	}
	s.expectEvent(pod, "SurgeRolledBack")
}

func TestRollBackStopsWhenAnEvictionResumesTheSurge(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	pod := s.abandonSurge()
	// After a rollout the rollback must evict the old pod, and waits for a new one, which the wedged node never starts.
	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "web"}}
	s.Update(t, web, func() {
		web.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
		web.Spec.Template.Spec.Containers[0].Image = "example.com/web:2"
	})
	lab.Until(t, "the old ReplicaSet to be retired", func() bool { return len(s.Pods(t, s.ns, "web")) == 1 })
	s.expireSurge(pod, minutesAgo(10).Time)
	attempts := 0
	s.proxy.Inject(request(http.MethodGet, "/deployments/web"), 2, before(func() {
		if attempts++; attempts == 2 {
			s.expireSurge(pod, time.Now().Add(time.Hour))
		}
	}))
	parse(t, s.proxy.Podberth("fix", "-n", s.ns, "--only=surge-abandoned", "--yes", "--timeout=5s", "-o", "json").Run(t)).
		steps("roll-back-surge refused").refuses("roll-back-surge", "working on this pod again")
}
