package reconcile

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// withdraw takes back the node's requests for pods that are not wanted, and rolls back what was done for them.
// It returns what it still waits for.
func (t *task) withdraw(
	ctx context.Context, isWanted func(uid string) bool, isEnding bool,
) (waiting string, err error) {
	if !t.node.Record.Any(func(h *state.Hold) bool { return len(h.Taken) > 0 }) {
		return "", nil
	}
	client, err := t.engine.connect(ctx, t.node)
	if err != nil {
		return "", err
	}
	if !t.memory.isSwept && t.role.Mode != plan.Controlling {
		if err := t.deleteServedRequests(ctx, isWanted); err != nil {
			return "", err
		}
		t.memory.isSwept = true
	}
	var pods []*plan.Pod
	if isEnding { // The watch may not show a surge yet.
		pods, err = t.ListPods(ctx, t.node.Name, metav1.ListOptions{})
	} else {
		pods, err = t.PodsOn(ctx, t.node.Name)
	}
	if err != nil {
		return "", err
	}
	isOther := func(name string) bool { return name != requester }
	unwanted := slices.DeleteFunc(pods, func(p *plan.Pod) bool {
		return p.IsDeleting() || isWanted(p.UID) ||
			slices.ContainsFunc(client.Requesters(store.TargetOf(p.Object)), isOther)
	})
	if waiting, err = t.deleteRequests(ctx, client, isWanted, unwanted); waiting != "" || err != nil {
		return waiting, err
	}
	return t.rollBack(ctx, unwanted)
}

// deleteRequests first withdraws the request for a live pod that nobody wants evicted. Until the engine has heard of
// that, it may still begin a surge behind our rollback.
func (t *task) deleteRequests(
	ctx context.Context, client *eviction.Client, isWanted func(uid string) bool, unwanted []*plan.Pod,
) (waiting string, err error) {
	for _, request := range requestsOn(client, t.node) {
		uid := string(request.Target.UID)
		if isWanted(uid) {
			continue
		}
		if slices.ContainsFunc(unwanted, func(p *plan.Pod) bool { return p.UID == uid }) && !t.hasWaitedLongEnough() {
			if err := client.Withdraw(ctx, request); err != nil {
				return "", err
			}
			unheard := []eviction.State{eviction.Pending, eviction.Running, eviction.Held}
			if slices.Contains(unheard, client.Progress(request).State) {
				waiting = "withdrawing the eviction request for pod " + request.Target.Namespace + "/" +
					request.Target.Name
				continue
			}
			// The watch may not show what the engine did last, so the next step looks again.
			waiting = "withdrawing eviction requests"
		}
		if err := client.Delete(ctx, request); err != nil {
			return "", err
		}
	}
	return waiting, nil
}

func (t *task) rollBack(ctx context.Context, unwanted []*plan.Pod) (waiting string, err error) {
	unfinished := t.memory.rollingBack
	t.memory.rollingBack = nil
	defer func() {
		// A rollback that ends because its pod has gone, or is wanted again, must not leave a replacement marked.
		for _, target := range unfinished {
			if !slices.Contains(t.memory.rollingBack, target) {
				eviction.StopRollBack(ctx, t.Kube, target)
			}
		}
	}()
	for _, p := range unwanted {
		if _, isRecorded := p.Annotations[record.Key]; !isRecorded || !t.node.Record.HasTaken(p.UID) {
			continue
		}
		why, err := eviction.RollBack(ctx, t.Kube, store.TargetOf(p.Object))
		if why != "" || err != nil {
			t.memory.rollingBack = append(t.memory.rollingBack, store.TargetOf(p.Object))
		}
		if err != nil {
			return "", fmt.Errorf("roll back pod %s: %w", p.Key, err)
		} else if why != "" {
			waiting = fmt.Sprintf("rolling back pod %s: %s", p.Key, why)
		}
	}
	return waiting, nil
}

// deleteServedRequests removes what a controller that is now gone had filed, or it would act on it when it returns.
// A command that drains files its own instead, and one that only releases leaves those that another maintenance needs.
func (t *task) deleteServedRequests(ctx context.Context, isWanted func(uid string) bool) error {
	for _, served := range []store.API{store.CRD, store.Native} {
		requests := t.Dynamic.Resource(served.Requests())
		list, err := requests.List(ctx, metav1.ListOptions{LabelSelector: eviction.NodeLabel + "=" + t.node.UID})
		if cluster.IsUnavailable(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("list the eviction requests of node %s: %w", t.node.Name, err)
		}
		for _, request := range list.Items {
			uid, _, _ := unstructured.NestedString(request.Object, "spec", "target", "pod", "uid")
			if isWanted(uid) && !t.role.HasTurn(t.node) {
				continue
			}
			pinned := metav1.NewPreconditionDeleteOptions(string(request.GetUID()))
			err := requests.Namespace(request.GetNamespace()).Delete(ctx, request.GetName(), *pinned)
			if cluster.IgnoreNotFound(err) != nil {
				return fmt.Errorf("delete eviction request %s/%s: %w", request.GetNamespace(), request.GetName(), err)
			}
		}
	}
	return nil
}
