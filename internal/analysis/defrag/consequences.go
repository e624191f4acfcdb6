package defrag

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

func (plan *Plan) warnf(format string, args ...any) {
	plan.Warnings = append(plan.Warnings, fmt.Sprintf(format, args...))
}

// addConsequences works out where the displaced pods and the replacement nodes get addresses, and what gain that leaves.
func (p *planner) addConsequences(plan *Plan, leaving []*snapshot.Node) {
	freed := len(plan.Freed)
	r := p.model.Replace(leaving, plan.Subnet, freed)
	plan.Replacement = r
	switch {
	case r.Subnet != "":
		plan.NetGain = cni.Known(freed)
	case r.BlocksRetaken.Known:
		plan.NetGain = cni.Known(freed - r.BlocksRetaken.Value)
	}
	if r.Subnet != "" || len(leaving) == 0 || !plan.Feasible {
		return
	}
	if r.OnOtherNodes < r.Pods {
		plan.NeedsSubnet = true
		plan.warnf("The evicted pods have nowhere to go: the other nodes have IP addresses for only %d of the %d.",
			r.OnOtherNodes, r.Pods)
	}
	switch left := plan.FreeBlocksBefore + plan.NetGain.Value; {
	case !plan.NetGain.Known:
		plan.warnf("The replacement nodes may use every block that is freed. " +
			"Their instance type or CNI settings are not known, so podberth cannot tell.")
	case plan.NetGain.Value <= 0:
		plan.NeedsSubnet = true
		plan.warnf("The evicted pods and the replacement nodes would use up the %s that this frees.",
			text.Count(freed, "block"))
	case r.Stranded > 0:
		plan.NeedsSubnet = true
		plan.warnf("%s would get no IP addresses.", text.Count(r.Stranded, "replacement node"))
	case left < plan.BlocksWanted:
		plan.warnf(
			"The evicted pods and the replacement nodes take %d of the %s freed, which leaves %d free instead of %d.",
			r.BlocksRetaken.Value, text.Count(freed, "block"), left, plan.BlocksWanted)
	}
}

// addCaveats names what could make the plan wrong.
func (p *planner) addCaveats(plan *Plan, request Request) {
	s := p.snapshot
	for _, selector := range request.Keep {
		if !slices.ContainsFunc(s.Nodes, func(node *snapshot.Node) bool { return selector.Matches(labels.Set(node.Labels)) }) {
			plan.warnf("--keep %s selects no node, so it protects nothing.", selector)
		}
	}
	if p.account.Unattributed > 0 {
		plan.warnf("The cloud reports %s on no listed ENI, so a block that this plan counts as free may be in use.",
			text.Count(p.account.Unattributed, "used IP address"))
	}
	if len(plan.Nodes) > 0 && !s.Coverage.Touches(snapshot.KindBudget) &&
		!slices.ContainsFunc(plan.Gaps, func(gap snapshot.Gap) bool { return gap.Kind == snapshot.KindBudget }) {
		plan.Gaps = append(plan.Gaps, snapshot.Gap{
			Kind:    snapshot.KindBudget,
			Summary: "No PodDisruptionBudget (PDB) was read. A PDB could slow or block the drain.",
			Remedy:  "If the cluster has any, run this command and pass the file with -f.",
			Command: "kubectl get poddisruptionbudgets -A -o yaml > budgets.yaml",
		})
	}
}

// budgets returns those that refuse an eviction for good, or allow fewer at once than the plan needs.
func (p *planner) budgets(leaving []*snapshot.Node) []Budget {
	found := map[*snapshot.Budget]*Budget{}
	for _, node := range leaving {
		for _, pod := range p.snapshot.PodsOn(node.Name) {
			if !disruption.MustLeave(pod) {
				continue
			}
			verdict := p.disruption.Eviction(pod)
			for _, budget := range verdict.Budgets {
				if found[budget] == nil {
					found[budget] = &Budget{Name: budget.String()}
				}
				found[budget].add(node, verdict)
			}
		}
	}
	var budgets []Budget
	for _, budget := range slices.SortedFunc(maps.Keys(found), func(a, b *snapshot.Budget) int { return a.Compare(b.Key) }) {
		entry := found[budget]
		if entry.Why == "" && entry.Pods > budget.DisruptionsAllowed {
			entry.Why = fmt.Sprintf("PDB %s allows %d of its %s to be evicted at a time", entry.Name,
				budget.DisruptionsAllowed, text.Count(entry.Pods, "affected pod"))
		}
		if entry.Why != "" {
			budgets = append(budgets, *entry)
		}
	}
	return budgets
}

func (b *Budget) add(node *snapshot.Node, verdict disruption.Verdict) {
	if b.Pods++; !slices.Contains(b.Nodes, node.Name) {
		b.Nodes = append(b.Nodes, node.Name)
	}
	if !verdict.Allowed() && !b.Blocks {
		b.Blocks, b.Why = verdict.Permanent(), verdict.Why+"; "+verdict.Remedy
	}
}
