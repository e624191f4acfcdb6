// Package drains finds what holds up the emptying of a node, and what earlier drains have left behind.
package drains

import (
	"fmt"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/drainers"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// budgetRecovery is how long a budget may stay closed while the replacement for the last evicted pod starts.
const budgetRecovery = 5 * time.Minute

// Result is what Check found.
type Result struct {
	// Findings has one entry for each pod that is held, so several may share a subject.
	Findings []*finding.Finding
	// Open are pods that seem to be held, where the evidence does not prove it.
	Open  []*finding.Finding
	Risks []finding.Finding
	Notes []finding.Note
}

type analysis struct {
	Result
	snapshot   *snapshot.Snapshot
	disruption *disruption.Cluster
}

// Check examines a sealed snapshot.
func Check(s *snapshot.Snapshot) Result {
	a := &analysis{snapshot: s, disruption: disruption.In(s)}
	a.checkDrains()
	a.checkRefusals()
	a.checkTables()
	a.findBudgetRisks()
	a.findCordonRisks()
	a.findSurgeRisks()
	a.findVersionRisks()
	return a.Result
}

// checkDrains finds pods that cannot leave a node that is being emptied.
func (a *analysis) checkDrains() {
	for _, node := range a.snapshot.Nodes {
		if !a.disruption.IsBeingEmptied(node) || a.isFirstAid(node) {
			continue
		}
		for _, pod := range a.snapshot.PodsOn(node.Name) {
			if a.checkTerminating(node, pod) || !disruption.MustLeave(pod) || a.isSurging(pod) {
				continue
			}
			verdict := a.disruption.Eviction(pod)
			if !verdict.Allowed() && (verdict.Permanent() || a.isStuckClosed(verdict)) {
				a.failDrain(node, pod, verdict)
			} else if verdict.Allowed() && !pod.IsDeleting() {
				a.checkOtherHolders(node, pod)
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
		return a.snapshot.HasLasted(budget.Allowed.Since, budgetRecovery)
	}
	// Older servers date nothing, but an unready pod of the budget does.
	return verdict.Obstacle != disruption.Unsynced &&
		slices.ContainsFunc(a.disruption.PodsOf(budget), func(pod *snapshot.Pod) bool {
			return !pod.IsReady() && !pod.IsTerminal() &&
				a.snapshot.HasLasted(snapshot.Latest(pod.Created, pod.Ready().Since), budgetRecovery)
		})
}

func (a *analysis) failDrain(node *snapshot.Node, pod *snapshot.Pod, verdict disruption.Verdict) {
	budget := verdict.Budgets[0]
	f := finding.New(finding.DrainBlocked, string(verdict.Obstacle), budget.Subject(),
		"Node %s cannot be drained: %s.",
		node.Name, verdict.Why)
	if verdict.Obstacle == disruption.Overlap {
		f.Subject = pod.Subject()
	}
	f.Zone = node.Zone()
	if activities := a.disruption.Activities(node); len(activities) > 0 {
		f.Add(finding.FromState, "%s is cordoned or being drained (%s%s), and still runs %s", node.Name,
			activities[0].Marker,
			a.snapshot.For(activities[0].Since), pod.Name)
	}
	for _, b := range verdict.Budgets {
		f.Add(finding.FromState, "PDB %s has %s, needs %d and allows %s",
			b.Name, text.Count(b.CurrentHealthy, "healthy pod"), b.DesiredHealthy,
			text.Count(b.DisruptionsAllowed, "disruption"))
	}
	if verdict.Obstacle == disruption.NeverOpens && a.disruption.Owner(pod).Kind == snapshot.KindDeployment &&
		!drainers.Guards(budget) {
		f.Advise(
			finding.Cluster("Now: start a replacement pod first, so that the PDB allows the eviction",
				text.Command("podberth evict -n %s %s --surge", pod.Namespace, pod.Name),
				"moves 1 pod, with no outage"),
			a.drain(node, "Or drain the whole node. --surge starts each replacement first, so that the PDB allows it"))
	}
	f.Advise(budgetStep(verdict.Remedy, verdict.Obstacle, budget))
	f.Affected = []finding.Subject{pod.Subject()}
	a.Findings = append(a.Findings, f)
}

func budgetStep(remedy string, obstacle disruption.Obstacle, budget *snapshot.Budget) finding.Step {
	if owner, isOwned := drainers.OwnerOf(budget); isOwned && obstacle != disruption.Exhausted {
		return finding.Read(owner.Advice, owner.Command)
	}
	if obstacle == disruption.Exhausted {
		return finding.Read(text.Sentence(remedy), text.Command("kubectl -n %s get pods -o wide", budget.Namespace))
	}
	return finding.Cluster(text.Sentence(remedy),
		text.Command("kubectl -n %s edit pdb %s", budget.Namespace, budget.Name),
		"the edited PDB may let more pods be evicted at once")
}

func (a *analysis) drain(node *snapshot.Node, what string) finding.Step {
	return Step(a.snapshot, a.disruption, node, what)
}

// Step returns the step that empties a node, naming the budgets in its way.
func Step(s *snapshot.Snapshot, cluster *disruption.Cluster, node *snapshot.Node, what string) finding.Step {
	var moved int
	var inTheWay []string
	for _, pod := range s.PodsOn(node.Name) {
		if node.Name == "" || !disruption.MustLeave(pod) {
			continue
		}
		moved++
		if verdict := cluster.Eviction(pod); !verdict.Allowed() {
			for _, budget := range verdict.Budgets {
				inTheWay = append(inTheWay, budget.String())
			}
		}
	}
	disrupts := "moves " + text.Count(moved, "pod")
	if node.Name == "" || !s.Coverage.CoversPodsOn(node.Name) {
		disrupts = "moves the node's pods"
	}
	slices.Sort(inTheWay)
	if inTheWay = slices.Compact(inTheWay); len(inTheWay) > 0 {
		disrupts += fmt.Sprintf("; %s %s currently %s eviction", text.Agree(len(inTheWay), "PDB", "PDBs"),
			text.List(inTheWay, 3), text.Agree(len(inTheWay), "refuses", "refuse"))
	}
	command := text.Command("podberth drain %s --surge --ignore-daemonsets", node.NameInCommand())
	return finding.Cluster(what, command, disrupts)
}
