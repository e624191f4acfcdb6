package diagnose_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/snapshot"
)

// D2.
func TestNodeThatHasJustTurnedNotReadyIsUnsettled(t *testing.T) {
	for _, message := range []string{
		"container runtime status check may not have completed yet",
		"container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady " +
			"message:Network plugin returns error: cni plugin not initialized",
	} {
		i := load(t, healthy)
		node := i.node("birch")
		setCondition(&node.Conditions, snapshot.Condition{
			Type: "Ready", Status: corev1.ConditionFalse, Reason: "KubeletNotReady", Message: message,
			Since: i.ago(10 * time.Second),
		})
		d := i.diagnose()
		if len(d.Findings) > 0 || len(d.Undecided) != 1 || !d.Undecided[0].IsEarly || !d.IsInconclusive() {
			t.Errorf("%s: got %+v and %+v", message, d.Findings, d.Undecided)
		}

		node.Created = i.ago(20 * time.Second)
		i.Pods = slices.DeleteFunc(i.Pods, func(pod *snapshot.Pod) bool { return pod.Node == node.Name })
		if d := i.diagnose(); len(d.Undecided) > 0 || len(d.Notes) == 0 {
			t.Errorf("%s: a node that joins should be a note, but got %+v and %q", message, d.Undecided, d.Notes)
		}
	}
}

// D2.
func TestFailedCheckIsNoAllClear(t *testing.T) {
	i := load(t, "lookalike-insufficient-cpu")
	waiting := i.Pods[slices.IndexFunc(i.Pods, func(pod *snapshot.Pod) bool { return pod.Node == "" })]
	d := i.run(diagnose.Options{Target: waiting.Ref})
	if len(d.Findings) > 0 || !d.HasFailedCheck() || !d.IsInconclusive() {
		t.Errorf("got %+v with checks %+v", d.Findings, d.Checks)
	}
}

// wait adds a pod that has waited half an hour: for a sandbox on a node, or else for CPU.
func (i incident) wait(node string) *snapshot.Pod {
	scheduled := snapshot.Condition{Type: "PodScheduled", Status: corev1.ConditionTrue, Since: i.ago(30 * time.Minute)}
	if node == "" {
		scheduled.Status, scheduled.Message = corev1.ConditionFalse, "0/2 nodes are available: 2 Insufficient cpu."
	}
	pod := &snapshot.Pod{
		Meta: meta(snapshot.KindPod, "tools", "late"), Node: node, Phase: corev1.PodPending,
		Conditions: snapshot.Conditions{scheduled},
	}
	pod.Created = scheduled.Since
	i.Add(pod)
	return pod
}

func TestPodThatLongLacksASandboxIsUnsettled(t *testing.T) {
	says := func(events ...string) func(incident) {
		return func(i incident) {
			pod := i.wait("birch")
			for pair := range slices.Chunk(events, 2) {
				i.event(pod.Ref, pair[0], pair[1])
			}
		}
	}
	open := []string{"?"}
	runVariations(t, []variation{
		{"no event", healthy, says(), open},
		{"a timeout", healthy, says("FailedCreatePodSandBox", "rpc error: code = DeadlineExceeded"), open},
		{"an unknown component", healthy, says("IPAllocationFailed", "pool blue has no slot"), open},
		{"that and a volume", healthy, says("AcquireAddressFailed", "none", "FailedMount", "no such secret"), open},
		{"a volume", healthy, says("FailedMount", "no such secret"), nil},
		{"a large image", healthy, says("Pulling", ""), nil},
	})
}

func TestFailedLaunchIsFoundWhileAPodWaits(t *testing.T) {
	const full = "There are not enough free addresses in subnet 'subnet-0a1b2c3d'"
	fails := func(kind snapshot.Kind, reason, message string, ago time.Duration) func(incident) {
		return func(i incident) {
			i.wait("")
			i.event(meta(kind, "kube-system", "status").Ref, reason, message)
			event := i.Events[len(i.Events)-1]
			event.First, event.Last = i.ago(ago), i.ago(ago)
		}
	}
	backingOff := fails(snapshot.KindConfigMap, "ScaleUpFailed", full, 25*time.Minute)
	found := []string{"subnet-exhausted/scale-up Subnet/subnet-0a1b2c3d"}
	runVariations(t, []variation{
		{"during the back-off", healthy, backingOff, found},
		{"a node has come since", healthy, func(i incident) {
			backingOff(i)
			i.node("birch").Created = i.ago(20 * time.Minute)
		}, nil},
		{"no block", healthy, fails("NodeClaim", "Failed", "InsufficientCidrBlocks", 0), []string{"subnet-fragmented"}},
		{"new words", healthy, fails(snapshot.KindConfigMap, "ScaleUpFailed", "VpcIpIsUsed", 0), []string{"?"}},
		{"no machines", healthy, fails(snapshot.KindConfigMap, "ScaleUpFailed", "out of stock", 0), nil},
		{"a load balancer", healthy, fails(snapshot.KindService, "SyncLoadBalancerFailed", "SubnetIsFull", 0), nil},
	})

	i := load(t, healthy)
	backingOff(i)
	if d := i.run(diagnose.Options{Namespace: "tools"}); len(d.Findings) != 1 {
		t.Errorf("the waiting pod's namespace shows %+v", d.Findings)
	}
}

func TestDrainersWarningIsUnsettled(t *testing.T) {
	says := func(message string, since time.Duration) func(incident) {
		return func(i incident) {
			i.event(i.node("birch").Ref, "FailedDraining", message)
			i.Events[len(i.Events)-1].First = i.ago(since)
		}
	}
	const waiting = "Failed to drain node, 2 pods are waiting to be evicted"
	runVariations(t, []variation{
		{"any drain", healthy, says(waiting, time.Minute), nil},
		{"an overdue one", healthy, says(waiting, time.Hour), []string{"?"}},
		{"a denial", healthy, says(`Failed to drain node, admission webhook "a" denied it`, 0), []string{"?"}},
	})
}

func TestBudgetOfAnOperatorIsNotEdited(t *testing.T) {
	for name, own := range map[string]func(*snapshot.Budget){
		"owner": func(b *snapshot.Budget) { b.Controller = meta("Kafka", "", "bus").Ref },
		"label": func(b *snapshot.Budget) { b.Operator = "bus-operator" },
	} {
		i := load(t, "drain-single-replica-pdb")
		for _, budget := range i.Budgets {
			own(budget)
		}
		if steps := fmt.Sprint(i.diagnose().Findings[0].Steps); strings.Contains(steps, "edit pdb") ||
			!strings.Contains(steps, "Change it through") {
			t.Errorf("%s: %s", name, steps)
		}
	}
}
