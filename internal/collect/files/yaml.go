package files

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

var yamlKey = regexp.MustCompile(`^ *(- +)?["']?([A-Za-z][\w.-]*)["']? *:(?:[ \t]+["']?([^\s"',#]*)|\s*$)`)

func isCapital(key string) bool { return key[0] < 'a' }

// startsYAML reports the first line of a document. Prose and logs have colons too, so capitals and dashes need a known key.
func startsYAML(line string) bool {
	match := yamlKey.FindStringSubmatch(line[:min(len(line), 200)])
	switch {
	case match == nil, match[2] == "Error":
		return false
	case isCapital(match[2]):
		return slices.Contains(cloudOutput.PreambleKeys, match[2]) ||
			slices.Contains(cloudOutput.Keys, match[2]) &&
				slices.Contains([]string{"", "[]", "true", "false"}, match[3])
	case match[1] != "":
		return slices.Contains([]string{"apiVersion", "kind", "metadata", "addressType", "action"}, match[2])
	}
	return true
}

// indentOf returns the column of a line's content, and that content's first byte: a line feed for a blank line.
func indentOf(line []byte) (int, byte) {
	for i, b := range line {
		if b == '\r' {
			return i, '\n'
		}
		if b != ' ' {
			return i, b
		}
	}
	return len(line), '\n'
}

// isWithin reports a line that goes on with a node at a column. Tabs are let in, so that the fault is named.
func isWithin(line []byte, column int) bool {
	indent, first := indentOf(line)
	return len(line) > 0 && (indent > column || first == '\n' || first == '#' || first == '\t')
}

func isElement(line []byte, column int) bool {
	indent, first := indentOf(line)
	return indent == column && first == '-' && (len(line) == indent+1 || line[indent+1] <= ' ')
}

// yamlDocument is a document in the reading.
type yamlDocument struct {
	document
	column int
	text   []byte
	keys   map[string]bool
	// The items took up cutLines lines, which are missing from text after its line cutAfter.
	cutAfter, cutLines int
}

func (s *scanner) readYAML() error {
	d := &yamlDocument{document: document{line: s.in.line}, keys: map[string]bool{}}
	d.column, _ = indentOf(s.in.lineAt(0))
	if isElement(s.in.lineAt(0), d.column) {
		d.list = s.openList(&d.document)
		if err := s.streamItems(d.list, d.column); err != nil {
			return err
		}
		return s.takeYAML(d)
	}
	for {
		line := s.in.lineAt(0)
		if _, first := indentOf(line); !isWithin(line, d.column) && !isElement(line, d.column) && first != ']' && first != '}' || len(d.text) == 0 {
			key, value, ok := d.nextKey(line)
			if !ok {
				return s.takeYAML(d)
			}
			if key == "items" && value == "" {
				if streamed, err := s.readItems(d, len(line)); err != nil {
					return err
				} else if streamed {
					continue
				}
				line = s.in.lineAt(0)
			}
		}
		if d.text = append(d.text, line...); int64(len(d.text)) > s.limits.value {
			return s.tooLarge(d.line)
		}
		s.in.advance(len(line))
	}
}

// nextKey takes a top-level key. One that repeats, or is in another style, begins a document that was appended without a marker.
func (d *yamlDocument) nextKey(line []byte) (key, value string, ok bool) {
	beginning := strings.TrimRight(string(line[:min(len(line), 200)]), lineEnd)
	match := yamlKey.FindStringSubmatch(beginning)
	if indent, _ := indentOf(line); match == nil || indent != d.column {
		return "", "", false
	}
	key, value = match[2], match[3]
	if len(d.keys) > 0 {
		if d.keys[key] || isFrame(beginning) || d.isReply && slices.Contains(cloudOutput.Keys, key) ||
			d.startsCapital() != isCapital(key) {
			return "", "", false
		}
	}
	d.keys[key] = true
	switch d.noteKey(key); key {
	case "apiVersion":
		d.apiVersion = value
	case "kind":
		d.kind = objectKind(value)
	}
	return key, value, true
}

func (d *yamlDocument) startsCapital() bool {
	return isCapital(string(bytes.TrimLeft(d.text, ` "'`)[:1]))
}

// readItems streams the items that follow the line at hand, if they are in block style.
func (s *scanner) readItems(d *yamlDocument, keyLength int) (bool, error) {
	offset := keyLength
	line := s.in.lineAt(offset)
	column, first := indentOf(line)
	for len(line) > 0 && (first == '\n' || first == '#') {
		offset += len(line)
		line = s.in.lineAt(offset)
		column, first = indentOf(line)
	}
	if len(line) == 0 && d.kind == "" && d.apiVersion != "" {
		s.in.advance(offset)
		return false, s.cutOff(&d.document)
	}
	if column < d.column || !isElement(line, column) {
		return false, nil
	}
	d.text = append(d.text, strings.Repeat(" ", d.column)+"items: []\n"...)
	d.cutAfter = s.in.line - d.line + 1
	s.in.advance(offset)
	d.list = s.openList(&d.document)
	err := s.streamItems(d.list, column)
	d.cutLines = s.in.line - d.line - d.cutAfter
	return true, err
}

// maxAnchors bounds the earlier items that are kept for a later one's aliases to refer to.
const maxAnchors = 1 << 20

func (s *scanner) streamItems(l *list, column int) error {
	var anchors []byte
	for isElement(s.in.lineAt(0), column) {
		length := len(s.in.lineAt(0))
		for line := s.in.lineAt(length); isWithin(line, column); line = s.in.lineAt(length) {
			length += len(line)
		}
		text, next := s.in.unread()[:length], l.newItem(s.in.line)
		next.isYAML = true
		if len(anchors) > 0 && hasIndicator(text, '*') {
			next.anchors = anchors
		}
		if hasIndicator(text, '&') && len(anchors)+length <= maxAnchors {
			anchors = append(anchors, text...)
		}
		if err := s.decoder.add(next, text); err != nil {
			return err
		}
		s.in.advance(length)
	}
	return nil
}

// hasIndicator reports a value that may begin with an anchor's or an alias's sign.
func hasIndicator(text []byte, sign byte) bool {
	for from := 0; ; {
		n := bytes.IndexByte(text[from:], sign)
		if n < 0 {
			return false
		}
		at := from + n
		if from = at + 1; at >= 2 && from < len(text) && text[from] > '/' && (text[at-1] == '[' || text[at-1] == ' ' && strings.IndexByte(":-,", text[at-2]) >= 0) {
			return true
		}
	}
}

func (s *scanner) takeYAML(d *yamlDocument) error {
	if d.list == nil && !d.isEvidence() && (!d.keys["metadata"] || !d.keys["spec"] && !d.keys["involvedObject"]) {
		if contains(d.text, "resourceVersion") && contains(d.text, "creationTimestamp") && contains(d.text, "apiVersion") {
			return s.file.fault(d.line, "this is the middle of some Kubernetes output: its beginning is cut off, or it is nested in other text")
		}
		s.replay(d.text, d.line)
		return nil
	}
	if d.list != nil && d.apiVersion != "" && !strings.HasSuffix(d.kind, genericList) && strings.HasPrefix(genericList, d.kind) {
		return s.cutOff(&d.document)
	}
	if err := s.checkEnd(d); err != nil {
		return err
	}
	if len(d.text) == 0 {
		_, err := s.closeList(&d.document)
		return err
	}
	if unfenced, found := bytes.CutSuffix(bytes.TrimRight(d.text, lineEnd), []byte(backticks)); found {
		d.text = unfenced
	}
	converted, fault := s.file.convertYAML(d.text, d.line)
	if fault != nil {
		if fault.line >= d.line+d.cutAfter {
			fault.line += d.cutLines
		}
		// The next document starts afresh.
		fault.isHarmless = isUnreadKind([][]byte{nil, []byte(d.kind)}) && d.kind != ""
		s.lose(s.file, fault)
		return nil
	}
	var recognised bool
	var err error
	if d.head = converted; d.list != nil {
		recognised, err = s.closeList(&d.document)
	} else {
		recognised, err = s.takeJSON(converted, d.line)
	}
	if !recognised {
		s.replay(d.text, d.line)
	}
	return err
}

// replay takes lines that looked like YAML for what else they may be.
func (s *scanner) replay(text []byte, number int) {
	for line := range bytes.Lines(text) {
		s.readLoose(plainLine(line), number)
		number++
	}
}

var laterKey = regexp.MustCompile(`^ *(metadata|spec|status):`)

// checkEnd refuses an object that goes on after the line that ended it, since its first part is valid YAML too.
func (s *scanner) checkEnd(d *yamlDocument) error {
	stop := s.in.lineAt(0)
	line := plainLine(stop)
	next := s.in.lineAt(len(stop))
	indent, first := indentOf(next)
	goesOn := indent > d.column && first != '\n' || laterKey.Match(next)
	_, isCommand := parseCommand(line)
	isKey := yamlKey.MatchString(line)
	switch {
	case isCommand || strings.HasPrefix(line, logStart) || opens([]byte(line), "{[") || isFrame(line) && !strings.HasPrefix(line, "Warning"):
	case isKey && laterKey.MatchString(line):
		return s.file.fault(s.in.line, "malformed YAML: the key appears twice in one object, or is wrongly indented")
	case goesOn && (!isKey || !startsYAML(line)) && !strings.HasPrefix(line, "Name:") && !strings.HasPrefix(line, "Events:"):
		return s.file.fault(s.in.line, "malformed YAML: the line is not part of the object around it; was it wrapped when it was copied?")
	}
	return nil
}

// readFlow reads a document in flow style, up to the line that closes it.
func (s *scanner) readFlow() error {
	first := s.in.lineAt(0)
	column, _ := indentOf(first)
	length, closed := len(first), bytes.HasSuffix(bytes.TrimSpace(first), []byte("}"))
	for !closed && length <= maxYAML {
		line := s.in.lineAt(length)
		indent, start := indentOf(line)
		length += len(line)
		closed = len(line) == 0 || indent <= column && start == '}'
	}
	number := s.in.line
	converted, fault := s.file.convertYAML(s.in.unread()[:length], number)
	if fault != nil {
		return fault
	}
	s.in.advance(length)
	recognised, err := s.takeJSON(converted, number)
	if !recognised {
		s.file.addStrays(number, max(1, s.in.line-number))
	}
	return err
}
