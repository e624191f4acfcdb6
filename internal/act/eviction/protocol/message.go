package protocol

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/text"
)

// MessageKind is what code needs to know about a status message. Upstream's status has no other field for it,
// so the kind is the message's first words. Commands and controllers of different releases read each other's
// messages, so these words must never change.
type MessageKind string

// The kinds.
const (
	Plain          MessageKind = ""
	NeedsPerson    MessageKind = "Held: "
	CannotSurge    MessageKind = "Held: the pod cannot surge because "
	EvictionDenied MessageKind = "The eviction was refused: "
	BudgetsOverlap MessageKind = "Blocked by overlapping budgets: "
	HandingOver    MessageKind = "Handing over traffic: "
	PodMissing     MessageKind = "The pod does not exist, or another pod has taken its name."
)

// Message is a status message that podberth writes and reads back.
type Message struct {
	Kind MessageKind
	Text string
	// Command follows the text. It names no cluster, because each reader has their own name for it: see Aim.
	Command string
	// Attempts counts the refused evictions, so that the evictor's back-off survives a restart.
	Attempts int
}

// Format returns a message of this kind.
func (k MessageKind) Format(format string, args ...any) string {
	return Message{Kind: k, Text: fmt.Sprintf(format, args...)}.String()
}

// AskForCordon is the message of a surge whose replacement keeps landing on a node, which place describes.
func AskForCordon(place, node string) Message {
	return Message{
		Kind: CannotSurge, Text: "the scheduler keeps putting its replacement on " + place + "; prevent that with ",
		Command: text.Command("kubectl cordon %s", node),
	}
}

// AskForWithdrawal is the message of a surge that waits for another pod's abandoned surge.
func AskForWithdrawal(namespace, pod string) Message {
	return Message{
		Text:    "Waiting for pod " + pod + ", whose surge was abandoned. Undo that surge with: ",
		Command: text.Command("podberth evict %s -n %s --withdraw", pod, namespace),
	}
}

// withCommand matches the text and the command of those two messages, also as earlier releases word them.
// It matches only a whole message, so that a command in quoted text is never taken for ours.
var withCommand = map[MessageKind]*regexp.Regexp{
	CannotSurge: regexp.MustCompile(`^(the scheduler keeps putting its replacement on [^;]+; ` +
		`(?:prevent that|rule that out) with )'(kubectl cordon [\w.-]+)'\.$`),
	Plain: regexp.MustCompile(`^(Waiting for pod [\w.-]+, whose surge ` +
		`(?:was abandoned\. Undo that surge with:|nobody is running; to undo that surge, run) )` +
		`(podberth evict [\w.-]+ -n [\w-]+ --withdraw)$`),
}

// Aim adds a reader's connection flags, each after a space, to the command in a surge's message.
func Aim(encoded, connectionFlags string) string {
	message := ParseMessage(encoded)
	if message.Command != "" {
		message.Command += connectionFlags
	}
	return message.String()
}

// IsHeld reports a built-in responder that cannot go on until a person acts.
func (k MessageKind) IsHeld() bool { return k == NeedsPerson || k == CannotSurge }

// String encodes the message.
func (m Message) String() string {
	if m.Attempts > 0 {
		return fmt.Sprintf("%s (attempts=%d)", m.WithoutAttempts(), m.Attempts)
	}
	return m.WithoutAttempts()
}

// WithoutAttempts encodes the part of the message that stays the same from one attempt to the next.
func (m Message) WithoutAttempts() string {
	if m.Kind == CannotSurge && m.Command != "" {
		return string(m.Kind) + m.Text + "'" + m.Command + "'."
	}
	return string(m.Kind) + m.Text + m.Command
}

var attemptsSuffix = regexp.MustCompile(` \(attempts=([1-9]\d{0,8})\)$`)

// ParseMessage reverses String. Any other text is a Plain message.
func ParseMessage(encoded string) Message {
	var m Message
	if match := attemptsSuffix.FindStringSubmatch(encoded); match != nil {
		m.Attempts, _ = strconv.Atoi(match[1]) // The pattern admits only a number that fits.
		encoded = strings.TrimSuffix(encoded, match[0])
	}
	// CannotSurge comes first, because it begins with the words of NeedsPerson.
	kinds := []MessageKind{CannotSurge, NeedsPerson, EvictionDenied, BudgetsOverlap, HandingOver, PodMissing, Plain}
	for _, kind := range kinds {
		if rest, found := strings.CutPrefix(encoded, string(kind)); found {
			m.Kind, m.Text = kind, rest
			break
		}
	}
	if pattern := withCommand[m.Kind]; pattern != nil {
		if match := pattern.FindStringSubmatch(m.Text); match != nil {
			m.Text, m.Command = match[1], match[2]
		}
	}
	return m
}
