package maintenance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot/record"
)

const (
	// requester is the same for every maintenance, since one actor files all of a node's requests.
	requester = "podberth.dev/drain"
	nodeLabel = eviction.NodeLabel
)

func requestsOn(client *eviction.Client, n *node) []eviction.Request {
	return slices.DeleteFunc(client.Requests(), func(r eviction.Request) bool { return r.Requester != requester || r.Labels[nodeLabel] != n.UID })
}

// withdraw takes back a node's requests other than those to keep, and rolls back what was done for them.
// It returns what it still waits for. Before a hold ends it asks the server, since the feed may not show a surge yet.
func (r *reconciler) withdraw(ctx context.Context, n *node, keep func(uid string) bool, isEnding bool) (waiting string, err error) {
	if keep == nil {
		keep = func(string) bool { return false }
	}
	if !n.anyHold(func(hold *disruption.Hold) bool { return len(hold.Taken) > 0 }) {
		return "", nil
	}
	client, err := r.connect(ctx)
	if err != nil {
		return "", err
	}
	work := r.workOn(n)
	if !work.swept && !r.actor.self.Controller {
		if err := r.deleteServedRequests(ctx, n, keep); err != nil {
			return "", err
		}
		work.swept = true
	}
	pods, err := r.podsToRollBack(ctx, n, isEnding)
	if err != nil {
		return "", err
	}
	isWantedByOthers := func(target store.Target) bool {
		return slices.ContainsFunc(client.Requesters(target), func(name string) bool { return name != requester })
	}
	for _, request := range requestsOn(client, n) {
		if keep(string(request.Target.UID)) {
			continue
		}
		isAlive := slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return p.UID == request.Target.UID && p.DeletionTimestamp == nil })
		if isAlive && !isWantedByOthers(request.Target) && (work.withdrawing.IsZero() || r.clock.Since(work.withdrawing) < stopLimit) {
			// Until the engine has heard, it may still begin a surge behind our rollback.
			if err := client.Withdraw(ctx, request); err != nil {
				return "", err
			}
			if state := client.Progress(request).State; state == eviction.Pending || state == eviction.Running || state == eviction.Held {
				waiting = fmt.Sprintf("withdrawing the request for pod %s/%s", request.Target.Namespace, request.Target.Name)
				continue
			}
			// The feed may not show what the engine did last, so the next pass looks again.
			waiting = "withdrawing requests"
		}
		if err := client.Delete(ctx, request); err != nil {
			return "", err
		}
	}
	if waiting != "" {
		return waiting, nil
	}
	unfinished := work.rollingBack
	work.rollingBack = nil
	defer func() {
		// A rollback that is not carried on, because its pod has gone or is wanted again, must not leave a replacement marked.
		for _, target := range unfinished {
			if !slices.Contains(work.rollingBack, target) {
				eviction.StopRollBack(ctx, r.kube, target)
			}
		}
	}()
	for _, p := range pods {
		isTaken := n.anyHold(func(hold *disruption.Hold) bool { return slices.Contains(hold.Taken, shortUID(string(p.UID))) })
		target := store.TargetOf(p)
		if _, recorded := p.Annotations[record.Key]; !recorded || !isTaken || p.DeletionTimestamp != nil || keep(string(p.UID)) || isWantedByOthers(target) {
			continue
		}
		why, err := eviction.RollBack(ctx, r.kube, target)
		if why != "" || err != nil {
			work.rollingBack = append(work.rollingBack, target)
		}
		if err != nil {
			return "", fmt.Errorf("roll back pod %s/%s: %w", p.Namespace, p.Name, err)
		}
		if why != "" {
			waiting = fmt.Sprintf("rolling back pod %s/%s: %s", p.Namespace, p.Name, why)
		}
	}
	return waiting, nil
}

// stopRollbacks undoes the marks of the rollbacks that a command leaves unfinished.
func (r *reconciler) stopRollbacks(ctx context.Context) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, work := range r.work {
		for _, target := range work.rollingBack {
			eviction.StopRollBack(ctx, r.kube, target)
		}
	}
}

func (r *reconciler) podsToRollBack(ctx context.Context, n *node, isEnding bool) ([]*corev1.Pod, error) {
	if isEnding {
		return r.listPods(ctx, n.Name, metav1.ListOptions{})
	}
	pods, err := r.podsOnNode(ctx, n.Name)
	objects := make([]*corev1.Pod, len(pods))
	for i, p := range pods {
		objects[i] = p.object
	}
	return objects, err
}

// deleteServedRequests removes what a controller that is now gone had filed for a node, or it would act on it when it returns.
// A command that drains files its own in their place, and one that only releases leaves those that another maintenance needs.
func (r *reconciler) deleteServedRequests(ctx context.Context, n *node, keep func(uid string) bool) error {
	client, err := dynamic.NewForConfig(r.config)
	if err != nil {
		return fmt.Errorf("connect to the cluster: %w", err)
	}
	for _, served := range []store.API{store.CRD, store.Native} {
		requests := client.Resource(served.Requests())
		list, err := requests.List(ctx, metav1.ListOptions{LabelSelector: nodeLabel + "=" + n.UID})
		if isUnavailable(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("list the eviction requests of node %s: %w", n.Name, err)
		}
		for _, request := range list.Items {
			if uid, _, _ := unstructured.NestedString(request.Object, "spec", "target", "pod", "uid"); keep(uid) && !r.mayEvictFrom(n) {
				continue
			}
			options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(request.GetUID())}}
			if err := requests.Namespace(request.GetNamespace()).Delete(ctx, request.GetName(), options); err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("delete eviction request %s/%s: %w", request.GetNamespace(), request.GetName(), err)
			}
		}
	}
	return nil
}

// sweepRequests deletes our requests for nodes that we do not work on: they are gone, or have lost their record.
func (r *reconciler) sweepRequests(ctx context.Context, client *eviction.Client) error {
	requests := slices.DeleteFunc(client.Requests(), func(request eviction.Request) bool { return request.Requester != requester })
	if len(requests) == 0 {
		return nil
	}
	nodes := r.readNodes()
	var errs []error
	for _, request := range requests {
		uid := request.Labels[nodeLabel]
		isWorkedOn := func(n *node) bool { return n.UID == uid && (r.hasWork(n) || r.isWorkingOn(uid)) }
		if uid != "" && !slices.ContainsFunc(nodes, isWorkedOn) {
			errs = append(errs, client.Delete(ctx, request))
		}
	}
	return errors.Join(errs...)
}

func (r *reconciler) isWorkingOn(uid string) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.work[uid] != nil
}
