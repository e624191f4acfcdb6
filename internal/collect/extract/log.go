package extract

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// logLineLimit bounds the lines kept of one log.
const logLineLimit = 200

// Declaring these keeps the lines that speak of trouble but match no rule, so that a report can still quote them.
var _ = phrase.Common(
	"error", "fail", "warn", "fatal", "panic", "unable", "cannot", "could not", "denied", "unauthorized",
	"insufficient", "exceed", "exhaust", "no available", "no more", "no free", "no ip", "no remaining",
	"not available", "not assigned", "not enough", "not found", "not supported", "throttl", "is full", "out of date",
)

var lineTime = regexp.MustCompile(`(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.\d+)?(Z|[+-]\d\d:?\d\d)?`)

// success matches kubectl's and Cluster Autoscaler's word that all is well with the pod or node group in its group.
var success = regexp.MustCompile(`(?:^pod/|Scale up in group )(\S+) (?:evicted|finished successfully)`)

// AddLogLine appends a line of a networking component's log if it holds a declared phrase.
// Beyond a limit it drops the oldest, and a line that reports a success drops the errors that it ends.
func AddLogLine(log *snapshot.Log, line string) {
	DropEndedErrors(log, line)
	if !phrase.AnyIn(line) || slices.ContainsFunc(all.Plugins, func(p *cni.Plugin) bool {
		return p.HarmlessLogs.In(line)
	}) {
		return
	}
	kept := snapshot.LogLine{Text: phrase.Shorten(line, messageLimit)}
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

// DropEndedErrors removes from a log the errors that a later line, if it reports a success, puts an end to.
func DropEndedErrors(log *snapshot.Log, line string) {
	if len(log.Lines) == 0 {
		return
	}
	for _, recovery := range all.Symptoms.Recoveries {
		if !slices.ContainsFunc(recovery.Words, func(word string) bool { return !strings.Contains(line, word) }) {
			log.Lines = slices.DeleteFunc(log.Lines, func(kept snapshot.LogLine) bool {
				return recovery.Ends.In(kept.Text)
			})
		}
	}
	if strings.HasSuffix(line, " evicted") || strings.Contains(line, " successfully") {
		if match := success.FindStringSubmatch(line); match != nil {
			named := regexp.MustCompile(`[^\w-]` + regexp.QuoteMeta(match[1]) + `([^\w-]|$)`)
			log.Lines = slices.DeleteFunc(log.Lines, func(kept snapshot.LogLine) bool {
				return named.MatchString(kept.Text)
			})
		}
	}
}
