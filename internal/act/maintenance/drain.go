package maintenance

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// listedPods and messageLimit bound a node's record.
	listedPods   = 30
	messageLimit = 500
)

// outcome is where one node's drain stands after a pass.
type outcome struct {
	// end is Drained or Stopped once the drain is over.
	end     api.Phase
	message string
	left    int32
	pods    []api.PodStatus
	// requested reports the pods whose requests must stay. Nil keeps none.
	requested func(uid string) bool
}

func (o *outcome) add(p *pod, state api.PodState, message string) {
	o.pods = append(o.pods, api.PodStatus{Namespace: p.Namespace, Name: p.Name, State: state, Message: text.Shorten(message, messageLimit)})
	if state != api.PodStaying {
		o.left++
	}
}

func (o *outcome) count(state api.PodState) (n int32) {
	for _, p := range o.pods {
		if p.State == state {
			n++
		}
	}
	return n
}

var podStatesByGravity = []api.PodState{
	api.PodRefused, api.PodHeld, api.PodBlocked, api.PodSurging, api.PodStaying, api.PodEvicting, api.PodTerminating, api.PodWaiting,
}

func gravest(pods []api.PodStatus) []api.PodStatus {
	slices.SortStableFunc(pods, func(a, b api.PodStatus) int {
		return slices.Index(podStatesByGravity, a.State) - slices.Index(podStatesByGravity, b.State)
	})
	return pods[:min(len(pods), listedPods)]
}

// firstStuck returns a pod that will not go unless something changes, or nil.
func firstStuck(pods []api.PodStatus) *api.PodStatus {
	for _, state := range podStatesByGravity[:3] {
		if i := slices.IndexFunc(pods, func(p api.PodStatus) bool { return p.State == state }); i >= 0 {
			return &pods[i]
		}
	}
	return nil
}

// census is a node's pods as one hold sees them.
type census struct {
	sorting
	// staying are not among leaving: they came back, and evicting them would never end.
	staying map[*pod]string
}

func (r *reconciler) takeCensus(ctx context.Context, hold *disruption.Hold, pods []*pod, exists daemonSetCheck) (census, error) {
	sorted, err := sortPods(ctx, pods, hold.Plan.Drain, exists, r.clock.Now())
	c := census{sorting: sorted, staying: map[*pod]string{}}
	c.leaving = slices.DeleteFunc(c.leaving, func(p *pod) bool {
		isTaken := slices.Contains(hold.Taken, shortUID(p.UID))
		switch isLate := hold.Surveyed && !isTaken; {
		case hold.Surveyed && isTaken:
			// The record alone must not lift a refusal, since its node can write it.
			if p.IsDeleting() {
				delete(c.refused, p)
			}
			if c.refused[p] == nil || hold.Source != disruption.FromGuard {
				return false
			}
			fallthrough
		case hold.Source == disruption.FromGuard && c.refused[p] != nil:
			c.staying[p] = "nothing would recreate it, so the shutdown guard leaves it"
		case isLate && disruption.ToleratesCordon(p.Pod):
			c.staying[p] = "it landed after the cordon, which it tolerates"
		case isLate && isPinned(p) && p.Controller.UID != "" && slices.Contains(hold.Returned, shortUID(p.Controller.UID)):
			c.staying[p] = "its controller pins it to this node, and keeps bringing it back"
		default:
			return false
		}
		delete(c.refused, p)
		c.ignored = append(c.ignored, p)
		return true
	})
	return c, err
}

// isPinned reports a pod that was created with its node's name. The scheduler's binding owns no field.
func isPinned(p *pod) bool {
	return slices.ContainsFunc(p.object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`))
	})
}

func (c census) begin() outcome {
	var result outcome
	for _, p := range c.ignored {
		if why, stays := c.staying[p]; stays {
			result.add(p, api.PodStaying, why)
		}
	}
	slices.SortFunc(result.pods, func(a, b api.PodStatus) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return result
}

// requeue gives a drained node another turn when a pod has landed on it since.
func (r *reconciler) requeue(ctx context.Context, n *node) error {
	for _, hold := range pointers(n.record.Holds) {
		if hold.Phase != api.PhaseDrained || !r.mayDrive(n, hold) {
			continue
		}
		pods, err := r.podsOnNode(ctx, n.Name)
		if err != nil {
			return err
		}
		// An orphaned DaemonSet pod is the garbage collector's, and not worth a read for each drained node.
		counted, err := r.takeCensus(ctx, hold, pods, func(context.Context, snapshot.Key) (bool, error) { return true, nil })
		if err != nil {
			return err
		}
		if len(counted.leaving) > 0 {
			setPhase(hold, api.PhaseQueued, r.now())
		} else {
			hold.Pods, hold.Surveyed = gravest(counted.begin().pods), true
		}
	}
	return nil
}

// drain takes one step on the pods of a node.
func (r *reconciler) drain(ctx context.Context, n *node, name string, around *surroundings) (outcome, error) {
	hold := n.record.Hold(name)
	pods, err := r.podsOnNode(ctx, n.Name)
	if err != nil {
		return outcome{}, err
	}
	counted, err := r.takeCensus(ctx, hold, pods, r.daemonSets.get)
	if err != nil {
		return outcome{}, err
	}
	result := counted.begin()
	switch {
	case len(counted.leaving) == 0:
		err = r.finish(ctx, n, hold, &result)
	case !hold.Surveyed && len(counted.refused) > 0:
		refuse(hold, counted, &result)
	case hold.Phase == api.PhaseWaitingForCapacity && !r.hasRoom(ctx, n, counted, around, &result):
		for _, p := range counted.leaving {
			result.add(p, api.PodWaiting, "")
		}
	default:
		setPhase(hold, api.PhaseDraining, r.now())
		err = r.evictAll(ctx, n, name, counted, around, &result)
	}
	if hold = n.record.Hold(name); err == nil && result.end == "" && r.isOverdue(hold) {
		why := cmp.Or(result.message, text.Count(int(result.left), "pod")+" left")
		result.end, result.message, result.requested = api.PhaseStopped, fmt.Sprintf("timed out after %s: %s", hold.Plan.Drain.Timeout.Duration, why), nil
	}
	return result, err
}

// refuse evicts nothing from a node on which kubectl drain would evict nothing.
func refuse(hold *disruption.Hold, counted census, result *outcome) {
	for _, p := range counted.leaving {
		if refused := counted.refused[p]; refused != nil {
			result.add(p, api.PodRefused, refused.String())
		} else {
			result.add(p, api.PodWaiting, "")
		}
	}
	result.message = text.Count(len(counted.refused), "pod") + " may not be deleted, so nothing was evicted"
	if hold.Plan.FailurePolicy == api.FailureContinue {
		result.end = api.PhaseStopped
	}
}

// finish calls a node drained once the server itself shows no pod that must go, and their volumes are detached.
func (r *reconciler) finish(ctx context.Context, n *node, hold *disruption.Hold, result *outcome) error {
	work := r.workOn(n)
	if result.message = work.attached; r.clock.Since(work.volumesChecked) < volumeInterval {
		return nil
	}
	objects, err := r.listPods(ctx, n.Name, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var pods []*pod
	for _, object := range objects {
		pods = append(pods, podOf(object))
	}
	counted, err := r.takeCensus(ctx, hold, pods, r.daemonSets.get)
	if err != nil || len(counted.leaving) > 0 {
		return err
	}
	attached, err := r.attachedVolumes(ctx, n.Name, counted.ignored)
	if err != nil {
		return err
	}
	if len(attached) > 0 {
		work.attached, work.volumesChecked = "waiting for "+text.Count(len(attached), "volume")+" to detach: "+text.List(attached, 3), r.clock.Now()
		result.message = work.attached
		return nil
	}
	hold.Surveyed, work.attached = true, ""
	result.end, result.message = api.PhaseDrained, ""
	return nil
}

// takeOn records the pods that are about to be evicted, so that whoever carries on can tell them from pods that land later.
func (r *reconciler) takeOn(ctx context.Context, n *node, hold *disruption.Hold, counted census) error {
	fresh := slices.DeleteFunc(slices.Clone(counted.leaving), func(p *pod) bool {
		return counted.refused[p] != nil || hold.Surveyed && slices.Contains(hold.Taken, shortUID(p.UID))
	})
	if len(fresh) == 0 {
		return nil
	}
	var cluster *disruption.Cluster
	if hold.Size > 1 {
		snap, err := r.neighbourhood(ctx, nil, namespacesOf(fresh))
		if err != nil {
			return err
		}
		snap.Seal()
		cluster = disruption.In(snap)
	}
	add := func(list *[]string, uid string) {
		if uid != "" && !slices.Contains(*list, shortUID(uid)) {
			*list = append(*list, shortUID(uid))
		}
	}
	for _, p := range fresh {
		add(&hold.Taken, p.UID)
		if hold.Surveyed {
			add(&hold.Returned, p.Controller.UID)
		}
		if cluster != nil {
			noteDisplaced(hold, cluster, p.Pod)
		}
	}
	hold.Surveyed = true
	return r.commit(ctx, n)
}

func namespacesOf(pods []*pod) []string {
	namespaces := make([]string, len(pods))
	for i, p := range pods {
		namespaces[i] = p.Namespace
	}
	return namespaces
}

// evictAll sends the pods away side by side, the critical ones after all others.
func (r *reconciler) evictAll(ctx context.Context, n *node, name string, counted census, around *surroundings, result *outcome) error {
	if err := r.takeOn(ctx, n, n.record.Hold(name), counted); err != nil {
		return err
	}
	evicting, err := r.newEvicting(ctx, n, n.record.Hold(name), counted.leaving, around)
	if err != nil {
		return err
	}
	result.requested = func(uid string) bool { return evicting.requested[uid] }
	for _, critical := range []bool{false, true} {
		// kubectl evicts the rest when it gives up on a pod, so a refused one holds nothing up.
		mustWait := result.left > result.count(api.PodRefused)
		var due []*pod
		for _, p := range counted.leaving {
			switch {
			case disruption.IsCritical(p.Pod) != critical:
			case counted.refused[p] != nil:
				result.add(p, api.PodRefused, counted.refused[p].String())
			case mustWait && !p.IsDeleting() && !evicting.isFiled(p):
				result.add(p, api.PodWaiting, "it is critical, and goes after the ordinary pods")
			default:
				due = append(due, p)
			}
		}
		evicting.sendAll(ctx, due, result)
	}
	if stuck := firstStuck(result.pods); stuck != nil {
		result.message = fmt.Sprintf("%s left, of which %s/%s is %s", text.Count(int(result.left), "pod"), stuck.Namespace, stuck.Name, stuck.State)
	}
	if result.left == result.count(api.PodRefused) && evicting.hold.Plan.FailurePolicy == api.FailureContinue {
		result.end, result.message, result.requested = api.PhaseStopped, text.Count(int(result.left), "pod")+" could not be removed", nil
	}
	return nil
}
