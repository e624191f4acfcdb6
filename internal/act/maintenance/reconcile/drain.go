package reconcile

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/text"
)

// finishInterval paces the waits of an empty node, whose lists go through every pod or attachment of the cluster.
const finishInterval = 2 * time.Second

// drain does what plan.Drain decides for the node. It also returns the pods whose requests must stay, by UID.
func (t *task) drain(ctx context.Context, hold *state.Hold) (plan.Outcome, map[string]bool, error) {
	d, client, err := t.gather(ctx, hold)
	if err != nil {
		return plan.Outcome{}, nil, err
	}
	outcome, requested := d.Pods.Outcome(), map[string]bool{}
	action, decisions := d.Decide()
	if action == plan.WaitForRoom {
		if outcome.Message = t.lackOfRoom(ctx, d.Pods.Leaving); outcome.Message == "" {
			state.SetPhase(hold, api.PhaseDraining, d.Now)
			action, decisions = d.Decide()
		}
	}
	switch action {
	case plan.FinishNode:
		err = t.finish(ctx, hold, &outcome)
	case plan.EvictPods:
		state.SetPhase(hold, api.PhaseDraining, d.Now)
		err = t.takeOn(ctx, hold, d.Pods.Fresh(hold))
	case plan.RefuseNode, plan.WaitForRoom:
	}
	if err != nil {
		return outcome, nil, err
	}
	// One after the other, the pods could outlast the node's claim. One pod's trouble is in its answer.
	answers := cluster.Map(decisions, func(decision plan.Decision) answer { return t.send(ctx, d, client, decision) })
	var begun []*plan.Pod
	for i, answer := range answers {
		p := decisions[i].Pod
		outcome.Add(p, answer.state, answer.message)
		requested[p.UID], t.memory.removals[p.UID].isGivenUp = answer.isRequested, answer.state == api.PodRefused
		if _, wasFiled := d.Filed[p.UID]; answer.isRequested && !wasFiled {
			begun = append(begun, p)
		}
	}
	if len(begun) > 0 && t.role.Mode == plan.Controlling && plan.HandoverDelay(hold.Plan.Drain) > 0 {
		// Nobody reads the checks of a NodeMaintenance that was applied, so their warnings become Events.
		for _, warning := range plan.Unique(slices.Concat(
			t.HandoverWarnings(ctx, begun, client.Controller(), true, "")...)) {
			t.Send(ctx, t.node, state.Event{
				Warning: true, Reason: "HandoverLimited", Message: "Warning: " + warning.String(),
			})
		}
	}
	outcome.Judge(action, hold, t.Clock.Now())
	return outcome, requested, nil
}

// gather reads what the decision rests on. The client is nil if no pod must leave.
func (t *task) gather(ctx context.Context, hold *state.Hold) (d plan.Drain, client *eviction.Client, err error) {
	d = plan.Drain{Hold: hold, Draining: t.all.draining, Filed: map[string]bool{}, GivenUp: map[string]bool{}}
	pods, err := t.PodsOn(ctx, t.node.Name)
	if err != nil {
		return d, nil, err
	} else if d.Pods, err = t.Sort(ctx, pods, hold); err != nil || len(d.Pods.Leaving) == 0 {
		return d, nil, err
	} else if client, err = t.engine.connect(ctx, t.node); err != nil {
		return d, nil, err
	}
	var namespaces []string
	if hold.Plan.Drain.Surge {
		namespaces = plan.Namespaces(d.Pods.Leaving)
	}
	if d.Snapshot, err = t.Snapshot(ctx, namespaces); err != nil {
		return d, nil, err
	}
	if d.Snapshot.Add(t.node.Node); hold.Plan.Drain.Surge {
		d.Snapshot.Nodes = append(d.Snapshot.Nodes, t.all.facts...)
	}
	for _, p := range d.Pods.Leaving {
		if d.Snapshot.Add(p.Pod); t.memory.removals[p.UID] == nil {
			t.memory.removals[p.UID] = &removal{}
		}
		d.GivenUp[p.UID] = t.memory.removals[p.UID].isGivenUp
	}
	for _, request := range requestsOn(client, t.node) {
		d.Filed[string(request.Target.UID)] = request.Surge
	}
	d.Snapshot.Seal()
	d.Facts, d.Evictor, d.Now = disruption.In(d.Snapshot), cluster.EvictorOf(client.Controller()), t.Clock.Now()
	if hold.Plan.Drain.Surge {
		t.Complete(ctx, &d)
	}
	return d, client, nil
}

// takeOn stores the pods that are about to be evicted, and their workloads, before any of them goes.
func (t *task) takeOn(ctx context.Context, hold *state.Hold, fresh []*plan.Pod) error {
	if len(fresh) == 0 {
		return nil
	}
	if hold.Size > 1 {
		snap, err := t.Snapshot(ctx, plan.Namespaces(fresh))
		if err != nil {
			return err
		}
		snap.Seal()
		plan.NoteDisplaced(hold, disruption.In(snap), fresh)
	}
	plan.TakeOn(hold, fresh)
	return t.Commit(ctx, t.node)
}

// finish calls a node drained once the server itself shows no pod that must go or is about to arrive, and the volumes
// are detached.
func (t *task) finish(ctx context.Context, hold *state.Hold, outcome *plan.Outcome) error {
	m, now := t.memory, t.Clock.Now()
	if outcome.Message = m.awaited; !plan.IsCordonSettled(m.cordoned, now) || now.Sub(m.checked) < finishInterval {
		return nil
	}
	// In this order, a pod that is bound between the two lists is in both.
	nominated, err := t.ListNominated(ctx, t.node.Name)
	if err != nil {
		return err
	}
	pods, err := t.ListPods(ctx, t.node.Name, metav1.ListOptions{})
	if err != nil {
		return err
	}
	sorted, err := t.Sort(ctx, pods, hold)
	if err != nil || len(sorted.Leaving) > 0 {
		return err
	}
	cordoned := plan.CordonedSince(t.node.Node, m.cordoned)
	if m.awaited, err = plan.AwaitedBindings(nominated, *hold, cordoned, now); err != nil {
		return err
	}
	attached, err := t.attachedVolumes(ctx, sorted.Remaining)
	if err != nil {
		return err
	} else if len(attached) > 0 {
		m.awaited = "waiting for " + text.Count(len(attached), "volume") + " to detach: " + text.List(attached, 3)
	}
	if outcome.Message = m.awaited; m.awaited != "" {
		m.checked = t.Clock.Now()
	} else {
		hold.Surveyed, outcome.End = true, api.PhaseDrained
	}
	return nil
}
