package cni

import (
	"slices"
	"time"

	"github.com/podberth/podberth/internal/finding"
)

// How long things take on a healthy cluster. Anything younger is a blip, unless state proves a cause.
const (
	PodStartUp  = time.Minute
	NodeStartUp = 3 * time.Minute
)

// Topic is one thing that must be in order for a pod to get a network.
type Topic string

// The topics.
const (
	NodeHealth      Topic = "node health"
	PodSubnet       Topic = "pod subnet"
	SubnetAddresses Topic = "subnet addresses"
	SubnetBlocks    Topic = "/28 blocks"
	PodRange        Topic = "pod range"
	PoolSpace       Topic = "address pool"
	Leaks           Topic = "leaks"
	NodeLimit       Topic = "node limit"
	AgentHealth     Topic = "CNI agent"
	Configuration   Topic = "CNI configuration"
	IPAMHealth      Topic = "IPAM controller"
	CloudAPI        Topic = "cloud API"
	NodeNetwork     Topic = "network condition"
)

type topicCode struct {
	topic Topic
	code  finding.Code
}

var topics = []topicCode{
	{NodeHealth, finding.NodeNotReady}, {PodSubnet, finding.PodSubnetMissing}, {SubnetAddresses, finding.SubnetExhausted},
	{SubnetBlocks, finding.SubnetFragmented}, {PodRange, finding.PodCIDRMissing}, {PoolSpace, finding.PoolExhausted},
	{Leaks, finding.IPLeak}, {NodeLimit, finding.NodeIPLimit}, {AgentHealth, finding.CNIAgentDown},
	{Configuration, finding.CNIConfigInvalid}, {IPAMHealth, finding.IPAMUnhealthy}, {CloudAPI, finding.CloudAPIError},
	{NodeNetwork, finding.RouteMissing},
}

// Rank is the topic's place in the order of checking.
func (t Topic) Rank() int {
	return slices.IndexFunc(topics, func(entry topicCode) bool { return entry.topic == t })
}

// Code returns the cause that stays possible while a node's topic is unknown.
func (t Topic) Code() finding.Code { return topics[t.Rank()].code }

// Result is how a check came out.
type Result string

// The results.
const (
	Passed  Result = "passed"
	Failed  Result = "failed"
	Unknown Result = "unknown"
)

// Check is the answer on one topic.
type Check struct {
	Topic  Topic  `json:"name"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
}

var severity = map[Result]int{Passed: 0, Unknown: 1, Failed: 2}

// MergeChecks adds some checks to others, in the order of their topics. Of two on one topic, the worse is kept,
// and of two equal ones the first.
func MergeChecks(merged, more []Check) []Check {
	for _, check := range more {
		i, found := slices.BinarySearchFunc(merged, check.Topic.Rank(), func(other Check, rank int) int {
			return other.Topic.Rank() - rank
		})
		if !found {
			merged = slices.Insert(merged, i, check)
		} else if severity[check.Result] > severity[merged[i].Result] {
			merged[i] = check
		}
	}
	return merged
}
