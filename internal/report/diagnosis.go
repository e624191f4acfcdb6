package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// How much fits a screen. With details, there are no limits.
const (
	fullEntries  = 2
	briefEntries = 5
	listedLines  = 8
	listedGaps   = 3
	listedRisks  = 4
	labelWidth   = 13
)

// diagnosisPage is the text report.
type diagnosisPage struct {
	*Page
	details bool
	// inIncident means that there are findings or open questions.
	inIncident bool
	// hasTarget means that the user asked about one object.
	hasTarget bool
	// abridged records that something was left out.
	abridged bool
}

// Diagnosis writes the text report. Without details, it is cut to about a screen.
func Diagnosis(w io.Writer, terminal Terminal, d *diagnose.Diagnosis, details bool) error {
	p := &diagnosisPage{Page: NewPage(terminal), details: details, hasTarget: d.Scope.Target != ""}
	p.Line(Faint, scopeLine(d))
	p.checks(d)
	if sentence := verdict(d); sentence != "" {
		p.Blank()
		if d.IsInconclusive() {
			p.Hang("? ", Warn, sentence)
		} else {
			p.Hang("✓ ", Good, sentence)
		}
	}
	groups := slices.Concat(groupFindings(d.Findings), groupFindings(undecidedAsFindings(d.Undecided)))
	p.inIncident = len(groups) > 0
	p.entries(groups)
	p.risks(groupFindings(d.Risks))
	p.remarks(d)
	p.gaps(d.Gaps)
	p.closing(groups)
	p.nextSteps(d.Next)
	return p.writeTo(w)
}

func (p *diagnosisPage) limit(n int) int {
	if p.details {
		return 1 << 30
	}
	return n
}

func (p *diagnosisPage) checks(d *diagnose.Diagnosis) {
	if len(d.Checks) == 0 {
		return
	}
	p.Blank()
	p.Line(Strong, string(d.Scope.Target))
	p.checkList(d.Checks, 18)
}

func (p *diagnosisPage) entries(groups []*findingGroup) {
	for i, group := range groups {
		mark, tone := "✗ ", Bad
		if group.Code == undecidedTitle {
			mark, tone = "? ", Warn
		}
		if i <= p.limit(briefEntries) {
			p.Blank()
		}
		if i == p.limit(briefEntries+listedLines) {
			p.Line(Plain, fmt.Sprintf("and %d more", len(groups)-i))
			return
		}
		p.Hang(mark, tone, group.title())
		switch {
		case i == 0 || len(groups) <= p.limit(fullEntries):
			p.full(group)
		case i < briefEntries:
			p.brief(group)
		default:
			p.abridged = true
		}
	}
}

func (p *diagnosisPage) field(label string, tone Tone, content string) {
	if content != "" {
		p.Hang(pad("  "+label, labelWidth), tone, content)
	}
}

func (p *diagnosisPage) evidence(evidence []finding.Evidence) {
	label := "Evidence"
	for _, e := range evidence {
		p.Item(pad("  "+label, labelWidth), e.Text)
		label = ""
	}
}

func (p *diagnosisPage) full(g *findingGroup) {
	p.Hang("  ", Strong, g.summary())
	p.Blank()
	p.field("Where", Plain, g.members(p.limit(2)))
	p.evidence(g.Evidence)
	p.field("Pods", Plain, text.List(g.pods, p.limit(2)))
	p.field("Not due to", Plain, strings.Join(g.RuledOut, ", "))
	if g.Code == undecidedTitle {
		p.field("Possible", Warn, g.Variant)
	}
	p.steps(g.Steps)
}

func (p *diagnosisPage) brief(g *findingGroup) {
	p.abridged = true
	p.Hang("  ", Strong, g.summary())
	p.field("Where", Plain, g.members(2))
	p.evidence(g.Evidence[:min(2, len(g.Evidence))])
	p.steps(g.Steps[:min(1, len(g.Steps))])
}

func (p *diagnosisPage) steps(steps []finding.Step) {
	label := "Next"
	for i, step := range steps {
		number := fmt.Sprintf("%d. ", i+1)
		p.Hang(pad("  "+label, labelWidth)+number, Plain, step.Text+" "+stepTag(step))
		p.Command(labelWidth+len(number), step.Command)
		label = ""
	}
}

func (p *diagnosisPage) risks(groups []*findingGroup) {
	for i, group := range groups {
		if i == 0 || p.details {
			p.Blank()
		}
		if i == p.limit(listedRisks) {
			p.Line(Plain, "and "+text.Count(len(groups)-i, "more risk"))
			return
		}
		p.Hang("! ", Warn, "risk "+group.title())
		if p.details {
			p.full(group)
			continue
		}
		p.abridged = true
		p.Hang("  ", Plain, group.Summary)
	}
}

func (p *diagnosisPage) remarks(d *diagnose.Diagnosis) {
	lines := d.Notes[:min(len(d.Notes), p.limit(listedGaps))]
	p.abridged = p.abridged || len(lines) < len(d.Notes)
	if others := otherPodsLine(d.OtherPods); others != "" {
		lines = append([]string{others}, lines...)
	}
	for i, line := range lines {
		if i == 0 {
			p.Blank()
		}
		p.Hang("· ", Plain, line)
	}
}

// omits reports a gap that cannot hide a cause, and that does not bear on the incident or the object in question.
func (p *diagnosisPage) omits(gap snapshot.Gap) bool {
	if p.details || gap.MayHideCause {
		return false
	}
	return (p.inIncident || p.hasTarget) && gap.Command != "" || p.hasTarget && gap.Kind.IsOfCloud()
}

// gaps lists first those that may hide a cause. Beyond a few, only their kinds are named.
func (p *diagnosisPage) gaps(all []snapshot.Gap) {
	gaps := slices.DeleteFunc(slices.Clone(all), p.omits)
	p.abridged = p.abridged || len(gaps) < len(all)
	slices.SortStableFunc(gaps, func(a, b snapshot.Gap) int {
		weight := map[bool]int{true: 0, false: 1}
		return weight[a.MayHideCause] - weight[b.MayHideCause]
	})
	for i, gap := range gaps {
		if i == 0 {
			p.Blank()
		}
		if i == p.limit(listedGaps) && len(gaps) > i+1 {
			kinds := mapped(gaps[i:], func(rest snapshot.Gap) string { return string(rest.Kind) })
			p.abridged = true
			p.Hang("? gap  ", Plain,
				"These were also not read completely: "+strings.Join(slices.Compact(kinds), ", ")+".")
			return
		}
		if !gap.MayHideCause && !p.details {
			p.abridged = p.abridged || gap.Command != ""
			p.Hang("· gap  ", Faint, gap.Summary)
			continue
		}
		p.gap(gap)
	}
}

// closing ends the report with what to do first, unless the last lines already say that.
func (p *diagnosisPage) closing(groups []*findingGroup) {
	if p.abridged {
		p.Blank()
		p.Line(Faint, "--details shows every finding, risk and gap in full.")
	}
	if len(groups) == 0 || len(groups[0].Steps) == 0 {
		return
	}
	if !p.abridged {
		p.Blank()
	}
	p.Painted(p.Paint(Strong, "Start with: ") + p.Paint(Code, text.Clean(groups[0].Steps[0].Command)))
}
