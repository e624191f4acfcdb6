package drain_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/command"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/test/lab"
)

func (s *site) letStop(pod *corev1.Pod) {
	must(s.t, s.Client.CoreV1().Pods(s.ns).Delete(s.t.Context(), pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
}

func TestTiersLatePodsAndVolumes(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		s := newSite(t, l)
		ordinary := s.deploy("web", 2, lab.StopAfter(lab.Never))
		critical := s.deploy("storage", 1, func(template *corev1.PodTemplateSpec) { template.Spec.PriorityClassName = "system-cluster-critical" })[0]
		attachment := &storagev1.VolumeAttachment{
			ObjectMeta: metav1.ObjectMeta{Name: s.ns},
			Spec:       storagev1.VolumeAttachmentSpec{Attacher: "csi.example.com", NodeName: s.node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("pv-data")}},
		}
		l.Create(t, attachment)

		running := s.drain("--force").Start(t)
		lab.Until(t, "both ordinary pods to be stopping", func() bool { return !s.lives(&ordinary[0]) && !s.lives(&ordinary[1]) })
		late, tolerating := lab.Pod(s.ns, "late", lab.BoundTo(s.node)), lab.Pod(s.ns, "debug", lab.BoundTo(s.node), toleratingAll)
		l.Create(t, late, tolerating)
		s.awaitOutput(running, "pod/late evicted")
		s.awaitOutput(running, "debug staying: it tolerates the cordon, and arrived after")

		l.Kubectl("uncordon", s.node).Expect(t, 0)
		wantText(t, s.awaitEvent(s.node, "CordonRestored"), "podberth release "+s.node)
		if !s.getNode(s.node).Spec.Unschedulable || !s.lives(&critical) {
			t.Fatal("the cordon is not back, or a critical pod went before the ordinary ones")
		}
		lab.Until(t, "the ordinary pods to go", func() bool {
			for _, pod := range s.podsOn(s.node) {
				if pod.Labels["app"] == "web" && pod.DeletionTimestamp != nil {
					s.letStop(&pod)
				}
			}
			return !s.lives(&critical)
		})
		s.awaitOutput(running, "waiting for 1 volume to detach: pv-data")
		if s.says(s.node, "Drained") {
			t.Error("the node is called drained with a volume attached")
		}
		must(t, l.Objects.Delete(t.Context(), attachment))
		wantText(t, wantExit(t, running, 0).Stdout, "node/"+s.node+" cordoned", "evicting pod "+s.ns+"/"+critical.Name, "node/"+s.node+" drained")
		if !s.lives(tolerating) {
			t.Error("a pod that tolerates the cordon was chased")
		}
		l.Podberth("release", s.node).Expect(t, 0)
	})
}

func TestReleaseUndoesOnlyWhatWeDid(t *testing.T) {
	aloneWithAndWithoutController(t, func(t *testing.T, l *lab.Lab, hasController bool) {
		s := newSite(t, l)
		wantAnothersCordon := func() {
			t.Helper()
			wantText(t, l.Podberth("release", s.node).Expect(t, 0).Stdout, "stays cordoned")
			must(t, s.leftovers(s.node))
			if !s.getNode(s.node).Spec.Unschedulable {
				t.Fatal("someone else's cordon was lifted")
			}
			l.Kubectl("uncordon", s.node).Expect(t, 0)
		}
		l.Kubectl("cordon", s.node).Expect(t, 0)
		wantText(t, s.drain().Expect(t, 0).Stdout, "already cordoned")
		wantAnothersCordon()

		s.drain().Expect(t, 0)
		l.Kubectl("uncordon", s.node).Expect(t, 0)
		l.Kubectl("cordon", s.node).Expect(t, 0)
		wantAnothersCordon()

		if said := s.drain().Expect(t, 0).Stderr; strings.Contains(said,
			"kubectl uncordon would not remove the node conditions") == hasController {
			t.Errorf("only a drain without a controller warns of kubectl uncordon, got: %s", said)
		}
		l.Kubectl("uncordon", s.node).Expect(t, 0)
		if listed := s.status(s.node).Nodes; len(listed) > 0 {
			t.Errorf("an uncordoned node is listed: %+v", listed)
		}
		if !hasController {
			l.Podberth("release", "--leftovers").Expect(t, 0)
		}
		s.awaitRestored(s.node)

		s.drain("--name", s.ns+"-disk").Expect(t, 0)
		s.drain().Expect(t, 0)
		wantText(t, l.Podberth("release", s.node).Expect(t, 0).Stdout, "still under maintenance "+s.ns+"-disk")
		s.wantDrained(s.node)
		l.Podberth("release", "--maintenance", s.ns+"-disk").Expect(t, 0)
		s.wantRestored(s.node)
	})
}

func TestATerminatingNamespaceIsWaitedFor(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		s := newSite(t, l)
		s.deploy("web", 1)
		s.protect(lab.MinAvailable(s.ns, "web", 1))
		must(t, l.Client.CoreV1().Namespaces().Delete(t.Context(), s.ns, metav1.DeleteOptions{}))
		s.drain().Expect(t, 0)
		s.wantDrained(s.node)
		l.Podberth("release", s.node).Expect(t, 0)
	})
}

func TestFirstAidIsUndoneByRelease(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	nodes, err := cluster.Connect(s.Config, clock.RealClock{})
	must(t, err)
	for range 2 {
		must(t, (command.FirstAid{Cluster: nodes}).Cordon(t.Context(), s.node, string(s.getNode(s.node).UID),
			"no addresses"))
		wantText(t, s.Podberth("status", s.node).Expect(t, 0).Stdout, "Cordoned podberth", "no addresses")
	}
	if err := (command.FirstAid{Cluster: nodes}).Cordon(t.Context(), s.node, "a-namesake", ""); err == nil {
		t.Error("a node with another UID was accepted")
	}
	s.Podberth("release", s.node).Expect(t, 0)
	s.wantRestored(s.node)
}

func TestDryRunFindsEachProblemAndWritesNothing(t *testing.T) {
	t.Parallel()
	l := bareLab(t)
	s := newSite(t, l)
	for _, kind := range []string{"budget", "overlap", "denied", "marked", "emptyDir", "tolerating"} {
		podKinds[kind](s)
	}
	s.deploy("big", 1, lab.Requests(corev1.ResourceCPU, "8"))
	s.deploy("vm", 1, lab.Annotated("podberth.dev/eviction-responders", "example.com/migrate=10000"))
	s.addNode("small", lab.Offers(corev1.ResourceCPU, "4"))
	proxy, before := l.Proxy(t, l.Identity), len(s.podsOn(s.node))
	problems := func(exitCode int, flags ...string) []string {
		var drain result.Drain
		run := proxy.Podberth(append([]string{"drain", s.node, "--delete-emptydir-data", "-o", "json"},
			flags...)...).Expect(t, exitCode)
		must(t, json.Unmarshal([]byte(run.Stdout), &drain))
		var found []string
		for _, problem := range drain.Problems {
			if problem.Code != result.Unchecked {
				found = append(found, string(problem.Severity)+" "+string(problem.Code))
			}
			if problem.Remedy == "" {
				t.Errorf("no remedy for %+v", problem)
			}
		}
		slices.Sort(found)
		return slices.Compact(found)
	}

	if diff := cmp.Diff([]string{
		"blocks budget-never-opens", "blocks budgets-overlap", "blocks responders", "warns do-not-disrupt", "warns eviction-webhook",
		"warns last-replica", "warns local-data", "warns no-room", "warns tolerates-cordon",
	}, problems(1, "--dry-run")); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"warns eviction-webhook"}, problems(0, "--dry-run", "--surge", "--pod-selector=app=solo")); diff != "" {
		t.Error(diff)
	}
	problems(0, "--dry-run", "--pod-selector=app=big")
	if found := problems(1, "--dry-run", "--surge", "--pod-selector=app=big"); !slices.Contains(found, "blocks no-room") {
		t.Errorf("a surge without room was passed: %v", found)
	}
	if writes := proxy.Requests(lab.Writes); len(writes) > 0 {
		t.Errorf("a dry run wrote: %+v", writes)
	}
	if found := problems(1, "--dry-run=server", "--pod-selector=app=denied"); !slices.Contains(found, "blocks eviction-refused") {
		t.Errorf("the webhook's answer was missed: %v", found)
	}
	if node := s.getNode(s.node); node.Spec.Unschedulable || node.Annotations[disruption.RecordAnnotation] != "" || len(s.podsOn(s.node)) != before {
		t.Error("a server dry run changed something")
	}
	other := newSite(t, l)
	other.deploy("web", 1)
	if said := other.drain("--dry-run", "-o", "json").Expect(t, 0).Stdout; strings.Contains(said, "eviction-webhook") {
		t.Errorf("a webhook of another namespace was warned of:\n%s", said)
	}
}

func TestRoomWithoutAddressesIsNoRoom(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{}) // Its CNI and its autoscaler count for every node of a cluster.
	s := newSite(t, l)
	s.deploy("web", 8)
	s.protect(lab.MaxUnavailable(s.ns, "web", 1))
	s.addNode("narrow", func(node *corev1.Node) {
		node.Spec.PodCIDR, node.Spec.PodCIDRs = "10.99.0.0/29", []string{"10.99.0.0/29"}
	})
	l.Create(t, lab.DaemonSet(s.ns, "kube-flannel-ds", s.inPool(func(template *corev1.PodTemplateSpec) { template.Spec.HostNetwork = true })...))
	l.ReadyPods(t, s.ns, "kube-flannel-ds", 2)
	dryRun := s.drain("--dry-run", "--ignore-daemonsets", "--pod-selector=app=web")
	wantText(t, dryRun.Expect(t, 1).Stdout,
		"cannot finish: a replacement pod would have room on another node, but no IP address")

	s.deploy("cluster-autoscaler", 1)
	wantText(t, dryRun.Expect(t, 0).Stdout, "cannot tell whether a new node from the autoscaler would get IP addresses")
}

func TestWaitForCapacity(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		s := newSite(t, l)
		pod := s.deploy("web", 1, lab.Requests(corev1.ResourceCPU, "8"))[0]
		s.addNode("small", lab.Offers(corev1.ResourceCPU, "4"))
		running := s.drain("--wait-for-capacity").Start(t)
		s.awaitOutput(running, "waiting for capacity for 1 pod")
		if !s.getNode(s.node).Spec.Unschedulable || !s.lives(&pod) {
			t.Fatal("want the node cordoned and its pod alive")
		}
		if said := running.Stdout(); strings.Contains(said, "evicting") {
			t.Errorf("an eviction was announced before it began: %s", said)
		}
		s.addNode("large")
		wantExit(t, running, 0)
		s.wantDrained(s.node)
		l.Podberth("release", s.node).Expect(t, 0)
	})
}

func TestStatusShowsWhoeverIsDraining(t *testing.T) {
	t.Parallel()
	l := bareLab(t)
	s := blockedSite(t, l)
	karpenter := s.addNode("karpenter")
	watching := l.Podberth("status", "-w", s.node, karpenter).Start(t)
	s.awaitOutput(watching, "No node is cordoned")
	l.Kubectl("cordon", s.node).Expect(t, 0)
	l.Kubectl("taint", "node", karpenter, "karpenter.sh/disrupted:NoSchedule").Expect(t, 0)
	s.awaitOutput(watching, "Karpenter")
	watching.Interrupt(t)
	wantText(t, wantExit(t, watching, 0).Stdout, s.node+" Cordoned kubectl", karpenter+" Draining Karpenter",
		"PDB "+s.ns+"/web can never allow")
	if got := s.status(s.node).Nodes[0]; got.Since == nil || *got.PodsLeft != 1 || len(got.Blockers) != 1 {
		t.Errorf("got %+v", got)
	}
	wantText(t, l.Podberth("diagnose", "-n", s.ns).Expect(t, 1).Stdout, "drain-blocked", "PDB "+s.ns+"/web")
}

func TestBadInputChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	for _, tc := range []struct {
		args []string
		want string
	}{
		{[]string{"drain"}, "name a node"},
		{[]string{"drain", "-l", ""}, "name a node"},
		{[]string{"drain", s.node, "no-such-node"}, `no node "no-such-node"`},
		{[]string{"drain", "pod/x"}, "not a node's name"},
		{[]string{"drain", s.node, "-l", "a=b"}, "not both"},
		{[]string{"drain", s.node, "--pod-selector", "a in b"}, "--pod-selector"},
		{[]string{"drain", s.node, "--dry-run=yes"}, "none, client or server"},
		{[]string{"drain", s.node, "--surge", "--disable-eviction"}, "remove one of them"},
		{[]string{"drain", s.node, "--allow-downtime", "a/b"}, "add --surge"},
		{[]string{"drain", s.node, "--max-parallel", "0"}, "1 or more"},
		{[]string{"release"}, "name a node"},
		{[]string{"release", "-l", " "}, "name a node"},
		{[]string{"release", s.node, "--timeout=-1s"}, "0 for none"},
		{[]string{"status", "no-such-node"}, `no node "no-such-node"`},
	} {
		wantText(t, s.Podberth(tc.args...).Expect(t, 2).Stderr, tc.want)
	}
	s.wantRestored(s.node)

	s.Kubectl("annotate", "node", s.node, `podberth.dev/maintenance={"version":9}`).Expect(t, 0)
	wantText(t, s.drain().Expect(t, 2).Stderr, "from a newer podberth")
	wantText(t, s.Podberth("release", s.node).Expect(t, 2).Stderr, "from a newer podberth")
}
