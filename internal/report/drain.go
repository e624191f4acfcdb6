package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/analysis/disruption"

	"github.com/charmbracelet/x/ansi"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/text"
)

// DrainProblems writes what the checks before a drain found, each with its remedy. A width of 0 wraps nothing, for logs.
func DrainProblems(w io.Writer, terminal Terminal, problems []result.Problem) error {
	page := NewPage(terminal)
	if terminal.Width == 0 {
		page.Width = math.MaxInt
	}
	for _, problem := range problems {
		label, tone, summary := "warning: ", Warn, problem.Summary
		switch problem.Severity {
		case result.Refuses:
			label, tone = "error:   ", Bad
		case result.Blocks:
			tone, summary = Bad, "the drain cannot finish: "+summary
		case result.Warns:
		}
		page.Hang(label, tone, summary)
		if len(problem.Pods) > 0 {
			page.Hang("  pods   ", Plain, text.List(problem.Pods, 8))
		}
		page.Advice("  remedy ", Plain, problem.Remedy)
	}
	return page.writeTo(w)
}

// DrainDryRun writes what a drain would do, in kubectl's words where it has some.
func DrainDryRun(w io.Writer, drain *result.Drain, suffix string) error {
	page := NewPage(Terminal{})
	line := func(format string, args ...any) {
		page.Painted(text.Clean(fmt.Sprintf(format, args...) + " " + suffix))
	}
	for _, node := range drain.Nodes {
		line("%s", cordonLine(node))
	}
	for _, node := range drain.Nodes {
		for _, pod := range node.Pods {
			switch pod.State {
			case api.PodEvicting:
				line("evicting pod %s/%s", pod.Namespace, pod.Name)
			case api.PodSurging:
				line("evicting pod %s/%s after its replacement is Ready", pod.Namespace, pod.Name)
			case api.PodWaiting:
			default:
				line("pod %s/%s %s", pod.Namespace, pod.Name, strings.ToLower(string(pod.State)))
			}
		}
		if drain.Succeeded {
			line("node/%s drained", node.Name)
		}
	}
	return page.writeTo(w)
}

func cordonLine(node result.DrainNode) string {
	if node.WasCordoned {
		return "node/" + node.Name + " already cordoned"
	}
	return "node/" + node.Name + " cordoned"
}

// DrainLog follows a drain: one line for each thing that happens and, on a terminal, a live view beneath them.
type DrainLog struct {
	// Out takes what has happened, in kubectl's words, and Err what holds the drain up.
	Out, Err io.Writer
	// Live is a terminal, or nil. Width is its columns.
	Live  io.Writer
	Width int
	// Deletes is --disable-eviction.
	Deletes bool
	// CordonsInTurn is --max-unavailable, under which a queued node is not cordoned yet.
	CordonsInTurn bool

	said  map[string]string
	drawn []string
}

// liveRows keeps the live view within a small terminal, past whose top the cursor cannot return.
const liveRows = 16

// say writes a line unless it was the last one about its subject.
func (l *DrainLog) say(w io.Writer, subject, line string) {
	if l.said[subject] != line {
		l.said[subject] = line
		l.Clear()
		fmt.Fprintln(w, text.Clean(line))
	}
}

// Show writes what has changed since the last call.
func (l *DrainLog) Show(drain *result.Drain) {
	if l.said == nil {
		l.said = map[string]string{}
	}
	if drain.Retrying != nil {
		l.say(l.Err, "retrying", "podberth: trying again: "+drain.Retrying.Error())
	}
	for _, notice := range drain.Notices {
		l.say(l.Err, notice, "podberth: "+notice)
	}
	if drain.Driver == result.OtherCommand {
		l.say(l.Err, "driver", "podberth: another command is running this drain; this command shows its progress, "+
			"and takes over if it stops")
	}
	for _, node := range drain.Nodes {
		isWaiting := node.Phase == api.PhasePending || node.Phase == api.PhaseQueued && l.CordonsInTurn
		if !isWaiting && node.Phase != api.PhaseGone && node.Phase != api.PhaseReleased {
			l.say(l.Out, "cordon "+node.Name, cordonLine(node))
		}
	}
	for _, node := range drain.Nodes {
		l.showPods(node, drain.Connection)
		l.showNode(node)
	}
	if l.Live != nil {
		l.draw(drain)
	}
}

func (l *DrainLog) showPods(node result.DrainNode, connection string) {
	doing, done := "evicting", "evicted"
	if l.Deletes {
		doing, done = "deleting", "deleted"
	}
	for _, pod := range node.Pods {
		name := pod.Namespace + "/" + pod.Name
		if slices.Contains([]api.PodState{api.PodEvicting, api.PodSurging, api.PodBlocked, api.PodTerminating}, pod.State) {
			l.say(l.Out, "begin "+name, doing+" pod "+name)
		}
		if pod.State == api.PodSurging {
			l.say(l.Err, "surge", "podberth: during a surge, a Deployment shows one ready replica too few "+
				"(such as 0/1), although the old pod keeps serving. An alert on its replicas may fire")
		}
		isLasting := pod.State == api.PodStaying || node.Phase == api.PhaseStopped ||
			hasAimedCommand(pod.Message, connection)
		if pod.Message != "" && (l.Live == nil || isLasting) {
			l.say(l.Err, "pod "+name, fmt.Sprintf("pod %s %s: %s", name, strings.ToLower(string(pod.State)), pod.Message))
		}
	}
	for i, name := range node.Removed {
		_, short, _ := strings.Cut(name, "/")
		l.say(l.Out, "begin "+name, doing+" pod "+name)
		l.say(l.Out, "end "+node.Name+" "+strconv.Itoa(i), "pod/"+short+" "+done)
	}
}

func (l *DrainLog) showNode(node result.DrainNode) {
	switch subject := "node " + node.Name; node.Phase {
	case api.PhaseDrained:
		l.say(l.Out, "drained "+node.Name, "node/"+node.Name+" drained")
		if line := map[result.ThenStage]string{
			result.ThenRunning:  ": running your command",
			result.ThenWaiting:  ": waiting for the node to be Ready again",
			result.ThenReleased: " released",
		}[node.Then]; line != "" {
			l.say(l.Out, "then "+node.Name, "node/"+node.Name+line)
		}
	case api.PhaseGone:
		l.say(l.Out, subject, "node/"+node.Name+" was deleted during the drain")
	case api.PhaseStopped, api.PhaseReleased:
		l.say(l.Err, subject, fmt.Sprintf("error: unable to drain node %q: %s", node.Name, node.Message))
	default:
		// Where pods are left, their own lines have said why.
		if node.Message != "" && l.Live == nil && (node.Phase != api.PhaseDraining || node.PodsLeft == nil || *node.PodsLeft == 0) {
			l.say(l.Err, subject, "node/"+node.Name+": "+node.Message)
		}
	}
}

func (l *DrainLog) draw(drain *result.Drain) {
	var rows []string
	done := 0
	for _, node := range drain.Nodes {
		if node.Phase == api.PhaseDrained || node.Phase == api.PhaseGone {
			done++
		}
		if !node.Phase.IsActive() && (node.Phase != api.PhaseQueued || node.Message == "") {
			continue
		}
		left := ""
		if node.PodsLeft != nil {
			left = text.Count(int(*node.PodsLeft), "pod") + " left"
		}
		rows = append(rows, fmt.Sprintf("%s  %s  %s", node.Name, node.Phase, cmp.Or(node.Message, left)))
		for _, pod := range node.Pods {
			if name := pod.Namespace + "/" + pod.Name; !slices.Contains(node.Removed, name) || pod.State == api.PodStaying {
				rows = append(rows, strings.TrimRight(fmt.Sprintf("  %-11s %s  %s", pod.State, name, pod.Message), " "))
			}
		}
	}
	var lines []string
	for _, row := range rows {
		indent := ""
		for _, line := range wrap(text.Clean(row), l.Width-15) {
			lines, indent = append(lines, indent+line), strings.Repeat(" ", 14)
		}
	}
	if len(lines) > liveRows {
		lines = append(lines[:liveRows], "  ... podberth status shows the rest")
	}
	lines = append(lines, fmt.Sprintf("%d of %s drained. Ctrl-C leaves the nodes cordoned.", done, text.Count(len(drain.Nodes), "node")))
	if slices.Equal(lines, l.drawn) {
		return
	}
	l.Clear()
	for _, line := range lines {
		fmt.Fprintln(l.Live, ansi.Truncate(line, l.Width-1, "…"))
	}
	l.drawn = lines
}

// Clear removes the live view.
func (l *DrainLog) Clear() {
	if len(l.drawn) > 0 {
		fmt.Fprint(l.Live, "\r"+ansi.CursorUp(len(l.drawn))+ansi.EraseScreenBelow)
		l.drawn = nil
	}
}

// Release writes one line for each node of a release.
func Release(w io.Writer, release *result.Release) error {
	page := NewPage(Terminal{})
	for _, node := range release.Nodes {
		var line string
		switch {
		case node.Waiting != "":
			line = "is not released yet: " + node.Waiting
		case len(node.Ended) > 0:
			line = "released from " + text.List(node.Ended, 4)
		case len(node.RolledBack) > 0:
			line = "had lost the record of its drain; rolled back the eviction of " + text.List(node.RolledBack, 4)
		case node.ShutdownDismissed:
			line = "released from its interrupted shutdown"
		case node.TaintRemoved:
			line = "released"
		default:
			line = "has nothing to release"
			if len(node.HeldBy) > 0 {
				line = "not released"
			}
		}
		if node.TaintRemoved {
			line += "; the taint " + disruption.NoAddresses + " is removed"
		}
		switch {
		case node.Waiting != "":
		case len(node.HeldBy) > 0:
			line += "; still under maintenance " + text.List(node.HeldBy, 4) +
				" (to end " + text.Agree(len(node.HeldBy), "it", "them") + ", pass --maintenance NAME or --all)"
		case node.Cordoned:
			line += "; it stays cordoned, because podberth did not cordon it"
		}
		if release.DryRun {
			line += " (dry run)"
		}
		page.Painted(text.Clean("node/" + node.Name + " " + line))
	}
	return page.writeTo(w)
}
