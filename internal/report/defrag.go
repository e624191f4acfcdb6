package report

import (
	"fmt"
	"io"
	"strconv"

	"github.com/podberth/podberth/internal/analysis/defrag"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// listedOfPlan is how many nodes, pins or budgets a plan's text lists.
const listedOfPlan = 8

// Defrag writes a plan.
func Defrag(w io.Writer, terminal Terminal, s *snapshot.Snapshot, plan *defrag.Plan) error {
	page := NewPage(terminal)
	page.Line(Faint, evidenceLine(s))
	page.Blank()
	for _, warning := range plan.Warnings {
		page.Hang("! ", Warn, warning)
	}
	if len(plan.Warnings) > 0 {
		page.Blank()
	}
	page.Line(Strong, plan.Subnet+"  "+plan.CIDR.String()+"  "+plan.Zone)
	if plan.Feasible {
		page.Hang("✓ ", Good, planSentence(plan))
	} else {
		page.Hang("✗ ", Bad, planSentence(plan))
	}
	page.Blank()
	for _, section := range planSections(plan) {
		label := "  " + pad(section.Label, 11)
		for _, line := range section.Lines {
			page.Hang(label, Plain, line)
			label = pad("", len(label))
		}
	}
	page.nextSteps(plan.Steps)
	page.missingEvidence(plan.Gaps)
	return page.writeTo(w)
}

func planSentence(plan *defrag.Plan) string {
	result := fmt.Sprintf("raises the number of free /28 blocks from %d to %d", plan.FreeBlocksBefore,
		plan.FreeBlocksAfter)
	leaked := text.Count(len(plan.Leaked), "leaked ENI")
	shortfall := fmt.Sprintf("The blocks cannot be freed: the target is %d, but at most %d can be free",
		plan.BlocksWanted, plan.MostBlocks)
	switch {
	case !plan.Feasible && len(plan.Nodes) > 0:
		return fmt.Sprintf("%s, by replacing %s and moving %s.", shortfall, text.Count(len(plan.Nodes), "node"),
			text.Count(plan.PodsMoved, "pod"))
	case !plan.Feasible:
		return shortfall + "."
	case len(plan.Freed) == 0:
		return fmt.Sprintf("Nothing to do: %s %s free already.", text.Count(plan.FreeBlocksBefore, "block"), text.Agree(plan.FreeBlocksBefore, "is", "are"))
	case len(plan.Nodes) == 0:
		return fmt.Sprintf("Deleting %s %s, and moves no pod.", leaked, result)
	}
	action := "Replacing " + text.Count(len(plan.Nodes), "node")
	if len(plan.Leaked) > 0 {
		action = "Deleting " + leaked + " and replacing " + text.Count(len(plan.Nodes), "node")
	}
	proof := "No plan moves fewer pods"
	if !plan.Optimal {
		proof = fmt.Sprintf("This is the best plan found, and any plan must move at least %d", plan.LowerBound)
	}
	return fmt.Sprintf("%s %s, and moves %s. %s.", action, result, text.Count(plan.PodsMoved, "pod"), proof)
}

type planSection struct {
	Label string
	Lines []string
}

func planSections(plan *defrag.Plan) []planSection {
	var sections []planSection
	add := func(label string, lines ...string) {
		if len(lines) > listedOfPlan+1 {
			lines = append(lines[:listedOfPlan],
				fmt.Sprintf("and %d more (use -o json to list them)", len(lines)-listedOfPlan))
		}
		if len(lines) > 0 {
			sections = append(sections, planSection{label, lines})
		}
	}
	if plan.PodsWaiting > 0 {
		add("Waiting", text.Count(plan.PodsWaiting, "pod")+text.Agree(plan.PodsWaiting, " needs", " need")+" a new prefix")
	}
	if plan.Feasible && len(plan.Nodes) > 0 {
		add("Replace", mapped(plan.Nodes, func(node defrag.Node) string { return node.Name + ", " + text.Count(node.Pods, "pod") })...)
		add("Addresses", replacementLines(plan)...)
		add("Net gain", netGain(plan))
		add("PDBs", mapped(plan.Budgets, func(budget defrag.Budget) string {
			if budget.Blocks {
				return "blocks the drain of " + text.List(budget.Nodes, 2) + ": " + budget.Why
			}
			return "slows the drain: " + budget.Why
		})...)
	}
	if !plan.Feasible {
		add("Pinned by", mapped(plan.Pins, func(pin defrag.Pin) string { return pin.Owner + ", in " + text.Count(pin.Blocks, "block") })...)
		add("Size", fmt.Sprintf("a /%d has only %s for prefixes, because its first and last blocks cannot be used",
			plan.CIDR.Bits(), text.Count(plan.DelegableBlocks, "block")))
	}
	add("Kept", mapped(plan.Kept, func(kept defrag.Kept) string { return withoutDomain(kept.Name) + ": " + kept.Reason })...)
	if plan.Unrestricted != nil {
		add("Trade-off", keepingCost(plan))
	}
	add("Options", mapped(plan.Options, func(option defrag.Option) string {
		return fmt.Sprintf("--blocks %d replaces %s and moves %s", option.Blocks, text.Count(option.Nodes, "node"), text.Count(option.PodsMoved, "pod"))
	})...)
	return sections
}

func mapped[T, U any](items []T, describe func(T) U) []U {
	lines := make([]U, len(items))
	for i, item := range items {
		lines[i] = describe(item)
	}
	return lines
}

func replacementLines(plan *defrag.Plan) []string {
	r := plan.Replacement
	if r.Subnet != "" {
		lines := []string{"the replacement nodes and the evicted pods get IP addresses in " + r.Subnet}
		if r.NeedsNodeGroup && r.BlocksRetaken.Value > 0 {
			lines = append(lines, "if they stayed in this subnet, they would take "+text.Count(r.BlocksRetaken.Value, "block")+" of it")
		}
		return lines
	}
	lines := []string{fmt.Sprintf("other nodes, in any zone, have IP addresses for %d of %s", r.OnOtherNodes,
		text.Count(r.Pods, "moved or waiting pod"))}
	if r.BlocksRetaken.Known {
		lines = append(lines, "the replacement nodes start in this subnet. They and their pods take "+
			text.Count(r.BlocksRetaken.Value, "free block"))
	}
	return lines
}

func netGain(plan *defrag.Plan) string {
	if !plan.NetGain.Known {
		return "unknown"
	}
	return text.Count(plan.NetGain.Value, "block") + " of the " + strconv.Itoa(len(plan.Freed)) + " freed"
}

func keepingCost(plan *defrag.Plan) string {
	free := plan.Unrestricted
	switch {
	case !plan.Feasible && free.Feasible:
		return "the target could be reached by replacing the kept nodes too, which moves " +
			text.Count(free.PodsMoved, "pod")
	case !plan.Feasible:
		return text.Count(free.Blocks-plan.MostBlocks, "block") +
			": if the kept nodes could be replaced, the most would be " + strconv.Itoa(free.Blocks)
	case free.PodsMoved < plan.PodsMoved:
		return fmt.Sprintf("%s: if the kept nodes could be replaced, the plan would move %d",
			text.Count(plan.PodsMoved-free.PodsMoved, "more pod"), free.PodsMoved)
	}
	return "nothing: no plan was found that moves fewer pods by replacing the kept nodes"
}
