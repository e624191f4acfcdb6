package disruption

import (
	"strings"
	"time"

	"github.com/podberth/podberth/internal/snapshot"
)

// ShutdownRecord is the shutdown guard's memory of a graceful shutdown, which the kubelet keeps only in its own.
type ShutdownRecord struct {
	Version int       `json:"version"`
	NodeUID string    `json:"nodeUID"`
	BootID  string    `json:"bootID"`
	Since   time.Time `json:"since"`
	// Confirmed means that the node's Ready condition announced the shutdown. An earlier podberth also recorded what only an Event said.
	Confirmed bool `json:"confirmed,omitempty"`
	// Interrupted is when the guard found the same boot Ready again.
	Interrupted time.Time `json:"interrupted,omitzero"`
	// Resumed is when the guard began to drain the node, which it does once.
	Resumed time.Time `json:"resumed,omitzero"`
}

// ShutdownRecordOf returns the record of a node's shutdown. One that cannot be read, is another node's or is unconfirmed is none.
func ShutdownRecordOf(node *snapshot.Node) (ShutdownRecord, bool) {
	var record ShutdownRecord
	err := decode(node, ShutdownAnnotation, &record)
	return record, err == nil && record.NodeUID == node.UID && !record.Since.IsZero() && record.Confirmed
}

// Dismissal is a person's word that a shutdown was called off.
type Dismissal struct {
	Version int    `json:"version"`
	NodeUID string `json:"nodeUID"`
	// Through is by the kubelet's clock. A shutdown that it detects later is a new one.
	Through time.Time `json:"through"`
}

// DismissalOf returns a node's dismissal. One that cannot be read, or is another node's, is none.
func DismissalOf(node *snapshot.Node) (Dismissal, bool) {
	var dismissal Dismissal
	err := decode(node, DismissalAnnotation, &dismissal)
	return dismissal, err == nil && dismissal.NodeUID == node.UID && !dismissal.Through.IsZero()
}

// Covers reports that the latest shutdown in a node's Events is the dismissed one.
func (d Dismissal) Covers(events ShutdownEvents) bool {
	return !events.Detected.IsZero() && !events.Detected.After(d.Through)
}

// AnnouncesShutdown reports a node whose kubelet says that it is shutting down.
func AnnouncesShutdown(node *snapshot.Node) bool {
	ready := node.Ready()
	return !ready.IsTrue() && strings.Contains(ready.Message, "node is shutting down")
}

// ShutdownEvents are the latest times at which a kubelet reported each step. A step that it did not report is zero.
type ShutdownEvents struct{ Detected, Cancelled, Started, Rebooted time.Time }

// ShutdownEventsOf reads a node's Events.
func ShutdownEventsOf(events []*snapshot.Event) ShutdownEvents {
	var seen ShutdownEvents
	for _, event := range events {
		switch {
		case event.IsMisplaced():
		case event.Reason == "Shutdown" && strings.Contains(event.Message, "cancel"):
			seen.Cancelled = snapshot.Latest(seen.Cancelled, event.Last)
		case event.Reason == "Shutdown" && strings.Contains(event.Message, "shutdown event"):
			seen.Detected = snapshot.Latest(seen.Detected, event.Last)
		case event.Reason == "Starting" && strings.Contains(event.Message, "kubelet"):
			seen.Started = snapshot.Latest(seen.Started, event.Last)
		case event.Reason == "Rebooted":
			seen.Rebooted = snapshot.Latest(seen.Rebooted, event.Last)
		}
	}
	return seen
}

// ShutdownEventsByNode is ShutdownEventsOf for the Events of many nodes, of which some may be nil.
func ShutdownEventsByNode(events []*snapshot.Event) map[string]ShutdownEvents {
	byNode, seen := map[string][]*snapshot.Event{}, map[string]ShutdownEvents{}
	for _, event := range events {
		if event != nil {
			byNode[event.About.Name] = append(byNode[event.About.Name], event)
		}
	}
	for node, own := range byNode {
		seen[node] = ShutdownEventsOf(own)
	}
	return seen
}

// AnnouncedAt returns when a node's kubelet last wrote its Ready condition, or zero.
func AnnouncedAt(node *snapshot.Node) time.Time {
	return snapshot.Latest(node.Ready().Heartbeat, node.Ready().Since)
}

// ShutdownStage is how far a graceful shutdown has come.
type ShutdownStage int

// The stages.
const (
	NoShutdown        ShutdownStage = iota
	ShutdownAnnounced               // the node's Ready condition says so
	ShutdownSilent                  // the node is not Ready, and no longer says why
	ShutdownReady                   // the same boot is Ready again, and no cancellation was reported
	ShutdownCancelled
	ShutdownRebooted
)

// Shutdown is the latest graceful shutdown of a node.
type Shutdown struct {
	Stage ShutdownStage
	Since time.Time
	// Interrupted means that the same boot is Ready again, and that the kubelet is known to have forgotten.
	Interrupted bool
	// Recorded means that the guard stored this boot's ID. Otherwise all rests on Events, which can be lost.
	Recorded bool
	// KubeletStarted is when the kubelet reported starting after the shutdown began, or zero.
	KubeletStarted time.Time
}

// JudgeShutdown is the one judge of shutdowns, for the guard, diagnose, status and release. The record may be nil.
func JudgeShutdown(node *snapshot.Node, record *ShutdownRecord, events ShutdownEvents) Shutdown {
	s := Shutdown{Since: events.Detected, Recorded: record != nil && record.BootID == node.BootID}
	if s.Recorded {
		s.Since = record.Since
	}
	// Events are dated to the second, and a kubelet can restart within one.
	if !events.Started.Before(s.Since) {
		s.KubeletStarted = events.Started
	}
	s.Stage = s.stage(node, record != nil, events)
	if s.Stage == ShutdownAnnounced && !s.Recorded {
		s.Since = snapshot.Latest(s.Since, node.Ready().Since)
	}
	s.Interrupted = s.Stage == ShutdownReady && (!s.KubeletStarted.IsZero() || !record.Interrupted.IsZero())
	return s
}

func (s Shutdown) stage(node *snapshot.Node, hasRecord bool, events ShutdownEvents) ShutdownStage {
	endsInCancellation := !events.Cancelled.Before(events.Detected)
	if AnnouncesShutdown(node) {
		// The Ready condition lags a cancellation by one status update.
		announced := AnnouncedAt(node)
		if endsInCancellation && !announced.IsZero() && events.Cancelled.After(announced) {
			return ShutdownCancelled
		}
		return ShutdownAnnounced
	}
	switch {
	case hasRecord && !s.Recorded:
		return ShutdownRebooted
	case s.Since.IsZero():
		return NoShutdown
	case endsInCancellation && !events.Cancelled.Before(s.Since):
		return ShutdownCancelled
	case !s.Recorded && !events.Rebooted.Before(s.Since):
		return ShutdownRebooted
	case !node.Ready().IsTrue():
		return ShutdownSilent
	case !s.Recorded && (s.KubeletStarted.IsZero() || node.Created.After(s.Since)):
		// Without a restart, a cancellation may have been lost. A node that was registered anew reports no reboot.
		return NoShutdown
	}
	return ShutdownReady
}

// Shutdown returns the shutdown that a node is in, or has forgotten.
func (c *Cluster) Shutdown(node *snapshot.Node) (Shutdown, bool) {
	return ShutdownOf(node, ShutdownEventsOf(c.snap.EventsAbout(node.Ref)))
}

// ShutdownOf is Cluster.Shutdown for a caller that has read the node's Events itself.
func ShutdownOf(node *snapshot.Node, events ShutdownEvents) (Shutdown, bool) {
	if dismissal, found := DismissalOf(node); found && dismissal.Covers(events) {
		events.Detected = time.Time{}
	}
	// The record of an earlier boot must not hide a shutdown that began while no guard ran.
	var current *ShutdownRecord
	if record, found := ShutdownRecordOf(node); found && record.BootID == node.BootID {
		current = &record
	}
	if s := JudgeShutdown(node, current, events); s.Stage >= ShutdownAnnounced && s.Stage <= ShutdownReady {
		return s, true
	}
	return Shutdown{}, false
}
