package cni

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/text"
)

// quoteLimit bounds a quotation in a report.
const quoteLimit = 140

// Message is an event, a log line or a container's last words, with its repeats folded in.
type Message struct {
	Source finding.Source
	// From names the pod that logged it.
	From   string
	Reason string
	Text   string
	// Plugin is the plugin of the node's chain that failed, if the message says.
	Plugin string
	// Sandbox marks the kubelet's report that it could not give a pod a network.
	Sandbox bool
	// OnStuckPod marks any Event on a pod that waits for its network.
	OnStuckPod  bool
	Count       int
	First, Last time.Time

	folded string
}

// StateMessage returns an error that an object's status holds. From introduces its quotation.
func StateMessage(from, content string) Message {
	message := NewMessage(finding.FromState, "", content)
	message.From = from
	return message
}

// NewMessage returns a message that Says can search.
func NewMessage(source finding.Source, reason, content string) Message {
	return Message{Source: source, Reason: reason, Text: content, Count: 1, folded: strings.ToLower(reason + ": " + content)}
}

// Says reports whether the message holds a phrase of some sets.
func (m Message) Says(sets ...phrase.Set) bool {
	return slices.ContainsFunc(sets, func(set phrase.Set) bool { return set.In(m.folded) })
}

// Has reports whether the message holds any of some lower-case words. Nothing keeps a message for these,
// so it is only for the details of one that was found by its phrase.
func (m Message) Has(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(m.folded, word) })
}

// Evidence quotes the message, around the first of some phrases if it is long.
func (m Message) Evidence(phrases ...string) finding.Evidence {
	quote, reason := `"`+excerpt(m.Text, m.Source == finding.FromLog, phrases)+`"`, ""
	switch {
	case m.Source == finding.FromLog:
		quote = m.From + " logs " + quote
	case m.Source == finding.FromState:
		quote = m.From + " " + quote
	case m.Text == "":
		quote = m.Reason
	case !m.Sandbox:
		quote, reason = m.Reason+": "+quote, m.Reason
	}
	if m.Source == finding.FromEvent && m.Count > 1 {
		quote += fmt.Sprintf(", %d times", m.Count)
		if span := m.Last.Sub(m.First); span >= time.Minute {
			quote += " in " + text.Duration(span)
		}
	}
	return finding.Evidence{Source: m.Source, Text: quote, Reason: reason}
}

// clauseStarts are what comes before a clause in plain, klog, logfmt and JSON lines.
var clauseStarts = []string{": ", "] ", `="`, `":"`}

// excerpt returns the part of a log line or long message that begins with the clause which holds a phrase.
func excerpt(content string, isLog bool, phrases []string) string {
	if _, message, isJSON := strings.Cut(content, `"msg":"`); isJSON && isLog && !strings.Contains(message, `"error":"`) {
		content = `":"` + message
		phrases = append(slices.Clone(phrases), strings.ToLower(message))
	}
	if lines := logfmtError.FindAllStringSubmatch(content, -1); lines != nil && !isLog {
		last := lines[len(lines)-1]
		return text.Shorten(strings.TrimSuffix(last[1]+": "+last[2], ": "), quoteLimit)
	}
	folded := strings.ToLower(content)
	for _, phrase := range phrases {
		at := strings.LastIndex(folded, phrase)
		if at < 0 || len(content) <= quoteLimit && !isLog || len(folded) != len(content) {
			continue
		}
		start := 0
		for _, marker := range clauseStarts {
			if i := strings.LastIndex(content[:at], marker); i >= 0 {
				start = max(start, i+len(marker))
			}
		}
		quoted := start > 0 && content[start-1] == '"'
		if at-start > quoteLimit/2 {
			start = at
		}
		content, _, _ = strings.Cut(content[start:], `\n`)
		if end := closingQuote.FindStringIndex(content); end != nil && (quoted || strings.HasSuffix(content, `"}`)) {
			content = content[:end[0]+1]
		}
		break
	}
	return text.Shorten(content, quoteLimit)
}

// logfmtError finds the message and the error of each failure among a container's last words.
var logfmtError = regexp.MustCompile(`level=(?:fatal|error) msg="((?:\\.|[^"\\])*)"(?: error="((?:\\.|[^"\\])*)")?`)

var closingQuote = regexp.MustCompile(`[^\\]"([ ,}]|$)`)

// Newest returns the newest message that passes a test.
func (c *Case) Newest(test func(Message) bool) (Message, bool) {
	if i := slices.IndexFunc(c.Messages, test); i >= 0 {
		return c.Messages[i], true
	}
	return Message{}, false
}

// Find returns the newest message that holds a phrase of some sets.
func (c *Case) Find(sets ...phrase.Set) (Message, bool) {
	return c.Newest(func(m Message) bool { return m.Says(sets...) })
}

// HasMessage reports whether any message holds a phrase of some sets.
func (c *Case) HasMessage(sets ...phrase.Set) bool {
	_, found := c.Find(sets...)
	return found
}

// SandboxError returns the kubelet's newest report that it could not give a pod a network.
func (c *Case) SandboxError() (Message, bool) {
	return c.Newest(func(m Message) bool { return m.Sandbox })
}

// Cite adds the newest message with a phrase of some sets to a cause's evidence, if there is one.
func (c *Case) Cite(f *Cause, sets ...phrase.Set) {
	if message, found := c.Find(sets...); found {
		if evidence := message.Evidence(phrase.Join(sets...).List()...); !slices.Contains(f.Evidence, evidence) {
			f.Evidence = append(f.Evidence, evidence)
		}
	}
}
