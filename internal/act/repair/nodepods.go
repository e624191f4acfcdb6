package repair

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// movesPerPass bounds what a wrong forecast can cost on one node before the next pass sees its result.
const movesPerPass = 20

// vetTaint takes the stuck pods as a sample of those that the taint would turn away, and returns those that an uncached
// read still shows stuck. Each must have a place on a node that exists, or the taint would only call an autoscaler.
func (p *nodePass) vetTaint(
	ctx context.Context, node *snapshot.Node, cause *finding.Finding,
) (stuck []*snapshot.Pod, err error) {
	for _, pod := range p.stuck(node, cause) {
		if err := p.vetRoom(ctx, pod); err == nil {
			stuck = append(stuck, pod)
		} else if !errors.Is(err, errNotNeeded) {
			return nil, err
		}
	}
	if len(stuck) == 0 {
		return nil, errNotNeeded
	}
	return stuck, nil
}

// vetRoom rereads a stuck pod, and books it a place on another node.
func (p *nodePass) vetRoom(ctx context.Context, pod *snapshot.Pod) error {
	return p.onLatestPod(ctx, pod.Ref, func(object *corev1.Pod) error {
		hasHostPort := func(c corev1.Container) bool {
			return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
		}
		// The scheduler's word goes before our forecast.
		isUnschedulable := func(other *snapshot.Pod) bool {
			return other.Node == "" && other.Conditions.Get(string(corev1.PodScheduled)).IsFalse()
		}
		switch {
		case !isStuck(extract.Pod(object)):
			return errNotNeeded
		case slices.ContainsFunc(object.Spec.Containers, hasHostPort):
			return refuse("%s uses a host port, and podberth cannot tell whether that port is free on another node",
				pod.Key)
		case slices.ContainsFunc(p.facts.Replicas(p.facts.Owner(pod)), isUnschedulable):
			return refuse("the scheduler finds no node for another replica of %s", pod.Key)
		}
		p.specs[pod.UID] = &object.Spec
		if whyNot := p.book(ctx, finding.RecreatePod, pod); whyNot != "" {
			return refuse("%s", whyNot)
		}
		return nil
	})
}

// move evicts those of the stuck pods that fix would evict too, and returns how many.
func (p *nodePass) move(
	ctx context.Context, node *snapshot.Node, cause *finding.Finding, stuck []*snapshot.Pod,
) (moved int, err error) {
	for _, pod := range stuck {
		err := p.onLatestPod(ctx, pod.Ref, func(object *corev1.Pod) error { return p.evictFrom(ctx, node, object) })
		if _, isRefused := errors.AsType[*refusal](err); isRefused || errors.Is(err, errNotNeeded) {
			continue
		} else if err != nil {
			return moved, err
		}
		// The outcome is logged, and the move stands without its Event.
		_ = p.record(ctx, proposal{cause: cause, action: finding.RecreatePod, target: pod.Ref})
		if moved++; moved == movesPerPass {
			break
		}
	}
	return moved, nil
}

// evictFrom decides once more, on the pod and its node as they are now.
func (p *nodePass) evictFrom(ctx context.Context, node *snapshot.Node, object *corev1.Pod) error {
	pod := extract.Pod(object)
	// The budgets are joined to the snapshot's own copy of the pod.
	if err := cmp.Or(p.vetStuckPod(ctx, p.pod(pod.Ref)), p.vetStuckPod(ctx, pod)); err != nil {
		return err
	}
	if protocol.NamesResponders(object) {
		return refuseResponders(pod)
	}
	latest, err := p.kube.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	isOurs := func(taint corev1.Taint) bool { return taint.Key == disruption.NoAddresses }
	if p.ownerOf(ctx, pod).template.NodeName != "" ||
		!slices.ContainsFunc(pod.Placement.Untolerated(extract.Node(latest)), isOurs) {
		return refuse("its replacement could be scheduled on the same node")
	}
	return p.evict(ctx, object)
}
