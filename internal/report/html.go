package report

import (
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/defrag"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/analysis/overview"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

type htmlPage struct {
	Title, Evidence, Verdict, OtherPods, Headroom string
	WhatIf                                        *capacity.Verdict
	// FindingsFirst is false where the reader asked about something else.
	FindingsFirst              bool
	Diagnosis                  *diagnose.Diagnosis
	Findings, Undecided, Risks []htmlEntry
	Zones                      []htmlZone
	NodePools, Pools           [][]string
	Subnets                    []htmlSubnet

	Gaps []snapshot.Gap
}

// htmlEntry is the findings that share a code and variant. The first stands for them all.
type htmlEntry struct {
	finding.Finding
	Title, Lead, Where, Pods, Possible string
}

type htmlZone struct {
	Cells []string
	// InUse, Warm and More are the proportions of the zone's bar. Warm addresses that pods can take are part of More too, so it has only the rest.
	InUse, Warm, More int
}

type htmlSubnet struct {
	*blocks.Picture
	Free, Taken string
	Rows        []htmlRow
	Spoilers    [][]string
	Plan        *defrag.Plan
}

type htmlRow struct {
	Address netip.Addr
	// Run is set for several rows of free blocks.
	Run   string
	Cells []htmlCell
}

type htmlCell struct {
	blocks.BlockPicture
	Label  string
	InPlan bool
}

// WriteOverview writes one self-contained HTML page, which runs no script and loads nothing.
func WriteOverview(w io.Writer, title string, d *overview.Overview) error {
	page := htmlPage{Title: title, FindingsFirst: d.IsDiagnosis}
	page.Evidence, page.Diagnosis, page.WhatIf = scopeLine(d.Diagnosis), d.Diagnosis, d.Capacity.WhatIf
	page.Findings, page.Risks, page.Verdict = htmlEntries(d.Diagnosis.Findings), htmlEntries(d.Diagnosis.Risks), verdict(d.Diagnosis)
	page.Undecided, page.OtherPods = htmlEntries(undecidedAsFindings(d.Diagnosis.Undecided)), otherPodsLine(d.Diagnosis.OtherPods)
	page.addHeadroom(d.Capacity)
	for _, subnet := range d.Subnets {
		page.Subnets = append(page.Subnets, newHTMLSubnet(subnet.Picture, subnet.Plan, d.Capacity.Subnets))
	}

	for _, gap := range slices.Concat(d.Diagnosis.Gaps, d.Capacity.Gaps) {
		if !slices.ContainsFunc(page.Gaps, func(other snapshot.Gap) bool { return other.Summary == gap.Summary }) {
			page.Gaps = append(page.Gaps, gap)
		}
	}
	return page.node().Render(w)
}

func htmlEntries(findings []finding.Finding) []htmlEntry {
	const listed = 40
	return mapped(groupFindings(findings), func(g *findingGroup) htmlEntry {
		entry := htmlEntry{
			Finding: g.Finding, Title: strings.Join(g.titleParts()[1:], "  "), Lead: g.summary(),
			Where: g.members(listed), Pods: text.List(g.pods, listed),
		}
		if g.Code == undecidedTitle {
			entry.Possible = g.Variant
		}
		return entry
	})
}

func (page *htmlPage) addHeadroom(r *capacity.Report) {
	page.Headroom = headroomSentence(r)
	for i, row := range groupRows("", r.Zones)[1:] {
		zone := r.Zones[i]
		warm := zone.AddressesWarm.Value
		page.Zones = append(page.Zones, htmlZone{Cells: row, InUse: zone.AddressesInUse.Value, Warm: warm, More: max(0, zone.PodsAtLeast-warm)})
	}
	if len(r.NodePools) > 0 {
		page.NodePools = groupRows("NODE POOL", r.NodePools)
	}
	for _, pool := range r.Pools {
		if page.Pools == nil {
			page.Pools = [][]string{{"POOL", "RANGES", "ROOM"}}
		}
		page.Pools = append(page.Pools, []string{pool.Name, cidrs(pool.CIDRs), poolSentence(pool)})
	}
	for _, subnet := range subnetsInUse(r.Subnets) {
		if subnet.FreeBlocks.Known {
			continue // It gets a map.
		}
		if page.Pools == nil {
			page.Pools = [][]string{{"SUBNET", "RANGE", "ROOM"}}
		}
		page.Pools = append(page.Pools, []string{subnet.ID, subnet.CIDR.String() + " " + subnet.Zone,
			"Free IP addresses: " + subnet.FreeAddresses.String() + ". " + takenSentence(subnet)})
	}
}

func newHTMLSubnet(picture *blocks.Picture, plan *defrag.Plan, rows []capacity.Subnet) htmlSubnet {
	subnet := htmlSubnet{Picture: picture, Plan: plan, Free: freeSentence(picture)}
	if i := slices.IndexFunc(rows, func(row capacity.Subnet) bool { return row.ID == picture.ID }); i >= 0 {
		subnet.Taken = takenSentence(rows[i])
	}
	if len(picture.Spoilers) > 0 {
		subnet.Spoilers = spoilerRows(picture.Spoilers)
	}
	inPlan := map[netip.Prefix]bool{}
	if plan != nil {

		for _, cidr := range plan.Freed {
			inPlan[cidr] = true
		}
	}
	for _, row := range gridRows(picture.Blocks, rowBlocks) {
		drawn := htmlRow{Address: row.blocks[0].CIDR.Addr()}
		if row.isRun {
			drawn.Run, row.blocks = row.runSentence(), nil
		}
		for _, block := range row.blocks {
			drawn.Cells = append(drawn.Cells, htmlCell{BlockPicture: block, Label: strings.Trim(gridCell(block), "."), InPlan: inPlan[block.CIDR]})
		}
		subnet.Rows = append(subnet.Rows, drawn)
	}
	return subnet
}
