package cni

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// Case is the question of why one node does not network its pods, with the answers found so far.
type Case struct {
	Snapshot   *snapshot.Snapshot
	Disruption *disruption.Cluster
	// Node has only a name, or not even that, when the evidence holds no such object.
	Node *snapshot.Node
	// Stuck are the pods bound here that have no network.
	Stuck []*snapshot.Pod
	// Refused are the pods that the scheduler would place here if the node had an address resource to spare.
	Refused []*Queue
	// Unnetworked means that the node's conditions say that it has no pod network.
	Unnetworked bool
	// Agent is the CNI's pod here that is worst off.
	Agent Agent
	// IPAMDown means that one of the allocator's Controllers has no working pod.
	IPAMDown bool
	// Persistent means that some symptom has outlasted start-up, so that a cause may be inferred and not only read.
	Persistent bool
	// Messages are the recent events and log lines that bear on the node, newest first.
	Messages []Message

	Checks   []Check
	Findings []*finding.Finding
	// AgentExplained means that the agent's failure follows from a finding, and is not one itself.
	AgentExplained bool
	// Unsettled describes a failure that is real, but too recent for its cause to show. It is "" otherwise.
	Unsettled string
	// IPAMBlame is how the node's trouble follows from the controller's, or "".
	IPAMBlame string
}

// Queue is unscheduled pods that ask the same of a node.
type Queue struct {
	Pods []*snapshot.Pod
	// Resource is the address resource that they request, or "".
	Resource corev1.ResourceName
}

// Agent is the state of a CNI agent on a node.
type Agent struct {
	// Role is "" when the evidence shows no agent for the node.
	Role      snapshot.Role
	Pod       *snapshot.Pod
	DaemonSet *snapshot.Workload
	// Fault completes "the agent ...", and is "" for one that works or is only starting.
	Fault string
}

// IsDown reports an agent that is missing, unready or crash-looping.
func (a Agent) IsDown() bool { return a.Fault != "" }

// Waits reports whether any pod waits for an address of this node.
func (c *Case) Waits() bool { return len(c.Stuck) > 0 || len(c.Refused) > 0 }

// IsHarmed reports any symptom.
func (c *Case) IsHarmed() bool { return c.Waits() || c.Unnetworked || c.Agent.IsDown() }

// IsExplained reports whether a cause has been found.
func (c *Case) IsExplained() bool { return len(c.Findings) > 0 || c.IPAMBlame != "" }

// IsSettled reports a node that is past start-up, or has symptoms that are.
func (c *Case) IsSettled() bool { return c.Persistent || !c.Node.Created.IsZero() && !c.IsJoining() }

// IsJoining reports a node that is known to have registered only just now.
func (c *Case) IsJoining() bool {
	isRecent := func(at time.Time) bool { return c.Snapshot.Age(at) < NodeStartUp }
	since := c.Node.Ready().Since
	return isRecent(c.Node.Created) && (since.IsZero() || isRecent(since))
}

// NodeName returns the node's name, or a placeholder to fill in.
// A name that a command would take for an option is none: anyone can write an event's host.
func (c *Case) NodeName() string {
	if c.Node.Name == "" || strings.HasPrefix(c.Node.Name, "-") {
		return "NODE"
	}
	return c.Node.Name
}

// Subject returns the node as a subject or, where the evidence names none, the pod that waits.
func (c *Case) Subject() finding.Subject {
	if c.Node.Name == "" && len(c.Stuck) > 0 {
		return c.Stuck[0].Subject()
	}
	return finding.About(string(snapshot.KindNode), "", cmp.Or(c.Node.Name, "unknown"))
}

// Pass records a check that found nothing wrong.
func (c *Case) Pass(topic Topic, format string, args ...any) {
	c.record(topic, Passed, fmt.Sprintf(format, args...))
}

// Unsure records a check that the evidence cannot answer.
func (c *Case) Unsure(topic Topic, format string, args ...any) {
	c.record(topic, Unknown, fmt.Sprintf(format, args...))
}

// Fail records a failed check, and returns its confirmed finding for the caller to add evidence and steps.
func (c *Case) Fail(topic Topic, code finding.Code, variant string, subject finding.Subject, format string, args ...any) *finding.Finding {
	f := &finding.Finding{
		Code: code, Variant: variant, Subject: subject, Zone: c.Node.Zone(), Confidence: finding.Confirmed, Summary: fmt.Sprintf(format, args...),
	}
	c.Findings = append(c.Findings, f)
	c.record(topic, Failed, f.Summary)
	return f
}

// Suspect is Fail for a cause that is inferred, with a part of the evidence missing.
func (c *Case) Suspect(topic Topic, code finding.Code, variant string, subject finding.Subject, format string, args ...any) *finding.Finding {
	f := c.Fail(topic, code, variant, subject, format, args...)
	f.Confidence = finding.Likely
	return f
}

// Has reports whether a finding with one of the codes has been made.
func (c *Case) Has(codes ...finding.Code) bool {
	return slices.ContainsFunc(c.Findings, func(f *finding.Finding) bool { return slices.Contains(codes, f.Code) })
}

// Result returns how a topic's check came out, or "" when it did not apply.
func (c *Case) Result(topic Topic) Result {
	if i := slices.IndexFunc(c.Checks, func(check Check) bool { return check.Topic == topic }); i >= 0 {
		return c.Checks[i].Result
	}
	return ""
}

// record keeps one result per topic: a failure stands, and anything else gives way to what comes later.
func (c *Case) record(topic Topic, result Result, detail string) {
	check := Check{Topic: topic, Result: result, Detail: detail}
	switch i := slices.IndexFunc(c.Checks, func(check Check) bool { return check.Topic == topic }); {
	case i < 0:
		c.Checks = append(c.Checks, check)
	case c.Checks[i].Result != Failed:
		c.Checks[i] = check
	}
}

// Mark records a failed check whose finding is made elsewhere, or is a consequence of another.
func (c *Case) Mark(topic Topic, detail string) { c.record(topic, Failed, detail) }
