package repair

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/text"
)

// vetCondition keeps the condition wherever it still shields pods from a node that could not network them.
func (r *review) vetCondition(_ context.Context, p proposal) error {
	node := r.Node(p.target.Name)
	if node == nil || !node.NetworkUnavailable().IsTrue() {
		return errNotNeeded
	}
	for _, cause := range r.causesOn(node.Name) {
		if cause.Code != finding.NetworkConditionStale {
			return refuse("the node also has %s, and the condition protects new pods from that problem", cause.Code)
		}
	}
	switch stuck := r.stuckOn(node.Name, p.cause); {
	case !node.Ready().IsTrue():
		return refuse("the node is not Ready")
	case !r.Coverage.CoversPodsOn(node.Name):
		return refuse("the node's pods could not be read, so podberth cannot tell whether their network works")
	case len(stuck) > 0:
		return refuse("%s on the node %s no network", text.Count(len(stuck), "pod"),
			text.Agree(len(stuck), "has", "have"))
	}
	return nil
}

func (*review) describeCondition(step *plannedStep) {
	step.Text, step.Disrupts = "Clear NetworkUnavailable on "+step.Targets[0].Name(),
		"nothing; the node accepts new pods again"
	if step.proposals[0].cause.Confidence != finding.Confirmed {
		step.Disrupts = "the node accepts new pods again; its network probably works, but that is not proven"
	}
}

func (a *attempt) clearCondition(ctx context.Context) error {
	nodes := a.kube.CoreV1().Nodes()
	isMade, err := a.change(ctx, a.vetted[0], func(ctx context.Context, p proposal) error {
		return onLatest(ctx, nodes.Get, p.target, func(node *corev1.Node) error {
			seen, latest := a.Node(node.Name).NetworkUnavailable(), extract.Node(node).NetworkUnavailable()
			if !latest.IsTrue() {
				return errNotNeeded
			}
			if latest.Reason != seen.Reason || !latest.Since.Equal(seen.Since) || !latest.Heartbeat.Equal(seen.Heartbeat) {
				return refuse("something has just set the condition again (%s)", latest.Reason)
			}
			now := metav1.NewTime(a.clock.Now())
			_, err := kube.PatchCondition(ctx, nodes, node, corev1.NodeCondition{
				Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionFalse, LastHeartbeatTime: now, LastTransitionTime: now,
				Reason: "ClearedByPodberth", Message: "podberth fix: the cause had gone (" + latest.Reason + ")",
			}, a.component)
			return err
		})
	})
	if !isMade {
		return err
	}
	return a.awaitNetwork(ctx, a.vetted[0].target.Name)
}

// awaitNetwork waits until neither the condition nor its taint keeps pods off a node.
func (a *attempt) awaitNetwork(ctx context.Context, name string) error {
	return a.await(ctx, min(controllerLag, a.fixer.Timeout), func(ctx context.Context) (bool, error) {
		object, err := a.kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		node := extract.Node(object)
		if node.NetworkUnavailable().IsTrue() {
			return false, errors.New("the node still has NetworkUnavailable")
		}
		if _, isTainted := node.Taint(corev1.TaintNodeNetworkUnavailable); isTainted {
			return false, errors.New("the node still has the taint " + corev1.TaintNodeNetworkUnavailable)
		}
		return true, nil
	})
}
