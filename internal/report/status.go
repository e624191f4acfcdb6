package report

import (
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/text"
)

// listedBlockers is how many of a node's pods the text shows. The JSON has all.
const listedBlockers = 6

// Status writes which nodes are out of service, and what holds each one up.
func Status(w io.Writer, terminal Terminal, status *result.Status) error {
	page := NewPage(terminal)
	rows := [][]string{{"NODE", "STATE", "BY", "SINCE", "PODS LEFT", "REASON"}}
	for _, node := range status.Nodes {
		name, left := node.Name, "unknown"
		if node.PodsLeft != nil {
			left = strconv.Itoa(int(*node.PodsLeft))
		}
		for _, activity := range node.Activities {
			why := activity.Marker
			if activity.Reason != "" {
				why = text.Shorten(activity.Reason, 50) + " (" + activity.Maintenance + ")"
			}
			state, since := string(activity.State), age(activity.Since, status.ObservedAt)
			if activity.Paused {
				state += " (paused)"
			}
			rows = append(rows, []string{name, state, activity.Actor, since, left, why})
			left = ""
		}
	}
	if len(status.Nodes) == 0 {
		page.Line(Good, "No node is cordoned, draining, drained or shutting down.")
	} else {
		page.Table(0, rows)
	}
	printed := map[string]bool{}
	for _, node := range status.Nodes {
		statusDetail(page, node, status.Connection, printed)
	}
	for _, note := range status.Notes {
		page.Blank()
		page.Advice("", Warn, note)
	}
	return page.writeTo(w)
}

func age(since *time.Time, now time.Time) string {
	if since == nil {
		return "unknown"
	}
	return text.Duration(now.Sub(*since)) + " ago"
}

// statusDetail prints a maintenance's resume command only beneath its first node.
func statusDetail(page *Page, node result.NodeStatus, connection string, printed map[string]bool) {
	isNew := func(a result.Activity) bool { return a.Resume != "" && !printed[a.Resume] }
	hasDetail := func(a result.Activity) bool {
		return a.Interrupted || a.Message != "" || isNew(a) || a.State == result.StateNoAddresses
	}
	if len(node.Blockers) == 0 && !slices.ContainsFunc(node.Activities, hasDetail) {
		return
	}
	page.Blank()
	page.Line(Strong, node.Name)
	for _, activity := range node.Activities {
		if activity.Interrupted {
			page.Hang("  ", Warn, "Maintenance "+activity.Maintenance+
				" is unfinished, and no command or controller is running it. To cancel it on this node:")
			page.Command(4, text.Command("podberth release %s --maintenance %s", node.Name, activity.Maintenance)+connection)
		} else if activity.Message != "" {
			page.Hang("  ", Plain, activity.Message)
		}
		if isNew(activity) {
			printed[activity.Resume] = true
			page.Hang("  ", Plain, "To continue "+activity.Maintenance+":")
			page.Command(4, activity.Resume)
			if activity.MayNeedCommand {
				page.Hang("  ", Plain, "If it had --then or --wait-for-reboot, add them again: they are not stored.")
			}
		}
		if activity.State == result.StateNoAddresses {
			page.Hang("  ", Plain,
				"The controller removes the taint once test pods get IP addresses. To remove it now:")
			page.Command(4, text.Command("podberth release %s", node.Name)+connection)
		}
	}
	for _, pod := range node.Blockers[:min(len(node.Blockers), listedBlockers)] {
		label, line := pad("  "+strings.ToLower(string(pod.State)), 11), pod.Namespace+"/"+pod.Name+": "+pod.Message
		if hasAimedCommand(pod.Message, connection) {
			page.Painted(text.Clean(label + line))
		} else {
			page.Hang(label, Plain, line)
		}
	}
	if more := len(node.Blockers) - listedBlockers; more > 0 {
		page.Hang("  ", Faint, "and "+text.Count(more, "more pod")+"; -o json lists them")
	}
}

// hasAimedCommand reports a message that must not be wrapped: half of its command would go to the current context.
func hasAimedCommand(message, connection string) bool {
	return connection != "" && strings.Contains(message, connection)
}
