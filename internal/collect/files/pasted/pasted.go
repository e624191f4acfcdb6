// Package pasted reads what kubectl prints for people: descriptions of pods and nodes, and the tables of Events,
// pods, nodes, PodDisruptionBudgets and endpoints.
// It gives partial facts, which prove no absence. Objects go through the same projection as any others.
package pasted

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// Text gathers pasted output, line by line. The zero value is ready to use.
type Text struct {
	// The open block is a description, a table of events, or the one ending in the other.
	description wrapped
	column      int
	table       *table

	pods   []*describedPod
	nodes  []*describedNode
	events []*event
	// refusals are the scheduler's messages that were pasted without their rows.
	refusals []*event
	others   int
	rows     rows
}

var (
	nameLine  = regexp.MustCompile(`^\s*Name:\s+\S+$`)
	fieldLine = regexp.MustCompile(`^\s*[A-Z][\w -]{0,40}:(\s|$)`)
	// tableWords spare each line of a log the patterns of a table.
	tableWords = []string{"Warning", "Normal", "Reason", "REASON", "Events:"}
)

// IsOpen reports that the next line may belong to a block that has begun.
func (t *Text) IsOpen() bool { return t.description != nil || t.table != nil }

// Encloses reports a line that is within a description, whatever it looks like.
func (t *Text) Encloses(line string) bool { return t.description != nil && indentOf(line) > t.column }

// Begin reports whether a line begins a block. The namespace is that of the command line above, if it was shown.
func (t *Text) Begin(line, namespace string) bool {
	if strings.Contains(line, "Name:") && nameLine.MatchString(line) {
		t.description, t.column = wrapped{{line}}, indentOf(line)
		return true
	}
	if !slices.ContainsFunc(tableWords, func(word string) bool { return strings.Contains(line, word) }) {
		return false
	}
	if opened := (&table{namespace: namespace}); opened.take(line) {
		t.table = opened
	}
	return t.table != nil
}

var refusal = regexp.MustCompile(`^\W*(0/\d+ nodes are available: .*?)["'\x60]*$`)

// TakeMessage reports whether a line is the scheduler's message on its own.
func (t *Text) TakeMessage(line string) bool {
	if !strings.Contains(line, " nodes are available: ") {
		return false
	}
	match := refusal.FindStringSubmatch(line)
	if match != nil {
		t.refusals = append(t.refusals, &event{
			about: corev1.ObjectReference{Kind: string(snapshot.KindPod)}, eventType: corev1.EventTypeWarning, reason: "FailedScheduling", message: match[1],
		})
	}
	return match != nil
}

// Continue reports whether a line belongs to the open block, and ends the block if not.
func (t *Text) Continue(line string) bool {
	switch {
	case !t.IsOpen():
		return false
	case nameLine.MatchString(line) && (t.description == nil || indentOf(line) <= t.column):
	case t.table != nil:
		if t.table.take(line) {
			return true
		}
	case strings.TrimSpace(line) == "Events:" && indentOf(line) <= t.column:
		t.table = &table{}
		return true
	case len(t.description) == 1 && strings.HasPrefix(strings.TrimSpace(line), "Reason:"):
		t.description = nil // This is an Event as an alert prints it, so what follows is its message.
	case line == "" || indentOf(line) > t.column || fieldLine.MatchString(line):
		t.description = append(t.description, []string{line})
		return true
	case t.description.mayBeBroken() && t.description.extend(line):
		return true
	}
	t.End()
	return false
}

// End ends the open block.
func (t *Text) End() {
	var events []*event
	if t.table != nil {
		events = t.table.events()
		nameFromScheduler(events)
	}
	if t.description != nil {
		about, known := t.addDescription(parseFields(t.description.joined()), events)
		for _, e := range events {
			e.about = about
		}
		if !known {
			// A known error counts whatever object it is about, such as an autoscaler's status ConfigMap.
			events = slices.DeleteFunc(events, func(e *event) bool { return !phrase.NetworkIn(e.message) })
			t.others++
		}
	}
	t.events = append(t.events, events...)
	t.description, t.table = nil, nil
}

func (t *Text) addDescription(described fields, events []*event) (corev1.ObjectReference, bool) {
	about := corev1.ObjectReference{Namespace: described.value("Namespace"), Name: described.value("Name")}
	switch {
	case described.has("Roles"), described.has("Taints") && !described.has("Namespace"):
		about.Kind = string(snapshot.KindNode)
		node := parseNode(described)
		node.hidesRange = !showsRange(described)
		t.nodes = append(t.nodes, node)
	case described.has("Node") && described.has("Status"), described.has("Containers"):
		about.Kind = string(snapshot.KindPod)
		t.pods = append(t.pods, parsePod(described, events))
	}
	return about, about.Kind != ""
}

// Found returns how many objects and events have been read.
func (t *Text) Found() int {
	return len(t.pods) + len(t.nodes) + len(t.events) + len(t.refusals) + t.rows.count()
}

// Others returns how many descriptions were of other kinds.
func (t *Text) Others() int { return t.others }

// Clock returns the earliest time at which the text can have been printed, or zero. It is a guess unless a live node's heartbeat gave it.
func (t *Text) Clock() (now time.Time, guessed bool) {
	guessed = true
	for _, pod := range t.pods {
		now = snapshot.Latest(now, pod.printedAfter())
	}
	for _, node := range t.nodes {
		now = snapshot.Latest(now, node.CreationTimestamp.Time, node.renewed)
		for _, condition := range node.Status.Conditions {
			now = snapshot.Latest(now, condition.LastHeartbeatTime.Time, condition.LastTransitionTime.Time)
			guessed = guessed && (condition.Type != corev1.NodeReady || condition.Status == corev1.ConditionUnknown)
		}
	}
	return now, guessed
}

// Fill adds the facts to a snapshot, with ages counted back from its ObservedAt. What the snapshot already has is fuller, and stays.
func (t *Text) Fill(snap *snapshot.Snapshot) {
	if t.Found() == 0 {
		return
	}
	known := map[snapshot.Ref]bool{}
	isNew := func(meta *snapshot.Meta) bool {
		ref := snapshot.Ref{Kind: meta.Kind, Key: meta.Key}
		seen := known[ref]
		known[ref] = true
		return !seen
	}
	for _, pod := range snap.Pods {
		isNew(&pod.Meta)
	}
	for _, node := range snap.Nodes {
		isNew(&node.Meta)
	}
	// Of two descriptions of one object, the later is the newer.
	for _, described := range slices.Backward(t.pods) {
		if pod := extract.Pod(described.at(snap.ObservedAt)); isNew(&pod.Meta) {
			snap.Add(pod)
		}
	}
	for _, described := range slices.Backward(t.nodes) {
		if node := described.fact(); isNew(&node.Meta) {
			snap.Add(node)
			if lease := described.lease(); lease != nil {
				snap.Add(lease)
			}
		}
	}
	t.rows.fill(snap, isNew)
	addEvents(snap, t.events)
	// Beside pods or events, a quoted message would count one of them twice.
	if len(snap.Pods) == 0 && len(snap.Events) == 0 {
		addEvents(snap, t.refusals)
	}
}
