package drain_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/test/lab"
)

// nodePatcher may read the workloads and patch nodes, and nothing of ours.
func (s *site) nodePatcher(mayRemovePods bool) lab.Identity {
	user := s.User(s.t, lab.UniqueName("patcher"), s.ns)
	s.Grant(s.t, user, "",
		lab.Allow(lab.Read, "", "nodes", "pods", "services", "persistentvolumeclaims"), lab.Allow([]string{"patch"}, "", "nodes"),
		lab.Allow(lab.Read, "apps", "*"), lab.Allow(lab.Read, "policy", "*"), lab.Allow(lab.Read, "discovery.k8s.io", "*"), lab.Allow(lab.Read, "networking.k8s.io", "*"))
	s.Grant(s.t, user, store.LeaseNamespace, lab.Allow([]string{"get"}, "coordination.k8s.io", "leases"))
	if mayRemovePods {
		s.Grant(s.t, user, s.ns, lab.Allow([]string{"create", "patch", "delete"}, "", "pods", "pods/eviction", "pods/status"))
	}
	return user
}

// forge rewrites a node's record, and sets other annotations, with someone's own rights.
func (s *site) forge(as lab.Identity, name string, edit func(*disruption.Record), others map[string]any) {
	s.t.Helper()
	must(s.t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node := s.getNode(name)
		record := s.recordOf(node)
		edit(&record)
		annotations := map[string]string{}
		annotate := func(key string, value any) {
			encoded, err := json.Marshal(value)
			must(s.t, err)
			annotations[key] = string(encoded)
		}
		annotate(disruption.RecordAnnotation, record)
		for key, value := range others {
			annotate(key, value)
		}
		patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {ResourceVersion: node.ResourceVersion, Annotations: annotations}})
		must(s.t, err)
		_, err = as.Client.CoreV1().Nodes().Patch(s.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}))
}

func (s *site) recordOf(node *corev1.Node) disruption.Record {
	record := disruption.Record{Version: 1, NodeUID: string(node.UID)}
	if stored := node.Annotations[disruption.RecordAnnotation]; stored != "" {
		must(s.t, json.Unmarshal([]byte(stored), &record))
	}
	return record
}

// awaitPass returns once the controller has seen every earlier change to a node, and has had the time to drain one.
func (s *site) awaitPass() {
	s.t.Helper()
	name := lab.UniqueName("pace")
	resource := s.apply(name, "{nodeNames: ["+s.addNode(name)+"]}")
	s.awaitPhases(resource, api.PhaseDrained)
	s.remove(resource)
}

var ruthless = api.Plan{
	Stage: api.StageDrain, MaxParallel: 9, CordonFirst: true,
	Drain: api.DrainOptions{Force: true, DisableEviction: true, IgnoreDaemonSets: true},
}

func TestAUserWhoMayNotCreateAMaintenanceUsesTheirOwnRights(t *testing.T) {
	t.Parallel()
	l := controlledLab(t)
	s := blockedSite(t, l)
	pod, viewer := s.podsOn(s.node)[0], s.nodePatcher(false)
	wantText(t, viewer.Podberth("drain", s.node, "--disable-eviction").Expect(t, 1).Stderr, "with your own permissions",
		"forbidden")
	if !s.lives(&pod) {
		t.Fatal("the controller deleted a pod for a user who may not")
	}
	viewer.Podberth("release", s.node).Expect(t, 0)
	s.wantRestored(s.node)

	s = newSite(t, l)
	s.deploy("web", 1)
	stopServing, operator := s.serve("web"), s.nodePatcher(true)
	command := operator.Podberth("drain", s.node, "--surge")
	running := command.Start(t)
	lab.Until(t, "a replacement with nowhere to go", func() bool { return len(s.pods()) == 2 })
	running.Interrupt(t)
	wantText(t, wantExit(t, running, 1).Stderr, "The drain is paused")
	if !s.status(s.node).Nodes[0].Activities[0].Interrupted {
		t.Error("status does not say that nothing drives the drain")
	}
	s.addNode("spare")
	command.Expect(t, 0)
	if left := s.podsOn(s.node); len(left) > 0 {
		t.Errorf("pod %s is left", left[0].Name)
	}
	stopServing()
	l.Kubectl("uncordon", s.node).Expect(t, 0)
	s.awaitRestored(s.node)
}

func TestAnnotationsAreNoOrders(t *testing.T) {
	t.Parallel()
	l := installedLab(t)
	startController(t, l, l.Identity, "--shutdown-guard=resume")
	s := newSite(t, l)
	genuine := s.apply("real", "{nodeNames: ["+s.node+"], stage: Planned}")
	s.awaitPhases(genuine, api.PhasePlanned)
	patcher, now := s.nodePatcher(false), time.Now().UTC()

	var pods []*corev1.Pod
	for name, hold := range map[string]disruption.Hold{
		"command":   {Name: "drain-x", Phase: api.PhaseDraining},
		"queued":    {Name: "drain-y", Phase: api.PhaseQueued},
		"drained":   {Name: "drain-z", Phase: api.PhaseDrained},
		"guard":     {Name: "shutdown-guard", Source: disruption.FromGuard, Phase: api.PhaseDraining},
		"copied":    {Name: genuine.Name, ResourceUID: string(genuine.UID), Phase: api.PhaseDraining},
		"renamed":   {Name: "other", ResourceUID: string(genuine.UID), Phase: api.PhaseDraining},
		"invented":  {Name: "other", ResourceUID: "no-such-uid", Phase: api.PhaseDraining},
		"no-hold":   {},
		"in-future": {Name: genuine.Name, ResourceUID: string(genuine.UID), Phase: api.PhaseDraining, Plan: api.Plan{Attempt: 7}},
	} {
		for _, writer := range []string{"kubelet", "patcher"} {
			node, as := s.addNode(name+"-"+writer), patcher
			pod := lab.Pod(s.ns, name+"-"+writer, lab.BoundTo(node))
			l.Create(t, pod)
			pods = append(pods, pod)
			// On a cordoned node, a record does not read as released.
			if writer == "kubelet" {
				as = l.Kubelet(t, node)
				l.Kubectl("cordon", node).Expect(t, 0)
			}
			plan := ruthless
			plan.Attempt = hold.Plan.Attempt
			hold.Plan, hold.Size, hold.Began, hold.Changed = plan, 1, now, now
			object := s.getNode(node)
			s.forge(as, node, func(record *disruption.Record) {
				if hold.Name != "" {
					record.Holds = []disruption.Hold{hold, hold}
				}
			}, map[string]any{
				disruption.ClaimAnnotation: disruption.Claim{Version: 1, Holder: "controller", Controller: true},
				disruption.ShutdownAnnotation: disruption.ShutdownRecord{
					Version: 1, NodeUID: string(object.UID), BootID: object.Status.NodeInfo.BootID, Since: now, Confirmed: true, Interrupted: now,
				},
			})
		}
	}
	own := s.barePod("own")
	for _, attempt := range []int32{0, 7} {
		s.forge(l.Kubelet(t, s.node), s.node, func(record *disruption.Record) {
			record.Holds[0].Plan, record.Holds[0].Phase = ruthless, api.PhaseDraining
			record.Holds[0].Plan.Attempt = attempt
		}, nil)
		lab.Until(t, "the resource's plan to be back", func() bool { return s.recordOf(s.getNode(s.node)).Holds[0].Phase == api.PhasePlanned })
	}

	s.awaitPass()
	for _, pod := range append(pods, own) {
		if !s.lives(pod) {
			t.Errorf("pod %s was removed on an annotation's word", pod.Name)
		}
	}
	for _, pod := range pods {
		node := s.getNode(pod.Spec.NodeName)
		if node.Spec.Unschedulable && strings.HasSuffix(node.Name, "patcher") || isSoftlyTainted(node) || len(node.Status.Conditions) > 1 {
			t.Errorf("node %s was marked on an annotation's word: %+v %+v", node.Name, node.Spec, node.Status.Conditions)
		}
	}
	s.remove(genuine)
}

func TestANodeCannotBendItsMaintenance(t *testing.T) {
	t.Parallel()
	l := controlledLab(t)
	s := newSite(t, l)
	bare := s.barePod("bare") // It refuses the drain, so that its node keeps the only place.
	second := s.addNode("b")
	l.Kubectl("label", "node", second, "kind="+s.ns).Expect(t, 0)
	l.Create(t, lab.Deployment(s.ns, "web", 1, lab.OnNodes("kind", s.ns)))
	web := l.ReadyPods(t, s.ns, "web", 1)[0]
	resource := s.apply("m", "{nodeNames: ["+s.node+", "+second+"], cordonFirst: true}")
	s.awaitPhases(resource, api.PhaseDraining, api.PhaseQueued)

	s.forge(l.Kubelet(t, s.node), s.node, func(record *disruption.Record) {
		record.Holds[0].Surveyed, record.Holds[0].Taken = true, []string{string(bare.UID)[:8]}
	}, nil)
	for _, attempt := range []int32{0, 1} {
		s.forge(l.Kubelet(t, second), second, func(record *disruption.Record) {
			record.Holds[0].Phase, record.Holds[0].Plan.Attempt = api.PhaseDraining, attempt
		}, nil)
		lab.Until(t, "the node to be queued again", func() bool { return s.recordOf(s.getNode(second)).Holds[0].Phase == api.PhaseQueued })
	}
	s.awaitPass()
	if !s.lives(bare) || !s.lives(&web) {
		t.Error("a node lifted a refusal, or jumped the queue")
	}
	s.remove(resource)
}

func TestACommandFollowsOnlyItsOwnFlags(t *testing.T) {
	t.Parallel()
	l := bareLab(t)
	s := blockedSite(t, l)
	web := s.podsOn(s.node)[0]
	second, third, bystander := s.addNode("b"), s.addNode("c"), s.addNode("bystander")
	onSecond, onBystander := lab.Pod(s.ns, "on-second", lab.BoundTo(second)), lab.Pod(s.ns, "on-bystander", lab.BoundTo(bystander))
	l.Create(t, onSecond, onBystander)
	running := l.Podberth("drain", s.node, second, third, "--name", s.ns, "--force", "--pod-selector=app!=on-second").Start(t)
	s.awaitOutput(running, "blocked: PDB")

	genuine := s.recordOf(s.getNode(third)).Holds[0]
	l.Kubectl("cordon", bystander).Expect(t, 0)
	s.forge(l.Kubelet(t, bystander), bystander, func(record *disruption.Record) {
		genuine.Phase = api.PhaseDraining
		record.Holds = []disruption.Hold{genuine}
	}, nil)
	s.forge(l.Kubelet(t, second), second, func(record *disruption.Record) {
		record.Holds[0].Plan, record.Holds[0].Changed = ruthless, time.Now().Add(time.Hour)
	}, nil)
	s.forge(l.Kubelet(t, s.node), s.node, func(record *disruption.Record) {
		other := disruption.Hold{Name: "other", Phase: api.PhaseDraining, Plan: ruthless, Changed: time.Now().Add(time.Hour)}
		record.Holds = append(record.Holds, other)
	}, nil)

	s.awaitOutput(running, "someone else changed the options")
	if !s.lives(&web) || !s.lives(onSecond) || !s.lives(onBystander) || s.says(third, "Drained") {
		t.Error("the command followed a plan that a node had written")
	}
	s.scale("web", 2)
	wantText(t, wantExit(t, running, 1).Stdout, "node/"+third+" drained")
	if slices.ContainsFunc([]*corev1.Pod{onSecond, onBystander}, func(pod *corev1.Pod) bool { return !s.lives(pod) }) {
		t.Error("the command removed a pod that its flags leave alone")
	}
}
