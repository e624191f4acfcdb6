// Package snapshot holds the evidence as compact, indexed facts. It does no I/O.
//
// The exported fields are what an archive stores: a field may be added, never renamed.
package snapshot

import (
	"net/netip"
	"time"
)

// Snapshot is everything that is known about one cluster at one moment.
// Collectors fill it and call Seal; analysis only reads it.
type Snapshot struct {
	Source Source
	// ObservedAt is "now". Seal works it out from the evidence when it is zero.
	ObservedAt time.Time
	// ClockGuessed means that no heartbeat, lease or event dates the evidence, so ages are lower bounds.
	ClockGuessed bool
	Coverage     Coverage
	Gaps         []Gap
	// Rechecked are the Services that were read a second time, with their endpoints and pods.
	Rechecked []Key
	// PodRanges are cluster pod ranges that the user supplied.
	PodRanges []netip.Prefix

	Nodes         []*Node
	Pods          []*Pod
	Events        []*Event
	Leases        []*Lease
	Workloads     []*Workload
	Services      []*Service
	EndpointSets  []*EndpointSet
	Budgets       []*Budget
	Webhooks      []*WebhookConfig
	ConfigMaps    []*ConfigMap
	ServiceRanges []*ServiceRange
	Logs          []*Log

	ENIConfigs    []*ENIConfig
	IPPools       []*IPPool
	IPAMBlocks    []*IPAMBlock
	IPAMConfigs   []*IPAMConfig
	NodeIPAMs     []*NodeIPAM
	AddressClaims []*AddressClaim
	Custom        []*Custom

	Cloud Cloud

	index *index
}

// Source says where the evidence came from.
type Source struct {
	// Context is the kubeconfig context; empty for saved files.
	Context       string
	ServerVersion string
	Demo          bool
}

// FollowUp is further evidence that an analysis asks its caller to fetch.
type FollowUp struct {
	// Logs come most useful first, and their number is bounded.
	Logs []LogRequest
	// Services are to be read again after a moment, with their endpoints and the pods that those name.
	Services []Key
}

// LogRequest names one container's log.
type LogRequest struct {
	Pod       Key
	Container string
	Previous  bool
}

// IsEmpty reports that nothing is asked for.
func (w FollowUp) IsEmpty() bool { return len(w.Logs) == 0 && len(w.Services) == 0 }

// Fact is one Kubernetes object, cut down to the fields that we use. Facts are never changed once added.
type Fact interface{ Metadata() *Meta }

// Add files a fact under its kind. Call Seal before reading.
func (s *Snapshot) Add(fact Fact) {
	switch f := fact.(type) {
	case *Node:
		s.Nodes = append(s.Nodes, f)
	case *Pod:
		s.Pods = append(s.Pods, f)
	case *Event:
		s.Events = append(s.Events, f)
	case *Lease:
		s.Leases = append(s.Leases, f)
	case *Workload:
		s.Workloads = append(s.Workloads, f)
	case *Service:
		s.Services = append(s.Services, f)
	case *EndpointSet:
		s.EndpointSets = append(s.EndpointSets, f)
	case *Budget:
		s.Budgets = append(s.Budgets, f)
	case *WebhookConfig:
		s.Webhooks = append(s.Webhooks, f)
	case *ConfigMap:
		s.ConfigMaps = append(s.ConfigMaps, f)
	case *ServiceRange:
		s.ServiceRanges = append(s.ServiceRanges, f)
	case *ENIConfig:
		s.ENIConfigs = append(s.ENIConfigs, f)
	case *IPPool:
		s.IPPools = append(s.IPPools, f)
	case *IPAMBlock:
		s.IPAMBlocks = append(s.IPAMBlocks, f)
	case *IPAMConfig:
		s.IPAMConfigs = append(s.IPAMConfigs, f)
	case *NodeIPAM:
		s.NodeIPAMs = append(s.NodeIPAMs, f)
	case *AddressClaim:
		s.AddressClaims = append(s.AddressClaims, f)
	case *Custom:
		s.Custom = append(s.Custom, f)
	}
}

// Age is how long before the observation something happened.
func (s *Snapshot) Age(at time.Time) time.Duration { return s.ObservedAt.Sub(at) }
