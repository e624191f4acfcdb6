package diagnose

import (
	"slices"
	"time"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// budgetRecovery is how long a budget may stay closed while the replacement for the last evicted pod starts.
const budgetRecovery = 5 * time.Minute

// checkDrains finds pods that cannot leave a node that is being emptied.
func (a *analysis) checkDrains() {
	for _, node := range a.snapshot.Nodes {
		if !a.disruption.IsBeingEmptied(node) || a.isFirstAid(node) {
			continue
		}
		for _, pod := range a.snapshot.PodsOn(node.Name) {
			if !disruption.MustLeave(pod) || a.isSurging(pod) {
				continue
			}
			verdict := a.disruption.Eviction(pod)
			if !verdict.Allowed() && (verdict.Permanent() || a.isStuckClosed(verdict)) {
				a.failDrain(node, pod, verdict)
			}
		}
	}
}

// isFirstAid reports a node that fix has cordoned, with no wish to empty it.
func (a *analysis) isFirstAid(node *snapshot.Node) bool {
	return !slices.ContainsFunc(a.disruption.Activities(node), func(activity disruption.Activity) bool {
		return activity.Hold == nil || activity.Hold.Source != disruption.FromFirstAid
	})
}

func (a *analysis) isStuckClosed(verdict disruption.Verdict) bool {
	budget := verdict.Budgets[0]
	if budget.Allowed.IsFalse() {
		return a.hasLasted(budget.Allowed.Since, budgetRecovery)
	}
	// Older servers date nothing, but an unready pod of the budget does.
	return verdict.Obstacle != disruption.Unsynced && slices.ContainsFunc(a.disruption.PodsOf(budget), func(pod *snapshot.Pod) bool {
		return !pod.IsReady() && !pod.IsTerminal() && a.hasLasted(snapshot.Latest(pod.Created, pod.Ready().Since), budgetRecovery)
	})
}

func (a *analysis) failDrain(node *snapshot.Node, pod *snapshot.Pod, verdict disruption.Verdict) {
	budget := verdict.Budgets[0]
	f := newFinding(finding.DrainBlocked, string(verdict.Obstacle), budget.Subject(), "A pod cannot leave %s: %s.", node.Name, verdict.Why)
	if verdict.Obstacle == disruption.Overlap {
		f.Subject = pod.Subject()
	}
	f.Zone = node.Zone()
	if activities := a.disruption.Activities(node); len(activities) > 0 {
		f.Add(finding.FromState, "%s is being emptied (%s%s), and still runs %s", node.Name, activities[0].Marker, a.since(activities[0].Since), pod.Name)
	}
	for _, b := range verdict.Budgets {
		f.Add(finding.FromState, "budget %s has %s, needs %d and allows %s",
			b.Name, text.Count(b.CurrentHealthy, "healthy pod"), b.DesiredHealthy, text.Count(b.DisruptionsAllowed, "disruption"))
	}
	if verdict.Obstacle == disruption.NeverOpens && a.disruption.Owner(pod).Kind == snapshot.KindDeployment {
		f.Steps = append(f.Steps, finding.Cluster("Now: start the replacement first, which lets the budget open",
			text.Command("podberth evict -n %s %s --surge", pod.Namespace, pod.Name), "moves 1 pod, with no outage"),
			a.caseOf[node.Name].Drain("Or finish the whole drain that way"))
	}
	f.Steps = append(f.Steps, budgetStep(verdict.Remedy, verdict.Obstacle, budget))
	e := a.findings.add(f)
	e.Affected = append(e.Affected, pod.Subject())
}

func budgetStep(remedy string, obstacle disruption.Obstacle, budget *snapshot.Budget) finding.Step {
	if obstacle == disruption.Exhausted {
		return finding.Read(text.Sentence(remedy), text.Command("kubectl -n %s get pods -o wide", budget.Namespace))
	}
	return finding.Cluster(text.Sentence(remedy), text.Command("kubectl -n %s edit pdb %s", budget.Namespace, budget.Name), "the workload's protection changes")
}
