package pasted

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// event is one row of a table of events.
type event struct {
	about                      corev1.ObjectReference
	eventType, reason, message string
	source, host               string
	count                      int32
	firstAge, lastAge          time.Duration
}

// table is the rows of `kubectl get events`, `kubectl events` or a description's Events.
// Rows are told by their shape and not by columns, since pasting often loses the heading or the spacing.
type table struct {
	namespace string
	rows      wrapped
}

const (
	agesPattern = `(` + agePattern + `)(?: \(x(\d+) over (` + agePattern + `)\))?`
	// sourcePattern is a component and perhaps its host.
	sourcePattern = `([a-z][\w./-]*)(?:, (\S+))?`
)

var (
	heading      = regexp.MustCompile(`^\s*(Events:$|Type\s+Reason\s+Age\s|(NAMESPACE\s+)?LAST SEEN\s+TYPE\s+REASON\s|-+\s+-+\s+-+)`)
	headingRest  = regexp.MustCompile(`^([ A-Z-]*|(.*From)? *M?e?s*a?g?e)$`)
	listedRow    = regexp.MustCompile(`^\s*(?:([a-z0-9][a-z0-9-]*)\s+)?` + agesPattern + `\s+(Normal|Warning)\s+(\S+)\s+([\w.]+)/(\S+)\s*(.*)$`)
	describedRow = regexp.MustCompile(`^\s*(Normal|Warning)\s+(\S+)\s+` + agesPattern + `(?:\s+` + sourcePattern + `\s)?\s*(.*)$`)
	// rowStart is enough to know a row that wrapped before its object.
	rowStart = regexp.MustCompile(`^\s*(?:[a-z0-9][a-z0-9-]*\s+)?` + agesPattern + `\s+(Normal|Warning)\s+[A-Z]`)
	// -o wide puts two columns before the message and three after it.
	wideHead = regexp.MustCompile(`^(?:spec\.\S+\s+)?(?:` + sourcePattern + `\s+)?`)
	wideTail = regexp.MustCompile(`\s+(` + agePattern + `)\s+(\d+)\s+\S+\.[0-9a-f]{6,}$`)
	// otherOutput begins something that is not the rest of a message.
	otherOutput = regexp.MustCompile(`^\s*(# |\{|\[pod/|==== |apiVersion:|kind:|NAME(SPACE)?\s|\d{4}-\d\d-\d\d|[IWEF]\d{4} |time=|level=|\w{3} +\d+ \d\d:\d\d:)`)
)

func (t *table) take(line string) bool {
	switch {
	case describedRow.MatchString(line) || rowStart.MatchString(line):
		t.rows = append(t.rows, []string{line})
	case len(t.rows) == 0:
		return heading.MatchString(line) || headingRest.MatchString(line)
	case line == "" || heading.MatchString(line) || otherOutput.MatchString(line) || t.endsWide():
		return false
	default:
		return t.rows.extend(line)
	}
	return true
}

func (t *table) events() []*event {
	var events []*event
	for _, row := range t.rows.joined() {
		if e := parseRow(row, t.namespace); e != nil {
			events = append(events, e)
		}
	}
	return events
}

func parseRow(row, namespace string) *event {
	e := &event{about: corev1.ObjectReference{Kind: string(snapshot.KindPod), Namespace: namespace}}
	if m := describedRow.FindStringSubmatch(row); m != nil {
		e.eventType, e.reason, e.source, e.host, e.message = m[1], m[2], m[6], m[7], m[8]
		e.setAges(m[3], m[4], m[5])
		return e
	}
	m := listedRow.FindStringSubmatch(row)
	if m == nil {
		return nil
	}
	e.about = corev1.ObjectReference{Kind: kindNamed(m[7]), Namespace: cmp.Or(m[1], namespace), Name: m[8]}
	e.eventType, e.reason, e.message = m[5], m[6], m[9]
	e.setAges(m[2], m[3], m[4])
	if tail := wideTail.FindStringSubmatch(e.message); tail != nil {
		e.setAges(m[2], tail[2], tail[1])
		e.message = strings.TrimSuffix(e.message, tail[0])
		head := wideHead.FindStringSubmatch(e.message)
		e.source, e.host, e.message = head[1], head[2], e.message[len(head[0]):]
	}
	if e.about.Kind == string(snapshot.KindNode) {
		e.about.Namespace = ""
	}
	return e
}

func (e *event) setAges(last, count, first string) {
	n, _ := strconv.ParseInt(count, 10, 32) // An event that happened once has no count.
	e.count, e.lastAge = int32(n), parseAge(last)
	e.firstAge = max(e.lastAge, parseAge(first))
}

// kindNamed restores the capitals that `kubectl get events` drops.
func kindNamed(name string) string {
	for _, resource := range extract.Resources() {
		if strings.EqualFold(string(resource.Kind), name) {
			return string(resource.Kind)
		}
	}
	return strings.ToUpper(name[:1]) + name[1:]
}

// endsWide reports that the last row has all the columns of -o wide on one line, and so did not wrap.
func (t *table) endsWide() bool {
	const nameDigits = 16
	pieces := t.rows[len(t.rows)-1]
	line := pieces[len(pieces)-1]
	return wideTail.MatchString(line) && len(line)-strings.LastIndexByte(line, '.') > nameDigits
}
