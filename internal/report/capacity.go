package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	tightestNodes = 10
	onlyAddresses = "This counts IP addresses, not CPU or memory."
)

// Capacity writes the headroom, or the answer to a what-if. It lists only the tightest nodes unless allNodes is set.
func Capacity(w io.Writer, terminal Terminal, s *snapshot.Snapshot, r *capacity.Report, allNodes bool) error {
	page := NewPage(terminal)
	page.Line(Faint, evidenceLine(s, r.Allocators...))
	page.Blank()
	steps := r.Steps
	if r.WhatIf != nil {
		page.whatIf(r.WhatIf)
		steps = r.WhatIf.Steps
	} else {
		page.Line(Strong, headroomSentence(r))
		page.Line(Faint, headroomCaveat(r))
	}
	if r.WhatIf == nil || r.WhatIf.Subnet == "" {
		if r.WhatIf != nil && len(r.Zones) > 0 {
			page.Blank()
			page.Line(Faint, "Before the change:")
		}
		page.groups("ZONE", r.Zones)
		page.subnets(r.Subnets)
		page.pools(r.Pools)
	}
	if r.WhatIf == nil || allNodes {
		page.groups("NODE POOL", r.NodePools)
		page.nodeRooms(r.Nodes, allNodes)
	}
	page.nextSteps(steps)
	page.missingEvidence(r.Gaps)
	return page.writeTo(w)
}

// headroomCaveat warns against adding up the rows only where a table's sum is more than what fits.
func headroomCaveat(r *capacity.Report) string {
	exceeds := func(groups []capacity.Group) bool {
		pods, nodes := 0, 0
		for _, g := range groups {
			pods, nodes = pods+g.PodsAtLeast, nodes+g.NodesAtLeast
		}
		return pods > r.Total.PodsAtLeast || nodes > r.Total.NodesAtLeast
	}
	nodes := mapped(r.Nodes, func(n capacity.Node) capacity.Group { return capacity.Group{Room: n.Room} })
	subnets := mapped(r.Subnets, func(s capacity.Subnet) capacity.Group {
		return capacity.Group{Room: s.Room, Growth: s.Growth}
	})
	pools := mapped(r.Pools, func(p capacity.Pool) capacity.Group {
		return capacity.Group{Room: p.Room, Growth: p.Growth}
	})
	if slices.ContainsFunc([][]capacity.Group{r.Zones, r.NodePools, nodes, slices.Concat(subnets, pools)}, exceeds) {
		return onlyAddresses + " Do not add up the rows, because they overlap."
	}
	return onlyAddresses
}

func headroomSentence(r *capacity.Report) string {
	total, place := r.Total, ""
	if r.Zone != "" {
		place = " in " + r.Zone
	}
	if r.NodePool != "" {
		place += " in node pool " + r.NodePool
	}
	// Where zones stop at different limits, one word for them all would mislead.
	limitedBy := func(of func(capacity.Group) cni.Limit) string {
		if slices.ContainsFunc(r.Zones, func(zone capacity.Group) bool { return of(zone) != of(total) }) {
			return ""
		}
		return ", limited by " + capacity.Describe(of(total))
	}
	var sentence string
	switch {
	case total.NodeCount == 0:
		return "The evidence shows no node" + place + "."
	case total.PodsThatFit.Known:
		sentence = fmt.Sprintf("%s%s can get an IP address%s.", text.Count(total.PodsAtLeast, "more pod"), place,
			limitedBy(func(g capacity.Group) cni.Limit { return g.LimitedBy }))
	case total.PodsAtMost.Known:
		sentence = fmt.Sprintf("Between %d and %s more pods%s can get an IP address. "+
			"The evidence does not give an exact number.", total.PodsAtLeast, total.PodsAtMost, place)
	default:
		sentence = "It is not known how many more pods" + place + " can get an IP address."
	}
	if nodes := total.NodesThatFit; nodes.Known {
		sentence += fmt.Sprintf(" %s %s%s.", text.Count(nodes.Value, "more node"), text.Agree(nodes.Value, "fits", "fit"),
			limitedBy(func(g capacity.Group) cni.Limit { return g.NodesLimitedBy }))
	}
	var full []string
	for _, zone := range r.Zones {
		if len(r.Zones) > 1 && zone.PodsThatFit == cni.Known(0) && zone.Name != "" {
			full = append(full, zone.Name+" ("+capacity.Describe(zone.LimitedBy)+")")
		}
	}
	if len(full) > 0 {
		sentence += " No more pods fit in " + text.List(full, 3) + "."
	}
	if total.PodsWaiting > 0 {
		sentence += fmt.Sprintf(" %s %s no IP address yet.", text.Count(total.PodsWaiting, "pod"),
			text.Agree(total.PodsWaiting, "has", "have"))
	}
	return sentence
}

func (p *Page) whatIf(v *capacity.Verdict) {
	mark, tone := "? Unknown", Warn
	switch v.Answer {
	case capacity.Yes:
		mark, tone = "✓ Yes", Good
	case capacity.No:
		mark, tone = "✗ No", Bad
	case capacity.Unknown:
	}
	p.Line(tone, mark+proviso(v)+": "+answered(v))
	p.Hang("  ", Strong, v.Reason)
	for _, note := range v.Notes {
		p.Hang("  ", Plain, note)
	}
	if rows := shareRows(v); len(rows) > 1 {
		p.Blank()
		p.Table(2, rows)
	}
	if len(v.Checks) == 0 {
		// More CPU or memory would not turn a no into a yes, and a subnet needs neither.
		if v.NewNodes == nil && v.Answer != capacity.No && v.Subnet == "" {
			p.Hang("  ", Faint, onlyAddresses)
		}
		return
	}
	p.Blank()
	for _, check := range v.Checks {
		tone := map[cni.Result]Tone{cni.Failed: Bad, cni.Unknown: Warn}[check.Result]
		p.Hang("  "+pad(string(check.Result), 9)+pad(check.Name, 9), tone, check.Detail)
		if check.Command != "" {
			p.Command(2+2*9, check.Command)
		}
	}
}

// answered words the question as a statement, because "No: set X" reads like an order.
func answered(v *capacity.Verdict) string {
	return map[capacity.Answer]string{
		capacity.Yes: "you can ", capacity.No: "you cannot ", capacity.Unknown: "cannot tell whether you can ",
	}[v.Answer] + v.Question
}

// proviso follows a yes that depends on avoiding zones.
func proviso(v *capacity.Verdict) string {
	if len(v.Avoid) == 0 {
		return ""
	}
	return ", but only by avoiding " + text.List(v.Avoid, 3)
}

// shareRows has the columns about pods only where some are added.
func shareRows(v *capacity.Verdict) [][]string {
	rows, columns := [][]string{{"ZONE", "NEW NODES", "NOT STARTED", "PODS ON OLD NODES", "ON NEW NODES",
		"NO IP ADDRESS"}}, 3
	for _, share := range v.Zones {
		counts := []int{share.NewNodes, share.NodesShort, share.PodsOnExistingNodes, share.PodsOnNewNodes,
			share.PodsShort}
		rows = append(rows, append([]string{cmp.Or(share.Zone, "(none)")}, mapped(counts, strconv.Itoa)...))
		if slices.Max(counts[2:]) > 0 {
			columns = len(rows[0])
		}
	}
	return mapped(rows, func(row []string) []string { return row[:columns] })
}

func morePods(room capacity.Room) string { return between(room.PodsAtLeast, room.PodsAtMost) }

func moreNodes(growth capacity.Growth) string {
	return between(growth.NodesAtLeast, growth.NodesAtMost)
}

// between words a count that the evidence may only bracket.
func between(least int, most cni.Number) string {
	switch {
	case most.Known && least < most.Value:
		return fmt.Sprintf("%d to %s", least, most)
	case !most.Known && least > 0:
		return fmt.Sprintf("%d or more", least)
	}
	return most.String()
}

func groupRows(heading string, groups []capacity.Group) [][]string {
	rows := [][]string{{heading, "NODES", "IN USE", "WARM", "MORE PODS", "LIMITED BY", "MORE NODES"}}
	for _, g := range groups {
		rows = append(rows, []string{
			cmp.Or(g.Name, "(none)"), strconv.Itoa(g.NodeCount), g.AddressesInUse.String(), g.AddressesWarm.String(),
			morePods(g.Room), capacity.Describe(g.LimitedBy), moreNodes(g.Growth),
		})
	}
	return rows
}

func (p *Page) groups(heading string, groups []capacity.Group) {
	if len(groups) > 0 {
		p.Blank()
		p.Table(0, groupRows(heading, groups))
	}
}

func roomSentence(room capacity.Room, growth capacity.Growth) string {
	if room.LimitedBy == capacity.LimitNoNodes || !room.PodsThatFit.Known && !room.PodsAtMost.Known {
		return ""
	}
	pods, nodes := morePods(room), moreNodes(growth)
	if room.PodsThatFit.Known {
		pods += " (limited by " + capacity.Describe(room.LimitedBy) + ")"
	}
	if growth.NodesThatFit.Known {
		nodes += " (limited by " + capacity.Describe(growth.NodesLimitedBy) + ")"
	}
	return "More pods: " + pods + ". More nodes: " + nodes + "."
}

// subnetsInUse leaves out the subnets that the cluster does not use, unless it uses none.
func subnetsInUse(subnets []capacity.Subnet) []capacity.Subnet {
	used := slices.DeleteFunc(slices.Clone(subnets), func(subnet capacity.Subnet) bool { return subnet.Role == capacity.Unused })
	if len(used) == 0 {
		used = slices.Clone(subnets)
	}
	slices.SortStableFunc(used, func(a, b capacity.Subnet) int { return strings.Compare(a.Zone, b.Zone) })
	return used
}

func (p *Page) subnets(subnets []capacity.Subnet) {
	shown := subnetsInUse(subnets)
	for _, subnet := range shown {
		p.Blank()
		role := ""
		if subnet.Role != capacity.Unused {
			role = "for " + string(subnet.Role)
		}
		p.Line(Strong, strings.Join([]string{subnet.ID, subnet.CIDR.String(), subnet.Zone, role}, "  "))
		free := "Free IP addresses: " + subnet.FreeAddresses.String() + "."
		if subnet.DelegableBlocks.Known {
			free += fmt.Sprintf(" Free /28 blocks: %s of %s.", subnet.FreeBlocks, subnet.DelegableBlocks)
		}
		p.details(free, takenSentence(subnet), roomSentence(subnet.Room, subnet.Growth))
	}
	if hidden := len(subnets) - len(shown); hidden > 0 {
		p.Blank()
		p.Line(Faint, fmt.Sprintf("Not shown: %s that the cluster does not use. Use -o json to list all subnets.",
			text.Count(hidden, "subnet")))
	}
}

func (p *Page) details(lines ...string) {
	for _, line := range lines {
		if line != "" {
			p.Hang("  ", Plain, line)
		}
	}
}

func takenSentence(subnet capacity.Subnet) string {
	if !subnet.Primaries.Known {
		return ""
	}
	others := "other ENIs"
	if subnet.Leaked.Value > 0 {
		others += " (" + subnet.Leaked.String() + " leaked)"
	}
	var parts []string
	for _, part := range []struct {
		count cni.Number
		what  string
	}{
		{subnet.AddressesInUse, "by pods"}, {subnet.AddressesWarm, "warm (held for new pods)"},
		{subnet.Stranded, "stranded (unusable since the switch to prefixes)"},
		{subnet.Primaries, "as the ENIs' own addresses"},
		{subnet.Others, "on " + others}, {cni.Known(subnet.Reserved), "reserved"},
		{subnet.Unattributed, "with no known owner"},
	} {
		if part.count != cni.Known(0) {
			parts = append(parts, part.count.String()+" "+part.what)
		}
	}
	sentence := "Used: " + strings.Join(parts, ", ") + "."
	if subnet.Overcounted.Value > 0 {
		sentence += fmt.Sprintf(" That is %s more than the cloud reports. "+
			"The lists may have been read at different times.", subnet.Overcounted)
	}
	return sentence
}

func (p *Page) pools(pools []capacity.Pool) {
	for _, pool := range pools {
		p.Blank()
		heading := pool.Name
		for _, cidr := range pool.CIDRs {
			heading += "  " + cidr.String()
		}
		p.Line(Strong, heading)
		p.details(poolSentence(pool), roomSentence(pool.Room, pool.Growth))
	}
}

func poolSentence(pool capacity.Pool) string {
	unit := "blocks"
	if pool.Kind == cni.ClusterRange {
		unit = "per-node CIDRs"
	}
	if !pool.Blocks.Known {
		return "Its size is not known."
	}
	return fmt.Sprintf("Free %s (%d IP addresses each): %s of %s.", unit, pool.BlockSize, pool.FreeBlocks, pool.Blocks)
}

func (p *Page) nodeRooms(nodes []capacity.Node, all bool) {
	if len(nodes) == 0 {
		return
	}
	shown := slices.Clone(nodes)
	slices.SortStableFunc(shown, func(a, b capacity.Node) int { return cmp.Or(a.PodsAtLeast-b.PodsAtLeast, b.PodsWaiting-a.PodsWaiting) })
	if !all {
		shown = shown[:min(len(shown), tightestNodes)]
	}
	rows := [][]string{{"NODE", "IN USE", "WARM", "IP LIMIT", "MAX-PODS", "MORE PODS", "LIMITED BY"}}
	for _, node := range shown {
		rows = append(rows, []string{
			withoutDomain(node.Name), node.AddressesInUse.String(), node.AddressesWarm.String(), node.AddressLimit.String(),
			node.MaxPods.String(), morePods(node.Room), capacity.Describe(node.LimitedBy),
		})
	}
	p.Blank()
	p.Table(0, rows)
	if len(shown) < len(nodes) {
		p.Line(Faint, fmt.Sprintf("These are the %d of %d nodes with the least room. Use --nodes to list them all.",
			len(shown), len(nodes)))
	}
}

// withoutDomain cuts the domain that EC2 gives every host, which tells none apart.
func withoutDomain(name string) string {
	if host, _, _ := strings.Cut(name, "."); strings.HasSuffix(name, ".compute.internal") || strings.HasSuffix(name, ".ec2.internal") {
		return host
	}
	return name
}
