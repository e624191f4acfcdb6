package defrag

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// steps returns what to do, in order.
func (p *planner) steps(plan *Plan, leaving []*snapshot.Node) []finding.Step {
	var steps []finding.Step
	if plan.NeedsSubnet || !plan.Feasible {
		steps = append(steps, finding.Read("Find a free CIDR for a new pod subnet in the zone. "+
			"This prints the commands that add it. After you have run them, plan again",
			text.Command("podberth capacity --propose-subnet --zone %s", plan.Zone)))
	}
	if len(plan.Leaked) > 0 {
		steps = append(steps, p.deleteInterfaces(
			"Delete "+text.Count(len(plan.Leaked), "leaked ENI")+", which moves no pod", plan.Leaked))
	}
	if !plan.Feasible {
		if plan.MostBlocks > plan.FreeBlocksBefore {
			steps = append(steps,
				finding.Read("Or plan for as many blocks as can be freed. Add the other flags that you used",
					text.Command("podberth defrag --subnet %s --blocks ", plan.Subnet)+fmt.Sprint(plan.MostBlocks)))
		}
		return steps
	}
	if unreserved := p.unreserved(plan); len(unreserved) > 0 {
		what, disrupts := "Reserve the blocks for prefixes, so that nothing else takes an IP address in them",
			finding.Nothing
		if !p.model.WantsPrefixes() {
			what, disrupts = "Only if you are about to turn prefix delegation on: reserve the blocks for prefixes",
				"pods cannot use these IP addresses until prefix delegation is on"
		}
		reserve := p.account.Cloud.Prefixes.Reserve(p.snapshot, plan.Subnet, unreserved)
		steps = append(steps, finding.Cloud(what, reserve, disrupts))
	}
	if len(leaving) > 0 {
		steps = append(steps, p.nodeSteps(plan, leaving)...)
	}
	if len(steps) > 0 {
		steps = append(steps,
			finding.Read("Check that no IP address in the blocks is in use now",
				text.Command("podberth map %s", plan.Subnet)))
	}
	return steps
}

func (p *planner) deleteInterfaces(what string, ids []string) finding.Step {
	return finding.Cloud(what, p.account.Cloud.Prefixes.DeleteInterfaces(p.snapshot, ids), finding.Nothing)
}

// unreserved returns the blocks that the plan frees or counts on and that are not reserved yet, with neighbours joined.
func (p *planner) unreserved(plan *Plan) []string {
	if len(plan.Freed) == 0 {
		return nil
	}
	var ranges []netip.Prefix
	for _, block := range p.account.Blocks {
		if block.ForPrefixes || block.Kind != blocks.Free && !slices.Contains(plan.Freed, block.CIDR) {
			continue
		}
		for ranges = append(ranges, block.CIDR); len(ranges) > 1; {
			low, high := ranges[len(ranges)-2], ranges[len(ranges)-1]
			joined := netip.PrefixFrom(low.Addr(), low.Bits()-1)
			if low.Bits() != high.Bits() || joined != joined.Masked() || !joined.Contains(high.Addr()) {
				break
			}
			ranges = append(ranges[:len(ranges)-2], joined)
		}
	}
	return cloud.Convert(ranges, netip.Prefix.String)
}

func (p *planner) nodeSteps(plan *Plan, leaving []*snapshot.Node) []finding.Step {
	var steps []finding.Step
	provider, elsewhere := p.account.Cloud, plan.Replacement.Subnet
	if plan.Replacement.NeedsNodeGroup {
		var pools []string
		for _, node := range leaving {
			if !slices.Contains(pools, node.Pool()) {
				pools = append(pools, node.Pool())
				step := provider.Commands.UseSubnet(p.snapshot, node, cloud.NewSubnet{ID: elsewhere})
				step.Text = fmt.Sprintf("Start the replacement nodes%s in %s. %s", ofPool(node), elsewhere, step.Text)
				steps = append(steps, step)
			}
		}
	}
	drain := p.drainStep(plan, leaving)
	steps = append(steps, drain)
	for _, terminate := range provider.Prefixes.Terminate(p.snapshot, leaving, plan.Replacement.NeedsNodeGroup) {
		// A drain that has finished succeeds again at once, so it guards the step that cannot be undone.
		terminate.Command = drain.Command + " && " + terminate.Command
		terminate.Disrupts = "moves any remaining pods, then deletes the machine, which " + terminate.Disrupts
		steps = append(steps, terminate)
	}
	var survivors []string
	for _, node := range leaving {
		for _, attached := range p.snapshot.InterfacesOf(node) {
			if attached.Subnet == plan.Subnet && attached.OutlivesInstance() &&
				provider.OwnerOf(p.snapshot, attached).MadeByCNI {
				survivors = append(survivors, attached.ID)
			}
		}
	}
	if len(survivors) > 0 {
		steps = append(steps, p.deleteInterfaces("After the nodes are terminated, delete the CNI's "+
			text.Count(len(survivors), "ENI")+" left behind", survivors))
	}
	return steps
}

func ofPool(node *snapshot.Node) string {
	if node.Pool() == "" {
		return ""
	}
	return " for " + node.Pool()
}

func (p *planner) drainStep(plan *Plan, leaving []*snapshot.Node) finding.Step {
	var names []string
	withData := 0
	for _, node := range leaving {
		names = append(names, node.Name)
		for _, pod := range p.snapshot.PodsOn(node.Name) {
			if disruption.MustLeave(pod) && pod.HasEmptyDir {
				withData++
			}
		}
	}
	command, disrupts := "podberth drain "+text.Words(names)+" --surge --ignore-daemonsets", "moves "+text.Count(plan.PodsMoved, "pod")
	if withData > 0 {
		command, disrupts = command+" --delete-emptydir-data", disrupts+", and deletes the emptyDir data of "+text.Count(withData, "pod")
	}
	if inTheWay := cloud.Convert(plan.Budgets, func(b Budget) string { return b.Name }); len(inTheWay) > 0 {
		disrupts += "; may be held up by " + text.Agree(len(inTheWay), "PDB ", "PDBs ") + text.List(inTheWay, 3)
	}
	return finding.Cluster("Drain "+text.Agree(len(names), "the node", "the nodes")+
		". Draining alone frees almost no IP addresses", command, disrupts)
}
