package report

import (
	"fmt"
	"io"
	"math"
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
	} else if result.Terminating {
		verb = "still terminating"
	}
	subject := text.Clean(fmt.Sprintf("%s Pod/%s/%s %s", mark, result.Namespace, result.Pod, verb))
	fmt.Fprintf(w, "%s  %s\n", terminal.Paint(tone, subject), text.Clean(result.Message))
}

// EvictionDryRun writes what podberth evict would do, and what would stop it.
// It is not wrapped, so that the commands in it can be pasted.
func EvictionDryRun(w io.Writer, terminal Terminal, result evictresult.Eviction) error {
	page := NewPage(terminal)
	page.Width = math.MaxInt
	for i, step := range result.Steps {
		page.Hang(fmt.Sprintf("%d. ", i+1), Plain, strings.TrimPrefix(step.Responder+": "+step.Message, ": "))
	}
	for _, problem := range result.Problems {
		switch problem.Severity {
		case evictresult.Blocks:
			page.Hang("blocked: ", Bad, problem.Summary)
		case evictresult.Unchecked:
			page.Hang("unknown: ", Warn, problem.Summary)
		case evictresult.Warns:
			page.Hang("warning: ", Warn, problem.Summary)
		}
		if problem.Remedy != "" {
			page.Advice("  remedy ", Plain, problem.Remedy)
		}
	}
	mark, tone := "✗", Bad
	if result.Reached {
		mark, tone = "✓", Good
	} else if result.Outcome == evictresult.Unknown {
		mark, tone = "?", Warn
	}
	page.Hang(mark+" ", tone, fmt.Sprintf("Pod/%s/%s (dry run): %s", result.Namespace, result.Pod, result.Message))
	return page.writeTo(w)
}
