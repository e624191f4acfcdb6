package protocol

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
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
	// Attempts counts the refused evictions, so that the evictor's back-off survives a restart.
	Attempts int
}

// Format returns a message of this kind.
func (k MessageKind) Format(format string, args ...any) string {
	return Message{Kind: k, Text: fmt.Sprintf(format, args...)}.String()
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
func (m Message) WithoutAttempts() string { return string(m.Kind) + m.Text }

var attemptsSuffix = regexp.MustCompile(` \(attempts=([1-9]\d{0,8})\)$`)

// ParseMessage reverses String. Any other text is a Plain message.
func ParseMessage(encoded string) Message {
	var attempts int
	if match := attemptsSuffix.FindStringSubmatch(encoded); match != nil {
		attempts, _ = strconv.Atoi(match[1]) // The pattern admits only a number that fits.
		encoded = strings.TrimSuffix(encoded, match[0])
	}
	// CannotSurge comes first, because it begins with the words of NeedsPerson.
	kinds := []MessageKind{CannotSurge, NeedsPerson, EvictionDenied, BudgetsOverlap, HandingOver, PodMissing}
	for _, kind := range kinds {
		if rest, found := strings.CutPrefix(encoded, string(kind)); found {
			return Message{Kind: kind, Text: rest, Attempts: attempts}
		}
	}
	return Message{Text: encoded, Attempts: attempts}
}
