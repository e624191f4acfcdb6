package report

import (
	"fmt"
	"io"
	"strings"
	"time"

	evictresult "github.com/podberth/podberth/internal/act/eviction/result"
	"github.com/podberth/podberth/internal/text"
)

// EvictionEntry writes one line of an eviction in progress. It is not wrapped, so that logs can be searched.
func EvictionEntry(w io.Writer, terminal Terminal, entry evictresult.Entry) {
	line := terminal.Paint(Faint, entry.At.Local().Format(time.TimeOnly)) + "  "
	if entry.Responder != "" {
		line += terminal.Paint(Strong, text.Clean(entry.Responder)) + "  "
	}
	line += text.Clean(entry.Message)
	if expected := entry.ExpectedCompletion; expected != nil {
		line += fmt.Sprintf(" (expected in %s)", text.Duration(expected.Sub(entry.At)))
	}
	fmt.Fprintln(w, line)
}

// EvictionResult writes the last line of podberth evict.
func EvictionResult(w io.Writer, terminal Terminal, result evictresult.Eviction) {
	mark, tone, verb := "✗", Bad, "not evicted"
	if result.Reached {
		mark, tone, verb = "✓", Good, strings.ToLower(string(result.Outcome))
	}
	subject := text.Clean(fmt.Sprintf("%s Pod/%s/%s %s", mark, result.Namespace, result.Pod, verb))
	fmt.Fprintf(w, "%s  %s\n", terminal.Paint(tone, subject), text.Clean(result.Message))
}
