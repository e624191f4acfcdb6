package cni

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// Case is the facts about one node's networking. They are complete before any rule runs, and rules only read them.
type Case struct {
	Snapshot   *snapshot.Snapshot
	Disruption *disruption.Cluster
	// Node has only a name, or not even that, unless it WasRead.
	Node *snapshot.Node
	// Stuck are the pods bound here that have no network.
	Stuck []*snapshot.Pod
	// Refused are the pods that the scheduler would place here if the node had an address resource to spare.
	Refused []*Queue
	// Unnetworked means that the node's conditions say that it has no pod network.
	Unnetworked bool
	// Agent is the CNI's pod here that is worst off.
	Agent Agent
	// IPAMDown means that the first of the allocator's Controllers has no working pod.
	IPAMDown bool
	// PastGrace means that some symptom has outlasted start-up, so that a cause may be inferred and not only read.
	PastGrace bool
	// Messages are the recent events and log lines that bear on the node, newest first.
	Messages []Message
}

// Queue is unscheduled pods that ask the same of a node.
type Queue struct {
	Pods []*snapshot.Pod
	// Resource is the address resource that they request, or "".
	Resource corev1.ResourceName
	Refusal  Refusal
}

// Agent is the state of a CNI agent on a node.
type Agent struct {
	// Role is "" when the evidence shows no agent for the node.
	Role      snapshot.Role
	Pod       *snapshot.Pod
	DaemonSet *snapshot.Workload
	Fault     Fault
	// Messages are those of the node's messages that came from Pod.
	Messages []Message
}

// Fault is what is wrong with a component's pod. It is zero for one that works or is only starting.
type Fault struct {
	// Variant is that of the finding which reports it, and Text completes "the pod ...".
	Variant, Text string
}

// IsDown reports an agent that is missing, unready or crash-looping.
func (a Agent) IsDown() bool { return a.Fault != Fault{} }

// Name returns the name of the agent's pod or, failing that, of its DaemonSet or role.
func (a Agent) Name() string {
	switch {
	case a.Pod != nil:
		return a.Pod.Name
	case a.DaemonSet != nil:
		return a.DaemonSet.Name
	}
	return string(a.Role)
}

// Waits reports whether any pod waits for an address of this node.
func (c *Case) Waits() bool { return len(c.Stuck) > 0 || len(c.Refused) > 0 }

// IsHarmed reports any symptom.
func (c *Case) IsHarmed() bool { return c.Waits() || c.Unnetworked || c.Agent.IsDown() }

// IsSettled reports a node that is past start-up, or has symptoms that are.
func (c *Case) IsSettled() bool {
	isEstablished := !c.Node.Created.IsZero() && !c.IsJoining()
	return c.PastGrace || isEstablished
}

// IsJoining reports a node that is known to have registered only just now.
func (c *Case) IsJoining() bool {
	isRecent := func(at time.Time) bool { return c.Snapshot.Age(at) < NodeStartUp }
	since := c.Node.Ready().Since
	return isRecent(c.Node.Created) && (since.IsZero() || isRecent(since))
}

// NodeName returns the node's name, or a placeholder to fill in.
func (c *Case) NodeName() string { return c.Node.NameInCommand() }

// Subject returns the node as a subject or, where the evidence names none, a pod that waits or the agent that fails.
func (c *Case) Subject() finding.Subject {
	switch {
	case c.Node.Name != "":
		return finding.About(string(snapshot.KindNode), "", c.Node.Name)
	case c.Agent.IsDown() && c.Agent.Pod != nil:
		return c.Agent.Pod.Subject()
	}
	return append(snapshot.Subjects(c.Stuck), finding.Unnamed)[0]
}
