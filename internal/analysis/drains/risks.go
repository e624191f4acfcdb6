package drains

import (
	"fmt"
	"slices"
	"strings"
	"time"

	lifecycle "github.com/podberth/podberth/api/lifecycle/v1alpha1"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/drainers"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/internal/text"
)

const (
	// forgottenAfter is how long a cordon that nobody attends may stand before it is called forgotten.
	forgottenAfter = 24 * time.Hour
	// unfinishedAfter is the same for a drain of our own that was left half done.
	unfinishedAfter = 15 * time.Minute
)

func (a *analysis) findBudgetRisks() {
	isShared := func(pod *snapshot.Pod) bool {
		return len(a.disruption.BudgetsOf(pod)) > 1 && disruption.MustLeave(pod)
	}
	for _, budget := range a.snapshot.Budgets {
		if drainers.Guards(budget) {
			continue // It is closed by design, and its operator opens it when a drain is safe.
		}
		var f *finding.Finding
		pods := a.disruption.PodsOf(budget)
		if why, never := a.disruption.NeverOpens(budget); never {
			f = finding.New(finding.BudgetUndrainable, string(disruption.NeverOpens), budget.Subject(),
				"This PDB can never allow an eviction, so a normal drain will hang.")
			f.Add(finding.FromState, "in PDB %s, %s", budget.Name, why)
			f.Advise(budgetStep("add a replica, or set maxUnavailable: 1. Until then, drain with --surge",
				disruption.NeverOpens, budget))
			a.noteSkippedNodes(f, budget)
		} else if shared := slices.IndexFunc(pods, isShared); shared >= 0 {
			verdict := a.disruption.Eviction(pods[shared])
			if verdict.Obstacle != disruption.Overlap {
				continue
			}
			f = finding.New(finding.BudgetUndrainable, string(disruption.Overlap), budget.Subject(),
				"This PDB and another one select the same pod, so no drain can evict that pod.")
			f.Add(finding.FromState, "on %s, %s", pods[shared].Name, verdict.Why)
			f.Advise(budgetStep(verdict.Remedy, disruption.Overlap, budget))
		} else {
			continue
		}
		f.Affected = snapshot.Subjects(pods)
		a.Risks = append(a.Risks, *f)
	}
}

// noteSkippedNodes says what a budget that never opens does to an autoscaler, and what protects its pods instead.
func (a *analysis) noteSkippedNodes(f *finding.Finding, budget *snapshot.Budget) {
	var tool string
	var nodes []string
	for _, pod := range a.disruption.PodsOf(budget) {
		if name := drainers.SkipsClosedBudgets(a.snapshot.Node(pod.Node)); name != "" && disruption.MustLeave(pod) {
			tool, nodes = name, append(nodes, pod.Node)
		}
	}
	if slices.Sort(nodes); len(nodes) == 0 {
		return
	}
	f.Summary += " " + tool + " will skip the nodes of these pods when it consolidates nodes or replaces drifted ones."
	f.Add(finding.FromState, "%s manages %s", tool, text.List(slices.Compact(nodes), 3))
	f.Advise(finding.Cluster("To keep a single replica serving under "+tool+", turn on podberth's webhook, "+
		"label the namespace, and then delete this PDB or give it maxUnavailable: 1",
		text.Command("kubectl label namespace %s "+lifecycle.ProtectLabel+"=surge", budget.Namespace), finding.Nothing))
}

func (a *analysis) findCordonRisks() {
	for _, node := range a.snapshot.Nodes {
		if !node.Unschedulable {
			continue
		}
		activities := a.disruption.Activities(node)
		if len(activities) == 0 || slices.ContainsFunc(activities, func(activity disruption.Activity) bool {
			return !a.isForgotten(activity)
		}) {
			continue
		}
		activity := activities[0]
		f := finding.New(finding.CordonForgotten, "unattended", node.Subject(),
			"The node is cordoned, and nobody is draining it.")
		f.Zone = node.Zone()
		f.Add(finding.FromState, "%s by %s%s", activity.Marker, activity.Actor, a.snapshot.For(activity.Since))
		undo := text.Command("kubectl uncordon %s", node.Name)
		if activity.Hold != nil {
			undo = text.Command("podberth release %s", node.Name)
		}
		f.Advise(
			finding.Cluster("If the maintenance is over, uncordon the node", undo, finding.Nothing),
			a.drain(node, "Or finish the drain"))
		a.Risks = append(a.Risks, *f)
	}
}

// isForgotten gives our own drain less time than a bare cordon, since its record proves that it was left half done.
func (a *analysis) isForgotten(activity disruption.Activity) bool {
	timeout := forgottenAfter
	if activity.Hold != nil && activity.Hold.IsUnfinished() {
		timeout = unfinishedAfter
	}
	return activity.Unattended && !activity.Since.IsZero() && a.snapshot.HasLasted(activity.Since, timeout)
}

// isSurging reports a pod whose replacement some engine is bringing up.
func (a *analysis) isSurging(pod *snapshot.Pod) bool {
	r, err := record.Decode(pod.UID, pod.Annotations)
	return err == nil && r.Surge != nil && !r.IsAbandoned(a.snapshot.ObservedAt)
}

func (a *analysis) findSurgeRisks() {
	for _, pod := range a.snapshot.Pods {
		if len(pod.Annotations) == 0 || pod.IsDeleting() || pod.IsTerminal() {
			continue
		}
		r, err := record.Decode(pod.UID, pod.Annotations)
		if err != nil {
			a.Notes = append(a.Notes, finding.NewNote(pod.Subject(), "Pod %s: %v.", pod.Key, err))
		}
		if !r.IsDetached() || !r.IsAbandoned(a.snapshot.ObservedAt) {
			continue
		}
		f := finding.New(finding.SurgeAbandoned, "released", pod.Subject(),
			"A surge eviction removed this pod from its ReplicaSet and never finished, so rollouts will not "+
				"update the pod.")
		f.Add(finding.FromState, "it was removed from ReplicaSet %s, and no podberth process has worked on it%s",
			r.Surge.ReplicaSet.Name,
			a.snapshot.For(r.ExpiresAt))
		f.Affected, f.Repairs = []finding.Subject{pod.Subject()}, []finding.Repair{pod.Repair(finding.RollBackSurge)}
		f.Advise(finding.Fix("Roll back the surge",
			text.Command("podberth fix -n %s %s", pod.Namespace, "pod/"+pod.Name), "removes the replacement pod"),
			finding.Cluster("Or finish the eviction",
				text.Command("podberth evict -n %s %s --surge", pod.Namespace, pod.Name),
				finding.Nothing))
		a.Risks = append(a.Risks, *f)
	}
}

// shutdownBugFixedIn gives, per minor version, the first kubelet that marks a pod unready when a shutdown ends it.
var shutdownBugFixedIn = map[uint]uint{22: 11, 23: 8, 24: 2}

func (a *analysis) findVersionRisks() {
	for _, node := range a.snapshot.Nodes {
		if !strings.HasPrefix(node.KubeletVersion, "v1.2") {
			continue
		}
		running, err := version.ParseGeneric(node.KubeletVersion)
		if err != nil || running.Patch() >= shutdownBugFixedIn[running.Minor()] {
			continue
		}
		fixed := fmt.Sprintf("1.%d.%d", running.Minor(), shutdownBugFixedIn[running.Minor()])
		f := finding.New(finding.KnownBug, "shutdown-"+fixed, node.Subject(),
			"This kubelet version leaves terminated pods in Service endpoints after a node shutdown. "+
				"Kubernetes %s fixes the bug.", fixed)
		f.Zone = node.Zone()
		f.Add(finding.FromState, "the kubelet is %s (kubernetes/kubernetes#109718)", node.KubeletVersion)
		f.Advise(a.drain(node,
			"Only when you are about to shut this node down, drain it first. "+
				"The permanent fix is to upgrade the control plane and the nodes to "+fixed+" or later"))
		a.Risks = append(a.Risks, *f)
	}
}
