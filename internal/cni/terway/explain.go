package terway

import (
	"regexp"

	"github.com/podberth/podberth/internal/cloud/alibaba"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

var (
	notEnough   = phrase.Network("InvalidVSwitchId.IpNotEnough")
	vSwitchFull = phrase.Join(notEnough, phrase.Common("no ip left"))
	// noVSwitch ends the error when the zone's vSwitches are full, when it has none, and when none could be read.
	noVSwitch = phrase.Network("no available vSwitch")
	enisFull  = phrase.Network("EniPerInstanceLimitExceeded", "Ipv4CountExceeded")
	vSwitchID = regexp.MustCompile(`vsw-\w+`)
)

var symptoms = cni.Symptoms{
	LogMarks:    []string{"terway"},
	PodFailures: []string{"AllocIPFailed"},
	Webhooks:    []cni.Webhook{{Name: "terway", Roles: []snapshot.Role{ControlPlane}}},
	Agents:      []cni.AgentErrors{{Name: "Terway", Roles: []snapshot.Role{Agent}, Local: phrase.Common("eni.socket")}},
	ScaleUps: []cni.ScaleUpError{{
		Phrases: notEnough, Code: finding.SubnetExhausted, Subnet: vSwitchID,
		Step: finding.Read("See the free IP addresses in each vSwitch, then give the node pool one that has room",
			"aliyun vpc DescribeVSwitches --VpcId VPC"),
	}},
	Errors: []cni.KnownError{
		{
			Phrases: phrase.Join(notEnough, noVSwitch), Topic: cni.SubnetAddresses, Subnet: vSwitchID,
			Summary: "Alibaba Cloud reports that the node's vSwitch has no free IP address.",
		},
		{
			Phrases: enisFull, Topic: cni.NodeLimit,
			Summary: "Alibaba Cloud reports that the node cannot attach more ENIs.",
		},
	},
}

func (a *allocator) Rules() []*cni.Rule {
	limit, vSwitch := cni.NewRule("node limit", a.checkLimit), cni.NewRule("vSwitch", a.checkVSwitch)
	return cni.WithResourceRules(cni.Fallback(sufficientIP, a.checkCondition, limit, vSwitch))
}

// isShort reports pods that wait on a node which, as far as is known, has no address ready for them.
func (a *allocator) isShort(c *cni.Evaluation) bool {
	kept := a.records[c.Node.Name]
	return (len(c.Stuck) > 0 || c.Node.Name == "") && (kept == nil || kept.Idle == 0)
}

func (a *allocator) checkLimit(c *cni.Evaluation) {
	var f *cni.Cause
	switch count := a.Count(c.Node); {
	case a.isShort(c) && count.InUse.AtLeast(count.Limit):
		f = c.Fail(cni.NodeLimit, finding.NodeIPLimit, "terway", c.Subject(),
			"The node has reached its IP address limit: pods use all %s that its ENIs can hold.", count.Limit)
		f.Add(finding.FromState, "%s is %s, and max-pods is %d", limitAnnotation, count.Limit, c.Node.MaxPods())
	case a.isShort(c) && c.HasMessage(enisFull):
		f = c.Suspect(cni.NodeLimit, finding.NodeIPLimit, "by-message", c.Subject(),
			"Alibaba Cloud reports that the node cannot have more ENIs or IP addresses.")
	case count.Limit.Known && count.InUse.Known:
		c.Pass(cni.NodeLimit, "%s of %s IP addresses are in use", count.InUse, count.Limit)
		return
	default:
		c.Unsure(cni.NodeLimit, "the node's %s annotation or some of its pods were not read", limitAnnotation)
		return
	}
	c.Cite(f, enisFull)
	f.Advise(finding.Read("See the node's ENIs. If pods use them all, add nodes or move to a larger instance type",
		alibaba.ShowENIs(c.Node)))
}

func (a *allocator) checkVSwitch(c *cni.Evaluation) {
	kept := a.records[c.Node.Name]
	refusal, isRefused := c.Find(vSwitchFull)
	hasNone := a.vSwitches != nil && c.Node.Zone() != "" && len(a.vSwitchesOf(c.Node)) == 0 &&
		c.Node.Labels["terway-config"] == ""
	var f *cni.Cause
	switch {
	case !a.isShort(c):
		return
	case isRefused:
		f = c.Fail(cni.SubnetAddresses, finding.SubnetExhausted, "terway",
			c.SubnetSubject(vSwitchID.FindString(refusal.Text)),
			"Alibaba Cloud says that the vSwitch has no free IP address.")
	case c.HasMessage(noVSwitch) && hasNone:
		f = c.Fail(cni.PodSubnet, finding.PodSubnetMissing, "terway", c.ZoneSubject(),
			"Terway's configuration names no vSwitch in the node's zone.")
		f.Add(finding.FromState, `"vswitches" in ConfigMap %s has no entry for %s`, configName, c.Node.Zone())
	case kept != nil && len(kept.Short) > 0:
		f = c.Suspect(cni.SubnetAddresses, finding.SubnetExhausted, "terway", c.SubnetSubject(kept.Short[0]),
			"Alibaba Cloud says that the vSwitch has no free IP address.")
		f.Add(finding.FromState, "Terway records InsufficientIP for the node's ENIs in %s", text.List(kept.Short, 3))
	case c.HasMessage(noVSwitch):
		f = c.Suspect(cni.SubnetAddresses, finding.SubnetExhausted, "by-message", c.Subject(),
			"Terway finds no vSwitch with a free IP address in the node's zone.")
	default:
		c.Unsure(cni.SubnetAddresses, "podberth does not read Alibaba Cloud's vSwitches")
		return
	}
	c.Cite(f, vSwitchFull, noVSwitch)
	a.adviseVSwitch(c, f)
}

// checkCondition believes Terway's own verdict on a node whose ENIs are not known to be full.
func (a *allocator) checkCondition(c *cni.Evaluation) {
	condition, count := c.Node.Conditions.Get(sufficientIP), a.Count(c.Node)
	if !condition.IsFalse() || count.InUse.AtLeast(count.Limit) {
		return
	}
	named := condition.Message
	if message, found := c.Newest(func(m cni.Message) bool { return m.Has("vsw-") }); found {
		named = message.Text
	}
	f := c.Suspect(cni.SubnetAddresses, finding.SubnetExhausted, "by-condition",
		c.SubnetSubject(vSwitchID.FindString(named)),
		"Terway says that it cannot get enough IP addresses for the node.")
	f.Add(finding.FromState, `%s has SufficientIP=False: "%s"`,
		c.NodeName(), text.Shorten(condition.Reason+" "+condition.Message, 140))
	a.adviseVSwitch(c, f)
}

func (a *allocator) adviseVSwitch(c *cni.Evaluation, f *cni.Cause) {
	f.Advise(finding.Read("See the free IP addresses of the zone's vSwitches", alibaba.ShowVSwitches(c.Node)))
	f.Advise(a.addVSwitch(c.Node, c.Node.Zone(), "CIDR")...)
}
