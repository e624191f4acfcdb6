package phrase

import (
	"strings"
	"testing"
	"unicode/utf8"
)

var noBlocks = Common("InsufficientCidrBlocks")

func TestShortenLosesNoPhrase(t *testing.T) {
	for _, filler := range []string{"x", "İ"} {
		for _, before := range []int{0, 190, 5000} {
			message := strings.Repeat(filler, before) + " InsufficientCidrBlocks " + strings.Repeat(filler, 5000)
			got := Shorten(message, 200)
			if !noBlocks.In(got) || utf8.RuneCountInString(got) > 450 || !utf8.ValidString(got) {
				t.Errorf("after %d of %s: got %q", before, filler, got)
			}
		}
	}
}
