package report

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/analysis/defrag"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

func (page *htmlPage) node() g.Node {
	findings := page.findingsSection()
	return document(page.Title, paragraphs(faint, page.Evidence),
		whatIfSection(page.WhatIf), g.If(page.FindingsFirst, findings), page.headroomSection(),
		g.If(len(page.Subnets) > 0, page.subnetsSection()), g.If(!page.FindingsFirst, findings),
		g.If(len(page.Risks) > 0, section("risks", "Risks", entryCards("unknown", page.Risks))),
		g.If(len(page.Gaps) > 0, section("gaps", "Gaps in the evidence", g.Map(page.Gaps, gapNode))))
}

func (o *Overview) node() g.Node {
	return document(o.Title, nil, section("fleet", "Clusters",
		paragraphs(lead, o.Lead), table(o.Rows), table(o.Shared), paragraphs(faint, o.Notes...),
		h.Dl(stepsTerm(o.Next))))
}

func gapNode(gap snapshot.Gap) g.Node {
	return g.Group{h.P(words(gap.Summary + " " + gap.Remedy)), commandBlock(gap.Command)}
}

func whatIfSection(v *capacity.Verdict) g.Node {
	if v == nil {
		return nil
	}
	var checks g.Group
	for _, check := range v.Checks {
		checks = append(checks,
			term(check.Name, words(check.Result), words(": "+check.Detail), commandBlock(check.Command)))
	}
	return section("what-if", "What if", card(string(v.Answer),
		h.H3(h.Span(h.Class("tag"), words(v.Answer), words(proviso(v))), words(" "+answered(v))),
		paragraphs(lead, v.Reason), paragraphs(nil, v.Notes...), g.If(len(v.Zones) > 0, table(shareRows(v))),
		h.Dl(checks, stepsTerm(v.Steps))))
}

func (page *htmlPage) findingsSection() g.Node {
	d, heading := page.Diagnosis, "Findings"
	if d.Scope.Target != "" {
		heading += " for " + string(d.Scope.Target)
	}
	return section("findings", heading,
		g.If(len(d.Checks) > 0, h.Dl(g.Map(d.Checks, func(check cni.Check) g.Node {
			return term(check.Topic, words(check.Result), words(": "+check.Detail))
		}))),
		paragraphs(lead, page.Verdict), g.If(len(d.Next) > 0, h.Dl(stepsTerm(d.Next))),
		entryCards("no", page.Findings), entryCards("unknown", page.Undecided),
		paragraphs(faint, page.OtherPods), paragraphs(faint, d.Notes...))
}

func entryCards(class string, entries []htmlEntry) g.Node {
	return g.Map(entries, func(e htmlEntry) g.Node {
		return card(class, h.H3(h.Span(h.Class("tag"), words(e.Code)), words(" "+e.Title)), paragraphs(lead, e.Lead),
			h.Dl(
				termLines("Where", e.Where),
				termLines("Evidence", mapped(e.Evidence, func(item finding.Evidence) string { return item.Text })...),
				termLines("Pods", e.Pods), termLines("Not due to", strings.Join(e.RuledOut, ", ")),
				termLines("Possible", e.Possible), stepsTerm(e.Steps)))
	})
}

func (page *htmlPage) headroomSection() g.Node {
	key := func(class, label string) g.Node { return g.Group{h.I(h.Class(class)), words(" " + label + " ")} }
	share := func(class string, n int) g.Node { return h.I(h.Class(class), h.Style("flex-grow:"+strconv.Itoa(n))) }
	zones := scrollingTable(
		h.Tr(cells(h.Th, groupRows("ZONE", nil)[0]),
			h.Th(key("in-use", "IN USE"), key("warm", "WARM"), key("more", "AVAILABLE"))),
		g.Map(page.Zones, func(zone htmlZone) g.Node {
			return h.Tr(cells(h.Td, zone.Cells), h.Td(h.Div(h.Class("bar"), h.Aria("hidden", "true"),
				share("in-use", zone.InUse), share("warm", zone.Warm), share("more", zone.More))))
		}))
	return section("headroom", "Headroom", paragraphs(lead, page.Headroom), g.If(len(page.Zones) > 0, zones),
		table(page.NodePools), table(page.Pools),
		paragraphs(faint, onlyAddresses+" Each row assumes that nothing else grows."))
}

func (page *htmlPage) subnetsSection() g.Node {
	key := func(classes string, used int, letter, name, meaning string) g.Node {
		return h.Li(blockSpan(classes, used, words(letter)), words(" "), h.B(words(name)), words(" "+meaning))
	}
	return section("subnets", "Subnets",
		h.Ul(h.Class("legend"),
			g.Map(kindOrder, func(kind blocks.Kind) g.Node {
				return key(string(kind), 12, strings.Trim(kindLetters[kind], "."), string(kind), kindMeanings[kind])
			}),
			key("spoiled in-plan", 4, "S", "outlined", "the plan frees it")),
		paragraphs(faint, "Each cell is a /28 block, and shows how many of its 16 IP addresses are used. "+
			"+ marks a block that is reserved for prefixes. Hover over or focus a cell to see its owners."),
		g.Map(page.Subnets, htmlSubnet.node))
}

func blockSpan(classes string, used int, content ...g.Node) g.Node {
	return h.Span(h.Class("block "+classes), h.Style("--used:"+strconv.Itoa(used)), g.Group(content))
}

func (s htmlSubnet) node() g.Node {
	return card("", h.H3(words(s.ID+" "), h.Span(faint, words(s.CIDR.String()+" "+s.Zone))),
		h.P(words(s.Free+" "+s.Taken)),
		h.Div(h.Class("map"), g.Map(s.Rows, func(row htmlRow) g.Node {
			return h.Div(h.Class("row"), h.Span(h.Class("address"), words(row.Address.String())),
				g.If(row.Run != "", h.Span(h.Class("run free"), words(row.Run))), g.Map(row.Cells, htmlCell.node))
		})),
		table(s.Spoilers), planNode(s.Plan))
}

func (c htmlCell) node() g.Node {
	classes, tabIndex, about := string(c.Kind), "0", " "+string(c.Kind)
	if c.InPlan {
		classes += " in-plan"
	}
	if c.Kind == blocks.Free {
		tabIndex = "-1"
	}
	if c.ForPrefixes {
		about += ", reserved for prefixes"
	}
	if c.Used > 0 {
		about += fmt.Sprintf(", %d of 16 used, %s", c.Used, text.Count(c.Pods, "pod"))
	}
	tooltip := g.Group{h.B(words(c.CIDR.String())), words(about),
		g.If(c.InPlan, g.Group{h.Br(), h.B(words("The plan frees it."))})}
	for _, holder := range c.Holders {
		tooltip = append(tooltip, h.Br(), words(fmt.Sprintf("%s: %d", holder.Owner, holder.Addresses)))
	}
	return blockSpan(classes, c.Used, h.TabIndex(tabIndex), h.Data("cidr", c.CIDR.String()), words(c.Label),
		h.Span(h.Class("holders"), h.Role("tooltip"), tooltip))
}

func planNode(plan *defrag.Plan) g.Node {
	if plan == nil {
		return nil
	}
	return h.Div(h.Class("plan"), h.H4(words("Plan")), paragraphs(h.Class("warning"), plan.Warnings...),
		paragraphs(lead, planSentence(plan)),
		h.Dl(g.Map(planSections(plan), func(s planSection) g.Node { return termLines(s.Label, s.Lines...) }),
			stepsTerm(plan.Steps)))
}
