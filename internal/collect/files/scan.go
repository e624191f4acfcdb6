package files

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/podberth/podberth/internal/text"
)

// scanner splits one text into JSON and YAML documents, pasted output and log lines, in any mixture.
type scanner struct {
	*reader
	file *file
	in   *window
	// depth counts the lists that this text is within.
	depth int
	// hasMargin is set while quoted or stamped lines are read, and isCleaned while pasted ones are.
	hasMargin, isCleaned bool
	// foreignEnd is the line after the latest indented one of a YAML document that is no evidence.
	foreignEnd int
	// command is the last command line that the text showed.
	command command
	// log takes the lines that are nothing else, and prefixed has the logs of `kubectl logs --prefix`.
	log      *logText
	prefixed map[string]*logText
}

func (s *scanner) run() error {
	if isHelmTemplate(s.in.peek(templateHead)) {
		s.file.problem = isTemplate
		return nil
	}
	found, others := s.pasted.Found(), s.pasted.Others()
	err := s.readToEnd()
	// A failed read explains whatever fault followed from it.
	if drained := s.decoder.drain(); s.in.err != nil {
		return describe(s.file.name, s.in.err)
	} else if err == nil {
		err = drained
	}
	s.pasted.End()
	if s.pasted.Found() > found {
		s.file.markUseful()
	}
	if n := s.pasted.Others() - others; n > 0 && s.file.useful {
		s.note("%s: skipped %s of objects other than pods and nodes; save those objects with -o yaml", s.file.name,
			text.Count(n, "description"))
	} else if n > 0 {
		s.file.problem = "only pods and nodes are read from `kubectl describe`; save other objects with -o yaml"
	}

	return err
}

// readToEnd takes a line for a loose one when the step that it seemed to begin reads nothing, so that no text can
// hold the scanner in one place.
func (s *scanner) readToEnd() (err error) {
	for err == nil && len(s.in.peek(1)) > 0 {
		line, column := s.in.line, s.in.column
		if err = s.next(); err == nil && s.in.line == line && s.in.column == column {
			raw := s.in.lineAt(0)
			s.readLoose(plainLine(raw), line)
			s.in.advance(len(raw))
		}
	}
	return err
}

func (s *scanner) next() error {
	// Once a pod's log has begun, whatever it printed is only its log.
	isLog := s.command.logsOf != "" && s.log != nil
	head := s.in.peek(sniffLength)
	if blank := len(head) - len(bytes.TrimLeft(head, "\n")); blank > 2 {
		s.in.advance(blank - 2) // Two blank lines mean what any number do.
		return nil
	}
	if !s.isCleaned && !bytes.HasPrefix(head, []byte(logStart)) && isPasted(head) {
		return s.readWithin(func(line []byte) ([]byte, bool) { return []byte(plainLine(line)), true }, &s.isCleaned)
	}
	// JSON may be one line of any length, so it is told by its beginning.
	if !isLog && !s.pasted.IsOpen() && startsJSON(head) {
		return s.readJSON()
	}
	raw := s.in.lineAt(0)
	line := plainLine(raw)
	if !s.pasted.Encloses(line) && s.readFrame(line) || s.pasted.Continue(line) {
		s.in.advance(len(raw))
		return nil
	}
	if isLog {
		s.readLoose(line, s.in.line)
		s.in.advance(len(raw))
		return nil
	}
	return s.begin(line, len(raw))
}

// begin reads whatever starts at a line, which takes up some length of the window.
func (s *scanner) begin(line string, length int) error {
	switch head := s.in.peek(sniffLength); {
	case startsJSON(head):
		return s.readJSON()
	case strings.HasPrefix(line, backticks) && findStart(fencedStart, head) != nil:
		s.in.advance(len(backticks))
		return nil
	case !s.hasMargin && mayStartOutput(line) && marginOf(head) != nil:
		return s.readWithin(marginOf(head), &s.hasMargin)
	case startsFlow(head):
		return s.readFlow()
	case startsYAML(line) && !s.isForeign(line):
		return s.readYAML()
	case strings.HasPrefix(line, logStart):
		return s.readDumpedLog(line)
	case s.pasted.TakeRow(line, s.command.namespace):
	case s.pasted.TakeMessage(line):
	case !s.pasted.Begin(line, s.command.namespace):
		s.readLoose(line, s.in.line)
	}
	s.in.advance(length)
	return nil
}

var (
	jsonStart   = regexp.MustCompile(`^[ \t]*(\[\s*)?\{\s*("|\}|$)`)
	jsonLogLine = regexp.MustCompile(`^[ \t]*\{ ?"(level|ts|time|@?timestamp|msg|message|log|logger|severity|caller|stream)":`)
	// kubectl's KYAML is flow style with bare keys.
	flowStart = regexp.MustCompile(`^[ \t]*\{\s*(apiVersion|kind|addressType|action): `)
)

func opens(head []byte, brackets string) bool {
	head = bytes.TrimLeft(head, " \t")
	return len(head) > 0 && strings.IndexByte(brackets, head[0]) >= 0
}

func startsJSON(head []byte) bool {
	return opens(head, "{[") && !jsonLogLine.Match(head) && jsonStart.Match(head)
}

func startsFlow(head []byte) bool { return opens(head, "{") && flowStart.Match(head) }

// readLoose takes a line that is part of no document or table.
func (s *scanner) readLoose(line string, number int) {
	trimmed := strings.TrimSpace(line)
	isBlank := trimmed == "" || trimmed[0] == '#'
	if isBlank && s.foreignEnd == number || !isBlank && line[0] == ' ' && (trimmed[0] == '-' || yamlKey.MatchString(line)) {
		s.foreignEnd = number + 1
	}
	if isBlank {
		return
	}
	if match := podPrefix(line); match != nil {
		if s.prefixed == nil {
			s.prefixed = map[string]*logText{}
		}
		if s.prefixed[match[1]] == nil {
			s.prefixed[match[1]] = s.logs.open(s.file, s.command.podNamed(match[1]))
		}
		s.prefixed[match[1]].add(line[len(match[0]):], number)
		return
	}
	if s.log == nil {
		s.log = s.logs.open(s.file, s.command.podNamed(s.command.logsOf))
	}
	if s.log.lines < lookalikeLines {
		s.file.noteLookalike(line)
	}
	s.log.add(line, number)
}

// isForeign reports a reply's key deep within another document, such as the NetworkInterfaces of one instance or of a CloudFormation template.
func (s *scanner) isForeign(line string) bool {
	return s.foreignEnd == s.in.line && line[0] == ' ' && isCapital(yamlKey.FindStringSubmatch(line[:min(len(line), 200)])[2])
}
