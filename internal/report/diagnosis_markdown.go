package report

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/podberth/podberth/internal/snapshot"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/text"
)

// listedInTicket bounds the names that one Markdown line lists.
const listedInTicket = 20

var (
	markdownSyntax = regexp.MustCompile("[\\\\`*_\\[\\]<>|~!#&$]")
	// autoLink matches where a tracker would turn plain text into a link or a mention.
	autoLink  = regexp.MustCompile(`(?i)(://|www\.|@)`)
	backticks = regexp.MustCompile("`+")
)

// inline makes text literal in Markdown.
func inline(s string) string {
	escaped := markdownSyntax.ReplaceAllString(text.Clean(s), `\$0`)
	return autoLink.ReplaceAllString(escaped, "`$0`")
}

type markdownPage struct{ strings.Builder }

func (m *markdownPage) line(format string, args ...any) { fmt.Fprintf(m, format+"\n", args...) }

// command writes a fenced block inside a list item, with a fence that its content cannot close.
func (m *markdownPage) command(command string) {
	fence := "```"
	for _, run := range backticks.FindAllString(command, -1) {
		if len(run) >= len(fence) {
			fence = run + "`"
		}
	}
	if command != "" {
		m.line("\n   %ssh\n   %s\n   %s\n", fence, text.Clean(command), fence)
	}
}

// DiagnosisMarkdown writes the whole diagnosis for a ticket.
func DiagnosisMarkdown(w io.Writer, d *diagnose.Diagnosis) error {
	m := &markdownPage{}
	m.line("# podberth diagnosis\n\n%s\n", inline(scopeLine(d)))
	if len(d.Checks) > 0 {
		m.line("## Checks of %s\n\n| Check | Result | Detail |\n|---|---|---|", inline(string(d.Scope.Target)))
		for _, check := range d.Checks {
			m.line("| %s | %s | %s |", check.Topic, check.Result, inline(check.Detail))
		}
		m.line("")
	}
	if sentence := verdict(d); sentence != "" {
		m.line("**%s**\n", sentence)
	}
	if len(d.Next) > 0 {
		m.steps(d.Next)
	}
	m.groups("", groupFindings(d.Findings))
	m.groups("", groupFindings(undecidedAsFindings(d.Undecided)))
	m.groups("Risk: ", groupFindings(d.Risks))
	if others := otherPodsLine(d.OtherPods); others != "" || len(d.Notes) > 0 {
		m.line("## Notes\n")
		for _, note := range append([]string{others}, d.Notes...) {
			if note != "" {
				m.line("- %s", inline(note))
			}
		}
		m.line("")
	}
	m.gaps(d.Gaps)
	return m.writeTo(w)
}

func (m *markdownPage) gaps(gaps []snapshot.Gap) {
	if len(gaps) > 0 {
		m.line("## Gaps\n")
	}
	for i, gap := range gaps {
		m.line("%d. %s %s", i+1, inline(gap.Summary), inline(gap.Remedy))
		m.command(gap.Command)
	}
}

// table takes its headings from the first row, and writes nothing for a table with no other.
func (m *markdownPage) table(rows [][]string) {
	if len(rows) < 2 {
		return
	}
	m.line("| %s |\n|%s", strings.Join(rows[0], " | "), strings.Repeat("---|", len(rows[0])))
	for _, row := range rows[1:] {
		m.line("| %s |", strings.Join(mapped(row, inline), " | "))
	}
	m.line("")
}

func (m *markdownPage) paragraphs(paragraphs ...string) {
	for _, paragraph := range paragraphs {
		m.line("%s\n", inline(paragraph))
	}
}

func (m *markdownPage) writeTo(w io.Writer) error {
	_, err := io.WriteString(w, strings.TrimRight(m.String(), "\n")+"\n")
	return err
}

func (m *markdownPage) groups(prefix string, groups []*findingGroup) {
	for _, g := range groups {
		m.line("## %s%s\n\n**%s**\n", prefix, inline(strings.Join(g.titleParts(), " · ")), inline(g.summary()))
		item := func(label, content string) {
			if content != "" {
				m.line("- %s: %s", label, inline(content))
			}
		}
		item("Where", g.members(listedInTicket))
		for _, e := range g.Evidence {
			item("Evidence", e.Text)
		}
		item("Pods", text.List(g.pods, listedInTicket))
		item("Not due to", strings.Join(g.RuledOut, ", "))
		if g.Code == undecidedTitle {
			item("Possible", g.Variant)
		}
		m.line("")
		m.steps(g.Steps)
	}
}

func (m *markdownPage) steps(steps []finding.Step) {
	m.line("Next:\n")
	for i, step := range steps {
		m.line("%d. %s %s", i+1, inline(step.Text), inline(stepTag(step)))
		m.command(step.Command)
	}
}
