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
}

// Entry is one thing that a responder said, or with no Responder, that the command did.
type Entry struct {
	At                 time.Time  `json:"at"`
	Responder          string     `json:"responder"`
	Message            string     `json:"message"`
	ExpectedCompletion *time.Time `json:"expectedCompletion"`
}
