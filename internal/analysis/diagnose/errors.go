package diagnose

import (
	"regexp"
	"slices"

	"github.com/podberth/podberth/internal/cloud"
	clouds "github.com/podberth/podberth/internal/cloud/all"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// checkCloudCalls finds a CNI whose cloud calls fail. Its first controller, if it has one, makes the calls.
func checkCloudCalls(c *cni.Evaluation, controllers []snapshot.Role) {
	if !c.IsHarmed() {
		return
	}
	// The route controller's calls are not the CNI's, nor are a volume driver's.
	calls := cni.Case{Messages: slices.DeleteFunc(slices.Clone(c.Messages), func(m cni.Message) bool {
		return m.Reason == "FailedToCreateRoute" || m.Reason == "FailedMount"
	})}
	fail := func(failure cni.CloudFailure, summary string, message cni.Message, phrases phrase.Set) {
		f := c.Fail(cni.CloudAPI, finding.CloudAPIError, string(failure), c.Subject(), "%s", summary)
		f.Explains |= cni.AgentDown
		f.Evidence = append(f.Evidence, message.Evidence(phrases.List()...))
		if f.Steps = symptoms.CloudSteps(&c.Case, failure, message); f.Steps == nil {
			f.Advise(cloudSteps(c, failure, message, controllers)...)
		}
		if c.Agent.IsDown() {
			f.Advise(c.RestartAgent("Then restart the agent, so that it retries at once")...)
		}
	}
	alone := !c.IsExplained(cni.NoNetwork)
	if message, found := calls.Find(cloudErrors.Denied); found {
		summary := "The cloud API denies the CNI's requests, so the node gets no IP addresses."
		if message.Says(cloudErrors.NoIdentity) {
			summary = "The CNI cannot assume its cloud role. Adding permissions to the role will not help."
		} else if action := clouds.Providers.Action(message.Text); action != "" {
			summary = "The CNI's role is not allowed to call " + action + ", so the node gets no IP addresses."
		}
		fail(cni.Denied, summary, message, cloudErrors.Denied)
	} else if message, found := calls.Find(cloudErrors.OverQuota); found && !message.Says(cloudErrors.Throttled) &&
		(message.Reason != "FailedScheduling" || alone) {
		fail(cni.OverQuota, "The cloud account has reached its quota of network interfaces (ENIs) or IP addresses.",
			message,
			cloudErrors.OverQuota)
	} else if message, found := calls.Find(cloudErrors.Throttled); found && alone && c.PastGrace {
		// Retrying against a full subnet gets throttled too, so this stands only alone.
		fail(cni.Throttled, "The cloud API is throttling the CNI's requests, so IP addresses arrive too slowly.",
			message, cloudErrors.Throttled)
	}
}

var cloudAdvice = map[cni.CloudFailure]string{
	cni.Denied:    "See which API call is denied, then allow it for the CNI's identity",
	cni.OverQuota: "See the quota, then raise it or delete unused network interfaces",
	cni.Throttled: "See which API calls are throttled, then ask for a higher rate limit",
}

// cloudSteps returns the cloud's own steps for a failure or, where it has none, the step that shows the errors.
func cloudSteps(
	c *cni.Evaluation, failure cni.CloudFailure, message cni.Message, controllers []snapshot.Role,
) []finding.Step {
	// The messages of a node that was not read may still point to its cloud.
	provider := clouds.Providers.OfNode(c.Node)
	for i := 0; provider == cloud.Unknown && i < len(c.Messages); i++ {
		provider = clouds.Providers.Mentioned(c.Messages[i].Text)
	}
	switch commands := provider.Commands; {
	case failure == cni.Denied && commands.Grant != nil:
		denial := cloud.Denial{Node: c.Node, Message: message.Text, Action: clouds.Providers.Action(message.Text)}
		if len(controllers) > 0 {
			denial.Account.Name = string(controllers[0])
			for _, pod := range c.Snapshot.PodsOfRole(controllers[0]) {
				denial.Account.Namespace = pod.Namespace
			}
		}
		return commands.Grant(denial)
	case failure == cni.OverQuota && commands.InterfaceQuota != nil:
		return []finding.Step{finding.Read(cloudAdvice[failure], commands.InterfaceQuota(c.Node))}
	case failure == cni.Throttled && commands.Throttled != nil:
		return commands.Throttled
	case c.Agent.Pod != nil:
		return []finding.Step{cni.PodLog(cloudAdvice[failure], c.Agent.Pod)}
	}
	return []finding.Step{finding.Read(cloudAdvice[failure], "kubectl get events -A --field-selector type=Warning")}
}

// checkKnownErrors believes an error that names its cause, on a topic that the allocator does not check.
func checkKnownErrors(c *cni.Evaluation) {
	for _, known := range symptoms.Errors {
		// An agent that is in view has a finding of its own, and an error says little of a node that was read and has
		// no waiting pod.
		applies := len(c.Stuck) > 0 || c.Unnetworked && !c.Node.ShowsPodCIDR()
		if known.Topic == cni.AgentHealth {
			applies = c.IsHarmed() && c.Agent.Pod == nil
		}
		message, found := known.In(&c.Case)
		if !applies || !found || c.WasChecked(known.Topic) && !known.OfOtherNetwork {
			continue
		}
		subject := c.SubnetSubject(subnetIn(message.Text, known.Subnet))
		f := c.Suspect(known.Topic, known.Topic.Code(), "by-message", subject, "%s", known.Summary)
		c.Cite(f, known.Phrases)
		if known.Steps != nil {
			f.Advise(known.Steps(&c.Case)...)
		} else {
			f.Advise(c.ReadCNIFiles("Read the CNI configuration to see which CIDRs it uses"))
		}
		return
	}
}

// adviseOnExit adds what is known about the error with which an agent exits.
func adviseOnExit(c *cni.Evaluation, f *cni.Cause) {
	for _, known := range symptoms.Errors {
		if _, found := known.In(&c.Case); found && known.Topic == cni.AgentHealth {
			f.Summary += " " + known.Summary
			f.Steps = append(known.Steps(&c.Case), f.Steps...)
			return
		}
	}
}

// subnetIn returns the subnet that an error names, or "". The pattern may be nil.
func subnetIn(message string, pattern *regexp.Regexp) string {
	if pattern == nil || !pattern.MatchString(message) {
		return ""
	}
	return pattern.FindStringSubmatch(message)[pattern.NumSubexp()]
}
