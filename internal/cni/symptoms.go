package cni

import (
	"cmp"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// Symptoms are the signs of trouble that are particular to one CNI. Every field is optional.
// They apply to every node, since a CNI's errors can be in view when nothing else shows that CNI.
type Symptoms struct {
	// Taints keep pods off a node until the CNI is ready there.
	Taints []string
	// LogMarks are lower-case words that only its programs write. They tell its log from others among saved files.
	LogMarks []string
	// PodFailures are the reasons of its Events on a pod that it could not give an address.
	PodFailures []string
	// NodeRecords are the kinds, named after their node, on which it puts its Events about the node.
	NodeRecords []snapshot.Kind
	// Denials matches its agent's Events about denied cloud calls. They are a fault even on a node that is starting.
	Denials    phrase.Set
	Extenders  []Extender
	Webhooks   []Webhook
	Agents     []AgentErrors
	Errors     []KnownError
	ScaleUps   []ScaleUpError
	Recoveries []Recovery
	// Install returns the steps for a node whose platform leaves it without a CNI, or nil for any other node.
	Install func(*Case) []finding.Step
	// CloudSteps returns steps for a failure of its cloud calls that are better than the cloud's general ones, or nil.
	CloudSteps func(c *Case, failure CloudFailure, message Message) []finding.Step
	// IsBuiltIn reports a node whose platform networks it and routes its Services, with no agent or kube-proxy pod.
	IsBuiltIn func(*snapshot.Node) bool
	// LeavesRouting reports an agent that relies on the cloud's routes, and so never clears NetworkUnavailable.
	LeavesRouting func(*snapshot.Component) bool
}

// Extender is a scheduler extender that refuses a node for lack of an address resource.
type Extender struct {
	Refusal  *regexp.Regexp
	Resource corev1.ResourceName
}

// Webhook is an admission webhook of the CNI.
type Webhook struct {
	// Name is a part of the webhook's name, and Roles are the components that may serve it, the likeliest first.
	Name  string
	Roles []snapshot.Role
}

// AgentErrors are the sandbox errors by which a plugin says that its agent has not done its part.
type AgentErrors struct {
	// Name completes "the configuration of ...".
	Name  string
	Roles []snapshot.Role
	// Local are about a file or socket that the agent makes on the node, and Remote about what it sets up elsewhere.
	Local, Remote phrase.Set
}

// KnownError is an error that names its cause. It counts where the allocator's rules do not check the topic.
// One about AgentHealth is why an agent exits, and adds its steps to that agent's finding.
type KnownError struct {
	Phrases phrase.Set
	// With, if set, is lower-case text that the error must hold too.
	With    string
	Topic   Topic
	Summary string
	// Subnet, if set, finds in the error the subnet that is the finding's subject: its last group, or the whole match.
	Subnet *regexp.Regexp
	// OfOtherNetwork marks an error of a second network, about which the allocator's checks prove nothing.
	OfOtherNetwork bool
	// Steps returns the remedy. It may be nil.
	Steps func(*Case) []finding.Step
}

// In returns the newest of a node's messages that is this error.
func (e KnownError) In(c *Case) (Message, bool) {
	return c.Newest(func(m Message) bool { return m.Says(e.Phrases) && m.Has(e.With) })
}

// Recovery is a log line that says that an allocation has worked, and the earlier errors that it puts an end to.
type Recovery struct {
	// Words must all be in the line, as written.
	Words []string
	Ends  phrase.Set
}

// ScaleUpError is how an autoscaler says that it could not create a node for lack of addresses.
type ScaleUpError struct {
	Phrases phrase.Set
	// Code is ClusterCIDRExhausted or SubnetExhausted.
	Code finding.Code
	// IsOnlyOfLaunch marks phrases that no CNI writes about its own node, so they need no other sign of a launch.
	IsOnlyOfLaunch bool
	// Subnet is as for KnownError.
	Subnet *regexp.Regexp
	Step   finding.Step
}

// MessageSource is an Allocator whose records of a node hold errors.
type MessageSource interface {
	Messages(node *snapshot.Node) []Message
}

// MessageFilter is an Allocator that knows some errors to do no harm on a node.
type MessageFilter interface {
	IsHarmless(node *snapshot.Node, message Message) bool
}

// CloudFailure is a way in which a cloud refuses a call. It is the variant of the finding, and a metric's label.
type CloudFailure string

// The failures.
const (
	Denied    CloudFailure = "denied"
	OverQuota CloudFailure = "quota"
	Throttled CloudFailure = "throttled"
	// Unseen means that the cloud's answers are not in the evidence.
	Unseen CloudFailure = ""
)

// Symptoms returns the symptoms of all the CNIs as one value, in which every function is set.
func (plugins Plugins) Symptoms() *Symptoms {
	all := &Symptoms{
		Taints: []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable},
	}
	// Where two CNIs' errors match, the first counts, and that must not depend on how they are listed.
	plugins = slices.SortedFunc(slices.Values(plugins), func(a, b *Plugin) int { return cmp.Compare(a.ID, b.ID) })
	for _, plugin := range plugins {
		s := &plugin.Symptoms
		all.Taints = append(all.Taints, s.Taints...)
		all.LogMarks = append(all.LogMarks, s.LogMarks...)
		all.PodFailures = append(all.PodFailures, s.PodFailures...)
		all.NodeRecords = append(all.NodeRecords, s.NodeRecords...)
		all.Denials = phrase.Join(all.Denials, s.Denials)
		all.Extenders = append(all.Extenders, s.Extenders...)
		all.Webhooks = append(all.Webhooks, s.Webhooks...)
		all.Agents = append(all.Agents, s.Agents...)
		all.Errors = append(all.Errors, s.Errors...)
		all.ScaleUps = append(all.ScaleUps, s.ScaleUps...)
		all.Recoveries = append(all.Recoveries, s.Recoveries...)
	}
	slices.SortStableFunc(all.Errors, func(a, b KnownError) int { return a.Topic.Rank() - b.Topic.Rank() })
	all.IsBuiltIn = func(node *snapshot.Node) bool {
		return slices.ContainsFunc(plugins, func(p *Plugin) bool {
			return p.Symptoms.IsBuiltIn != nil && p.Symptoms.IsBuiltIn(node)
		})
	}
	all.LeavesRouting = func(agent *snapshot.Component) bool {
		return slices.ContainsFunc(plugins, func(p *Plugin) bool {
			return p.Symptoms.LeavesRouting != nil && p.Symptoms.LeavesRouting(agent)
		})
	}
	all.Install = func(c *Case) (steps []finding.Step) {
		for _, p := range plugins {
			if p.Symptoms.Install != nil {
				steps = append(steps, p.Symptoms.Install(c)...)
			}
		}
		return steps
	}
	all.CloudSteps = func(c *Case, failure CloudFailure, message Message) (steps []finding.Step) {
		for _, p := range plugins {
			if p.Symptoms.CloudSteps != nil {
				steps = append(steps, p.Symptoms.CloudSteps(c, failure, message)...)
			}
		}
		return steps
	}
	return all
}
