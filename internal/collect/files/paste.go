package files

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	eventsStart = `(?:(?:NAMESPACE +)?LAST SEEN |Type +Reason +Age |(?:Warning|Normal) +[A-Z]\w+ +\d+[smhd]|` +
		`\d+[smhd]\w* +Warning )`
	// outputStart is the beginning of what kubectl or a cloud's tool prints. JSON's is told by its first key,
	// one margin further on.
	outputStart = `(?:apiVersion: |kind: |Name: +[a-z0-9][a-z0-9.-]* *\r?\n|Events: *\r?\n|` +
		eventsStart + `|` +
		`(?P<key>[A-Z]\w+): *\r?\n|\{ *\r?\n[^\n"]*"(?:apiVersion|kind|(?P<key>\w+))":)`
	// stamp is what a CI system or `cat -n` puts before each line.
	stamp = `(?:\[?\d{4}-\d\d-\d\dT[\d:.]+Z\]?(?: |$)| *\d+(?:\t|$))`
)

var (
	// quotedStart is output that a mail or a ticket has quoted, or an editor has shifted with tabs.
	quotedStart = regexp.MustCompile(`^([\t> ]*[\t>] ?) *` + outputStart)
	// commentedStart is Events behind a shell's comment sign.
	// Objects there are left alone, since manifests comment some out.
	commentedStart = regexp.MustCompile(`^( *#+ ?) *` + eventsStart)
	stampedStart   = regexp.MustCompile(`^` + stamp + outputStart)
	anyStamp       = regexp.MustCompile(`^` + stamp)
	// fencedStart is output on the same line as the fence that opens it.
	fencedStart = regexp.MustCompile("^" + backticks + outputStart)
)

const backticks = "```"

var startWords = []string{"apiVersion: ", "kind: ", "Name: ", "LAST SEEN ", "Reason ", "Warning ", "Normal "}

// mayStartOutput spares each line of a log the patterns above.
func mayStartOutput(line string) bool {
	return strings.HasSuffix(line, ":") || strings.HasSuffix(line, "{") ||
		slices.ContainsFunc(startWords, func(word string) bool { return strings.Contains(line, word) })
}

// findStart matches a pattern that ends in outputStart. A key that the pattern leaves open must be a cloud reply's.
func findStart(pattern *regexp.Regexp, head []byte) [][]byte {
	match := pattern.FindSubmatch(head)
	for i, group := range match {
		key := string(group)
		isKey := pattern.SubexpNames()[i] == "key" && key != ""
		if isKey && !slices.Contains(cloudOutput.Keys, key) && !slices.Contains(cloudOutput.PreambleKeys, key) {
			return nil
		}
	}
	return match
}

const (
	escape       = "\x1b"
	noBreakSpace = "\u00A0"
	// lineEnd is the white space that may end a line.
	lineEnd = " \t\r\n"
)

var (
	pasteMarks = strings.NewReplacer(
		noBreakSpace, " ", "\u200B", "", "\uFEFF", "", "\x1a", "", "\r\r", "\n", "\r", "\n")
	// pastedStart is a colour in the first two lines, or a no-break space in the first indentation or after
	// an object's first key.
	pastedStart = regexp.MustCompile(`^(?:.*\n)?.*\x1b\[|^(?:\S.*\n)*(?: *|apiVersion:|kind:)\x{a0}`)
)

// isPasted reports text with marks that no clean JSON or YAML has. Only then may its values be changed.
func isPasted(head []byte) bool {
	hasStrayReturns := bytes.Count(head, []byte("\r")) > bytes.Count(head, []byte("\n"))+1
	return hasStrayReturns || bytes.HasPrefix(head, []byte("\uFEFF")) ||
		(contains(head, escape) || contains(head, noBreakSpace)) && pastedStart.Match(head)
}

// plainLine returns a line without its end, and without the colours and marks that a terminal or a web page adds.
func plainLine(raw []byte) string {
	line := strings.TrimRight(string(raw), lineEnd)
	if strings.Contains(line, escape) {
		line = ansi.Strip(line)
	}
	return strings.TrimRight(pasteMarks.Replace(line), lineEnd)
}

// margin returns a line without what stands before it, or false if nothing does. The line has no line feed.
type margin func(line []byte) ([]byte, bool)

// marginOf returns the margin of the output that a text begins with, or nil.
func marginOf(head []byte) margin {
	if findStart(stampedStart, head) != nil {
		return func(line []byte) ([]byte, bool) {
			found := anyStamp.Find(line)
			return line[len(found):], found != nil
		}
	}
	match := findStart(quotedStart, head)
	if match == nil {
		match = findStart(commentedStart, head)
	}
	if match == nil {
		return nil
	}
	quote := bytes.Clone(match[1])
	return func(line []byte) ([]byte, bool) {
		if rest, found := bytes.CutPrefix(line, quote); found {
			return rest, true
		}
		// Editors trim a line that has nothing but its margin.
		return nil, bytes.HasPrefix(quote, bytes.TrimRight(line, " \t"))
	}
}

// readWithin reads the lines that have a margin as if they had none. It sets a flag meanwhile, so that
// the same step is not taken again inside.
func (s *scanner) readWithin(strip margin, active *bool) error {
	outer := s.in
	s.in, *active = newWindow(&marginReader{in: outer, strip: strip}, outer.limit, outer.line), true
	err := s.readToEnd()
	if outer.err == nil {
		outer.err = s.in.err
	}
	s.in, *active = outer, false
	return err
}

// marginReader gives a window's lines without their margin, and ends at the first that lacks it.
type marginReader struct {
	in    *window
	strip margin
	rest  bytes.Buffer
}

func (m *marginReader) Read(buffer []byte) (int, error) {
	if m.rest.Len() == 0 {
		raw := m.in.lineAt(0)
		content, found := m.strip(bytes.TrimRight(raw, "\r\n"))
		if len(raw) == 0 || !found {
			return 0, io.EOF
		}
		m.rest.Write(content)
		if bytes.HasSuffix(raw, []byte("\n")) {
			m.rest.WriteByte('\n')
		}
		m.in.advance(len(raw))
	}
	n, _ := m.rest.Read(buffer) // It is empty only when the last line has nothing but its margin.
	return n, nil
}
