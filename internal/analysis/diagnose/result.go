package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// Diagnosis is the result. Its JSON form is part of the public contract.
type Diagnosis struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	ObservedAt time.Time `json:"observedAt"`
	Scope      Scope     `json:"scope"`
	// Checks is the walk for the one object that was asked about.
	Checks    []cni.Check       `json:"checks"`
	Findings  []finding.Finding `json:"findings"`
	Undecided []Undecided       `json:"undecided"`
	Risks     []finding.Finding `json:"risks"`
	OtherPods []OtherPods       `json:"otherPods"`
	Notes     []string          `json:"notes"`
	Gaps      []snapshot.Gap    `json:"gaps"`
	// Next is what to try when the objects of the Service that was asked about look right.
	Next []finding.Step `json:"next"`

	// FollowUp is what a live caller should fetch before it diagnoses again.
	FollowUp snapshot.FollowUp `json:"-"`
}

// Scope says what was examined.
type Scope struct {
	Context    string            `json:"context"`
	Demo       bool              `json:"demo"`
	Cloud      snapshot.Provider `json:"cloud"`
	Account    string            `json:"account"`
	Namespace  string            `json:"namespace"`
	Target     finding.Subject   `json:"target"`
	Allocators []string          `json:"allocators"`
	NodesRead  int               `json:"nodesRead"`
	PodsRead   int               `json:"podsRead"`
}

// Undecided is harm whose cause the evidence does not settle.
type Undecided struct {
	Subject finding.Subject `json:"subject"`
	Zone    string          `json:"zone"`
	// Summary and Evidence are what is proven.
	Summary  string             `json:"summary"`
	Evidence []finding.Evidence `json:"evidence"`
	RuledOut []string           `json:"ruledOut"`
	// Possible are the causes that remain, the likeliest first, and Steps would tell them apart.
	Possible []finding.Code    `json:"possible"`
	Affected []finding.Subject `json:"affected"`
	Steps    []finding.Step    `json:"steps"`
	// IsEarly means that the symptom is still within the time that a restart may take. It raises no alert yet.
	IsEarly bool `json:"early"`
}

// OtherPods counts the pods that are stuck for one reason outside our field.
type OtherPods struct {
	Reason string `json:"reason"`
	Count  int    `json:"count"`
}

// IsInconclusive reports that a cause may exist which the diagnosis does not name.
func (d *Diagnosis) IsInconclusive() bool {
	return len(d.Undecided) > 0 || d.HasFailedCheck() || slices.ContainsFunc(d.Gaps, func(gap snapshot.Gap) bool {
		return gap.MayHideCause
	})
}

// HasFailedCheck reports that the object which was asked about fails a check, whether or not its cause is named.
func (d *Diagnosis) HasFailedCheck() bool {
	return slices.ContainsFunc(d.Checks, func(check cni.Check) bool { return check.Result == cni.Failed })
}

// Fingerprint is equal for two diagnoses that differ only in what the passing of time changes, such as ages and the
// counts of Events.
func (d *Diagnosis) Fingerprint() string {
	lines := []string{fmt.Sprintln(d.OtherPods)}
	for _, f := range slices.Concat(d.Findings, d.Risks) {
		lines = append(lines, fmt.Sprintln(f.Code, f.Subject, f.Variant, f.Affected, f.Nodes))
	}
	for _, u := range d.Undecided {
		lines = append(lines, fmt.Sprintln(u.Subject, u.Possible, u.Affected))
	}
	for _, check := range d.Checks {
		lines = append(lines, fmt.Sprintln(check.Topic, check.Result))
	}
	for _, gap := range d.Gaps {
		lines = append(lines, fmt.Sprintln(gap.Kind, gap.MayHideCause))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
