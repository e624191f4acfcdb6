package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/analysis/fleet"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Overview is a fleet's report, ready for any format.
type Overview struct {
	Title, Lead string
	// Rows and Shared are tables that start with their headings. Shared is nil where no subnet is shared.
	Rows, Shared [][]string
	Notes        []string
	Next         []finding.Step
}

// summaryWidth keeps a row on one line. The JSON has the whole text.
const summaryWidth = 160

func newOverview[T any](title, command string, f *fleet.Fleet[T], bad string, headings ...string) *Overview {
	o, counts := &Overview{Title: title, Rows: [][]string{headings}}, map[fleet.Outcome]int{}
	for _, cluster := range f.Clusters {
		counts[cluster.Outcome]++
	}
	o.Lead = fmt.Sprintf("%d of %s %s read.", len(f.Clusters)-counts[fleet.Unread],
		text.Count(len(f.Clusters), "cluster"),
		text.Agree(len(f.Clusters)-counts[fleet.Unread], "was", "were"))
	if counts[fleet.Bad] > 0 {
		o.Lead += " " + bad + " " + text.Count(counts[fleet.Bad], "cluster") + "."
	}
	if counts[fleet.Open] > 0 {
		o.Lead += " There is not enough evidence to answer for " + text.Count(counts[fleet.Open], "cluster") + "."
	}
	if worst := f.Clusters[0]; worst.Outcome != fleet.Fine {
		o.Next = []finding.Step{finding.Read("See the first cluster in full", "podberth "+command+worst.Connection)}
	}
	for _, subnet := range f.Subnets {
		if len(subnet.Contexts) < 2 {
			continue
		}
		if o.Shared == nil {
			o.Shared = [][]string{{"SHARED SUBNET", "CIDR", "ZONE", "FREE ADDRESSES", "CLUSTERS"}}
			o.Notes = append(o.Notes,
				"Do not add up the rows of clusters that share a subnet: each row assumes that no other cluster grows.")
		}
		o.Shared = append(o.Shared, []string{
			subnet.ID, subnet.CIDR.String(), subnet.Zone, subnet.FreeAddresses.String(),
			strings.Join(subnet.Contexts, ", "),
		})
	}
	return o
}

// add fills a short row with empty cells before its last, which is a sentence.
func (o *Overview) add(cells ...string) {
	last := len(cells) - 1
	cells[last] = text.Shorten(cells[last], summaryWidth)
	o.Rows = append(o.Rows, slices.Insert(cells, last, make([]string, len(o.Rows[0])-len(cells))...))
}

const notRead = "not read"

// FleetDiagnosis has a row for each cluster.
func FleetDiagnosis(f *fleet.Fleet[diagnose.Diagnosis]) *Overview {
	o := newOverview("Fleet diagnosis", "diagnose", f, "Something is wrong in",
		"CONTEXT", "RESULT", "FINDINGS", "RISKS", "GAPS", "FIRST PROBLEM")
	results := map[fleet.Outcome]string{fleet.Bad: "FOUND", fleet.Open: "unknown", fleet.Noted: "ok", fleet.Fine: "ok"}
	for _, cluster := range f.Clusters {
		d, first := cluster.Result, ""
		switch i := slices.IndexFunc(d.Gaps, func(gap snapshot.Gap) bool { return gap.MayHideCause }); {
		case cluster.Outcome == fleet.Unread:
			o.add(cluster.Context, notRead, cluster.Error)
			continue
		case len(d.Findings) > 0:
			first = string(d.Findings[0].Code) + ": " + d.Findings[0].Summary
		case len(d.Undecided) > 0:
			first = d.Undecided[0].Summary
		case i >= 0 && cluster.Outcome == fleet.Open:
			first = d.Gaps[i].Summary
		case len(d.Risks) > 0:
			first = "Risk " + string(d.Risks[0].Code) + ": " + d.Risks[0].Summary
		}
		o.add(cluster.Context, results[cluster.Outcome], strconv.Itoa(len(d.Findings)), strconv.Itoa(len(d.Risks)),
			strconv.Itoa(len(d.Gaps)), first)
	}
	return o
}

// FleetCapacity has a row for each zone of each cluster, the tightest first, or with a what-if for each cluster.
func FleetCapacity(f *fleet.Fleet[capacity.Report], isWhatIf bool) *Overview {
	if isWhatIf {
		return fleetWhatIf(f)
	}
	o := newOverview("Fleet capacity", "capacity", f, "",
		slices.Concat([]string{"CONTEXT"}, groupRows("ZONE", nil)[0], []string{"NOTE"})...)
	if len(f.Subnets) > 0 {
		o.Notes = append(o.Notes, fmt.Sprintf("The %s in use, each counted once, %s %s free.",
			text.Count(len(f.Subnets), "subnet"),
			text.Agree(len(f.Subnets), "has", "have"), text.Count(f.FreeAddresses, "IP address")))
	}
	o.Notes = append(o.Notes, onlyAddresses)
	type row struct {
		cluster fleet.Cluster[capacity.Report]
		zone    capacity.Group
	}
	var rows []row
	for _, cluster := range f.Clusters {
		if cluster.Outcome == fleet.Unread {
			o.add(cluster.Context, notRead, cluster.Error)
			continue
		}
		for _, zone := range zonesOrTotal(cluster.Result) {
			rows = append(rows, row{cluster, zone})
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int {
		return cmp.Or(b.zone.PodsWaiting-a.zone.PodsWaiting, a.zone.PodsAtLeast-b.zone.PodsAtLeast,
			a.zone.NodesAtLeast-b.zone.NodesAtLeast)
	})
	for _, r := range rows {
		var notes []string
		if others := f.SharesWith(r.cluster.Context, r.zone.Name); len(others) > 0 {
			notes = append(notes, "Shares a subnet with "+text.List(others, 3)+".")
		}
		if gaps := r.cluster.Result.Gaps; len(gaps) > 0 && (!r.zone.PodsThatFit.Known || !r.zone.NodesThatFit.Known) {
			notes = append(notes, gaps[0].Summary)
		}
		cells := groupRows("", []capacity.Group{r.zone})[1]
		o.add(slices.Concat([]string{r.cluster.Context}, cells, []string{strings.Join(notes, " ")})...)
	}
	return o
}

func zonesOrTotal(r *capacity.Report) []capacity.Group {
	if len(r.Zones) == 0 {
		return []capacity.Group{r.Total}
	}
	return r.Zones
}

func fleetWhatIf(f *fleet.Fleet[capacity.Report]) *Overview {
	o := newOverview("Fleet capacity", "capacity", f, "The answer is no for", "CONTEXT", "ANSWER", "QUESTION", "WHY")
	for _, cluster := range f.Clusters {
		if v := cluster.Result.WhatIf; v != nil {
			o.add(cluster.Context, string(v.Answer)+proviso(v), v.Question, v.Reason)
		} else {
			o.add(cluster.Context, "no answer", cluster.Error)
		}
	}
	for i := range o.Next {
		o.Next[i].Text += ". Add the same what-if flags"
	}
	return o
}

// FleetStatus has a row for each cluster.
func FleetStatus(f *fleet.Fleet[result.Status]) *Overview {
	o := newOverview("Fleet status", "status", f, "", "CONTEXT", "NODES OUT", "PODS BLOCKED", "NODES")
	for _, cluster := range f.Clusters {
		if cluster.Outcome == fleet.Unread {
			o.add(cluster.Context, notRead, cluster.Error)
			continue
		}
		var nodes []string
		blockers := 0
		for _, node := range cluster.Result.Nodes {
			nodes = append(nodes, fmt.Sprintf("%s (%s, %s)", node.Name, node.State, node.Actor))
			blockers += len(node.Blockers)
		}
		o.add(cluster.Context, strconv.Itoa(len(nodes)), strconv.Itoa(blockers),
			strings.TrimSpace(text.List(nodes, 2)+" "+strings.Join(cluster.Result.Notes, " ")))
	}
	return o
}

// Write writes the overview as text, Markdown or HTML.
func (o *Overview) Write(w io.Writer, terminal Terminal, format Format) error {
	switch format {
	case HTML:
		return o.node().Render(w)
	case Markdown:
		m := &markdownPage{}
		m.line("# podberth %s\n\n**%s**\n", strings.ToLower(o.Title), o.Lead)
		m.table(o.Rows)
		m.table(o.Shared)
		m.paragraphs(o.Notes...)
		if len(o.Next) > 0 {
			m.steps(o.Next)
		}
		return m.writeTo(w)
	default:
		page := NewPage(terminal)
		page.Line(Strong, o.Lead)
		for _, table := range [][][]string{o.Rows, o.Shared} {
			if table != nil {
				page.Blank()
				page.Table(0, table)
			}
		}
		if len(o.Notes) > 0 {
			page.Blank()
			page.Line(Faint, strings.Join(o.Notes, " "))
		}
		page.nextSteps(o.Next)
		return page.writeTo(w)
	}
}
