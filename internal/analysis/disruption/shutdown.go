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

// Shutdown is a graceful shutdown that has not ended in a reboot or a cancellation.
type Shutdown struct {
	Since time.Time
	// Interrupted means that the same boot is Ready again: the kubelet has forgotten.
	Interrupted bool
	// Recorded means that the guard stored the boot ID. Otherwise all rests on Events, which can be lost.
	Recorded bool
	// KubeletStarted is when the kubelet reported starting after the shutdown began, or zero.
	KubeletStarted time.Time
}

// Shutdown returns the shutdown that a node is in, or has forgotten.
func (c *Cluster) Shutdown(node *snapshot.Node) (Shutdown, bool) {
	events := ShutdownEventsOf(c.snap.EventsAbout(node.Ref))
	if dismissal, found := DismissalOf(node); found && dismissal.Covers(events) {
		events.Detected = time.Time{}
	}
	record, recorded := ShutdownRecordOf(node)
	recorded = recorded && record.BootID == node.BootID
	shutdown := Shutdown{Since: events.Detected, Recorded: recorded}
	if recorded {
		shutdown.Since = record.Since
	}
	if events.Started.After(shutdown.Since) {
		shutdown.KubeletStarted = events.Started
	}
	if AnnouncesShutdown(node) {
		if !recorded {
			shutdown.Since = snapshot.Latest(shutdown.Since, node.Ready().Since)
		}
		return shutdown, true
	}
	isOver := !events.Cancelled.Before(shutdown.Since) || !recorded && !events.Rebooted.Before(shutdown.Since)
	if shutdown.Since.IsZero() || isOver {
		return Shutdown{}, false
	}
	if !node.Ready().IsTrue() {
		return shutdown, true
	}
	if recorded {
		shutdown.Interrupted = !record.Interrupted.IsZero() || !shutdown.KubeletStarted.IsZero()
		return shutdown, true
	}
	// A node that was registered anew reports no reboot, and one that is Ready with no restart may have lost a cancellation.
	shutdown.Interrupted = !shutdown.KubeletStarted.IsZero() && !node.Created.After(shutdown.Since)
	return shutdown, shutdown.Interrupted
}
