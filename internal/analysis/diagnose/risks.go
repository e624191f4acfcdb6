package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/internal/text"
)

const (
	// forgottenAfter is how long a cordon that nobody attends may stand before it is called forgotten.
	forgottenAfter = 24 * time.Hour
	// rolloutPause is how long a DaemonSet's rollout may go without a new pod before it counts as stuck.
	rolloutPause = 15 * time.Minute
)

// risks adds the remaining risks to those already found, and leaves out what a finding says has come true.
func (a *analysis) risks(found []finding.Finding) []finding.Finding {
	isFinding := func(code finding.Code, subject finding.Subject) bool {
		return a.findings.byKey[entryKey{code, subject}] != nil
	}
	outOfRanges := slices.ContainsFunc(a.findings.entries, func(e *entry) bool { return e.Code == finding.ClusterCIDRExhausted })
	risks := slices.Concat(found, a.driftRisks(), a.cordonRisks(), a.surgeRisks(), a.versionRisks())
	risks = slices.DeleteFunc(risks, func(risk finding.Finding) bool {
		switch {
		case risk.Code == finding.HeadroomLow && risk.Zone == "" && outOfRanges:
			return true
		case risk.Variant == string(disruption.Overlap):
			return slices.ContainsFunc(risk.Affected, func(pod finding.Subject) bool { return isFinding(finding.DrainBlocked, pod) })
		}
		return slices.ContainsFunc(supersededBy[risk.Code], func(code finding.Code) bool { return isFinding(code, risk.Subject) })
	})
	finding.Sort(risks)
	return risks
}

// supersededBy gives, for a risk, the findings that say that it has come true.
var supersededBy = map[finding.Code][]finding.Code{
	finding.HeadroomLow:       {finding.PodSubnetMissing, finding.SubnetExhausted, finding.SubnetFragmented, finding.PoolExhausted, finding.IPLeak},
	finding.MaxPodsAboveLimit: {finding.NodeIPLimit, finding.PoolExhausted},
	finding.BudgetUndrainable: {finding.DrainBlocked},
}

func (a *analysis) driftRisks() []finding.Finding {
	var risks []finding.Finding
	for _, daemonSet := range a.snapshot.Workloads {
		wanted := daemonSet.Component
		if daemonSet.Kind != snapshot.KindDaemonSet || wanted == nil || !wanted.Role.IsAgent() || wanted.Image == "" {
			continue
		}
		f := newFinding(finding.CNIDrift, "unpinned", daemonSet.Subject(), "The CNI's image is not pinned, so a new node may get another version.")
		if tag := wanted.Tag(); slices.Contains([]string{"", "latest", "master", "main", "stable"}, tag) && !strings.Contains(wanted.Image, "@") {
			f.Add(finding.FromState, "its image is %s", wanted.Image)
			f.Steps = append(f.Steps, finding.Cluster("Pin it to the version that runs now",
				text.Command("kubectl -n %s edit daemonset %s", daemonSet.Namespace, daemonSet.Name), "restarts the agent on every node"))
		}
		a.addDrift(f, daemonSet)
		if len(f.Evidence) > 0 {
			risks = append(risks, *f)
		}
	}
	return risks
}

func (a *analysis) addDrift(f *finding.Finding, daemonSet *snapshot.Workload) {
	var drifted []*snapshot.Pod
	var newest time.Time
	for _, pod := range a.snapshot.PodsOfRole(daemonSet.Component.Role) {
		if pod.Controller.Key != daemonSet.Key || pod.IsDeleting() {
			continue
		}
		if difference(pod.Component, daemonSet.Component) != "" {
			drifted = append(drifted, pod)
		} else {
			newest = snapshot.Latest(newest, pod.Created)
		}
	}
	rollingOut := daemonSet.Strategy != "OnDelete" && !a.hasLasted(newest, rolloutPause)
	if len(drifted) == 0 || rollingOut {
		return
	}
	f.Variant = "differs"
	f.Summary = fmt.Sprintf("%s %s from the DaemonSet, so a restart will change how %s.", text.Count(len(drifted), "running agent"),
		text.Agree(len(drifted), "differs", "differ"), text.Agree(len(drifted), "its node allocates", "their nodes allocate"))
	f.Add(finding.FromState, "%s has %s", drifted[0].Name, difference(drifted[0].Component, daemonSet.Component))
	f.Affected = subjects(drifted)
	f.Steps = append(f.Steps, finding.Cluster("Restart them one at a time, at a moment of your choosing",
		text.Command("kubectl -n %s delete pod %s", drifted[0].Namespace, drifted[0].Name), "new pods on the node wait while it starts"))
}

// difference names the first way in which a running agent departs from its template, or "".
// Only tags are compared, since admission may rewrite the registry.
func difference(running, wanted *snapshot.Component) string {
	if running.Tag() != wanted.Tag() && running.Tag() != "" {
		return fmt.Sprintf("version %s, and the DaemonSet %s", running.Tag(), cmp.Or(wanted.Tag(), "none"))
	}
	for _, name := range slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(running.Settings)), slices.Collect(maps.Keys(wanted.Settings))))) {
		if running.Settings[name] != wanted.Settings[name] {
			return fmt.Sprintf("%s=%s, and the DaemonSet %s", name, cmp.Or(running.Settings[name], "(unset)"), cmp.Or(wanted.Settings[name], "leaves it unset"))
		}
	}
	return ""
}

func (a *analysis) budgetRisks() []finding.Finding {
	var risks []finding.Finding
	for _, budget := range a.snapshot.Budgets {
		var f *finding.Finding
		pods := a.disruption.PodsOf(budget)
		shared := slices.IndexFunc(pods, func(pod *snapshot.Pod) bool { return len(a.disruption.BudgetsOf(pod)) > 1 && disruption.MustLeave(pod) })
		if why, never := a.disruption.NeverOpens(budget); never {
			f = newFinding(finding.BudgetUndrainable, string(disruption.NeverOpens), budget.Subject(), "The budget can never allow an eviction, so an ordinary drain will hang on it.")
			f.Add(finding.FromState, "budget %s %s", budget.Name, why)
			f.Steps = append(f.Steps, budgetStep("add a replica, or allow maxUnavailable: 1; until then, drain with --surge", disruption.NeverOpens, budget))
		} else if shared >= 0 {
			verdict := a.disruption.Eviction(pods[shared])
			if verdict.Obstacle != disruption.Overlap {
				continue
			}
			f = newFinding(finding.BudgetUndrainable, string(disruption.Overlap), budget.Subject(), "The budget shares a pod with another, so no drain can evict that pod.")
			f.Add(finding.FromState, "on %s, %s", pods[shared].Name, verdict.Why)
			f.Steps = append(f.Steps, budgetStep(verdict.Remedy, disruption.Overlap, budget))
		} else {
			continue
		}
		f.Affected = subjects(pods)
		risks = append(risks, *f)
	}
	return risks
}

func (a *analysis) cordonRisks() []finding.Finding {
	var risks []finding.Finding
	for _, node := range a.snapshot.Nodes {
		if !node.Unschedulable {
			continue
		}
		activities := a.disruption.Activities(node)
		if len(activities) == 0 || slices.ContainsFunc(activities, func(activity disruption.Activity) bool { return !a.isForgotten(activity) }) {
			continue
		}
		activity := activities[0]
		f := newFinding(finding.CordonForgotten, "unattended", node.Subject(), "The node is cordoned, and nobody is draining it.")
		f.Zone = node.Zone()
		f.Add(finding.FromState, "%s by %s%s", activity.Marker, activity.Actor, a.since(activity.Since))
		undo := text.Command("kubectl uncordon %s", node.Name)
		if activity.Hold != nil {
			undo = text.Command("podberth release %s", node.Name)
		}
		f.Steps = append(f.Steps, finding.Cluster("If the work is over, put it back in service", undo, finding.Nothing),
			a.caseOf[node.Name].Drain("Or finish the drain"))
		risks = append(risks, *f)
	}
	return risks
}

// isForgotten gives our own drain less time than a bare cordon, since its record proves that it was left half done.
func (a *analysis) isForgotten(activity disruption.Activity) bool {
	patience := forgottenAfter
	if activity.Hold != nil && activity.Hold.IsUnfinished() {
		patience = rolloutPause
	}
	return activity.Unattended && !activity.Since.IsZero() && a.hasLasted(activity.Since, patience)
}

// isSurging reports a pod whose replacement some engine is bringing up.
func (a *analysis) isSurging(pod *snapshot.Pod) bool {
	r, err := record.Decode(pod.UID, pod.Annotations)
	return err == nil && r.Surge != nil && !r.IsAbandoned(a.snapshot.ObservedAt)
}

func (a *analysis) surgeRisks() []finding.Finding {
	var risks []finding.Finding
	for _, pod := range a.snapshot.Pods {
		if len(pod.Annotations) == 0 || pod.IsDeleting() || pod.IsTerminal() {
			continue
		}
		r, err := record.Decode(pod.UID, pod.Annotations)
		if err != nil {
			a.notes = append(a.notes, note{pod.Subject(), fmt.Sprintf("Pod %s: %v.", pod.Key, err)})
		}
		if !r.IsDetached() || !r.IsAbandoned(a.snapshot.ObservedAt) {
			continue
		}
		f := newFinding(finding.SurgeAbandoned, "released", pod.Subject(), "A surge took the pod out of its ReplicaSet and was never finished, so no rollout will update it.")
		f.Add(finding.FromState, "it left ReplicaSet %s, and nothing has attended to it%s", r.Surge.ReplicaSet.Name, a.since(r.ExpiresAt))
		f.Affected, f.Repairs = []finding.Subject{pod.Subject()}, []finding.Repair{repairOf(finding.RollBackSurge, pod.Ref)}
		f.Steps = append(f.Steps, finding.Cluster("Roll it back", text.Command("podberth fix -n %s %s", pod.Namespace, "pod/"+pod.Name), "its replacement is removed"),
			finding.Cluster("Or finish it", text.Command("podberth evict -n %s %s --surge", pod.Namespace, pod.Name), finding.Nothing))
		risks = append(risks, *f)
	}
	return risks
}

// shutdownBugFixedIn gives, per minor version, the first kubelet that marks a pod unready when a shutdown ends it.
var shutdownBugFixedIn = map[uint]uint{22: 11, 23: 8, 24: 2}

func (a *analysis) versionRisks() []finding.Finding {
	var risks []finding.Finding
	for _, node := range a.snapshot.Nodes {
		if !strings.HasPrefix(node.KubeletVersion, "v1.2") {
			continue
		}
		running, err := version.ParseGeneric(node.KubeletVersion)
		if err != nil || running.Patch() >= shutdownBugFixedIn[running.Minor()] {
			continue
		}
		fixed := fmt.Sprintf("1.%d.%d", running.Minor(), shutdownBugFixedIn[running.Minor()])
		f := newFinding(finding.KnownBug, "shutdown-"+fixed, node.Subject(),
			"This kubelet leaves terminated pods in endpoints after each node shutdown. Kubernetes %s fixes it.", fixed)
		f.Zone = node.Zone()
		f.Add(finding.FromState, "the kubelet is %s (kubernetes/kubernetes#109718)", node.KubeletVersion)
		f.Steps = append(f.Steps, a.caseOf[node.Name].Drain("Upgrade the control plane and nodes to "+fixed+" or later; until then, drain before each shutdown"))
		risks = append(risks, *f)
	}
	return risks
}
