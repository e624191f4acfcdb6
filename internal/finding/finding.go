// Package finding is the vocabulary that every analysis shares: codes, subjects, evidence and steps.
package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// APIVersion is the apiVersion of everything that podberth prints as JSON or YAML.
const APIVersion = "podberth.dev/v1alpha1"

// Subject is what a finding is about: Kind/name or Kind/namespace/name.
type Subject string

// Unnamed is the subject where the evidence is an error that names no object.
const Unnamed Subject = "Evidence/error-message"

// About returns the subject of an object. Namespace is empty for one that has none.
func About(kind, namespace, name string) Subject {
	if namespace == "" {
		return Subject(kind + "/" + name)
	}
	return Subject(kind + "/" + namespace + "/" + name)
}

// Split is the reverse of About.
func (s Subject) Split() (kind, namespace, name string) {
	kind, rest, _ := strings.Cut(string(s), "/")
	if namespace, name, found := strings.Cut(rest, "/"); found {
		return kind, namespace, name
	}
	return kind, "", rest
}

// Name returns the subject without its kind.
func (s Subject) Name() string {
	_, name, _ := strings.Cut(string(s), "/")
	return name
}

// Confidence says how far the evidence goes.
type Confidence string

// The confidences.
const (
	Confirmed Confidence = "confirmed" // the state that causes the harm was read
	Likely    Confidence = "likely"    // inferred, with a part of the evidence missing
)

// Finding is a cause of harm now or, with a risk's code, of harm to come.
type Finding struct {
	Code       Code       `json:"code"`
	Subject    Subject    `json:"subject"`
	Zone       string     `json:"zone"`
	Confidence Confidence `json:"confidence"`
	// Variant tells apart the ways in which a code arises. Reports group findings by code and variant.
	Variant  string     `json:"variant"`
	Summary  string     `json:"summary"`
	Evidence []Evidence `json:"evidence"`
	RuledOut []string   `json:"ruledOut"`
	// Nodes are the nodes that this cause keeps from networking pods.
	Nodes []string `json:"nodes"`
	// Affected lists the pods that it harms; of the unscheduled ones, the first few hundred.
	Affected []Subject `json:"affected"`
	// Waiting counts all pods that wait for a network because of it.
	Waiting int    `json:"podsWaiting"`
	Steps   []Step `json:"steps"`
	// Repairs are what fix and the controller may do about it.
	Repairs []Repair `json:"repairs"`
}

// New returns a confirmed finding.
func New(code Code, variant string, subject Subject, format string, args ...any) *Finding {
	summary := fmt.Sprintf(format, args...)
	return &Finding{Code: code, Variant: variant, Subject: subject, Confidence: Confirmed, Summary: summary}
}

// Advise appends some steps.
func (f *Finding) Advise(steps ...Step) { f.Steps = append(f.Steps, steps...) }

// Note is a remark that is neither a finding nor a risk.
type Note struct {
	About Subject
	Text  string
}

// NewNote returns a note.
func NewNote(about Subject, format string, args ...any) Note {
	return Note{about, fmt.Sprintf(format, args...)}
}

// Source is where a piece of evidence was read.
type Source string

// The sources.
const (
	FromState Source = "state"
	FromEvent Source = "event"
	FromLog   Source = "log"
	FromCloud Source = "cloud"
)

// Evidence is one fact behind a finding.
type Evidence struct {
	Source Source `json:"source"`
	Text   string `json:"text"`
	// Reason is that of the Event that is quoted, where the quote names it.
	Reason string `json:"-"`
}

// Add appends a piece of evidence.
func (f *Finding) Add(source Source, format string, args ...any) {
	f.Evidence = append(f.Evidence, Evidence{Source: source, Text: fmt.Sprintf(format, args...)})
}

// Sort puts findings in clearing order.
func Sort(findings []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Code.Rank(), b.Code.Rank()), cmp.Compare(a.Subject, b.Subject))
	})
}
