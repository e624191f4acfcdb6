package cni

import (
	"fmt"
	"slices"

	"github.com/podberth/podberth/internal/finding"
)

// Symptom is something wrong on a node that a deeper cause can account for. Symptoms combine with |.
type Symptom uint8

// The symptoms.
const (
	// NoNetwork is pods that wait, or a node with no pod network. Every cause explains it.
	NoNetwork Symptom = 1 << iota
	// AgentDown is an agent that is missing, unready or crash-looping. A rule says when its cause explains it.
	AgentDown
	// NoRoute is a node that the route controller cannot serve. The lack of a pod range explains it.
	NoRoute
	// ConfigErrors is a plugin's complaints about its files and settings. An invalid configuration explains them.
	ConfigErrors
)

var explainedBy = map[finding.Code]Symptom{
	finding.PodCIDRMissing: NoRoute, finding.ClusterCIDRExhausted: NoRoute, finding.CNIConfigInvalid: ConfigErrors,
}

// Cause is a finding on a node, with the symptoms that it accounts for.
type Cause struct {
	finding.Finding
	Explains Symptom
	// OfController means that the finding is the outage of the node's IPAM controller, which is reported once for
	// all nodes. Summary then only says how this node's trouble follows from it.
	OfController bool
}

// ExplainsAgentIf records that, under a condition, the agent's failure follows from the cause and is not one itself.
func (c *Cause) ExplainsAgentIf(condition bool) {
	if condition {
		c.Explains |= AgentDown
	}
}

// Verdict is what one rule, or all of them together, found on a node.
type Verdict struct {
	Checks []Check
	Causes []*Cause
	// Unsettled describes a failure that is real, but too recent for its cause to show. It is "" otherwise.
	Unsettled string
	// Recovering means that the node's symptoms are about to end by themselves, however long they have lasted.
	Recovering bool
}

// Explained returns the symptoms that the causes account for.
func (v *Verdict) Explained() (symptoms Symptom) {
	for _, cause := range v.Causes {
		symptoms |= cause.Explains
	}
	return symptoms
}

// Has reports whether one of the causes has a code.
func (v *Verdict) Has(code finding.Code) bool {
	return slices.ContainsFunc(v.Causes, func(cause *Cause) bool { return cause.Code == code })
}

// Pass records a check that found nothing wrong.
func (v *Verdict) Pass(topic Topic, format string, args ...any) {
	v.record(topic, Passed, fmt.Sprintf(format, args...))
}

// Unsure records a check that the evidence cannot answer.
func (v *Verdict) Unsure(topic Topic, format string, args ...any) {
	v.record(topic, Unknown, fmt.Sprintf(format, args...))
}

// Mark records a failed check that has no finding of its own: it harms nothing yet, or follows from another.
func (v *Verdict) Mark(topic Topic, detail string) { v.record(topic, Failed, detail) }

// Result returns how a topic's check came out, or "" when there is none.
func (v *Verdict) Result(topic Topic) Result {
	if i := slices.IndexFunc(v.Checks, func(check Check) bool { return check.Topic == topic }); i >= 0 {
		return v.Checks[i].Result
	}
	return ""
}

// record keeps one result per topic: a failure stands, and anything else gives way to what the rule says later.
func (v *Verdict) record(topic Topic, result Result, detail string) {
	check := Check{Topic: topic, Result: result, Detail: detail}
	switch i := slices.IndexFunc(v.Checks, func(check Check) bool { return check.Topic == topic }); {
	case i < 0:
		v.Checks = append(v.Checks, check)
	case v.Checks[i].Result != Failed:
		v.Checks[i] = check
	}
}

// Fail records a failed check, and returns its confirmed cause for the rule to add evidence and steps.
func (c *Evaluation) Fail(
	topic Topic, code finding.Code, variant string, subject finding.Subject, format string, args ...any,
) *Cause {
	f := &Cause{Finding: *finding.New(code, variant, subject, format, args...), Explains: NoNetwork | explainedBy[code]}
	f.Zone = c.Node.Zone()
	c.Causes = append(c.Causes, f)
	c.Mark(topic, f.Summary)
	return f
}

// Suspect is Fail for a cause that is inferred, with a part of the evidence missing.
func (c *Evaluation) Suspect(
	topic Topic, code finding.Code, variant string, subject finding.Subject, format string, args ...any,
) *Cause {
	f := c.Fail(topic, code, variant, subject, format, args...)
	f.Confidence = finding.Likely
	return f
}

// BlameController records how the node's trouble follows from the outage of its IPAM controller.
func (v *Verdict) BlameController(how string) *Cause {
	f := &Cause{Finding: finding.Finding{Summary: how}, Explains: NoNetwork, OfController: true}
	v.Causes = append(v.Causes, f)
	return f
}
