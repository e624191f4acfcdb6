package extract

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// logLineLimit bounds the lines kept of one log.
const logLineLimit = 200

var (
	troubleWords = []string{
		"error", "fail", "warn", "fatal", "panic", "unable", "cannot", "could not", "denied", "unauthorized", "insufficient", "exceed", "exhaust",
		"no available", "no more", "no free", "no ip", "no remaining", "not available", "not assigned", "not enough", "not found", "not supported",
		"throttl", "is full", "out of date",
	}
	lineTime = regexp.MustCompile(`(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.\d+)?(Z|[+-]\d\d:?\d\d)?`)
)

// AddLogLine appends a line of a networking component's log if it speaks of trouble, dropping the oldest beyond a limit.
func AddLogLine(log *snapshot.Log, line string) {
	folded := strings.ToLower(line)
	if !slices.ContainsFunc(troubleWords, func(word string) bool { return strings.Contains(folded, word) }) ||
		strings.Contains(folded, "no free ip available in the prefix") { // ipamd says this in ordinary work.
		return
	}
	kept := snapshot.LogLine{Text: text.Shorten(line, messageLimit)}
	if parts := lineTime.FindStringSubmatch(line); parts != nil {
		// Containers that name no zone log in UTC.
		zone := strings.Replace(cmp.Or(parts[3], "Z"), ":", "", 1)
		if at, err := time.Parse("2006-01-0215:04:05Z0700", parts[1]+parts[2]+zone); err == nil {
			kept.At = at.UTC()
		}
	}
	if log.Lines = append(log.Lines, kept); len(log.Lines) > logLineLimit {
		log.Lines = log.Lines[1:]
	}
}
