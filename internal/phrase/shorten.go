package phrase

import (
	"math"
	"strings"
	"unicode"

	"github.com/podberth/podberth/internal/text"
)

// window is how many bytes are kept on each side of a phrase that lies beyond the limit.
const window = 100

// Shorten cuts a message as text.Shorten does, and then appends the words around each declared phrase that was lost.
// An error's cause comes last, so it is what a cut would take from a rule.
func Shorten(message string, limit int) string {
	kept := text.Shorten(message, limit)
	if len(message) <= limit {
		return kept
	}
	whole := text.Shorten(message, math.MaxInt)
	lower := lowerASCII(whole)
	for _, phrase := range declared.set.phrases {
		if at := strings.Index(lower, phrase); at >= 0 && !strings.Contains(lowerASCII(kept), phrase) {
			kept += " " + strings.ToValidUTF8(whole[max(0, at-window):min(len(whole), at+len(phrase)+window)], "") + "…"
		}
	}
	return kept
}

// lowerASCII keeps every byte in its place, which strings.ToLower does not.
func lowerASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return r
		}
		return unicode.ToLower(r)
	}, s)
}
