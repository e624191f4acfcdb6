package cni

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/text"
)

// FailNotOffered reports a node that has none of an address resource that pods ask of it.
func (c *Case) FailNotOffered(name corev1.ResourceName, advice string) *finding.Finding {
	f := c.Fail(NodeLimit, finding.NodeIPLimit, "not-offered", c.Subject(), "Pods request %s, and the node offers none.", name)
	f.Add(finding.FromState, "%s has no allocatable %s", c.NodeName(), name)
	step := finding.Read(advice, text.Command("kubectl describe node %s", c.NodeName()))
	if c.Agent.Pod != nil && name != BranchENI {
		step = PodLog(advice, c.Agent.Pod)
	}
	f.Steps = append(f.Steps, step)
	return f
}

// CheckResources reports the address resources that the scheduler finds used up on the node.
// It is for allocators under which a node's allocatable amount is its ceiling.
func (c *Case) CheckResources() {
	checked := map[corev1.ResourceName]bool{"": true}
	for _, queue := range c.Refused {
		name := queue.Resource
		if checked[name] || len(c.Node.Capacity) == 0 {
			continue
		}
		checked[name] = true
		offered := c.Node.Allocatable[name]
		if offered == 0 {
			if c.IsSettled() && !c.Agent.IsDown() && !c.IsExplained() {
				f := c.FailNotOffered(name, notOfferedAdvice(name))
				c.Cite(f, "trunkfailedinit", "not supported for trunk", "unsupported")
			}
			continue
		}
		f := c.Fail(NodeLimit, finding.NodeIPLimit, "at-capacity", c.Subject(), "The node's %s is used up: all %d that it offers.", name, offered)
		f.Add(finding.FromState, "pods request %s of %d allocatable", Requested(c.Snapshot, c.Node, name), offered)
		f.Steps = append(f.Steps, finding.Cloud("Add nodes, or move to a larger instance type; this shows what each node offers",
			text.Command("kubectl get nodes -o %s", "custom-columns=NAME:.metadata.name,TYPE:.metadata.labels.node\\.kubernetes\\.io/instance-type,ALLOCATABLE:.status.allocatable"),
			finding.Nothing))
	}
}

func notOfferedAdvice(name corev1.ResourceName) string {
	if name == BranchENI {
		return "See why it has no trunk: that takes ENABLE_POD_ENI=true, a free interface slot, and a Nitro type outside the t family"
	}
	return "See why the node does not offer it"
}
