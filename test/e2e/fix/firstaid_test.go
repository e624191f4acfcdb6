package fix

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/fakecloud"
	"github.com/podberth/podberth/test/lab"
)

const (
	rangeFull = `plugin type="bridge" failed (add): failed to allocate for range 0: no IP addresses available in range set: 10.9.0.1-10.9.0.2`
	awsFailed = `plugin type="aws-cni" name="aws-cni" failed (add): add cmd: failed to assign an IP address to container`
)

// fullNode adds a node whose range holds one address, which a pod has.
func (s *scene) fullNode() *corev1.Node {
	s.t.Helper()
	return s.fullNodeNamed("full", "holder")
}

func (s *scene) fullNodeNamed(name, holder string) *corev1.Node {
	s.t.Helper()
	node := s.node(name, func(node *corev1.Node) {
		node.Spec.PodCIDR, node.Spec.PodCIDRs = netip.PrefixFrom(netip.MustParsePrefix(node.Spec.PodCIDR).Addr(), 30).String(), nil
	})
	s.Create(s.t, lab.Pod(s.ns, holder, lab.BoundTo(node.Name)))
	s.ReadyPods(s.t, s.ns, holder, 1)
	return node
}

func TestFirstAidWaitsForRoom(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	full := s.fullNode()
	stuck := s.strand(full, "web", 2, rangeFull, lab.Requests(corev1.ResourceCPU, "2"))
	target := "node/" + full.Name

	s.fix(1, target, "--yes").steps().refuses("cordon-node", "no other node").refuses("recreate-pod",
		"could be scheduled there again")
	s.node("small", lab.Offers(corev1.ResourceCPU, "3"))
	s.agents(agentName, 2)
	s.fix(1, target, "--yes").steps().refuses("cordon-node", "no room on any other node")
	s.expectNoWrites()

	s.node("roomy")
	s.ReadyPods(t, s.ns, agentName, 3)
	expectText(t, s.proxy.Podberth("fix", target, "--yes").Expect(t, 1),
		"done: cordon-node", "done: recreate-pod, 2 of 2", "relieved: pool-exhausted", "podberth release "+full.Name)
	if s.ReadyPods(t, s.ns, "web", 2); !reread(s, full).Spec.Unschedulable || s.stands(&stuck[0]) || len(s.Pods(t, s.ns, "holder")) != 1 {
		t.Error("want the node cordoned, and only the stuck pods gone")
	}
	if deletions := s.proxy.Requests(request(http.MethodDelete, "")); len(deletions) > 0 {
		t.Errorf("pods must go through eviction: %+v", deletions)
	}
	s.expectEvent(full, "MaintenanceStarted")
	// W14: the cordon hides the symptom, and must not hide the cause.
	expectText(t, s.Podberth("diagnose", target).Expect(t, 1), "pool-exhausted", "podberth release "+full.Name)

	expectText(t, s.Podberth("verify", "-n", s.ns, "--node", full.Name).Run(t), "podberth release "+full.Name)
	s.Podberth("release", full.Name).Expect(t, 0)
	if reread(s, lab.Node(full.Name)).Spec.Unschedulable {
		t.Error("release left the cordon")
	}
}

func TestInterruptLiftsAnUnfinishedFirstAid(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	full := s.fullNode()
	stuck := s.strand(full, "web", 1, rangeFull)
	s.node("roomy")
	s.agents(agentName, 2)
	evicting := s.proxy.Inject(lab.Touching("eviction"), 1, lab.Stall)
	running := s.proxy.Podberth("fix", "node/"+full.Name, "--yes", "-o", "json").Start(t)
	lab.Until(t, "the eviction", func() bool { return evicting.Hits() == 1 })
	if !reread(s, lab.Node(full.Name)).Spec.Unschedulable {
		t.Fatal("the cordon must come first")
	}
	running.Interrupt(t)
	r := parse(t, running.Wait(t)).steps("cordon-node undone", "recreate-pod failed")
	if r.ExitCode != 1 || reread(s, lab.Node(full.Name)).Spec.Unschedulable || !s.stands(&stuck[0]) || strings.Contains(r.Stdout, "podberth release "+full.Name) {
		t.Errorf("want exit code 1 and the node as it was, got %s", r.Result)
	}
}

func TestCordonWhoseReplyWasLostIsNotForgotten(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	full := s.fullNode()
	s.strand(full, "web", 1, rangeFull)
	s.node("roomy")
	s.agents(agentName, 2)
	s.proxy.Inject(request(http.MethodPatch, "/nodes/"+full.Name), 1, lab.Cut)
	release := "podberth release " + full.Name
	expectText(t, s.fix(1, "node/"+full.Name, "--yes").steps("cordon-node failed", "recreate-pod not-run").Result, release)
	expectText(t, s.fix(1, "node/"+full.Name, "--yes").steps("recreate-pod done").states("pool-exhausted relieved").Result, release)
}

func TestPodsThatAreNotRecreated(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	full := s.fullNode()
	var kept []corev1.Pod
	keep := func(app string) *corev1.Pod {
		kept = append(kept, s.podsOn(full, app, 1)...)
		s.starve(&kept[len(kept)-1], rangeFull)
		return &kept[len(kept)-1]
	}
	s.Create(t, lab.Pod(s.ns, "bare", s.here, lab.ManualPod))
	keep("bare")
	job := lab.Template("batch", s.here, lab.ManualPod)
	job.Spec.RestartPolicy = corev1.RestartPolicyNever
	s.Create(t, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "batch"}, Spec: batchv1.JobSpec{Template: job}})
	keep("batch")
	db := lab.StatefulSet(s.ns, "db", 1, s.here, lab.ManualPod)
	db.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	s.Create(t, db)
	keep("db")
	s.Update(t, db, func() { db.Spec.Template.Spec.Containers[0].Image = "example.com/db:2" })
	lab.Until(t, "the new revision", func() bool { return reread(s, db).Status.ObservedGeneration == db.Generation })
	for app, option := range map[string]lab.PodOption{
		"pinned":    lab.BoundTo(full.Name),
		"protected": lab.Annotated("karpenter.sh/do-not-disrupt", "true"),
		"migrating": lab.Annotated("podberth.dev/eviction-responders", "example.com/migrate=10000"),
		"tolerant": func(template *corev1.PodTemplateSpec) {
			template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		},
	} {
		kept = append(kept, s.strand(full, app, 1, rangeFull, option)...)
	}
	// After a reboot a pod is Running with no sandbox, and its budget still protects it.
	rebooted := &s.strand(full, "rebooted", 1, rangeFull)[0]
	s.UpdateStatus(t, rebooted, func() { rebooted.Status.Phase = corev1.PodRunning })
	budget := lab.MinAvailable(s.ns, "rebooted", 1)
	s.Create(t, budget)
	lab.Until(t, "the budget's status", func() bool { return reread(s, budget).Status.ObservedGeneration > 0 })
	scratch := &s.strand(full, "scratch", 1, rangeFull, func(template *corev1.PodTemplateSpec) {
		template.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	})[0]
	s.UpdateStatus(t, scratch, func() { scratch.Status.Phase = corev1.PodRunning })
	kept = append(kept, s.strand(full, "barren", 1, rangeFull)...)
	barren := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "barren"}}
	s.Update(t, barren, func() { barren.Spec.Replicas, barren.Spec.Template.Spec.PriorityClassName = new(int32(2)), "absent" })
	lab.Until(t, "the failure to create a pod", func() bool { return len(reread(s, barren).Status.Conditions) > 0 })
	movable := &s.strand(full, "web", 1, rangeFull)[0]
	s.node("roomy")
	s.agents(agentName, 2)

	r := s.fix(1, "node/"+full.Name, "--yes").steps("cordon-node done", "recreate-pod done").states("pool-exhausted not-fixed")
	for _, why := range []string{
		"no controller", "its Job", "a different revision", "sets nodeName", "not to evict it", "responders",
		"tolerates the cordon", "PDB", "emptyDir", "cannot create pods",
	} {
		r.refuses("recreate-pod", why)
	}
	expectText(t, s.fix(1, "node/"+full.Name, "--yes").steps().refuses("recreate-pod", "PDB").Result,
		"podberth release "+full.Name)
	for _, pod := range append(kept, *rebooted, *scratch) {
		if !s.stands(&pod) {
			t.Errorf("%s was evicted", pod.Name)
		}
	}
	if s.stands(movable) {
		t.Error("the one pod that could move was left")
	}
}

func TestOnePodMovesBeforeTheRest(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	full := s.fullNode()
	stuck := s.strand(full, "web", 3, rangeFull)
	other := &s.strand(full, "other", 1, rangeFull)[0]
	s.node("wedged", lab.ManualNode)
	s.fix(1, "pod/"+other.Name, "--dry-run").steps("cordon-node planned", "recreate-pod planned").expectTargets(1, 1)
	s.fix(1, "node/"+full.Name, "--yes", "--timeout=2s").steps("cordon-node done", "recreate-pod failed").expectTargets(1, 4)
	if evictions := s.proxy.Requests(lab.Touching("eviction")); len(evictions) != 1 || !s.stands(&stuck[0]) {
		t.Errorf("want one eviction, whose replacement gets no address: %+v", evictions)
	}
}

func (r run) expectTargets(step, count int) {
	r.t.Helper()
	if len(r.Steps[step].Targets) != count {
		r.t.Errorf("want %d targets in step %d of %s", count, step, r.Result)
	}
}

// eks is a cluster whose nodes take prefixes. Its small subnet has free addresses, and no free block.
type eks struct {
	*scene
	cloud snapshot.Cloud
	ec2   *fakecloud.Fake
}

func newEKS(t *testing.T) *eks {
	t.Helper()
	e := &eks{scene: sceneIn(t, lab.Start(t, lab.Options{})), cloud: snapshot.Cloud{
		Account: "111122223333", Region: "eu-west-1", VPCs: []*snapshot.VPC{{ID: "vpc-01", CIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")}}},
		Subnets: []*snapshot.Subnet{
			{ID: "subnet-0a", VPC: "vpc-01", Zone: "eu-west-1a", CIDR: netip.MustParsePrefix("10.0.0.0/26"), Available: 64 - 5 - 2},
			{ID: "subnet-0b", VPC: "vpc-01", Zone: "eu-west-1b", CIDR: netip.MustParsePrefix("10.0.16.0/20"), Available: 4096 - 5 - 17},
		},
		InstanceTypes: []*snapshot.InstanceType{{Name: "m5.large", Interfaces: 3, AddressesPerInterface: 10,
			SupportsPrefixes: true}},
	}}
	e.ec2 = fakecloud.NewAWS(t, e.cloud)
	return e
}

// machine adds a node. Its simulated kubelet gives out the addresses of podRange, which the node holds if isWarm.
func (e *eks) machine(subnet int, address, podRange string, isWarm bool) *corev1.Node {
	e.t.Helper()
	in, id := e.cloud.Subnets[subnet], fmt.Sprintf("0000000%d", len(e.cloud.Interfaces))
	eni := &snapshot.Interface{ID: "eni-" + id, Subnet: in.ID, VPC: in.VPC, Type: "interface", Primary: netip.MustParseAddr(address), Attached: true, Instance: "i-" + id}
	if isWarm {
		eni.Prefixes = []netip.Prefix{netip.MustParsePrefix(podRange)}
	}
	e.cloud.Interfaces = append(e.cloud.Interfaces, eni)
	e.ec2.Set(e.cloud)
	return e.node(id, lab.NodeLabel(corev1.LabelInstanceTypeStable, "m5.large"), lab.NodeLabel(corev1.LabelTopologyZone, in.Zone), func(node *corev1.Node) {
		node.Spec.ProviderID, node.Status.Addresses[0].Address = "aws:///"+in.Zone+"/"+eni.Instance, address
		node.Spec.PodCIDR, node.Spec.PodCIDRs = podRange, nil
		node.Status.Conditions[0].LastTransitionTime = minutesAgo(600)
	})
}

func (e *eks) podberth(args ...string) lab.Command {
	return e.proxy.Podberth(append(args, "-o", "json")...).WithEnv(e.ec2.Env()...)
}

func TestFragmentedSubnet(t *testing.T) {
	t.Parallel()
	e := newEKS(t)
	starved := e.machine(0, "10.0.0.20", "10.99.0.0/28", false)
	e.strand(starved, "web", 1, awsFailed)
	e.machine(0, "10.0.0.36", "10.99.1.0/28", false)
	e.agents("aws-node", 2, func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "ENABLE_PREFIX_DELEGATION", Value: "true"}, {Name: "WARM_PREFIX_TARGET", Value: "1"}}
	})
	fix := func(exitCode int) run {
		return parse(t, e.podberth("fix", "--only=subnet-fragmented", "--yes").Expect(t, exitCode))
	}

	// The other node has CPU to spare, but draws on the same subnet.
	r := fix(1).steps().refuses("cordon-node", "autoscaler")
	addsSubnet := func(step finding.Step) bool { return strings.Contains(step.Command, "--propose-subnet") }
	if !slices.ContainsFunc(r.Findings[0].Next, addsSubnet) {
		t.Errorf("want the cloud steps printed in %s", r.Result)
	}
	e.expectNoWrites()

	warm := e.machine(1, "10.0.16.10", "10.0.17.0/28", true)
	e.ReadyPods(t, e.ns, "aws-node", 3)
	// The scheduler cannot tell that the idle node has no address either, and the simulated kubelet gives it one.
	r = parse(t, e.podberth("fix", "node/"+starved.Name, "--yes").Run(t)).steps("cordon-node done", "recreate-pod done")
	if r.Findings[0].State == "fixed" {
		t.Errorf("first aid was taken for a cure: %s", r.Result)
	}

	cold := e.machine(1, "10.0.16.11", "10.0.17.16/28", false)
	for node, want := range map[string]string{warm.Name: "warm", cold.Name: "new"} {
		if v := parseVerification(t, e.podberth("verify", "--node", node).Expect(t, 0)); string(v.Allocation) != want {
			t.Errorf("%s: want a %s address, got %+v", node, want, v)
		}
	}
	if v := parseVerification(t, e.podberth("verify", "--node", warm.Name, "--cloud=none").Expect(t, 0)); v.Allocation != "unknown" {
		t.Errorf("without the cloud, got %+v", v)
	}
}

// W14.
func TestFirstAidKeepsToTopologySpread(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	full := s.fullNode()
	s.strand(full, "web", 1, rangeFull, func(template *corev1.PodTemplateSpec) {
		template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: &metav1.LabelSelector{MatchLabels: template.Labels},
		}}
	})
	s.node("roomy")
	s.agents(agentName, 2)
	s.fix(1, "node/"+full.Name, "--yes").steps().refuses("cordon-node", "other node")
	s.expectNoWrites()
}
