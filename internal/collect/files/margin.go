package files

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"strings"
)

const (
	// outputStart is the beginning of what kubectl, aws or tccli prints. JSON's is told by its first key, one margin further on.
	outputStart = `(?:apiVersion: |kind: |Name: +[a-z0-9][a-z0-9.-]* *\n|Events: *\n|(?:NAMESPACE +)?LAST SEEN |Type +Reason +Age |(?:Warning|Normal) +[A-Z]\w+ +\d+[smhd]|` +
		replyKeys + `: *\n|\{ *\n[^\n"]*"(?:apiVersion|kind|Response|TotalCount|` + replyKeys + `)":)`
	replyKeys = `(?:Subnets|NetworkInterfaces|RouteTables|Vpcs|InstanceTypes|SubnetIpv4CidrReservations|SubnetSet|NetworkInterfaceSet|EnableIPAMD)`
	// stamp is what a CI system or `cat -n` puts before each line.
	stamp = `(?:\[?\d{4}-\d\d-\d\dT[\d:.]+Z\]?(?: |$)| *\d+(?:\t|$))`
)

var (
	// quotedStart is output that a mail or a ticket has quoted, or an editor has shifted with tabs.
	quotedStart  = regexp.MustCompile(`^([\t> ]*[\t>] ?) *` + outputStart)
	stampedStart = regexp.MustCompile(`^` + stamp + outputStart)
	anyStamp     = regexp.MustCompile(`^` + stamp)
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

// margin returns a line without what stands before it, or false if nothing does. The line has no line feed.
type margin func(line []byte) ([]byte, bool)

// marginOf returns the margin of the output that a text begins with, or nil.
func marginOf(head []byte) margin {
	if stampedStart.Match(head) {
		return func(line []byte) ([]byte, bool) {
			found := anyStamp.Find(line)
			return line[len(found):], found != nil
		}
	}
	match := quotedStart.FindSubmatch(head)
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

// readWithin reads the lines that have a margin as if they had none.
func (s *scanner) readWithin(strip margin) (err error) {
	outer := s.in
	s.in, s.hasMargin = newWindow(&marginReader{in: outer, strip: strip}, outer.limit), true
	s.in.line = outer.line
	for err == nil && len(s.in.peek(1)) > 0 {
		err = s.next()
	}
	if outer.err == nil {
		outer.err = s.in.err
	}
	s.in, s.hasMargin = outer, false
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
		line := bytes.TrimSuffix(raw, []byte{'\n'})
		content, found := m.strip(line)
		if len(raw) == 0 || !found {
			return 0, io.EOF
		}
		m.rest.Write(content)
		m.rest.Write(raw[len(line):])
		m.in.advance(len(raw))
	}
	n, _ := m.rest.Read(buffer) // It is empty only when the last line has nothing but its margin.
	return n, nil
}
