package repair

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// leaseLife is past both the 40 s that a node's Lease lasts and the 50 s after which the node controller acts.
const leaseLife = time.Minute

// massSilence says how many nodes are silent, if that is so many that the fault is more likely
// the control plane's or the network's than theirs. Otherwise it returns "".
func massSilence(snap *snapshot.Snapshot) string {
	silent := 0
	for _, node := range snap.Nodes {
		lease := snap.NodeLease(node.Name)
		if node.Ready().Status == corev1.ConditionUnknown || lease != nil && snap.Age(lease.Renewed) >= leaseLife {
			silent++
		}
	}
	total := len(snap.Nodes)
	if silent >= 10 || silent >= 2 && silent*5 >= total || silent == 1 && total == 1 {
		return fmt.Sprintf("%d of %s %s not reporting", silent, text.Count(total, "node"),
			text.Agree(silent, "is", "are"))
	}
	return ""
}

func (r *review) vetUnready(_ context.Context, p proposal) error {
	pod := r.pod(p.target)
	if pod == nil || !isServing(pod) {
		return errNotNeeded
	}
	if !r.Coverage.Covers(snapshot.KindLease, corev1.NamespaceNodeLease) || !r.Coverage.Covers(snapshot.KindNode, "") {
		return refuse("only the Leases in %s can show that %s is down, and they could not be read", corev1.NamespaceNodeLease, pod.Node)
	}
	if silence := massSilence(r.Snapshot); silence != "" {
		return refuse("%s: the cause may be a lost connection to the control plane, and the pods may still be serving",
			silence)
	}
	switch lease := r.NodeLease(pod.Node); {
	case lease == nil && r.Node(pod.Node) != nil:
		return refuse("%s has no Lease, so podberth cannot tell when it last reported", pod.Node)
	case lease != nil && r.Age(lease.Renewed) < leaseLife:
		return refuse("%s renewed its Lease %s ago, so it may still be running", pod.Node,
			text.Duration(r.Age(lease.Renewed)))
	case !r.mayMarkUnready:
		service := refOf(p.cause.Subject)
		return refuse("%s may be running but unreachable; check that the machine is down, then pass --mark-unready",
			pod.Node).
			suggest(text.Command("podberth fix -n %s %s --mark-unready", service.Namespace, "svc/"+service.Name))
	}
	return nil
}

func (*review) describeUnready(step *plannedStep) {
	n := len(step.Targets)
	step.Text = "Mark " + text.List(step.names(), 3) + " unready: " + text.Agree(n, "its node has", "their nodes have") + " stopped reporting"
	step.Disrupts = text.Count(n, "pod") + " " + text.Agree(n, "gets", "get") + " no traffic until the kubelet reports again"
}

func (r *review) markUnready(ctx context.Context, p proposal) error {
	return r.onLatestPod(ctx, p.target, func(pod *corev1.Pod) error {
		if !isServing(extract.Pod(pod)) {
			return errNotNeeded
		}
		switch lease, err := r.kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, pod.Spec.NodeName, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
		case err != nil:
			return fmt.Errorf("reread the node's Lease: %w", err)
		case lease.Spec.RenewTime != nil && r.Age(lease.Spec.RenewTime.Time) < leaseLife:
			return refuse("%s has just renewed its Lease", pod.Spec.NodeName)
		}
		_, err := kube.SetPodReady(ctx, r.kube, pod, kube.Readiness{
			Status: corev1.ConditionFalse, Since: metav1.NewTime(r.clock.Now()), FieldManager: r.component,
			Reason: "NodeSilent", Message: "podberth fix: the node's Lease has expired",
		})
		return err
	})
}
