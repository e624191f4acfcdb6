package report

import (
	_ "embed" // for the style sheet

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/text"
)

//go:embed html.css
var htmlStyle string

var faint, lead = h.Class("faint"), h.Class("lead")

// document is the frame of every page. Pages are built in Go, because executing html/template or text/template makes
// the linker keep every exported method, such as each operation of EC2.
func document(title string, subtitle g.Node, sections ...g.Node) g.Node {
	const policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
	return h.Doctype(h.HTML(h.Lang("en"),
		h.Head(
			h.Meta(h.Charset("utf-8")),
			h.Meta(g.Attr("http-equiv", "Content-Security-Policy"), h.Content(policy)),
			h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
			h.Meta(h.Name("color-scheme"), h.Content("light dark")),
			h.Link(h.Rel("icon"), h.Href("data:,")),
			h.TitleEl(words("podberth: "+title)),
			h.StyleEl(g.Raw(htmlStyle))),
		h.Body(h.Header(h.H1(h.Span(faint, words("podberth")), words(" "+title)), subtitle), h.Main(sections...))))
}

// words is the one way for text to reach a page. It escapes markup, control characters and direction overrides.
func words[S ~string](s S) g.Node { return g.Text(text.Clean(string(s))) }

func section(id, heading string, content ...g.Node) g.Node {
	return h.Section(h.ID(id), h.H2(words(heading)), g.Group(content))
}

func card(class string, content ...g.Node) g.Node {
	return h.Article(h.Class("card "+class), g.Group(content))
}

// paragraphs leaves out those that are empty.
func paragraphs(class g.Node, texts ...string) g.Node {
	return g.Map(texts, func(s string) g.Node { return g.If(s != "", h.P(class, words(s))) })
}

func commandBlock(command string) g.Node { return g.If(command != "", h.Pre(words(command))) }

func term[S ~string](name S, definition ...g.Node) g.Node {
	return g.Group{h.Dt(words(name)), h.Dd(definition...)}
}

// termLines leaves out a term that has nothing to say.
func termLines(name string, lines ...string) g.Node {
	return g.If(len(lines) > 0 && lines[0] != "",
		term(name, g.Map(lines, func(line string) g.Node { return h.Div(words(line)) })))
}

func stepsTerm(steps []finding.Step) g.Node {
	return g.If(len(steps) > 0, term("Next", h.Ol(g.Map(steps, func(step finding.Step) g.Node {
		return h.Li(words(step.Text+" "), h.Span(faint, words(stepTag(step))), commandBlock(step.Command))
	}))))
}

// table takes its headings from the first row.
func table(rows [][]string) g.Node {
	if len(rows) == 0 {
		return nil
	}
	return scrollingTable(h.Tr(cells(h.Th, rows[0])),
		g.Map(rows[1:], func(row []string) g.Node { return h.Tr(cells(h.Td, row)) }))
}

func scrollingTable(rows ...g.Node) g.Node { return h.Div(h.Class("scroll"), h.Table(rows...)) }

func cells(element func(...g.Node) g.Node, texts []string) g.Node {
	return g.Map(texts, func(s string) g.Node { return element(words(s)) })
}
