package cni

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/text"
)

const nodeOffers = "custom-columns=NAME:.metadata.name," +
	`TYPE:.metadata.labels.node\.kubernetes\.io/instance-type,ALLOCATABLE:.status.allocatable`

// WithResourceRules adds to an allocator's rules those for the address resources that the scheduler finds short.
// They suit an allocator under which a node's allocatable amount is its ceiling.
func WithResourceRules(rules ...*Rule) []*Rule {
	usedUp := NewRule("resource used up", CheckUsedUp, rules...)
	return []*Rule{Fallback("resource not offered", checkNotOffered, usedUp)}
}

// CheckUsedUp finds the address resources of which pods have taken all that the node offers.
func CheckUsedUp(c *Evaluation) {
	for _, name := range c.RefusedResources() {
		offered := c.Node.Allocatable[name]
		if offered == 0 || len(c.Node.Capacity) == 0 {
			continue
		}
		f := c.Fail(NodeLimit, finding.NodeIPLimit, "at-capacity", c.Subject(),
			"The node has no %s left: all %d are in use.", name, offered)
		f.Add(finding.FromState, "pods request %s of %d allocatable", Requested(c.Snapshot, c.Node, name), offered)
		f.Advise(finding.Read("See what each node offers. You need more nodes, or a larger instance type",
			text.Command("kubectl get nodes -o %s", nodeOffers)))
	}
}

// RefusedResources returns the address resources that unscheduled pods would take from the node.
func (c *Case) RefusedResources() []corev1.ResourceName {
	var names []corev1.ResourceName
	for _, queue := range c.Refused {
		if queue.Resource != "" && !slices.Contains(names, queue.Resource) {
			names = append(names, queue.Resource)
		}
	}
	return names
}

// NotOffered returns an address resource that pods ask of the node, and that it should offer by now, or "".
func (c *Case) NotOffered() corev1.ResourceName {
	if len(c.Node.Capacity) == 0 || !c.IsSettled() || c.Agent.IsDown() {
		return ""
	}
	for _, name := range c.RefusedResources() {
		if c.Node.Allocatable[name] == 0 {
			return name
		}
	}
	return ""
}

func checkNotOffered(c *Evaluation) {
	if name := c.NotOffered(); name != "" {
		c.FailNotOffered(name, c.AskAgent("See why the node does not offer this resource"))
	}
}

// FailNotOffered reports a node that has none of an address resource that pods ask of it.
func (c *Evaluation) FailNotOffered(name corev1.ResourceName, step finding.Step) *Cause {
	f := c.Fail(NodeLimit, finding.NodeIPLimit, "not-offered", c.Subject(),
		"Pods request %s, but the node does not offer this resource.", name)
	f.Add(finding.FromState, "%s has no allocatable %s", c.NodeName(), name)
	f.Advise(step)
	return f
}

// FailExhausted reports a subnet with too few addresses for the next allocation.
func (c *Evaluation) FailExhausted(pool *Pool) *Cause {
	state := "full"
	if pool.Free.Value > 0 {
		state = "almost full"
	}
	f := c.Fail(SubnetAddresses, finding.SubnetExhausted, "full", c.SubnetSubject(pool.ID),
		"Subnet %s is %s: %d of %s IP addresses %s free.",
		pool.CIDRs[0], state, pool.Free.Value, pool.Size, text.Agree(pool.Free.Value, "is", "are"))
	f.Add(finding.FromCloud, "%s has %d free IP addresses", pool.ID, pool.Free.Value)
	return f
}
