package report

import (
	"io"
	"regexp"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/podberth/podberth/internal/text"
)

// DefaultWidth is the width of text that does not go to a terminal.
const DefaultWidth = 100

// Terminal is where a text report goes.
type Terminal struct {
	Width int
	Color bool
}

// Tone is the emphasis of a line. No meaning rests on it alone.
type Tone int

// The tones.
const (
	Plain Tone = iota
	Strong
	Faint
	Bad
	Warn
	Good
	Code
)

// Paint colours text that is already clean.
func (t Terminal) Paint(tone Tone, clean string) string {
	if !t.Color || clean == "" {
		return clean
	}
	style := lipgloss.NewStyle()
	switch tone {
	case Plain:
		return clean
	case Strong:
		style = style.Bold(true)
	case Faint:
		style = style.Faint(true)
	case Bad:
		style = style.Bold(true).Foreground(lipgloss.Red)
	case Warn:
		style = style.Foreground(lipgloss.Yellow)
	case Good:
		style = style.Foreground(lipgloss.Green)
	case Code:
		style = style.Foreground(lipgloss.Cyan)
	}
	return style.Render(clean)
}

// Page builds a text report. Its methods clean what they are given, so cluster text stays text.
type Page struct {
	Terminal
	out strings.Builder
}

// NewPage returns an empty page.
func NewPage(terminal Terminal) *Page {
	terminal.Width = min(max(terminal.Width, 40), 140)
	return &Page{Terminal: terminal}
}

// Blank adds an empty line.
func (p *Page) Blank() { p.out.WriteByte('\n') }

// Line adds a paragraph, wrapped to the page.
func (p *Page) Line(tone Tone, content string) { p.Hang("", tone, content) }

// Hang adds a paragraph after a label, with later lines indented to the label's width.
func (p *Page) Hang(label string, tone Tone, content string) {
	label = text.Clean(label)
	indent := ansi.StringWidth(label)
	for _, line := range wrap(text.Clean(content), p.Width-indent) {
		p.Painted(label + p.Paint(tone, line))
		label = strings.Repeat(" ", indent)
	}
}

// closingCommand matches a command that ends a piece of advice, or is all of it.
var closingCommand = regexp.MustCompile(`(?:^|: |\brun )((?:podberth|kubectl) (?:\S+ )*?(?:-\S|cordon ).*)$`)

// Advice is Hang for a paragraph that may end with a command. That stays on one line, because half of it would run
// without the flags that aim it.
func (p *Page) Advice(label string, tone Tone, content string) {
	indent := ansi.StringWidth(label)
	match := closingCommand.FindStringSubmatchIndex(content)
	if match == nil || ansi.StringWidth(content) <= p.Width-indent {
		p.Hang(label, tone, content)
		return
	}
	if words := strings.TrimSpace(content[:match[2]]); words != "" {
		p.Hang(label, tone, words)
		label = strings.Repeat(" ", indent)
	}
	p.Painted(label + p.Paint(Code, text.Clean(content[match[2]:])))
}

// Item is Hang for one of several paragraphs in a column: its later lines are indented further, to set it off from the next.
func (p *Page) Item(label, content string) {
	label = text.Clean(label)
	indent := ansi.StringWidth(label)
	for _, line := range wrap(text.Clean(content), p.Width-indent-2) {
		p.Painted(label + line)
		label = strings.Repeat(" ", indent+2)
	}
}

// Command adds a command on one line, however long, so that it can be copied whole.
func (p *Page) Command(indent int, command string) {
	p.Painted(strings.Repeat(" ", indent) + p.Paint(Code, text.Clean(command)))
}

// Table adds aligned columns under a header row.
func (p *Page) Table(indent int, rows [][]string) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], ansi.StringWidth(text.Clean(cell)))
		}
	}
	tone := Strong
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(pad(text.Clean(cell), widths[i]+2))
		}
		p.Painted(strings.Repeat(" ", indent) + p.Paint(tone, strings.TrimRight(line.String(), " ")))
		tone = Plain
	}
}

// Painted adds a line as it is. The caller has cleaned its parts.
func (p *Page) Painted(line string) {
	p.out.WriteString(strings.TrimRight(line, " "))
	p.out.WriteByte('\n')
}

func (p *Page) writeTo(w io.Writer) error {
	_, err := io.WriteString(w, p.out.String())
	return err
}

func pad(content string, width int) string {
	return content + strings.Repeat(" ", max(0, width-ansi.StringWidth(content)))
}

// wrap breaks at spaces only, so that names and addresses stay whole.
func wrap(content string, width int) []string {
	var lines []string
	line, used := "", -1
	for word := range strings.SplitSeq(content, " ") {
		size := ansi.StringWidth(word)
		switch {
		case used < 0:
			line, used = word, size
		case used+1+size > width && size > 0:
			lines = append(lines, line)
			line, used = word, size
		default:
			line, used = line+" "+word, used+1+size
		}
	}
	return append(lines, line)
}
