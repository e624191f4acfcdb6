package defrag

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/drainers"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/defrag/kunion"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Request is what to plan.
type Request struct {
	// Subnet may be empty when only one is fragmented.
	Subnet string
	// Blocks is how many must be free. Zero aims at what the waiting pods need.
	Blocks int
	// Keep selects, by their labels, nodes that must not go.
	Keep []labels.Selector
	// Sketch plans with a tenth of the effort and prices no other target, for a report that is about something else.
	Sketch bool
}

// planner is one subnet's nodes and blocks.
type planner struct {
	snapshot   *snapshot.Snapshot
	model      *capacity.Model
	disruption *disruption.Cluster
	account    *blocks.Map
	// holders are the nodes that hold a delegable block, by name, and kept says why some of them must stay.
	holders []*snapshot.Node
	kept    map[*snapshot.Node]string
}

// Make plans the defragmentation of a subnet.
func Make(network *cni.Network, request Request) (*Plan, error) {
	s := network.Snapshot
	p := &planner{snapshot: s, model: capacity.New(network), disruption: disruption.In(s)}
	var err error
	if p.account, err = p.chooseSubnet(request.Subnet); err != nil {
		return nil, err
	}
	if err := p.findHolders(request.Keep); err != nil {
		return nil, err
	}
	subnet := p.account.Subnet
	plan := &Plan{
		APIVersion: finding.APIVersion, Kind: "DefragPlan", ObservedAt: s.ObservedAt, Subnet: subnet.ID, CIDR: subnet.CIDR, Zone: subnet.Zone,
		FreeBlocksBefore: p.account.Free, DelegableBlocks: p.account.Delegable, Pins: p.pins(), Gaps: p.model.Gaps(),
	}
	var awaited int
	awaited, plan.PodsWaiting = p.model.BlocksAwaited(subnet.ID)
	plan.BlocksWanted = cmp.Or(request.Blocks, awaited, 1)
	if err := p.checkFreeCount(plan.BlocksWanted); err != nil {
		return nil, err
	}

	problem := p.problem(p.kept, plan.BlocksWanted)
	effort := kunion.Thorough
	if request.Sketch {
		effort = kunion.Quick
	}
	solution := kunion.Solve(problem, effort)
	plan.MostBlocks, plan.Feasible = len(problem.Sets), len(problem.Sets) >= plan.BlocksWanted
	plan.PodsMoved, plan.LowerBound, plan.Optimal = solution.Cost, solution.LowerBound, plan.Feasible && solution.Cost == solution.LowerBound
	var leaving []*snapshot.Node
	for _, item := range solution.Items {
		node := p.holders[item]
		leaving = append(leaving, node)
		plan.Nodes = append(plan.Nodes, Node{Name: node.Name, Instance: node.InstanceID(), NodePool: node.Pool(), Pods: problem.Costs[item]})
	}
	p.addFreed(plan, leaving)
	p.addKept(plan, effort/3)
	if request.Blocks == 0 && !request.Sketch {
		p.addOptions(plan)
	}
	plan.Budgets = p.budgets(leaving)
	p.addConsequences(plan, leaving)
	p.addCaveats(plan, request)
	plan.Steps = p.steps(plan, leaving)
	return plan, nil
}

func (p *planner) chooseSubnet(named string) (*blocks.Map, error) {
	accounts, err := p.model.Accounts(named, netip.Prefix{})
	if err != nil {
		return nil, err
	}
	if len(accounts) == 1 {
		return accounts[0], nil
	}
	// A subnet with no block left comes before those that are merely untidy.
	hasNoBlock := func(m *blocks.Map) bool { return m.Free == 0 && m.Subnet.Available+m.LeakedAddresses >= blocks.Size }
	for _, needsPlan := range []func(*blocks.Map) bool{hasNoBlock, (*blocks.Map).IsFragmented} {
		switch found := slices.DeleteFunc(slices.Clone(accounts), func(m *blocks.Map) bool { return !needsPlan(m) }); len(found) {
		case 0:
		case 1:
			return found[0], nil
		default:
			return nil, fmt.Errorf("several subnets are fragmented: pass --subnet with one of %s", listSubnets(found))
		}
	}
	return nil, fmt.Errorf("no subnet is fragmented: to free blocks anyway, pass --subnet with one of %s",
		listSubnets(accounts))
}

// checkFreeCount refuses to call a target reached that the cloud's own free count rules out.
func (p *planner) checkFreeCount(wanted int) error {
	m := p.account
	if m.Free < wanted || m.FreeReserved+m.Subnet.Available/blocks.Size >= wanted {
		return nil
	}
	return fmt.Errorf(
		"%s seems to have %s, but the cloud counts only %s: %d are reserved, or on ENIs that were not listed\n"+
			"Save these as the VPC's owner, and pass them with -f:\n%s\n%s",
		m.Subnet.ID, text.Count(m.Free, "free block"), text.Count(m.Subnet.Available, "free IP address"),
		m.Unattributed,
		m.Cloud.Commands.SaveInterfaces, m.Cloud.Prefixes.SaveReservations(m.Subnet.ID))
}

func listSubnets(accounts []*blocks.Map) string {
	return cloud.ListSubnets(cloud.Convert(accounts, func(m *blocks.Map) *snapshot.Subnet { return m.Subnet }))
}

func (p *planner) findHolders(keep []labels.Selector) error {
	const save = "kubectl get nodes,pods,daemonsets,poddisruptionbudgets -A -o yaml > cluster.yaml"
	if len(p.snapshot.Nodes) == 0 {
		return errors.New("no nodes were read, so it is not known which ENIs belong to nodes\n" +
			"Read the cluster with an account that may list nodes, or save it and pass it with -f:\n" + save)
	}
	holds := map[*snapshot.Node]bool{}
	for _, block := range p.account.Blocks {
		for _, hold := range block.Holds {
			holds[hold.Owner.Node] = holds[hold.Owner.Node] || block.Kind != blocks.Reserved
		}
	}
	p.kept = map[*snapshot.Node]string{}
	for _, node := range p.snapshot.Nodes {
		if !holds[node] {
			continue
		}
		if !p.snapshot.Coverage.CoversPodsOn(node.Name) {
			return fmt.Errorf("the pods of %s were not read in every namespace, so the cost of replacing it is not known\n"+
				"Use an account that may list pods everywhere, or save the cluster and pass it with -f:\n%s", node.Name, save)
		}
		p.holders = append(p.holders, node)
		p.kept[node] = p.mustStay(node, keep)
	}
	return nil
}

// mustStay says why a node must not go, or "".
func (p *planner) mustStay(node *snapshot.Node, keep []labels.Selector) string {
	for _, selector := range keep {
		if selector.Matches(labels.Set(node.Labels)) {
			return "--keep " + selector.String()
		}
	}
	if marker := drainers.DoNotRemove(node); marker != "" {
		return "it has " + marker
	}
	if _, isControlPlane := node.Labels["node-role.kubernetes.io/control-plane"]; isControlPlane {
		return "it runs the control plane"
	}
	for _, pod := range p.snapshot.PodsOn(node.Name) {
		if !disruption.MustLeave(pod) || pod.IsDeleting() {
			continue
		}
		if marker := p.disruption.DoNotDisrupt(pod); marker != "" {
			return "pod " + pod.String() + " has " + marker
		}
		if pod.Controller.Kind == "" {
			return "pod " + pod.String() + " has no controller"
		}
	}
	return ""
}

// moved counts a node's running pods, a DaemonSet's aside.
func (p *planner) moved(node *snapshot.Node) int {
	count := 0
	for _, pod := range p.snapshot.PodsOn(node.Name) {
		if pod.Phase == corev1.PodRunning && !pod.IsDaemon() {
			count++
		}
	}
	return count
}

// problem has a set for each block that can come free. Leaked interfaces cost nothing, so they are in none.
func (p *planner) problem(kept map[*snapshot.Node]string, want int) kunion.Problem {
	problem := kunion.Problem{Want: want}
	item := make(map[*snapshot.Node]int, len(p.holders))
	for i, node := range p.holders {
		item[node] = i
		problem.Costs = append(problem.Costs, p.moved(node))
	}
	for _, block := range p.account.Blocks {
		if !comesFree(block, func(node *snapshot.Node) bool { return kept[node] == "" }) {
			continue
		}
		var set []int
		for _, hold := range block.Holds {
			if hold.Owner.Node != nil {
				set = append(set, item[hold.Owner.Node])
			}
		}
		problem.Sets = append(problem.Sets, set)
	}
	return problem
}

// comesFree reports a block that is free once the leaked interfaces and some nodes are gone.
func comesFree(block blocks.Block, goes func(*snapshot.Node) bool) bool {
	return block.Kind != blocks.Reserved && !slices.ContainsFunc(block.Holds, func(hold blocks.Hold) bool {
		return !hold.CanMove() || hold.Owner.Node != nil && !goes(hold.Owner.Node)
	})
}

func (p *planner) addFreed(plan *Plan, leaving []*snapshot.Node) {
	if plan.FreeBlocksAfter = plan.FreeBlocksBefore; plan.FreeBlocksBefore >= plan.BlocksWanted {
		return
	}
	for _, leaked := range p.account.Leaked {
		plan.Leaked = append(plan.Leaked, leaked.ID)
	}
	for _, block := range p.account.Blocks {
		if block.Kind != blocks.Free && comesFree(block, func(node *snapshot.Node) bool { return slices.Contains(leaving, node) }) {
			plan.Freed = append(plan.Freed, block.CIDR)
		}
	}
	plan.FreeBlocksAfter += len(plan.Freed)
}

func (p *planner) option(kept map[*snapshot.Node]string, want int, effort kunion.Effort) Option {
	problem := p.problem(kept, want)
	solution := kunion.Solve(problem, effort)
	return Option{
		Blocks: solution.Covered, Feasible: want <= len(problem.Sets),
		Optimal: solution.Cost == solution.LowerBound, PodsMoved: solution.Cost, Nodes: len(solution.Items),
	}
}

func (p *planner) addKept(plan *Plan, effort kunion.Effort) {
	for _, node := range p.holders {
		if reason := p.kept[node]; reason != "" {
			plan.Kept = append(plan.Kept, Kept{Name: node.Name, Reason: reason})
		}
	}
	if len(plan.Kept) == 0 {
		return
	}
	free := p.option(nil, plan.BlocksWanted, effort)
	if plan.Feasible && free.PodsMoved > plan.PodsMoved { // The shorter search missed what the plan itself shows.
		free.PodsMoved, free.Nodes = plan.PodsMoved, len(plan.Nodes)
	}
	plan.Unrestricted = &free
}

// addOptions prices a few targets beyond what the plan reaches.
func (p *planner) addOptions(plan *Plan) {
	const options = 3
	for want, step := plan.FreeBlocksAfter, 1; want < plan.MostBlocks && len(plan.Options) < options; {
		option := p.option(p.kept, min(want+step, plan.MostBlocks), kunion.Quick)
		plan.Options = append(plan.Options, option)
		want, step = option.Blocks, option.Blocks-plan.FreeBlocksBefore
	}
}

// pins names what holds the blocks that cannot come free.
func (p *planner) pins() []Pin {
	counts := map[string]int{}
	for _, block := range p.account.Blocks {
		if block.IsEnd() {
			continue
		}
		owners := map[string]bool{}
		if block.Kind == blocks.Reserved {
			owners["explicit reservation"] = true
		}
		for _, hold := range block.Holds {
			switch {
			case !hold.CanMove() && hold.Owner.Node != nil:
				owners[hold.Interface.ID+", which is not deleted with "+hold.Owner.String()] = true
			case !hold.CanMove():
				owners[hold.Owner.String()] = true
			case p.kept[hold.Owner.Node] != "":
				owners["kept "+hold.Owner.String()] = true
			}
		}
		for owner := range owners {
			counts[owner]++
		}
	}
	var pins []Pin
	for _, owner := range slices.Sorted(maps.Keys(counts)) {
		pins = append(pins, Pin{Owner: owner, Blocks: counts[owner]})
	}
	slices.SortStableFunc(pins, func(a, b Pin) int { return b.Blocks - a.Blocks })
	return pins
}
