package command

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/precheck"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/result"
	"github.com/podberth/podberth/internal/act/eviction/surge"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/analysis/packing"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// evidenceLimit keeps a slow cloud from holding up a dry run.
const evidenceLimit = 30 * time.Second

func (r *run) surger() surge.Surger { return surge.Surger{Runner: handover.Runner{Client: r.pods}} }

func (f *forecast) foreseeSurge(ctx context.Context) {
	if f.surges = f.state.Record.IsDetached(); f.surges {
		f.step(api.SurgeResponder, "Would carry on with the surge that has already begun.")
		f.unknown(text.Command("kubectl -n %s get pods -o wide", f.Namespace)+f.ConnectionFlags,
			"the replacement from the earlier surge was not checked")
		f.needs(ctx, "a surge", patchPods, listSlices)
		return
	}
	facts, err := surge.Gather(ctx, f.pods.Kube, f.pod)
	if err != nil {
		f.surges = true
		f.step(api.SurgeResponder, "Would start a replacement first, if the pod can surge.")
		f.unread(err)
		return
	}
	switch found := surge.Check(facts); {
	case found == nil:
		f.surges = true
		f.step(api.SurgeResponder, "Would take the pod out of ReplicaSet %s, which then starts a replacement. "+
			"The pod keeps serving until the replacement is Ready on another node.", facts.ReplicaSet.Name)
		f.needs(ctx, "a surge", patchPods, listSlices)
		f.foreseeTurn(ctx, facts)
		f.foreseeRoom(ctx)
	case found.Holds(slices.ContainsFunc(f.world.Requests, protocol.WantsSurge)):
		f.step(api.SurgeResponder, "Would hold the pod.")
		f.holds(precheck.Problem{Severity: result.Blocks, Summary: "the pod cannot surge because " + found.Reason})
	default:
		f.step(api.SurgeResponder, "Would decline: the pod cannot surge because %s.", found.Reason)
	}
}

// surgeWouldOpenBudget reports that the pod can surge, and that its budget would then let it go.
func (f *forecast) surgeWouldOpenBudget(ctx context.Context) bool {
	request := f.request
	request.Surge = true
	if _, refusal := f.client.IfFiled(request, f.pod); refusal != "" || !podutil.IsReady(f.pod) {
		return false
	}
	facts, err := surge.Gather(ctx, f.pods.Kube, f.pod)
	return err == nil && surge.Check(facts) == nil && len(f.checker.Budgets(ctx, f.pod, true)) == 0
}

// unread notes a read that the surge makes too. A controller makes it with its own rights.
func (f *forecast) unread(err error) {
	problem := precheck.Problem{Severity: result.Unchecked, Summary: "the surge could not be checked: " + err.Error()}
	if apierrors.IsForbidden(err) {
		if problem.Remedy = "ask for the right that this names"; f.isInProcess() {
			problem.Severity, problem.Summary = result.Blocks, "you lack a right that a surge needs: "+err.Error()
		}
	}
	f.holds(problem)
}

func (f *forecast) foreseeTurn(ctx context.Context, facts surge.Facts) {
	switch other, err := f.surger().Competitor(ctx, facts); {
	case err != nil:
		f.unread(err)
	case other != nil && other.Record.IsDetached():
		problem := precheck.Problem{
			Severity: result.Unchecked, Remedy: "wait for that surge to end",
			Summary: fmt.Sprintf("pod %s is surging, and a Deployment surges one pod at a time", other.Name),
		}
		if other.Record.IsAbandoned(f.Clock.Now()) {
			problem.Severity = result.Blocks
			problem.Remedy = "nobody is running that surge, so undo it: " +
				text.Command("podberth evict %s -n %s --withdraw", other.Name, other.Namespace) + f.ConnectionFlags
		}
		f.waits(problem)
	}
}

// foreseeRoom looks for a place for the replacement, as the checks before a drain do.
func (f *forecast) foreseeRoom(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, evidenceLimit)
	defer cancel()
	snap, err := f.Evidence(bounded)
	if err != nil {
		snap = &snapshot.Snapshot{ObservedAt: f.Clock.Now()}
	}
	checker, home := f.checker, snap.Node(f.pod.Spec.NodeName)
	checker.Snapshot, checker.IsLeaving = snap, func(node string) bool { return node == f.pod.Spec.NodeName }
	checker.MayAddNode = plan.HasAutoscaler(snap, home)
	f.waits(doubts(checker.Surge(ctx, f.pod))...)
	if err != nil {
		f.unknown("run podberth diagnose"+f.ConnectionFlags,
			"the cluster could not be read, so the replacement may not fit: %v", err)
		return
	} else if !packing.SeesRoom(snap) {
		f.unknown("ask for the right to list all nodes and pods",
			"the other nodes could not be read, so the replacement may not fit")
		return
	}
	pod := plan.PodOf(f.pod)
	room := plan.ForecastRoom(snap, []*plan.Pod{pod}, nil, checker.IsLeaving)
	switch lack, isUnplaced := room.Unplaced[pod.Pod]; {
	case isUnplaced && checker.MayAddNode:
		f.unknown("run podberth capacity"+f.ConnectionFlags,
			"the replacement would find %s, unless the autoscaler adds a node", lack)
	case isUnplaced:
		f.waits(precheck.Problem{
			Severity: result.Blocks, Summary: "the replacement would find " + lack.String(),
			Remedy: "add a node or make room; podberth capacity shows what runs out",
		})
	case room.IsUnproven:
		f.unknown("run podberth capacity"+f.ConnectionFlags,
			"another node has room, but it may have no free IP address")
	case home != nil && !home.Unschedulable:
		f.warn(text.Command("kubectl cordon %s", home.Name)+f.ConnectionFlags,
			"node %s is not cordoned, and the surge fails if the replacement keeps landing there", home.Name)
	}
}
