package status

import (
	"context"

	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/snapshot"
)

// ownDrain returns the unfinished drain of ours that will evict a node's pods. It is nil where there is none, or where
// another actor has come further.
func (r *reading) ownDrain(n *snapshot.Node) *state.Hold {
	if found := r.facts.Activities(n); len(found) > 0 && found[0].Hold != nil && found[0].Hold.IsUnfinished() {
		return found[0].Hold
	}
	return nil
}

// forecast says what would come of evicting a node's pods: under our own drain's options, or else by another tool.
func (r *reading) forecast(ctx context.Context, n *snapshot.Node, pods []*plan.Pod) []plan.Decision {
	d := plan.Drain{
		Hold: &state.Hold{}, Pods: plan.Sorted{Leaving: pods}, Evictor: plan.OtherTool, Now: r.ObservedAt,
		Snapshot: r.snap, Facts: r.facts, IsPartial: true,
	}
	if hold := r.ownDrain(n); hold != nil {
		// No DaemonSet's pod is among these. A drain whose pod selector is invalid reports that itself.
		d.Pods, _ = plan.Sort(pods, hold, nil, r.ObservedAt)
		d.Hold, d.Evictor, d.Draining = hold, cluster.EvictorOf(r.controller), map[string]bool{n.Name: true}
		d.RunsJobs = hold.RunJobs || d.Evictor != plan.InProcess
		if hold.Plan.Drain.Surge {
			d.IsPartial = !r.hasReplicas
			r.checks.Complete(ctx, &d)
		}
	}
	_, decisions := d.Decide()
	return decisions
}
