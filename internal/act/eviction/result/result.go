// Package result holds what podberth evict reports. It imports no client.
package result

import "time"

// Outcome is how the command ended.
type Outcome string

// The outcomes.
const (
	Evicted     Outcome = "Evicted"
	Requested   Outcome = "Requested"
	Withdrawn   Outcome = "Withdrawn"
	Refused     Outcome = "Refused"
	Held        Outcome = "Held"
	TimedOut    Outcome = "TimedOut"
	Interrupted Outcome = "Interrupted"
	NotPickedUp Outcome = "NotPickedUp"
	// Unknown ends a dry run that found no obstacle, but could not check everything.
	Unknown Outcome = "Unknown"
)

// Eviction is what the command prints for programs.
type Eviction struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Pod        string `json:"pod"`
	UID        string `json:"uid"`
	Requester  string `json:"requester"`
	// Backend is null when the command ended before it chose one.
	Backend *string `json:"backend"`
	Outcome Outcome `json:"outcome"`
	// Reached says that the command did what it was asked to.
	Reached bool    `json:"reached"`
	Message string  `json:"message"`
	Updates []Entry `json:"updates"`
	// Terminating says that the pod was being deleted, but was not gone, when the command ended.
	Terminating bool `json:"-"`
	// DryRun means that nothing was done: Outcome and Reached are what the real run would give.
	DryRun bool `json:"dryRun"`
	// Steps and Problems are what a dry run foresees. The steps are in order.
	Steps    []Step    `json:"steps"`
	Problems []Problem `json:"problems"`
}

// Step is what one responder, or with no Responder the command, would do.
type Step struct {
	Responder string `json:"responder"`
	Message   string `json:"message"`
}

// Severity says how sure a Problem is to stop the eviction.
type Severity string

// The severities. Unchecked means that something could not be found out.
const (
	Blocks    Severity = "blocks"
	Warns     Severity = "warns"
	Unchecked Severity = "unchecked"
)

// Problem is one result of a check. Its words name no pod, so that the pods of a workload share them.
type Problem struct {
	Severity Severity `json:"severity"`
	Summary  string   `json:"summary"`
	Remedy   string   `json:"remedy"`
}

// Entry is one thing that a responder said, or with no Responder, that the command did.
type Entry struct {
	At                 time.Time  `json:"at"`
	Responder          string     `json:"responder"`
	Message            string     `json:"message"`
	ExpectedCompletion *time.Time `json:"expectedCompletion"`
}
