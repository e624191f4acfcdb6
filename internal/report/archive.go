package report

import (
	"fmt"
	"io"
	"time"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// SavedSnapshot says what went into an archive. Its JSON form is part of the public contract.
type SavedSnapshot struct {
	APIVersion     string    `json:"apiVersion"`
	Kind           string    `json:"kind"`
	File           string    `json:"file"`
	ArchiveVersion int       `json:"archiveVersion"`
	ObservedAt     time.Time `json:"observedAt"`
	Context        string    `json:"context"`
	// Namespace is what the reading was narrowed to, or "".
	Namespace string `json:"namespace"`
	Nodes     int    `json:"nodes"`
	Pods      int    `json:"pods"`
	Events    int    `json:"events"`
	Subnets   int    `json:"subnets"`
	Logs      int    `json:"logs"`
	// Gaps are those of its diagnosis, which whoever gets the archive may be unable to close.
	Gaps []snapshot.Gap `json:"gaps"`
}

// NewSavedSnapshot counts a snapshot's contents.
func NewSavedSnapshot(snap *snapshot.Snapshot) SavedSnapshot {
	return SavedSnapshot{
		APIVersion: finding.APIVersion, Kind: "Snapshot", ObservedAt: snap.ObservedAt, Context: snap.Source.Context,
		Nodes: len(snap.Nodes), Pods: len(snap.Pods), Events: len(snap.Events), Subnets: len(snap.Cloud.Subnets), Logs: len(snap.Logs),
	}
}

// Snapshot writes what was saved, what is missing from it, and how to read it.
func Snapshot(w io.Writer, terminal Terminal, saved SavedSnapshot) error {
	p := &diagnosisPage{Page: NewPage(terminal)}
	contents := []string{
		text.Count(saved.Nodes, "node"), text.Count(saved.Pods, "pod"), text.Count(saved.Events, "event"),
		text.Count(saved.Subnets, "subnet"), text.Count(saved.Logs, "agent log"),
	}
	p.Line(Plain, fmt.Sprintf("Saved %s to %s.", text.List(contents, len(contents)), saved.File))
	p.Line(Faint, "It contains names, labels, IP addresses and network errors. It does not contain Secrets, "+
		"or the environment, arguments or logs of workloads.")
	p.gaps(saved.Gaps)
	p.Blank()
	p.Line(Plain, "Read it anywhere with:")
	command := text.Command("podberth diagnose -f %s", saved.File)
	if saved.Namespace != "" {
		command += text.Command(" -n %s", saved.Namespace)
	}
	p.Command(2, command)
	return p.writeTo(w)
}
