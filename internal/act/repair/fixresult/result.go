// Package fixresult is what fix reports. It imports no client.
package fixresult

import (
	"slices"
	"time"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// Report is a plan and, once it has been applied, what came of it. Its JSON form is part of the public contract.
type Report struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	ObservedAt time.Time `json:"observedAt"`
	Context    string    `json:"context"`
	// Applied is false for a plan that was only shown.
	Applied  bool      `json:"applied"`
	Steps    []*Step   `json:"steps"`
	Refused  []Refusal `json:"refused"`
	Findings []Verdict `json:"findings"`
	// Undecided and Gaps are those of the latest diagnosis.
	Undecided []diagnose.Undecided `json:"undecided"`
	Gaps      []snapshot.Gap       `json:"gaps"`
}

// Status is how a step stands.
type Status string

// The statuses.
const (
	Planned     Status = "planned"
	Done        Status = "done"
	Ineffective Status = "ineffective" // a nudge that the endpoints outlasted; the next step goes further
	NotNeeded   Status = "not-needed"
	Refused     Status = "refused" // it was safe when planned, and no longer is
	Failed      Status = "failed"
	NotRun      Status = "not-run" // a step that it depends on failed, or the run was cancelled
	Undone      Status = "undone"  // a cordon that was lifted again, because the run was cancelled
)

// Step is one action on the objects that one finding names.
type Step struct {
	Action   finding.Action    `json:"action"`
	Code     finding.Code      `json:"code"`
	Subject  finding.Subject   `json:"subject"`
	Targets  []finding.Subject `json:"targets"`
	Text     string            `json:"text"`
	Disrupts string            `json:"disrupts"`
	Status   Status            `json:"status"`
	Message  string            `json:"message"`
	// Changed are the targets that were written to.
	Changed []finding.Subject `json:"changed"`
}

// Refusal is a proposed repair that is left undone.
type Refusal struct {
	Action finding.Action  `json:"action"`
	Code   finding.Code    `json:"code"`
	Target finding.Subject `json:"target"`
	Reason string          `json:"reason"`
	// Command is what to run instead, or "".
	Command string `json:"command"`
}

// State is how a finding stands.
type State string

// The states.
const (
	Found       State = "found" // nothing has been applied
	Fixed       State = "fixed"
	Relieved    State = "relieved" // first aid ended the harm, and the cause remains
	NotFixed    State = "not-fixed"
	Unconfirmed State = "unconfirmed" // the last diagnosis could not be made, or saw less than the first
)

// Verdict is how one finding stands.
type Verdict struct {
	Code    finding.Code    `json:"code"`
	Subject finding.Subject `json:"subject"`
	Summary string          `json:"summary"`
	State   State           `json:"state"`
	Message string          `json:"message"`
	// Next is what is left for a person to do. No cloud step is ever run.
	Next []finding.Step `json:"next"`
}

// Reached reports that no step failed and no cause remains.
func (r *Report) Reached() bool {
	return !slices.ContainsFunc(r.Steps, func(s *Step) bool { return s.Status == Failed || s.Status == Undone }) &&
		!slices.ContainsFunc(r.Findings, func(v Verdict) bool { return v.State != Fixed })
}

// IsInconclusive reports that there was nothing to repair, but a cause may exist that the diagnosis does not name.
func (r *Report) IsInconclusive() bool {
	return len(r.Findings) == 0 && (&diagnose.Diagnosis{Undecided: r.Undecided, Gaps: r.Gaps}).IsInconclusive()
}

// Changed reports that a step with this action has written to the target.
func (r *Report) Changed(action finding.Action, target finding.Subject) bool {
	return slices.ContainsFunc(r.Steps, func(s *Step) bool {
		return s.Action == action && slices.Contains(s.Changed, target)
	})
}
