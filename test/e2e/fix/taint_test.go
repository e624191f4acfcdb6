package fix

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/test/lab"
)

// unattended is a scene whose controller repairs nodes.
type unattended struct {
	*scene
	controller *lab.Running
	starved    map[string]bool
	// added counts the nodes of the stand-in autoscaler.
	added int
}

func newUnattended(t *testing.T) *unattended {
	t.Parallel()
	return &unattended{scene: newScene(t), starved: map[string]bool{}}
}

func (s *unattended) start(flags ...string) {
	s.controller = s.proxy.Podberth(append([]string{
		"controller", "--monitor-only", "--leader-elect=false", "--leader-election-namespace=" + s.ns,
		"--repair=node-addresses", "--monitor-interval=200ms", "--repair-after=200ms", "--finding-events=false",
	}, flags...)...).Start(s.t)
}

// leaky adds a node on which no pod gets an address, test pods included.
func (s *unattended) leaky(name string, options ...lab.NodeOption) *corev1.Node {
	return s.node(name, append(options, lab.ManualNode, func(node *corev1.Node) {
		start := netip.MustParsePrefix(node.Spec.PodCIDR).Addr()
		node.Spec.PodCIDR, node.Spec.PodCIDRs = netip.PrefixFrom(start, 28).String(), nil
	})...)
}

// until plays the leaky nodes' kubelets, and an autoscaler that adds another leaky node whenever a pod has no place.
func (s *unattended) until(what string, holds func() bool) {
	s.t.Helper()
	lab.Eventually(s.t, what, func() error {
		pods, err := s.Client.CoreV1().Pods(s.ns).List(s.t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			isWaiting := pod.Spec.NodeName == "" && len(pod.Status.Conditions) > 0 && pod.Labels["app"] == "web"
			if isWaiting && !s.starved["scaled "+pod.Name] {
				s.added, s.starved["scaled "+pod.Name] = s.added+1, true
				s.leaky(fmt.Sprint("leaky-new-", s.added), lab.Offers(corev1.ResourceCPU, "4"))
			} else if strings.Contains(pod.Spec.NodeName, "leaky") && !s.starved[pod.Name] {
				s.starved[pod.Name] = true
				s.starve(&pod, rangeFull)
			}
		}
		if !holds() {
			return fmt.Errorf("the controller said:\n%s", s.controller.Stderr())
		}
		return nil
	})
}

func (s *unattended) untilSaid(words string) {
	s.t.Helper()
	said := len(s.controller.Stderr())
	s.until(words, func() bool { return strings.Contains(s.controller.Stderr()[max(0, said-2000):], words) })
}

func (s *unattended) isTainted(node *corev1.Node) bool {
	return hasTaint(reread(s.scene, lab.Node(node.Name)), disruption.NoAddresses)
}

func (s *unattended) scale(app string, replicas int32) {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: app}}
	s.Update(s.t, deployment, func() { deployment.Spec.Replicas = &replicas })
}

func TestATaintNeverFeedsAnAutoscaler(t *testing.T) {
	s := newUnattended(t)
	first := s.leaky("leaky-1", lab.Offers(corev1.ResourceCPU, "4"))
	s.Create(t, lab.Deployment(s.ns, "web", 1, s.here, lab.Requests(corev1.ResourceCPU, "3")))
	s.podsOn(first, "web", 1)
	for i := range 6 {
		s.node(fmt.Sprint("small-", i), lab.Offers(corev1.ResourceCPU, "1"))
	}
	s.start()
	s.untilSaid("no room on any other node")
	s.expectNoWrites()

	s.node("roomy", lab.Offers(corev1.ResourceCPU, "4"))
	s.until("the taint", func() bool { return s.isTainted(first) })
	s.ReadyPods(t, s.ns, "web", 1)

	// Demand grows, and the autoscaler's node fails too. Once there is room, a second taint would pass every other
	// check, and the next growth would bring a third node.
	since := time.Now()
	lab.Until(t, "the next second", func() bool { return time.Now().Unix() > since.Unix() })
	s.scale("web", 2)
	s.until("the autoscaler", func() bool { return s.added == 1 })
	s.podsOn(lab.Node(s.ns+"-leaky-new-1"), "web", 1)
	s.node("roomy-2", lab.Offers(corev1.ResourceCPU, "4"))
	s.untilSaid("more nodes would probably not help")
	if s.added != 1 || s.isTainted(lab.Node(s.ns+"-leaky-new-1")) {
		t.Errorf("the autoscaler added %d nodes, or its node was tainted", s.added)
	}
}

func TestReleaseLiftsTheTaintUntilANewFailure(t *testing.T) {
	s := newUnattended(t)
	node := s.leaky("leaky")
	s.Create(t, lab.Deployment(s.ns, "web", 2, s.here), lab.Pod(s.ns, "bare", s.here))
	s.podsOn(node, "web", 2)
	bare := s.podsOn(node, "bare", 1)[0]
	s.node("roomy")
	s.start()
	s.until("the taint", func() bool { return s.isTainted(node) })
	if s.ReadyPods(t, s.ns, "web", 2); !s.stands(&bare) {
		t.Error("a pod that nothing recreates was evicted")
	}
	s.expectEvent(node, "NodeTainted")
	s.controller.Kill()

	expectText(t, s.Podberth("status").Expect(t, 0), node.Name+" NoAddresses podberth",
		"pool-exhausted on Node/"+node.Name)
	expectText(t, s.Podberth("release", node.Name).Expect(t, 0), "the taint podberth.dev/no-addresses is removed")
	if s.isTainted(node) {
		t.Fatal("release left the taint")
	}

	// The bare pod is still stuck, and is no new failure.
	s.start()
	passes := func() int { return len(s.proxy.Requests(lab.Touching("kube-node-lease"))) }
	before, released := passes(), time.Now()
	s.until("further passes", func() bool { return passes() > before+10 && time.Now().Unix() > released.Unix() })
	if s.isTainted(node) {
		t.Fatal("the node was tainted again for an old failure")
	}
	s.Create(t, lab.Pod(s.ns, "later", lab.BoundTo(node.Name)))
	s.until("the second taint", func() bool { return s.isTainted(node) })
}

func TestPlacementRulesKeepATaintAway(t *testing.T) {
	const zone = corev1.LabelTopologyZone
	selecting := func(app string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
	}
	t.Parallel()
	for name, rule := range map[string]lab.PodOption{
		"topology spread": func(template *corev1.PodTemplateSpec) {
			template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: zone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selecting("web"),
			}}
		},
		"pod affinity": func(template *corev1.PodTemplateSpec) {
			template.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
					{TopologyKey: zone, LabelSelector: selecting("cache")},
				},
			}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newUnattended(t)
			sound := s.node("sound", lab.NodeLabel(zone, "a"), lab.Offers(corev1.ResourceCPU, "1"))
			node := s.leaky("leaky", lab.NodeLabel(zone, "a"))
			s.Create(t, lab.Pod(s.ns, "cache", lab.BoundTo(sound.Name)))
			s.ReadyPods(t, s.ns, "cache", 1)
			s.Create(t, lab.Deployment(s.ns, "web", 1, s.here, rule, lab.Requests(corev1.ResourceCPU, "2")))
			s.podsOn(node, "web", 1)
			s.node("elsewhere", lab.NodeLabel(zone, "b"))
			s.start()
			s.untilSaid("no room on any other node")
			s.expectNoWrites()
			s.node("beside", lab.NodeLabel(zone, "a"))
			s.until("the taint", func() bool { return s.isTainted(node) })
			s.ReadyPods(t, s.ns, "web", 1)
		})
	}
}

func TestAnotherPodsAntiAffinityKeepsATaintAway(t *testing.T) {
	s := newUnattended(t)
	node, web := s.leaky("leaky"), lab.Deployment(s.ns, "web", 1, s.here)
	s.Create(t, web)
	s.podsOn(node, "web", 1)
	other := s.node("other", lab.NodeLabel("slot", "x"))
	s.Create(t, lab.Pod(s.ns, "solo", lab.BoundTo(other.Name), func(template *corev1.PodTemplateSpec) {
		template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
				{TopologyKey: "slot", LabelSelector: web.Spec.Selector},
			},
		}}
	}))
	s.ReadyPods(t, s.ns, "solo", 1)
	s.start()
	s.untilSaid("no other node that it may run on")
	s.expectNoWrites()
}
