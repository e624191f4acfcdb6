package diagnose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// leaveUndecided reports symptoms that no finding explains: what is proven, what remains possible, and how to tell.
func (a *nodeAnalysis) leaveUndecided(c *nodeCase) {
	possible := possibleCauses(c)
	_, failing := c.SandboxError()
	// A fragment of evidence cannot show that a failure is only a blip.
	partial := !a.snapshot.Coverage.Touches(snapshot.KindPod)
	silent := !failing && !c.Unnetworked && len(c.Refused) == 0
	isEarly := !c.isOverdue() && !partial
	isQuiet := silent && (!c.isOverdue() || len(possible) == 0 && !c.isStalled)
	if c.Unsettled == "" && (isEarly && !hasFailedAttempt(c) || isQuiet) {
		reason := reasonStarting
		if c.isOverdue() {
			reason = reasonSilent
		}
		for _, pod := range c.Stuck {
			a.others[pod] = reason
		}
		return
	}
	c.accountsForPods = true
	// The node's own files are never in view.
	if failing && c.Unsettled == "" && !slices.Contains(possible, finding.CNIConfigInvalid) || len(possible) == 0 {
		possible = append(possible, finding.CNIConfigInvalid)
		slices.SortFunc(possible, func(x, y finding.Code) int { return x.Rank() - y.Rank() })
	}
	possible = rankCauses(c, possible)
	e := a.describeSymptoms(c)
	subject := c.Subject()
	if subject == finding.Unnamed && len(e.Affected) > 0 {
		subject = e.Affected[0]
	}
	a.undecided = append(a.undecided, Undecided{
		Subject: subject, Zone: c.Node.Zone(), Summary: summarize(c, e.Waiting), Evidence: e.Evidence,
		RuledOut: e.RuledOut,
		Possible: possible, Affected: e.Affected, Steps: a.settlingSteps(c, possible), IsEarly: isEarly,
	})
}

// describeSymptoms borrows an entry, which knows how to list a node's symptoms and victims.
func (a *nodeAnalysis) describeSymptoms(c *nodeCase) entry {
	e := entry{cases: []*nodeCase{c}}
	addSymptoms(c, &e.Finding)
	if m, found := c.Newest(func(m cni.Message) bool { return !m.Sandbox }); found && len(e.Evidence) == 0 {
		e.Evidence = append(e.Evidence, m.Evidence("error", "fail"))
	}
	if m, found := c.Newest(func(m cni.Message) bool { return m.Plugin != "" }); found {
		e.Add(m.Source, "the plugin that fails is %s", m.Plugin)
	}
	isAlsoStuck := func(other *nodeCase) bool { return other != c && len(other.Stuck) > 0 }
	if len(c.Stuck) > 1 && c.Node.Name != "" && len(a.cases) > 1 && !slices.ContainsFunc(a.cases, isAlsoStuck) {
		e.Add(finding.FromState, "all %d waiting pods are on %s, which suggests a problem with that node", len(c.Stuck),
			c.Node.Name)
	}
	e.listVictims()
	return e
}

// hasFailedAttempt is false for the NetworkNotReady that any pod gets on a node which is starting.
func hasFailedAttempt(c *nodeCase) bool {
	return slices.ContainsFunc(c.Messages, func(m cni.Message) bool {
		return m.Sandbox && m.Reason != "NetworkNotReady"
	})
}

// hints are the words by which an error that no rule knows leans towards some causes, the likeliest first.
var hints = []struct {
	words *regexp.Regexp
	codes []finding.Code
}{
	{regexp.MustCompile(`(?i)unauthorized|forbidden|denied|throttl|quota`),
		[]finding.Code{finding.CloudAPIError, finding.CNIConfigInvalid}},
	{
		regexp.MustCompile(`(?i)exhaust|no (more |free |available )?(ip|address)|(assign|allocat)\w* (an? |new )?(ip|` +
			`address)|is full|insufficient`),
		[]finding.Code{finding.SubnetExhausted, finding.PoolExhausted, finding.NodeIPLimit, finding.IPLeak,
			finding.SubnetFragmented},
	},
	{
		regexp.MustCompile(
			`(?i)connection refused|dial |\.sock|timed out|timeout|deadline|not ready|not initialized|no such file`),
		[]finding.Code{finding.CNIAgentDown, finding.CNIConfigInvalid, finding.IPAMUnhealthy},
	},
}

// rankCauses puts first the causes that the errors lean towards. With no such hint, the agent and its files lead.
func rankCauses(c *nodeCase, possible []finding.Code) []finding.Code {
	var likely []finding.Code
	said := ""
	for _, m := range c.Messages[:min(len(c.Messages), 3)] {
		said += m.Text + "\n"
	}
	for _, queue := range c.Refused {
		said += queue.Refusal.Message + "\n"
	}
	for _, hint := range hints {
		if hint.words.MatchString(said) {
			likely = append(likely, hint.codes...)
		}
	}
	// A kubelet that reports an error is alive, and the scheduler tells a node's health from its addresses.
	if said == "" {
		likely = append(likely, finding.NodeNotReady)
	} else if len(possible) > 1 {
		possible = slices.DeleteFunc(possible, func(code finding.Code) bool { return code == finding.NodeNotReady })
	}
	likely = slices.Concat(likely, []finding.Code{finding.CNIAgentDown, finding.CNIConfigInvalid}, possible)
	slices.SortStableFunc(possible, func(x, y finding.Code) int {
		return slices.Index(likely, x) - slices.Index(likely, y)
	})
	return possible
}

func summarize(c *nodeCase, waiting int) string {
	failure, failing := c.SandboxError()
	switch stuck := text.Count(len(c.Stuck), "pod"); {
	case c.Unsettled != "":
		return c.Unsettled
	case len(c.Stuck) > 0 && !failing && !c.Unnetworked && len(c.Refused) == 0:
		return stuck + " " + text.Agree(len(c.Stuck), "has", "have") + " no pod sandbox, and no event explains why."
	case len(c.Stuck) > 0 && !c.isOverdue() && !isFragment(c.Snapshot):
		return "The CNI failed to set up the network for " + stuck +
			". This may clear by itself within a minute. If it lasts, it is a fault."
	case failing && strings.Contains(failure.Text, runtimeTimeout) && !containsAny(failure.Text, networkFailures):
		return "The container runtime times out while creating the sandbox for " + stuck +
			". This happens when the runtime or the CNI hangs."
	case len(c.Stuck) > 0:
		return "The CNI cannot set up the network for " + stuck + "."
	case len(c.Refused) > 0:
		return "The scheduler finds no node with a free " + string(c.Refused[0].Resource) + " for " +
			text.Count(waiting, "pod") + "."
	case !c.Node.WasRead():
		return "The CNI reports errors."
	}
	return "The node has no working pod network."
}

func possibleCauses(c *nodeCase) []finding.Code {
	var codes []finding.Code
	for _, check := range c.Checks {
		if check.Result != cni.Unknown {
			continue
		}
		// Failing cloud calls are never ruled out, so they alone are no reason to suspect a pod with no event.
		if check.Topic == cni.CloudAPI && len(codes) == 0 && len(c.Messages) == 0 && len(c.Refused) == 0 {
			continue
		}
		codes = append(codes, check.Topic.Code())
		if check.Topic == cni.NodeNetwork {
			codes = append(codes, finding.NetworkConditionStale)
		}
	}
	return codes
}

func (a *nodeAnalysis) settlingSteps(c *nodeCase, possible []finding.Code) []finding.Step {
	s := a.snapshot
	var steps []finding.Step
	if !s.Coverage.Covers(snapshot.KindNode, "") || !s.Coverage.CoversPodsOn(c.Node.Name) {
		steps = append(steps, finding.Read("Run podberth diagnose on the live cluster. "+
			"If you have no access, ask someone to run this command, and pass the file with -f", saveCluster))
	}
	if c.Node.PodCIDRUnknown && c.Unsettled != "" {
		return append([]finding.Step{c.DescribeNode(
			"See why the node is NotReady. You can also pass this output with -f")}, steps...)
	}
	if c.Unsettled != "" {
		return append(steps, finding.Read("Diagnose again in a minute", text.Command("podberth diagnose %s", "node/"+c.NodeName())))
	}
	allocator := a.network.For(c.Node)
	if allocator == nil {
		return append(steps, hostSteps(c)...)
	}
	for _, gap := range allocator.Gaps() {
		if gap.MayHideCause && gap.Command != "" {
			steps = append(steps, finding.Read("Run this as well, and pass the file with -f", gap.Command))
		}
	}
	for _, role := range allocator.Controllers() {
		if pods := s.PodsOfRole(role); len(pods) > 0 {
			return append(steps, cni.PodLog("Read the log of "+string(role), pods[0]))
		}
	}
	answers := symptoms.CloudSteps(&c.Case, cni.Unseen, cni.Message{})
	if answers != nil && slices.Contains(possible, finding.CloudAPIError) {
		return append(steps, answers...)
	}
	return append(steps, hostSteps(c)...)
}

func hostSteps(c *nodeCase) []finding.Step {
	steps := []finding.Step{c.InspectCNIFiles()}
	if c.Agent.Pod != nil {
		steps = slices.Insert(steps, 0, cni.PodLog("Read the CNI agent's log", c.Agent.Pod))
	}
	return steps
}
