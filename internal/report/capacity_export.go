package report

import (
	"encoding/csv"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/fleet"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// CapacityMarkdown writes the headroom, or the answer to a what-if, for a ticket.
func CapacityMarkdown(w io.Writer, s *snapshot.Snapshot, r *capacity.Report) error {
	m := &markdownPage{}
	m.line("# podberth capacity\n\n%s\n", inline(evidenceLine(s, r.Allocators...)))
	steps := r.Steps
	if v := r.WhatIf; v != nil {
		m.line("**%s**\n", inline(text.Sentence(string(v.Answer)+proviso(v)+": "+answered(v))))
		m.paragraphs(append([]string{v.Reason}, v.Notes...)...)
		m.table(shareRows(v))
		m.table(append([][]string{{"CHECK", "RESULT", "DETAIL"}}, mapped(v.Checks, func(check capacity.Check) []string {
			return []string{check.Name, string(check.Result), check.Detail}
		})...))
		steps = v.Steps
		m.line("## Before the change\n")
	}
	m.paragraphs(headroomSentence(r), headroomCaveat(r))
	m.table(groupRows("ZONE", r.Zones))
	m.table(groupRows("NODE POOL", r.NodePools))
	rows := [][]string{{"SUBNET OR RANGE", "CIDR", "ZONE", "FREE ADDRESSES", "FREE BLOCKS"}}
	for _, subnet := range subnetsInUse(r.Subnets) {
		rows = append(rows, []string{subnet.ID, subnet.CIDR.String(), subnet.Zone, subnet.FreeAddresses.String(),
			cell(subnet.FreeBlocks)})
	}
	for _, pool := range r.Pools {
		rows = append(rows, []string{pool.Name, cidrs(pool.CIDRs), "", pool.FreeAddresses.String(),
			cell(pool.FreeBlocks)})
	}
	m.table(rows)
	if len(steps) > 0 {
		m.steps(steps)
	}
	m.gaps(r.Gaps)
	return m.writeTo(w)
}

func cidrs(list []netip.Prefix) string { return strings.Join(mapped(list, netip.Prefix.String), " ") }

// cell is empty for a number that is not known, so that a spreadsheet's sum passes over it.
func cell(n cni.Number) string {
	if !n.Known {
		return ""
	}
	return n.String()
}

// formulaStart matches where a spreadsheet could take text for a formula. Some split cells at a semicolon too.
var formulaStart = regexp.MustCompile(`(^|[;,"])([\s\p{Z}]*[-=+@＝＋－＠])`)

// CapacityCSV writes a row for each zone of each cluster, and then one for each subnet or range, which a fleet has
// once.
func CapacityCSV(w io.Writer, f *fleet.Fleet[capacity.Report]) error {
	rows := [][]string{{
		"context", "kind", "name", "zone", "cidr", "free_addresses", "nodes", "addresses_in_use", "pods_at_least",
		"pods_at_most",
		"pods_limited_by", "nodes_at_least", "nodes_at_most", "nodes_limited_by", "answer", "detail",
	}}
	add := func(first []string, last ...string) {
		rows = append(rows, slices.Concat(first, make([]string, len(rows[0])-len(first)-len(last)), last))
	}
	for _, cluster := range f.Clusters {
		r := cluster.Result
		if v := r.WhatIf; v != nil {
			add([]string{cluster.Context, "what-if", v.Question}, string(v.Answer)+proviso(v), v.Reason)
		}
		for _, g := range r.Zones {
			add([]string{
				cluster.Context, "zone", g.Name, g.Name, "", "", strconv.Itoa(g.NodeCount), cell(g.AddressesInUse),
				strconv.Itoa(g.PodsAtLeast), cell(g.PodsAtMost), string(g.LimitedBy),
				strconv.Itoa(g.NodesAtLeast), cell(g.NodesAtMost), string(g.NodesLimitedBy),
			})
		}
		for _, pool := range r.Pools {
			if !slices.ContainsFunc(cluster.Ranges,
				func(used capacity.CloudRange) bool { return used.ID == pool.Name }) {
				add([]string{cluster.Context, "range", pool.Name, "", cidrs(pool.CIDRs), cell(pool.FreeAddresses)})
			}
		}
		for _, gap := range r.Gaps {
			add([]string{cluster.Context, "gap", string(gap.Kind)}, gap.Summary)
		}
	}
	for _, subnet := range f.Subnets {
		add([]string{strings.Join(subnet.Contexts, " "), "subnet", subnet.ID, subnet.Zone, subnet.CIDR.String(),
			cell(subnet.FreeAddresses)})
	}
	for _, row := range rows {
		for i, content := range row {
			row[i] = formulaStart.ReplaceAllString(text.Clean(content), "$1'$2")
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}
