package repair

import (
	"context"
	"fmt"
	"slices"

	"github.com/podberth/podberth/internal/kube/podutil"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/internal/text"
)

// isServing reports a Ready pod. One that podberth has marked unready for a traffic handover counts too.
func isServing(pod *snapshot.Pod) bool { return pod.IsReady() || pod.IsHandingOver() }

// isStuck reports a pod that has yet to get a network, or has lost its sandbox and runs nothing.
func isStuck(pod *snapshot.Pod) bool {
	if pod == nil || pod.IsDeleting() || pod.IsTerminal() || isServing(pod) {
		return false
	}
	isRunning := func(c snapshot.Container) bool {
		return c.Waiting == "" && !c.Started.IsZero() && (c.LastExit == nil || c.Started.After(c.LastExit.At))
	}
	hasSandbox := pod.Conditions.Get(string(corev1.PodReadyToStartContainers)).IsTrue()
	return !pod.HoldsAddress() || pod.Phase == corev1.PodRunning && !hasSandbox && !slices.ContainsFunc(pod.Containers, isRunning)
}

func (r *review) vetRecreate(ctx context.Context, p proposal) error {
	pod := r.pod(p.target)
	if err := r.vetStuckPod(ctx, pod); err != nil {
		return err
	}
	return r.vetDestination(ctx, pod)
}

// vetStuckPod makes sure that evicting a pod harms nothing, and that its controller replaces it.
func (r *review) vetStuckPod(ctx context.Context, pod *snapshot.Pod) error {
	if !isStuck(pod) || r.Node(pod.Node) == nil {
		return errNotNeeded
	}
	if err := r.vetOwner(ctx, pod); err != nil {
		return err
	}
	if marker := r.facts.DoNotDisrupt(pod); marker != "" {
		return refuse("it is marked %s, which asks tools not to evict it", marker).suggest(evictCommand(pod))
	}
	switch verdict := r.facts.Eviction(pod); {
	case pod.Annotations.First(api.RespondersAnnotation, api.JobAnnotation, record.Key) != "":
		return refuseResponders(pod)
	case pod.HasEmptyDir && pod.Phase == corev1.PodRunning:
		return refuse("it has already run, and would lose the data in its emptyDir volume").suggest(evictCommand(pod))
	case !verdict.Allowed():
		return refuse("%s", verdict.Why)
	}
	return nil
}

func refuseResponders(pod *snapshot.Pod) error {
	return refuse("it has eviction responders, which must run before it is evicted").suggest(evictCommand(pod))
}

// vetDestination makes sure that the replacement does not meet the same fate.
func (r *review) vetDestination(ctx context.Context, pod *snapshot.Pod) error {
	node := r.Node(pod.Node)
	isCordoned := node.Unschedulable || r.cordoned[node.Name]
	isTainted := len(pod.Placement.Untolerated(node)) > 0 && (!r.isPlanning || !r.isCured(node.Name))
	isPinned := r.ownerOf(ctx, pod).template.NodeName != ""
	isCleared := r.isCured(node.Name) || len(r.causesOn(node.Name)) == 0 && !r.isUndecided(node.Name)
	switch {
	case !isPinned && (isTainted || isCordoned && !podutil.ToleratesCordon(pod.Placement.Tolerations)):
		if whyNot := r.book(ctx, finding.RecreatePod, pod); whyNot != "" {
			return refuse("%s", whyNot)
		}
	case isCleared:
	case isPinned:
		return refuse("its template sets nodeName to this node, which still has the problem")
	case isCordoned:
		return refuse(
			"it tolerates the cordon, so the new pod could be scheduled on the same node, which still has the problem")
	default:
		return refuse(
			"the node still has the problem and is not cordoned, so the new pod could be scheduled there again")
	}
	return nil
}

func (r *review) describeRecreate(step *plannedStep) {
	n := len(step.Targets)
	step.Text = "Evict " + text.List(step.names(), 3) + ", and wait until " +
		text.Agree(n, "its replacement has an IP address", "their replacements have IP addresses")
	step.Disrupts = "nothing that serves traffic: " + text.Agree(n, "the pod has", "the pods have") + " no network"
}

// recreate moves one pod first, so that a wrong forecast costs one pod and not all.
func (a *attempt) recreate(ctx context.Context) error {
	for len(a.vetted) > 0 {
		batch := a.vetted
		if len(a.step.Changed) == 0 {
			batch = batch[:1]
		}
		evicted, err := a.changeAll(ctx, batch, a.evictStuckPod)
		if err != nil {
			return err
		}
		if err := a.awaitReplacements(ctx, evicted); err != nil {
			return err
		}
		// The wait may have taken minutes, in which the other nodes' room can have gone.
		if a.vetted = a.vetted[len(batch):]; len(evicted) > 0 && len(a.vetted) > 0 {
			if err := a.vet(ctx, a.vetted); err != nil {
				return err
			}
		}
	}
	if n := len(a.step.Changed); n > 0 {
		a.remark("%s %s", text.Count(n, "new pod"), text.Agree(n, "has an IP address", "have IP addresses"))
	}
	return nil
}

// evictStuckPod decides once more, on the pod, its controller and its node as they are now.
func (a *attempt) evictStuckPod(ctx context.Context, p proposal) error {
	return a.onLatestPod(ctx, p.target, func(object *corev1.Pod) error {
		pod := extract.Pod(object)
		delete(a.owners, pod.Controller)
		if err := a.vetStuckPod(ctx, pod); err != nil {
			return err
		}
		if protocol.NamesResponders(object) {
			return refuseResponders(pod)
		}
		if a.Node(pod.Node).Unschedulable {
			switch node, err := a.kube.CoreV1().Nodes().Get(ctx, pod.Node, metav1.GetOptions{}); {
			case err != nil:
				return err
			case !node.Spec.Unschedulable:
				return refuse("%s has just been uncordoned, so the new pod could be scheduled there again", pod.Node)
			}
		}
		return a.evict(ctx, object)
	})
}

// awaitReplacements waits until each workload has as many new pods with an address as it has lost.
func (a *attempt) awaitReplacements(ctx context.Context, evicted []proposal) error {
	lost := map[*snapshot.Workload]int{}
	var workloads []*snapshot.Workload
	for _, p := range evicted {
		workload := a.WorkloadOf(a.pod(p.target))
		if lost[workload]++; lost[workload] == 1 {
			workloads = append(workloads, workload)
		}
	}
	return a.await(ctx, a.fixer.Timeout, func(ctx context.Context) (bool, error) {
		for ; len(workloads) > 0; workloads = workloads[1:] {
			if err := a.checkReplacements(ctx, workloads[0], lost[workloads[0]]); err != nil {
				return false, err
			}
		}
		return true, nil
	})
}

func (a *attempt) checkReplacements(ctx context.Context, workload *snapshot.Workload, wanted int) error {
	list, err := a.kube.CoreV1().Pods(workload.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(workload.Selector)})
	if err != nil {
		return err
	}
	missing := fmt.Errorf("%s has not created a replacement pod", workload.Subject())
	for i := range list.Items {
		switch pod := extract.Pod(&list.Items[i]); {
		case a.pod(pod.Ref) != nil || pod.IsDeleting():
		case pod.HoldsAddress():
			wanted--
		case pod.Node == "":
			missing = fmt.Errorf("the replacement %s is not scheduled: %s", pod.Key,
				text.Shorten(pod.Conditions.Get(string(corev1.PodScheduled)).Message, 140))
		default:
			missing = fmt.Errorf("the replacement %s has no IP address on %s", pod.Key, pod.Node)
		}
	}
	if wanted > 0 {
		return missing
	}
	return nil
}
